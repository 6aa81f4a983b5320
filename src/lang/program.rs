//! The checked form of a policy, which `eval`, `prove` and `diff` all read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::approval::{Approver, Remembering};
use super::diagnostic::Diagnostic;
use super::formula::{Atom, Formula, Term};
use super::keyed::{Lookup, Table};
use super::scenario::Test;
use super::source::Lines;
use super::store::Store;
use crate::model::{Labels, Trust, Verdict};
use crate::value::{Pattern, Record, Type};

/// Declares [`Program`], which is opaque to all but the project's own tests.
macro_rules! declare_program {
    ($visibility:vis) => {
        /// A policy that passed every check.
        ///
        /// Get one from its text with `parse`, or from its files with [`Program::load`].
        #[derive(Debug)]
        pub struct Program {
            /// Hex SHA-256 of the policy's text, the same whatever its line ends, BOM or folder.
            $visibility hash: String,
            /// The files that it was compiled from, sorted by path, with LF line ends and no BOM.
            $visibility files: Vec<SourceFile>,
            /// Where the lines of each file start.
            $visibility lines: Vec<Lines>,
            /// What is legal but probably not meant.
            $visibility warnings: Vec<Diagnostic>,
            /// The declared labels, sorted; a `Labels` bit is a position here.
            $visibility labels: Vec<SmolStr>,
            /// Named and inline patterns.
            $visibility patterns: Vec<NamedPattern>,
            /// The fields of `scope`. It always has the optional `tools: [text]`.
            $visibility scope: Arc<Record>,
            /// The attributes of the principal that rules can read.
            $visibility attributes: Arc<Record>,
            /// The lookups, sorted by name.
            $visibility lookups: Vec<Lookup>,
            /// The tables, sorted by name.
            $visibility tables: Vec<Table>,
            /// What counts as a fact in this domain, in the author's words.
            $visibility facts: Vec<String>,
            /// The lines of the `programs` declarations, sorted. They tell the hook what shell programs do.
            $visibility programs: Vec<String>,
            /// The tools, sorted by name.
            $visibility tools: Vec<Tool>,
            /// Each tool's position in `tools`.
            $visibility tool_index: HashMap<SmolStr, usize>,
            /// The stores, sorted by name.
            $visibility stores: Vec<Store>,
            /// The positions of the stores that the system prompt is in, ascending.
            $visibility system_prompt_stores: Vec<usize>,
            /// The rules, sorted by name.
            $visibility rules: Vec<Rule>,
            /// The interned atoms that every formula refers to.
            $visibility atoms: Vec<Atom>,
            /// The invariants, sorted by name.
            $visibility invariants: Vec<Invariant>,
            /// The `test` blocks, in file order.
            $visibility tests: Vec<Test>,
        }

        impl Program {
            /// The file, and the line counted from 1, on which `span` starts.
            $visibility fn locate(&self, span: Span) -> (&Path, usize) {
                let file = self.files.get(span.file).zip(self.lines.get(span.file));
                file.map_or((Path::new(""), 0), |(file, lines)| (&file.path, lines.line(span.start) + 1))
            }

            /// The text that `span` covers.
            $visibility fn text(&self, span: Span) -> &str {
                self.files.get(span.file).and_then(|file| file.text.get(span.start..span.end)).unwrap_or_default()
            }

            /// The tool declared under `name`.
            $visibility fn tool(&self, name: &str) -> Option<&Tool> {
                self.tools.get(*self.tool_index.get(name)?)
            }

            /// The set that holds only the label `name`, if it is declared.
            $visibility fn label(&self, name: &str) -> Option<Labels> {
                self.labels.iter().position(|label| label == name).map(Labels::only)
            }

            /// The declared ones among `names`.
            $visibility fn labels_named(&self, names: &[SmolStr]) -> Labels {
                names.iter().filter_map(|name| self.label(name)).fold(Labels::NONE, |all, one| all | one)
            }

            /// The names of `labels`.
            $visibility fn label_names(&self, labels: Labels) -> Vec<SmolStr> {
                let held = self.labels.iter().enumerate().filter(|(index, _)| labels.intersects(Labels::only(*index)));
                held.map(|(_, name)| name.clone()).collect()
            }
        }
    };
}

