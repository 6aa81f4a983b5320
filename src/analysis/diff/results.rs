//! Results that are trusted or labelled differently.
//!
//! The solver finds a call for each combination of truth values of the clauses' conditions. The real reader of results
//! then judges, under both policies, a document for each path that a clause names.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::documents::Documents;
use super::{Change, Direction, Line, Subject};
use crate::analysis::encode::CallEncoder;
use crate::analysis::example::{Example, evaluate};
use crate::analysis::solver::{Doubt, Lit, Outcome, Problem, Rails, Side, World};
use crate::lang::{Atom, Formula, Program, Returns, Term};
use crate::model::{Json, Trust, Truth, Verdict};
use crate::provenance::{Clause, ODD_FIELD, ReturnsRules};
use crate::value::{Field, Type};

/// The distrust and labels that make some rule permit *more*. Adding these to a result counts as a loosening.
#[derive(Default)]
pub(super) struct Contrary {
    distrust: bool,
    labels: BTreeSet<SmolStr>,
}

impl Contrary {
    pub(super) fn of(program: &Program) -> Contrary {
        let mut contrary = Contrary::default();
        // A total can be compared in either direction, so its filter may both permit and restrict.
        for window in program.tools.iter().flat_map(|tool| &tool.windows) {
            contrary.note_either_way(program, &window.selection.when);
        }
        for rule in program.tools.iter().flat_map(|tool| &tool.rules) {
            contrary.note(program, &rule.when, rule.effect == Verdict::Allow);
        }
        contrary
    }

    fn note_either_way(&mut self, program: &Program, formula: &Formula) {
        [true, false].into_iter().for_each(|permits| self.note(program, formula, permits));
    }

    /// `permits` is whether the formula's being true permits more.
    fn note(&mut self, program: &Program, formula: &Formula, permits: bool) {
        if let Formula::Atom(atom) = formula {
            for term in program.atoms.get(*atom).into_iter().flat_map(Atom::terms) {
                term.walk(&mut |term| {
                    if let Term::Fold(fold) = term {
                        self.note_either_way(program, &fold.when);
                    }
                });
            }
        }
        match formula {
            Formula::Const(_) => {}
            Formula::Not(inner) => self.note(program, inner, !permits),
            Formula::Exists(_, body) => self.note(program, body, permits),
            Formula::All(parts) | Formula::Any(parts) => {
                parts.iter().for_each(|part| self.note(program, part, permits))
            }
            Formula::Atom(atom) => match program.atoms.get(*atom) {
                Some(Atom::Trust(_, Trust::Trusted) | Atom::ConversationTrusted) => self.distrust |= !permits,
                Some(Atom::Label(labels) | Atom::Carried(labels)) if permits => {
                    self.labels.extend(program.label_names(*labels))
                }
                Some(Atom::Source(_, sources)) if permits => {
                    self.distrust |= sources.iter().any(|source| source == Trust::Untrusted.as_str());
                    let labels = sources.iter().filter_map(|source| source.strip_prefix(Atom::LABELLED));
                    self.labels.extend(labels.map(SmolStr::new));
                }
                _ => {}
            },
        }
    }
}

/// What a policy makes of a result, or of one field.
#[derive(PartialEq, Eq)]
struct Taint {
    /// The trust, and whether it comes back as saved. Orders as: untrusted, as saved, trusted.
    rank: (Trust, bool),
    labels: Vec<SmolStr>,
}

