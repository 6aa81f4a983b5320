//! Looks for a call that meets a goal, or shows that there is none.
//!
//! The SAT solver proposes a model. The facts that the goal needs are read off it and made concrete. Where they cannot
//! be, either a law rules the model out, or it is set aside, and then the search can no longer end in a proof.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashSet;

use super::circuit::Lit;
use super::concrete::{self, Obstacle};
use super::facts::{Fact, Stated, Test};
use super::nodes::{Node, Origin};
use super::problem::Problem;

use super::world::World;
use crate::value::{Accessor, Type};

/// How many models one search may set aside.
const MAX_SET_ASIDE: usize = 48;
/// How many spellings of one model are offered.
const SPELLINGS: usize = 3;
/// How many witnesses one example may need.
const MAX_WITNESSES: usize = 256;

/// How a search ends.
#[derive(Debug)]
pub enum Outcome<T> {
    /// No call meets the goal.
    Impossible,
    /// This one does.
    Found(T),
    /// Neither could be shown.
    Unknown(Doubt),
}

/// Why a question has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The limit of so many steps was reached.
    Work(u64),
    /// An example would need too many list items.
    Witnesses,
    /// No value was found for this part of the call, and no proof that there is none.
    NoValue(String),
    /// Candidates were found, and none held up.
    Unconfirmed,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::Work(steps) => write!(f, "the work limit of {steps} steps is reached; `--steps` raises it"),
            Doubt::Witnesses => write!(f, "an example would need more than {MAX_WITNESSES} different list items"),
            Doubt::NoValue(name) => {
                write!(
                    f,
                    "no value of `{name}` was found that meets its conditions together, and no proof that none does"
                )
            }
            Doubt::Unconfirmed => {
                f.write_str("the rules alone do not settle it, and no call that was tried bears it out")
            }
        }
    }
}

/// The facts that make the goal true, and how many items each list has for them.
pub(super) struct Needs {
    pub(super) facts: Vec<Stated>,
    pub(super) items: BTreeMap<Node, usize>,
}

/// A case split: the next item of `list` is a witness of `quantifier`.
struct Pin {
    list: Node,
    quantifier: Lit,
    instance: Lit,
    /// The alternatives: for each earlier item, the literal that says that it is the witness.
    earlier: Vec<Lit>,
}

