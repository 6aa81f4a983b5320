//! Checks what a tool's declaration says. Its conditions and rules are compiled later.

use foldhash::HashSet;
use smol_str::SmolStr;

use super::names::Names;
use super::types::{Types, field, innermost};
use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{ControlDecl, Name, ReturnsDecl, StoreDecl, ToolDecl};
use crate::lang::{Control, Diagnostic, Formula, Returns, Saves, Store, Tool};
use crate::model::Labels;
use crate::value::{Record, Type};

pub fn declare(tool: &ToolDecl, names: &Names<'_>, types: &mut Types<'_>, report: &mut Report) -> Tool {
    let args = types.record(&tool.args, report);
    let mut marked = HashSet::default();
    let mut controls = Vec::new();
    for written in &tool.controls {
        let Some(control) = control(tool, &args, written, report) else { continue };
        if !marked.insert(control.path.clone()) {
            let error =
                Diagnostic::error("duplicate", control.span, format!("{} is marked twice", quote(&control.name)));
            report.add(error.hint("mark it once; a destination is a control already"));
        }
        controls.push(control);
    }
    let saves = match &tool.saves {
        None => Saves::Unknown,
        Some((saved, _)) if saved.is_empty() => Saves::Nothing,
        Some((saved, lifetime)) => {
            let owner = || quote(&tool.name.text);
            let saved = distinct(saved, report).into_iter();
            let args = saved.filter_map(|name| Some(field(&args, name, (&owner, "argument"), report)?.0)).collect();
            Saves::Args { args, lifetime: *lifetime }
        }
    };
    Tool {
        name: tool.name.text.clone(),
        resource: tool.resource.as_ref().map(|fields| types.record(fields, report)),
        tags: distinct(&tool.tags, report).into_iter().map(|tag| tag.text.clone()).collect(),
        returns: tool.returns.iter().map(|clause| returns(clause, names, types, report)).collect(),
        args,
        controls,
        saves,
        stores: Vec::new(),
        verify: tool.verify,
        rules: Vec::new(),
        shadow_rules: Vec::new(),
        windows: Vec::new(),
        measures: Vec::new(),
        reads_scope: false,
        reads_attributes: false,
        peeks: false,
        reads_links: false,
        span: tool.span,
    }
}

/// Checks the `store` declarations, and tells each tool which of them it is in.
pub fn stores(names: &Names<'_>, tools: &mut [Tool], report: &mut Report) -> Vec<Store> {
    let store = |(position, written): (usize, &StoreDecl)| {
        let mut members = Vec::new();
        for member in distinct(&written.members, report) {
            names.expand(member.at(), &mut members, report);
        }
        for member in members {
            if let Some(tool) = tools.get_mut(member).filter(|tool| tool.stores.last() != Some(&position)) {
                tool.stores.push(position);
            }
        }
        Store { name: written.name.text.clone(), system_prompt: written.system_prompt, span: written.span }
    };
    names.stores.iter().enumerate().map(store).collect()
}

/// The names of a list, each once. A repeat is an error.
pub fn distinct<'n>(names: &'n [Name], report: &mut Report) -> Vec<&'n Name> {
    let mut seen = HashSet::default();
    let first = |name: &&'n Name| {
        let first = names.len() == 1 || seen.insert(&name.text);
        if !first {
            let error = Diagnostic::error("duplicate", name.span, format!("{} is listed twice", quote(&name.text)));
            report.add(error.hint("remove one"));
        }
        first
    };
    names.iter().filter(first).collect()
}

fn control(tool: &ToolDecl, args: &Record, written: &ControlDecl, report: &mut Report) -> Option<Control> {
    let (first, inner) = written.path.split_first()?;
    let (position, mut reached) = field(args, first, (&|| quote(&tool.name.text), "argument"), report)?;
    let mut path = vec![position];
    for name in inner {
        let owner = &reached.name;
        let Type::Record(record) = innermost(&reached.ty) else {
            let message = format!("{} is of type `{}`, which has no fields", quote(owner), reached.ty);
            return report
                .fail(Diagnostic::error("type", name.span, message).hint("declare it as a record, or mark all of it"));
        };
        let (position, next) = field(record, name, (&|| quote(owner), "field"), report)?;
        path.push(position);
        reached = next;
    }
    let name = SmolStr::from(written.path.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join("."));
    Some(Control {
        name,
        path,
        ty: innermost(&reached.ty).clone(),
        destination: written.destination,
        span: written.span,
    })
}

fn returns(clause: &ReturnsDecl, names: &Names<'_>, types: &mut Types<'_>, report: &mut Report) -> Returns {
    let labels = distinct(clause.labels.as_deref().unwrap_or_default(), report).into_iter();
    Returns {
        trust: clause.trust,
        saved: clause.saved,
        at: clause.at.clone().unwrap_or_default(),
        labels: labels.filter_map(|label| names.label(label.at(), report)).fold(Labels::NONE, |all, one| all | one),
        kind: clause.kind.as_ref().map(|kind| types.resolve(kind, report)),
        max: clause.max,
        when: Formula::Const(true),
        span: clause.span,
    }
}
