//! One tool's calls as a formula: a literal for each fact, with the laws that hold between them.
//!
//! Every clause stated here is true of every real call, so an unsatisfiable goal is a proof.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::circuit::{Circuit, Lit, Rails};
use super::facts::{Fact, Flag, Mark, Rail, Test};
use super::groups::Group;
use super::lists::Lists;
use super::nodes::{Node, Nodes, Origin};
use super::numbers::Point;
use super::work::Work;
use crate::lang::Atom;
use crate::model::{Quantity, Trust, Truth};
use crate::value::{Accessor, PatternKind, Type, Value};

/// Features that make an example harder to follow, worst first. The search avoids them where it can.
#[derive(Clone, Copy, Debug)]
pub enum Distraction {
    /// An answer that is unknown, or evidence that seldom arises.
    Oddity,
    /// A refuted value, a remembered approval or an earlier permit.
    History,
}

/// The facts of one tool's calls, and the solver that holds them.
pub struct Problem<'p> {
    /// The gates and clauses.
    pub circuit: Circuit,
    /// The symbolic values.
    pub nodes: Nodes,
    /// The steps that are left.
    pub work: Work,
    pub(super) lists: Lists<'p>,
    pub(super) meanings: HashMap<Lit, Fact>,
    /// Literals that every example must get right, whether or not the goal needs them.
    pub(super) watched: BTreeSet<Lit>,
    /// For each [`Distraction`], an assumption that rules it out.
    pub(super) plain: [Lit; 2],
    /// For each node, the constants that it is compared with, each with the SAT literal for that equality.
    pub(super) literals: HashMap<Node, Vec<(Value, Lit)>>,
    facts: HashMap<Fact, Lit>,
    bounds: HashMap<Node, BTreeMap<Point, Lit>>,
}

