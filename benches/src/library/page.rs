//! How long the approval page takes to open, over HTTP, with a million decisions in a SQLite store.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use anyhow::ensure;
use gatewright::internals::auth::{Approver, Login};
use gatewright::internals::door::http::{self, App};
use gatewright::internals::gate::{Caller, Gate, Settings};
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Principal, Request};
use gatewright::internals::review::build_index;
use serde_json::json;
use tokio::task::JoinSet;

use crate::measure::{duration, table};

const DECISIONS: usize = 1_000_000;
const AT_ONCE: usize = 1000;
const OPENINGS: usize = 11;
const PASSWORD: &str = "a pass phrase for a benchmark";
const PAGES: [&str; 10] = [
    "/approvals",
    "/history",
    "/decisions",
    "/decisions?verdict=deny",
    "/decisions?value=invoice+42",
    "/decisions?value=NL91+ABNA+0417+1643+00&principal=user-5&rule=large",
    "/decisions?value=BE68539007547034",
    "/history?approver=bo",
    "/overview",
    "/overview?period=year",
];
const POLICY: &str = r#"
tool pay(to: account, amount: decimal, reference: text) { destination to }
allow payments on pay because "The assistant may pay."
confirm large on pay when args.amount > 100 because "This is a large payment."
"#;

pub fn run() -> anyhow::Result<()> {
    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let now = Arc::new(AtomicI64::new(1_800_000_000_000));
    let clock = now.clone();
    let settings = Settings { clock: Arc::new(move || clock.load(Ordering::Relaxed)), ..Settings::in_folder(&folder) };
    let program = Arc::new(POLICY.parse::<Program>()?);
    runtime.block_on(async { fill(&Gate::open(program.clone(), settings.clone()).await?, &now).await })?;

    let (gate, started) = (runtime.block_on(Gate::open(program.clone(), settings.clone()))?, Instant::now());
    runtime.block_on(build_index(&gate))?;
    println!("Indexing the whole record, as after an upgrade, took {}.", duration(started.elapsed().as_secs_f64()));
    drop(gate);

    // Opened again, so that the first request finds nothing in SQLite's cache.
    let gate = runtime.block_on(Gate::open(program, settings))?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let stopping = tokio::sync::watch::channel(false).1;
    let app = App { gate: gate.clone(), public_url: format!("http://{address}").into(), stopping };
    runtime.spawn(http::serve(listener, http::router(app), std::future::pending()));

    let shared = std::fs::read_to_string(folder.path().join("approver.token"))?;
    let mut sessions = vec![("every tenant", runtime.block_on(gate.sign_in_with_token(&shared))?)];
    for tenant in ["default", "busy", "quiet"] {
        let approver = Approver { name: "bo".into(), tenant: tenant.into(), roles: Vec::new() };
        runtime.block_on(gate.add_approver(approver, PASSWORD.into(), false))?;
        let login = Login { name: "bo".into(), tenant: tenant.into(), password: PASSWORD.into() };
        sessions.push((tenant, runtime.block_on(gate.sign_in(login))?));
    }
    let mut rows = Vec::new();
    for path in PAGES {
        let cells = sessions.iter().map(|(_, session)| open(address, path, &session.token));
        rows.push([Ok(format!("`{path}`"))].into_iter().chain(cells).collect::<anyhow::Result<_>>()?);
    }
    println!("\nThe median and the slowest of {OPENINGS} openings, the first included, for each tenant's approver.");
    table(&["page"].into_iter().chain(sessions.iter().map(|(name, _)| *name)).collect::<Vec<_>>(), rows);
    Ok(())
}

/// One call in ten asks, and nobody answers, so about 100,000 requests lapse and 1,000 still wait. None is denied,
/// so that filter searches as far as it may. The tenant `quiet` has only the oldest 100 decisions.
async fn fill(gate: &Gate, now: &AtomicI64) -> anyhow::Result<()> {
    for start in (0..DECISIONS).step_by(AT_ONCE) {
        now.fetch_add(360_000, Ordering::Relaxed);
        let mut asked = JoinSet::new();
        for number in start..start + AT_ONCE {
            let tenant = if number < 100 { "quiet" } else { ["default", "default", "busy"][number % 3] };
            let principal = Principal { tenant: tenant.into(), ..Principal::new(format!("user-{}", number % 97)) };
            let amount = if number % 10 == 0 { 500 } else { 5 };
            let args = json!({"to": "NL91ABNA0417164300", "amount": amount, "reference": format!("Invoice {number}")});
            let gate = gate.clone();
            asked.spawn(
                async move { gate.authorize(Caller::Local, Request::new(principal, "pay", args)).await.map(drop) },
            );
        }
        asked.join_all().await.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

fn open(address: SocketAddr, path: &str, token: &str) -> anyhow::Result<String> {
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nCookie: gatewright={token}\r\nConnection: close\r\n\r\n");
    let mut seconds = [0.0; OPENINGS];
    for took in &mut seconds {
        let (start, mut page) = (Instant::now(), String::new());
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut page)?;
        *took = start.elapsed().as_secs_f64();
        ensure!(page.starts_with("HTTP/1.1 200"), "{path} did not open");
    }
    seconds.sort_by(f64::total_cmp);
    Ok(format!("{}, {}", duration(seconds[OPENINGS / 2]), duration(seconds[OPENINGS - 1])))
}
