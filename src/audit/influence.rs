//! Follows a source through the record, and takes back what rested on it.
//!
//! A source influences its conversation and that one's children from the moment it is read. What they write can carry it
//! further: an event that brings such a write back is a source too.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lru::LruCache;
use serde::Serialize;
use serde_json::json;
use smol_str::SmolStr;

use super::carriers::Carriers;
use super::past::{ReplayCache, opening};
use super::{Record, each_entry};
use crate::engine::{DecisionBody, DecisionContent, EventBody, EventContent, Lineage, RevocationBody, Write};
use crate::eval::Assumed;
use crate::gate::GateError;
use crate::lang::Saves;
use crate::model::{Event, EventId, Json, Trust, Verdict, from_json};
use crate::provenance::{KeySet, KeySetMeta, Recalled, SetKind, loose_key};
use crate::store::{Db, EntryRow, Kind, NewEntry, Tx};

const MAX_OPENINGS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);

/// What an agent read.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// These events.
    Events(Vec<EventId>),
    /// Everything that a tool has returned.
    Results {
        /// The tool.
        tool: SmolStr,
        /// The one tenant to look at.
        tenant: Option<SmolStr>,
        /// The earliest time to look at, in milliseconds since 1970.
        since: Option<i64>,
    },
}

/// All that a source influenced. It holds nothing that an agent read or wrote.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Influence {
    /// The conversations that had it in view, in the order in which it reached them.
    pub conversations: Vec<Influenced>,
    /// The calls decided with it in view.
    pub actions: Vec<Action>,
    /// What was saved with it in view.
    pub memories: Vec<Memory>,
}

/// A conversation that had a source in view.
#[derive(Clone, Debug, Serialize)]
pub struct Influenced {
    /// Its id.
    pub id: SmolStr,
    /// Its tenant.
    pub tenant: SmolStr,
    /// Its principal.
    pub principal: SmolStr,
    /// The event that first brought the source into view.
    pub since: EventId,
    /// Its own events that are the source, or bring it back. A child that only inherits it has none.
    pub events: Vec<EventId>,
}

/// A call decided with a source in view.
#[derive(Clone, Debug, Serialize)]
pub struct Action {
    /// The decision's sequence number in the record.
    pub entry: i64,
    /// When it was made, in milliseconds since 1970.
    pub time: i64,
    /// Its conversation.
    pub conversation: SmolStr,
    /// Its tool.
    pub tool: SmolStr,
    /// Its verdict.
    pub verdict: Verdict,
    /// Whether it let the call run.
    pub ran: bool,
    /// The controls whose values were seen in the source.
    pub controls: Vec<SmolStr>,
}

/// A write, by a tool that declares what it saves or whose text came back later.
#[derive(Clone, Debug, Serialize)]
pub struct Memory {
    /// The write's sequence number in the record.
    pub entry: i64,
    /// Its conversation.
    pub conversation: SmolStr,
    /// Its tool.
    pub tool: SmolStr,
    /// The events that brought it back.
    pub recalled_by: Vec<EventId>,
    #[serde(skip)]
    declared: bool,
}

/// What a revocation did.
#[derive(Clone, Debug, Serialize)]
pub struct Revoked {
    /// The sequence number of the revocation order.
    pub entry: i64,
    /// How many requests and lasting approvals it ended.
    pub approvals: u64,
    /// What the source had influenced.
    #[serde(flatten)]
    pub influence: Influence,
}

impl Record {
    /// Lists what `source` influenced.
    pub fn influence(&mut self, source: &Source) -> Result<Influence, GateError> {
        Ok(self.trace(source)?.finish())
    }

    /// Refutes `source` wherever it was read or saved, and ends the approvals and permits given with it in view.
    pub fn revoke(&mut self, source: &Source) -> Result<Revoked, GateError> {
        let mut trace = self.trace(source)?;
        self.transact(|tx| {
            // Catch up on entries added since the trace. The long scan ran outside this transaction, which blocks
            // servers.
            trace.advance(tx.log()?)?;
            if trace.sources.is_empty() {
                return Err(GateError::NotFound("result of that tool in the record"));
            }
            let entry = tx.append_operation(None, &json!({"order": "revoke_source", "source": source}));
            let approvals = trace.take_back(tx, entry)?;
            Ok(Revoked { entry, approvals, influence: trace.finish() })
        })
    }

