//! Where a path starts and ends. A file's name can hold almost any character, spaces included.

use super::surroundings::{
    Surroundings, after_quote, ends_with_particle, is_prefix, opens_quote, starts_with_ellipsis, starts_with_particle,
};
use super::{Purpose, STOP_WORDS};
use crate::model::segment::{Class, Writing, class, is_cased, is_dash, is_digit, is_em_dash, slice, writing};

const SEPARATORS: [char; 2] = ['/', '\\'];
/// What a sentence puts directly after a path.
const CLOSERS: [char; 13] = ['.', ',', ';', ':', '!', '?', ')', '>', ']', '"', '\'', '’', '`'];
/// Words that follow a path in a sentence, beside the stop words.
const PATH_WORDS: [&str; 5] = ["called", "dir", "directory", "folder", "named"];
/// How many more words a name with spaces is taken to have at most.
const MAX_NAME_WORDS: usize = 4;

/// A path is all that its quotes or its cell hold, or else it starts and ends where no longer path could go on.
pub fn is_whole_path(around: &Surroundings, purpose: Purpose) -> bool {
    let before = around.before.strip_suffix("./").unwrap_or(&around.before);
    let after = around.after.strip_prefix(SEPARATORS).unwrap_or(&around.after);
    if let Some(rest) = after_quote(before, after) {
        return !rest.starts_with(SEPARATORS);
    }
    if opens_quote(before) {
        return false;
    }
    // A shell writes a space in a name as `\ `, and only Windows ends a folder with a backslash.
    if around.after.starts_with("\\ ") && !around.found.contains('\\') {
        return false;
    }
    let ends_in_separator = after.len() < around.after.len();
    around.is_cell()
        || (around.is_emphasised() && !ends_in_separator)
        || (starts(before, around, purpose) && ends(around, after, ends_in_separator, purpose))
}

fn starts(before: &str, around: &Surroundings, purpose: Purpose) -> bool {
    let found = around.found;
    let Some(previous) = before.chars().rfind(|c| class(*c) != Class::Mark) else { return true };
    // What stands against the path, back to the last space or the end of a tag.
    let attached = before.rsplit(|c| ends_clause(c) || matches!(c, '>' | '"')).next().unwrap_or_default();
    let in_path = attached.contains(SEPARATORS);
    match class(previous) {
        Class::Space => is_rooted(found) || !(before.ends_with("\\ ") || is_rest_of_name(before, found)),
        _ if attached.is_empty() => true,
        // `C:/Users` and `ann@host:/srv` are other paths.
        _ if previous == ':' => attached.len() > 2 && !in_path && !attached.contains(['@', '.']),
        Class::Open => !in_path || before.ends_with("]("),
        _ if matches!(previous, ',' | ';' | '=') => !in_path || (previous != '=' && is_rooted(found)),
        Class::Word(Writing::Cased) => false,
        // `删除/tmp/a.txt` is a verb and a path, and `数据/home` is one path.
        Class::Word(_) => {
            let words = attached.trim_end_matches(|c: char| !c.is_ascii());
            let is_set_off = before.strip_suffix(attached).is_some_and(|head| head.ends_with(' '))
                && around.after.chars().next().is_none_or(ends_clause);
            let is_deep = is_rooted(found) && found.trim_start_matches(SEPARATORS).contains(SEPARATORS);
            purpose == Purpose::VouchInProse
                && (!in_path || has_extension(words))
                && (ends_with_particle(before) || (is_deep && !is_set_off))
        }
        _ if is_dash(previous) => before.strip_suffix(previous).is_some_and(|head| !in_path && is_prefix(head, "-")),
        _ => false,
    }
}

