//! The questions that the solver's variables stand for.

use std::rc::Rc;

use smol_str::SmolStr;

use super::circuit::{Lit, Rails};
use super::groups::Group;
use super::nodes::Node;
use super::numbers::Point;
use crate::model::{Quantity, Trust, Truth};
use crate::value::Value;

/// One half of a three-valued answer, the weaker first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rail {
    /// True or unknown.
    Maybe,
    /// True.
    Surely,
}

impl Rail {
    /// The lowest truth value for which this rail is true.
    pub fn least(self) -> Truth {
        if self == Rail::Surely { Truth::True } else { Truth::Unknown }
    }

    /// This half of `rails`.
    pub fn of(self, rails: Rails) -> Lit {
        if self == Rail::Surely { rails.surely } else { rails.maybe }
    }
}

/// A question about one scalar, which its value alone answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    /// It equals the literal.
    Is(Value, Rail),
    /// It matches an item.
    Matches(Rc<Group>, Quantity, Rail),
    /// Its text has a match of an item inside.
    Contains(Rc<Group>),
    /// It is a text of only white space.
    Blank,
    /// It is a number below the point.
    Below(Point),
}

impl Test {
    /// The answer for `value`.
    pub fn holds(&self, value: &Value) -> bool {
        match self {
            Test::Is(other, rail) => value.equals(other) >= rail.least(),
            Test::Matches(group, quantity, rail) => group.matches(value, *quantity) >= rail.least(),
            Test::Contains(group) => group.pattern().is_some_and(|pattern| pattern.found_in(&value.to_string())),
            Test::Blank => matches!(value, Value::Text(text) if text.trim().is_empty()),
            Test::Below(point) => value.ordinal().is_some_and(|at| Point { at, past: false } < *point),
        }
    }
}

/// What a conversation says of a value. It is the same for all values with one key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// Its trust is at least this.
    Trust(Trust),
    /// It came through this tool.
    Source(SmolStr, Rail),
    /// An approval of the named rule is remembered for it; of every rule, if the name is empty.
    Remembered(SmolStr),
}

impl Mark {
    /// Whether a value with this mark also has `other`.
    pub fn implies(&self, other: &Mark) -> bool {
        match (self, other) {
            (Mark::Trust(level), Mark::Trust(other)) => level >= other,
            (Mark::Source(tool, rail), Mark::Source(same, other)) => tool == same && rail >= other,
            _ => self == other,
        }
    }
}

/// A question that concerns no value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    /// `conversation.trust` is `untrusted`.
    Tainted,
    /// The label is in `conversation.labels`.
    Label(SmolStr),
    /// The label is in `carried`.
    Carried(SmolStr),
}

/// What one variable stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// The record has a field of this name; with no name, one that no policy declares.
    Present(Node, Option<SmolStr>),
    /// What was sent for the node is of its type. Asked only where two policies disagree about the type.
    Fits(Node),
    /// There is such a row, of the record type that is spelled here.
    Found(Node, SmolStr),
    /// It is not known: a row or all rows while a result is outstanding, or a date past the calendar's end.
    Unknown(Node),
    /// A question about one scalar.
    Test(Node, Test),
    /// Two values, neither a number, mean the same.
    Equal(Node, Node, Rail),
    /// The first number is smaller.
    Less(Node, Node),
    /// What the conversation says of a value.
    Mark(Node, Mark),
    /// A question that concerns no value.
    Flag(Flag),
}

/// A fact and its answer in some model.
#[derive(Clone, Debug)]
pub struct Stated<T = Fact> {
    /// The question.
    pub fact: T,
    /// The answer.
    pub holds: bool,
    /// The literal that says so.
    pub lit: Lit,
}

impl<T> Stated<T> {
    /// The same answer, about a part of the question.
    pub fn about<U>(&self, fact: U) -> Stated<U> {
        Stated { fact, holds: self.holds, lit: self.lit }
    }
}
