//! A policy's files: finding them, reading them, and addressing their lines.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, Diagnostics};
use super::limits::{MAX_BYTES, MAX_FILES};
use super::program::SourceFile;
use super::references::{Links, follow_references};

/// Reads a file, or the `.gate` files of a folder, with the files that they import and their data.
pub fn read_sources(path: &Path) -> Result<Vec<SourceFile>, Diagnostics> {
    follow_references(read_files(policy_paths(path)?)?, read_referenced)
}

/// Reads what a policy refers to. If it is not there, the compiler says so at the reference.
pub fn read_referenced(path: &Path) -> Result<Vec<SourceFile>, Diagnostics> {
    if path.is_file() || path.is_dir() { read_files(policy_paths(path)?) } else { Ok(Vec::new()) }
}

/// The files and folders that the policy at `path` refers to, whether or not they are there.
pub fn referenced_paths(path: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let Ok(_) = follow_references::<Infallible>(policy_paths(path).and_then(read_files).unwrap_or_default(), |path| {
        paths.push(path.to_owned());
        Ok(read_referenced(path).unwrap_or_default())
    });
    paths
}

/// Reads the files of one policy.
pub fn read_files(paths: Vec<PathBuf>) -> Result<Vec<SourceFile>, Diagnostics> {
    let mut files = Vec::new();
    let mut room = MAX_BYTES;
    for path in paths {
        let file = SourceFile::open(path)?;
        room = room.checked_sub(file.text.len()).ok_or_else(too_large)?;
        files.push(file);
    }
    Ok(files)
}

/// The files of the policy at `path`: itself, or the `.gate` files in and below a folder, hidden ones aside.
pub fn policy_paths(path: &Path) -> Result<Vec<PathBuf>, Diagnostics> {
    policy_paths_within(path, usize::MAX)
}

/// As [`policy_paths`], but the search fails once it has passed more than `entries_left` entries.
pub fn policy_paths_within(path: &Path, mut entries_left: usize) -> Result<Vec<PathBuf>, Diagnostics> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    let mut folders = vec![path.to_owned()];
    let mut visited = foldhash::HashSet::default();
    while let Some(folder) = folders.pop() {
        let failed = |error| cannot_read(&folder, &error);
        // Links are followed, since a skipped folder could hold a `deny`; each folder is read once.
        if !visited.insert(folder.canonicalize().map_err(failed)?) {
            continue;
        }
        for entry in folder.read_dir().map_err(failed)? {
            entries_left = entries_left.checked_sub(1).ok_or_else(too_large)?;
            let entry = entry.map_err(failed)?;
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gate")) {
                found.push(path);
            }
        }
        if found.len() > MAX_FILES {
            return Err(too_large());
        }
    }
    if found.is_empty() {
        return Err(unreadable(format!("{} holds no .gate file", path.display()), None));
    }
    found.sort();
    Ok(found)
}

fn unreadable(message: String, hint: Option<&str>) -> Diagnostics {
    Diagnostics::new(Vec::new(), vec![Diagnostic::unreadable(message, hint)])
}

fn cannot_read(path: &Path, error: &io::Error) -> Diagnostics {
    unreadable(format!("cannot read {}: {error}", path.display()), None)
}

fn too_large() -> Diagnostics {
    unreadable(format!("a policy may have at most {} MiB, in at most {MAX_FILES} files", MAX_BYTES >> 20), None)
}

