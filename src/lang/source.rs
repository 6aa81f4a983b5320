//! A policy's files: finding them, reading them, and addressing their lines.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, Diagnostics};
use super::limits::{MAX_BYTES, MAX_FILES};
use super::program::SourceFile;

/// Reads a file, or the `.gate` files of a folder.
pub fn read_sources(path: &Path) -> Result<Vec<SourceFile>, Diagnostics> {
    let mut files = Vec::new();
    let mut room = MAX_BYTES;
    for path in policy_paths(path)? {
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes));
        room = room.checked_sub(read.map_err(|error| cannot_read(&path, &error))?).ok_or_else(too_large)?;
        let Some(text) = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else {
            let message = format!("{} is not UTF-8 text", path.display());
            return Err(unreadable(message, Some("if it is UTF-16 or in a legacy encoding, save it as UTF-8")));
        };
        files.push(SourceFile { path, text });
    }
    Ok(files)
}

/// The files of the policy at `path`: itself, or the `.gate` files in and below a folder, hidden ones aside.
pub fn policy_paths(path: &Path) -> Result<Vec<PathBuf>, Diagnostics> {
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

/// Checks the size, sorts the files, and takes out what editors add: a BOM, and CR in line ends.
pub(super) fn prepare(files: &mut [SourceFile]) -> Result<(), Diagnostics> {
    if files.len() > MAX_FILES || files.iter().map(|file| file.text.len()).sum::<usize>() > MAX_BYTES {
        return Err(too_large());
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    for file in files {
        if file.text.starts_with('\u{feff}') {
            file.text.remove(0);
        }
        if file.text.contains('\r') {
            file.text = file.text.replace("\r\n", "\n").replace('\r', "\n");
        }
    }
    Ok(())
}

/// The SHA-256 of a single file; for several, that of their sorted hashes, so that their names do not count.
pub(super) fn hash(files: &[SourceFile]) -> String {
    let mut hashes: Vec<[u8; 32]> = files.iter().map(|file| Sha256::digest(&file.text).into()).collect();
    hashes.sort_unstable();
    match hashes.as_slice() {
        [only] => hex::encode(only),
        several => hex::encode(Sha256::digest(several.as_flattened())),
    }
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

    /// The line and the UTF-16 column of `offset` in `text`, both from 0, as editors and SARIF count them.
    pub fn position(&self, text: &str, offset: usize) -> (usize, usize) {
        let line = self.line(offset);
        let before = text.get(self.range(line).start..offset).unwrap_or_default();
        (line, if before.is_ascii() { before.len() } else { before.encode_utf16().count() })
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
