//! The options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::gate::{Gate, Settings};
use crate::lang::{self, Program};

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
#[derive(clap::Args)]
pub struct StoreArgs {
    /// The folder for the store, the signing key and the tokens
    #[arg(long, env = "GATEWRIGHT_STATE", value_name = "DIR", default_value = ".gatewright")]
    pub state: PathBuf,
}

impl StoreArgs {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings::in_folder(&self.state))
    }
}

/// How a gate runs, behind any door.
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
}

impl GateArgs {
    pub async fn open(&self) -> anyhow::Result<Gate> {
        let (permit_lifetime, approval_lifetime) = (self.permit_lifetime, self.approval_lifetime);
        Ok(Gate::open(self.policy.load()?, Settings { permit_lifetime, approval_lifetime, ..self.store.settings()? })
            .await?)
    }
}

/// Reads `90s`, `5m`, `2 hours` or `30d`.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
