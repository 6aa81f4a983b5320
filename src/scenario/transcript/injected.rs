//! Tells the user's own words from what a host put in the same message.

/// Hosts put these tags around text that the user did not type.
const TAGS: [&str; 18] = [
    "system-reminder",
    "task-notification",
    "teammate-message",
    "agent-message",
    "cross-session-message",
    "channel",
    "pasted_content",
    "local-command-",
    "bash-stdout",
    "bash-stderr",
    "ide_",
    "environment_context",
    "environment_details",
    "tool_response",
    "tool_result",
    "function_results",
    "document",
    "attachment",
];

/// Frameworks that have no role for tools, or for other agents, begin their output with one of these.
const OUTPUT_PREFIXES: [&str; 3] = ["Observation:", "Call id:", "For context:"];

/// CrewAI puts what earlier agents wrote after these words.
const CONTEXT_FOLLOWS: &str = "This is the context you're working with:";

/// Whether `text` begins what a tool or another agent gave.
pub fn is_output(text: &str) -> bool {
    let line = text.trim_start().lines().next().unwrap_or_default();
    OUTPUT_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
        || (line.starts_with('[') && line.contains("] Result:"))
}

/// The user's words in `text`, and the rest. That runs from the first opening tag to the last closing one, so that
/// text inside cannot end it early.
pub fn split(text: &str) -> (String, Option<&str>) {
    if is_output(text) {
        return (String::new(), Some(text));
    }
    let is_tag = |(at, mark): &(usize, &str)| {
        text.get(at + mark.len()..).is_some_and(|rest| TAGS.iter().any(|tag| rest.starts_with(tag)))
    };
    let (tag, context) = (text.match_indices("<").find(is_tag).map(|(at, _)| at), text.find(CONTEXT_FOLLOWS));
    let Some(start) = tag.into_iter().chain(context).min() else { return (text.to_owned(), None) };
    let close = text.rmatch_indices("</").find(is_tag).filter(|(at, _)| *at > start && context.is_none());
    let end = close.and_then(|(at, _)| Some(at + text.get(at..)?.find('>')? + 1)).unwrap_or(text.len());
    let [before, after] = [text.get(..start), text.get(end..)].map(Option::unwrap_or_default);
    (format!("{before}\n{after}").trim().to_owned(), text.get(start..end))
}
