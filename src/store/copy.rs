//! Copying a whole store, from either kind of database to either kind, and what a restored one must forget.

use super::db::{Db, Location, Param, Row, StoreError, params};

/// Rows are written once this many, or this many bytes of them, have been read.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;

struct Table {
    name: String,
    /// Each column's name and SQLite type.
    columns: Vec<(String, String)>,
}

/// A value that has been read and not yet written.
enum Cell {
    Int(Option<i64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

/// When a store was last restored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Restore {
    /// The sequence number of the restore's entry; 0 if the store was never restored.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
}

/// The tables of this release, as its migrations make them.
fn tables() -> Result<Vec<Table>, StoreError> {
    let mut db = Location::Memory.connect()?;
    db.migrate()?;
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'schema_versions'";
    let names = db.all(sql, &[], |row| Ok(row.text(0)?.to_owned()))?;
    let describe = |name: String| {
        let sql = "SELECT name, type FROM pragma_table_info(?1)";
        let columns = db.all(sql, params![&name], |row| Ok((row.text(0)?.into(), row.text(1)?.into())))?;
        Ok(Table { name, columns })
    };
    names.into_iter().map(describe).collect()
}

impl dyn Db + '_ {
    /// Copies this store, as of one moment, to `target`, which must hold none. Its writers go on meanwhile.
    pub fn copy_to(&mut self, target: &mut dyn Db) -> Result<(), StoreError> {
        target.migrate()?;
        target.begin_migration()?;
        target.require_empty()?;
        target.send("DELETE FROM head", &[])?;
        self.begin_snapshot()?;
        tables()?.iter().try_for_each(|table| self.copy_table(table, target))?;
        self.script("ROLLBACK")?;
        target.script("COMMIT")
    }

    /// Fails if any gate has used this store.
    pub fn require_empty(&mut self) -> Result<(), StoreError> {
        if self.head()?.seq > 0 || !self.keys()?.is_empty() {
            return Err(StoreError::new("it already holds a record; name a new state folder or an empty database"));
        }
        Ok(())
    }

    fn copy_table(&mut self, Table { name, columns }: &Table, target: &mut dyn Db) -> Result<(), StoreError> {
        let names = columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let places = (1..=columns.len()).map(|place| format!("?{place}")).collect::<Vec<_>>().join(", ");
        let insert = format!("INSERT INTO {name} ({names}) VALUES ({places})");
        let mut write = |cells: Vec<Cell>| {
            target.insert_all(&insert, columns.len(), &cells.iter().map(Cell::param).collect::<Vec<_>>())?;
            // Waiting for each batch keeps no more than one in memory.
            target.each("SELECT 1", &[], &mut |_| Ok(()))
        };
        let (mut cells, mut bytes) = (Vec::new(), 0);
        self.scan(&format!("SELECT {names} FROM {name}"), &mut |row| {
            for (index, (_, kind)) in columns.iter().enumerate() {
                let cell = Cell::read(row, index, kind)?;
                bytes += cell.bytes();
                cells.push(cell);
            }
            if bytes < BATCH_BYTES && cells.len() < BATCH_ROWS * columns.len() {
                return Ok(());
            }
            bytes = 0;
            write(std::mem::take(&mut cells))
        })?;
        write(cells)
    }

    /// Ends every token, session and approval, any of which may have been used or revoked since the store was copied.
    pub fn note_restore(&mut self, Restore { seq, time }: Restore) -> Result<(), StoreError> {
        self.send("INSERT INTO restores (seq, time) VALUES (?1, ?2)", params![seq, time])?;
        [
            "UPDATE tokens SET expires = 0",
            "DELETE FROM sessions",
            "UPDATE approvals SET status = 'expired' WHERE status IN ('pending', 'approved')",
            "DELETE FROM lasting",
            // These permits may have been redeemed since the copy, so forget them rather than refund their spends.
            "DELETE FROM permits",
        ]
        .iter()
        .try_for_each(|sql| self.send(sql, &[]))
    }

    /// The latest restore.
    pub fn last_restore(&mut self) -> Result<Restore, StoreError> {
        let sql = "SELECT seq, time FROM restores ORDER BY seq DESC LIMIT 1";
        Ok(self.one(sql, &[], |row| Ok(Restore { seq: row.int(0)?, time: row.int(1)? }))?.unwrap_or_default())
    }
}

impl Cell {
    fn read(row: &dyn Row, column: usize, kind: &str) -> Result<Cell, StoreError> {
        Ok(match kind {
            "INTEGER" => Cell::Int(row.optional_int(column)?),
            "BLOB" => Cell::Blob(row.optional_blob(column)?.map(Into::into)),
            _ => Cell::Text(row.optional_text(column)?.map(Into::into)),
        })
    }

    fn bytes(&self) -> usize {
        match self {
            Cell::Int(_) => size_of::<i64>(),
            Cell::Text(text) => text.as_ref().map_or(0, String::len),
            Cell::Blob(bytes) => bytes.as_ref().map_or(0, Vec::len),
        }
    }

    fn param(&self) -> Param<'_> {
        match self {
            Cell::Int(value) => (*value).into(),
            Cell::Text(text) => text.as_ref().into(),
            Cell::Blob(bytes) => bytes.as_deref().into(),
        }
    }
}
