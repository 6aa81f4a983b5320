//! A transaction as the engine's ledger.

use rust_decimal::Decimal;

use super::Tx;
use super::db::{StoreError, params};
use super::lookup::{Found, Lookup};
use crate::engine::{ApprovalRecord, CallRecord, Effects, Ledger, RememberedApproval, Spend, Status, SumPlan};
use crate::model::Principal;
use crate::permit::random_id;

impl Ledger for Tx<'_> {
    fn next_seq(&self) -> i64 {
        self.head().seq + 1
    }

    fn now(&self) -> i64 {
        self.now
    }

    fn new_id(&mut self) -> Result<String, StoreError> {
        random_id().map_err(StoreError::new)
    }

    fn sums(&mut self, plan: &SumPlan) -> Result<Vec<Decimal>, StoreError> {
        plan.read(|series, since| self.sum_since(series, since))
    }

    fn approval_for(&mut self, digest: &str, conversation: &str) -> Result<Option<ApprovalRecord>, StoreError> {
        let found = self.look_up(Lookup::Approval(digest.to_owned(), conversation.into()))?;
        Ok(if let Found::Approval(record) = found { Some((**record).clone()) } else { None })
    }

    fn lasting(&mut self, key: &str, principal: &str) -> Result<Option<RememberedApproval>, StoreError> {
        let found = self.look_up(Lookup::Lasting(key.to_owned(), principal.into()))?;
        Ok(if let Found::Lasting(covers) = found { Some(covers.clone()) } else { None })
    }

    fn pending_count(&mut self, principal: &Principal) -> Result<i64, StoreError> {
        let found = self.look_up(Lookup::Pending(principal.tenant.clone(), principal.id.clone()))?;
        Ok(if let Found::Number(count) = found { *count } else { 0 })
    }

    fn call(&mut self, principal: &Principal, call_id: &str) -> Result<Option<CallRecord>, StoreError> {
        let Found::Call { digest, decision, permit } = self.look_up(Lookup::call(principal, call_id))?.clone() else {
            return Ok(None);
        };
        let permit = permit.map(|seq| self.log()?.permit(seq)).transpose()?;
        Ok(Some(CallRecord { digest, decision, permit }))
    }

    fn apply(&mut self, tenant: &str, effects: &Effects) -> Result<(), StoreError> {
        let Effects { spends, spent_at, saved, changed, updated_view, opened, grants, call } = effects;
        let seq = self.next_seq();
        spends.iter().try_for_each(|Spend { series, amount }| self.spend(series, *spent_at, *amount))?;
        saved.iter().try_for_each(|set| self.db().add_saved(tenant, seq, set))?;
        changed.iter().try_for_each(|record| self.db().update_approval(record))?;
        updated_view.iter().try_for_each(|(seq, shown)| self.db().replace_view(*seq, shown))?;
        opened.iter().try_for_each(|record| self.db().add_approval(record))?;
        for grant in grants {
            self.found.retain(|lookup, _| !matches!(lookup, Lookup::Lasting(key, _) if *key == grant.offer.covers.key));
            self.db().add_grant(grant)?;
        }
        for record in changed.iter().chain(opened) {
            let lookup = Lookup::Approval(record.digest.clone(), record.conversation.clone());
            self.found.insert(lookup, Found::Approval(record.clone().into()));
            let pending = self.found.get_mut(&Lookup::Pending(record.tenant.clone(), record.principal.clone()));
            if let (Some(Found::Number(count)), Status::Pending) = (pending, record.status) {
                *count += 1;
            }
        }
        let Some((principal, call_id, CallRecord { digest, decision, permit })) = call else { return Ok(()) };
        let (lookup, permit) = (Lookup::call(principal, call_id), permit.as_ref().map(|permit| permit.seq));
        if let Lookup::Call(tenant, holder, call_id) = &lookup {
            let sql = "INSERT INTO calls (tenant, holder, call_id, digest, decision, permit) VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
                       ON CONFLICT (tenant, holder, call_id) DO UPDATE SET decision = excluded.decision, permit = excluded.permit";
            self.db().send(sql, params![tenant, holder, call_id, digest, *decision, permit])?;
        }
        self.found.insert(lookup, Found::Call { digest: digest.clone(), decision: *decision, permit });
        Ok(())
    }
}
