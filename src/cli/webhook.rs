//! The options of `serve` that announce requests for approval.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use crate::door::http::Webhook;
use crate::gate::Gate;

#[derive(clap::Args)]
pub struct WebhookArgs {
    /// Post each request for approval to this URL, signed, when it opens, is settled or expires
    #[arg(long, env = "GATEWRIGHT_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Option<Url>,
    /// The file with the secret that signs it, made if it is missing [default: webhook.secret in the state folder]
    #[arg(long, env = "GATEWRIGHT_WEBHOOK_SECRET_FILE", value_name = "FILE", requires = "webhook")]
    webhook_secret_file: Option<PathBuf>,
}

impl WebhookArgs {
    /// Starts sending in the background, if there is a URL.
    pub async fn start(&self, gate: &Gate, state: &Path, public_url: &Arc<str>) -> anyhow::Result<()> {
        let Some(url) = &self.webhook else { return Ok(()) };
        anyhow::ensure!(matches!(url.scheme(), "http" | "https"), "--webhook takes an http or https URL");
        gate.share_webhook_secret(self.webhook_secret_file.clone().unwrap_or_else(|| state.join("webhook.secret")))
            .await?;
        tokio::spawn(Webhook::new(url.clone(), public_url.clone())?.run(gate.clone()));
        Ok(())
    }
}
