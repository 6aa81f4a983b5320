//! Finds the earlier writes that a result brings back.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;

use super::addresses::{NewAddresses, labels_brought};
use super::index::{Hit, KEYS_A_LOCK, SavedIndex, Set};
use super::keys::{exact_key, loose_key, normal_keys, spelling_key};
use super::runs::{RUN, Run, Runs};
use super::{KeySet, KeySetMeta, Recalled, SYSTEM_PROMPT, SetKind};
use crate::lang::Program;
use crate::model::Trust;
use crate::provenance::Field;
use crate::provenance::codes::is_code;
use crate::provenance::parts::{parts, parts_but_words};

/// The most values of one result that are checked for recording as already in the tool. The rest lack that protection,
/// so a later write can lower their trust.
const MAX_PREEXISTING: usize = 4096;

/// The search through one result.
pub struct Recall<'a> {
    index: &'a SavedIndex,
    program: &'a Program,
    /// The tool that returned it; `None` for the system prompt.
    tool: Option<&'a str>,
    /// The name that its sets are kept under.
    reader: &'a str,
    principal: &'a str,
    now: i64,
    has_writes: bool,
    found: Vec<Recalled>,
    /// The pieces of each text that have come back.
    texts: HashMap<*const Set, (Arc<Set>, HashMap<i64, Recalled>)>,
    /// The keys of newly seen preexisting values. `None` if the result may only echo what the agent just sent.
    preexisting: Option<HashSet<i64>>,
    preexisting_tried: usize,
    addresses: Option<NewAddresses<'a>>,
}

/// One part of a field.
struct Probe<'p> {
    key: i64,
    /// Its exact key, if the field is one where saved values come back with their trust.
    exact: Option<i64>,
    text: &'p str,
    /// Whether it is one plain word among others.
    is_word: bool,
}

