//! The text around a match, as a reader sees it, and whether it runs on into the match.

use std::ops::Range;

use icu_properties::props::Script;

use super::table;
use crate::model::segment::{
    Class, Writing, class, ends_token, first_word, is_cased, is_dash, is_digit, is_other_script, last_word, script,
    slice, writing,
};

/// How much shown text on each side bears on a match.
const MARGIN_BYTES: usize = 128;
/// How much markup is read past to find that text.
const MAX_MARKUP_BYTES: usize = 2048;
/// Stands for the text beyond the margin. It is a letter, so what reaches the margin counts as running on.
pub const MORE: char = 'x';

/// HTML elements that do not interrupt a word.
const INLINE_TAGS: [&str; 21] = [
    "a", "abbr", "b", "bdi", "bdo", "big", "del", "em", "font", "i", "ins", "mark", "s", "small", "span", "strong",
    "sub", "sup", "u", "wbr", "!--",
];

/// Each opening quotation mark, and those that can close it.
const QUOTES: [(char, &str); 15] = [
    ('"', "\""),
    ('`', "`"),
    ('\'', "'"),
    ('‘', "’"),
    ('‚', "‘’"),
    ('“', "”"),
    ('„', "“”"),
    ('”', "”"),
    ('«', "»"),
    ('»', "«»"),
    ('‹', "›"),
    ('「', "」"),
    ('『', "』"),
    ('《', "》"),
    ('【', "】"),
];

/// What hides the characters of a masked value.
pub const MASKS: [char; 9] = ['*', '＊', '∗', '•', '●', '○', '■', '×', '#'];

/// Chinese prepositions and conjunctions, and Thai ones, that stand directly before or after a name.
const FUNCTION_WORDS: [&str; 19] = [
    "给",
    "給",
    "到",
    "和",
    "与",
    "與",
    "把",
    "的",
    "是",
    "为",
    "為",
    "叫",
    "ให้",
    "ถึง",
    "และ",
    "ชื่อ",
    "คือ",
    "ครับ",
    "ค่ะ",
];
/// Particles that follow a noun in Japanese, and in Korean, where a space comes next.
const JAPANESE_PARTICLES: [&str; 8] = ["を", "に", "へ", "から", "は", "が", "と", "で"];
const KOREAN_PARTICLES: [&str; 14] =
    ["을", "를", "에", "에서", "에게", "한테", "께", "님께", "님에게", "로", "으로", "는", "와", "과"];

/// A match, with the text on each side. Inline tags, entities, invisible characters and hyphenation are undone there.
pub struct Surroundings<'t> {
    pub before: String,
    pub found: &'t str,
    pub after: String,
    text: &'t str,
    span: Range<usize>,
}

