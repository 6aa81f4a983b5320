//! What a shell command runs, sets, reads and writes, as far as its text and the disk can tell.

mod folders;
mod git;
mod indirect;
mod interpreters;
mod listings;
mod operands;
mod runners;
mod services;
mod text_tools;
mod transfers;
mod usage;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use self::folders::Folders;
use self::listings::Listings;
use self::usage::{Inner, Input, Operand, Usage};
use super::losses::{self, Target};
use super::names::is_secret_name;
use super::tasks::Runner;
use super::{Access, Files, object};
use crate::model::Json;
use crate::shell::{self, Effect, Role, Run, Simple, Table, Word, among};

/// Past these, what is left counts as unknown.
const MAX_DEPTH: usize = 16;
const MAX_PARTS: usize = 2048;
/// A part's text counts once for each program that it runs, folder that it may run in, and value of its variables.
const MAX_BYTES: usize = 4 << 20;
const TOOLCHAIN_SETUPS: [&str; 7] =
    ["mise activate", "pyenv init", "rbenv init", "fnm env", "brew shellenv", "opam env", "conda shell."];
/// The most lost files, and the most secret variables, that are reported.
const MAX_LOST: usize = 20;

/// How much of a command's output may be a secret that no file's name gives away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrets {
    #[default]
    None,
    /// It handles a secret, which may show up.
    Some,
    /// Printing a secret is what it does.
    All,
}

/// What is found out about a command, beside its files.
#[derive(Default)]
pub struct Analyzed {
    /// Fields of its `resource`.
    pub facts: Vec<(&'static str, Json)>,
    pub secrets: Secrets,
}

/// How a part was reached.
#[derive(Clone, Default)]
enum Origin {
    /// The command spells it out.
    #[default]
    Direct,
    /// It is in the project's task or script of this name. Those are trusted as its tests are: only known harm counts.
    Recipe(String),
    /// It stands among the arguments of a program that may run it. Here too only known harm counts.
    Guess(usage::Wraps),
}

struct Analysis<'a, 'p> {
    files: &'a mut Files<'p>,
    declared: &'a Table<'a>,
    origin: Origin,
    found: Found,
}

#[derive(Default)]
struct Found {
    runs: Vec<Json>,
    sets: BTreeSet<String>,
    uses: BTreeSet<String>,
    secret_variables: BTreeSet<String>,
    urls: BTreeSet<String>,
    secrets: Secrets,
    targets: Vec<Target>,
    lost: BTreeSet<PathBuf>,
    listings: Listings,
    /// The folders that earlier parts make.
    made: BTreeSet<PathBuf>,
    /// The files that earlier parts write, with their text if the command spells it out.
    written: BTreeMap<PathBuf, Option<String>>,
    /// The files and folders that earlier parts move, and where those parts put them.
    moved: Vec<(Vec<PathBuf>, Vec<PathBuf>)>,
    /// git's subcommands so far.
    git_verbs: BTreeSet<String>,
    /// The functions that scripts define, and the tasks and script files that were looked at.
    functions: BTreeSet<String>,
    tasks: BTreeSet<(Runner, PathBuf, String)>,
    scripts: BTreeSet<PathBuf>,
    depth: usize,
    parts: usize,
    bytes: usize,
}

/// Where one simple command stands.
#[derive(Clone, Copy)]
struct Site<'s> {
    /// As the script spells it.
    written: &'s Simple,
    folders: &'s Folders,
    /// The files that `find` or `xargs` hand to it.
    handed: Option<&'s [Operand]>,
}

/// Notes the command's files in `files`. `programs` are the lines of a policy's `programs` declarations.
pub fn analyze(command: &str, programs: &[String], files: &mut Files) -> Analyzed {
    // The policy's checker has already validated these lines, so parsing should not fail.
    let declared = Table::parse(programs.iter().map(String::as_str)).unwrap_or_default();
    let start = Folders::from([Some(files.places.cwd.clone())]);
    let mut analysis = Analysis { files, declared: &declared, origin: Origin::Direct, found: Found::default() };
    analysis.script(command, &start);
    analysis.finish()
}

/// The same for a patch in the form that Codex writes.
pub fn analyze_patch(patch: &str, files: &mut Files) -> Analyzed {
    let start = Folders::from([Some(files.places.cwd.clone())]);
    let mut analysis = Analysis { files, declared: &Table::default(), origin: Origin::Direct, found: Found::default() };
    let mut usage = Usage::default();
    usage.patch(&Word::plain(patch));
    usage.operands.iter().for_each(|operand| drop(analysis.operand(operand, &start)));
    analysis.finish()
}

