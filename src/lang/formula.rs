//! Conditions as Boolean formulas over interned atoms.
//!
//! An atom is true, false or unknown, and the connectives are Kleene's. An `allow` matches only when its formula is
//! true. A `confirm` or `deny` whose formula is unknown asks a person.

use smol_str::SmolStr;

use super::Keyed;
use crate::model::{Labels, Quantity, Trust};
use crate::value::{Accessor, Calendar, Exact, Type, Value, Zone};

/// A condition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// Always, or never.
    Const(bool),
    /// A position in `Program::atoms`.
    Atom(usize),
    /// The opposite.
    Not(Box<Formula>),
    /// Every one holds.
    All(Vec<Formula>),
    /// At least one holds.
    Any(Vec<Formula>),
    /// The body holds for an item of the list, which it reads as the next [`Term::Var`]. `all x in l: f` is compiled
    /// as `not any x in l: not f`.
    Exists(Term, Box<Formula>),
}

impl Formula {
    /// Holds when every part does. Constants are folded away.
    pub fn all(parts: impl IntoIterator<Item = Formula>) -> Formula {
        Formula::join(parts, true)
    }

    /// Holds when some part does. Constants are folded away.
    pub fn any(parts: impl IntoIterator<Item = Formula>) -> Formula {
        Formula::join(parts, false)
    }

    fn join(parts: impl IntoIterator<Item = Formula>, all: bool) -> Formula {
        let mut kept = Vec::new();
        let mut decided = false;
        for part in parts {
            match part {
                Formula::Const(value) => decided |= value != all,
                Formula::All(inner) if all => kept.extend(inner),
                Formula::Any(inner) if !all => kept.extend(inner),
                other => kept.push(other),
            }
        }
        match kept.len() {
            _ if decided => Formula::Const(!all),
            0 | 1 => kept.pop().unwrap_or(Formula::Const(all)),
            _ if all => Formula::All(kept),
            _ => Formula::Any(kept),
        }
    }

    /// Calls `visit` on this formula and on every one inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Formula)) {
        visit(self);
        match self {
            Formula::Const(_) | Formula::Atom(_) => {}
            Formula::Not(inner) | Formula::Exists(_, inner) => inner.walk(visit),
            Formula::All(parts) | Formula::Any(parts) => parts.iter().for_each(|part| part.walk(visit)),
        }
    }
}

impl std::ops::Not for Formula {
    type Output = Formula;

    fn not(self) -> Formula {
        match self {
            Formula::Const(value) => Formula::Const(!value),
            Formula::Not(inner) => *inner,
            other => Formula::Not(Box::new(other)),
        }
    }
}

/// An indivisible test: a leaf of a [`Formula`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// An optional value is there.
    Present(Term),
    /// Two values mean the same (`Value::equals`). `!=` is its negation, and a bare `bool` is compared with `true`.
    Equal(Term, Term),
    /// The first is smaller, or earlier. `>`, `<=` and `>=` are swaps and negations.
    Less(Term, Term),
    /// The value equals an item of the list.
    Member(Term, Term),
    /// The value matches `Program::patterns[pattern]`.
    Matches {
        /// The value: a list or a command counts part by part.
        term: Term,
        /// The pattern's position.
        pattern: usize,
        /// `Any` where a match makes the verdict stricter, `All` where it makes it more permissive.
        quantity: Quantity,
    },
    /// `text contains pattern`: the text has a match of `Program::patterns[pattern]` somewhere inside.
    Contains(Term, usize),
    /// `trust(term)` is at least this level. A list or record has the lowest trust of what it holds.
    Trust(Term, Trust),
    /// `conversation.trust` is `trusted`.
    ConversationTrusted,
    /// One of these labels is in `conversation.labels`. The checker emits a separate atom for each label.
    Label(Labels),
    /// One of these labels is in `carried`. The checker emits a separate atom for each label.
    Carried(Labels),
    /// `tool in sources(term)`: the value came through one of these tools, or through `quoted` text if that word is here.
    /// The word `untrusted` asks whether any untrusted content mentions the value, though a trusted field vouches for it.
    Source(Term, Vec<SmolStr>),
    /// An approval of `Program::rules[rule]` is remembered for the value, and for at least the amount if there is one.
    /// It stands only as `not (WHILE and Remembered)`, joined by `and` to the body of the `any` that binds the value,
    /// or to the whole condition.
    Remembered(usize, Term, Option<Term>),
}

impl Atom {
    /// Before a label's name in [`Atom::Source`]: the value itself was seen in content with that label.
    pub const LABELLED: &str = "label:";
    /// In [`Atom::Source`], in place of a tool: the value is refuted, or is untrusted and stands in a doubted passage.
    pub const DOUBTED: &str = "a doubted passage";

