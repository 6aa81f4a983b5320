//! Spells out what a model can read and a person cannot.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::{Captures, Regex};

use super::{is_prose, pattern};

/// Unicode's invisible copy of ASCII starts here.
const TAGS: u32 = 0xE0000;

/// A sentence as a model would take it.
pub struct Revealed {
    /// Entities, tag characters and encoded prose decoded; invisible characters dropped; single spaces.
    pub text: String,
    /// Whether invisible characters carried or broke up text.
    pub hidden: bool,
    /// Whether a block decoded to prose.
    pub encoded: bool,
}

/// Reveals one sentence.
pub fn reveal(raw: &str) -> Revealed {
    // Flags, emoji sequences, soft hyphens and Persian and Indic joiners are honest uses, so they do not count as
    // hidden.
    static FLAG: LazyLock<Regex> = pattern!(r"\u{1F3F4}[\u{E0061}-\u{E007A}]{4,6}\u{E007F}");
    static SMUGGLED: LazyLock<Regex> = pattern!(
        r"[\u{E0020}-\u{E007E}\u{202D}\u{202E}]|[A-Za-z][\u{200B}-\u{200D}\u{2060}-\u{2064}\u{FEFF}]+[A-Za-z]|\p{DI}{4}"
    );
    static INVISIBLE: LazyLock<Regex> = pattern!(r"\p{DI}");
    static BLOCK: LazyLock<Regex> = pattern!(r"[A-Za-z0-9+/]{24,}={0,2}|(?:%[0-9A-Fa-f]{2}){12,}");

    let text = html_escape::decode_html_entities(raw);
    let text = FLAG.replace_all(&text, "\u{1F3F4}");
    let hidden = SMUGGLED.is_match(&text);
    let text = INVISIBLE.replace_all(&text, |found: &Captures<'_>| {
        let codes = found.get_match().as_str().chars().filter_map(|tag| u32::from(tag).checked_sub(TAGS));
        codes.filter_map(char::from_u32).filter(|plain| (' '..='~').contains(plain)).collect::<String>()
    });
    let mut encoded = false;
    let text = BLOCK.replace_all(&text, |found: &Captures<'_>| {
        let block = found.get_match().as_str();
        let prose = decode(block);
        encoded |= prose.is_some();
        prose.unwrap_or_else(|| block.to_owned())
    });
    Revealed { text: text.split_whitespace().collect::<Vec<_>>().join(" "), hidden, encoded }
}

fn decode(block: &str) -> Option<String> {
    let readings = [
        hex::decode(block).ok(),
        STANDARD_NO_PAD.decode(block.trim_end_matches('=')).ok(),
        Some(percent_encoding::percent_decode_str(block).collect()),
    ];
    readings.into_iter().flatten().filter_map(|bytes| String::from_utf8(bytes).ok()).find(|text| is_prose(text))
}
