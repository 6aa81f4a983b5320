//! Shell commands, taken apart into the simple commands that they run.

mod expansion;
mod lexer;
mod limits;
mod syntax;
mod word;
pub(crate) mod wrappers;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use smol_str::SmolStr;

use super::{Cause, Path};
use crate::model::Truth;
pub(crate) use word::Word;
pub(crate) use wrappers::Run;

/// A POSIX shell command line that parses.
#[derive(Clone, Debug)]
pub struct Command {
    text: SmolStr,
    parts: Arc<[Arc<Simple>]>,
}

/// One simple command. A construct that acts without running a program, such as an assignment, is one too.
#[derive(Debug, Default)]
pub(crate) struct Simple {
    /// Its words as written, and the files that it redirects.
    pub(crate) text: String,
    /// Its assignments, then its program and arguments.
    pub(crate) words: Arc<[Word]>,
    assignments: usize,
    /// The files that it redirects into, the harmless ones aside.
    pub(crate) writes: Vec<Word>,
    pub(crate) reads: Vec<Word>,
    /// Its here-documents and here-strings.
    pub(crate) input: Vec<Word>,
    pub(crate) flow: Flow,
    runs: OnceLock<Vec<Run>>,
}

/// Where a simple command stands among the others, which it names by position.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    /// The latest one that has surely run before it, in the same shell.
    pub(crate) after: Option<usize>,
    /// The one that pipes into it.
    pub(crate) fed_by: Option<usize>,
    /// Whether it is in a loop.
    pub(crate) repeats: bool,
    /// The variable and the values of each `for` around it, outermost first.
    pub(crate) loops: Vec<Arc<(String, Vec<Word>)>>,
}

impl Command {
    /// The command as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn parse(text: &str) -> Result<Command, Cause> {
        if text.len() > limits::MAX_LENGTH {
            return Err(limits::TOO_COMPLEX);
        }
        let parts = syntax::simple_commands(text, &mut limits::Budget::of(text.len()))?;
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
        let words = self.reached().flat_map(|part| part.words.iter().chain(&part.reads));
        words.flat_map(Word::operands).map(|word| Path::of_word(&word, false)).chain(self.writes())
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = Path> {
        self.reached().flat_map(|part| &part.writes).map(|word| Path::of_word(word, true))
    }

    /// Calls `visit` with each word and here-document, unquoted.
    pub(super) fn for_each_text(&self, visit: &mut dyn FnMut(&str)) {
        for part in self.simple_commands() {
            part.all_words().for_each(|word| visit(&word.spelled()));
        }
    }

    /// Its simple commands, and those of the scripts that it hands to a shell.
    fn reached(&self) -> impl Iterator<Item = &Simple> {
        self.simple_commands()
            .flat_map(|part| std::iter::once(part).chain(part.runs().iter().filter_map(Run::script_part)))
    }

    /// Quoting and spacing do not count in one plain simple command; anything more is compared as written.
    pub(super) fn identity(&self) -> String {
        let text = self.text.trim();
        let bare = |part: &&Simple| part.assignments == 0 && part.text.split_whitespace().eq(text.split_whitespace());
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

impl Simple {
    /// What it runs: itself, and whatever it passes to a wrapper or a shell.
    pub(crate) fn runs(&self) -> &[Run] {
        self.runs.get_or_init(|| wrappers::runs(self))
    }

    /// Its program and arguments.
    pub(crate) fn invocation(&self) -> &[Word] {
        self.words.get(self.assignments..).unwrap_or_default()
    }

    /// What it prints, if it is a plain `cat` of one here-document.
    fn quoted_document(&self) -> Option<&str> {
        let [document] = self.input.as_slice() else { return None };
        document.literal().filter(|_| self.text == "cat")
    }

    fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().chain(&self.reads).chain(&self.writes).chain(&self.input)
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
