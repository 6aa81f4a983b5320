//! Fingerprints of labelled content, to find it again inside a call's arguments.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use foldhash::HashMap;

use super::words::{has_digit, hash_word, lexemes, slice, squash, words};
use crate::model::Labels;

/// This many words in a row are a copy, not chance.
const RUN: usize = 6;
/// A key or identifier has at least this many letters and digits. Only the first `LONGEST` count.
const SHORTEST: usize = 6;
const LONGEST: usize = 40;

/// What labelled content would look like if it were copied.
#[derive(Debug, Default)]
pub struct Marks {
    /// Runs of words: every one of `RUN` words, and shorter ones that are a whole field or line.
    runs: HashMap<u64, Labels>,
    /// Keys and identifiers, squashed, so that spacing them out or gluing them on hides nothing.
    codes: HashMap<u64, Labels>,
    /// For the first bytes of each code, a bit for each length that one has.
    lengths: HashMap<[u8; SHORTEST], u64>,
}

/// What a labelled text is to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Part of its structure, so only codes in it count.
    Key,
    /// One field among others. A lone word there, such as `active`, is no secret.
    Field,
    /// The whole result, or a field that is named as a credential. Even a lone word counts.
    Named,
}

impl Role {
    pub fn of(path: &str) -> Role {
        match path.rsplit('.').next().unwrap_or_default() {
            name if name.ends_with('~') => Role::Key,
            name if name == "$" || names_a_credential(name) => Role::Named,
            _ => Role::Field,
        }
    }
}

fn names_a_credential(name: &str) -> bool {
    static WORDS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        let words = ["pass", "pwd", "secret", "key", "token", "pin", "code", "value", "answer"];
        AhoCorasick::builder().ascii_case_insensitive(true).build(words).ok()
    });
    WORDS.as_ref().is_none_or(|words| words.is_match(name))
}

impl Marks {
    pub fn bytes(&self) -> usize {
        20 * (self.runs.len() + self.codes.len() + self.lengths.len())
    }

    pub fn add(&mut self, text: &str, labels: Labels, role: Role) {
        for lexeme in lexemes(text).filter(|lexeme| is_code(lexeme)) {
            self.add_code(lexeme, labels);
            let long_words = words(lexeme).map(|word| slice(lexeme, word)).filter(|word| word.len() >= 10);
            for part in
                lexeme.split(['=', ':']).chain(long_words).filter(|part| part.len() < lexeme.len() && is_code(part))
            {
                self.add_code(part, labels);
            }
        }
        if role == Role::Key {
            return;
        }
        grouped_codes(text, &mut |code| self.add_code(code, labels));
        let hashes = word_hashes(text);
        for run in hashes.windows(RUN) {
            *self.runs.entry(run.iter().fold(0, chain)).or_default() |= labels;
        }
        self.add_short(text, labels, role == Role::Named);
        // The value of a `password: hunter` line is as much a field as one in JSON.
        for (name, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
            self.add_short(value, labels, names_a_credential(name));
        }
    }

    /// The labels of the content found in `text`, as it is or in a common encoding.
    pub fn carried(&self, text: &str) -> Labels {
        if self.runs.is_empty() && self.codes.is_empty() {
            return Labels::NONE;
        }
        let mut labels = self.plainly_carried(text);
        if text.contains('%') {
            labels |= self.plainly_carried(&percent_encoding::percent_decode_str(text).decode_utf8_lossy());
        }
        let blobs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_".contains(c));
        for blob in blobs
            .flat_map(|blob| [Some(blob), blob.rsplit_once('/').map(|(_, last)| last)])
            .flatten()
            .filter(|blob| blob.len() >= 8)
        {
            let decoded =
                [hex::decode(blob).ok(), STANDARD_NO_PAD.decode(blob).or_else(|_| URL_SAFE_NO_PAD.decode(blob)).ok()];
            for text in decoded.into_iter().flatten().filter_map(|bytes| String::from_utf8(bytes).ok()) {
                labels |= self.plainly_carried(&text);
            }
        }
        labels
    }

    fn plainly_carried(&self, text: &str) -> Labels {
        let mut labels = Labels::NONE;
        let hashes = word_hashes(text);
        for start in 0..hashes.len() {
            let mut run = 0;
            for hash in hashes.iter().skip(start).take(RUN) {
                run = chain(run, hash);
                labels |= self.runs.get(&run).copied().unwrap_or_default();
            }
        }
        let squashed = squash(text);
        for (start, head) in squashed.as_bytes().array_windows().enumerate() {
            let Some(lengths) = self.lengths.get(head) else { continue };
            for length in (SHORTEST..=LONGEST).filter(|length| lengths >> length & 1 == 1) {
                let code = squashed.get(start..start + length);
                labels |= code.and_then(|code| self.codes.get(&hash_word(code))).copied().unwrap_or_default();
            }
        }
        labels
    }

