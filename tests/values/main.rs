//! Typed values and patterns, as people and models spell them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test helpers")]

mod commands;
mod json;
mod links;
mod patterns;
mod properties;
mod reading;
mod sql;
mod times_and_phones;

use gatewright::internals::model::{Quantity, Truth};
use gatewright::internals::value::{Pattern, PatternKind, Type, Value};

const T: Truth = Truth::True;
const U: Truth = Truth::Unknown;
const F: Truth = Truth::False;

fn value(ty: &Type, text: &str) -> Value {
    ty.parse(text).unwrap_or_else(|error| panic!("{text:?} is no {ty}: {error}"))
}

fn type_of(kind: PatternKind) -> Type {
    let types = [Type::Text, Type::Email, Type::Host, Type::Url, Type::Path, Type::Account, Type::Phone, Type::Command];
    types.into_iter().find(|ty| kind.applies_to(ty)).unwrap()
}

/// Fails with every wrong row at once.
#[track_caller]
fn assert_rows(wrong: impl IntoIterator<Item = Option<String>>) {
    let wrong: Vec<String> = wrong.into_iter().flatten().collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// Checks each value's answer under one quantity.
#[track_caller]
fn check(kind: PatternKind, items: &[&str], quantity: Quantity, rows: &[(&str, Truth)]) {
    let pattern = Pattern::new(kind, items).unwrap();
    assert_rows(rows.iter().map(|(text, expected)| {
        let found = type_of(kind).parse(text).map(|value| pattern.matches(&value, quantity));
        (found != Ok(*expected)).then(|| format!("{text:?} under {quantity:?}: {found:?}, expected {expected:?}"))
    }));
}

/// Checks each value's answer as a list of what is permitted, and as a list of what is forbidden.
#[track_caller]
fn check_both(kind: PatternKind, items: &[&str], rows: &[(&str, Truth, Truth)]) {
    check(kind, items, Quantity::All, &rows.iter().map(|row| (row.0, row.1)).collect::<Vec<_>>());
    check(kind, items, Quantity::Any, &rows.iter().map(|row| (row.0, row.2)).collect::<Vec<_>>());
}

#[track_caller]
fn refuses(ty: &Type, texts: &[&str]) {
    assert_rows(texts.iter().map(|text| ty.parse(text).ok().map(|value| format!("{text:?} reads as {value}"))));
}

/// The items of a list, in their canonical spelling.
fn spelled(list: Value) -> Vec<String> {
    let Value::List(items) = list else { panic!("{list} is no list") };
    items.iter().map(Value::to_string).collect()
}
