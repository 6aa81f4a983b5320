//! The policy language: text, then a syntax tree, then a checked [`Program`].

mod approval;
mod check;
mod data;
mod diagnostic;
mod edit;
mod format;
mod formula;
mod imports;
mod keyed;
pub mod limits;
mod outline;
mod program;
mod references;
mod report;
#[cfg(feature = "cli")]
mod sarif;
mod scenario;
mod source;
mod spell;
mod store;
mod syntax;

use std::path::Path;
use std::str::FromStr;

pub use approval::{Approver, Lasting, Person, Remembering};
pub use diagnostic::{Diagnostic, Diagnostics, Location, Severity};
pub use edit::Edited;
pub use format::format;
pub use formula::{Atom, Computed, Fold, Formula, Operation, Term};
pub use keyed::{Key, Keyed, Lookup, Provider, Table};
pub use outline::{Outline, Symbol, SymbolKind};
pub use program::{
    Control, Invariant, Measure, NamedPattern, Never, Per, Program, Returns, Rule, Saves, Selection, SourceFile, Span,
    Step, Tool, ToolRule, Verify, Window,
};
pub use references::{Reference, follow_references, is_data};
#[cfg(feature = "cli")]
pub use sarif::sarif;
pub use scenario::{Approving, Test, TestStep};
pub use source::{
    Lines, Position, policy_paths, policy_paths_within, read_files, read_referenced, read_sources, referenced_paths,
};
pub use spell::Speller;
pub use store::{Store, assumed_sharing};
pub use syntax::spell_name;

pub(crate) use report::all_of;

use report::Report;

/// The reasons that the gate gives by itself. A test may name them; a rule may not take their names.
pub const BUILT_IN_RULES: &[&str] = &[
    "undeclared_tool",
    "invalid_arguments",
    "invalid_resource",
    "invalid_scope",
    "invalid_context",
    "out_of_scope",
    "negative_amount",
    "no_allow",
    "rejected",
    "frozen",
    "unverified",
    "awaiting_approval",
    "outstanding_result",
    "invalid_request",
];

/// Reads and compiles a `.gate` file, or a folder of them.
pub fn load(path: &Path) -> Result<Program, Diagnostics> {
    compile(read_sources(path)?)
}

/// Checks the files of one policy, and reports every error in them.
pub fn compile(mut files: Vec<SourceFile>) -> Result<Program, Diagnostics> {
    source::prepare(&mut files)?;
    let mut report = Report::default();
    let links = references::Links::new(&files);
    let syntax = imports::parse(&files, &links, &mut report);
    let mut program = check::check(syntax, &data::Files { files: &files, links: &links }, &mut report);
    match report.finish() {
        Ok(warnings) => {
            program.hash = source::hash(&files, &links);
            program.lines = files.iter().map(|file| Lines::new(&file.text)).collect();
            program.files = files;
            program.warnings = warnings;
            Ok(program)
        }
        Err(errors) => Err(Diagnostics::new(files, errors)),
    }
}

impl Program {
    /// Reads and compiles a `.gate` file, or a folder of them.
    pub fn load(path: impl AsRef<Path>) -> Result<Program, Diagnostics> {
        load(path.as_ref())
    }

    /// Hex SHA-256 of the policy's text, which every permit names.
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

impl FromStr for Program {
    type Err = Diagnostics;

    fn from_str(text: &str) -> Result<Program, Diagnostics> {
        compile(vec![SourceFile { path: "policy.gate".into(), text: text.to_owned() }])
    }
}
