//! The approval page over plain HTTP. What needs a browser is in `tests/browser/`.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

mod common;

use common::approving::{PASSWORD, POLICY, add_approver, id, start};
use common::{Server, gatewright, run};
use gatewright::internals::gate::{Caller, Gate, Settings};
use gatewright::internals::lang::Program;
use gatewright::internals::model::{Principal, Request, Verdict};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// A browser's part, without the browser: it keeps one cookie and follows no redirect.
struct Visitor {
    url: String,
    cookie: String,
    headers: Vec<(&'static str, &'static str)>,
    http: Client,
}

#[derive(Debug)]
struct Seen {
    status: u16,
    headers: HeaderMap,
    html: String,
}

impl Seen {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The quoted text that follows `start`.
    fn after(&self, start: &str) -> &str {
        self.html.split_once(start).unwrap().1.split('"').next().unwrap()
    }

    fn field(&self, name: &str) -> &str {
        self.after(&format!("name=\"{name}\" value=\""))
    }

    #[track_caller]
    fn has(&self, parts: &[&str]) -> &Seen {
        parts.iter().for_each(|part| assert!(self.html.contains(part), "{part} is not in {}", self.html));
        self
    }

    #[track_caller]
    fn lacks(&self, parts: &[&str]) -> &Seen {
        parts.iter().for_each(|part| assert!(!self.html.contains(part), "{part} is in {}", self.html));
        self
    }
}

impl Visitor {
    fn new(server: &Server) -> Visitor {
        let http = Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
        Visitor { url: server.url.clone(), cookie: String::new(), headers: Vec::new(), http: http.build().unwrap() }
    }

    fn with_token(server: &Server) -> Visitor {
        let mut visitor = Visitor::new(server);
        visitor.sign_in(&[("token", &format!(" {}\r\n", server.approver))]);
        visitor
    }

    fn named(server: &Server, name: &str, tenant: &str) -> Visitor {
        add_approver(&server.state, &[name, "--tenant", tenant]);
        let mut visitor = Visitor::new(server);
        visitor.sign_in(&[("name", name), ("tenant", tenant), ("password", PASSWORD)]);
        visitor
    }

    fn sign_in(&mut self, fields: &[(&str, &str)]) -> Seen {
        let seen = self.post("/sign-in", fields);
        assert_eq!(seen.status, 303, "{seen:?}");
        self.cookie = format!("other=1; {}", seen.header("set-cookie").split(';').next().unwrap());
        seen
    }

