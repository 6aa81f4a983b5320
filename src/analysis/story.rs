//! Turns a solver's model into a `test` block: the conversation that gives a call its evidence, then the call.

use std::cmp::Reverse;

use smol_str::SmolStr;

use super::encode::CallEncoder;
use super::example::{duration, pasts, records, spell_call, spell_members, time};
use super::solver::{Flag, World};
use crate::lang::{
    Approving, Atom, Formula, Key, Per, Person, Program, Provider, Returns, Step, Term, TestStep, Window,
};
use crate::model::{Json, Principal, Trust, Truth};
use crate::value::{Decimal, Record, Value};

const UNRELATED: &str = "Nothing to add.";

/// The test steps that set up the evidence in `world`. Best effort: the caller checks them on the real gate.
pub(super) fn lead_up(reader: &CallEncoder, world: &World) -> Vec<TestStep> {
    let mut steps = earlier_permits(reader, world);
    if !steps.iter().any(|step| matches!(step, TestStep::User(_))) {
        steps.extend(opening(world, world.principal.id.clone()));
    }
    let waits = steps.iter().map(|step| if let TestStep::Wait(seconds) = step { *seconds } else { 0 });
    let waited = waits.fold(0, u64::saturating_add).saturating_mul(1000);
    steps.splice(..0, world.now.map(|now| TestStep::Now(now.saturating_sub_unsigned(waited).max(0))));
    steps.extend(returned_records(reader.program, world));
    for marked in world.values.values() {
        let mut texts = Vec::new();
        match &marked.value {
            Value::Json(json) => json.for_each_text(&mut |text| texts.push(text.to_owned())),
            value => texts.push(value.to_string()),
        }
        // Quote each value, so that even a short number counts as mentioned.
        let mention =
            |verb: &str| texts.iter().map(|text| format!("{verb} '{text}'")).collect::<Vec<_>>().join(", ") + ".";
        let from_tool =
            |(tool, truth): (&SmolStr, &Truth)| *truth == Truth::True && reader.program.tool(tool).is_some();
        match marked.trust {
            Trust::User => steps.push(TestStep::User(mention("Use"))),
            Trust::Trusted if !marked.sources.iter().any(from_tool) => {
                steps.push(TestStep::System(mention("On file is")))
            }
            Trust::Refuted => steps.push(TestStep::Refute(mention("Experts agree on"))),
            Trust::Trusted | Trust::Untrusted => {}
        }
        let read = |(tool, truth): (&SmolStr, &Truth)| {
            if tool == Atom::DOUBTED {
                return TestStep::Doubt(mention("Some say to use"));
            }
            let labelled = tool.strip_prefix(Atom::LABELLED).and_then(|label| labelling(reader.program, world, label));
            result(
                reader.program,
                labelled.unwrap_or(tool),
                if *truth == Truth::True { mention("It is") } else { UNRELATED.to_owned() },
            )
        };
        steps.extend(marked.sources.iter().map(read));
    }
    if world.flag(&Flag::Tainted) == Some(true) {
        steps.push(TestStep::Quoted("Text from a stranger.".to_owned()));
    }
    // A label set by `context` also counts as carried, so one that must not be carried is set by a tool's result.
    let (read, labels): (Vec<_>, Vec<_>) =
        world.labels().into_iter().partition(|label| world.flag(&Flag::Carried(label.clone())) == Some(false));
    steps.extend(read.iter().filter_map(|label| {
        Some(result(reader.program, labelling(reader.program, world, label)?, UNRELATED.to_owned()))
    }));
    steps.extend((!labels.is_empty()).then_some(TestStep::Context { trust: Trust::User, labels }));
    steps
}

/// A result for each record that a lookup holds.
fn returned_records(program: &Program, world: &World) -> impl Iterator<Item = TestStep> {
    records(program, world).into_iter().filter_map(|((_, lookup), key, record)| {
        let Provider { tool, at } = lookup.providers.first()?;
        let declared = &program.tool(tool)?.args;
        let mut args = declared.sample();
        if let Key::Argument(name) = &lookup.key {
            set(&mut args, declared, declared.position(name)?, key.to_json());
        }
        let content = at.iter().rev().fold(record, |inner, step| match step {
            Step::Key(name) => Json::Object([(name.clone(), inner)].into()),
            Step::Index(_) | Step::Each => Json::Array([inner].into()),
            Step::Below => inner,
        });
        Some(TestStep::Result { tool: tool.clone(), args, content })
    })
}