impl<'a> Recall<'a> {
    /// A search through what `tool` returned, or else the system prompt, to an agent of `principal` at the time `now`.
    pub fn new(
        index: &'a SavedIndex,
        program: &'a Program,
        tool: Option<&'a str>,
        principal: &'a str,
        now: i64,
    ) -> Recall<'a> {
        let has_writes = index.has_writer(|writer| writer.is_none_or(|writer| program.may_read_back(writer, tool)));
        let reader = tool.unwrap_or(SYSTEM_PROMPT);
        let (found, texts, preexisting, preexisting_tried, addresses) = Default::default();
        Recall {
            index,
            program,
            tool,
            reader,
            principal,
            now,
            has_writes,
            found,
            texts,
            preexisting,
            preexisting_tried,
            addresses,
        }
    }

    /// Also notes the mail addresses that the tool already knew, which excludes any that the agent sent to a tool.
    pub fn note_addresses(&mut self, was_sent: &'a dyn Fn(&str) -> bool) {
        self.addresses = Some(NewAddresses::new(was_sent));
    }

    /// Also notes the trusted values that no write can have put there.
    pub fn note_preexisting(&mut self) {
        self.preexisting = Some(HashSet::default());
    }

    /// Searches one field.
    pub fn field(&mut self, field: &Field) {
        let (text, before) = (field.text.trim(), self.found.len());
        if self.has_writes {
            self.search(field, text);
        }
        if let Some(addresses) = &mut self.addresses {
            addresses.add(field, self.found.get(before..).unwrap_or_default(), (self.index, self.program, self.reader));
        }
        let is_key = field.path.ends_with('~');
        if field.trust >= Trust::Trusted
            && !is_key
            && self.preexisting.is_some()
            && self.preexisting_tried < MAX_PREEXISTING
        {
            self.note_as_preexisting(text, before);
        }
    }

    /// What came back, and what the tool is now known to hold.
    pub fn finish(mut self) -> (Vec<Recalled>, Vec<KeySet>) {
        let whole = self.texts.into_values().filter(|(set, pieces)| SetKind::Text(pieces.len()) >= set.about.kind);
        let mut pieces: Vec<_> = whole.flat_map(|(_, pieces)| pieces.into_values()).collect();
        pieces.sort_by(|a, b| (a.entry, &a.text, &a.labels).cmp(&(b.entry, &b.text, &b.labels)));
        self.found.append(&mut pieces);
        let mut keys: Vec<_> = self.preexisting.into_iter().flatten().collect();
        keys.sort_unstable();
        let about = KeySetMeta { tool: Some(self.reader.into()), ..KeySetMeta::of_kind(SetKind::Held) };
        let mut sets = self.addresses.map(|new| new.into_sets(self.program, self.reader)).unwrap_or_default();
        sets.extend((!keys.is_empty()).then_some(KeySet { about, keys }));
        (self.found, sets)
    }

    fn search(&mut self, field: &Field, text: &str) {
        let vouches = field.trust >= Trust::Trusted || field.saved;
        let (index, reader) = (self.index, self.reader);
        let field_preexisting = LazyCell::new(|| preexisting_since(index, reader, spelling_key(text)));
        let mut seen = HashSet::default();
        let mut probe = |probe: Probe| {
            let (hits, exact_hits) = (index.get(probe.key), probe.exact.map(|key| index.get(key)).unwrap_or_default());
            if !(hits.is_empty() && exact_hits.is_empty()) && seen.insert((probe.key, probe.exact)) {
                self.take(field, &probe, &hits, &exact_hits, &|| *field_preexisting);
            }
        };
        // Each word takes a byte, and so does what separates it from the next.
        let shortest_run = 2 * if vouches { 2 } else { RUN } - 1;
        let wanted = if vouches { parts } else { parts_but_words };
        let (runs, mut tried) = ((text.len() >= shortest_run).then(|| Runs::of(text)), HashSet::default());
        wanted(text, &mut |part| {
            let is_word = part != text && !is_code(part);
            if !is_word || (vouches && tried.insert(SmolStr::new(part))) {
                let normal = if vouches { normal_keys(part) } else { Default::default() };
                let exact = field.saved.then(|| exact_key(part));
                let own = runs.as_ref().filter(|_| part == text).map_or_else(|| loose_key(part), Runs::whole_key);
                for key in normal.into_iter().chain([own]) {
                    probe(Probe { key, exact, text: part, is_word });
                }
            }
            true
        });
        let Some(runs) = runs else { return };
        let mut probe_each = |some: &[Run]| {
            let (loose, exact) = (runs.loose_keys(some), if field.saved { runs.exact_keys(some) } else { Vec::new() });
            let mut known = [index.known(&loose), index.known(&exact)].concat();
            known.sort_unstable();
            for (place, (key, run)) in known.into_iter().filter_map(|at| Some((at, loose.get(at).zip(some.get(at))?))) {
                probe(Probe { key: *key, exact: exact.get(place).copied(), text: runs.spell(*run), is_word: false });
            }
        };
        let mut every = runs.every(1).peekable();
        while every.peek().is_some() {
            probe_each(&every.by_ref().take(KEYS_A_LOCK).collect::<Vec<_>>());
        }
        if vouches {
            runs.number_pairs().map(|(_, pair)| pair).collect::<Vec<_>>().chunks(KEYS_A_LOCK).for_each(probe_each);
        }
    }

    fn take(&mut self, field: &Field, probe: &Probe, hits: &[Hit], exact: &[Hit], field_preexisting: &dyn Fn() -> i64) {
        let (program, tool) = (self.program, self.tool);
        let is_shared = |hit: &&Hit| hit.set.about.tool.as_deref().is_none_or(|own| program.may_read_back(own, tool));
        if !hits.iter().chain(exact).any(|hit| is_shared(&hit)) {
            return;
        }
        let text = SmolStr::new(probe.text);
        let spelling = spelling_key(&text);
        let preexisting = if field.trust >= Trust::Trusted {
            field_preexisting().min(preexisting_since(self.index, self.reader, spelling))
        } else {
            i64::MAX
        };
        let known = self.index.get(spelling);
        let cleared = known.iter().filter(|hit| hit.set.about.kind == SetKind::Cleared);
        let cleared = cleared.map(|hit| hit.set.entry).max().unwrap_or(0);
        // A tool may keep a value past its declared lifetime, so in a `saved` field an expired write still counts.
        let counts = |hit: &&Hit| {
            hit.first < preexisting && hit.set.entry > cleared && (field.saved || hit.set.about.is_live(self.now))
        };
        let recalled = |set: &Set, trust, labels, taints| {
            let (text, field, author) = (text.clone(), Some(field.path.into()), set.about.author.clone());
            Recalled { text, field, trust, labels, taints, author, entry: set.entry, expires: set.about.expires }
        };
        let writes = hits.iter().filter(is_shared).filter(counts);
        let (writes, texts): (Vec<_>, Vec<_>) = writes.partition(|hit| hit.set.about.kind == SetKind::Parts);
        let sets: Vec<_> = writes.iter().map(|hit| &hit.set).collect();
        for Hit { set, .. } in texts.into_iter().filter(|_| field.saved || !probe.is_word) {
            let (_, pieces) = self.texts.entry(Arc::as_ptr(set)).or_insert_with(|| (set.clone(), HashMap::default()));
            pieces.insert(probe.key, recalled(set, None, set.about.labels.clone(), false));
        }
        let restoring = exact.iter().filter(is_shared).map(|hit| &hit.set);
        let restoring = restoring.filter(|set| set.about.is_live(self.now) && !self.index.is_revoked(set.entry));
        // The lowest of all the writes of a part holds, so that writing it again raises nothing.
        let lowering = sets.iter().copied().filter(|set| set.about.trust < Trust::Trusted);
        let lowest = match lowering.min_by_key(|set| set.about.trust) {
            Some(set) => Some((set, set.about.trust)),
            None => restoring.map(|set| (set, self.restored(set))).max_by_key(|(_, trust)| *trust),
        };
        let Some(set) = lowest.map(|(set, _)| set).or(sets.first().copied()) else { return };
        let is_own = |own: &str| own == self.reader || program.share_store(own, tool);
        let had = known.iter().filter(|hit| hit.set.about.kind == SetKind::Addresses);
        let had = had.filter(|hit| !self.index.is_revoked(hit.first));
        let had: Vec<_> = had.filter(|hit| hit.set.about.tool.as_deref().is_some_and(is_own)).collect();
        let mut labels: Vec<_> = writes.iter().flat_map(|write| labels_brought(write, &had)).cloned().collect();
        labels.sort_unstable();
        labels.dedup();
        // A field that vouches for nothing has no trust to lose.
        let vouches = field.trust >= Trust::Trusted || field.saved;
        let trust = lowest.map(|(_, trust)| trust).filter(|trust| vouches || *trust == Trust::Refuted);
        self.found.push(recalled(set, trust, labels, sets.iter().any(|set| set.about.taints)));
    }

    /// The trust that a saved value comes back with. Another principal's words are at most `Trusted`, never `User`.
    fn restored(&self, set: &Set) -> Trust {
        if set.about.author == self.principal { set.about.trust } else { set.about.trust.min(Trust::Trusted) }
    }

    /// Records the field and its codes as already in the tool, except parts that matched an earlier write
    /// (`found[before..]`).
    fn note_as_preexisting(&mut self, text: &str, before: usize) {
        let (Some(preexisting), found) = (&mut self.preexisting, self.found.get(before..).unwrap_or_default()) else {
            return;
        };
        let recalled: HashSet<_> = found.iter().map(|part| part.text.as_str()).collect();
        if recalled.contains(text) {
            return;
        }
        parts_but_words(text, &mut |part| {
            let wanted = if part == text { recalled.is_empty() } else { is_code(part) && !recalled.contains(part) };
            if wanted && self.preexisting_tried < MAX_PREEXISTING {
                self.preexisting_tried += 1;
                let key = spelling_key(part);
                if preexisting_since(self.index, self.reader, key) == i64::MAX {
                    preexisting.insert(key);
                } else if part == text {
                    return false;
                }
            }
            true
        });
    }
}

/// The first entry at which `reader` is known to have held the value with this [`spelling_key`].
fn preexisting_since(index: &SavedIndex, reader: &str, key: i64) -> i64 {
    let hits = index.get(key);
    let own = hits.iter().filter(|hit| hit.set.about.kind == SetKind::Held);
    let own = own.filter(|hit| hit.set.about.tool.as_deref() == Some(reader));
    own.flat_map(|hit| [hit.first, hit.set.entry]).filter(|seq| !index.is_revoked(*seq)).min().unwrap_or(i64::MAX)
}