pub(super) fn changes<'p>(
    problem: &mut Problem<'p>,
    tool: &SmolStr,
    readers: &[Option<CallEncoder<'p>>; 2],
    contrary: &Contrary,
) -> Vec<Change> {
    let clauses = readers.each_ref().map(|reader| {
        let clauses = reader.iter().flat_map(|reader| reader.tool.returns.iter().map(move |clause| (reader, clause)));
        clauses
            .map(|(reader, clause)| (meaning(reader.program, clause), reader.formula(problem, &clause.when), clause))
            .collect::<Vec<_>>()
    });
    // Each clause is compared with each of the other policy.
    if !problem.work.spend(clauses.iter().map(Vec::len).product()) {
        return Vec::new();
    }
    let lacking = |side: Side| {
        let theirs = side.other().of(clauses.each_ref());
        side.of(clauses.each_ref())
            .iter()
            .filter(|(meaning, when, _)| !theirs.iter().any(|(same, also, _)| (meaning, when) == (same, also)))
    };
    let line = |side: Side| {
        lacking(side).filter_map(move |(.., clause)| {
            Some(Line::new(side, side.of(readers.each_ref()).as_ref()?.program, clause.span))
        })
    };
    let lines: Vec<Line> = line(Side::Old).chain(line(Side::New)).collect();
    if lines.is_empty() {
        return Vec::new();
    }
    // Lookups drop untrusted records, which can disable a restricting rule. So for a tool that feeds a lookup, less
    // trust may permit more.
    let provides = readers.iter().flatten().any(|reader| reader.program.looks_up(tool));
    let contrary = &Contrary { distrust: contrary.distrust || provides, labels: contrary.labels.clone() };
    let all: Vec<&Returns> = clauses.iter().flatten().map(|(.., clause)| *clause).collect();
    let conditions: Vec<Lit> =
        clauses.iter().flatten().flat_map(|(_, Rails { surely, maybe }, _)| [*surely, *maybe]).collect();
    let documents = Documents::new(&all, &problem.work);
    let conditional = all.iter().any(|clause| clause.when != Formula::Const(true));

    let mut changes: Vec<Change> = Vec::new();
    let (mut unseen, mut met) = (Vec::new(), Vec::new());
    loop {
        let goal = problem.circuit.all(unseen.iter().copied());
        let novel = |world: World| {
            let truths = readers.each_ref().map(|reader| truths(reader.as_ref(), &world));
            (!met.contains(&truths)).then_some((truths, world))
        };
        let (truths, world) = match problem.search(goal, novel) {
            Outcome::Found(found) => found,
            Outcome::Impossible => break,
            Outcome::Unknown(doubt) => return with_doubt(changes, tool, &doubt),
        };
        let held = truths.iter().flatten().flat_map(|truth| [*truth == Truth::True, *truth != Truth::False]);
        let seen = problem.circuit.all(conditions.iter().zip(held).map(|(lit, holds)| lit.apply_sign(holds)));
        unseen.push(!seen);
        met.push(truths.clone());
        for document in documents.iter(&problem.work).map(Some).chain([None]) {
            let document = document.as_ref();
            let [old, new] = [Side::Old, Side::New].map(|side| {
                read(side.of(readers.each_ref()).as_ref(), side.of(truths.each_ref()).as_slice(), document)
            });
            for (place, before) in &old {
                let after = new.iter().filter(|(same, _)| same == place).take(1);
                for (direction, what) in after.flat_map(|(_, after)| differences(before, after, contrary)) {
                    if !changes.iter().any(|known| known.direction == direction && known.summary.starts_with(&what)) {
                        let example = conditional.then(|| Example::new(tool, &world, readers.iter().flatten()));
                        let summary = format!(
                            "{what}: {place}{}",
                            document.map(|document| format!(" in {}", shorten(document))).unwrap_or_default()
                        );
                        changes.push(Change {
                            example,
                            lines: lines.clone(),
                            ..Change::new(tool, direction, Subject::Result, summary)
                        });
                    }
                }
            }
        }
    }
    let loosened = lacking(Side::Old).any(|(.., old)| lacking(Side::New).any(|(.., new)| may_loosen(old, new)));
    if loosened && !changes.iter().any(|change| change.direction == Direction::Permitted) {
        let summary = "an `as` or `max` may take more than it did, and no result that was tried shows it".to_owned();
        let change = Change::new(tool, Direction::Permitted, Subject::Result, summary);
        changes.push(Change { certain: false, lines, ..change });
    }
    changes
}

/// Whether `new` replaces `old` with a wider `as` type or `max`. Sample documents may miss that it accepts more.
fn may_loosen(old: &Returns, new: &Returns) -> bool {
    let [was, is] = [old, new].map(|clause| clause.kind.as_ref().unwrap_or(&Type::Json));
    (&old.at, old.trust, old.saved) == (&new.at, new.trust, new.saved)
        && (new.max.unwrap_or(usize::MAX) > old.max.unwrap_or(usize::MAX) || !is_within(is, was))
}

