//! The variables whose values a command's own text gives away.

use std::cell::Cell;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Captures, Regex};

use crate::effects::Places;
use crate::shell::{Simple, Word, is_name_char};
use crate::value::Command;

/// A part with more combinations of values than this keeps its variables.
const MAX_SPELLINGS: usize = 64;
/// So does a longer part, one that its values would make this much longer, and any after this many variables.
const MAX_PART: usize = 16 << 10;
const MAX_GROWTH: usize = 64 << 10;
const MAX_LOOKUPS: usize = 512;
const EXPORTERS: [&str; 6] = ["export", "env", "declare", "local", "readonly", "typeset"];
/// These set variables that their text does not show as `name=`.
const SETTERS: [&str; 7] = ["read", "mapfile", "readarray", "getopts", "unset", "eval", "let"];

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)\}|(\((?:pwd|nproc|git rev-parse --show-toplevel)\)))")
        .expect("a valid pattern")
});

fn name<'t>(expansion: &Captures<'t>) -> &'t str {
    expansion.iter().skip(1).flatten().next().map_or("", |name| name.as_str())
}

/// The variables that `text` may expand.
pub fn used(text: &str) -> impl Iterator<Item = &str> {
    let names = text
        .split('$')
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches('{').split(|c: char| !is_name_char(c)).next());
    names.filter(|name| !name.is_empty())
}

fn sets_unseen(words: &[Word]) -> bool {
    match words.first().and_then(Word::literal) {
        Some("printf") => words.iter().any(|word| word.prefix().starts_with("-v")),
        name => name.is_some_and(|name| SETTERS.contains(&name)),
    }
}

/// The variables that `part` sets, with their values.
pub fn assigned(part: &Simple) -> impl Iterator<Item = (String, Option<Word>)> {
    let leading = part.assignments().iter();
    let runs = part.runs().iter().filter_map(|run| run.words().split_first());
    let exporters =
        runs.filter(|(program, _)| program.program().literal().is_some_and(|name| EXPORTERS.contains(&name)));
    let exported = exporters
        .flat_map(|(_, args)| args)
        .filter(|word| word.prefix().contains('=') && !word.prefix().starts_with('-'));
    let setters = part.runs().iter().map(|run| run.words()).filter(|words| sets_unseen(words));
    let named = setters.flat_map(|words| words.iter().skip(1)).filter(|word| word.prefix().starts_with(is_name_char));
    leading.chain(exported).chain(named).map(|word| {
        let text = if word.literal() == Some("=") { part.text.as_str() } else { word.prefix() };
        let name = text.split(|c| !is_name_char(c)).next().unwrap_or_default();
        (name.to_owned(), word.strip_prefix(&format!("{name}=")))
    })
}

