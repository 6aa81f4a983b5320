//! How the MCP proxy and the hook reach the one gate: on its embedded store, or on a shared server.

use std::time::Duration;

use smol_str::SmolStr;

use crate::door::http::Client;
use crate::gate::{Answer, Approval, Caller, Gate, Receipt};
use crate::model::{Event, Opening, Request};

/// A gate, as a host sees it. An error permits nothing.
#[derive(Clone)]
pub enum GateClient {
    /// In this process.
    Embedded(Gate),
    /// Over HTTP, with the host's token.
    Remote(Client),
}

impl GateClient {
    /// Opens a conversation, or joins the one with the same [`Opening::key`], and gives its id.
    pub async fn open_conversation(&self, opening: Opening) -> anyhow::Result<SmolStr> {
        Ok(match self {
            GateClient::Embedded(gate) => gate.join_conversation(opening).await?,
            GateClient::Remote(client) => client.open_conversation(&opening).await?.id,
        })
    }

    /// Records something that the agent read.
    pub async fn report(&self, conversation: &SmolStr, event: Event) -> anyhow::Result<Receipt> {
        Ok(match self {
            GateClient::Embedded(gate) => gate.report(Caller::Local, conversation.clone(), event).await?,
            GateClient::Remote(client) => client.report(conversation, &event).await?,
        })
    }

    /// Decides a call.
    pub async fn authorize(&self, request: Request) -> anyhow::Result<Answer> {
        Ok(match self {
            GateClient::Embedded(gate) => gate.authorize(Caller::Local, request).await?,
            GateClient::Remote(client) => client.authorize(&request).await?,
        })
    }

    /// The approval `id`, after waiting up to `wait` for a person.
    pub async fn approval(&self, id: &SmolStr, wait: Duration) -> anyhow::Result<Approval> {
        Ok(match self {
            GateClient::Embedded(gate) => gate.approval(Caller::Local, id.clone(), wait).await?,
            GateClient::Remote(client) => client.approval(id, wait).await?,
        })
    }
}
