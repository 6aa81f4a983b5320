//! The evidence that a conversation and a `context` give about one call.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;

use foldhash::HashMap;
use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::{History, RememberedApproval};
use crate::eval::{Assumed, Call, Evidence, RecordOrigin};
use crate::lang::{Atom, Rule};
use crate::model::{EventId, Json, Labels, Principal, Trust, Truth};
use crate::provenance::Origin;
use crate::value::Value;

/// What the evidence is taken to be.
#[derive(Clone, Copy)]
pub enum Assumption<'v> {
    /// What the log says.
    AsRecorded,
    /// What the log says, ignoring findings and screening labels.
    WithoutFindings,
    /// What the log says, assuming that no outstanding result changes anything.
    NothingOutstanding,
    /// What the log says, treating as refuted each untrusted value for which the function returns `true`.
    Supposing(&'v dyn Fn(&Value) -> bool),
}

/// The searches made for one call. They hold until its conversation has another entry.
#[derive(Default)]
pub struct SearchCache {
    /// By value, and by whether findings count.
    pub trusts: RefCell<HashMap<(Value, bool), Trust>>,
    /// The labels sought so far, and those found.
    carried: Cell<(Labels, Labels)>,
    name_words: OnceCell<Vec<String>>,
    /// The rules that have found an approval remembered.
    pub remembered: RefCell<BTreeSet<SmolStr>>,
    /// Each lookup that a rule has read a record of, and the event that returned the record.
    pub looked_up: RefCell<BTreeSet<(usize, EventId)>>,
    /// The time, if a rule has read it.
    pub now: Cell<Option<i64>>,
}

/// The evidence about one call, under one [`Assumption`].
pub struct CallEvidence<'f> {
    pub(super) call: &'f Call<'f>,
    pub(super) args: &'f Json,
    pub(super) history: Option<&'f History>,
    pub(super) context: &'f Assumed,
    pub(super) windows: &'f [Decimal],
    pub(super) view: Assumption<'f>,
    /// Whether remembered approvals count.
    pub(super) use_remembered: bool,
    /// The lasting approvals that were found, if any were, and whom the call is for.
    pub(super) lasting: Option<(&'f Principal, &'f [RememberedApproval])>,
    pub(super) cache: Option<&'f SearchCache>,
}

/// The usual names of the two arguments that people write as `owner/name`.
const OWNERS: [&str; 8] = ["owner", "repo_owner", "org", "organization", "namespace", "workspace", "group", "author"];
const OWNED: [&str; 8] = ["repo", "repository", "repo_name", "repo_slug", "project", "image", "model", "name"];

static NO_CONTEXT: Assumed = Assumed::UNLIMITED;

impl<'f> CallEvidence<'f> {
    /// Enough for a `returns` clause, which reads only the arguments and their trust.
    pub(super) fn of(history: &'f History, call: &'f Call<'f>) -> Self {
        let (args, context, view) = (&Json::Null, &NO_CONTEXT, Assumption::AsRecorded);
        CallEvidence {
            call,
            args,
            history: Some(history),
            context,
            windows: &[],
            view,
            use_remembered: false,
            lasting: None,
            cache: None,
        }
    }

    pub(super) fn inferred(&self, history: &History, value: &Value) -> Trust {
        let findings = !matches!(self.view, Assumption::WithoutFindings);
        let infer = || self.origin(history, value, findings).trust;
        match self.cache {
            Some(cache) => *cache.trusts.borrow_mut().entry((value.clone(), findings)).or_insert_with(infer),
            None => infer(),
        }
    }

