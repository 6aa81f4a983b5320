//! Terms as nodes, and quantifiers over the lists that terms stand for.

use std::rc::Rc;

use smol_str::{SmolStr, format_smolstr};

use super::CallEncoder;
use crate::analysis::solver::{Body, Content, Fact, Input, Lit, Node, Origin, Point, Problem, Rails};
use crate::lang::{Control, Term};
use crate::model::Truth;
use crate::value::{Accessor, Decimal, Field, Type, Value};

/// What reading one field of a record costs in steps.
const FIELD_STEPS: usize = 20;

/// A body that any item satisfies.
pub(super) fn anything<'p>() -> Body<'p> {
    Rc::new(|problem, _| problem.known(Truth::True))
}

impl<'p> CallEncoder<'p> {
    /// The node that `term` stands for.
    pub(super) fn node(&self, problem: &mut Problem<'p>, term: &'p Term) -> Node {
        let found = match term {
            _ if let Some((_, row)) = self.chosen.iter().find(|(known, _)| *known == term) => Some(*row),
            Term::Field(record, position) if let Some(key) = self.key_field(record, *position) => {
                Some(self.node(problem, key))
            }
            Term::Field(record, position) if let Some(value) = self.fixed_field(problem, record, *position) => {
                Some(problem.nodes.constant(value))
            }
            Term::Now => Some(problem.nodes.make(Origin::Input(Input::Now), Type::Time)),
            Term::Row(source, key) => self.row(problem, *source, key),
            Term::Rows(source) => self.rows(problem, *source),
            Term::Computed(computed) => Some(self.computed(problem, computed)),
            Term::Fold(fold) => Some(self.fold(problem, fold)),
            Term::Calendar(time, part, zone) => Some(self.calendar(problem, time, *part, zone)),
            Term::Const(value) => Some(problem.nodes.constant(value.clone())),
            Term::Arg(_) | Term::Resource(_) | Term::Scope(_) | Term::Attribute(_) | Term::Field(..) => {
                self.place(problem, term).map(|(record, field)| self.field(problem, record, &field))
            }
            Term::PrincipalId => Some(problem.nodes.make(Origin::Input(Input::PrincipalId), Type::Text)),
            Term::Tenant => Some(problem.nodes.make(Origin::Input(Input::Tenant), Type::Text)),
            Term::Roles => Some(problem.nodes.make(Origin::Input(Input::Roles), Type::List(Box::new(Type::Text)))),
            Term::Controls | Term::Destinations | Term::Links => Some(self.gathered(problem, term)),
            Term::Var(depth) => self.bound.get(*depth).copied(),
            Term::Part(whole, Accessor::Length) => Some(self.length(problem, whole)),
            Term::Part(whole, accessor) => {
                let whole = self.node(problem, whole);
                if *problem.nodes.shape(whole) == Type::Sql && *accessor == Accessor::Writes {
                    only_changes_write(problem, whole);
                }
                Some(problem.nodes.part(whole, *accessor))
            }
            Term::List(terms) => {
                let items = terms.iter().map(|term| self.node(problem, term)).collect();
                Some(problem.nodes.make(Origin::Tuple(items), Type::List(Box::new(Type::Any))))
            }
            Term::Window(window) => self.windows.get(*window).copied(),
        };
        found.unwrap_or_else(|| problem.nodes.constant(Value::Absent))
    }

    /// Whether the value of `term` is there.
    pub(super) fn is_present(&self, problem: &mut Problem<'p>, term: &'p Term) -> Lit {
        let mut parts = Vec::new();
        if !matches!(term, Term::List(_) | Term::Fold(_)) {
            parts.extend(term.operands().iter().map(|operand| self.is_present(problem, operand)));
        }
        parts.extend(match term {
            Term::Row(..) => {
                let row = self.node(problem, term);
                Some(self.is_found(problem, row))
            }
            Term::Field(record, position) if let Some(value) = self.fixed_field(problem, record, *position) => {
                Some(problem.circuit.constant(value != Value::Absent))
            }
            _ => self.place(problem, term).map(|(record, field)| has(problem, record, &field)),
        });
        problem.circuit.all(parts)
    }

