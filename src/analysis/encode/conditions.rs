//! Formulas and atoms as literals, case for case as `eval::Evaluator` reads them.

use std::rc::Rc;

use smol_str::SmolStr;

use super::terms::any_item_of;
use super::{CallEncoder, Memory};
use crate::analysis::solver::{Body, Fact, Flag, Mark, Node, Origin, Problem, Rails, Test};
use crate::lang::{Atom, Formula, Term};
use crate::model::{Labels, Quantity, Trust, Truth};
use crate::value::{Accessor, PatternKind, Type, Value};

impl<'p> CallEncoder<'p> {
    /// Whether `formula` holds.
    pub fn formula(&self, problem: &mut Problem<'p>, formula: &'p Formula) -> Rails {
        // Nested quantifiers over literal lists multiply the work, so charge for it. Past the limit nothing is solved,
        // so the value returned does not matter.
        if !problem.work.spend(1) {
            return problem.known(Truth::False);
        }
        match formula {
            Formula::Const(holds) => problem.known(Truth::from(*holds)),
            Formula::Atom(atom) => match self.program.atoms.get(*atom) {
                Some(atom) => {
                    let terms: Vec<&Term> = atom.terms().collect();
                    self.reading(problem, &terms, &|reader, problem| reader.atom(problem, atom))
                }
                None => problem.known(Truth::Unknown),
            },
            Formula::Not(inner) => !self.formula(problem, inner),
            Formula::All(parts) | Formula::Any(parts) => {
                let parts: Vec<Rails> = parts.iter().map(|part| self.formula(problem, part)).collect();
                if matches!(formula, Formula::All(_)) {
                    problem.circuit.all_rails(&parts)
                } else {
                    problem.circuit.any_rails(&parts)
                }
            }
            Formula::Exists(list, body) => self.reading(problem, &[list], &|reader, problem| {
                let outer = reader.clone();
                let body: Body = Rc::new(move |problem, item| outer.inside(item).formula(problem, body));
                reader.any_item(problem, list, &body)
            }),
        }
    }

