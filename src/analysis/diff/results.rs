//! Results that are trusted or labelled differently.
//!
//! The solver finds a call for each way in which the clauses' conditions can fall. The real reader of results then
//! judges, under both policies, a document for each place that a clause names.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::{Change, Direction, Line, Subject};
use crate::analysis::encode::Reader;
use crate::analysis::example::{Example, evaluate};
use crate::analysis::solver::{Doubt, Lit, Outcome, Problem, Rails, Side, Work, World, sample};
use crate::lang::{Atom, Formula, Program, Returns, Step};
use crate::model::{Json, Trust, Truth, Type, Verdict};
use crate::provenance::{Clause, ODD_FIELD, Reading};

/// What reading one document costs in steps.
const DOCUMENT_STEPS: usize = 100;
const LONGEST_FIELD: usize = 1 << 20;

/// The evidence of which a policy's rules permit more the *worse* it is.
#[derive(Default)]
pub(super) struct Contrary {
    distrust: bool,
    labels: BTreeSet<SmolStr>,
}

impl Contrary {
    pub(super) fn of(program: &Program) -> Contrary {
        let mut contrary = Contrary::default();
        for rule in program.tools.iter().flat_map(|tool| &tool.rules) {
            contrary.note(program, &rule.when, rule.effect == Verdict::Allow);
        }
        contrary
    }

    /// `permits` is whether the formula's being true permits more.
    fn note(&mut self, program: &Program, formula: &Formula, permits: bool) {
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
                _ => {}
            },
        }
    }
}

/// What a policy makes of a result, or of one field.
#[derive(PartialEq, Eq)]
struct Worth {
    /// Untrusted, then as it was saved, then trusted.
    rank: (Trust, bool),
    labels: Vec<SmolStr>,
}

