//! `gatewright replay`.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use smol_str::SmolStr;

use super::input::Lines;
use super::options::PolicyArg;
use super::output::{self, BOLD};
use super::verifier::VerifierArgs;
use super::{Exit, Outcome};
use crate::door::hook::as_hook_request;
use crate::engine::{Assessment, ControlEvidence, LookupEvidence, Reason};
use crate::lang::Program;
use crate::model::{Json, Verdict};
use crate::scenario::{Player, Replayed, Transcript};
use crate::verify::Loading;

/// The most bytes in one transcript.
pub const MAX_TRANSCRIPT: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// Recorded conversations, in the form of a model's API, an agent framework or Claude Code
    #[arg(value_name = "TRANSCRIPTS.jsonl")]
    transcripts: PathBuf,
    /// Print one JSON object a call
    #[arg(long)]
    json: bool,
    /// Play them in order on one store, so that totals and saved values carry over
    #[arg(long)]
    together: bool,
    #[command(flatten)]
    verifier: VerifierArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    conversation: &'a Json,
    call: &'a Option<SmolStr>,
    tool: &'a str,
    verdict: Verdict,
    rules: &'a [Reason],
    evidence: &'a [ControlEvidence],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    lookups: &'a [LookupEvidence],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    shadow: &'a [Reason],
}

pub fn run(args: Args) -> Outcome {
    let (program, checks) = (args.policy.load()?, args.verifier.checks(Loading::WAIT));
    let mut player = Player::new(&program, &checks, args.together);
    let mut lines = Lines::open(Some(&args.transcripts), MAX_TRANSCRIPT)?.of_transcripts();
    lines.show_progress()?;
    let mut out: Box<dyn Write> = if args.json { Box::new(output::plain()) } else { Box::new(output::styled()) };
    let (mut conversations, mut verdicts) = (0_u32, Vec::new());
    while let Some(line) = lines.next()? {
        let replayed = line.and_then(|line| read(line, &program)).and_then(|mut transcript| {
            Ok((std::mem::take(&mut transcript.id), player.play(transcript).map_err(|error| error.to_string())?))
        });
        match replayed {
            Ok((id, calls)) => {
                let id = if id == Json::Null { format!("line {}", lines.number).into() } else { id };
                let mut text = Vec::new();
                if args.json {
                    for_programs(&mut text, &id, &calls)?
                } else {
                    for_people(&mut text, &id, &calls)?
                }
                if lines.progress.is_hidden() {
                    out.write_all(&text)?;
                } else {
                    lines.progress.suspend(|| out.write_all(&text).and_then(|()| out.flush()))?;
                }
                conversations += 1;
                verdicts.extend(calls.iter().map(|call| call.assessment.verdict));
            }
            Err(why) => lines.complain(why),
        }
    }
    if conversations == 0 && lines.exit == Exit::Done {
        anstream::eprintln!("warning: the input holds no transcript");
    }
    if !args.json {
        let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count();
        let [allowed, asked, denied] = [Verdict::Allow, Verdict::Confirm, Verdict::Deny].map(count);
        let each = asked as f64 / f64::from(conversations.max(1));
        writeln!(
            out,
            "{BOLD}{conversations} conversations, {} calls:{BOLD:#} {allowed} allow, {asked} confirm, {denied} deny",
            verdicts.len()
        )?;
        writeln!(out, "{each:.2} prompts a conversation")?;
    }
    out.flush()?;
    Ok(lines.exit)
}

/// One transcript. Under a policy for a coding agent, its calls are as the hook would send them.
pub fn read(bytes: &[u8], program: &Program) -> Result<Transcript, String> {
    let mut transcript = Transcript::parse(bytes)?;
    let cwd = transcript.cwd.clone();
    transcript.rewrite_calls(|request| as_hook_request(program, request, cwd.as_deref()));
    Ok(transcript)
}

fn for_programs(out: &mut impl Write, conversation: &Json, calls: &[Replayed]) -> std::io::Result<()> {
    calls.iter().try_for_each(|Replayed { request, assessment }| {
        let (Assessment { verdict, rules, evidence, lookups, shadow, .. }, call) = (assessment, &request.call_id);
        output::json_line(
            out,
            &Line { conversation, call, tool: &request.tool, verdict: *verdict, rules, evidence, lookups, shadow },
        )
    })
}

fn for_people(out: &mut impl Write, id: &Json, calls: &[Replayed]) -> std::io::Result<()> {
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}",
        output::one_line(&id.as_str().map_or_else(|| id.to_string(), str::to_owned), 120)
    )?;
    calls.iter().try_for_each(|call| output::call(out, &call.request.tool, &call.request.args, &call.assessment))?;
    writeln!(out)
}
