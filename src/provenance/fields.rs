//! Gives each field of a result the trust and labels that the policy's `returns` clauses assign.

use foldhash::HashSet;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::content::Content;
use super::structure::{may_be_structure, parse_structure};
use crate::lang::{Returns, Step};
use crate::model::{Json, Labels, MAX_DEPTH, Trust};

/// The label that a field gets, if the policy declares it, for being longer or of another kind than declared.
pub const ODD_FIELD: &str = "odd_field";

/// Past this a field's path is cut short, so that a long key is not stored again for every field below it.
const MAX_PATH_BYTES: usize = 200;
/// Marks where a path was cut short.
pub const PATH_CUT: char = '…';
/// How many of a result's keys are remembered, so that the same key in each record is visited once.
const MAX_KNOWN_KEYS: usize = 1024;

/// A `returns` clause whose `when` holds, or might.
#[derive(Clone, Copy, Debug)]
pub struct Clause<'p> {
    /// The clause.
    pub returns: &'p Returns,
    /// Whether its `when` surely holds. If not, it can lower trust and add labels, but vouches for nothing.
    pub sure: bool,
}

impl Clause<'_> {
    fn trust(&self) -> Trust {
        if self.sure { self.returns.trust } else { Trust::Untrusted }
    }

    /// Among the clauses for one field the most specific wins, and among equals the least trusting.
    fn rank(&self) -> (usize, bool, bool) {
        let named = self.returns.at.iter().filter(|step| matches!(step, Step::Key(_) | Step::Index(_))).count();
        (named, self.returns.when != crate::lang::Formula::Const(true), self.trust() < Trust::Trusted)
    }
}

/// One string or number in a result.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// Where it is: `$[0].body`, with `~` after a key's own text.
    pub path: &'a str,
    /// Its text, decoded.
    pub text: &'a str,
    /// `Trusted` or `Untrusted`.
    pub trust: Trust,
    /// Its labels.
    pub labels: Labels,
    /// Whether a `returns saved` clause covers it.
    pub saved: bool,
}

impl Field<'_> {
    /// A system prompt, as one trusted field.
    pub fn system_prompt(text: &str) -> Field<'_> {
        Field { path: "$", text, trust: Trust::Trusted, labels: Labels::NONE, saved: false }
    }
}

/// What the policy says of one call's result.
#[derive(Clone, Debug, Default)]
pub struct ReturnsRules<'p> {
    /// The clauses that apply.
    pub clauses: Vec<Clause<'p>>,
    /// The policy's [`ODD_FIELD`] label, if it has one.
    pub odd: Labels,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Taint {
    trust: Trust,
    labels: Labels,
    saved: bool,
}

/// The clauses that may apply below a node, each with the rest of its path.
type Pending<'a> = SmallVec<[(&'a Clause<'a>, &'a [Step]); 4]>;

impl ReturnsRules<'_> {
    /// The lowest trust and all the labels that the result could have.
    pub fn worst(&self) -> (Trust, Labels) {
        let inner = self.clauses.iter().filter(|clause| !clause.returns.at.is_empty());
        (inner.map(Clause::trust).fold(self.root().trust, Trust::min), self.all_labels())
    }

    /// Visits each field of `content`, and gives the lowest trust and all the labels among them.
    pub fn fields(&self, content: &Json, visit: &mut dyn FnMut(Field)) -> (Trust, Labels) {
        self.walk(content, visit, None)
    }

    /// Visits each list or object that `content` holds, with a test of which nodes are trusted unless it is an error.
    pub fn trees(&self, content: &Json, visit: &mut TreeVisitor) {
        self.walk(content, &mut |_| {}, Some(&mut |tree, is_trusted| visit(tree, is_trusted)));
    }

    fn walk<'a>(
        &'a self,
        content: &Json,
        visit: &'a mut dyn FnMut(Field),
        trees: Option<&'a mut TreeVisitor<'a>>,
    ) -> (Trust, Labels) {
        let content = Content::of(content);
        let root = self.root();
        let trees = trees.map(|visit| (visit, HashSet::default()));
        let (path, keys) = ("$".to_owned(), HashSet::default());
        let mut walk = Walk { reading: self, path, keys, lowest: root.trust, labels: root.labels, visit, trees };
        for part in content.parts {
            walk.part(part);
        }
        for extra in content.extras {
            walk.node(extra, self.unread(), &Pending::new(), 0);
        }
        if content.opaque {
            walk.note(self.unread());
        }
        (walk.lowest, walk.labels)
    }

    fn root(&self) -> Taint {
        let whole = self.clauses.iter().filter(|clause| clause.returns.at.is_empty());
        assign(Taint { trust: Trust::Untrusted, labels: Labels::NONE, saved: false }, whole)
    }

    fn all_labels(&self) -> Labels {
        self.clauses.iter().fold(Labels::NONE, |all, clause| all | clause.returns.labels)
    }

    /// The trust and labels of what the clauses cannot be applied to.
    fn unread(&self) -> Taint {
        Taint { trust: Trust::Untrusted, labels: self.all_labels(), saved: false }
    }
}