impl Analysis<'_, '_> {
    fn finish(self) -> Analyzed {
        let Found { runs, sets, uses, secret_variables, urls, secrets, targets, mut lost, .. } = self.found;
        let places = self.files.places;
        lost.extend(losses::lost(&targets, places));
        let inner =
            |file: &PathBuf| file.strip_prefix(&places.workspace).unwrap_or(file).to_string_lossy().into_owned();
        let texts = |texts: BTreeSet<String>| Json::Array(texts.into_iter().map(Json::from).collect());
        let facts = vec![
            ("runs", Json::Array(runs.into())),
            ("sets", texts(sets)),
            ("uses", texts(uses)),
            ("secret_variables", texts(secret_variables)),
            ("urls", texts(urls)),
            ("loses", texts(lost.iter().take(MAX_LOST).map(inner).collect())),
        ];
        Analyzed { facts, secrets }
    }

    fn is_direct(&self) -> bool {
        matches!(self.origin, Origin::Direct)
    }

    fn script(&mut self, text: &str, start: &Folders) {
        match shell::parse(text) {
            _ if self.found.depth >= MAX_DEPTH => self.too_much(),
            Ok(parts) => {
                self.found.depth += 1;
                self.parts(text, &parts, start);
                self.found.depth -= 1;
            }
            Err(_) if self.is_direct() || !text.contains('\n') => self.unreadable(),
            // A script that does not parse may be for another shell, so analyse it line by line.
            Err(_) => text.lines().for_each(|line| self.script(line, start)),
        }
    }

