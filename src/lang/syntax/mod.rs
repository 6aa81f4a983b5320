//! From text to a syntax tree.

pub mod ast;
mod conditions;
mod declarations;
mod errors;
mod literals;
mod rules;
pub mod scan;
mod steps;
pub mod tree;

pub use literals::spell_name;

use super::diagnostic::Diagnostic;
use super::program::SourceFile;
use super::report::Report;

/// The words that start a declaration.
pub const DECLARATIONS: [&str; 15] = [
    "allow",
    "confirm",
    "deny",
    "tool",
    "test",
    "pattern",
    "label",
    "tag",
    "invariant",
    "condition",
    "record",
    "scope",
    "facts",
    "programs",
    "store",
];

/// Every declaration of `files` that parses. The others are reported.
pub(super) fn parse(files: &[SourceFile], report: &mut Report) -> ast::Syntax {
    let mut syntax = ast::Syntax::default();
    for (index, file) in files.iter().enumerate() {
        tree::each_declaration(index, &file.text, report, &mut |node, report| {
            let errors = report.errors();
            if (Reader { report }).declaration(node, &mut syntax).is_none() {
                // A declaration must never vanish in silence: it could be a `deny`.
                if report.errors() == errors {
                    report.add(Diagnostic::error("syntax", node.span(), "this declaration cannot be read"));
                }
                report.skip(node.text());
            }
        });
    }
    syntax
}

/// The name that a word or a string spells.
pub fn name(node: tree::Node<'_>) -> Option<ast::Name> {
    Reader { report: &mut Report::default() }.name(node)
}

/// Turns nodes of the parse tree into their typed form. `None` stands for an error that has been reported.
struct Reader<'r> {
    report: &'r mut Report,
}

impl Reader<'_> {
    /// Reads every node, so that each reports its errors, and fails if one does.
    fn each<'t, T>(
        &mut self,
        nodes: impl Iterator<Item = tree::Node<'t>>,
        mut read: impl FnMut(&mut Self, tree::Node<'t>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut failed = false;
        let items = nodes
            .filter_map(|node| {
                read(self, node).or_else(|| {
                    failed = true;
                    None
                })
            })
            .collect();
        (!failed).then_some(items)
    }
}