pub(super) fn changes<'p>(
    problem: &mut Problem<'p>,
    tool: &SmolStr,
    readers: &[Option<Reader<'p>>; 2],
    contrary: &Contrary,
) -> Vec<Change> {
    let clauses = readers.each_ref().map(|reader| {
        let clauses = reader.iter().flat_map(|reader| reader.tool.returns.iter().map(move |clause| (reader, clause)));
        clauses
            .map(|(reader, clause)| (meaning(reader.program, clause), reader.formula(problem, &clause.when), clause))
            .collect::<Vec<_>>()
    });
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
    let all: Vec<&Returns> = clauses.iter().flatten().map(|(.., clause)| *clause).collect();
    let conditions: Vec<Lit> =
        clauses.iter().flatten().flat_map(|(_, Rails { surely, maybe }, _)| [*surely, *maybe]).collect();
    let documents = documents(&all, &problem.work);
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
        for document in documents.iter().map(Some).chain([None]).take_while(|_| problem.work.spend(DOCUMENT_STEPS)) {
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
    changes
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

/// Whether each clause applies to the call. For one that is ill-typed, that is not known.
fn truths(reader: Option<&Reader>, world: &World) -> Vec<Truth> {
    let truth = |reader, clause: &Returns| match clause.when {
        Formula::Const(holds) => holds.into(),
        _ => evaluate(reader, world, true, |evaluator| evaluator.truth(&clause.when, None)).unwrap_or(Truth::Unknown),
    };
    reader.iter().flat_map(|reader| reader.tool.returns.iter().map(|clause| truth(reader, clause))).collect()
}

/// The worth of each field of `document` and of the whole; with none, that of a result that has not come.
fn read(reader: Option<&Reader>, truths: &[Truth], document: Option<&Json>) -> Vec<(String, Worth)> {
    let returns =
        reader.iter().flat_map(|reader| &reader.tool.returns).zip(truths).filter(|(_, truth)| **truth != Truth::False);
    let clauses = returns.map(|(returns, truth)| Clause { returns, sure: *truth == Truth::True }).collect();
    let reading =
        Reading { clauses, odd: reader.and_then(|reader| reader.program.label(ODD_FIELD)).unwrap_or_default() };
    let worth = |trust, saved, labels| Worth {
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

fn differences(before: &Worth, after: &Worth, contrary: &Contrary) -> Vec<(Direction, String)> {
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

/// Documents with one field each: at, above and below every place that one clause names, or two name together.
fn documents(clauses: &[&Returns], work: &Work) -> Vec<Json> {
    let mut leaves: Vec<Json> = vec!["text".into(), "two words".into(), Json::Int(7), Json::Float(1.5)];
    leaves.extend(clauses.iter().filter_map(|clause| clause.kind.as_ref()).map(sample));
    let lengths = clauses
        .iter()
        .filter_map(|clause| clause.max)
        .filter(|most| *most < LONGEST_FIELD)
        .flat_map(|most| [most, most + 1]);
    let kinds: BTreeSet<(&str, &str)> = clauses.iter().map(|clause| padding(clause.kind.as_ref())).collect();
    leaves.extend(lengths.flat_map(|length| {
        kinds.iter().map(move |(start, end)| Json::from(format!("{start:1<0$}{end}", length.saturating_sub(end.len()))))
    }));

    let unnamed = |step: &Step| !clauses.iter().any(|clause| clause.at.contains(step));
    let key = (1..).map(|length| Step::Key("x".repeat(length).into())).find(unnamed);
    let index = (0..).map(Step::Index).find(unnamed);
    let wildcards: Vec<Step> = [index, key].into_iter().flatten().collect();
    let mut paths: Vec<Vec<Step>> = vec![Vec::new()];
    let mut known = foldhash::HashSet::default();
    for (ours, theirs) in clauses.iter().flat_map(|ours| clauses.iter().map(move |theirs| (&ours.at, &theirs.at))) {
        for path in [ours.clone(), [ours.clone(), theirs.clone()].concat()]
            .iter()
            .flat_map(|path| instances(path, theirs, &wildcards))
        {
            let starts = (0..=path.len()).filter_map(|end| path.get(..end));
            let around = starts.flat_map(|start| {
                [start.to_vec()]
                    .into_iter()
                    .chain(wildcards.iter().map(move |step| [start, std::slice::from_ref(step)].concat()))
            });
            paths.extend(around.filter(|path| work.spend(path.len()) && known.insert(path.clone())));
        }
    }
    // `..` also reaches deeper than any other clause does.
    let deepest = clauses.iter().map(|clause| clause.at.len()).max().unwrap_or(0) + 1;
    for clause in clauses.iter().filter(|clause| clause.at.contains(&Step::Below)) {
        for (depth, filler) in (2..=deepest).flat_map(|depth| wildcards.iter().map(move |filler| (depth, filler))) {
            let fill =
                |step: &Step| if *step == Step::Below { vec![filler.clone(); depth] } else { vec![step.clone()] };
            let deep = instances(&clause.at.iter().flat_map(fill).collect::<Vec<_>>(), &[], &wildcards);
            paths.extend(deep.into_iter().filter(|path| work.spend(path.len()) && known.insert(path.clone())));
        }
    }
    paths.sort_by_key(Vec::len);
    let each = paths.iter().flat_map(|path| leaves.iter().map(move |leaf| path.iter().rev().fold(leaf.clone(), wrap)));
    each.take_while(|_| work.spend(DOCUMENT_STEPS)).collect()
}

/// What stands around a run of digits in a value of this kind.
fn padding(kind: Option<&Type>) -> (&'static str, &'static str) {
    match kind {
        Some(Type::Email) => ("", "@a.example"),
        Some(Type::Host) => ("", ".example"),
        Some(Type::Url) => ("a.example/", ""),
        _ => ("", ""),
    }
}

/// `path` with its wildcards filled in: by an unnamed step, or by what `other` has in the same place.
fn instances(path: &[Step], other: &[Step], wildcards: &[Step]) -> Vec<Vec<Step>> {
    const MOST: usize = 64;
    let named = |step: &&Step| matches!(step, Step::Key(_) | Step::Index(_));
    path.iter().fold(vec![Vec::new()], |starts, step| {
        let longer = |start: &Vec<Step>| {
            let fillers = other.get(start.len()).filter(named).into_iter().chain(wildcards);
            let endings: Vec<Option<&Step>> = match step {
                Step::Each => fillers.map(Some).collect(),
                Step::Below => [None].into_iter().chain(fillers.map(Some)).collect(),
                _ => vec![Some(step)],
            };
            endings.into_iter().map(|ending| start.iter().chain(ending).cloned().collect()).collect::<Vec<_>>()
        };
        starts.iter().flat_map(longer).take(MOST).collect()
    })
}

fn wrap(inner: Json, step: &Step) -> Json {
    match step {
        Step::Key(key) => Json::Object(vec![(key.clone(), inner)]),
        Step::Index(index) => {
            Json::Array(std::iter::repeat_n(Json::Null, (*index).min(LONGEST_FIELD)).chain([inner]).collect())
        }
        Step::Each | Step::Below => inner,
    }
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
