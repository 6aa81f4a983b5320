//! Arithmetic that neither rounds nor overflows, over the types that have an order.

use num_traits::ToPrimitive;
use rust_decimal::Decimal;

use super::{Type, Value, time};

/// A number of any size and precision.
pub type Exact = num_rational::BigRational;

/// The same number.
pub fn exact(number: Decimal) -> Exact {
    Exact::new(number.mantissa().into(), 10_i128.pow(number.scale()).into())
}

/// The closest decimal, unless the number is too large for one.
pub fn nearest(number: &Exact) -> Option<Decimal> {
    let with_scale = |scale| {
        let units = (number * Exact::from_integer(10_i128.pow(scale).into())).round().to_integer().to_i128()?;
        Decimal::try_from_i128_with_scale(units, scale).ok()
    };
    let finest = if number.is_integer() { 0 } else { Decimal::MAX_SCALE };
    (0..=finest).rev().find_map(with_scale).map(|number| number.normalize())
}

#[warn(clippy::wildcard_enum_match_arm)]
impl Value {
    /// The number by which it is ordered: a number itself, a date in days since 1970, a time or duration in seconds.
    #[inline]
    pub fn ordinal(&self) -> Option<Decimal> {
        match self {
            Value::Int(_) | Value::Decimal(_) => self.number(),
            Value::Date(date) => Some(time::days(*date).into()),
            Value::Time(time) => time::seconds(time.as_duration()),
            Value::Duration(duration) => time::seconds(*duration),
            Value::Absent | Value::Text(_) | Value::Bool(_) | Value::Json(_) | Value::List(_) | Value::Record(_) => {
                None
            }
            Value::Email(_) | Value::Host(_) | Value::Site(_) | Value::Url(_) | Value::Path(_) => None,
            Value::Account(_) | Value::Phone(_) | Value::Command(_) | Value::Sql(_) => None,
        }
    }
}

#[warn(clippy::wildcard_enum_match_arm)]
impl Type {
    /// The value of this type whose [`Value::ordinal`] is `ordinal`, if there is one.
    pub fn at(&self, ordinal: Decimal) -> Option<Value> {
        let whole = ordinal.is_integer().then(|| ordinal.normalize().mantissa());
        match self {
            Type::Int => whole.map(Value::Int),
            Type::Decimal => Some(Value::Decimal(ordinal)),
            Type::Date => time::date_at(whole?).map(Value::Date),
            Type::Time => jiff::Timestamp::from_duration(time::duration_of(ordinal)?).ok().map(Value::Time),
            Type::Duration => time::duration_of(ordinal).map(Value::Duration),
            Type::Text | Type::Bool | Type::Json | Type::List(_) | Type::Record(_) | Type::Any => None,
            Type::Email | Type::Host | Type::Url | Type::Path | Type::Account | Type::Phone => None,
            Type::Command | Type::Sql => None,
        }
    }

    /// As [`Type::at`], for a result of arithmetic.
    pub fn at_exactly(&self, ordinal: &Exact) -> Option<Value> {
        self.at(nearest(ordinal).filter(|near| exact(*near) == *ordinal)?)
    }

    /// Whether `<` compares its values.
    pub fn is_ordered(&self) -> bool {
        self.at(Decimal::ZERO).is_some()
    }

    /// Whether it is an `int` or a `decimal`.
    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int | Type::Decimal)
    }

    /// Whether a value of this type can equal one of `other`.
    pub fn compares_with(&self, other: &Type) -> bool {
        self == other || (self.is_number() && other.is_number())
    }
}