impl Problem<'_> {
    /// A problem with no facts yet.
    pub fn new(work: Work) -> Self {
        let mut circuit = Circuit::new(work.clone());
        Problem {
            plain: [circuit.fresh(), circuit.fresh()],
            circuit,
            nodes: Nodes::default(),
            work,
            lists: Lists::default(),
            meanings: HashMap::default(),
            watched: BTreeSet::new(),
            literals: HashMap::default(),
            facts: HashMap::default(),
            bounds: HashMap::default(),
        }
    }

    /// The literal that stands for `fact`.
    pub fn fact(&mut self, fact: Fact) -> Lit {
        if let Some(lit) = self.facts.get(&fact) {
            return *lit;
        }
        let usually = matches!(fact, Fact::Fits(_) | Fact::Mark(_, Mark::Trust(Trust::Untrusted)));
        let lit = self.circuit.fresh().apply_sign(!usually);
        self.facts.insert(fact.clone(), lit);
        self.meanings.insert(lit, fact.clone());
        self.state_laws(fact, lit);
        lit
    }

    /// States what holds of every call.
    pub fn assume(&mut self, lit: Lit) {
        self.circuit.clause([lit]);
        self.watch(lit);
    }

    /// Makes every example agree with the model about `lit`. Says whether that is new.
    pub fn watch(&mut self, lit: Lit) -> bool {
        self.watched.insert(lit)
    }

    /// Looks first for examples in which `lit` is false.
    pub fn avoid(&mut self, lit: Lit, why: Distraction) {
        let [known, fresh] = self.plain;
        self.circuit.clause([if matches!(why, Distraction::Oddity) { !known } else { !fresh }, !lit]);
    }

    /// The constant rails for a known truth value.
    pub fn known(&self, truth: Truth) -> Rails {
        Rails {
            surely: self.circuit.constant(truth == Truth::True),
            maybe: self.circuit.constant(truth != Truth::False),
        }
    }

    /// Whether `node` passes `test`.
    pub fn test(&mut self, node: Node, test: Test) -> Lit {
        match self.nodes.value(node) {
            Some(value) => self.circuit.constant(test.holds(value)),
            None => self.fact(Fact::Test(node, test)),
        }
    }

    /// Whether the number `node` is below `point`.
    pub fn below(&mut self, node: Node, point: Point) -> Lit {
        let point = if self.nodes.is_whole(node) { point.whole() } else { point };
        if self.nodes.least(node).is_some_and(|at| point <= Point { at, past: false }) {
            return self.circuit.constant(false);
        }
        self.test(node, Test::Below(point))
    }

    /// Whether the first number is smaller.
    pub fn less(&mut self, left: Node, right: Node) -> Lit {
        match [left, right].map(|node| self.nodes.value(node).and_then(Value::ordinal)) {
            [_, Some(at)] => self.below(left, Point { at, past: false }),
            [Some(at), _] => !self.below(right, Point { at, past: true }),
            _ if left == right => self.circuit.constant(false),
            _ => self.fact(Fact::Less(left, right)),
        }
    }

    /// Whether two values mean the same, as [`Value::equals`] has it.
    pub fn equal(&mut self, left: Node, right: Node) -> Rails {
        let shapes = [left, right].map(|node| self.nodes.shape(node).clone());
        let [left_value, right_value] = [left, right].map(|node| self.nodes.value(node).cloned());
        match (&shapes, left_value, right_value) {
            (_, Some(left), Some(right)) => self.known(left.equals(&right)),
            (_, Some(_), None) => self.equal(right, left),
            ([a, b], ..) if a.is_ordered() && a.compares_with(b) => {
                let apart = [self.less(left, right), self.less(right, left)];
                (!self.circuit.any(apart)).into()
            }
            ([Type::Bool, Type::Bool], ..) => {
                let [a, b] = [left, right].map(|node| self.test(node, Test::Is(Value::Bool(true), Rail::Surely)));
                let alike = [self.circuit.all([a, b]), self.circuit.all([!a, !b])];
                self.circuit.any(alike).into()
            }
            ([Type::List(_), Type::List(_)] | [Type::Record(_), Type::Record(_)], ..) => {
                self.rails(true, |rail| Fact::Equal(left.min(right), left.max(right), rail))
            }
            ([a, b], ..) if !self.nodes.may_be(left, b) && !self.nodes.may_be(right, a) => self.known(Truth::False),
            ([shape, _], _, value) => {
                let unsure = match &value {
                    Some(Value::Host(host) | Value::Site(host)) => host.address().is_some(),
                    _ => matches!(shape, Type::Path | Type::Command) || (*shape == Type::Host && left != right),
                };
                match value {
                    Some(value) => self.rails(unsure, |rail| Fact::Test(left, Test::Is(value.clone(), rail))),
                    None if left == right && !unsure => self.known(Truth::True),
                    None => self.rails(unsure, |rail| Fact::Equal(left.min(right), left.max(right), rail)),
                }
            }
        }
    }

    /// Whether one scalar, or one simple command, matches an item of `group`.
    pub fn matches(&mut self, node: Node, group: &Rc<Group>, quantity: Quantity) -> Rails {
        if let Some(value) = self.nodes.value(node) {
            return self.known(group.matches(value, quantity));
        }
        let as_url = group.kind == PatternKind::Url && self.nodes.may_be(node, &Type::Url);
        if !as_url && !group.kind.applies_to(self.nodes.shape(node)) {
            return self.known(Truth::False);
        }
        let quantity = if group.kind.applies_to(&Type::Text) { Quantity::All } else { quantity };
        self.rails(group.may_be_unknown(), |rail| Fact::Test(node, Test::Matches(Rc::clone(group), quantity, rail)))
    }

    /// Whether the trust of one scalar is at least `level`.
    pub fn trusted(&mut self, node: Node, level: Trust) -> Lit {
        if level == Trust::Refuted {
            self.circuit.constant(true)
        } else {
            self.fact(Fact::Mark(node, Mark::Trust(level)))
        }
    }

    /// Whether one scalar came through `tool`.
    pub fn came_through(&mut self, node: Node, tool: &SmolStr) -> Rails {
        self.rails(tool != Atom::DOUBTED, |rail| Fact::Mark(node, Mark::Source(tool.clone(), rail)))
    }

    fn rails(&mut self, may_be_unknown: bool, fact: impl Fn(Rail) -> Fact) -> Rails {
        let surely = self.fact(fact(Rail::Surely));
        if !may_be_unknown {
            return surely.into();
        }
        let new = !self.facts.contains_key(&fact(Rail::Maybe));
        let maybe = self.fact(fact(Rail::Maybe));
        if new {
            self.circuit.clause([!surely, maybe]);
            let unknown = self.circuit.all([maybe, !surely]);
            self.avoid(unknown, Distraction::Oddity);
        }
        Rails { surely, maybe }
    }

    fn state_laws(&mut self, fact: Fact, lit: Lit) {
        match fact {
            Fact::Test(node, Test::Below(point)) => {
                let bounds = self.bounds.entry(node).or_default();
                if let Some((_, lower)) = bounds.range(..point).next_back() {
                    self.circuit.clause([!*lower, lit]);
                }
                if let Some((_, higher)) = bounds.range(point..).next() {
                    self.circuit.clause([!lit, *higher]);
                }
                bounds.insert(point, lit);
            }
            Fact::Test(node, Test::Is(value, Rail::Surely)) => {
                self.literals.entry(node).or_default().push((value, lit))
            }
            Fact::Test(node, Test::Matches(group, Quantity::Any, rail)) => {
                let narrow = self.fact(Fact::Test(node, Test::Matches(group, Quantity::All, rail)));
                self.circuit.clause([!narrow, lit]);
            }
            Fact::Unknown(_) => self.avoid(lit, Distraction::Oddity),
            Fact::Mark(node, mark) => self.state_laws_of_mark(node, mark, lit),
            Fact::Flag(Flag::Carried(label)) => {
                let read = self.fact(Fact::Flag(Flag::Label(label)));
                self.circuit.clause([!lit, read]);
            }
            _ => {}
        }
    }

    fn state_laws_of_mark(&mut self, node: Node, mark: Mark, lit: Lit) {
        let whole =
            if let Origin::Part(whole, accessor) = self.nodes.origin(node) { Some((*whole, *accessor)) } else { None };
        match mark {
            Mark::Trust(Trust::Refuted | Trust::Untrusted) => self.avoid(!lit, Distraction::History),
            Mark::Trust(level) => {
                let lower = self.trusted(node, if level == Trust::User { Trust::Trusted } else { Trust::Untrusted });
                self.circuit.clause([!lit, lower]);
                if let Some((url, Accessor::Site)) = whole.filter(|(url, _)| *self.nodes.shape(*url) == Type::Url) {
                    // A trusted URL normally has a trusted site, unless the site was only echoed from a call's
                    // arguments. Avoid that rare case in examples.
                    let vouched = self.trusted(url, level);
                    let echoed = self.circuit.all([vouched, !lit]);
                    self.avoid(echoed, Distraction::Oddity);
                }
            }
            Mark::Source(source, _) if source == Atom::DOUBTED => {
                let (stands, vouched) = (self.trusted(node, Trust::Untrusted), self.trusted(node, Trust::Trusted));
                self.circuit.clause([stands, lit]);
                self.circuit.clause([!vouched, !lit]);
                self.avoid(lit, Distraction::History);
            }
            // No law links source and trust for `json`: its trust is per text, its source per whole value.
            Mark::Source(..) if *self.nodes.shape(node) == Type::Json => {}
            Mark::Source(tool, rail) => {
                let users = self.trusted(node, Trust::User);
                self.circuit.clause([!users, !lit]);
                if tool == Trust::Untrusted.as_str() && rail == Rail::Maybe {
                    let vouched = self.trusted(node, Trust::Trusted);
                    self.circuit.clause([vouched, lit]);
                }
            }
            Mark::Remembered(rule) => {
                self.avoid(lit, Distraction::History);
                // An empty rule name means "a person approved this value", and so its host and its site too.
                let Some((whole, accessor)) = whole.filter(|_| rule.is_empty()) else { return };
                let narrower = if accessor == Accessor::Site { self.nodes.part(whole, Accessor::Host) } else { whole };
                let approved = self.fact(Fact::Mark(narrower, Mark::Remembered(rule)));
                self.circuit.clause([!approved, lit]);
            }
        }
    }
}
