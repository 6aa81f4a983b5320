//! Who may see and do what, and from where.

use serde_json::json;

use crate::common::approving::{id, start};
use crate::common::{Server, gatewright, run};
use crate::visitor::{Visitor, bill, decision, path, result, status};

#[test]
fn a_url_alone_shows_and_approves_nothing() {
    let (_folder, server) = start(&[]);
    let (conversation, asked) = bill(&server, 200);
    let mut stranger = Visitor::new(&server);
    for cookie in [String::new(), "gatewright=gws_guess".into(), format!("gatewright={}", server.host)] {
        stranger.cookie = cookie;
        for page in ["/approvals", "/history", "/decisions", &path(&asked), &format!("/conversations/{conversation}")] {
            let seen = stranger.get(page);
            assert!(seen.header("location").starts_with("/sign-in?next=") && seen.html.is_empty(), "{seen:?}");
        }
        stranger.post(&path(&asked), &[("digest", asked["digest"].as_str().unwrap()), ("decision", "approve")]);
    }
    assert_eq!(status(&server, &asked), "pending");
    let agent = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}}));
    for token in [&server.host, agent["token"].as_str().unwrap(), id(&asked), ""] {
        let seen = stranger.post("/sign-in", &[("token", token)]);
        assert!(seen.status == 403 && !seen.headers.contains_key("set-cookie"), "{seen:?}");
    }
}

#[test]
fn signing_in_leads_back_to_our_own_pages_alone() {
    let (_folder, server) = start(&[]);
    let mut visitor = Visitor::new(&server);
    let ways = [
        ("/approvals/a-B_1", "/approvals/a-B_1"),
        ("/decisions?tool=pay&before=9#x", "/decisions?tool=pay&before=9#x"),
        ("/\\other.example", "/approvals"),
        ("//other.example", "/approvals"),
        ("https://other.example/history", "/approvals"),
        ("/history/../\\x", "/approvals"),
    ];
    for (next, location) in ways {
        assert_eq!(visitor.sign_in(&[("token", &server.approver), ("next", next)]).header("location"), location);
    }
}

