//! The time that the MCP proxy adds to a call: one client, one call at a time, over stdio.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::measure::{ROLE, Random, duration, gatewright, median, peak_memory, table};
use crate::prose::prose;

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
            proxy.args(["mcp", "policy.gate", "--state", "state", "--"]);
            proxy.args(["env", &format!("{ROLE}=pages")]).arg(std::env::current_exe()?).current_dir(folder.path());
            let mut direct = Client::start(Command::new(std::env::current_exe()?).env(ROLE, "pages"))?;
            let (mut proxied, mut file) = (Client::start(&mut proxy)?, File::create(folder.path().join("probe"))?);
            let mut times = [(); 3].map(|()| Vec::new());
            // In turns, so that all three see the same machine.
            for id in 0..calls {
                let args = match tool {
                    "read" => json!({"page": id, "bytes": bytes}),
                    _ => json!({"to": format!("person{id}@corp.example"), "bytes": bytes}),
                };
                for (client, times) in [&mut direct, &mut proxied].into_iter().zip(&mut times) {
                    let (seconds, ran) = client.call(id, tool, &args)?;
                    ensure!(ran, "the call did not run");
                    times.push(seconds);
                }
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

/// A server that answers each call with text of the size that it asks for.
pub fn play_pages() -> anyhow::Result<()> {
    let mut random = Random::new(1);
    serve(|call| Some(prose(&mut random, call["params"]["arguments"]["bytes"].as_u64()? as usize)))
}

/// Answers each call on standard input with the text that `answer` gives.
pub fn serve(mut answer: impl FnMut(&Value) -> Option<String>) -> anyhow::Result<()> {
    for line in std::io::stdin().lines() {
        let call: Value = serde_json::from_str(&line?)?;
        let text = answer(&call).context("an unexpected call")?;
        let response =
            json!({"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": text}]}});
        std::io::stdout().write_all(format!("{response}\n").as_bytes())?;
    }
    Ok(())
}

pub struct Client(Child, BufReader<std::process::ChildStdout>);

impl Client {
    pub fn start(command: &mut Command) -> anyhow::Result<Client> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        Ok(Client(child, output))
    }

    /// The seconds that a call takes, and whether it ran.
    pub fn call(&mut self, id: usize, tool: &str, args: &Value) -> anyhow::Result<(f64, bool)> {
        let call =
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": args}});
        let (line, mut response, began) = (format!("{call}\n"), String::new(), Instant::now());
        self.0.stdin.as_mut().context("no input")?.write_all(line.as_bytes())?;
        self.1.read_line(&mut response)?;
        let took = began.elapsed().as_secs_f64();
        ensure!(response.contains("\"content\""), "the call failed: {response}");
        Ok((took, !response.contains("isError")))
    }

    /// Ends the process, and gives its peak memory.
    pub fn stop(mut self) -> anyhow::Result<f64> {
        let memory = peak_memory(self.0.id())?;
        ensure!(self.0.wait()?.success(), "a process failed");
        Ok(memory)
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
