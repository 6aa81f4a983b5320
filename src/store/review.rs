//! What a person who looks back reads of the record. Each query takes bounded work, however long the record is.

use smol_str::SmolStr;

use super::approvals::{SELECT_WITHOUT_VIEW, approval_from_row};
use super::db::{Db, Param, Query, Row, StoreError, params};
use super::log::{EntryRow, Kind, from_word};
use super::search::SeqRange;
use crate::engine::ApprovalRecord;

/// An entry's sequence number and size, without its text.
#[derive(Clone, Copy, Debug)]
pub struct EntrySummary {
    /// Its sequence number.
    pub seq: i64,
    /// What it records.
    pub kind: Kind,
    /// The bytes of its content.
    pub bytes: i64,
    /// Whether its body says that it is the user's own words.
    pub is_user: bool,
    /// Whether its body names the label `secret`.
    pub names_secret: bool,
}

/// The size of an entry's content. Content that is kept in pieces counts as 2 MiB.
pub(super) const CONTENT_BYTES: &str = "CASE WHEN chunks IS NULL THEN octet_length(content) ELSE 2097152 END";

impl dyn Db + '_ {
    /// The rows that `sql` gives for each of `keys` in turn, in one round trip.
    fn for_keys<'k, T>(
        &mut self,
        sql: &str,
        keys: impl IntoIterator<Item = impl Into<Param<'k>>>,
        read: impl Fn(&dyn Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let queries: Vec<_> = keys.into_iter().map(|key| Query { sql, params: vec![key.into()] }).collect();
        let mut rows = Vec::new();
        if !queries.is_empty() {
            self.pipeline(&queries, &mut |_, row| read(row).map(|row| rows.push(row)))?;
        }
        Ok(rows)
    }

    /// The entries with the sequence numbers `places`. Content of `bytes` or more is read as empty text.
    pub fn entries_within(&mut self, places: &[i64], bytes: usize) -> Result<Vec<EntryRow>, StoreError> {
        let content = format!(" CASE WHEN {CONTENT_BYTES} >= {bytes} THEN '' ELSE content END,");
        let sql = format!("{} WHERE seq = ?1", EntryRow::SELECT.replace(" content,", &content));
        self.for_keys(&sql, places.iter().copied(), EntryRow::from_row)
    }

    /// Every entry of `conversations`, in order.
    pub fn outlines(&mut self, conversations: &[SmolStr]) -> Result<Vec<EntrySummary>, StoreError> {
        // Inside a JSON string these quotes would be escaped, so only a whole field or item matches.
        let sql = format!(
            r#"SELECT seq, kind, {CONTENT_BYTES},
            CAST(CASE WHEN body LIKE '%"type":"user"%' THEN 1 ELSE 0 END AS BIGINT),
            CAST(CASE WHEN body LIKE '%"secret"%' THEN 1 ELSE 0 END AS BIGINT) FROM log WHERE conversation = ?1"#
        );
        let mut outlines = self.for_keys(&sql, conversations, |row| {
            let (seq, kind, bytes) = (row.int(0)?, from_word(row.text(1)?)?, row.optional_int(2)?.unwrap_or(0));
            Ok(EntrySummary { seq, kind, bytes, is_user: row.int(3)? == 1, names_secret: row.int(4)? == 1 })
        })?;
        outlines.sort_by_key(|outline| outline.seq);
        Ok(outlines)
    }

    /// The requests with these ids, without what their approvers are shown.
    pub fn approvals_by_id(&mut self, ids: &[SmolStr]) -> Result<Vec<ApprovalRecord>, StoreError> {
        self.for_keys(&format!("{SELECT_WITHOUT_VIEW} WHERE id = ?1"), ids, approval_from_row)
    }

    /// The requests that the decisions in `stretch` opened, without what their approvers are shown.
    pub fn approvals_opened_in(&mut self, stretch: SeqRange) -> Result<Vec<ApprovalRecord>, StoreError> {
        let sql = format!("{SELECT_WITHOUT_VIEW} WHERE seq >= ?1 AND seq <= ?2");
        self.all(&sql, params![stretch.first, stretch.last], approval_from_row)
    }

    /// The rejected ones among a tenant's latest `limit` requests, newest first.
    pub fn recently_rejected(&mut self, tenant: &str, limit: i64) -> Result<Vec<ApprovalRecord>, StoreError> {
        let latest = "SELECT seq FROM approvals WHERE tenant = ?1 ORDER BY seq DESC LIMIT ?2";
        let sql = format!("{SELECT_WITHOUT_VIEW} WHERE seq IN ({latest}) AND status = 'rejected' ORDER BY seq DESC");
        self.all(&sql, params![tenant, limit], approval_from_row)
    }

    /// The sequence number of the first entry at or after `time`, or `head + 1`.
    /// The binary search assumes that times never decrease.
    pub fn seq_at_time(&mut self, time: i64, head: i64) -> Result<i64, StoreError> {
        let (mut low, mut high) = (1, head + 1);
        while low < high {
            let middle = low + (high - low) / 2;
            let sql = "SELECT time FROM log WHERE seq >= ?1 ORDER BY seq LIMIT 1";
            if self.one(sql, params![middle], |row| row.int(0))?.is_some_and(|found| found < time) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }
}