    /// A field of a table's row.
    fn fixed_field(&self, problem: &mut Problem<'p>, record: &'p Term, position: usize) -> Option<Value> {
        let row = match record {
            Term::Field(outer, inner) => self.fixed_field(problem, outer, *inner)?,
            Term::Var(depth) => problem.nodes.value(*self.bound.get(*depth)?)?.clone(),
            _ => problem.nodes.value(self.chosen.iter().find(|(known, _)| *known == record)?.1)?.clone(),
        };
        Some(if let Value::Record(fields) = row { fields.into_iter().nth(position)? } else { Value::Absent })
    }

    /// Whether an item of the list that `term` stands for satisfies `body`. An absent list has none.
    pub(super) fn any_item(&self, problem: &mut Problem<'p>, term: &'p Term, body: &Body<'p>) -> Rails {
        let found = match term {
            Term::Controls | Term::Destinations => {
                let found: Vec<_> = self
                    .controls(term)
                    .map(|control| self.any_below(problem, self.args, &control.path, body))
                    .collect();
                problem.circuit.any_rails(&found)
            }
            Term::Links => self.any_link(problem, self.args, body),
            _ => {
                let list = self.node(problem, term);
                any_item_of(problem, list, body)
            }
        };
        self.if_present(problem, term, found)
    }

    /// Whether a scalar anywhere in the value of `term` satisfies `body`.
    pub(super) fn any_leaf(&self, problem: &mut Problem<'p>, term: &'p Term, body: &Body<'p>) -> Rails {
        if matches!(term, Term::Controls | Term::Destinations | Term::Links) {
            return self.any_item(problem, term, &self.on_leaves(body));
        }
        let node = self.node(problem, term);
        let found = self.on_leaves(body)(problem, node);
        self.if_present(problem, term, found)
    }

    /// `found`, if the value of `term` is there, and false if not.
    pub(super) fn if_present(&self, problem: &mut Problem<'p>, term: &'p Term, found: Rails) -> Rails {
        let present = self.is_present(problem, term);
        problem.circuit.all_rails(&[present.into(), found])
    }

