//! The table of programs: which of them run others, and what they do. The built-in one is `programs.txt`, and a
//! policy's `programs` declarations make another.
//!
//! Each line is `PATTERN: TRAITS`. A pattern is a program's name, then its first operands in order, and options that may
//! stand anywhere. `a|b` is either word, and `*` in a word is any text. Among the operands, `**` is any number of them
//! and a last `$` says that there are no more. Of the lines that fit a command, the longest pattern gives the effect.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Options, Word};

/// How a program runs other programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It runs its remaining words, as `sudo` does.
    Wrapper,
    /// The same, but it has options of its own that the table does not all know, as `uv run` has.
    Launcher,
    /// It may run any of its later words, as a program or as a script.
    RunsAny,
    Shell,
    /// Its inline code may start any program that it names.
    Interpreter,
    Awk,
}

/// What a program does to the files among its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileUse {
    /// It opens none, or shows only names, sizes and hashes.
    None,
    Reads,
    Writes,
    Removes,
}

/// What a command does, apart from the files that it names. Later ones are graver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    /// It only looks at this machine.
    Inspects,
    /// It builds, tests, formats or commits.
    Builds,
    /// It changes the project's files, or runs its code.
    Edits,
    /// It reads from another machine.
    Fetches,
    /// It adds a package from a registry to the project.
    Installs,
    #[default]
    Unfamiliar,
    /// What it runs is only settled when it runs.
    Unreadable,
    /// It prints a secret.
    Reveals,
    /// It changes this machine, or which code later commands run.
    Administers,
    /// It acts on another machine.
    Publishes,
    Destroys,
}

const EFFECTS: [(&str, Effect); 11] = [
    ("inspects", Effect::Inspects),
    ("builds", Effect::Builds),
    ("edits", Effect::Edits),
    ("fetches", Effect::Fetches),
    ("installs", Effect::Installs),
    ("unfamiliar", Effect::Unfamiliar),
    ("unreadable", Effect::Unreadable),
    ("reveals", Effect::Reveals),
    ("administers", Effect::Administers),
    ("publishes", Effect::Publishes),
    ("destroys", Effect::Destroys),
];

impl Effect {
    pub(crate) fn name(self) -> &'static str {
        EFFECTS.iter().find(|(_, effect)| *effect == self).map_or("", |(name, _)| name)
    }

    /// Whether it is known to need a person every time.
    pub(crate) fn is_risky(self) -> bool {
        self >= Effect::Reveals
    }
}

/// What the table says of one command.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listed {
    pub(crate) effect: Effect,
    /// How many operands the matching table line spells out.
    pub(crate) operands: usize,
}

/// One line of the table.
#[derive(Debug, Default)]
pub(crate) struct Entry<'t> {
    operands: Vec<&'t str>,
    options: Vec<&'t str>,
    pub(crate) role: Option<Role>,
    files: Option<FileUse>,
    effect: Option<Effect>,
    /// Its operands name tasks, so their words say what it does.
    tasks: bool,
    /// The options that take a value, with commas between them.
    valued: &'t str,
    /// How many operands come before the command that it runs.
    pub(crate) skip: usize,
    /// Comma-separated marker words, such as `--`. The command that it runs starts after one of them.
    after: &'t str,
}

/// A table, indexed by program.
#[derive(Debug, Default)]
pub(crate) struct Table<'t> {
    entries: Vec<Entry<'t>>,
    by_program: HashMap<&'t str, Vec<usize>>,
}

#[expect(clippy::expect_used, reason = "the table is a constant, which every test of a command reads")]
static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    let lines = include_str!("programs.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    Table::parse(lines).expect("a valid table")
});

impl<'t> Table<'t> {
    pub(crate) fn built_in() -> &'static Table<'static> {
        &BUILT_IN
    }

    /// The error says what is wrong with the first bad line.
    pub(crate) fn parse(lines: impl IntoIterator<Item = &'t str>) -> Result<Table<'t>, String> {
        let mut table = Table::default();
        for line in lines {
            let (programs, entry) = Entry::parse(line)?;
            for program in programs.split('|') {
                table.by_program.entry(program).or_default().push(table.entries.len());
            }
            table.entries.push(entry);
        }
        Ok(table)
    }

    /// The entries of `program`. A version at the end of its name, as in `python3.12`, does not count.
    pub(crate) fn entries(&self, program: &str) -> impl Iterator<Item = &Entry<'t>> + Clone + use<'_, 't> {
        let unversioned = || program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        let positions = self.by_program.get(program).or_else(|| self.by_program.get(unversioned()));
        positions.into_iter().flatten().filter_map(|at| self.entries.get(*at))
    }

