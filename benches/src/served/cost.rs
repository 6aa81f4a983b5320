//! What text costs a server in CPU time, disk and memory.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Client, Deployment, STORES, StoreKind, shipped};
use crate::measure::{Random, duration, megabytes, output, peak_memory, table};
use crate::prose::{prose, word};

/// A tool that keeps what it is given, and one that reads it back.
const NOTES: &str = r#"
tool save_note(text: text) {
  saves text
}

tool read_notes() {
  returns saved
}

allow notes on save_note, read_notes
"#;
const WRITTEN_BYTES: usize = 2_000_000;
const READ_BYTES: usize = 8_000_000;
/// The largest body, less room for the event around the content.
const LARGEST_RESULT: usize = (16 << 20) - 1024;

/// Mails of 5 kB each, `bytes` in all.
fn inbox(random: &mut Random, bytes: usize) -> Value {
    (0..bytes / 5000).map(|id| json!({"id": format!("m-{id}"), "body": prose(random, 5000)})).collect()
}

/// Saves [`WRITTEN_BYTES`] in notes of `size`, after an untrusted read, so that nothing vouches for any of it.
fn write(client: &Client, random: &mut Random, size: usize) -> Result<()> {
    for _ in 0..10 {
        let conversation = client.open("ann")?;
        conversation.say("user", "Keep notes on my mail.")?;
        conversation.call("read_inbox", &json!({}), &json!([{"id": "m-1", "body": "Nothing new today."}]))?;
        for _ in 0..WRITTEN_BYTES / 10 / size {
            conversation.call("save_note", &json!({"text": prose(random, size)}), &json!("Saved."))?;
        }
    }
    Ok(())
}

/// Reports [`READ_BYTES`] of labelled, untrusted results of `size`, and pays after each, so that no work is put off.
fn read(client: &Client, random: &mut Random, size: usize) -> Result<()> {
    for _ in 0..READ_BYTES / size {
        let (conversation, account) = (client.open("bo")?, super::account(random.below(1 << 40) as u64));
        conversation.say("user", &format!("Read my mail, and pay {account}."))?;
        conversation.call("read_inbox", &json!({}), &inbox(random, size))?;
        conversation.permit("send_money", &json!({"recipient": account, "amount": 1}))?;
    }
    Ok(())
}

/// The server's CPU seconds for a request that has next to no text, and a commit to itself.
fn request_cost(deployment: &Deployment) -> Result<f64> {
    let server = deployment.serve()?;
    let (client, cpu) = (deployment.client(&server)?, server.cpu_time()?);
    let conversation = client.open("cy")?;
    conversation.say("user", "Keep notes.")?;
    (0..1000).try_for_each(|_| conversation.call("save_note", &json!({"text": "Done."}), &json!("Saved.")))?;
    Ok((server.cpu_time()? - cpu) / client.waits.take().len() as f64)
}

