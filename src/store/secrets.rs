//! Signing keys, and the hashes of bearer tokens.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::{Db, StoreError, params};

impl dyn Db + '_ {
    /// The seed of every signing key, oldest first.
    pub fn key_seeds(&mut self) -> Result<Vec<[u8; 32]>, StoreError> {
        self.all("SELECT seed FROM keys ORDER BY number", &[], |row| {
            hex::FromHex::from_hex(row.text(0)?).map_err(StoreError::new)
        })
    }

    /// Adds the key that signs from now on.
    pub fn add_key(&mut self, seed: &[u8; 32]) -> Result<(), StoreError> {
        let sql = "INSERT INTO keys (number, seed) VALUES ((SELECT count(*) FROM keys), ?1)";
        self.execute(sql, params![&hex::encode(seed)]).map(drop)
    }

    /// Whose token has this hash, and when it expires.
    pub fn token<T: DeserializeOwned>(&mut self, hash: &str) -> Result<Option<(T, Option<i64>)>, StoreError> {
        let sql = "SELECT identity, expires FROM tokens WHERE hash = ?1";
        self.one(sql, params![hash], |row| Ok((row.json(0)?, row.optional_int(1)?)))
    }

    /// Adds a token, unless its hash is known already.
    pub fn add_token(&mut self, hash: &str, identity: &impl Serialize, expires: Option<i64>) -> Result<(), StoreError> {
        let sql = "INSERT INTO tokens (hash, identity, expires) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        self.execute(sql, params![hash, &serde_json::to_string(identity)?, expires]).map(drop)
    }
}
