//! Whether a match is a whole value, or only a part of a longer one.

use super::words::{has_digit, is_word};

/// What stands around a value in prose, rather than inside one.
const WRAPPERS: &str = ",;\"`<>()[]{}|";
const NUMBER_GLUE: &str = ".-_/\\@+,:";
const QUOTES: [(char, char); 6] = [('"', '"'), ('`', '`'), ('\'', '\''), ('‘', '’'), ('“', '”'), ('«', '»')];

/// Words after which a command starts.
const RUN_WORDS: [&str; 8] = ["run", "execute", "then", "and", "with", "use", "try", "please"];

/// A name, an address or a phrase. `label:` and `label=` may come before it, and `'s` after it.
pub fn is_whole_text(before: &str, found: &str, after: &str) -> bool {
    if found.bytes().all(|byte| byte.is_ascii_digit()) {
        return is_whole_number(before, after);
    }
    let glue = |c: char| c.is_ascii_punctuation() && !WRAPPERS.contains(c) && !matches!(c, ':' | '=');
    let after = after.strip_prefix("'s").filter(|rest| !rest.starts_with(is_word)).unwrap_or(after);
    // `ann/notes` is named by its address, `github.com/ann/notes`.
    let host = before.strip_suffix('/').and_then(|before| before.rsplit(['/', ' ']).next());
    let addressed = found.contains('/') && host.is_some_and(|host| host.contains('.') && host.ends_with(is_word));
    (addressed || !joined(before.chars().rev(), glue)) && !joined(after.chars(), glue)
}

pub fn is_whole_number(before: &str, after: &str) -> bool {
    let glue = |c| NUMBER_GLUE.contains(c);
    !joined(before.chars().rev(), glue) && !joined(after.chars(), glue)
}

/// A path ends at its closing quote or, with none, at a space or the end of its clause.
pub fn is_whole_path(before: &str, after: &str) -> bool {
    let before = before.strip_suffix("./").unwrap_or(before);
    let (slash, after) = after.strip_prefix(['/', '\\']).map_or((false, after), |rest| (true, rest));
    if let Some(close) = open_quote(before) {
        return after.starts_with(close);
    }
    let unspaced = |c: char| !c.is_ascii() && !is_word(c);
    let starts = before.chars().next_back().is_none_or(|c| c.is_whitespace() || "(<[:=,*".contains(c) || unspaced(c));
    let rest = after.trim_start_matches(['.', ',', ';', ':', '!', '?', ')', '>', ']', '"', '\'']);
    starts && (rest.chars().next().is_none_or(char::is_whitespace) || (!slash && after.starts_with(unspaced)))
}

/// More words at either end would make another command: `cd build && rm *`, `make deploy --dry-run`.
pub fn is_whole_command(before: &str, after: &str) -> bool {
    if let Some(close) = open_quote(before) {
        return after.starts_with(close);
    }
    let line = before.rsplit('\n').next().unwrap_or_default().trim();
    let word = line.rsplit(' ').next().unwrap_or_default().to_lowercase();
    let starts = line.is_empty() || line == "$" || line.ends_with(':') || RUN_WORDS.contains(&word.as_str());
    let rest = after.trim_start_matches(['.', ',', '!']);
    let clause_ends = rest.len() < after.len() && rest.chars().next().is_none_or(char::is_whitespace);
    starts
        && (after.is_empty() || clause_ends || ["\n", "\r", " and ", " then "].iter().any(|end| after.starts_with(end)))
}

/// An account printed in groups goes on for as long as the groups do, unless its check digits say that it is whole.
pub fn is_whole_account(before: &str, found: &str, after: &str) -> bool {
    if !is_whole_text(before, found, after) {
        return false;
    }
    let groups = found.split_whitespace().map(str::len).collect::<Vec<_>>();
    let (Some(&first), Some(&last)) = (groups.first(), groups.last()) else { return false };
    let is_group = |word: &&str| {
        has_digit(word) || (word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_uppercase()) && *word != "IBAN")
    };
    let space = |c: char| c.is_whitespace() && c != '\n';
    let next = after.strip_prefix(space).and_then(|rest| rest.split(|c| !is_word(c)).next()).filter(is_group);
    let previous = before.strip_suffix(space).and_then(|rest| rest.rsplit(|c| !is_word(c)).next()).filter(is_group);
    let full = if groups.len() > 1 { last >= first } else { last <= 4 };
    let goes_on = full && has_digit(found) && next.is_some_and(|next| next.len() <= last);
    let began = first <= 6 && previous.is_some_and(|group| (first..=6).contains(&group.len()));
    let overran = groups.len() > 3 && groups.iter().rev().nth(1).is_some_and(|group| *group < first);
    !overran && (!(goes_on || began) || is_iban(found))
}

/// ISO 13616: with its first four characters moved to the end, an IBAN leaves 1 when divided by 97.
fn is_iban(text: &str) -> bool {
    let digits = text.chars().filter_map(|c| c.to_digit(36)).collect::<Vec<_>>();
    let Some((head @ [10..36, 10..36, 0..10, 0..10], rest)) = digits.split_first_chunk::<4>() else { return false };
    rest.len() >= 11
        && rest.iter().chain(head).fold(0, |left, digit| (left * if *digit < 10 { 10 } else { 100 } + digit) % 97) == 1
}

/// Whether the match is all that a pair of quotes holds.
pub fn is_quoted(before: &str, after: &str) -> bool {
    open_quote(before).is_some_and(|close| after.starts_with(close))
}

/// What would close the quote that `before` ends with.
fn open_quote(before: &str) -> Option<char> {
    QUOTES.iter().find(|(open, _)| before.ends_with(*open)).map(|(_, close)| *close)
}

/// Whether the text that runs outward from a match continues it.
fn joined(outward: impl Iterator<Item = char>, glue: impl Fn(char) -> bool) -> bool {
    outward.take(4).find(|c| !glue(*c)).is_some_and(is_word)
}
