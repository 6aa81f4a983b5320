//! Patterns over simple commands, word by word. A lone `*` is any number of words; inside a word it is any text.
//!
//! Under `All` a simple command matches as it is written, assignments included, and never if it writes a file. It is
//! unknown if it would match for some value of its expansions. `Any` is in [`super::forbidden`].

use smol_str::SmolStr;

use super::forbidden::Forbidden;
use super::glob::{Glob, Step, match_steps};
use super::{Faults, Index, parse_all};
use crate::model::{Quantity, Truth};
use crate::shell::{Simple, Word};
use crate::value::Command;

/// One item of a `command` pattern.
#[derive(Clone, Debug)]
pub(crate) struct CommandItem {
    /// Over the unquoted words.
    pub(crate) steps: Vec<Step>,
    forbidden: Forbidden,
}

pub(super) fn compile(items: &[SmolStr]) -> Result<Index<CommandItem>, Faults> {
    Ok(Index::new(parse_all(items, parse)?, |item| item.forbidden.program.literal().cloned()))
}

fn parse(source: &str) -> Result<CommandItem, String> {
    // Most items are plain words, for which the shell's parser would only slow the start.
    let plain = source.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" *-_./:+@%~".contains(&byte));
    let (globs, assignments): (Vec<Glob>, _) = if plain {
        (source.split_whitespace().map(Glob::new).collect(), 0)
    } else {
        let command = Command::parse(source)?;
        let mut parts = command.simple_commands();
        let (Some(part), None) = (parts.next(), parts.next()) else {
            return Err("an item is one simple command; pipes, `&&` and the like are judged part by part".to_owned());
        };
        if !part.writes.is_empty() {
            return Err("an item has no redirect; to judge the files that a command writes, use `.writes`".to_owned());
        }
        if part.words.iter().any(Word::has_expansion) {
            return Err("an item has no variables; use `*`".to_owned());
        }
        // The shell takes a `*` as a wildcard only where it is unquoted, and so does an item.
        (part.words.iter().map(possible).collect(), part.assignments().len())
    };
    if globs.len() == assignments {
        return Err("an item needs a program's name".to_owned());
    }
    let steps: Vec<Step> =
        globs.into_iter().map(|glob| if glob.matches_everything() { Step::Run } else { Step::One(glob) }).collect();
    Ok(CommandItem { forbidden: Forbidden::new(steps.get(assignments..).unwrap_or_default()), steps })
}

/// Every text that `word` may turn into.
pub(super) fn possible(word: &Word) -> Glob {
    if word.splits() { Glob::new("*") } else { word.pieces().collect() }
}

pub(super) fn matches(items: &Index<CommandItem>, command: &Command, quantity: Quantity) -> Truth {
    quantity.over(command.simple_commands().map(|part| {
        let listed = Truth::any(candidates(items, part.invocation()).map(|item| item.lists(part)));
        match quantity {
            Quantity::All if part.writes.is_empty() => listed,
            Quantity::All => Truth::False,
            Quantity::Any => listed.max(Truth::any(part.runs().iter().map(|run| {
                let found = Truth::any(candidates(items, run.words()).map(|item| item.forbidden.matches(run.words())));
                if run.sure { found } else { found.min(Truth::Unknown) }
            }))),
        }
    }))
}

fn candidates<'a>(items: &'a Index<CommandItem>, words: &[Word]) -> impl Iterator<Item = &'a CommandItem> + use<'a> {
    let program = words.first().map(Word::program).unwrap_or_default();
    let (filed, all) = match program.literal() {
        Some(name) => (Some(items.under(name).chain(items.unfiled())), &[][..]),
        None => (None, items.items()),
    };
    filed.into_iter().flatten().chain(all)
}

impl CommandItem {
    fn lists(&self, part: &Simple) -> Truth {
        if match_steps(&self.steps, &part.words, surely_fits) {
            return Truth::True;
        }
        let may_fit = |glob: &Glob, word: &Word| glob.overlaps(&possible(word));
        // An unquoted expansion can become any number of words, so only the words before it have to match.
        let known = part.words.iter().take_while(|word| !word.splits()).count();
        let open = known < part.words.len() && {
            let head = part.words.get(..known).unwrap_or_default();
            (0..=self.steps.len())
                .filter_map(|end| self.steps.get(..end))
                .any(|steps| match_steps(steps, head, may_fit))
        };
        Truth::maybe(open || match_steps(&self.steps, &part.words, may_fit))
    }
}

/// Whether `word` is one word that matches `glob` whatever it expands to.
pub(super) fn surely_fits(glob: &Glob, word: &Word) -> bool {
    match (word.literal(), glob.pieces()) {
        (Some(text), _) => glob.matches(text),
        (None, [prefix, rest]) => {
            rest.is_empty() && word.has_expansion() && !word.splits() && word.prefix().starts_with(prefix.as_str())
        }
        _ => false,
    }
}
