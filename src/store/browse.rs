//! Pages of requests, newest first. Each takes bounded work, however long the record is.

use super::approvals::{SELECT, approval_from_row};
use super::db::{Db, Param, StoreError, params};
use crate::engine::ApprovalRecord;

/// A list leaves out content of this many bytes or more.
const LISTED_BYTES: usize = 64 << 10;

/// A part of a list.
#[derive(Clone, Debug)]
pub struct Page<T> {
    /// Newest first.
    pub items: Vec<T>,
    /// The `before` of the next page, if there can be one.
    pub next: Option<i64>,
}

impl<T> Page<T> {
    /// The first `limit` of `items`, which holds more than that if there is a next page.
    fn new(mut items: Vec<T>, limit: u32, seq: impl Fn(&T) -> i64) -> Page<T> {
        let more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Page { next: items.last().filter(|_| more).map(seq), items }
    }
}

/// `select` with `column` read as null where it has `bytes` or more.
fn without_large(select: &str, column: &str, bytes: usize) -> String {
    select.replace(&format!(" {column},"), &format!(" CASE WHEN octet_length({column}) < {bytes} THEN {column} END,"))
}

/// `fixed`, and the tenant if there is one.
fn with_tenant<'a>(fixed: &[Param<'a>], tenant: Option<&'a str>) -> Vec<Param<'a>> {
    fixed.iter().copied().chain(tenant.map(Param::from)).collect()
}

// Requests that lapsed stay `pending`, so only the index on `expires` finds the live ones quickly. `+ 0` and `|| ''`
// keep the planners from the other indexes.
impl dyn Db + '_ {
    /// How many requests wait at the time `now`.
    pub fn waiting_count(&mut self, tenant: Option<&str>, now: i64) -> Result<i64, StoreError> {
        let own = if tenant.is_some() { "AND tenant || '' = ?2" } else { "" };
        let sql = format!("SELECT count(*) FROM approvals WHERE status = 'pending' AND expires > ?1 {own}");
        Ok(self.one(&sql, &with_tenant(params![now], tenant), |row| row.int(0))?.unwrap_or(0))
    }

    /// The requests that wait at the time `now`.
    pub fn waiting(
        &mut self,
        tenant: Option<&str>,
        now: i64,
        before: i64,
        limit: u32,
    ) -> Result<Page<ApprovalRecord>, StoreError> {
        let own = if tenant.is_some() { "AND tenant || '' = ?4" } else { "" };
        let clause = format!(
            "seq IN (SELECT seq FROM approvals WHERE status = 'pending' AND expires > ?3 AND seq + 0 < ?1 {own} \
             ORDER BY seq + 0 DESC LIMIT ?2)"
        );
        self.approval_page(&clause, &with_tenant(params![before, i64::from(limit) + 1, now], tenant), limit)
    }

    /// The requests of every status.
    pub fn all_approvals(
        &mut self,
        tenant: Option<&str>,
        before: i64,
        limit: u32,
    ) -> Result<Page<ApprovalRecord>, StoreError> {
        let clause = if tenant.is_some() { "seq < ?1 AND tenant = ?3" } else { "seq < ?1" };
        self.approval_page(clause, &with_tenant(params![before, i64::from(limit) + 1], tenant), limit)
    }

    fn approval_page(
        &mut self,
        clause: &str,
        values: &[Param],
        limit: u32,
    ) -> Result<Page<ApprovalRecord>, StoreError> {
        let select = without_large(SELECT, "shown", LISTED_BYTES);
        let rows =
            self.all(&format!("{select} WHERE {clause} ORDER BY seq DESC LIMIT ?2"), values, approval_from_row)?;
        Ok(Page::new(rows, limit, |row| row.seq))
    }
}
