//! Collects diagnostics while a policy is compiled, each once.

use foldhash::HashSet;
use smol_str::SmolStr;

use super::diagnostic::{Diagnostic, Severity};
use super::limits::MAX_ERRORS;
use super::program::Span;

/// Names compared for "did you mean" in one policy; later errors go without, so that many errors stay cheap.
const SUGGESTION_BUDGET: usize = 100_000;
/// The most characters of the policy that a message repeats.
const QUOTED: usize = 64;

#[derive(Default)]
pub(super) struct Report {
    items: Vec<Diagnostic>,
    /// A rule is checked once for each tool; its faults are reported once.
    seen: HashSet<(Option<Span>, Severity)>,
    /// The words of declarations that did not parse. They may declare a name, so its uses are not reported as unknown.
    unparsed: HashSet<SmolStr>,
    compared: usize,
    errors: usize,
    distinct_errors: usize,
}

impl Report {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        let error = usize::from(diagnostic.severity == Severity::Error);
        self.errors += error;
        if self.is_full() || !self.seen.insert((diagnostic.span, diagnostic.severity)) {
            return;
        }
        self.distinct_errors += error;
        self.items.push(match diagnostic.span.filter(|_| self.is_full()) {
            Some(span) => Diagnostic::error("limit", span, format!("after {MAX_ERRORS} errors, no more are reported"))
                .hint("mend those first"),
            None => diagnostic,
        });
    }

    /// Whether there are so many errors that looking for more is pointless.
    pub fn is_full(&self) -> bool {
        self.distinct_errors > MAX_ERRORS
    }

    /// Reports an error, and gives the `None` that stands for a failed step.
    pub fn fail<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.add(diagnostic);
        None
    }

    /// How many errors were reported, repeats included.
    pub fn errors(&self) -> usize {
        self.errors
    }

    /// Notes the text of a declaration that was dropped after an error.
    pub fn skip(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        self.unparsed.extend(words.chain(text.split('"')).map(SmolStr::new));
    }

    /// Reports a name that is not among `candidates`. The hint is the closest of them, or else `otherwise`.
    pub fn unknown<'a, T>(
        &mut self,
        (name, span): (&str, Span),
        message: String,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: &str,
    ) -> Option<T> {
        if self.is_full() || self.unparsed.contains(name) || self.seen.contains(&(Some(span), Severity::Error)) {
            return None;
        }
        let room = SUGGESTION_BUDGET.saturating_sub(self.compared);
        let candidates = candidates.into_iter().take(room).inspect(|_| self.compared += 1);
        let hint = did_you_mean(name, candidates).unwrap_or_else(|| otherwise.to_owned());
        self.fail(Diagnostic::error("unknown_name", span, message).hint(hint))
    }

    /// The warnings, or the errors if there is one: warnings about a broken policy mostly mislead.
    pub fn finish(mut self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        self.items.sort_by_key(|item| item.span);
        if self.errors == 0 {
            return Ok(self.items);
        }
        self.items.retain(|item| item.severity == Severity::Error);
        Err(self.items)
    }
}

/// A hint that names the candidate closest to `name`, if one is close enough to be a slip of the hand.
pub(super) fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    if name.len() > QUOTED {
        return None;
    }
    let name = name.to_ascii_lowercase();
    let slack = (name.len() / 3).clamp(1, 4);
    let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(name.len()) <= slack);
    let (distance, best) = near.map(|one| (strsim::osa_distance(&name, &one.to_ascii_lowercase()), one)).min()?;
    (distance <= slack && distance < name.len()).then(|| format!("did you mean {}?", quote(best)))
}

/// `text` in backticks, cut short if it is long.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("`{start}...`"),
        None => format!("`{text}`"),
    }
}

/// "a, b or c", with only the first few of a long list.
pub(super) fn one_of(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 24;
    let mut items: Vec<String> = items.into_iter().take(SHOWN + 1).collect();
    let last = if items.len() > SHOWN { items.pop().map(|_| "others".to_owned()) } else { items.pop() };
    let last = last.unwrap_or_else(|| "nothing".to_owned());
    if items.is_empty() { last } else { format!("{} or {last}", items.join(", ")) }
}

/// "`a`, `b` and `c`"; of a long list, the first few and how many more there are.
pub(crate) fn all_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let mut items: Vec<String> = names.by_ref().take(SHOWN).map(quote).collect();
    let last = match names.count() {
        0 => items.pop().unwrap_or_else(|| "nothing".to_owned()),
        more => format!("{more} more"),
    };
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}
