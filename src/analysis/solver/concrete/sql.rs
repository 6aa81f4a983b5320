//! Writes SQL that has the kinds, tables and functions that are asked of it.

use super::{Builder, Obstacle};
use crate::analysis::solver::nodes::{Node, Origin};
use crate::value::{Accessor, Type};

/// The kinds of statement that can be written.
pub const KINDS: [&str; 7] = ["select", "delete", "insert", "update", "drop", "truncate", "transaction"];

impl Builder<'_> {
    /// Builds the SQL text for `node`. `None` if the goal needs no particular kind, table or function in it.
    pub(super) fn sql(&mut self, node: Node) -> Result<Option<String>, Obstacle> {
        let mut names = |accessor| -> Result<Vec<String>, Obstacle> {
            let list = self.nodes.find(Origin::Part(node, accessor), &Type::List(Box::new(Type::Text)));
            let items = list.map_or(Ok(Vec::new()), |list| self.list(list))?;
            let mut names: Vec<String> = items.iter().filter_map(|item| item.as_str()).map(str::to_owned).collect();
            names.dedup();
            Ok(names)
        };
        let (mut kinds, reads) = (names(Accessor::Kinds)?, names(Accessor::Reads)?);
        let (writes, functions) = (names(Accessor::Writes)?, names(Accessor::Functions)?);
        if [&kinds, &reads, &writes, &functions].iter().all(|names| names.is_empty()) {
            return Ok(None);
        }
        if kinds.is_empty() || (!writes.is_empty() && kinds.iter().all(|kind| kind == "select")) {
            kinds.push(if writes.is_empty() { "select" } else { "insert" }.to_owned());
        }
        let columns: Vec<String> = functions.iter().map(|name| format!("{name}()")).collect();
        let query = format!(
            "SELECT {}{}{}",
            if columns.is_empty() { "1".to_owned() } else { columns.join(", ") },
            if reads.is_empty() { "" } else { " FROM " },
            reads.join(", ")
        );
        let targets =
            if writes.is_empty() { vec![reads.first().map_or("other", String::as_str).to_owned()] } else { writes };
        let statement = |kind: &str, table: &String| match kind {
            "select" => query.clone(),
            "insert" => format!("INSERT INTO {table} {query}"),
            "update" => format!("UPDATE {table} SET a = ({query})"),
            "delete" => format!("DELETE FROM {table} WHERE EXISTS ({query})"),
            "transaction" => "COMMIT".to_owned(),
            other => format!("{} TABLE {table}", other.to_uppercase()),
        };
        let mut all: Vec<String> =
            kinds.iter().flat_map(|kind| targets.iter().map(|table| statement(kind, table))).collect();
        all.dedup();
        Ok(Some(all.join("; ")))
    }
}
