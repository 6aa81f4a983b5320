//! Named approvers, and signing in. A session is looked up afresh for every request, on whichever server gets it.

use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use serde_json::json;
use smol_str::{SmolStr, StrExt};
use tokio::sync::Semaphore;
use unicode_normalization::UnicodeNormalization;

use super::passkeys::remove_passkeys;
use crate::gate::{Caller, Gate, GateError, SESSION_PREFIX, millis};
use crate::model::is_name;
use crate::permit::{random_id, sha256_hex};
use crate::store::{ApproverRow, SessionRow, StoreError, Tx};

/// The prefix stored in the password field of someone who signs in at an OpenID provider.
const FROM_PROVIDER: &str = "oidc:";
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// The characters in a password.
const PASSWORD_LENGTH: std::ops::RangeInclusive<usize> = 12..=1024;
/// A name gets this many sign-in attempts in `TRY_WINDOW`, whether or not such an approver exists.
const MAX_TRIES: i64 = 5;
const TRY_WINDOW: Duration = Duration::from_secs(60);
/// How long a sign-in waits for its turn.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// One password hash at a time, so that unauthenticated callers can use one core and 19 MB at most.
static TURN: Semaphore = Semaphore::const_new(1);

/// A person who can sign in.
#[derive(Clone, Debug, Serialize)]
pub struct Approver {
    /// Their principal id, which `approver not principal` compares. Its case does not count.
    pub name: SmolStr,
    /// The one tenant that they see.
    pub tenant: SmolStr,
    /// The roles that rules can require.
    pub roles: Vec<SmolStr>,
}

impl Approver {
    fn check(&self) -> Result<(), GateError> {
        let is_tidy =
            [&self.name, &self.tenant].into_iter().chain(&self.roles).all(|name| is_name(name) && name.trim() == name);
        let untidy =
            || GateError::Invalid("a name, tenant or role has no space around it and no control character".into());
        is_tidy.then_some(()).ok_or_else(untidy)
    }
}

/// What a named approver signs in with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// Their name.
    pub name: SmolStr,
    /// Their password.
    pub password: String,
    /// Their tenant; `default` if it is empty.
    #[serde(default)]
    pub tenant: SmolStr,
}

/// A new session.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignedIn {
    /// A bearer token.
    pub token: String,
    /// When it ends, in milliseconds since 1970.
    pub expires: i64,
}

