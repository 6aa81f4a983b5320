//! Compiles each rule, invariant and `returns` condition for every tool that it is on.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::compiler::{Compiler, Place, Remember, State};
use super::evidence::Windows;
use super::names::Names;
use super::pool::{Pool, Reads};
use super::terms::ROOTS;
use super::tools::distinct;
use super::warnings;
use crate::lang::report::Report;
use crate::lang::syntax::ast::{Cond, Expr, ExprKind, InvariantDecl, Name, RuleDecl, Targets};
use crate::lang::{Formula, Invariant, Rule, Span, Tool, ToolRule};
use crate::model::{Trust, Verdict};
use crate::value::Record;

pub struct Rules<'a> {
    names: &'a Names<'a>,
    scope: &'a Record,
    pool: &'a mut Pool,
    report: &'a mut Report,
    /// What has been compiled for each tool.
    windows: Vec<Windows>,
    rules: Vec<Vec<ToolRule>>,
}

/// A condition, and how to read it.
struct Job<'a> {
    when: Option<&'a Cond>,
    place: Place,
    strict: bool,
    remember: Option<Remember<'a>>,
}

/// A condition, compiled for each of its tools.
#[derive(Default)]
struct Compiled {
    formulas: Vec<(usize, Formula)>,
    /// The fingerprints of what it names.
    used: Vec<[u8; 32]>,
    /// The tools on which it is false for want of a control.
    idle: Vec<usize>,
}

impl<'a> Rules<'a> {
    pub fn new(names: &'a Names<'a>, scope: &'a Record, pool: &'a mut Pool, report: &'a mut Report) -> Self {
        let windows = names.tools.iter().map(|_| Windows::default()).collect();
        Rules { names, scope, pool, report, windows, rules: vec![Vec::new(); names.tools.iter().len()] }
    }

    pub fn compile(mut self, tools: &mut [Tool]) -> (Vec<Rule>, Vec<Invariant>) {
        let names = self.names;
        let rules = names.rules.iter().enumerate().map(|(index, rule)| self.rule(index, rule, tools)).collect();
        let invariants = names.invariants.iter().map(|invariant| self.invariant(invariant, tools)).collect();
        for (index, written) in names.tools.iter().enumerate() {
            for (position, clause) in written.returns.iter().enumerate().filter(|(_, clause)| clause.when.is_some()) {
                let strict = clause.trust != Trust::Trusted && !clause.saved;
                let job = Job { when: clause.when.as_ref(), place: Place::Returns, strict, remember: None };
                let compiled = self.run(&job, &[index], tools).formulas.pop();
                let returns = tools.get_mut(index).and_then(|tool| tool.returns.get_mut(position));
                if let Some((returns, (_, when))) = returns.zip(compiled) {
                    returns.when = when;
                }
            }
        }
        for ((tool, rules), windows) in tools.iter_mut().zip(self.rules).zip(self.windows) {
            (tool.windows, tool.measures) = windows.finish();
            let mut sums = Reads::default();
            tool.measures.iter().flat_map(|measure| &measure.amount).for_each(|amount| sums.add_term(amount));
            for reads in rules.iter().map(|rule| self.pool.reads(&rule.when)).chain([sums]) {
                tool.reads_scope |= reads.scope;
                tool.reads_links |= reads.links;
            }
            tool.rules = rules;
        }
        (rules, invariants)
    }

