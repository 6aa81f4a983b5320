//! Turns the facts that a goal needs into a real call, or finds the law that they break.

mod asked;
mod automata;
mod candidates;
mod laws;
mod overlap;
mod scalars;

use std::collections::BTreeMap;

use smol_str::SmolStr;

use self::asked::Asked;
use super::circuit::Lit;
use super::facts::{Stated, Test};
use super::nodes::{Content, Input, Node, Nodes, Origin, Side, shape_of};
use super::numbers::{Comparison, Point, System};
use super::problem::Problem;
use super::search::{Doubt, Needs};
use super::work::Work;
use super::world::{Marked, World};
use crate::model::{Json, Principal};
use crate::value::{Accessor, Decimal, Field, Type, Value};

const MAX_LIST: usize = 100_000;

/// Why some facts give no call.
pub(super) enum Obstacle {
    /// A law that they break has been stated.
    Refined,
    /// No call gives these answers together.
    Conflict(Vec<Lit>),
    /// No call that gives these answers was found.
    Stuck(Vec<Lit>, Doubt),
}

/// A call with the facts in `needs`. A higher `spelling` takes later candidates for each value.
pub(super) fn realise(problem: &mut Problem, needs: &Needs, spelling: usize) -> Result<World, Obstacle> {
    let asked = Asked::new(&problem.nodes, needs);
    let all = || needs.facts.iter().map(|stated| stated.lit).collect::<Vec<_>>();
    let built =
        if laws::refute(problem, &asked) { Err(Obstacle::Refined) } else { build(problem, &asked, needs, spelling) };
    match built {
        Ok((world, None)) => Ok(world),
        // Equal values have the same marks. Whether these two are equal now has to be decided like any other fact.
        Ok((_, Some(([left, right], [held, lacked])))) => {
            let equal = problem.equal(left, right).surely;
            problem.circuit.clause([!equal, !held, !lacked]);
            let new = problem.watch(equal) || problem.circuit.holds(equal);
            Err(if new { Obstacle::Refined } else { Obstacle::Stuck(all(), Doubt::NoValue(problem.nodes.name(left))) })
        }
        Err(Obstacle::Conflict(lits)) => {
            problem.circuit.clause(lits.into_iter().map(|lit| !lit));
            Err(Obstacle::Refined)
        }
        Err(Obstacle::Stuck(lits, doubt)) if lits.is_empty() => Err(Obstacle::Stuck(all(), doubt)),
        Err(obstacle) => Err(obstacle),
    }
}

/// Any value of type `ty`, with no optional field.
pub fn sample(ty: &Type) -> Json {
    match ty {
        Type::Int | Type::Decimal => Json::Int(1),
        Type::Bool => Json::Bool(true),
        Type::Email => "someone@sample.example".into(),
        Type::Host => "sample.example".into(),
        Type::Url => "https://sample.example/".into(),
        Type::Path => "/sample".into(),
        Type::List(item) => Json::Array(vec![sample(item)]),
        Type::Record(record) => {
            let required = record.fields.iter().filter(|field| !field.optional);
            Json::Object(required.map(|field| (field.name.clone(), sample(&field.ty))).collect())
        }
        Type::Text | Type::Json | Type::Account | Type::Command | Type::Any => "sample".into(),
    }
}

/// The other policy's type for a value, where they disagree, and whether the value is to be of it.
type Twin<'a> = Option<(&'a Type, bool)>;

type Collision = ([Node; 2], [Lit; 2]);

