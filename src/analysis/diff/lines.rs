//! The lines that are responsible for a change.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::analysis::Place;
use crate::analysis::encode::{CallEncoder, Policies};
use crate::analysis::solver::Side;
use crate::lang::{Atom, Formula, Program, Rule, Span, Tool};

/// A declaration in one of the two policies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    /// `old` or `new`.
    pub policy: &'static str,
    /// Where it starts.
    #[serde(flatten)]
    pub place: Place,
    /// Its first line.
    pub text: String,
}

impl Line {
    pub(super) fn new(side: Side, program: &Program, span: Span) -> Line {
        let text = program.text(span).lines().next().unwrap_or_default().trim_end_matches(['{', ' ']).to_owned();
        Line { policy: side.of(["old", "new"]), place: Place::of(program, span), text }
    }
}

/// The rule called `name`.
pub(super) fn rule<'p>(program: &'p Program, name: &str) -> Option<&'p Rule> {
    program.rules.get(program.rules.binary_search_by(|rule| rule.name.as_str().cmp(name)).ok()?)
}

/// The lines to blame in both policies: the rules in `names`, the changed patterns that they use, and the tool's
/// declaration if it changed.
pub(super) fn responsible(policies: &Policies, readers: &[Option<CallEncoder>; 2], names: &[&str]) -> Vec<Line> {
    let tools = readers.each_ref().map(|reader| reader.as_ref().map(|reader| signature(reader.tool)));
    let mut lines = Vec::new();
    for side in [Side::Old, Side::New] {
        let (program, other) = (policies.program(side), policies.program(side.other()));
        let mut spans: BTreeSet<Span> = names.iter().filter_map(|name| Some(rule(program, name)?.span)).collect();
        if let Some(reader) = side.of(readers.each_ref()) {
            let named =
                |position: usize| program.rules.get(position).is_some_and(|rule| names.contains(&rule.name.as_str()));
            for compiled in reader.tool.rules.iter().filter(|compiled| named(compiled.rule)) {
                compiled.when.walk(&mut |formula| spans.extend(changed_pattern(program, other, formula)));
            }
            spans.extend((side.of(tools.each_ref()) != side.other().of(tools.each_ref())).then_some(reader.tool.span));
        }
        lines.extend(spans.into_iter().map(|span| Line::new(side, program, span)));
    }
    lines
}

/// What of a tool's declaration bears on its calls, in no order.
fn signature(tool: &Tool) -> BTreeSet<String> {
    let records = [("args", Some(&tool.args)), ("resource", tool.resource.as_ref())];
    let fields = records.into_iter().filter_map(|(name, record)| Some((name, record?))).flat_map(|(name, record)| {
        let fields =
            record.fields.iter().map(move |field| format!("{name} {} {} {}", field.name, field.ty, field.optional));
        fields.chain([format!("{name} {}", record.open)])
    });
    let controls = tool.controls.iter().map(|control| format!("control {} {}", control.name, control.destination));
    fields.chain(controls).chain(tool.tags.iter().map(|tag| format!("tag {tag}"))).collect()
}

fn changed_pattern(program: &Program, other: &Program, formula: &Formula) -> Option<Span> {
    let Formula::Atom(atom) = formula else { return None };
    let (Atom::Matches { pattern, .. } | Atom::Contains(_, pattern)) = program.atoms.get(*atom)? else { return None };
    let ours = program.patterns.get(*pattern).filter(|named| !named.name.is_empty())?;
    let theirs = other.patterns.iter().find(|named| named.name == ours.name)?;
    (theirs.pattern.items() != ours.pattern.items()).then_some(ours.span)
}