/// Whether all that is of the type `narrow` is surely of the type `wide` too.
fn is_within(narrow: &Type, wide: &Type) -> bool {
    match (narrow, wide) {
        (_, Type::Json) | (Type::Int, Type::Decimal) => true,
        (Type::Email | Type::Host | Type::Url | Type::Path | Type::Command, Type::Text) => true,
        (Type::List(narrow), Type::List(wide)) if **wide != Type::Text => is_within(narrow, wide),
        (Type::Record(narrow), Type::Record(wide)) => {
            let fits = |field: &Field| match narrow.fields.iter().find(|same| same.name == field.name) {
                Some(same) => same.optional <= field.optional && is_within(&same.ty, &field.ty),
                None => field.optional && !narrow.open,
            };
            let declared = || !narrow.open && narrow.fields.iter().all(|field| wide.position(&field.name).is_some());
            wide.fields.iter().all(fits) && (wide.open || declared())
        }
        _ => narrow == wide,
    }
}

/// All that a clause says, but for its condition.
fn meaning<'p>(program: &Program, clause: &'p Returns) -> impl PartialEq + use<'p> {
    let odd = (clause.kind.is_some() || clause.max.is_some()) && program.label(ODD_FIELD).is_some();
    let conditional = clause.when != Formula::Const(true);
    (
        clause.trust,
        clause.saved,
        &clause.at,
        &clause.kind,
        clause.max,
        program.label_names(clause.labels),
        odd,
        conditional,
    )
}

fn with_doubt(mut changes: Vec<Change>, tool: &SmolStr, doubt: &Doubt) -> Vec<Change> {
    if !changes.iter().any(|change| change.direction == Direction::Permitted) {
        changes.push(Change::unknown(tool, Direction::Permitted, Subject::Result, doubt));
    }
    changes
}

/// Whether each clause applies to the call. If the call is ill-typed, conditional clauses are unknown.
fn truths(reader: Option<&CallEncoder>, world: &World) -> Vec<Truth> {
    let truth = |reader, clause: &Returns| match clause.when {
        Formula::Const(holds) => holds.into(),
        _ => evaluate(reader, world, true, |evaluator| evaluator.truth(&clause.when, None)).unwrap_or(Truth::Unknown),
    };
    reader.iter().flat_map(|reader| reader.tool.returns.iter().map(|clause| truth(reader, clause))).collect()
}

/// The trust and labels of each field of `document` and of the whole. With `None`, those of a result still awaited.
fn read(reader: Option<&CallEncoder>, truths: &[Truth], document: Option<&Json>) -> Vec<(String, Taint)> {
    let returns =
        reader.iter().flat_map(|reader| &reader.tool.returns).zip(truths).filter(|(_, truth)| **truth != Truth::False);
    let clauses = returns.map(|(returns, truth)| Clause { returns, sure: *truth == Truth::True }).collect();
    let reading =
        ReturnsRules { clauses, odd: reader.and_then(|reader| reader.program.label(ODD_FIELD)).unwrap_or_default() };
    let worth = |trust, saved, labels| Taint {
        rank: (trust, saved),
        labels: reader.map(|reader| reader.program.label_names(labels)).unwrap_or_default(),
    };
    let mut found = Vec::new();
    let (place, (trust, labels)) = match document {
        Some(document) => {
            let whole = reading.fields(document, &mut |field| {
                found.push((format!("`{}`", field.path), worth(field.trust, field.saved, field.labels)))
            });
            ("the whole", whole)
        }
        None => ("a result that is still awaited", reading.worst()),
    };
    found.push((place.to_owned(), worth(trust, false, labels)));
    found
}

fn differences(before: &Taint, after: &Taint, contrary: &Contrary) -> Vec<(Direction, String)> {
    let tighter = |contrary: bool| if contrary { Direction::Permitted } else { Direction::Restricted };
    let state =
        if after.rank.1 { "now comes back as it was saved".to_owned() } else { format!("is now {}", after.rank.0) };
    let direction = if after.rank > before.rank { Direction::Permitted } else { tighter(contrary.distrust) };
    let trust = (before.rank != after.rank).then(|| (direction, format!("a result {state}")));
    let dropped = before.labels.iter().filter(|label| !after.labels.contains(label));
    let added = after.labels.iter().filter(|label| !before.labels.contains(label));
    let dropped = dropped.map(|label| (Direction::Permitted, format!("a result loses the label `{label}`")));
    let added =
        added.map(|label| (tighter(contrary.labels.contains(label)), format!("a result gains the label `{label}`")));
    trust.into_iter().chain(dropped).chain(added).collect()
}

fn shorten(document: &Json) -> String {
    const LONGEST: usize = 60;
    let text = document.to_string();
    let length = text.chars().count();
    if length <= LONGEST {
        format!("`{text}`")
    } else {
        format!("`{}…` ({length} characters)", text.chars().take(LONGEST).collect::<String>())
    }
}
