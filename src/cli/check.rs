//! `gatewright check`.

use super::options::PolicyArg;
use super::{Exit, Outcome};
use crate::lang;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> Outcome {
    match lang::compile(lang::read_sources(&args.policy.policy)?) {
        Ok(program) => {
            anstream::println!("ok: {} tools, {} rules", program.tools.len(), program.rules.len());
            Ok(Exit::Done)
        }
        Err(diagnostics) => {
            anstream::eprintln!("{diagnostics}");
            Ok(Exit::CheckFailed)
        }
    }
}