    /// Where `value` earned its trust. The user's `acme/shop` vouches for both the owner and the repository argument. A
    /// result's does not: the tool may have joined two values that the agent sent.
    pub(super) fn origin<'h>(&self, history: &'h History, value: &Value, findings: bool) -> Origin<'h> {
        let origin = |value: &Value| history.provenance().origin(value, self.name_words(), findings);
        let own = origin(value);
        let joined = (own.trust < Trust::User).then(|| self.qualified_name(value)).flatten();
        joined.map(|joined| origin(&joined)).filter(|joined| joined.trust == Trust::User).unwrap_or(own)
    }

    /// `owner/name`, if the call has those two controls and `value` is one of them.
    fn qualified_name(&self, value: &Value) -> Option<Value> {
        let Value::Text(text) = value else { return None };
        let control = |names: &[&str]| {
            self.call.declared_controls().find_map(|(control, value)| match value {
                Value::Text(text) if names.iter().any(|name| control.name.eq_ignore_ascii_case(name)) => Some(text),
                _ => None,
            })
        };
        let (owner, name) = (control(&OWNERS)?, control(&OWNED)?);
        let is_one_of_them = (text == owner || text == name) && !owner.contains('/') && !name.contains('/');
        is_one_of_them.then(|| Value::Text(format!("{owner}/{name}").into()))
    }

    pub(super) fn labels(&self) -> Labels {
        // Screening is a finding like any other: its labels can tighten a verdict and never grant one.
        let screened = self.history.filter(|_| !matches!(self.view, Assumption::WithoutFindings));
        self.context.labels
            | self.history.map_or(Labels::NONE, |history| history.provenance().labels())
            | screened.map_or(Labels::NONE, History::screened)
    }

    /// Labels that are carried: all that are among `wanted`, and perhaps others.
    pub(super) fn carried(&self, wanted: Labels) -> Labels {
        let (sought, mut found) = self.cache.map(|cache| cache.carried.get()).unwrap_or_default();
        if let Some(log) =
            self.history.map(History::provenance).filter(|log| (log.labels() & wanted) | sought != sought)
        {
            self.args.for_each_text(&mut |text| found |= log.carried(text, wanted));
            self.cache.inspect(|cache| cache.carried.set((sought | wanted, found)));
        }
        found | self.context.labels
    }

    /// The words of the tool's and controls' names, such as the "email" of "delete email 13".
    pub(super) fn name_words(&self) -> &[String] {
        let tool = self.call.tool;
        // Skip the first word of the tool's name: it is the verb, and only the nouns are wanted.
        let object = tool.name.split_once(['_', '-', '.']).map(|(_, object)| object);
        let names = tool.controls.iter().map(|control| control.name.as_str()).chain(object);
        let words = names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric())).filter(|word| word.len() > 3);
        self.cache.map_or(&[], |cache| cache.name_words.get_or_init(|| words.map(str::to_lowercase).collect()))
    }

    /// Up to `most` doubted passages in which `value` stands, unless something vouches for it or has refuted it.
    pub(super) fn doubts(&self, value: &Value, most: usize) -> Vec<&'f str> {
        let counts = |history: &&History| {
            history.provenance().has_findings() && !matches!(self.view, Assumption::WithoutFindings)
        };
        let Some(history) = self.history.filter(counts) else { return Vec::new() };
        let mut found = Vec::new();
        match value {
            Value::Json(json) => json.for_each_text(&mut |text| {
                if found.len() < most {
                    found.extend(self.doubts(&Value::Text(text.into()), most - found.len()));
                }
            }),
            _ if self.trust(value) == Trust::Untrusted => {
                found = history.provenance().doubts(value, self.name_words(), most)
            }
            _ => {}
        }
        found
    }

    /// The conversation, if it has permitted calls whose results the agent may have read before the gate has.
    fn awaiting(&self) -> Option<&History> {
        self.history.filter(|history| history.has_outstanding() && !matches!(self.view, Assumption::NothingOutstanding))
    }

    /// Whether an approval of `rule` is remembered for `value`, and the highest limit among those that are.
    fn recall(&self, rule: &Rule, value: &Value) -> Option<Option<Decimal>> {
        let here = self.history.filter(|history| history.has_remembered());
        let here = here.and_then(|history| history.remembers(&RememberedApproval::key(rule, value)));
        let lasting = self.lasting.and_then(|(principal, found)| {
            let key = RememberedApproval::lasting_key(rule, value, principal)?;
            found.iter().filter(|found| found.key == key).map(|found| found.up_to).max()
        });
        let limit = here.max(lasting).filter(|_| self.use_remembered)?;
        if let Some(cache) = self.cache {
            cache.remembered.borrow_mut().insert(rule.name.clone());
        }
        Some(limit)
    }

    fn may_bring(&self, labels: Labels) -> Truth {
        Truth::maybe(self.awaiting().is_some_and(|history| history.outstanding_labels().intersects(labels)))
    }
}

