//! `gatewright backup` and `gatewright restore`.

use std::io::Write;
use std::path::PathBuf;

use super::incident::describe;
use super::options::StoreArgs;
use super::output::{self, BOLD, one_line};
use super::{Exit, Outcome};
use crate::audit::{Record, Restored};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The file to write, which must not exist
    file: PathBuf,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["file", "in_place"]))]
pub struct RestoreArgs {
    /// A file that `backup` wrote
    file: Option<PathBuf>,
    /// Make safe a store that other means have put back, such as pg_restore or a disk's snapshot
    #[arg(long)]
    in_place: bool,
    #[command(flatten)]
    store: StoreArgs,
}

pub fn back_up(BackupArgs { file, store }: BackupArgs) -> Outcome {
    let last = store.record()?.back_up(&file)?;
    writeln!(std::io::stdout(), "backed up the store, up to entry {last}, to {}", file.display())?;
    Ok(Exit::Done)
}

pub fn restore(RestoreArgs { file, store, .. }: RestoreArgs) -> Outcome {
    let Restored { last, time, key, freezes, approvers } = match file {
        Some(file) => Record::restore(&file, &store.settings()?)?,
        None => store.record()?.restore_in_place()?,
    };
    let list = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    let freezes = list(freezes.iter().map(describe).collect());
    let approvers = list(approvers.iter().map(|(tenant, name)| one_line(&format!("{name} ({tenant})"), 600)).collect());
    let (mut out, time) = (output::styled(), output::time(time));
    writeln!(
        out,
        "restored up to entry {last}, of {time}; signing with key {key}\n\
         Every earlier permit, approval, token and session has ended.\n\n\
         {BOLD}Every tool is frozen.{BOLD:#} The store knows of nothing after {time}, so repeat what was ordered since:\n\
         \x20 freezes (then in force: {freezes})\n\
         \x20 changes to approvers (then: {approvers})\n\
         \x20 revocations of sources, and erasures\n\
         Totals lack the later permits, and what agents wrote later is not known to be theirs.\n\n\
         To resume: gatewright incident unfreeze tool '*'"
    )?;
    out.flush()?;
    Ok(Exit::Done)
}
