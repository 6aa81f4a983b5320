//! Fingerprints of labelled content, to find it again inside a call's arguments.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::blobs::decoded_blobs;
use super::codes::{MIN_CODE_BYTES, chunks_with_codes, grouped_codes, is_code, is_date, may_hold_code};
use super::fields::PATH_CUT;
use super::fold::{hash_word, hash_word_in, normalise, squash};
use super::repr::unescape;
use super::structure::may_be_structure;
use crate::model::Labels;
use crate::model::segment::{
    Writing, ends_token, has_digit, is_cased, is_other_script, script_runs, slice, tokens, trim_token, words, writing,
};
use crate::model::text::percent_decoded;

/// A word counts this much towards a run. One letter of a script such as Thai, where words are not marked, counts 1.
const WORD_WEIGHT: usize = 3;
/// Six words in a row are a copy, not chance.
const RUN_WEIGHT: usize = 6 * WORD_WEIGHT;
/// Nothing shorter is a secret. A PIN is this long.
const MIN_SECRET_BYTES: usize = 4;
/// A longer code is fingerprinted in pieces.
const MAX_CODE_BYTES: usize = 40;

/// Words for a password or a PIN. What directly follows one in a sentence is a secret, even if it is short.
const PASSWORD_WORDS: [&str; 17] = [
    "pin",
    "password",
    "passcode",
    "passwort",
    "kennwort",
    "contraseña",
    "senha",
    "пароль",
    "密码",
    "密碼",
    "口令",
    "验证码",
    "パスワード",
    "暗証番号",
    "비밀번호",
    "รหัส",
    "סיסמ",
];
/// Further words that mark a field's name as that of a credential.
const CREDENTIAL_WORDS: [&str; 8] = ["pass", "pwd", "secret", "key", "token", "code", "value", "answer"];

/// The words that stock phrases are made of.
static COMMON_WORDS: LazyLock<CommonWords> = LazyLock::new(|| {
    let lines = include_str!("common_words.txt").lines().filter(|line| !line.starts_with('#'));
    let hashes: HashSet<u64> = lines.flat_map(weighted_words).map(|word| word.hash).collect();
    let mut filter = [false; FILTER_SLOTS];
    for hash in &hashes {
        filter.get_mut(*hash as usize % FILTER_SLOTS).into_iter().for_each(|slot| *slot = true);
    }
    CommonWords { hashes, filter }
});
const FILTER_SLOTS: usize = 4096;

struct CommonWords {
    hashes: HashSet<u64>,
    /// A prefilter indexed by the hash's low bits; `false` means surely not common. It avoids a branch that the CPU
    /// would mispredict.
    filter: [bool; FILTER_SLOTS],
}

impl CommonWords {
    fn may_have(&self, word: &Word) -> bool {
        self.filter.get(word.hash as usize % FILTER_SLOTS).copied().unwrap_or(true)
    }

    fn has(&self, word: &Word) -> bool {
        self.hashes.contains(&word.hash)
    }
}

/// What labelled content would look like if it were copied.
#[derive(Debug, Default)]
pub struct Fingerprints(Vec<(Labels, Hashes)>);

/// The fingerprints of the content that has one set of labels.
#[derive(Debug, Default)]
struct Hashes {
    /// Runs of words: every one of `RUN_WEIGHT`, and shorter ones that are a whole field or line.
    runs: HashSet<u64>,
    /// Keys and identifiers, squashed, so that spacing them out or gluing them on hides nothing.
    codes: HashSet<u64>,
    /// For the first bytes of each code, a bit for each length that one has.
    lengths: HashMap<[u8; MIN_CODE_BYTES], u64>,
}

/// The role of a labelled text in its result, which decides how much of it is fingerprinted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FieldKind {
    /// An object's key. Only codes in it count.
    Key,
    /// One field among others. A lone word there, such as `active`, is no secret.
    Field,
    /// The whole result, or a field that is named as a credential. Even a lone word or a date counts.
    Named,
}

impl FieldKind {
    fn of(path: &str) -> FieldKind {
        match path.rsplit('.').next().unwrap_or_default() {
            name if name.ends_with('~') => FieldKind::Key,
            // A name that was cut off may have been a credential's.
            name if name == "$" || names_a_credential(name) || path.contains(PATH_CUT) => FieldKind::Named,
            _ => FieldKind::Field,
        }
    }
}

fn names_a_credential(name: &str) -> bool {
    static WORDS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        // A name is too short for a prefilter to pay.
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).prefilter(false).build(PASSWORD_WORDS.iter().chain(&CREDENTIAL_WORDS)).ok()
    });
    WORDS
        .as_ref()
        .is_none_or(|words| words.is_match(name) || (!name.is_ascii() && words.is_match(&name.to_lowercase())))
}

