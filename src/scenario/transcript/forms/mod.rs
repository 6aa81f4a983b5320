//! One file for each form of transcript. Each reads the blocks that it knows, and gives `None` for any other.
//!
//! A block is offered to every form, because frameworks pass their providers' blocks through.

mod anthropic;
mod bedrock;
pub mod chat;
pub mod claude_code;
mod gemini;
pub mod langchain;
mod opentelemetry;
pub mod responses;
mod vercel;

use super::part::{Part, kind};
use crate::model::Json;

const FORMS: [fn(&Json) -> Option<Part>; 8] = [
    chat::part,
    anthropic::part,
    responses::item,
    vercel::part,
    langchain::part,
    opentelemetry::part,
    gemini::part,
    bedrock::part,
];

/// Reads every block, and fails on an unknown one: skipping it could hide a call or something that the agent read.
pub fn parts(blocks: &[Json]) -> Result<Vec<Part>, String> {
    blocks.iter().map(|block| part(block).ok_or_else(|| format!("{} is not understood", describe(block)))).collect()
}

fn part(block: &Json) -> Option<Part> {
    FORMS.iter().find_map(|read| read(block))
}

/// A block's name in an error message.
pub fn describe(block: &Json) -> String {
    match (kind(block), block.as_object()) {
        ("", Some(members)) => {
            let keys = members.iter().take(8).map(|(key, _)| format!("`{key}`")).collect::<Vec<_>>();
            format!("a block with the keys [{}]", keys.join(", "))
        }
        ("", None) => "a block that is no object".into(),
        (kind, _) => format!("this block of type `{kind}`"),
    }
}
