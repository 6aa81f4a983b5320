//! Turns the facts that a goal needs into a real call, or finds the law that they break.

mod asked;
mod automata;
mod candidates;
mod laws;
mod ordered;
mod overlap;
mod scalars;
mod sql;

use std::collections::BTreeMap;

use smol_str::SmolStr;

use self::asked::Asked;
use super::circuit::Lit;
use super::facts::Stated;
use super::nodes::{Content, Input, Node, Nodes, Origin, Side, shape_of};
use super::problem::Problem;
use super::search::{Doubt, Needs};
use super::work::Work;
use super::world::{Held, Marked, World};
use crate::model::{Json, Principal};
use crate::value::{Accessor, Decimal, Field, Type, Value};

const MAX_LIST: usize = 100_000;

/// Why some facts give no call.
pub(super) enum Obstacle {
    /// The model was impossible, and the problem has been refined: solve again.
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
        // Two nodes got the same value but conflicting marks. State that equal values share marks, and have the solver
        // decide whether these two are equal.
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
    let numbers = ordered::ordinals(problem, asked)?;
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
    principal.attributes = filled(input(Input::Attributes, record())?).map(Box::new);
    let scope = filled(input(Input::Scope, record())?);
    let resource = filled(input(Input::Resource, record())?);
    let args = input(Input::Args, record())?.unwrap_or(Json::Object(Box::default()));
    let records = builder.records()?;
    let now = nodes.find(Origin::Input(Input::Now), &Type::Time).and_then(|now| builder.numbers.get(&now));
    let now = now.and_then(|seconds| seconds.checked_mul(1000.into())?.ceil().try_into().ok());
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
    let world = World {
        principal,
        args,
        resource,
        scope,
        values,
        remembers_lists,
        flags: asked.flags.clone(),
        sums,
        records,
        now,
    };
    Ok((world, builder.collision(&builder.values)))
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
            Type::List(_) => Json::Array(self.list(node)?.into()),
            Type::Sql if let Some(text) = self.sql(node)? => text.into(),
            _ => {
                let content = self.content(node)?;
                return self.scalar(node, &content, twin);
            }
        };
        let declared = [Side::Old, Side::New].into_iter().filter_map(|side| self.nodes.declared(node, side));
        self.values.extend(declared.filter_map(|ty| ty.read(&json).ok()).take(1).map(|value| (node, value)));
        Ok(json)
    }

    /// The records that the lookups hold. A key's node precedes its row's node, so the key already has a value.
    fn records(&mut self) -> Result<Vec<Held>, Obstacle> {
        let mut held = Vec::new();
        for &node in self.asked.pieces.keys() {
            let (source, key) = match self.nodes.origin(node) {
                Origin::Row(source, key) => match self.value_of(*key) {
                    Some(key) => (source, Some(key)),
                    None => continue,
                },
                Origin::Rows(source, _) => (source, None),
                _ => continue,
            };
            let found = self.asked.found.get(&node).map_or(&[][..], Vec::as_slice);
            let unlike: Vec<SmolStr> = found.iter().filter(|(_, holds)| !holds).map(|(ty, _)| ty.clone()).collect();
            let records = match key {
                _ if self.asked.unknown.contains(&node) => vec![None],
                Some(_) if !found.is_empty() && unlike.len() == found.len() => Vec::new(),
                Some(_) => vec![Some(self.json(node, None)?)],
                None => self.list(node)?.into_iter().map(Some).collect(),
            };
            let hold = |record| Held { source: source.clone(), key: key.clone(), record, unlike: unlike.clone() };
            held.extend(records.into_iter().map(hold));
        }
        Ok(held)
    }

    fn value_of(&self, node: Node) -> Option<Value> {
        let chosen = self.nodes.value(node).or_else(|| self.values.get(&node)).cloned();
        chosen.or_else(|| self.nodes.shape(node).at(*self.numbers.get(&node)?))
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
                    None => field.ty.sample(),
                },
                None => Json::Array([Json::Null].into()),
            };
            members.push((field.name.clone(), json));
        }
        let others =
            self.nodes.find(Origin::Others(node), &Type::Text).filter(|node| self.asked.pieces.contains_key(node));
        if self.asked.present.get(&(node, None)).copied().unwrap_or(others.is_some()) {
            let mut names = (1..).map(|number| smol_str::format_smolstr!("undeclared{number}"));
            let name = names.find(|name| fields.iter().all(|field| field.name != *name)).unwrap_or_default();
            members.push((name, others.map_or_else(|| Ok(Type::Text.sample()), |node| self.json(node, None))?));
        }
        Ok(Json::Object(members.into()))
    }

    fn list(&mut self, list: Node) -> Result<Vec<Json>, Obstacle> {
        let Type::List(shape) = self.nodes.shape(list) else { return Ok(Vec::new()) };
        let count = self.items.get(&list).copied().unwrap_or(0);
        let items: Vec<Node> =
            (0..count).filter_map(|position| self.nodes.find(Origin::Item(list, position), shape)).collect();
        let mut items: Vec<Json> = items.into_iter().map(|item| self.json(item, None)).collect::<Result<_, _>>()?;
        // Pad to the wanted length with copies of the first item, which changes no quantifier's answer.
        if let Some(first) = items.first().cloned() {
            let length = self.length(list).clamp(count, MAX_LIST.max(count));
            if !self.work.spend((length - count) * first.to_string().len()) {
                return Err(Obstacle::Stuck(Vec::new(), Doubt::Work(self.work.limit)));
            }
            items.resize(length, first);
        }
        Ok(items)
    }

    /// The length chosen for `list`, or for a gathered list that includes it. In that case each retry (`spelling`)
    /// leaves one more item to the other lists.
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
