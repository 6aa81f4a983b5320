//! What a shell command runs, sets, reads and writes, as far as its text and the disk can tell.

mod interpreters;
mod listings;
mod programs;
mod transfers;
mod variables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::programs::{Operand, Usage};
use super::{Access, Files, object, resolve, tidy};
use crate::model::Json;
use crate::shell::{Run, Simple, Word};
use crate::value::Command;

/// Past these, what is left counts as unknown.
const MAX_FOLDERS: usize = 32;
const MAX_DEPTH: usize = 4;
const MAX_PARTS: usize = 2048;
/// A part's text counts once for each program that it runs, folder that it may run in, and value of its variables.
const MAX_BYTES: usize = 4 << 20;
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Where installers put programs, below the home folder.
const USER_FOLDERS: [&str; 2] = [".cargo/bin", ".local/bin"];

/// The folders that a part may run in. `None` is one that cannot be known.
type Folders = BTreeSet<Option<PathBuf>>;

struct Analysis<'a, 'p> {
    files: &'a mut Files<'p>,
    runs: Vec<Json>,
    sets: BTreeSet<String>,
    uses: BTreeSet<String>,
    urls: BTreeSet<String>,
    /// The folders that earlier parts make.
    made: BTreeSet<PathBuf>,
    depth: usize,
    parts: usize,
    bytes: usize,
}

/// Notes the command's files in `files`, and gives the other fields of its `resource`.
pub fn analyze(command: &str, files: &mut Files) -> Vec<(&'static str, Json)> {
    let start = Folders::from([Some(files.places.cwd.clone())]);
    let (runs, sets, uses, urls, made) = Default::default();
    let mut analysis = Analysis { files, runs, sets, uses, urls, made, depth: 0, parts: 0, bytes: 0 };
    analysis.script(command, &start);
    let texts = |texts: BTreeSet<String>| Json::Array(texts.into_iter().map(Json::from).collect());

    vec![
        ("runs", Json::Array(analysis.runs)),
        ("sets", texts(analysis.sets)),
        ("uses", texts(analysis.uses)),
        ("urls", texts(analysis.urls)),
    ]
}

