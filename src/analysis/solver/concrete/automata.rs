//! Finds a text that passes a set of tests, or shows that none does, by walking their automata in step.

use std::collections::VecDeque;

use foldhash::HashSet;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

use super::overlap::{Item, items};
use crate::analysis::solver::circuit::Lit;
use crate::analysis::solver::facts::{Stated, Test};
use crate::analysis::solver::groups::Group;
use crate::analysis::solver::numbers::Point;
use crate::analysis::solver::work::Work;
use crate::value::{PatternKind, Value};

const MAX_STATES: usize = 50_000;
/// A longer bound on the length would take more states than the walk has.
const MAX_BOUND: usize = 256;
/// What building an automaton costs in steps, for each byte of its expression.
const STEPS_PER_BYTE: usize = 40;
const ANYTHING: &str = "(?s:.*)";

/// The shortest text that gives these answers, and has this `.name`. A [`Test::Below`] is about its length.
pub fn shortest(tests: &[&Stated<Test>], name: Option<&str>, work: &Work) -> Option<String> {
    let [(mut wanted, _), (barred, _)] = [true, false].map(|holds| expressed(tests, holds));
    wanted.extend(name.map(|name| format!("(?:{ANYTHING}/)?{}", regex::escape(name))));
    walk(&wanted, &barred, work)?
}

/// The literals of a subset of `tests` that no text can satisfy together, if that can be proved.
pub fn conflict(tests: &[&Stated<Test>], work: &Work) -> Option<Vec<Lit>> {
    let [(wanted, held), (barred, lacked)] = [true, false].map(|holds| expressed(tests, holds));
    // Try the positive tests alone first: a smaller conflict rules out more models.
    if walk(&wanted, &[], work) == Some(None) {
        return Some(held);
    }
    (walk(&wanted, &barred, work) == Some(None)).then(|| [held, lacked].concat())
}

/// The regexes and literals of the tests whose answer is `holds`. Tests with no regex form are skipped.
fn expressed(tests: &[&Stated<Test>], holds: bool) -> (Vec<String>, Vec<Lit>) {
    let answered = tests.iter().filter(|test| test.holds == holds);
    answered.filter_map(|test| Some((expression(&test.fact)?, test.lit))).unzip()
}

fn expression(test: &Test) -> Option<String> {
    let choices = |group: &Group| {
        let spell = |item: Item| match item {
            Item::Text(glob) => {
                Some(glob.pieces().iter().map(|piece| regex::escape(piece)).collect::<Vec<_>>().join(ANYTHING))
            }
            Item::Regex(source) if group.kind == PatternKind::Regex && !group.may_be_unknown() => {
                Some(format!("(?:{source})"))
            }
            _ => None,
        };
        Some(items(group).into_iter().map(spell).collect::<Option<Vec<_>>>()?.join("|"))
    };
    match test {
        Test::Is(Value::Text(text), _) => Some(regex::escape(text)),
        Test::Is(..) => None,
        Test::Matches(group, ..) => choices(group),
        Test::Contains(group) => Some(format!("{ANYTHING}(?:{}){ANYTHING}", choices(group)?)),
        Test::Blank => Some(r"\s*".to_owned()),
        Test::Below(point) => {
            let Point { at, .. } = point.whole();
            let longest = usize::try_from(at).ok()?.checked_sub(1).filter(|longest| *longest <= MAX_BOUND)?;
            Some(format!("(?s:.{{0,{longest}}})"))
        }
    }
}

struct Automaton {
    dfa: DFA,
    cache: Cache,
    /// Whether a text has to match.
    wanted: bool,
}

impl Automaton {
    fn new(choices: &[String], wanted: bool, work: &Work) -> Option<Automaton> {
        let whole: Vec<String> = choices.iter().map(|choice| format!(r"(?:{choice})\z")).collect();
        work.spend(whole.iter().map(String::len).sum::<usize>() * STEPS_PER_BYTE).then_some(())?;
        // Clearing the cache would renumber the states, so a full one ends the walk.
        let config = DFA::config().match_kind(MatchKind::All).unicode_word_boundary(true).cache_capacity(32 << 20);
        let dfa = DFA::builder().configure(config.minimum_cache_clear_count(Some(0))).build_many(&whole).ok()?;
        Some(Automaton { cache: dfa.create_cache(), dfa, wanted })
    }
}

/// The shortest text that matches all of `wanted` and none of `barred`, or `Some(None)` if there is none.
fn walk(wanted: &[String], barred: &[String], work: &Work) -> Option<Option<String>> {
    // An extra automaton that matches any text restricts the walk to valid UTF-8.
    let valid = [ANYTHING.to_owned()];
    let each = valid.iter().chain(wanted).map(|one| Automaton::new(std::slice::from_ref(one), true, work));
    let none = (!barred.is_empty()).then(|| Automaton::new(barred, false, work));
    let mut automata: Vec<Automaton> = each.chain(none).collect::<Option<_>>()?;

    // Try only one byte from each class that the automata tell apart, preferring readable ones.
    let mut kinds = HashSet::default();
    let bytes = (b'a'..=b'z').chain(b'0'..=b'9').chain(b' '..=b'~').chain(0..=u8::MAX);
    let kind = |byte| automata.iter().map(|automaton| automaton.dfa.byte_classes().get(byte)).collect::<Vec<_>>();
    let bytes: Vec<u8> = bytes.filter(|byte| kinds.insert(kind(*byte))).collect();

    let anchored = start::Config::new().anchored(Anchored::Yes);
    let first = automata.iter_mut().map(|Automaton { dfa, cache, .. }| dfa.start_state(cache, &anchored).ok());
    let first: Vec<LazyStateID> = first.collect::<Option<_>>()?;
    let mut seen = HashSet::from_iter([first.clone()]);
    let mut open = VecDeque::from([(first, Vec::new())]);
    let mut complete = true;
    while let Some((states, text)) = open.pop_front() {
        (seen.len() <= MAX_STATES && work.spend(2 * bytes.len() * automata.len() + text.len())).then_some(())?;
        let mut accepted = true;
        for (Automaton { dfa, cache, wanted }, state) in automata.iter_mut().zip(&states) {
            accepted &= dfa.next_eoi_state(cache, *state).ok()?.is_match() == *wanted;
        }
        if accepted {
            return String::from_utf8(text).ok().map(Some);
        }
        for byte in &bytes {
            let next = automata
                .iter_mut()
                .zip(&states)
                .map(|(Automaton { dfa, cache, .. }, state)| dfa.next_state(cache, *state, *byte).ok());
            let next: Vec<LazyStateID> = next.collect::<Option<_>>()?;
            if automata.iter().zip(&next).any(|(automaton, state)| automaton.wanted && state.is_dead()) {
                continue;
            }
            // A DFA with a word boundary gives up on non-ASCII bytes, so finding no text is then no proof.
            if next.iter().any(LazyStateID::is_quit) {
                complete = false;
            } else if seen.insert(next.clone()) {
                open.push_back((next, [text.as_slice(), &[*byte]].concat()));
            }
        }
    }
    complete.then_some(None)
}
