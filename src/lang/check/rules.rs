//! Compiles each rule, invariant and `returns` condition for every tool that it is on.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::compiler::{Compiler, Place, Remember, State};
use super::evidence::Windows;
use super::keyed::KeyedTypes;
use super::names::Names;
use super::pool::{Pool, Reads};
use super::terms::ROOTS;
use super::tools::distinct;
use super::warnings;
use crate::lang::report::Report;
use crate::lang::syntax::ast::{Cond, Expr, ExprKind, InvariantDecl, Name, RuleDecl, Targets};
use crate::lang::{Formula, Invariant, Rule, Span, Term, Tool, ToolRule};
use crate::model::{Trust, Verdict};
use crate::value::Record;

/// The declarations that every tool's conditions can read.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub scope: &'a Record,
    pub attributes: &'a Record,
    pub keyed: &'a KeyedTypes,
}

pub struct Rules<'a> {
    names: &'a Names<'a>,
    declared: Declared<'a>,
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
    shown: &'a [Expr],
}

/// A condition, compiled for each of its tools.
#[derive(Default)]
struct Compiled {
    formulas: Vec<(usize, Formula)>,
    /// For each formula, the values that its reason shows.
    shown: Vec<Vec<Term>>,
    /// The fingerprints of what it names.
    used: Vec<[u8; 32]>,
    /// The tools on which it is constant, with the permissive outcome, because they have no control for it to check.
    idle: Vec<usize>,
}

impl<'a> Rules<'a> {
    pub fn new(names: &'a Names<'a>, declared: Declared<'a>, pool: &'a mut Pool, report: &'a mut Report) -> Self {
        let windows = names.tools.iter().map(|_| Windows::default()).collect();
        Rules { names, declared, pool, report, windows, rules: vec![Vec::new(); names.tools.iter().len()] }
    }

    pub fn compile(mut self, tools: &mut [Tool]) -> (Vec<Rule>, Vec<Invariant>) {
        let names = self.names;
        let rules: Vec<Rule> =
            names.rules.iter().enumerate().map(|(index, rule)| self.rule(index, rule, tools)).collect();
        let invariants: Vec<_> = names.invariants.iter().map(|invariant| self.invariant(invariant, tools)).collect();
        let mut claimed = vec![Reads::default(); tools.len()];
        for (tool, when) in invariants.iter().flat_map(|invariant| &invariant.tools) {
            claimed.get_mut(*tool).into_iter().for_each(|reads| reads.add(self.pool.reads(when)));
        }
        for (index, written) in names.tools.iter().enumerate() {
            for (position, clause) in written.returns.iter().enumerate().filter(|(_, clause)| clause.when.is_some()) {
                let strict = clause.trust != Trust::Trusted && !clause.saved;
                let job = Job { when: clause.when.as_ref(), place: Place::Returns, strict, remember: None, shown: &[] };
                let compiled = self.run(&job, &[index], tools).formulas.pop();
                let returns = tools.get_mut(index).and_then(|tool| tool.returns.get_mut(position));
                if let Some((returns, (_, when))) = returns.zip(compiled) {
                    returns.when = when;
                }
            }
        }
        for (((tool, own), windows), claimed) in tools.iter_mut().zip(self.rules).zip(self.windows).zip(claimed) {
            (tool.windows, tool.measures) = windows.finish();
            (tool.shadow_rules, tool.rules) =
                own.into_iter().partition(|own| rules.get(own.rule).is_some_and(|rule| rule.shadow));
            note_reads(tool, claimed, self.pool);
        }
        (rules, invariants)
    }

    fn rule(&mut self, rule: usize, written: &RuleDecl, tools: &[Tool]) -> Rule {
        let effect = written.effect;
        let remember = written.remember.as_ref();
        let remember = remember.map(|clause| Remember { rule, clause, variable: variable_in(&clause.value) });
        let place = if written.shadow { Place::Recorded } else { Place::Rule };
        let job = Job {
            when: written.when.as_ref(),
            place,
            strict: effect != Verdict::Allow,
            remember,
            shown: &written.shown,
        };
        let on = self.targets(&written.targets).unwrap_or_default();
        let Compiled { formulas, shown, used, idle } = self.run(&job, &on, tools);
        for ((tool, when), shown) in formulas.into_iter().zip(shown) {
            let remembers = remember.is_some() && self.pool.reads(&when).remembered;
            if let Some(rules) = self.rules.get_mut(tool) {
                rules.push(ToolRule { rule, effect, when, remembers, shown });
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
            shadow: written.shadow,
            reason: written.reason.clone(),
            reason_parts: written.reason_parts.clone(),
            fingerprint: short(hasher(written.digest)),
            meaning: short(meaning),
            approver: written.approver.clone(),
            remember: written.remember.as_ref().map(|clause| clause.terms.clone()),
            span: written.span,
        }
    }

    fn invariant(&mut self, written: &InvariantDecl, tools: &[Tool]) -> Invariant {
        let job =
            Job { when: written.when.as_ref(), place: Place::Invariant, strict: true, remember: None, shown: &[] };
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
                declared: self.declared,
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
            // The condition uses the same declarations on every tool, so take the first tool's list.
            if compiled.formulas.is_empty() {
                compiled.used = compiler.state.used.iter().map(|digest| **digest).collect();
            }
            compiled.shown.push(job.shown.iter().filter_map(|value| compiler.shown(value)).collect());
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
        if let Some(among) = &written.among {
            on.retain(|tool| self.names.tools.get(*tool).is_some_and(|tool| among.contains(&tool.name.text)));
        }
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

/// Notes what has to be read from a call to `tool`. `claimed` is what its invariants read.
fn note_reads(tool: &mut Tool, claimed: Reads, pool: &Pool) {
    let (mut deciding, mut recorded) = (Reads::default(), Reads::default());
    tool.rules.iter().for_each(|rule| deciding.add(pool.reads(&rule.when)));
    tool.shadow_rules.iter().for_each(|rule| recorded.add(pool.reads(&rule.when)));
    recorded.add(pool.terms_read(tool.rules.iter().chain(&tool.shadow_rules).flat_map(|rule| &rule.shown)));
    let mut peeks = claimed.scope || claimed.attributes;
    for window in &tool.windows {
        let mut reads = pool.terms_read(window.amount.iter().chain(&window.selection.by));
        reads.add(pool.reads(&window.selection.when));
        peeks |= reads.scope || reads.attributes;
        if tool.measures.iter().any(|measure| window.measures.contains(&measure.name)) {
            if window.enforced { deciding.add(reads) } else { recorded.add(reads) }
        }
    }
    (tool.reads_scope, tool.reads_attributes) = (deciding.scope, deciding.attributes);
    tool.reads_links = deciding.links || recorded.links;
    tool.peeks = peeks || recorded.scope || recorded.attributes;
}

/// The first variable that a value is made from.
fn variable_in(value: &Expr) -> Option<&str> {
    match &value.kind {
        ExprKind::Word(word) => Some(word.as_str()).filter(|word| !ROOTS.contains(word)),
        ExprKind::Member(inner, _) | ExprKind::Keyed(_, inner) | ExprKind::Calendar(_, inner, _) => variable_in(inner),
        ExprKind::List(items) => items.iter().find_map(variable_in),
        _ => None,
    }
}
