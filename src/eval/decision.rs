//! What evaluation yields.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use crate::lang::Rule;
use crate::model::Verdict;

/// A verdict, and every rule that matched.
#[derive(Clone, Debug)]
pub struct Decision<'p> {
    /// The answer.
    pub verdict: Verdict,
    /// The rules that matched, by name.
    pub matched: SmallVec<[Matched<'p>; 4]>,
}

impl<'p> Decision<'p> {
    /// Adds a reason, which can only tighten the verdict.
    pub(crate) fn add(&mut self, matched: Matched<'p>) {
        self.verdict = self.verdict.max(matched.effect());
        match self.matched.iter_mut().find(|known| known.name() == matched.name()) {
            Some(known) if known.effect() < matched.effect() => *known = matched,
            Some(_) => {}
            None => self.matched.push(matched),
        }
    }

    /// The stricter of two decisions about one call, with the reasons of both.
    pub(crate) fn and(mut self, other: Decision<'p>) -> Decision<'p> {
        other.matched.into_iter().for_each(|matched| self.add(matched));
        self
    }
}

impl From<Refusal> for Decision<'_> {
    fn from(refusal: Refusal) -> Self {
        Decision { verdict: refusal.effect, matched: smallvec![refusal.into()] }
    }
}

/// One reason for a verdict.
#[derive(Clone, Debug)]
pub enum Matched<'p> {
    /// A rule whose condition holds.
    Rule(&'p Rule),
    /// A `confirm` or `deny` whose condition hangs on what cannot be known.
    Unsure(&'p Rule),
    /// A rule whose condition holds, and its reason with this call's values in it.
    Showing(Box<(&'p Rule, String)>),
    /// A reason of the gate's own.
    BuiltIn(Box<Refusal>),
}

impl<'p> Matched<'p> {
    /// How the reason of an unsure rule begins.
    pub const UNSURE: &'static str = "The gate cannot tell whether this applies: ";

    /// The policy's rule, unless the reason is built in.
    pub(crate) fn rule(&self) -> Option<&'p Rule> {
        match self {
            Matched::Rule(rule) | Matched::Unsure(rule) => Some(rule),
            Matched::Showing(shown) => Some(shown.0),
            Matched::BuiltIn(_) => None,
        }
    }

    /// The rule's name.
    pub fn name(&self) -> &'p str {
        match self {
            Matched::Rule(rule) | Matched::Unsure(rule) => &rule.name,
            Matched::Showing(shown) => &shown.0.name,
            Matched::BuiltIn(refusal) => refusal.name,
        }
    }

    /// The verdict that it calls for.
    pub fn effect(&self) -> Verdict {
        match self {
            Matched::Rule(rule) => rule.effect,
            Matched::Showing(shown) => shown.0.effect,
            Matched::Unsure(_) => Verdict::Confirm,
            Matched::BuiltIn(refusal) => refusal.effect,
        }
    }

    /// Why, in words that repeat nothing from the call but what the rule's author chose to show.
    pub fn reason(&self) -> Cow<'_, str> {
        match self {
            Matched::Rule(rule) => Cow::Borrowed(&rule.reason),
            Matched::Unsure(rule) => Cow::Owned(format!("{}{}", Matched::UNSURE, rule.reason)),
            Matched::Showing(shown) => Cow::Borrowed(&shown.1),
            Matched::BuiltIn(refusal) => Cow::Borrowed(&refusal.reason),
        }
    }
}

impl From<Refusal> for Matched<'_> {
    fn from(refusal: Refusal) -> Self {
        Matched::BuiltIn(Box::new(refusal))
    }
}

/// Why a call is stopped by something other than a rule.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// One of [`crate::lang::BUILT_IN_RULES`].
    pub name: &'static str,
    /// `Deny`, or `Confirm` where a person may still let the call through.
    pub effect: Verdict,
    /// The cause.
    pub reason: Cow<'static, str>,
}

impl Refusal {
    /// A denial.
    pub fn deny(name: &'static str, reason: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { name, effect: Verdict::Deny, reason: reason.into() }
    }
}
