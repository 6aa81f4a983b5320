//! The value of each condition, for one call.

use crate::engine::CallContext;
use crate::eval::{Bound, Evaluator, Evidence};
use crate::lang::{Atom, Formula, Rule, Speller, Term};
use crate::model::Truth;

/// A quantifier shows this many items at most.
const MAX_ITEMS: usize = 20;

/// One part of a condition, as compiled: `a > b` reads `b < a`, and `all` reads `not any not`.
#[derive(Clone, Debug)]
pub struct Part {
    /// How deep it lies.
    pub depth: usize,
    /// Its value.
    pub truth: Truth,
    /// What it asks, and the values that it read.
    pub text: String,
}

/// Each of the tool's rules, with the parts of its condition from the top down.
pub fn explain<'a>(ctx: &CallContext<'a, '_>) -> Vec<(&'a Rule, Vec<Part>)> {
    let rules = ctx
        .call
        .tool
        .rules
        .iter()
        .chain(&ctx.call.tool.shadow_rules)
        .filter_map(|compiled| Some((ctx.call.program.rules.get(compiled.rule)?, compiled)));
    let explained = rules.map(|(rule, compiled)| {
        ctx.with_evaluator(|evaluator| {
            let mut walk =
                Walk { ctx, evaluator, parts: Vec::new(), speller: Speller::new(ctx.call.program, ctx.call.tool) };
            walk.formula(&compiled.when, 0, None);
            (rule, walk.parts)
        })
    });
    explained.collect()
}

struct Walk<'a, E> {
    ctx: &'a CallContext<'a, 'a>,
    evaluator: &'a Evaluator<'a, 'a, E>,
    parts: Vec<Part>,
    speller: Speller<'a>,
}

impl<'a, E: Evidence> Walk<'a, E> {
    fn formula(&mut self, formula: &Formula, depth: usize, bound: Option<&Bound>) {
        let evaluator = self.evaluator;
        let (text, inner) = match formula {
            Formula::Const(holds) => {
                (if *holds { "always, for this tool" } else { "never, for this tool" }.to_owned(), &[][..])
            }
            Formula::Atom(atom) => {
                (self.ctx.call.program.atoms.get(*atom).map(|atom| self.atom(atom, bound)).unwrap_or_default(), &[][..])
            }
            Formula::Not(inner) => ("not".to_owned(), std::slice::from_ref(&**inner)),
            Formula::All(parts) => ("all of".to_owned(), parts.as_slice()),
            Formula::Any(parts) => ("any of".to_owned(), parts.as_slice()),
            Formula::Exists(list, _) => {
                (format!("any {} in {}", self.speller.inside(list).0, self.speller.term(list)), &[][..])
            }
        };
        self.parts.push(Part { depth, truth: evaluator.truth(formula, bound), text });
        inner.iter().for_each(|part| self.formula(part, depth + 1, bound));
        match formula {
            Formula::Exists(list, body) => self.items(list, body, depth + 1, bound),
            Formula::Atom(atom) => {
                let terms = self.ctx.call.program.atoms.get(*atom).into_iter().flat_map(Atom::terms);
                terms.for_each(|term| self.folds(term, depth + 1, bound));
            }
            _ => {}
        }
    }

    fn items(&mut self, list: &Term, body: &Formula, depth: usize, bound: Option<&Bound>) {
        let (_, inside) = self.speller.inside(list);
        let outside = std::mem::replace(&mut self.speller, inside);
        for item in self.evaluator.items(list, bound).iter().take(MAX_ITEMS) {
            self.formula(body, depth, Some(&Bound::new(item, bound)));
        }
        self.speller = outside;
    }

    /// Which items each count or sum in `term` takes.
    fn folds(&mut self, term: &Term, depth: usize, bound: Option<&Bound>) {
        match term {
            Term::Fold(fold) if fold.when != Formula::Const(true) => self.items(&fold.list, &fold.when, depth, bound),
            _ => term.operands().iter().for_each(|operand| self.folds(operand, depth, bound)),
        }
    }

    fn atom(&self, atom: &Atom, bound: Option<&Bound>) -> String {
        let program = self.ctx.call.program;
        let mut read = Vec::new();
        let mut term = |term: &Term| {
            let (name, value) = (self.speller.term(term), self.evaluator.value(term, bound));
            match atom {
                _ if self.evaluator.known(term, bound).is_none() => read.push(format!("{name} is not known")),
                Atom::Trust(..) => read.push(format!("{name} is {value}, {}", self.evaluator.trust(&value))),
                _ if matches!(term, Term::Const(_)) => {}
                _ => read.push(format!("{name} is {value}")),
            }
            name
        };
        let pattern = |index: &usize| match program.patterns.get(*index) {
            Some(named) if named.name.is_empty() => format!("{:?}", named.pattern.items()),
            named => named.map(|named| named.name.to_string()).unwrap_or_default(),
        };
        let question = match atom {
            Atom::Present(value) => format!("has {}", term(value)),
            Atom::Equal(left, right) => format!("{} == {}", term(left), term(right)),
            Atom::Less(left, right) => format!("{} < {}", term(left), term(right)),
            Atom::Member(item, list) => format!("{} in {}", term(item), term(list)),
            Atom::Matches { term: value, pattern: index, .. } => format!("{} matches {}", term(value), pattern(index)),
            Atom::Contains(value, index) => format!("{} contains {}", term(value), pattern(index)),
            Atom::Trust(value, level) => format!("trust({}) >= {level}", term(value)),
            Atom::ConversationTrusted => "conversation.trust == trusted".to_owned(),
            Atom::Label(labels) => format!("{} in conversation.labels", program.label_names(*labels).join(" or ")),
            Atom::Carried(labels) => format!("{} in carried", program.label_names(*labels).join(" or ")),
            Atom::Source(value, tools) => format!("{} in sources({})", tools.join(" or "), term(value)),
            Atom::Remembered(_, value, None) => format!("{} is remembered", term(value)),
            Atom::Remembered(_, value, Some(amount)) => format!("{} is remembered up to {}", term(value), term(amount)),
        };
        if read.is_empty() { question } else { format!("{question}  ({})", read.join("; ")) }
    }
}
