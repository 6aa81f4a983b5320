//! What an operator has frozen, and what a revocation takes back.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::db::{Db, StoreError, params};
use super::log::from_word;

/// What can be frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// Every call to one tool.
    Tool,
    /// Every call for one principal.
    Principal,
}

impl Target {
    /// The word that is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Target::Tool => "tool",
            Target::Principal => "principal",
        }
    }
}

/// An order to deny calls, whatever the policy says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Freeze {
    /// What `name` names.
    pub target: Target,
    /// The tool's name or the principal's id.
    pub name: SmolStr,
    /// The one tenant in which it holds; `None` for all.
    pub tenant: Option<SmolStr>,
}

impl Freeze {
    /// The freeze of the tool `*`, which stands for all of them.
    pub fn every_tool() -> Freeze {
        Freeze { target: Target::Tool, name: "*".into(), tenant: None }
    }
}

impl dyn Db + '_ {
    /// Every freeze in force.
    pub fn freezes(&mut self) -> Result<Vec<Freeze>, StoreError> {
        self.all("SELECT target, name, tenant FROM freezes ORDER BY target, name, tenant", &[], |row| {
            let tenant = Some(row.text(2)?).filter(|tenant| !tenant.is_empty()).map(Into::into);
            Ok(Freeze { target: from_word(row.text(0)?)?, name: row.text(1)?.into(), tenant })
        })
    }

    /// Puts a freeze in force or lifts it. `false` if that changed nothing.
    pub fn set_frozen(&mut self, freeze: &Freeze, frozen: bool) -> Result<bool, StoreError> {
        let sql = match frozen {
            true => "INSERT INTO freezes (target, name, tenant) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            false => "DELETE FROM freezes WHERE target = ?1 AND name = ?2 AND tenant = ?3",
        };
        let tenant = freeze.tenant.as_deref().unwrap_or_default();
        Ok(self.execute(sql, params![freeze.target.as_str(), &freeze.name, tenant])? == 1)
    }

    /// Ends the request that the decision `seq` opened, if it could still give a permit. Says whether it could.
    pub fn expire_approval(&mut self, seq: i64, now: i64) -> Result<bool, StoreError> {
        let sql = "UPDATE approvals SET status = 'expired' \
                   WHERE seq = ?1 AND status IN ('pending', 'approved') AND expires > ?2";
        Ok(self.execute(sql, params![seq, now])? == 1)
    }
}
