//! `gatewright hook`. A coding agent blocks a call only on exit status 2, so every failure of the hook exits with 2.

mod install;

use std::io::{Read, Write};
use std::path::{PathBuf, absolute};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use smol_str::SmolStr;

pub use self::install::installed_state;
use super::options::{LinkArgs, default_state, duration, name};
use super::{Exit, Outcome, input};
use crate::door::GateClient;
use crate::door::hook::{Environment, Hook, HookClient, Host, Reply, Setup, note_unrecorded_read};
use crate::door::http::Client;

/// The largest event. It is generous because a result can hold a whole edited file or an image.
const MAX_EVENT: u64 = 64 << 20;
/// Set in the environment of the background process that a hook starts to keep the gate in memory.
#[cfg(unix)]
const RESIDENT: &str = "GATEWRIGHT_HOOK_RESIDENT";

#[derive(clap::Parser)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Answer one Claude Code hook event from standard input
    ClaudeCode(Box<HookArgs>),
    /// Answer one Codex hook event from standard input
    Codex(Box<HookArgs>),
    /// Answer one Gemini CLI hook event from standard input
    GeminiCli(Box<HookArgs>),
    /// Add the hook to a coding agent's settings, and check that it works
    Install(install::InstallArgs),
    /// Take the hook out of a coding agent's settings
    Uninstall(install::SettingsArgs),
}

#[derive(clap::Args)]
#[command(mut_arg("state", |state| state.default_value(default_state())))]
struct HookArgs {
    #[command(flatten)]
    link: LinkArgs,
    /// With --server: the file that holds an approver's token, to record a yes in the agent's prompt
    #[arg(long, env = "GATEWRIGHT_APPROVER_TOKEN_FILE", value_name = "FILE", requires = "server")]
    approver_token_file: Option<PathBuf>,
    /// Feed the conversation of this name, in place of one for each session
    #[arg(long, env = "GATEWRIGHT_CONVERSATION", value_name = "NAME", value_parser = name)]
    conversation: Option<SmolStr>,
    /// A further file or folder to guard as part of the hook's setup; repeat it for more
    #[arg(long, value_name = "PATH")]
    guard: Vec<PathBuf>,
    /// Block if there is no answer after this long; keep it below the agent's time-out
    #[arg(long, env = "GATEWRIGHT_HOOK_DEADLINE", value_name = "TIME", default_value = "25s", value_parser = duration)]
    deadline: Duration,
    /// How long the gate stays in memory after an event; 0s starts no background process
    #[arg(long, env = "GATEWRIGHT_HOOK_IDLE", value_name = "TIME", default_value = "30m", value_parser = duration)]
    idle: Duration,
}

/// The arguments, if this process is to answer a hook event. That happens on every tool call, so this avoids building
/// the parser for the other commands.
pub fn event_args() -> Option<Args> {
    let words = || std::env::args_os().skip(1);
    let parse = || clap::Parser::parse_from(["gatewright hook".into()].into_iter().chain(words().skip(1)));
    Host::value_variants().iter().any(|host| words().take(2).eq(["hook", host.word()])).then(parse)
}

pub fn run(args: Args) -> Outcome {
    match args.command {
        Command::ClaudeCode(args) => hook(Host::ClaudeCode, *args),
        Command::Codex(args) => hook(Host::Codex, *args),
        Command::GeminiCli(args) => hook(Host::GeminiCli, *args),
        Command::Install(args) => install::install(args),
        Command::Uninstall(args) => install::uninstall(&args),
    }
}

