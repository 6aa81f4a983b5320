//! The tables, and the migrations that bring an older store up to date.

use super::db::{Db, StoreError, params};

/// Migration `n` takes a store from version `n` to `n + 1`. One that has been released never changes.
///
/// They are written for SQLite; a driver translates the column types and `WITHOUT ROWID`.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema-1.sql"), include_str!("schema-2.sql"), include_str!("schema-3.sql")];

impl dyn Db + '_ {
    /// Creates or upgrades the tables, in one transaction.
    pub fn migrate(&mut self) -> Result<(), StoreError> {
        self.begin_migration()?;
        self.define("CREATE TABLE IF NOT EXISTS schema_versions (version INTEGER PRIMARY KEY)")?;
        let found = self.schema_version()?;
        for (version, migration) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
            self.define(migration)?;
            if version == 3 {
                self.migrate_saved()?;
            }
            self.send("INSERT INTO schema_versions (version) VALUES (?1)", params![version])?;
            // Servers of the older release that are still running look at the version again, and stop deciding.
            self.send("UPDATE head SET epoch = epoch + 1", &[])?;
        }
        self.script("COMMIT")
    }

    /// Migrates a store that exists. One that is up to date is only read.
    pub fn upgrade(&mut self) -> Result<(), StoreError> {
        if self.schema_version()? < MIGRATIONS.len() as i64 { self.migrate() } else { Ok(()) }
    }

    /// The store's version. One from a later release is refused.
    pub fn schema_version(&mut self) -> Result<i64, StoreError> {
        let found = self.one("SELECT max(version) FROM schema_versions", &[], |row| row.optional_int(0))?;
        let (found, known) = (found.flatten().unwrap_or(0), MIGRATIONS.len() as i64);
        if found > known {
            return Err(StoreError::new(format!(
                "the store has schema version {found}, and this release knows only {known}: upgrade Gatewright"
            )));
        }
        Ok(found)
    }
}
