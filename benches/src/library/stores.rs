//! One and two servers on PostgreSQL, beside one on SQLite, and the audit commands on what they recorded.
//! Linux only; Debian's `postgresql` must be installed.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::Result;

use crate::calls;
use crate::database::Database;
use crate::http::{exchanges, load};
use crate::measure::{Watched, duration, gatewright, megabytes, table};
use crate::server::Server;

const CONNECTIONS: usize = 64;
const REQUESTS: usize = 64_000;
const LONE_REQUESTS: usize = 1000;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("reference.gate"), calls::POLICY)?;
    let database = Database::start()?;
    let (embedded, shared) = (["--state", "embedded"], ["--state", "shared", "--database", &database.url]);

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
