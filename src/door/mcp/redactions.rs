//! Takes out of a server's message what the gate's checks took out of the content that was recorded for it.

use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;

use crate::model::Json;

#[derive(Default)]
pub struct Redactions {
    /// What is left of each string that lost a passage.
    strings: HashMap<SmolStr, SmolStr>,
    /// The keys that held such a passage. Their members go whole.
    keys: HashSet<SmolStr>,
}

impl Redactions {
    pub fn is_empty(&self) -> bool {
        self.strings.is_empty() && self.keys.is_empty()
    }

    /// `cleaned` has the shape and order of `content`, less some members.
    pub fn note(&mut self, content: &Json, cleaned: &Json) {
        match (content, cleaned) {
            (Json::String(was), Json::String(now)) if was != now => drop(self.strings.insert(was.clone(), now.clone())),
            (Json::Array(was), Json::Array(now)) => was.iter().zip(now).for_each(|(was, now)| self.note(was, now)),
            (Json::Object(was), Json::Object(now)) => {
                let mut kept = now.iter().peekable();
                for (key, was) in was {
                    match kept.next_if(|(name, _)| name == key) {
                        Some((_, now)) => self.note(was, now),
                        None => drop(self.keys.insert(key.clone())),
                    }
                }
            }
            _ => {}
        }
    }

    pub fn apply(&self, json: &mut Json) {
        json.retain_members(|key| !self.keys.contains(key));
        match json {
            Json::String(text) => *text = self.strings.get(text).unwrap_or(text).clone(),
            Json::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Json::Object(members) => {
                // Leave a content block's `type` alone, even if the same word was redacted elsewhere.
                let said = members.iter_mut().filter(|(key, value)| !(key == "type" && is_kind(value)));
                said.for_each(|(_, value)| self.apply(value));
            }
            _ => {}
        }
    }
}

fn is_kind(value: &Json) -> bool {
    matches!(value.as_str(), Some("text" | "image" | "audio" | "resource" | "resource_link"))
}