    /// Whether a value at `path` below `node` satisfies `body`. A list on the way stands for each of its items.
    pub(super) fn any_below(&self, problem: &mut Problem<'p>, node: Node, path: &'p [usize], body: &Body<'p>) -> Rails {
        match (problem.nodes.shape(node), path.split_first()) {
            (Type::List(_), _) => {
                let (reader, body) = (self.clone(), Rc::clone(body));
                problem.exists(
                    node,
                    &(Rc::new(move |problem: &mut Problem<'p>, item| reader.any_below(problem, item, path, &body))
                        as Body),
                )
            }
            (Type::Record(_), Some((position, rest))) => {
                let field =
                    problem.nodes.record(node, self.side).and_then(|record| record.fields.get(*position).cloned());
                self.any_field(problem, node, field.as_slice(), |problem, value| {
                    self.any_below(problem, value, rest, body)
                })
            }
            _ => body(problem, node),
        }
    }

    fn on_leaves(&self, body: &Body<'p>) -> Body<'p> {
        let (reader, body) = (self.clone(), Rc::clone(body));
        Rc::new(move |problem, node| match problem.nodes.shape(node) {
            Type::List(_) => any_item_of(problem, node, &reader.on_leaves(&body)),
            Type::Record(_) if let Some(Value::Record(fields)) = problem.nodes.value(node).cloned() => {
                let fields = problem.nodes.constant(Value::List(fields));
                any_item_of(problem, fields, &reader.on_leaves(&body))
            }
            Type::Record(_) => {
                let record = problem.nodes.record(node, reader.side).unwrap_or_default();
                reader
                    .any_field(problem, node, &record.fields, |problem, value| reader.on_leaves(&body)(problem, value))
            }
            Type::Any => problem.known(Truth::False),
            _ => body(problem, node),
        })
    }

    fn any_field(
        &self,
        problem: &mut Problem<'p>,
        record: Node,
        fields: &[Field],
        body: impl Fn(&mut Problem<'p>, Node) -> Rails,
    ) -> Rails {
        // Finding a field scans the record's fields, so the cost is quadratic.
        if !problem.work.spend(fields.len() * (FIELD_STEPS + fields.len() / 8)) {
            return problem.known(Truth::False);
        }
        let one = |field: &Field| {
            let value = self.field(problem, record, field);
            let parts = [has(problem, record, field).into(), body(problem, value)];
            problem.circuit.all_rails(&parts)
        };
        let found: Vec<Rails> = fields.iter().map(one).collect();
        problem.circuit.any_rails(&found)
    }

    /// Whether a link in a `text`, `json` or undeclared value at or below `node` satisfies `body`.
    fn any_link(&self, problem: &mut Problem<'p>, node: Node, body: &Body<'p>) -> Rails {
        match problem.nodes.shape(node) {
            Type::Text | Type::Json => any_inside(problem, node, &Content::LINKS, body),
            Type::List(_) => {
                let (reader, body) = (self.clone(), Rc::clone(body));
                problem.exists(
                    node,
                    &(Rc::new(move |problem: &mut Problem<'p>, item| reader.any_link(problem, item, &body)) as Body),
                )
            }
            Type::Record(_) => {
                let [ours, theirs] =
                    [self.side, self.side.other()].map(|side| problem.nodes.record(node, side).unwrap_or_default());
                let mut found = vec![
                    self.any_field(problem, node, &ours.fields, |problem, value| self.any_link(problem, value, body)),
                ];
                if ours.open {
                    let undeclared = theirs.fields.iter().filter(|field| ours.position(&field.name).is_none());
                    let undeclared: Vec<Field> =
                        undeclared.map(|field| Field { optional: true, ..field.clone() }).collect();
                    found.push(self.any_field(problem, node, &undeclared, |problem, value| {
                        any_inside(problem, value, &Content::LINKS, body)
                    }));
                    let others = problem.nodes.make(Origin::Others(node), Type::Text);
                    let parts = [
                        problem.fact(Fact::Present(node, None)).into(),
                        any_inside(problem, others, &Content::LINKS, body),
                    ];
                    found.push(problem.circuit.all_rails(&parts));
                }
                problem.circuit.any_rails(&found)
            }
            _ => problem.known(Truth::False),
        }
    }

    fn controls(&self, term: &Term) -> impl Iterator<Item = &'p Control> + use<'p> {
        let all = *term == Term::Controls;
        self.tool.controls.iter().filter(move |control| all || control.destination)
    }

    /// The record that `term` is a field of, and the field's declaration.
    fn place(&self, problem: &mut Problem<'p>, term: &'p Term) -> Option<(Node, Field)> {
        let (record, position) = match term {
            Term::Arg(position) => (self.args, position),
            Term::Resource(position) => (self.resource, position),
            Term::Scope(position) => (self.scope, position),
            Term::Attribute(position) => (self.attributes, position),
            Term::Field(record, position) => (self.node(problem, record), position),
            _ => return None,
        };
        Some((record, problem.nodes.record(record, self.side)?.fields.get(*position)?.clone()))
    }

    fn field(&self, problem: &mut Problem<'p>, record: Node, field: &Field) -> Node {
        let node = problem.nodes.field(record, field);
        if record == self.scope && field.name == "tools" {
            // Assume that `scope.tools`, if present, lists this tool: otherwise every policy denies the call.
            let tool = problem.nodes.constant(Value::Text(self.tool.name.clone()));
            let listed = problem
                .exists(node, &(Rc::new(move |problem: &mut Problem<'p>, item| problem.equal(item, tool)) as Body));
            let parts = [!has(problem, record, field), listed.surely];
            let in_scope = problem.circuit.any(parts);
            problem.assume(in_scope);
        }
        node
    }

    /// `controls`, `destinations` or `links` as one value, which two policies share if they gather it alike.
    fn gathered(&self, problem: &mut Problem<'p>, term: &Term) -> Node {
        let list = Type::List(Box::new(Type::Any));
        let args = &self.tool.args;
        if *term == Term::Links {
            let mut fields: Vec<String> =
                args.fields.iter().map(|field| format!("{}: {}", field.name, field.ty)).collect();
            fields.sort_unstable();
            return problem
                .nodes
                .make(Origin::Gathered(format_smolstr!("links {fields:?} {}", args.open), Vec::new()), list);
        }
        let mut controls: Vec<(&Control, &Field)> = self
            .controls(term)
            .filter_map(|control| Some((control, args.fields.get(*control.path.first()?)?)))
            .collect();
        controls.sort_by_key(|(control, _)| &control.name);
        let nodes: Vec<Node> = controls.iter().map(|(_, field)| problem.nodes.field(self.args, field)).collect();
        let single = |(control, field): &(&Control, &Field)| !field.optional && field.ty == control.ty;
        match (controls.as_slice(), nodes.as_slice()) {
            ([(control, field)], [node]) if !field.optional && field.ty == Type::List(Box::new(control.ty.clone())) => {
                *node
            }
            _ if controls.iter().all(single) => problem.nodes.make(Origin::Tuple(nodes), list),
            _ => {
                let names: Vec<&SmolStr> = controls.iter().map(|(control, _)| &control.name).collect();
                problem.nodes.make(Origin::Gathered(format_smolstr!("{names:?}"), nodes), list)
            }
        }
    }

    /// A list's length. For a view of other lists, all that is known is that it is zero just when the list is empty.
    fn length(&self, problem: &mut Problem<'p>, term: &'p Term) -> Node {
        let list = self.node(problem, term);
        let length = problem.nodes.part(list, Accessor::Length);
        if matches!(problem.nodes.shape(list), Type::List(_))
            && !problem.has_own_items(list)
            && problem.nodes.value(length).is_none()
        {
            let some = match term {
                Term::Controls | Term::Destinations | Term::Links => self.any_item(problem, term, &anything()),
                _ => any_item_of(problem, list, &anything()),
            };
            let empty = problem.below(length, Point { at: Decimal::ONE, past: false });
            for lits in [[empty, some.surely], [!empty, !some.surely]] {
                let law = problem.circuit.any(lits);
                problem.assume(law);
            }
        }
        length
    }
}

/// States that SQL which only selects writes no table.
fn only_changes_write<'p>(problem: &mut Problem<'p>, sql: Node) {
    let [writes, kinds] = [Accessor::Writes, Accessor::Kinds].map(|accessor| problem.nodes.part(sql, accessor));
    let select = problem.nodes.constant(Value::Text("select".into()));
    let changes: Body = Rc::new(move |problem, kind| !problem.equal(kind, select));
    let parts = [!any_item_of(problem, writes, &anything()).surely, any_item_of(problem, kinds, &changes).surely];
    let law = problem.circuit.any(parts);
    problem.assume(law);
}

/// Whether `record` has `field`, given that the call is well typed.
pub(super) fn has(problem: &mut Problem, record: Node, field: &Field) -> Lit {
    if field.optional {
        problem.fact(Fact::Present(record, Some(field.name.clone())))
    } else {
        problem.circuit.constant(true)
    }
}

/// Whether an item of the list `node` satisfies `body`.
pub(super) fn any_item_of<'p>(problem: &mut Problem<'p>, node: Node, body: &Body<'p>) -> Rails {
    let items = match problem.nodes.origin(node).clone() {
        Origin::Const(Value::List(items)) => items.into_iter().map(|item| problem.nodes.constant(item)).collect(),
        Origin::Tuple(items) => items,
        Origin::Part(whole, Accessor::Paths) => {
            return any_in_parts(problem, whole, &[Content::Words, Content::Writes], body);
        }
        Origin::Part(whole, Accessor::Writes) if *problem.nodes.shape(whole) == Type::Command => {
            return any_in_parts(problem, whole, &[Content::Writes], body);
        }
        Origin::Part(whole, Accessor::Links) => return any_in_parts(problem, whole, &Content::LINKS, body),
        Origin::Part(whole, Accessor::Parts) if problem.nodes.is_simple_command(whole) => vec![whole],
        _ if problem.has_own_items(node) => return problem.exists(node, body),
        _ => Vec::new(),
    };
    let found: Vec<Rails> = items.into_iter().map(|item| body(problem, item)).collect();
    problem.circuit.any_rails(&found)
}

/// Whether some content of `whole` satisfies `body`. For a command, searches each of its simple commands.
fn any_in_parts<'p>(problem: &mut Problem<'p>, whole: Node, kinds: &'static [Content], body: &Body<'p>) -> Rails {
    if *problem.nodes.shape(whole) != Type::Command {
        return any_inside(problem, whole, kinds, body);
    }
    let (parts, body) = (problem.nodes.part(whole, Accessor::Parts), Rc::clone(body));
    any_item_of(
        problem,
        parts,
        &(Rc::new(move |problem: &mut Problem<'p>, part| any_inside(problem, part, kinds, &body)) as Body),
    )
}

fn any_inside<'p>(problem: &mut Problem<'p>, whole: Node, kinds: &[Content], body: &Body<'p>) -> Rails {
    let one = |kind: &Content| {
        let list = problem.nodes.inside(whole, *kind);
        problem.exists(list, body)
    };
    let found: Vec<Rails> = kinds.iter().map(one).collect();
    problem.circuit.any_rails(&found)
}
