//! The hashes of bearer tokens.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::{Db, StoreError, params};

/// A bearer token.
#[derive(Clone, Debug)]
pub struct TokenRow<T> {
    /// Its hex SHA-256.
    pub hash: String,
    /// Whose it is.
    pub identity: T,
    /// When it lapses, in milliseconds since 1970; 0 once it is revoked.
    pub expires: Option<i64>,
}

impl dyn Db + '_ {
    /// Visits every token whose hash starts with the hex digits `prefix`.
    pub fn each_token<T: DeserializeOwned>(
        &mut self,
        prefix: &str,
        mut visit: impl FnMut(TokenRow<T>),
    ) -> Result<(), StoreError> {
        let sql = "SELECT hash, identity, expires FROM tokens WHERE hash >= ?1 AND hash < ?2 ORDER BY hash";
        self.each(sql, params![prefix, &format!("{prefix}g")], &mut |row| {
            visit(TokenRow { hash: row.text(0)?.into(), identity: row.json(1)?, expires: row.optional_int(2)? });
            Ok(())
        })
    }

    /// Ends a token for good.
    pub fn revoke_token(&mut self, hash: &str) -> Result<(), StoreError> {
        self.send("UPDATE tokens SET expires = 0 WHERE hash = ?1", params![hash])
    }

    /// Whose token has this hash, and when it expires.
    pub fn token<T: DeserializeOwned>(&mut self, hash: &str) -> Result<Option<(T, Option<i64>)>, StoreError> {
        let sql = "SELECT identity, expires FROM tokens WHERE hash = ?1";
        self.one(sql, params![hash], |row| Ok((row.json(0)?, row.optional_int(1)?)))
    }

    /// Adds a token, unless its hash is known already.
    pub fn add_token(&mut self, hash: &str, identity: &impl Serialize, expires: Option<i64>) -> Result<(), StoreError> {
        let sql = "INSERT INTO tokens (hash, identity, expires) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        self.send(sql, params![hash, &serde_json::to_string(identity)?, expires])
    }
}
