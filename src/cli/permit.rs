//! `gatewright permit`.

use std::path::PathBuf;

use anyhow::Context;

use super::{Exit, Outcome, input, output};
use crate::model::{MAX_MESSAGE_BYTES, Request, from_json, visible};
use crate::permit::{Intent, Jwks, verify_permit};

#[derive(clap::Args)]
pub struct Args {
    /// The token that /v1/authorize gave
    #[arg(long, env = "GATEWRIGHT_PERMIT", hide_env_values = true)]
    token: String,
    /// A saved copy of the server's /.well-known/jwks.json
    #[arg(long, env = "GATEWRIGHT_JWKS", value_name = "FILE")]
    jwks: PathBuf,
    /// The call that is about to run: {"principal", "tool", "args"} [default: standard input]
    #[arg(value_name = "CALL.json")]
    call: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let jwks: Jwks = input::one(Some(&args.jwks), MAX_MESSAGE_BYTES, from_json).context("the JWKS is not readable")?;
    let Request { principal, tool, args: given, .. } =
        input::one(args.call.as_deref(), MAX_MESSAGE_BYTES, from_json).context("the call is not readable")?;
    let intent = Intent { tenant: &principal.tenant, principal: &principal.id, tool: &tool, args: &given };
    match verify_permit(&jwks, args.token.trim(), &intent, jiff::Timestamp::now().as_second()) {
        Ok(permit) => {
            output::json_line(&mut std::io::stdout(), permit.claims())?;
            Ok(Exit::Done)
        }
        Err(error) => {
            anstream::eprintln!("not permitted: {}", visible(&error.to_string()));
            Ok(Exit::CheckFailed)
        }
    }
}
