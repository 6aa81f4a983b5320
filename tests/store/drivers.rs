//! What the storage logic relies on in each driver.

use gatewright::internals::store::{Db, Param, Query};

use crate::rig::Rig;

on_both!(
    bytes_and_nulls_come_back_as_they_were_stored,
    a_pipeline_runs_in_order_and_numbers_its_rows,
    a_bad_statement_is_not_a_lost_connection,
    a_commit_that_succeeds_has_stored_the_transaction,
);

const INSERT: &str = "INSERT INTO things (id, name, bytes) VALUES (?1, ?2, ?3)";

/// A connection to a store with an empty table `things`.
pub fn with_things(rig: &Rig) -> Box<dyn Db> {
    std::fs::create_dir_all(rig.path("state")).unwrap();
    let mut db = rig.db();
    db.migrate().unwrap();
    db.define("CREATE TABLE things (id INTEGER PRIMARY KEY, name TEXT, bytes BLOB)").unwrap();
    db
}

fn thing(id: i64) -> [Param<'static>; 3] {
    [Param::Int(id), Param::Null, Param::Null]
}

fn ids(db: &mut dyn Db) -> Vec<i64> {
    db.all("SELECT id FROM things ORDER BY id", &[], |row| row.int(0)).unwrap()
}

pub fn bytes_and_nulls_come_back_as_they_were_stored(rig: Rig) {
    let mut db = with_things(&rig);
    let all: Vec<u8> = (0..=255).collect();
    let stored = [Some(&all[..]), Some(&[][..]), None];
    assert_eq!(db.execute(INSERT, &[Param::Int(i64::MAX), "名".into(), stored[0].into()]).unwrap(), 1);
    db.begin().unwrap();
    let rows: Vec<_> = (0..).zip(stored).flat_map(|(id, bytes)| [Param::Int(id), Param::Null, bytes.into()]).collect();
    db.insert_all(INSERT, 3, &rows).unwrap();
    db.script("COMMIT").unwrap();

    let sql = "SELECT bytes FROM things WHERE name IS NULL ORDER BY id";
    let found = rig.db().all(sql, &[], |row| Ok(row.optional_blob(0)?.map(<[u8]>::to_vec))).unwrap();
    assert_eq!(found.iter().map(Option::as_deref).collect::<Vec<_>>(), stored);
    let sql = "SELECT id, bytes FROM things WHERE bytes = ?1 AND name = ?2";
    let found = db.one(sql, &[stored[0].into(), "名".into()], |row| Ok((row.int(0)?, row.blob(1)?.to_vec())));
    assert_eq!(found.unwrap(), Some((i64::MAX, all)));
}

pub fn a_pipeline_runs_in_order_and_numbers_its_rows(rig: Rig) {
    let mut db = with_things(&rig);
    db.begin().unwrap();
    // More rows than a socket's buffers hold.
    db.insert_all(INSERT, 3, &(1..=20_000).flat_map(thing).collect::<Vec<_>>()).unwrap();
    let above = |id| Query { sql: "SELECT id FROM things WHERE id > ?1 ORDER BY id", params: vec![Param::Int(id)] };
    let queries = [above(0), above(20_000), Query { sql: INSERT, params: thing(20_001).into() }, above(19_999)];
    let mut found = Vec::new();
    db.pipeline(&queries, &mut |index, row| row.int(0).map(|id| found.push((index, id)))).unwrap();
    assert!(found.into_iter().eq((1..=20_000).map(|id| (0, id)).chain([(3, 20_000), (3, 20_001)])));
}

pub fn a_bad_statement_is_not_a_lost_connection(rig: Rig) {
    let mut db = with_things(&rig);
    db.execute(INSERT, &thing(1)).unwrap();
    assert!(!db.execute(INSERT, &thing(1)).unwrap_err().is_connection());
    assert!(!db.execute("DELETE FROM nothing_at_all", &[]).unwrap_err().is_connection());
    assert!(!db.all("SELECT id FROM things", &[], |row| row.blob(0).map(drop)).unwrap_err().is_connection());

    db.begin().unwrap();
    let sent = [2, 1, 3].iter().try_for_each(|id| db.send(INSERT, &thing(*id)));
    assert!(!sent.and_then(|()| db.script("COMMIT")).unwrap_err().is_connection());
    db.script("ROLLBACK").unwrap();
    assert_eq!(ids(db.as_mut()), [1]);
}

/// After a failed statement SQLite goes on with the transaction, and PostgreSQL does not.
pub fn a_commit_that_succeeds_has_stored_the_transaction(rig: Rig) {
    let mut db = with_things(&rig);
    db.begin().unwrap();
    db.execute(INSERT, &thing(1)).unwrap();
    db.execute(INSERT, &thing(1)).unwrap_err();
    let committed = db.script("COMMIT").is_ok();
    assert_eq!(ids(rig.db().as_mut()) == [1], committed);
}

#[test]
fn nothing_is_written_after_sqlite_has_rolled_back_by_itself() {
    let rig = Rig::sqlite();
    let mut db = with_things(&rig);
    db.begin().unwrap();
    db.execute(INSERT, &thing(1)).unwrap();
    db.execute("INSERT OR ROLLBACK INTO things (id) VALUES (1)", &[]).unwrap_err();
    assert!(db.execute(INSERT, &thing(2)).unwrap_err().is_connection());
    assert!(db.script("COMMIT").is_err());
    db.script("ROLLBACK").unwrap();
    assert!(ids(db.as_mut()).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_outside_a_transaction_does_not_wait_for_the_lock() {
    let rig = Rig::postgres();
    let mut holder = with_things(&rig);
    holder.begin().and_then(|()| holder.ping()).unwrap();
    rig.db().execute(INSERT, &thing(1)).unwrap();
    assert_eq!(ids(holder.as_mut()), [1]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_excludes_the_writers_of_every_release() {
    let rig = Rig::postgres();
    let (mut migration, mut other) = (with_things(&rig), rig.db());
    migration.begin_migration().unwrap();
    let as_0_2_0 = "SELECT pg_try_advisory_xact_lock(7449363237792016743)::int";
    assert_eq!(other.one(as_0_2_0, &[], |row| row.int(0)).unwrap(), Some(0));
    assert!(other.script("SELECT FROM head FOR UPDATE NOWAIT").unwrap_err().to_string().contains("lock"));
}
