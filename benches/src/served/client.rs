//! A host's side of the HTTP API.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Client {
    agent: ureq::Agent,
    url: String,
    host: String,
    approver: String,
    /// Whether approvals are made lasting where their rules offer it.
    pub lasting: bool,
    /// The seconds that each request took, whether or not it succeeded.
    pub waits: RefCell<Vec<f64>>,
}

pub struct Conversation<'c> {
    client: &'c Client,
    id: Value,
    principal: Value,
    calls: Cell<u32>,
}

impl Client {
    pub fn new(url: String, host: &str, approver: &str) -> Client {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let [host, approver] = [host, approver].map(|token| format!("Bearer {}", token.trim()));
        Client { agent, url, host, approver, lasting: false, waits: RefCell::default() }
    }

    pub fn open(&self, principal: &str) -> Result<Conversation<'_>> {
        self.open_with(json!({"principal": {"id": principal}}))
    }

    fn open_with(&self, opening: Value) -> Result<Conversation<'_>> {
        let id = self.post(&self.host, "/v1/conversations", &opening.to_string())?["id"].take();
        Ok(Conversation { client: self, id, principal: opening["principal"].clone(), calls: Cell::new(0) })
    }

    /// Approves or rejects the request that `answer` opened.
    pub fn settle(&self, answer: &Value, decision: &str) -> Result<()> {
        let id = answer["approval"]["id"].as_str().with_context(|| format!("nothing to settle in {answer}"))?;
        let mut ruling = json!({"digest": answer["digest"], "decision": decision});
        if self.lasting && answer["approval"]["lasting"].is_string() {
            ruling["lasting"] = true.into();
        }
        self.post(&self.approver, &format!("/v1/approvals/{id}"), &ruling.to_string()).map(drop)
    }

    fn post(&self, token: &str, path: &str, body: &str) -> Result<Value> {
        let started = Instant::now();
        let response = self.agent.post(format!("{}{path}", self.url)).header("authorization", token).send(body);
        let answer = response.and_then(|mut response| Ok((response.status(), response.body_mut().read_to_string()?)));
        self.waits.borrow_mut().push(started.elapsed().as_secs_f64());
        let (status, text) = answer?;
        ensure!(status == 200, "{path}: {status} {text}");
        Ok(serde_json::from_str(&text)?)
    }
}

impl<'c> Conversation<'c> {
    pub fn child(&self) -> Result<Conversation<'c>> {
        self.client.open_with(json!({"principal": self.principal, "parents": [self.id]}))
    }

    pub fn report(&self, event: impl ToString) -> Result<Value> {
        let path = format!("/v1/conversations/{}/events", self.id.as_str().unwrap_or_default());
        self.client.post(&self.client.host, &path, &event.to_string())
    }

    /// Reports the words of the `user`, or the `system` prompt.
    pub fn say(&self, speaker: &str, text: &str) -> Result<()> {
        self.report(json!({"type": speaker, "text": text})).map(drop)
    }

    /// A `call_id` that this conversation has not used.
    pub fn next_call(&self) -> String {
        format!("call-{}", self.calls.replace(self.calls.get() + 1))
    }

    pub fn ask(&self, call_id: &str, tool: &str, args: &Value) -> Result<Value> {
        let request = json!({
            "principal": self.principal, "conversation": self.id, "call_id": call_id, "tool": tool, "args": args,
        });
        self.client.post(&self.client.host, "/v1/authorize", &request.to_string())
    }

    /// Asks, approves if a person is wanted, and asks again. Gives the first answer.
    pub fn ask_approving(&self, call_id: &str, tool: &str, args: &Value) -> Result<Value> {
        let answer = self.ask(call_id, tool, args)?;
        if answer["verdict"] == "confirm" {
            self.client.settle(&answer, "approve")?;
            let again = self.ask(call_id, tool, args)?;
            ensure!(again["verdict"] == "allow", "an approved call got {again}");
        }
        Ok(answer)
    }

    /// Asks about a call that must be allowed at once, and gives its id.
    pub fn permit(&self, tool: &str, args: &Value) -> Result<String> {
        let call_id = self.next_call();
        let answer = self.ask(&call_id, tool, args)?;
        ensure!(answer["verdict"] == "allow", "{tool} got {answer}");
        Ok(call_id)
    }

    pub fn result(&self, call_id: &str, tool: &str, content: &Value) -> Result<()> {
        self.report(json!({"type": "result", "tool": tool, "call_id": call_id, "content": content})).map(drop)
    }

    /// A call that is allowed at once, and its result.
    pub fn call(&self, tool: &str, args: &Value, content: &Value) -> Result<()> {
        self.result(&self.permit(tool, args)?, tool, content)
    }
}
