//! A solver's model as a real call: judged by the real evaluator, and put into words.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use smol_str::SmolStr;

use super::encode::{CallEncoder, identity};
use super::solver::{Flag, Held, World};
use crate::eval::{Call, Decision, Evaluator, Evidence, Lookups, Refusal, read_scope};
use crate::lang::{Key, Lookup, Per, Program, Rule, Window, spell_name};
use crate::model::{Json, Labels, Principal, Request, Trust, Truth};
use crate::value::{Decimal, Type, Value};

/// A call, and the circumstances that matter to its verdict.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// The request.
    pub request: Request,
    /// The conversation's scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Json>,
    /// The evidence in words, one phrase per fact.
    pub given: Vec<String>,
}

impl Example {
    /// Describes a call to `tool`. The `readers` say which windows there are.
    pub(super) fn new<'r, 'p: 'r>(
        tool: &SmolStr,
        world: &World,
        readers: impl Iterator<Item = &'r CallEncoder<'p>>,
    ) -> Example {
        let mut given = Vec::new();
        let readers: Vec<&CallEncoder> = readers.collect();
        let Principal { id, tenant, roles, attributes } = &world.principal;
        let usual = Principal::new(World::PRINCIPAL);
        given.extend((*id != usual.id).then(|| format!("the principal is {}", Json::from(id.as_str()))));
        given.extend((*tenant != usual.tenant).then(|| format!("the tenant is {}", Json::from(tenant.as_str()))));
        given.extend(roles.iter().map(|role| format!("the principal has the role {}", Json::from(role.as_str()))));
        given.extend(attributes.iter().map(|attributes| format!("the principal has {attributes}")));
        given.extend(world.now.map(|now| format!("it is {}", time(now))));
        for (lookup, key, record) in readers.iter().flat_map(|reader| records(reader.program, world)) {
            let clause = format!("{}[{}] is {record}", lookup.1.name, key.to_json());
            given.extend((!given.contains(&clause)).then_some(clause));
        }
        let awaited = world.records.iter().any(|held| held.record.is_none());
        given.extend(awaited.then(|| "a result that a lookup reads is outstanding".to_owned()));
        given.extend(world.scope.iter().map(|scope| format!("the scope is {scope}")));
        for marked in world.values.values() {
            let value = marked.value.to_json();
            given.push(match marked.trust {
                Trust::User => format!("the user named {value}"),
                trust => format!("{value} is {trust}"),
            });
            given.extend(marked.sources.iter().map(|(tool, truth)| {
                format!("{value} {} through {tool}", if *truth == Truth::True { "came" } else { "may have come" })
            }));
            given.extend(marked.remembered.then(|| format!("a person approved {value} earlier")));
        }
        given.extend(world.remembers_lists.then(|| "a person approved the same values earlier".to_owned()));
        given.extend(world.flags.iter().filter_map(|(flag, holds)| match (flag, holds) {
            (Flag::Tainted, _) => Some(format!("the conversation is {}", if *holds { "untrusted" } else { "trusted" })),
            (Flag::Label(label), true) => Some(format!("the conversation has the label {label}")),
            (Flag::Carried(label), true) => Some(format!("the call carries the label {label}")),
            _ => None,
        }));
        for (window, past) in readers.iter().flat_map(|reader| pasts(reader, world)).filter(|(_, past)| !past.is_zero())
        {
            let what = if window.amount.is_some() { "total" } else { "count" };
            let within = window.within.map(|seconds| format!(" within {}", duration(seconds))).unwrap_or_default();
            let clause = format!("the {what} per {}{within} is {past} before this call", per(window));
            given.extend((!given.contains(&clause)).then_some(clause));
        }
        Example { request: request(tool, world), scope: world.scope.clone(), given }
    }
}

/// The call, as a test spells it.
impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell_call(&self.request.tool, &self.request.args, self.request.resource.as_ref()))
    }
}

