//! The open documents, the policy that each belongs to, and their diagnostics.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use url::Url;

use super::range;
use crate::lang::{self, Diagnostics, Outline, Position, Severity, SourceFile};

/// The most entries of a folder that are looked at to guess whether it is a policy. It could be a home folder.
const MAX_FOLDER_ENTRIES: usize = 2_000;

struct Document {
    uri: String,
    version: Option<i64>,
    file: SourceFile,
}

pub struct Workspace {
    open: BTreeMap<PathBuf, Document>,
    /// The files and folders that the editor's settings name as policies.
    policies: Vec<PathBuf>,
    /// The URIs whose last diagnostics were not empty.
    flagged: BTreeSet<String>,
}

impl Workspace {
    /// `start` is the parameters of `initialize`.
    pub fn new(start: &Value) -> Workspace {
        let root = start.pointer("/workspaceFolders/0/uri").or_else(|| start.get("rootUri")).and_then(Value::as_str);
        let root = root.map(path_of).unwrap_or_default();
        let named = start.pointer("/initializationOptions/policies").and_then(Value::as_array).into_iter().flatten();
        let policies = named.filter_map(Value::as_str).map(|path| root.join(path)).collect();
        Workspace { open: BTreeMap::new(), policies, flagged: BTreeSet::new() }
    }

    pub fn open(&mut self, uri: String, text: String, version: Option<i64>) {
        let mut file = SourceFile { path: path_of(&uri), text };
        file.normalise();
        self.open.insert(file.path.clone(), Document { uri, version, file });
    }

    pub fn close(&mut self, uri: &str) {
        self.open.remove(&path_of(uri));
    }

    /// The URI of a file, spelled as the editor spells it if it is open.
    pub fn uri(&self, path: &Path) -> Option<String> {
        self.open
            .get(path)
            .map(|document| document.uri.clone())
            .or_else(|| Some(Url::from_file_path(path).ok()?.into()))
    }

    /// The files of the policy that an open document belongs to, and its position among them.
    pub fn policy_of(&self, uri: &str) -> Option<(Vec<SourceFile>, usize)> {
        let file = &self.open.get(&path_of(uri))?.file;
        let files = self.policy(file);
        let index = files.iter().position(|other| other.path == file.path)?;
        Some((files, index))
    }

    /// A folder may hold one policy or several that stand alone. Unless the settings say, a file that is incomplete
    /// alone is read with its folder, or with the one above, if that leaves fewer faults than reading each file alone.
    fn policy(&self, file: &SourceFile) -> Vec<SourceFile> {
        let mut best = self.with_references(vec![file.clone()]);
        if let Some(named) = self.policies.iter().find(|named| file.path.starts_with(named)) {
            return self.read(named, file, usize::MAX).unwrap_or(best);
        }
        for folder in file.path.ancestors().skip(1).take(2).filter(|folder| folder.is_absolute()) {
            let partial = |found: Diagnostics| {
                found.items().iter().any(|item| matches!(item.code, "unknown_name" | "unused" | "no_tool"))
            };
            if Outline::new(&best).is_whole() && !partial(compile(best.clone())) {
                break;
            }
            let Some(together) = self.read(folder, file, MAX_FOLDER_ENTRIES) else { break };
            let faults = |files: Vec<SourceFile>| {
                let found = compile(files);
                (found.count(Severity::Error), found.count(Severity::Warning))
            };
            let is_new = |other: &&SourceFile| best.binary_search_by(|one| one.path.cmp(&other.path)).is_err();
            let others = together.iter().filter(is_new).filter(|other| !lang::is_data(&other.path));
            let apart = others
                .map(|other| faults(self.with_references(vec![other.clone()])))
                .fold(faults(best.clone()), |a, b| (a.0 + b.0, a.1 + b.1));
            if faults(together.clone()) < apart {
                best = together;
            }
        }
        best
    }

    /// The files at `path`, as the editor has them if they are open. `file` is among them even if it was never saved.
    fn read(&self, path: &Path, file: &SourceFile, entries_left: usize) -> Option<Vec<SourceFile>> {
        let mut paths = BTreeSet::from_iter(lang::policy_paths_within(path, entries_left).ok()?);
        paths.insert(file.path.clone());
        let (open, closed): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| self.open.contains_key(path));
        let mut files = lang::read_files(closed).ok()?;
        files.iter_mut().for_each(SourceFile::normalise);
        files.extend(open.iter().filter_map(|path| Some(self.open.get(path)?.file.clone())));
        Some(self.with_references(files))
    }

    /// `files` with their imports and data, sorted. One that cannot be read is left out, and the compiler says so.
    fn with_references(&self, files: Vec<SourceFile>) -> Vec<SourceFile> {
        let Ok(mut files) = lang::follow_references::<Infallible>(files, |path| {
            let current = |mut file: SourceFile| {
                file.normalise();
                self.open.get(&file.path).map_or(file, |document| document.file.clone())
            };
            Ok(lang::read_referenced(path).unwrap_or_default().into_iter().map(current).collect())
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files
    }

    /// The parameters of each `publishDiagnostics` that brings the editor up to date.
    pub fn diagnostics(&mut self) -> Vec<Value> {
        let mut all: BTreeMap<PathBuf, Vec<Value>> = BTreeMap::new();
        for (path, document) in &self.open {
            if all.contains_key(path) {
                continue;
            }
            let files = self.policy(&document.file);
            all.extend(files.iter().map(|file| (file.path.clone(), Vec::new())));
            for (item, location) in compile(files).located() {
                let nowhere = (path.as_path(), Position::default(), Position::default());
                let (path, start, end) = location.map_or(nowhere, |at| (at.path, at.start, at.end));
                all.entry(path.to_owned()).or_default().push(json!({
                    "range": range(start, end),
                    "severity": if item.severity == Severity::Error { 1 } else { 2 },
                    "code": item.code,
                    "source": "gatewright",
                    "message": item.full_message(),
                }));
            }
        }
        let mut cleared = std::mem::take(&mut self.flagged);
        let mut messages = Vec::new();
        for (path, diagnostics) in all {
            let Some(uri) = self.uri(&path).filter(|_| self.open.contains_key(&path) || !diagnostics.is_empty()) else {
                continue;
            };
            cleared.remove(&uri);
            if !diagnostics.is_empty() {
                self.flagged.insert(uri.clone());
            }
            messages.push(match self.open.get(&path).and_then(|document| document.version) {
                Some(version) => json!({ "uri": uri, "version": version, "diagnostics": diagnostics }),
                None => json!({ "uri": uri, "diagnostics": diagnostics }),
            });
        }
        // Clearing goes first: the editor may take another spelling of a URI for the same file.
        cleared.into_iter().map(|uri| json!({ "uri": uri, "diagnostics": [] })).chain(messages).collect()
    }
}

fn compile(files: Vec<SourceFile>) -> Diagnostics {
    lang::compile(files).map_or_else(|errors| errors, |program| Diagnostics::new(program.files, program.warnings))
}

/// A document that is no file, such as `untitled:1`, is known by its URI.
fn path_of(uri: &str) -> PathBuf {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    file.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| uri.into())
}
