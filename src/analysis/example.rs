//! A solver's model as a real call: judged by the real evaluator, and put into words.

use std::fmt;

use serde::Serialize;
use smol_str::SmolStr;

use super::encode::Reader;
use super::solver::{Flag, World};
use crate::eval::{Call, Decision, Evaluator, Evidence, Refusal, read_scope};
use crate::lang::{Per, Program, Rule, Window, spell_name};
use crate::model::{Json, Labels, Principal, Request, Trust, Truth};
use crate::value::{Decimal, Value};

/// A call, and the circumstances that matter to its verdict.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// The request.
    pub request: Request,
    /// The conversation's scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Json>,
    /// The evidence, a clause each.
    pub given: Vec<String>,
}

impl Example {
    /// Describes a call to `tool`. The `readers` say which windows there are.
    pub(super) fn new<'r, 'p: 'r>(
        tool: &SmolStr,
        world: &World,
        readers: impl Iterator<Item = &'r Reader<'p>>,
    ) -> Example {
        let mut given = Vec::new();
        let Principal { id, tenant, roles } = &world.principal;
        let usual = Principal::new(World::PRINCIPAL);
        given.extend((*id != usual.id).then(|| format!("the principal is {}", Json::from(id.as_str()))));
        given.extend((*tenant != usual.tenant).then(|| format!("the tenant is {}", Json::from(tenant.as_str()))));
        given.extend(roles.iter().map(|role| format!("the principal has the role {}", Json::from(role.as_str()))));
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
        for (window, past) in readers.flat_map(|reader| pasts(reader, world)).filter(|(_, past)| !past.is_zero()) {
            let what = if window.amount.is_some() { "total" } else { "count" };
            let within = window.within.map(|seconds| format!(" within {}", duration(seconds))).unwrap_or_default();
            let clause = format!("the {what} per {}{within} is {past} before this call", per(window.per));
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

fn per(per: Per) -> &'static str {
    match per {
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
pub(super) fn pasts<'p>(reader: &Reader<'p>, world: &World) -> Vec<(&'p Window, Decimal)> {
    let call = Call::read(reader.program, &request(&reader.tool.name, world)).ok();
    let past = |window: &Window, node| {
        let own = call.as_ref()?.amount(window.amount.as_ref()).ok()?;
        Some(world.sums.get(node)?.saturating_sub(own).max(Decimal::ZERO).normalize())
    };
    reader
        .tool
        .windows
        .iter()
        .zip(reader.windows.iter())
        .map(|(window, node)| (window, past(window, node).unwrap_or_default()))
        .collect()
}

/// Runs `visit` on the real evaluator, with findings or without.
pub(super) fn evaluate<'p, T>(
    reader: &Reader<'p>,
    world: &World,
    findings: bool,
    visit: impl FnOnce(&Evaluator<'_, 'p, Chosen>) -> T,
) -> Result<T, Refusal> {
    let call = Call::read(reader.program, &request(&reader.tool.name, world))?;
    let mut scope = read_scope(reader.program, call.tool, world.scope.as_ref())?;
    if !call.tool.reads_scope {
        // An invariant may read it where no rule does.
        scope = reader.program.scope.read(world.scope.as_ref().unwrap_or(&Json::Null)).unwrap_or_default();
    }
    let sum = |(window, past): (&Window, Decimal)| Ok(call.amount(window.amount.as_ref())?.saturating_add(past));
    let windows = pasts(reader, world).into_iter().map(sum).collect::<Result<_, Refusal>>()?;
    Ok(visit(&Evaluator::new(&call, &scope, &Chosen { program: reader.program, world, windows, findings })))
}

/// The real evaluator's decision.
pub(super) fn decide<'p>(reader: Option<&Reader<'p>>, world: &World) -> Decision<'p> {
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
}