/// Checks the size of a policy, and sorts and normalises its files.
pub(super) fn prepare(files: &mut [SourceFile]) -> Result<(), Diagnostics> {
    if files.len() > MAX_FILES || files.iter().map(|file| file.text.len()).sum::<usize>() > MAX_BYTES {
        return Err(too_large());
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.iter_mut().for_each(SourceFile::normalise);
    Ok(())
}

impl SourceFile {
    /// Reads the file at `path`.
    pub fn open(path: PathBuf) -> Result<SourceFile, Diagnostics> {
        let file = File::open(&path).map_err(|error| cannot_read(&path, &error))?;
        SourceFile::read(path, file)
    }

    /// Reads `input`, which messages will call `path`.
    pub fn read(path: PathBuf, input: impl Read) -> Result<SourceFile, Diagnostics> {
        let mut bytes = Vec::new();
        if input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| cannot_read(&path, &error))?
            > MAX_BYTES
        {
            return Err(too_large());
        }
        let Some(text) = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else {
            let message = format!("{} is not UTF-8 text", path.display());
            return Err(unreadable(message, Some("if it is UTF-16 or in a legacy encoding, save it as UTF-8")));
        };
        Ok(SourceFile { path, text })
    }

    /// Takes out what editors add: a BOM, and CR in line ends. Spans count in the text that is left.
    pub fn normalise(&mut self) {
        if self.text.starts_with('\u{feff}') {
            self.text.remove(0);
        }
        if self.text.contains('\r') {
            self.text = self.text.replace("\r\n", "\n").replace('\r', "\n");
        }
    }
}

/// The SHA-256 of a single file; for several, that of their sorted hashes, so that their names do not count.
/// Each reference adds a hash of both its ends, since swapping two files' names would change the policy.
pub(super) fn hash(files: &[SourceFile], links: &Links) -> String {
    let mut hashes: Vec<[u8; 32]> = files.iter().map(|file| Sha256::digest(&file.text).into()).collect();
    let link = |(from, written, to): (usize, &str, usize)| {
        let ends = [*hashes.get(from)?, *hashes.get(to)?];
        Some(Sha256::new().chain_update(ends.as_flattened()).chain_update(written).finalize().into())
    };
    let linked: Vec<[u8; 32]> = links.all().filter_map(link).collect();
    hashes.extend(linked);
    hashes.sort_unstable();
    match hashes.as_slice() {
        [only] => hex::encode(only),
        several => hex::encode(Sha256::digest(several.as_flattened())),
    }
}

/// A place in a text, as editors and SARIF count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The byte.
    pub offset: usize,
    /// The line, from 0.
    pub line: usize,
    /// The UTF-16 code units before it on its line.
    pub column: usize,
}

/// Where the lines of a text start.
#[derive(Clone, Debug)]
pub struct Lines {
    breaks: Vec<usize>,
    length: usize,
}

impl Lines {
    /// Indexes `text`.
    pub fn new(text: &str) -> Lines {
        Lines { breaks: memchr::memchr_iter(b'\n', text.as_bytes()).collect(), length: text.len() }
    }

    /// The line, counted from 0, that holds the byte at `offset`.
    pub fn line(&self, offset: usize) -> usize {
        self.breaks.partition_point(|&end| end < offset)
    }

    /// The bytes of a line, without its end. A line past the last is empty, at the end of the text.
    pub fn range(&self, line: usize) -> Range<usize> {
        let start = line.checked_sub(1).map_or(0, |above| self.breaks.get(above).map_or(self.length, |end| end + 1));
        start..self.breaks.get(line).copied().unwrap_or(self.length)
    }

    /// The line and column of `offset` in `text`. Counting resumes from `known` if that is earlier on the same line, so
    /// many positions on one long line need only one pass over it.
    pub fn position(&self, text: &str, offset: usize, known: Position) -> Position {
        let line = self.line(offset);
        let start = Position { offset: self.range(line).start, line, column: 0 };
        let from = if known.line == line && known.offset <= offset { known } else { start };
        let between = text.get(from.offset..offset).unwrap_or_default();
        Position { offset, line, column: from.column + between.encode_utf16().count() }
    }

    /// The opposite of [`Lines::position`]. A column past the end of its line stands for that end.
    pub fn offset(&self, text: &str, line: usize, column: usize) -> usize {
        let range = self.range(line);
        let mut units = 0;
        let found = text.get(range.clone()).unwrap_or_default().char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > column
        });
        found.map_or(range.end, |(index, _)| range.start + index)
    }
}
