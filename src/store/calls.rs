//! Conversations, the calls that have an id, and redeemed permits.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::db::{Db, StoreError, params};
use crate::model::{Json, Principal};

/// What is fixed when a conversation opens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversationRow {
    /// Whom the agent acts for.
    pub principal: Principal,
    /// Its ancestors, the first one first, and then itself.
    pub lineage: Vec<SmolStr>,
    /// Its own scope and each of its ancestors'. A call must pass under all of them.
    pub scopes: Vec<Json>,
}

/// What one `call_id` stands for.
#[derive(Clone, Debug)]
pub struct CallRow {
    /// The call's digest.
    pub digest: String,
    /// Its latest decision's place in the record.
    pub decision: i64,
    /// The place of the decision that permitted it.
    pub permit: Option<i64>,
}

impl dyn Db + '_ {
    /// The conversation `id`.
    pub fn conversation(&mut self, id: &str) -> Result<Option<ConversationRow>, StoreError> {
        self.one("SELECT opening FROM conversations WHERE id = ?1", params![id], |row| row.json(0))
    }

    /// Adds a conversation.
    pub fn add_conversation(&mut self, id: &str, row: &ConversationRow) -> Result<(), StoreError> {
        let sql = "INSERT INTO conversations (id, tenant, opening) VALUES (?1, ?2, ?3)";
        self.send(sql, params![id, &row.principal.tenant, &serde_json::to_string(row)?])
    }

    /// The call that `call_id` names for `holder`: a conversation, or a principal with none.
    pub fn call(&mut self, tenant: &str, holder: &str, call_id: &str) -> Result<Option<CallRow>, StoreError> {
        let sql = "SELECT digest, decision, permit FROM calls WHERE tenant = ?1 AND holder = ?2 AND call_id = ?3";
        self.one(sql, params![tenant, holder, call_id], |row| {
            Ok(CallRow { digest: row.text(0)?.into(), decision: row.int(1)?, permit: row.optional_int(2)? })
        })
    }

    /// Adds or updates a call.
    pub fn put_call(&mut self, tenant: &str, holder: &str, call_id: &str, row: &CallRow) -> Result<(), StoreError> {
        let sql = "INSERT INTO calls (tenant, holder, call_id, digest, decision, permit) VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
                   ON CONFLICT (tenant, holder, call_id) DO UPDATE SET decision = excluded.decision, permit = excluded.permit";
        self.send(sql, params![tenant, holder, call_id, &row.digest, row.decision, row.permit])
    }

    /// Marks a permit as used. `false` if it already was.
    pub fn redeem(&mut self, jti: &str, expires: i64) -> Result<bool, StoreError> {
        let sql = "INSERT INTO redemptions (jti, expires) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        Ok(self.execute(sql, params![jti, expires])? == 1)
    }
}
