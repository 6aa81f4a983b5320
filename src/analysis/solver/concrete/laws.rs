//! Finds facts about one value that no real value satisfies together, and adds a clause (a "law") that forbids them.

use std::rc::Rc;

use smol_str::{SmolStr, format_smolstr};

use super::asked::{Asked, Class, is_shared_part};
use super::overlap::{Item, Reading, is_named, items};
use crate::analysis::solver::circuit::Lit;
use crate::analysis::solver::facts::{Rail, Stated, Test};
use crate::analysis::solver::groups::Group;
use crate::analysis::solver::nodes::{Content, Node, Nodes};
use crate::analysis::solver::problem::Problem;
use crate::analysis::solver::work::Work;
use crate::model::Quantity;
use crate::value::pattern::glob::Step;
use crate::value::pattern::url::Port;
use crate::value::{Accessor, PatternKind, Type, Value};

/// A test on a value, or on one part of it.
type Property = (Vec<Accessor>, Stated<Test>);

/// Adds a clause for each impossible combination of facts found in the model. Returns whether there was any.
pub fn refute(problem: &mut Problem, asked: &Asked) -> bool {
    let mut conflicts = Vec::new();
    for node in asked.pieces.keys().filter(|node| !problem.nodes.is_number(**node)) {
        let properties = properties(&problem.nodes, asked, *node);
        if let Some(broken) = broken_by_literal(&problem.nodes, *node, &properties).map(|(_, broken)| broken) {
            // Rule out every constant that fails this test at once, or a long list would take a round per item.
            let literals = problem.literals.get(node).into_iter().flatten();
            conflicts
                .extend(literals.filter(|(value, _)| breaks(value, broken)).map(|(_, lit)| vec![*lit, broken.1.lit]));
        } else {
            conflicts.extend(among_patterns(&problem.nodes, &problem.work, &[*node], &properties));
        }
    }
    conflicts.extend(asked.classes.iter().filter_map(|class| in_class(problem, asked, class)));
    conflicts.extend(asked.equal.iter().filter_map(|stated| apart_yet_alike(&problem.nodes, asked, stated)));
    let found = !conflicts.is_empty();
    conflicts.into_iter().for_each(|lits| problem.circuit.clause(lits.into_iter().map(|lit| !lit)));
    found
}

/// The conflict in which the model says that two values differ, though both equal the same constant.
fn apart_yet_alike(nodes: &Nodes, asked: &Asked, stated: &Stated<(Node, Node, Rail)>) -> Option<Vec<Lit>> {
    let (left, right, _) = stated.fact;
    if stated.holds || !matches!(nodes.shape(left), Type::Text | Type::Email | Type::Account | Type::Phone) {
        return None;
    }
    let literal =
        |node| asked.tests_of(node).iter().find(|test| test.holds && matches!(test.fact, Test::Is(_, Rail::Surely)));
    let (ours, theirs) = (literal(left)?, literal(right)?);
    (ours.fact == theirs.fact).then(|| vec![stated.lit, ours.lit, theirs.lit])
}

fn properties(nodes: &Nodes, asked: &Asked, node: Node) -> Vec<Property> {
    let mut found: Vec<Property> = asked.tests_of(node).iter().map(|test| (Vec::new(), test.clone())).collect();
    for (accessor, part) in asked.parts_of(nodes, node) {
        found.extend(
            properties(nodes, asked, part).into_iter().map(|(path, test)| ([vec![accessor], path].concat(), test)),
        );
    }
    found
}

fn in_class(problem: &Problem, asked: &Asked, class: &Class) -> Option<Vec<Lit>> {
    let nodes = &problem.nodes;
    let members: Vec<Node> = class.members.iter().copied().collect();
    let shared = |node: &Node| {
        properties(nodes, asked, *node)
            .into_iter()
            .filter(|property| is_shared(nodes, *node, property))
            .collect::<Vec<_>>()
    };
    let all: Vec<Property> = members.iter().flat_map(shared).collect();
    let apart = asked.equal.iter().find(|stated| {
        let (left, right, _) = stated.fact;
        !stated.holds && class.members.contains(&left) && class.members.contains(&right)
    });
    let opposite = || {
        let mut pairs =
            all.iter().filter(|(_, test)| test.holds).flat_map(|held| all.iter().map(move |other| (held, other)));
        let differ = |((path, held), (same, test)): &(&Property, &Property)| {
            !test.holds && path == same && held.fact == test.fact
        };
        pairs.find(differ).map(|((_, held), (_, lacked))| vec![held.lit, lacked.lit])
    };
    let conflict = (apart.map(|stated| vec![stated.lit]))
        .or_else(opposite)
        .or_else(|| {
            broken_by_literal(nodes, *members.first()?, &all).map(|(literal, broken)| vec![literal, broken.1.lit])
        })
        .or_else(|| among_patterns(nodes, &problem.work, &members, &all))?;
    Some([conflict, class.causes.clone()].concat())
}

/// Whether `test` gives the same answer for all values equal to `node`. Equal URLs, paths and commands can be spelled
/// differently.
fn is_shared(nodes: &Nodes, node: Node, (path, test): &Property) -> bool {
    match (nodes.shape(node), path.first(), &test.fact) {
        (_, Some(Accessor::Host | Accessor::Site), Test::Contains(_)) => false,
        (shape, Some(accessor), _) => is_shared_part(shape, *accessor),
        (Type::Text | Type::Email | Type::Account | Type::Phone, ..) | (_, _, Test::Is(..)) => true,
        (Type::Host | Type::Url, _, Test::Matches(group, quantity, _)) => items(group).iter().all(|item| match item {
            Item::Url(url) => {
                let any_port = url.port == Port::Any || (url.port == Port::Unstated && *quantity == Quantity::Any);
                url.scheme.as_deref().is_none_or(|scheme| scheme == "*") && any_port && url.path == [Step::Run]
            }
            _ => true,
        }),
        (Type::Path, _, Test::Matches(_, _, rail)) => *rail == Rail::Surely || nodes.content(node).is_none(),
        _ => false,
    }
}

