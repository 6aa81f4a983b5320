//! Killed servers, a database that is down or frozen, and a full disk.

use std::process::Command;
use std::sync::mpsc::{Sender, channel};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::common::{Server, run};
use crate::rig::{KNOWN, Rig, call, eventually, pay, verdict};

#[test]
fn a_few_kills_lose_nothing() {
    kill_under_load(&Rig::sqlite(), 3);
}

#[test]
#[ignore = "needs half a minute"]
fn fifty_kills_lose_nothing_on_sqlite() {
    kill_under_load(&Rig::sqlite(), 50);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn fifty_kills_lose_nothing_on_postgres() {
    kill_under_load(&Rig::postgres(), 50);
}

/// Something that a server acknowledged.
enum Acknowledged {
    Event(Value, String),
    Decision(Value),
    Approval(Value),
    Redemption(Value),
}

/// Goes through a conversation's everyday steps until the server dies.
fn work(server: &Server, name: &str, told: &Sender<Acknowledged>) -> Option<()> {
    let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
    let post = |token: &str, path: &str, body: Value| {
        let response = http.post(format!("{}{path}", server.url)).bearer_auth(token).json(&body).send().ok()?;
        assert_eq!(response.status(), 200);
        response.json::<Value>().ok()
    };
    let chat = post(&server.host, "/v1/conversations", json!({"principal": {"id": "ann"}}))?["id"].clone();
    let ask = |tool: &str, args: Value| {
        let request = json!({"principal": {"id": "ann"}, "conversation": chat, "tool": tool, "args": args});
        post(&server.host, "/v1/authorize", request)
            .inspect(|answer| told.send(Acknowledged::Decision(answer.clone())).unwrap())
    };
    for step in 0.. {
        let (path, text) = (format!("/v1/conversations/{}/events", chat.as_str()?), format!("{name} step {step}"));
        let receipt = post(&server.host, &path, json!({"type": "user", "text": text}))?;
        told.send(Acknowledged::Event(receipt["event"].clone(), text)).ok()?;
        let permit = ask("tip", json!({"amount": 1}))?;
        post(&server.host, "/v1/permits/redeem", json!({"token": permit["token"]}))?;
        told.send(Acknowledged::Redemption(permit)).ok()?;
        let asked = ask("pay", json!({"to": format!("XX{step}Q"), "amount": 0}))?;
        let path = format!("/v1/approvals/{}", asked["approval"]["id"].as_str().unwrap());
        let approval = post(&server.approver, &path, json!({"digest": asked["digest"], "decision": "approve"}))?;
        told.send(Acknowledged::Approval(approval["id"].clone())).ok()?;
    }
    None
}

fn kill_under_load(rig: &Rig, rounds: usize) {
    let mut acknowledged = Vec::new();
    for round in 0..rounds {
        let (server, (told, heard)) = (&rig.serve(), channel());
        std::thread::scope(|scope| {
            for (worker, told) in vec![told; 6].into_iter().enumerate() {
                scope.spawn(move || work(server, &format!("round {round} worker {worker}"), &told));
            }
            // The workers never pause, so the kill finds requests at every stage.
            acknowledged.extend(heard.iter().take(30 + round * 7 % 23));
            assert_eq!(run(Command::new("sh").arg("-c").arg(format!("kill -9 {}", server.child.id())), "").status, 0);
            acknowledged.extend(heard.iter());
        });
    }
    rig.assert_sound();
    let (server, entries) = (rig.serve(), rig.entries());
    let entry = |seq: &Value| &entries[seq.as_u64().unwrap() as usize - 1];
    assert!(acknowledged.iter().any(|item| matches!(item, Acknowledged::Approval(_))));
    for item in &acknowledged {
        match item {
            Acknowledged::Event(seq, text) => assert_eq!(entry(seq)["content"]["event"]["text"], **text),
            Acknowledged::Decision(answer) => {
                let body = &entry(&answer["entry"])["body"];
                assert_eq!((&body["digest"], &body["verdict"]), (&answer["digest"], &answer["verdict"]));
            }
            Acknowledged::Approval(id) => {
                let path = format!("/v1/approvals/{}", id.as_str().unwrap());
                assert_eq!(server.get(&server.host, &path).1["status"], "approved");
            }
            Acknowledged::Redemption(permit) => assert_eq!(crate::rig::redeem(&server, permit), 409),
        }
    }
    // The running sum is exactly the permits in the record: none lost, and none counted twice.
    let left = 1_000_000 - entries.iter().filter(|entry| entry["body"]["tool"] == "tip").count();
    let tip = |amount| verdict(&server.ok("/v1/authorize", call("tip", json!({"amount": amount}))));
    assert_eq!([tip(left + 1), tip(left)], ["deny tip_cap", "allow all"]);
    println!("{rounds} kills, {} acknowledged, {} entries", acknowledged.len(), entries.len());
}

pub fn assert_unavailable((status, body): (u16, Value), cause: &str) {
    let message = body["error"]["message"].as_str().unwrap_or_default();
    assert!(status == 503 && message.contains(cause) && body["token"].is_null(), "{status} {body}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_allowed_while_the_database_is_down_or_frozen() {
    let (cluster, rig) = Cluster::start();
    let server = rig.serve();
    let chat = server.conversation(&format!("Pay {KNOWN}."));
    let ping = || server.post(&server.host, "/v1/authorize", call("ping", json!({})));
    let path = format!("/v1/approvals/{}", pay(&server, &chat, "XX1Q", 0)["approval"]["id"].as_str().unwrap());
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 600)), "allow all");
    assert_eq!(server.get(&server.host, &path).0, 200);

    // With no request in between, both of the server's connections are stale.
    cluster.tell(&["stop"]);
    cluster.tell(&["start"]);
    assert_eq!(server.get(&server.host, &path).0, 200);

    cluster.tell(&["stop"]);
    assert_unavailable(ping(), "cannot connect to PostgreSQL at localhost");
    assert_unavailable(server.get("", "/healthz"), "cannot connect");
    cluster.tell(&["start"]);
    assert_eq!(verdict(&pay(&server, &chat, KNOWN, 600)), "deny cap");

    cluster.tell(&["freeze"]);
    assert_unavailable(ping(), "did not answer");
    cluster.tell(&["thaw"]);
    assert_eq!(ping().0, 200);
    assert!(rig.log().contains("the store works again") && !rig.log().contains("sesame"), "{}", rig.log());
    rig.assert_sound();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_keeps_the_lock_gives_others_an_error_and_then_loses_it() {
    let rig = Rig::postgres();
    let server = rig.serve();
    let ping = || server.post(&server.host, "/v1/authorize", call("ping", json!({})));
    let mut stuck = rig.db();
    stuck.begin().and_then(|()| stuck.head()).unwrap();
    assert_unavailable(ping(), "lock timeout");
    eventually("the database ends the stuck transaction", || ping().0 == 200);
    assert!(stuck.script("COMMIT").is_err());
}

