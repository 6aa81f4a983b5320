//! What SQL reads, writes and calls.

use gatewright::internals::value::{Accessor, Type};

use crate::{assert_rows, refuses, spelled, value};

#[test]
fn kinds_tables_and_functions_are_found_wherever_they_stand() {
    let rows = [
        ("select * from Orders o join shop.\"Items\" i on i.o = o.id", "select | orders shop.items |  | "),
        ("SELECT 1 FROM a UNION SELECT (SELECT max(x) FROM b) WHERE 1 IN (SELECT 1 FROM c)", "select | a b c |  | max"),
        ("WITH a AS (SELECT * FROM b) SELECT * FROM a", "select | b |  | "),
        ("WITH a AS (SELECT * FROM a) SELECT * FROM a", "select | a |  | "),
        ("WITH a AS (SELECT * FROM b), b AS (SELECT 1) SELECT * FROM a", "select | b |  | "),
        ("WITH \"A\" AS (SELECT 1) SELECT * FROM a", "select | a |  | "),
        ("WITH RECURSIVE a AS (SELECT 1 UNION SELECT * FROM a) SELECT * FROM a", "select |  |  | "),
        ("SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) x, a", "select | a |  | "),
        ("WITH gone AS (DELETE FROM a RETURNING *) SELECT * FROM gone", "delete select | a | a | "),
        ("WITH a AS (SELECT 1) DELETE FROM a", "delete |  | a | "),
        ("SELECT 1 UNION TABLE b", "select | b |  | "),
        ("SELECT * FROM dblink('x', 'y') t, LATERAL f(1) g", "select |  |  | dblink f"),
        ("SELECT (SELECT 1 FROM a) IN b, 2 NOT IN f(1)", "select | a b |  | f"),
        ("SELECT ('x'::text).pg_read_file, (1::oid).f.g, $1.h", "select |  |  | f g h pg_read_file"),
        ("SELECT a.x, a.y[1].f, s.a.z FROM s.a", "select | s.a |  | f"),
        (
            "SELECT X.f, lower.g, unnest.h FROM upper('x') x, lower('y'), unnest(ARRAY[1])",
            "select |  |  | f g h lower upper",
        ),
        ("SELECT e.key, e.f FROM json_each('{}') e(key, value)", "select |  |  | f json_each"),
        ("SELECT e.f FROM upper('x') e WHERE 1 IN (SELECT 1 FROM upper('y') e(f))", "select |  |  | f upper"),
        ("SELECT CURRENT_DATE, now()", "select |  |  | now"),
        ("SELECT * INTO b FROM a", "create select | a | b | "),
        ("SELECT * FROM a FOR UPDATE", "lock select | a |  | "),
        ("INSERT INTO a SELECT * FROM b", "insert | b | a | "),
        ("INSERT INTO a VALUES (1) ON CONFLICT (x) DO UPDATE SET y = 2", "insert update | a | a | "),
        ("REPLACE INTO `a` VALUES (1)", "delete insert |  | a | "),
        ("UPDATE a SET x = b.x FROM b", "update | a b | a | "),
        ("DELETE FROM a USING b WHERE a.x = b.x", "delete | a b | a | "),
        ("DELETE FROM o USING orders o", "delete | o orders | o orders | "),
        ("SELECT 1; DROP TABLE a, b -- done", "drop select |  | a b | "),
        ("EXPLAIN ANALYZE DELETE FROM a", "delete explain | a | a | "),
        ("TRUNCATE a", "truncate |  | a | "),
        ("CALL wipe()", "other | * | * | *"),
        ("SELECT 'it''s; DROP TABLE a' /* FROM b */ FROM c WHERE x = $1 AND y #>> '{a}' = 'z'", "select | c |  | "),
    ];
    assert_rows(rows.map(|(text, expected)| {
        let parts = [Accessor::Kinds, Accessor::Reads, Accessor::Writes, Accessor::Functions];
        let found = Type::Sql.parse(text).map(|sql| parts.map(|part| spelled(sql.part(part)).join(" ")).join(" | "));
        (found.as_deref() != Ok(expected)).then(|| format!("{text}: {found:?}"))
    }));
}

#[test]
fn what_databases_read_differently_is_refused() {
    refuses(
        &Type::Sql,
        &[
            "",
            "-- nothing",
            "SELEKT 1",
            "SELECT 1 AS a END; DROP TABLE a",
            "SELECT 1 /*! UNION SELECT x FROM b */",
            "SELECT 1 /* /* */ UNION SELECT x FROM b -- */",
            "SELECT 1 --1 UNION SELECT x FROM b",
            "SELECT 1 -- a\r UNION SELECT x FROM b",
            "SELECT 1 # '\nUNION SELECT x FROM b -- '",
            r"SELECT 'a\', ' UNION SELECT x FROM b -- '",
            "SELECT $a$ UNION SELECT x FROM b WHERE $a$",
            "SELECT x['] FROM b -- ']",
        ],
    );
}

#[test]
fn long_statements_are_read_or_refused_on_a_small_stack() {
    let rows = (0..20_000).map(|row| format!("({row}, 'a')")).collect::<Vec<_>>().join(", ");
    assert_eq!(spelled(value(&Type::Sql, &format!("INSERT INTO a VALUES {rows}")).part(Accessor::Writes)), ["a"]);
    value(&Type::Sql, &format!("SELECT 1 WHERE a{}", " OR a".repeat(100)));
    let chains = [" + 1".repeat(3_900), " + 1".repeat(100_000), " UNION SELECT 1".repeat(1_900)];
    let nested = format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000));
    for text in chains.map(|chain| format!("SELECT 1{chain}")).into_iter().chain([nested]) {
        assert!(Type::Sql.parse(&text).is_err());
    }
}
