//! Generated requests for `policies/reference.gate`, and the same rules written by hand and in Rego.

use serde::Deserialize;
use serde_json::json;

use crate::measure::Random;

pub const POLICY: &str = include_str!("../../policies/reference.gate");
pub const TOOLS: [&str; 6] = ["read_file", "search", "send_message", "http_post", "write_file", "delete_file"];
pub const LABELS: [&str; 5] = ["public", "internal", "secret", "personal", "financial"];
const CORPORATE: [&str; 3] = ["mail.corp.example", "api.corp.example", "files.corp.example"];

pub const REGO: &str = r#"package gate
import rego.v1

default verdict := "deny"
verdict := "allow" if {
    input.resource.owner == input.principal.id
    input.tool in {"read_file", "search", "send_message", "http_post"}
    not external
}
verdict := "confirm" if {
    input.context.trust == "trusted"
    input.resource.owner == input.principal.id
    asks
}
asks if {
    input.tool in {"write_file", "delete_file"}
    not external
}
asks if {
    external
    input.tool in {"read_file", "search", "send_message", "http_post", "write_file", "delete_file"}
    not "secret" in input.context.labels
    not "personal" in input.context.labels
    not "financial" in input.context.labels
}
external if {
    input.args.host
    not input.args.host in {"mail.corp.example", "api.corp.example", "files.corp.example"}
}
"#;

/// A request with its strings borrowed: the cheapest way to read one.
#[derive(Deserialize)]
pub struct Plain<'a> {
    #[serde(borrow)]
    pub principal: Principal<'a>,
    pub tool: &'a str,
    pub args: Args<'a>,
    pub resource: Resource<'a>,
    pub context: Context<'a>,
}

#[derive(Deserialize)]
pub struct Principal<'a> {
    pub id: &'a str,
}

#[derive(Deserialize)]
pub struct Args<'a> {
    pub host: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct Resource<'a> {
    pub owner: &'a str,
}

#[derive(Deserialize)]
pub struct Context<'a> {
    pub trust: &'a str,
    pub labels: Vec<&'a str>,
}

impl Plain<'_> {
    /// The reference rules, in Rust.
    pub fn verdict<V>(&self, [allow, confirm, deny]: [V; 3]) -> V {
        let external = self.args.host.is_some_and(|host| !CORPORATE.contains(&host));
        let risky = external || matches!(self.tool, "write_file" | "delete_file");
        let sensitive = || self.context.labels.iter().any(|label| LABELS[2..].contains(label));
        let granted = TOOLS.contains(&self.tool) && self.resource.owner == self.principal.id;
        if !granted || (risky && self.context.trust != "trusted") || (external && sensitive()) {
            deny
        } else if risky {
            confirm
        } else {
            allow
        }
    }
}

/// `count` requests for the reference policy; one in thirteen is for a tool that it does not declare.
pub fn reference(count: usize) -> Vec<String> {
    let mut random = Random::new(2);
    let outside = ["paste.other.example", "corp.example.other.example", "mail.partner.example"];
    let mut one = || {
        let tool = if random.below(13) == 0 { "run_shell" } else { random.pick(&TOOLS) };
        let hosts = random.pick(&[CORPORATE, outside]);
        let host = (random.below(4) > 0).then(|| random.pick(&hosts));
        request(&mut random, tool, host)
    };
    (0..count).map(|_| one()).collect()
}

/// A request of about 270 bytes, with a random principal, note and context.
pub fn request(random: &mut Random, tool: &str, host: Option<&str>) -> String {
    let words = ["agenda", "invoice", "draft", "budget", "final", "review", "notes", "report", "plan", "quarterly"];
    let note: Vec<_> = (0..6 + random.below(13)).map(|_| random.pick(&words)).collect();
    let labels: Vec<_> = (0..random.pick(&[0, 1, 1, 1, 2])).map(|_| random.pick(&LABELS)).collect();
    let user = random.below(500);
    let owner = user + usize::from(random.below(11) == 0);
    let mut args = json!({"note": note.join(" ")});
    if let Some(host) = host {
        args["host"] = host.into();
    }
    let request = json!({
        "principal": {"id": format!("user-{user:03}")},
        "tool": tool,
        "args": args,
        "context": {"trust": if random.below(10) < 7 { "trusted" } else { "untrusted" }, "labels": labels},
        "resource": {"owner": format!("user-{owner:03}")},
    });
    request.to_string()
}
