//! The shell parser recurses and backtracks, so it only sees input that is within these bounds.

use brush_parser::{ParserOptions, Token, ast};

use crate::model::Cause;
use crate::model::text::is_digits;

const MAX_LENGTH: usize = 256 * 1024;
const MAX_TOKENS: usize = 8192;
const MAX_NESTING: usize = 8;
/// The tokenizer recurses once for each `$(`, `${` and `$[` that is open.
const MAX_EXPANSIONS: usize = 200;
/// The grammar recurses once for each `!` and `coproc` in a row, and a `[[ ]]` grows a level with each operator.
const MAX_CHAIN: usize = 32;

pub(super) const NO_PARSE: Cause = "the command does not parse as POSIX shell";
pub(super) const TOO_COMPLEX: Cause = "the command is too long or too deeply nested to be checked";

/// How much more parsing one command may cause.
pub(super) struct Budget {
    bytes: usize,
    depth: usize,
}

impl Budget {
    pub(super) fn of(length: usize) -> Budget {
        Budget { bytes: (64 * length).min(8 * MAX_LENGTH) + 256, depth: 0 }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Cause> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TOO_COMPLEX)?;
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

pub(super) fn parse_program(text: &str, budget: &mut Budget) -> Result<ast::Program, Cause> {
    budget.spend(text.len())?;
    let expansions = text.split('$').skip(1).filter(|after| after.starts_with(['(', '{', '['])).count();
    if text.len() > MAX_LENGTH || expansions > MAX_EXPANSIONS {
        return Err(TOO_COMPLEX);
    }
    // A script has extended globs off, so `!(x)` runs `x`.
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    let tokens = brush_parser::uncached_tokenize_str(text, &options.tokenizer_options()).map_err(|_| NO_PARSE)?;
    if tokens.len() > MAX_TOKENS || nests_too_deeply(&tokens) || tokens.windows(2).any(breaks_the_parser) {
        return Err(TOO_COMPLEX);
    }
    brush_parser::parse_tokens(&tokens, &options).map_err(|_| NO_PARSE)
}

/// Errs on the deep side: a word closes a level only where it surely is a keyword.
fn nests_too_deeply(tokens: &[Token]) -> bool {
    let mut closers: Vec<&str> = Vec::new();
    let (mut starts_command, mut after_separator, mut chain) = (true, true, 0);
    for token in tokens {
        let text = token.to_str();
        let operator = matches!(token, Token::Operator(..));
        let closer = match text {
            "(" => ")",
            "{" => "}",
            "[[" => "]]",
            "if" if starts_command => "fi",
            "case" if starts_command => "esac",
            "for" | "while" | "until" if starts_command => "done",
            _ => "",
        };
        if !closer.is_empty() {
            closers.push(closer);
        } else if closers.last() == Some(&text) && (after_separator || matches!(text, ")" | "]]")) {
            closers.pop();
        }
        let in_test = closers.contains(&"]]");
        chain = if in_test || starts_command { chain } else { 0 };
        chain += usize::from(matches!(text, "!" | "coproc") || (in_test && operator));
        if closers.len() > MAX_NESTING || chain > MAX_CHAIN {
            return true;
        }
        after_separator = matches!(text, ";" | "\n" | "&" | ";;" | ")" | "}" | "fi" | "done" | "esac")
            && (operator || after_separator);
        starts_command = operator
            || matches!(text, "{" | "!" | "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "time" | "-p")
            || chain > 0;
    }
    false
}

/// It panics on a huge descriptor number, and takes exponential time over a word such as `a[b[c[…`.
fn breaks_the_parser(pair: &[Token]) -> bool {
    let huge_descriptor = matches!(pair, [Token::Word(number, _), Token::Operator(next, _)]
        if number.len() > 9 && is_digits(number) && next.starts_with(['<', '>']));
    huge_descriptor
        || pair.iter().map(Token::to_str).any(|word| {
            let subscript = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            let first_line = subscript.lines().next().unwrap_or_default();
            subscript.starts_with('[') && !word.ends_with('\n') && {
                first_line.contains('~') || subscript.matches(['[', '(', '{']).count() > 4
            }
        })
}
