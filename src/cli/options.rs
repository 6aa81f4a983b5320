//! The options that several commands share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use smol_str::SmolStr;
use url::Url;

use super::verifier::VerifierArgs;
use crate::audit::Record;
use crate::door::GateClient;
use crate::door::http::Client;
use crate::gate::{Gate, Settings, user_state_folder};
use crate::lang::{self, Program};
use crate::model::{Json, MAX_NAME_BYTES, Principal, is_name};
use crate::store::Location;
use crate::verify::Loading;

/// How long a call waits for a model that is on its way, before a person is asked instead.
const MAX_MODEL_WAIT: Duration = Duration::from_secs(8);

/// The policy to use.
#[derive(clap::Args)]
pub struct PolicyArg {
    /// A .gate file, or a folder of them
    #[arg(value_name = "POLICY")]
    pub policy: PathBuf,
}

impl PolicyArg {
    pub fn load(&self) -> anyhow::Result<Arc<Program>> {
        Ok(Arc::new(lang::load(&self.policy)?))
    }
}

/// Where the gate keeps its record.
#[derive(Clone, clap::Args)]
pub struct StoreArgs {
    /// The folder for the store, the key file and the tokens
    #[arg(long, env = "GATEWRIGHT_STATE", value_name = "DIR", default_value = ".gatewright")]
    pub state: PathBuf,
    /// Keep the store in this PostgreSQL database; the key file and the tokens stay in the state folder
    // A string, because clap quotes a value that it cannot parse, password and all.
    #[arg(long, env = "GATEWRIGHT_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// The file whose secret encrypts the signing keys; all servers of a store need the same [default: signing.key in the state folder]
    #[arg(long, env = "GATEWRIGHT_KEY_FILE", value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

impl StoreArgs {
    /// The store, which must exist, for an operator's commands.
    pub fn record(&self) -> anyhow::Result<Record> {
        Record::open(&self.or_the_hooks().settings()?).context("cannot open the record; check --state or --database")
    }

    /// These options, but with the installed hook's store if they name no store and the working folder has none.
    fn or_the_hooks(&self) -> StoreArgs {
        let named = self.database.is_some() || self.state.as_os_str() != ".gatewright" || self.state.exists();
        let hooks = (!named).then(super::hook::installed_state).flatten();
        hooks.iter().for_each(|state| anstream::eprintln!("using the hook's store in {}", state.display()));
        StoreArgs { state: hooks.unwrap_or_else(|| self.state.clone()), ..self.clone() }
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings { key_file: self.key_file.clone(), ..Settings::in_folder(&self.state) };
        if let Some(url) = &self.database {
            settings.location = Location::postgres(url).context("cannot use --database")?;
        }
        Ok(settings)
    }

    /// A gate with an empty policy, for the commands that decide no call. A mistyped folder is not made.
    pub async fn open(&self) -> anyhow::Result<Gate> {
        let store = self.or_the_hooks();
        if let Location::File(file) = store.settings()?.location {
            anyhow::ensure!(
                file.exists(),
                "there is no store in {}; name its folder with --state",
                self.state.display()
            );
        }
        store.create().await
    }

    /// The same, making the store if there is none.
    pub async fn create(&self) -> anyhow::Result<Gate> {
        // With `folder: None`, the gate makes no token files and does not record this empty policy.
        Ok(Gate::open("".parse::<Program>()?, Settings { folder: None, ..self.settings()? }).await?)
    }
}

/// How a gate runs, whether behind the HTTP server, the hook or the MCP proxy.
#[derive(clap::Args)]
pub struct GateArgs {
    #[command(flatten)]
    pub policy: PolicyArg,
    #[command(flatten)]
    pub store: StoreArgs,
    /// How long a permit can be redeemed
    #[arg(long, env = "GATEWRIGHT_PERMIT_LIFETIME", value_name = "TIME", default_value = "5m", value_parser = duration)]
    permit_lifetime: Duration,
    /// How long a request can be approved, and the approval used
    #[arg(long, env = "GATEWRIGHT_APPROVAL_LIFETIME", value_name = "TIME", default_value = "1h", value_parser = duration)]
    approval_lifetime: Duration,
    /// Record verdicts without enforcing them; what would be refused still gets no permit
    #[arg(long, env = "GATEWRIGHT_OBSERVE", value_parser = clap::builder::BoolishValueParser::new())]
    pub observe: bool,
    #[command(flatten)]
    verifier: VerifierArgs,
}

impl GateArgs {
    pub async fn open(&self) -> anyhow::Result<Gate> {
        self.open_with(self.policy.load()?).await
    }

