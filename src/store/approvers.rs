//! Named approvers, their sessions, and recent tries at their passwords, and their passkeys.

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::db::{Db, Row, StoreError, params};

/// One person's account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApproverRow {
    /// The one tenant that they see.
    pub tenant: SmolStr,
    /// Their name in lower case.
    pub login: SmolStr,
    /// Their name as it was given.
    pub name: SmolStr,
    /// The roles that rules can require.
    pub roles: Vec<SmolStr>,
    /// The hash of their password, as a PHC string; or `oidc:` and a hash of who they are at an OpenID provider.
    pub password: String,
}

/// Whom a session stands for.
#[derive(Clone, Debug)]
pub enum SessionRow {
    /// A named approver.
    Approver {
        /// Their tenant.
        tenant: SmolStr,
        /// Their name in lower case.
        login: SmolStr,
    },
    /// Whoever holds the token with this hash.
    Token(String),
}

const SELECT: &str = "SELECT tenant, login, name, roles, password FROM approvers";

fn approver_row(row: &dyn Row) -> Result<ApproverRow, StoreError> {
    Ok(ApproverRow {
        tenant: row.text(0)?.into(),
        login: row.text(1)?.into(),
        name: row.text(2)?.into(),
        roles: row.json(3)?,
        password: row.text(4)?.into(),
    })
}

impl dyn Db + '_ {
    /// One approver.
    pub fn approver(&mut self, tenant: &str, login: &str) -> Result<Option<ApproverRow>, StoreError> {
        self.one(&format!("{SELECT} WHERE tenant = ?1 AND login = ?2"), params![tenant, login], approver_row)
    }

    /// Every approver.
    pub fn approvers(&mut self) -> Result<Vec<ApproverRow>, StoreError> {
        self.all(&format!("{SELECT} ORDER BY tenant, login"), &[], approver_row)
    }

    /// The approvers of every tenant who have this login or this `password`.
    pub fn approvers_like(&mut self, login: &str, password: &str) -> Result<Vec<ApproverRow>, StoreError> {
        self.all(&format!("{SELECT} WHERE login = ?1 OR password = ?2"), params![login, password], approver_row)
    }

    /// Adds an approver, or gives one who is there this spelling of their name and these roles.
    pub fn add_approver(&mut self, row: &ApproverRow) -> Result<(), StoreError> {
        let sql = "INSERT INTO approvers (tenant, login, name, roles, password) VALUES (?1, ?2, ?3, ?4, ?5) \
                   ON CONFLICT (tenant, login) DO UPDATE SET name = excluded.name, roles = excluded.roles";
        let roles = serde_json::to_string(&row.roles)?;
        self.execute(sql, params![&row.tenant, &row.login, &row.name, &roles, &row.password]).map(drop)
    }

    /// Removes an approver and their sessions. `false` if there was none.
    pub fn remove_approver(&mut self, tenant: &str, login: &str) -> Result<bool, StoreError> {
        self.execute("DELETE FROM sessions WHERE tenant = ?1 AND login = ?2", params![tenant, login])?;
        self.forget_attempts(tenant, login)?;
        Ok(self.execute("DELETE FROM approvers WHERE tenant = ?1 AND login = ?2", params![tenant, login])? == 1)
    }

    /// The session whose token has this hash, if it lasts past `now`.
    pub fn session(&mut self, hash: &str, now: i64) -> Result<Option<SessionRow>, StoreError> {
        let sql = "SELECT token, tenant, login FROM sessions WHERE hash = ?1 AND expires > ?2";
        self.one(sql, params![hash, now], |row| match row.optional_text(0)? {
            Some(token) => Ok(SessionRow::Token(token.into())),
            None => Ok(SessionRow::Approver { tenant: row.text(1)?.into(), login: row.text(2)?.into() }),
        })
    }

    /// Adds a session, and drops those that have ended by `now`.
    pub fn add_session(&mut self, hash: &str, row: &SessionRow, now: i64, expires: i64) -> Result<(), StoreError> {
        self.execute("DELETE FROM sessions WHERE expires <= ?1", params![now])?;
        let (tenant, login, token) = match row {
            SessionRow::Approver { tenant, login } => (Some(tenant), Some(login), None),
            SessionRow::Token(token) => (None, None, Some(token)),
        };
        let sql = "INSERT INTO sessions (hash, tenant, login, token, expires) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute(sql, params![hash, tenant, login, token, expires]).map(drop)
    }

    /// Ends a session.
    pub fn remove_session(&mut self, hash: &str) -> Result<(), StoreError> {
        self.execute("DELETE FROM sessions WHERE hash = ?1", params![hash]).map(drop)
    }

    /// Counts a try at a name's password, unless it has had `limit`. A first try starts a count that lasts to `expires`.
    pub fn attempt(
        &mut self,
        tenant: &str,
        login: &str,
        limit: i64,
        now: i64,
        expires: i64,
    ) -> Result<bool, StoreError> {
        self.execute("DELETE FROM attempts WHERE expires <= ?1", params![now])?;
        let sql = "INSERT INTO attempts (tenant, login, tries, expires) VALUES (?1, ?2, 1, ?3) \
                   ON CONFLICT (tenant, login) DO UPDATE SET tries = attempts.tries + 1 WHERE attempts.tries < ?4";
        Ok(self.execute(sql, params![tenant, login, expires, limit])? == 1)
    }

    /// Starts a name's count again.
    pub fn forget_attempts(&mut self, tenant: &str, login: &str) -> Result<(), StoreError> {
        self.execute("DELETE FROM attempts WHERE tenant = ?1 AND login = ?2", params![tenant, login]).map(drop)
    }
}

/// One approver's passkey.
#[derive(Clone, Debug)]
pub struct PasskeyRow<T> {
    /// Their tenant.
    pub tenant: SmolStr,
    /// Their name in lower case.
    pub login: SmolStr,
    /// When it was added, in milliseconds since 1970.
    pub created: i64,
    /// Its public half.
    pub passkey: T,
}

impl dyn Db + '_ {
    /// The passkeys of the approver with this tenant and login, or else everyone's, oldest first.
    pub fn passkeys<T: DeserializeOwned>(
        &mut self,
        whose: Option<(&str, &str)>,
    ) -> Result<Vec<PasskeyRow<T>>, StoreError> {
        let (tenant, login) = whose.unwrap_or_default();
        let sql = "SELECT tenant, login, created, passkey FROM passkeys \
                   WHERE ?1 = '' OR (tenant = ?1 AND login = ?2) ORDER BY tenant, login, created";
        self.all(sql, params![tenant, login], |row| {
            Ok(PasskeyRow {
                tenant: row.text(0)?.into(),
                login: row.text(1)?.into(),
                created: row.int(2)?,
                passkey: row.json(3)?,
            })
        })
    }

    /// Adds the passkey `id`.
    pub fn add_passkey(&mut self, id: &str, row: &PasskeyRow<impl Serialize>) -> Result<(), StoreError> {
        let sql = "INSERT INTO passkeys (tenant, login, id, created, passkey) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.send(sql, params![&row.tenant, &row.login, id, row.created, &serde_json::to_string(&row.passkey)?])
    }

    /// Removes all of an approver's passkeys, and gives their number.
    pub fn remove_passkeys(&mut self, tenant: &str, login: &str) -> Result<u64, StoreError> {
        self.execute("DELETE FROM passkeys WHERE tenant = ?1 AND login = ?2", params![tenant, login])
    }
}
