//! What a simple command runs in turn: `sudo x`, `xargs x`, `find -exec x`, `sh -c "x"` and their like.
//!
//! Permitted patterns never look through these: any program can start another, so the search cannot be complete.

use std::ops::Range;
use std::sync::Arc;

use super::Cause;
use super::limits::Budget;
use super::table::Entry;
use super::{Role, Simple, Table, Word, among, parse_within};
use crate::model::text::fold;

const MAX_RUNS: usize = 512;

/// A program, with its arguments, that a simple command runs.
#[derive(Debug)]
pub(crate) struct Run {
    words: Arc<[Word]>,
    range: Range<usize>,
    /// Whether it surely runs, rather than being one guess among several.
    pub(crate) sure: bool,
    /// The command of a nested script that this is, if it is one.
    part: Option<Box<Simple>>,
}

impl Run {
    pub(crate) fn words(&self) -> &[Word] {
        self.words.get(self.range.clone()).unwrap_or_default()
    }

    pub(crate) fn script_part(&self) -> Option<&Simple> {
        self.part.as_deref()
    }
}

impl Word {
    /// The program that this word names: no folder, no `.exe`, no case.
    pub(crate) fn program(&self) -> Word {
        let name = self.file_name().map(fold);
        match name.literal() {
            Some("~") => Word::UNKNOWN,
            // zsh replaces `=rm` with the path of `rm`.
            Some(name) => Word::plain(name.trim_start_matches('=').trim_end_matches(".exe")),
            None => name,
        }
    }
}

pub(super) fn find(part: &Simple) -> Vec<Run> {
    let mut search = Search { runs: Vec::new() };
    let mut budget = Budget::of(part.text.len() + part.input.iter().map(|word| word.spelled().len()).sum::<usize>());
    if search.follow(&part.words, part.assignments, true, &part.input, &mut budget).is_err() {
        search.push_unknown();
    }
    search.runs
}

/// Whether a forbidden list looks inside the arguments of `program`.
pub(crate) fn may_run_others(program: &str) -> bool {
    among("eval source . find", program) || Table::built_in().entries(program).any(|entry| entry.role.is_some())
}

struct Search {
    runs: Vec<Run>,
}

impl Search {
    fn push_unknown(&mut self) {
        self.runs.push(Run { words: [Word::UNKNOWN].into(), range: 0..1, sure: false, part: None });
    }

    /// Notes that `words` run from `start` on, and looks inside them.
    fn follow(
        &mut self,
        words: &Arc<[Word]>,
        start: usize,
        sure: bool,
        input: &[Word],
        budget: &mut Budget,
    ) -> Result<(), Cause> {
        let Some((program, args)) = words.get(start..).and_then(<[Word]>::split_first) else { return Ok(()) };
        if self.runs.len() >= MAX_RUNS {
            return Err(super::limits::TOO_COMPLEX);
        }
        self.runs.push(Run { words: Arc::clone(words), range: start..words.len(), sure, part: None });
        let program = program.program();
        let name = program.literal().unwrap_or_default();
        if !may_run_others(name) {
            return Ok(());
        }
        let has = |options: &[&str]| args.iter().any(|arg| options.contains(&arg.prefix()));
        let entry = Table::built_in().role(name, args);
        budget.nested(|budget| {
            match (name, entry.and_then(|entry| Some((entry.role?, entry)))) {
                ("eval", _) => self.script(args, sure, budget)?,
                ("source" | ".", _) if !args.is_empty() => self.script_file(args.first(), sure, input, budget)?,
                ("find", _) => self.find(args, sure, budget)?,
                ("git", _) if args.iter().any(|arg| fold(arg.prefix()).starts_with("alias.")) => self.push_unknown(),
                (_, Some((Role::Wrapper, entry))) => self.unwrap(name, args, entry, sure, input, budget)?,
                (_, Some((Role::Shell, _))) => self.shell(args, sure, input, budget)?,
                // Do not guess inside a guess: the outer `guess` already tries every later word.
                (_, Some((Role::RunsAny | Role::Launcher, _))) if sure => self.guess(args, input, budget)?,
                (_, Some((Role::Interpreter, _))) => {
                    let inline = has(&["-c", "-e", "-E", "-p", "-r", "--eval", "eval"]);
                    self.code(if inline { args } else { input });
                    if input.is_empty() && args.iter().all(|arg| arg.literal() == Some("-")) {
                        self.push_unknown();
                    }
                }
                (_, Some((Role::Awk, _))) if args.iter().any(|arg| arg.spelled().contains("system")) => self.code(args),
                _ => {}
            }
            Ok(())
        })
    }

