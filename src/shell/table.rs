//! The table of programs: which of them run others, and what they do. The built-in one is `programs.txt`.
//!
//! Each line is `PATTERN: TRAITS`. A pattern is a program's name, then subcommands in order, and options that may stand
//! anywhere. `a|b` is either word, and `*` in a word is any text.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::Word;

/// How a program runs other programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It runs its remaining words, as `sudo` does.
    Wrapper,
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

/// One line of the table.
#[derive(Debug, Default)]
pub(crate) struct Entry<'t> {
    subcommands: Vec<&'t str>,
    options: Vec<&'t str>,
    pub(crate) role: Option<Role>,
    pub(crate) files: Option<FileUse>,
    /// The options that take a value, with commas between them.
    valued: &'t str,
    /// How many operands come before the command that it runs.
    pub(crate) skip: usize,
}

/// A table, indexed by program.
#[derive(Debug, Default)]
pub(crate) struct Table<'t> {
    entries: Vec<Entry<'t>>,
    by_program: HashMap<&'t str, Vec<usize>>,
}

/// A line that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub(crate) struct TableError {
    line: usize,
    cause: String,
}

#[expect(clippy::expect_used, reason = "the table is a constant, which every test of a command reads")]
static BUILT_IN: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("programs.txt")).expect("a valid table"));

impl<'t> Table<'t> {
    pub(crate) fn built_in() -> &'static Table<'static> {
        &BUILT_IN
    }

    pub(crate) fn parse(text: &'t str) -> Result<Table<'t>, TableError> {
        let mut table = Table::default();
        for (at, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (programs, entry) = Entry::parse(line).map_err(|cause| TableError { line: at + 1, cause })?;
            for program in programs.split('|') {
                table.by_program.entry(program).or_default().push(table.entries.len());
            }
            table.entries.push(entry);
        }
        Ok(table)
    }

    /// The entries of `program`. A version at the end of its name, as in `python3.12`, does not count.
    pub(crate) fn entries(&self, program: &str) -> impl Iterator<Item = &Entry<'t>> + Clone + use<'_, 't> {
        let unversioned = || program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let positions = self.by_program.get(program).or_else(|| self.by_program.get(unversioned()));
        positions.into_iter().flatten().filter_map(|at| self.entries.get(*at))
    }

    /// The entries that hold for `program` whatever its arguments are.
    fn general(&self, program: &str) -> impl Iterator<Item = &Entry<'t>> + use<'_, 't> {
        self.entries(program).filter(|entry| entry.subcommands.is_empty() && entry.options.is_empty())
    }

    /// The entry that says how `program` runs others, if it may do so with these arguments.
    pub(crate) fn role(&self, program: &str, args: &[Word]) -> Option<&Entry<'t>> {
        self.entries(program).find(|entry| entry.role.is_some() && entry.may_match(args))
    }

    pub(crate) fn file_use(&self, program: &str) -> Option<FileUse> {
        self.general(program).find_map(|entry| entry.files)
    }

    /// The options of `program` that are known to take a value.
    pub(crate) fn valued_options(&self, program: &str) -> Vec<&'t str> {
        self.general(program).flat_map(Entry::valued).collect()
    }
}

impl<'t> Entry<'t> {
    /// Gives the line's programs too.
    fn parse(line: &'t str) -> Result<(&'t str, Entry<'t>), String> {
        let (pattern, traits) = line.rsplit_once(':').ok_or("expected `PROGRAM: WHAT IT DOES`")?;
        let mut words = pattern.split_whitespace();
        let programs = words.next().ok_or("the program's name is missing")?;
        let (options, subcommands) = words.partition(|word| word.starts_with('-'));
        let mut entry = Entry { subcommands, options, ..Entry::default() };
        for name in traits.split_whitespace() {
            match name.split_once('=').unwrap_or((name, "")) {
                ("wrapper", "") => entry.role = Some(Role::Wrapper),
                ("runs-any", "") => entry.role = Some(Role::RunsAny),
                ("shell", "") => entry.role = Some(Role::Shell),
                ("interpreter", "") => entry.role = Some(Role::Interpreter),
                ("awk", "") => entry.role = Some(Role::Awk),
                ("no-files", "") => entry.files = Some(FileUse::None),
                ("reads-files", "") => entry.files = Some(FileUse::Reads),
                ("writes-files", "") => entry.files = Some(FileUse::Writes),
                ("removes-files", "") => entry.files = Some(FileUse::Removes),
                ("valued", options) => entry.valued = options,
                ("skip", count) => entry.skip = count.parse().map_err(|_| "`skip=` takes a number")?,
                _ => return Err(format!("`{name}` is not something that a program can be said to do")),
            }
        }
        Ok((programs, entry))
    }

    pub(crate) fn valued(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        self.valued.split(',').filter(|option| !option.is_empty())
    }

    /// Whether its subcommands stand among `args` in order, and its options anywhere.
    fn may_match(&self, args: &[Word]) -> bool {
        let mut later = args.iter();
        self.subcommands.iter().all(|choices| later.any(|arg| is_one_of(choices, arg.prefix())))
            && self.options.iter().all(|choices| args.iter().any(|arg| is_one_of(choices, arg.prefix())))
    }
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