impl Gate {
    /// Adds an approver. One who has that name already is refused, unless `replace`, which ends their sessions.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn add_approver(
        &self,
        approver: Approver,
        password: String,
        replace: bool,
    ) -> Result<(), GateError> {
        approver.check()?;
        let Approver { name, tenant, roles } = approver;
        if !PASSWORD_LENGTH.contains(&password.chars().count()) {
            let (least, most) = PASSWORD_LENGTH.into_inner();
            return Err(GateError::Invalid(format!("a password has {least} to {most} characters")));
        }
        let password = tokio::task::spawn_blocking(move || hash(&password)).await.map_err(StoreError::new)??;
        let row = ApproverRow { login: name.to_lowercase_smolstr(), name, tenant, roles, password };
        self.transact(Caller::Local, move |tx, _, _| {
            if !replace && tx.db().approver(&row.tenant, &row.login)?.is_some() {
                return Err(GateError::Conflict(format!("`{}` is already an approver of this tenant", row.name)));
            }
            tx.db().remove_approver(&row.tenant, &row.login)?;
            tx.db().add_approver(&row)?;
            tx.append_operation(
                Some(&row.tenant),
                &json!({"order": "add_approver", "name": row.name, "roles": row.roles}),
            );
            Ok(())
        })
        .await
    }

    /// Removes an approver, and ends their sessions.
    pub(crate) async fn remove_approver(&self, tenant: SmolStr, name: SmolStr) -> Result<(), GateError> {
        self.transact(Caller::Local, move |tx, _, _| {
            if !tx.db().remove_approver(&tenant, &name.to_lowercase_smolstr())? {
                return Err(GateError::NotFound("approver"));
            }
            remove_passkeys(tx, &tenant, &name.to_lowercase_smolstr())?;
            tx.append_operation(Some(&tenant), &json!({"order": "remove_approver", "name": name}));
            Ok(())
        })
        .await
    }

    /// Every named approver.
    pub(crate) async fn approvers(&self) -> Result<Vec<Approver>, GateError> {
        let rows = self.read(|db| db.approvers()).await?;
        Ok(rows.into_iter().map(|row| Approver { name: row.name, tenant: row.tenant, roles: row.roles }).collect())
    }

    /// Starts a named approver's session.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn sign_in(&self, login: Login) -> Result<SignedIn, GateError> {
        let wrong = || GateError::forbidden("the name, tenant or password is wrong");
        let Login { name, password, tenant } = login;
        let tenant = SmolStr::from(if tenant.trim().is_empty() { "default" } else { tenant.trim() });
        if !is_name(name.trim()) || !is_name(&tenant) || password.chars().count() > *PASSWORD_LENGTH.end() {
            return Err(wrong());
        }
        let login = name.trim().to_lowercase_smolstr();
        let turn = tokio::time::timeout(MAX_WAIT, TURN.acquire()).await;
        let turn = turn.map_err(|_| GateError::TooMany("too many people are signing in; try again".into()))?;
        // The try is counted before it is checked, so that racing ones cannot pass the limit.
        let found = self.transact(Caller::Local, move |tx, _, _| {
            let now = tx.now;
            if !tx.db().attempt(&tenant.to_lowercase(), &login, MAX_TRIES, now, now + millis(TRY_WINDOW))? {
                return Err(GateError::TooMany("too many tries for this name; wait a minute".into()));
            }
            // The tenant's case counts only where two tenants differ in nothing else.
            let mut rows = tx.db().approvers_like(&login, "")?;
            rows.retain(|row| row.tenant.to_lowercase() == tenant.to_lowercase());
            Ok(rows.into_iter().min_by_key(|row| row.tenant != tenant))
        });
        let found = found.await?;
        let checked = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match found.filter(|row| !row.password.starts_with(FROM_PROVIDER)) {
                Some(row) => verifies(&password, &row.password).then_some(row),
                // Hash anyway, so that the time taken does not reveal whether the name exists.
                None => hash(&password).ok().and(None),
            }
        });
        let row = checked.await.map_err(StoreError::new)?.ok_or_else(wrong)?;
        self.transact(Caller::Local, move |tx, _, _| {
            // They may have been removed, or given another password, during the check.
            if tx.db().approver(&row.tenant, &row.login)?.as_ref() != Some(&row) {
                return Err(wrong());
            }
            tx.db().forget_attempts(&row.tenant.to_lowercase(), &row.login)?;
            start(tx, &SessionRow::Approver { tenant: row.tenant, login: row.login })
        })
        .await
    }

    /// Starts a session for someone whom an OpenID provider vouches for. `subject` is the issuer and their id there.
    ///
    /// They become an approver like any other, with the roles of their latest sign-in.
    pub(crate) async fn sign_in_from_provider(&self, approver: Approver, subject: &str) -> Result<SignedIn, GateError> {
        approver.check()?;
        let Approver { name, tenant, roles } = approver;
        let password = format!("{FROM_PROVIDER}{}", sha256_hex(subject.as_bytes()));
        let row = ApproverRow { login: name.to_lowercase_smolstr(), name, tenant, roles, password };
        self.transact(Caller::Local, move |tx, _, _| {
            let related = tx.db().approvers_like(&row.login, &row.password)?;
            let has_the_name = |other: &&ApproverRow| (&other.tenant, &other.login) == (&row.tenant, &row.login);
            // Refuse a name that another account holds: an email address can pass to someone new, who must not get the
            // earlier holder's passkeys or sessions.
            if related.iter().filter(has_the_name).any(|other| other.password != row.password) {
                let why = format!("`{}` is another approver's name; an operator can remove that approver", row.name);
                return Err(GateError::Forbidden(why));
            }
            // Someone who has moved or been renamed keeps nothing under the old tenant or name.
            for old in related.iter().filter(|old| old.password == row.password && !has_the_name(old)) {
                tx.db().remove_approver(&old.tenant, &old.login)?;
                remove_passkeys(tx, &old.tenant, &old.login)?;
                tx.append_operation(
                    Some(&old.tenant),
                    &json!({"order": "remove_approver", "name": old.name, "by": "oidc"}),
                );
            }
            if !related.contains(&row) {
                tx.db().add_approver(&row)?;
                let order = json!({"order": "add_approver", "name": row.name, "roles": row.roles, "by": "oidc"});
                tx.append_operation(Some(&row.tenant), &order);
            }
            start(tx, &SessionRow::Approver { tenant: row.tenant, login: row.login })
        })
        .await
    }

    /// Starts a session for the holder of an approver's token. It ends if that token is revoked.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn sign_in_with_token(&self, token: &str) -> Result<SignedIn, GateError> {
        let hash = sha256_hex(token.trim().as_bytes());
        self.transact(Caller::Bearer(hash.clone()), move |tx, _, identity| {
            identity.require_approver()?;
            start(tx, &SessionRow::Token(hash))
        })
        .await
    }

    /// Ends `caller`'s session.
    pub(crate) async fn sign_out(&self, caller: Caller) -> Result<(), GateError> {
        self.transact(caller.clone(), move |tx, _, _| match caller {
            Caller::Session(hash) => Ok(tx.db().remove_session(&hash)?),
            _ => Err(GateError::forbidden("this is not a session's token")),
        })
        .await
    }
}

fn start(tx: &mut Tx, row: &SessionRow) -> Result<SignedIn, GateError> {
    let token = format!("{SESSION_PREFIX}{}{}", random_id()?, random_id()?);
    let (now, expires) = (tx.now, tx.now + millis(SESSION_LIFETIME));
    tx.db().add_session(&sha256_hex(token.as_bytes()), row, now, expires)?;
    Ok(SignedIn { token, expires })
}

/// Normalises to NFC, because keyboards differ in how they encode an accented letter.
fn normalised(password: &str) -> Vec<u8> {
    password.nfc().collect::<String>().into_bytes()
}

fn hash(password: &str) -> Result<String, StoreError> {
    Ok(Argon2::default().hash_password(&normalised(password)).map_err(StoreError::new)?.to_string())
}

fn verifies(password: &str, hash: &str) -> bool {
    PasswordHash::new(hash).is_ok_and(|hash| Argon2::default().verify_password(&normalised(password), &hash).is_ok())
}
