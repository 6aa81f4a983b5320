//! The value of each condition, for one call.

use crate::engine::CallContext;
use crate::eval::{Bound, Call, Evaluator, Evidence};
use crate::lang::{Atom, Formula, Rule, Term, spell_name};
use crate::model::Truth;
use crate::value::{Record, Type};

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
pub fn explain<'a>(case: &CallContext<'a>) -> Vec<(&'a Rule, Vec<Part>)> {
    let rules = case
        .call
        .tool
        .rules
        .iter()
        .filter_map(|compiled| Some((case.call.program.rules.get(compiled.rule)?, compiled)));
    let explained = rules.map(|(rule, compiled)| {
        case.with_evaluator(|evaluator| {
            let mut walk = Walk { case, evaluator, parts: Vec::new(), variables: Vec::new() };
            walk.formula(&compiled.when, 0, None);
            (rule, walk.parts)
        })
    });
    explained.collect()
}

struct Walk<'a, E> {
    case: &'a CallContext<'a>,
    evaluator: &'a Evaluator<'a, 'a, E>,
    parts: Vec<Part>,
    /// The name and, if it is declared, the type of each bound item.
    variables: Vec<(String, Option<&'a Type>)>,
}

impl<'a, E: Evidence> Walk<'a, E> {
    fn formula(&mut self, formula: &Formula, depth: usize, bound: Option<&Bound>) {
        let evaluator = self.evaluator;
        let (text, inner) = match formula {
            Formula::Const(holds) => {
                (if *holds { "always, for this tool" } else { "never, for this tool" }.to_owned(), &[][..])
            }
            Formula::Atom(atom) => (
                self.case.call.program.atoms.get(*atom).map(|atom| self.atom(atom, bound)).unwrap_or_default(),
                &[][..],
            ),
            Formula::Not(inner) => ("not".to_owned(), std::slice::from_ref(&**inner)),
            Formula::All(parts) => ("all of".to_owned(), parts.as_slice()),
            Formula::Any(parts) => ("any of".to_owned(), parts.as_slice()),
            Formula::Exists(list, _) => (format!("any {} in {}", self.variable(list), self.term(list).0), &[][..]),
        };
        self.parts.push(Part { depth, truth: evaluator.truth(formula, bound), text });
        inner.iter().for_each(|part| self.formula(part, depth + 1, bound));
        if let Formula::Exists(list, body) = formula {
            let item =
                self.term(list).1.and_then(|list| if let Type::List(item) = list { Some(&**item) } else { None });
            self.variables.push((self.variable(list), item));
            for item in evaluator.items(list, bound).iter().take(MAX_ITEMS) {
                self.formula(body, depth + 1, Some(&Bound::new(item, bound)));
            }
            self.variables.pop();
        }
    }

    fn variable(&self, list: &Term) -> String {
        let letter = match list {
            Term::Destinations => 'd',
            Term::Controls => 'c',
            Term::Links => 'l',
            _ => 'x',
        };
        format!("{letter}{}", "'".repeat(self.variables.len()))
    }

    fn atom(&self, atom: &Atom, bound: Option<&Bound>) -> String {
        let program = self.case.call.program;
        let mut read = Vec::new();
        let mut term = |term: &Term| {
            let (name, value) = (self.term(term).0, self.evaluator.value(term, bound));
            match atom {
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

    /// How a policy would write `term`, and its declared type.
    fn term(&self, term: &Term) -> (String, Option<&'a Type>) {
        let Call { program, tool, .. } = self.case.call;
        let field = |of: &str, record: Option<&'a Record>, index: &usize| match record
            .and_then(|record| record.fields.get(*index))
        {
            Some(field) => (format!("{of}.{}", spell_name(&field.name)), Some(&field.ty)),
            None => (format!("{of}.{index}"), None),
        };
        let text = match term {
            Term::Arg(index) => return field("args", Some(&tool.args), index),
            Term::Resource(index) => return field("resource", tool.resource.as_deref(), index),
            Term::Scope(index) => return field("scope", Some(&program.scope), index),
            Term::Var(depth) => return self.variables.get(*depth).cloned().unwrap_or_default(),
            Term::Field(whole, index) => {
                let (name, ty) = self.term(whole);
                return field(&name, if let Some(Type::Record(record)) = ty { Some(record) } else { None }, index);
            }
            Term::Const(value) => value.to_json().to_string(),
            Term::PrincipalId => "principal.id".to_owned(),
            Term::Tenant => "principal.tenant".to_owned(),
            Term::Roles => "principal.roles".to_owned(),
            Term::Controls => "controls".to_owned(),
            Term::Destinations => "destinations".to_owned(),
            Term::Links => "links".to_owned(),
            Term::Part(whole, accessor) => format!("{}.{}", self.term(whole).0, accessor.name()),
            Term::List(items) => {
                format!("[{}]", items.iter().map(|item| self.term(item).0).collect::<Vec<_>>().join(", "))
            }
            Term::Window(index) => match tool.windows.get(*index).and_then(|window| window.amount.as_ref()) {
                Some(amount) => format!("total({})", self.term(amount).0),
                None => "count".to_owned(),
            },
        };
        (text, None)
    }
}
