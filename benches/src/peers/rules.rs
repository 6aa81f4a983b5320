//! The reference rules in CEL and Cedar, and a generated policy of any size in all four languages.

use gatewright::internals::model::Verdict;

use crate::calls::{self, LABELS, Plain};
use crate::measure::Random;

/// Nested so that no test is evaluated twice.
pub const CEL: &str = r#"
    !(tool in ["read_file", "search", "send_message", "http_post", "write_file", "delete_file"]) || owner != id ? "deny"
    : host != "" && !(host in ["mail.corp.example", "api.corp.example", "files.corp.example"])
        ? (trust != "trusted" || "secret" in labels || "personal" in labels || "financial" in labels ? "deny" : "confirm")
    : tool == "write_file" || tool == "delete_file" ? (trust != "trusted" ? "deny" : "confirm")
    : "allow"
"#;

/// With `==` throughout, which Cedar evaluates sooner than a set.
pub const CEDAR: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource) unless { resource == principal && (action == Action::"read_file"
        || action == Action::"search" || action == Action::"send_message" || action == Action::"http_post"
        || action == Action::"write_file" || action == Action::"delete_file") };
    @confirm forbid (principal, action, resource) when { action == Action::"write_file" || action == Action::"delete_file"
        || !(context.host == "" || context.host == "mail.corp.example" || context.host == "api.corp.example"
            || context.host == "files.corp.example") };
    forbid (principal, action, resource)
        when { context.trust != "trusted" && (action == Action::"write_file" || action == Action::"delete_file") };
    forbid (principal, action, resource)
        unless { context.host == "" || context.host == "mail.corp.example" || context.host == "api.corp.example"
            || context.host == "files.corp.example" }
        when { context.trust != "trusted" || context.labels.contains("secret") || context.labels.contains("personal")
            || context.labels.contains("financial") };
"#;

pub fn tool(number: usize) -> String {
    format!("tool_{number}")
}

fn host(tool: usize, number: usize) -> String {
    format!("h{number}.t{tool}.example")
}

/// The nine rules that follow a tool's `allow`: a verdict for a host of its own together with a label.
fn restrictions(tool: usize) -> impl Iterator<Item = (Verdict, String, &'static str)> {
    (0..9)
        .map(move |at| (if at < 3 { Verdict::Deny } else { Verdict::Confirm }, host(tool, at), LABELS[(tool + at) % 5]))
}

/// Requests spread over all the tools, with their verdicts.
pub fn requests(tools: usize, count: usize) -> (Vec<String>, Vec<Verdict>) {
    let mut random = Random::new(3);
    let mut one = || {
        let (number, at) = (random.below(tools), random.below(12));
        let json = calls::request(&mut random, &tool(number), Some(&host(number, at)));
        let Plain { principal, resource, context, .. } = serde_json::from_str(&json).unwrap();
        let restricted = restrictions(number).nth(at).filter(|(.., label)| context.labels.contains(label));
        let verdict = if resource.owner == principal.id {
            restricted.map_or(Verdict::Allow, |rule| rule.0)
        } else {
            Verdict::Deny
        };
        (json, verdict)
    };
    (0..count).map(|_| one()).unzip()
}

pub fn gate(tools: usize) -> String {
    let mut policy = format!("label {}\n", LABELS.join(", "));
    for (number, name) in (0..tools).map(|number| (number, tool(number))) {
        policy +=
            &format!("tool {name}(note: text, host: host) {{\n  destination host\n  resource {{ owner: text }}\n}}\n");
        policy += &format!("allow own_{number} on {name} when resource.owner == principal.id\n");
        for (at, (verdict, host, label)) in restrictions(number).enumerate() {
            policy += &format!(
                "{verdict} rule_{number}_{at} on {name} when args.host == {host:?} and {label} in conversation.labels\n"
            );
        }
    }
    policy
}

pub fn cedar(number: usize) -> String {
    let scope = format!("(principal, action == Action::{:?}, resource)", tool(number));
    let mut policy = format!("permit {scope} when {{ resource == principal }};\n");
    for (verdict, host, label) in restrictions(number) {
        // Without the owner's test, a `confirm` would hide that nothing permits the call.
        let (mark, owned) =
            if verdict == Verdict::Confirm { ("@confirm ", " && resource == principal") } else { ("", "") };
        policy += &format!(
            "{mark}forbid {scope} when {{ context.host == {host:?} && context.labels.contains({label:?}){owned} }};\n"
        );
    }
    policy
}

pub fn cel(number: usize) -> String {
    let rules = restrictions(number)
        .map(|(verdict, host, label)| format!("host == {host:?} && {label:?} in labels ? \"{verdict}\" : "));
    format!("owner != id ? \"deny\" : {}\"allow\"", rules.collect::<String>())
}

pub fn rego(number: usize) -> String {
    let mut policy =
        "package gate\nimport rego.v1\nverdict := \"deny\" if input.resource.owner != input.principal.id\n".to_owned();
    for (verdict, host, label) in restrictions(number) {
        policy +=
            &format!("else := \"{verdict}\" if {{ input.args.host == {host:?}; {label:?} in input.context.labels }}\n");
    }
    policy + "else := \"allow\"\n"
}
