//! Clients with no session share one server process, and all count their requests from the same number. So their
//! requests travel under ids of the proxy's.

use std::sync::atomic::{AtomicI64, Ordering};

use super::message::{Fault, Message, SUBSCRIPTION};
use crate::model::Json;

static NEXT: AtomicI64 = AtomicI64::new(1);

/// What a client called its request.
#[derive(Clone)]
pub struct Alias {
    id: Json,
    progress_token: Option<Json>,
}

impl Alias {
    /// Renames `request`, whose id is `id`.
    pub fn apply(request: &Message, id: &Json) -> Result<(Message, Alias), Fault> {
        let new = Json::Int(NEXT.fetch_add(1, Ordering::Relaxed));
        let alias = Alias { id: id.clone(), progress_token: request.meta("progressToken") };
        let mut renamed = request.with(&["id"], Some(&new))?;
        if alias.progress_token.is_some() {
            renamed = renamed.with(&["params", "_meta", "progressToken"], Some(&new))?;
        }
        Ok((renamed, alias))
    }

    /// Puts the client's names back in a message about its request.
    pub fn restore(&self, mut message: Message) -> Result<Message, Fault> {
        let body = if message.method.is_some() { "params" } else { "result" };
        if message.meta(SUBSCRIPTION).is_some() && !message.is_error {
            message = message.with(&[body, "_meta", SUBSCRIPTION], Some(&self.id))?;
        }
        match message.method.as_deref() {
            None => message.with(&["id"], Some(&self.id)),
            Some("notifications/progress") => message.with(&[body, "progressToken"], self.progress_token.as_ref()),
            Some(_) => Ok(message),
        }
    }
}
