//! A PostgreSQL with TLS and its default settings. Debian's `postgresql` must be installed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::Result;
use tempfile::TempDir;

use crate::measure::output;

/// It ends when this is dropped.
pub struct Database {
    pub url: String,
    port: u16,
    folder: TempDir,
}

impl Database {
    pub fn start() -> Result<Database> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut database = Database { url: String::new(), port, folder: tempfile::tempdir()? };
        database.url = database.tell(&["init", &port.to_string()])?.trim().into();
        database.tell(&["start"])?;
        Ok(database)
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        output(Command::new("psql").args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, &self.url]))
    }

    /// Points `url` at a proxy that adds `round_trip` to each exchange, and does not limit how many are under way.
    pub fn move_away(&mut self, round_trip: Duration) -> Result<()> {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0")?, self.port);
        self.url = self.url.replace(&format!(":{port}/"), &format!(":{}/", listener.local_addr()?.port()));
        spawn(move || listener.incoming().try_for_each(|client| relay(client?, port, round_trip)));
        Ok(())
    }

    fn tell(&self, args: &[&str]) -> Result<String> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres.sh");
        output(Command::new("bash").arg(script).arg(self.folder.path()).args(args))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.tell(&["stop"]);
    }
}

/// Half of the delay lies in each direction, so that the database holds its locks as long as it would over a network.
fn relay(client: TcpStream, port: u16, round_trip: Duration) -> std::io::Result<()> {
    let database = TcpStream::connect(("127.0.0.1", port))?;
    for (mut from, mut to) in [(client.try_clone()?, database.try_clone()?), (database, client)] {
        to.set_nodelay(true)?;
        let (sender, receiver) = channel();
        spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let _ = sender.send((Instant::now() + round_trip / 2, buffer[..length].to_vec()));
            }
        });
        spawn(move || {
            for (due, bytes) in receiver {
                sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)?;
            }
            to.shutdown(Shutdown::Both)
        });
    }
    Ok(())
}