    fn parts(&mut self, text: &str, parts: &[Simple], start: &Folders) {
        let mut scope = variables::Scope::new(parts, self.files.places, self.found.depth == 1);
        let expands = |part: &Simple| {
            part.all_words().any(Word::has_expansion)
                || part.flow.loops.last().is_some_and(|over| over.values.contains('$'))
        };
        if self.is_direct() && parts.iter().any(expands) {
            let names: BTreeSet<&str> = variables::used(text).collect();
            let secret = names.iter().filter(|name| is_secret_name(name)).take(MAX_LOST);
            self.found
                .secret_variables
                .extend(secret.filter(|name| !scope.is_own(name)).map(|name| (*name).to_owned()));
            self.found.uses.extend(names.into_iter().map(str::to_owned));
        }
        self.found.functions.extend(parts.iter().filter_map(|part| Some(part.text.strip_suffix("()")?.to_owned())));
        // Each `cd` so far, with where it may have led.
        let mut moves: Vec<(usize, Folders)> = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let folders = folders::at(parts, part, &moves, start);
            let only_assigns = part.invocation().is_empty() && part.writes.is_empty();
            let spellings = if only_assigns { Vec::new() } else { scope.spellings(part, &mut self.found.listings) };
            let listed = (part.runs().len() > 1).then(|| listings::listed(parts, part)).flatten();
            let mut reached = Folders::new();
            for version in if spellings.is_empty() { std::slice::from_ref(part) } else { &spellings } {
                let input: usize = part.input.iter().flat_map(Word::pieces).map(str::len).sum();
                let runs = version.runs().iter().filter(|run| run.sure).count();
                if !self.spend((version.text.len().max(part.text.len()) + input) * runs.max(1) * folders.len()) {
                    return;
                }
                reached.extend(self.move_to(version.invocation(), &folders, part.flow.repeats));
                self.part(version, Site { written: part, folders: &folders, handed: listed.as_deref() });
            }
            if !reached.is_empty() {
                moves.push((at, reached));
            }
        }
    }

    /// Counts one more part of this many bytes, and says whether it is still within the limits.
    fn spend(&mut self, bytes: usize) -> bool {
        (self.found.parts, self.found.bytes) = (self.found.parts + 1, self.found.bytes + bytes);
        let within = self.found.parts <= MAX_PARTS && self.found.bytes <= MAX_BYTES;
        if !within {
            self.too_much();
        }
        within
    }

    /// `part` is the one at `site` with the values of its variables filled in, or a command that it hands on.
    fn part(&mut self, part: &Simple, site: Site) {
        self.redirects(part, site);
        if sets_up_toolchain(&site.written.text) {
            return;
        }
        let assigned: Vec<_> = variables::assigned(part).collect();
        let program = part.invocation().first().and_then(Word::literal);
        if self.is_direct() {
            // Before `read`, `IFS` only says how that one line is cut.
            let is_harmless = |name: &str, value: &Option<Word>| match name {
                "IFS" => program == Some("read"),
                "PATH" => value.as_ref().is_some_and(|value| self.adds_installed_programs(value, &part.text)),
                _ => false,
            };
            let names = assigned.iter().filter(|(name, value)| !is_harmless(name, value)).map(|(name, _)| name.clone());
            self.found.sets.extend(names.collect::<Vec<_>>());
        }
        // `((...))` is harmless unless it may assign an upper-case variable, the kind that affects other programs.
        let only_counts =
            part.text.starts_with("((") && !(part.text.contains('=') && part.text.contains(char::is_uppercase));
        if part.runs().is_empty()
            && part.words.iter().any(|word| word.literal() == Some("="))
            && !part.text.ends_with('=')
            && !only_counts
        {
            self.unreadable();
        }
        let values: Vec<(&str, &Word)> =
            assigned.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?))).collect();
        // If the part has no expansion of its own, an unknown word in the command that it runs stands for the files
        // that `find` or `xargs` passes.
        let found = listings::found(part.invocation());
        let site = Site {
            handed: found.as_deref().or(site.handed).filter(|_| !part.words.iter().any(Word::has_expansion)),
            ..site
        };
        let sure = part.runs().iter().filter(|run| run.sure).count();
        let unseen = site.written.flow.fed_by.is_some() || !site.written.reads.is_empty();
        for (at, run) in judged(part.runs()) {
            let Some((program, args)) = run.words().split_first() else { continue };
            let name = self.program_name(program, site.folders);
            let mut usage = usage::usage(&name, args, Input { documents: &site.written.input, unseen }, self.declared);
            if name.literal() == Some("env") && at + 1 == sure {
                (usage.shown, usage.effect) = (vec![Word::plain("printenv")], Effect::Reveals);
            }
            if matches!(&usage.inner, Inner::File(file) if *file == name) {
                // Use the path as written: `name` is relative to the workspace, not to the part's folder.
                usage.inner = Inner::ShellFile(program.clone());
            }
            self.configure(&mut usage, &values, args);
            if let Inner::Script(script) = &usage.inner {
                // The script covers the part's remaining runs, so stop here. A `find` may have further actions, so it
                // counts as unreadable.
                if script == "${_}" {
                    self.unreadable()
                } else {
                    self.script(script, site.folders)
                }
                if found.is_some() {
                    self.unreadable();
                }
                break;
            }
            self.run(usage, site);
        }
    }

    /// Variables and options can name a file for a program to use, or a database on another machine.
    fn configure(&self, usage: &mut Usage, values: &[(&str, &Word)], args: &[Word]) {
        let program = usage.shown.first().map_or("", Word::prefix);
        let passes_on = among("export env", program);
        let is_inert =
            !usage.acts && matches!(usage.inner, Inner::Nothing) && !among(services::DATABASE_CLIENTS, program);
        if !passes_on && (is_inert || among("git gh", program)) {
            return;
        }
        let command = usage.shown.iter().map(Word::spelled).collect::<Vec<_>>().join(" ");
        let following = args.iter().zip(args.iter().skip(1)).map(|(option, value)| (option.prefix(), value.prefix()));
        let attached = args.iter().filter_map(|arg| arg.prefix().split_once('='));
        let mut settings = values.iter().map(|(name, value)| (*name, value.prefix())).chain(following).chain(attached);
        if settings.any(|(name, value)| services::aims_elsewhere(name, value, &command)) {
            usage.effect = usage.effect.max(Effect::Publishes);
        }
        let files = values.iter().map(|(_, value)| value).filter(|value| !value.has_expansion() && !passes_on);
        usage.operands.extend(files.map(|value| Operand { guessed: true, ..Operand::new(value, Access::Use) }));
    }

    fn run(&mut self, mut usage: Usage, site: Site) {
        let mut folders = site.folders.clone();
        for folder in &usage.folders {
            folders = self.move_to(&[Word::plain("cd"), folder.clone()], &folders, false);
        }
        self.touch(&mut usage, Site { folders: &folders, ..site });
        self.discard(&mut usage, &folders);
        self.follow(&mut usage, Site { folders: &folders, ..site });
        if !self.found.secret_variables.is_empty() && site.written.all_words().any(Word::has_expansion) {
            let prints = usage.shown.first().is_some_and(|program| among("echo printf cat", program.prefix()));
            self.found.secrets = self.found.secrets.max(if prints { Secrets::All } else { Secrets::Some });
        }
        let in_recipe = matches!(self.origin, Origin::Recipe(_));
        if usage.effect == Effect::Reveals
            || usage.code.as_ref().is_some_and(|code| code.to_lowercase().contains("env"))
        {
            let prints = usage.effect == Effect::Reveals && !in_recipe;
            self.found.secrets = self.found.secrets.max(if prints { Secrets::All } else { Secrets::Some });
        }
        let is_harm = usage.effect.is_risky()
            && !(in_recipe && (usage.effect == Effect::Reveals || self.found.functions.contains(&usage.subject)));
        if self.is_direct() || is_harm || usage.transfer.is_some() {
            self.report(usage, site.written);
        }
    }

    fn report(&mut self, usage: Usage, written: &Simple) {
        let shown: Vec<Word> = usage.shown.iter().map(listings::shown).collect();
        let mut run = vec![
            ("command", line(&shown).into()),
            ("line", shown.iter().map(Word::spelled).collect::<Vec<_>>().join(" ").into()),
            ("written", written.text.as_str().into()),
            ("effect", usage.effect.name().into()),
        ];
        let fed = written.flow.fed_by.is_some() || !written.input.is_empty() || !written.reads.is_empty();
        if fed || written.words.iter().chain(&shown).any(Word::has_expansion) {
            run.push(("open", true.into()));
        }
        if usage.effect == Effect::Unfamiliar {
            run.push(("subject", self.files.places.subject(&usage.subject).into()));
        }
        if let Origin::Recipe(name) = &self.origin {
            run.push(("via", name.as_str().into()));
        }
        run.extend(usage.code.map(|code| ("code", code.into())));
        run.extend(usage.statements.map(|statements| ("statements", statements.into())));
        run.extend(usage.transfer.map(|transfer| ("transfer", transfer.into())));
        self.found.urls.extend(usage.urls);
        self.push(object(run));
    }

    fn push(&mut self, run: Json) {
        if self.found.runs.last() != Some(&run) {
            self.found.runs.push(run);
        }
    }

    /// Notes a command that may be anything.
    fn unreadable(&mut self) {
        if self.is_direct() {
            self.too_much();
        }
    }

    /// Records an unreadable run for whatever was not analysed. Unlike `unreadable`, it does so inside recipes and
    /// guesses too.
    fn too_much(&mut self) {
        let unknown = ["command", "line", "written"].map(|field| (field, "${_}".into()));
        self.push(object(
            unknown.into_iter().chain([("effect", Effect::Unreadable.name().into()), ("open", true.into())]),
        ));
    }
}

