//! `gatewright approvers`.

use std::io::{IsTerminal, Write};

use smol_str::SmolStr;

use super::options::{StoreArgs, name};
use super::output::{self, one_line};
use super::{Exit, Outcome, block_on};
use crate::auth::Approver;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add an approver. The password is asked for, or read from standard input
    Add {
        #[command(flatten)]
        who: Who,
        /// A role that rules can require; repeat it for more
        #[arg(long = "role", value_name = "ROLE", value_delimiter = ',', value_parser = name)]
        roles: Vec<SmolStr>,
        /// Give an existing approver this password and these roles, and end their sessions
        #[arg(long)]
        replace: bool,
    },
    /// List the approvers of every tenant
    List {
        #[command(flatten)]
        store: StoreArgs,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Remove an approver, and end their sessions
    Remove(Who),
    /// Print whose each passkey is and its fingerprint, a JSON object a line, for `audit verify --passkeys`
    Passkeys(StoreArgs),
    /// Remove all of an approver's passkeys, so that they can add a new one after losing them
    RemovePasskeys(Who),
}

#[derive(clap::Args)]
struct Who {
    /// Their principal id, if they also use agents
    #[arg(value_parser = name)]
    name: SmolStr,
    /// The one tenant that they see
    #[arg(long, value_name = "ID", default_value = "default", value_parser = name)]
    tenant: SmolStr,
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        match args.command {
            Command::Add { who: Who { name, tenant, store }, roles, replace } => {
                let password = password(&name)?;
                if std::io::stdin().is_terminal() {
                    anyhow::ensure!(rpassword::prompt_password("Again: ")? == password, "the two passwords differ");
                }
                let said = format!("{name} can now sign in to the tenant {tenant}.");
                let gate = store.create().await?;
                gate.add_approver(Approver { name, tenant, roles }, password, replace).await?;
                anstream::println!("{}", one_line(&said, usize::MAX));
            }
            Command::List { store, json } => list(&store.open().await?.approvers().await?, json)?,
            Command::Passkeys(store) => {
                let (all, mut out) = (store.open().await?.passkeys().await?, output::plain());
                all.iter().try_for_each(|enrolled| output::json_line(&mut out, enrolled))?;
                out.flush()?;
            }
            Command::RemovePasskeys(Who { name, tenant, store }) => {
                store.open().await?.remove_passkeys(tenant, name).await?;
                anstream::println!("Removed. Their next passkey needs no other to sign for it.");
            }
            Command::Remove(Who { name, tenant, store }) => {
                store.open().await?.remove_approver(tenant, name).await?;
                anstream::println!("Removed, and signed out everywhere.");
            }
        }
        Ok(Exit::Done)
    })
}

fn list(approvers: &[Approver], json: bool) -> std::io::Result<()> {
    let mut out = output::plain();
    for approver in approvers {
        if json {
            output::json_line(&mut out, approver)?;
        } else {
            let line = format!("{:<24} {:<16} {}", approver.name, approver.tenant, approver.roles.join(", "));
            writeln!(out, "{}", one_line(line.trim_end(), usize::MAX))?;
        }
    }
    out.flush()
}

/// A password, from the terminal with no echo, or else from the first line of standard input.
pub fn password(name: &str) -> std::io::Result<String> {
    if std::io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Password for {}: ", one_line(name, 80)));
    }
    let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}
