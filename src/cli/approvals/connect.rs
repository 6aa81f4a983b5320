//! An approver's way to the requests: a store that this process opens, or a server.

use std::path::PathBuf;

use smol_str::SmolStr;
use url::Url;

use crate::auth::{Login, SignedIn};
use crate::cli::approvers::password;
use crate::cli::input;
use crate::cli::options::{StoreArgs, name, web_url};
use crate::door::GateClient;
use crate::door::http::Client;
use crate::gate::Caller;

#[derive(clap::Args)]
pub struct ApproverArgs {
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

impl ApproverArgs {
    pub async fn open(&self) -> anyhow::Result<GateClient> {
        let tenant = self.tenant.clone().unwrap_or_default();
        let login = self.name.clone().map(|name| password(&name).map(|password| Login { name, password, tenant }));
        Ok(match (self.server.clone(), login.transpose()?) {
            (Some(server), Some(login)) => {
                let session: SignedIn = Client::new(server.clone(), "")?.post(&["v1", "sessions"], &login).await?;
                GateClient::Remote(Client::new(server, &session.token)?)
            }
            (Some(server), None) => {
                let file = self.token_file.clone().unwrap_or_else(|| self.store.state.join("approver.token"));
                GateClient::Remote(Client::new(server, &input::token(&file)?)?)
            }
            (None, Some(login)) => {
                let gate = self.store.open().await?;
                let session = gate.sign_in(login).await?;
                GateClient::Embedded(gate, Caller::bearer(&session.token))
            }
            // This gives only the shared token's rights, so it cannot satisfy a rule that needs a role or a second
            // person.
            (None, None) => self.store.open().await?.into(),
        })
    }

    /// Signs out, if this process signed in. Failure is ignored: nobody else has the session's token, and it expires.
    pub async fn close(&self, gate: &GateClient) {
        if self.name.is_some() {
            let _ = gate.sign_out().await;
        }
    }
}