fn assign<'a>(mut taint: Taint, clauses: impl Iterator<Item = &'a Clause<'a>>) -> Taint {
    if let Some(best) =
        clauses.inspect(|clause| taint.labels |= clause.returns.labels).max_by_key(|clause| clause.rank())
    {
        taint.trust = best.trust();
        taint.saved = best.sure && best.returns.saved;
    }
    taint
}

type TreeVisitor<'v> = dyn FnMut(&Json, Option<&dyn Fn(&Json) -> bool>) + 'v;

struct Walk<'a> {
    reading: &'a ReturnsRules<'a>,
    path: String,
    keys: HashSet<(SmolStr, Taint)>,
    lowest: Trust,
    labels: Labels,
    visit: &'a mut dyn FnMut(Field),
    /// For [`ReturnsRules::trees`]: its visitor, and the addresses of the trusted nodes of the part being read.
    trees: Option<(&'a mut TreeVisitor<'a>, HashSet<*const Json>)>,
}

impl<'a> Walk<'a> {
    fn part(&mut self, part: &Json) {
        let reading = self.reading;
        let pending: Pending = reading.clauses.iter().map(|clause| (clause, clause.returns.at.as_slice())).collect();
        let by_field = pending.iter().any(|(_, steps)| !steps.is_empty());
        // Unless a clause names fields, do not parse a single plain line: prose with a colon is valid YAML too.
        let structured = |text: &&str| by_field || text.contains(['\n', '{', '[']);
        // MCP servers wrap a result that is no object in `{"result": …}`.
        if let Some([(key, inner)]) = part.as_object()
            && key == "result"
            && !pending.iter().any(|(_, steps)| matches!(steps.first(), Some(Step::Key(name)) if name == key))
        {
            return self.part(inner);
        }
        let parsed = part.as_str().filter(structured).and_then(parse_structure);
        let tree = parsed.as_ref().unwrap_or(part);
        let readable =
            matches!(tree, Json::Array(_) | Json::Object(_)) && (parsed.is_some() || tree.duplicate_key().is_none());
        let error = tree.as_object().is_some_and(|fields| {
            fields.iter().any(|(key, value)| {
                key.eq_ignore_ascii_case("error")
                    && (fields.len() == 1 || value.as_str().is_some_and(|message| !message.trim().is_empty()))
            })
        });
        let reports_error = error || tree.get("error").is_some_and(|error| error.as_object().is_some());
        if let Some((visit, _)) = self.trees.as_mut().filter(|_| readable && reports_error) {
            visit(tree, None);
        }
        if by_field && (error || !readable) {
            self.node(part, reading.unread(), &Pending::new(), 0);
            return;
        }
        self.node(tree, reading.root(), &pending, 0);
        if let Some((visit, trusted)) = &mut self.trees {
            let trusted = std::mem::take(trusted);
            if readable && !reports_error {
                visit(tree, Some(&|node| trusted.contains(&std::ptr::from_ref(node))));
            }
        }
        // YAML parsing drops `#` comments, but the agent read them. If any were dropped, visit the raw text too.
        if let (Some(tree), Some(text)) = (&parsed, part.as_str())
            && text.contains('#')
        {
            let mut kept = 0;
            tree.for_each_text(&mut |text| kept += text.matches('#').count());
            if kept < text.matches('#').count() {
                self.text(text, if by_field { reading.unread() } else { reading.root() });
            }
        }
    }

