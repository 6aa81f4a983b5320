//! Generated text with the statistics of real text: a few words are everywhere, and most are rare.

use crate::measure::Random;

const COMMON: [&str; 12] = ["the", "of", "and", "to", "a", "in", "is", "for", "that", "we", "on", "with"];
const SYLLABLES: [&str; 20] = [
    "re", "con", "ta", "ment", "vi", "lo", "per", "sa", "ing", "de", "mu", "nor", "ex", "ci", "bra", "tion", "ul",
    "go", "ké", "fi",
];
const VOCABULARY: f64 = 30_000.0;

/// A word whose chance falls with its rank, as Zipf's law has it.
pub fn word(random: &mut Random) -> String {
    let rank = VOCABULARY.powf(random.fraction()) as usize - 1;
    let digits = std::iter::successors(Some(rank), |left| (*left >= SYLLABLES.len()).then(|| left / SYLLABLES.len()));
    let rare = || digits.map(|left| SYLLABLES[left % SYLLABLES.len()]).collect();
    COMMON.get(rank).map_or_else(rare, |common| (*common).to_owned())
}

/// About `bytes` of sentences, with an address, a link, a date or a number every twenty words or so.
pub fn prose(random: &mut Random, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        text += &match random.below(100) {
            0 => format!("{}{}@firm{}.example", random.pick(&COMMON), random.below(1000), random.below(50)),
            1 => format!("https://site{}.example/{}?id={}", random.below(50), word(random), random.below(100_000)),
            2 => format!("2027-{:02}-{:02}", 1 + random.below(12), 1 + random.below(28)),
            3 | 4 => random.below(10_000_000).to_string(),
            _ => word(random),
        };
        text += match random.below(60) {
            0 => ".\n\n",
            1..4 => ". ",
            4..8 => ", ",
            _ => " ",
        };
    }
    text
}
