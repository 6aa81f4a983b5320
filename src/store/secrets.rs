//! Signing keys, and the hashes of bearer tokens.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::{Db, StoreError, params};

/// A signing key.
pub struct KeyRow {
    /// Its secret.
    pub seed: [u8; 32],
    /// Whether it no longer verifies permits.
    pub retired: bool,
}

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
    /// Every signing key, oldest first.
    pub fn keys(&mut self) -> Result<Vec<KeyRow>, StoreError> {
        self.all("SELECT seed, retired FROM keys ORDER BY number", &[], |row| {
            let seed = hex::FromHex::from_hex(row.text(0)?).map_err(StoreError::new)?;
            Ok(KeyRow { seed, retired: row.optional_int(1)?.is_some() })
        })
    }

    /// Retires every key there is.
    pub fn retire_keys(&mut self, now: i64) -> Result<(), StoreError> {
        self.send("UPDATE keys SET retired = ?1 WHERE retired IS NULL", params![now])
    }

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

    /// Adds the key that signs from now on.
    pub fn add_key(&mut self, seed: &[u8; 32]) -> Result<(), StoreError> {
        let sql = "INSERT INTO keys (number, seed) VALUES ((SELECT count(*) FROM keys), ?1)";
        self.send(sql, params![&hex::encode(seed)])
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
