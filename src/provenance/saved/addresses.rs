//! The mail addresses that a tool's store knows independently of any labelled write.
//!
//! A private file may list someone whom the user writes to every day. If one mail to them made their address bring the
//! file's label back, every later look at the inbox would count as reading that file. So an address brings back no
//! label that it lacked when the store returned it before the write, and none once the store has sent something to it.
//! This holds for addresses alone: a stranger could fill an inbox with every PIN, and so clear the real one.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::index::{Hit, SavedIndex};
use super::keys::spelling_key;
use super::{KeySet, KeySetMeta, Recalled, SetKind};
use crate::lang::Program;
use crate::model::Labels;
use crate::model::segment::{lexemes_of_chunk, marked_chunks};
use crate::model::spans::equal;
use crate::provenance::Field;
use crate::value::Type;

/// The most addresses of one result that are looked at. The others keep the labels that a write gives them.
const MAX_ADDRESSES: usize = 256;

/// The addresses of one result that are not yet known to be its tool's.
pub struct NewAddresses<'a> {
    /// Whether the agent has given an address to a tool, so that the result may only be repeating it.
    was_sent: &'a dyn Fn(&str) -> bool,
    found: BTreeMap<Labels, Vec<i64>>,
    tried: foldhash::HashSet<(i64, Labels)>,
}

impl<'a> NewAddresses<'a> {
    pub fn new(was_sent: &'a dyn Fn(&str) -> bool) -> NewAddresses<'a> {
        NewAddresses { was_sent, found: BTreeMap::new(), tried: Default::default() }
    }

    /// Notes the addresses in a `field` of `reader`'s result, unless it has brought back a labelled write.
    pub fn add(&mut self, field: &Field, recalled: &[Recalled], known: (&SavedIndex, &Program, &str)) {
        let (index, program, reader) = known;
        let is_done = self.tried.len() >= MAX_ADDRESSES || !field.text.contains('@');
        if is_done || recalled.iter().any(|part| !part.labels.is_empty()) {
            return;
        }
        let is_own = |hit: &Hit| {
            let about = &hit.set.about;
            (about.kind, about.tool.as_deref()) == (SetKind::Addresses, Some(reader))
                && program.labels_named(&about.labels) == field.labels
        };
        let chunks = marked_chunks(field.text, |bytes| equal(bytes, b'@')).filter(|(_, has_at)| *has_at);
        for address in chunks.flat_map(|(chunk, _)| lexemes_of_chunk(chunk)).filter(|lexeme| lexeme.contains('@')) {
            let key = spelling_key(address);
            if self.tried.len() < MAX_ADDRESSES
                && self.tried.insert((key, field.labels))
                && !index.get(key).iter().any(is_own)
                && Type::Email.parse(address).is_ok()
                && !(self.was_sent)(address)
            {
                self.found.entry(field.labels).or_default().push(key);
            }
        }
    }

    pub fn into_sets(self, program: &Program, reader: &str) -> Vec<KeySet> {
        let set = |(labels, keys)| address_set(reader, program.label_names(labels), keys);
        self.found.into_iter().map(set).collect()
    }
}

/// Says that `tool` has sent something to each of `addresses`.
pub fn recipients(tool: &str, addresses: &[String]) -> KeySet {
    address_set(tool, Vec::new(), addresses.iter().map(|address| spelling_key(address)).collect())
}

fn address_set(tool: &str, labels: Vec<SmolStr>, mut keys: Vec<i64>) -> KeySet {
    keys.sort_unstable();
    KeySet { about: KeySetMeta { tool: Some(tool.into()), labels, ..KeySetMeta::of_kind(SetKind::Addresses) }, keys }
}

/// The labels of `write`, minus any that the address lacked when the store returned it before the write. `had` lists
/// those returns.
pub fn labels_brought<'h>(write: &'h Hit, had: &'h [&Hit]) -> impl Iterator<Item = &'h SmolStr> {
    let earlier = || had.iter().filter(|hit| hit.first <= write.first);
    write.set.about.labels.iter().filter(move |label| earlier().all(|hit| hit.set.about.labels.contains(label)))
}
