//! `prove`, `diff` and the solver's warnings, on the shipped policies and on two shapes of 10,000 rules.

use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use gatewright::Program;
use gatewright::internals::analysis::{self, Answer, STEPS};

use crate::measure::{duration, megabytes, peak_memory, table};

const RULES: usize = 10_000;

pub fn run() -> anyhow::Result<()> {
    let mut rows = Vec::new();
    let mut paths = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../policies"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<anyhow::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "gate")) {
        let policy = std::fs::read_to_string(path)?;
        // Every rule that asks now denies, so nearly every tool changes.
        let changed = policy
            .replace("\nconfirm ", "\ndeny ")
            .lines()
            .filter(|line| !["remember", "approver"].iter().any(|clause| line.trim_start().starts_with(clause)))
            .collect::<Vec<_>>()
            .join("\n");
        rows.push(row(&path.file_name().unwrap_or_default().to_string_lossy(), &policy, &changed)?);
    }
    for tools in [1000, 1] {
        let name = format!("{RULES} rules on {tools} tool{}", if tools == 1 { "" } else { "s" });
        let policy = generated(RULES, tools, |_| 0);
        rows.push(row(
            &format!("{name}, one edited"),
            &policy,
            &generated(RULES, tools, |rule| usize::from(rule == RULES / 2 + 2)),
        )?);
        rows.push(row(&format!("{name}, all edited"), &policy, &generated(RULES, tools, |_| 1))?);
    }
    table(&["policy", "prove", "diff", "changes", "warnings", "peak memory so far"], rows);
    Ok(())
}

/// Each time includes loading.  An invariant that is not proved fails the run.
fn row(name: &str, policy: &str, changed: &str) -> anyhow::Result<Vec<String>> {
    let load = |policy: &str| policy.parse::<Program>().map(Arc::new);
    let start = Instant::now();
    let proofs = analysis::prove(&load(policy)?, STEPS);
    let proved = start.elapsed();
    let changes = analysis::diff(&*load(policy)?, &*load(changed)?, STEPS);
    let diffed = start.elapsed();
    analysis::warnings(&*load(policy)?);
    let warned = start.elapsed();
    ensure!(
        !proofs.is_empty() && proofs.iter().all(|proof| matches!(proof.answer, Answer::Proved)),
        "{name}: {proofs:?}"
    );
    let unknown = changes.iter().filter(|change| !change.certain).count();
    let found = format!("{}, {unknown} unknown", changes.len() - unknown);
    let [prove, diff, warnings] = [proved, diffed - proved, warned - diffed].map(|time| duration(time.as_secs_f64()));
    let memory = megabytes(peak_memory(std::process::id())?);
    Ok(vec![name.to_owned(), prove, diff, found, warnings, memory])
}

/// `rules` rules of five kinds, spread over `tools`. `raise` says by how much each rule's threshold is raised.
pub fn generated(rules: usize, tools: usize, raise: impl Fn(usize) -> usize) -> String {
    let mut policy =
        "label secret\ninvariant strangers_ask never unattended on * when any d in destinations: trust(d) < trusted\n"
            .to_owned();
    for tool in 0..tools {
        policy += &format!("tool t{tool}(to: [email], amount: decimal, project: text) {{ destination to }}\n");
    }
    for rule in 0..rules {
        let (tool, position, limit) = (rule / (rules / tools), rule % (rules / tools), 1000 + rule + raise(rule));
        let (effect, when) = match position % 5 {
            _ if position == 1 => ("confirm", "any d in destinations: trust(d) < trusted".to_owned()),
            0 => ("allow", format!("\"team{rule}\" in principal.roles and args.amount < {}", 10 * limit)),
            1 => ("allow", format!("args.project == \"p{rule}\" and args.amount < {}", 10 * limit)),
            2 => ("confirm", format!("args.project == \"p{rule}\" and args.amount > {limit}")),
            3 => ("deny", format!("args.amount > {limit} and any d in destinations: d matches \"*@c{rule}.example\"")),
            _ => (
                "deny",
                format!("secret in carried and args.project matches \"open{rule}-*\" and args.amount > {limit}"),
            ),
        };
        policy += &format!("{effect} r{rule} on t{tool} when {when}\n");
    }
    policy
}