/// If the value surely equals a constant: the SAT literal that says so, and a property that the constant contradicts.
fn broken_by_literal<'a>(nodes: &Nodes, node: Node, properties: &'a [Property]) -> Option<(Lit, &'a Property)> {
    let (value, lit) = properties.iter().find_map(|(path, test)| match &test.fact {
        Test::Is(value, Rail::Surely) if test.holds && path.is_empty() => Some((value, test.lit)),
        _ => None,
    })?;
    Some((lit, properties.iter().find(|property| breaks(value, property) && is_shared(nodes, node, property))?))
}

fn breaks(value: &Value, (path, test): &Property) -> bool {
    let value = if let Value::Site(host) = value { Value::Host(host.clone()) } else { value.clone() };
    test.fact.holds(&path.iter().fold(value, |value, accessor| value.part(*accessor))) != test.holds
}

/// A pattern that a value matches, or does not.
struct Claim<'a> {
    items: Vec<Item<'a>>,
    reading: Reading,
    holds: bool,
    lit: Lit,
}

/// Finds a conflict: the value matches a pattern, yet each item of that pattern is covered by a pattern that the value
/// does not match, or excluded by another that it does.
fn among_patterns(nodes: &Nodes, work: &Work, members: &[Node], properties: &[Property]) -> Option<Vec<Lit>> {
    let shape = nodes.shape(*members.first()?);
    let word = members.iter().any(|node| matches!(nodes.content(*node), Some(Content::Words | Content::Writes)));
    let groups: Vec<_> =
        properties.iter().filter_map(|property| Some((as_pattern(shape, property)?, &property.1))).collect();
    let claims = groups.iter().map(|((group, reading), test)| Claim {
        items: items(group),
        reading: *reading,
        holds: test.holds,
        lit: test.lit,
    });
    let claims: Vec<Claim> = claims.collect();

    let one_type = members.iter().all(|node| *shape == Type::Url || !nodes.may_be(*node, &Type::Url));
    let total =
        |claim: &&Claim| !claim.holds && one_type && claim.items.iter().any(|item| item.is_everything(claim.reading));
    if let Some(claim) = claims.iter().find(total) {
        return Some(vec![claim.lit]);
    }
    claims.iter().filter(|claim| claim.holds).find_map(|matched| {
        let rules_out = |item: Item, other: &Claim| {
            let (ours, theirs) = (item.strongest(matched.reading), other.reading);
            work.spend(other.items.len())
                && if other.holds {
                    other.lit != matched.lit
                        && other
                            .items
                            .iter()
                            .all(|other| item.excludes(ours, *other, theirs) || other.excludes(theirs, item, ours))
                } else {
                    ours.implies(theirs) && other.items.iter().any(|wide| wide.covers(item, ours, word))
                }
        };
        let causes = matched.items.iter().map(|item| match item.only_value(matched.reading) {
            Some(value) => {
                properties.iter().find(|property| work.spend(1) && breaks(&value, property)).map(|(_, test)| test.lit)
            }
            None => claims.iter().find(|other| rules_out(*item, other)).map(|other| other.lit),
        });
        causes.chain([Some(matched.lit)]).collect()
    })
}

/// The property as a pattern over the whole value: a test on its host is one on the address or URL too.
fn as_pattern(shape: &Type, (path, test): &Property) -> Option<(Rc<Group>, Reading)> {
    let names: Vec<SmolStr> = match (path.as_slice(), &test.fact) {
        ([], Test::Matches(group, quantity, rail)) => {
            return Some((Rc::clone(group), Reading { quantity: *quantity, rail: *rail }));
        }
        ([Accessor::Host], Test::Is(Value::Host(host), Rail::Surely)) if host.address().is_none() => {
            vec![host.as_str().into()]
        }
        ([Accessor::Host], Test::Matches(group, ..))
            if items(group).iter().all(|item| matches!(item, Item::Host(host) if is_named(host))) =>
        {
            group.items.iter().map(|item| item.trim().into()).collect()
        }
        // Only if the test holds: a host below a site can be a site of its own, so a failed test rules out no host.
        (
            [Accessor::Site] | [Accessor::Host, Accessor::Site],
            Test::Is(Value::Host(site) | Value::Site(site), Rail::Surely),
        ) if test.holds && site.address().is_none() => {
            vec![site.as_str().into(), format_smolstr!("*.{site}")]
        }
        _ => return None,
    };
    let (kind, before, after) = match shape {
        Type::Email => (PatternKind::Email, "*@", ""),
        Type::Url => (PatternKind::Url, "*://", ":*"),
        _ => (PatternKind::Host, "", ""),
    };
    let group = Group::apart(kind, names.iter().map(|name| format_smolstr!("{before}{name}{after}")).collect());
    // These items match the same values in every reading, so take the reading that implies the most.
    let reading = match test.holds {
        true => Reading { quantity: Quantity::All, rail: Rail::Surely },
        false => Reading { quantity: Quantity::Any, rail: Rail::Maybe },
    };
    Some((Rc::new(group), reading))
}
