//! The entries of a Claude Code session file, each of which wraps one of Anthropic's messages or is bookkeeping.

use crate::model::Json;
use crate::scenario::transcript::message::with_role;
use crate::scenario::transcript::part::{Part, Role, field, is_set, kind};

/// Flags on a `user` entry that the user did not type: a skill's text, a summary, a sub-agent's instructions.
const NOT_TYPED: [&str; 3] = ["isMeta", "isCompactSummary", "isSidechain"];

/// `None` if `entry` is not Claude Code's.
pub fn entry(entry: &Json) -> Option<Result<(Role, Vec<Part>), String>> {
    let in_session = field(entry, &["sessionId", "session_id"]).is_some() && entry.get("role").is_none();
    Some(match (kind(entry), field(entry, &["message"])) {
        (role @ ("user" | "assistant"), Some(message)) => with_role(role, message).map(|(role, parts)| {
            let typed = !NOT_TYPED.iter().any(|flag| is_set(entry, flag))
                && field(entry, &["toolUseResult", "parent_tool_use_id"]).is_none();
            (if role == Role::User && !typed { Role::Machine } else { role }, parts)
        }),
        ("attachment", _) if in_session => Ok((Role::Machine, vec![Part::untrusted(entry.get("attachment")?)])),
        // Ignore unknown entries with no `message` or `attachment`: the model never sees them, and new kinds appear.
        (kind, None) if (in_session && !kind.is_empty()) || kind == "summary" || kind.starts_with("file-history-") => {
            Ok((Role::Machine, Vec::new()))
        }
        _ => return None,
    })
}
