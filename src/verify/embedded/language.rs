//! Tells whether text is in a language that the model reads.

use whatlang::{Detector, Lang, Script};

/// The languages that SmolLM3 was trained for.
const READ: [Lang; 6] = [Lang::Eng, Lang::Fra, Lang::Spa, Lang::Deu, Lang::Ita, Lang::Por];
/// How far another language must lead those. Short English often looks a little more like some other.
const MIN_LEAD: f64 = 0.3;

/// Whether the model reads `text`. Text with too few words to tell counts as read.
pub fn is_read(text: &str) -> bool {
    let is_word = |word: &&str| !word.is_ascii() || !word.contains(|c: char| c.is_ascii_digit() || "@/_=".contains(c));
    let words = text.split_whitespace().filter(is_word).collect::<Vec<_>>().join(" ");
    let Some(best) = whatlang::detect(&words).filter(|best| !READ.contains(&best.lang())) else { return true };
    // Compare with the model's languages only. Confidence is the lead over the runner-up, which would otherwise be a
    // close relative (Afrikaans, for Dutch).
    let rivals = Detector::with_allowlist([&READ[..], &[best.lang()]].concat());
    best.script() == Script::Latin && rivals.detect(&words).is_none_or(|lead| lead.confidence() < MIN_LEAD)
}
