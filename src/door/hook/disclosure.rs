//! Which part of a command's or a search's output came from files that `Read` would label.
//!
//! A policy's `returns` sees only arguments, and those need not name the file: a link, a variable, a wildcard or a
//! recursive search leads to it just as well.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::secrets::{is_credential, keys, secret_part};
use crate::effects::{Files, Secrets, object, read_text, resolve, tidy};
use crate::eval::{Assumed, Call, Evaluator};
use crate::lang::{Formula, Program, Returns, Tool};
use crate::model::{Event, Json, Labels, Principal, Truth};
use crate::provenance::as_error;

/// How many names are looked up for the output's lines, and how many entries of the searched folders, nearest first.
const MAX_NAMES: usize = 1024;
const MAX_BASES: usize = 8;
/// A secret that is in no file, such as a variable's value, counts as read from this path.
const ENVIRONMENT: &str = "/proc/self/environ";
/// In a file with only this label, the names of settings and their harmless values are left unlabelled.
const SECRET: &str = "secret";
/// Large generated folders, skipped so that they do not exhaust the search's limit on entries.
const PASSED_OVER: [&str; 4] = [".git", "node_modules", "target", "__pycache__"];

/// The policy's `Read`, if its labels depend on the file.
pub struct ReadTool<'a> {
    program: &'a Program,
    tool: &'a Tool,
    principal: &'a Principal,
}

/// For each set of labels, one file that has it and the text that was shown of all such files.
type TextByLabels = BTreeMap<Labels, (PathBuf, String)>;

impl<'a> ReadTool<'a> {
    pub fn of(program: &'a Program, principal: &'a Principal) -> Option<ReadTool<'a>> {
        let reader = ReadTool { program, tool: program.tool("Read")?, principal };
        let labels_some = reader.clauses().next().is_some();
        labels_some.then_some(reader)
    }

    /// A labelled file that the call prints, so that all its output may be made from that file.
    pub fn printed(&self, files: &Files, secrets: Secrets) -> impl Iterator<Item = PathBuf> {
        let printed = files.printed().chain((secrets == Secrets::All).then_some(Path::new(ENVIRONMENT)));
        let by_labels: BTreeMap<Labels, PathBuf> =
            printed.filter_map(|file| Some((self.labels(file)?, file.to_owned()))).collect();
        by_labels.into_values()
    }

    /// The results of `Read` for the lines of `text` that come from labelled files. They vouch for nothing.
    pub fn lines(&self, files: &Files, secrets: Secrets, text: &str) -> Vec<Event> {
        let in_doubt = files.reads_unknown() || secrets != Secrets::None;
        let mut shown = self.in_lines(files, in_doubt, text);
        if let Some(labels) = self.labels(Path::new(ENVIRONMENT)).filter(|_| in_doubt) {
            for line in text.lines().filter(|line| is_credential(line) || keys(line).eq([line.trim()])) {
                shown.entry(labels).or_insert_with(|| (ENVIRONMENT.into(), String::new())).1.extend([line, "\n"]);
            }
        }
        shown.values().filter_map(|(file, text)| self.result(file, text)).collect()
    }

    /// The result of `Read` that says that `text` came from `file`, if that gives it a label.
    pub fn result(&self, file: &Path, text: &str) -> Option<Event> {
        self.labels(file)?;
        let content = as_error(self.labelled_part(file, text).unwrap_or_else(|| text.into()));
        Some(Event::Result { tool: self.tool.name.clone(), args: Some(arguments(file)), call_id: None, content })
    }

    /// The same for a file that the model is shown with no result that the hook sees.
    pub fn whole(&self, file: &Path) -> Option<Event> {
        self.labels(file)?;
        // Do not read `/proc`: it would show this process's environment, not the command's.
        let text = if file.starts_with("/proc") { String::new() } else { read_text(file)? };
        self.result(file, &text)
    }

    /// What of `text` is to take the label of `file`, if not all of it is.
    pub fn labelled_part(&self, file: &Path, text: &str) -> Option<Json> {
        (self.labels(file)? == self.program.label(SECRET)?).then(|| secret_part(text))
    }

    /// The lines that begin with a labelled file's name, as a search prints them, or that hold a key from such a file.
    fn in_lines(&self, files: &Files, in_doubt: bool, text: &str) -> TextByLabels {
        let (mut folders, mut shown) = (files.searched(), TextByLabels::new());
        folders.extend(in_doubt.then(|| files.places.workspace.clone()));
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
        let candidates: Vec<PathBuf> =
            files.written().chain(files.read()).map(Path::to_owned).chain(below(folders)).collect();
        for (labels, file) in candidates.iter().filter_map(|file| Some((self.labels(file)?, file.as_path()))) {
            known.extend(keys(&read_text(file).unwrap_or_default()).map(|key| (key.to_owned(), (labels, file))));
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

/// All the text of a result, with each string on a line of its own.
pub fn text_of(output: &Json) -> String {
    let mut text = String::new();
    output
        .get("file")
        .and_then(|file| file.get("content"))
        .unwrap_or(output)
        .for_each_text(&mut |piece| text.extend([piece, "\n"]));
    text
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
