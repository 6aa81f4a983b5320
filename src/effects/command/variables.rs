//! The values of the variables and substitutions that a command's own text gives away.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::listings::{self, Listings};
use crate::effects::Places;
use crate::shell::{self, Simple, Word, among, is_name_char};

/// A variable is left unexpanded if it would give a text more combinations of values than this.
const MAX_SPELLINGS: usize = 64;
/// More limits past which variables are left unexpanded: a text's length, its growth, and the number of lookups.
const MAX_TEXT: usize = 16 << 10;
const MAX_GROWTH: usize = 64 << 10;
const MAX_LOOKUPS: usize = 512;
/// How many variables may stand between a word and its value.
const MAX_DEPTH: usize = 6;
const EXPORTERS: &str = "export env declare local readonly typeset";
/// These set variables that their text does not show as `name=`.
const SETTERS: &str = "read mapfile readarray getopts unset eval let";
/// Stands for a value that is one harmless word, such as a number, a date or a commit's id.
const SOME_WORD: &str = "0";

/// The variables that `text` may expand.
pub fn used(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split('$').skip(1).map(|rest| leading_name(rest.trim_start_matches('{')));
    names.filter(|name| !name.is_empty())
}

fn leading_name(text: &str) -> &str {
    text.split(|c| !is_name_char(c)).next().unwrap_or_default()
}

fn is_setter(words: &[Word]) -> bool {
    match words.first().and_then(Word::literal) {
        Some("printf") => words.iter().any(|word| word.prefix().starts_with("-v")),
        name => name.is_some_and(|name| among(SETTERS, name)),
    }
}

/// Whether `words` may set a variable that none of them names plainly.
fn sets_unseen(words: &[Word]) -> bool {
    let is_plain = |word: &Word| word.literal().is_some_and(|text| text == "-r" || text.chars().all(is_name_char));
    let names_them = words.len() > 1 && words.first().is_some_and(|program| among("read unset", program.prefix()));
    is_setter(words) && !(names_them && words.iter().all(is_plain))
}

/// The variables that `part` sets, with their values.
pub fn assigned(part: &Simple) -> impl Iterator<Item = (String, Option<Word>)> {
    let leading = part.assignments().iter();
    let runs = part.runs().iter().filter(|run| run.sure).filter_map(|run| run.words().split_first());
    let exporters = runs.filter(|(program, _)| program.program().literal().is_some_and(|name| among(EXPORTERS, name)));
    let exported = exporters
        .flat_map(|(_, args)| args)
        .filter(|word| word.prefix().contains('=') && !word.prefix().starts_with('-'));
    let setters = part.runs().iter().filter(|run| run.sure).map(|run| run.words()).filter(|words| is_setter(words));
    let named = setters.flat_map(|words| words.iter().skip(1)).filter(|word| word.prefix().starts_with(is_name_char));
    leading.chain(exported).chain(named).map(|word| {
        let name = leading_name(if word.literal() == Some("=") { part.text.as_str() } else { word.prefix() });
        (name.to_owned(), word.strip_prefix(&format!("{name}=")))
    })
}

/// A `$name` or a `$(script)` in a text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Expansion<'t> {
    Variable(&'t str),
    Substitution(&'t str),
}

/// One place where an expansion stands.
struct Slot<'t> {
    expansion: Expansion<'t>,
    start: usize,
    end: usize,
    quoted: bool,
}

/// The expansions of `text` that this shell makes, as far as its quotes are plain to follow.
fn slots(text: &str) -> Vec<Slot<'_>> {
    let (mut slots, mut rest, mut quoted) = (Vec::new(), text, false);
    let mut step = || -> Option<()> {
        let (_, marked) = rest.split_at(rest.find(['$', '"', '\'', '\\', '`'])?);
        let (mark, after) = marked.split_at(1);
        let (expansion, later) = match mark {
            "\\" => (None, after.get(after.chars().next()?.len_utf8()..)?),
            "'" if !quoted => (None, after.split_once('\'')?.1),
            "`" => return None,
            "$" if after.starts_with("((") => (None, after.split_once("))")?.1),
            "$" if after.starts_with('\'') && !quoted => return None,
            "$" if after.starts_with('(') => {
                let (script, later) = shell::split_substitution(after.get(1..)?)?;
                (Some(Expansion::Substitution(script)), later)
            }
            "$" if after.starts_with('{') => {
                let (inner, later) =
                    after.get(1..)?.split_once('}').filter(|(inner, _)| !inner.contains(['"', '\'', '$', '\\']))?;
                (inner.chars().all(is_name_char).then_some(Expansion::Variable(inner)), later)
            }
            "$" if after.starts_with('$') => (None, after.get(1..)?),
            "$" => {
                let name = leading_name(after);
                ((!name.is_empty()).then_some(Expansion::Variable(name)), after.get(name.len()..)?)
            }
            _ => {
                quoted ^= mark == "\"";
                (None, after)
            }
        };
        let (start, end) = (text.len() - marked.len(), text.len() - later.len());
        slots.extend(expansion.map(|expansion| Slot { expansion, start, end, quoted }));
        rest = later;
        Some(())
    };
    while step().is_some() {}
    slots
}

