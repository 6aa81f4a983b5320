//! An approver's way to the requests: a store that this process opens, or a server.

use std::path::PathBuf;
use std::time::Duration;

use smol_str::SmolStr;
use url::Url;

use crate::cli::approvers::password;
use crate::cli::input;
use crate::cli::options::{StoreArgs, name, web_url};
use crate::door::http::Client;
use crate::gate::{Approval, ApprovalQuery, Caller, Gate, Identity, Login, Ruling, SignedIn};

#[derive(clap::Args)]
pub struct DeskArgs {
    #[command(flatten)]
    store: StoreArgs,
    /// Ask this server, in place of opening the store
    #[arg(long, env = "GATEWRIGHT_SERVER", value_name = "URL", value_parser = web_url)]
    server: Option<Url>,
    /// The file that holds the server's approver token [default: approver.token in the state folder]
    #[arg(long, value_name = "FILE", requires = "server", conflicts_with = "name")]
    token_file: Option<PathBuf>,
    /// Sign in as this approver. The password is asked for, or read from standard input
    #[arg(long = "as", value_name = "NAME", value_parser = name)]
    name: Option<SmolStr>,
    /// That approver's tenant [default: default]
    #[arg(long, value_name = "ID", requires = "name", value_parser = name)]
    tenant: Option<SmolStr>,
}

pub enum Desk {
    Store(Gate, Caller),
    /// And whether this process signed in.
    Server(Client, bool),
}

impl DeskArgs {
    pub async fn open(&self) -> anyhow::Result<Desk> {
        let tenant = self.tenant.clone().unwrap_or_default();
        let login = self.name.clone().map(|name| password(&name).map(|password| Login { name, password, tenant }));
        Ok(match (self.server.clone(), login.transpose()?) {
            (Some(server), Some(login)) => {
                let session: SignedIn = Client::new(server.clone(), "")?.post(&["v1", "sessions"], &login).await?;
                Desk::Server(Client::new(server, &session.token)?, true)
            }
            (Some(server), None) => {
                let file = self.token_file.clone().unwrap_or_else(|| self.store.state.join("approver.token"));
                Desk::Server(Client::new(server, &input::token(&file)?)?, false)
            }
            (None, Some(login)) => {
                let gate = self.store.open().await?;
                let session = gate.sign_in(login).await?;
                Desk::Store(gate, Caller::bearer(&session.token))
            }
            // No more than the shared token gives, so that a rule that wants a role or a second person still does.
            (None, None) => {
                let shared = Identity::Approver { name: None, tenant: None, roles: Vec::new() };
                Desk::Store(self.store.open().await?, Caller::Known(shared))
            }
        })
    }
}

impl Desk {
    /// Up to `most` requests, from as many pages as that takes.
    pub async fn approvals(&self, mut query: ApprovalQuery, most: usize) -> anyhow::Result<Vec<Approval>> {
        let mut all = Vec::new();
        loop {
            let page = match self {
                Desk::Store(gate, caller) => gate.approvals(caller.clone(), query).await?,
                Desk::Server(client, _) => client.approvals(query).await?,
            };
            all.extend(page.approvals);
            query.before = page.next;
            if page.next.is_none() || all.len() >= most {
                all.truncate(most);
                return Ok(all);
            }
        }
    }

    pub async fn approval(&self, id: &SmolStr) -> anyhow::Result<Approval> {
        Ok(match self {
            Desk::Store(gate, caller) => gate.approval(caller.clone(), id.clone(), Duration::ZERO).await?,
            Desk::Server(client, _) => client.approval(id, Duration::ZERO).await?,
        })
    }

    pub async fn settle(&self, id: &SmolStr, ruling: Ruling) -> anyhow::Result<Approval> {
        Ok(match self {
            Desk::Store(gate, caller) => gate.settle(caller.clone(), id.clone(), ruling).await?,
            Desk::Server(client, _) => client.post(&["v1", "approvals", id], &ruling).await?,
        })
    }

    /// Signs out. A session that this fails to end has no holder, and lapses.
    pub async fn close(self) {
        match self {
            Desk::Store(gate, caller @ Caller::Session(_)) => drop(gate.sign_out(caller).await),
            Desk::Server(client, true) => drop(client.sign_out().await),
            _ => {}
        }
    }
}