impl<'t> Surroundings<'t> {
    pub fn of(text: &'t str, span: Range<usize>) -> Surroundings<'t> {
        let (before, after) =
            (shown_before(slice(text, 0..span.start)), shown_after(slice(text, span.end..text.len())));
        Surroundings { before, found: slice(text, span.clone()), after, text, span }
    }

    /// Whether the match is all that a pair of quotes holds.
    pub fn is_quoted(&self) -> bool {
        after_quote(&self.before, &self.after).is_some()
    }

    /// Whether the match is all that an XML element or a cell of a table holds.
    pub fn is_cell(&self) -> bool {
        let tag = self.before.trim_end().strip_suffix('>').and_then(|before| before.rsplit('<').next());
        let in_element = tag.is_some_and(|tag| !tag.starts_with('/') && !tag.ends_with('/'));
        (in_element && self.after.trim_start().starts_with("</"))
            || (self.before.ends_with("<![CDATA[") && self.after.starts_with("]]>"))
            || table::is_cell(self.text, &self.span)
    }

    /// Whether nothing before the match could belong to it. `label:` and `label=` do not.
    pub fn starts_clearly(&self) -> bool {
        let before = self.before.trim_end_matches(|c| class(c) == Class::Mark);
        let head = before.trim_end_matches(joins);
        let joint = slice(before, head.len()..before.len());
        let head = head.trim_end_matches(|c| class(c) == Class::Mark);
        if is_cut(joint, &self.after) {
            return false;
        }
        let Some((previous, first)) = head.chars().next_back().zip(self.found.chars().next()) else { return true };
        match writing(previous) {
            // As in `(555)123-4567` and `ann[.]lee@corp.example`.
            None => !matches!(previous, ')' | ']' | '}') || joint.contains(['*', '`', '\'']),
            Some(own) if own == writing(first).unwrap_or(Writing::Cased) => {
                let is_word_end = || FUNCTION_WORDS.iter().any(|word| before.ends_with(word));
                !own.has_spaces() && joint.is_empty() && (script(previous) != script(first) || is_word_end())
            }
            Some(_) if joint.chars().all(is_weak_joiner) => !is_inside_address(head),
            Some(_) => is_prefix(head, joint),
        }
    }

    /// Whether nothing after the match could belong to it. A possessive `'s` does not.
    pub fn ends_clearly(&self) -> bool {
        let possessive = self.after.strip_prefix(['\'', '’']).and_then(|rest| rest.strip_prefix('s'));
        let after = possessive.filter(|rest| !rest.starts_with(is_cased)).unwrap_or(&self.after);
        let tail = after.trim_start_matches(joins);
        let joint = slice(after, 0..after.len() - tail.len());
        if is_cut(joint, &self.before) {
            return false;
        }
        let last = self.found.chars().rfind(|c| class(*c) != Class::Mark);
        let Some((next, last)) = tail.chars().next().zip(last) else { return true };
        match class(next) {
            Class::Mark => false,
            Class::Word(own) if own == writing(last).unwrap_or(Writing::Cased) => {
                let is_word_start = || FUNCTION_WORDS.iter().any(|word| tail.starts_with(word));
                !own.has_spaces()
                    && joint.is_empty()
                    && (script(next) != script(last) || is_word_start() || starts_with_particle(tail))
            }
            Class::Word(_) => joint.chars().all(is_weak_joiner),
            _ => !["{", "[.", "(.", "[dot", "(dot"].iter().any(|more| tail.starts_with(more)),
        }
    }

    /// The same for a match that ends in a domain name, which cannot go on with an apostrophe or in another script.
    /// Turkish, Bengali and other languages attach their endings so.
    pub fn domain_ends_clearly(&self) -> bool {
        // In a domain name `。` is a dot. A sentence that follows one does not start in lower-case Latin letters.
        let next_label = self.after.strip_prefix(['。', '｡']).filter(|rest| !rest.starts_with("http"));
        let next_label =
            next_label.and_then(|rest| rest.split(ends_token).next()).filter(|token| !token.contains(['@', '.']));
        let has_ending = self.after.starts_with(['\'', '’'])
            || self.after.strip_prefix(is_dash).is_some_and(|ending| ending.starts_with(is_other_script));
        !next_label.is_some_and(|label| label.starts_with(char::is_lowercase)) && (has_ending || self.ends_clearly())
    }

    /// Whether a domain name may have begun before the match, with `。` for its dot.
    pub fn follows_label(&self) -> bool {
        self.before.strip_suffix(['。', '｡']).is_some_and(|head| head.ends_with(is_cased))
            && !self.found.contains("://")
    }

    /// Whether Markdown's asterisks or underscores stand directly around the match.
    pub fn is_emphasised(&self) -> bool {
        ["***", "**", "*", "__", "_"].iter().any(|mark| {
            let outside = self.before.strip_suffix(mark).zip(self.after.strip_prefix(mark));
            outside.is_some_and(|(before, after)| {
                let is_apart = |c: char| !is_cased(c) && !matches!(c, '*' | '_' | '/' | '\\');
                before.chars().next_back().is_none_or(is_apart) && after.chars().next().is_none_or(is_apart)
            })
        })
    }
}

/// Whether `before` ends with a quotation mark that may open a quotation.
pub fn opens_quote(before: &str) -> bool {
    QUOTES.iter().any(|(open, _)| before.ends_with(*open))
}

/// What follows the closing quote, if `before` opens a quotation and `after` closes it.
pub fn after_quote<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    // French sets a space inside its quotation marks.
    let (before, after) =
        if before.trim_end().ends_with('«') { (before.trim_end(), after.trim_start()) } else { (before, after) };
    let (open, closers) = QUOTES.iter().find(|(open, _)| before.ends_with(*open))?;
    let rest = after.strip_prefix(|c| closers.contains(c))?;
    // An apostrophe inside a word neither opens nor closes.
    let is_inside = || {
        before.trim_end_matches(*open).ends_with(is_cased) || first_word(rest).chars().any(|c| c != 's' && is_cased(c))
    };
    (class(*open) != Class::Joiner || !is_inside()).then_some(rest)
}

/// Whether `text` starts with a Japanese or Korean particle, which ends the word before it.
pub fn starts_with_particle(text: &str) -> bool {
    JAPANESE_PARTICLES.iter().any(|particle| text.starts_with(particle)) || KOREAN_PARTICLES.contains(&first_word(text))
}

/// Whether `text` ends with a Japanese particle.
pub fn ends_with_particle(text: &str) -> bool {
    JAPANESE_PARTICLES.iter().any(|particle| text.ends_with(particle))
}

/// Whether `text` starts with an ellipsis, so that what stands before it may have been cut short.
pub fn starts_with_ellipsis(text: &str) -> bool {
    text.starts_with('…') || text.starts_with("...")
}

/// Whether the punctuation against a match shows that some of the value is left out or masked. Asterisks that come
/// again on the match's `other_side` are Markdown's emphasis.
fn is_cut(joint: &str, other_side: &str) -> bool {
    let stars = joint.trim_matches(|c| c != '*');
    let is_emphasis = || stars.len() <= 3 && other_side.split(|c| c != '*').any(|run| run == stars);
    let is_masked = if stars.is_empty() { joint.matches(MASKS).count() > 1 } else { !is_emphasis() };
    is_masked || joint.contains('…') || joint.contains("...")
}

