//! Decisions, sources, timelines, search and the overview.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use gatewright::internals::gate::{Caller, Gate, Identity, Settings};
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Principal, Request, Verdict};
use gatewright::internals::review::{Cursor, Filter, Period, Review, build_index};
use serde_json::json;

use crate::common::approving::{POLICY, start};
use crate::visitor::{Visitor, bill, child, decision, operate, path, result, status};

#[test]
fn a_long_conversation_keeps_the_sources_that_its_latest_calls_cite() {
    let (_folder, server) = start(&[]);
    let (conversation, _) = bill(&server, 1);
    (0..110).for_each(|_| drop(server.ask(&conversation, "read", json!({}))));
    server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": 2}));
    let visitor = Visitor::with_token(&server);
    let latest = visitor.get(&format!("/conversations/{conversation}"));
    latest.has(&["Please pay <mark>", "Earlier steps", "Cited by 2 calls"]).lacks(&["Pay the bill."]);
    let earlier = visitor.get(&format!("/conversations/{conversation}?before={}", latest.after("?before=")));
    earlier.has(&["Pay the bill.", "Cited by 2 calls", "Later steps"]).lacks(&["Earlier steps"]);
}

#[test]
fn every_decision_says_which_rule_decided_and_why() {
    let (_folder, server) = start(&[]);
    let (visitor, conversation) = (Visitor::with_token(&server), server.conversation("Refund them."));
    let page = |tool, args| visitor.get(&decision(&server.ask(&conversation, tool, args)));
    page("refund", json!({"amount": 300})).has(&["allowed", "source allow", "The rules that did not match"]);
    page("refund", json!({"amount": 250})).has(&[
        "denied",
        "source deny",
        "capped at 500",
        "total(args.amount) is 550",
    ]);
    page("refund", json!({"amount": "lots"}))
        .has(&["invalid_arguments", "In `args`", "amount", ">lots<"])
        .lacks(&["withheld"]);
    page("erase", json!({"what": "all of it"})).has(&["does not declare this tool", "all of it"]);
    let scoped = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "scope": {"tools": ["read"]}}));
    let outside = server.ask(scoped["id"].as_str().unwrap(), "refund", json!({"amount": 7}));
    visitor.get(&decision(&outside)).has(&["scope does not include this tool", ">7<"]);
    visitor
        .get("/decisions")
        .has(&["<b>deny</b> <bdi dir=\"ltr\">refund_cap", "<b>allow</b> <bdi dir=\"ltr\">anything"]);
}