    fn trace<'a>(&mut self, source: &'a Source) -> Result<Trace<'a>, GateError> {
        let seen = match source {
            Source::Events(events) => {
                for event in events {
                    if self.db.entry(*event)?.is_none_or(|entry| entry.kind != Kind::Event) {
                        return Err(GateError::Invalid(format!("entry {event} of the record is not an event")));
                    }
                }
                events.iter().min().map_or(0, |first| first - 1)
            }
            Source::Results { .. } => 0,
        };
        let (sources, reached, actions, writes, lowered, carriers, deposits, unread) = Default::default();
        let (past, openings) = (ReplayCache::new(), LruCache::new(MAX_OPENINGS));
        let mut trace = Trace {
            source,
            seen,
            past,
            openings,
            sources,
            reached,
            actions,
            writes,
            lowered,
            carriers,
            deposits,
            unread,
        };
        trace.advance(self.db.as_mut())?;
        // Visit every conversation: a child inherits the source even if it has had no entry since.
        self.db.each_conversation(|id, row| {
            trace.reach(&id, &row);
        })?;
        trace.advance(self.db.as_mut())?;
        Ok(trace)
    }
}

struct Trace<'a> {
    source: &'a Source,
    /// The last entry looked at.
    seen: i64,
    past: ReplayCache,
    openings: LruCache<SmolStr, Arc<Lineage>>,
    /// Each conversation's own events that are the source or bring it back, in order.
    sources: HashMap<SmolStr, Vec<EventId>>,
    reached: HashMap<SmolStr, Influenced>,
    actions: Vec<Action>,
    writes: BTreeMap<i64, Memory>,
    /// By tenant and hash, each saved part that nothing but the source vouches for.
    lowered: HashSet<(SmolStr, i64)>,
    carriers: Carriers,
    /// By tenant, what the writes would have left in the store had the source been refuted then.
    deposits: HashMap<SmolStr, Vec<KeySet>>,
    /// The writes whose arguments have been pruned.
    unread: Vec<i64>,
}

