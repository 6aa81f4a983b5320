//! From a syntax tree to a checked program.
//!
//! A step that fails reports why and gives `None`. The program is then incomplete, and the caller throws it away.

mod arithmetic;
mod compare;
mod compiler;
mod evidence;
mod keyed;
mod named_values;
mod names;
mod patterns;
mod pool;
mod rules;
mod terms;
mod tools;
mod types;
mod warnings;

use super::data::Files;
use super::program::Program;
use super::report::{Report, quote};
use super::syntax::ast::{Mentions, Syntax};
use super::{BUILT_IN_RULES, Diagnostic};
use names::{Names, Table};
use pool::Pool;
use rules::{Declared, Rules};
use types::Types;

/// Checks every declaration. The parts of the program that depend on its files are left empty.
pub(super) fn check(mut syntax: Syntax, files: &Files, report: &mut Report) -> Program {
    let used_values = named_values::substitute(&mut syntax, report);
    for pattern in &mut syntax.patterns {
        keyed::read_pattern(pattern, files, report);
    }
    let tests = std::mem::take(&mut syntax.tests);
    let mut facts = std::mem::take(&mut syntax.facts);
    facts.sort();

    let names = Names::new(&syntax, report);
    let mut types = Types::new(&names, report);
    let (scope, attributes) = (types.scope(&syntax.scope, report), types.attributes(&syntax.principal, report));
    let mut tools: Vec<_> = names.tools.iter().map(|tool| tools::declare(tool, &names, &mut types, report)).collect();
    let stores = tools::stores(&names, &mut tools, report);
    let mut pool = Pool::new(&names, report);
    let keyed = keyed::declare(&names, &mut types, &tools, files, report);
    let declared = Declared { scope: &scope, attributes: &attributes, keyed: &keyed };
    let (rules, invariants) = Rules::new(&names, declared, &mut pool, report).compile(&mut tools);
    check_mentions(&syntax.mentions, &names, report);
    warnings::empty(&tools, report);
    used_values.iter().for_each(|name| _ = names.values.find(name));
    warnings::unused(&names, report);
    warnings::uncontrolled(&names, &tools, report);
    let (patterns, atoms) = pool.finish(report);

    Program {
        hash: String::new(),
        files: Vec::new(),
        lines: Vec::new(),
        warnings: Vec::new(),
        labels: names.labels.iter().map(|label| label.text.clone()).collect(),
        patterns,
        scope,
        attributes,
        lookups: keyed.lookups.into_iter().flatten().collect(),
        tables: keyed.tables.into_iter().flatten().collect(),
        facts,
        programs: check_programs(&syntax.programs, report),
        tool_index: tools.iter().enumerate().map(|(index, tool)| (tool.name.clone(), index)).collect(),
        tools,
        system_prompt_stores: (0..).zip(&stores).filter(|(_, store)| store.system_prompt).map(|(at, _)| at).collect(),
        stores,
        rules,
        atoms,
        invariants,
        tests,
    }
}

fn check_programs(lines: &[super::syntax::ast::Name], report: &mut Report) -> Vec<String> {
    for (line, cause) in lines.iter().filter_map(|line| Some((line, crate::shell::Table::parse([&*line.text]).err()?)))
    {
        let hint = "write a line such as \"rtk: wrapper\" or \"acme sync: publishes\"";
        report.add(Diagnostic::error("syntax", line.span, cause).hint(hint));
    }
    Vec::from_iter(lines.iter().map(|line| line.text.to_string()).collect::<std::collections::BTreeSet<_>>())
}

fn check_mentions(mentions: &Mentions, names: &Names<'_>, report: &mut Report) {
    Table::new("test", &mentions.titles, |title| title, report);
    for label in &mentions.labels {
        names.labels.resolve(label.at(), report);
    }
    for tool in &mentions.tools {
        names.tools.resolve(tool.at(), report);
    }
    for rule in mentions.rules.iter().filter(|rule| !BUILT_IN_RULES.contains(&rule.text.as_str())) {
        if names.rules.find(&rule.text).is_none() {
            let known = names.rules.names().chain(BUILT_IN_RULES.iter().copied());
            let hint = "name a rule of this policy, or one of the gate's own reasons";
            report.unknown::<()>(rule.at(), format!("there is no rule {}", quote(&rule.text)), known, hint);
        }
    }
    for tool in mentions.results.iter().filter(|tool| names.tools.find(&tool.text).is_none()) {
        let message = format!("{} is not a declared tool, so this result is untrusted", quote(&tool.text));
        report.add(Diagnostic::warning("undeclared_result", tool.span, message).hint("check its spelling"));
    }
}
