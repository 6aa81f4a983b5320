//! What one run of a program does: its effect, the files among its arguments, and what it runs in turn.

use super::git::Discards;
use super::runners::TaskCall;
use super::transfers;
use crate::effects::Access::{self, Load, Read, Use, Write};
use crate::effects::losses::Loss;
use crate::effects::names::{effect_of_task, effect_of_verb, is_destructive_query, is_secret_name};
use crate::effects::paths::MAX_PATH;
use crate::shell::{Effect, Listed, Options, Role, Table, Word, among};

/// Options whose values are not treated as files, such as a test's name or a message.
const TEXT_OPTIONS: &str =
    "-k -m -run -bench --grep --filter --message --testNamePattern --title --body --jq --env-file";
/// The programs whose `-k` and `-m` are among those. To `tar` and `gzip` they are flags, and a file follows.
const TAKES_SHORT_TEXT: &str = "pytest py.test python tox nox go gh";
const OUTPUT_OPTIONS: &str = "-o -D --out --output --outfile --out-file --outFile --outdir --out-dir --outDir --dir";
/// Options that mark a call to an unfamiliar program as destructive.
const FORCING: &str = "--force --hard --purge --delete --drop --destroy --reset --wipe";

/// A file that a program is given.
#[derive(Clone)]
pub struct Operand {
    pub word: Word,
    pub access: Access,
    /// Set if it is not the folder that is meant but files below it, with the pattern of their names if there is one.
    pub below: Option<Option<String>>,
    /// Set if its content is gone afterwards.
    pub loss: Option<Loss>,
    /// Whether it may be no file at all, such as the path of a URL.
    pub guessed: bool,
}

impl Operand {
    pub fn new(word: &Word, access: Access) -> Operand {
        Operand { word: word.clone(), access, below: None, loss: None, guessed: false }
    }

    /// The files with each of `names` below each of `folders`; any file, if the pairs are too many.
    pub fn below(folders: &[Word], names: &[Option<String>], access: Access) -> Vec<Operand> {
        const MAX_PAIRS: usize = 1024;
        if folders.len() * names.len() > MAX_PAIRS || names.iter().flatten().any(|name| name.len() > MAX_PATH) {
            return vec![Operand::new(&Word::UNKNOWN, access)];
        }
        let pairs = folders.iter().flat_map(|folder| names.iter().map(move |name| (folder, name)));
        pairs.map(|(folder, name)| Operand { below: Some(name.clone()), ..Operand::new(folder, access) }).collect()
    }
}

/// What a program runs in turn.
#[derive(Default)]
pub enum Inner {
    #[default]
    Nothing,
    /// It stands for this shell script.
    Script(String),
    Command(Vec<Word>),
    /// A file of code, which is the project's own if it is in the workspace.
    File(Word),
    /// The same, if it is run as a program or by `source`, and so may be a shell script.
    ShellFile(Word),
    Tasks(TaskCall),
}

/// Where a program may run a command that stands among its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wraps {
    Here,
    /// In a container or on another machine, whose files are not ours.
    Elsewhere,
}

/// What one run of a program does.
#[derive(Default)]
pub struct Usage {
    /// Its words, in the spelling that a policy lists.
    pub shown: Vec<Word>,
    pub effect: Effect,
    /// What an approval of this run covers: the program, or one of its subcommands.
    pub subject: String,
    pub operands: Vec<Operand>,
    /// Whether it may change its working folder's files without naming them.
    pub acts: bool,
    /// Whether it moves its files, which a later part may then delete under their new names.
    pub moves: bool,
    /// The folders that it changes to first.
    pub folders: Vec<Word>,
    pub inner: Inner,
    pub wraps: Option<Wraps>,
    /// The work that it makes git discard.
    pub discards: Option<Discards>,
    /// The program in another language that it is given inline.
    pub code: Option<String>,
    /// `code` without the text that cannot run, for the languages in which that is told apart.
    pub statements: Option<String>,
    pub urls: Vec<String>,
    /// `download` or `upload`.
    pub transfer: Option<&'static str>,
}

/// What a program is fed.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// Its here-documents and here-strings.
    pub documents: &'a [Word],
    /// Whether it also reads a pipe or a file.
    pub unseen: bool,
}