impl Fingerprints {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let bytes =
            |hashes: &Hashes| 10 * (hashes.runs.capacity() + hashes.codes.capacity() + 2 * hashes.lengths.capacity());
        self.0.iter().map(|(_, hashes)| bytes(hashes)).sum()
    }

    /// Makes room for about this many `words`, so that a large table is not built several times over as it grows.
    pub fn reserve(&mut self, words: usize, labels: Labels) {
        self.hashes(labels).into_iter().for_each(|hashes| hashes.runs.reserve(words));
    }

    /// Adds the field at `path`, which is `$` for a text that stands alone.
    pub fn add(&mut self, path: &str, text: &str, labels: Labels) {
        if text.len() < MIN_SECRET_BYTES && text.is_ascii() {
            return;
        }
        let (Some(hashes), kind) = (self.hashes(labels), FieldKind::of(path)) else { return };
        hashes.add(&normalise(text), kind);
        // A structure that could not be parsed still has its escapes. The agent can decode them, so add that form too.
        if text.contains('\\') && may_be_structure(text) {
            hashes.add(&normalise(&unescape(text)), kind);
        }
    }

    /// The labels of the content found in `text`, as it is or in a common encoding.
    pub fn carried(&self, text: &str) -> Labels {
        if self.0.is_empty() {
            return Labels::NONE;
        }
        let mut labels = self.plainly_carried(text);
        if let Cow::Owned(decoded) = percent_decoded(text) {
            labels |= self.plainly_carried(&decoded);
        }
        decoded_blobs(text, &mut |decoded| labels |= self.plainly_carried(decoded));
        labels
    }

    fn hashes(&mut self, labels: Labels) -> Option<&mut Hashes> {
        if self.0.iter().all(|(own, _)| *own != labels) {
            self.0.push((labels, Hashes::default()));
        }
        self.0.iter_mut().find(|(own, _)| *own == labels).map(|(_, hashes)| hashes)
    }

    fn plainly_carried(&self, text: &str) -> Labels {
        let text = normalise(text);
        let (words, squashed) = (weighted_words(&text).collect::<Vec<_>>(), LazyCell::new(|| squash(&text)));
        let has_code = |hashes: &Hashes| !hashes.codes.is_empty() && hashes.has_code_in(&squashed);
        let found = self.0.iter().filter(|(_, hashes)| hashes.has_run_in(&words) || has_code(hashes));
        found.fold(Labels::NONE, |all, (labels, _)| all | *labels)
    }
}

impl Hashes {
    fn add(&mut self, text: &str, kind: FieldKind) {
        let chunks = chunks_with_codes(if may_hold_code(text) { text } else { "" });
        let codes = chunks.filter(|chunk| may_hold_code(chunk)).flat_map(|chunk| chunk.split(ends_token));
        for chunk in codes.map(trim_token) {
            if chunk.is_ascii() {
                self.add_codes_of(chunk);
                continue;
            }
            script_runs(chunk).filter(|run| run.contains(is_cased)).for_each(|run| self.add_codes_of(trim_token(run)));
            // A password may mix scripts, but a sentence with a number in it is no code.
            if chunk.len() <= MAX_CODE_BYTES
                && chunk.contains(|c: char| c.is_ascii_alphabetic() || c == '@')
                && is_code(chunk)
            {
                self.add_code(chunk);
            }
        }
        if kind == FieldKind::Key || (kind == FieldKind::Field && is_date(text)) {
            return;
        }
        grouped_codes(text, &mut |code| self.add_code(code));
        self.add_runs(text, kind);
        self.add_short(text, || kind == FieldKind::Named);
        // The remaining patterns need a name, a separator and a secret, which so short a text cannot hold.
        if text.len() <= MIN_SECRET_BYTES {
            return;
        }
        // The value of a `password: hunter` line is as much a field as one in JSON.
        for (name, value) in text.lines().filter_map(split_name) {
            self.add_short(value, || names_a_credential(name));
        }
        self.add_passwords(text);
    }

    fn add_codes_of(&mut self, token: &str) {
        if !is_code(token) {
            return;
        }
        self.add_code(token);
        let long_words = words(token).map(|word| slice(token, word)).filter(|word| word.len() >= 10);
        for part in token.split(['=', ':']).chain(long_words).filter(|part| part.len() < token.len() && is_code(part)) {
            self.add_code(part);
        }
    }

    fn add_code(&mut self, code: &str) {
        let squashed = squash(code);
        // A long key is kept piece by piece, so that leaving off its start does not hide the rest.
        let mut rest = &*squashed;
        while let Some(head) = rest.as_bytes().first_chunk() {
            let length = if rest.len() > MAX_CODE_BYTES { MAX_CODE_BYTES / 2 } else { MAX_CODE_BYTES };
            let (piece, more) = rest.split_at(rest.floor_char_boundary(length));
            *self.lengths.entry(*head).or_default() |= 1 << piece.len();
            self.codes.insert(hash_word(piece));
            rest = more;
        }
    }