    fn rule(&mut self, rule: usize, written: &RuleDecl, tools: &[Tool]) -> Rule {
        let effect = written.effect;
        let remember =
            written.remember.as_ref().map(|clause| Remember { rule, clause, variable: variable_in(&clause.value) });
        let job = Job { when: written.when.as_ref(), place: Place::Rule, strict: effect != Verdict::Allow, remember };
        let on = self.targets(&written.targets).unwrap_or_default();
        let Compiled { formulas, used, idle } = self.run(&job, &on, tools);
        for (tool, when) in formulas {
            let remembers = remember.is_some() && self.pool.reads(&when).remembered;
            if let Some(rules) = self.rules.get_mut(tool) {
                rules.push(ToolRule { rule, effect, when, remembers });
            }
        }
        warnings::idle(written, idle.into_iter().filter_map(|tool| self.names.tools.get(tool)), self.report);
        let hasher = |tokens| Sha256::new().chain_update(tokens).chain_update(used.as_flattened());
        let short = |hasher: Sha256| hex::encode(hasher.finalize().split_at(16).0).into();
        let mut meaning = hasher(written.meaning);
        for tool in on.iter().filter_map(|tool| tools.get(*tool)).filter(|_| remember.is_some()) {
            let controls = tool.controls.iter().map(|control| (&control.name, control.destination));
            meaning.update(serde_json::json!([tool.name, controls.collect::<BTreeSet<_>>()]).to_string());
        }
        Rule {
            name: written.name.text.clone(),
            effect,
            reason: written.reason.clone(),
            fingerprint: short(hasher(written.digest)),
            meaning: short(meaning),
            approver: written.approver.clone(),
            remember: written.remember.as_ref().map(|clause| clause.terms.clone()),
            span: written.span,
        }
    }

    fn invariant(&mut self, written: &InvariantDecl, tools: &[Tool]) -> Invariant {
        let job = Job { when: written.when.as_ref(), place: Place::Invariant, strict: true, remember: None };
        let on = self.targets(&written.targets).unwrap_or_default();
        let tools = self.run(&job, &on, tools).formulas;
        Invariant { name: written.name.text.clone(), never: written.never, tools, span: written.span }
    }

    fn run(&mut self, job: &Job<'_>, on: &[usize], tools: &[Tool]) -> Compiled {
        let peers: Vec<&Tool> = on.iter().filter_map(|&index| tools.get(index)).collect();
        let mut compiled = Compiled::default();
        for (&index, &tool) in on.iter().zip(&peers) {
            let Some(windows) = self.windows.get_mut(index) else { continue };
            let mut compiler = Compiler {
                names: self.names,
                scope: self.scope,
                pool: self.pool,
                report: self.report,
                tool,
                peers: &peers,
                windows,
                place: job.place,
                remember: job.remember,
                state: State::default(),
            };
            let Some(formula) = compiler.compile(job.when, job.strict) else { continue };
            if compiler.state.ranges_over_nothing && formula == Formula::Const(!job.strict) {
                compiled.idle.push(index);
            }
            // Every part is checked on every tool, so each names the same things.
            if compiled.formulas.is_empty() {
                compiled.used = compiler.state.used.into_iter().copied().collect();
            }
            compiled.formulas.push((index, formula));
        }
        compiled
    }

    /// The positions of the tools that something is on, in order.
    fn targets(&mut self, written: &Targets) -> Option<Vec<usize>> {
        let mut on = match &written.on {
            Some(names) => self.expand(names, written.span)?,
            None => {
                let count = self.names.tools.iter().len();
                self.pool.grow(count, written.span, self.report).map(|()| (0..count).collect())?
            }
        };
        let except = self.expand(&written.except, written.span)?;
        on.retain(|tool| except.binary_search(tool).is_err());
        if on.is_empty() {
            self.report.add(warnings::on_no_tool(written.span));
        }
        Some(on)
    }

    fn expand(&mut self, names: &[Name], span: Span) -> Option<Vec<usize>> {
        let mut tools = Vec::new();
        for name in distinct(names, self.report) {
            let before = tools.len();
            // After an unknown name, the condition is still checked on the other tools.
            self.names.expand(name.at(), &mut tools, self.report);
            self.pool.grow(tools.len() - before, span, self.report)?;
        }
        tools.sort_unstable();
        tools.dedup();
        Some(tools)
    }
}

/// The first variable that a value is made from.
fn variable_in(value: &Expr) -> Option<&str> {
    match &value.kind {
        ExprKind::Word(word) => Some(word.as_str()).filter(|word| !ROOTS.contains(word)),
        ExprKind::Member(base, _) => variable_in(base),
        ExprKind::List(items) => items.iter().find_map(variable_in),
        _ => None,
    }
}
