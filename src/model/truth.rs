//! Three-valued answers.

use std::ops::Not;

/// An answer that may hang on what cannot be known. Ordered so that `and` is `min` and `or` is `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Truth {
    /// It does not hold.
    False,
    /// It may hold.
    Unknown,
    /// It holds.
    True,
}

impl Truth {
    /// Kleene's `or` over `answers`; stops at the first that is true.
    pub fn any(answers: impl IntoIterator<Item = Truth>) -> Truth {
        let mut best = Truth::False;
        for answer in answers {
            if answer == Truth::True {
                return Truth::True;
            }
            best = best.max(answer);
        }
        best
    }

    /// Kleene's `and` over `answers`; stops at the first that is false.
    pub fn all(answers: impl IntoIterator<Item = Truth>) -> Truth {
        !Truth::any(answers.into_iter().map(Truth::not))
    }

    /// `Unknown` if something is `possible`, else `False`.
    pub fn maybe(possible: bool) -> Truth {
        if possible { Truth::Unknown } else { Truth::False }
    }
}

impl Not for Truth {
    type Output = Truth;
    fn not(self) -> Truth {
        match self {
            Truth::False => Truth::True,
            Truth::Unknown => Truth::Unknown,
            Truth::True => Truth::False,
        }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Truth {
        if holds { Truth::True } else { Truth::False }
    }
}

/// How a value with several parts, or several readings, matches a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Quantity {
    /// One is enough: the pattern lists what is forbidden.
    Any,
    /// Every one must match: the pattern lists what is permitted.
    All,
}

impl Quantity {
    /// Joins the answers for each part.
    pub fn over(self, answers: impl IntoIterator<Item = Truth>) -> Truth {
        match self {
            Quantity::Any => Truth::any(answers),
            Quantity::All => Truth::all(answers),
        }
    }
}