/// `value` as it must be written to mean the same in place of an expansion, if it can be.
fn spell(value: &str, quoted: bool, may_split: bool) -> Option<String> {
    let is_plain = |c: char| is_name_char(c) || "-./:@%+,=~*?".contains(c);
    if !value.is_empty() && value.chars().all(|c| is_plain(c) || (c == ' ' && may_split && !quoted)) {
        return Some(value.to_owned());
    }
    quoted.then(|| {
        ["\\", "\"", "$", "`"].iter().fold(value.to_owned(), |text, mark| text.replace(mark, &format!("\\{mark}")))
    })
}

/// What is known of one script's variables.
pub struct Scope<'a> {
    parts: &'a [Simple],
    places: &'a Places,
    /// Whether it starts in the call's own folder.
    outermost: bool,
    /// The parts that assign each.
    assignments: HashMap<String, Vec<&'a Simple>>,
    /// Whether the script may set variables that it does not name, as `eval` can. If so, none is expanded.
    volatile: bool,
    lookups: usize,
}

impl<'a> Scope<'a> {
    pub fn new(parts: &'a [Simple], places: &'a Places, outermost: bool) -> Scope<'a> {
        let mut assignments: HashMap<String, Vec<&Simple>> = HashMap::default();
        // The parser emits a synthetic assignment before the body of a `for` over an upper-case name. Do not count it.
        let opens_loop = |at: usize, part: &Simple| {
            let over = parts.get(at + 1).and_then(|next| next.flow.loops.get(part.flow.loops.len()..)?.last());
            *part.words == [Word::plain("=")]
                && over.is_some_and(|over| part.text.strip_suffix('=') == Some(&over.variable))
        };
        // Nor count the `read` of a `while read`, the first part in its loop: the loop already supplies the values.
        let reads_line = |at: usize, part: &Simple| {
            let outer =
                at.checked_sub(1).and_then(|before| parts.get(before)).map_or(0, |before| before.flow.loops.len());
            part.flow.loops.len() > outer
                && is_setter(part.invocation())
                && part
                    .flow
                    .loops
                    .last()
                    .is_some_and(|over| over.values.starts_with("$(") && part.text.ends_with(&over.variable))
        };
        for (_, part) in parts.iter().enumerate().filter(|(at, part)| !opens_loop(*at, part) && !reads_line(*at, part))
        {
            assigned(part).for_each(|(name, _)| assignments.entry(name).or_default().push(part));
        }
        let volatile = parts.iter().flat_map(|part| part.runs()).any(|run| run.sure && sets_unseen(run.words()));
        Scope { parts, places, outermost, assignments, volatile, lookups: 0 }
    }

    /// Whether the script itself has given `name` its value wherever it uses it.
    pub fn is_own(&self, name: &str) -> bool {
        let uses = |text: &str| used(text).any(|used| used == name);
        let mut users = self.parts.iter().filter(|part| {
            uses(&part.text)
                || part.input.iter().any(Word::has_expansion)
                || part.flow.loops.iter().any(|over| uses(&over.values))
        });
        let is_bound =
            |part| self.is_set_before(part, name) || part.flow.loops.iter().any(|over| over.variable == name);
        users.next().is_some_and(is_bound) && users.all(is_bound)
    }

    /// `part` with each combination of its known values filled in; none if it has no such value.
    pub fn spellings(&mut self, part: &Simple, listings: &mut Listings) -> Vec<Simple> {
        let texts = self.fill(&part.text, part, 0, listings);
        let parse = |text: &String| shell::parse(text).ok()?.into_iter().next().filter(|_| *text != part.text);
        texts.iter().map(parse).collect::<Option<_>>().unwrap_or_default()
    }

    /// `text`, which stands in `part`, with each combination of the known values filled in.
    fn fill(&mut self, text: &str, part: &Simple, depth: usize, listings: &mut Listings) -> Vec<String> {
        let slots = if text.len() > MAX_TEXT || depth > MAX_DEPTH { Vec::new() } else { slots(text) };
        let mut choices: Vec<BTreeMap<Expansion, String>> = vec![BTreeMap::new()];
        let expansions: std::collections::BTreeSet<Expansion> = slots.iter().map(|slot| slot.expansion).collect();
        let may_split = part.assignments().is_empty();
        for expansion in expansions {
            self.lookups += 1;
            let own: Vec<&Slot> = slots.iter().filter(|slot| slot.expansion == expansion).collect();
            let values = match expansion {
                _ if self.lookups > MAX_LOOKUPS || self.volatile => None,
                // Replace `$PWD` with `.` only as a path's whole first step: not in `$PWD-old` or `/$PWD`.
                Expansion::Variable("PWD") | Expansion::Substitution("pwd") => {
                    let whole = depth == 0
                        && !self.assignments.contains_key("PWD")
                        && own.iter().all(|slot| begins_path(text, slot));
                    whole.then(|| vec![".".to_owned()])
                }
                Expansion::Variable(name) => self.variable(name, part, depth + 1, listings),
                Expansion::Substitution(script) => self.printed(script, part, depth + 1, listings),
            };
            let fits = |values: &Vec<String>| {
                let growth = values.iter().map(String::len).sum::<usize>() * own.len() * choices.len();
                (1..=MAX_SPELLINGS).contains(&(values.len() * choices.len()))
                    && growth <= MAX_GROWTH
                    && values.iter().all(|value| own.iter().all(|slot| spell(value, slot.quoted, may_split).is_some()))
            };
            let Some(values) = values.filter(fits) else { continue };
            let with = |choice: &BTreeMap<_, _>, value: &String| {
                choice.clone().into_iter().chain([(expansion, value.clone())]).collect()
            };
            choices = choices.iter().flat_map(|choice| values.iter().map(|value| with(choice, value))).collect();
        }
        let write = |choice: &BTreeMap<Expansion, String>| {
            let mut filled = text.to_owned();
            for slot in slots.iter().rev() {
                if let Some(value) = choice.get(&slot.expansion).and_then(|value| spell(value, slot.quoted, may_split))
                {
                    filled.replace_range(slot.start..slot.end, &value);
                }
            }
            filled
        };
        choices.iter().map(write).collect()
    }

    /// Whether an assignment to `name` surely comes before `part`, and lasts.
    fn is_set_before(&self, part: &Simple, name: &str) -> bool {
        let before = std::iter::successors(part.flow.after, |at| self.parts.get(*at)?.flow.after);
        let lasts =
            |part: &&Simple| part.invocation().first().is_none_or(|word| among("export local readonly", word.prefix()));
        before
            .filter_map(|at| self.parts.get(at))
            .filter(lasts)
            .flat_map(assigned)
            .any(|(assigned, _)| assigned == name)
    }

    /// Every value that `name` may have in `part`.
    fn variable(&mut self, name: &str, part: &Simple, depth: usize, listings: &mut Listings) -> Option<Vec<String>> {
        let assigners = self.assignments.get(name).cloned().unwrap_or_default();
        let loops = |part: &Simple| part.flow.loops.iter().filter(|over| over.variable == name).count();
        let mut values = Vec::new();
        match part.flow.loops.iter().rev().find(|over| over.variable == name) {
            // Use the loop's values only if nothing else sets the name. Even a nested loop would leave its last value.
            Some(over) if assigners.is_empty() && self.parts.iter().all(|other| loops(other) < 2) => {
                let mut outside = Simple::default();
                outside.flow = part.flow.clone();
                outside.flow.loops.retain(|outer| outer.variable != name);
                for text in self.fill(&over.values, &outside, depth, listings) {
                    let words = shell::parse(&format!(": {text}")).ok()?.into_iter().next()?.words;
                    values.extend(words.iter().skip(1).cloned());
                }
            }
            _ if self.parts.iter().any(|other| loops(other) > 0) => return None,
            None if assigners.is_empty() => {
                return Some(vec![match name {
                    "HOME" => self.places.home.as_ref()?.to_str()?.to_owned(),
                    "TMPDIR" => self.places.temporary.as_ref()?.to_str()?.to_owned(),
                    "RANDOM" => SOME_WORD.to_owned(),
                    _ => return None,
                }]);
            }
            None if self.is_set_before(part, name) => {
                for assigner in assigners {
                    for text in self.fill(&assigner.text, assigner, depth, listings) {
                        let filled = shell::parse(&text).ok()?.into_iter().next()?;
                        let given = assigned(&filled).filter(|(assigned, _)| assigned == name).map(|(_, value)| value);
                        values.extend(given.collect::<Option<Vec<_>>>().filter(|given| !given.is_empty())?);
                    }
                }
            }
            _ => return None,
        }
        values.iter().map(|word| (!word.has_expansion()).then(|| word.spelled().into_owned())).collect()
    }

    /// What `$(script)` may print.
    fn printed(&mut self, script: &str, part: &Simple, depth: usize, listings: &mut Listings) -> Option<Vec<String>> {
        if script.contains("<<") {
            return None;
        }
        let mut values = Vec::new();
        for text in self.fill(script, part, depth, listings) {
            let mut stages = shell::parse(&text).ok()?;
            stages.pop_if(|last| last.text == "true");
            let is_pipeline = stages.iter().enumerate().all(|(at, stage)| stage.flow.fed_by == at.checked_sub(1));
            let last = stages.last().filter(|_| is_pipeline)?;
            values.push(match listings::printed(&stages, last) {
                Some(files) => listings.stand_in(files),
                None => self.one_value(last.invocation(), part)?,
            });
        }
        values.dedup();
        Some(values)
    }

    /// The output of a known command that prints one word, or a harmless placeholder for it.
    fn one_value(&self, words: &[Word], part: &Simple) -> Option<String> {
        let words: Vec<_> =
            words.iter().map(|word| (!word.has_expansion()).then(|| word.spelled())).collect::<Option<_>>()?;
        let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        let is_option = |word: &&str| word.starts_with('-');
        let has_moved = || {
            self.parts.iter().any(|other| {
                !std::ptr::eq(other, part) && among("cd pushd", other.text.split(' ').next().unwrap_or_default())
            })
        };
        Some(match words.as_slice() {
            ["nproc" | "seq", ..]
            | ["wc", "-l" | "-c" | "-w"]
            | ["git", "merge-base", ..]
            | ["git", "branch", "--show-current"] => SOME_WORD.into(),
            ["date", format] if !format.contains(['/', '.', ' ']) => SOME_WORD.into(),
            ["git", "rev-parse", options @ .., "HEAD"]
                if options.iter().all(|word| among("--short --abbrev-ref", word)) =>
            {
                SOME_WORD.into()
            }
            ["git", "rev-parse", "--show-toplevel"] if self.outermost && !has_moved() => {
                self.places.cwd.ancestors().find(|folder| folder.join(".git").exists())?.to_str()?.to_owned()
            }
            ["mktemp"] | ["mktemp", "-d"] | ["mktemp", .., "-t", _] => "/tmp/tmp.XXXXXX".into(),
            ["mktemp", options @ .., template] if options.iter().all(|word| *word == "-d") && !is_option(template) => {
                (*template).into()
            }
            ["go", "env", "GOPATH" | "GOMODCACHE" | "GOROOT"] => {
                self.places.home.as_ref()?.join("go").to_str()?.to_owned()
            }
            ["basename", path] if !listings::is_stand_in(path) => path.trim_end_matches('/').rsplit('/').next()?.into(),
            ["dirname", path] if !listings::is_stand_in(path) => {
                path.trim_end_matches('/').rsplit_once('/').map_or(".", |(folder, _)| folder).into()
            }
            _ => return None,
        })
    }
}

/// Whether the slot is the whole first step of a path.
fn begins_path(text: &str, slot: &Slot) -> bool {
    let before = text.get(..slot.start).unwrap_or_default().trim_end_matches('"');
    let next = text.get(slot.end..).unwrap_or_default().trim_start_matches('"').chars().next();
    (before.is_empty() || [" ", "=", ":", " -I", " -L"].iter().any(|lead| before.ends_with(lead)))
        && next.is_none_or(|c| "/ :".contains(c))
}
