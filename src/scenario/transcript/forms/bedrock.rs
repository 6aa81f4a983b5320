//! Amazon Bedrock's Converse, where a block's one key says what it is. Its text block is the same as Gemini's.

use crate::model::Json;
use crate::scenario::transcript::part::{Part, content_blocks, field, items};

pub fn part(block: &Json) -> Option<Part> {
    let (key, body) = block.as_object()?.iter().find(|(_, body)| *body != Json::Null)?;
    Some(match key.as_str() {
        "toolUse" => Part::call(body.get("toolUseId"), body)?,
        "toolResult" => {
            let content = content_blocks(items(body.get("content")?), |block| field(block, &["json", "text"]));
            Part::result(body.get("toolUseId"), body, Some(&content))
        }
        "guardContent" => match body.get("text") {
            // A qualifier can mark the text as a retrieved source.
            Some(text)
                if !field(text, &["qualifiers"])
                    .map(items)
                    .unwrap_or_default()
                    .contains(&"grounding_source".into()) =>
            {
                Part::Text(text.get("text")?.as_str()?.into())
            }
            _ => Part::untrusted(body),
        },
        "image" | "document" | "video" | "audio" | "searchResult" => Part::untrusted(body),
        "cachePoint" | "reasoningContent" | "citationsContent" | "toolAddition" | "toolRemoval" => Part::Ignored,
        _ => return None,
    })
}
