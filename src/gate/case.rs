//! One call, with everything that bears on it.

use std::cell::{Cell, OnceCell, RefCell};

use foldhash::HashMap;
use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::{Assessment, ControlEvidence, Excerpt, History, Remember};
use crate::eval::{Assumed, Call, Decision, Evaluator, Evidence, Refusal, read_scope};
use crate::lang::{Atom, Program, Rule};
use crate::model::{Json, Labels, Request, Trust, Truth, Verdict};
use crate::provenance::Sighting;
use crate::value::{Accessor, Value};

/// A well-typed call, ready to be judged.
pub struct Case<'a> {
    /// The call.
    pub call: Call<'a>,
    /// The request that it was read from.
    pub request: &'a Request,
    /// Its conversation.
    pub history: Option<&'a History>,
    /// The sum over each of the tool's windows, this call included. A rule that reads a missing one asks a person.
    pub windows: Vec<Decimal>,
    context: Assumed,
    /// The fields of each scope that the call must pass under.
    scopes: Vec<Vec<Value>>,
    known: Known,
}

/// Which findings count.
#[derive(Clone, Copy)]
pub enum View<'v> {
    /// Those in the log.
    AsRecorded,
    /// None.
    WithoutFindings,
    /// Those in the log, and a refutation of each untrusted value that this accepts.
    Supposing(&'v dyn Fn(&Value) -> bool),
}

/// What has been worked out once and is asked again.
#[derive(Default)]
struct Known {
    trusts: RefCell<HashMap<(Value, bool), Trust>>,
    /// The labels sought so far, and those found.
    carried: Cell<(Labels, Labels)>,
    nouns: OnceCell<Vec<String>>,
}

impl<'a> Case<'a> {
    /// Checks the call, its `context` and its conversation's scopes.
    pub fn new(program: &'a Program, request: &'a Request, history: Option<&'a History>) -> Result<Case<'a>, Refusal> {
        let call = Call::read(program, request)?;
        let context = match history {
            Some(_) => Assumed::UNLIMITED.with(program, request.context.as_ref())?,
            None => Assumed::from_context(program, request.context.as_ref())?,
        };
        let scopes = match history.map(|history| history.opening().scopes.as_slice()).unwrap_or_default() {
            [] => vec![read_scope(program, call.tool, None)?],
            scopes => {
                scopes.iter().map(|scope| read_scope(program, call.tool, Some(scope))).collect::<Result<_, _>>()?
            }
        };
        Ok(Case { call, request, history, windows: Vec::new(), context, scopes, known: Known::default() })
    }

    /// The decision: findings can only tighten, so it is the stricter of those with and without them.
    pub fn decision(&self) -> Decision<'a> {
        let decision = self.decide(View::AsRecorded);
        if self.history.is_some_and(|history| history.log().has_findings() || !history.screened().is_empty()) {
            return decision.and(self.decide(View::WithoutFindings));
        }
        decision
    }