#[test]
fn a_form_needs_this_sessions_token_this_origin_and_the_digest_shown() {
    let (_folder, server) = start(&[]);
    let (_, asked) = bill(&server, 200);
    let (mut visitor, other) = (Visitor::with_token(&server), Visitor::with_token(&server));
    let (page, others) = (visitor.get(&path(&asked)), other.get(&path(&asked)));
    let (csrf, digest) = (page.field("csrf"), page.field("digest"));
    for (csrf, digest, decision, status) in [
        ("", digest, "approve", 403),
        (others.field("csrf"), digest, "approve", 403),
        (csrf, "00", "approve", 409),
        (csrf, digest, "", 400),
    ] {
        assert_eq!(
            visitor.post(&path(&asked), &[("csrf", csrf), ("digest", digest), ("decision", decision)]).status,
            status
        );
    }
    for header in [
        ("origin", "https://other.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "same-site"),
    ] {
        visitor.headers = vec![header];
        assert_eq!(visitor.answer(&path(&asked), "approve").status, 403, "{header:?}");
        assert_eq!(visitor.post("/sign-in", &[("token", &server.approver)]).status, 403);
    }
    visitor.headers = vec![("host", "other.example")];
    assert_eq!(visitor.get(&path(&asked)).has(&["--public-url"]).status, 403);
    assert_eq!(status(&server, &asked), "pending");
}

#[test]
fn every_answer_forbids_framing_and_foreign_content() {
    let (_folder, server) = start(&[]);
    let visitor = Visitor::with_token(&server);
    for page in ["/", "/sign-in", "/approvals", "/approvals/none", "/history?before=x", "/assets/page.js"] {
        let seen = visitor.get(page);
        let policy = seen.header("content-security-policy");
        assert!(
            policy.starts_with("default-src 'none'")
                && policy.contains("frame-ancestors 'none'")
                && !policy.contains("unsafe")
        );
        assert_eq!((seen.header("x-frame-options"), seen.header("cache-control")), ("DENY", "no-store"));
    }
}

#[test]
fn it_works_behind_a_proxy_with_tls_and_a_prefix() {
    let (_folder, server) = start(&["--public-url", "https://gate.example/agents/"]);
    for host in [Some(("host", "gate.example")), None] {
        let (_, asked) = bill(&server, 200);
        let mut visitor = Visitor::new(&server);
        visitor.headers =
            host.into_iter().chain([("origin", "https://gate.example"), ("sec-fetch-site", "same-origin")]).collect();
        let signed_in = visitor.sign_in(&[("token", &server.approver)]);
        assert_eq!(signed_in.header("location"), "/agents/approvals");
        for part in ["__Host-gatewright-", "HttpOnly", "Secure", "SameSite=Lax"] {
            assert!(signed_in.header("set-cookie").contains(part));
        }
        visitor.get("/approvals").has(&["\"/agents/assets/page.css\"", &format!("\"/agents{}\"", path(&asked))]);
        visitor.answer(&path(&asked), "reject");
        assert_eq!(status(&server, &asked), "rejected");
    }
}

#[test]
fn any_server_serves_a_session_until_it_is_signed_out() {
    let (folder, first) = start(&[]);
    let second = Server::start(folder.path(), &[]);
    let mut visitor = Visitor::named(&first, "bo", "default");
    visitor.url.clone_from(&second.url);
    let queue = visitor.get("/approvals");
    assert_eq!(visitor.post("/sign-out", &[]).status, 403);
    assert_eq!(visitor.post("/sign-out", &[("csrf", queue.field("csrf"))]).status, 303);
    visitor.url.clone_from(&first.url);
    assert_eq!(visitor.get("/approvals").status, 303);
}

#[test]
fn revoking_the_shared_token_ends_the_sessions_made_from_it() {
    let (_folder, server) = start(&[]);
    let visitor = Visitor::with_token(&server);
    assert_eq!(visitor.get("/approvals").status, 200);
    let revoked =
        run(gatewright().args(["token", "revoke", "--file", "-", "--state"]).arg(&server.state), &server.approver);
    assert_eq!((revoked.status, visitor.get("/approvals").status), (0, 303));
}

#[test]
fn an_approver_is_held_to_their_tenant_and_roles() {
    let (_folder, server) = start(&[]);
    let (conversation, asked) = bill(&server, 5000);
    let (outsider, insider) = (Visitor::named(&server, "bo", "north"), Visitor::named(&server, "bo", "default"));
    let call =
        json!({"principal": {"id": "noor", "tenant": "north"}, "tool": "pay", "args": {"to": "A1", "amount": 200}});
    server.ok("/v1/authorize", call);
    for page in ["/approvals", "/history", "/decisions"] {
        outsider.get(page).has(&["noor"]).lacks(&[">ann<"]);
        insider.get(page).has(&[">ann<"]).lacks(&["noor"]);
    }
    assert_eq!(outsider.get(&path(&asked)).status, 404);
    assert_eq!(outsider.get(&format!("/conversations/{conversation}")).status, 404);
    let source = result(&server, &conversation, "read", "More.");
    let csrf = outsider.get("/approvals").field("csrf").to_owned();
    for page in [decision(&asked), source.clone(), format!("{source}/reach")] {
        assert_eq!((insider.get(&page).status, outsider.get(&page).status), (200, 404), "{page}");
    }
    for form in
        [decision(&asked) + "/reveal", path(&asked) + "/reveal", format!("{source}/reveal"), format!("{source}/revoke")]
    {
        assert_eq!(outsider.post(&form, &[("csrf", &csrf)]).status, 404, "{form}");
        assert_eq!(insider.post(&form, &[("csrf", &csrf)]).status, 403, "{form}");
    }
    outsider.get("/decisions?value=NL91ABNA0417164300").has(&["Nothing matches"]);
    insider.get(&path(&asked)).has(&["You can only reject", "data-key=\"a\" disabled"]);
    assert_eq!(insider.answer(&path(&asked), "approve").status, 403);
}

#[test]
fn an_error_is_a_page_with_the_navigation() {
    let (_folder, server) = start(&[]);
    let mut visitor = Visitor::with_token(&server);
    visitor.headers = vec![("accept", "text/html")];
    let pages = [
        "/history?before=x",
        "/decisions?verdict=maybe",
        "/decisions?from=soon",
        "/decisions/x",
        "/overview?period=age",
    ];
    for (page, status) in pages.map(|page| (page, 400)).into_iter().chain([("/approvals/none", 404), ("/nowhere", 404)])
    {
        assert_eq!(visitor.get(page).has(&["That did not work", "/overview\">Overview"]).status, status, "{page}");
    }
    assert_eq!(server.get(&server.host, "/v1/nowhere").1["error"]["code"], "not_found");
}

#[test]
fn sign_in_keeps_the_link_and_the_session_of_another_local_server() {
    let ((_one, first), (_other, second)) = (start(&[]), start(&[]));
    let location = Visitor::new(&first).get("/decisions?tool=pay").header("location").to_owned();
    assert_eq!(location, "/sign-in?next=%2Fdecisions%3Ftool%3Dpay");
    let (mut one, mut other) = (Visitor::with_token(&first), Visitor::with_token(&second));
    assert_ne!(one.cookie.rsplit_once('=').unwrap().0, other.cookie.rsplit_once('=').unwrap().0);
    one.cookie = format!("{}; {}", one.cookie, other.cookie);
    other.cookie.clone_from(&one.cookie);
    assert_eq!((one.get("/approvals").status, other.get("/approvals").status), (200, 200));
}
