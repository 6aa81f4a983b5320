//! A proposed tool call, as hosts send it.

use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use super::{Json, Trust};

/// The most bytes in one request, event or line of input.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The most bytes in an id, tenant, role or tool name.
pub const MAX_NAME_BYTES: usize = 256;

pub(super) const DEFAULT_TENANT: SmolStr = SmolStr::new_inline("default");

/// Whom the agent acts for. The host says so, never the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Principal {
    /// Who it is.
    pub id: SmolStr,
    /// Whose data it may see.
    pub tenant: SmolStr,
    /// What rules read as `principal.roles`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<SmolStr>,
    /// An object with what the policy's `principal { ... }` declares, such as a department.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Box<Json>>,
}

impl Principal {
    /// A principal of the default tenant, with no roles.
    #[inline]
    pub fn new(id: impl Into<SmolStr>) -> Principal {
        Principal { id: id.into(), tenant: DEFAULT_TENANT, roles: Vec::new(), attributes: None }
    }
}

/// What a host that tracks taint itself says of every value in a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Context {
    /// With no conversation, absent means `untrusted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<Trust>,
    /// With no conversation, absent means every label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<SmolStr>>,
}

/// A question to the gate: may this call run?
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Request {
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The tool's name.
    pub tool: SmolStr,
    /// The arguments, exactly as the tool will get them.
    pub args: Json,
    /// What the host knows of the thing acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Json>,
    /// Names this call, so that asking twice gives one permit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<SmolStr>,
    /// The conversation that the call belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<SmolStr>,
    /// The host's own account of trust and labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
}

impl Request {
    /// A request with nothing optional.
    #[inline]
    pub fn new(principal: Principal, tool: impl Into<SmolStr>, args: impl Into<Json>) -> Request {
        let (tool, args) = (tool.into(), args.into());
        Request { principal, tool, args, resource: None, call_id: None, conversation: None, context: None }
    }
}

/// Whether `text` can serve as an id: short, not empty, and safe to store and log.
#[inline]
pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.bytes().any(|byte| byte.is_ascii_control())
}

#[inline]
pub(super) fn check_name<E: serde::de::Error>(text: &str) -> Result<(), E> {
    if is_name(text) {
        return Ok(());
    }
    Err(E::custom(format_args!("a name or id has 1 to {MAX_NAME_BYTES} bytes and no control character")))
}

fn checked<E: serde::de::Error>(text: SmolStr) -> Result<SmolStr, E> {
    check_name(&text).map(|()| text)
}

pub(super) fn name<'de, D: Deserializer<'de>>(input: D) -> Result<SmolStr, D::Error> {
    checked(SmolStr::deserialize(input)?)
}

pub(super) fn optional_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SmolStr>, D::Error> {
    Option::deserialize(input)?.map(checked).transpose()
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