    /// The decision under one view of the findings.
    pub fn decide(&self, view: View) -> Decision<'a> {
        let facts = self.facts(view);
        let mut decisions = self.scopes.iter().map(|scope| Evaluator::new(&self.call, scope, &facts).decide());
        let first = decisions.next().unwrap_or_else(|| Refusal::deny("invalid_scope", "There is no scope.").into());
        if self.call.tool.reads_scope { decisions.fold(first, Decision::and) } else { first }
    }

    /// Runs `visit` with the evaluator that decides this call, under the conversation's own scope.
    pub fn with_evaluator<T>(&self, visit: impl FnOnce(&Evaluator<Facts>) -> T) -> T {
        visit(&Evaluator::new(&self.call, self.scopes.last().map_or(&[], Vec::as_slice), &self.facts(View::AsRecorded)))
    }

    /// `decision` with its evidence.
    pub fn assessment(&self, decision: Decision) -> Assessment {
        let asks = decision.verdict == Verdict::Confirm;
        let remember = if asks { self.to_remember() } else { Vec::new() };
        Assessment {
            evidence: self.evidence(),
            remember: remember.iter().map(|(rule, value)| Remember::new(rule, value)).collect(),
            windows: self.windows.clone(),
            labels: self.facts(View::AsRecorded).labels(),
            ..decision.into()
        }
    }

    /// The rules and values that an approval of this call would have remembered.
    pub fn to_remember(&self) -> Vec<(&'a Rule, Value)> {
        let rules = self.call.tool.rules.iter().filter(|compiled| compiled.remembers && self.history.is_some());
        let rules = rules.filter_map(|compiled| Some((self.call.program.rules.get(compiled.rule)?, &compiled.when)));
        let mut seen = foldhash::HashSet::default();
        let found = rules.flat_map(|(rule, when)| {
            self.with_evaluator(|evaluator| evaluator.to_remember(when)).into_iter().map(move |one| (rule, one.value))
        });
        found.filter(|(rule, value)| seen.insert((&rule.name, value.key()))).collect()
    }

    /// A value's trust, findings and `context` included.
    pub fn trust(&self, value: &Value) -> Trust {
        self.facts(View::AsRecorded).trust(value)
    }

    /// What the host's `context` says, with its defaults.
    pub fn context(&self) -> &Assumed {
        &self.context
    }

    /// `carried`.
    pub fn carried(&self) -> Labels {
        self.facts(View::AsRecorded).carried()
    }

    /// Up to `most` places where `value` came from: the one that earned its trust, or else where it was seen.
    /// A URL that was never seen whole is traced by its site.
    pub fn sightings(&self, value: &Value, most: usize) -> Vec<Sighting<'a>> {
        let Some(history) = self.history else { return Vec::new() };
        let facts = self.facts(View::AsRecorded);
        let earned = |value: &Value| match facts.inferred(history, value) {
            Trust::Untrusted => None,
            _ => history.log().origin(value, facts.nouns(), true).sighting,
        };
        let trace = |value: &Value| match earned(value) {
            Some(sighting) => vec![sighting],
            None => history.log().sightings(value, facts.nouns(), most),
        };
        let found = trace(value);
        if found.is_empty() && matches!(value, Value::Url(_)) { trace(&value.part(Accessor::Site)) } else { found }
    }

    /// The untrusted values whose trust a rule has read so far, in a fixed order.
    pub(super) fn untrusted_values(&self) -> Vec<Value> {
        let trusts = self.known.trusts.borrow();
        let untrusted = trusts.iter().filter(|((_, findings), trust)| *findings && **trust == Trust::Untrusted);
        let mut values: Vec<Value> = untrusted.map(|((value, _), _)| value.clone()).collect();
        values.sort_by_cached_key(Value::key);
        values
    }

    /// Up to `most` places whose refutation would refute `value`.
    pub(super) fn claims(&self, value: &Value, most: usize) -> Vec<Sighting<'a>> {
        let facts = self.facts(View::AsRecorded);
        self.history.map(|history| history.log().claims(value, facts.nouns(), most)).unwrap_or_default()
    }

    fn evidence(&self) -> Vec<ControlEvidence> {
        let mut all: Vec<ControlEvidence> = Vec::with_capacity(self.call.controls().len());
        for (control, value) in self.call.declared_controls() {
            let index = all.last().filter(|last| last.control == control.name).map_or(0, |last| last.index + 1);
            let seen = self.sightings(value, 1).first().map(Excerpt::from);
            all.push(ControlEvidence { control: control.name.clone(), index, trust: self.trust(value), seen });
        }
        all
    }

    fn facts<'f>(&'f self, view: View<'f>) -> Facts<'f> {
        let Case { call, history, context, windows, known, request, .. } = self;
        Facts { call, args: &request.args, history: *history, context, windows, view, known: Some(known) }
    }
}

static NO_CONTEXT: Assumed = Assumed::UNLIMITED;

