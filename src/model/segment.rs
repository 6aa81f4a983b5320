//! The segmenter: how text falls into words and tokens, in every script.
//!
//! Characters are classed by their Unicode properties, from ICU4X. The classes follow the word boundary rules of
//! UAX #29, with two differences that values need. Punctuation inside an address or a path does not end a token, and a
//! change of script does, because many languages write a Latin address directly against their own words.

use std::ops::Range;

use icu_properties::props::{
    BinaryProperty, Dash, DefaultIgnorableCodePoint, EnumeratedProperty, GeneralCategory, LineBreak, QuotationMark,
    Script, TerminalPunctuation, WordBreak,
};

use super::spans::{Lanes, Span, digits, equal, letters, non_ascii, nothing, spans, within};

/// What a character does at the edge of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A letter or a digit.
    Word(Writing),
    /// A combining mark, which belongs to the character before it.
    Mark,
    /// A soft hyphen, a direction mark or another character that is not shown.
    Invisible,
    /// White space.
    Space,
    /// An opening bracket.
    Open,
    /// A closing bracket.
    Close,
    /// Punctuation that ends a clause or a quotation, and that no address holds.
    Stop,
    /// A currency sign, an arrow, an emoji.
    Symbol,
    /// Punctuation that can stand inside a value: dots, dashes, slashes, apostrophes.
    Joiner,
}

/// The groups of scripts between which a word always ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// Latin, Greek, Cyrillic and Armenian, whose letters can pass for each other, and all digits.
    Cased,
    /// Other scripts with spaces between words, such as Arabic, Hebrew and Devanagari.
    Caseless,
    /// Chinese, Japanese and Korean. Where a word ends is not written, so each character counts as one.
    Syllabic,
    /// Thai, Lao, Khmer and Burmese. They have no spaces either, and a word takes several characters.
    Unspaced,
}

impl Writing {
    /// Whether white space marks where its words end.
    pub fn has_spaces(self) -> bool {
        matches!(self, Writing::Cased | Writing::Caseless)
    }
}

/// The class of `c`.
#[inline]
pub fn class(c: char) -> Class {
    match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' => Class::Word(Writing::Cased),
        '\0'..=' ' => Class::Space,
        '(' | '[' | '{' | '<' => Class::Open,
        ')' | ']' | '}' | '>' => Class::Close,
        ',' | ';' | '|' | '"' => Class::Stop,
        '!'..='\x7f' => Class::Joiner,
        // Two blocks are common enough to skip the tables for.
        'Ø'..='ö' | 'ø'..='ʯ' => Class::Word(Writing::Cased),
        '\u{4e00}'..='\u{9fff}' => Class::Word(Writing::Syllabic),
        _ => class_by_properties(c),
    }
}

fn class_by_properties(c: char) -> Class {
    use GeneralCategory as Category;
    match Category::for_char(c) {
        Category::Format => Class::Invisible,
        _ if DefaultIgnorableCodePoint::for_char(c) => Class::Invisible,
        Category::NonspacingMark | Category::SpacingMark | Category::EnclosingMark => Class::Mark,
        Category::DecimalNumber | Category::OtherNumber => Class::Word(Writing::Cased),
        _ if c.is_alphanumeric() => Class::Word(writing_by_properties(c)),
        _ if c.is_whitespace() => Class::Space,
        // UAX #29 lets these stand inside a word: the apostrophes and the dots.
        _ if WordBreak::for_char(c) == WordBreak::MidNumLet => Class::Joiner,
        _ if QuotationMark::for_char(c) || TerminalPunctuation::for_char(c) || is_em_dash(c) => Class::Stop,
        Category::OpenPunctuation => Class::Open,
        Category::ClosePunctuation => Class::Close,
        Category::CurrencySymbol | Category::MathSymbol | Category::OtherSymbol if !is_dash(c) => Class::Symbol,
        _ => Class::Joiner,
    }
}

fn writing_by_properties(c: char) -> Writing {
    const ARABIC_TATWEEL: char = '\u{640}';
    match (Script::for_char(c), WordBreak::for_char(c)) {
        _ if LineBreak::for_char(c) == LineBreak::ComplexContext => Writing::Unspaced,
        // Korean has spaces, but attaches its particles to the word before them.
        (Script::Han | Script::Hiragana | Script::Hangul | Script::Bopomofo, _) => Writing::Syllabic,
        (_, WordBreak::Katakana | WordBreak::Extend) => Writing::Syllabic,
        (Script::Latin | Script::Greek | Script::Cyrillic | Script::Armenian, _) => Writing::Cased,
        (Script::Common, _) if c != ARABIC_TATWEEL => Writing::Cased,
        (_, WordBreak::Other) => Writing::Syllabic,
        _ => Writing::Caseless,
    }
}

/// The group of scripts that `c` is in, if it is a letter or a digit.
#[inline]
pub fn writing(c: char) -> Option<Writing> {
    if let Class::Word(writing) = class(c) { Some(writing) } else { None }
}

