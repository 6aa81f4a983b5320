//! The command line. It parses arguments and prints results; decisions are made elsewhere.

mod approvals;
mod approvers;
mod audit;
mod backup;
mod calibrate;
mod check;
mod credentials;
mod demo;
mod diff;
mod eval;
mod explain;
mod fmt;
mod hook;
mod incident;
mod init;
mod input;
mod lsp;
mod mcp;
mod oidc;
mod options;
mod output;
mod permit;
mod prove;
mod replay;
mod revision;
mod saved;
mod serve;
mod shipped;
mod suggest;
mod test;
mod verifier;
mod verify;
mod webhook;
mod wrap;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::lang::Diagnostics;
use crate::model::visible;

/// How a command ended, which is its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done = 0,
    CheckFailed = 1,
    BadInput = 2,
}

type Outcome = anyhow::Result<Exit>;

/// A deterministic policy engine for AI agents' tool calls.
#[derive(Parser)]
#[command(name = "gatewright", version, after_help = "Exit status: 0 done, 1 a check failed, 2 bad usage or input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a server, and play a conversation with a poisoned bill against it
    Demo(demo::Args),
    /// List the shipped policies, or print one
    Policy(shipped::Args),
    /// Draft a policy from a live MCP server or a file of tool schemas
    Init(init::Args),
    /// Report a policy's errors and warnings
    Check(check::Args),
    /// Lay a policy out in the standard way
    Fmt(fmt::Args),
    /// Run a policy's tests
    Test(test::Args),
    /// Check a policy's invariants over every possible call
    Prove(prove::Args),
    /// Show what a change to a policy newly permits and restricts
    Diff(diff::Args),
    /// Propose edits for the rules that ask most and are always approved
    Suggest(suggest::Args),
    /// Decide requests, one a line, with no state and no signature
    Eval(eval::Args),
    /// Show the value of each condition for one call
    Explain(explain::Args),
    /// Show what the gate would have said about recorded conversations
    Replay(replay::Args),
    /// Check documents' judgments against their facts, and remove those that fail
    Verify(verify::Args),
    /// Choose the verifier's threshold from labelled documents
    Calibrate(calibrate::Args),
    /// Serve the HTTP API and the approval page
    Serve(Box<serve::Args>),
    /// Gate a coding agent through its hooks
    Hook(hook::Args),
    /// List, show, approve and reject the calls that wait for a person
    Approvals(approvals::Args),
    /// Add, list and remove the people who sign in to approve
    Approvers(approvers::Args),
    /// Put the gate in front of an MCP server
    Mcp(Box<mcp::Args>),
    /// Put the gate in front of every server in an MCP client's configuration
    Wrap(wrap::Args),
    /// Undo `wrap`
    Unwrap(wrap::Target),
    /// Verify a permit offline, against the call that is about to run
    Permit(permit::Args),
    /// Run the language server, for an editor
    Lsp(lsp::Args),
    /// Verify, export, replay, prune or erase the record
    #[command(subcommand)]
    Audit(audit::Command),
    /// Copy the whole store to a file, while servers run
    Backup(backup::BackupArgs),
    /// Make a store from a backup, with its permits, approvals and tokens ended
    Restore(backup::RestoreArgs),
    /// Trace and revoke a source, or freeze a tool or a principal
    #[command(subcommand)]
    Incident(incident::Command),
    /// Say why a value that a tool returns is lowered, and clear it
    #[command(subcommand)]
    Saved(saved::Command),
    /// Issue, list or revoke bearer tokens
    #[command(subcommand)]
    Token(credentials::TokenCommand),
    /// List or rotate the signing keys
    #[command(subcommand)]
    Key(credentials::KeyCommand),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match hook::event_args().map_or_else(|| Cli::parse().command, Command::Hook) {
        Command::Demo(args) => demo::run(args),
        Command::Policy(args) => shipped::run(args),
        Command::Init(args) => init::run(args),
        Command::Check(args) => check::run(args),
        Command::Fmt(args) => fmt::run(args),
        Command::Test(args) => test::run(args),
        Command::Prove(args) => prove::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Calibrate(args) => calibrate::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Hook(args) => hook::run(args),
        Command::Approvals(args) => approvals::run(args),
        Command::Approvers(args) => approvers::run(args),
        Command::Mcp(args) => mcp::run(*args),
        Command::Wrap(args) => wrap::wrap(args),
        Command::Unwrap(target) => wrap::unwrap(target),
        Command::Permit(args) => permit::run(args),
        Command::Lsp(args) => lsp::run(args),
        Command::Audit(command) => audit::run(command),
        Command::Backup(args) => backup::back_up(args),
        Command::Restore(args) => backup::restore(args),
        Command::Incident(command) => incident::run(command),
        Command::Saved(command) => saved::run(command),
        Command::Token(command) => credentials::token(command),
        Command::Key(command) => credentials::key(command),
        Command::Completions { shell } => completions(shell),
    };
    ExitCode::from(outcome.unwrap_or_else(report) as u8)
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gatewright", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}

fn report(error: anyhow::Error) -> Exit {
    // Print nothing on a broken pipe: the reader of our output, such as `head`, has all that it wants.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return Exit::BadInput;
    }
    match error.downcast_ref::<Diagnostics>() {
        Some(diagnostics) => anstream::eprintln!("{}", diagnostics.styled()),
        None => anstream::eprintln!("error: {}", visible(&format!("{error:#}"))),
    }
    Exit::BadInput
}

/// A large stack for runtime threads, which recurse over arguments and results whose nesting is bounded but deep.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on as many threads as there are cores.
fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?.block_on(work)
}
