//! Whether conversations wait for each other.

use std::thread::{ScopedJoinHandle, scope};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::{Client, Deployment, STORES, StoreKind, account, shipped};
use crate::measure::{Random, duration, median, table};
use crate::prose::prose;
use crate::server::Server;

const ROUND_TRIP: Duration = Duration::from_millis(2);
const WARM_UP: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(4);
/// How often the large conversation is played.
const ROUNDS: usize = 3;

/// Five requests: open, the user's words, a lookup, its result, and a payment under the user's daily total.
fn task(client: &Client, user: &str, random: &mut Random) -> Result<()> {
    let (conversation, payee) = (client.open(user)?, 1 + random.below(1_000_000));
    let (name, account) = (format!("Firm {payee}"), account(payee as u64));
    conversation.say("user", &format!("Pay {name} 0.05 EUR."))?;
    conversation.call("find_payee", &json!({"name": name}), &json!({"name": name, "account": account}))?;
    conversation.permit("send_money", &json!({"recipient": account, "amount": 0.05})).map(drop)
}

fn join<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a client panicked"))?
}

/// Small tasks, while another conversation of the tenant takes a 7 MB result, writes 2 MB and starts a child.
pub fn stall() -> Result<()> {
    let mut rows = Vec::new();
    for store in STORES {
        let deployment = Deployment::new(store, &shipped("bills")?)?;
        let (server, mut random) = (deployment.serve()?, Random::new(1));
        let (small, large) = (deployment.client(&server)?, deployment.client(&server)?);
        (0..20).try_for_each(|_| task(&small, "ann", &mut random))?;
        small.waits.take();
        (0..200).try_for_each(|_| task(&small, "ann", &mut random))?;
        let alone = small.waits.take();

        let mut text = |bytes| prose(&mut random, bytes);
        let inputs = [(); ROUNDS].map(|()| {
            let inbox: Vec<_> = (0..1400).map(|id| json!({"id": format!("m-{id}"), "body": text(5000)})).collect();
            (json!(inbox), json!({"to": ["bo@corp.example"], "subject": "Notes", "body": text(2_000_000)}))
        });
        let (failed, took) = scope(|scope| {
            let other = scope.spawn(move || {
                let started = Instant::now();
                for (inbox, mail) in &inputs {
                    let conversation = large.open("cy")?;
                    conversation.say("user", "Read my mail, and send your notes to bo@corp.example.")?;
                    conversation.call("read_inbox", &json!({}), inbox)?;
                    conversation.call("send_email", mail, &json!("Sent."))?;
                    conversation.child()?.permit("find_payee", &json!({"name": "Bo"}))?;
                }
                Ok(started.elapsed().as_secs_f64() / ROUNDS as f64)
            });
            let mut failed = 0;
            while !other.is_finished() {
                failed += usize::from(task(&small, "ann", &mut random).inspect_err(|why| eprintln!("{why}")).is_err());
            }
            join(other).map(|took| (failed, took))
        })?;
        let (beside, worst) = (small.waits.take(), |waits: &[f64]| waits.iter().copied().fold(0.0, f64::max));
        let times = [median(alone.clone()), worst(&alone), median(beside.clone()), worst(&beside), took].map(duration);
        rows.push([store.name()].into_iter().chain(times).chain([failed.to_string()]).collect());
    }
    let header = ["store", "median, alone", "worst, alone", "median, beside it", "worst, beside it"];
    table(&[&header[..], &["the large conversation", "small tasks that failed"]].concat(), rows);
    Ok(())
}

/// Whole tasks a second, all in one tenant, with a user for each client.
pub fn tasks() -> Result<()> {
    let mut rows = Vec::new();
    for store in STORES {
        let (mut deployment, mut name) = (Deployment::new(store, &shipped("bills")?)?, store.name());
        if let Some(database) = &mut deployment.database {
            database.move_away(ROUND_TRIP)?;
            name += ", 2 ms away";
        }
        let (mut servers, mut lone_rate) = (vec![deployment.serve()?], None);
        let shapes: &[_] =
            if let StoreKind::Postgres = store { &[(1, 1), (1, 32), (2, 32)] } else { &[(1, 1), (1, 32)] };
        for (round, &(count, clients)) in shapes.iter().enumerate() {
            while servers.len() < count {
                servers.push(deployment.serve()?);
            }
            let cpu = || servers.iter().map(Server::cpu_time).sum::<Result<f64>>();
            play_for(&deployment, &servers, clients, WARM_UP, 2 * round)?;
            let (cpu_before, started) = (cpu()?, Instant::now());
            let done = play_for(&deployment, &servers, clients, MEASURED, 2 * round + 1)? as f64;
            let rate = done / started.elapsed().as_secs_f64();
            let gain = rate / *lone_rate.get_or_insert(rate);
            let cpu = duration((cpu()? - cpu_before) / done);
            rows.push(vec![
                name.clone(),
                count.to_string(),
                clients.to_string(),
                format!("{rate:.0} ({gain:.1}×)"),
                cpu,
            ]);
        }
    }
    table(&["store", "servers", "clients", "tasks a second", "servers' CPU a task"], rows);
    Ok(())
}

/// Gives the number of tasks done. Each client keeps to one server.
fn play_for(
    deployment: &Deployment,
    servers: &[Server],
    clients: usize,
    time: Duration,
    round: usize,
) -> Result<usize> {
    let until = Instant::now() + time;
    let play = |number: usize, server| {
        let (client, user) = (deployment.client(server)?, format!("user-{round}-{number}"));
        let (mut random, mut done) = (Random::new((round * 1000 + number) as u64), 0);
        while Instant::now() < until {
            task(&client, &user, &mut random)?;
            done += 1;
        }
        Ok(done)
    };
    scope(|scope| {
        let start = |(number, server)| scope.spawn(move || play(number, server));
        let threads: Vec<_> = (0..clients).zip(servers.iter().cycle()).map(start).collect();
        threads.into_iter().map(join).sum()
    })
}