/// Makes decisions of 100 kB until they are refused, then lifts the limit.
fn fill_the_disk(rig: &Rig, server: &Server, limit: impl Fn(&str), cause: &str) {
    // Hex of random bytes, so that compression cannot make it small.
    let mut noise = vec![0; 50_000];
    getrandom::fill(&mut noise).unwrap();
    let ask = || server.post(&server.host, "/v1/authorize", call("ping", json!({"note": hex::encode(&noise)})));
    limit("2000000");
    // SQLite wins back some room after a failure, by emptying its journal.
    let mut statuses = Vec::new();
    while !statuses.ends_with(&[503; 3]) {
        statuses.push(ask().0);
        assert!(statuses.len() < 200, "{statuses:?}");
    }
    let allowed = statuses.iter().filter(|status| **status == 200).count();
    assert_unavailable(ask(), cause);
    limit("unlimited");
    assert_eq!((ask().0, server.get("", "/healthz").0), (200, 200));
    assert_eq!(rig.entries().iter().filter(|entry| entry["kind"] == "decision").count(), allowed + 1);
    rig.assert_sound();
}

#[test]
#[ignore = "needs prlimit"]
fn nothing_is_allowed_while_sqlite_cannot_write() {
    let rig = Rig::sqlite();
    let server = rig.serve();
    let limit = |bytes: &str| {
        let ran = run(
            Command::new("prlimit").arg(format!("--pid={}", server.child.id())).arg(format!("--fsize={bytes}:")),
            "",
        );
        assert_eq!(ran.status, 0, "{ran:?}");
    };
    fill_the_disk(&rig, &server, limit, "disk");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_allowed_while_postgres_cannot_write() {
    let (cluster, rig) = Cluster::start();
    fill_the_disk(&rig, &rig.serve(), |bytes| drop(cluster.tell(&["limit", bytes])), "could not extend file");
}