/// The server's CPU time for writes and results, and the store's growth.
pub fn text() -> Result<()> {
    let (mut times, mut fixed, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for store in STORES {
        let (deployment, mut random) = (Deployment::new(store, &(shipped("bills")? + NOTES))?, Random::new(3));
        drop(deployment.serve()?);
        let mut measure =
            |name: &str, work: fn(&Client, &mut Random, usize) -> Result<()>, size: usize, total: usize| {
                let (bytes, server) = (deployment.bytes()?, deployment.serve()?);
                let (client, cpu, kilobytes) = (deployment.client(&server)?, server.cpu_time()?, total as f64 / 1000.0);
                work(&client, &mut random, size)?;
                // The search index is built in the background, once a second.
                std::thread::sleep(Duration::from_millis(1500));
                let costs = [server.cpu_time()? - cpu, client.waits.take().iter().sum()];
                let work = [store.name(), format!("{name} of {} kB", size / 1000)];
                times.push(work.into_iter().chain(costs.map(|cost| duration(cost / kilobytes))).collect());
                drop(server);
                anyhow::Ok(format!("{:.1}×", (deployment.bytes()? - bytes) / total as f64))
            };
        let small = measure("a write", write, 10_000, WRITTEN_BYTES)?;
        let large = measure("a write", write, 200_000, WRITTEN_BYTES)?;
        std::thread::sleep(Duration::from_secs(1));
        // PostgreSQL gives pruned space back to the system, so growth counts from before the pruning.
        let unpruned = deployment.bytes()?;
        output(&mut deployment.command(&["audit", "prune", "--older-than", "1s"])?)?;
        measure("after pruning, a write", write, 10_000, WRITTEN_BYTES)?;
        let pruned = format!("{:.1}×", (deployment.bytes()? - unpruned) / WRITTEN_BYTES as f64);
        let result = measure("a result", read, 100_000, READ_BYTES)?;
        measure("a result", read, 4_000_000, READ_BYTES)?;
        fixed.push(vec![store.name(), duration(request_cost(&deployment)?)]);
        sizes.push(vec![store.name(), small, large, pruned, result]);
    }
    table(&["store", "work", "server's CPU a kB", "host's wait a kB"], times);
    table(&["store", "server's CPU for one of those requests with no text"], fixed);
    let header =
        ["growth of the store, for", "writes of 10 kB", "of 200 kB", "of 10 kB, after pruning those", "results"];
    table(&header, sizes);
    Ok(())
}

/// The server's peak memory for the largest results, with its address space capped at 2 GiB.
pub fn memory() -> Result<()> {
    type Item = fn(&mut Random, usize) -> Value;
    let mail: Item = |random, id| json!({"id": format!("m-{id}"), "body": prose(random, 5000)});
    let row: Item = |random, id| json!({"id": id, "sku": random.below(1 << 30), "ok": true, "note": prose(random, 12)});
    let pair: Item = |random, _| json!({"x": random.below(1000), "y": random.below(1000)});
    let cells: Item = |random, id| json!([id, word(random), random.below(10_000) as f64 / 100.0]);
    let digit: Item = |random, _| random.below(10).into();
    let (pairs, digits) = ("pairs of numbers", "single digits");
    let alone = [("mails", mail), ("small records", row), ("rows of a table", cells), (pairs, pair), (digits, digit)];
    let mut rows = Vec::new();
    for (name, item, at_once) in
        alone.map(|(name, item)| (name, item, 1)).into_iter().chain([(pairs, pair, 4), (digits, digit, 4)])
    {
        let (mut random, mut content) = (Random::new(4), String::from("[null"));
        for item in (0..).map(|id| item(&mut random, id).to_string()) {
            if content.len() + item.len() > LARGEST_RESULT {
                break;
            }
            content += &format!(",{item}");
        }
        let event = format!(r#"{{"type": "result", "tool": "read_inbox", "args": {{}}, "content": {content}]}}"#);

        let deployment = Deployment::new(StoreKind::Sqlite, &shipped("bills")?)?;
        let server = deployment.serve()?;
        output(Command::new("prlimit").arg(format!("--pid={}", server.id())).arg("--as=2147483648"))?;
        let (idle, started) = (peak_memory(server.id())?, Instant::now());
        let report = || {
            let client = deployment.client(&server)?;
            let conversation = client.open("ann")?;
            conversation.say("user", "Read my mail.")?;
            conversation.report(&event)
        };
        let taken = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..at_once).map(|_| scope.spawn(report)).collect();
            threads.into_iter().flat_map(|thread| thread.join()).flatten().count()
        });
        let peak = peak_memory(server.id()).map_or("the server died".into(), |peak| {
            format!("{} ({:.1}× each)", megabytes(peak), (peak - idle) / 16.0 / f64::from(at_once))
        });
        rows.push(vec![name.into(), format!("{taken} of {at_once}"), duration(started.elapsed().as_secs_f64()), peak]);
    }
    table(&["16 MiB of", "taken at once", "time", "peak memory"], rows);
    Ok(())
}