/// `tool(name: value) resource { ... }`.
pub(super) fn spell_call(tool: &str, args: &Json, resource: Option<&Json>) -> String {
    let resource = resource.map(|resource| format!(" resource {{ {} }}", spell_members(resource))).unwrap_or_default();
    format!("{}({}){resource}", spell_name(tool), spell_members(args))
}

/// `name: value, name: value`.
pub(super) fn spell_members(object: &Json) -> String {
    let members =
        object.as_object().unwrap_or_default().iter().map(|(name, value)| format!("{}: {value}", spell_name(name)));
    members.collect::<Vec<_>>().join(", ")
}

/// `seconds` in the largest unit that divides it.
pub(super) fn duration(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// A time in milliseconds, as a policy writes it.
pub(super) fn time(milliseconds: i64) -> String {
    Type::Time.at(Decimal::new(milliseconds, 3)).map(|time| time.to_string()).unwrap_or_default()
}

/// Each record that a lookup of `program` holds: the lookup with its position, the key, and the record's fields.
pub(super) fn records<'p>(program: &'p Program, world: &World) -> Vec<((usize, &'p Lookup), Value, Json)> {
    let mut found = Vec::new();
    for (position, lookup) in program.lookups.iter().enumerate() {
        let (source, ty) = (identity(program, position), lookup.record.to_string());
        let fits = |held: &&Held| held.source == source && !held.unlike.iter().any(|other| *other == ty);
        for held in world.records.iter().filter(fits) {
            let Some(given) = &held.record else { continue };
            let own = if let Key::Field(field) = lookup.key { lookup.record.fields.get(field) } else { None };
            let spelled =
                own.and_then(|field| given.get(&field.name).cloned()).unwrap_or_else(|| lookup.key_type.sample());
            let Some(key) = held.key.clone().or_else(|| lookup.key_type.read(&spelled).ok()) else { continue };
            let fields = lookup.record.fields.iter().filter_map(|field| {
                Some((
                    field.name.clone(),
                    if own == Some(field) { key.to_json() } else { given.get(&field.name)?.clone() },
                ))
            });
            let record = Json::Object(fields.collect());
            found.push(((position, lookup), key, record));
        }
    }
    found
}

fn per(window: &Window) -> &'static str {
    match window.per {
        Per::Tenant if !window.selection.by.is_empty() => "value",
        Per::Principal => "principal",
        Per::Tenant => "tenant",
        Per::Conversation => "conversation",
        Per::Destination => "destination",
    }
}

fn request(tool: &SmolStr, world: &World) -> Request {
    Request {
        resource: world.resource.clone(),
        ..Request::new(world.principal.clone(), tool.clone(), world.args.clone())
    }
}

/// What earlier permits add to each of the tool's windows.
pub(super) fn pasts<'p>(reader: &CallEncoder<'p>, world: &World) -> Vec<(&'p Window, Decimal)> {
    let shares =
        with_evaluator(reader, world, Vec::new(), true, |evaluator| shares(reader, evaluator)).and_then(|all| all);
    let past = |position: usize| {
        let (sum, own) = (world.sums.get(reader.windows.get(position)?)?, shares.as_ref().ok()?.get(position)?);
        Some(sum.saturating_sub(*own).max(Decimal::ZERO).normalize())
    };
    reader
        .tool
        .windows
        .iter()
        .enumerate()
        .map(|(position, window)| (window, past(position).unwrap_or_default()))
        .collect()
}

fn shares(reader: &CallEncoder, evaluator: &Evaluator<'_, '_, Chosen>) -> Result<Vec<Decimal>, Refusal> {
    reader.tool.windows.iter().map(|window| evaluator.own_share(window)).collect()
}

/// Runs `visit` on the real evaluator, with findings or without.
pub(super) fn evaluate<'p, T>(
    reader: &CallEncoder<'p>,
    world: &World,
    findings: bool,
    visit: impl FnOnce(&Evaluator<'_, 'p, Chosen>) -> T,
) -> Result<T, Refusal> {
    let shares = with_evaluator(reader, world, Vec::new(), true, |evaluator| shares(reader, evaluator))??;
    let windows = pasts(reader, world).into_iter().zip(shares).map(|((_, past), own)| own.saturating_add(past));
    with_evaluator(reader, world, windows.collect(), findings, visit)
}

