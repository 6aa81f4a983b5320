//! The records that a conversation's lookups hold, and when that is not known.

use foldhash::HashSet;

use super::History;
use crate::eval::{Found, Returned};
use crate::model::{EventId, Json, Trust};
use crate::provenance::{Content, Recalled, ReturnsRules};
use crate::value::Value;

impl History {
    /// The record of a lookup for `key`, or all its records. `None` if a result that was lost could have changed them.
    pub(in crate::engine) fn records(&self, lookup: usize, key: Option<&Value>) -> Option<Found<'_>> {
        (!self.lost_records).then(|| self.lookups.find(lookup, key))
    }

    /// Whether an outstanding result could change what [`History::records`] gives.
    pub(in crate::engine) fn awaits_records(&self, lookup: usize, key: Option<&Value>) -> bool {
        self.outstanding
            .iter()
            .any(|call| self.lookups.may_change(&self.program, lookup, key, (&call.tool, &call.args)))
    }

    pub(super) fn add_records(
        &mut self,
        (tool, args): (&str, Option<&Json>),
        (event, content): (EventId, &Json),
        reading: &ReturnsRules,
        recalled: &[Recalled],
    ) {
        if !self.program.looks_up(tool) {
            return;
        }
        // A plain word such as `open` matches some earlier write by chance, so count only codes and writes that taint.
        let is_low =
            |one: &&Recalled| one.trust.is_some_and(|trust| trust < Trust::Trusted) && (one.taints || one.is_code());
        let planted: HashSet<&str> = recalled.iter().filter(is_low).map(|one| one.text.as_str()).collect();
        let is_planted = &|text: &str| text.split_whitespace().chain([text.trim()]).any(|part| planted.contains(part));
        let mut add = |result: &Json, is_trusted: Option<&dyn Fn(&Json) -> bool>| {
            self.lookups.add(&self.program, Returned { tool, args, event, result, is_trusted, is_planted });
        };
        if is_nothing(content) {
            add(&Json::Null, Some(&|_| false));
        }
        reading.trees(content, &mut add);
    }
}

/// Whether a result that is no error says that there is no such record, in JSON or as Python prints it.
fn is_nothing(content: &Json) -> bool {
    let Content { parts, extras, opaque } = Content::of(content);
    let is_null = |part: &&Json| {
        let part = part.get("result").unwrap_or(part);
        *part == Json::Null || part.as_str().is_some_and(|text| matches!(text.trim(), "" | "null" | "None"))
    };
    extras.is_empty() && !opaque && parts.iter().all(is_null)
}