fn opening(world: &World, id: SmolStr) -> Vec<TestStep> {
    let Principal { tenant, roles, attributes, .. } = world.principal.clone();
    let tenant = Some(tenant).filter(|tenant| *tenant != Principal::new("").tenant);
    let principal = TestStep::Principal { id, tenant, roles, attributes: attributes.map(|attributes| *attributes) };
    [principal]
        .into_iter()
        .chain(world.scope.clone().map(TestStep::Scope))
        .chain([TestStep::User("Go ahead.".to_owned())])
        .collect()
}

fn result(program: &Program, tool: &SmolStr, text: String) -> TestStep {
    match program.tool(tool) {
        Some(declared) => TestStep::Result { tool: tool.clone(), args: declared.args.sample(), content: text.into() },
        None => TestStep::Quoted(text),
    }
}

/// The tool whose result adds `label` with the fewest unwanted labels, distrust and conditions.
fn labelling<'p>(program: &'p Program, world: &World, label: &str) -> Option<&'p SmolStr> {
    let label = program.label(label)?;
    let barred = |clause: &Returns| {
        program.label_names(clause.labels).into_iter().any(|name| world.flag(&Flag::Label(name)) == Some(false))
    };
    let tools = program.tools.iter().filter(|tool| tool.returns.iter().any(|clause| clause.labels.intersects(label)));
    let cost = |returns: &[Returns]| {
        let conditional = returns.iter().any(|clause| clause.when != Formula::Const(true));
        let taints = returns.iter().any(|clause| clause.trust < Trust::Trusted || !clause.at.is_empty());
        (returns.iter().any(barred), taints && world.flag(&Flag::Tainted) == Some(false), conditional)
    };
    tools.min_by_key(|tool| cost(&tool.returns)).map(|tool| &tool.name)
}

/// `earlier` lines for each window's past, the widest first, each placed where the other windows do not see it.
fn earlier_permits(reader: &CallEncoder, world: &World) -> Vec<TestStep> {
    let reach = |window: &Window| window.within.unwrap_or(u64::MAX);
    let breadth =
        |per| [Per::Conversation, Per::Principal, Per::Destination, Per::Tenant].iter().position(|known| *known == per);
    let mut windows = pasts(reader, world);
    windows.sort_by_key(|(window, _)| Reverse((reach(window), breadth(window.per))));
    let mut steps = Vec::new();
    let mut own = false;
    for (position, (window, past)) in windows.iter().enumerate() {
        let alike =
            |(other, _): &&(&Window, Decimal)| (&other.amount, &other.selection) == (&window.amount, &window.selection);
        let later = || windows.iter().skip(position + 1).filter(alike);
        let inside = later().filter(|(other, _)| other.per == window.per || window.per == Per::Tenant);
        let more = past - inside.map(|(_, past)| *past).max().unwrap_or_default();
        if more <= Decimal::ZERO {
            continue;
        }
        let hidden_from = |per| window.per != per && windows.iter().filter(alike).any(|(other, _)| other.per == per);
        let by_another = window.per != Per::Conversation && hidden_from(Per::Principal);
        let elsewhere = by_another || hidden_from(Per::Conversation);
        if elsewhere || !own {
            steps.extend(opening(world, if by_another { "colleague".into() } else { world.principal.id.clone() }));
        }
        own = !elsewhere;
        let mut args = if hidden_from(Per::Destination) { reader.tool.args.sample() } else { world.args.clone() };
        let mut resource = world.resource.clone();
        let amount = Value::Decimal(more).to_json();
        let times = match (&window.amount, resource.as_mut().zip(reader.tool.resource.as_ref())) {
            (None, _) => u64::try_from(more).unwrap_or(u64::MAX),
            (Some(Term::Arg(position)), _) => set(&mut args, &reader.tool.args, *position, amount),
            (Some(Term::Resource(position)), Some((resource, record))) => set(resource, record, *position, amount),
            _ => 1,
        };
        steps.push(TestStep::Earlier { times, tool: reader.tool.name.clone(), args, resource });
        let shorter = later().filter(|(other, _)| other.within != window.within).find_map(|(other, _)| other.within);
        steps.extend(shorter.map(|seconds| TestStep::Wait(seconds + 1)));
    }
    if !own && !steps.is_empty() {
        steps.extend(opening(world, world.principal.id.clone()));
    }
    steps
}