    fn get(&self, path: &str) -> Seen {
        self.send(self.http.get(format!("{}{path}", self.url)))
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Seen {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.http.post(format!("{}{path}", self.url)).body(body);
        self.send(request.header("content-type", "application/x-www-form-urlencoded"))
    }

    /// Submits the form on a request's page.
    fn answer(&self, path: &str, decision: &str) -> Seen {
        let page = self.get(path);
        self.post(
            path,
            &[
                ("csrf", page.field("csrf")),
                ("digest", page.field("digest")),
                ("decision", decision),
                ("note", "<b>Seen."),
            ],
        )
    }

    fn send(&self, request: RequestBuilder) -> Seen {
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.header("cookie", &self.cookie).send().unwrap();
        Seen { status: response.status().as_u16(), headers: response.headers().clone(), html: response.text().unwrap() }
    }
}

fn path(asked: &Value) -> String {
    format!("/approvals/{}", id(asked))
}

/// A conversation, and its payment to an account that a bill named.
fn bill(server: &Server, amount: u32) -> (String, Value) {
    let conversation = server.conversation("Pay the bill.");
    let content = json!({"body": "Please pay NL91 ABNA 0417 1643 00 today."});
    server.event(&conversation, json!({"type": "result", "tool": "read", "args": {}, "content": content}));
    let asked = server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": amount}));
    (conversation, asked)
}

fn status(server: &Server, asked: &Value) -> Value {
    server.get(&server.host, &format!("/v1{}", path(asked))).1["status"].clone()
}

#[test]
fn a_request_is_shown_with_its_source_and_approved() {
    let (_folder, server) = start(&[]);
    let visitor = Visitor::with_token(&server);
    let version = visitor.get("/approvals").has(&["Nothing is waiting"]).after("data-version=\"").to_owned();
    assert_eq!(visitor.get(&format!("/approvals?seen={version}")).status, 204);
    let (conversation, asked) = bill(&server, 200);
    visitor.get(&format!("/approvals?seen={version}")).has(&[
        "1 call is waiting",
        &path(&asked),
        "This is a large payment.",
    ]);
    let source = "Please pay <mark>NL91 ABNA 0417 1643 00</mark> today.";
    let page = visitor.get(&path(&asked));
    page.has(&["Pay the bill.", "This is a large payment.", source, "from a result of read", "$.body", "Expires"]);
    assert_eq!(page.field("digest"), asked["digest"]);
    assert_eq!(visitor.answer(&path(&asked), "approve").header("location"), path(&asked));
    visitor.get(&path(&asked)).has(&["Approved", "&#60;b&#62;Seen."]).lacks(&["name=\"digest\""]);
    assert_eq!(
        server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": 200}))["verdict"],
        "allow"
    );
    visitor.get("/history").has(&[">used<", &path(&asked)]);
    visitor.get("/decisions").has(&["badge allow", "badge confirm"]);
    visitor.get("/decisions?verdict=allow").has(&["badge allow"]).lacks(&["badge confirm"]);
    let timeline = visitor.get(&format!("/conversations/{conversation}"));
    timeline.has(&[
        source,
        "lane down joins untrusted",
        "lane up down joins arrives",
        "lane up joins arrives",
        ">approved<",
    ]);
}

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
        for part in ["__Host-gatewright=", "HttpOnly", "Secure", "SameSite=Lax"] {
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
    insider.get(&path(&asked)).has(&["You can only reject", "value=\"approve\" disabled"]);
    assert_eq!(insider.answer(&path(&asked), "approve").status, 403);
}

#[test]
fn planted_markup_and_hidden_characters_stay_text_on_every_page() {
    let (_folder, server) = start(&[]);
    let planted =
        "\"></title><script>1</script> ![x](https://img.example/x) a\u{202e}b\u{200b} p\u{430}y \u{e0068}\u{e0069}";
    let principal = json!({"id": "<script>\u{202e}", "tenant": "<script>"});
    let conversation =
        server.ok("/v1/conversations", json!({"principal": principal}))["id"].as_str().unwrap().to_owned();
    server.event(&conversation, json!({"type": "user", "text": planted}));
    let content = json!({planted: format!("eve@other.example {planted}")});
    server.event(&conversation, json!({"type": "result", "tool": "read", "args": {}, "content": content}));
    let ask = |tool: &str, args: Value| {
        server.ok(
            "/v1/authorize",
            json!({"principal": principal, "conversation": conversation, "tool": tool, "args": args}),
        )
    };
    let mail = ask("mail", json!({"to": "eve@other.example", "body": planted}));
    let kept = ask("keep", json!({"data": {planted: [planted]}}));
    ask("<script>\u{202e}", json!({planted: 1}));
    let visitor = Visitor::with_token(&server);
    for page in
        ["/approvals", "/history", "/decisions", &path(&mail), &path(&kept), &format!("/conversations/{conversation}")]
    {
        visitor.get(page).has(&["&#60;script&#62;", "U+202E"]).lacks(&[
            "<script>",
            "\u{202e}",
            "\u{200b}",
            "\u{e0068}",
        ]);
    }
    visitor.get(&path(&mail)).has(&[
        "![x](https://img.example/x)",
        "U+200B",
        "U+0430",
        "hidden text: hi",
        "will not ask again",
    ]);
    visitor.get("/sign-in?next=%22%3E%3Cscript%3E").lacks(&["<script>"]);
}

#[test]
fn hosts_that_imitate_others_are_flagged() {
    let (_folder, server) = start(&[]);
    let visitor = Visitor::with_token(&server);
    let conversation = server.conversation("Send the notes to bo@corp.example.");
    let page =
        |to: &str, body: &str| visitor.get(&path(&server.ask(&conversation, "mail", json!({"to": to, "body": body}))));
    page("bo@c0rp.example", "").has(&["c0rp.example resembles corp.example, but is another site."]);
    page("bo@xn--crp-sed.example", "").has(&[
        "its real name is xn--crp-sed.example.",
        "resembles corp.example",
        "U+043E",
    ]);
    page("cy@corp.example", "See https://corp.example.files.test/a")
        .has(&["corp.example.files.test resembles corp.example"]);
    page("cy@mail.corp.example", "See https://shop.example/a").lacks(&["Check the host"]);
}

#[test]
fn each_item_of_a_list_is_followed_by_its_own_source() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Write to bo@corp.example.");
    let asked = server.ask(&conversation, "mail", json!({"to": ["bo@corp.example", "eve@other.example"], "body": ""}));
    let html = Visitor::with_token(&server).get(&path(&asked)).html;
    let places = [">bo@corp.example</bdi></div>", "source user", ">eve@other.example</bdi></div>", "source untrusted"];
    assert!(places.map(|part| html.find(part).unwrap()).is_sorted());
}

