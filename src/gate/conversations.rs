//! Opening conversations.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::cache::Auth;
use super::step::split_store_error;
use super::{Caller, Gate, GateError, Identity, issue, millis};
use crate::engine::{History, Lineage};
use crate::lang::Program;
use crate::model::Opening;
use crate::permit::random_id;
use crate::store::{Kind, Lookup, NewEntry, Tx};

/// Past this many parents, the opening is refused without reading the others.
const MAX_PARENTS: usize = 257;

/// A new conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    /// Its id.
    pub id: SmolStr,
    /// A bearer token that can only ask, in this conversation.
    pub token: String,
    /// When that token lapses, in milliseconds since 1970.
    #[serde(default)]
    pub token_expires: Option<i64>,
}

struct OpenJob {
    auth: Auth,
    opening: Opening,
    lineage: Lineage,
    /// When its token lapses, if it is to have one.
    token_expires: Option<i64>,
}

impl Gate {
    /// Opens a conversation, or joins the one with the same [`Opening::key`].
    pub async fn open_conversation(&self, caller: Caller, opening: Opening) -> Result<Opened, GateError> {
        self.count_error(self.open_as(caller, opening, true).await)
    }

    /// Opens a conversation for a door in this process, which needs no token, and gives its id.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn join_conversation(&self, opening: Opening) -> Result<SmolStr, GateError> {
        Ok(self.count_error(self.open_as(Caller::Local, opening, false).await)?.id)
    }

    async fn open_as(&self, caller: Caller, opening: Opening, wants_token: bool) -> Result<Opened, GateError> {
        let (auth, program): (Auth, Arc<Program>) = (self.authenticate(caller).await?, self.program());
        auth.identity.require_host()?;
        if !auth.identity.sees(&opening.principal.tenant) {
            return Err(GateError::forbidden("this token is for another tenant"));
        }
        let mut parents = HashMap::default();
        if !opening.parents.is_empty() {
            let ids: Vec<_> = opening.parents.iter().take(MAX_PARENTS).cloned().collect();
            parents =
                self.read(|db| ids.into_iter().map(|id| Ok((id.clone(), db.conversation(&id)?))).collect()).await?;
        }
        let keyed = Lineage::keyed_id(&opening);
        let lookups = keyed.iter().chain(&opening.parents).cloned().map(Lookup::Conversation).collect();
        let id = keyed.map_or_else(|| random_id().map(SmolStr::from), Ok)?;
        let lineage = Lineage::open(&program, &opening, id.clone(), |id| Ok(parents.get(id).cloned().flatten()))?;
        let token_expires =
            wants_token.then(|| self.now().saturating_add(millis(self.settings().conversation_token_lifetime)));
        let job = OpenJob { auth, opening, lineage, token_expires };
        let (job, outcome) =
            self.0.store.write_shared(job, lookups, |job, tx| split_store_error(job.commit(tx))).await?;
        let (entry, token) = outcome?;
        if let Some(entry) = entry.filter(|_| job.opening.parents.is_empty()) {
            let mut history = History::new(program, job.lineage);
            history.seen = entry;
            job.auth.cache.conversations.insert(history);
        }
        Ok(Opened { id, token, token_expires })
    }
}

impl OpenJob {
    /// Gives the opening's sequence number, unless the conversation already existed, and a token if one is wanted.
    fn commit(&self, tx: &mut Tx) -> Result<(Option<i64>, String), GateError> {
        let OpenJob { auth, opening: Opening { principal, parents, key, .. }, lineage, token_expires } = self;
        auth.revalidate(tx)?;
        let (id, tenant) = (lineage.id().clone(), principal.tenant.clone());
        // The parents were read before the lock. A child of one that was erased since would lack all that it had read.
        for parent in parents {
            if tx.is_erased(parent)? {
                return Err(GateError::NotFound("parent conversation"));
            }
        }
        if key.is_some() && tx.is_erased(&id)? {
            return Err(GateError::Conflict("this `key` names a conversation that has been erased".into()));
        }
        let entry = match if key.is_some() { tx.conversation(&id)? } else { None } {
            Some(known) => known.check_same_opening(lineage).map(|()| None)?,
            None => {
                let content = serde_json::to_string(lineage)?;
                tx.add_conversation(lineage, &content)?;
                let body = serde_json::json!({"principal": principal, "parents": parents}).to_string();
                let (tenant, conversation) = (tenant.clone(), Some(id.clone()));
                Some(tx.append(NewEntry { kind: Kind::Opening, tenant, conversation, body, content: content.into() }))
            }
        };
        let token = if token_expires.is_some() {
            issue(tx, &Identity::Conversation { id, tenant }, *token_expires)?
        } else {
            String::new()
        };
        Ok((entry, token))
    }
}