fn with_evaluator<'p, T>(
    reader: &CallEncoder<'p>,
    world: &World,
    windows: Vec<Decimal>,
    findings: bool,
    visit: impl FnOnce(&Evaluator<'_, 'p, Chosen>) -> T,
) -> Result<T, Refusal> {
    let program = reader.program;
    let call = Call::read(program, &request(&reader.tool.name, world))?;
    let scope = read_scope(program, call.tool, world.scope.as_ref())?;
    let mut lookups = Lookups::default();
    for ((position, lookup), key, record) in records(program, world) {
        if let Ok(fields) = lookup.record.read(&record) {
            lookups.insert(position, &key, Value::Record(fields), Default::default());
        }
    }
    Ok(visit(&Evaluator::new(&call, &scope, &Chosen { program, world, windows, lookups, findings })))
}

/// The real evaluator's decision.
pub(super) fn decide<'p>(reader: Option<&CallEncoder<'p>>, world: &World) -> Decision<'p> {
    let Some(reader) = reader else {
        return Refusal::deny("undeclared_tool", "The policy does not declare this tool.").into();
    };
    let [with, without] = [true, false].map(|findings| {
        evaluate(reader, world, findings, |evaluator| evaluator.decide()).unwrap_or_else(Decision::from)
    });
    with.and(without)
}

/// The evidence that a model chose.
pub(super) struct Chosen<'a> {
    program: &'a Program,
    world: &'a World,
    windows: Vec<Decimal>,
    lookups: Lookups,
    findings: bool,
}

impl Evidence for Chosen<'_> {
    fn trust(&self, value: &Value) -> Trust {
        let trust = self.world.values.get(&value.key()).map_or(Trust::Untrusted, |marked| marked.trust);
        if self.findings { trust } else { trust.max(Trust::Untrusted) }
    }

    fn conversation_trusted(&self) -> Truth {
        Truth::from(self.world.flag(&Flag::Tainted) != Some(true))
    }

    fn has_read(&self, labels: Labels) -> Truth {
        Truth::from(self.program.labels_named(&self.world.labels()).intersects(labels))
    }

    fn carries(&self, labels: Labels) -> Truth {
        Truth::from(self.program.labels_named(&self.world.carried()).intersects(labels))
    }

    fn came_through(&self, value: &Value, tools: &[SmolStr]) -> Truth {
        let marked = self.world.values.get(&value.key());
        let unvouched = tools == [Trust::Untrusted.as_str()] && self.trust(value) < Trust::Trusted;
        Truth::any(tools.iter().filter_map(|tool| marked?.sources.get(tool).copied())).max(unvouched.into())
    }

    fn remembered(&self, _: &Rule, value: &Value) -> bool {
        let listed = self.world.remembers_lists && matches!(value, Value::List(_));
        self.world.values.get(&value.key()).map_or(listed, |marked| marked.remembered)
    }

    fn remembered_up_to(&self, rule: &Rule, value: &Value) -> Option<Decimal> {
        self.remembered(rule, value).then_some(Decimal::MAX)
    }

    fn windows(&self) -> &[Decimal] {
        &self.windows
    }

    fn now(&self) -> Option<i64> {
        self.world.now.or(Some(0))
    }

    fn records(&self, lookup: usize, key: Option<&Value>) -> Option<Cow<'_, [Value]>> {
        let is_awaited = |held: &Held| {
            held.record.is_none()
                && held.source == identity(self.program, lookup)
                && held.key.as_ref().zip(key).is_none_or(|(own, key)| own.key() == key.key())
        };
        (!self.world.records.iter().any(is_awaited)).then(|| self.lookups.find(lookup, key).records.into())
    }
}
