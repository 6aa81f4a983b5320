//! `gatewright eval`.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;

use super::input::Lines;
use super::options::PolicyArg;
use super::{Outcome, output};
use crate::engine::{Reason, decide_alone_at};
use crate::eval::{Decision, Refusal};
use crate::model::{MAX_MESSAGE_BYTES, Request, Verdict, from_json};
use crate::permit::digest_of;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
    /// One request a line, as for /v1/authorize [default: standard input]
    #[arg(value_name = "REQUESTS.jsonl")]
    requests: Option<PathBuf>,
}

#[derive(Serialize)]
struct Line {
    verdict: Verdict,
    rules: Vec<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    let program = args.policy.load()?;
    let mut lines = Lines::open(args.requests.as_deref(), MAX_MESSAGE_BYTES)?;
    let mut out = output::plain();
    while let Some(line) = lines.next()? {
        let (decision, digest) =
            match line.and_then(|line| from_json::<Request>(line).map_err(|error| error.to_string())) {
                Ok(request) => (
                    decide_alone_at(&program, &request, jiff::Timestamp::now().as_millisecond()),
                    Some(digest_of(&request)),
                ),
                // A bad line is answered too, so that the nth line out is always about the nth request.
                Err(why) => {
                    lines.complain(&why);
                    (Decision::from(Refusal::deny("invalid_request", why)), None)
                }
            };
        output::json_line(&mut out, &Line { verdict: decision.verdict, rules: Reason::all(&decision), digest })?;
        if lines.is_drained() {
            out.flush()?;
        }
    }
    out.flush()?;
    Ok(lines.exit)
}
