//! Shell commands, taken apart into the simple commands that they run.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smol_str::SmolStr;

use super::{Cause, Path};
use crate::model::Truth;
use crate::shell::{self, Run, Simple, Word};

/// A POSIX shell command line that parses.
#[derive(Clone, Debug)]
pub struct Command {
    text: SmolStr,
    parts: Arc<[Arc<Simple>]>,
}

impl Command {
    /// The command as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn parse(text: &str) -> Result<Command, Cause> {
        let parts = shell::parse(text)?;
        if parts.is_empty() {
            return Err("the command is empty");
        }
        Ok(Command { text: text.into(), parts: parts.into_iter().map(Arc::new).collect() })
    }

    pub(crate) fn simple_commands(&self) -> impl ExactSizeIterator<Item = &Simple> {
        self.parts.iter().map(Arc::as_ref)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Command> {
        self.parts.iter().map(|part| Command { text: part.text.as_str().into(), parts: Arc::new([Arc::clone(part)]) })
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = Path> {
        let words = self.with_nested().flat_map(|part| part.words.iter().chain(&part.reads));
        words.flat_map(Word::operands).map(|word| Path::of_word(&word, false)).chain(self.writes())
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = Path> {
        self.with_nested().flat_map(|part| &part.writes).map(|word| Path::of_word(word, true))
    }

    /// Calls `visit` with each word and here-document, unquoted.
    pub(super) fn for_each_text(&self, visit: &mut dyn FnMut(&str)) {
        for part in self.simple_commands() {
            part.all_words().for_each(|word| visit(&word.spelled()));
        }
    }

    /// Its simple commands, and those of the scripts that it hands to a shell.
    fn with_nested(&self) -> impl Iterator<Item = &Simple> {
        self.simple_commands()
            .flat_map(|part| std::iter::once(part).chain(part.runs().iter().filter_map(Run::script_part)))
    }

    /// Quoting and spacing do not count in one plain simple command; anything more is compared as written.
    pub(super) fn identity(&self) -> String {
        let text = self.text.trim();
        let bare =
            |part: &&Simple| part.assignments().is_empty() && part.text.split_whitespace().eq(text.split_whitespace());
        let only =
            self.simple_commands().next().filter(|_| self.parts.len() == 1 && !text.contains(['<', '>', '~', '$']));
        let words = only.filter(bare).and_then(|part| part.words.iter().map(Word::quoted).collect::<Option<Vec<_>>>());
        words.map_or_else(|| text.to_owned(), |words| words.join(" "))
    }

    pub(super) fn equals(&self, other: &Command) -> Truth {
        let expands =
            |command: &Command| command.simple_commands().flat_map(Simple::all_words).any(Word::has_expansion);
        if expands(self) || expands(other) { Truth::Unknown } else { (self.identity() == other.identity()).into() }
    }
}

impl PartialEq for Command {
    fn eq(&self, other: &Command) -> bool {
        self.text == other.text
    }
}

impl Eq for Command {}

impl Hash for Command {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
