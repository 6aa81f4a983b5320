//! The files that a policy refers to: those that it imports, and its data.
//!
//! A reference is resolved by its spelling alone, against the paths of the files at hand. So a policy compiles alike
//! from a disk, a git revision, an editor and the record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use smol_str::SmolStr;

use super::limits::{MAX_BYTES, MAX_FILES};
use super::program::{Program, SourceFile};
use super::report::Report;
use super::syntax::tree::{self, Kind};

/// A path that a policy file names.
#[derive(Clone, Debug)]
pub struct Reference {
    /// As written.
    pub written: SmolStr,
    /// Whether it is an `import`, rather than data.
    pub import: bool,
}

/// Whether a file that a policy refers to holds data, rather than declarations.
pub fn is_data(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["csv", "tsv", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Adds what `files` refer to, and what that refers to. `read` gives the files at a path: none, if it is missing.
pub fn follow_references<E>(
    mut files: Vec<SourceFile>,
    mut read: impl FnMut(&Path) -> Result<Vec<SourceFile>, E>,
) -> Result<Vec<SourceFile>, E> {
    let mut known: BTreeSet<PathBuf> = files.iter().map(|file| tidy(&file.path)).collect();
    let (mut next, mut bytes) = (0, 0);
    // Past a limit the compiler refuses the policy, so there is no need to read on.
    while let Some(file) = files.get(next).filter(|_| bytes <= MAX_BYTES && files.len() <= MAX_FILES) {
        let paths: Vec<PathBuf> = references(file).iter().map(|one| resolve(&file.path, &one.written)).collect();
        for path in paths {
            if bytes > MAX_BYTES || known.contains(&path) {
                continue;
            }
            for found in read(&path)?.into_iter().filter(|found| known.insert(tidy(&found.path))) {
                bytes += found.text.len();
                files.push(found);
            }
        }
        next += 1;
    }
    Ok(files)
}

impl Program {
    /// The policy's files, with paths relative to their common folder, so that they compile to the same policy
    /// anywhere.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn portable_files(&self) -> impl Iterator<Item = (String, &str)> {
        let paths: Vec<PathBuf> = self.files.iter().map(|file| tidy(&file.path)).collect();
        // Keep every folder that a reference climbs out of with `..`: the reference may name it again on its way down.
        let climb = |file: &SourceFile| {
            let levels = |one: &Reference| tidy(Path::new(&*one.written)).components().filter(is_up).count();
            let absolute = |one: &Reference| Path::new(&*one.written).has_root();
            references(file).iter().map(|one| if absolute(one) { usize::MAX } else { levels(one) }).max().unwrap_or(0)
        };
        let first = paths.first().cloned().unwrap_or_default();
        let shared = self.files.iter().zip(&paths).map(|(file, path)| {
            let alike = path.components().zip(first.components()).take_while(|(a, b)| a == b && !is_up(a)).count();
            alike.min(path.components().count().saturating_sub(1).saturating_sub(climb(file)))
        });
        let shared = shared.min().unwrap_or(0);
        self.files.iter().zip(paths).map(move |(file, path)| {
            let rest: PathBuf = path.components().skip(shared).collect();
            (rest.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"), file.text.as_str())
        })
    }
}

/// Where the references of each file lead.
pub(super) struct Links(Vec<Vec<(Reference, Vec<usize>)>>);

impl Links {
    pub fn new(files: &[SourceFile]) -> Links {
        let by_path: BTreeMap<PathBuf, usize> = files.iter().map(|file| tidy(&file.path)).zip(0..).collect();
        let targets = |from: &SourceFile, reference: &Reference| -> Vec<usize> {
            let path = resolve(&from.path, &reference.written);
            let within = by_path.range(path.clone()..).take_while(|(other, _)| other.starts_with(&path));
            let fits = |other: &Path| if reference.import { !is_data(other) } else { is_data(other) && other == path };
            within.filter(|(other, _)| fits(other)).map(|(_, position)| *position).collect()
        };
        let link = |file| references(file).into_iter().map(|one| (one.clone(), targets(file, &one))).collect();
        Links(files.iter().map(link).collect())
    }

    /// The files that the reference `written` in the file `from` leads to.
    pub fn targets(&self, from: usize, written: &str, import: bool) -> &[usize] {
        let found =
            self.0.get(from).into_iter().flatten().find(|(one, _)| one.written == written && one.import == import);
        found.map_or(&[], |(_, targets)| targets)
    }

    /// The files that the file `from` refers to.
    pub fn from(&self, from: usize) -> impl Iterator<Item = usize> {
        self.0.get(from).into_iter().flatten().flat_map(|(_, targets)| targets).copied()
    }

    /// Every reference, as (referring file, path as written, target file).
    pub fn all(&self) -> impl Iterator<Item = (usize, &str, usize)> {
        self.0.iter().enumerate().flat_map(|(from, links)| {
            links.iter().flat_map(move |(one, targets)| targets.iter().map(move |to| (from, one.written.as_str(), *to)))
        })
    }
}

fn references(file: &SourceFile) -> Vec<Reference> {
    // Most files have no references, so a quick text search saves parsing them twice.
    let before_string = |(at, word): (usize, &str)| {
        file.text.get(at + word.len()..).is_some_and(|rest| rest.trim_start().starts_with(['"', '#']))
    };
    if is_data(&file.path)
        || !file.text.match_indices("import").chain(file.text.match_indices("from")).any(before_string)
    {
        return Vec::new();
    }
    let mut file = file.clone();
    file.normalise();
    let mut found = Vec::new();
    tree::each_declaration(0, &file.text, &mut Report::default(), &mut |node, _| {
        let import = node.kind() == Kind::import;
        let holder = if import { Some(node) } else { node.child(Kind::data_file) };
        let written = holder.and_then(|holder| super::syntax::name(holder.child(Kind::string)?));
        found.extend(written.map(|written| Reference { written: written.text, import }));
    });
    found
}

fn resolve(from: &Path, written: &str) -> PathBuf {
    tidy(&from.parent().unwrap_or(Path::new("")).join(written))
}

fn is_up(part: &Component) -> bool {
    *part == Component::ParentDir
}

/// `path` with `.` removed and each `name/..` collapsed, without touching the disk.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}