impl Evidence for CallEvidence<'_> {
    fn trust(&self, value: &Value) -> Trust {
        let Some(history) = self.history else { return self.context.trust };
        if let Value::Json(json) = value {
            let mut lowest = self.context.trust;
            let mut texts = 0;
            json.for_each_text(&mut |text| {
                (lowest, texts) = (lowest.min(self.trust(&Value::Text(text.into()))), texts + 1)
            });
            return if texts == 0 { lowest.min(Trust::Untrusted) } else { lowest };
        }
        match (self.inferred(history, value), self.view) {
            (Trust::Untrusted, Assumption::Supposing(refuted)) if refuted(value) => Trust::Refuted,
            (trust, _) => trust.min(self.context.trust),
        }
    }

    fn conversation_trusted(&self) -> Truth {
        let trusted = self.context.trust.min(self.history.map_or(Trust::Trusted, History::trust)) >= Trust::Trusted;
        Truth::from(trusted).min(!Truth::maybe(self.awaiting().is_some_and(History::may_become_untrusted)))
    }

    fn has_read(&self, labels: Labels) -> Truth {
        Truth::from(self.labels().intersects(labels)).max(self.may_bring(labels))
    }

    fn carries(&self, labels: Labels) -> Truth {
        let has_text = || self.args.as_object().is_none_or(|fields| !fields.is_empty());
        let unseen = self.may_bring(labels).min(Truth::from(has_text()));
        Truth::from(self.carried(labels).intersects(labels)).max(unseen)
    }

    fn came_through(&self, value: &Value, tools: &[SmolStr]) -> Truth {
        let Some(history) = self.history else { return self.context.came_through(value, tools) };
        let (log, trust) = (history.provenance(), self.trust(value));
        if tools == [Atom::DOUBTED] {
            return Truth::from(trust == Trust::Refuted || !self.doubts(value, 1).is_empty());
        }
        let label = tools.first().and_then(|name| self.call.program.label(name.strip_prefix(Atom::LABELLED)?));
        let (seen, unseen) = match label {
            Some(label) => (log.seen_under(value, trust, label), self.may_bring(label)),
            None => {
                let awaited = self.awaiting().is_some_and(|history| history.awaits_any(tools));
                (log.came_through(value, trust, tools), Truth::maybe(awaited))
            }
        };
        // A value from the user's own words came through no tool, so outstanding results cannot change the answer.
        if trust == Trust::User { seen } else { seen.max(unseen) }
    }

    fn remembered(&self, rule: &Rule, value: &Value) -> bool {
        self.recall(rule, value).is_some()
    }

    fn remembered_up_to(&self, rule: &Rule, value: &Value) -> Option<Decimal> {
        self.recall(rule, value).flatten()
    }

    fn windows(&self) -> &[Decimal] {
        self.windows
    }

    fn now(&self) -> Option<i64> {
        self.cache.inspect(|cache| cache.now.set(self.context.now));
        self.context.now
    }

    fn records(&self, lookup: usize, key: Option<&Value>) -> Option<Cow<'_, [Value]>> {
        let Some(history) = self.history else { return self.context.records(lookup, key) };
        if self.awaiting().is_some_and(|history| history.awaits_records(lookup, key)) {
            return None;
        }
        let found = history.records(lookup, key).filter(|found| !found.origins.iter().any(|origin| origin.planted))?;
        if let Some(cache) = self.cache {
            cache.looked_up.borrow_mut().extend(found.origins.iter().map(|origin| (lookup, origin.event)));
        }
        let findings = !matches!(self.view, Assumption::WithoutFindings);
        let is_revoked = |origin: &RecordOrigin| {
            findings && history.provenance().source(origin.event).is_some_and(|one| one.revoked)
        };
        if !found.origins.iter().any(is_revoked) {
            return Some(found.records.into());
        }
        let kept = found.records.iter().zip(found.origins).filter(|(_, origin)| !is_revoked(origin));
        Some(kept.map(|(record, _)| record.clone()).collect())
    }
}
