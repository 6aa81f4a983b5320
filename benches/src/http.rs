//! The server's CPU time for a request, against OPA with decision logs. Linux only; `opa` must be on the `PATH`.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::calls::{self, Plain};
use crate::measure::{duration, gatewright, megabytes, peak_memory, table};
use crate::server::Server;

const CONNECTIONS: usize = 64;
const WARM_UP: usize = 100 * CONNECTIONS;
const REQUESTS: usize = 1000 * CONNECTIONS;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("reference.gate"), calls::POLICY)?;
    fs::write(folder.join("reference.rego"), calls::REGO)?;

    let server =
        Server::start(gatewright()?.args(["serve", "reference.gate", "--state", "state", "--listen"]), folder)?;
    let token = fs::read_to_string(folder.join("state/host.token"))?;
    let head = format!("POST /v1/authorize HTTP/1.1\r\nAuthorization: Bearer {}", token.trim());
    let ours = measure(&server, &exchanges(&head, str::to_owned, "verdict")?)?;
    drop(server);

    // Without `--skip-version-check`, OPA reports to its makers at start.
    let options = ["--skip-version-check", "--log-level=error", "--set=decision_logs.console=true", "--addr"];
    let server = Server::start(Command::new("opa").args(["run", "--server", "reference.rego"]).args(options), folder)?;
    let opa = measure(
        &server,
        &exchanges("POST /v1/data/gate/verdict HTTP/1.1", |json| format!("{{\"input\":{json}}}"), "result")?,
    )?;
    let logged = fs::read_to_string(folder.join("log"))?.matches("\"decision_id\"").count();
    ensure!(logged >= REQUESTS, "OPA logged only {logged} decisions");

    let row = |(name, usage): (&str, &Usage)| {
        let cpu = format!("{} ({:.1}×)", duration(usage.cpu), usage.cpu / ours.cpu);
        let memory = [usage.idle_memory, usage.peak_memory].map(megabytes);
        [name.to_owned(), cpu, format!("{:.0}", usage.rate)].into_iter().chain(memory).collect()
    };
    let servers = [("Gatewright, signed and on disk", &ours), ("OPA with decision logs", &opa)];
    table(&["server", "CPU a request", "requests a second", "idle memory", "peak memory"], servers.map(row));
    Ok(())
}

/// A request, and a text that the right answer contains.
type Exchange = (String, String);

pub fn exchanges(head: &str, wrap: fn(&str) -> String, field: &str) -> Result<Arc<[Exchange]>> {
    let exchange = |json: &String| {
        let (body, verdict) = (wrap(json), serde_json::from_str::<Plain>(json)?.verdict(["allow", "confirm", "deny"]));
        let headers = format!("Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        Ok((format!("{head}\r\n{headers}\r\n\r\n{body}"), format!("\"{field}\":\"{verdict}\"")))
    };
    calls::reference(4096).iter().map(exchange).collect()
}

struct Usage {
    cpu: f64,
    rate: f64,
    idle_memory: f64,
    peak_memory: f64,
}

fn measure(server: &Server, exchanges: &Arc<[Exchange]>) -> Result<Usage> {
    let idle_memory = peak_memory(server.id())?;
    load(std::slice::from_ref(server), CONNECTIONS, exchanges, WARM_UP)?;
    let (cpu, start) = (server.cpu_time()?, Instant::now());
    load(std::slice::from_ref(server), CONNECTIONS, exchanges, REQUESTS)?;
    let rate = REQUESTS as f64 / start.elapsed().as_secs_f64();
    let cpu = (server.cpu_time()? - cpu) / REQUESTS as f64;
    Ok(Usage { cpu, rate, idle_memory, peak_memory: peak_memory(server.id())? })
}

/// Makes `requests` on `connections` that are spread evenly over `servers`.
pub fn load(servers: &[Server], connections: usize, exchanges: &Arc<[Exchange]>, requests: usize) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let share = |first| (first..requests).step_by(connections);
        let start = |(first, server): (usize, &Server)| client(server.address, exchanges.clone(), share(first));
        let clients: JoinSet<_> = (0..connections).zip(servers.iter().cycle()).map(start).collect();
        clients.join_all().await.into_iter().collect()
    })
}

/// Asks on one connection, and checks every answer.
async fn client(address: SocketAddr, exchanges: Arc<[Exchange]>, numbers: impl Iterator<Item = usize>) -> Result<()> {
    let mut stream = BufReader::new(TcpStream::connect(address).await?);
    let (mut line, mut body) = (String::new(), Vec::new());
    for (request, expected) in numbers.map(|number| &exchanges[number % exchanges.len()]) {
        stream.write_all(request.as_bytes()).await?;
        loop {
            line.clear();
            ensure!(stream.read_line(&mut line).await? > 0, "the server hung up");
            match line.split_once(':') {
                Some((name, length)) if name.eq_ignore_ascii_case("content-length") => {
                    body.resize(length.trim().parse()?, 0)
                }
                None if line == "\r\n" => break,
                _ => {}
            }
        }
        stream.read_exact(&mut body).await?;
        let answer = str::from_utf8(&body)?;
        ensure!(answer.contains(expected), "expected {expected}, got {answer}");
    }
    Ok(())
}
