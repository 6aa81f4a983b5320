//! The tables, and the migrations that bring an older store up to date.

use super::db::{Db, StoreError, params};

/// Migration `n` takes a store from version `n` to `n + 1`. One that has been released never changes.
///
/// They are written for SQLite; a driver translates `INTEGER` and `WITHOUT ROWID`.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

/// Creates or upgrades the tables. A store from a later release is refused.
pub fn migrate(db: &mut dyn Db) -> Result<(), StoreError> {
    db.begin()?;
    db.script("CREATE TABLE IF NOT EXISTS schema_versions (version INTEGER PRIMARY KEY)")?;
    let found =
        db.one("SELECT max(version) FROM schema_versions", &[], |row| row.optional_int(0))?.flatten().unwrap_or(0);
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Err(StoreError(format!(
            "the store has schema version {found}, and this release knows only {known}: upgrade Gatewright"
        )));
    }
    for (version, migration) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        db.script(migration)?;
        db.execute("INSERT INTO schema_versions (version) VALUES (?1)", params![version])?;
    }
    db.script("COMMIT")
}
