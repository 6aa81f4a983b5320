//! A store of either kind, and the servers and commands that use it.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gatewright::internals::store::{Db, Location};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Ran, Server, folder_with, gatewright, run};

pub const POLICY: &str = include_str!("policy.gate");
pub const KNOWN: &str = "GB29NWBK60161331926819";
pub const STRANGER: &str = "BE68539007547034";

pub struct Rig {
    pub folder: TempDir,
    pub database: Option<String>,
}

impl Rig {
    pub fn sqlite() -> Rig {
        Rig { folder: folder_with(POLICY), database: None }
    }

    /// A new database on the server that `.ci/parts/30-postgres.sh` starts.
    pub fn postgres() -> Rig {
        let url = std::env::var("TEST_DATABASE_URL").expect("TEST_DATABASE_URL is not set");
        let name = format!("test_{:x}", getrandom::u64().unwrap());
        Rig::at(&url).db().script(&format!("CREATE DATABASE {name}")).unwrap();
        Rig::at(&url.replace("/postgres?", &format!("/{name}?")))
    }

    pub fn at(url: &str) -> Rig {
        Rig { database: Some(url.into()), ..Rig::sqlite() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name).display().to_string()
    }

    pub fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, more: &[&str]) -> Server {
        Server::start_with(self.folder.path(), more, |command| {
            command.envs(self.database.iter().map(|url| ("GATEWRIGHT_DATABASE", url)));
            command.env("XDG_STATE_HOME", self.path("home"));
            command.stderr(File::options().create(true).append(true).open(self.path("log")).unwrap());
        })
    }

    /// What its servers have logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with(args, "")
    }

    pub fn run_with(&self, args: &[&str], input: &str) -> Ran {
        let database = self.database.iter().flat_map(|url| ["--database", url]);
        run(
            gatewright()
                .env("XDG_STATE_HOME", self.path("home"))
                .args(args)
                .arg("--state")
                .arg(self.path("state"))
                .args(database),
            input,
        )
    }

    /// The output of a command that must succeed.
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.status, 0, "{args:?}: {ran:?}");
        ran.out
    }

    /// A connection of its own, as someone who can write the database has.
    pub fn db(&self) -> Box<dyn Db> {
        let shared = self.database.as_ref().map(|url| Location::Postgres(Box::new(url.parse().unwrap())));
        shared.unwrap_or(Location::File(self.path("state/gate.db"))).connect().unwrap()
    }

    /// Every row of every table, as text.
    pub fn dump(&self) -> String {
        if let Some(url) = &self.database {
            let ran = run(std::process::Command::new("pg_dump").args(["--data-only", url]), "");
            assert_eq!(ran.status, 0, "{ran:?}");
            return ran.out.replace('\t', "|");
        }
        let mut db = self.db();
        let sql = "SELECT 'SELECT concat_ws(''|'', ' || group_concat('\"' || c.name || '\"') || ') FROM ' || t.name \
                   FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type <> 'BLOB' GROUP BY t.name";
        let mut lines = |sql: &str| db.all(sql, &[], |row| Ok(row.text(0)?.to_owned())).unwrap();
        lines(sql).iter().flat_map(|query| lines(query)).collect::<Vec<_>>().join("\n")
    }

    /// Every entry of the record.
    pub fn entries(&self) -> Vec<Value> {
        self.run(&["audit", "export", "--include-secret"]).lines().split_off(1)
    }

    /// Checks that the chain verifies and that every decision is reproduced.
    pub fn assert_sound(&self) {
        self.ok(&["audit", "verify"]);
        self.ok(&["audit", "replay"]);
    }
}

pub fn call(tool: &str, args: Value) -> Value {
    json!({"principal": {"id": "ann"}, "tool": tool, "args": args, "context": {"trust": "user", "labels": []}})
}

pub fn pay(server: &Server, conversation: &str, to: &str, amount: u32) -> Value {
    server.ask(conversation, "pay", json!({"to": to, "amount": amount}))
}

/// Reports a tool's result, and gives the event's id.
pub fn read(server: &Server, conversation: &str, tool: &str, content: &str) -> String {
    server.event(conversation, json!({"type": "result", "tool": tool, "content": content}))["event"].to_string()
}

pub fn redeem(server: &Server, answer: &Value) -> u16 {
    server.post(&server.host, "/v1/permits/redeem", json!({"token": answer["token"]})).0
}

/// The verdict and the first rule, as in `deny cap`.
pub fn verdict(answer: &Value) -> String {
    format!("{} {}", answer["verdict"].as_str().unwrap(), answer["rules"][0]["name"].as_str().unwrap())
}

/// Waits for something that happens by itself.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
