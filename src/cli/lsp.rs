//! `gatewright lsp`.

use super::{Exit, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Talk on standard input and output. That is the only way, but some editors pass this
    #[arg(long)]
    stdio: bool,
}

pub fn run(Args { stdio: _ }: Args) -> Outcome {
    // The protocol asks for status 1 if the editor leaves without `shutdown`.
    Ok(if crate::door::lsp::serve()? { Exit::Done } else { Exit::CheckFailed })
}
