//! The runs of words in a text, and their keys.

use std::cell::OnceCell;

use super::keys::{Form, MAX_SCHEME, is_short_number, key, keys, loose_key, without_scheme};
use crate::model::segment::{lexemes_of_chunk, marked_chunks, slice};
use crate::model::spans::{digits, letters};
use crate::provenance::fold::squash_into;

/// This many words in a row are the saved text, not chance.
pub const RUN: usize = 6;

/// The words of one text. Runs overlap, so each word is squashed once for all.
pub struct Runs<'t> {
    text: &'t str,
    words: Vec<&'t str>,
    squashed: Joined,
    /// With a space after each.
    spelled: OnceCell<Joined>,
    /// The words, in order, at which a run may begin with a scheme. Its key leaves that out.
    schemes: Vec<usize>,
}

/// Words in one string.
struct Joined {
    text: String,
    /// Where each starts, and where the last ends.
    starts: Vec<usize>,
}

/// Some words in a row.
#[derive(Clone, Copy)]
pub struct Run {
    start: usize,
    length: usize,
}

impl Joined {
    fn with_capacity(bytes: usize, words: usize) -> Joined {
        let mut starts = Vec::with_capacity(words + 1);
        starts.push(0);
        Joined { text: String::with_capacity(bytes), starts }
    }

    fn end_word(&mut self) {
        self.starts.push(self.text.len());
    }

    #[inline]
    fn get(&self, run: Run) -> &str {
        let span = self.starts.get(run.start).zip(self.starts.get(run.start + run.length));
        span.map_or("", |(start, end)| slice(&self.text, *start..*end))
    }
}

impl<'t> Runs<'t> {
    pub fn of(text: &'t str) -> Runs<'t> {
        let expected = text.len() / 6;
        let (mut words, mut squashed) = (Vec::with_capacity(expected), Joined::with_capacity(text.len(), expected));
        let mut schemes = Vec::new();
        for (chunk, is_mixed) in marked_chunks(text, |bytes| !(letters(bytes) | digits(bytes))) {
            if !is_mixed {
                words.push(chunk);
                squashed.text.push_str(chunk);
                squashed.end_word();
                continue;
            }
            for word in lexemes_of_chunk(chunk) {
                if let Some(mut scheme) = word.bytes().take(MAX_SCHEME + 1).position(|byte| byte == b':') {
                    // The words before it are part of the scheme, if they are that short.
                    let fits = |earlier: &&&str| {
                        scheme += earlier.len() + 1;
                        scheme <= MAX_SCHEME
                    };
                    schemes.extend(words.len() - words.iter().rev().take_while(fits).count()..=words.len());
                }
                words.push(word);
                squash_into(word, &mut squashed.text);
                squashed.end_word();
            }
        }
        squashed.text.make_ascii_lowercase();
        schemes.sort_unstable();
        Runs { text, words, squashed, spelled: OnceCell::new(), schemes }
    }

    /// Runs of [`RUN`] words that cover the text, one starting every `step` words.
    pub fn every(&self, step: usize) -> impl Iterator<Item = Run> + use<> {
        let last = self.words.len().checked_sub(RUN);
        let starts = (0..last.unwrap_or(0)).step_by(step).chain(last);
        starts.map(|start| Run { start, length: RUN })
    }

    /// Each short number, with the word before it and with the word after it.
    pub fn number_pairs(&self) -> impl Iterator<Item = (&'t str, Run)> {
        self.words.windows(2).enumerate().filter_map(|(start, pair)| {
            Some((*pair.iter().find(|word| is_short_number(word))?, Run { start, length: 2 }))
        })
    }

    /// Its words, with a space between them.
    pub fn spell(&self, run: Run) -> &str {
        let spelled = self.spelled.get_or_init(|| {
            let mut spelled = Joined::with_capacity(self.text.len() + 1, self.words.len());
            for word in &self.words {
                spelled.text.extend([word, " "]);
                spelled.end_word();
            }
            spelled
        });
        spelled.get(run).trim_ascii_end()
    }

    /// The [`loose_key`] of the whole text.
    pub fn whole_key(&self) -> i64 {
        let has_scheme = without_scheme(self.text).len() < self.text.len();
        if has_scheme { loose_key(self.text) } else { key(Form::Loose, &self.squashed.text) }
    }

    /// The [`loose_key`] of each of `runs`, which are in the order of the text.
    pub fn loose_keys(&self, runs: &[Run]) -> Vec<i64> {
        let mut all = keys(Form::Loose, runs.iter().map(|run| self.squashed.get(*run)));
        let first = runs.first().map_or(0, |run| run.start);
        let last = runs.last().map_or(0, |run| run.start);
        let schemes = self.schemes.iter().skip(self.schemes.partition_point(|start| *start < first));
        for start in schemes.take_while(|start| **start <= last) {
            let place = runs.partition_point(|run| run.start < *start);
            if let Some((key, run)) = all.get_mut(place).zip(runs.get(place)).filter(|(_, run)| run.start == *start) {
                *key = loose_key(self.spell_alone(*run).as_str());
            }
        }
        all
    }

    /// The [`super::keys::exact_key`] of each of `runs`.
    pub fn exact_keys(&self, runs: &[Run]) -> Vec<i64> {
        keys(Form::Exact, runs.iter().map(|run| self.spell(*run)))
    }

    /// Like [`Runs::spell`], without building the joined text of all words. Cheaper when few runs are needed.
    fn spell_alone(&self, run: Run) -> String {
        self.words.get(run.start..run.start + run.length).unwrap_or_default().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::super::keys::exact_key;
    use super::*;
    use crate::model::segment::lexemes;

    #[test]
    fn a_run_has_the_keys_of_its_spelling() {
        let pieces = [
            "a",
            "Bc",
            "12",
            "https://",
            "x://",
            "://",
            ":",
            ".",
            " ",
            " ",
            " ",
            "\n",
            ", ",
            "é",
            "İ",
            "。",
            "中",
            "-",
            "Supercalifragilistic",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let text: String = (0..80).filter_map(|_| random.choice(pieces)).collect();
            let (runs, words) = (Runs::of(&text), lexemes(&text).collect::<Vec<_>>());
            assert_eq!(runs.words, words);
            assert_eq!(runs.whole_key(), loose_key(&text));
            let pairs = runs.number_pairs().map(|(_, pair)| pair).collect();
            for some in [runs.every(1).collect::<Vec<_>>(), runs.every(RUN).collect(), pairs] {
                let spelled = || some.iter().map(|run| runs.spell_alone(*run));
                assert!(runs.loose_keys(&some).into_iter().eq(spelled().map(|run| loose_key(&run))), "{text}");
                assert!(runs.exact_keys(&some).into_iter().eq(spelled().map(|run| exact_key(&run))), "{text}");
            }
        }
    }
}