    /// An encoder for a quantifier's body, with the quantifier's variable bound to `item`.
    pub(super) fn inside(&self, item: Node) -> CallEncoder<'p> {
        let mut inner = self.clone();
        inner.bound.push(item);
        inner
    }

    /// The answer to a question about `terms`, which is unknown if any of them is.
    fn reading(
        &self,
        problem: &mut Problem<'p>,
        terms: &[&'p Term],
        ask: &dyn Fn(&CallEncoder<'p>, &mut Problem<'p>) -> Rails,
    ) -> Rails {
        let answer = self.with_rows(problem, terms, ask);
        let unknown: Vec<_> = terms.iter().map(|term| self.is_unknown(problem, term)).collect();
        let unknown = problem.circuit.any(unknown);
        Rails {
            surely: problem.circuit.all([answer.surely, !unknown]),
            maybe: problem.circuit.any([answer.maybe, unknown]),
        }
    }

    fn atom(&self, problem: &mut Problem<'p>, atom: &'p Atom) -> Rails {
        match atom {
            Atom::Present(term) => self.is_present(problem, term).into(),
            Atom::Equal(left, right) => {
                let [left, right] = [left, right].map(|term| self.node(problem, term));
                equal(problem, left, right)
            }
            Atom::Less(left, right) => {
                let [left, right] = [left, right].map(|term| self.node(problem, term));
                let numbers = problem.nodes.is_number(left) && problem.nodes.is_number(right);
                if numbers { problem.less(left, right).into() } else { problem.known(Truth::Unknown) }
            }
            Atom::Member(value, list) => {
                let value = self.node(problem, value);
                self.any_item(
                    problem,
                    list,
                    &(Rc::new(move |problem: &mut Problem<'p>, item| equal(problem, value, item)) as Body),
                )
            }
            Atom::Matches { term, pattern, quantity } => {
                let body = self.matching(*pattern, *quantity);
                if matches!(term, Term::Controls | Term::Destinations | Term::Links) {
                    return over(*quantity, body, |body| self.any_item(problem, term, body));
                }
                let node = self.node(problem, term);
                let found = body(problem, node);
                self.if_present(problem, term, found)
            }
            Atom::Contains(term, pattern) => {
                let groups = self.groups.of(self.side, *pattern);
                let body: Body = Rc::new(move |problem, leaf| {
                    let found: Vec<_> =
                        groups.iter().map(|group| problem.test(leaf, Test::Contains(Rc::clone(group)))).collect();
                    problem.circuit.any(found).into()
                });
                self.any_leaf(problem, term, &body)
            }
            Atom::Trust(_, Trust::Untrusted) if !self.findings => problem.known(Truth::True),
            Atom::Trust(term, level) => !self.any_leaf(
                problem,
                term,
                &(Rc::new(|problem: &mut Problem<'p>, leaf| (!problem.trusted(leaf, *level)).into()) as Body),
            ),
            Atom::ConversationTrusted => (!problem.fact(Fact::Flag(Flag::Tainted))).into(),
            Atom::Label(labels) => self.any_label(problem, *labels, Flag::Label),
            Atom::Carried(labels) => self.any_label(problem, *labels, Flag::Carried),
            Atom::Source(_, tools) if !self.findings && *tools == [Atom::DOUBTED] => problem.known(Truth::False),
            Atom::Source(term, tools) => {
                let body: Body = Rc::new(move |problem, leaf| {
                    let found: Vec<Rails> = tools.iter().map(|tool| problem.came_through(leaf, tool)).collect();
                    problem.circuit.any_rails(&found)
                });
                self.any_leaf(problem, term, &body)
            }
            // Ignore the `up to` amount: the mark covers it too, and `diff` compares `up to` separately.
            Atom::Remembered(rule, term, _) => {
                let rule = match (self.memory, self.program.rules.get(*rule)) {
                    (Memory::Empty, _) | (_, None) => return problem.known(Truth::False),
                    (Memory::ByValue, _) => SmolStr::default(),
                    (Memory::ByRule, Some(rule)) => rule.name.clone(),
                };
                let value = self.node(problem, term);
                problem.fact(Fact::Mark(value, Mark::Remembered(rule))).into()
            }
        }
    }

    fn any_label(&self, problem: &mut Problem, labels: Labels, flag: fn(SmolStr) -> Flag) -> Rails {
        let held: Vec<_> =
            self.program.label_names(labels).into_iter().map(|label| problem.fact(Fact::Flag(flag(label)))).collect();
        problem.circuit.any(held).into()
    }

    /// Whether a value matches a pattern: a list item by item, and a command part by part.
    fn matching(&self, pattern: usize, quantity: Quantity) -> Body<'p> {
        let reader = self.clone();
        Rc::new(move |problem, node| {
            let of_commands =
                reader.program.patterns.get(pattern).is_some_and(|named| named.pattern.kind() == PatternKind::Command);
            let list = match problem.nodes.shape(node) {
                Type::List(_) => node,
                Type::Command if of_commands && !is_one_command(problem, node) => {
                    problem.nodes.part(node, Accessor::Parts)
                }
                _ => {
                    let groups = reader.groups.of(reader.side, pattern);
                    let found: Vec<Rails> = groups.iter().map(|group| problem.matches(node, group, quantity)).collect();
                    return problem.circuit.any_rails(&found);
                }
            };
            over(quantity, reader.matching(pattern, quantity), |body| any_item_of(problem, list, body))
        })
    }
}

fn is_one_command(problem: &Problem, node: Node) -> bool {
    let alone = |value: &Value| matches!(value, Value::Command(command) if command.simple_commands().len() == 1);
    problem.nodes.is_simple_command(node) || problem.nodes.value(node).is_some_and(alone)
}

/// Whether any item satisfies `body`, or all do, given a way to ask whether any does.
fn over<'p>(quantity: Quantity, body: Body<'p>, any: impl FnOnce(&Body<'p>) -> Rails) -> Rails {
    match quantity {
        Quantity::Any => any(&body),
        Quantity::All => !any(&(Rc::new(move |problem: &mut Problem<'p>, item| !body(problem, item)) as Body)),
    }
}

/// Like [`Problem::equal`], which ignores a list's items, but exact against a literal list of at most one item.
fn equal<'p>(problem: &mut Problem<'p>, left: Node, right: Node) -> Rails {
    let short = |node: Node| match problem.nodes.origin(node) {
        Origin::Const(Value::List(items)) if items.len() <= 1 => Some(items.clone()),
        _ => None,
    };
    let pairs = [(left, short(right)), (right, short(left))];
    let Some((list, Some(items))) =
        pairs.into_iter().find(|(list, items)| items.is_some() && problem.has_own_items(*list))
    else {
        return problem.equal(left, right);
    };
    let too_long = problem.reaches(list, items.len());
    let mut parts = vec![Rails::from(!too_long)];
    for item in items {
        let wanted = problem.nodes.constant(item);
        parts.push(any_item_of(
            problem,
            list,
            &(Rc::new(move |problem: &mut Problem<'p>, item| equal(problem, item, wanted)) as Body),
        ));
    }
    problem.circuit.all_rails(&parts)
}
