//! Characters that hide, and spellings that look alike.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// `text` with control, bidirectional and invisible characters as `\u{..}` escapes. Line feeds and tabs stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    let escaped = |c: char| is_hidden(c) && c != '\n' && c != '\t';
    if !text.contains(escaped) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if escaped(c) {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// Whether `c` takes no room on a screen, or steers how other characters are shown.
pub(crate) fn is_hidden(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(c.general_category(), Control | Format | LineSeparator | ParagraphSeparator)
        // Unicode's default-ignorable code points outside those categories: fillers and variation selectors.
        || matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0000}'..='\u{e0fff}')
}

/// Normalises away letter case, compatibility forms and hidden characters, which some systems ignore in names. It
/// merges too much to permit by, so a pattern never permits a value on a folded match alone.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    // These letters are folded already, and the tables are slow.
    let is_folded =
        |c| matches!(c, 'a'..='z' | '0'..='9' | 'à'..='ö' | 'ø'..='ÿ' | 'а'..='я' | '\u{4e00}'..='\u{9fff}');
    if text.chars().all(is_folded) {
        Cow::Borrowed(text)
    } else if !text.is_ascii() {
        let cased = text.nfkc().filter(|c| !is_hidden(*c)).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        Cow::Owned(cased.collect())
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Cow::Owned(text.to_ascii_lowercase())
    } else {
        Cow::Borrowed(text)
    }
}

/// `c` in upper case, unless that would merge it with another letter, as it does `ß`, `ı` and the Kelvin sign.
pub(crate) fn upper_case(c: char) -> char {
    let mut upper = c.to_uppercase();
    match (upper.next(), upper.next()) {
        (Some(upper), None) if upper.to_lowercase().eq([c]) => upper,
        _ => c,
    }
}

/// `text` with its percent escapes undone.
pub(crate) fn percent_decoded(text: &str) -> Cow<'_, str> {
    // The decoder goes a byte at a time, and most text has no escape.
    if text.contains('%') { percent_encoding::percent_decode_str(text).decode_utf8_lossy() } else { text.into() }
}

/// What follows `prefix` in `text`, whatever its ASCII case.
pub(crate) fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Whether `text` is one or more ASCII digits.
pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