impl Problem<'_> {
    /// Offers `accept` calls that meet `goal`, until it takes one.
    pub fn search<T>(&mut self, goal: Lit, accept: impl FnMut(World) -> Option<T>) -> Outcome<T> {
        self.search_within(goal, MAX_SET_ASIDE, accept)
    }

    /// Whether it is proved that no call meets `goal`.
    pub fn is_impossible(&mut self, goal: Lit) -> bool {
        matches!(self.search_within(goal, 0, |_| Some(())), Outcome::Impossible)
    }

    fn search_within<T>(&mut self, goal: Lit, patience: usize, accept: impl FnMut(World) -> Option<T>) -> Outcome<T> {
        if self.work.is_spent() {
            return Outcome::Unknown(Doubt::Work(self.work.limit));
        }
        if goal == self.circuit.constant(false) {
            return Outcome::Impossible;
        }
        // What holds only for this search is guarded by a literal, which is then switched off.
        let active = self.circuit.fresh();
        self.circuit.clause([!active, goal]);
        let outcome =
            self.refine(goal, active, patience, accept).unwrap_or(Outcome::Unknown(Doubt::Work(self.work.limit)));
        self.circuit.clause([!active]);
        outcome
    }

    fn refine<T>(
        &mut self,
        goal: Lit,
        active: Lit,
        mut patience: usize,
        mut accept: impl FnMut(World) -> Option<T>,
    ) -> Option<Outcome<T>> {
        let mut pins: Vec<Pin> = Vec::new();
        let mut doubt = None;
        loop {
            if !self.solve_plainly([active].into_iter().chain(pins.iter().map(|pin| pin.instance)).collect())? {
                let Some(pin) = pins.pop() else { return Some(doubt.map_or(Outcome::Impossible, Outcome::Unknown)) };
                // Lists are unordered, so if this position cannot hold a witness, only an earlier one can.
                let case = pins.iter().map(|pin| !pin.instance).chain([!active, !pin.quantifier]);
                self.circuit.clause(case.chain(pin.earlier));
                continue;
            }
            let needs = match self.needs(goal, &pins) {
                Ok(needs) => needs,
                Err(_) if pins.len() == MAX_WITNESSES => return Some(Outcome::Unknown(Doubt::Witnesses)),
                Err(wanted) => {
                    let pin = self.pin(wanted, &pins)?;
                    pins.push(pin);
                    continue;
                }
            };
            let mut obstacle =
                Obstacle::Stuck(needs.facts.iter().map(|stated| stated.lit).collect(), Doubt::Unconfirmed);
            for spelling in 0..SPELLINGS {
                match concrete::realise(self, &needs, spelling).map(&mut accept) {
                    Ok(Some(found)) => return Some(Outcome::Found(found)),
                    Ok(None) => {}
                    Err(_) if spelling > 0 => break,
                    Err(met) => {
                        obstacle = met;
                        break;
                    }
                }
            }
            if let Obstacle::Stuck(lits, why) = obstacle {
                // Failing to build a value is far slower than having one rejected, so it uses up more patience.
                let cost = if why == Doubt::Unconfirmed { 1 } else { 3 };
                let why = doubt.get_or_insert(why);
                if patience == 0 {
                    return (!self.work.is_spent()).then(|| Outcome::Unknown(why.clone()));
                }
                patience = patience.saturating_sub(cost);
                self.circuit.clause(lits.into_iter().map(|lit| !lit).chain([!active]));
            }
        }
    }

    /// Solves, preferring a model that has no [`super::Distraction`].
    fn solve_plainly(&mut self, mut assumptions: Vec<Lit>) -> Option<bool> {
        let [known, fresh] = self.plain;
        let stated = assumptions.len();
        for (attempt, wishes) in [&[known, fresh][..], &[], &[known], &[fresh], &[]].into_iter().enumerate() {
            assumptions.truncate(stated);
            assumptions.extend(wishes);
            // Attempt 1 has no preferences: it only checks that a model exists, to skip the rest if none does.
            match (self.circuit.solve(&assumptions)?, attempt) {
                (false, 1) => break,
                (true, 1) | (false, _) => {}
                (true, _) => return Some(true),
            }
        }
        Some(false)
    }

    fn pin(&mut self, wanted: Wanted, pins: &[Pin]) -> Option<Pin> {
        let quantifier = match wanted {
            Wanted::Witness(quantifier) => quantifier,
            Wanted::Item(list) => self.has_item(list),
        };
        let list = self.lists.quantifiers.get(&quantifier)?.list;
        let position = pins.iter().filter(|pin| pin.list == list).count();
        self.extend(list, position);
        let (instance, earlier) = self.lists.quantifiers.get(&quantifier)?.instances.get(..=position)?.split_last()?;
        Some(Pin { list, quantifier, instance: *instance, earlier: earlier.to_vec() })
    }

    /// Walks down from the goal, taking at each gate only the inputs that decide it.
    fn needs(&mut self, goal: Lit, pins: &[Pin]) -> Result<Needs, Wanted> {
        let mut items = BTreeMap::new();
        pins.iter().for_each(|pin| *items.entry(pin.list).or_default() += 1);
        let mut open: Vec<Lit> = self.watched.iter().map(|lit| lit.apply_sign(self.circuit.holds(*lit))).collect();
        open.extend(items.iter().map(|(list, count)| self.reaches(*list, count - 1)).collect::<Vec<_>>());
        open.push(goal);
        let (mut seen, mut facts, mut negated) = (HashSet::default(), Vec::new(), Vec::new());
        while let Some(lit) = open.pop() {
            if !seen.insert(lit) {
                continue;
            }
            let holds = |lit: &Lit| self.circuit.holds(*lit);
            let instances = |lit| {
                let quantifier = self.lists.quantifiers.get(&lit)?;
                Some(quantifier.instances.iter().copied().take(items.get(&quantifier.list).copied().unwrap_or(0)))
            };
            if let Some(inputs) = self.circuit.inputs(lit) {
                open.extend(inputs);
            } else if let Some(inputs) = self.circuit.inputs(!lit) {
                let causes = inputs.iter().map(|input| !*input).filter(holds);
                open.extend(causes.min_by_key(|cause| !seen.contains(cause)));
            } else if let Some(mut instances) = instances(lit) {
                open.push(instances.find(holds).ok_or(Wanted::Witness(lit))?);
            } else if let Some(instances) = instances(!lit) {
                negated.extend(self.lists.quantifiers.get(&!lit).map(|quantifier| quantifier.list));
                open.extend(instances.map(|instance| !instance));
            } else if let Some((fact, holds)) = self.meaning(lit) {
                facts.push(Stated { fact: fact.clone(), holds, lit });
            }
        }
        self.work.spend(seen.len());
        let never_empty =
            |list: &Node| matches!(self.nodes.origin(*list), Origin::Part(_, Accessor::Parts | Accessor::Kinds));
        let unmade = negated.into_iter().find(|list| never_empty(list) && !items.contains_key(list));
        match unmade.or_else(|| self.list_without_item(&facts, &items)) {
            Some(list) => Err(Wanted::Item(list)),
            None => Ok(Needs { facts, items }),
        }
    }

    fn meaning(&self, lit: Lit) -> Option<(&Fact, bool)> {
        let stated = self.meanings.get(&lit).map(|fact| (fact, true));
        stated.or_else(|| self.meanings.get(&!lit).map(|fact| (fact, false)))
    }

    /// A list whose length says that it has items, though none is made. One item is enough, since it can be repeated.
    fn list_without_item(&self, facts: &[Stated], items: &BTreeMap<Node, usize>) -> Option<Node> {
        facts.iter().find_map(|stated| {
            let (Fact::Test(length, Test::Below(_)), false) = (&stated.fact, stated.holds) else { return None };
            let Origin::Part(list, Accessor::Length) = self.nodes.origin(*length) else { return None };
            (self.has_own_items(*list) && !items.contains_key(list)).then_some(*list)
        })
    }

    /// Whether `node` is a list with symbolic items of its own, rather than a literal or a view of other lists.
    pub fn has_own_items(&self, node: Node) -> bool {
        matches!(self.nodes.shape(node), Type::List(_))
            && match self.nodes.origin(node) {
                Origin::Part(whole, accessor) => *accessor == Accessor::Parts || *self.nodes.shape(*whole) == Type::Sql,
                origin => !matches!(origin, Origin::Const(_) | Origin::Tuple(_) | Origin::Gathered(..)),
            }
    }
}

/// What a model lacks before it can be made concrete.
enum Wanted {
    /// An item that makes this quantifier true.
    Witness(Lit),
    /// Any item of this list.
    Item(Node),
}
