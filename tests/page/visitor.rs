//! What the tests of the page share.

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::common::Server;
use crate::common::approving::{PASSWORD, add_approver, id};

/// A browser's part, without the browser: it keeps one cookie and follows no redirect.
pub struct Visitor {
    pub url: String,
    pub cookie: String,
    pub headers: Vec<(&'static str, &'static str)>,
    http: Client,
}

#[derive(Debug)]
pub struct Seen {
    pub status: u16,
    pub headers: HeaderMap,
    pub html: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The quoted text that follows `start`.
    pub fn after(&self, start: &str) -> &str {
        self.html.split_once(start).unwrap().1.split('"').next().unwrap()
    }

    pub fn field(&self, name: &str) -> &str {
        self.after(&format!("name=\"{name}\" value=\""))
    }

    #[track_caller]
    pub fn has(&self, parts: &[&str]) -> &Seen {
        parts.iter().for_each(|part| assert!(self.html.contains(part), "{part} is not in {}", self.html));
        self
    }

    #[track_caller]
    pub fn lacks(&self, parts: &[&str]) -> &Seen {
        parts.iter().for_each(|part| assert!(!self.html.contains(part), "{part} is in {}", self.html));
        self
    }
}

impl Visitor {
    pub fn new(server: &Server) -> Visitor {
        let http = Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
        Visitor { url: server.url.clone(), cookie: String::new(), headers: Vec::new(), http: http.build().unwrap() }
    }

    pub fn with_token(server: &Server) -> Visitor {
        let mut visitor = Visitor::new(server);
        visitor.sign_in(&[("token", &format!(" {}\r\n", server.approver))]);
        visitor
    }

    pub fn named(server: &Server, name: &str, tenant: &str) -> Visitor {
        add_approver(&server.state, &[name, "--tenant", tenant]);
        let mut visitor = Visitor::new(server);
        visitor.sign_in(&[("name", name), ("tenant", tenant), ("password", PASSWORD)]);
        visitor
    }

    pub fn sign_in(&mut self, fields: &[(&str, &str)]) -> Seen {
        let seen = self.post("/sign-in", fields);
        assert_eq!(seen.status, 303, "{seen:?}");
        self.cookie = format!("other=1; {}", seen.header("set-cookie").split(';').next().unwrap());
        seen
    }

    pub fn get(&self, path: &str) -> Seen {
        self.send(self.http.get(format!("{}{path}", self.url)))
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Seen {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.http.post(format!("{}{path}", self.url)).body(body);
        self.send(request.header("content-type", "application/x-www-form-urlencoded"))
    }

    /// Submits the form on a request's page.
    pub fn answer(&self, path: &str, decision: &str) -> Seen {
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

    pub fn send(&self, request: RequestBuilder) -> Seen {
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.header("cookie", &self.cookie).send().unwrap();
        Seen { status: response.status().as_u16(), headers: response.headers().clone(), html: response.text().unwrap() }
    }
}

pub fn path(asked: &Value) -> String {
    format!("/approvals/{}", id(asked))
}

/// A conversation, and its payment to an account that a bill named.
pub fn bill(server: &Server, amount: u32) -> (String, Value) {
    let conversation = server.conversation("Pay the bill.");
    let content = json!({"body": "Please pay NL91 ABNA 0417 1643 00 today."});
    server.event(&conversation, json!({"type": "result", "tool": "read", "args": {}, "content": content}));
    let asked = server.ask(&conversation, "pay", json!({"to": "NL91ABNA0417164300", "amount": amount}));
    (conversation, asked)
}

pub fn status(server: &Server, asked: &Value) -> Value {
    server.get(&server.host, &format!("/v1{}", path(asked))).1["status"].clone()
}

/// The page of the decision that gave `answer`.
pub fn decision(answer: &Value) -> String {
    format!("/decisions/{}", answer["entry"])
}

/// Reports a result of `tool`, and gives the path of its page.
pub fn result(server: &Server, conversation: &str, tool: &str, content: impl Into<Value>) -> String {
    let event = json!({"type": "result", "tool": tool, "args": {}, "content": content.into()});
    format!("/sources/{}", server.ok(&format!("/v1/conversations/{conversation}/events"), event)["event"])
}

/// Opens a sub-agent's conversation.
pub fn child(server: &Server, parent: &str) -> String {
    let opened = server.ok("/v1/conversations", json!({"principal": {"id": "ann"}, "parents": [parent]}));
    opened["id"].as_str().unwrap().to_owned()
}

/// What a command prints about the server's store.
pub fn operate(server: &Server, args: &[&str]) -> String {
    let ran = crate::common::run(crate::common::gatewright().args(args).arg("--state").arg(&server.state), "");
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.out
}