#[cfg(feature = "internals")]
declare_program!(pub);
#[cfg(not(feature = "internals"))]
declare_program!(pub(crate));

/// One file of a policy.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Where it was read from.
    pub path: PathBuf,
    /// Its text.
    pub text: String,
}

/// A range of bytes in one of a policy's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// A position in [`Program::files`].
    pub file: usize,
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

/// A pattern and where it was declared.
#[derive(Debug)]
pub struct NamedPattern {
    /// Its name; empty for one written inline.
    pub name: SmolStr,
    /// Whether its items come from a data file.
    pub from_file: bool,
    /// The compiled pattern.
    pub pattern: Pattern,
    /// Its declaration.
    pub span: Span,
}

/// A tool, with the rules that apply to it.
#[derive(Debug)]
pub struct Tool {
    /// The name that calls use.
    pub name: SmolStr,
    /// Its arguments.
    pub args: Arc<Record>,
    /// What the host says about the thing acted on, if the tool declares it.
    pub resource: Option<Arc<Record>>,
    /// Its tags.
    pub tags: Vec<SmolStr>,
    /// The arguments that steer its effect.
    pub controls: Vec<Control>,
    /// The `returns` clauses, which give its results their trust and labels.
    pub returns: Vec<Returns>,
    /// What it keeps of its arguments.
    pub saves: Saves,
    /// The positions in [`Program::stores`] of the stores that it is in, ascending.
    pub stores: Vec<usize>,
    /// Whether its results are checked on reading.
    pub verify: Option<Verify>,
    /// The rules that are enforced on it, sorted by name.
    pub rules: Vec<ToolRule>,
    /// The rules that are only recorded, sorted by name.
    pub shadow_rules: Vec<ToolRule>,
    /// The totals and counts that its rules and invariants read; [`Term::Window`] is a position here.
    pub windows: Vec<Window>,
    /// The running sums that a permit for this tool adds to.
    pub measures: Vec<Measure>,
    /// Whether any of its rules reads `scope`.
    pub reads_scope: bool,
    /// Whether any of its rules reads an attribute of the principal.
    pub reads_attributes: bool,
    /// Whether a shadow rule, a reason, an invariant or a total reads `scope` or an attribute. They are then parsed for
    /// the call, but this alone does not make a bad one deny it.
    pub peeks: bool,
    /// Whether any of its rules reads `links`.
    pub reads_links: bool,
    /// Its declaration.
    pub span: Span,
}

/// An argument, or a field inside one, that steers a tool's effect.
#[derive(Clone, Debug)]
pub struct Control {
    /// As written: `to`, or `items.id`.
    pub name: SmolStr,
    /// Field positions from the arguments down. A list on the way stands for each of its items.
    pub path: Vec<usize>,
    /// The type of one value; for a list, the type of its innermost items.
    pub ty: Type,
    /// Whether it says where data goes.
    pub destination: bool,
    /// Where it is marked.
    pub span: Span,
}

/// One `returns` clause.
#[derive(Clone, Debug)]
pub struct Returns {
    /// `Trusted` or `Untrusted`; `Untrusted` for `returns saved`.
    pub trust: Trust,
    /// `returns saved`: what was saved comes back with the trust that it had.
    pub saved: bool,
    /// The field that it speaks of; empty for the whole result.
    pub at: Vec<Step>,
    /// `as TYPE`: a field of another kind is untrusted.
    pub kind: Option<Type>,
    /// `max N`: a field of more characters is untrusted.
    pub max: Option<usize>,
    /// Its labels.
    pub labels: Labels,
    /// The condition on the call's arguments, compiled as an `allow` is if the clause is trusted or saved, else as a `deny`.
    pub when: Formula,
    /// The clause.
    pub span: Span,
}

/// One step of an `at` path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// `.name` or `['name']`.
    Key(SmolStr),
    /// `[3]`.
    Index(usize),
    /// `.*` or `[*]`.
    Each,
    /// `..`: any number of levels, none included. Another step always follows.
    Below,
}