/// `declared` is what the policy says of programs. It can name new ones and add graver effects, and takes none away.
pub fn usage(program: &Word, args: &[Word], input: Input, declared: &Table) -> Usage {
    let name = program.literal().unwrap_or_default();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (name, program) = if among("python pip", unversioned) {
        (unversioned, Word::plain(unversioned))
    } else {
        (name, program.clone())
    };
    let args = without_preamble(name, args);
    let args = args.as_slice();
    let mut usage = Usage { shown: [&[program], args].concat(), subject: name.to_owned(), ..Usage::default() };
    let table = if Table::built_in().knows(name) { Table::built_in() } else { declared };
    let listed = table.effect(name, args);
    usage.effect = listed.map_or(Effect::Unfamiliar, |listed| listed.effect);
    usage.read(name, args, input, table, listed);
    if usage.effect == Effect::Unfamiliar && Table::built_in().knows(name) {
        let operands = table.options(name, args).positional;
        let named = operands.iter().take(listed.map_or(1, |listed| listed.operands));
        named.for_each(|word| usage.subject.extend([" ", &word.spelled()]));
    }
    let said = declared.effect(name, args);
    // A declaration that names no subcommand does not cover destructive forms, so still check for those.
    let is_vague = |said: Listed| said.operands == 0 && !Table::built_in().knows(name);
    if matches!(usage.inner, Inner::Nothing) && said.map_or(usage.effect == Effect::Unfamiliar, is_vague) {
        usage.unfamiliar_forms(name, args, input);
    }
    if let Some(said) = said {
        usage.effect = if usage.effect == Effect::Unfamiliar { said.effect } else { usage.effect.max(said.effect) };
    }
    usage
}

/// Takes away the options before a subcommand that change nothing that a policy cares about.
fn without_preamble(name: &str, args: &[Word]) -> Vec<Word> {
    let (kept, flags, valued) = match (name, args.first().map(Word::prefix)) {
        ("cargo", _) => (0, "-q -v --quiet --verbose --locked --offline --frozen", "--color"),
        ("npx", _) => (0, "-y --yes --no-install --no", ""),
        ("npm", _) => (0, "-s --silent", ""),
        ("uv", Some("run")) => (
            1,
            "-q --quiet --frozen --locked --offline --no-sync --no-project --all-extras --all-groups --all-packages --dev",
            "--extra --group --package",
        ),
        _ => return args.to_vec(),
    };
    let (kept, mut later) = args.split_at(kept);
    while let Some(option) = later.first().and_then(Word::literal).filter(|option| !option.is_empty()) {
        later = match option {
            _ if among(flags, option) || (name == "cargo" && option.starts_with('+')) => rest(later),
            _ if among(valued, option) && later.get(1).is_some_and(|value| !value.splits()) => rest(rest(later)),
            _ => break,
        };
    }
    [kept, later].concat()
}

pub fn rest(words: &[Word]) -> &[Word] {
    words.get(1..).unwrap_or_default()
}

