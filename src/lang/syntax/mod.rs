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
mod values;
pub mod walk;

pub use literals::spell_name;
pub use values::FUNCTIONS;

use super::diagnostic::Diagnostic;
use super::report::Report;

/// The words that start a declaration.
pub const DECLARATIONS: [&str; 21] = [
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
    "let",
    "lookup",
    "table",
    "principal",
    "import",
    "shadow",
];

/// Adds every declaration of one file that parses. The others are reported.
pub(super) fn parse(file: usize, text: &str, syntax: &mut ast::Syntax, report: &mut Report) {
    tree::each_declaration(file, text, report, &mut |node, report| {
        let errors = report.errors();
        if (AstBuilder { report, depth: 0 }).declaration(node, syntax).is_none() {
            // A declaration must never vanish in silence: it could be a `deny`.
            if report.errors() == errors {
                report.add(Diagnostic::error("syntax", node.span(), "this declaration cannot be read"));
            }
            report.skip(node.text());
        }
    });
}

/// The name that a word or a string spells.
pub fn name(node: tree::Node<'_>) -> Option<ast::Name> {
    AstBuilder { report: &mut Report::default(), depth: 0 }.name(node)
}

/// Turns nodes of the parse tree into their typed form. `None` stands for an error that has been reported.
struct AstBuilder<'r> {
    report: &'r mut Report,
    /// The current nesting depth within a condition.
    depth: usize,
}

impl AstBuilder<'_> {
    /// Runs `read` with the nesting depth raised by `levels`, or reports at `node` that the limit is exceeded.
    fn nested<T>(
        &mut self,
        levels: usize,
        node: tree::Node<'_>,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if self.depth + levels > super::limits::MAX_NESTING {
            return self.report.fail(scan::too_deep(node.span()));
        }
        self.depth += levels;
        let read = read(self);
        self.depth -= levels;
        read
    }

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
