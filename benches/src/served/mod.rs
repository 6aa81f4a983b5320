//! Whole conversations over HTTP. These use only the binary, so they can measure any release.

mod client;
pub mod cost;
pub mod load;
pub mod transcripts;
pub mod year;

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

pub use client::{Client, Conversation};

use crate::database::Database;
use crate::measure::{gatewright, output};
use crate::server::Server;

#[derive(Clone, Copy)]
enum StoreKind {
    Sqlite,
    Postgres,
}

const STORES: [StoreKind; 2] = [StoreKind::Sqlite, StoreKind::Postgres];

impl StoreKind {
    fn name(self) -> String {
        match self {
            StoreKind::Sqlite => "SQLite".into(),
            StoreKind::Postgres => "PostgreSQL".into(),
        }
    }
}

/// A policy and an empty store, which are deleted when this is dropped.
struct Deployment {
    folder: TempDir,
    database: Option<Database>,
}

impl Deployment {
    fn new(store: StoreKind, policy: &str) -> Result<Deployment> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("policy.gate"), policy)?;
        let database = matches!(store, StoreKind::Postgres).then(Database::start).transpose()?;
        Ok(Deployment { folder, database })
    }

    fn command(&self, args: &[&str]) -> Result<Command> {
        let mut command = gatewright()?;
        command.args(args).args(["--state", "state"]).current_dir(&self.folder);
        command.args(self.database.iter().flat_map(|database| ["--database", &database.url]));
        Ok(command)
    }

    fn serve(&self) -> Result<Server> {
        Server::start(self.command(&["serve", "policy.gate"])?.arg("--listen"), self.folder.path())
    }

    /// A connection of its own to `server`.
    fn client(&self, server: &Server) -> Result<Client> {
        let token = |name| fs::read_to_string(self.folder.path().join("state").join(name));
        Ok(Client::new(server.url(), &token("host.token")?, &token("approver.token")?))
    }

    /// The store's size on disk, without its write-ahead log. No server may be running.
    fn bytes(&self) -> Result<f64> {
        if let Some(database) = &self.database {
            // Autovacuum would come round to this.
            database.query("VACUUM")?;
            return Ok(database.query("SELECT pg_database_size(current_database())")?.trim().parse()?);
        }
        // The last process to close a SQLite file moves the write-ahead log into it.
        output(&mut self.command(&["audit", "checkpoint"])?)?;
        Ok(fs::metadata(self.folder.path().join("state/gate.db"))?.len() as f64)
    }
}

/// A policy as the measured binary ships it.
fn shipped(name: &str) -> Result<String> {
    output(gatewright()?.args(["policy", name]))
}

/// An IBAN with the right check digits.
fn account(number: u64) -> String {
    let check = 98 - (u128::from(number) * 1_000_000 + 131_400) % 97;
    format!("DE{check:02}{number:018}")
}