/// What is known of one command's variables.
pub struct Scope<'a> {
    parts: &'a [&'a Simple],
    places: &'a Places,
    /// Whether this is the call's command, not a script inside it.
    outermost: bool,
    /// How often each is assigned.
    assignments: HashMap<String, usize>,
    /// Whether any may change unseen.
    volatile: bool,
    lookups: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub fn new(parts: &'a [&'a Simple], places: &'a Places, outermost: bool) -> Scope<'a> {
        let mut assignments = HashMap::default();
        // A `for` over a name in upper case comes with an assignment of its own, just before its body.
        let opens_loop = |at: usize, part: &Simple| {
            let over = parts.get(at + 1).and_then(|next| next.flow.loops.get(part.flow.loops.len()..)?.last());
            *part.words == [Word::plain("=")] && over.is_some_and(|over| part.text.strip_suffix('=') == Some(&over.0))
        };
        for (name, _) in
            parts.iter().enumerate().filter(|(at, part)| !opens_loop(*at, part)).flat_map(|(_, part)| assigned(part))
        {
            *assignments.entry(name).or_default() += 1;
        }
        let volatile = parts.iter().flat_map(|part| part.runs()).any(|run| sets_unseen(run.words()));
        Scope { parts, places, outermost, assignments, volatile, lookups: Cell::new(0) }
    }

    /// `part` with each combination of its known variables' values filled in; none if it has no such variable.
    pub fn spellings(&self, part: &Simple) -> Vec<Command> {
        let mut texts = vec![part.text.clone()];
        if !part.text.contains('$') || part.text.len() > MAX_PART {
            return Vec::new();
        }
        let names: std::collections::BTreeSet<&str> =
            EXPANSION.captures_iter(&part.text).map(|found| name(&found)).collect();
        for wanted in names {
            self.lookups.update(|lookups| lookups + 1);
            if self.lookups.get() > MAX_LOOKUPS {
                break;
            }
            let uses = |text: &str| EXPANSION.captures_iter(text).filter(|found| name(found) == wanted).count();
            // Between single quotes it is text to this shell, and may be another variable to the next.
            let quoted = part.words.iter().flat_map(Word::pieces).any(|piece| uses(piece) > 0);
            let few = |values: &Vec<String>| {
                let growth = values.iter().map(String::len).sum::<usize>() * uses(&part.text) * texts.len();
                values.len() * texts.len() <= MAX_SPELLINGS && growth <= MAX_GROWTH
            };
            let Some(values) = self.values(part, wanted).filter(|values| !quoted && few(values)) else { continue };
            let fill = |text: &String, value: &str| {
                let replace = |found: &Captures| {
                    if name(found) == wanted { value } else { found.get_match().as_str() }.to_owned()
                };
                EXPANSION.replace_all(text, replace).into_owned()
            };
            texts = texts.iter().flat_map(|text| values.iter().map(|value| fill(text, value))).collect();
        }
        texts.iter().map(|text| Command::parse(text).ok()).collect::<Option<_>>().unwrap_or_default()
    }

    /// Only values that mean the same in and out of quotes are given.
    fn values(&self, part: &Simple, name: &str) -> Option<Vec<String>> {
        let assignments = self.assignments.get(name).copied().unwrap_or(0);
        let looped =
            |part: &Simple| part.flow.loops.iter().rev().find(|over| over.0 == name).map(|over| over.1.clone());
        let words = match (name, assignments, looped(part)) {
            ("(nproc)", ..) => return Some(vec!["1".into()]),
            _ if self.volatile => return None,
            ("(pwd)" | "PWD", 0, None) => {
                // `$PWD-old` is a folder beside this one, and `/$PWD` is not `/.`.
                let whole = EXPANSION
                    .find_iter(&part.text)
                    .filter(|found| found.as_str().to_lowercase().contains("pwd"))
                    .all(|found| {
                        let (before, rest) = (part.text.get(..found.start()), part.text.get(found.end()..));
                        let before = before.unwrap_or_default().trim_end_matches('"');
                        (before.is_empty() || [" ", "=", ":", " -I", " -L"].iter().any(|lead| before.ends_with(lead)))
                            && rest
                                .unwrap_or_default()
                                .trim_start_matches('"')
                                .chars()
                                .next()
                                .is_none_or(|c| "/ :".contains(c))
                    });
                return whole.then(|| vec![".".into()]);
            }
            ("HOME", 0, None) => vec![Word::plain(self.places.home.as_ref()?.to_str()?)],
            // Only at the very start is the working folder sure to be the call's own.
            ("(git rev-parse --show-toplevel)", ..)
                if self.parts.first().is_some_and(|first| std::ptr::eq(*first, part)) && self.outermost =>
            {
                vec![Word::plain(self.places.cwd.ancestors().find(|folder| folder.join(".git").exists())?.to_str()?)]
            }
            // An inner loop over the same name leaves its last value behind.
            (_, 0, Some(_))
                if self.parts.iter().any(|other| other.flow.loops.iter().filter(|over| over.0 == name).count() > 1) =>
            {
                return None;
            }
            (_, 0, Some(words)) => words,
            (_, 1, None) if self.parts.iter().all(|other| looped(other).is_none()) => {
                let before = std::iter::successors(part.flow.after, |at| self.parts.get(*at)?.flow.after);
                let lasting =
                    |part: &&&Simple| part.invocation().first().is_none_or(|word| word.literal() == Some("export"));
                let mut given =
                    before.filter_map(|at| self.parts.get(at)).filter(lasting).flat_map(|part| assigned(part));
                vec![given.find(|(assigned, _)| assigned == name)?.1?]
            }
            _ => return None,
        };
        let plain =
            |text: &String| !text.is_empty() && text.chars().all(|c| is_name_char(c) || "-./:@%+,=~*?".contains(c));
        words.iter().map(|word| Some(word.spelled().into_owned()).filter(plain)).collect()
    }
}
