//! `gatewright audit`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;
use smol_str::SmolStr;

use super::input::{self, Lines};
use super::options::{StoreArgs, duration, name};
use super::output::{self, DIM, colour, one_line};
use super::{Exit, Outcome};
use crate::audit::{Chain, Change, Erased, Fault, Header, Line, Subject, Verified};
use crate::lang;
use crate::model::{MAX_MESSAGE_BYTES, Principal, from_json};
use crate::permit::Jwks;

/// The longest line of an export. An entry holds a message and the saved values that it recalled, all JSON-escaped.
const MAX_LINE: usize = MAX_MESSAGE_BYTES.saturating_mul(16);
const MAX_CHECKPOINT: usize = 4096;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find an entry that was edited, removed or moved
    Verify(Verify),
    /// Print a signed checkpoint for the end of the record, to keep elsewhere
    Checkpoint(StoreArgs),
    /// Print the record as JSON Lines
    Export {
        #[command(flatten)]
        store: StoreArgs,
        /// Start after this entry
        #[arg(long, value_name = "ENTRY", default_value_t = 0)]
        after: i64,
        /// Leave out content that had this label in view, as well as `secret`; repeat it for more
        #[arg(long, value_name = "LABEL")]
        withhold: Vec<SmolStr>,
        /// Print content that had `secret` in view
        #[arg(long)]
        include_secret: bool,
    },
    /// Reproduce every recorded decision, or list those that another policy would change
    Replay {
        /// The policy to try [default: the one that made each decision]
        policy: Option<PathBuf>,
        #[command(flatten)]
        store: StoreArgs,
        /// Print each change as a line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Drop old content, and leave the chain verifiable
    Prune {
        #[command(flatten)]
        store: StoreArgs,
        /// The age from which content goes, such as 90d
        #[arg(long, value_name = "TIME", value_parser = duration)]
        older_than: Duration,
    },
    /// Remove one principal or conversation for good, and leave the chain verifiable
    Erase(Erase),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).args(["principal", "conversation"]))]
