//! Reading the record in order and in bounded memory, its checkpoints, and pruning.

use smol_str::SmolStr;

use super::db::{Db, Query, StoreError, params};
use super::log::{EntryRow, Head, Kind, head_from_row};
use crate::engine::Lineage;

/// A page ends at this many rows, or with the one that takes its content past this many bytes.
const PAGE_ROWS: i64 = 1024;
const PAGE_BYTES: i64 = 4 << 20;
/// The entries that hold what agents read and wrote, and notes. Replay needs the other kinds, and they hold neither.
const PRUNABLE: &str = "seq > ?1 AND seq <= ?2 AND (content IS NOT NULL OR chunks IS NOT NULL) \
     AND kind IN ('event', 'findings', 'decision', 'error', 'approval')";

impl dyn Db + '_ {
    /// The next few entries after `after`, up to `through`. No transaction stays open between pages.
    pub fn page(&mut self, after: i64, through: i64) -> Result<Vec<EntryRow>, StoreError> {
        let Some(last) = self.page_end(after, through)? else { return Ok(Vec::new()) };
        let sql = format!("{} WHERE seq > ?1 AND seq <= ?2 ORDER BY seq", EntryRow::SELECT);
        let mut entries = self.all(&sql, params![after, last], EntryRow::from_row)?;
        self.join_pieces(&mut entries).map(|()| entries)
    }

    /// The sequence number of the last entry that `page` would return.
    pub fn page_end(&mut self, after: i64, through: i64) -> Result<Option<i64>, StoreError> {
        let sql =
            "SELECT seq, octet_length(content), chunks FROM log WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3";
        let (mut last, mut bytes) = (None, 0);
        self.each(sql, params![after, through, PAGE_ROWS], &mut |row| {
            if bytes < PAGE_BYTES {
                let pieces = row.optional_text(2)?.map_or(0, |_| PAGE_BYTES);
                (last, bytes) = (Some(row.int(0)?), bytes + row.optional_int(1)?.unwrap_or(pieces));
            }
            Ok(())
        })?;
        Ok(last)
    }

    /// The entries of `conversations` strictly between `after` and `before`, in order.
    pub fn entries_between(
        &mut self,
        conversations: &[SmolStr],
        after: i64,
        before: i64,
    ) -> Result<Vec<EntryRow>, StoreError> {
        let sql = format!("{} WHERE conversation = ?1 AND seq > ?2 AND seq < ?3", EntryRow::SELECT);
        let queries = conversations.iter().map(|id| Query { sql: &sql, params: params![id, after, before].to_vec() });
        let mut entries = Vec::new();
        self.pipeline(&queries.collect::<Vec<_>>(), &mut |_, row| {
            EntryRow::from_row(row).map(|entry| entries.push(entry))
        })?;
        entries.sort_by_key(|entry| entry.seq);
        self.join_pieces(&mut entries).map(|()| entries)
    }

    /// A conversation's first entry.
    pub fn first_entry(&mut self, conversation: &str) -> Result<Option<EntryRow>, StoreError> {
        let sql = format!("{} WHERE conversation = ?1 ORDER BY seq LIMIT 1", EntryRow::SELECT);
        self.one(&sql, params![conversation], EntryRow::from_row)
    }

    /// Visits every conversation.
    pub fn each_conversation(&mut self, mut visit: impl FnMut(SmolStr, Lineage)) -> Result<(), StoreError> {
        let sql = "SELECT id, opening FROM conversations WHERE id > ?1 AND tenant <> '' ORDER BY id LIMIT ?2";
        let mut after = SmolStr::default();
        loop {
            let page =
                self.all(sql, params![&after, PAGE_ROWS], |row| Ok((SmolStr::new(row.text(0)?), row.json(1)?)))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = last.clone();
            page.into_iter().for_each(|(id, row)| visit(id, row));
        }
    }

    /// The head, and the sequence numbers of the last checkpoint and the last entry, all read at one moment.
    pub fn ends(&mut self) -> Result<(Head, i64, i64), StoreError> {
        let sql = "SELECT seq, hash, epoch, (SELECT max(seq) FROM checkpoints), (SELECT max(seq) FROM log) FROM head";
        let ends = self.one(sql, &[], |row| {
            Ok((head_from_row(row)?, row.optional_int(3)?.unwrap_or(0), row.optional_int(4)?.unwrap_or(0)))
        });
        ends?.ok_or_else(|| StoreError::new("the record has no head"))
    }

    /// The sequence number and body of each of a conversation's own entries of one kind, after `after`.
    pub fn bodies(&mut self, conversation: &str, kind: Kind, after: i64) -> Result<Vec<(i64, String)>, StoreError> {
        let sql = "SELECT seq, body FROM log WHERE conversation = ?1 AND seq > ?2 AND kind = ?3 ORDER BY seq";
        self.all(sql, params![conversation, after, kind.as_str()], |row| Ok((row.int(0)?, row.text(1)?.into())))
    }

    /// The hash of the last policy that was added to the record before the entry `before`.
    pub fn newest_policy(&mut self, before: i64) -> Result<Option<String>, StoreError> {
        let sql = "SELECT hash FROM policies WHERE entry < ?1 ORDER BY entry DESC LIMIT 1";
        self.one(sql, params![before], |row| Ok(row.text(0)?.into()))
    }

    /// Keeps a signed checkpoint for the entry `seq`, unless it has one.
    pub fn add_checkpoint(&mut self, seq: i64, token: &str) -> Result<(), StoreError> {
        self.send("INSERT INTO checkpoints (seq, token) VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![seq, token])
    }

    /// The checkpoints for the entries after `after`, up to `through`.
    pub fn checkpoints(&mut self, after: i64, through: i64) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT token FROM checkpoints WHERE seq > ?1 AND seq <= ?2 ORDER BY seq";
        self.all(sql, params![after, through], |row| Ok(row.text(0)?.into()))
    }

    /// The sequence number of the last entry that is older than `time`, as are all before it.
    pub fn last_before(&mut self, time: i64) -> Result<i64, StoreError> {
        // In steps, so that no statement runs for long.
        const STEP: i64 = 50_000;
        let head = self.head()?.seq;
        for after in (0..head).step_by(STEP as usize) {
            let sql = "SELECT seq FROM log WHERE seq > ?1 AND seq <= ?2 AND time >= ?3 ORDER BY seq LIMIT 1";
            if let Some(newer) = self.one(sql, params![after, after + STEP, time], |row| row.int(0))? {
                return Ok(head.min(newer - 1));
            }
        }
        Ok(head)
    }

    /// Drops the content of the entries after `after` and up to `through`, and what approvers were shown for them.
    /// Gives the number of entries that lost theirs.
    pub fn prune(&mut self, after: i64, through: i64) -> Result<u64, StoreError> {
        let range = params![after, through];
        self.forget_index(after + 1, through)?;
        // Expire pending requests, since the views that approvers need are dropped next.
        self.send(
            "UPDATE approvals SET status = 'expired' WHERE seq > ?1 AND seq <= ?2 AND status = 'pending'",
            range,
        )?;
        self.send("UPDATE approvals SET shown = NULL WHERE seq > ?1 AND seq <= ?2 AND shown IS NOT NULL", range)?;
        self.send(&format!("DELETE FROM chunks WHERE id IN (SELECT chunks FROM log WHERE {PRUNABLE})"), range)?;
        let pruned = self.execute(&format!("UPDATE log SET content = NULL, chunks = NULL WHERE {PRUNABLE}"), range)?;
        self.repack_log(after, through).map(|()| pruned)
    }

    /// Whether pruning those entries would drop anything.
    pub fn has_prunable(&mut self, after: i64, through: i64) -> Result<bool, StoreError> {
        let sql = format!("SELECT seq FROM log WHERE {PRUNABLE} LIMIT 1");
        Ok(self.one(&sql, params![after, through], |_| Ok(()))?.is_some())
    }

    /// The id of each approval that was settled after `after` and up to `through`, and whose note is not yet pruned.
    pub fn noted_approvals(&mut self, after: i64, through: i64) -> Result<Vec<SmolStr>, StoreError> {
        #[derive(serde::Deserialize)]
        struct Body {
            id: SmolStr,
        }
        let sql = "SELECT body FROM log WHERE seq > ?1 AND seq <= ?2 AND kind = 'approval' AND content IS NOT NULL";
        self.all(sql, params![after, through], |row| Ok(row.json::<Body>(0)?.id))
    }
}