/// What a tool keeps of its arguments, to be read back later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Saves {
    /// No `saves` clause: it may keep any of them.
    Unknown,
    /// `saves nothing`.
    Nothing,
    /// `saves a, b for 30d`.
    Args {
        /// Positions among the arguments.
        args: Vec<usize>,
        /// How many seconds the saved values keep their trust.
        lifetime: Option<u64>,
    },
}

/// How a tool's results are checked on reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    /// `verify`: judgments that fail are removed.
    Judgments,
    /// `verify facts only`: every judgment is removed.
    FactsOnly,
}

/// What a rule is, whichever tool it is applied to.
#[derive(Debug)]
pub struct Rule {
    /// Its name.
    pub name: SmolStr,
    /// What it says when it matches.
    pub effect: Verdict,
    /// Whether it is only recorded.
    pub shadow: bool,
    /// Its `because` text with each value as written, or its condition as written.
    pub reason: SmolStr,
    /// If its `because` shows values, the text before, between and after them.
    pub reason_parts: Vec<SmolStr>,
    /// Changes when the rule, or a pattern or condition that it names, changes in more than layout and comments.
    pub fingerprint: SmolStr,
    /// The hash under which lasting approvals are stored. It changes with the rule's logic, its tools and their
    /// controls, but not with its `because`.
    pub meaning: SmolStr,
    /// Who may approve a `confirm`.
    pub approver: Approver,
    /// What it remembers of an approval.
    pub remember: Option<Remembering>,
    /// Its declaration.
    pub span: Span,
}

/// A rule, compiled for one tool.
#[derive(Clone, Debug)]
pub struct ToolRule {
    /// A position in [`Program::rules`].
    pub rule: usize,
    /// The rule's effect.
    pub effect: Verdict,
    /// When it matches.
    pub when: Formula,
    /// Whether `when` holds an [`Atom::Remembered`].
    pub remembers: bool,
    /// The values that its `because` shows.
    pub shown: Vec<Term>,
}

/// One `total(...)` or `count(...)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// What this call adds; `None` counts it as one.
    pub amount: Option<Term>,
    /// The [`Measure::name`] of each tool that the rule is on.
    pub measures: Vec<SmolStr>,
    /// Whose permits are summed.
    pub per: Per,
    /// How many seconds back; `None` for all time.
    pub within: Option<u64>,
    /// Which of those permits count.
    pub selection: Selection,
    /// Whether a rule that is enforced, or an invariant, reads it. Only then is a negative amount denied.
    pub enforced: bool,
}

/// A total's filter (`when`) and its grouping keys (`per VALUE`).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// A call counts unless this is false.
    pub when: Formula,
    /// There is one sum for each combination of these values.
    pub by: Vec<Term>,
}

/// A running sum over one tool's permits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure {
    /// `send_money:args.amount` or `send_money:count`. It is a stored key, so it depends only on the total's source
    /// text.
    pub name: SmolStr,
    /// What a permit adds; `None` counts it as one.
    pub amount: Option<Term>,
    /// Whose sum it adds to.
    pub per: Per,
    /// Which permits add to it.
    pub selection: Selection,
}

/// Whose permits a window sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Per {
    /// The principal's.
    Principal,
    /// The tenant's.
    Tenant,
    /// Those of the conversation, or of any ancestor, with all their descendants. The largest sum counts.
    Conversation,
    /// The tenant's to one destination. With several destinations, the largest sum counts.
    Destination,
}

/// A claim about every call, for `prove`.
#[derive(Debug)]
pub struct Invariant {
    /// Its name.
    pub name: SmolStr,
    /// What must never happen.
    pub never: Never,
    /// Each tool's position, and the condition compiled for it as a `deny` is.
    pub tools: Vec<(usize, Formula)>,
    /// Its declaration.
    pub span: Span,
}

/// What an invariant rules out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Never {
    /// `never unattended`: allowed with no person's approval, fresh or remembered.
    Unattended,
    /// `never permitted`: anything but `deny`.
    Permitted,
}