    /// The values that it reads.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let terms = match self {
            Atom::Equal(left, right) | Atom::Less(left, right) | Atom::Member(left, right) => [Some(left), Some(right)],
            Atom::Present(term)
            | Atom::Matches { term, .. }
            | Atom::Contains(term, _)
            | Atom::Trust(term, _)
            | Atom::Source(term, _) => [Some(term), None],
            Atom::Remembered(_, value, amount) => [Some(value), amount.as_ref()],
            Atom::ConversationTrusted | Atom::Label(_) | Atom::Carried(_) => [None, None],
        };
        terms.into_iter().flatten()
    }
}

/// A value that a condition reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// A literal, already of the type that it is compared with; also `tool`, the tool's name.
    Const(Value),
    /// An argument, by position.
    Arg(usize),
    /// A field of `resource`, by position.
    Resource(usize),
    /// A field of `scope`, by position.
    Scope(usize),
    /// `principal.id`, a `text`.
    PrincipalId,
    /// `principal.tenant`, a `text`.
    Tenant,
    /// `principal.roles`, a `[text]`.
    Roles,
    /// An attribute of the principal, by position.
    Attribute(usize),
    /// `now`: the time of the decision.
    Now,
    /// `controls`: every value of every control, destinations included.
    Controls,
    /// `destinations`.
    Destinations,
    /// `links`: the URLs and addresses inside `text` and `json` arguments, undeclared ones included.
    Links,
    /// The item bound by an enclosing [`Formula::Exists`]; 0 is the outermost.
    Var(usize),
    /// A field of a record, by position.
    Field(Box<Term>, usize),
    /// `.site`, `.host`, `.length` and the like.
    Part(Box<Term>, Accessor),
    /// `[a, b]` with an item that is no literal.
    List(Vec<Term>),
    /// A `decimal`: the sum over `Tool::windows[window]`, this call included.
    Window(usize),
    /// `orders[args.id]`: the record with this key, if there is one.
    Row(Keyed, Box<Term>),
    /// `orders`: the list of all its records.
    Rows(Keyed),
    /// `weekday(now, "Europe/Berlin")` and the like.
    Calendar(Box<Term>, Calendar, Zone),
    /// A sum or a product.
    Computed(Box<Computed>),
    /// `count(x in LIST: ...)` or `sum(... for x in LIST: ...)`.
    Fold(Box<Fold>),
}

/// Exact arithmetic on [`Value::ordinal`]s. `a - b` is `a + -1 * b`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Computed {
    /// What is done to the operands.
    pub operation: Operation,
    /// Two or more.
    pub operands: Vec<Term>,
    /// The type of the result.
    pub ty: Type,
}

/// What joins the operands of a [`Computed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// `+`.
    Add,
    /// `*`.
    Multiply,
}

impl Operation {
    /// The sum or product of `operands`, if each is a number.
    pub fn over(self, operands: impl Iterator<Item = Option<Exact>>) -> Option<Exact> {
        match self {
            Operation::Add => operands.sum(),
            Operation::Multiply => operands.product(),
        }
    }
}

/// The sum over the items of a list that meet a condition. It is unknown if the condition is unknown for any item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// The list. `when` and `amount` read its item as the next [`Term::Var`].
    pub list: Term,
    /// Which items count.
    pub when: Formula,
    /// What each adds; `None` counts it as one.
    pub amount: Option<Term>,
    /// The type of the result.
    pub ty: Type,
}

impl Term {
    /// Its direct subterms, except a [`Fold`]'s amount and condition, which see one more variable.
    pub fn operands(&self) -> &[Term] {
        match self {
            Term::Field(inner, _) | Term::Part(inner, _) | Term::Row(_, inner) | Term::Calendar(inner, ..) => {
                std::slice::from_ref(inner)
            }
            Term::List(items) => items,
            Term::Computed(computed) => &computed.operands,
            Term::Fold(fold) => std::slice::from_ref(&fold.list),
            Term::Const(_) | Term::Arg(_) | Term::Resource(_) | Term::Scope(_) | Term::Attribute(_) => &[],
            Term::PrincipalId | Term::Tenant | Term::Roles | Term::Now | Term::Var(_) | Term::Window(_) => &[],
            Term::Controls | Term::Destinations | Term::Links | Term::Rows(_) => &[],
        }
    }

    /// Calls `visit` on this term and on every one inside it, but for those in the condition of a [`Fold`].
    pub fn walk<'t>(&'t self, visit: &mut impl FnMut(&'t Term)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.walk(visit));
        if let Term::Fold(fold) = self {
            fold.amount.iter().for_each(|amount| amount.walk(visit));
        }
    }

    /// Whether `test` holds for this term or for one that [`Term::walk`] visits.
    pub fn contains(&self, test: impl Fn(&Term) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |term| found |= test(term));
        found
    }

    /// Whether it is a result of arithmetic, which may have more digits than a value holds.
    #[inline]
    pub fn is_computed(&self) -> bool {
        matches!(self, Term::Computed(_) | Term::Fold(_))
    }
}