    fn add_code(&mut self, lexeme: &str, labels: Labels) {
        let squashed = squash(lexeme);
        // A long key is marked piece by piece, so that leaving off its start does not hide the rest.
        let mut rest = squashed.as_str();
        while let Some(head) = rest.as_bytes().first_chunk() {
            let (code, more) =
                rest.split_at(rest.floor_char_boundary(if rest.len() > LONGEST { LONGEST / 2 } else { LONGEST }));
            *self.lengths.entry(*head).or_default() |= 1 << code.len();
            *self.codes.entry(hash_word(code)).or_default() |= labels;
            rest = more;
        }
    }

    fn add_short(&mut self, text: &str, labels: Labels, named: bool) {
        let spans = words(text).take(RUN).collect::<Vec<_>>();
        let length = spans.iter().map(ExactSizeIterator::len).sum::<usize>();
        if spans.len() < RUN
            && (named || spans.len() > 1 || has_digit(text))
            && length >= if has_digit(text) { 4 } else { SHORTEST }
            && !is_date(text)
        {
            let run = spans.into_iter().fold(0, |run, word| chain(run, &hash_word(slice(text, word))));
            *self.runs.entry(run).or_default() |= labels;
        }
    }
}

/// Whether a lexeme is too particular to turn up by chance: a key, an account, an address.
pub fn is_code(lexeme: &str) -> bool {
    let mixed_case = || lexeme.bytes().skip(1).filter(u8::is_ascii_uppercase).count() >= 3;
    lexeme.len() >= SHORTEST
        && (has_digit(lexeme) || lexeme.contains('@') || (lexeme.len() >= 16 && mixed_case()))
        && !is_date(lexeme)
}

/// Numbers printed in groups, such as `4111 1111 1111 1111`. An amount may stand right before or after one, so a run
/// of groups counts with and without its first and its last.
pub fn grouped_codes(text: &str, visit: &mut dyn FnMut(&str)) {
    let mut run: Vec<Range<usize>> = Vec::new();
    let mut finish = |run: &mut Vec<Range<usize>>| {
        let numeric = run.iter().filter(|group| has_digit(slice(text, (*group).clone()))).count() * 2 > run.len();
        for (first, last) in
            [(0, 1), (1, 1), (0, 2), (1, 2)].into_iter().filter(|(first, last)| numeric && first + last < run.len())
        {
            let span = run.get(first).zip(run.get(run.len() - last)).map(|(first, last)| first.start..last.end);
            span.map(|span| slice(text, span))
                .filter(|code| code.len() > 8 && !is_date(code))
                .into_iter()
                .for_each(&mut *visit);
        }
        run.clear();
    };
    for word in words(text) {
        let group = slice(text, word.clone());
        let previous =
            run.last().filter(|last| word.start - last.end <= 3 && slice(text, last.end..word.start).trim().is_empty());
        // A bank's code is a group of letters, as long as the one before it.
        let goes_on = previous.is_some_and(|last| {
            has_digit(group) || (last.len() == group.len() && has_digit(slice(text, last.clone())))
        });
        if !goes_on || group.len() > 6 {
            finish(&mut run);
        }
        if group.len() <= 6 && (goes_on || has_digit(group) || !group.contains(char::is_lowercase)) {
            run.push(word);
        }
    }
    finish(&mut run);
}

/// Dates and times are everywhere, so they say nothing about where text came from.
pub fn is_date(text: &str) -> bool {
    let text = text.trim();
    let shape = || words(text).take(3).map(|word| word.len()).collect::<Vec<_>>();
    text.bytes().all(|byte| byte.is_ascii_digit() || b"-/:.TZ+ ".contains(&byte))
        && matches!(shape().as_slice(), [4, 2, 2 | 5] | [1 | 2, 1 | 2, 2 | 4] | [1 | 2, 2])
}

fn word_hashes(text: &str) -> Vec<u64> {
    words(text).map(|word| hash_word(slice(text, word))).collect()
}

fn chain(run: u64, word: &u64) -> u64 {
    run.rotate_left(9) ^ word
}