fn hook(host: Host, args: HookArgs) -> Outcome {
    let environment = Environment::current(host);
    let setup = args.setup(host, &environment)?;
    #[cfg(unix)]
    if std::env::var_os(RESIDENT).is_some() {
        return args.reside(setup);
    }
    let event = Arc::new(OnceLock::<Vec<u8>>::new());
    let block = {
        let (event, state) = (event.clone(), setup.state.clone());
        move |message: &str| -> ! {
            event.get().inspect(|event| note_unrecorded_read(&state, event));
            let _ = writeln!(std::io::stderr(), "{message}");
            std::process::exit(Exit::BadInput as i32)
        }
    };
    let (on_panic, on_time, deadline) = (block.clone(), block.clone(), args.deadline);
    std::panic::set_hook(Box::new(move |panic| on_panic(&Reply::failure(panic))));
    std::thread::Builder::new().spawn(move || {
        std::thread::sleep(deadline);
        on_time(&Reply::failure(format_args!("there was no answer within {deadline:?}")))
    })?;
    let reply = read_event(&event).and_then(|event| args.answer(setup, &environment, event));
    match reply.unwrap_or_else(Reply::failed) {
        Reply::Silent => {}
        Reply::Output(json) => writeln!(std::io::stdout(), "{json}")?,
        Reply::Failed(message) => block(&message),
    }
    Ok(Exit::Done)
}

fn read_event(event: &OnceLock<Vec<u8>>) -> anyhow::Result<&[u8]> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_EVENT + 1).read_to_end(&mut bytes).context("cannot read the event")?;
    let event = event.get_or_init(|| crate::model::mend_json(&bytes).into_owned().into_bytes());
    ensure!(event.len() as u64 <= MAX_EVENT, "the event is larger than {} MB", MAX_EVENT >> 20);
    Ok(event)
}

impl HookArgs {
    fn setup(&self, host: Host, environment: &Environment) -> anyhow::Result<Setup> {
        let own_files = self.guard.iter().map(absolute).chain([std::env::current_exe()]);
        let token_files =
            self.link.token_file.iter().chain(&self.approver_token_file).chain(&self.link.gate.store.key_file);
        Ok(Setup {
            state: absolute(&self.link.gate.store.state)?,
            host,
            policies: [absolute(&self.link.gate.policy.policy)?]
                .into_iter()
                .chain(environment.project_policy())
                .collect(),
            own_files: own_files.collect::<Result<_, _>>()?,
            token_files: token_files.map(absolute).collect::<Result<_, _>>()?,
            principal: self.link.principal(),
            conversation: self.conversation.clone(),
        })
    }

    async fn open(&self, setup: Setup) -> anyhow::Result<Hook> {
        let program = Arc::new(crate::lang::compile(setup.sources()?)?);
        let client = match self.link.server {
            Some(_) => self.link.open().await?,
            None => GateClient::from(self.link.gate.open_with(program.clone()).await?),
        };
        let approver = match self.link.server.as_ref().zip(self.approver_token_file.as_ref()) {
            Some((server, file)) => Some(Client::new(server.clone(), &String::from_utf8(input::whole(Some(file))?)?)?),
            None => None,
        };
        Ok(Hook::new(HookClient::new(client, approver), program, setup))
    }

    fn answer(&self, setup: Setup, environment: &Environment, event: &[u8]) -> anyhow::Result<Reply> {
        #[cfg(unix)]
        if !self.idle.is_zero() {
            let (binary, words) = (std::env::current_exe()?, std::env::args_os().skip(1).collect::<Vec<_>>());
            let ours = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GATEWRIGHT_"));
            let paths = (&setup.policies, &setup.own_files, &setup.token_files);
            let options = format!("{words:?} {paths:?} {:?}", ours.collect::<std::collections::BTreeSet<_>>());
            if let Some(socket) = crate::door::hook::resident::Socket::new(&setup.state, &binary, &options)? {
                let resident = || {
                    let mut command = std::process::Command::new(&binary);
                    command.args(words).env(RESIDENT, "1");
                    command
                };
                return socket.ask(resident, environment, event);
            }
        }
        runtime()?.block_on(async { self.open(setup).await?.handle(event, environment).await })
    }

    #[cfg(unix)]
    fn reside(self, setup: Setup) -> Outcome {
        let (idle, args, shared) = (self.idle, Arc::new(self), setup.clone());
        let open = move || {
            let (args, setup) = (args.clone(), shared.clone());
            async move { args.open(setup).await }
        };
        runtime()?.block_on(crate::door::hook::resident::serve(setup, idle, open))?;
        Ok(Exit::Done)
    }
}

/// A single-threaded runtime: the store has its own threads, and more hand-overs would only slow each event.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().thread_stack_size(crate::cli::STACK_BYTES).enable_all().build()
}
