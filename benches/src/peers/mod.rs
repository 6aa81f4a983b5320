//! Gatewright against cel, regorus and Cedar, on the same rules and the same requests.

mod engines;
#[cfg(feature = "peers")]
mod others;
mod rules;

use anyhow::{Result, ensure};
use gatewright::internals::model::Verdict;

use self::engines::{ByHand, Cel, Engine, Gatewright};
use crate::calls::{self, Plain};
use crate::measure::{duration, table, time_each};

const VERDICTS: [Verdict; 3] = [Verdict::Allow, Verdict::Confirm, Verdict::Deny];

/// Seconds for one request.
#[derive(Clone, Copy)]
struct Times {
    typed: f64,
    from_json: f64,
}

pub fn run() -> Result<()> {
    reference()?;
    #[cfg(feature = "peers")]
    others::many_rules()?;
    Ok(())
}

fn reference() -> Result<()> {
    let requests = calls::reference(1024);
    let expected = requests.iter().map(|json| Ok(serde_json::from_str::<Plain>(json)?.verdict(VERDICTS)));
    let expected: Vec<Verdict> = expected.collect::<Result<_>>()?;
    let ours = measure(&Gatewright::load(calls::POLICY)?, &requests, &expected)?;
    let engines = [
        ("Gatewright", ours),
        ("cel", measure(&Cel::load(rules::CEL)?, &requests, &expected)?),
        #[cfg(feature = "peers")]
        ("regorus VM", measure(&others::Regorus::load(calls::REGO)?, &requests, &expected)?),
        #[cfg(feature = "peers")]
        ("Cedar", measure(&others::Cedar::load(rules::CEDAR)?, &requests, &expected)?),
        ("hand-written Rust", measure(&ByHand, &requests, &expected)?),
    ];
    let row = |(name, times): (&str, Times)| {
        vec![name.to_owned(), against(times.typed, ours.typed), against(times.from_json, ours.from_json)]
    };
    table(&["engine", "evaluate a typed call", "JSON bytes to verdict"], engines.map(row));
    Ok(())
}

/// Checks every verdict, then times the engine.
fn measure<E: Engine>(engine: &E, requests: &[String], expected: &[Verdict]) -> Result<Times> {
    let mut typed = Vec::new();
    for (json, expected) in requests.iter().zip(expected) {
        let call = engine.read(json)?;
        let verdicts = [engine.evaluate(&call)?, engine.decide(json)?];
        ensure!(
            verdicts == [*expected; 2],
            "{} answers {verdicts:?}, not {expected}, to {json}",
            std::any::type_name::<E>()
        );
        // Gatewright refuses an undeclared tool while reading, which would flatter its evaluator.
        if !json.contains("run_shell") {
            typed.push(call);
        }
    }
    let typed = time_each(&typed, |call| engine.evaluate(call).ok());
    Ok(Times { typed, from_json: time_each(requests, |json| engine.decide(json).ok()) })
}

fn against(seconds: f64, ours: f64) -> String {
    format!("{} ({:.1}×)", duration(seconds), seconds / ours)
}
