//! Reads an [`Event`] in one pass. For a tagged enum serde first buffers the whole object, which takes a large result
//! more memory than its parsed form does.

use serde::{Deserialize, Deserializer};
use smol_str::SmolStr;

use super::call::{name, optional_name};
use super::event::Claim;
use super::strict::{integers, objects};
use super::{Event, EventId, Json};

/// The fields of every kind of event. Each is `Some` if it was given, even as `null`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an event with a \"type\"")]
pub(super) struct EventFields {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(default, deserialize_with = "given")]
    text: Option<String>,
    #[serde(default, deserialize_with = "given")]
    tool: Option<Name>,
    #[serde(default, deserialize_with = "given")]
    args: Option<Option<Json>>,
    #[serde(default, deserialize_with = "given")]
    call_id: Option<OptionalName>,
    #[serde(default, deserialize_with = "given")]
    content: Option<Json>,
    #[serde(default, deserialize_with = "given")]
    sources: Option<Sources>,
    #[serde(default, deserialize_with = "given")]
    claims: Option<Claims>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
enum Kind {
    User,
    System,
    Quoted,
    Result,
    Summary,
    Handoff,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Name(#[serde(deserialize_with = "name")] SmolStr);

/// A name, or `null`.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct OptionalName(#[serde(deserialize_with = "optional_name")] pub Option<SmolStr>);

#[derive(Deserialize)]
#[serde(transparent)]
struct Sources(#[serde(deserialize_with = "integers")] Vec<EventId>);

#[derive(Deserialize)]
#[serde(transparent)]
struct Claims(#[serde(deserialize_with = "objects")] Vec<Claim>);

fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

impl TryFrom<EventFields> for Event {
    type Error = String;

    fn try_from(mut fields: EventFields) -> Result<Event, String> {
        fn take<T>(field: &mut Option<T>, name: &str) -> Result<T, String> {
            field.take().ok_or_else(|| format!("missing field `{name}`"))
        }
        let event = match fields.kind {
            Kind::User => Event::User { text: take(&mut fields.text, "text")? },
            Kind::System => Event::System { text: take(&mut fields.text, "text")? },
            Kind::Quoted => Event::Quoted { text: take(&mut fields.text, "text")? },
            Kind::Result => Event::Result {
                tool: take(&mut fields.tool, "tool")?.0,
                args: fields.args.take().flatten(),
                call_id: fields.call_id.take().and_then(|id| id.0),
                content: take(&mut fields.content, "content")?,
            },
            Kind::Summary => Event::Summary {
                text: take(&mut fields.text, "text")?,
                sources: take(&mut fields.sources, "sources")?.0,
            },
            Kind::Handoff => Event::Handoff { claims: take(&mut fields.claims, "claims")?.0 },
        };
        let EventFields { kind: _, text, tool, args, call_id, content, sources, claims } = fields;
        let left = [
            text.map(|_| "text"),
            tool.map(|_| "tool"),
            args.map(|_| "args"),
            call_id.map(|_| "call_id"),
            content.map(|_| "content"),
            sources.map(|_| "sources"),
            claims.map(|_| "claims"),
        ];
        match left.into_iter().flatten().next() {
            Some(name) => Err(format!("unknown field `{name}` in an event of the type `{}`", event.kind())),
            None => Ok(event),
        }
    }
}