    /// The entries that hold for `program` whatever its arguments are.
    fn general(&self, program: &str) -> impl Iterator<Item = &Entry<'t>> + use<'_, 't> {
        self.entries(program).filter(|entry| entry.operands.is_empty() && entry.options.is_empty())
    }

    pub(crate) fn knows(&self, program: &str) -> bool {
        self.entries(program).next().is_some()
    }

    /// The entry that says how `program` runs others, if it may do so with these arguments.
    pub(crate) fn role(&self, program: &str, args: &[Word]) -> Option<&Entry<'t>> {
        self.entries(program).find(|entry| entry.role.is_some() && entry.may_match(args))
    }

    pub(crate) fn file_use(&self, program: &str) -> Option<FileUse> {
        self.general(program).find_map(|entry| entry.files)
    }

    /// Whether the operands of `program` name tasks.
    pub(crate) fn takes_tasks(&self, program: &str) -> bool {
        self.general(program).any(|entry| entry.tasks)
    }

    /// The options of `program` that are known to take a value.
    pub(crate) fn valued_options(&self, program: &str) -> Vec<&'t str> {
        self.general(program).flat_map(Entry::valued).collect()
    }

    /// `args`, sorted into options and operands as `program` would.
    pub(crate) fn options(&self, program: &str, args: &[Word]) -> Options {
        Options::read(args, &self.valued_options(program).join(" "))
    }

    pub(crate) fn effect(&self, program: &str, args: &[Word]) -> Option<Listed> {
        let options = self.options(program, args);
        let stated = self.entries(program).filter_map(|entry| Some((entry, entry.effect?)));
        let fitting = stated.clone().filter(|(entry, effect)| {
            entry.options.iter().all(|choices| has_option(choices, args, &options, effect.is_risky()))
        });
        let listed = |(entry, effect): (&Entry, Effect)| Listed { effect, operands: entry.spelled_operands() };
        let exact = fitting.clone().filter(|(entry, _)| begins_with(&options.positional, &entry.operands));
        // An option that makes a command risky does so whatever else fits.
        let rank = |(entry, effect): &(&Entry, Effect)| {
            let length = entry.operands.iter().filter(|word| **word != "**").count() + entry.options.len();
            ((effect.is_risky() && !entry.options.is_empty()).then_some(*effect), length, *effect)
        };
        let best = exact.max_by_key(rank).map(listed);
        // An unknown option before the subcommand may take the next word, so that the subcommand comes later.
        let leading = args.iter().take_while(|arg| Some(*arg) != options.positional.first());
        let shifts = leading.filter(|arg| arg.prefix().starts_with('-')).count().min(options.positional.len());
        let later = |entry: &Entry| {
            (1..=shifts).filter_map(|at| options.positional.get(at..)).any(|rest| begins_with(rest, &entry.operands))
        };
        let shifted =
            fitting.filter(|(entry, effect)| effect.is_risky() && entry.spelled_operands() > 0 && later(entry));
        // An expansion may turn into the subcommand or the option that makes it risky.
        let hidden = |(entry, effect): (&Entry, Effect)| {
            let known = options.positional.iter().take_while(|word| !is_open(word)).count();
            let reached = entry.operands.iter().zip(options.positional.iter().take(known));
            effect.is_risky()
                && known < options.positional.len()
                && (known < entry.spelled_operands() || !entry.options.is_empty())
                && entry.operands.first().is_some_and(|first| !first.starts_with('*'))
                && reached.into_iter().all(|(choices, word)| is_one_of(choices, word.prefix()))
        };
        let unreadable = stated.clone().any(hidden).then_some(Listed { effect: Effect::Unreadable, operands: 0 });
        shifted.map(listed).chain(unreadable).chain(best).max_by_key(|listed| listed.effect)
    }

    /// The command that `program` is told to run, if the table gives it this role.
    pub(crate) fn launched<'w>(&self, program: &str, args: &'w [Word], role: Role) -> Option<&'w [Word]> {
        let general = self.valued_options(program);
        self.entries(program).filter(|entry| entry.role == Some(role)).find_map(|entry| {
            let (mut subcommands, mut skip, mut rest) = (entry.operands.as_slice(), entry.skip, args);
            while let Some((word, later)) = rest.split_first() {
                let text = word.prefix();
                if subcommands.is_empty() && entry.after.split(',').any(|mark| !mark.is_empty() && mark == text) {
                    return Some(later);
                } else if text.starts_with('-') {
                    let valued = general.contains(&text) || entry.valued().any(|option| option == text);
                    rest = later.get(usize::from(valued)..)?;
                    continue;
                } else if let Some((choices, others)) = subcommands.split_first() {
                    subcommands = is_one_of(choices, text).then_some(others)?;
                } else if skip > 0 {
                    skip -= 1;
                } else if entry.after.is_empty() {
                    return Some(rest);
                }
                rest = later;
            }
            None
        })
    }
}

