//! Changes to `verify` and `saves`, which alter later evidence and no rule.

use std::collections::BTreeSet;

use super::{Change, Direction, Line, Subject};
use crate::analysis::encode::CallEncoder;
use crate::analysis::example::duration;
use crate::analysis::solver::Side;
use crate::lang::{Saves, Tool, Verify};

/// What the gate keeps about one argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    Nothing,
    /// Only the fact that it was untrusted, so that reading it back later does not make it trusted.
    Distrust,
    /// Its trust, for so many seconds, and the conversation's labels.
    Taint(u64),
}

pub(super) fn changes(readers: [&CallEncoder; 2]) -> Vec<Change> {
    let [old, new] = readers.map(|reader| reader.tool);
    let mut found: Vec<(Direction, Subject, String)> = verify(old, new).into_iter().collect();
    let declared = old.args.fields.iter().chain(&new.args.fields).map(|field| Some(field.name.as_str()));
    let takes = |tool: &Tool, name| tool.args.open || position(tool, name).is_some();
    // `None` stands for the arguments that only `..` lets through.
    let names: BTreeSet<_> = declared.chain([None]).filter(|name| takes(old, *name) && takes(new, *name)).collect();
    for name in names {
        let (direction, what) = match (kept(old, name), kept(new, name)) {
            (before, after) if before == after => continue,
            (_, Kept::Nothing) => (Direction::Permitted, "is no longer followed when it is read back".to_owned()),
            (Kept::Taint(_), Kept::Distrust) => {
                (Direction::Permitted, "no longer brings back the labels of the conversation that saved it".to_owned())
            }
            (Kept::Nothing, Kept::Distrust) => {
                (Direction::Restricted, "stays untrusted when it is read back".to_owned())
            }
            (Kept::Taint(before), Kept::Taint(after)) if after < before => {
                (Direction::Restricted, format!("keeps its trust for only {}", duration(after)))
            }
            (Kept::Taint(before), Kept::Taint(_)) => {
                (Direction::Permitted, format!("keeps its trust for more than {}", duration(before)))
            }
            (_, _) => (Direction::Permitted, "can come back trusted in another conversation".to_owned()),
        };
        let name = name.map_or_else(|| "an undeclared argument".to_owned(), |name| format!("`{name}`"));
        found.push((direction, Subject::Saves, format!("{name} {what}")));
    }
    let lines = || {
        [Side::Old, Side::New]
            .map(|side| Line::new(side, side.of(readers).program, side.of(readers).tool.span))
            .to_vec()
    };
    found
        .into_iter()
        .map(|(direction, subject, summary)| Change {
            lines: lines(),
            ..Change::new(&new.name, direction, subject, summary)
        })
        .collect()
}

fn verify(old: &Tool, new: &Tool) -> Option<(Direction, Subject, String)> {
    let removed = |tool: &Tool| match tool.verify {
        None => (0, "nothing"),
        Some(Verify::Judgments) => (1, "the judgments that fail"),
        Some(Verify::FactsOnly) => (2, "every judgment"),
    };
    let ((before, was), (after, is)) = (removed(old), removed(new));
    let direction = if after < before { Direction::Permitted } else { Direction::Restricted };
    (before != after)
        .then(|| (direction, Subject::Verify, format!("the check on reading removes {is}, where it removed {was}")))
}

fn position(tool: &Tool, name: Option<&str>) -> Option<usize> {
    tool.args.position(name?)
}

fn kept(tool: &Tool, name: Option<&str>) -> Kept {
    match &tool.saves {
        Saves::Unknown => Kept::Distrust,
        Saves::Args { args, lifetime } if position(tool, name).is_some_and(|position| args.contains(&position)) => {
            Kept::Taint(lifetime.unwrap_or(u64::MAX))
        }
        Saves::Args { .. } | Saves::Nothing => Kept::Nothing,
    }
}
