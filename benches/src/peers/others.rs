//! regorus and Cedar, which take minutes to build, and every engine on a generated policy of many rules.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Context as _, Result};
use cedar_policy::{EntityId, EntityTypeName, EntityUid, RestrictedExpression as Expression};
use gatewright::Verdict;
use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;

use super::engines::{Cel, Engine, Gatewright, verdict};
use super::{Times, measure, rules};
use crate::calls::Plain;
use crate::measure::{duration, table, time};

pub fn many_rules() -> Result<()> {
    let mut rows = Vec::new();
    for tools in [10, 1000] {
        let (requests, expected) = rules::requests(tools, 1024);
        let mut add = |name: &str, (load, times): (f64, Times)| {
            let times = [times.typed, times.from_json, load].map(duration);
            rows.push([name.to_owned(), (10 * tools).to_string()].into_iter().chain(times).collect());
        };
        let policy = rules::gate(tools);
        add("Gatewright", load_and_measure(|| Gatewright::load(&policy), &requests, &expected)?);
        let policy: String = (0..tools).map(rules::cedar).collect();
        add("Cedar", load_and_measure(|| Cedar::load(&policy), &requests[..16], &expected)?);
        let each =
            |spell: fn(usize) -> String| (0..tools).map(|tool| (rules::tool(tool), spell(tool))).collect::<Vec<_>>();
        let (cedar, cel, rego) = (each(rules::cedar), each(rules::cel), each(rules::rego));
        add("Cedar, indexed by hand", load_and_measure(|| ByTool::load(&cedar, Cedar::load), &requests, &expected)?);
        add("cel, indexed by hand", load_and_measure(|| ByTool::load(&cel, Cel::load), &requests, &expected)?);
        add(
            "regorus VM, indexed by hand",
            load_and_measure(|| ByTool::load(&rego, Regorus::load), &requests, &expected)?,
        );
    }
    table(&["engine", "rules", "evaluate a typed call", "JSON bytes to verdict", "load"], rows);
    Ok(())
}

fn load_and_measure<E: Engine>(
    load: impl Fn() -> Result<E>,
    requests: &[String],
    expected: &[Verdict],
) -> Result<(f64, Times)> {
    Ok((time(&load), measure(&load()?, requests, expected)?))
}

pub struct Regorus(RefCell<RegoVM>);

impl Regorus {
    pub fn load(source: &str) -> Result<Regorus> {
        let mut engine = regorus::Engine::new();
        engine.add_policy("gate.rego".to_owned(), source.to_owned())?;
        let policy = engine.compile_with_entrypoint(&"data.gate.verdict".into())?;
        let mut machine = RegoVM::new();
        machine.load_program(Compiler::compile_from_policy(&policy, &["data.gate.verdict"])?);
        Ok(Regorus(machine.into()))
    }
}

impl Engine for Regorus {
    type Typed<'a> = regorus::Value;

    fn read(&self, json: &str) -> Result<regorus::Value> {
        regorus::Value::from_json_str(json)
    }

    fn evaluate(&self, call: &regorus::Value) -> Result<Verdict> {
        let mut machine = self.0.borrow_mut();
        machine.set_input(call.clone());
        verdict(machine.execute()?.as_string()?)
    }
}

/// Cedar has two answers, so a `forbid` marked `@confirm` asks a person unless another one matches too.
pub struct Cedar {
    policies: cedar_policy::PolicySet,
    confirming: HashSet<cedar_policy::PolicyId>,
    authorizer: cedar_policy::Authorizer,
    entities: cedar_policy::Entities,
}

impl Cedar {
    pub fn load(source: &str) -> Result<Cedar> {
        let policies: cedar_policy::PolicySet = source.parse()?;
        let confirming = policies.policies().filter(|policy| policy.annotation("confirm").is_some());
        let confirming = confirming.map(|policy| policy.id().clone()).collect();
        Ok(Cedar { policies, confirming, authorizer: Default::default(), entities: Default::default() })
    }

    /// Only the fields that the rules read.
    fn convert(&self, plain: &Plain) -> Result<cedar_policy::Request> {
        static TYPES: LazyLock<[EntityTypeName; 2]> =
            LazyLock::new(|| ["User", "Action"].map(|name| name.parse().unwrap()));
        let entity = |ty: usize, id: &str| EntityUid::from_type_name_and_id(TYPES[ty].clone(), EntityId::new(id));
        let text = |text: &str| Expression::new_string(text.to_owned());
        let context = cedar_policy::Context::from_pairs([
            ("host".to_owned(), text(plain.args.host.unwrap_or_default())),
            ("trust".to_owned(), text(plain.context.trust)),
            ("labels".to_owned(), Expression::new_set(plain.context.labels.iter().map(|label| text(label)))),
        ])?;
        // The resource stands for its owner, which spares Cedar an entity store for each request.
        let (principal, owner) = (entity(0, plain.principal.id), entity(0, plain.resource.owner));
        Ok(cedar_policy::Request::new(principal, entity(1, plain.tool), owner, context, None)?)
    }
}

impl Engine for Cedar {
    type Typed<'a> = cedar_policy::Request;

    fn read(&self, json: &str) -> Result<cedar_policy::Request> {
        self.convert(&serde_json::from_str(json)?)
    }

    fn evaluate(&self, call: &cedar_policy::Request) -> Result<Verdict> {
        let response = self.authorizer.is_authorized(call, &self.policies, &self.entities);
        let mut reasons = response.diagnostics().reason().peekable();
        Ok(if response.decision() == cedar_policy::Decision::Allow {
            Verdict::Allow
        } else if reasons.peek().is_some() && reasons.all(|id| self.confirming.contains(id)) {
            Verdict::Confirm
        } else {
            Verdict::Deny
        })
    }
}

/// One engine for each tool, which is the index that the peers lack.
pub struct ByTool<E>(HashMap<String, E>);

impl<E> ByTool<E> {
    pub fn load(sources: &[(String, String)], load: fn(&str) -> Result<E>) -> Result<ByTool<E>> {
        sources.iter().map(|(tool, source)| Ok((tool.clone(), load(source)?))).collect::<Result<_>>().map(ByTool)
    }
}

impl<E: Engine> Engine for ByTool<E> {
    type Typed<'a>
        = (&'a E, E::Typed<'a>)
    where
        E: 'a;

    fn read<'a>(&'a self, json: &'a str) -> Result<Self::Typed<'a>> {
        // A short cut in the peers' favour: it spares them reading the request twice.
        let tool = json.split("\"tool\":\"").nth(1).and_then(|rest| rest.split('"').next());
        let engine = tool.and_then(|tool| self.0.get(tool)).context("an undeclared tool")?;
        Ok((engine, engine.read(json)?))
    }

    fn evaluate(&self, (engine, call): &Self::Typed<'_>) -> Result<Verdict> {
        engine.evaluate(call)
    }
}
