//! One and two servers on PostgreSQL, beside one on SQLite, and the audit commands on what they recorded.
//! Linux only; Debian's `postgresql` must be installed.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::calls;
use crate::http::{Server, exchanges, load};
use crate::measure::{Watched, duration, gatewright, megabytes, table};

const CONNECTIONS: usize = 64;
const REQUESTS: usize = 64_000;
const LONE_REQUESTS: usize = 1000;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("reference.gate"), calls::POLICY)?;
    let (_database, url) = Database::start()?;
    let (embedded, shared) = (["--state", "embedded"], ["--state", "shared", "--database", url.trim()]);

    let mut rows = Vec::new();
    for (name, store, count) in [("SQLite", &embedded[..], 1), ("PostgreSQL", &shared, 1), ("PostgreSQL", &shared, 2)] {
        let start =
            |_| Server::start(gatewright()?.args(["serve", "reference.gate"]).args(store).arg("--listen"), folder);
        let servers = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        let token = fs::read_to_string(folder.join(store[1]).join("host.token"))?;
        let head = format!("POST /v1/authorize HTTP/1.1\r\nAuthorization: Bearer {}", token.trim());
        let exchanges = exchanges(&head, str::to_owned, "verdict")?;
        let seconds = |connections, requests| {
            let started = Instant::now();
            load(&servers, connections, &exchanges, requests)
                .map(|()| started.elapsed().as_secs_f64() / requests as f64)
        };
        let cpu = || servers.iter().map(Server::cpu_time).sum::<Result<f64>>();
        seconds(CONNECTIONS, REQUESTS / 10)?;
        let before = cpu()?;
        let rate = seconds(CONNECTIONS, REQUESTS)?.recip();
        let cpu = duration((cpu()? - before) / REQUESTS as f64);
        rows.push(vec![
            name.into(),
            count.to_string(),
            format!("{rate:.0}"),
            cpu,
            duration(seconds(1, LONE_REQUESTS)?),
        ]);
    }
    table(&["store", "servers", "requests a second", "servers' CPU a request", "a lone request"], rows);

    let mut rows = Vec::new();
    for (name, store, runs) in [("SQLite", &embedded[..], 1), ("PostgreSQL", &shared, 2)] {
        let decisions = runs * (REQUESTS + REQUESTS / 10 + LONE_REQUESTS);
        for command in ["verify", "export", "replay"] {
            let (mut audit, started) = (gatewright()?, Instant::now());
            let (_, memory) =
                Watched::run(audit.args(["audit", command]).args(store).current_dir(folder).stdout(Stdio::null()))?;
            let (rate, memory) =
                (format!("{:.0}", decisions as f64 / started.elapsed().as_secs_f64()), megabytes(memory));
            rows.push(vec![format!("`audit {command}`"), name.into(), decisions.to_string(), rate, memory]);
        }
    }
    table(&["command", "store", "decisions", "decisions a second", "peak memory"], rows);
    Ok(())
}

/// A PostgreSQL with TLS and its default settings, which ends when this is dropped.
struct Database(TempDir);

impl Database {
    fn start() -> Result<(Database, String)> {
        let database = Database(tempfile::tempdir()?);
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let url = database.tell(&["init", &port.to_string()])?;
        database.tell(&["start"])?;
        Ok((database, url))
    }

    fn tell(&self, args: &[&str]) -> Result<String> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres.sh");
        let output = Command::new("bash").arg(script).arg(self.0.path()).args(args).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.tell(&["stop"]);
    }
}