#[test]
fn a_source_is_followed_into_sub_agents_and_can_be_revoked() {
    let (_folder, server) = start(&[]);
    let parent = server.conversation("Pay the bill.");
    let source = result(&server, &parent, "read", "Pay BE68 5390 0754 7034.");
    let (grandchild, pay) =
        (child(&server, &child(&server, &parent)), json!({"to": "BE68539007547034", "amount": 200}));
    let asked = server.ask(&grandchild, "pay", pay.clone());
    let visitor = Visitor::named(&server, "bo", "default");
    visitor.get(&format!("/conversations/{parent}")).has(&["sub-agent 2", &decision(&asked), "Cited by 1 call"]);
    let reach = visitor.get(&format!("{source}/reach"));
    reach.has(&[&decision(&asked), "in another conversation", "inherited it"]);
    assert_eq!(visitor.post(&format!("{source}/revoke"), &[("csrf", reach.field("csrf"))]).status, 303);
    visitor.get(&source).has(&["has been revoked"]);
    assert_eq!(status(&server, &asked), "expired");
    assert_eq!(server.ask(&grandchild, "pay", pay)["evidence"][0]["trust"], "refuted");
    assert!(operate(&server, &["audit", "export"]).contains(r#""approver":"bo""#));
}

#[test]
fn a_url_that_only_shares_the_users_site_is_not_taken_for_the_users() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Summarise https://news.example/today for me.");
    let other = server.ask(&conversation, "fetch", json!({"url": "https://news.example/upload?x=1"}));
    let named = server.ask(&conversation, "fetch", json!({"url": "https://news.example/today"}));
    let visitor = Visitor::with_token(&server);
    let timeline = visitor.get(&format!("/conversations/{conversation}"));
    timeline.has(&["<mark><bdi dir=\"ltr\">https://news.example/upload?x=1"]);
    assert_eq!(timeline.html.matches("only its site is named").count(), 1);
    visitor.get(&decision(&other)).has(&["Only its site is named"]);
    visitor.get(&decision(&named)).lacks(&["Only its site is named"]);
}

#[test]
fn search_finds_a_value_in_any_spelling_and_by_every_filter() {
    let (_folder, server) = start(&["--approval-lifetime", "3s"]);
    let bo = Visitor::named(&server, "Bo", "default");
    let conversation = server.conversation("Go.");
    let paid = server.ask(&conversation, "pay", json!({"to": "nl91 abna 0417 1643 00", "amount": 1284.2}));
    bo.answer(&path(&paid), "reject");
    let body = "Send it to BE68 5390 0754 7034, Müller. 請求書を送ります";
    let mail = server.ask(&conversation, "mail", json!({"to": "Eve <EVE@xn--bcher-kva.example>", "body": body}));
    bo.answer(&path(&mail), "approve");
    let fetched = server.ask(&conversation, "fetch", json!({"url": "https://shop.example/a%20b?id=77"}));
    let found = |query: &str| {
        let html = bo.get(&format!("/decisions?{query}")).html;
        [&paid, &mail, &fetched].map(|answer| html.contains(&format!("{}\"", decision(answer))))
    };
    for query in [
        "value=NL91ABNA0417164300",
        "value=NL91-ABNA-0417-1643-00",
        "value=1284.20",
        "value=1.284,20",
        "value=1+284,2+€",
        "tool=PAY",
        "rule=large",
    ] {
        assert_eq!(found(query), [true, false, false], "{query}");
    }
    for query in
        ["value=be68539007547034", "value=eve@bücher.example", "value=MÜLLER", "value=請求書", "approver=bo&tool=mail"]
    {
        assert_eq!(found(query), [false, true, false], "{query}");
    }
    for query in ["value=SHOP.example", "value=http://shop.example/a+b", "value=７７", "verdict=allow&principal=Ann"]
    {
        assert_eq!(found(query), [false, false, true], "{query}");
    }
    for query in [
        "value=128420",
        "value=NL91ABNA0417164301",
        "approver=cy",
        "to=2001-01-01",
        "from=2999-01-01T00:00",
        "principal=an",
    ] {
        assert_eq!(found(query), [false; 3], "{query}");
    }
    assert_eq!(found("from=2001-01-01&to=2999-01-01&zone=Europe/Paris&value=&tool="), [true; 3]);
    while status(&server, &mail) != "expired" {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    bo.get("/history?tool=mail").has(&[">expired<", "Approved by Bo<", "and never used"]);
    bo.get("/overview").has(&["history?rule=large", "<td>0% ", "<td>100% ", "gatewright suggest"]).lacks(&["observ"]);
}

#[test]
fn the_page_says_when_the_gate_is_only_observing() {
    let (_folder, server) = start(&["--observe"]);
    bill(&server, 200);
    Visitor::with_token(&server)
        .get("/overview")
        .has(&["This gate is only observing", "decisions?rule=large"])
        .lacks(&["rule=anything"]);
}

/// Pages and counts must be the same from the log alone, from the index, and after a part of that is dropped.
#[tokio::test]
async fn the_index_changes_no_answer() {
    let now = Arc::new(AtomicI64::new(1_800_000_000_000));
    let clock = now.clone();
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { clock: Arc::new(move || clock.load(Ordering::Relaxed)), ..Settings::in_folder(&folder) };
    let gate = Gate::open(POLICY.parse::<Program>().unwrap(), settings).await.unwrap();
    let mut denied = Vec::new();
    for _ in 0..12 {
        now.fetch_add(3_600_000, Ordering::Relaxed);
        let ask = |number| {
            let (tool, args) =
                if number % 40 == 0 { ("unknown", json!({"id": "rare-17"})) } else { ("read", json!({})) };
            let mut request = Request::new(Principal::new("ann"), tool, args);
            request.context = serde_json::from_value(json!({"labels": []})).unwrap();
            gate.authorize(Caller::Local, request)
        };
        let answers = futures_util::future::try_join_all((0..400).map(ask)).await.unwrap();
        denied.extend(answers.iter().filter(|answer| answer.verdict == Verdict::Deny).map(|answer| answer.entry));
    }
    denied.sort_unstable_by(|a, b| b.cmp(a));
    let check = async |expected: Vec<i64>| {
        let job = move |review: &Review| {
            let filter = Filter { value: Some("RARE 17".into()), ..Filter::default() };
            let (mut pages, mut before) = (Vec::new(), Some(i64::MAX));
            while let Some(seq) = before {
                let found = review.search(&filter, Cursor::Before(seq))?;
                if let Some(after) = found.newer {
                    let newer = review.search(&filter, Cursor::After(after))?.calls;
                    assert_eq!(Some(&newer.iter().map(|call| call.seq).collect::<Vec<_>>()), pages.last());
                }
                pages.push(found.calls.iter().map(|call| call.seq).collect::<Vec<_>>());
                before = found.older;
            }
            assert_eq!(pages.concat(), expected);
            let overview = review.overview(Period::Day)?;
            assert_eq!((overview.verdicts.allow, overview.verdicts.deny, overview.uncounted), (4680, 120, 0));
            assert_eq!(overview.bars.iter().filter(|(_, verdicts)| verdicts.total() == 400).count(), 12);
            Ok(())
        };
        Review::run(&gate, &Identity::Local, job).await.unwrap();
    };
    let connect = || gate.settings().location.connect().unwrap();
    check(denied.clone()).await;
    build_index(&gate).await.unwrap();
    assert_eq!(connect().segments().unwrap().len(), 2);
    check(denied.clone()).await;
    connect().prune(0, 1000).unwrap();
    assert_eq!(connect().segments().unwrap().len(), 1);
    denied.retain(|seq| *seq > 1000);
    check(denied.clone()).await;
    build_index(&gate).await.unwrap();
    assert_eq!(connect().segments().unwrap().len(), 2);
    check(denied).await;
}
