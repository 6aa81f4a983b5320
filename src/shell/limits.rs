//! The shell's grammar recurses and backtracks, so it only sees input that is within these bounds.

use super::Cause;

pub(super) const MAX_LENGTH: usize = 1 << 20;
pub(super) const MAX_NESTING: usize = 8;
const MAX_TOKENS: usize = 20_000;
/// Lower than `MAX_NESTING`, because the grammar may parse each `case` body twice, which is exponential when nested.
pub(super) const MAX_CASE_NESTING: usize = 3;

pub(super) const NO_PARSE: Cause = "the command does not parse as POSIX shell";
pub(super) const TOO_COMPLEX: Cause = "the command is too long or too deeply nested to be checked";

/// How much more work one command may cause.
pub(super) struct Budget {
    bytes: usize,
    tokens: usize,
    depth: usize,
}

impl Budget {
    pub(super) fn of(length: usize) -> Budget {
        Budget { bytes: 16 * length + 8192, tokens: MAX_TOKENS, depth: 0 }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Cause> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TOO_COMPLEX)?;
        Ok(())
    }

    pub(super) fn spend_token(&mut self) -> Result<(), Cause> {
        self.tokens = self.tokens.checked_sub(1).ok_or(TOO_COMPLEX)?;
        Ok(())
    }

    /// Runs `inner` one level further down.
    pub(super) fn nested<T>(&mut self, inner: impl FnOnce(&mut Budget) -> Result<T, Cause>) -> Result<T, Cause> {
        if self.depth == MAX_NESTING {
            return Err(TOO_COMPLEX);
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }
}
