//! A tool's rules as literals of one [`Problem`], under one policy or under two.

mod arithmetic;
mod conditions;
mod keyed;
mod terms;
mod typing;

use std::rc::Rc;
use std::sync::Arc;

use super::solver::{Distraction, Groups, Input, Lit, Node, Origin, Point, Problem, Rails, Side, Sum, Work};
use crate::lang::{Per, Program, Term, Tool, Window};
use crate::model::Verdict;
use crate::value::{Decimal, Field, Record, Type, Value};

pub use keyed::identity;

/// What a remembered approval means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// None is remembered.
    Empty,
    /// A person approved the value under every rule that remembers it. This lets renamed rules compare as equal.
    ByValue,
    /// Each rule remembers its own approvals.
    ByRule,
}

/// The policies under analysis.
pub struct Policies<'p> {
    programs: [&'p Program; 2],
    groups: Groups,
    /// The steps that are left.
    pub work: Work,
}

impl<'p> Policies<'p> {
    /// One policy, as [`Side::Old`], or two.
    pub fn new(old: &'p Program, new: Option<&'p Program>, work: Work) -> Self {
        Policies { programs: [old, new.unwrap_or(old)], groups: Groups::new(old, new), work }
    }

    /// The policy on one side.
    pub fn program(&self, side: Side) -> &'p Program {
        side.of(self.programs)
    }

    /// The calls to the tool `name`, and a reader for each policy that declares it.
    pub fn calls(&self, name: &str, memory: Memory) -> (Problem<'_>, [Option<CallEncoder<'_>>; 2]) {
        self.calls_reading(name, memory, std::ptr::eq(self.program(Side::Old), self.program(Side::New)))
    }

    /// As [`Policies::calls`], for reading invariants, which may ask about `scope` where no rule does.
    pub fn calls_for_invariants(&self, name: &str) -> (Problem<'_>, [Option<CallEncoder<'_>>; 2]) {
        self.calls_reading(name, Memory::Empty, true)
    }

    fn calls_reading(
        &self,
        name: &str,
        memory: Memory,
        whole_scope: bool,
    ) -> (Problem<'_>, [Option<CallEncoder<'_>>; 2]) {
        let mut problem = Problem::new(self.work.for_tool());
        let [old, new] = self.programs.map(|program| Some((program, program.tool(name)?)));
        let single = std::ptr::eq(self.program(Side::Old), self.program(Side::New));
        let mut input = |input, record: &dyn Fn(&Program, &Tool) -> Arc<Record>| {
            let records = [old.or(new), new.or(old)].map(|side| side.map(|(program, tool)| record(program, tool)));
            problem.nodes.input(input, records.map(Option::unwrap_or_default))
        };
        let unread = |fields: Vec<Field>| Arc::new(Record { fields, open: true });
        let args = input(Input::Args, &|_, tool| Arc::clone(&tool.args));
        let resource = input(Input::Resource, &|_, tool| tool.resource.clone().unwrap_or_else(|| unread(Vec::new())));
        let scope = input(Input::Scope, &|program, tool| match tool.reads_scope || whole_scope {
            true => Arc::clone(&program.scope),
            false => unread(program.scope.fields.iter().filter(|field| field.name == "tools").cloned().collect()),
        });
        let attributes = input(Input::Attributes, &|program, tool| match tool.reads_attributes || whole_scope {
            true => Arc::clone(&program.attributes),
            false => unread(Vec::new()),
        });
        let readers = [(Side::Old, old), (Side::New, new.filter(|_| !single))].map(|(side, declared)| {
            let ((program, tool), groups) = (declared?, &self.groups);
            let mut reader = CallEncoder {
                program,
                other: self.program(side.other()),
                tool,
                groups,
                side,
                memory,
                findings: true,
                args,
                resource,
                scope,
                attributes,
                windows: Rc::default(),
                bound: Vec::new(),
                chosen: Rc::default(),
            };
            reader.windows = tool.windows.iter().map(|window| reader.window(&mut problem, window)).collect();
            Some(reader)
        });
        order_windows(
            &mut problem,
            readers.iter().flatten().flat_map(|reader| reader.windows.iter().copied()).collect(),
        );
        (problem, readers)
    }
}

/// Tells the solver that a window which includes all of another's permits has a sum at least as large.
fn order_windows(problem: &mut Problem, mut windows: Vec<Node>) {
    windows.sort_unstable();
    windows.dedup();
    for (&narrow, &wide) in windows.iter().flat_map(|narrow| windows.iter().map(move |wide| (narrow, wide))) {
        if !problem.work.spend(1) {
            return;
        }
        if let (Origin::Sum(a), Origin::Sum(b)) = (problem.nodes.origin(narrow), problem.nodes.origin(wide))
            && a.is_within(b)
        {
            let smaller = problem.less(wide, narrow);
            problem.assume(!smaller);
        }
    }
}

