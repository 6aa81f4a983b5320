//! Chooses a value for one scalar: the first spelling that gives every answer asked of it.

use std::collections::BTreeMap;

use super::automata;
use super::candidates::{Seeds, Spellings, quoted};
use super::overlap::{Item, items};
use super::{Builder, Obstacle, Twin};
use crate::analysis::solver::circuit::Lit;
use crate::analysis::solver::facts::{Stated, Test};
use crate::analysis::solver::nodes::{Content, Node, Origin};
use crate::analysis::solver::search::Doubt;
use crate::model::Json;
use crate::value::{Accessor, Decimal, Type, Value};

/// What trying one spelling costs in steps, beyond one for each test.
const SPELLING_STEPS: usize = 40;
/// Limits recursion into a value's parts, which would loop when a value equals a part of itself.
const DEPTH: usize = 4;
const MAX_TEXT: usize = 1 << 20;

impl Builder<'_> {
    /// Chooses the value of `node`, whose spelling has to end in `content`.
    pub(super) fn scalar(&mut self, node: Node, content: &str, twin: Twin) -> Result<Json, Obstacle> {
        let fresh = self.fresh_word();
        let (mut passing, mut colliding) = (Vec::new(), None);
        for spelling in self.spellings(node, &fresh, content.chars().count(), DEPTH) {
            if !self.work.spend(SPELLING_STEPS + self.asked.tests_of(node).len()) {
                break;
            }
            let whole =
                self.nodes.shape(node) == &Type::Command && !self.nodes.is_simple_command(node) && !content.is_empty();
            let spelling = match (whole, spelling == fresh) {
                (true, true) => content.to_owned(),
                (true, false) => spelling,
                (false, _) => spelling + content,
            };
            let Some((value, json)) = self.read(node, &spelling) else { continue };
            // Also try a JSON number: an account accepts one and `text` does not, so it tells the two apart.
            let bare = spelling.parse().ok().map(Json::Int).filter(|json| self.nodes.shape(node).read(json).is_ok());
            let suits_twin = |json: &Json| twin.is_none_or(|(ty, fits)| ty.read(json).is_ok() == fits);
            let Some(json) = [json].into_iter().chain(bare).find(suits_twin) else { continue };
            let mut chosen = BTreeMap::new();
            if !self.suits(node, &value, &mut chosen, DEPTH) || !self.agrees(&chosen) {
                continue;
            }
            if self.collision(&chosen).is_some() {
                colliding.get_or_insert((chosen, json));
                continue;
            }
            passing.push((chosen, json));
            if passing.len() > self.spelling {
                break;
            }
        }
        let Some((chosen, json)) = passing.pop().or(colliding) else { return Err(self.obstacle(node)) };
        self.values.extend(chosen);
        Ok(json)
    }

    fn fresh_word(&mut self) -> String {
        self.words += 1;
        format!("other{}", self.words)
    }

    /// Candidate spellings for `node`. The caller appends `room` more characters, which count towards its length.
    fn spellings(&self, node: Node, fresh: &str, room: usize, depth: usize) -> Spellings<'_> {
        if self.nodes.is_number(node) {
            let number = self.numbers.get(&node).copied().unwrap_or(Decimal::ONE);
            let near = [0, 5, -5].map(|tenths| number.checked_add(Decimal::new(tenths, 1)));
            return Box::new(near.into_iter().flatten().map(move |number| match self.nodes.shape(node).at(number) {
                Some(value) => value.to_string(),
                None => number.normalize().to_string(),
            }));
        }
        let equals = self.asked.equals_of(node);
        let mut seeds = Seeds {
            fresh: fresh.to_owned(),
            items: Vec::new(),
            few: Vec::new(),
            inside: Vec::new(),
            parts: Vec::new(),
        };
        let mut known: Vec<String> = Vec::new();
        for test in equals.iter().flat_map(|node| self.asked.tests_of(*node)).filter(|test| test.holds) {
            match &test.fact {
                Test::Is(value, _) => known.extend(respellings(value)),
                Test::Matches(group, ..) => {
                    let items = items(group);
                    seeds.few.extend(items.iter().take(3));
                    seeds.items.extend(items);
                }
                Test::Contains(group) => seeds.inside.extend(items(group).first().and_then(|item| match item {
                    Item::Text(glob) => Some(glob.pieces().concat()),
                    _ => automata::shortest(&[test], None, self.work),
                })),
                Test::Blank => known.push(String::new()),
                Test::Below(_) => {}
            }
        }
        let pairs = self.asked.equal.iter().filter(|stated| stated.holds).map(|stated| [stated.fact.0, stated.fact.1]);
        let compared = pairs.filter(|pair| pair.iter().any(|one| equals.contains(one))).flatten();
        known.extend(compared.filter_map(|other| self.values.get(&other)).flat_map(respellings));
        let mut length = None;
        for (accessor, part) in
            equals.iter().filter(|_| depth > 0).flat_map(|node| self.asked.parts_of(self.nodes, *node))
        {
            if accessor == Accessor::Length {
                length = self.numbers.get(&part).and_then(|length| usize::try_from(*length).ok());
                continue;
            }
            let asks = |node: &Node| {
                !self.asked.tests_of(*node).is_empty() || !self.asked.parts_of(self.nodes, *node).is_empty()
            };
            if asks(&part)
                || accessor == Accessor::Name
                || self.asked.equal.iter().any(|stated| stated.holds && [stated.fact.0, stated.fact.1].contains(&part))
            {
                let suits = |text: &String| {
                    self.read(part, text)
                        .is_some_and(|(value, _)| self.suits(part, &value, &mut BTreeMap::new(), DEPTH))
                };
                seeds.parts.extend(
                    self.spellings(part, fresh, 0, depth - 1).filter(suits).take(3).map(|text| (accessor, text)),
                );
            }
        }
        if self.nodes.content(node) == Some(Content::OddLinks) {
            known.push(format!("https://name@{fresh}.example/"));
        }
        if let Origin::Part(_, Accessor::Scheme) = self.nodes.origin(node) {
            known.extend(["https", "http", "ftp", ""].map(str::to_owned));
        }
        if self
            .nodes
            .parent(node)
            .is_some_and(|list| matches!(self.nodes.origin(list), Origin::Part(_, Accessor::Kinds)))
        {
            known.extend(super::sql::KINDS.map(str::to_owned));
        }
        let is_text = *self.nodes.shape(node) == Type::Text;
        let names = seeds.parts.iter().filter(|(accessor, _)| *accessor == Accessor::Name);
        let names: Vec<String> = names.map(|(_, name)| name.clone()).collect();
        let walked = names.into_iter().map(Some).chain([None]).filter(move |_| is_text);
        let walked = walked.map(move |name| automata::shortest(&self.text_tests(node), name.as_deref(), self.work));
        let all = known.into_iter().chain(seeds.spellings(self.nodes.shape(node))).chain(walked.flatten());
        let length = length.filter(|length| *length <= MAX_TEXT).map(|length| length.saturating_sub(room));
        Box::new(all.flat_map(move |text| {
            let padded = length.map(|length| text.chars().chain(std::iter::repeat('x')).take(length).collect());
            [text].into_iter().chain(padded)
        }))
    }

    /// The tests on a text, on those that equal it, and on their lengths.
    fn text_tests(&self, node: Node) -> Vec<&Stated<Test>> {
        let texts = self.asked.equals_of(node);
        let parts = texts.iter().flat_map(|text| self.asked.parts_of(self.nodes, *text));
        let lengths = parts.filter(|(accessor, _)| *accessor == Accessor::Length).map(|(_, length)| length);
        texts.iter().copied().chain(lengths).flat_map(|node| self.asked.tests_of(node)).collect()
    }

    fn read(&self, node: Node, spelling: &str) -> Option<(Value, Json)> {
        let in_command = |before: &str, accessor, position| {
            let word = quoted(spelling);
            let Value::List(paths) = Type::Command.parse(&format!("{before} {word}")).ok()?.part(accessor) else {
                return None;
            };
            Some((paths.into_iter().nth(position)?, Json::from(word)))
        };
        match self.nodes.content(node) {
            Some(Content::Words) => in_command("x", Accessor::Paths, 1),
            Some(Content::Writes) => in_command("x >", Accessor::Writes, 0),
            _ => {
                let value = self.nodes.shape(node).parse(spelling).ok()?;
                let as_written = !matches!(value, Value::Int(_) | Value::Decimal(_) | Value::Bool(_) | Value::Json(_));
                let json = if as_written { spelling.into() } else { value.to_json() };
                Some((value, json))
            }
        }
    }

    /// Whether `value` and its parts pass the tests on `node` and on its equals. Notes the values in `chosen`.
    fn suits(&self, node: Node, value: &Value, chosen: &mut BTreeMap<Node, Value>, depth: usize) -> bool {
        chosen.insert(node, value.clone());
        self.asked.equals_of(node).into_iter().filter(|equal| *equal == node || !self.values.contains_key(equal)).all(
            |equal| {
                let mut unused = BTreeMap::new();
                let chosen = if equal == node { &mut *chosen } else { &mut unused };
                self.asked.tests_of(equal).iter().all(|test| test.fact.holds(value) == test.holds)
                    && self.asked.parts_of(self.nodes, equal).into_iter().all(|(accessor, part)| {
                        depth == 0 || self.suits(part, &value.part(accessor), chosen, depth - 1)
                    })
            },
        )
    }

    /// Whether the `chosen` values compare as asked with each other and with those chosen before.
    fn agrees(&self, chosen: &BTreeMap<Node, Value>) -> bool {
        let value = |node| chosen.get(&node).or_else(|| self.values.get(&node));
        self.asked.equal.iter().all(|stated| {
            let (left, right, rail) = stated.fact;
            value(left)
                .zip(value(right))
                .is_none_or(|(left, right)| (left.equals(right) >= rail.least()) == stated.holds)
        })
    }

    /// Finds two nodes, one of them in `chosen`, whose values have the same key but whose marks contradict each other.
    pub(super) fn collision(&self, chosen: &BTreeMap<Node, Value>) -> Option<([Node; 2], [Lit; 2])> {
        let marked =
            |(node, value): (&Node, &Value)| self.asked.marks.get(node).map(|marks| (*node, value.key(), marks));
        let all: Vec<_> = self.values.iter().chain(chosen).filter_map(marked).collect();
        chosen.iter().filter_map(marked).find_map(|(node, key, marks)| {
            all.iter().filter(|(other, same, _)| *other != node && *same == key).find_map(|(other, _, theirs)| {
                let mut pairs = marks
                    .iter()
                    .flat_map(|ours| theirs.iter().flat_map(move |theirs| [(ours, theirs), (theirs, ours)]));
                let (held, lacked) =
                    pairs.find(|(held, lacked)| held.holds && !lacked.holds && held.fact.implies(&lacked.fact))?;
                Some(([node, *other], [held.lit, lacked.lit]))
            })
        })
    }

    /// Why no spelling suits `node`.
    fn obstacle(&self, node: Node) -> Obstacle {
        let mut involved = self.asked.equals_of(node);
        let mut next = 0;
        while let Some(node) = involved.get(next).copied() {
            let more =
                self.asked.parts_of(self.nodes, node).into_iter().flat_map(|(_, part)| self.asked.equals_of(part));
            let more: Vec<Node> = more.filter(|node| !involved.contains(node)).collect();
            involved.extend(more);
            next += 1;
        }
        let equalities = self
            .asked
            .equal
            .iter()
            .filter(|stated| involved.contains(&stated.fact.0) || involved.contains(&stated.fact.1));
        for text in involved.iter().filter(|node| *self.nodes.shape(**node) == Type::Text) {
            if let Some(lits) = automata::conflict(&self.text_tests(*text), self.work) {
                let class = self.asked.classes.iter().find(|class| class.members.contains(text));
                return Obstacle::Conflict(
                    [lits, class.map(|class| class.causes.clone()).unwrap_or_default()].concat(),
                );
            }
        }
        let tests = involved.iter().flat_map(|node| self.asked.tests_of(*node)).map(|test| test.lit);
        let lits: Vec<Lit> = tests.chain(equalities.map(|stated| stated.lit)).collect();
        Obstacle::Stuck(lits, Doubt::NoValue(self.nodes.name(node)))
    }
}

/// `value` as written, then spellings that equal it or may.
fn respellings(value: &Value) -> Vec<String> {
    let text = if let Value::Json(json) = value { json.to_string() } else { value.to_string() };
    let others = match value {
        Value::Url(url) => {
            let rest =
                text.split_once("://").filter(|_| url.scheme().is_some()).map_or(text.as_str(), |(_, rest)| rest);
            ["https://", "http://", ""].map(|scheme| format!("{scheme}{rest}")).to_vec()
        }
        Value::Path(_) => text.rsplit('/').take(1).map(str::to_owned).chain([format!("/{text}")]).collect(),
        Value::Command(_) => vec![format!("{text} $MORE")],
        Value::Host(host) if host.address().is_some() => vec![format!("0{text}")],
        _ => Vec::new(),
    };
    [text].into_iter().chain(others).collect()
}
