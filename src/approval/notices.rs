//! Announces requests as they open and end. The store tracks which notices are due, so a restart loses none and only
//! one server takes each.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Approval;
use crate::gate::{Caller, Gate, GateError, Identity, millis, write_private};
use crate::store::{Db, StoreError};

/// How many notices a server takes at once.
const BATCH: i64 = 16;
/// How often it looks for retries, and for requests that other processes opened.
const POLL: Duration = Duration::from_secs(1);
/// The wait after a first failure, which doubles up to the longest.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);
/// The end of a request is announced up to this long after its expiry.
const MAX_LATE: Duration = Duration::from_secs(24 * 3600);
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
    /// If the request has ended, the sequence number of the decision that opened it.
    ended: Option<i64>,
}

impl Notice {
    fn schedule(&self, db: &mut dyn Db, next: Option<i64>) -> Result<(), StoreError> {
        match self.ended {
            Some(seq) => db.schedule_ending(seq, next, self.tries),
            None => db.schedule_notice(&self.approval.id, next, self.tries),
        }
    }
}

impl Gate {
    /// Makes `file` and the store hold one secret: the file's, or else the store's, or else a new one.
    pub(crate) async fn share_webhook_secret(&self, file: PathBuf) -> Result<(), GateError> {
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
            let now = tx.now;
            tx.db().set_webhook_secret(&secret)?;
            Ok(tx.db().watch_new_requests(now - millis(MAX_LATE), now)?)
        })
        .await
    }

    /// Waits until notices may be due, and takes them. No other server takes the same ones within `lease`.
    pub(crate) async fn take_notices(&self, lease: Duration) -> Result<Vec<Notice>, GateError> {
        let mut changed = self.approvals_changed().subscribe();
        loop {
            let now = self.now();
            let has_work = move |db: &mut dyn Db| {
                Ok(db.has_unwatched_requests()?
                    || !db.due_notices(now, 1)?.is_empty()
                    || !db.due_endings(now, 1)?.is_empty())
            };
            if self.read(has_work).await? {
                break;
            }
            let _ = tokio::time::timeout(POLL, changed.changed()).await;
        }
        self.transact(Caller::Local, move |tx, _, _| {
            let (now, secret) = (tx.now, tx.db().webhook_secret()?.unwrap_or_default());
            let secret: WebhookSecret =
                secret.parse().map_err(|error: StoreError| GateError::Invalid(error.to_string()))?;
            tx.db().watch_new_requests(now - millis(MAX_LATE), now)?;
            let opened = tx.db().due_notices(now, BATCH)?.into_iter().map(|(row, tries)| (None, row, tries));
            let ended = tx.db().due_endings(now, BATCH)?.into_iter().map(|(row, tries)| (Some(row.seq), row, tries));
            let take = |(ended, row, tries): (_, _, i64)| {
                let approval = Approval::seen_by(&Identity::Local, row, now)?;
                let notice = Notice { approval, secret: secret.clone(), tries: tries + 1, ended };
                notice.schedule(tx.db(), Some(now + millis(lease)))?;
                Ok(notice)
            };
            opened.chain(ended).map(take).collect()
        })
        .await
    }

    /// Notes that `notice` was delivered, or else schedules its next try.
    pub(crate) async fn finish_notice(&self, notice: Notice, delivered: bool) -> Result<(), GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let wait = (FIRST_RETRY * (1 << (notice.tries - 1).clamp(0, 16))).min(MAX_RETRY);
            let next = Some(tx.now + millis(wait))
                .filter(|next| !delivered && next - millis(MAX_LATE) < notice.approval.expires);
            Ok(notice.schedule(tx.db(), next)?)
        })
        .await
    }
}