/// Reads one policy's conditions on one tool.
#[derive(Clone)]
pub struct CallEncoder<'p> {
    /// The policy.
    pub program: &'p Program,
    /// The tool.
    pub tool: &'p Tool,
    /// The node of each of the tool's windows.
    pub windows: Rc<[Node]>,
    /// What a remembered approval means.
    pub memory: Memory,
    /// The policy that it is compared with, or itself.
    other: &'p Program,
    groups: &'p Groups,
    side: Side,
    /// Whether the verifier's findings apply. If not, a refuted value counts as merely untrusted.
    findings: bool,
    args: Node,
    resource: Node,
    scope: Node,
    attributes: Node,
    /// The table row chosen for each keyed term, while a condition is encoded row by row.
    chosen: Rc<[(&'p Term, Node)]>,
    /// The items bound by the enclosing quantifiers, outermost first.
    bound: Vec<Node>,
}

/// What one policy says of a call.
pub struct Judged {
    /// It is not denied before any rule.
    pub valid: Lit,
    /// The truth of each rule's condition, with the verifier's findings applied.
    pub rules: Vec<Rails>,
    /// Whether each rule fires, with findings or without. A `confirm` or `deny` also fires if its condition is unknown.
    pub fires: Vec<Lit>,
    /// An `allow` matches.
    pub granted: Lit,
    /// The verdict is not `deny`.
    pub permits: Lit,
    /// The verdict is `allow`.
    pub allows: Lit,
}

impl Judged {
    /// What a policy says of a tool that it does not declare.
    pub fn undeclared(problem: &Problem) -> Judged {
        let never = problem.circuit.constant(false);
        Judged { valid: never, rules: Vec::new(), fires: Vec::new(), granted: never, permits: never, allows: never }
    }

    /// The verdict is `verdict`.
    pub fn is(&self, problem: &mut Problem, verdict: Verdict) -> Lit {
        match verdict {
            Verdict::Allow => self.allows,
            Verdict::Confirm => problem.circuit.all([self.permits, !self.allows]),
            Verdict::Deny => !self.permits,
        }
    }
}

impl<'p> CallEncoder<'p> {
    /// The verdict, as [`crate::eval::Evaluator::decide`] reaches it: the stricter of those with and without findings.
    pub fn judge(&self, problem: &mut Problem<'p>) -> Judged {
        let valid = self.is_valid(problem);
        let [rules, lenient] = [true, false].map(|findings| {
            let reader = CallEncoder { findings, ..self.clone() };
            self.tool.rules.iter().map(|rule| reader.formula(problem, &rule.when)).collect::<Vec<_>>()
        });
        let circuit = &mut problem.circuit;
        let with = |views: &[Rails], effect| {
            let rules = self.tool.rules.iter().zip(views).filter(|(rule, _)| rule.effect == effect);
            rules.map(|(_, rails)| *rails).collect::<Vec<_>>()
        };
        let [granted, still_granted] =
            [&rules, &lenient].map(|view| circuit.any(with(view, Verdict::Allow).iter().map(|rule| rule.surely)));
        let granted = circuit.all([granted, still_granted]);
        let [asks, denies] =
            [Verdict::Confirm, Verdict::Deny].map(|effect| [with(&rules, effect), with(&lenient, effect)].concat());
        let denied = circuit.any(denies.iter().map(|rule| rule.surely));
        let asked = circuit.any(asks.iter().chain(&denies).map(|rule| rule.maybe));
        let permits = circuit.all([valid, granted, !denied]);
        let fires =
            self.tool.rules.iter().zip(rules.iter().zip(&lenient)).map(|(rule, (with, without))| match rule.effect {
                Verdict::Allow => circuit.any([with.surely, without.surely]),
                _ => circuit.any([with.maybe, without.maybe]),
            });
        let fires = fires.collect();
        Judged { valid, rules, fires, granted, permits, allows: circuit.all([permits, !asked]) }
    }

    /// The node for a window's sum: this call's amount plus an unknown, non-negative amount from earlier permits.
    fn window(&self, problem: &mut Problem<'p>, window: &'p Window) -> Node {
        let amount = window.amount.as_ref().map(|term| self.node(problem, term));
        let mut measures = window.measures.clone();
        measures.sort_unstable();
        let whole = amount.is_none_or(|amount| *problem.nodes.shape(amount) == Type::Int && measures.len() == 1);
        let destinations = (window.per == Per::Destination).then(|| self.node(problem, &Term::Destinations));
        let counts = self.formula(problem, &window.selection.when).maybe;
        let by = window.selection.by.iter().map(|term| self.node(problem, term)).collect();
        let origin =
            Origin::Sum(Sum { amount, measures, per: window.per, destinations, within: window.within, counts, by });
        let sum = problem.nodes.make(origin, if whole { Type::Int } else { Type::Decimal });
        let own = amount.unwrap_or_else(|| problem.nodes.constant(Value::Int(1)));
        let present = window.amount.iter().map(|term| self.is_present(problem, term)).collect::<Vec<_>>();
        let adds = problem.circuit.all(present.into_iter().chain([counts]));
        let parts = [adds, problem.less(sum, own)];
        let short = problem.circuit.all(parts);
        problem.assume(!short);
        let past =
            [(adds, problem.less(own, sum)), (!adds, !problem.below(sum, Point { at: Decimal::ZERO, past: true }))];
        let past = past.map(|(case, more)| problem.circuit.all([case, more]));
        let has_past = problem.circuit.any(past);
        problem.watch(has_past);
        problem.avoid(has_past, Distraction::History);
        sum
    }
}
