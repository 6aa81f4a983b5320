//! Signing keys. The store holds them encrypted under a secret that is in a file, so no copy of the store can sign.

use std::io::ErrorKind;
use std::path::PathBuf;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::db::{Db, StoreError, params};
use crate::model::from_json;
use crate::permit::{Jwk, SigningKey};

/// A key file with less than this was cut short, or holds a password.
const MIN_SECRET_BYTES: usize = 32;

/// The paths where the secret is looked for, in order. A store in memory has none, and uses an empty secret.
#[derive(Clone, Debug, Default)]
pub struct KeyFile(pub Vec<PathBuf>);

/// What a [`KeyFile`] holds.
pub struct Secret(String);

/// A signing key as it is stored.
pub struct KeyRow {
    /// Its public half.
    pub public: Jwk,
    /// Whether it no longer verifies permits.
    pub retired: bool,
    /// `false` for a key from release 0.2.0 or earlier, which stored keys in the clear.
    pub is_encrypted: bool,
    number: i64,
    seed: [u8; 32],
}

impl KeyFile {
    /// The secret, if there is a file.
    pub fn read(&self) -> Result<Option<Secret>, StoreError> {
        for path in &self.0 {
            let fault = |cause: &dyn std::fmt::Display| StoreError::new(format!("{}: {cause}", path.display()));
            let text = match std::fs::read_to_string(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.map_err(|error| fault(&error))?,
            };
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.len() < MIN_SECRET_BYTES {
                return Err(fault(&format!("a key file holds {MIN_SECRET_BYTES} or more random characters")));
            }
            return Ok(Some(Secret(text.into())));
        }
        Ok(self.0.is_empty().then(|| Secret(String::new())))
    }

    /// The private half of a key.
    pub fn unlock(&self, row: &KeyRow) -> Result<SigningKey, StoreError> {
        let secret = self.read()?;
        let seed = match &secret {
            Some(secret) if row.is_encrypted => secret.cipher(&row.public, row.seed)?,
            _ => row.seed,
        };
        let is_locked = row.is_encrypted && secret.is_none();
        Some(SigningKey::from_seed(seed)).filter(|key| !is_locked && key.jwk() == row.public).ok_or_else(|| {
            let place = self.0.iter().find(|path| path.exists()).or(self.0.first()).cloned().unwrap_or_default();
            let fault = if secret.is_some() { "is not the key file of this store" } else { "is missing" };
            StoreError::new(format!(
                "{} {fault}: copy it from another of the store's servers, or name it with --key-file. \
                 If it is lost, `gatewright key rotate --retire` starts again with a new one",
                place.display()
            ))
        })
    }
}

impl Secret {
    /// Encrypts or decrypts a seed. Its public key is the nonce and also the check: nobody without the secret can make
    /// a row that decrypts to the key that it names.
    fn cipher(&self, public: &Jwk, seed: [u8; 32]) -> Result<[u8; 32], StoreError> {
        let mac = Hmac::<Sha256>::new_from_slice(self.0.as_bytes()).map_err(StoreError::new)?;
        let mut pad: [u8; 32] =
            mac.chain_update("gatewright:key ").chain_update(&public.x).finalize().into_bytes().into();
        pad.iter_mut().zip(seed).for_each(|(pad, seed)| *pad ^= seed);
        Ok(pad)
    }
}

impl dyn Db + '_ {
    /// Every signing key, oldest first.
    pub fn keys(&mut self) -> Result<Vec<KeyRow>, StoreError> {
        self.all("SELECT number, seed, retired, public FROM keys ORDER BY number", &[], |row| {
            let (seed, stored) =
                (hex::FromHex::from_hex(row.text(1)?).map_err(StoreError::new)?, row.optional_text(3)?);
            let public =
                stored.map_or_else(|| Ok(SigningKey::from_seed(seed).jwk()), |json| from_json(json.as_bytes()))?;
            let retired = row.optional_int(2)?.is_some();
            Ok(KeyRow { public, retired, is_encrypted: stored.is_some(), number: row.int(0)?, seed })
        })
    }

    /// The keys that are not retired, oldest first.
    pub fn live_keys(&mut self) -> Result<Vec<KeyRow>, StoreError> {
        Ok(self.keys()?.into_iter().filter(|key| !key.retired).collect())
    }

    /// Adds the key that signs from now on.
    pub fn add_key(&mut self, key: &SigningKey, secret: &Secret) -> Result<(), StoreError> {
        let (seed, public) = (hex::encode(secret.cipher(&key.jwk(), key.seed())?), serde_json::to_string(&key.jwk())?);
        let sql = "INSERT INTO keys (number, seed, public) VALUES ((SELECT count(*) FROM keys), ?1, ?2)";
        self.send(sql, params![&seed, &public])
    }

    /// Encrypts the keys that are in the clear.
    pub fn encrypt_keys(&mut self, secret: &Secret) -> Result<(), StoreError> {
        for KeyRow { number, seed, public, .. } in self.keys()?.into_iter().filter(|key| !key.is_encrypted) {
            let (seed, public) = (hex::encode(secret.cipher(&public, seed)?), serde_json::to_string(&public)?);
            self.send("UPDATE keys SET seed = ?2, public = ?3 WHERE number = ?1", params![number, &seed, &public])?;
        }
        Ok(())
    }

    /// Retires every key there is.
    pub fn retire_keys(&mut self, now: i64) -> Result<(), StoreError> {
        self.send("UPDATE keys SET retired = ?1 WHERE retired IS NULL", params![now])
    }
}
