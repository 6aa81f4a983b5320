//! What a change to a policy lets through, and what it stops.

mod calls;
mod data;
mod declarations;
mod documents;
mod impact;
mod invariants;
mod lines;
mod memories;
mod results;
mod stores;

use std::collections::BTreeSet;

use serde::Serialize;
use smol_str::SmolStr;

use super::encode::{Memory, Policies};
use super::example::Example;
use super::solver::{Doubt, Side, Work};
use crate::lang::Program;
use crate::model::Verdict;
pub use data::{DataChange, data_changes};
pub use impact::{Impact, Shift};
pub use lines::Line;

/// Which way a change goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Something is newly permitted.
    Permitted,
    /// Something is newly restricted.
    Restricted,
}

impl Direction {
    const BOTH: [Direction; 2] = [Direction::Permitted, Direction::Restricted];

    /// The policy that is the stricter one about such a change.
    fn stricter(self) -> Side {
        if self == Direction::Permitted { Side::Old } else { Side::New }
    }
}

/// What a change is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// The verdict on a call.
    Verdict,
    /// Who may approve a call.
    Approver,
    /// What a remembered approval covers.
    Memory,
    /// The trust or labels of a result.
    Result,
    /// What is kept about saved arguments.
    Saves,
    /// How results are checked.
    Verify,
    /// Which tools can read back what another wrote.
    Store,
    /// What the invariants claim.
    Invariant,
}

/// One difference in meaning between two policies.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The tool.
    pub tool: SmolStr,
    /// Which way it goes.
    pub direction: Direction,
    /// What it is about.
    pub subject: Subject,
    /// `false` if it could be neither shown nor ruled out.
    pub certain: bool,
    /// What changes, or why that is not known.
    pub summary: String,
    /// The verdicts on the example, before and after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<[Verdict; 2]>,
    /// A call that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Example>,
    /// The lines responsible.
    pub lines: Vec<Line>,
}

impl Change {
    fn new(tool: &SmolStr, direction: Direction, subject: Subject, summary: String) -> Change {
        Change {
            tool: tool.clone(),
            direction,
            subject,
            certain: true,
            summary,
            verdicts: None,
            example: None,
            lines: Vec::new(),
        }
    }

    fn unknown(tool: &SmolStr, direction: Direction, subject: Subject, doubt: &Doubt) -> Change {
        Change { certain: false, ..Change::new(tool, direction, subject, doubt.to_string()) }
    }
}

/// Every difference in meaning, by tool. Two policies that differ only in how they are written have none.
///
/// Each tool may take `steps`, usually [`super::STEPS`].
pub fn diff(old: &Program, new: &Program, steps: u64) -> Vec<Change> {
    if old.hash == new.hash {
        return Vec::new();
    }
    let policies = Policies::new(old, Some(new), Work::new(steps));
    let names: BTreeSet<&SmolStr> = old.tools.iter().chain(&new.tools).map(|tool| &tool.name).collect();
    let mut heirs = memories::Heirs::default();
    let contrary = results::Contrary::of(new);
    let mut changes = Vec::new();
    for name in names {
        let (mut problem, readers) = policies.calls(name, Memory::ByValue);
        let first = changes.len();
        let of_calls = calls::changes(&mut problem, &policies, name, &readers);
        // Skip result changes for an added or removed tool if `of_calls` already reports that tool.
        if readers.iter().all(Option::is_some) || of_calls.is_empty() {
            changes.extend(results::changes(&mut problem, name, &readers, &contrary));
        }
        changes.extend(of_calls);
        // The hook judges a tool that is not declared as `*`, which may be laxer than its own rules were.
        if new.tool(name).is_none() && new.tool("*").is_some() {
            let summary = "the tool is gone, so a hook now judges its calls by the rules of `*`".to_owned();
            changes
                .push(Change { certain: false, ..Change::new(name, Direction::Permitted, Subject::Verdict, summary) });
        }
        let same_facts = old.facts.iter().collect::<BTreeSet<_>>() == new.facts.iter().collect();
        if !same_facts && new.tool(name).is_some_and(|tool| tool.verify.is_some()) {
            let summary = "what counts as a fact has changed, and facts are not checked".to_owned();
            changes
                .push(Change { certain: false, ..Change::new(name, Direction::Permitted, Subject::Verify, summary) });
        }
        let is_told_runs =
            |tool: &crate::lang::Tool| tool.resource.as_ref().is_some_and(|record| record.position("runs").is_some());
        if old.programs != new.programs && new.tool(name).is_some_and(is_told_runs) {
            let summary =
                "what is declared of programs has changed, so a hook may describe its commands otherwise".to_owned();
            changes
                .push(Change { certain: false, ..Change::new(name, Direction::Permitted, Subject::Verdict, summary) });
        }
        if let [Some(old), Some(new)] = &readers {
            changes.extend(declarations::changes([old, new]));
            heirs.note(&mut problem, [old, new]);
        }
        // Past the work limit, conditions are encoded as false and look equal, so report "unknown".
        let permitted = |change: &Change| change.direction == Direction::Permitted;
        if problem.work.is_spent() && !changes.get(first..).unwrap_or_default().iter().any(permitted) {
            changes.push(Change::unknown(name, Direction::Permitted, Subject::Verdict, &Doubt::Work(steps)));
        }
    }
    changes.extend(heirs.changes(&policies));
    changes.extend(stores::changes([old, new]));
    changes.extend(invariants::changes(&policies));
    changes.sort_by(|a, b| (&a.tool, a.direction, a.subject).cmp(&(&b.tool, b.direction, b.subject)));
    changes
}