    fn unwrap(
        &mut self,
        name: &str,
        args: &[Word],
        entry: &Entry,
        sure: bool,
        input: &[Word],
        budget: &mut Budget,
    ) -> Result<(), Cause> {
        let mut operands = entry.skip;
        let takes_value = |letter: char| entry.valued().any(|option| option.len() == 2 && option.ends_with(letter));
        let mut rest = args;
        let mut placeholder = None;
        while let Some((word, mut after)) = rest.split_first() {
            let text = word.prefix();
            if name == "command" && matches!(text, "-v" | "-V") {
                return Ok(());
            }
            // A long option may or may not take the next word, `env -S` splits its value, and an expansion may be anything.
            let long = text.starts_with("--") && text != "--" && !text.contains('=');
            let script = name == "env" && text.starts_with('-') && (text.contains('S') || text.starts_with("--split"));
            if long || script || word.splits() {
                self.guess(rest, input, budget)?;
            }
            if let Some(letters) = text.strip_prefix('-') {
                let value = letters.find(takes_value).filter(|_| !letters.starts_with('-'));
                let mut value = value.and_then(|at| letters.get(at + 1..));
                // A long option may be cut short.
                if value == Some("") || (long && entry.valued().any(|option| option.starts_with(text))) {
                    value = after.first().map(Word::prefix);
                    after = after.get(1..).unwrap_or_default();
                }
                placeholder =
                    value.filter(|value| letters.starts_with(['I', 'J']) && !value.is_empty()).or(placeholder);
            } else if operands > 0 {
                operands -= 1;
            } else if !text.contains('=') {
                break;
            }
            rest = after;
        }
        let inner: Arc<[Word]> = match (name, placeholder) {
            ("xargs", Some(placeholder)) => rest.iter().map(|word| word.substituting(placeholder)).collect(),
            ("xargs", None) if !rest.is_empty() => rest.iter().cloned().chain([Word::UNKNOWN]).collect(),
            ("sudo" | "doas", _) if rest.is_empty() && args.iter().any(|arg| matches!(arg.prefix(), "-s" | "-i")) => {
                return self.script_file(None, sure, input, budget);
            }
            _ => rest.into(),
        };
        self.follow(&inner, 0, sure, input, budget)
    }

    fn shell(&mut self, args: &[Word], sure: bool, input: &[Word], budget: &mut Budget) -> Result<(), Cause> {
        let (mut inline, mut from_input) = (false, false);
        let mut args = args.iter();
        while let Some(word) = args.next() {
            match word.prefix() {
                "--version" | "--help" => return Ok(()),
                "--rcfile" | "--init-file" => drop(args.next()),
                option if option.starts_with("--") => inline |= option == "--command",
                option if option.starts_with(['-', '+']) => {
                    inline |= option.contains('c');
                    from_input |= option.contains('s');
                    if option.ends_with(['o', 'O']) {
                        args.next();
                    }
                }
                _ if inline => return self.script(std::slice::from_ref(word), sure, budget),
                _ => return self.script_file(Some(word).filter(|_| !from_input), sure, input, budget),
            }
        }
        self.script_file(None, sure, input, budget)
    }

    /// Handles a shell's script argument. An ordinary file is not looked into; a here-document is parsed, and a script
    /// from a pipe or device is unknown.
    fn script_file(
        &mut self,
        file: Option<&Word>,
        sure: bool,
        input: &[Word],
        budget: &mut Budget,
    ) -> Result<(), Cause> {
        if file.is_some_and(|file| !file.has_expansion() && !file.prefix().starts_with("/dev/")) {
            return Ok(());
        }
        if input.is_empty() || file.is_some() {
            self.push_unknown();
        }
        input.chunks(1).try_for_each(|script| self.script(script, sure, budget))
    }

    fn script(&mut self, words: &[Word], sure: bool, budget: &mut Budget) -> Result<(), Cause> {
        let text = words.iter().map(Word::spelled).collect::<Vec<_>>().join(" ");
        let parts = parse_within(&text, budget);
        if (sure && parts.is_err()) || words.iter().any(Word::has_expansion) {
            self.push_unknown();
        }
        if parts.is_err() {
            self.code(words);
        }
        for part in parts.unwrap_or_default() {
            self.follow(&part.words, part.assignments, sure, &part.input, budget)?;
            if sure {
                self.runs.push(Run { words: [].into(), range: 0..0, sure, part: Some(Box::new(part)) });
            }
        }
        Ok(())
    }

    fn find(&mut self, args: &[Word], sure: bool, budget: &mut Budget) -> Result<(), Cause> {
        let actions = args.split(|arg| matches!(arg.prefix(), "-exec" | "-execdir" | "-ok" | "-okdir"));
        for action in actions.skip(1) {
            let words = action.iter().take_while(|word| !matches!(word.literal(), Some(";" | "+")));
            self.follow(&words.map(|word| word.substituting("{}")).collect(), 0, sure, &[], budget)?;
        }
        Ok(())
    }

    /// For when it is unclear where the command starts: tries each of `words` as a program, and as a script.
    fn guess(&mut self, words: &[Word], input: &[Word], budget: &mut Budget) -> Result<(), Cause> {
        let shared: Arc<[Word]> = words.into();
        for (start, word) in words.iter().enumerate() {
            self.follow(&shared, start, false, input, budget)?;
            let text = word.spelled();
            if text.contains([' ', '\n', ';', '=']) {
                let assigned = text.split_once('=').map(|(_, value)| Word::plain(value));
                let attached = text.strip_prefix("-S").map(Word::plain);
                for script in [word].into_iter().chain(&assigned).chain(&attached) {
                    self.script(std::slice::from_ref(script), false, budget)?;
                }
            }
        }
        input.chunks(1).try_for_each(|script| self.script(script, false, budget))
    }

    /// Code in another language may start any program that it names, with the words that follow.
    fn code(&mut self, code: &[Word]) {
        if code.iter().any(Word::has_expansion) {
            self.push_unknown();
        }
        let separates = |c: char| c.is_whitespace() || "\"'`,;()[]{}".contains(c);
        for piece in code.iter().flat_map(Word::pieces) {
            let words: Arc<[Word]> = piece.split(separates).filter(|word| !word.is_empty()).map(Word::plain).collect();
            for start in 0..words.len() {
                self.runs.push(Run {
                    words: Arc::clone(&words),
                    range: start..words.len().min(start + 8),
                    sure: false,
                    part: None,
                });
            }
        }
    }
}
