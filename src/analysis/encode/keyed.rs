//! Lookups and tables.
//!
//! A looked-up record is unconstrained, like an argument. A table is known, so a condition is encoded once per row.

use std::rc::Rc;
use std::sync::Arc;

use smol_str::{SmolStr, format_smolstr};

use super::CallEncoder;
use crate::analysis::solver::{Fact, Lit, Node, Origin, Problem, Rails, Side};
use crate::lang::{Key, Keyed, Lookup, Program, Table, Term};
use crate::value::{Record, Type, Value};

/// A key that identifies a lookup across policies by where its records come from, whatever its name and fields.
pub fn identity(program: &Program, position: usize) -> SmolStr {
    let source = |lookup: &Lookup| {
        let key = match &lookup.key {
            Key::Field(field) => lookup.record.fields.get(*field).map(|field| field.name.to_string()),
            Key::Argument(name) => Some(format!("args.{name}")),
        };
        format!("{key:?} {} {:?}", lookup.key_type, lookup.providers)
    };
    let sources: Vec<String> = program.lookups.iter().take(position + 1).map(source).collect();
    let own = sources.last().cloned().unwrap_or_default();
    format_smolstr!("{own} {}", sources.iter().filter(|other| **other == own).count())
}

impl<'p> CallEncoder<'p> {
    /// The record for a key, which may not be there.
    pub(super) fn row(&self, problem: &mut Problem<'p>, source: Keyed, key: &'p Term) -> Option<Node> {
        let (key, (_, record)) = (self.node(problem, key), self.program.keyed(source)?);
        let (name, theirs) = match source {
            Keyed::Lookup(position) => (identity(self.program, position), self.their_record(position)),
            // Only an amount or a key of a total reads a table without choosing a row.
            Keyed::Table(position) => {
                let rows = &self.program.tables.get(position)?.rows;
                problem.work.spend(rows.len());
                (format_smolstr!("{record} {}", Value::List(rows.clone()).key()), Some(Arc::clone(record)))
            }
        };
        let ours = Some(Arc::clone(record));
        Some(
            problem
                .nodes
                .row(Origin::Row(name, key), if self.side == Side::Old { [ours, theirs] } else { [theirs, ours] }),
        )
    }

    /// The list of all records.
    pub(super) fn rows(&self, problem: &mut Problem<'p>, source: Keyed) -> Option<Node> {
        let (_, record) = self.program.keyed(source)?;
        Some(match source {
            Keyed::Table(position) => {
                problem.nodes.constant(Value::List(self.program.tables.get(position)?.rows.clone()))
            }
            Keyed::Lookup(position) => {
                let origin = Origin::Rows(identity(self.program, position), format_smolstr!("{record}"));
                problem.nodes.make(origin, Type::List(Box::new(Type::Record(Arc::clone(record)))))
            }
        })
    }

    /// Whether `row` exists. If the other policy's record type is a subset of ours, it exists there too.
    pub(super) fn is_found(&self, problem: &mut Problem<'p>, row: Node) -> Lit {
        let records = [self.side, self.side.other()].map(|side| problem.nodes.record(row, side));
        let ([Some(ours), theirs], None) = (records, problem.nodes.value(row)) else {
            return problem.circuit.constant(matches!(problem.nodes.value(row), Some(Value::Record(_))));
        };
        let mut found = |record: &Record| problem.fact(Fact::Found(row, format_smolstr!("{record}")));
        let (lit, theirs) = (found(&ours), theirs.map(|theirs| (found(&theirs), theirs)));
        if let Some((other, _)) =
            theirs.filter(|(_, theirs)| theirs.fields.iter().all(|field| ours.fields.contains(field)))
        {
            problem.circuit.clause([!lit, other]);
        }
        lit
    }

    /// The key of a looked-up record, if `position` is the field that holds it.
    pub(super) fn key_field(&self, record: &'p Term, position: usize) -> Option<&'p Term> {
        let Term::Row(Keyed::Lookup(lookup), key) = record else { return None };
        let lookup = self.program.lookups.get(*lookup)?;
        (lookup.key == Key::Field(position) && !lookup.key_type.is_number() && lookup.key_type != Type::Host)
            .then_some(key)
    }

    /// What `ask` gives once a row is chosen for each table that `terms` read by a key. With no such row it is false.
    pub(super) fn with_rows(
        &self,
        problem: &mut Problem<'p>,
        terms: &[&'p Term],
        ask: &dyn Fn(&CallEncoder<'p>, &mut Problem<'p>) -> Rails,
    ) -> Rails {
        let Some((term, table, key)) = terms.iter().find_map(|term| self.unchosen(term)) else {
            return ask(self, problem);
        };
        let key = self.node(problem, key);
        let mut cases = Vec::new();
        let mut earlier = problem.circuit.constant(false);
        for (row, value) in table.rows.iter().filter_map(|row| Some((row, table.key_of(row)?))) {
            let value = problem.nodes.constant(value.clone());
            let is_key = problem.equal(key, value).surely;
            if is_key == problem.circuit.constant(false) || !problem.work.spend(1) {
                continue;
            }
            // Keys are distinct, so at most one row matches. State that, or the solver learns it pair by pair.
            problem.circuit.clause([!earlier, !is_key]);
            earlier = problem.circuit.any([earlier, is_key]);
            let chosen = self.chosen.iter().copied().chain([(term, problem.nodes.constant(row.clone()))]);
            let answer =
                CallEncoder { chosen: chosen.collect::<Rc<[_]>>(), ..self.clone() }.with_rows(problem, terms, ask);
            cases.push(problem.circuit.all_rails(&[is_key.into(), answer]));
        }
        problem.circuit.any_rails(&cases)
    }

    /// The innermost row of a table in `term` that has not been chosen yet.
    fn unchosen(&self, term: &'p Term) -> Option<(&'p Term, &'p Table, &'p Term)> {
        if self.chosen.iter().any(|(known, _)| *known == term) {
            return None;
        }
        term.operands().iter().find_map(|operand| self.unchosen(operand)).or_else(|| match term {
            Term::Row(Keyed::Table(table), key) => Some((term, self.program.tables.get(*table)?, &**key)),
            _ => None,
        })
    }

    fn their_record(&self, position: usize) -> Option<Arc<Record>> {
        let (ours, theirs) = (identity(self.program, position), self.other);
        let found = theirs.lookups.iter().enumerate().find(|(position, _)| identity(theirs, *position) == ours);
        found.map(|(_, lookup)| Arc::clone(&lookup.record))
    }
}
