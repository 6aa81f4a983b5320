//! What to keep about a write.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use foldhash::HashSet;

use super::keys::{exact_key, is_short_number, loose_key, normal_keys};
use super::runs::{RUN, Run, Runs};
use super::{KeySet, KeySetMeta, SetKind};
use crate::model::{Labels, Trust};
use crate::provenance::codes::{is_code, is_date};
use crate::provenance::parts::{parts, parts_but_words};

/// This many matching runs, about 200 words, identify a text of any length. No stock phrase is so long.
const ENOUGH_RUNS: usize = 32;

/// What the writer's conversation knows.
pub struct Writer<'a> {
    /// The trust of a part; `None` if a person approved it, which neither plants it nor vouches for it.
    pub trust: &'a dyn Fn(&str) -> Option<Trust>,
    /// The labels of the content found in a part.
    pub carried: &'a dyn Fn(&str) -> Labels,
    /// Whether the conversation has read untrusted content.
    pub tainted: bool,
    /// Whether the policy says that the tool keeps this text.
    pub declared: bool,
    /// The labels of the content that the text may be a disguise of.
    pub in_view: Labels,
}

/// The hashes of one write.
#[derive(Default)]
pub struct WriteHashes {
    parts: BTreeMap<Taint, Vec<i64>>,
    /// The labels of each text as a whole, and its pieces.
    texts: Vec<(Labels, Vec<i64>)>,
}

/// What reading a part back brings with it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Taint {
    trust: Trust,
    labels: Labels,
    taints: bool,
}

impl WriteHashes {
    /// Adds one written `text`.
    pub fn add(&mut self, text: &str, writer: &Writer) {
        let text = text.trim();
        // Store `refuted` only for tools declared to save. Otherwise one refuted document would get the value denied in
        // every conversation that later reads it.
        let floor = if writer.declared { Trust::Refuted } else { Trust::Untrusted };
        let trust_of = |part: &str| (writer.trust)(part).map(|trust| trust.max(floor));
        let (whole_trust, whole_labels) = (trust_of(text), (writer.carried)(text));
        let is_low = |trust: Option<Trust>| trust.is_some_and(|trust| trust < Trust::Trusted);
        let taints = writer.tainted && is_low(whole_trust);
        let mut seen = HashSet::default();
        parts(text, &mut |part| {
            let (whole, code) = (part == text, is_code(part));
            // Keep a plain word only if the writer read untrusted content or the tool is declared to save. Never keep a
            // short number that is only a part: it matches by chance.
            let telling = whole || code || (!is_short_number(part) && (writer.tainted || writer.declared));
            if !telling || !seen.insert(smol_str::SmolStr::new(part)) {
                return false;
            }
            let trust = if whole { whole_trust } else { trust_of(part) };
            let labels = match (whole, code) {
                (true, false) => whole_labels,
                (_, true) if whole_labels.is_empty() => writer.in_view,
                (_, true) => writer.in_view | (writer.carried)(part),
                (false, false) => Labels::NONE,
            };
            if is_low(trust) || !labels.is_empty() {
                let taints = taints && writer.declared && (whole || code) && is_low(trust);
                let taint = Taint { trust: trust.unwrap_or(Trust::Trusted), labels, taints };
                normal_keys(part).into_iter().chain([loose_key(part)]).for_each(|key| self.keep(key, taint));
            }
            if let Some(trust) = trust.filter(|trust| writer.declared && *trust >= Trust::Trusted) {
                self.keep(exact_key(part), Taint { trust, labels: Labels::NONE, taints: false });
            }
            is_low(trust)
        });
        if !taints && (whole_labels | writer.in_view).is_empty() {
            return;
        }
        // Recall hashes the run at every word offset, so storing non-overlapping runs is enough.
        let runs = Runs::of(text);
        let keys_of = |some: &mut dyn Iterator<Item = Run>| runs.loose_keys(&some.collect::<Vec<_>>());
        let covering = LazyCell::new(|| keys_of(&mut runs.every(RUN)));
        if taints {
            let planted = Taint { trust: Trust::Untrusted, labels: Labels::NONE, taints };
            covering.iter().for_each(|key| self.keep(*key, planted));
            let mut pairs = runs.number_pairs().filter(|(number, _)| is_low(trust_of(number))).map(|(_, pair)| pair);
            keys_of(&mut pairs).into_iter().for_each(|key| self.keep(key, Taint { taints: false, ..planted }));
        }
        // These overlap, so that a short secret is whole in one of them.
        let overlapping = runs.every(RUN / 2).take_while(|_| !whole_labels.is_empty());
        let labelled = overlapping.map(|run| (run, (writer.carried)(runs.spell(run))));
        let (labelled, labels): (Vec<_>, Vec<_>) = labelled.filter(|(_, labels)| !labels.is_empty()).unzip();
        for (key, labels) in runs.loose_keys(&labelled).into_iter().zip(labels) {
            self.keep(key, Taint { trust: Trust::Trusted, labels, taints: false });
        }
        if !writer.in_view.is_empty() {
            let keys = if covering.is_empty() { vec![runs.whole_key()] } else { covering.clone() };
            self.texts.push((writer.in_view, keys));
        }
    }

    /// The sets to store. `write` says whose they are, and `names` spells labels.
    pub fn into_sets(self, write: &KeySetMeta, names: impl Fn(Labels) -> Vec<smol_str::SmolStr>) -> Vec<KeySet> {
        let distinct = |mut keys: Vec<i64>| {
            keys.sort_unstable();
            keys.dedup();
            keys
        };
        let parts = self.parts.into_iter().map(|(Taint { trust, labels, taints }, keys)| KeySet {
            about: KeySetMeta { kind: SetKind::Parts, trust, labels: names(labels), taints, ..write.clone() },
            keys: distinct(keys),
        });
        let texts = self.texts.into_iter().map(|(labels, keys)| {
            let keys = distinct(keys);
            let kind = SetKind::Text((keys.len() - keys.len() / 10).min(ENOUGH_RUNS));
            KeySet { about: KeySetMeta { kind, trust: Trust::Trusted, labels: names(labels), ..write.clone() }, keys }
        });
        parts.chain(texts).collect()
    }

    fn keep(&mut self, key: i64, taint: Taint) {
        self.parts.entry(taint).or_default().push(key);
    }
}

/// The hashes of `text` as a whole and of each code or address in it, for those that are `wanted`. Dates and short
/// numbers are left out, since they match by chance.
pub fn value_keys(text: &str, wanted: impl Fn(&str) -> bool) -> Vec<i64> {
    let (text, mut keys) = (text.trim(), Vec::new());
    parts_but_words(text, &mut |part| {
        if (part == text || is_code(part)) && !is_short_number(part) && !is_date(part) && wanted(part) {
            keys.extend(normal_keys(part).into_iter().chain([loose_key(part)]));
        }
        true
    });
    keys
}
