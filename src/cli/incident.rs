//! `gatewright incident`.

use std::io::Write;
use std::time::Duration;

use smol_str::SmolStr;

use super::options::{StoreArgs, duration, name};
use super::output::{self, BOLD, colour, one_line};
use super::{Exit, Outcome};
use crate::audit::{Influence, Source};
use crate::store::{Freeze, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every conversation, action and memory that a source influenced
    Trace(SourceArgs),
    /// Refute a source wherever it was read or saved, and end the approvals and permits that rest on it
    Revoke(SourceArgs),
    /// Deny every call to a tool or for a principal, and stop their permits from being redeemed
    Freeze(FreezeArgs),
    /// Lift a freeze
    Unfreeze(FreezeArgs),
    /// List the freezes in force
    Frozen(StoreArgs),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["event", "tool"]))]
pub struct SourceArgs {
    /// An event, by the number that receipts and evidence give; repeat it for more
    #[arg(long, value_name = "ID")]
    event: Vec<i64>,
    /// Everything that this tool has returned
    #[arg(long, value_name = "NAME", value_parser = name)]
    tool: Option<SmolStr>,
    /// Only the tool's results in this tenant
    #[arg(long, value_name = "ID", value_parser = name, conflicts_with = "event")]
    tenant: Option<SmolStr>,
    /// Only the tool's results of the last so long, such as 3d
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "event")]
    within: Option<Duration>,
    #[command(flatten)]
    store: StoreArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl SourceArgs {
    fn source(&self) -> anyhow::Result<Source> {
        let Some(tool) = self.tool.clone() else { return Ok(Source::Events(self.event.clone())) };
        let since = self.within.map(|within| jiff::Timestamp::now().checked_sub(within)).transpose()?;
        Ok(Source::Results { tool, tenant: self.tenant.clone(), since: since.map(jiff::Timestamp::as_millisecond) })
    }
}

#[derive(clap::Args)]
pub struct FreezeArgs {
    /// What to act on
    target: Target,
    /// The tool's name (* for every tool), or the principal's id
    #[arg(value_parser = name)]
    name: SmolStr,
    /// Only in this tenant [default: in all]
    #[arg(long, value_name = "ID", value_parser = name)]
    tenant: Option<SmolStr>,
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(command: Command) -> Outcome {
    let mut out = output::styled();
    let freezing = matches!(command, Command::Freeze(_));
    match command {
        Command::Trace(args) => match args.store.record()?.influence(&args.source()?)? {
            influence if args.json => output::json_line(&mut out, &influence)?,
            influence => print(&mut out, &influence)?,
        },
        Command::Revoke(args) => match args.store.record()?.revoke(&args.source()?)? {
            revoked if args.json => output::json_line(&mut out, &revoked)?,
            revoked => {
                print(&mut out, &revoked.influence)?;
                writeln!(out, "revoked, as entry {}; approvals ended: {}", revoked.entry, revoked.approvals)?;
            }
        },
        Command::Freeze(args) | Command::Unfreeze(args) => {
            let freeze = Freeze { target: args.target, name: args.name, tenant: args.tenant };
            let changed = args.store.record()?.set_frozen(&freeze, freezing)?;
            let what = describe(&freeze);
            anyhow::ensure!(
                changed || freezing,
                "there is no freeze of {what}; `gatewright incident frozen` lists them"
            );
            writeln!(out, "{} {what}", if freezing { "froze" } else { "unfroze" })?;
        }
        Command::Frozen(store) => {
            store.record()?.freezes()?.iter().try_for_each(|freeze| writeln!(out, "{}", describe(freeze)))?
        }
    }
    out.flush()?;
    Ok(Exit::Done)
}

pub fn describe(Freeze { target, name, tenant }: &Freeze) -> String {
    let place = tenant.as_ref().map_or("every tenant".into(), |tenant| format!("tenant {tenant}"));
    one_line(&format!("{} {name} in {place}", target.as_str()), 1000)
}

fn print(out: &mut impl Write, Influence { conversations, actions, memories }: &Influence) -> std::io::Result<()> {
    let list = |events: &[i64]| events.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
    writeln!(out, "{BOLD}conversations: {}{BOLD:#}", conversations.len())?;
    for found in conversations {
        let who = one_line(&format!("{} ({})", found.principal, found.tenant), 200);
        match found.events.as_slice() {
            [] => writeln!(out, "  {} for {who}: inherits event {}", found.id, found.since)?,
            events => writeln!(out, "  {} for {who}: read event {}", found.id, list(events))?,
        }
    }
    writeln!(out, "{BOLD}actions: {}{BOLD:#}", actions.len())?;
    for action in actions {
        let (verdict, style, tool) = (action.verdict, colour(action.verdict), one_line(&action.tool, 80));
        let time = output::time(action.time);
        write!(
            out,
            "  entry {}  {time}  {style}{verdict:<7}{style:#} {tool} in {}",
            action.entry, action.conversation
        )?;
        match action.controls.as_slice() {
            [] => writeln!(out)?,
            controls => writeln!(out, ": {} came from the source", one_line(&controls.join(", "), 200))?,
        }
    }
    writeln!(out, "{BOLD}memories: {}{BOLD:#}", memories.len())?;
    for memory in memories {
        write!(out, "  entry {}  {} in {}", memory.entry, one_line(&memory.tool, 80), memory.conversation)?;
        match memory.recalled_by.as_slice() {
            [] => writeln!(out)?,
            events => writeln!(out, ": came back in event {}", list(events))?,
        }
    }
    Ok(())
}