impl<'t> Entry<'t> {
    /// Parses one line into its `|`-separated program names and its entry.
    fn parse(line: &'t str) -> Result<(&'t str, Entry<'t>), String> {
        let (pattern, traits) = line.rsplit_once(':').ok_or("expected `PROGRAM: WHAT IT DOES`")?;
        let mut words = pattern.split_whitespace();
        let programs = words.next().ok_or("the program's name is missing")?;
        let (options, operands) = words.partition(|word| word.starts_with('-'));
        let mut entry = Entry { operands, options, ..Entry::default() };
        if traits.trim().is_empty() {
            return Err("this does not say what the program does".to_owned());
        }
        for name in traits.split_whitespace() {
            match name.split_once('=').unwrap_or((name, "")) {
                ("wrapper", "") => entry.role = Some(Role::Wrapper),
                ("launcher", "") => entry.role = Some(Role::Launcher),
                ("runs-any", "") => entry.role = Some(Role::RunsAny),
                ("shell", "") => entry.role = Some(Role::Shell),
                ("interpreter", "") => entry.role = Some(Role::Interpreter),
                ("awk", "") => entry.role = Some(Role::Awk),
                ("no-files", "") => entry.files = Some(FileUse::None),
                ("reads-files", "") => entry.files = Some(FileUse::Reads),
                ("writes-files", "") => entry.files = Some(FileUse::Writes),
                ("removes-files", "") => entry.files = Some(FileUse::Removes),
                ("tasks", "") => entry.tasks = true,
                ("valued", options) => entry.valued = options,
                ("after", marks) => entry.after = marks,
                ("skip", count) => entry.skip = count.parse().map_err(|_| "`skip=` takes a number")?,
                _ => {
                    let effect = EFFECTS.iter().find(|(known, _)| *known == name);
                    let unknown = || format!("`{name}` is not something that a program can be said to do");
                    entry.effect = entry.effect.max(Some(effect.ok_or_else(unknown)?.1));
                }
            }
        }
        Ok((programs, entry))
    }

    pub(crate) fn valued(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        self.valued.split(',').filter(|option| !option.is_empty())
    }

    fn spelled_operands(&self) -> usize {
        self.operands.iter().filter(|word| !matches!(**word, "**" | "$")).count()
    }

    /// Whether its operands stand among `args` in order, and its options anywhere.
    fn may_match(&self, args: &[Word]) -> bool {
        let mut later = args.iter();
        self.operands.iter().all(|choices| later.any(|arg| is_one_of(choices, arg.prefix())))
            && self.options.iter().all(|choices| args.iter().any(|arg| is_one_of(choices, arg.prefix())))
    }
}

/// Whether `word` may turn into an option, or into any subcommand.
fn is_open(word: &Word) -> bool {
    word.has_expansion() && word.prefix().is_empty()
}

fn begins_with(words: &[Word], pattern: &[&str]) -> bool {
    match pattern {
        [] => true,
        ["$"] => words.is_empty(),
        ["**", rest @ ..] => (0..=words.len()).filter_map(|at| words.get(at..)).any(|words| begins_with(words, rest)),
        [choices, rest @ ..] => words
            .split_first()
            .is_some_and(|(word, later)| is_one_of(choices, &word.spelled()) && begins_with(later, rest)),
    }
}

/// Whether one of `choices`, such as `-f|--force|--mode=hard`, is given. A `risky` one counts in any spelling. A
/// harmless one, such as `--dry-run`, counts only if its `--no-` form is not given too.
fn has_option(choices: &str, args: &[Word], options: &Options, risky: bool) -> bool {
    let denied = |name: &str| options.has(&format!("--no{}", name.get(1..).unwrap_or_default()));
    let fits = |(name, value): &(String, Option<Word>)| match value {
        Some(value) if is_one_of(choices, &format!("{name}={}", value.spelled())) => true,
        // A long option may be cut short.
        _ if risky => is_one_of(choices, name) || (name.len() > 3 && choices.split('|').any(|long| is_cut(long, name))),
        _ => value.is_none() && is_one_of(choices, name) && !denied(name),
    };
    options.given.iter().any(fits) || (risky && args.iter().any(|arg| is_one_of(choices, arg.prefix())))
}

/// Whether `given` is `long` cut short within its first word. `--force` is not `--force-with-lease` cut short.
fn is_cut(long: &str, given: &str) -> bool {
    long.strip_prefix(given).is_some_and(|rest| !rest.contains(['-', '=']))
}

/// Whether `word` fits one of `choices`, such as `db:*|reset`.
fn is_one_of(choices: &str, word: &str) -> bool {
    choices.split('|').any(|choice| {
        let mut pieces = choice.split('*');
        let Some(rest) = pieces.next().and_then(|first| word.strip_prefix(first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some_and(|rest| rest.ends_with(last))
    })
}