/// The runs that surely happen, and the guesses at what a wrapper or a shell runs that may be any program.
fn judged(runs: &[Run]) -> impl Iterator<Item = (usize, &Run)> {
    // Drop the guesses after a launcher or a program that may run anything: `follow` makes its own.
    let mut passes_on = true;
    runs.iter().enumerate().filter(move |(_, run)| {
        if let Some((program, args)) = run.words().split_first().filter(|_| run.sure) {
            let role = Table::built_in().role(program.program().prefix(), args).and_then(|entry| entry.role);
            passes_on = !matches!(role, Some(Role::RunsAny | Role::Launcher));
        }
        run.sure || (passes_on && run.words().first().is_some_and(Word::splits))
    })
}

/// Whether `text` is just `eval "$(pyenv init -)"` or its like, which puts a version manager's programs on the path.
fn sets_up_toolchain(text: &str) -> bool {
    let script = text.strip_prefix("eval \"$(").and_then(|rest| rest.strip_suffix(")\""));
    script.is_some_and(|script| {
        script.chars().all(|c| c.is_ascii_alphanumeric() || " -.".contains(c))
            && TOOLCHAIN_SETUPS.iter().any(|setup| script.starts_with(setup))
    })
}

/// Words as a command line.
fn line(words: &[Word]) -> String {
    let line = words.iter().map(Word::respelled).collect::<Vec<_>>().join(" ");
    if shell::parse(&line).is_ok_and(|parts| !parts.is_empty()) { line } else { "${_}".to_owned() }
}
