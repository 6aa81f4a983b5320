//! The HTTP headers that repeat parts of a modern request. The body is what is decided on, so they must agree with it.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smol_str::SmolStr;

use super::Recent;
use super::message::{CALL, Fault, Message, VERSION};
use crate::model::Json;
use crate::value::Decimal;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const PARAM: &str = "mcp-param-";
const WRAPPER: (&str, &str) = ("=?base64?", "?=");

/// A header, and the path of the argument that it repeats.
type Mirror = (HeaderName, Vec<SmolStr>);

/// The arguments that each listed tool marks with `x-mcp-header`.
#[derive(Default)]
pub struct HeaderParams(Recent<SmolStr, Arc<[Mirror]>>);

impl HeaderParams {
    /// Takes in the result of `tools/list`.
    pub fn learn(&self, result: &Message) {
        for tool in result.get("tools").unwrap_or_default().as_array().unwrap_or_default() {
            let (Some(Json::String(name)), Some(schema)) = (tool.get("name"), tool.get("inputSchema")) else {
                continue;
            };
            let mut mirrors = Vec::new();
            find(schema, &mut Vec::new(), &mut mirrors);
            self.0.put(name.clone(), mirrors.into());
        }
    }

    /// The headers that `message` calls for.
    pub fn headers(&self, message: &Message) -> HeaderMap {
        let values = if message.is_modern() { self.repeated(message) } else { Vec::new() };
        values.into_iter().filter_map(|(name, value)| Some((name, encode(&text(&value?)?)?))).collect()
    }

    /// Checks a client's headers against its message, and gives those that go on to the server.
    pub fn check(&self, given: &HeaderMap, message: &Message) -> Result<HeaderMap, Fault> {
        let modern = message.is_modern() && message.id.is_some();
        for (name, value) in self.repeated(message) {
            let (mut values, expected) = (given.get_all(&name).iter(), value.as_ref().and_then(text));
            let agrees = match (values.next(), expected, values.next()) {
                (None, expected, _) => expected.is_none() || !modern,
                (Some(given), Some(expected), None) => decode(given).is_some_and(|given| {
                    let number = |text: &str| text.parse::<Decimal>().ok();
                    let numeric = matches!(value, Some(Json::Int(_) | Json::Float(_)));
                    given == expected || (numeric && number(&given).is_some_and(|n| Some(n) == number(&expected)))
                }),
                _ => false,
            };
            if !agrees {
                let message = format_args!("the `{name}` header is missing, or does not match the body");
                return Err(Fault::new(-32020, StatusCode::BAD_REQUEST, message));
            }
        }
        let passes =
            |name: &HeaderName| [PROTOCOL_VERSION, METHOD, NAME].contains(name) || name.as_str().starts_with(PARAM);
        Ok(given.iter().filter(|(name, _)| passes(name)).map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// Each header that repeats a part of `message`, and that part if it is there.
    fn repeated(&self, message: &Message) -> Vec<(HeaderName, Option<Json>)> {
        let Some(method) = &message.method else { return Vec::new() };
        let mut repeated = vec![(METHOD, Some(Json::String(method.clone())))];
        repeated.extend(message.meta(VERSION).map(|version| (PROTOCOL_VERSION, Some(version))));
        match method.as_str() {
            CALL | "prompts/get" => repeated.push((NAME, message.get("name"))),
            "resources/read" => repeated.push((NAME, message.get("uri"))),
            "tasks/get" | "tasks/update" | "tasks/cancel" => repeated.push((NAME, message.get("taskId"))),
            _ => {}
        }
        let mirrors = message.string("name").filter(|_| method == CALL).and_then(|tool| self.0.get(&tool));
        if let Some(mirrors) = mirrors.filter(|mirrors| !mirrors.is_empty()) {
            let args = message.get("arguments").unwrap_or_default();
            let at = |path: &[SmolStr]| path.iter().try_fold(&args, |json, step| json.get(step)).cloned();
            repeated.extend(mirrors.iter().map(|(name, path)| (name.clone(), at(path))));
        }
        repeated
    }
}

fn find(schema: &Json, path: &mut Vec<SmolStr>, found: &mut Vec<Mirror>) {
    let name = schema.get("x-mcp-header").and_then(Json::as_str);
    found.extend(
        name.and_then(|name| HeaderName::try_from([PARAM, name].concat()).ok()).map(|name| (name, path.clone())),
    );
    for (key, inner) in schema.get("properties").and_then(Json::as_object).unwrap_or_default() {
        path.push(key.clone());
        find(inner, path, found);
        path.pop();
    }
}

fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.to_string()),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
        scalar => Some(scalar.to_string()),
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix(WRAPPER.0)?.strip_suffix(WRAPPER.1)
}

fn encode(text: &str) -> Option<HeaderValue> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && wrapped(text).is_none() {
        return HeaderValue::from_str(text).ok();
    }
    HeaderValue::try_from([WRAPPER.0, &BASE64_STANDARD.encode(text), WRAPPER.1].concat()).ok()
}

fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    wrapped(text).map_or(Some(text.to_owned()), |inner| String::from_utf8(BASE64_STANDARD.decode(inner).ok()?).ok())
}
