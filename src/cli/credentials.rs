//! `gatewright token` and `gatewright key`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use smol_str::SmolStr;

use super::options::{StoreArgs, duration, name};
use super::output::{self, one_line};
use super::{Exit, Outcome, input};
use crate::audit::{Token, Tokens};
use crate::gate::Identity;

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Print a new bearer token; it is shown only this once
    Issue {
        /// What it may do
        kind: TokenKind,
        /// Limit it to this tenant
        #[arg(long, value_name = "ID", value_parser = name)]
        tenant: Option<SmolStr>,
        /// What the record calls a bot
        #[arg(long, value_name = "NAME", value_parser = name, required_if_eq("kind", "bot"))]
        name: Option<SmolStr>,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        lifetime: Option<Duration>,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// List the tokens of hosts, approvers and bots
    List {
        #[command(flatten)]
        store: StoreArgs,
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// End a token for good, on every server
    #[command(group = clap::ArgGroup::new("which").required(true).args(["id", "file", "conversation"]))]
    Revoke {
        /// Its id, as `token list` prints it
        id: Option<String>,
        /// A file that holds the token; - is standard input
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// Every token of this conversation
        #[arg(long, value_name = "ID")]
        conversation: Option<String>,
        #[command(flatten)]
        store: StoreArgs,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TokenKind {
    /// Open conversations, report events, ask and redeem
    Host,
    /// Approve and reject, with no name and no role
    Approver,
    /// Approve and reject for the approver whom it names, as a chat bot does
    Bot,
}

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Print every public key that has signed the record, as a JWKS
    List(StoreArgs),
    /// Sign with a new key from now on; the record still verifies
    Rotate {
        /// Also stop publishing the earlier keys, so that their permits are refused
        #[arg(long)]
        retire: bool,
        #[command(flatten)]
        store: StoreArgs,
    },
}

pub fn token(command: TokenCommand) -> Outcome {
    let mut out = output::plain();
    match command {
        TokenCommand::Issue { kind, tenant, name, lifetime, store } => {
            anyhow::ensure!(name.is_none() || matches!(kind, TokenKind::Bot), "only a bot's token takes --name");
            let identity = match kind {
                TokenKind::Host => Identity::Host { tenant },
                TokenKind::Approver => Identity::Approver { name: None, tenant, roles: Vec::new() },
                TokenKind::Bot => Identity::Bot { name: name.unwrap_or_default(), tenant },
            };
            let (id, token) = store.record()?.issue_token(&identity, lifetime)?;
            anstream::eprintln!("issued token {id}");
            writeln!(out, "{token}")?;
        }
        TokenCommand::List { store, json } => {
            for token in store.record()?.tokens()? {
                if json { output::json_line(&mut out, &token)? } else { print(&mut out, &token)? }
            }
        }
        TokenCommand::Revoke { id, file, conversation, store } => {
            let secret = file.as_deref().map(input::token).transpose()?;
            let which = match (&secret, &conversation) {
                (Some(secret), _) => Tokens::Secret(secret),
                (_, Some(conversation)) => Tokens::Conversation(conversation),
                _ => Tokens::Id(id.as_deref().unwrap_or_default()),
            };
            store.record()?.revoke_tokens(which)?.iter().try_for_each(|token| print(&mut out, token))?;
        }
    }
    out.flush()?;
    Ok(Exit::Done)
}

pub fn key(command: KeyCommand) -> Outcome {
    let mut out = std::io::stdout();
    match command {
        KeyCommand::List(store) => output::json_line(&mut out, &store.record()?.keys()?)?,
        KeyCommand::Rotate { retire, store } => {
            writeln!(out, "signing with key {}", store.record()?.rotate_key(retire)?)?
        }
    }
    Ok(Exit::Done)
}

fn print(out: &mut impl Write, token: &Token) -> std::io::Result<()> {
    let kind = match &token.identity {
        Identity::Approver { name: Some(name), .. } => format!("approver {name}"),
        Identity::Approver { .. } => "approver".into(),
        Identity::Bot { name, .. } => format!("bot {name}"),
        Identity::Conversation { id, .. } => format!("conversation {id}"),
        _ => "host".into(),
    };
    let tenant = token.identity.tenant().map_or("every tenant".into(), |tenant| format!("tenant {tenant}"));
    let end = match token.expires {
        _ if token.revoked => ", revoked".into(),
        Some(time) => format!(", until {}", output::time(time)),
        None => String::new(),
    };
    writeln!(out, "{}  {}{end}", token.id, one_line(&format!("{kind} in {tenant}"), 600))
}