impl Trace<'_> {
    fn advance(&mut self, db: &mut dyn Db) -> Result<(), GateError> {
        let (after, head) = (self.seen, db.head()?.seq);
        self.seen = head;
        each_entry(db, after, head, |db, entry| {
            let Some(id) = &entry.conversation else { return Ok(()) };
            let is_source = entry.kind == Kind::Event && self.is_source(db, entry, id)?;
            if self.sources.is_empty() && !is_source {
                return Ok(());
            }
            let row = self.openings.try_get_or_insert_ref(id, || opening(db, id).map(Arc::new))?.clone();
            match (entry.kind, self.reach(id, &row)) {
                (Kind::Decision, true) => self.decision(db, entry, id, &row)?,
                (Kind::Event, true) => self.unpermitted_write(db, entry, id)?,
                _ => {}
            }
            if is_source {
                self.sources.entry(id.clone()).or_default().push(entry.seq);
                self.carriers.add_source(db, &entry.tenant, entry.seq)?;
                self.reach(id, &row);
            }
            Ok(())
        })
    }

    /// Whether a conversation has the source in view by now.
    fn reach(&mut self, id: &SmolStr, row: &Lineage) -> bool {
        let Some(&since) = row.lineage.iter().filter_map(|id| self.sources.get(id)?.first()).min() else {
            return false;
        };
        let (tenant, principal) = (row.principal.tenant.clone(), row.principal.id.clone());
        self.reached.entry(id.clone()).or_insert(Influenced {
            id: id.clone(),
            tenant,
            principal,
            since,
            events: Vec::new(),
        });
        true
    }

    fn is_source(&mut self, db: &mut dyn Db, entry: &EntryRow, id: &SmolStr) -> Result<bool, GateError> {
        let named = match self.source {
            Source::Events(events) => events.contains(&entry.seq),
            Source::Results { tool, tenant, since } => {
                tenant.as_ref().is_none_or(|tenant| *tenant == entry.tenant)
                    && since.is_none_or(|since| entry.time >= since)
                    && from_json::<EventBody>(entry.body.as_bytes())?.tool.as_ref() == Some(tool)
            }
        };
        let Some(content) = entry.content.as_ref().filter(|_| !self.writes.is_empty()) else { return Ok(named) };
        let EventContent { event, recalled, .. } = from_json(content.as_bytes())?;
        let carried = recalled.iter().filter(|part| self.carried_source(&entry.tenant, part));
        let mut writes: HashSet<_> = carried.map(|part| part.entry).collect();
        if self.carriers.has_writes(&entry.tenant)
            && let Some(policy) = db.newest_policy(entry.seq)?
        {
            let program = self.past.program(db, &policy)?;
            let history = &self.past.conversation(db, &program, id, entry.seq)?.history;
            writes.extend(self.carriers.read_back(history, &event, entry.time));
        }
        for write in &writes {
            self.writes.entry(*write).and_modify(|memory| memory.recalled_by.push(entry.seq));
        }
        Ok(named || !writes.is_empty())
    }

    /// Whether `part`, as it was recalled at the time, came back trusted only through the source. Of a pruned write, all
    /// that came back trusted or tainted counts.
    fn carried_source(&self, tenant: &SmolStr, part: &Recalled) -> bool {
        let vouched = part.trust >= Some(Trust::Trusted) && self.writes.contains_key(&part.entry);
        if self.unread.binary_search(&part.entry).is_ok() {
            return vouched || part.taints;
        }
        vouched && self.lowered.contains(&(tenant.clone(), loose_key(&part.text)))
    }

    fn decision(&mut self, db: &mut dyn Db, entry: &EntryRow, id: &SmolStr, row: &Lineage) -> Result<(), GateError> {
        let body: DecisionBody = from_json(entry.body.as_bytes())?;
        let content = entry.content.as_ref().map(|json| from_json::<DecisionContent>(json.as_bytes())).transpose()?;
        let is_source = |event| {
            row.lineage.iter().filter_map(|id| self.sources.get(id)).any(|own| own.binary_search(event).is_ok())
        };
        let evidence = content.iter().flat_map(|content| &content.evidence);
        let cited = evidence.filter(|evidence| evidence.seen.as_ref().is_some_and(|seen| is_source(&seen.event)));
        let mut controls: Vec<_> = cited.map(|evidence| evidence.control.clone()).collect();
        controls.dedup();
        let (conversation, tool, verdict, ran) = (id.clone(), body.tool.clone(), body.verdict, body.ran());
        self.actions.push(Action { entry: entry.seq, time: entry.time, conversation, tool, verdict, ran, controls });
        if ran {
            self.write(db, entry, id, &body.policy, &body.tool, content.as_ref().map(|content| &*content.args))?;
        }
        Ok(())
    }

    /// Treats a result's arguments as a write, unless the result answers a permit, whose decision already counted them.
    fn unpermitted_write(&mut self, db: &mut dyn Db, entry: &EntryRow, id: &SmolStr) -> Result<(), GateError> {
        let Some(tool) = from_json::<EventBody>(entry.body.as_bytes())?.tool else { return Ok(()) };
        let Some(policy) = db.newest_policy(entry.seq)? else { return Ok(()) };
        let args = match entry.content.as_ref().map(|json| from_json::<EventContent>(json.as_bytes())).transpose()? {
            Some(EventContent { event: Event::Result { args: Some(args), call_id, .. }, .. }) => {
                let program = self.past.program(db, &policy)?;
                let history = &self.past.conversation(db, &program, id, entry.seq)?.history;
                if history.answers_permit(&tool, call_id.as_ref(), &mut Some(args.clone())).unwrap_or(false) {
                    return Ok(());
                }
                Some(args)
            }
            Some(_) => return Ok(()),
            None => None,
        };
        self.write(db, entry, id, &policy, &tool, args.as_ref())
    }

    fn write(
        &mut self,
        db: &mut dyn Db,
        entry: &EntryRow,
        id: &SmolStr,
        policy: &str,
        tool: &SmolStr,
        args: Option<&Json>,
    ) -> Result<(), GateError> {
        let program = self.past.program(db, policy)?;
        let declared = match program.tool(tool).map(|tool| &tool.saves) {
            Some(Saves::Nothing) => return Ok(()),
            saves => matches!(saves, Some(Saves::Args { .. })),
        };
        let (conversation, recalled_by) = (id.clone(), Vec::new());
        self.writes
            .insert(entry.seq, Memory { entry: entry.seq, conversation, tool: tool.clone(), recalled_by, declared });
        let Some(args) = args else {
            self.unread.push(entry.seq);
            return Ok(());
        };
        let history = &mut self.past.conversation(db, &program, id, entry.seq)?.history;
        for events in history.opening().lineage.clone().iter().filter_map(|id| self.sources.get(id)) {
            history.revoke(events);
        }
        let context = &Assumed::UNLIMITED;
        let (principal, history) = (history.principal(), Some(&*history));
        let write = Write { program: &program, principal, tool, args, history, context, approved: None };
        self.carriers.add(&entry.tenant, entry.seq, &write.refuted_values(entry.time));
        for mut set in write.sets(entry.time).into_iter().filter(|set| set.about.trust < Trust::Trusted) {
            self.lowered.extend(set.keys.iter().map(|key| (entry.tenant.clone(), *key)));
            if set.about.taints {
                self.carriers.add(&entry.tenant, entry.seq, &set);
            }
            set.about.entry = Some(entry.seq);
            self.deposits.entry(entry.tenant.clone()).or_default().push(set);
        }
        Ok(())
    }

    /// Records the revocation in each influenced conversation, lowers saved values, and returns how many approvals it
    /// ended.
    fn take_back(&self, tx: &mut Tx, order: i64) -> Result<u64, GateError> {
        for Influenced { id, tenant, since, events, .. } in self.conversations() {
            let body = serde_json::to_string(&RevocationBody { events, since, order })?;
            tx.append(NewEntry { kind: Kind::Revocation, tenant, conversation: Some(id), body, content: "{}".into() });
        }
        // A saved part gets the lowest trust of all its writes, so adding these overrides the trust saved at the time.
        for (tenant, sets) in &self.deposits {
            sets.iter().try_for_each(|set| tx.db().add_saved(tenant, order, set))?;
        }
        // Mark the source's events, and the writes whose arguments were pruned, as revoked, so that they vouch for
        // nothing.
        let mut revoked = BTreeMap::<&SmolStr, Vec<i64>>::new();
        let unread = self
            .unread
            .iter()
            .filter_map(|entry| Some((&self.writes.get(entry)?.conversation, std::slice::from_ref(entry))));
        for (id, entries) in self.sources.iter().map(|(id, events)| (id, events.as_slice())).chain(unread) {
            if let Some(influenced) = self.reached.get(id) {
                revoked.entry(&influenced.tenant).or_default().extend(entries);
            }
        }
        for (tenant, keys) in revoked {
            tx.db().add_saved(tenant, order, &KeySet { about: KeySetMeta::of_kind(SetKind::Revoked), keys })?;
        }
        // Invalidate servers' caches, so that a redemption or a result in progress rereads the revoked state.
        tx.invalidate();
        let (now, mut ended) = (tx.now, 0);
        for action in self.actions.iter().filter(|action| action.verdict == Verdict::Confirm) {
            ended += u64::from(tx.db().expire_approval(action.entry, now)?) + tx.db().remove_grants_of(action.entry)?;
        }
        Ok(ended)
    }

    fn conversations(&self) -> Vec<Influenced> {
        let own = |known: &Influenced| Influenced {
            events: self.sources.get(&known.id).cloned().unwrap_or_default(),
            ..known.clone()
        };
        let mut conversations: Vec<_> = self.reached.values().map(own).collect();
        conversations.sort_by_cached_key(|known| (known.since, known.events.is_empty(), known.id.clone()));
        conversations
    }

    fn finish(self) -> Influence {
        let conversations = self.conversations();
        let memories = self.writes.into_values().filter(|write| write.declared || !write.recalled_by.is_empty());
        Influence { conversations, actions: self.actions, memories: memories.collect() }
    }
}
