//! Each engine behind one interface, used in the quickest way that its API offers.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow, bail};
use cedar_policy::{EntityId, EntityTypeName, EntityUid, RestrictedExpression as Expression};
use gatewright::internals::eval::{self, Assumed, Call, Evaluator, Refusal};
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Request, Verdict, from_json};
use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;

use crate::calls::Plain;

pub trait Engine {
    /// A request in the engine's own form.
    type Typed<'a>
    where
        Self: 'a;

    fn read<'a>(&'a self, json: &'a str) -> Result<Self::Typed<'a>>;

    fn evaluate(&self, call: &Self::Typed<'_>) -> Result<Verdict>;

    fn decide(&self, json: &str) -> Result<Verdict> {
        self.evaluate(&self.read(json)?)
    }
}

fn verdict(word: &str) -> Result<Verdict> {
    match word {
        "allow" => Ok(Verdict::Allow),
        "confirm" => Ok(Verdict::Confirm),
        "deny" => Ok(Verdict::Deny),
        _ => bail!("{word} is no verdict"),
    }
}

pub struct Gatewright(Program);

impl Gatewright {
    pub fn load(source: &str) -> Result<Gatewright> {
        Ok(Gatewright(source.parse()?))
    }
}

impl Engine for Gatewright {
    type Typed<'a> = Result<(Call<'a>, Assumed), Refusal>;

    fn read<'a>(&'a self, json: &str) -> Result<Self::Typed<'a>> {
        let request: Request = from_json(json.as_bytes())?;
        let assumed = Assumed::from_context(&self.0, request.context.as_ref())?;
        Ok(Call::read(&self.0, &request).map(|call| (call, assumed)))
    }

    fn evaluate(&self, call: &Self::Typed<'_>) -> Result<Verdict> {
        Ok(call.as_ref().map_or(Verdict::Deny, |(call, assumed)| Evaluator::new(call, &[], assumed).decide().verdict))
    }

    fn decide(&self, json: &str) -> Result<Verdict> {
        Ok(eval::decide(&self.0, &from_json(json.as_bytes())?).verdict)
    }
}

pub struct ByHand;

impl Engine for ByHand {
    type Typed<'a> = Plain<'a>;

    fn read<'a>(&self, json: &'a str) -> Result<Plain<'a>> {
        Ok(serde_json::from_str(json)?)
    }

    fn evaluate(&self, call: &Plain) -> Result<Verdict> {
        Ok(call.verdict(super::VERDICTS))
    }
}

pub struct Cel {
    program: cel::Program,
    /// The standard functions, set up once.
    root: cel::Context<'static, 'static>,
}

impl Cel {
    pub fn load(source: &str) -> Result<Cel> {
        Ok(Cel {
            program: cel::Program::compile(source).map_err(|error| anyhow!("{error}"))?,
            root: cel::Context::default(),
        })
    }

    /// Only the fields that the rules read.
    fn convert(&self, plain: &Plain) -> Result<cel::Context<'_, 'static>> {
        let mut scope = self.root.new_inner_scope();
        for (name, text) in fields(plain) {
            scope.add_variable_from_value(name, text);
        }
        scope.add_variable_from_value("labels", plain.context.labels.clone());
        Ok(scope)
    }
}

impl Engine for Cel {
    type Typed<'a> = cel::Context<'a, 'static>;

    fn read<'a>(&'a self, json: &str) -> Result<Self::Typed<'a>> {
        self.convert(&serde_json::from_str(json)?)
    }

    fn evaluate(&self, call: &Self::Typed<'_>) -> Result<Verdict> {
        match self.program.execute(call).map_err(|error| anyhow!("{error}"))? {
            cel::Value::String(word) => verdict(&word),
            other => bail!("{other:?} is no verdict"),
        }
    }
}

/// The text fields, flat; an absent host is empty.
fn fields<'a>(plain: &Plain<'a>) -> [(&'static str, &'a str); 5] {
    let Plain { principal, tool, args, resource, context } = plain;
    [
        ("id", principal.id),
        ("tool", tool),
        ("host", args.host.unwrap_or_default()),
        ("owner", resource.owner),
        ("trust", context.trust),
    ]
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
