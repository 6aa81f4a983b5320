//! The shell front end: reads a POSIX or Bash script into the simple commands that it runs. It never looks at the disk.

#[cfg(feature = "shell")]
mod expansion;
#[cfg(feature = "shell")]
mod grammar;
#[cfg(feature = "shell")]
mod lexer;
mod limits;
mod options;
mod runs;
mod table;
mod word;

use std::sync::{Arc, OnceLock};

pub(crate) use options::{Options, among};
pub(crate) use runs::{Run, may_run_others};
pub(crate) use table::{Effect, FileUse, Listed, Role, Table};
pub(crate) use word::{Word, is_name_char};

/// Why a script is refused. It is static, so that it can never repeat the script.
type Cause = &'static str;

/// Every simple command that `text` may run, those in substitutions, branches and function bodies included.
pub(crate) fn parse(text: &str) -> Result<Vec<Simple>, Cause> {
    if text.len() > limits::MAX_LENGTH {
        return Err(limits::TOO_COMPLEX);
    }
    parse_within(text, &mut limits::Budget::of(text.len()))
}

/// Splits what follows a `$(` into the script inside it and what follows its `)`.
#[cfg(feature = "cli")]
pub(crate) fn split_substitution(text: &str) -> Option<(&str, &str)> {
    let (_, rest) = grammar::substitution(text, &mut limits::Budget::of(text.len())).ok()?;
    Some((text.strip_suffix(rest)?.strip_suffix(')')?, rest))
}

/// `grammar`, `lexer` and `expansion` are all that needs the parser crate.
#[cfg(feature = "shell")]
fn parse_within(text: &str, budget: &mut limits::Budget) -> Result<Vec<Simple>, Cause> {
    grammar::simple_commands(text, budget)
}

#[cfg(not(feature = "shell"))]
fn parse_within(_: &str, _: &mut limits::Budget) -> Result<Vec<Simple>, Cause> {
    Err("this build lacks the feature `shell`")
}

/// One simple command. A construct that acts without running a program, such as an assignment, is one too.
#[derive(Debug, Default)]
pub(crate) struct Simple {
    /// Its words as written, and the files that it redirects.
    pub(crate) text: String,
    /// Its assignments, then its program and arguments.
    pub(crate) words: Arc<[Word]>,
    assignments: usize,
    /// The files that it redirects into, except `/dev/null` and the standard streams.
    pub(crate) writes: Vec<Word>,
    /// Those of `writes` that it appends to. It empties the others first.
    pub(crate) appends: Vec<Word>,
    pub(crate) reads: Vec<Word>,
    /// Its here-documents and here-strings.
    pub(crate) input: Vec<Word>,
    pub(crate) flow: Flow,
    runs: OnceLock<Vec<Run>>,
}

/// How control reaches a simple command. Other commands are given by their index in the script.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    /// The latest command that is certain to have run before it, in the same shell.
    pub(crate) after: Option<usize>,
    /// The one that pipes into it.
    pub(crate) fed_by: Option<usize>,
    /// Whether it is in a loop.
    pub(crate) repeats: bool,
    /// Each `for`, and each `while read` behind a pipe, that it is in; outermost first.
    pub(crate) loops: Vec<Arc<Loop>>,
}

/// A loop that gives a variable one value after another.
#[derive(Debug)]
pub(crate) struct Loop {
    pub(crate) variable: String,
    /// The values, as the words of a `for` would spell them.
    pub(crate) values: String,
}

impl Simple {
    /// Builds the command that a wrapper such as `sudo` runs, from its words and the wrapper's here-documents.
    pub(crate) fn of(words: &[Word], input: &[Word]) -> Simple {
        let assigns = |word: &&Word| {
            word.prefix().split_once('=').is_some_and(|(name, _)| !name.is_empty() && name.chars().all(is_name_char))
        };
        let text = words.iter().map(Word::respelled).collect::<Vec<_>>().join(" ");
        let assignments = words.iter().take_while(assigns).count();
        Simple { text, words: words.into(), assignments, input: input.to_vec(), ..Simple::default() }
    }

    /// What it runs: itself, and whatever it passes to a wrapper or a shell.
    pub(crate) fn runs(&self) -> &[Run] {
        self.runs.get_or_init(|| runs::find(self))
    }

    /// The `NAME=value` words before its program.
    pub(crate) fn assignments(&self) -> &[Word] {
        self.words.get(..self.assignments).unwrap_or_default()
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

    /// Its words, the files that it redirects, and its here-documents.
    pub(crate) fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().chain(&self.reads).chain(&self.writes).chain(&self.input)
    }
}
