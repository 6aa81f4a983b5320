//! Gatewright against cel, regorus and Cedar, on the same rules and the same requests.

mod engines;
mod rules;

use anyhow::{Result, ensure};
use gatewright::internals::model::Verdict;

use self::engines::{ByHand, ByTool, Cedar, Cel, Engine, Gatewright, Regorus};
use crate::calls::{self, Plain};
use crate::measure::{duration, table, time, time_each};

const VERDICTS: [Verdict; 3] = [Verdict::Allow, Verdict::Confirm, Verdict::Deny];

/// Seconds for one request.
#[derive(Clone, Copy)]
struct Times {
    typed: f64,
    from_json: f64,
}

pub fn run() -> Result<()> {
    reference()?;
    many_rules()
}

fn reference() -> Result<()> {
    let requests = calls::reference(1024);
    let expected = requests.iter().map(|json| Ok(serde_json::from_str::<Plain>(json)?.verdict(VERDICTS)));
    let expected: Vec<Verdict> = expected.collect::<Result<_>>()?;
    let ours = measure(&Gatewright::load(calls::POLICY)?, &requests, &expected)?;
    let engines = [
        ("Gatewright", ours),
        ("cel", measure(&Cel::load(rules::CEL)?, &requests, &expected)?),
        ("regorus VM", measure(&Regorus::load(calls::REGO)?, &requests, &expected)?),
        ("Cedar", measure(&Cedar::load(rules::CEDAR)?, &requests, &expected)?),
        ("hand-written Rust", measure(&ByHand, &requests, &expected)?),
    ];
    let row = |(name, times): (&str, Times)| {
        vec![name.to_owned(), against(times.typed, ours.typed), against(times.from_json, ours.from_json)]
    };
    table(&["engine", "evaluate a typed call", "JSON bytes to verdict"], engines.map(row));
    Ok(())
}

fn many_rules() -> Result<()> {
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
