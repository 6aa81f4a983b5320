//! Issuing bearer tokens from a running gate.

use std::time::Duration;

use crate::gate::{Caller, Gate, GateError, Identity, issue, millis};

impl Gate {
    /// Makes a bearer token for `identity`. Only its hash is kept.
    pub async fn issue_token(&self, identity: Identity, lifetime: Option<Duration>) -> Result<String, GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            let expires = lifetime.map(|lifetime| tx.now.saturating_add(millis(lifetime)));
            Ok(issue(tx, &identity, expires)?)
        })
        .await
    }
}
