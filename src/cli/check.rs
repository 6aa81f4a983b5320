//! `gatewright check`.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Exit, Outcome, output};
use crate::analysis;
use crate::lang::{self, Diagnostics, Severity};

#[derive(clap::Args)]
pub struct Args {
    /// A .gate file, or a folder of them; each is checked as a policy of its own
    #[arg(value_name = "POLICY", required = true)]
    policies: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print one JSON object for each error, warning or note
    #[arg(long)]
    json: bool,
    /// Print a SARIF 2.1.0 log, for code scanning
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
}

pub fn run(args: Args) -> Outcome {
    let mut exit = Exit::Done;
    let mut logged = Vec::new();
    for path in &args.policies {
        let (found, summary) = check(path);
        let failed = found.count(Severity::Error) > 0 || (args.strict && found.count(Severity::Warning) > 0);
        if found.is_unreadable() {
            exit = Exit::BadInput;
        } else if failed {
            exit = exit.max(Exit::CheckFailed);
        }
        if args.sarif {
            logged.push(found);
        } else if args.json {
            print_json(&found, path)?;
        } else {
            if !found.items().is_empty() {
                writeln!(anstream::stderr(), "{}\n", found.styled())?;
            }
            let outcome = if failed { "failed" } else { "ok" };
            writeln!(anstream::stdout(), "{outcome}: {}: {summary}", output::one_line(&path.to_string_lossy(), 400))?;
        }
    }
    if args.sarif {
        let mut out = output::plain();
        output::json_line(&mut out, &lang::sarif(&logged, &std::env::current_dir()?))?;
        out.flush()?;
    }
    Ok(exit)
}

/// A policy's errors or else its warnings and notes, and a line that sums it up.
fn check(path: &Path) -> (Diagnostics, String) {
    let counted = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    match lang::load(path) {
        Ok(program) => {
            let mut counts = vec![counted(program.tools.len(), "tool"), counted(program.rules.len(), "rule")];
            let idle = analysis::warnings(&program);
            let assumed = lang::assumed_sharing(&program);
            let found = Diagnostics::new(program.files, [program.warnings, idle, assumed].concat());
            let warnings = found.count(Severity::Warning);
            counts.extend((warnings > 0).then(|| counted(warnings, "warning")));
            (found, counts.join(", "))
        }
        Err(errors) => {
            let summary = counted(errors.items().len(), "error");
            (errors, summary)
        }
    }
}

fn print_json(found: &Diagnostics, policy: &Path) -> std::io::Result<()> {
    let mut out = output::plain();
    for (item, location) in found.located() {
        let line = json!({
            "severity": item.severity.as_str(),
            "code": item.code,
            "message": item.message,
            "hint": item.hint,
            "file": location.map_or(policy, |at| at.path).to_string_lossy(),
            "line": location.map(|at| at.start.line + 1),
            "column": location.map(|at| at.start.column + 1),
        });
        output::json_line(&mut out, &line)?;
    }
    out.flush()
}
