//! The search index: ranges of the record, each with its terms and its counts.

use super::db::{Db, Param, Query, StoreError, params};
use super::log::EntryRow;
use super::review::CONTENT_BYTES;

/// The kinds of entry that the index reads.
const INDEXED: &str = "kind IN ('decision', 'approval', 'opening')";

/// The entries from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeqRange {
    /// The sequence number of its first entry.
    pub first: i64,
    /// The sequence number of its last entry.
    pub last: i64,
}

/// The index of one range of entries, as it is stored.
pub struct SegmentRows {
    /// What it covers.
    pub stretch: SeqRange,
    /// The postings of each shard, in order.
    pub shards: Vec<Vec<u8>>,
    /// Each tenant, the last hour that is counted for it, and its counts.
    pub tallies: Vec<(String, i64, String)>,
}

impl dyn Db + '_ {
    /// The ranges that are indexed, in order.
    pub fn segments(&mut self) -> Result<Vec<SeqRange>, StoreError> {
        let sql = "SELECT first_seq, last_seq FROM search_segments ORDER BY first_seq";
        self.all(sql, &[], |row| Ok(SeqRange { first: row.int(0)?, last: row.int(1)? }))
    }

    /// The sequence number of the entry at which the indexed content of `stretch` reaches `bytes`, if it does.
    pub fn seq_at_byte(&mut self, stretch: SeqRange, bytes: i64) -> Result<Option<i64>, StoreError> {
        let sql =
            format!("SELECT seq, {CONTENT_BYTES} FROM log WHERE seq >= ?1 AND seq <= ?2 AND {INDEXED} ORDER BY seq");
        let (mut total, mut place) = (0, None);
        self.each(&sql, params![stretch.first, stretch.last], &mut |row| {
            total += row.optional_int(1)?.unwrap_or(0);
            if total >= bytes && place.is_none() {
                place = Some(row.int(0)?);
            }
            Ok(())
        })?;
        Ok(place)
    }

    /// The entries of `stretch` that the index reads. Without `arguments`, decisions come without their content.
    pub fn indexed_entries(&mut self, stretch: SeqRange, arguments: bool) -> Result<Vec<EntryRow>, StoreError> {
        let content = if arguments { " content," } else { " CASE WHEN kind = 'opening' THEN content END," };
        let select = EntryRow::SELECT.replace(" content,", content);
        let sql = format!("{select} WHERE seq >= ?1 AND seq <= ?2 AND {INDEXED} ORDER BY seq");
        let mut entries = self.all(&sql, params![stretch.first, stretch.last], EntryRow::from_row)?;
        if arguments {
            self.join_pieces(&mut entries)?;
        }
        Ok(entries)
    }

    /// How many entries of `stretch` the index reads and have their content.
    pub fn unpruned_count(&mut self, stretch: SeqRange) -> Result<i64, StoreError> {
        let sql = format!(
            "SELECT count(*) FROM log WHERE seq >= ?1 AND seq <= ?2 AND {INDEXED} AND (content IS NOT NULL OR chunks IS NOT NULL)"
        );
        Ok(self.one(&sql, params![stretch.first, stretch.last], |row| row.int(0))?.unwrap_or(0))
    }

    /// Stores a segment, unless another server has covered a part of its stretch. Needs a transaction.
    pub fn add_segment(&mut self, SegmentRows { stretch, shards, tallies }: &SegmentRows) -> Result<(), StoreError> {
        let sql = "SELECT last_seq FROM search_segments WHERE first_seq <= ?1 ORDER BY first_seq DESC LIMIT 1";
        if self.one(sql, params![stretch.last], |row| row.int(0))?.is_some_and(|last| last >= stretch.first) {
            return Ok(());
        }
        let sql = "INSERT INTO search_segments (first_seq, last_seq) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        if self.execute(sql, params![stretch.first, stretch.last])? == 0 {
            return Ok(());
        }
        let filled = (0..).zip(shards).filter(|(_, postings)| !postings.is_empty());
        let terms: Vec<Param> = filled
            .flat_map(|(shard, postings)| [Param::Int(shard), stretch.first.into(), Param::Blob(postings)])
            .collect();
        let counts: Vec<Param> = tallies
            .iter()
            .flat_map(|(tenant, hour, json)| [tenant.into(), stretch.first.into(), Param::Int(*hour), json.into()])
            .collect();
        if !terms.is_empty() {
            self.insert_all("INSERT INTO search_terms (shard, segment, postings) VALUES (?1, ?2, ?3)", 3, &terms)?;
        }
        if !counts.is_empty() {
            let sql = "INSERT INTO search_tallies (tenant, segment, last_hour, tallies) VALUES (?1, ?2, ?3, ?4)";
            self.insert_all(sql, 4, &counts)?;
        }
        Ok(())
    }

    /// Drops the index of the entries from `first` to `last`, whose content has been pruned or erased.
    pub fn forget_index(&mut self, first: i64, last: i64) -> Result<(), StoreError> {
        let overlapping = "FROM search_segments WHERE last_seq >= ?1 AND first_seq <= ?2";
        if self.all(&format!("SELECT first_seq {overlapping} LIMIT 1"), params![first, last], |_| Ok(()))?.is_empty() {
            return Ok(());
        }
        for table in ["search_terms", "search_tallies"] {
            let sql = format!("DELETE FROM {table} WHERE segment IN (SELECT first_seq {overlapping})");
            self.send(&sql, params![first, last])?;
        }
        self.send(&format!("DELETE {overlapping}"), params![first, last])
    }

    /// Visits the postings of each of `shards` in the segments that start within `starts`: the position in `shards`,
    /// the segment's first entry, and the postings.
    pub fn each_postings(
        &mut self,
        shards: &[i64],
        starts: SeqRange,
        mut visit: impl FnMut(usize, i64, &[u8]),
    ) -> Result<(), StoreError> {
        let sql = "SELECT segment, postings FROM search_terms WHERE shard = ?1 AND segment >= ?2 AND segment <= ?3";
        let query = |shard: &i64| Query { sql, params: params![*shard, starts.first, starts.last].to_vec() };
        self.pipeline(&shards.iter().map(query).collect::<Vec<_>>(), &mut |index, row| {
            visit(index, row.int(0)?, row.blob(1)?);
            Ok(())
        })
    }

    /// Each segment's first entry and its counts for `tenant`, where they reach the hour `since`.
    pub fn tallies(&mut self, tenant: &str, since: i64) -> Result<Vec<(i64, String)>, StoreError> {
        let sql = "SELECT segment, tallies FROM search_tallies WHERE tenant = ?1 AND last_hour >= ?2";
        self.all(sql, params![tenant, since], |row| Ok((row.int(0)?, row.text(1)?.to_owned())))
    }
}
