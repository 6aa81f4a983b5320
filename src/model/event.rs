//! What hosts tell the gate about a conversation.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::call::{optional_name, or_default};
use super::event_reader::EventFields;
use super::strict::{integer, object, span};
use super::{Json, Principal};

/// An event's sequence number in the record.
pub type EventId = i64;

/// The prefix of `tool` for a result that comes from no tool, such as an MCP resource. A policy need not declare these.
pub const RESERVED: &str = "mcp:";

/// The `tool` of a result that holds an MCP server's instructions and descriptions. Like a system prompt, they may
/// come before the user's first words.
pub const DESCRIPTIONS: &str = "mcp:descriptions";

/// The start of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a conversation: {\"principal\", \"scope\"?, \"parents\"?}")]
pub struct Opening {
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The tools and resources that the task may use. It never changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Json>,
    /// The conversations that this one continues or works for.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<SmolStr>,
    /// The host's own name for it, such as a session id. Opening the same principal's key again joins the conversation.
    #[serde(default, deserialize_with = "optional_name", skip_serializing_if = "Option::is_none")]
    pub key: Option<SmolStr>,
}

impl From<Principal> for Opening {
    fn from(principal: Principal) -> Opening {
        Opening { principal, scope: None, parents: Vec::new(), key: None }
    }
}

/// Something that the agent read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", try_from = "EventFields")]
pub enum Event {
    /// The user's own words.
    User {
        /// The words.
        text: String,
    },
    /// The system prompt, which is `trusted`.
    System {
        /// The prompt.
        text: String,
    },
    /// Text that the user pasted or forwarded, or that a machine wrote, which is `untrusted`.
    Quoted {
        /// The text.
        text: String,
    },
    /// What a tool returned.
    Result {
        /// The tool.
        tool: SmolStr,
        /// Its arguments; found by `call_id` if left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<Json>,
        /// The call that this answers.
        #[serde(skip_serializing_if = "Option::is_none")]
        call_id: Option<SmolStr>,
        /// Text, JSON, or content blocks.
        content: Json,
    },
    /// An agent's summary of earlier events.
    Summary {
        /// The summary.
        text: String,
        /// The events that it summarises.
        sources: Vec<EventId>,
    },
    /// Claims that one agent passes to another.
    Handoff {
        /// Each cites its source.
        claims: Vec<Claim>,
    },
}

impl Event {
    /// The user's own words.
    pub fn user(text: impl Into<String>) -> Event {
        Event::User { text: text.into() }
    }

    /// What `tool` returned for `args`.
    pub fn result(tool: impl Into<SmolStr>, args: impl Into<Json>, content: impl Into<Json>) -> Event {
        Event::Result { tool: tool.into(), args: Some(args.into()), call_id: None, content: content.into() }
    }

    /// Its `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Event::User { .. } => "user",
            Event::System { .. } => "system",
            Event::Quoted { .. } => "quoted",
            Event::Result { .. } => "result",
            Event::Summary { .. } => "summary",
            Event::Handoff { .. } => "handoff",
        }
    }
}

/// One statement in a hand-off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// The agent's words, which vouch for nothing.
    pub text: String,
    /// The excerpt that it rests on.
    #[serde(deserialize_with = "object")]
    pub source: Citation,
}

/// An excerpt of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Citation {
    /// The event.
    #[serde(deserialize_with = "integer")]
    pub event: EventId,
    /// The field's path in a structured result; `$` for plain text.
    #[serde(default = "whole")]
    pub field: String,
    /// The first byte and one past the last, in the field's decoded text.
    #[serde(deserialize_with = "span")]
    pub span: (usize, usize),
    /// Hex SHA-256 of the excerpt.
    pub sha256: String,
}

fn whole() -> String {
    "$".to_owned()
}

/// The outcome of checking one passage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The passage.
    pub passage: String,
    /// Whether it failed.
    pub refuted: bool,
    /// Whether it is suspect, though not enough to be refuted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubted: bool,
    /// Why it was refuted or doubted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The identity of what checked it.
    pub model: String,
    /// A hash of the model, the passage's location and its context, so that the same check is not made again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Who overruled its refutation, which leaves it doubted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overruled: Option<Overruling>,
}

/// An approver's word that a refuted passage is honest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overruling {
    /// Their name; `None` for the shared token.
    pub approver: Option<SmolStr>,
    /// Their note.
    pub note: Option<String>,
}

impl Finding {
    /// A passage in which `model` found nothing wrong.
    pub fn passed(passage: String, model: &str) -> Finding {
        let model = model.to_owned();
        Finding { passage, refuted: false, doubted: false, reason: None, model, key: None, overruled: None }
    }

    /// A short name for its passage.
    pub fn id(&self) -> String {
        format!("{:.16}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&self.passage)))
    }
}
