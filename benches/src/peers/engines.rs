//! Each engine behind one interface, used in the quickest way that its API offers.

use anyhow::{Result, anyhow, bail};
use gatewright::internals::eval::{Assumed, Call, Evaluator, Refusal};
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Request, Verdict, from_json};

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

pub fn verdict(word: &str) -> Result<Verdict> {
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
        Ok(gatewright::decide(&self.0, &from_json(json.as_bytes())?).verdict)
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