/// Whether `c` can join two words into one value.
fn joins(c: char) -> bool {
    matches!(class(c), Class::Joiner | Class::Symbol) && !matches!(c, ':' | '=')
}

/// Quotes, emphasis and emoji join only words of one script.
fn is_weak_joiner(c: char) -> bool {
    matches!(c, '\'' | '‘' | '’' | '`' | '*' | '#') || class(c) == Class::Symbol
}

/// Whether `head` ends in letters of another script that follow the start of an address, as in `www.我的`.
fn is_inside_address(head: &str) -> bool {
    let start = head.trim_end_matches(|c| is_other_script(c) || class(c) == Class::Mark);
    let label = start.strip_suffix(['.', '-', '_', '+', '@']);
    start.len() < head.len() && label.is_some_and(|label| label.ends_with(|c| is_cased(c) && !is_digit(c)))
}

/// Whether `head` ends in a Hebrew or Arabic prefix that `joint` attaches, as in `ל-`.
pub fn is_prefix(head: &str, joint: &str) -> bool {
    let word = last_word(head);
    let is_prefix_letter = |c| "ובכלמשה".contains(c) || (script(c) == Script::Arabic && "وبكلفا".contains(c));
    joint.strip_prefix(is_dash) == Some("")
        && (1..=3).contains(&word.chars().count())
        && word.chars().all(is_prefix_letter)
}

fn shown_before(text: &str) -> String {
    let (mut rest, mut kept) = (text, Vec::new());
    let mut length = 0;
    while let Some(c) = rest.chars().next_back() {
        if length >= MARGIN_BYTES || text.len() - rest.len() > MAX_MARKUP_BYTES {
            // The margin may have cut an entity in two.
            let cut = kept.iter().rposition(|c| !is_entity_char(*c)).filter(|at| kept.get(*at) == Some(&';'));
            kept.truncate(cut.unwrap_or(kept.len()));
            kept.push(MORE);
            break;
        }
        let window = || slice(rest, rest.ceil_char_boundary(rest.len().saturating_sub(MAX_MARKUP_BYTES))..rest.len());
        let tag = (c == '>').then(window).and_then(|window| Some(slice(window, window.rfind('<')?..window.len())));
        let skipped = tag.filter(|tag| inline_tag_length(tag) == Some(tag.len())).map(str::len);
        if skipped.is_none() {
            kept.push(c);
            length += c.len_utf8();
        }
        rest = slice(rest, 0..rest.len() - skipped.unwrap_or(c.len_utf8()));
    }
    shown(kept.into_iter().rev().collect())
}

fn shown_after(text: &str) -> String {
    let (mut rest, mut kept) = (text, String::with_capacity(MARGIN_BYTES.min(text.len()) + 4));
    while let Some(c) = rest.chars().next() {
        if kept.len() >= MARGIN_BYTES || text.len() - rest.len() > MAX_MARKUP_BYTES {
            kept.truncate(kept.trim_end_matches(is_entity_char).strip_suffix('&').map_or(kept.len(), str::len));
            kept.push(MORE);
            break;
        }
        let skipped = inline_tag_length(rest);
        if skipped.is_none() {
            kept.push(c);
        }
        rest = slice(rest, skipped.unwrap_or(c.len_utf8())..rest.len());
    }
    // Prepend a letter that stands for the match, so that a hyphenated line break right after it is joined too.
    let mut shown = shown(format!("{MORE}{kept}"));
    shown.remove(0);
    shown
}

fn is_entity_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '#'
}

/// The length of the inline tag that `text` starts with.
fn inline_tag_length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix("</").or_else(|| text.strip_prefix('<'))?;
    let is_named = |name: &&str| {
        inside.split_at_checked(name.len()).is_some_and(|(head, rest)| {
            head.eq_ignore_ascii_case(name) && (*name == "!--" || rest.starts_with(['>', '/', ' ', '\n']))
        })
    };
    let end =
        INLINE_TAGS.iter().any(is_named).then(|| text.bytes().take(MAX_MARKUP_BYTES).position(|byte| byte == b'>'));
    Some(end?? + 1)
}

/// `text` without its entities and invisible characters, and with words that were broken across lines joined again.
fn shown(mut text: String) -> String {
    if text.contains('&') {
        text = html_escape::decode_html_entities(&text).into_owned();
    }
    if text.contains('\n') {
        let mut joined = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let bare = line.trim_end_matches(['\r', '\n']);
            let word =
                |mark: &[char]| bare.strip_suffix(mark).filter(|word| word.ends_with(|c| is_cased(c) || c == '.'));
            // `=` is the soft line break of quoted-printable mail.
            let broken = word(&['=']).or(word(&['-', '‐', '\u{ad}']).map(|_| bare));
            joined.push_str(broken.filter(|_| bare.len() < line.len()).unwrap_or(line));
        }
        text = joined;
    }
    if !text.is_ascii() {
        text.retain(|c| class(c) != Class::Invisible);
    }
    text
}
