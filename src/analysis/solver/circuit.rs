//! A Boolean circuit over the SAT solver. Equal gates are built once, so what two policies share cancels out.

use std::rc::Rc;

pub use batsat::Lit;
use batsat::{Callbacks, ClauseKind, Solver, SolverInterface, SolverOpts, lbool};
use foldhash::HashMap;

use super::work::Work;

/// What a variable costs in steps: enough that the limit on steps is also one on memory.
const VARIABLE_STEPS: usize = 50;
/// What a conflict costs in steps.
const CONFLICT_STEPS: usize = 200;

/// A three-valued truth as two literals. `surely` implies `maybe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rails {
    /// It is true.
    pub surely: Lit,
    /// It is true or unknown.
    pub maybe: Lit,
}

impl From<Lit> for Rails {
    fn from(lit: Lit) -> Rails {
        Rails { surely: lit, maybe: lit }
    }
}

impl std::ops::Not for Rails {
    type Output = Rails;
    fn not(self) -> Rails {
        Rails { surely: !self.maybe, maybe: !self.surely }
    }
}

/// Gates and clauses, and the last model found.
pub struct Circuit {
    solver: Solver<Meter>,
    work: Work,
    truth: Lit,
    gates: HashMap<Rc<[Lit]>, Lit>,
    inputs: HashMap<Lit, Rc<[Lit]>>,
}

impl Circuit {
    /// An empty circuit.
    pub fn new(work: Work) -> Circuit {
        // Use basic conflict minimisation: the deep mode re-walks long chains of bounds for each literal of a conflict.
        let options = SolverOpts { ccmin_mode: 1, ..SolverOpts::default() };
        let mut solver = Solver::new(options, Meter { work: work.clone(), variables: 0 });
        let truth = Lit::new(solver.new_var_default(), true);
        solver.add_clause_reuse(&mut vec![truth]);
        Circuit { solver, work, truth, gates: HashMap::default(), inputs: HashMap::default() }
    }

    /// The literal that always has this value.
    pub fn constant(&self, value: bool) -> Lit {
        self.truth.apply_sign(value)
    }

    /// A new variable, which the solver first tries as false.
    pub fn fresh(&mut self) -> Lit {
        self.work.spend(VARIABLE_STEPS);
        Lit::new(self.solver.new_var(lbool::FALSE, true), true)
    }

    /// The conjunction.
    pub fn all(&mut self, lits: impl IntoIterator<Item = Lit>) -> Lit {
        let mut lits: Vec<Lit> = lits.into_iter().filter(|lit| *lit != self.truth).collect();
        self.work.spend(lits.len() + 1);
        lits.sort_unstable();
        lits.dedup();
        if lits.contains(&!self.truth) || lits.windows(2).any(|pair| matches!(pair, [a, b] if *a == !*b)) {
            return !self.truth;
        }
        match lits.as_slice() {
            [] => self.truth,
            [only] => *only,
            many => self.gates.get(many).copied().unwrap_or_else(|| self.gate(many.into())),
        }
    }

    /// The disjunction.
    pub fn any(&mut self, lits: impl IntoIterator<Item = Lit>) -> Lit {
        !self.all(lits.into_iter().map(|lit| !lit))
    }

    /// Kleene's `and`.
    pub fn all_rails(&mut self, parts: &[Rails]) -> Rails {
        Rails {
            surely: self.all(parts.iter().map(|part| part.surely)),
            maybe: self.all(parts.iter().map(|part| part.maybe)),
        }
    }

    /// Kleene's `or`.
    pub fn any_rails(&mut self, parts: &[Rails]) -> Rails {
        Rails {
            surely: self.any(parts.iter().map(|part| part.surely)),
            maybe: self.any(parts.iter().map(|part| part.maybe)),
        }
    }

    /// States that one of `lits` holds, for good.
    pub fn clause(&mut self, lits: impl IntoIterator<Item = Lit>) {
        let mut lits: Vec<Lit> = lits.into_iter().collect();
        self.work.spend(4 * lits.len());
        self.solver.add_clause_reuse(&mut lits);
    }

    /// Whether `assumptions` can hold together; `None` once the work is spent.
    pub fn solve(&mut self, assumptions: &[Lit]) -> Option<bool> {
        let variables = self.solver.num_vars() as usize;
        self.solver.cb_mut().variables = variables;
        if !self.work.spend(variables) {
            return None;
        }
        let answer = self.solver.solve_limited(assumptions);
        (answer != lbool::UNDEF).then(|| answer == lbool::TRUE)
    }

    /// The value of `lit` in the last model.
    pub fn holds(&self, lit: Lit) -> bool {
        self.solver.value_lit(lit) == lbool::TRUE
    }

    /// What `lit` is the conjunction of, if it is a gate.
    pub fn inputs(&self, lit: Lit) -> Option<&[Lit]> {
        self.inputs.get(&lit).map(|inputs| &**inputs)
    }

    fn gate(&mut self, inputs: Rc<[Lit]>) -> Lit {
        self.work.spend(VARIABLE_STEPS);
        let gate = Lit::new(self.solver.new_var_default(), true);
        for input in inputs.iter() {
            self.clause([!gate, *input]);
        }
        self.clause(inputs.iter().map(|input| !*input).chain([gate]));
        self.gates.insert(Rc::clone(&inputs), gate);
        self.inputs.insert(gate, inputs);
        gate
    }
}

/// Counts the solver's work. Propagation is not reported, so a conflict is charged a share of all variables.
struct Meter {
    work: Work,
    variables: usize,
}

impl Callbacks for Meter {
    fn on_new_clause(&mut self, clause: &[Lit], _: ClauseKind) {
        self.work.spend(CONFLICT_STEPS + clause.len() + self.variables / 4);
    }

    fn stop(&self) -> bool {
        !self.work.spend(1)
    }
}
