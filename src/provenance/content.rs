//! Unwraps the content blocks that model APIs and MCP put around a tool's result.

use crate::model::Json;

const TEXT_BLOCKS: [&str; 3] = ["text", "input_text", "output_text"];
const OPAQUE_BLOCKS: [&str; 9] =
    ["image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file", "document"];
const RESOURCE_BLOCKS: [&str; 2] = ["resource", "resource_link"];

/// What a result holds, without its wrapping.
#[derive(Debug, Default)]
pub struct Content<'j> {
    /// Each text or JSON value that the policy's `returns` clauses speak of.
    pub parts: Vec<&'j Json>,
    /// What those clauses do not cover: an error message, or the details of an attached resource.
    pub extras: Vec<&'j Json>,
    /// Whether there is an image, a sound or a file, which could say anything.
    pub opaque: bool,
}

impl<'j> Content<'j> {
    /// Reads a string, a JSON value, a list of content blocks, or an MCP tool result.
    pub fn of(json: &'j Json) -> Content<'j> {
        let mut content = Content::default();
        let envelope = |(key, _): &(_, Json)| {
            ["content", "structuredContent", "isError", "_meta", "meta", "resultType"]
                .contains(&AsRef::<str>::as_ref(key))
        };
        match (json, json.get("content")) {
            (Json::Array(blocks), _) if is_blocks(json) => blocks.iter().for_each(|block| content.block(block)),
            (Json::Object(fields), Some(list @ Json::Array(blocks)))
                if fields.iter().all(envelope)
                    && (blocks.is_empty() || is_blocks(list))
                    && json.duplicate_key().is_none() =>
            {
                blocks.iter().for_each(|block| content.block(block));
                content.parts.extend(json.get("structuredContent"));
                if json.get("isError") == Some(&Json::Bool(true)) {
                    content.extras.append(&mut content.parts);
                }
            }
            _ if is_block(json) && !TEXT_BLOCKS.contains(&kind(json)) => content.block(json),
            _ => content.parts.push(json),
        }
        content
    }

    fn block(&mut self, block: &'j Json) {
        if TEXT_BLOCKS.contains(&kind(block)) {
            self.parts.extend(block.get("text"));
            return;
        }
        self.opaque = true;
        let resource = block.get("resource").unwrap_or(block);
        self.extras.extend(["uri", "name", "title", "description", "text"].iter().filter_map(|key| resource.get(key)));
    }
}

/// Marks `content` as a tool's error message, which no `returns` clause vouches for.
pub fn as_error(content: Json) -> Json {
    let text =
        |text| Json::Array([Json::Object([("type".into(), "text".into()), ("text".into(), text)].into())].into());
    let blocks = if is_blocks(&content) { content } else { text(content) };
    Json::Object([("content".into(), blocks), ("isError".into(), true.into())].into())
}

/// Whether `json` is a list of content blocks, rather than data.
fn is_blocks(json: &Json) -> bool {
    json.as_array().is_some_and(|blocks| !blocks.is_empty() && blocks.iter().all(is_block))
}

/// A `type` alone does not make a block: a folder listing has `"type": "file"` too.
fn is_block(json: &Json) -> bool {
    let (kind, has) = (kind(json), |key: &str| json.get(key).is_some());
    if TEXT_BLOCKS.contains(&kind) {
        let known = |key: &str| {
            ["type", "text", "annotations", "_meta", "meta", "cache_control", "citations", "id"].contains(&key)
        };
        return has("text") && json.as_object().unwrap_or_default().iter().all(|(key, _)| known(key));
    }
    if RESOURCE_BLOCKS.contains(&kind) {
        return has("resource") || has("uri");
    }
    OPAQUE_BLOCKS.contains(&kind) && ["data", "source", "base64", "image_url", "file_data", kind].into_iter().any(has)
}

fn kind(json: &Json) -> &str {
    json.get("type").and_then(Json::as_str).unwrap_or_default()
}