impl Usage {
    fn read(&mut self, name: &str, args: &[Word], input: Input, table: &Table, listed: Option<Listed>) {
        let role = table.role(name, args).and_then(|entry| entry.role);
        let is_declared = !Table::built_in().knows(name);
        let wrapped = || table.launched(name, args, Role::Wrapper).filter(|_| is_declared);
        match name {
            "" | "eval" => self.inner = Inner::Script("${_}".into()),
            _ if name.contains('/') && !name.starts_with('@') => self.script_file(&Word::plain(name), args),
            _ if asks_for_help(args, table.knows(name))
                && matches!(role, None | Some(Role::Launcher))
                && table.file_use(name).is_none() =>
            {
                self.effect = Effect::Inspects;
            }
            "printenv" if !args.is_empty() && args.iter().all(|arg| arg.literal().is_some_and(is_public_variable)) => {
                self.effect = Effect::Inspects;
            }
            // A pattern that names one server, rather than every `node`, is how an agent ends what it has started.
            "pkill" if self.effect == Effect::Unfamiliar && is_one_process(&Options::read(args, "")) => {
                self.effect = Effect::Edits
            }
            "source" | "." => {
                self.add(args.first(), Load);
                let script = args.first().filter(|file| !file.prefix().starts_with("/dev/") && !file.has_expansion());
                self.inner = script.map_or(Inner::Script("${_}".into()), |script| Inner::ShellFile(script.clone()));
            }
            "bun" if args.first().is_some_and(|arg| among("-e -p --eval --print", arg.prefix())) => {
                self.effect = Effect::Edits;
                self.interpret(name, args, input.documents);
            }
            "git" => self.git(args),
            "curl" | "wget" => transfers::read(name, args, self),
            "apply_patch" => input.documents.iter().chain(args).for_each(|patch| self.patch(patch)),
            _ if self.text_tool(name, args, table.file_use(name)) => {
                self.inner = wrapped().map_or(Inner::Nothing, |words| Inner::Command(words.to_vec()));
            }
            _ if role == Some(Role::Shell) => self.shell(args, input.documents),
            _ if role == Some(Role::Interpreter) && !among("bun deno lua osascript", name) => {
                self.interpret(name, args, input.documents);
            }
            _ if self.service(name, args, input) => {}
            _ => match table.launched(name, args, Role::Launcher).or_else(wrapped) {
                Some(words) => self.launch(name, args, words),
                None => {
                    self.tasks(name, args, table, listed);
                    self.given(args);
                    if role == Some(Role::RunsAny) || is_declared {
                        let elsewhere = among("ssh docker docker-compose podman kubectl wsl", name);
                        self.wraps = Some(if elsewhere { Wraps::Elsewhere } else { Wraps::Here });
                    }
                }
            },
        }
    }

    /// A program that nobody has described is judged by what its name, its subcommands and its options say.
    pub(super) fn unfamiliar_forms(&mut self, name: &str, args: &[Word], input: Input) {
        let options = Options::read(args, "");
        let verbs = subcommands(&options.positional, 3).into_iter().chain([name.to_owned()]);
        let texts = || args.iter().chain(input.documents).map(Word::spelled);
        let destroys = options.has(FORCING) || texts().any(|text| is_destructive_query(&text));
        let ships = options.has("--prod --production --push --publish --deploy").then_some(Effect::Publishes);
        let said = verbs.map(|verb| effect_of_verb(&verb)).chain([destroys.then_some(Effect::Destroys), ships]);
        self.effect = said.flatten().fold(self.effect, Effect::max);
    }

    /// Runs a file of code with `args`.
    pub(super) fn script_file(&mut self, file: &Word, args: &[Word]) {
        self.own_program(&file.file_name().spelled(), args);
        self.inner = Inner::File(file.clone());
    }

    /// Judges a program of the project by its name and subcommands, the only evidence of what it does.
    pub(super) fn own_program(&mut self, name: &str, args: &[Word]) {
        let (table, options) = (Table::built_in(), Options::read(args, ""));
        let listed = table.effect(name, args);
        self.effect = listed
            .map(|listed| listed.effect)
            .filter(|effect| effect.is_risky() || *effect == Effect::Builds)
            .unwrap_or(Effect::Edits);
        if table.takes_tasks(name) {
            self.named_tasks(&table.options(name, args).positional);
        }
        let said = subcommands(&options.positional, 2)
            .into_iter()
            .chain([name.to_owned()])
            .filter_map(|name| effect_of_task(&name));
        self.effect = said.fold(self.effect, Effect::max);
        self.wraps = Some(Wraps::Here);
        self.acts = true;
        self.guess(&args.iter().filter(|arg| !arg.has_expansion()).cloned().collect::<Vec<_>>(), Write);
    }

    /// Notes the arguments of a program whose options are not known, by what its effect lets it do to them.
    pub(super) fn given(&mut self, args: &[Word]) {
        match self.effect {
            Effect::Inspects | Effect::Fetches => {
                let named: Vec<Word> = args.iter().filter(|arg| !arg.has_expansion()).cloned().collect();
                self.guess(&named, Read);
                self.acts = false;
            }
            Effect::Builds => self.guess(args, Use),
            _ if matches!(self.inner, Inner::Tasks(_)) => self.guess(args, Use),
            _ => self.anything(args),
        }
    }