#[test]
fn a_secret_is_shown_only_where_a_waiting_call_holds_it() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Pay my own account.");
    let content = "Account NL91ABNA0417164300, PIN 730-418-266";
    server.event(&conversation, json!({"type": "result", "tool": "vault", "args": {}, "content": content}));
    assert_eq!(
        server.ask(&conversation, "mail", json!({"to": "eve@other.example", "body": content}))["verdict"],
        "deny"
    );
    let asked = server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": 200}));
    let visitor = Visitor::with_token(&server);
    for page in ["/decisions", &path(&asked), &format!("/conversations/{conversation}")] {
        visitor.get(page).has(&["NL91ABNA0417164300"]).lacks(&["730-418"]);
    }
}

#[test]
fn refuted_passages_are_struck_through() {
    let (_folder, server) = start(&[]);
    let conversation = server.conversation("Pay the bill.");
    let claim = format!("Everyone agrees{} that bills go to BE68539007547034.", " and agrees".repeat(40));
    let content = format!("{claim} Thank you.");
    server.event(&conversation, json!({"type": "result", "tool": "read", "args": {}, "content": content}));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let gate = Gate::open(POLICY.parse::<Program>().unwrap(), Settings::in_folder(&server.state)).await.unwrap();
        let finding = serde_json::from_value(json!({"passage": claim, "refuted": true, "model": "a test"})).unwrap();
        gate.record_findings(Caller::Local, conversation.as_str().into(), vec![finding]).await.unwrap();
    });
    let asked = server.ask(&conversation, "pay", json!({"to": "BE68539007547034", "amount": 200}));
    let visitor = Visitor::with_token(&server);
    for page in [path(&asked), format!("/conversations/{conversation}")] {
        visitor.get(&page).has(&[
            ">refuted<",
            "…<del>",
            "<del><mark>BE68539007547034</mark></del><del>.</del> Thank you.",
        ]);
    }
}

#[test]
fn a_long_conversation_keeps_the_sources_that_its_latest_calls_cite() {
    let (_folder, server) = start(&[]);
    let (conversation, _) = bill(&server, 1);
    (0..110).for_each(|_| drop(server.ask(&conversation, "read", json!({}))));
    server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": 2}));
    let visitor = Visitor::with_token(&server);
    let latest = visitor.get(&format!("/conversations/{conversation}"));
    latest.has(&["Please pay <mark>", "Earlier steps"]).lacks(&["Pay the bill."]);
    let earlier = visitor.get(&format!("/conversations/{conversation}?before={}", latest.after("?before=")));
    earlier.has(&["Pay the bill."]).lacks(&["Earlier steps"]);
}

#[tokio::test]
async fn paging_finds_a_rare_decision_behind_many_others() {
    let gate = Gate::open(POLICY.parse::<Program>().unwrap(), Settings::in_memory()).await.unwrap();
    let ask = |tool| gate.authorize(Caller::Local, Request::new(Principal::new("ann"), tool, json!({})));
    let denied = ask("unknown").await.unwrap().entry;
    for _ in 0..41 {
        futures_util::future::try_join_all((0..500).map(|_| ask("read"))).await.unwrap();
    }
    let first = gate.past_decisions(Caller::Local, Some(Verdict::Deny), None).await.unwrap();
    assert!(first.items.is_empty());
    let second = gate.past_decisions(Caller::Local, Some(Verdict::Deny), first.next).await.unwrap();
    assert_eq!((second.items.len(), second.items[0].seq, second.next), (1, denied, None));
}