fn build(
    problem: &Problem,
    asked: &Asked,
    needs: &Needs,
    spelling: usize,
) -> Result<(World, Option<Collision>), Obstacle> {
    let (nodes, work) = (&problem.nodes, &problem.work);
    let numbers = numbers(problem, asked)?;
    let mut builder =
        Builder { nodes, work, asked, items: &needs.items, numbers, values: BTreeMap::new(), words: 0, spelling };
    let constants = asked.marks.keys().filter_map(|node| Some((*node, nodes.value(*node)?.clone())));
    builder.values.extend(constants);

    let mut input = |input, shape: Type| {
        let node = nodes.find(Origin::Input(input), &shape);
        let node = node.filter(|node| asked.pieces.contains_key(node) || matches!(shape, Type::Record(_)));
        node.map(|node| builder.json(node, None)).transpose()
    };
    let record = || Type::Record(std::sync::Arc::default());
    let name = |json: &Json| json.as_str().map(SmolStr::from);
    let mut principal = Principal::new(World::PRINCIPAL);
    principal.id = input(Input::PrincipalId, Type::Text)?.as_ref().and_then(name).unwrap_or(principal.id);
    principal.tenant = input(Input::Tenant, Type::Text)?.as_ref().and_then(name).unwrap_or(principal.tenant);
    let roles = input(Input::Roles, Type::List(Box::new(Type::Text)))?.unwrap_or_default();
    principal.roles = roles.as_array().unwrap_or_default().iter().filter_map(name).collect();
    let filled = |json: Option<Json>| json.filter(|json| json.as_object().is_some_and(|fields| !fields.is_empty()));
    let scope = filled(input(Input::Scope, record())?);
    let resource = filled(input(Input::Resource, record())?);
    let args = input(Input::Args, record())?.unwrap_or(Json::Object(Vec::new()));
    work.spend([&args].into_iter().chain(&resource).chain(&scope).map(|json| json.to_string().len()).sum());

    let mut marks = BTreeMap::<String, (Value, Vec<&Stated<_>>)>::new();
    for (node, value) in builder.values.iter().filter(|(node, _)| asked.marks.contains_key(node)) {
        marks.entry(value.key()).or_insert_with(|| (value.clone(), Vec::new())).1.extend(asked.marks_of(*node));
    }
    let marked = |(key, (value, marks)): (String, (Value, Vec<&Stated<_>>))| {
        (key, Marked::new(value, marks.into_iter().map(|mark| (&mark.fact, mark.holds))))
    };
    let values = marks.into_iter().map(marked).collect();
    let sums = builder.numbers.iter().filter(|(node, _)| matches!(nodes.origin(**node), Origin::Sum(_)));
    let sums = sums.map(|(node, sum)| (*node, *sum)).collect();
    let gathered = asked.marks.iter().filter(|(node, _)| matches!(nodes.shape(**node), Type::List(_)));
    let remembers_lists = gathered.flat_map(|(_, marks)| marks).any(|mark| mark.holds);
    let world = World { principal, args, resource, scope, values, remembers_lists, flags: asked.flags.clone(), sums };
    Ok((world, builder.collision(&builder.values)))
}

fn numbers(problem: &Problem, asked: &Asked) -> Result<BTreeMap<Node, Decimal>, Obstacle> {
    let (nodes, truth) = (&problem.nodes, problem.circuit.constant(true));
    let mut numbers: Vec<Node> =
        asked.pieces.keys().copied().filter(|node| nodes.is_number(*node) && nodes.value(*node).is_none()).collect();
    // Sums are fixed last, so that they take what the amounts leave.
    numbers.sort_by_key(|node| matches!(nodes.origin(*node), Origin::Sum(_)));
    let positions: BTreeMap<Node, usize> = numbers.iter().copied().zip(0..).collect();
    let position = |node: Node| positions.get(&node).copied();
    let mut system = System::default();
    for (number, node) in numbers.iter().enumerate() {
        let least = nodes.least(*node);
        system.whole.push(*nodes.shape(*node) == Type::Int);
        system.wanted.push(least.unwrap_or((10 + number).into()));
        system.comparisons.extend(least.map(|at| (Comparison::AtLeast(number, Point { at, past: false }), truth)));
        system.comparisons.extend(asked.tests_of(*node).iter().filter_map(|test| match test.fact {
            Test::Below(point) if test.holds => Some((Comparison::Below(number, point), test.lit)),
            Test::Below(point) => Some((Comparison::AtLeast(number, point), test.lit)),
            _ => None,
        }));
    }
    system.comparisons.extend(asked.less.iter().filter_map(|stated| {
        let (left, right) = (position(stated.fact.0)?, position(stated.fact.1)?);
        let (low, high) = if stated.holds { (left, right) } else { (right, left) };
        Some((Comparison::Order { low, high, strict: stated.holds }, stated.lit))
    }));
    if let Some(lits) = system.conflict(&problem.work) {
        return Err(Obstacle::Conflict(lits));
    }
    let values =
        system.solve(&problem.work, truth).ok_or(Obstacle::Stuck(Vec::new(), Doubt::NoValue("a number".into())))?;
    Ok(numbers.into_iter().zip(values).collect())
}

struct Builder<'a> {
    nodes: &'a Nodes,
    work: &'a Work,
    asked: &'a Asked,
    /// How many items of each list are witnesses.
    items: &'a BTreeMap<Node, usize>,
    numbers: BTreeMap<Node, Decimal>,
    /// The values chosen so far.
    values: BTreeMap<Node, Value>,
    /// How many fresh words are taken.
    words: usize,
    spelling: usize,
}

