//! How many real decisions a change would alter.

use std::fmt;

use serde::Serialize;
use smol_str::SmolStr;

use crate::model::Verdict;

/// The decisions that would change, out of some that were made.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Impact {
    /// How many were decided again.
    pub decisions: u64,
    /// How many get another verdict.
    pub changed: u64,
    /// How many ask a person that did not.
    pub prompts_added: u64,
    /// How many asked a person and no longer do.
    pub prompts_removed: u64,
    /// The changed ones, by tool and verdicts.
    pub shifts: Vec<Shift>,
}

/// The calls to one tool that go from one verdict to another.
#[derive(Clone, Debug, Serialize)]
pub struct Shift {
    /// The tool.
    pub tool: SmolStr,
    /// The verdict before.
    pub was: Verdict,
    /// The verdict after.
    pub now: Verdict,
    /// How many calls.
    pub calls: u64,
}

impl Impact {
    /// Counts a decision as changed, if it is.
    pub fn note(&mut self, tool: &SmolStr, was: Verdict, now: Verdict) {
        if was == now {
            return;
        }
        self.changed += 1;
        self.prompts_added += u64::from(now == Verdict::Confirm);
        self.prompts_removed += u64::from(was == Verdict::Confirm);
        match self.shifts.binary_search_by(|shift| (&shift.tool, shift.was, shift.now).cmp(&(tool, was, now))) {
            Ok(position) => self.shifts.get_mut(position).into_iter().for_each(|shift| shift.calls += 1),
            Err(position) => self.shifts.insert(position, Shift { tool: tool.clone(), was, now, calls: 1 }),
        }
    }
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Impact { decisions, changed, prompts_added, prompts_removed, .. } = self;
        write!(
            f,
            "{changed} of {decisions} decisions change; prompts: {prompts_added} added, {prompts_removed} removed"
        )
    }
}