fn ends(around: &Surroundings, after: &str, ends_in_separator: bool, purpose: Purpose) -> bool {
    let name = around.found.rsplit(SEPARATORS).next().unwrap_or_default();
    let is_file = has_extension(name) && !ends_in_separator;
    let rest = after.trim_start_matches(CLOSERS);
    let Some(next) = rest.chars().next() else { return !starts_with_ellipsis(after) };
    match (class(next), rest.len() < after.len()) {
        _ if starts_with_ellipsis(after) => false,
        (Class::Space, _) if is_file || ends_in_separator || !is_inner_space(next) => true,
        // `J. Smith/notes` and `Smith, Ann/notes` go on.
        (Class::Space, true) => rest
            .split_whitespace()
            .next()
            .is_none_or(|word| is_rooted(word) || !(is_capitalised(word) && word.contains(SEPARATORS))),
        (Class::Space, false) => {
            let following = slice(rest, next.len_utf8()..rest.len());
            let starts_field = around.before.chars().next_back().is_none_or(|c| "\n>,;|\t".contains(c))
                || [": ", "- ", "| "].iter().any(|start| around.before.ends_with(start));
            let is_listed = purpose == Purpose::VouchInResults && starts_field;
            let has_more = following.starts_with(|c| writing(c).is_some() || c == '(' || c == '-');
            !(goes_on(name, following) || (is_listed && has_more && !is_stop_word(following)))
        }
        _ if ends_clause(next) || (next == '<' && !after.starts_with('>')) => true,
        (_, true) => after.strip_prefix([',', ';']).is_some_and(is_rooted),
        (Class::Word(Writing::Cased), _) => false,
        (Class::Word(_), _) => is_file || (!ends_in_separator && starts_with_particle(rest)),
        _ => is_file && is_em_dash(next),
    }
}

/// Whether the name that a path ends with may go on, after a space, into `following`.
fn goes_on(name: &str, following: &str) -> bool {
    let line = following.split(|c| ends_clause(c) && !is_inner_space(c)).next().unwrap_or_default();
    let mut words = line.split(is_inner_space).take(MAX_NAME_WORDS).enumerate().peekable();
    while let Some((place, word)) = words.next() {
        let bare = word.split('<').next().unwrap_or_default().trim_end_matches(CLOSERS);
        // As in `Documents and Settings`.
        let in_title =
            is_capitalised(name) && bare == "and" && words.peek().is_some_and(|(_, next)| is_capitalised(next));
        let starts_other_value = is_rooted(word) || word.contains('@') || word.starts_with(['"', '\'', '`', '“', '‘']);
        if word.is_empty() || starts_other_value || (is_stop_word(bare) && !in_title) {
            return false;
        }
        let reads_as_name =
            bare.trim_start_matches('(').starts_with(is_digit) || (is_capitalised(name) && is_capitalised(bare));
        if bare.contains(SEPARATORS) || has_extension(bare) || (place == 0 && reads_as_name) {
            return true;
        }
        if word.ends_with(['.', ',', ';', ':', '!', '?']) {
            return false;
        }
    }
    false
}

/// Whether a relative path may be the end of an earlier one that has spaces.
fn is_rest_of_name(before: &str, found: &str) -> bool {
    let Some((_, tail)) = before.rsplit_once(SEPARATORS) else { return false };
    tail.split_once(is_inner_space).is_some_and(|(name, between)| {
        let is_open = !name.is_empty() && !name.ends_with([',', ';', ':', '"', '\'', '`']) && !has_extension(name);
        is_open && !name.contains(ends_clause) && goes_on(name, &[between, found].concat())
    })
}

/// Whether `word` starts a path or a link of its own.
fn is_rooted(word: &str) -> bool {
    let word = word.trim_start_matches(['(', '[', '<']);
    word.starts_with(['/', '\\', '~', '$'])
        || word.starts_with("./")
        || word.starts_with("../")
        || word.starts_with("www.")
        || word.split_once(':').is_some_and(|(drive, rest)| drive.chars().all(is_cased) && rest.starts_with(SEPARATORS))
}

/// Whether `text` starts at `/`, the home folder, a drive or a network share.
pub fn is_absolute(text: &str) -> bool {
    matches!(text.as_bytes(), [b'/', ..] | [b'~' | b'\\', b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

/// Whether `name` ends like `.txt`.
pub fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, ending)| {
        !stem.is_empty()
            && ending.len() <= 5
            && ending.starts_with(|c: char| c.is_ascii_alphabetic())
            && ending.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

fn is_stop_word(text: &str) -> bool {
    let word = text.split([' ', ',', '.']).next().unwrap_or_default();
    STOP_WORDS.iter().chain(&PATH_WORDS).any(|known| known.eq_ignore_ascii_case(word))
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

/// Whether `c` is a space that a name can hold.
fn is_inner_space(c: char) -> bool {
    c.is_whitespace() && !c.is_control()
}

/// Whether `c` is white space, or punctuation that needs no space after it, such as `。`.
fn ends_clause(c: char) -> bool {
    match class(c) {
        Class::Space => true,
        Class::Stop | Class::Close => !c.is_ascii() && !is_em_dash(c),
        _ => false,
    }
}
