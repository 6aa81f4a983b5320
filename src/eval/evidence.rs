//! What rules may ask about the world beyond the call.

use std::borrow::Cow;

use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::Refusal;
use crate::lang::{Program, Rule};
use crate::model::{Context, Labels, Trust, Truth};
use crate::value::Value;

/// The answers that a decision rests on. Asking must change nothing.
pub trait Evidence {
    /// The trust of one value, never a list or record.
    fn trust(&self, value: &Value) -> Trust;
    /// Whether `conversation.trust` is `trusted`.
    fn conversation_trusted(&self) -> Truth;
    /// Whether any of `labels` is in `conversation.labels`.
    fn has_read(&self, labels: Labels) -> Truth;
    /// Whether any of `labels` is in `carried`.
    fn carries(&self, labels: Labels) -> Truth;
    /// Whether one value came through any of `tools`.
    fn came_through(&self, value: &Value, tools: &[SmolStr]) -> Truth;
    /// Whether an approval of `rule` is remembered for the value.
    fn remembered(&self, rule: &Rule, value: &Value) -> bool;
    /// For a rule with `up to`: the highest amount for which an approval is remembered for the value.
    fn remembered_up_to(&self, _rule: &Rule, _value: &Value) -> Option<Decimal> {
        None
    }
    /// The sum over each of the tool's windows, this call included.
    fn windows(&self) -> &[Decimal];
    /// The time of the decision, in milliseconds since 1970, if it is known.
    fn now(&self) -> Option<i64>;
    /// The record that `Program::lookups[lookup]` has for `key`, or all its records. `None` if that is not known.
    fn records(&self, lookup: usize, key: Option<&Value>) -> Option<Cow<'_, [Value]>>;
}

/// Evidence that gives every value the same trust and labels.
#[derive(Clone, Debug)]
pub struct Assumed {
    /// The trust of every value.
    pub trust: Trust,
    /// The labels both read and carried.
    pub labels: Labels,
    /// The sum over each of the tool's windows.
    pub windows: Vec<Decimal>,
    /// The time in milliseconds since 1970, if it is known.
    pub now: Option<i64>,
}

impl Assumed {
    /// What holds with neither a conversation nor a `context`.
    pub const WORST: Assumed = Assumed { trust: Trust::Untrusted, labels: Labels::ALL, windows: Vec::new(), now: None };
    /// The starting point when there is a conversation: it restricts nothing, so only `context` lowers trust or adds
    /// labels.
    pub const UNLIMITED: Assumed = Assumed { trust: Trust::User, labels: Labels::NONE, windows: Vec::new(), now: None };

    /// What `context` says; where it is silent, the worst.
    pub fn from_context(program: &Program, context: Option<&Context>) -> Result<Assumed, Refusal> {
        Assumed::WORST.with(program, context)
    }

    /// What `context` says; where it is silent, `self`.
    pub fn with(mut self, program: &Program, context: Option<&Context>) -> Result<Assumed, Refusal> {
        let Some(context) = context else { return Ok(self) };
        self.trust = context.trust.unwrap_or(self.trust);
        if let Some(names) = &context.labels {
            self.labels = Labels::NONE;
            for name in names {
                // A misspelt label would otherwise switch off the rules that read it.
                self.labels |= program.label(name).ok_or_else(|| {
                    let declared = program.labels.join(", ");
                    let reason = format!("`context.labels` has a label that is not among the policy's: [{declared}].");
                    Refusal::deny("invalid_context", reason)
                })?;
            }
        }
        Ok(self)
    }
}

impl Evidence for Assumed {
    fn trust(&self, _: &Value) -> Trust {
        self.trust
    }

    fn conversation_trusted(&self) -> Truth {
        Truth::from(self.trust >= Trust::Trusted)
    }

    fn has_read(&self, labels: Labels) -> Truth {
        Truth::from(self.labels.intersects(labels))
    }

    fn carries(&self, labels: Labels) -> Truth {
        self.has_read(labels)
    }

    fn came_through(&self, _: &Value, tools: &[SmolStr]) -> Truth {
        if tools == [crate::lang::Atom::DOUBTED] {
            return Truth::from(self.trust == Trust::Refuted);
        }
        if self.trust == Trust::User { Truth::False } else { Truth::Unknown }
    }

    fn remembered(&self, _: &Rule, _: &Value) -> bool {
        false
    }

    fn windows(&self) -> &[Decimal] {
        &self.windows
    }

    fn now(&self) -> Option<i64> {
        self.now
    }

    /// With no conversation, nothing has been looked up.
    fn records(&self, _: usize, _: Option<&Value>) -> Option<Cow<'_, [Value]>> {
        Some(Cow::Borrowed(&[]))
    }
}
