//! Carries what agents write, with its worth, from one conversation to another.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::History;
use super::history::for_each_spelling;
use super::sieve::Sieve;
use crate::eval::Assumed;
use crate::lang::{Program, Saves};
use crate::model::{Event, Json, Labels, Principal, Trust, from_json};
use crate::provenance::{Deposit, Field, Probe, Recalled, Writer, deposits, probes};
use crate::store::{SavedRow, StoreError, Tx};
use crate::value::{Type, Value};

/// A stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Worth(pub Trust, pub Vec<SmolStr>, pub bool);

/// One call that reached its tool.
pub(super) struct Write<'a> {
    pub program: &'a Program,
    pub principal: &'a Principal,
    pub tool: &'a str,
    pub args: &'a Json,
    pub history: Option<&'a History>,
    pub context: &'a Assumed,
}

impl Write<'_> {
    /// Keeps the worth of each part that the tool may have stored. `entry` is the call's place in the record.
    pub fn save(&self, tx: &mut Tx, entry: i64) -> Result<(), StoreError> {
        let rows = self.rows(tx.now, entry)?;
        tx.save(&self.principal.tenant, &rows)
    }

    /// What [`Write::save`] keeps at the time `now`.
    pub fn rows(&self, now: i64, entry: i64) -> Result<Vec<SavedRow>, StoreError> {
        let tool = self.program.tool(self.tool);
        let (declared, lifetime) = match tool.map_or(&Saves::Unknown, |tool| &tool.saves) {
            Saves::Args { args, lifetime } => (Some(args), *lifetime),
            Saves::Unknown if self.history.is_some() => (None, None),
            // A host that tracks taint itself also tracks what tools keep, unless the policy says that they do.
            Saves::Unknown | Saves::Nothing => return Ok(Vec::new()),
        };
        let log = self.history.map(History::log);
        let writer = Writer {
            trust: &|text| self.history.map_or(Trust::User, |history| trust_of(history, text)).min(self.context.trust),
            carried: &|text| log.map_or(Labels::NONE, |log| log.carried(text, Labels::ALL)),
            tainted: self.context.trust.min(self.history.map_or(Trust::User, History::trust)) < Trust::Trusted,
            declared: declared.map(|_| self.context.labels | log.map_or(Labels::NONE, |log| log.labels())),
        };
        let mut found = Vec::new();
        for (name, value) in self.args.as_object().unwrap_or_default() {
            let position = tool.and_then(|tool| tool.args.position(name));
            if declared.is_none_or(|args| position.is_some_and(|position| args.contains(&position))) {
                for_each_spelling(name, value, &mut |text| deposits(text, &writer, &mut found));
            }
        }
        found.sort_unstable_by_key(|deposit| (deposit.key, deposit.trust, deposit.labels, deposit.taints));
        found.dedup();
        let expires = lifetime.map(|seconds| now.saturating_add_unsigned(seconds.saturating_mul(1000)));
        let mut worths = HashMap::<_, SmolStr>::default();
        let row = |Deposit { key, trust, labels, taints }| {
            let worth = match worths.entry((trust, labels, taints)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(serde_json::to_string(&Worth(trust, self.program.label_names(labels), taints))?.into())
                }
            };
            Ok(SavedRow { key, worth: worth.clone(), author: self.principal.id.clone(), entry, expires })
        };
        found.into_iter().map(row).collect()
    }
}

/// The highest trust that `text` has as any type that it could be.
fn trust_of(history: &History, text: &str) -> Trust {
    let kinds: &[Type] = match text.len() {
        2048.. => &[],
        _ if text.contains('@') => &[Type::Email],
        _ if text.contains(['.', '/', '\\']) => &[Type::Url, Type::Path],
        _ if text.contains(|c: char| c.is_ascii_digit()) => &[Type::Account],
        _ => &[],
    };
    let values = [Value::Text(text.into())].into_iter().chain(kinds.iter().filter_map(|kind| kind.parse(text).ok()));
    let mut best = Trust::Untrusted;
    for trust in values.map(|value| history.log().rough_trust(&value)) {
        match trust {
            Trust::User | Trust::Trusted => return trust,
            _ => best = best.min(trust),
        }
    }
    best
}

/// The earlier writes that `event` brings back, in the order in which they stand in it.
pub(super) fn recall(
    tx: &mut Tx,
    sieve: &mut Sieve,
    history: &History,
    event: &Event,
) -> Result<Vec<Recalled>, StoreError> {
    let (principal, mut parts) = (history.principal(), Vec::<Probe>::new());
    sieve.catch_up(tx)?;
    if sieve.is_empty() {
        return Ok(Vec::new());
    }
    let mut seen = HashSet::default();
    let mut wanted = |key, exact: Option<i64>| {
        (sieve.may_hold(key) || exact.is_some_and(|key| sieve.may_hold(key))) && seen.insert((key, exact))
    };
    let mut probe = |field: Field| probes(&field, &mut wanted, &mut parts);
    match event {
        Event::Result { tool, args, content, .. } => {
            history.reading(history.program(), tool, args.as_ref()).fields(content, &mut probe);
        }
        // Hosts put memories in the system prompt.
        Event::System { text } => {
            probe(Field { path: "$", text, trust: Trust::Trusted, labels: Labels::NONE, saved: false })
        }
        _ => {}
    }
    let mut keys = parts.iter().flat_map(|part| [Some(part.key), part.exact]).flatten().collect::<Vec<_>>();
    keys.sort_unstable();
    keys.dedup();
    let mut rows: HashMap<i64, Vec<(SavedRow, Worth)>> = HashMap::default();
    for row in tx.db().saved(&principal.tenant, &keys)? {
        let worth = from_json(row.worth.as_bytes())?;
        rows.entry(row.key).or_default().push((row, worth));
    }
    let mut recalled = Vec::new();
    for part in parts {
        let loose = rows.get(&part.key).map_or(&[][..], Vec::as_slice);
        let live = |(row, _): &&(SavedRow, Worth)| row.expires.is_none_or(|expires| tx.now < expires);
        let exact = part.exact.and_then(|key| rows.get(&key)).into_iter().flatten().filter(live);
        // The lowest of all the writes of a part holds, so that writing it again raises nothing.
        let lowering = loose.iter().filter(|(_, worth)| worth.0 < Trust::Trusted);
        let lowest = lowering.chain(exact).min_by_key(|(_, worth)| worth.0);
        let Some((row, _)) = lowest.or(loose.first()) else { continue };
        let mut labels = loose.iter().flat_map(|(_, worth)| worth.1.iter().cloned()).collect::<Vec<_>>();
        labels.sort_unstable();
        labels.dedup();
        let trust = lowest.map(|(_, worth)| worth.0);
        recalled.push(Recalled {
            text: part.text,
            // Another principal's words are not this user's.
            trust: trust.map(|trust| if row.author == principal.id { trust } else { trust.min(Trust::Trusted) }),
            labels,
            taints: loose.iter().any(|(_, worth)| worth.2),
            author: row.author.clone(),
            entry: row.entry,
            expires: row.expires,
        });
    }
    Ok(recalled)
}
