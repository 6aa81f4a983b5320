//! Writers and readers that no longer share a store, or newly do.

use super::{Change, Direction, Line, Subject};
use crate::analysis::solver::Side;
use crate::lang::{Program, Saves, Tool, all_of};

/// For each tool that writes, the readers that it lost or gained. Tools that are new or gone are reported elsewhere.
pub(super) fn changes(programs @ [old, new]: [&Program; 2]) -> Vec<Change> {
    if old.stores.is_empty() && new.stores.is_empty() {
        return Vec::new();
    }
    let in_both = || new.tools.iter().filter_map(|tool| Some([old.tool(&tool.name)?, tool]));
    let readers: Vec<Option<&Tool>> = in_both().map(|[_, tool]| Some(tool)).chain([None]).collect();
    let mut changes = Vec::new();
    for [before, writer] in in_both().filter(|tools| tools.iter().any(|tool| tool.saves != Saves::Nothing)) {
        let (mut lost, mut trusting, mut gained) = (Vec::new(), Vec::new(), Vec::new());
        for reader in &readers {
            let name = reader.map(|tool| tool.name.as_str());
            let returns_saved = reader.is_some_and(|tool| tool.returns.iter().any(|clause| clause.saved));
            match programs.map(|program| program.may_read_back(&writer.name, name)) {
                [true, false] => lost.push(*reader),
                [false, true] if returns_saved && matches!(writer.saves, Saves::Args { .. }) => trusting.push(*reader),
                [false, true] => gained.push(*reader),
                _ => {}
            }
        }
        let kinds = [
            (lost, Direction::Permitted, "is no longer followed into"),
            (trusting, Direction::Permitted, "can now come back trusted through"),
            (gained, Direction::Restricted, "is now followed into"),
        ];
        for (readers, direction, what) in kinds.into_iter().filter(|(readers, ..)| !readers.is_empty()) {
            let summary = format!("what it writes {what} {}", listed(&readers));
            let lines = [(Side::Old, before), (Side::New, writer)].into_iter().flat_map(|(side, tool)| {
                let program = side.of(programs);
                let stores = tool.stores.iter().filter_map(|store| program.stores.get(*store));
                stores.map(move |store| Line::new(side, program, store.span))
            });
            changes.push(Change {
                lines: lines.collect(),
                ..Change::new(&writer.name, direction, Subject::Store, summary)
            });
        }
    }
    changes
}

/// `None` is the system prompt.
fn listed(readers: &[Option<&Tool>]) -> String {
    let tools = all_of(readers.iter().flatten().map(|tool| tool.name.as_str()));
    match readers {
        [None] => "the system prompt".to_owned(),
        [.., None] => format!("the system prompt, {tools}"),
        _ => tools,
    }
}
