//! The time that the MCP proxy adds to a call: one client, one call at a time, over stdio.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::measure::{Random, duration, gatewright, table};

/// Set for the process that plays the MCP server.
pub const AS_SERVER: &str = "BENCH_MCP_SERVER";

const POLICY: &str = "
    tool read(page: int, bytes: int) { returns untrusted  saves nothing }
    tool send(to: email, bytes: int) { destination to }
    allow all on *
    confirm stranger on send when trust(args.to) < trusted and not args.to matches \"*@corp.example\"";

/// The tool, the bytes in its result, and how many calls are timed.
const CASES: [(&str, usize, usize); 4] =
    [("read", 100, 1000), ("send", 100, 1000), ("read", 10_000, 300), ("read", 1_000_000, 10)];

pub fn run() -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for (place, root) in [("disk", Path::new(env!("CARGO_MANIFEST_DIR"))), ("tmpfs", Path::new("/dev/shm"))] {
        for (tool, bytes, calls) in CASES {
            let folder = tempfile::tempdir_in(root)?;
            std::fs::write(folder.path().join("policy.gate"), POLICY)?;
            let mut proxy = gatewright()?;
            proxy.args(["mcp", "policy.gate", "--verifier", "off", "--"]);
            proxy.args(["env", &format!("{AS_SERVER}=1")]).arg(std::env::current_exe()?).current_dir(folder.path());
            let mut direct = Client::start(Command::new(std::env::current_exe()?).env(AS_SERVER, "1"))?;
            let (mut proxied, mut file) = (Client::start(&mut proxy)?, File::create(folder.path().join("probe"))?);
            let mut times = [(); 3].map(|()| Vec::new());
            // In turns, so that all three see the same machine.
            for id in 0..calls {
                let args = match tool {
                    "read" => json!({"page": id, "bytes": bytes}),
                    _ => json!({"to": format!("person{id}@corp.example"), "bytes": bytes}),
                };
                let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": args}});
                times[0].push(direct.time(&call)?);
                times[1].push(proxied.time(&call)?);
                times[2].push(flush(&mut file)?);
            }
            let [direct_time, through, flush] = times.map(median);
            let times = [direct_time, through, through - direct_time, flush].map(duration);
            rows.push([place.to_owned(), format!("{tool}, {bytes} bytes")].into_iter().chain(times).collect());
            direct.stop()?;
            proxied.stop()?;
        }
    }
    table(&["state on", "call and result", "direct", "through the proxy", "added", "one fsync"], rows);
    Ok(())
}

/// Answers each call with text of the size that it asks for.
pub fn serve() -> anyhow::Result<()> {
    let mut random = Random(1);
    for line in std::io::stdin().lines() {
        let call: Value = serde_json::from_str(&line?)?;
        let bytes = call["params"]["arguments"]["bytes"].as_u64().context("no size")?;
        let mut text = String::new();
        while (text.len() as u64) < bytes {
            text += random.pick(&["the ", "agenda ", "for ", "March ", "is ", "attached, ", "see ", "item "]);
            text += &format!("w{} ", random.below(5000));
        }
        let response =
            json!({"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": text}]}});
        std::io::stdout().write_all(format!("{response}\n").as_bytes())?;
    }
    Ok(())
}

struct Client(Child, BufReader<std::process::ChildStdout>);

impl Client {
    fn start(command: &mut Command) -> anyhow::Result<Client> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        Ok(Client(child, output))
    }

    fn time(&mut self, call: &Value) -> anyhow::Result<f64> {
        let (line, mut response, began) = (format!("{call}\n"), String::new(), Instant::now());
        self.0.stdin.as_mut().context("no input")?.write_all(line.as_bytes())?;
        self.1.read_line(&mut response)?;
        let took = began.elapsed().as_secs_f64();
        ensure!(response.contains("\"content\"") && !response.contains("isError"), "the call did not run: {response}");
        Ok(took)
    }

    fn stop(mut self) -> anyhow::Result<()> {
        ensure!(self.0.wait()?.success(), "a process failed");
        Ok(())
    }
}

/// The least that a commit can cost here.
fn flush(file: &mut File) -> anyhow::Result<f64> {
    let began = Instant::now();
    file.rewind()?;
    file.write_all(&[1; 4096])?;
    file.sync_all()?;
    Ok(began.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
