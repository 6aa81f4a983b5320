//! Who is calling, and what they may do.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::GateError;
use crate::lang::Person;
use crate::permit::{random_id, sha256_hex};
use crate::store::{StoreError, Tx};

/// What a session's token starts with.
pub(crate) const SESSION_PREFIX: &str = "gws_";

/// The credential that comes with a request.
#[derive(Clone, Debug)]
pub enum Caller {
    /// The process that holds the store. It acts as the host, and approves as the shared token does.
    Local,
    /// The hash of a bearer token.
    Bearer(String),
    /// The hash of the token that an approver got by signing in.
    Session(String),
    /// Someone whom a door has authenticated by other means.
    Known(Identity),
}

impl Caller {
    /// Whoever holds `token`.
    pub fn bearer(token: &str) -> Caller {
        let hash = sha256_hex(token.as_bytes());
        if token.starts_with(SESSION_PREFIX) { Caller::Session(hash) } else { Caller::Bearer(hash) }
    }
}

/// What a credential may do. A `tenant` of `None` covers all of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Identity {
    /// The process that holds the store.
    Local,
    /// The program around the agent: it opens conversations, reports events and asks.
    Host {
        /// The one tenant that it serves.
        tenant: Option<SmolStr>,
    },
    /// An agent: it can only ask, in one conversation, as that conversation's principal.
    Conversation {
        /// The conversation.
        id: SmolStr,
        /// Its tenant.
        tenant: SmolStr,
    },
    /// A person who approves or rejects.
    Approver {
        /// Their principal id; `None` for the shared token.
        name: Option<SmolStr>,
        /// The one tenant that they see.
        tenant: Option<SmolStr>,
        /// The roles that rules can require.
        roles: Vec<SmolStr>,
    },
    /// A chat bot: it reads requests, and settles them for the approver whom it names.
    Bot {
        /// What the record calls it.
        name: SmolStr,
        /// The one tenant that it serves.
        tenant: Option<SmolStr>,
    },
}

impl Identity {
    /// The one tenant that it is limited to.
    pub fn tenant(&self) -> Option<&SmolStr> {
        match self {
            Identity::Local => None,
            Identity::Host { tenant } | Identity::Approver { tenant, .. } | Identity::Bot { tenant, .. } => {
                tenant.as_ref()
            }
            Identity::Conversation { tenant, .. } => Some(tenant),
        }
    }

    /// Whether it may know that `tenant`'s things exist.
    pub fn sees(&self, tenant: &str) -> bool {
        self.tenant().is_none_or(|own| own == tenant)
    }

    /// The name that it signed in with.
    pub fn approver_name(&self) -> Option<&SmolStr> {
        if let Identity::Approver { name, .. } = self { name.as_ref() } else { None }
    }

    /// Who it is as an approver. The process that holds the store has no name and no role, like the shared token.
    pub(crate) fn require_approver(&self) -> Result<Person, GateError> {
        match self {
            Identity::Local => Ok(Person::default()),
            Identity::Approver { name, roles, .. } => {
                Ok(Person { name: name.clone(), roles: roles.clone(), passkey: false })
            }
            _ => Err(GateError::forbidden("this needs an approver's credential")),
        }
    }

    pub(crate) fn require_host(&self) -> Result<(), GateError> {
        match self {
            Identity::Local | Identity::Host { .. } => Ok(()),
            _ => Err(GateError::forbidden("this needs the host's token")),
        }
    }
}

/// Makes a bearer token for `identity`. Only its hash is kept.
pub(crate) fn issue(tx: &mut Tx, identity: &Identity, expires: Option<i64>) -> Result<String, StoreError> {
    let token = new_token()?;
    tx.db().add_token(&sha256_hex(token.as_bytes()), identity, expires)?;
    Ok(token)
}

pub(super) fn new_token() -> Result<String, StoreError> {
    Ok(format!("gw_{}{}", random_id()?, random_id()?))
}

impl From<getrandom::Error> for StoreError {
    fn from(error: getrandom::Error) -> StoreError {
        StoreError::new(error)
    }
}

impl From<getrandom::Error> for GateError {
    fn from(error: getrandom::Error) -> GateError {
        StoreError::new(error).into()
    }
}
