//! `gatewright explain`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;

use super::options::PolicyArg;
use super::output::{self, DIM, colour, one_line};
use super::replay::MAX_TRANSCRIPT;
use super::{Exit, Outcome, input};
use crate::engine::CallContext;
use crate::eval::Decision;
use crate::model::{MAX_MESSAGE_BYTES, Request, Truth, from_json, visible};
use crate::scenario::{explain, replay_until};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// One request, as for /v1/authorize; with --call, one transcript [default: standard input]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Explain the transcript's call with this id
    #[arg(long, value_name = "ID")]
    call: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    let program = args.policy.load()?;
    let file = args.file.as_deref();
    let Some(wanted) = args.call else {
        let request: Request = input::one(file, MAX_MESSAGE_BYTES, from_json).context("the request is not readable")?;
        let now = jiff::Timestamp::now().as_millisecond();
        return print(&request, CallContext::new(&program, &request, None, now).map_err(Decision::from));
    };
    let lines = input::Lines::spread(file, MAX_TRANSCRIPT)?.of_transcripts();
    let transcript =
        input::only(lines, |bytes| super::replay::read(bytes, &program)).context("the transcript is not readable")?;
    let (mut session, request) = replay_until(&program, transcript, &wanted)?
        .with_context(|| format!("the transcript has no call with the id `{wanted}`"))?;
    print(&request, session.call_context(&request))
}

fn print(request: &Request, ctx: Result<CallContext, Decision>) -> Outcome {
    let mut out = output::styled();
    let assessment = match ctx {
        Err(refused) => refused.into(),
        Ok(ctx) => {
            for (rule, parts) in explain(&ctx) {
                let ((path, line), style) = (ctx.call.program.locate(rule.span), colour(rule.effect));
                let place = format!("{}:{line}", path.display());
                let shadow = if rule.shadow { "shadow " } else { "" };
                writeln!(
                    out,
                    "{shadow}{style}{}{style:#} {}  {DIM}{}{DIM:#}",
                    rule.effect,
                    rule.name,
                    visible(&place)
                )?;
                for part in parts {
                    let truth = match part.truth {
                        Truth::True => "true",
                        Truth::False => "false",
                        Truth::Unknown => "unknown",
                    };
                    writeln!(out, "{}{truth:<7} {}", "  ".repeat(part.depth + 1), one_line(&part.text, 240))?;
                }
                writeln!(out)?;
            }
            ctx.assessment(ctx.decision())
        }
    };
    output::call(&mut out, &request.tool, &request.args, &assessment)?;
    out.flush()?;
    Ok(Exit::Done)
}
