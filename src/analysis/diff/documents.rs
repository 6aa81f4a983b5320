//! The results on which two policies' `returns` clauses are compared.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::analysis::solver::Work;
use crate::lang::{Returns, Step};
use crate::model::{Json, MAX_MESSAGE_BYTES};
use crate::value::Type;

/// What reading one document costs in steps, beyond what its size and the clauses add.
const DOCUMENT_STEPS: usize = 100;
/// What a path or a list item costs in steps: enough that the limit on steps is also one on memory.
const ITEM_STEPS: usize = 8;
const MAX_FIELD: usize = 1 << 20;

/// Test results with one field each: at, above and below every path that one clause names, or two name together.
pub(super) struct Documents {
    paths: Vec<Vec<Step>>,
    leaves: Vec<Json>,
    clauses: usize,
}

impl Documents {
    /// If `work` runs out, the set of documents is incomplete.
    pub(super) fn new(clauses: &[&Returns], work: &Work) -> Documents {
        Documents { leaves: leaves(clauses, work), paths: paths(clauses, work), clauses: clauses.len() }
    }

    /// Builds the documents lazily, charging `work` for each one first, and stops when `work` runs out.
    pub(super) fn iter(&self, work: &Work) -> impl Iterator<Item = Json> {
        let pairs = self.paths.iter().flat_map(|path| self.leaves.iter().map(move |leaf| (path, leaf)));
        let paid = |(path, leaf): &(&Vec<Step>, &Json)| {
            let items: usize = path.iter().map(padding_items).sum();
            let text = leaf.as_str().map_or(0, str::len);
            work.spend(DOCUMENT_STEPS + (items + 1).saturating_mul(ITEM_STEPS + self.clauses) + text / 16)
        };
        pairs.take_while(paid).map(|(path, leaf)| path.iter().rev().fold(leaf.clone(), wrap))
    }
}

fn leaves(clauses: &[&Returns], work: &Work) -> Vec<Json> {
    let mut leaves: Vec<Json> = vec!["text".into(), "two words".into(), Json::Int(7), Json::Float(1.5)];
    let mut known = BTreeSet::new();
    for leaf in clauses.iter().filter_map(|clause| clause.kind.as_ref()).map(Type::sample) {
        let text = leaf.to_string();
        if !work.spend(text.len() * ITEM_STEPS) {
            break;
        }
        leaves.extend(known.insert(text).then_some(leaf));
    }
    let limits = clauses.iter().filter_map(|clause| clause.max).filter(|most| *most < MAX_FIELD);
    let lengths: BTreeSet<usize> = limits.flat_map(|most| [most, most + 1]).collect();
    let kinds: BTreeSet<(&str, &str)> = clauses.iter().map(|clause| padding(clause.kind.as_ref())).collect();
    for length in lengths.into_iter().take_while(|length| work.spend(length * kinds.len())) {
        leaves.extend(kinds.iter().map(|(start, end)| {
            Json::from([start, "1".repeat(length.saturating_sub(start.len() + end.len())).as_str(), end].concat())
        }));
    }
    leaves
}

fn paths(clauses: &[&Returns], work: &Work) -> Vec<Vec<Step>> {
    let named: HashSet<&Step> = clauses.iter().flat_map(|clause| &clause.at).collect();
    let key = (1..).map(|length| Step::Key("x".repeat(length).into())).find(|step| !named.contains(step));
    let index = (0..).map(Step::Index).find(|step| !named.contains(step));
    let wildcards: Vec<Step> = [index, key].into_iter().flatten().collect();
    let mut paths: Vec<Vec<Step>> = vec![Vec::new()];
    let mut known = HashSet::from_iter([Vec::new()]);
    let mut is_new =
        |path: &Vec<Step>| work.spend(path.len()) && known.insert(path.clone()) && work.spend(path.len() * ITEM_STEPS);
    let pairs = clauses.iter().flat_map(|ours| clauses.iter().map(move |theirs| (&ours.at, &theirs.at)));
    for (ours, theirs) in pairs.take_while(|_| work.spend(ITEM_STEPS)) {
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
            paths.extend(around.filter(&mut is_new));
        }
    }
    // `..` matches at any depth, so also try it at depths beyond the longest clause's path.
    let deepest = clauses.iter().map(|clause| clause.at.len()).max().unwrap_or(0) + 1;
    for clause in clauses.iter().filter(|clause| clause.at.contains(&Step::Below)) {
        let fillings = (2..=deepest).flat_map(|depth| wildcards.iter().map(move |filler| (depth, filler)));
        for (depth, filler) in fillings.take_while(|_| !work.is_spent()) {
            let fill =
                |step: &Step| if *step == Step::Below { vec![filler.clone(); depth] } else { vec![step.clone()] };
            let deep = instances(&clause.at.iter().flat_map(fill).collect::<Vec<_>>(), &[], &wildcards);
            paths.extend(deep.into_iter().filter(&mut is_new));
        }
    }
    paths.sort_by_key(Vec::len);
    paths
}

/// How many filler items precede the index that `step` names. Capped: no message has more items than bytes.
fn padding_items(step: &Step) -> usize {
    if let Step::Index(index) = step { (*index).min(MAX_MESSAGE_BYTES) } else { 0 }
}

/// The prefix and suffix that turn a run of digits into a valid value of this type.
fn padding(kind: Option<&Type>) -> (&'static str, &'static str) {
    match kind {
        Some(Type::Email) => ("", "@a.example"),
        Some(Type::Host) => ("", ".example"),
        Some(Type::Url) => ("a.example/", ""),
        _ => ("", ""),
    }
}

/// `path` with each wildcard replaced by one of `wildcards`, or by the step that `other` has at the same position.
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
        Step::Key(key) => Json::Object([(key.clone(), inner)].into()),
        Step::Index(_) => Json::Array(std::iter::repeat_n(Json::Null, padding_items(step)).chain([inner]).collect()),
        Step::Each | Step::Below => inner,
    }
}
