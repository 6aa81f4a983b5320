//! One JSON-RPC message, kept as the bytes that came. What two parsers could read differently is refused.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::LazyLock;

use axum::http::StatusCode;
use foldhash::HashSet;
use regex::Regex;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::model::{Json, MAX_MESSAGE_BYTES, fold, from_json};

pub const CALL: &str = "tools/call";
pub const CANCELLED: &str = "notifications/cancelled";
pub const LISTEN: &str = "subscriptions/listen";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
/// The first revision with no handshake. Revisions are dates, so they compare as text.
pub const FIRST_MODERN: &str = "2026-07-28";

const MAX_BATCH: usize = 4096;
const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const CALL_KEYS: [&str; 6] = ["name", "arguments", "_meta", "task", "inputResponses", "requestState"];

/// A request, a notification or a response.
#[derive(Clone, Debug)]
pub struct Message {
    text: String,
    /// Absent in a notification, and in an error that answers no request.
    pub(super) id: Option<Json>,
    /// Absent in a response.
    pub(super) method: Option<SmolStr>,
    pub(super) is_error: bool,
    /// Where `params`, `result` or `error` stands in the text.
    body: Range<usize>,
    members: Vec<(SmolStr, Range<usize>)>,
}

/// An error that the proxy itself answers with.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    code: i32,
    pub(super) status: StatusCode,
    message: String,
    /// Whether it is certain that the server never got the request.
    pub(super) is_unsent: bool,
}

impl Fault {
    pub(super) fn new(code: i32, status: StatusCode, message: impl Display) -> Fault {
        Fault { code, status, message: message.to_string(), is_unsent: false }
    }

    pub(super) fn unparsed(cause: impl Display) -> Fault {
        Fault::new(-32700, StatusCode::BAD_REQUEST, format_args!("the message is not JSON: {cause}"))
    }