    /// Gives the node's own trust.
    fn node(&mut self, json: &Json, inherited: Taint, pending: &Pending<'a>, depth: usize) -> Trust {
        let here = || pending.iter().filter(|(_, steps)| steps.is_empty()).map(|(clause, _)| *clause);
        let mut taint = assign(inherited, here());
        if here().any(|clause| is_odd(clause.returns, json)) {
            taint = Taint { trust: Trust::Untrusted, labels: taint.labels | self.reading.odd, saved: false };
            self.node(json, taint, &Pending::new(), depth);
            return taint.trust;
        }
        // A trusting `..` never looks inside a string, where planted text could spell out a field of its own.
        let reaches = |(clause, steps): &&(&Clause, &[Step])| {
            steps.first().is_some_and(|step| *step != Step::Below || (clause.trust() < taint.trust))
        };
        let goes_on = pending.iter().any(|pending| reaches(&pending));
        let inner = json.as_str().filter(|_| goes_on && depth < MAX_DEPTH).and_then(parse_structure);
        let entered: Pending;
        let (json, pending) = match &inner {
            Some(tree) => {
                entered = pending.iter().filter(reaches).copied().collect();
                (tree, &entered)
            }
            None => (json, pending),
        };
        // If a clause's path cannot be followed here, what it would have lowered or labelled could be anywhere below.
        let is_lost = |pending @ (_, steps): &&(&Clause, &[Step])| {
            steps.first().is_some_and(|step| !fits(step, json)) || (reaches(pending) && may_hide(json, steps))
        };
        taint = pending.iter().filter(is_lost).fold(taint, |taint, (clause, _)| Taint {
            trust: taint.trust.min(clause.trust()),
            labels: taint.labels | clause.returns.labels,
            ..taint
        });
        if let Some((_, trusted)) = self.trees.as_mut().filter(|_| taint.trust >= Trust::Trusted) {
            trusted.insert(json);
        }
        let length = self.path.len();
        match json {
            Json::Null | Json::Bool(_) => {}
            Json::String(text) => self.text(text, taint),
            Json::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.descend(["[", itoa::Buffer::new().format(index), "]"]);
                    self.node(item, taint, &advance(pending, |_, step| *step == Step::Index(index)), depth + 1);
                    self.path.truncate(length);
                }
            }
            Json::Object(fields) => {
                for (key, value) in fields {
                    self.descend([".", key, ""]);
                    // A clause that lowers trust matches its key in any case.
                    let next = advance(pending, |clause, step| match step {
                        Step::Key(name) => {
                            name == key || (clause.trust() < Trust::Trusted && name.eq_ignore_ascii_case(key))
                        }
                        _ => false,
                    });
                    let trust = self.node(value, taint, &next, depth + 1);
                    self.key(key, Taint { trust: trust.min(taint.trust), ..taint });
                    self.path.truncate(length);
                }
            }
            Json::Int(number) => self.text(itoa::Buffer::new().format(*number), taint),
            number => self.text(&number.to_string(), taint),
        }
        taint.trust
    }

    fn descend(&mut self, step: [&str; 3]) {
        if self.path.len() + step.iter().map(|part| part.len()).sum::<usize>() <= MAX_PATH_BYTES {
            self.path.extend(step);
        } else if !self.path.ends_with(PATH_CUT) {
            self.path.push(PATH_CUT);
        }
    }

    fn key(&mut self, key: &SmolStr, taint: Taint) {
        let known = (key.clone(), taint);
        if self.keys.contains(&known) {
            return;
        }
        if self.keys.len() < MAX_KNOWN_KEYS {
            self.keys.insert(known);
        }
        self.path.push('~');
        self.text(key, taint);
    }

    fn text(&mut self, text: &str, taint: Taint) {
        if text.trim_ascii_start().is_empty() {
            return;
        }
        self.note(taint);
        let html = [b'&', b'<'].iter().all(|mark| memchr::memchr(*mark, text.as_bytes()).is_some());
        let text = if html { html_escape::decode_html_entities(text) } else { text.into() };
        (self.visit)(Field {
            path: &self.path,
            text: &text,
            trust: taint.trust,
            labels: taint.labels,
            saved: taint.saved,
        });
    }

    fn note(&mut self, taint: Taint) {
        self.lowest = self.lowest.min(taint.trust);
        self.labels |= taint.labels;
    }
}

fn is_odd(returns: &Returns, json: &Json) -> bool {
    let mut length = 0;
    if returns.max.is_some() {
        json.for_each_text(&mut |text| length += text.chars().count());
    }
    *json != Json::Null
        && (returns.max.is_some_and(|max| length > max)
            || returns.kind.as_ref().is_some_and(|kind| kind.read(json).is_err()))
}

/// Whether `json` is a string whose structure could not be read, and that may have the field that `steps` lead to.
fn may_hide(json: &Json, steps: &[Step]) -> bool {
    let Some(text) = json.as_str().filter(|text| may_be_structure(text)) else { return false };
    let is_bracketed = text.trim_end().ends_with([']', '}']);
    match steps {
        [Step::Below, Step::Key(name), ..] => {
            (is_bracketed && text.contains('\\')) || text.to_lowercase().contains(&name.to_lowercase())
        }
        _ => is_bracketed,
    }
}

fn fits(step: &Step, json: &Json) -> bool {
    matches!(
        (step, json),
        (Step::Below, _)
            | (_, Json::Null)
            | (Step::Each | Step::Key(_), Json::Object(_))
            | (Step::Each | Step::Index(_), Json::Array(_))
    )
}

fn advance<'a>(pending: &Pending<'a>, names_child: impl Fn(&Clause, &Step) -> bool) -> Pending<'a> {
    let mut next = Pending::new();
    for &(clause, steps) in pending {
        let mut add = |steps: &'a [Step]| {
            if !next.iter().any(|(other, left)| std::ptr::eq(*other, clause) && left.len() == steps.len()) {
                next.push((clause, steps));
            }
        };
        let steps = match steps {
            [Step::Below, rest @ ..] => {
                add(steps);
                rest
            }
            _ => steps,
        };
        if let [step, rest @ ..] = steps
            && (*step == Step::Each || names_child(clause, step))
        {
            add(rest);
        }
    }
    next
}
