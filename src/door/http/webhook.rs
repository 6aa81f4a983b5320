//! Posts each request for approval to one URL as it opens and as it ends, signed as Standard Webhooks specifies.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use serde_json::json;
use url::Url;

use super::ClientError;
use crate::approval::Notice;
use crate::engine::Status;
use crate::gate::Gate;

/// How long the receiver may take.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long this server's claim on a notice lasts. After that it is presumed dead, and the notice is sent again.
const LEASE: Duration = Duration::from_secs(20);
/// The pause after the store has failed.
const PAUSE: Duration = Duration::from_secs(5);

/// Where requests are announced.
pub struct Webhook {
    http: reqwest::Client,
    url: Url,
    public_url: Arc<str>,
}

impl Webhook {
    /// Posts to `url`, with links that start with `public_url`.
    pub fn new(url: Url, public_url: Arc<str>) -> Result<Webhook, ClientError> {
        Ok(Webhook { http: super::client_for(&url).build()?, url, public_url })
    }

    /// Announces requests for as long as it is polled.
    pub async fn run(self, gate: Gate) {
        loop {
            match gate.take_notices(LEASE).await {
                Ok(notices) => {
                    futures_util::future::join_all(notices.into_iter().map(|notice| self.deliver(&gate, notice))).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot look for webhooks to send");
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    async fn deliver(&self, gate: &Gate, notice: Notice) {
        let suffix = if notice.approval.status == Status::Pending { "" } else { "_end" };
        let (id, seconds) = (format!("msg_{}{suffix}", notice.approval.id), gate.now() / 1000);
        let body = self.body(&notice, gate.now());
        let request = self.http.post(self.url.clone()).timeout(TIMEOUT).header(CONTENT_TYPE, "application/json");
        let request = request
            .header("webhook-signature", notice.secret.sign(&id, seconds, &body))
            .header("webhook-timestamp", seconds)
            .header("webhook-id", &id);
        let failure = match request.body(body).send().await {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(response.status().to_string()),
            // Keep the URL out of the log: it often contains a credential.
            Err(error) => Some(format!("{:#}", anyhow::Error::from(error.without_url()))),
        };
        if let Some(cause) = &failure {
            tracing::warn!(%id, tries = notice.tries, %cause, "a webhook failed, and will be tried again");
        }
        if let Err(error) = gate.finish_notice(notice, failure.is_none()).await {
            tracing::warn!(%id, %error, "a webhook's outcome was not stored, so it will be sent again");
        }
    }

    /// It holds nothing that the agent read or wrote, so no secret can be in it, labelled or not.
    fn body(&self, Notice { approval, .. }: &Notice, now: i64) -> String {
        let mut data = json!({
            "id": approval.id,
            "url": format!("{}/approvals/{}", self.public_url, approval.id),
            "digest": approval.digest,
            "tool": approval.tool,
            "rules": approval.rules,
            "tenant": approval.tenant,
            "principal": approval.principal,
            "conversation": approval.conversation,
            "roles": approval.roles,
            "not_principal": approval.not_principal,
            "expires": approval.expires,
        });
        let decision = if approval.is_approved() { "approve" } else { "reject" };
        let (kind, time) = match &approval.settlement {
            _ if approval.status == Status::Pending => ("approval.requested", approval.created),
            Some(settlement) if approval.is_approved() || approval.status == Status::Rejected => {
                if let Some(data) = data.as_object_mut() {
                    data.insert("decision".into(), decision.into());
                    data.insert("approver".into(), json!(settlement.approver));
                    data.insert("approved_by".into(), json!(approval.approved_by));
                }
                ("approval.settled", settlement.time)
            }
            _ => ("approval.expired", approval.expires.min(now)),
        };
        let timestamp = jiff::Timestamp::from_millisecond(time).unwrap_or_default().to_string();
        json!({"type": kind, "timestamp": timestamp, "data": data}).to_string()
    }
}
