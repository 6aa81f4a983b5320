//! Keeps the tools that can never run out of the client's list, so that the model does not try them.

use super::Proxy;
use super::message::{Fault, Message};
use crate::door::GateClient;
use crate::lang::{Formula, Tool};
use crate::model::{Json, Verdict};

impl Proxy {
    /// The response to `tools/list`, without the tools that the policy always denies. A shared server's policy is not
    /// known here, so under one the list stays whole.
    pub(super) fn hide_denied(&self, response: Message) -> Result<Message, Fault> {
        let (GateClient::Embedded(gate, _), true) = (&self.gate, self.options.hides_denied) else {
            return Ok(response);
        };
        let Some(Json::Array(tools)) = response.get("tools").filter(|_| !response.is_error) else {
            return Ok(response);
        };
        let (program, listed, mut tools) = (gate.program(), tools.len(), tools.into_vec());
        tools.retain(|tool| {
            let name = tool.get("name").and_then(Json::as_str).unwrap_or_default();
            program.tool(&self.policy_name(name)).is_some_and(can_run)
        });
        if tools.len() == listed {
            return Ok(response);
        }
        let response = response.with(&["result", "tools"], Some(&Json::Array(tools.into())))?;
        response.with(&["result", "cacheScope"], Some(&"private".into()))
    }

    /// What the policy calls the server's tool `name`.
    pub(super) fn policy_name(&self, name: &str) -> smol_str::SmolStr {
        smol_str::format_smolstr!("{}{name}", self.options.prefix)
    }
}

fn can_run(tool: &Tool) -> bool {
    let conditions = |effect| tool.rules.iter().filter(move |rule| rule.effect == effect).map(|rule| &rule.when);
    conditions(Verdict::Allow).any(|when| *when != Formula::Const(false))
        && !conditions(Verdict::Deny).any(|when| *when == Formula::Const(true))
        && tool.resource.iter().flat_map(|resource| &resource.fields).all(|field| field.optional)
}
