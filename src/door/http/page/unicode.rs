//! Tells the characters that deceive from those that ordinary text needs, and finds a line's direction.

use unicode_bidi::{BidiClass, bidi_class};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::UnicodeEmoji;
use unicode_script::{Script, UnicodeScript};

use crate::model::is_hidden;

/// Unicode's tag characters mirror ASCII at this offset, and carry text that only a model sees.
const TAGS: u32 = 0xe0000;
/// The only emoji that are spelled with tag characters: the flags of England, Scotland and Wales.
const FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// How a character is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Plain,
    /// It takes no room or passes for a space, and is shown as its code point.
    Unseen,
    /// It is what a tag character spells.
    Smuggled,
    /// It passes for an ASCII letter.
    Foreign,
}

fn is_rtl(c: char) -> bool {
    !c.is_ascii() && c.is_alphabetic() && matches!(bidi_class(c), BidiClass::R | BidiClass::AL)
}

/// Whether `line` reads from right to left; `None` if it has no word. `is_name` says that it has no spaces.
///
/// The first letter does not say, since a Hebrew sentence can start with a Latin name, so the words are counted. A name
/// with any Latin letter is an address or a path, whose parts must keep their order.
pub fn is_right_to_left(line: &str, is_name: bool) -> Option<bool> {
    let words = || line.split_whitespace().filter_map(|word| word.chars().find(|c| c.is_alphabetic()));
    let first = words().next()?;
    if !line.contains(is_rtl) || (is_name && line.contains(|c: char| c.is_ascii_alphabetic())) {
        return Some(false);
    }
    let (rtl, all) = (words().filter(|c| is_rtl(*c)).count(), words().count());
    Some(if is_rtl(first) { rtl * 5 >= all } else { rtl * 5 > all * 2 })
}

/// Visits each shown character of `line`, with its byte offset. `is_name` says that the whole text has no spaces.
pub fn looks(line: &str, is_name: bool, visit: &mut dyn FnMut(usize, char, Look)) {
    let (has_rtl, mut start) = (line.contains(is_rtl), 0);
    for word in line.split_inclusive([' ', '\t']) {
        let word_is_name = is_name || is_address(word);
        let (foreign, mut flag_end) = (foreign_letters(word, word_is_name), 0);
        for (at, c) in word.char_indices() {
            let (before, rest) = word.split_at(at);
            let after = rest.get(c.len_utf8()..).unwrap_or_default();
            if c == '\u{1f3f4}' {
                flag_end = FLAGS.iter().find(|flag| rest.starts_with(**flag)).map_or(0, |flag| at + flag.len());
            }
            let tag = u32::from(c).checked_sub(TAGS).and_then(char::from_u32).filter(|tag| (' '..='~').contains(tag));
            let look = match c {
                '\r' if after.starts_with('\n') => continue,
                // Right-to-left prose is full of direction marks. Drop them, so they reorder nothing.
                // Overrides are still shown.
                '\u{200e}' | '\u{200f}' | '\u{61c}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}'
                    if has_rtl && !word_is_name =>
                {
                    continue;
                }
                ' ' | '\n' | '\t' => Look::Plain,
                _ if at < flag_end => Look::Plain,
                _ if tag.is_some() => Look::Smuggled,
                _ if (is_hidden(c) || c.is_whitespace()) && !belongs(before, c, after, word_is_name) => Look::Unseen,
                _ if foreign.binary_search(&at).is_ok() => Look::Foreign,
                _ => Look::Plain,
            };
            visit(start + at, tag.filter(|_| look == Look::Smuggled).unwrap_or(c), look);
        }
        start += word.len();
    }
}

/// Whether `word` looks like a host, an email address or a path.
fn is_address(word: &str) -> bool {
    word.contains('@')
        || word.as_bytes().windows(2).any(|pair| matches!(pair, [b'.' | b'/', next] if next.is_ascii_alphabetic()))
}

/// Whether the invisible character `c` does its ordinary job between `before` and `after`.
fn belongs(before: &str, c: char, after: &str, is_name: bool) -> bool {
    let (last, next) = (before.chars().next_back(), after.chars().next());
    let is = |c: Option<char>, test: fn(char) -> bool| c.is_some_and(test);
    let emoji = |c: char| !c.is_ascii() && c.is_emoji_char();
    let joining = |c: char| {
        use Script::*;
        matches!(
            c.script(),
            Arabic
                | Syriac
                | Nko
                | Mongolian
                | Devanagari
                | Bengali
                | Gurmukhi
                | Gujarati
                | Oriya
                | Tamil
                | Telugu
                | Kannada
                | Malayalam
                | Sinhala
                | Myanmar
                | Khmer
        )
    };
    match c {
        '\u{200d}' if is(next, emoji) => is(before.trim_end_matches('\u{fe0f}').chars().next_back(), emoji),
        '\u{200c}' | '\u{200d}' => is(last, joining) && !is(next, |c| c.is_ascii_alphanumeric()),
        '\u{fe0e}' | '\u{fe0f}' => is(last, emoji) || (is(last, char::is_emoji_char) && next == Some('\u{20e3}')),
        '\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e010f}' => is(last, |c| c.script() == Script::Han),
        '\u{200b}' => {
            !is_name && is(last, |c| matches!(c.script(), Script::Thai | Script::Lao | Script::Khmer | Script::Myanmar))
        }
        '\u{ad}' => !is_name && is(last, char::is_alphabetic) && is(next, char::is_alphabetic),
        // These spaces group digits and stand before punctuation. In a name, one would pass for a plain space.
        '\u{a0}' | '\u{2007}' | '\u{2009}' | '\u{202f}' | '\u{3000}' => {
            let spells = |c: char| c.is_ascii_alphabetic() || "./@_-".contains(c);
            !is_name || (last.is_some() && next.is_some() && !(is(last, spells) && is(next, spells)))
        }
        _ => false,
    }
}

/// The byte offsets in `word` of letters that pass for ASCII ones: beside real ones, or as a whole part of an address.
fn foreign_letters(word: &str, is_name: bool) -> Vec<usize> {
    if word.is_ascii() {
        return Vec::new();
    }
    let in_address = is_name && is_address(word) && word.contains(|c: char| c.is_ascii_alphabetic());
    let (mut places, mut start) = (Vec::new(), 0);
    for run in word.split_inclusive(|c: char| !c.is_alphabetic() && !is_hidden(c)) {
        let letters = || run.char_indices().filter(|(_, c)| c.is_alphabetic());
        let is_mixed = letters().any(|(_, c)| c.is_ascii());
        if is_mixed || (in_address && letters().all(|(_, c)| passes_for_ascii(c))) {
            places.extend(letters().filter(|(_, c)| passes_for_ascii(*c)).map(|(at, _)| start + at));
        }
        start += run.len();
    }
    places
}

fn passes_for_ascii(c: char) -> bool {
    let is_variant = || c.nfkc().count() == 1 && c.nfkc().all(|plain| plain.is_ascii_alphabetic());
    match c.script() {
        _ if c.is_ascii() || matches!(c, 'ª' | 'º' | 'ᵉ' | 'ʳ') => false,
        Script::Latin | Script::Common => is_variant(),
        // Hebrew and Arabic put prefixes on Latin names, and East Asian text sets them with no space.
        Script::Hebrew | Script::Arabic | Script::Han | Script::Hiragana | Script::Katakana | Script::Hangul => false,
        _ => unicode_security::skeleton(c.encode_utf8(&mut [0; 4])).all(|like| like.is_ascii_alphanumeric()),
    }
}