/// The evidence that a conversation and a `context` give.
pub struct Facts<'f> {
    call: &'f Call<'f>,
    args: &'f Json,
    history: Option<&'f History>,
    context: &'f Assumed,
    windows: &'f [Decimal],
    view: View<'f>,
    known: Option<&'f Known>,
}

impl<'f> Facts<'f> {
    /// Enough for a `returns` clause, which reads only the arguments and their trust.
    pub(super) fn of(history: &'f History, call: &'f Call<'f>) -> Self {
        let (args, context, view) = (&Json::Null, &NO_CONTEXT, View::AsRecorded);
        Facts { call, args, history: Some(history), context, windows: &[], view, known: None }
    }

    fn inferred(&self, history: &History, value: &Value) -> Trust {
        let findings = !matches!(self.view, View::WithoutFindings);
        let infer = || history.log().origin(value, self.nouns(), findings).trust;
        match self.known {
            Some(known) => *known.trusts.borrow_mut().entry((value.clone(), findings)).or_insert_with(infer),
            None => infer(),
        }
    }

    fn labels(&self) -> Labels {
        // Screening is a finding like any other: its labels can tighten a verdict and never grant one.
        let screened = self.history.filter(|_| !matches!(self.view, View::WithoutFindings));
        self.context.labels
            | self.history.map_or(Labels::NONE, |history| history.log().labels())
            | screened.map_or(Labels::NONE, History::screened)
    }

    fn carried(&self) -> Labels {
        self.carried_among(Labels::ALL)
    }

    /// Labels that are carried: all that are among `wanted`, and perhaps others.
    fn carried_among(&self, wanted: Labels) -> Labels {
        let (sought, mut found) = self.known.map(|known| known.carried.get()).unwrap_or_default();
        if let Some(log) = self.history.map(History::log).filter(|log| (log.labels() & wanted) | sought != sought) {
            self.args.for_each_text(&mut |text| found |= log.carried(text, wanted));
            self.known.inspect(|known| known.carried.set((sought | wanted, found)));
        }
        found | self.context.labels
    }

    /// The words of the tool's and controls' names, such as the "email" of "delete email 13".
    fn nouns(&self) -> &[String] {
        let tool = self.call.tool;
        // The first word of a tool's name is what it does, not what it does it to.
        let object = tool.name.split_once(['_', '-', '.']).map(|(_, object)| object);
        let names = tool.controls.iter().map(|control| control.name.as_str()).chain(object);
        let words = names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric())).filter(|word| word.len() > 3);
        self.known.map_or(&[], |known| known.nouns.get_or_init(|| words.map(str::to_lowercase).collect()))
    }
}

impl Evidence for Facts<'_> {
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
            (Trust::Untrusted, View::Supposing(refuted)) if refuted(value) => Trust::Refuted,
            (trust, _) => trust.min(self.context.trust),
        }
    }

    fn conversation_trusted(&self) -> Truth {
        Truth::from(self.context.trust.min(self.history.map_or(Trust::Trusted, History::trust)) >= Trust::Trusted)
    }

    fn has_read(&self, labels: Labels) -> Truth {
        Truth::from(self.labels().intersects(labels))
    }

    fn carries(&self, labels: Labels) -> Truth {
        Truth::from(self.carried_among(labels).intersects(labels))
    }

    fn came_through(&self, value: &Value, tools: &[SmolStr]) -> Truth {
        match self.history {
            Some(history) => {
                let (log, trust) = (history.log(), self.trust(value));
                match tools.first().and_then(|name| self.call.program.label(name.strip_prefix(Atom::LABELLED)?)) {
                    Some(label) => log.seen_under(value, trust, label),
                    None => log.came_through(value, trust, tools),
                }
            }
            None => self.context.came_through(value, tools),
        }
    }

    fn remembered(&self, rule: &Rule, value: &Value) -> bool {
        self.history.is_some_and(|history| history.has_memories() && history.remembers(&Remember::new(rule, value)))
    }

    fn windows(&self) -> &[Decimal] {
        self.windows
    }
}