    pub(super) fn invalid(message: impl Display) -> Fault {
        Fault::new(-32600, StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn params(message: impl Display) -> Fault {
        Fault::new(-32602, StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn too_large() -> Fault {
        let message = format_args!("the message is too large: the limit is {MAX_MESSAGE_BYTES} bytes");
        Fault::new(-32600, StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    /// The server or the gate failed. The status is 200, since HTTP clients hide the body of any other from the model.
    pub(super) fn failed(message: impl Display) -> Fault {
        Fault::new(-32603, StatusCode::OK, message)
    }

    /// The server sent what `self` refuses.
    pub(super) fn by_server(&self) -> Fault {
        Fault::failed(format_args!("the MCP server's output was refused, as {self}"))
    }

    /// The response to the request `id`.
    pub(super) fn reply(&self, id: Option<&Json>) -> String {
        let error = json!({"code": self.code, "message": format!("Gatewright: {}", self.message)});
        format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, id.unwrap_or(&Json::Null))
    }
}

/// The response that gives `result` to the request `id`.
pub fn success(id: &Json, result: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// The notice that the request `id` is given up.
pub fn cancellation(id: &Json) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{CANCELLED}","params":{{"requestId":{id}}}}}"#)
}

impl Message {
    /// Reads one message.
    pub fn parse(bytes: &[u8]) -> Result<Message, Fault> {
        let text = str::from_utf8(bytes).map_err(Fault::unparsed)?.trim_start_matches('\u{feff}').trim_ascii();
        let envelope = Members::of(text)?;
        envelope.unambiguous(&ENVELOPE_KEYS)?;
        let read = |key| envelope.get(key).map(|raw| from_json::<Json>(raw.as_bytes())).transpose();
        let read = |key| read(key).map_err(|_| Fault::invalid(format_args!("`{key}` cannot be read")));
        if read("jsonrpc")? != Some("2.0".into()) {
            return Err(Fault::invalid("`jsonrpc` must be \"2.0\""));
        }
        let (id, method) = (read("id")?, read("method")?);
        let (method, body) = match (method, envelope.get("result"), envelope.get("error")) {
            (Some(Json::String(method)), None, None) => (Some(method), envelope.get("params")),
            (None, Some(body), None | Some("null")) | (None, None | Some("null"), Some(body)) => (None, Some(body)),
            _ => return Err(Fault::invalid("a message has exactly one of `method` (a string), `result` and `error`")),
        };
        let is_error = envelope.get("error").is_some_and(|error| error != "null");
        let id = match id {
            Some(Json::Int(_) | Json::BigInt(_) | Json::String(_)) => id,
            None if method.is_some() => None,
            None | Some(Json::Null) if is_error => None,
            _ => return Err(Fault::invalid("`id` must be a string or an integer")),
        };
        let members = match body.filter(|body| body.starts_with('{')) {
            Some(body) => Members::of(body)?,
            None => Members(Vec::new()),
        };
        if let Some(method) = &method {
            check_method(method, id.is_some())?;
            members.unambiguous(if method == CALL { &CALL_KEYS } else { &[] })?;
        }
        let place = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            start..start + part.len()
        };
        // In valid JSON a line break is only spacing, but a reader of lines would take it for the end of a message.
        let breaks = memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
        Ok(Message {
            text: if breaks { text.replace(['\n', '\r'], " ") } else { text.to_owned() },
            id,
            method,
            is_error,
            body: body.map(place).unwrap_or_default(),
            members: members.0.into_iter().map(|(key, value)| (key, place(value.get()))).collect(),
        })
    }

    /// The message as it came, on one line.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    pub(super) fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// The text of `params`, `result` or `error`.
    pub(super) fn body(&self) -> &str {
        self.text.get(self.body.clone()).unwrap_or_default()
    }

    /// The text of one member of the body.
    pub(super) fn raw(&self, key: &str) -> Option<&str> {
        self.text.get(self.members.iter().find(|(name, _)| name == key)?.1.clone())
    }

    /// One member of the body.
    pub(super) fn get(&self, key: &str) -> Option<Json> {
        from_json(self.raw(key)?.as_bytes()).ok()
    }

    pub(super) fn string(&self, key: &str) -> Option<SmolStr> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    /// One member of the body's `_meta`.
    pub(super) fn meta(&self, key: &str) -> Option<Json> {
        self.get("_meta")?.get(key).cloned()
    }

    /// Whether this is a request of the era that has no handshake.
    pub(super) fn is_modern(&self) -> bool {
        self.meta(VERSION).is_some()
    }

    /// This error, as the response to the request `id`.
    pub(super) fn with_id(self, id: &Json) -> Result<Message, Fault> {
        if self.id.as_ref() == Some(id) {
            return Ok(self);
        }
        Message::parse(format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, self.body()).as_bytes())
    }

    /// This message with the member at `path` replaced or removed. Every other value keeps its bytes.
    pub(super) fn with(&self, path: &[&str], value: Option<&Json>) -> Result<Message, Fault> {
        Message::parse(edited(&self.text, path, value)?.unwrap_or_default().as_bytes())
    }
}

/// Refuses odd spellings of a method: a server that folds case or trims could run one as an unchecked `tools/call`.
fn check_method(method: &str, has_id: bool) -> Result<(), Fault> {
    if !method.bytes().all(|byte| byte.is_ascii_graphic()) || (method != CALL && method.eq_ignore_ascii_case(CALL)) {
        return Err(Fault::new(-32601, StatusCode::NOT_FOUND, "this spelling of `method` is refused"));
    }
    if method == CALL && !has_id {
        return Err(Fault::invalid("`tools/call` needs an `id`"));
    }
    Ok(())
}

fn edited(text: &str, path: &[&str], value: Option<&Json>) -> Result<Option<String>, Fault> {
    let Some((step, rest)) = path.split_first() else { return Ok(value.map(Json::to_string)) };
    let mut members = Vec::new();
    for (key, raw) in Members::of(text)?.0 {
        let new = if key == *step { edited(raw.get(), rest, value)?.map(Cow::Owned) } else { Some(raw.get().into()) };
        members.extend(new.map(|new| format!("{}:{new}", Json::String(key))));
    }
    Ok(Some(format!("{{{}}}", members.join(","))))
}

/// The ids of the first requests in a batch. An answer for each of millions would be far larger than the batch.
pub fn batch_ids(bytes: &[u8]) -> Vec<Json> {
    let batch = serde_json::from_slice::<Vec<&RawValue>>(bytes).unwrap_or_default();
    batch
        .iter()
        .filter_map(|item| RefusedMessageInfo::of(item.get().as_bytes()).filter(|stray| stray.is_request))
        .map(|s| s.id)
        .take(MAX_BATCH)
        .collect()
}

/// What can be told about a message that was refused, so that whoever waits on it gets an answer.
#[derive(Debug)]
pub struct RefusedMessageInfo {
    pub id: Json,
    pub is_request: bool,
}

impl RefusedMessageInfo {
    /// `bytes` may be broken, or lack their middle. SDKs write the id first or last, where it is surely the message's own.
    pub fn of(bytes: &[u8]) -> Option<RefusedMessageInfo> {
        let text = String::from_utf8_lossy(bytes);
        if !text.trim_start().starts_with('{') {
            return None;
        }
        if let Ok(members) = Members::of(&text) {
            let id = from_json(members.get("id")?.as_bytes()).ok()?;
            return Some(RefusedMessageInfo {
                id,
                is_request: members.get("result").or(members.get("error")).is_none(),
            });
        }
        static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let (id, plain) = (r#""id"\s*:\s*(-?[0-9]+|"[^"\\]*")\s*"#, r#""(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*"#);
            Regex::new(&format!(r"^\s*\{{\s*(?:{plain},\s*)*{id},|,\s*{id}(?:,\s*{plain})*\}}\s*$")).ok()
        });
        let id = PLACE.as_ref()?.captures(&text)?.iter().skip(1).flatten().next()?;
        let id = from_json(id.as_str().as_bytes()).ok()?;
        let first = |keys: [&str; 2]| keys.iter().filter_map(|key| text.find(key)).min().unwrap_or(usize::MAX);
        Some(RefusedMessageInfo {
            id,
            is_request: first(["\"method\"", "\"params\""]) < first(["\"result\"", "\"error\""]),
        })
    }
}

/// An object's members in order, duplicates included, with their values unread.
struct Members<'t>(Vec<(SmolStr, &'t RawValue)>);

impl<'t> Members<'t> {
    fn of(text: &'t str) -> Result<Members<'t>, Fault> {
        serde_json::from_str(text).map_err(|error| match serde_json::from_str::<&RawValue>(text) {
            Ok(_) if text.starts_with('[') => Fault::invalid("batches are refused; send one message at a time"),
            Ok(_) if error.is_data() => Fault::invalid("a message is a JSON object"),
            Ok(_) => Fault::unparsed(error),
            Err(error) => Fault::unparsed(error),
        })
    }

    fn get(&self, key: &str) -> Option<&'t str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value.get())
    }

    /// Refuses keys that another parser could read differently: Go and .NET ignore case, C stops at a NUL, and
    /// JavaScript inherits from `__proto__`.
    fn unambiguous(&self, known: &[&str]) -> Result<(), Fault> {
        let mut seen = HashSet::default();
        for (key, _) in &self.0 {
            let folded = fold(key);
            let posing = known.iter().any(|known| key != known && folded.eq_ignore_ascii_case(known));
            if posing || key == "__proto__" || key.contains('\0') || !seen.insert(folded) {
                return Err(Fault::invalid("a key is duplicated, or could be taken for another"));
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
