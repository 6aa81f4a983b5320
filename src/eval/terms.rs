//! The values that terms stand for.

use std::borrow::Cow;

use num_traits::{One, Zero};

use super::{Bound, Evaluator, Evidence, Refusal};
use crate::lang::{Fold, Keyed, Selection, Term, Window};
use crate::model::{Json, Truth, visible};
use crate::value::{Decimal, Exact, Type, Value, exact, nearest};

static ABSENT: Value = Value::Absent;

/// The most characters of one value that a reason shows.
const MAX_SHOWN: usize = 80;

impl<E: Evidence> Evaluator<'_, '_, E> {
    /// What `term` stands for; absent if that is not known.
    pub fn value<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, Value> {
        self.known(term, bound).unwrap_or(Cow::Borrowed(&ABSENT))
    }

    /// What `term` stands for, if that is known.
    pub fn known<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Option<Cow<'v, Value>> {
        Some(self.read(term, bound)).filter(|_| !self.unknown.take())
    }

    /// The items of the list that `term` stands for; none if it is absent or not known.
    pub fn items<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, [Value]> {
        Some(self.read_items(term, bound)).filter(|_| !self.unknown.take()).unwrap_or_default()
    }

    /// What this call adds to a total or count: nothing, if it does not meet the condition.
    pub fn share(&self, amount: Option<&Term>, selection: &Selection) -> Result<Decimal, Refusal> {
        match amount {
            _ if self.truth(&selection.when, None) == Truth::False => Ok(Decimal::ZERO),
            Some(term) => self.amount(term),
            None => Ok(Decimal::ONE),
        }
    }

    /// The stored key of the sum that this call adds to: its `per VALUE` values, as a JSON array.
    pub fn key(&self, selection: &Selection) -> String {
        Json::Array(selection.by.iter().map(|term| self.value(term, None).key().into()).collect()).to_string()
    }

    /// What this call adds to `window`. An invalid amount is refused only if the window is enforced; otherwise it adds
    /// 0.
    pub fn own_share(&self, window: &Window) -> Result<Decimal, Refusal> {
        let amount = self.share(window.amount.as_ref(), &window.selection);
        if window.enforced { amount } else { Ok(amount.unwrap_or_default()) }
    }

    fn amount(&self, term: &Term) -> Result<Decimal, Refusal> {
        let amount = if term.is_computed() {
            self.exact(term, None).map(|amount| nearest(&amount))
        } else {
            Some(self.read(term, None)).filter(|value| **value != Value::Absent).map(|value| value.number())
        };
        let reason = match (amount, self.unknown.take()) {
            (None, false) => return Ok(Decimal::ZERO),
            (Some(Some(amount)), false) if amount >= Decimal::ZERO => return Ok(amount),
            (Some(Some(_)), false) => "An amount that counts towards a total cannot be negative.",
            _ => "An amount that counts towards a total must be known, and have at most 28 digits.",
        };
        Err(Refusal::deny("negative_amount", reason))
    }

    /// A value as a reason shows it. Text that could be planted stands in quotes, on one line, and is cut short.
    pub(super) fn show(&self, term: &Term) -> String {
        let text = match self.known(term, None).as_deref() {
            None => return "unknown".to_owned(),
            Some(Value::Absent) => return "none".to_owned(),
            Some(value) if value.ordinal().is_some() => return value.to_string(),
            Some(value) => value.to_json().to_string(),
        };
        let cut = if text.chars().nth(MAX_SHOWN).is_some() { "…" } else { "" };
        format!("{}{cut}", visible(&text.chars().take(MAX_SHOWN).collect::<String>()))
    }

    /// As [`Evaluator::value`], and notes in `unknown` if it is not known.
    #[inline]
    pub(super) fn read<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, Value> {
        let found = match term {
            Term::Const(value) => Some(value),
            Term::Arg(index) => self.call.args.get(*index),
            Term::Resource(index) => self.call.resource.get(*index),
            Term::Scope(index) => self.scope.get(*index),
            Term::PrincipalId => Some(&self.call.principal_id),
            Term::Tenant => Some(&self.call.tenant),
            Term::Roles => Some(&self.call.roles),
            Term::Var(depth) => bound.and_then(|bound| bound.item(*depth)),
            _ => return self.derived(term, bound),
        };
        Cow::Borrowed(found.unwrap_or(&ABSENT))
    }

    fn derived<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, Value> {
        fn field(record: &Value, index: usize) -> &Value {
            if let Value::Record(fields) = record { fields.get(index).unwrap_or(&ABSENT) } else { &ABSENT }
        }
        let value = match term {
            Term::Attribute(index) => return Cow::Borrowed(self.call.attributes.get(*index).unwrap_or(&ABSENT)),
            Term::Field(record, index) => match self.read(record, bound) {
                Cow::Borrowed(record) => return Cow::Borrowed(field(record, *index)),
                Cow::Owned(record) => Some(field(&record, *index).clone()),
            },
            Term::Row(source, key) => match self.records(*source, Some(&self.read(key, bound))) {
                Cow::Borrowed(found) => return Cow::Borrowed(found.first().unwrap_or(&ABSENT)),
                Cow::Owned(mut found) => found.pop(),
            },
            Term::Part(whole, accessor) => Some(self.read(whole, bound).part(*accessor)),
            Term::List(terms) => {
                Some(Value::List(terms.iter().map(|term| self.read(term, bound).into_owned()).collect()))
            }
            Term::Window(index) => self.or_unknown(self.evidence.windows().get(*index).copied().map(Value::Decimal)),
            Term::Now => self.or_unknown(self.evidence.now().and_then(|now| Type::Time.at(Decimal::new(now, 3)))),
            Term::Calendar(time, part, zone) => {
                let shown = part.of(&self.read(time, bound), zone);
                // A computed time can be outside the calendar's range, which makes the result unknown rather than
                // absent.
                if time.is_computed() { self.or_unknown(shown) } else { shown }
            }
            // A result that its type cannot represent becomes `Absent`, which equals no real value.
            Term::Computed(computed) => self.exact(term, bound).and_then(|result| computed.ty.at_exactly(&result)),
            Term::Fold(fold) => self.fold(fold, bound).and_then(|result| fold.ty.at_exactly(&result)),
            _ => Some(Value::List(self.read_items(term, bound).into_owned())),
        };
        Cow::Owned(value.unwrap_or(Value::Absent))
    }

    /// As [`Evaluator::items`], and notes in `unknown` if they are not known.
    #[inline]
    pub(super) fn read_items<'v>(&'v self, term: &'v Term, bound: Option<&'v Bound>) -> Cow<'v, [Value]> {
        Cow::Borrowed(match term {
            Term::Controls => self.call.controls(),
            Term::Destinations => self.call.destinations(),
            Term::Links => &self.call.links,
            Term::Rows(source) => return self.records(*source, None),
            _ => match self.read(term, bound) {
                Cow::Borrowed(Value::List(items)) => items,
                Cow::Owned(Value::List(items)) => return Cow::Owned(items),
                _ => &[],
            },
        })
    }

    /// The ordinal of `term`, without rounding.
    pub(super) fn exact(&self, term: &Term, bound: Option<&Bound>) -> Option<Exact> {
        match term {
            Term::Computed(computed) => {
                computed.operation.over(computed.operands.iter().map(|one| self.exact(one, bound)))
            }
            Term::Fold(fold) => self.fold(fold, bound),
            _ => self.read(term, bound).ordinal().map(exact),
        }
    }

    fn fold(&self, Fold { list, when, amount, .. }: &Fold, bound: Option<&Bound>) -> Option<Exact> {
        let items = self.read_items(list, bound);
        let mut sum = Exact::zero();
        for item in items.iter() {
            // Stop if `unknown` is set: `truth` below would clear it before the atom around this sum could see it.
            if self.unknown.get() {
                return None;
            }
            let bound = Bound::new(item, bound);
            match self.truth(when, Some(&bound)) {
                Truth::False => {}
                Truth::Unknown => return self.or_unknown(None),
                Truth::True => {
                    sum += amount.as_ref().map_or(Some(Exact::one()), |one| self.exact(one, Some(&bound)))?
                }
            }
        }
        Some(sum)
    }

    fn records(&self, source: Keyed, key: Option<&Value>) -> Cow<'_, [Value]> {
        let found = match source {
            Keyed::Lookup(lookup) => self.evidence.records(lookup, key),
            Keyed::Table(table) => self.call.program.tables.get(table).map(|table| match key {
                Some(key) => Cow::Borrowed(table.row(key).map_or(&[][..], std::slice::from_ref)),
                None => Cow::Borrowed(table.rows.as_slice()),
            }),
        };
        self.or_unknown(found).unwrap_or_default()
    }

    fn or_unknown<T>(&self, value: Option<T>) -> Option<T> {
        if value.is_none() {
            self.unknown.set(true);
        }
        value
    }
}
