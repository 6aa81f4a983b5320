//! Conditions that describe what people keep approving.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use crate::audit::PastRequest;
use crate::engine::Status;
use crate::eval::Call;
use crate::lang::{Program, Rule, spell_name};
use crate::model::Json;
use crate::value::{Accessor, Value};

/// A value is exempted after `MIN_REPEATS` approvals. One exemption lists at most `MAX_LISTED` values.
const MIN_REPEATS: usize = 2;
const MAX_LISTED: usize = 20;

/// The exemptions to try for `rule`, as (summary, condition). Some may not compile for all of the rule's tools.
pub fn candidates(program: &Program, rule: &Rule, asked: &[&PastRequest]) -> Vec<(String, String)> {
    // Approval counts per value, keyed by the term to test and, for a list, the part of each item to test.
    let mut values = BTreeMap::<(String, Option<&str>), BTreeMap<String, usize>>::new();
    let mut largest = BTreeMap::<String, Decimal>::new();
    for request in asked.iter().filter(|request| request.status == Status::Approved) {
        let Some((tool, args)) = program.tool(&request.body.tool).zip(request.args.as_ref()) else { continue };
        let Ok(call) = Call::of(program, tool, &request.body.principal, args) else { continue };
        for (field, value) in tool.args.fields.iter().zip(call.args.iter()) {
            let term = format!("args.{}", spell_name(&field.name));
            if let Some(number) = value.number().filter(|_| program.text(rule.span).contains(&term)) {
                largest.entry(term).and_modify(|largest| *largest = number.max(*largest)).or_insert(number);
            } else if tool.controls.iter().any(|control| control.name == field.name) {
                let (items, is_list) = if let Value::List(items) = value {
                    (&items[..], true)
                } else {
                    (std::slice::from_ref(value), false)
                };
                for item in items.iter().filter(|item| !matches!(item, Value::Absent)) {
                    // Count URLs by site, since people seldom approve the same page twice.
                    let (item, part) = if let Value::Url(_) = item {
                        (item.part(Accessor::Site), ".site")
                    } else {
                        (item.clone(), "")
                    };
                    let key = if is_list { (term.clone(), Some(part)) } else { (format!("{term}{part}"), None) };
                    *values.entry(key).or_default().entry(Json::from(item.to_string()).to_string()).or_default() += 1;
                }
            }
        }
    }
    let listed = values.into_iter().filter_map(|((term, item_part), counts)| {
        let mut counts: Vec<_> = counts.into_iter().filter(|(_, count)| *count >= MIN_REPEATS).collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let list = counts
            .into_iter()
            .take(MAX_LISTED)
            .map(|(value, _)| value)
            .reduce(|list, value| format!("{list}, {value}"))?;
        let condition = match item_part {
            Some(part) => format!("all item in {term}: item{part} in [{list}]"),
            None => format!("{term} in [{list}]"),
        };
        Some((format!("do not ask about the values of {term} that were approved more than once"), condition))
    });
    let bounded = largest.into_iter().map(|(term, largest)| {
        (format!("do not ask up to the largest {term} that was approved"), format!("{term} <= {}", largest.normalize()))
    });
    listed.chain(bounded).collect()
}