pub struct Erase {
    /// All that was done for this principal
    #[arg(long, value_name = "ID", value_parser = name)]
    principal: Option<SmolStr>,
    /// The principal's tenant
    #[arg(long, value_name = "ID", default_value = "default", value_parser = name, conflicts_with = "conversation")]
    tenant: SmolStr,
    /// This conversation, and those that descend from it
    #[arg(long, value_name = "ID", value_parser = name)]
    conversation: Option<SmolStr>,
    /// Only count what would be erased
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
pub struct Verify {
    /// Believe only these approvers' passkeys, as `approvers passkeys` printed them and their holders confirmed
    #[arg(long, value_name = "FILE")]
    passkeys: Option<PathBuf>,
    /// An export to check in place of the store; - is standard input
    #[arg(value_name = "EXPORT.jsonl")]
    export: Option<PathBuf>,
    #[command(flatten)]
    store: StoreArgs,
    /// A file of checkpoints, one a line, that the record must agree with; repeat it for more
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Believe only these public keys, as `gatewright key list` prints them [default: the store's]
    #[arg(long, value_name = "FILE")]
    jwks: Option<PathBuf>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Verify(args) => return verify(&args),
        Command::Replay { policy, store, json } => return replay(policy.as_deref(), &store, json),
        Command::Erase(args) => return erase(args),
        Command::Checkpoint(store) => writeln!(std::io::stdout(), "{}", store.record()?.checkpoint()?)?,
        Command::Export { store, after, mut withhold, include_secret } => {
            withhold.extend((!include_secret).then(|| "secret".into()));
            let mut out = output::plain();
            let exported = store.record()?.export(after, &withhold, &mut out)?;
            out.flush()?;
            if exported.withheld > 0 {
                anstream::eprintln!("withheld the content of {} of {} entries", exported.withheld, exported.entries);
            }
        }
        Command::Prune { store, older_than } => {
            writeln!(std::io::stdout(), "pruned the content of {} entries", store.record()?.prune(older_than)?)?
        }
    }
    Ok(Exit::Done)
}

fn erase(Erase { principal, tenant, conversation, dry_run, store }: Erase) -> Outcome {
    let principal = principal.map(|id| Subject::Principal(Principal { tenant, ..Principal::new(id) }));
    let subject = principal.unwrap_or_else(|| Subject::Conversation(conversation.unwrap_or_default()));
    let Erased { conversations, entries, mentions } = store.record()?.erase(&subject, dry_run)?;
    let (mut out, verb) = (std::io::stdout(), if dry_run { "would erase" } else { "erased" });
    writeln!(out, "{verb} {entries} entries and {conversations} conversations")?;
    if mentions > 0 {
        writeln!(out, "{mentions} entries that name the principal as an approver or in an order stay")?;
    }
    Ok(Exit::Done)
}

fn verify(args: &Verify) -> Outcome {
    let (mut out, found) = (output::styled(), check(args)?);
    match &found {
        Ok(verified) if args.json => output::json_line(&mut out, &json!({"ok": true, "verified": verified}))?,
        Err(fault) if args.json => output::json_line(&mut out, &json!({"ok": false, "fault": fault}))?,
        Err(fault) => writeln!(out, "FAILED: {}", one_line(&fault.cause, 400))?,
        Ok(Verified { entries, last, without_content, erased, checkpoints, signed_through, passkey_signatures }) => {
            writeln!(out, "ok: {entries} entries, up to entry {last}, agree with {checkpoints} checkpoints")?;
            if last > entries {
                writeln!(out, "the export starts after entry {}, and nothing up to there was checked", last - entries)?;
            }
            if *without_content > 0 {
                writeln!(out, "{without_content} have had their content pruned or withheld")?;
            }
            if *erased > 0 {
                writeln!(out, "{erased} have been erased by a holder of the signing key")?;
            }
            if *passkey_signatures > 0 {
                let whose =
                    if args.passkeys.is_some() { "on your list" } else { "that the record has for their approver" };
                writeln!(out, "{passkey_signatures} approvals are signed by a passkey {whose}")?;
            }
            if signed_through < last {
                writeln!(out, "no checkpoint covers those after entry {signed_through}")?;
            }
            if args.checkpoint.is_empty() && args.export.is_none() {
                writeln!(
                    out,
                    "{DIM}Only --checkpoint, with one kept elsewhere, rules out a rewrite of the store.{DIM:#}"
                )?;
            }
        }
    }
    out.flush()?;
    Ok(if found.is_ok() { Exit::Done } else { Exit::CheckFailed })
}

fn check(args: &Verify) -> anyhow::Result<Result<Verified, Fault>> {
    let keys: Jwks = match &args.jwks {
        Some(path) => input::one(Some(path), MAX_MESSAGE_BYTES, from_json).context("the key set is not readable")?,
        None if args.export.is_some() => args.store.record().context("give the public keys with --jwks")?.keys()?,
        None => args.store.record()?.keys()?,
    };
    let mut chain = Chain::new(keys);
    if let Some(path) = &args.passkeys {
        let (mut lines, mut known) = (Lines::open(Some(path), MAX_CHECKPOINT)?, Vec::new());
        while let Some(line) = lines.next()? {
            let enrolled = from_json(line.map_err(anyhow::Error::msg)?);
            known.push(
                enrolled.with_context(|| format!("{} is not as `approvers passkeys` prints it", path.display()))?,
            );
        }
        chain.believe_only(known);
    }
    for path in &args.checkpoint {
        let (mut lines, mut any) = (Lines::open(Some(path), MAX_CHECKPOINT)?, false);
        while let Some(line) = lines.next()? {
            if let Err(fault) = chain.expect(String::from_utf8_lossy(line.map_err(anyhow::Error::msg)?).trim()) {
                return Ok(Err(Fault { cause: format!("{}:{}: {fault}", path.display(), lines.number), ..fault }));
            }
            any = true;
        }
        anyhow::ensure!(any, "{} holds no checkpoint", path.display());
    }
    match &args.export {
        Some(path) => check_export(path, chain),
        None => Ok(args.store.record()?.verify(chain)?),
    }
}

fn check_export(path: &Path, mut chain: Chain) -> anyhow::Result<Result<Verified, Fault>> {
    let mut lines = Lines::open(Some(path), MAX_LINE)?;
    lines.show_progress()?;
    let header = lines.next()?.and_then(|line| from_json::<Header>(line.ok()?).ok());
    let header = header.with_context(|| format!("{} does not begin as `audit export` does", path.display()))?;
    chain.start_after(header.after, header.previous);
    let end = match chain.expect(&header.checkpoint) {
        Ok(checkpoint) => checkpoint.seq,
        Err(fault) => return Ok(Err(fault)),
    };
    while let Some(line) = lines.next()? {
        let pushed = match line.ok().and_then(|line| serde_json::from_slice::<Line>(line).ok()) {
            Some(line) => chain.push(&line.into()),
            None => Err(Fault { entry: None, cause: format!("line {} is not an entry", lines.number) }),
        };
        if let Err(fault) = pushed {
            return Ok(Err(fault));
        }
    }
    Ok(chain.finish().and_then(|verified| match verified.last > end {
        true => {
            Err(Fault { entry: Some(end + 1), cause: format!("entries were added after entry {end}, the signed end") })
        }
        false => Ok(verified),
    }))
}

fn replay(policy: Option<&Path>, store: &StoreArgs, json: bool) -> Outcome {
    let program = policy.map(lang::load).transpose()?.map(Arc::new);
    let mut out = output::styled();
    let replayed = store.record()?.replay(program, &mut |change| match json {
        true => Ok(output::json_line(&mut out, &change)?),
        false => Ok(print_change(&mut out, &change)?),
    })?;
    let (decisions, changed) = (replayed.decisions, replayed.changed);
    let mut summary = match policy {
        Some(_) => format!("{changed} of {decisions} decisions would change"),
        None => format!("{} of {decisions} decisions reproduced", decisions - changed),
    };
    if policy.is_none() && replayed.changed_by_release > 0 {
        summary += &format!("; {} of the others were made by another release", replayed.changed_by_release);
    }
    if replayed.pruned > 0 {
        summary += &format!("; {} more rest on pruned content", replayed.pruned);
    }
    if json {
        anstream::eprintln!("{summary}");
    } else {
        writeln!(out, "{summary}")?;
    }
    out.flush()?;
    Ok(if policy.is_none() && changed > replayed.changed_by_release { Exit::CheckFailed } else { Exit::Done })
}

/// Prints a recorded decision that comes out differently.
pub fn print_change(out: &mut impl Write, change: &Change) -> std::io::Result<()> {
    let show = |outcome: &crate::audit::Outcome| {
        let style = colour(outcome.verdict);
        format!("{style}{}{style:#} [{}]", outcome.verdict, one_line(&outcome.rules.join(", "), 200))
    };
    let (tool, principal) = (one_line(&change.tool, 80), one_line(&change.principal, 80));
    writeln!(out, "entry {}: {tool} for {principal}: {} -> {}", change.entry, show(&change.was), show(&change.now))
}
