//! Announcing new requests. The store says which are due, so a restart loses none and one server takes each.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Approval;
use crate::gate::{Caller, Gate, GateError, Identity, millis, write_private};
use crate::store::StoreError;

/// How many notices a server takes at once.
const BATCH: i64 = 16;
/// How often it looks for retries, and for requests that other processes opened.
const POLL: Duration = Duration::from_secs(1);
/// The wait after a first failure, which doubles up to the longest.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);
const PREFIX: &str = "whsec_";

/// A key for Standard Webhooks signatures.
#[derive(Clone)]
pub struct WebhookSecret(Hmac<Sha256>);

impl std::str::FromStr for WebhookSecret {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<WebhookSecret, StoreError> {
        let key = text.strip_prefix(PREFIX).and_then(|key| STANDARD.decode(key).ok());
        let key = key.filter(|key| (24..=64).contains(&key.len())).and_then(|key| Hmac::new_from_slice(&key).ok());
        key.map(WebhookSecret).ok_or_else(|| StoreError::new("a webhook secret is whsec_ and 24 to 64 bytes in base64"))
    }
}

impl WebhookSecret {
    /// The `webhook-signature` header of the message `id`, sent at `seconds` since 1970.
    pub fn sign(&self, id: &str, seconds: i64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body);
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }
}

/// A request that this server is to announce.
pub struct Notice {
    /// The request, without its content.
    pub approval: Approval,
    /// What to sign with.
    pub secret: WebhookSecret,
    /// Which try this is, from 1.
    pub tries: i64,
}

impl Gate {
    /// Makes `file` and the store hold one secret: the file's, or else the store's, or else a new one.
    pub async fn share_webhook_secret(&self, file: PathBuf) -> Result<(), GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let at = |cause: &dyn std::fmt::Display| GateError::Invalid(format!("{}: {cause}", file.display()));
            let secret = match std::fs::read_to_string(&file) {
                Ok(text) => text.trim_start_matches('\u{feff}').trim().to_owned(),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let mut key = [0; 32];
                    getrandom::fill(&mut key)?;
                    let secret =
                        tx.db().webhook_secret()?.unwrap_or_else(|| format!("{PREFIX}{}", STANDARD.encode(key)));
                    write_private(&file, &secret).map_err(|error| at(&error))?;
                    secret
                }
                Err(error) => return Err(at(&error)),
            };
            secret.parse::<WebhookSecret>().map_err(|error| at(&error))?;
            Ok(tx.db().set_webhook_secret(&secret)?)
        })
        .await
    }

    /// Waits until notices are due, and takes them. No other server takes the same ones within `lease`.
    pub async fn take_notices(&self, lease: Duration) -> Result<Vec<Notice>, GateError> {
        let mut changed = self.approvals_changed().subscribe();
        loop {
            let now = self.now();
            if !self.read(move |db| db.due_notices(now, 1)).await?.is_empty() {
                break;
            }
            let _ = tokio::time::timeout(POLL, changed.changed()).await;
        }
        self.transact(Caller::Local, move |tx, _, _| {
            let (now, secret) = (tx.now, tx.db().webhook_secret()?.unwrap_or_default());
            let secret: WebhookSecret =
                secret.parse().map_err(|error: StoreError| GateError::Invalid(error.to_string()))?;
            let due = tx.db().due_notices(now, BATCH)?.into_iter().map(|(row, tries)| {
                tx.db().schedule_notice(&row.id, Some(now + millis(lease)), tries + 1)?;
                let approval = Approval::seen_by(&Identity::Local, row, now)?;
                Ok(Notice { approval, secret: secret.clone(), tries: tries + 1 })
            });
            due.collect()
        })
        .await
    }

    /// Notes that `notice` was delivered, or else schedules its next try.
    pub async fn finish_notice(&self, notice: Notice, delivered: bool) -> Result<(), GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let wait = (FIRST_RETRY * (1 << (notice.tries - 1).clamp(0, 16))).min(MAX_RETRY);
            let next = (!delivered).then_some(tx.now + millis(wait));
            Ok(tx.db().schedule_notice(&notice.approval.id, next, notice.tries)?)
        })
        .await
    }
}