/// The script of `c`. The mark that lengthens a Japanese vowel counts as Katakana.
pub fn script(c: char) -> Script {
    if WordBreak::for_char(c) == WordBreak::Katakana { Script::Katakana } else { Script::for_char(c) }
}

/// Whether `c` is a letter or a digit that an ASCII word would run on into.
#[inline]
pub fn is_cased(c: char) -> bool {
    writing(c) == Some(Writing::Cased)
}

/// Whether `c` is a letter that an ASCII word can stand directly against.
pub fn is_other_script(c: char) -> bool {
    writing(c).is_some_and(|writing| writing != Writing::Cased)
}

/// Whether `c` is a hyphen, a dash or a minus sign.
pub fn is_dash(c: char) -> bool {
    c == '-' || (!c.is_ascii() && Dash::for_char(c))
}

/// Whether `c` is the long dash that English writes between clauses, with no space around it.
pub fn is_em_dash(c: char) -> bool {
    matches!(c, '—' | '―')
}

/// Whether `c` is a currency sign.
pub fn is_currency_sign(c: char) -> bool {
    GeneralCategory::for_char(c) == GeneralCategory::CurrencySymbol
}

/// The ASCII digit with the value of `c`, if `c` is a decimal digit in any script.
#[inline]
pub fn ascii_digit(c: char) -> Option<char> {
    if c < '\u{660}' {
        return c.is_ascii_digit().then_some(c);
    }
    // Unicode lays every script's digits out from 0 to 9 in a row.
    let is_decimal = |c: &char| GeneralCategory::for_char(*c) == GeneralCategory::DecimalNumber;
    let place = ('\0'..=c).rev().take_while(is_decimal).count().checked_sub(1)?;
    char::from_digit(place as u32 % 10, 10)
}

/// Whether `c` is a decimal digit in any script.
#[inline]
pub fn is_digit(c: char) -> bool {
    ascii_digit(c).is_some()
}

/// Whether `text` has a decimal digit.
#[inline]
pub fn has_digit(text: &str) -> bool {
    text.bytes().any(may_start_digit) && text.contains(is_digit)
}

/// The first byte of the first digits after ASCII, which are the Arabic ones.
const FIRST_WIDE_DIGIT: u8 = 0xD9;

/// Whether a decimal digit can start with this byte.
#[inline]
pub fn may_start_digit(byte: u8) -> bool {
    byte.is_ascii_digit() || byte >= FIRST_WIDE_DIGIT
}

/// Tests for the bytes that [`may_start_digit`].
#[inline]
pub fn digit_starts(bytes: Lanes) -> Lanes {
    digits(bytes) | within(bytes, FIRST_WIDE_DIGIT, u8::MAX)
}

/// The byte range of each word: a run of letters and digits of one [`Writing`], or one character of a script without
/// spaces. Combining marks stay with their letter.
#[inline]
pub fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut stretches, mut rest) = (word_stretches(text), 0..0);
    std::iter::from_fn(move || {
        loop {
            if !rest.is_empty()
                && let Some(word) = next_word(slice(text, 0..rest.end), rest.start)
            {
                rest.start = word.end;
                return Some(word);
            }
            match stretches.next()? {
                Span { range, is_marked: false } => {
                    rest = 0..0;
                    return Some(range);
                }
                Span { range, is_marked: true } => rest = range,
            }
        }
    })
}

/// The stretches between ASCII spaces and punctuation. One that is not marked is all ASCII, and so one word.
#[inline]
pub fn word_stretches(text: &str) -> impl Iterator<Item = Span> {
    spans(text.as_bytes(), |bytes| letters(bytes) | digits(bytes) | non_ascii(bytes), non_ascii)
}

/// The first of the [`words`] of `text` from the byte `from` on. It reads no further than that word.
pub fn next_word(text: &str, from: usize) -> Option<Range<usize>> {
    let mut chars = text.get(from..)?.char_indices();
    let (start, group) = chars.find_map(|(at, c)| Some((from + at, writing(c)?)))?;
    let goes_on = |c| match class(c) {
        Class::Word(next) => next == group && group.has_spaces(),
        other => other == Class::Mark,
    };
    Some(start..chars.find(|(_, c)| !goes_on(*c)).map_or(text.len(), |(at, _)| from + at))
}

/// The byte range of the digits of each word that is a number, alone or with a currency against it: `250`, `EUR250`.
pub fn digit_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    words(text).filter_map(|word| {
        let spelled = slice(text, word.clone());
        let from_digits = spelled.trim_start_matches(|c| !is_digit(c));
        let rest = from_digits.trim_start_matches(is_digit);
        (rest.len() < from_digits.len() && !has_digit(rest))
            .then(|| word.end - from_digits.len()..word.end - rest.len())
    })
}

/// Whether `c` cannot be inside an address, an identifier or a number as people write them in prose.
#[inline]
pub fn ends_token(c: char) -> bool {
    matches!(c, '\'' | '`' | '*' | '^' | '‘' | '’')
        || matches!(class(c), Class::Space | Class::Open | Class::Close | Class::Stop | Class::Symbol)
}

