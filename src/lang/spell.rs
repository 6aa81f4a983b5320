//! Writes a compiled term as a policy would.

use std::sync::Arc;

use super::{Computed, Fold, Operation, Program, Term, Tool, spell_name};
use crate::value::{Record, Type, Value};

/// Spells the terms of one tool's rules.
pub struct Speller<'p> {
    program: &'p Program,
    tool: &'p Tool,
    /// The name and, if it is declared, the type of each bound item.
    variables: Vec<(String, Option<Type>)>,
}

impl<'p> Speller<'p> {
    /// With no item bound.
    pub fn new(program: &'p Program, tool: &'p Tool) -> Speller<'p> {
        Speller { program, tool, variables: Vec::new() }
    }

    /// The name for an item of `list`, and a speller for what reads that item.
    pub fn inside(&self, list: &Term) -> (String, Speller<'p>) {
        let letter = match list {
            Term::Destinations => 'd',
            Term::Controls => 'c',
            Term::Links => 'l',
            _ => 'x',
        };
        let name = format!("{letter}{}", "'".repeat(self.variables.len()));
        let item = if let (_, Some(Type::List(item))) = self.typed(list) { Some(*item) } else { None };
        let variables = self.variables.iter().cloned().chain([(name.clone(), item)]).collect();
        (name, Speller { variables, ..*self })
    }

    /// How a policy would write `term`.
    pub fn term(&self, term: &Term) -> String {
        self.typed(term).0
    }

    fn typed(&self, term: &Term) -> (String, Option<Type>) {
        let (program, tool) = (self.program, self.tool);
        let field =
            |of: &str, record: Option<&Record>, index: &usize| match record.and_then(|one| one.fields.get(*index)) {
                Some(field) => (format!("{of}.{}", spell_name(&field.name)), Some(field.ty.clone())),
                None => (format!("{of}.{index}"), None),
            };
        let keyed =
            |keyed| program.keyed(keyed).map(|(name, record)| (name.to_string(), Type::Record(Arc::clone(record))));
        let text = match term {
            Term::Arg(index) => return field("args", Some(&tool.args), index),
            Term::Resource(index) => return field("resource", tool.resource.as_deref(), index),
            Term::Scope(index) => return field("scope", Some(&program.scope), index),
            Term::Attribute(index) => return field("principal", Some(&program.attributes), index),
            Term::Var(depth) => return self.variables.get(*depth).cloned().unwrap_or_default(),
            Term::Field(whole, index) => {
                let (name, ty) = self.typed(whole);
                return field(&name, if let Some(Type::Record(record)) = &ty { Some(record) } else { None }, index);
            }
            Term::Row(source, key) => {
                return keyed(*source)
                    .map(|(name, ty)| (format!("{name}[{}]", self.term(key)), Some(ty)))
                    .unwrap_or_default();
            }
            Term::Rows(source) => {
                return keyed(*source).map(|(name, ty)| (name, Some(Type::List(Box::new(ty))))).unwrap_or_default();
            }
            Term::Const(duration @ Value::Duration(_)) => duration.to_string(),
            Term::Const(value) => value.to_json().to_string(),
            Term::PrincipalId => "principal.id".to_owned(),
            Term::Tenant => "principal.tenant".to_owned(),
            Term::Roles => "principal.roles".to_owned(),
            Term::Controls => "controls".to_owned(),
            Term::Destinations => "destinations".to_owned(),
            Term::Links => "links".to_owned(),
            Term::Now => "now".to_owned(),
            Term::Part(whole, accessor) => format!("{}.{}", self.term(whole), accessor.name()),
            Term::Calendar(time, part, zone) => format!("{}({}, \"{}\")", part.name(), self.term(time), zone.name()),
            Term::List(items) => {
                format!("[{}]", items.iter().map(|item| self.term(item)).collect::<Vec<_>>().join(", "))
            }
            Term::Computed(computed) => self.computed(computed),
            Term::Fold(fold) => self.fold(fold),
            Term::Window(index) => match tool.windows.get(*index).and_then(|window| window.amount.as_ref()) {
                Some(amount) => format!("total({})", Speller::new(program, tool).term(amount)),
                None => "count".to_owned(),
            },
        };
        (text, None)
    }

    fn computed(&self, Computed { operation, operands, .. }: &Computed) -> String {
        let parts = operands.iter().map(|operand| match operand {
            Term::Computed(inner) if inner.operation == Operation::Add => format!("({})", self.term(operand)),
            _ => self.term(operand),
        });
        let parts: Vec<String> = parts.collect();
        match operation {
            Operation::Multiply => parts.join(" * "),
            Operation::Add => {
                parts.iter().enumerate().fold(String::new(), |sum, (position, part)| match part.strip_prefix("-1 * ") {
                    _ if position == 0 => part.clone(),
                    Some(subtracted) => format!("{sum} - {subtracted}"),
                    None => format!("{sum} + {part}"),
                })
            }
        }
    }

    fn fold(&self, Fold { list, when, amount, .. }: &Fold) -> String {
        let (name, inside) = self.inside(list);
        let condition = if *when == super::Formula::Const(true) { "" } else { ": ..." };
        let each = format!("{name} in {}{condition}", self.term(list));
        amount
            .as_ref()
            .map_or_else(|| format!("count({each})"), |amount| format!("sum({} for {each})", inside.term(amount)))
    }
}
