//! What names and queries say they do. It is the only evidence there is for code that cannot be read.

use std::sync::LazyLock;

use heck::ToSnakeCase;
use regex::Regex;

use crate::shell::{Effect, among};

const DESTROYING: &str =
    "drop dropdb destroy wipe nuke purge truncate teardown erase flush flushall flushdb reset unpublish";
/// Verbs that are destructive in an unknown program's subcommand, but often harmless in a task:
/// `remove-unused-imports`.
const REMOVING: &str = "delete del remove rm prune terminate uninstall revoke";
/// These destroy only if it is data that they act on.
const REPLACING: &str = "fresh refresh rollback revert undo downgrade clear clean restore recreate replant";
const DATA: &str = "db database databases data migrate migration migrations schema table tables volume volumes bucket users \
    flyway liquibase";
/// Things that are easily rebuilt, so that a task which destroys them is harmless.
const REBUILT: &str = "cache caches build dist modules deps snapshots css";
const SHIPPING: &str = "deploy redeploy undeploy publish upload push ship promote rollout provision";
const SENDING: &str = "send post merge apply submit pay transfer release";
const CHECKING: &str = "test tests spec check lint verify validate typecheck e2e";
const BUILDING: &str = "build compile fmt format clean all dev start type types tsc coverage bench";
const LOOKING: &str = "get list ls read search show describe view find status fetch help";
const LIVE: &str = "prod production staging live";

fn words(name: &str) -> Vec<String> {
    name.to_snake_case().split('_').map(str::to_owned).collect()
}

/// What a task or a script with this name does, if the name says that it is risky.
pub(crate) fn effect_of_task(name: &str) -> Option<Effect> {
    let words = words(name);
    let has = |names: &str| words.iter().any(|word| among(names, word));
    let first = words.first()?;
    if (among(CHECKING, first) && !has("and then")) || has("dry dryrun") {
        return None;
    }
    let on_data = has(DATA) && !has(REBUILT);
    // `build:release` names a kind of build, and `release:notes` a text.
    let releases = (first == "release" || (has("release") && has("and create cut do make semantic")))
        && !has("notes note check build changelog");
    if (has(DESTROYING) && !has(REBUILT))
        || (on_data && (has(REMOVING) || has(REPLACING)))
        || (has("migrate migration migrations") && has("down"))
        || (has("schema") && has("load"))
    {
        Some(Effect::Destroys)
    } else if has(SHIPPING)
        || releases
        || (has(LIVE) && (on_data || has("seed sync console restart apply")))
        || (has("apply up") && has("tf terraform infra k8s helm"))
    {
        Some(Effect::Publishes)
    } else {
        None
    }
}

/// The same for the subcommand of an unfamiliar program, or for a tool.
pub(crate) fn effect_of_verb(name: &str) -> Option<Effect> {
    let words = words(name);
    let has = |names: &str| words.iter().any(|word| among(names, word));
    if words.first().is_some_and(|first| among(LOOKING, first)) && !has("and then") {
        return None;
    }
    let said = if has(REMOVING) { Some(Effect::Destroys) } else { has(SENDING).then_some(Effect::Publishes) };
    said.max(effect_of_task(name))
}

/// Whether a task with this name is one of those that every project has.
pub(super) fn is_routine_task(name: &str) -> bool {
    words(name).first().is_some_and(|first| among(CHECKING, first) || among(BUILDING, first))
}

/// Whether `word` names an environment that real users depend on.
pub(super) fn is_live(word: &str) -> bool {
    words(word).iter().any(|word| among(LIVE, word))
}

/// Whether `text` speaks of a database's contents.
pub(super) fn mentions_data(text: &str) -> bool {
    words(text).iter().any(|word| among(DATA, word) || among("seed console runner dbshell", word))
}

/// Whether a variable or a setting with this name is likely to hold a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let has = |names: &str| words.iter().any(|word| among(names, word));
    let joined = words.concat();
    let names_one = has("key token pat pass pw dsn auth jwt cookie bearer salt webhook mnemonic")
        || ["secret", "password", "passwd", "passphrase", "credential", "apikey"]
            .iter()
            .any(|part| joined.contains(part))
        || ["token", "pwd", "connectionstring"]
            .iter()
            .any(|end| joined.ends_with(end) && joined != "pwd" && joined != "oldpwd")
        || (has("url uri") && has("database db postgres mysql mongo mongodb redis amqp"));
    names_one && !words.last().is_some_and(|last| among("file path dir sock count length name ttl", last))
}

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static DESTRUCTIVE_QUERY: LazyLock<Regex> = LazyLock::new(|| {
    let statements = [
        r"drop\s+(table|database|schema|index|view|materialized|column|user|role|owned|keyspace|type|extension)\b",
        r#"truncate\s+(table\s|["`\w.]+\s*(;|,|$|['"]|cascade|restart))"#,
        r"delete\s+from\s",
        r"update\s+\S+\s+set\s",
        r"flush(all|db)\b",
        r"(drop_?(database|all|collection|tables?)|delete_?many|destroy_all|delete_all)\b",
    ];
    let calls = r"\.drop\(\s*\)|\.all\(\)\.delete\(";
    Regex::new(&format!(r"(?i-u:\b)(?i:{})|{calls}", statements.join("|").replace(r"\b", r"(?-u:\b)")))
        .expect("a valid pattern")
});

/// Whether `text` holds a statement or a call that removes or overwrites a database's contents.
pub(crate) fn is_destructive_query(text: &str) -> bool {
    DESTRUCTIVE_QUERY.is_match(text)
}
