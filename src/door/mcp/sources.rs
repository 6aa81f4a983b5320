//! Picks out of a server's message what a model may read, in the shape that the gate takes in.

use crate::model::Json;
use crate::provenance::as_error;

/// The members that steer the protocol and are shown to nobody.
const BOOKKEEPING: [&str; 14] = [
    "_meta",
    "resultType",
    "progressToken",
    "requestId",
    "requestState",
    "nextCursor",
    "cacheScope",
    "elicitationId",
    "taskId",
    "status",
    "createdAt",
    "lastUpdatedAt",
    "protocolVersion",
    "supportedVersions",
];

/// A tool's result. What its `returns` clauses cannot speak of is put where they do not apply.
pub fn tool_result(result: Json) -> Json {
    let ambiguous = result.duplicate_key().is_some();
    let members = match result {
        Json::Object(members) if !ambiguous => members,
        other => return unvouched(other),
    };
    let (mut blocks, mut kept) = (Vec::new(), Vec::new());
    for (key, value) in members {
        match (key.as_str(), value) {
            ("content", Json::Array(content)) => blocks.extend(content.into_iter().map(block)),
            (_, Json::Null) | ("_meta" | "resultType", _) => {}
            ("isError", value) => kept.push((key, (value != Json::Bool(false)).into())),
            ("structuredContent", value) => kept.push((key, value)),
            (_, value) => {
                blocks.extend(Some(Json::Object([(key, value)].into())).filter(says_something).map(as_attachment))
            }
        }
    }
    kept.push(("content".into(), Json::Array(blocks.into())));
    Json::Object(kept.into())
}

/// Content that no `returns` clause vouches for.
pub fn unvouched(content: Json) -> Json {
    as_error(Json::Array([text(content)].into()))
}

/// The result of `resources/read` for `uri`.
pub fn resource(result: Json, uri: &str) -> Json {
    blocks_of(result, "contents", &|item| {
        let other = item.get("uri").filter(|given| given.as_str() != Some(uri)).cloned().map(as_attachment);
        let content = item.get("text").cloned().map(text);
        let blob = (content.is_none() || item.get("blob").is_some()).then(|| as_attachment(Json::Null));
        [other, content, blob].into_iter().flatten().collect()
    })
}

/// The result of `prompts/get`.
pub fn prompt(result: Json) -> Json {
    blocks_of(result, "messages", &|item| vec![block(item.get("content").unwrap_or(item).clone())])
}

/// Anything else, if it holds any text.
pub fn other(mut body: Json) -> Option<Json> {
    strip(&mut body);
    says_something(&body).then(|| Json::Array([text(body)].into()))
}

/// The blocks for each item of `list`, and one for the rest of `result`.
fn blocks_of(mut result: Json, list: &str, each: &dyn Fn(&Json) -> Vec<Json>) -> Json {
    let items = result.get(list).and_then(Json::as_array).filter(|_| result.duplicate_key().is_none());
    let Some(mut blocks) = items.map(|items| items.iter().flat_map(each).collect::<Vec<_>>()) else {
        return unvouched(result);
    };
    take(&mut result, list);
    strip(&mut result);
    blocks.extend(says_something(&result).then(|| text(result)));
    Json::Array(blocks.into())
}

/// Removes a member of an object.
pub fn take(json: &mut Json, key: &str) -> Option<Json> {
    let Json::Object(members) = json else { return None };
    let place = members.iter().position(|(name, _)| name == key)?;
    let mut others = std::mem::take(members).into_vec();
    let (_, taken) = others.remove(place);
    *members = others.into();
    Some(taken)
}

/// One content block, without the bytes of an image, a sound or a file.
fn block(mut block: Json) -> Json {
    take(&mut block, "_meta");
    take(&mut block, "annotations");
    if block.get("type") == Some(&"text".into())
        && block.get("text").is_some()
        && block.as_object().is_some_and(|members| members.len() == 2)
    {
        return block;
    }
    drop_media(&mut block);
    as_attachment(block)
}

fn text(content: Json) -> Json {
    Json::Object([("type".into(), "text".into()), ("text".into(), content)].into())
}

/// A block that the gate reads as an attachment: untrusted, with all the tool's labels.
fn as_attachment(content: Json) -> Json {
    Json::Object([("type".into(), "resource".into()), ("resource".into(), text(content))].into())
}

fn strip(body: &mut Json) {
    body.retain_members(|key| !BOOKKEEPING.contains(&key.as_str()));
    if let Json::Object(members) = body {
        members.iter_mut().filter(|(key, _)| key == "task").for_each(|(_, task)| strip(task));
    }
    drop_media(body);
}

fn drop_media(json: &mut Json) {
    let encoded = match json.get("type").and_then(Json::as_str) {
        Some("image" | "audio") => Some("data"),
        _ => json.get("uri").map(|_| "blob"),
    };
    if let Some(key) = encoded {
        take(json, key);
    }
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_media),
        Json::Object(members) => members.iter_mut().for_each(|(_, value)| drop_media(value)),
        _ => {}
    }
}

fn says_something(json: &Json) -> bool {
    match json {
        Json::String(text) => !text.is_empty(),
        Json::Array(items) => items.iter().any(says_something),
        // A key can carry text too. A short one with no spaces is taken for a protocol field, and does not count.
        Json::Object(members) => {
            members.iter().any(|(key, value)| key.len() > 40 || key.contains(' ') || says_something(value))
        }
        _ => false,
    }
}