    /// Adds the shortest run of [`RUN_WEIGHT`] that starts at each word. A stock phrase is left out, unless the text has
    /// nothing else and is a credential.
    fn add_runs(&mut self, text: &str, kind: FieldKind) {
        if text.len() < 2 * RUN_WEIGHT / WORD_WEIGHT - 1 {
            return;
        }
        // The table is far larger than the cache. Inserting in batches lets the misses overlap.
        const BATCH: usize = 256;
        let (mut words, mut runs) = (Vec::with_capacity(BATCH.min(text.len())), Vec::new());
        let common = &*COMMON_WORDS;
        let keeps_all = kind == FieldKind::Named && weighted_words(text).all(|word| common.has(&word));
        // How many of the latest words in a row may be common.
        let mut maybe_common = 0;
        let (mut start, mut weight) = (0, 0);
        for word in weighted_words(text) {
            words.push(word);
            weight += word.weight;
            maybe_common = (maybe_common + 1) * usize::from(common.may_have(&word));
            while let Some(run @ [first, ..]) = words.get(start..).filter(|_| weight >= RUN_WEIGHT) {
                if maybe_common < run.len() || keeps_all || !run.iter().all(|word| common.has(word)) {
                    runs.push(run.iter().fold(0, chain));
                }
                (start, weight) = (start + 1, weight - first.weight);
            }
            if words.len() == BATCH {
                words.drain(..std::mem::take(&mut start));
                self.runs.extend(runs.drain(..));
            }
        }
        self.runs.extend(runs);
    }

    /// Adds a text that is shorter than a run, unless it could well turn up by chance.
    fn add_short(&mut self, text: &str, is_named: impl Fn() -> bool) {
        let (mut run, mut weight, mut letters) = (0, 0, 0);
        for word in weighted_words(text) {
            (run, weight, letters) = (chain(run, &word), weight + word.weight, letters + word.bytes);
            if weight >= RUN_WEIGHT {
                return;
            }
        }
        let is_long_enough = letters >= if has_digit(text) { MIN_SECRET_BYTES } else { MIN_CODE_BYTES };
        // A price such as `12.50` is as common as a date.
        let is_figure = || is_date(text) || (text.trim().len() <= 5 && text.contains(['.', '-', '/']));
        if is_long_enough && (((weight >= 2 * WORD_WEIGHT || has_digit(text)) && !is_figure()) || is_named()) {
            self.runs.insert(run);
        }
    }

    /// Adds what follows a word for "password" in a sentence, if it has a digit or stands out by its script.
    fn add_passwords(&mut self, text: &str) {
        const MAX_GAP_BYTES: usize = 24;
        static WORDS: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(&format!("(?i){}", PASSWORD_WORDS.join("|"))).ok());
        for found in WORDS.iter().flat_map(|words| words.find_iter(text)) {
            let (before, rest) = (slice(text, 0..found.start()), slice(text, found.end()..text.len()));
            let stands_out = slice(text, found.range()).starts_with(is_other_script);
            if !stands_out && (before.ends_with(is_cased) || rest.starts_with(is_cased)) {
                continue;
            }
            let rest = slice(rest, 0..rest.floor_char_boundary(MAX_GAP_BYTES + MAX_CODE_BYTES));
            let mut near = tokens(rest.lines().next().unwrap_or_default()).take(2);
            let secret = near.find(|token| token.contains(is_cased) && (stands_out || has_digit(token)));
            if let Some(secret) = secret.filter(|secret| !is_date(secret)) {
                self.add_short(secret, || true);
            }
        }
    }

    fn has_run_in(&self, words: &[Word]) -> bool {
        (0..words.len()).any(|start| {
            let (mut run, mut weight) = (0, 0);
            for word in words.iter().skip(start) {
                (run, weight) = (chain(run, word), weight + word.weight);
                if self.runs.contains(&run) {
                    return true;
                }
                if weight >= RUN_WEIGHT {
                    break;
                }
            }
            false
        })
    }

    fn has_code_in(&self, squashed: &str) -> bool {
        squashed.as_bytes().array_windows().enumerate().any(|(start, head)| {
            let Some(lengths) = self.lengths.get(head) else { return false };
            let lengths = (MIN_CODE_BYTES..=MAX_CODE_BYTES).filter(|length| lengths >> length & 1 == 1);
            lengths
                .filter_map(|length| squashed.get(start..start + length))
                .any(|code| self.codes.contains(&hash_word(code)))
        })
    }
}

/// The two sides of a `name: value` or `name=value` line.
fn split_name(line: &str) -> Option<(&str, &str)> {
    let at = memchr::memchr2(b'=', b':', line.as_bytes())?;
    line.get(..at).zip(line.get(at + 1..))
}

#[derive(Clone, Copy)]
struct Word {
    hash: u64,
    weight: usize,
    bytes: usize,
}

#[inline]
fn weighted_words(text: &str) -> impl Iterator<Item = Word> {
    words(text).map(|word| {
        // No script without spaces lies below U+0800, where characters take three bytes.
        let is_letter = text.as_bytes().get(word.start).is_some_and(|first| *first >= 0xE0)
            && slice(text, word.clone()).starts_with(|c| writing(c) == Some(Writing::Unspaced));
        Word { weight: if is_letter { 1 } else { WORD_WEIGHT }, bytes: word.len(), hash: hash_word_in(text, word) }
    })
}

fn chain(run: u64, word: &Word) -> u64 {
    run.rotate_left(9) ^ word.hash
}