/// Tests for the ASCII characters for which [`ends_token`] holds.
#[inline]
fn token_ends(bytes: Lanes) -> Lanes {
    let (is, within) = (|byte| equal(bytes, byte), |low, high| within(bytes, low, high));
    let around_brackets =
        within(b'\'', b'*') | within(b';', b'<') | is(b'>') | is(b'[') | within(b']', b'^') | within(b'{', b'}');
    within(0, b' ') | around_brackets | is(b'"') | is(b',') | is(b'`')
}

/// `token` without the punctuation of the sentence around it.
pub fn trim_token(token: &str) -> &str {
    token.trim_end_matches(['.', ':', '!', '?'])
}

/// The tokens of `text`: each word, but also a whole address, path or identifier. A token is in one script, or in
/// several that have no case.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    chunks(text)
        .flat_map(|chunk| chunk.split(ends_token))
        .flat_map(script_runs)
        .map(trim_token)
        .filter(|token| has_alphanumeric(token))
}

/// Cuts `text` where it changes between [`Writing::Cased`] and the rest. What stands between goes with the cased side.
pub fn script_runs(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let end = if rest.is_empty() {
            return None;
        } else if rest.is_ascii() {
            rest.len()
        } else if rest.starts_with(is_other_script) {
            let own = slice(rest, 0..rest.find(is_cased).unwrap_or(rest.len()));
            own.trim_end_matches(|c| !is_other_script(c) && class(c) != Class::Mark).len()
        } else {
            rest.find(is_other_script).unwrap_or(rest.len())
        };
        let run;
        (run, rest) = rest.split_at(end);
        // A hyphen or a colon attaches a prefix or a label, and is no part of what follows.
        let attaches = |c| is_dash(c) || matches!(c, ':' | '=') || class(c) == Class::Invisible;
        Some(if run.as_ptr() == text.as_ptr() { run } else { run.trim_start_matches(attaches) })
    })
}

/// The stretches of `text` between punctuation, whatever their scripts. In ASCII text they are its [`tokens`].
///
/// Stores hold hashes of these, so where they end must never change.
pub fn lexemes(text: &str) -> impl Iterator<Item = &str> {
    chunks(text).flat_map(lexemes_of_chunk)
}

/// The [`lexemes`] of one of the [`chunks`].
pub fn lexemes_of_chunk(chunk: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| !c.is_ascii() && !is_alphanumeric(c);
    chunk.split(separates).map(trim_token).filter(|lexeme| has_alphanumeric(lexeme))
}

/// The stretches of `text` between the ASCII characters that end a token. Tokens and lexemes both lie inside these.
pub fn chunks(text: &str) -> impl Iterator<Item = &str> {
    marked_chunks(text, nothing).map(|(chunk, _)| chunk)
}

/// Each of the [`chunks`], and whether any of its bytes passes `is_mark`.
#[inline]
pub fn marked_chunks(text: &str, is_mark: impl Fn(Lanes) -> Lanes) -> impl Iterator<Item = (&str, bool)> {
    spans(text.as_bytes(), |bytes| !token_ends(bytes), is_mark).map(|span| (slice(text, span.range), span.is_marked))
}

/// The same as `char::is_alphanumeric`, whose tables are slow, with a short cut for the commonest letters.
#[inline]
pub fn is_alphanumeric(c: char) -> bool {
    matches!(c, 'Ø'..='ö' | 'ø'..='ʯ' | 'А'..='я' | '\u{4e00}'..='\u{9fff}') || c.is_alphanumeric()
}

/// Whether `text` has a letter or a digit.
pub fn has_alphanumeric(text: &str) -> bool {
    text.contains(is_alphanumeric)
}

/// The letters and digits that `text` starts with.
pub fn first_word(text: &str) -> &str {
    text.split(|c| writing(c).is_none() && class(c) != Class::Mark).next().unwrap_or_default()
}

/// The letters and digits that `text` ends with.
pub fn last_word(text: &str) -> &str {
    text.rsplit(|c| writing(c).is_none() && class(c) != Class::Mark).next().unwrap_or_default()
}

/// The part of `text` in `range`; empty if there is none.
#[inline]
pub fn slice(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_end_at_the_ascii_characters_that_end_a_token() {
        for c in '\0'..='\u{17f}' {
            assert_eq!(chunks(&format!("a{c}b")).count() == 2, c.is_ascii() && ends_token(c), "{c:?}");
        }
    }

    #[test]
    fn words_are_the_same_found_all_at_once_or_one_by_one() {
        let pieces = ["a", "Zeitgeist", "7", " ", ".", "é", "\u{301}", "\u{ad}", "я", "中", "ก", "ש", "٣", "。", "—"];
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..400 {
            let text: String = (0..length % 80).filter_map(|_| random.choice(pieces)).collect();
            let one_by_one = std::iter::successors(next_word(&text, 0), |word| next_word(&text, word.end));
            assert!(words(&text).eq(one_by_one), "{text}");
        }
    }
}
