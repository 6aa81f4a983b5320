//! Edits for the rules that ask most and are always approved, each tried on the record and compared by `diff`.

mod exemptions;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use smol_str::SmolStr;

use crate::analysis::{self, Answer, Change, Direction};
use crate::audit::{PastRequest, Record};
use crate::engine::Status;
use crate::lang::{Approver, Edited, Program, Rule};
use crate::model::Verdict;

/// Fewer approvals than this say nothing about a rule.
const MIN_APPROVED: usize = 3;
/// The lasting approval that is proposed, and its milliseconds.
const LASTING: &str = "for 90d per principal";
const LASTING_MILLIS: i64 = 90 * 86_400_000;

/// A rule that people have approved and never rejected.
#[derive(Serialize)]
pub struct Suggestion {
    /// Its name.
    pub rule: SmolStr,
    /// Its file and line.
    pub place: String,
    /// How many requests it was a reason for.
    pub asked: usize,
    /// How many of those were approved. The others lapsed, or still wait.
    pub approved: usize,
    /// Edits that would have spared prompts, the one that spares most first.
    pub edits: Vec<Edit>,
}

/// One way to rewrite a rule.
#[derive(Serialize)]
pub struct Edit {
    /// What it does.
    pub summary: String,
    /// The rule's new text.
    pub text: String,
    /// How many of the record's prompts it would have spared.
    pub saves: usize,
    /// What `diff` says that it newly permits.
    pub permits: Vec<Change>,
    /// The invariants that are proved now and would no longer be.
    pub breaks: Vec<SmolStr>,
}

/// Up to `most` suggestions for `program`, the rule that asks most first. `steps` bounds the solver's work.
pub fn suggest(
    program: &Arc<Program>,
    record: &mut Record,
    most: usize,
    steps: u64,
) -> anyhow::Result<Vec<Suggestion>> {
    let requests = record.requests()?;
    // Skip rules that name their approvers: those are deliberate checks, even if always approved.
    let rules =
        program.rules.iter().filter(|rule| rule.effect == Verdict::Confirm && rule.approver == Approver::default());
    let mut asking: Vec<(&Rule, Vec<&PastRequest>)> = rules
        .map(|rule| (rule, requests.iter().filter(|request| request.body.rules.contains(&rule.name)).collect()))
        .collect();
    let count = |requests: &[&PastRequest], status| requests.iter().filter(|request| request.status == status).count();
    asking.retain(|(_, asked)| count(asked, Status::Approved) >= MIN_APPROVED && count(asked, Status::Rejected) == 0);
    asking.sort_by_key(|(_, asked)| std::cmp::Reverse(asked.len()));
    asking.truncate(most);
    if asking.is_empty() {
        return Ok(Vec::new());
    }
    let mut trial =
        Trial { program, steps, proved: proved(program, steps), allowed: allowed(record, program)?, record };
    let mut suggestions = Vec::new();
    for (rule, asked) in asking {
        let mut edits = Vec::new();
        if let Some(edited) = program.remembering(rule, LASTING) {
            let summary = "let approvers make an approval last, which this count has them do each time".to_owned();
            edits.extend(trial.edit(summary, edited, spared_by_lasting(program, rule, &asked)));
        }
        for (summary, exemption) in exemptions::candidates(program, rule, &asked) {
            let Some(edited) = program.exempting(rule, &exemption) else { continue };
            let saves = trial.spared(&edited, &asked)?;
            edits.extend(trial.edit(summary, edited, saves));
        }
        edits.sort_by_key(|edit| std::cmp::Reverse(edit.saves));
        let ((path, line), approved) = (program.locate(rule.span), count(&asked, Status::Approved));
        let place = format!("{}:{line}", path.display());
        suggestions.push(Suggestion { rule: rule.name.clone(), place, asked: asked.len(), approved, edits });
    }
    Ok(suggestions)
}

/// What an edit is compared with.
struct Trial<'a> {
    program: &'a Arc<Program>,
    record: &'a mut Record,
    steps: u64,
    proved: Vec<SmolStr>,
    /// The recorded prompts that the unedited policy would already allow. No edit gets credit for these.
    allowed: HashSet<i64>,
}

impl Trial<'_> {
    fn spared(&mut self, edited: &Edited, asked: &[&PastRequest]) -> anyhow::Result<usize> {
        let now = allowed(self.record, &edited.program)?;
        Ok(asked
            .iter()
            .filter(|request| now.contains(&request.entry) && !self.allowed.contains(&request.entry))
            .count())
    }

    fn edit(&self, summary: String, Edited { rule, program }: Edited, saves: usize) -> Option<Edit> {
        if saves == 0 {
            return None;
        }
        let mut permits = analysis::diff(self.program, &program, self.steps);
        permits.retain(|change| change.direction == Direction::Permitted);
        let still = proved(&program, self.steps);
        let breaks = self.proved.iter().filter(|name| !still.contains(name)).cloned().collect();
        Some(Edit { summary, text: rule, saves, permits, breaks })
    }
}

fn proved(program: &Arc<Program>, steps: u64) -> Vec<SmolStr> {
    let proofs = analysis::prove(program, steps).into_iter();
    proofs.filter(|proof| matches!(proof.answer, Answer::Proved)).map(|proof| proof.name).collect()
}

/// The decisions that asked, and that `program` allows.
fn allowed(record: &mut Record, program: &Arc<Program>) -> anyhow::Result<HashSet<i64>> {
    let mut entries = HashSet::default();
    record.replay(Some(program.clone()), &mut |change| {
        entries.extend(
            (change.was.verdict == Verdict::Confirm && change.now.verdict == Verdict::Allow).then_some(change.entry),
        );
        Ok(())
    })?;
    Ok(entries)
}

/// How many prompts a lasting approval would have saved: those that only `rule` caused, about values already approved
/// for the same principal within `LASTING_MILLIS`.
fn spared_by_lasting(program: &Program, rule: &Rule, asked: &[&PastRequest]) -> usize {
    let asks = |name: &SmolStr| {
        program.rules.iter().find(|other| other.name == *name).is_none_or(|other| other.effect != Verdict::Allow)
    };
    let (mut given, mut spared) = (HashMap::default(), 0);
    for request in asked.iter().filter(|request| !request.remembered.is_empty()) {
        let key = |key: &String| (&request.body.principal.tenant, &request.body.principal.id, key.clone());
        let is_covered = request.remembered.iter().all(|one| {
            given
                .get(&key(&one.key))
                .is_some_and(|(time, limit)| request.time < time + LASTING_MILLIS && one.up_to <= *limit)
        });
        if is_covered && request.body.rules.iter().filter(|name| asks(name)).all(|name| *name == rule.name) {
            spared += 1;
        } else {
            given.extend(request.remembered.iter().map(|one| (key(&one.key), (request.time, one.up_to))));
        }
    }
    spared
}
