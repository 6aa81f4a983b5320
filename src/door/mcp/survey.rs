//! Asks a live server for its tools, as a client of either era.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::http::HeaderMap;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::Proxy;
use super::message::{CAPABILITIES, FIRST_MODERN, Fault, Message, VERSION, success};
use super::relay::{Out, Peer, Relay, Sink};
use crate::draft::ToolSchema;

const LAST_LEGACY: &str = "2025-11-25";
const MAX_PAGES: usize = 1000;

struct ToolLister {
    relay: Arc<Relay>,
    sink: Sink,
    queue: mpsc::Receiver<Out>,
    count: usize,
}

/// Every tool that the server behind `proxy` lists. None is called.
pub async fn list_tools(proxy: Arc<Proxy>) -> anyhow::Result<Vec<ToolSchema>> {
    let (sink, queue) = mpsc::channel(64);
    let mut lister = ToolLister { relay: Relay::open(proxy, Peer::Parent(sink.clone()))?, sink, queue, count: 0 };
    let tools = lister.tools().await;
    lister.relay.close().await;
    tools
}

impl ToolLister {
    async fn tools(&mut self) -> anyhow::Result<Vec<ToolSchema>> {
        // Declare every capability: servers list some tools only for clients that have them, as the user's client may.
        let capabilities = json!({"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}});
        let client = json!({"name": "gatewright", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": LAST_LEGACY, "capabilities": capabilities, "clientInfo": client});
        let mut params = Map::new();
        // A modern server must refuse `initialize` with an error, whereas a legacy one may ignore `server/discover`.
        if self.ask("initialize", hello).await?.is_error {
            params.insert("_meta".into(), json!({VERSION: FIRST_MODERN, CAPABILITIES: capabilities}));
        } else {
            self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string()).await?;
        }
        let mut tools: Vec<ToolSchema> = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.ask("tools/list", params.clone().into()).await?;
            // An empty cursor is a cursor, but some servers mean it as the end, and then fail or start again.
            let may_be_over = params.get("cursor").is_some_and(|cursor| cursor == "");
            if page.is_error && may_be_over {
                return Ok(tools);
            }
            if page.is_error {
                let why = page.string("message").unwrap_or_default();
                bail!("cannot list the tools: {}", why.trim_start_matches("Gatewright: "));
            }
            let listed = ToolSchema::read_all(page.body().as_bytes())?;
            if may_be_over && listed.first().is_none_or(|first| tools.iter().any(|tool| tool.name() == first.name())) {
                return Ok(tools);
            }
            tools.extend(listed);
            let Some(cursor) = page.string("nextCursor") else { return Ok(tools) };
            if may_be_over && cursor.is_empty() {
                continue;
            }
            let earlier = params.insert("cursor".into(), cursor.as_str().into());
            ensure!(earlier != Some(cursor.as_str().into()), "the server gives the same page of tools again");
        }
        bail!("the server's list of tools has more than {MAX_PAGES} pages")
    }

    async fn ask(&mut self, method: &str, params: Value) -> anyhow::Result<Message> {
        self.count += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.count, "method": method, "params": params}).to_string()).await?;
        loop {
            let message = Message::parse(self.queue.recv().await.context("the server is gone")?.text.as_bytes())?;
            match (message.method.as_deref(), &message.id) {
                (None, _) => return Ok(message),
                (Some("ping"), Some(id)) => self.send(success(id, "{}")).await?,
                (Some(_), Some(id)) => self.send(Fault::failed("this client only lists tools").reply(Some(id))).await?,
                (Some(_), None) => {}
            }
        }
    }

    async fn send(&self, text: String) -> Result<(), Fault> {
        self.relay.take(Message::parse(text.as_bytes())?, HeaderMap::new(), &self.sink).await
    }
}
