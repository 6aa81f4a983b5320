//! What is legal but probably not meant, as far as that shows without a solver.

use super::names::Names;
use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{Name, RuleDecl, ToolDecl};
use crate::lang::{Diagnostic, Formula, Span, Tool};
use crate::model::Verdict;

pub fn unused(names: &Names<'_>, report: &mut Report) {
    let unused = names.labels.unused().chain(names.tags.unused()).chain(names.patterns.unused());
    let unused = unused.chain(names.values.unused()).chain(names.lookups.unused()).chain(names.tables.unused());
    // Do not warn about imported names, which contain a `.`: other policies may use them.
    let is_own = |(_, name): &(&str, &Name)| !name.text.contains('.');
    for (what, name) in unused.chain(names.records.unused()).chain(names.conditions.unused()).filter(is_own) {
        let message = format!("the {what} {} is never used", quote(&name.text));
        report.add(Diagnostic::warning("unused", name.span, message).hint("use it or remove it"));
    }
}

/// Warns if no tool is declared. A failed export or copy leaves an empty file, which would compile silently.
pub fn empty(tools: &[Tool], report: &mut Report) {
    if tools.is_empty() {
        let message = "this policy declares no tool, so every call is denied";
        report.add(Diagnostic::warning("no_tool", Span::default(), message).hint("is a file empty, or left out?"));
    }
}

pub fn on_no_tool(span: Span) -> Diagnostic {
    Diagnostic::warning("no_tool", span, "this covers no tool, so its condition is not even checked")
        .hint("give a tool the tag with `is`")
}

/// Warns if a rule names a tool and checks its controls, but the tool has none: the check then stops nothing.
pub fn idle<'a>(rule: &RuleDecl, tools: impl Iterator<Item = &'a ToolDecl>, report: &mut Report) {
    for tool in tools.filter(|tool| rule.targets.on.is_some() && tool.controls.is_empty()) {
        let (name, rule) = (quote(&tool.name.text), quote(&rule.name.text));
        let warning =
            Diagnostic::warning("no_control", tool.name.span, format!("{name} has no control for {rule} to check"));
        report.add(warning.hint("mark what steers it with `control` or `destination`, or leave it out with `except`"));
    }
}

/// Warns about a tool that is always allowed, and has arguments but no control. Only tools that declare no result are
/// checked, since those presumably have side effects.
pub fn uncontrolled(names: &Names<'_>, tools: &[Tool], report: &mut Report) {
    for (written, tool) in names.tools.iter().zip(tools) {
        let reads = !tool.returns.is_empty() || tool.verify.is_some();
        let steered = !tool.args.fields.is_empty() && tool.controls.is_empty();
        let live = || tool.rules.iter().filter(|rule| rule.when != Formula::Const(false));
        let unchecked = live().next().is_some()
            && live().all(|rule| rule.effect == Verdict::Allow && rule.when == Formula::Const(true));
        if !reads && steered && unchecked {
            let message = format!("{} has no control, and no rule looks at its calls", quote(&tool.name));
            let hint = "mark what steers it with `control` or `destination`; if it only reads, say `returns untrusted`";
            report.add(Diagnostic::warning("no_control", written.name.span, message).hint(hint));
        }
    }
}
