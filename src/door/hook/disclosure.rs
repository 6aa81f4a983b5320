//! Which part of a command's or a search's output came from files that `Read` would label.
//!
//! A policy's `returns` sees only arguments, and those need not name the file: a link, a variable, a wildcard or a
//! recursive search leads to it just as well.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::effects::{Files, object, resolve, tidy};
use crate::eval::{Assumed, Call, Evaluator};
use crate::lang::{Formula, Program, Returns, Tool};
use crate::model::{Event, Json, Labels, Principal, Truth};
use crate::provenance::as_error;

/// How many names are looked up for the output's lines, and how many entries of the searched folders, nearest first.
const MAX_NAMES: usize = 1024;
const MAX_BASES: usize = 8;
/// How much of a labelled file is compared with the output.
const COMPARED: u64 = 256 << 10;
/// They would use up the walk.
const PASSED_OVER: [&str; 4] = [".git", "node_modules", "target", "__pycache__"];

/// The policy's `Read`, if its labels depend on the file.
pub struct ReadTool<'a> {
    program: &'a Program,
    tool: &'a Tool,
    principal: &'a Principal,
}

/// For each set of labels, one file that has it and the text that was shown of all such files.
type Shown = BTreeMap<Labels, (PathBuf, String)>;

impl<'a> ReadTool<'a> {
    pub fn of(program: &'a Program, principal: &'a Principal) -> Option<ReadTool<'a>> {
        let reader = ReadTool { program, tool: program.tool("Read")?, principal };
        let labels_some = reader.clauses().next().is_some();
        labels_some.then_some(reader)
    }

    /// The results of `Read` that `output` amounts to. They vouch for nothing.
    pub fn results(&self, files: &Files, output: &Json) -> Vec<Event> {
        let mut text = String::new();
        output.for_each_text(&mut |piece| text.extend([piece, "\n"]));
        let result = |file: Option<&Path>, text: &str| Event::Result {
            tool: self.tool.name.clone(),
            args: file.map(arguments),
            call_id: None,
            content: as_error(text.into()),
        };
        // With no arguments, a result takes every label that it might have.
        if files.reads_unknown() {
            return vec![result(None, &text)];
        }
        let mut shown = self.in_lines(files, &text);
        // What a program makes of a file that it was given cannot be told from the rest of its output.
        let given: BTreeMap<Labels, &Path> = files.read().filter_map(|file| Some((self.labels(file)?, file))).collect();
        shown.extend(given.into_iter().map(|(labels, file)| (labels, (file.to_owned(), text.clone()))));
        shown.values().map(|(file, text)| result(Some(file), text)).collect()
    }

    /// The lines that begin with a labelled file's name, as a search prints them, or that hold a key from such a file.
    fn in_lines(&self, files: &Files, text: &str) -> Shown {
        let (folders, mut shown) = (files.searched(), Shown::new());
        let mut show = |labels, file: &Path, line: &str| {
            shown.entry(labels).or_insert_with(|| (file.to_owned(), String::new())).1.extend([line, "\n"]);
        };
        let owner = |name: &str| {
            let bases = [&files.places.cwd].into_iter().chain(&folders).take(MAX_BASES);
            let mut searched =
                bases.map(|base| tidy(&base.join(name))).filter(|file| folders.iter().any(|up| file.starts_with(up)));
            let file = searched.find(|file| file.is_file())?;
            let file = if file.is_symlink() && self.labels(&file).is_none() { resolve(&file)? } else { file };
            Some((self.labels(&file), file))
        };
        let (mut owners, mut unowned) = (HashMap::default(), Vec::new());
        for line in text.lines() {
            let name = line.split_once(':').map(|(name, _)| name);
            let name = name.filter(|name| owners.len() < MAX_NAMES || owners.contains_key(name));
            match name.and_then(|name| owners.entry(name).or_insert_with(|| owner(name)).as_ref()) {
                Some((labels, file)) => labels.iter().for_each(|labels| show(*labels, file, line)),
                None => unowned.extend(keys(line).next().map(|_| line)),
            }
        }
        if unowned.is_empty() {
            return shown;
        }
        let mut known: HashMap<String, (Labels, &Path)> = HashMap::default();
        let candidates: Vec<PathBuf> = files.written().map(Path::to_owned).chain(below(folders)).collect();
        for (labels, file) in candidates.iter().filter_map(|file| Some((self.labels(file)?, file.as_path()))) {
            known.extend(keys(&start_of(file)).map(|key| (key.to_owned(), (labels, file))));
        }
        for line in unowned {
            let sources: HashSet<_> = keys(line).filter_map(|key| known.get(key)).collect();
            sources.into_iter().for_each(|(labels, file)| show(*labels, file, line));
        }
        shown
    }

    fn clauses(&self) -> impl Iterator<Item = &Returns> {
        self.tool.returns.iter().filter(|returns| !returns.labels.is_empty() && returns.when != Formula::Const(true))
    }

    /// The labels that this file has and others lack.
    fn labels(&self, file: &Path) -> Option<Labels> {
        let (call, assumed) =
            (Call::of(self.program, self.tool, self.principal, &arguments(file)).ok()?, Assumed::WORST);
        let holds =
            |returns: &&Returns| Evaluator::new(&call, &[], &assumed).truth(&returns.when, None) != Truth::False;
        self.clauses().filter(holds).map(|returns| returns.labels).reduce(|all, labels| all | labels)
    }
}

fn arguments(file: &Path) -> Json {
    object([("file_path", file.to_string_lossy().as_ref().into())])
}

/// The words that are too particular to stand in two places by chance.
fn keys(text: &str) -> impl Iterator<Item = &str> {
    let is_key = |word: &&str| word.len() >= if word.contains(|c: char| c.is_ascii_digit()) { 10 } else { 24 };
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_key)
}

/// The files below `folders`, nearest first.
fn below(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut open, mut files, mut left) = (VecDeque::from(folders), Vec::new(), MAX_NAMES);
    while let Some(folder) = open.pop_front().filter(|_| left > 0) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(left) {
            left -= 1;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if !PASSED_OVER.iter().any(|name| entry.file_name() == *name) {
                open.push_back(entry.path());
            }
        }
    }
    files
}

/// Nothing, unless it is a plain file: opening a pipe would wait for its writer.
fn start_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        // What cannot be read here, the agent's command could not read either.
        let _ = std::fs::File::open(file).and_then(|file| file.take(COMPARED).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
