//! What denies a call before any rule. Only calls that are well typed under some policy are considered at all.

use std::rc::Rc;

use super::CallEncoder;
use super::terms::has;
use crate::analysis::solver::{Body, Fact, Lit, Node, Point, Problem, Test, shape_of};
use crate::value::{Decimal, Field, Type};

impl<'p> CallEncoder<'p> {
    /// Whether the call is well typed, has its required destinations, and adds no negative amount to a total.
    pub fn is_valid(&self, problem: &mut Problem<'p>) -> Lit {
        let mut parts: Vec<Lit> = [self.args, self.resource, self.scope, self.attributes]
            .map(|input| self.is_well_typed(problem, input))
            .to_vec();
        let filled: Body = Rc::new(|problem, value| match problem.nodes.shape(value) {
            Type::Text => (!problem.test(value, Test::Blank)).into(),
            _ => problem.circuit.constant(true).into(),
        });
        for control in self.tool.controls.iter().filter(|control| control.destination) {
            if control
                .path
                .first()
                .and_then(|first| self.tool.args.fields.get(*first))
                .is_some_and(|field| !field.optional)
            {
                parts.push(self.any_below(problem, self.args, &control.path, &filled).surely);
            }
        }
        for window in self.tool.windows.iter().filter(|window| window.enforced) {
            let Some(term) = &window.amount else { continue };
            let amount = self.node(problem, term);
            let negative = [
                self.formula(problem, &window.selection.when).maybe,
                self.is_present(problem, term),
                problem.below(amount, Point { at: Decimal::ZERO, past: false }),
            ];
            parts.push(!problem.circuit.all(negative));
        }
        problem.circuit.all(parts)
    }

    /// Whether what was sent for `node`, which has the same shape in both policies, is of this policy's type.
    fn is_well_typed(&self, problem: &mut Problem<'p>, node: Node) -> Lit {
        let [ours, theirs] = [self.side, self.side.other()].map(|side| problem.nodes.declared(node, side).cloned());
        match (&ours, &theirs) {
            _ if ours == theirs => problem.circuit.constant(true),
            (Some(Type::Record(ours)), Some(Type::Record(theirs))) => {
                let mut parts: Vec<Lit> =
                    ours.fields.iter().map(|field| self.has_field(problem, node, field, theirs.open)).collect();
                if !ours.open {
                    let undeclared =
                        theirs.fields.iter().map(|field| &field.name).filter(|name| ours.position(name).is_none());
                    let names = undeclared.cloned().map(Some).chain(theirs.open.then_some(None));
                    parts.extend(names.map(|name| !problem.fact(Fact::Present(node, name))));
                }
                problem.circuit.all(parts)
            }
            _ => {
                let reader = self.clone();
                let ill_typed: Body = Rc::new(move |problem, item| (!reader.is_well_typed(problem, item)).into());
                !problem.exists(node, &ill_typed).surely
            }
        }
    }

    /// Whether `field` is present if required, and well typed if present. `open` says whether the other policy's record
    /// takes undeclared fields.
    fn has_field(&self, problem: &mut Problem<'p>, record: Node, field: &Field, open: bool) -> Lit {
        let theirs = problem.nodes.declaration(record, &field.name, self.side.other());
        let optional = field.optional || theirs.as_ref().is_none_or(|theirs| theirs.optional);
        let present = has(problem, record, &Field { optional, ..field.clone() });
        let node = problem.nodes.field(record, field);
        let fits = match theirs {
            Some(theirs) if shape_of(&theirs.ty) == shape_of(&field.ty) => self.is_well_typed(problem, node),
            Some(theirs) => {
                let twin = problem.nodes.field(record, &theirs);
                relate(problem, node, twin);
                fits(problem, node)
            }
            None if open => fits(problem, node),
            None => problem.circuit.constant(true),
        };
        if field.optional { problem.circuit.any([!present, fits]) } else { problem.circuit.all([present, fits]) }
    }
}

fn fits(problem: &mut Problem, node: Node) -> Lit {
    if *problem.nodes.shape(node) == Type::Json {
        problem.circuit.constant(true)
    } else {
        problem.fact(Fact::Fits(node))
    }
}

/// States what being of the type of `narrow` says about the same JSON read as the type of `wide`.
fn relate<'p>(problem: &mut Problem<'p>, narrow: Node, wide: Node) {
    let shapes = [narrow, wide].map(|node| problem.nodes.shape(node).clone());
    let [narrow_fits, wide_fits] = [narrow, wide].map(|node| fits(problem, node));
    let is_string = |ty: &Type| {
        matches!(
            ty,
            Type::Email
                | Type::Host
                | Type::Url
                | Type::Path
                | Type::Command
                | Type::Phone
                | Type::Sql
                | Type::Date
                | Type::Duration
        )
    };
    let (included, alike) = match &shapes {
        [Type::Int, Type::Decimal] => (true, Some(problem.equal(narrow, wide).surely)),
        [narrow, Type::Text] => (is_string(narrow), None),
        [Type::List(narrow), Type::List(wide)] => {
            (matches!((&**narrow, &**wide), (Type::Int, Type::Decimal) | (_, Type::Json)), None)
        }
        // One item reads as a list of it, unless it is a string that spells a list.
        [one, Type::List(item)]
            if one == &**item
                && !matches!(one, Type::Command | Type::Sql | Type::Json | Type::Record(_) | Type::List(_)) =>
        {
            let same: Body = Rc::new(move |problem, item| problem.equal(item, narrow));
            let parts = [problem.exists(wide, &same).surely, !problem.reaches(wide, 1)];
            (!matches!(one, Type::Text | Type::Path | Type::Account), Some(problem.circuit.all(parts)))
        }
        _ => (false, None),
    };
    if included {
        problem.circuit.clause([!narrow_fits, wide_fits]);
    }
    if let Some(alike) = alike {
        let law = problem.circuit.any([!narrow_fits, !wide_fits, alike]);
        problem.assume(law);
    }
}