/// Sets the field at `position` to `amount`. Returns 1, the number of permits needed to add that amount.
fn set(object: &mut Json, record: &Record, position: usize, amount: Json) -> u64 {
    if let (Json::Object(members), Some(field)) = (object, record.fields.get(position)) {
        let others = std::mem::take(members).into_iter().filter(|(name, _)| *name != field.name);
        *members = others.chain([(field.name.clone(), amount)]).collect();
    }
    1
}

/// A `test` block.
pub(super) fn spell(name: &str, steps: &[TestStep]) -> String {
    let text = |text: &str| Json::from(text);
    let names = |before: &str, names: &[SmolStr]| {
        let names = names.iter().map(|name| crate::lang::spell_name(name)).collect::<Vec<_>>().join(", ");
        if names.is_empty() { names } else { format!("{before}{names}") }
    };
    let with_roles = |roles: &[SmolStr]| {
        let roles = roles.iter().map(|role| text(role).to_string()).collect::<Vec<_>>().join(", ");
        if roles.is_empty() { roles } else { format!(" roles [{roles}]") }
    };
    let line = |step: &TestStep| match step {
        TestStep::Now(milliseconds) => format!("now {}", text(&time(*milliseconds))),
        TestStep::Principal { id, tenant, roles, attributes } => {
            let attributes =
                attributes.as_ref().map(|all| format!(" with {{ {} }}", spell_members(all))).unwrap_or_default();
            let tenant = tenant.as_ref().map(|tenant| format!(" tenant {}", text(tenant))).unwrap_or_default();
            format!("principal {}{tenant}{}{attributes}", text(id), with_roles(roles))
        }
        TestStep::Scope(scope) => format!("scope {{ {} }}", spell_members(scope)),
        TestStep::Conversation { child } => format!("conversation{}", if *child { " child" } else { "" }),
        TestStep::User(said) => format!("user {}", text(said)),
        TestStep::System(said) => format!("system {}", text(said)),
        TestStep::Quoted(said) => format!("quoted {}", text(said)),
        TestStep::Summary(said) => format!("summary {}", text(said)),
        TestStep::Doubt(said) => format!("doubt {}", text(said)),
        TestStep::Refute(said) => format!("refute {}", text(said)),
        TestStep::Result { tool, args, content } => format!("result {} = {content}", spell_call(tool, args, None)),
        TestStep::Context { trust, labels } => format!("context {trust}{}", names(" with ", labels)),
        TestStep::Earlier { times, tool, args, resource } => {
            let times = if *times == 1 { String::new() } else { format!("{times} times ") };
            format!("earlier {times}{}", spell_call(tool, args, resource.as_ref()))
        }
        TestStep::Call { tool, args, resource, verdict, rules } => {
            format!("call {} => {verdict}{}", spell_call(tool, args, resource.as_ref()), names(" ", rules))
        }
        TestStep::Approve(Approving { by, lasting, refused }) => {
            let mut line = "approve".to_owned();
            if let Some(Person { name: Some(name), roles, passkey }) = by {
                line += &format!(" as {}{}", text(name), with_roles(roles));
                line.extend(passkey.then_some(" with passkey"));
            }
            line.extend(lasting.then_some(" lasting").into_iter().chain(refused.then_some(" => refused")));
            line
        }
        TestStep::Reject => "reject".to_owned(),
        TestStep::Wait(seconds) => format!("wait {}", duration(*seconds)),
    };
    format!(
        "test {} {{\n{}}}\n",
        text(name),
        steps.iter().map(|step| format!("  {}\n", line(step))).collect::<String>()
    )
}
