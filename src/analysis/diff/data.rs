//! The rows that a table, or a pattern from a file, gained and lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use smol_str::SmolStr;

use crate::lang::{Program, Table};
use crate::model::Json;
use crate::value::Value;

/// What changed in one table or pattern. A changed row is both removed and added.
#[derive(Clone, Debug, Serialize)]
pub struct DataChange {
    /// Its name.
    pub name: SmolStr,
    /// The values or rows that are new.
    pub added: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
}

/// Every change to data. [`super::diff`] says what these do to verdicts.
pub fn data_changes(old: &Program, new: &Program) -> Vec<DataChange> {
    let from_files = old.patterns.iter().chain(&new.patterns).filter(|named| named.from_file);
    let from_files: BTreeSet<&SmolStr> = from_files.map(|named| &named.name).collect();
    let mut all = BTreeMap::<(&SmolStr, bool), [BTreeSet<String>; 2]>::new();
    for (is_new, program) in [(false, old), (true, new)] {
        let patterns = program.patterns.iter().filter(|named| from_files.contains(&named.name));
        let patterns = patterns
            .map(|named| ((&named.name, false), named.pattern.items().iter().map(SmolStr::to_string).collect()));
        for (name, items) in patterns.chain(program.tables.iter().map(|table| ((&table.name, true), rows(table)))) {
            let [before, after] = all.entry(name).or_default();
            *(if is_new { after } else { before }) = items;
        }
    }
    let change = |((name, _), [before, after]): ((&SmolStr, bool), [BTreeSet<String>; 2])| {
        let (added, removed) =
            (after.difference(&before).cloned().collect(), before.difference(&after).cloned().collect());
        (before != after).then(|| DataChange { name: name.clone(), added, removed })
    };
    all.into_iter().filter_map(change).collect()
}

fn rows(table: &Table) -> BTreeSet<String> {
    let spell = |row: &Value| {
        let cells = if let Value::Record(cells) = row { cells.as_slice() } else { &[] };
        let cells = table.record.fields.iter().zip(cells).filter(|(_, cell)| **cell != Value::Absent);
        Json::Object(cells.map(|(field, cell)| (field.name.clone(), cell.to_json())).collect()).to_string()
    };
    table.rows.iter().map(spell).collect()
}
