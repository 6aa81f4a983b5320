//! An entry's content on its way to the log, and back from it if it is large.
//!
//! Content is hashed before the lock is taken. Large content is also written before, a piece to a transaction, so that
//! no other conversation waits for more than a piece.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::db::{Db, Param, StoreError, params};
use super::{EntryRow, Store};
use crate::permit::{random_id, to_hex};

/// Longer content is written in pieces of [`PIECE_BYTES`].
const MAX_INLINE: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// Pieces that no entry refers to after this many milliseconds are orphans, and may be deleted.
const ORPHAN_AGE: i64 = 3_600_000;
const INSERT_PIECE: &str = "INSERT INTO chunks (id, number, time, piece) VALUES (?1, ?2, ?3, ?4)";

/// JSON that retention may prune. Clones share its text.
#[derive(Clone, Debug, Default)]
pub struct Content {
    start: Arc<String>,
    /// The hash so far, over `start`.
    hasher: Sha256,
    /// The tail of the content, which is known only once the lock is held.
    end: String,
    /// The id and the number of the pieces that hold `start`.
    staged: Option<(String, i64)>,
}

impl From<String> for Content {
    fn from(text: String) -> Content {
        Content { hasher: Sha256::new_with_prefix(&text), start: text.into(), ..Content::default() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Content {
        text.to_owned().into()
    }
}

impl Content {
    /// This content, and then `end`.
    pub fn followed_by(&self, end: String) -> Content {
        Content { end, ..self.clone() }
    }

    /// Becomes `text`. Pieces already written are kept if that changes nothing.
    pub fn set(&mut self, text: String) {
        if *self.start != text {
            *self = text.into();
        }
    }

    /// Whether [`Store::stage`] has anything to do.
    pub fn needs_staging(&self) -> bool {
        self.staged.is_none() && self.start.len() > MAX_INLINE
    }

    pub(super) fn hash(&self) -> String {
        to_hex(self.hasher.clone().chain_update(&self.end).finalize().into())
    }

    /// Writes the last piece, if there are pieces. Gives the values of the columns `content` and `chunks`.
    pub(super) fn finish(self, db: &mut dyn Db, now: i64) -> Result<(Option<Arc<String>>, Option<String>), StoreError> {
        match self.staged {
            Some((id, count)) => db.send(INSERT_PIECE, params![&id, count, now, &self.end]).map(|()| (None, Some(id))),
            None if self.end.is_empty() => Ok((Some(self.start), None)),
            None => Ok((Some([self.start.as_str(), &self.end].concat().into()), None)),
        }
    }
}

struct Piece {
    id: String,
    number: i64,
    text: Arc<String>,
    span: std::ops::Range<usize>,
}

impl Piece {
    fn params(&self, now: i64) -> [Param<'_>; 4] {
        [(&self.id).into(), self.number.into(), now.into(), self.text.get(self.span.clone()).into()]
    }
}

impl Store {
    /// `content`, with its text written in pieces.
    pub async fn stage(&self, mut content: Content, now: i64) -> Result<Content, StoreError> {
        let (id, mut number, mut start) = (random_id().map_err(StoreError::new)?, 0, 0);
        while start < content.start.len() {
            let end = content.start.ceil_char_boundary(start + PIECE_BYTES);
            let piece = Piece { id: id.clone(), number, text: content.start.clone(), span: start..end };
            if self.is_remote {
                // No entry refers to the piece yet, so write it without the lock.
                // SQLite locks for any write, so it uses the writer.
                self.read(move |db| db.execute(INSERT_PIECE, &piece.params(now))).await?;
            } else {
                self.write_shared(piece, Vec::new(), |piece, tx| {
                    let now = tx.now;
                    tx.db().send(INSERT_PIECE, &piece.params(now))
                })
                .await?;
            }
            (number, start) = (number + 1, end);
        }
        content.staged = Some((id, number));
        Ok(content)
    }
}

impl dyn Db + '_ {
    /// Gives each of `entries` that is kept in pieces its content.
    pub(super) fn join_pieces(&mut self, entries: &mut [EntryRow]) -> Result<(), StoreError> {
        for entry in entries {
            let Some(id) = entry.chunks.take() else { continue };
            let sql = "SELECT piece FROM chunks WHERE id = ?1 ORDER BY number";
            self.each(sql, params![&id], &mut |row| {
                row.text(0).map(|piece| entry.content.get_or_insert_default().push_str(piece))
            })?;
        }
        Ok(())
    }

    /// Drops the pieces whose entry was never written, because its server stopped or refused it.
    pub fn prune_orphans(&mut self, now: i64) -> Result<u64, StoreError> {
        let sql = "DELETE FROM chunks WHERE time < ?1 AND id NOT IN (SELECT chunks FROM log WHERE chunks IS NOT NULL)";
        self.execute(sql, params![now - ORPHAN_AGE])
    }
}