impl Analysis<'_, '_> {
    fn script(&mut self, text: &str, start: &Folders) {
        let Some(command) = Command::parse(text).ok().filter(|_| self.depth < MAX_DEPTH) else {
            return self.anything();
        };
        self.depth += 1;
        let parts: Vec<&Simple> = command.simple_commands().collect();
        let words = parts.iter().flat_map(|part| [&*part.words, &part.input, &part.reads, &part.writes]).flatten();
        let mut loops: Vec<_> = parts.iter().flat_map(|part| &part.flow.loops).collect();
        loops.sort_unstable_by_key(|over| Arc::as_ptr(over));
        loops.dedup_by_key(|over| Arc::as_ptr(over));
        if words.chain(loops.into_iter().flat_map(|over| &over.1)).any(Word::has_expansion) {
            self.uses.extend(variables::used(text).map(str::to_owned));
        }
        let scope = variables::Scope::new(&parts, self.files.places, self.depth == 1);
        // Each `cd` so far, with where it may have led.
        let mut moves: Vec<(usize, Folders)> = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let mut before = std::iter::successors(part.flow.after, |at| parts.get(*at)?.flow.after);
            let sure = before.find_map(|at| moves.binary_search_by_key(&at, |(moved, _)| *moved).ok());
            let since = moves.iter().skip(sure.unwrap_or(0)).flat_map(|(_, folders)| folders);
            let mut since = since.chain(start.iter().filter(|_| sure.is_none()));
            let mut folders: Folders = since.by_ref().take(8 * MAX_FOLDERS).cloned().collect();
            if folders.len() > MAX_FOLDERS || since.next().is_some() {
                folders = Folders::from([None]);
            }
            let spellings = scope.spellings(part);
            let versions: Vec<&Simple> =
                spellings.iter().filter_map(|command| command.simple_commands().next()).collect();
            let listed = (part.runs().len() > 1).then(|| listings::listed(&parts, part)).flatten();
            let mut reached = Folders::new();
            for version in if versions.is_empty() { vec![*part] } else { versions } {
                self.parts += 1;
                let input: usize = part.input.iter().flat_map(Word::pieces).map(str::len).sum();
                let runs = version.runs().iter().filter(|run| is_judged(run)).count();
                self.bytes += (version.text.len().max(part.text.len()) + input) * runs.max(1) * folders.len();
                if self.parts > MAX_PARTS || self.bytes > MAX_BYTES {
                    self.depth -= 1;
                    return self.anything();
                }
                reached.extend(self.move_to(version.invocation(), &folders, part.flow.repeats));
                self.part(version, part, &folders, listed.as_deref());
            }
            if !reached.is_empty() {
                moves.push((at, reached));
            }
        }
        self.depth -= 1;
    }

    /// Where `words` leave the shell; nowhere if they do not move it.
    fn move_to(&mut self, words: &[Word], from: &Folders, repeats: bool) -> Folders {
        let mut words =
            words.iter().skip_while(|word| matches!(word.literal(), Some("builtin" | "command" | "-p" | "--")));
        let Some(program @ ("cd" | "pushd" | "popd")) = words.next().and_then(Word::literal) else {
            return Folders::new();
        };
        let target = words.find(|word| !matches!(word.literal(), Some("-P" | "-L" | "--")));
        let target = target
            .map_or(Some("~").filter(|_| program == "cd"), Word::literal)
            // With a further word, one shell stays where it is and another edits the path.
            .filter(|text| !text.starts_with(['-', '+']) && words.next().is_none());
        let Some(target) = target else { return Folders::from([None]) };
        if repeats && target.contains("..") {
            // The next round starts elsewhere, and its earlier parts have been looked at only once.
            self.files.add_unknown(Access::Write);
        }
        let mut reached = Folders::new();
        for folder in from {
            let named = self.files.places.absolute(folder.as_deref(), target);
            let real = named.as_deref().and_then(resolve);
            // A `cd` that fails leaves the shell where it was.
            if !real.as_ref().is_some_and(|real| real.is_dir() || self.will_exist(real)) {
                reached.insert(folder.clone());
            }
            reached.extend([real, named.and_then(|named| resolve(&tidy(&named)))]);
        }
        reached
    }

    /// What is below a folder sorts right after it.
    fn will_exist(&self, folder: &Path) -> bool {
        self.made.range(folder.to_owned()..).next().is_some_and(|made| made.starts_with(folder))
    }

    /// `part` is `written` with the values of its variables filled in.
    fn part(&mut self, part: &Simple, written: &Simple, folders: &Folders, listed: Option<&[Operand]>) {
        part.reads.iter().for_each(|word| self.operand(&Operand::new(word, Access::Read), folders));
        part.writes.iter().for_each(|word| self.operand(&Operand::new(word, Access::Write), folders));
        let mut values = Vec::new();
        for (name, value) in variables::assigned(part) {
            self.sets.insert(name);
            values.extend(value.filter(|value| !value.has_expansion()));
        }
        if part.runs().is_empty()
            && part.words.iter().any(|word| word.literal() == Some("="))
            && !part.text.ends_with('=')
        {
            self.anything();
        }
        // Where the part has no expansion of its own, one in what it runs stands for the files that it is handed.
        let found = listings::found(part.invocation());
        let handed = found.as_deref().or(listed).filter(|_| !part.words.iter().any(Word::has_expansion));
        let sure = part.runs().iter().filter(|run| run.sure).count();
        for (at, run) in part.runs().iter().enumerate().filter(|(_, run)| is_judged(run)) {
            let Some((program, args)) = run.words().split_first() else { continue };
            let name = self.program_name(program, folders);
            let mut usage = programs::usage(&name, args, &written.input);
            if name.literal() == Some("env") && at + 1 == sure {
                usage.shown = vec![Word::plain("printenv")];
            }
            // A variable can name a file for the program to use.
            if usage.acts {
                usage.operands.extend(values.iter().map(|value| Operand::new(value, Access::Write)));
            }
            if let Some(script) = usage.script.take() {
                // Whatever else the part runs is in the script, unless `find` has further actions.
                self.script(&script, folders);
                if found.is_some() {
                    self.anything();
                }
                break;
            }
            self.run(usage, written, folders, handed);
        }
    }

    fn run(&mut self, usage: Usage, written: &Simple, folders: &Folders, handed: Option<&[Operand]>) {
        let mut folders = folders.clone();
        for folder in &usage.folders {
            folders = self.move_to(&[Word::plain("cd"), folder.clone()], &folders, false);
        }
        for operand in &usage.operands {
            match handed.filter(|_| !self.files.is_full() && operand.word.spelled().trim_end_matches(".bak") == "${_}")
            {
                Some(handed) => handed
                    .iter()
                    .for_each(|file| self.operand(&Operand { access: operand.access, ..file.clone() }, &folders)),
                None => self.operand(operand, &folders),
            }
        }
        for folder in &folders {
            match folder {
                Some(folder) if usage.acts && !folder.starts_with(&self.files.places.workspace) => {
                    self.files.add(Some(folder), ".", Access::Write);
                }
                None if usage.acts => self.files.add_unknown(Access::Write),
                _ => {}
            }
            if usage.shown.first().and_then(Word::literal) == Some("mkdir") && !self.files.is_full() {
                let named = usage
                    .operands
                    .iter()
                    .filter_map(|made| self.files.places.absolute(folder.as_deref(), made.word.literal()?));
                self.made.extend(named.filter_map(|made| resolve(&made)));
            }
        }
        let plain = usage.shown.iter().map(Word::spelled).collect::<Vec<_>>().join(" ");
        let mut run = vec![
            ("command", line(&usage.shown).into()),
            ("line", plain.into()),
            ("written", written.text.as_str().into()),
        ];
        let fed = written.flow.fed_by.is_some() || !written.input.is_empty() || !written.reads.is_empty();
        if fed || written.words.iter().chain(&usage.shown).any(Word::has_expansion) {
            run.push(("open", true.into()));
        }
        run.extend(usage.code.map(|code| ("code", code.into())));
        run.extend(usage.transfer.map(|transfer| ("transfer", transfer.into())));
        self.urls.extend(usage.urls);
        let run = object(run);
        if self.runs.last() != Some(&run) {
            self.runs.push(run);
        }
    }

    fn operand(&mut self, operand: &Operand, folders: &Folders) {
        if operand.word.has_expansion() || self.files.is_full() {
            return self.files.add_unknown(operand.access);
        }
        let path = operand.word.spelled();
        for folder in folders.iter().map(Option::as_deref) {
            match &operand.below {
                Some(name) => self.files.add_below(folder, &path, name.as_deref(), operand.access),
                None => self.files.add_matching(folder, &path, operand.access),
            }
        }
    }

    /// A system's or a package manager's program by its bare name, and one of the workspace as `./path`.
    fn program_name(&self, program: &Word, folders: &Folders) -> Word {
        let Some(text) = program.literal().filter(|text| text.contains('/')) else { return program.clone() };
        let places = self.files.places;
        let name = |folder: &Option<PathBuf>| {
            let path = places.absolute(folder.as_deref(), text)?;
            let (parent, name) = (resolve(path.parent()?)?, path.file_name()?.to_str()?);
            let inner = parent.strip_prefix(&places.workspace);
            let packaged = parent.ends_with("node_modules/.bin") || parent.to_string_lossy().ends_with("venv/bin");
            let installed = places.home.iter().any(|home| USER_FOLDERS.iter().any(|user| parent == home.join(user)));
            if (if inner.is_ok() { packaged } else { installed })
                || SYSTEM_FOLDERS.iter().any(|system| parent == Path::new(system))
            {
                return Some(name.to_owned());
            }
            let real = resolve(&path)?;
            Some(
                real.strip_prefix(&places.workspace)
                    .map_or(real.clone(), |inner| Path::new(".").join(inner))
                    .to_str()?
                    .to_owned(),
            )
        };
        let names: Option<Vec<String>> = folders.iter().map(name).collect();
        // One that is not the workspace's sorts last.
        names
            .and_then(|names| names.into_iter().max_by_key(|name| name.starts_with('/')))
            .map_or(Word::UNKNOWN, |name| Word::plain(&name))
    }

    fn anything(&mut self) {
        self.runs.push(object([
            ("command", "${_}".into()),
            ("line", "${_}".into()),
            ("written", "${_}".into()),
            ("open", true.into()),
        ]));
    }
}

/// A guess at what a wrapper runs counts only if it may be any program.
fn is_judged(run: &Run) -> bool {
    run.sure || run.words().first().is_some_and(Word::splits)
}

/// Words as a command line.
fn line(words: &[Word]) -> String {
    let line = words.iter().map(Word::respelled).collect::<Vec<_>>().join(" ");
    if Command::parse(&line).is_ok() { line } else { "${_}".to_owned() }
}
