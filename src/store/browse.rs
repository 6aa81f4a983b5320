//! Pages of requests and decisions, newest first. Each takes bounded work, however long the record is.

use smol_str::SmolStr;

use super::approvals::{SELECT, approval_from_row};
use super::db::{Db, Param, StoreError, params};
use super::log::EntryRow;
use crate::engine::ApprovalRecord;
use crate::model::Verdict;

/// A list leaves out content of this many bytes or more.
const LISTED_BYTES: usize = 64 << 10;
/// A timeline does the same past this.
const TIMELINE_BYTES: usize = 1 << 20;
/// The most entries searched for one page. An index that spared the search would cost every decision.
const MAX_SEARCHED: i64 = 20_000;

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

    /// Decisions. A page can be short, or empty, and still have a next.
    pub fn decision_page(
        &mut self,
        tenant: Option<&str>,
        verdict: Option<Verdict>,
        before: i64,
        limit: u32,
    ) -> Result<Page<EntryRow>, StoreError> {
        let before = before.clamp(0, self.head()?.seq + 1);
        let (own, floor) = match tenant {
            None => ("", before - MAX_SEARCHED),
            Some("default") => ("AND tenant = ?5", before - MAX_SEARCHED),
            Some(tenant) => {
                let sql = "SELECT seq FROM log WHERE tenant = ?1 AND tenant <> 'default' AND seq < ?2 \
                           ORDER BY seq DESC LIMIT 1 OFFSET ?3";
                let floor = self.one(sql, params![tenant, before, MAX_SEARCHED], |row| row.int(0))?;
                ("AND tenant = ?5 AND tenant <> 'default'", floor.unwrap_or(0))
            }
        };
        // Inside a JSON string these quotes would be escaped, so only the field itself matches.
        let pattern = verdict.map_or("%".into(), |verdict| format!("%\"verdict\":\"{verdict}\"%"));
        let sql = format!(
            "{} WHERE seq < ?1 AND seq >= ?2 AND kind = 'decision' AND body LIKE ?3 {own} ORDER BY seq DESC LIMIT ?4",
            without_large(EntryRow::SELECT, "content", LISTED_BYTES)
        );
        let rows = self.all(
            &sql,
            &with_tenant(params![before, floor, &pattern, i64::from(limit) + 1], tenant),
            EntryRow::from_row,
        )?;
        let page = Page::new(rows, limit, |entry| entry.seq);
        Ok(Page { next: page.next.or((floor > 1).then_some(floor)), ..page })
    }

    /// The entries of `conversations`.
    pub fn conversation_page(
        &mut self,
        conversations: &[SmolStr],
        before: i64,
        limit: u32,
    ) -> Result<Page<EntryRow>, StoreError> {
        let sql = "SELECT seq FROM log WHERE conversation = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT ?3";
        let mut places = Vec::new();
        for conversation in conversations {
            places.extend(self.all(sql, params![conversation, before, i64::from(limit) + 1], |row| row.int(0))?);
        }
        places.sort_unstable_by(|a, b| b.cmp(a));
        let Page { items, next } = Page::new(places, limit, |seq| *seq);
        Ok(Page { items: self.entries_at(items)?, next })
    }

    /// The entries at `places`.
    pub fn entries_at(&mut self, places: impl IntoIterator<Item = i64>) -> Result<Vec<EntryRow>, StoreError> {
        let sql = format!("{} WHERE seq = ?1", without_large(EntryRow::SELECT, "content", TIMELINE_BYTES));
        places.into_iter().filter_map(|seq| self.one(&sql, params![seq], EntryRow::from_row).transpose()).collect()
    }
}