impl Builder<'_> {
    fn json(&mut self, node: Node, twin: Twin) -> Result<Json, Obstacle> {
        let json = match self.nodes.shape(node) {
            Type::Record(_) => self.record(node)?,
            Type::List(_) => Json::Array(self.list(node)?),
            _ => {
                let content = self.content(node)?;
                return self.scalar(node, &content, twin);
            }
        };
        let declared = [Side::Old, Side::New].into_iter().filter_map(|side| self.nodes.declared(node, side));
        self.values.extend(declared.filter_map(|ty| ty.read(&json).ok()).take(1).map(|value| (node, value)));
        Ok(json)
    }

    fn record(&mut self, node: Node) -> Result<Json, Obstacle> {
        let records = [Side::Old, Side::New].map(|side| self.nodes.record(node, side).unwrap_or_default());
        let fields: Vec<&Field> = records.iter().flat_map(|record| &record.fields).collect();
        let mut members: Vec<(SmolStr, Json)> = Vec::new();
        for field in &fields {
            let alike = || fields.iter().filter(|other| other.name == field.name);
            let made = |field: &Field| self.nodes.find(Origin::Field(node, field.name.clone()), &shape_of(&field.ty));
            let needed = alike()
                .any(|field| !field.optional || made(field).is_some_and(|node| self.asked.pieces.contains_key(&node)));
            let present = self.asked.present.get(&(node, Some(field.name.clone()))).copied().unwrap_or(needed);
            if !present || members.iter().any(|(name, _)| *name == field.name) {
                continue;
            }
            let fits = |field: &&Field| made(field).is_none_or(|node| self.asked.fits.get(&node) != Some(&false));
            // Where the policies disagree about the type, a value of the narrower one is likelier to be read by both.
            let idle = |field: &Field| !made(field).is_some_and(|node| self.asked.pieces.contains_key(&node));
            let json = match alike().copied().filter(fits).min_by_key(|field| (idle(field), breadth(&field.ty))) {
                Some(field) => match made(field) {
                    Some(node) => {
                        let twin = alike().find(|other| made(other) != Some(node));
                        self.json(node, twin.and_then(|twin| Some((&twin.ty, *self.asked.fits.get(&made(twin)?)?))))?
                    }
                    None => sample(&field.ty),
                },
                None => Json::Array(vec![Json::Null]),
            };
            members.push((field.name.clone(), json));
        }
        let others =
            self.nodes.find(Origin::Others(node), &Type::Text).filter(|node| self.asked.pieces.contains_key(node));
        if self.asked.present.get(&(node, None)).copied().unwrap_or(others.is_some()) {
            let mut names = (1..).map(|number| smol_str::format_smolstr!("undeclared{number}"));
            let name = names.find(|name| fields.iter().all(|field| field.name != *name)).unwrap_or_default();
            members.push((name, others.map_or_else(|| Ok(sample(&Type::Text)), |node| self.json(node, None))?));
        }
        Ok(Json::Object(members))
    }

    fn list(&mut self, list: Node) -> Result<Vec<Json>, Obstacle> {
        let Type::List(shape) = self.nodes.shape(list) else { return Ok(Vec::new()) };
        let count = self.items.get(&list).copied().unwrap_or(0);
        let items: Vec<Node> =
            (0..count).filter_map(|position| self.nodes.find(Origin::Item(list, position), shape)).collect();
        let mut items: Vec<Json> = items.into_iter().map(|item| self.json(item, None)).collect::<Result<_, _>>()?;
        // Repeating an item changes no quantifier.
        if let Some(first) = items.first().cloned() {
            let length = self.length(list).clamp(count, MAX_LIST.max(count));
            if !self.work.spend((length - count) * first.to_string().len()) {
                return Err(Obstacle::Stuck(Vec::new(), Doubt::Work(self.work.limit)));
            }
            items.resize(length, first);
        }
        Ok(items)
    }

    /// The length chosen for `list`, or for a list that it is gathered into, less what others may add to that.
    fn length(&self, list: Node) -> usize {
        let lengths = self.numbers.iter().filter_map(|(node, length)| {
            let (Origin::Part(of, Accessor::Length), Ok(length)) = (self.nodes.origin(*node), usize::try_from(*length))
            else {
                return None;
            };
            match self.nodes.origin(*of) {
                Origin::Gathered(_, lists)
                    if lists.iter().find(|list| self.items.contains_key(list)) == Some(&list) =>
                {
                    Some(length.saturating_sub(self.spelling))
                }
                _ => (*of == list).then_some(length),
            }
        });
        lengths.max().unwrap_or(0)
    }

    /// The spelling of what has to stand inside `node`: simple commands, paths and links.
    fn content(&mut self, node: Node) -> Result<String, Obstacle> {
        let mut pieces = Vec::new();
        for list in self.asked.pieces.get(&node).into_iter().flatten() {
            let before = match self.nodes.origin(*list) {
                Origin::Part(_, Accessor::Parts) => " && ",
                Origin::Inside(_, Content::Writes) => " > ",
                Origin::Inside(..) => " ",
                _ => continue,
            };
            pieces.extend(self.list(*list)?.iter().filter_map(Json::as_str).map(|text| format!("{before}{text}")));
        }
        Ok(pieces.concat().trim_start_matches(" && ").to_owned())
    }
}

fn breadth(ty: &Type) -> u8 {
    match ty {
        Type::Json => 4,
        Type::List(_) => 3,
        Type::Text => 2,
        Type::Decimal | Type::Account => 1,
        _ => 0,
    }
}
