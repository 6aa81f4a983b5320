//! Freezes, tokens and keys.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use smol_str::SmolStr;

use super::Record;
use crate::gate::issue;
use crate::gate::{GateError, Identity, ensure_secret, millis};
use crate::permit::{SigningKey, sha256_hex};
use crate::store::{Freeze, TokenRow};

/// A token's id is this many digits of its hash.
const ID_DIGITS: usize = 16;

/// A bearer token, without its secret.
#[derive(Clone, Debug, Serialize)]
pub struct Token {
    /// The start of its hex SHA-256.
    pub id: SmolStr,
    /// Whose it is.
    #[serde(flatten)]
    pub identity: Identity,
    /// When it lapses, in milliseconds since 1970.
    pub expires: Option<i64>,
    /// Whether it has been revoked.
    pub revoked: bool,
}

impl From<TokenRow<Identity>> for Token {
    fn from(TokenRow { hash, identity, expires }: TokenRow<Identity>) -> Token {
        Token { id: id_of(&hash), identity, expires: expires.filter(|time| *time != 0), revoked: expires == Some(0) }
    }
}

fn id_of(hash: &str) -> SmolStr {
    hash.chars().take(ID_DIGITS).collect()
}

/// Which tokens to revoke.
#[derive(Clone, Copy, Debug)]
pub enum Tokens<'a> {
    /// The one with this [`Token::id`].
    Id(&'a str),
    /// This very token.
    Secret(&'a str),
    /// All those of one conversation.
    Conversation(&'a str),
}

impl Record {
    /// Every freeze in force.
    pub fn freezes(&mut self) -> Result<Vec<Freeze>, GateError> {
        Ok(self.db.freezes()?)
    }

    /// Puts a freeze in force or lifts it. `false` if that changed nothing.
    pub fn set_frozen(&mut self, freeze: &Freeze, frozen: bool) -> Result<bool, GateError> {
        self.transact(|tx| {
            let changed = tx.db().set_frozen(freeze, frozen)?;
            if changed {
                let body =
                    json!({"order": if frozen { "freeze" } else { "unfreeze" }, freeze.target.as_str(): freeze.name});
                tx.append_operation(freeze.tenant.as_deref(), &body);
                tx.invalidate_access();
            }
            Ok(changed)
        })
    }

    /// Makes a bearer token, and gives its id and the token. Only its hash is kept.
    pub fn issue_token(
        &mut self,
        identity: &Identity,
        lifetime: Option<Duration>,
    ) -> Result<(SmolStr, String), GateError> {
        self.transact(|tx| {
            let expires = lifetime.map(|lifetime| tx.now.saturating_add(millis(lifetime)));
            let token = issue(tx, identity, expires)?;
            let id = id_of(&sha256_hex(token.as_bytes()));
            let body = json!({"order": "issue_token", "token": id, "identity": identity, "expires": expires});
            tx.append_operation(identity.tenant().map(SmolStr::as_str), &body);
            Ok((id, token))
        })
    }

    /// Every token but those of conversations.
    pub fn tokens(&mut self) -> Result<Vec<Token>, GateError> {
        let rows = self.find_tokens("", |identity| !matches!(identity, Identity::Conversation { .. }))?;
        Ok(rows.into_iter().map(Token::from).collect())
    }

    /// Ends tokens for good, and gives them.
    pub fn revoke_tokens(&mut self, which: Tokens) -> Result<Vec<Token>, GateError> {
        let rows = match which {
            Tokens::Id(id) if id.len() < ID_DIGITS => Vec::new(),
            Tokens::Id(id) => self.find_tokens(&id.to_ascii_lowercase(), |_| true)?,
            Tokens::Secret(token) => self.find_tokens(&sha256_hex(token.as_bytes()), |_| true)?,
            Tokens::Conversation(wanted) => {
                self.find_tokens("", |identity| matches!(identity, Identity::Conversation { id, .. } if id == wanted))?
            }
        };
        if rows.is_empty() {
            return Err(GateError::NotFound("token"));
        }
        self.transact(|tx| {
            for TokenRow { hash, identity, .. } in rows.iter().filter(|row| row.expires != Some(0)) {
                tx.db().revoke_token(hash)?;
                let body = json!({"order": "revoke_token", "token": id_of(hash), "identity": identity});
                tx.append_operation(identity.tenant().map(SmolStr::as_str), &body);
                tx.invalidate_access();
            }
            Ok(rows.into_iter().map(|row| Token { revoked: true, ..row.into() }).collect())
        })
    }

    /// Makes the key that signs from now on, and gives its id. Earlier keys still verify the record; with `retire`, they
    /// verify no permit.
    pub fn rotate_key(&mut self, retire: bool) -> Result<String, GateError> {
        // Require the key file to unlock the current key, unless `retire`: that is how a lost or leaked file is
        // replaced.
        if !retire && !self.db.keys()?.is_empty() {
            self.signing_key()?;
        }
        let (key, secret) = (SigningKey::generate()?, ensure_secret(&self.key_file)?);
        self.transact(|tx| {
            if retire {
                let now = tx.now;
                tx.db().retire_keys(now)?;
            }
            tx.db().encrypt_keys(&secret)?;
            tx.db().add_key(&key, &secret)?;
            tx.append_operation(None, &json!({"order": "rotate_key", "key": key.jwk(), "retire": retire}));
            tx.invalidate_access();
            Ok(key.kid().to_owned())
        })
    }

    fn find_tokens(
        &mut self,
        prefix: &str,
        wanted: impl Fn(&Identity) -> bool,
    ) -> Result<Vec<TokenRow<Identity>>, GateError> {
        let mut rows = Vec::new();
        self.db.each_token(prefix, |row| rows.extend(wanted(&row.identity).then_some(row)))?;
        Ok(rows)
    }
}