    pub(super) fn anything(&mut self, args: &[Word]) {
        self.guess(args, Write);
    }

    /// Any of `args` that is not plainly text may be a file.
    pub(super) fn guess(&mut self, args: &[Word], access: Access) {
        self.acts = true;
        let program = self.shown.first().and_then(Word::literal).unwrap_or_default();
        let short = among(TAKES_SHORT_TEXT, program.rsplit('/').next().unwrap_or(program));
        let is_text = |option: &str| among(TEXT_OPTIONS, option) && (short || option.len() > 2);
        let (first, mut previous) = (self.operands.len(), "");
        for arg in args {
            let option = arg.prefix().split('=').next().unwrap_or_default();
            let is_output = among(OUTPUT_OPTIONS, previous) || among(OUTPUT_OPTIONS, option);
            if !is_text(previous) && !is_text(option) {
                // A compiler's search folders are only read.
                let searched = option.starts_with("-I") || option.starts_with("-L");
                self.add(
                    &arg.operands(),
                    if searched {
                        Read
                    } else if is_output {
                        Write
                    } else {
                        access
                    },
                );
            }
            previous = arg.literal().unwrap_or_default();
        }
        self.operands.iter_mut().skip(first).for_each(|operand| operand.guessed = true);
    }

    pub(super) fn add<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, access: Access) {
        self.take(words, access, None);
    }

    pub(super) fn overwrite<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>) {
        self.take(words, Write, Some(Loss::Overwritten));
    }

    pub(super) fn take<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, access: Access, loss: Option<Loss>) {
        let is_file = |word: &&Word| {
            !word
                .literal()
                .is_some_and(|text| text.is_empty() || among("- /dev/null /dev/fd/63 /dev/stdout /dev/stderr", text))
        };
        self.operands
            .extend(words.into_iter().filter(is_file).map(|word| Operand { loss, ..Operand::new(word, access) }));
    }

    /// The files of a patch in the form that Codex writes.
    pub(super) fn patch(&mut self, patch: &Word) {
        if patch.has_expansion() {
            self.add([patch], Write);
        }
        for (action, file) in
            patch.spelled().lines().filter_map(|line| line.trim().strip_prefix("*** ")?.split_once(": "))
        {
            let file = Word::plain(file.trim());
            match action {
                "Delete File" => self.take([&file], Access::Replace, Some(Loss::Deleted)),
                "Add File" | "Move to" => self.overwrite([&file]),
                _ => self.add([&file], Write),
            }
        }
    }
}

/// Up to `limit` first operands that look like subcommands, and all of those together, as in `migrate reset`.
pub(super) fn subcommands(operands: &[Word], limit: usize) -> Vec<String> {
    let is_name = |text: &&str| !text.contains(['/', '.', '=']) && !text.contains(char::is_whitespace);
    let names: Vec<&str> = operands.iter().take(limit).map_while(Word::literal).filter(is_name).collect();
    // The words after a verb such as `list` or `test` are its objects, not subcommands.
    match names.first() {
        Some(first) if among("help list get show search test", first) => Vec::new(),
        _ => names.iter().map(|name| (*name).to_owned()).chain([names.join(" ")]).collect(),
    }
}

/// Whether `args` are `--help` or `--version`, perhaps after a subcommand of a `known` program.
fn asks_for_help(args: &[Word], known: bool) -> bool {
    let is_subcommand =
        |word: &Word| word.literal().is_some_and(|text| text.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    match args {
        [only] => {
            matches!(only.literal(), Some("--help" | "--version"))
                || (known && matches!(only.literal(), Some("-v" | "-V")))
        }
        [before @ .., last] => {
            last.literal() == Some("--help") && before.len() <= 2 && before.iter().all(is_subcommand)
        }
        [] => false,
    }
}

fn is_public_variable(name: &str) -> bool {
    !name.starts_with('-') && !is_secret_name(name)
}

fn is_one_process(options: &Options) -> bool {
    let is_particular = |text: &str| text.len() >= 8 && text.contains([' ', '-', '/', '_']) && !text.contains('|');
    !options.has("-v --inverse")
        && matches!(options.positional.as_slice(), [pattern] if pattern.literal().is_some_and(is_particular))
}