    /// The gate of the hook or the MCP proxy. It never fetches the model: nobody would see the long download there.
    pub async fn open_with(&self, program: Arc<Program>) -> anyhow::Result<Gate> {
        Ok(Gate::open(program, self.settings(Loading { max_wait: Some(MAX_MODEL_WAIT), may_fetch: false })?).await?)
    }

    /// The policy and the settings of a server, which may fetch the embedded model when a check first needs it.
    pub fn load(&self, may_fetch: bool) -> anyhow::Result<(Arc<Program>, Settings)> {
        Ok((self.policy.load()?, self.settings(Loading { max_wait: Some(MAX_MODEL_WAIT), may_fetch })?))
    }

    fn settings(&self, loading: Loading) -> anyhow::Result<Settings> {
        let (permit_lifetime, approval_lifetime) = (self.permit_lifetime, self.approval_lifetime);
        let checks = self.verifier.checks(loading);
        Ok(Settings { permit_lifetime, approval_lifetime, observe: self.observe, checks, ..self.store.settings()? })
    }
}

/// How the MCP proxy or the hook reaches a gate, and for whom.
#[derive(clap::Args)]
pub struct LinkArgs {
    #[command(flatten)]
    pub gate: GateArgs,
    /// Use this shared server, with its policy, in place of the embedded store
    #[arg(long, env = "GATEWRIGHT_SERVER", value_name = "URL", value_parser = web_url)]
    pub server: Option<Url>,
    /// The file that holds the server's host token [default: host.token in the state folder]
    #[arg(long, env = "GATEWRIGHT_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Whom the agent acts for
    #[arg(long, env = "GATEWRIGHT_PRINCIPAL", value_name = "ID", default_value = "user", value_parser = name)]
    pub principal: SmolStr,
    /// The principal's tenant
    #[arg(long, env = "GATEWRIGHT_TENANT", value_name = "ID", default_value = "default", value_parser = name)]
    pub tenant: SmolStr,
    /// A role of the principal; repeat it for more
    #[arg(long = "role", env = "GATEWRIGHT_ROLES", value_name = "ROLE", value_delimiter = ',', value_parser = name)]
    pub roles: Vec<SmolStr>,
    /// An attribute of the principal; repeat it for more
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = attribute)]
    pub attributes: Vec<(SmolStr, Json)>,
}

fn attribute(text: &str) -> Result<(SmolStr, Json), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl LinkArgs {
    pub async fn open(&self) -> anyhow::Result<GateClient> {
        let Some(server) = &self.server else { return Ok(GateClient::from(self.gate.open().await?)) };
        let file = self.token_file.clone().unwrap_or_else(|| self.gate.store.state.join("host.token"));
        Ok(GateClient::Remote(Client::new(server.clone(), &super::input::token(&file)?)?))
    }

    pub fn principal(&self) -> Principal {
        let attributes = (!self.attributes.is_empty()).then(|| Box::new(Json::Object(self.attributes.clone().into())));
        Principal { id: self.principal.clone(), tenant: self.tenant.clone(), roles: self.roles.clone(), attributes }
    }
}

/// The default state folder of the hook and the MCP proxy. It is outside the working folder, which the agent can edit.
pub fn default_state() -> &'static std::ffi::OsStr {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(user_state_folder).as_os_str()
}

/// Reads an id, a tenant or a role.
pub fn name(text: &str) -> anyhow::Result<SmolStr> {
    anyhow::ensure!(is_name(text), "a name has 1 to {MAX_NAME_BYTES} bytes and no control character");
    Ok(text.into())
}

/// Reads a server's address. Checks the scheme, because `localhost:7411` parses as a URL with the scheme `localhost`.
pub fn web_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("expected an address that starts with http:// or https://")
}

/// Reads `90s`, `5m`, `2 hours` or `30d`.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
