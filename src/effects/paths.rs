//! Paths and wildcards, as the file system and the shell read them.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

/// As in Linux, a longer chain of links is a loop.
const MAX_LINKS: usize = 40;
/// The most bytes that a system call takes in a path.
pub const MAX_PATH: usize = 4096;

/// How much of a file is looked at.
const MAX_TEXT: u64 = 256 << 10;

/// The start of a file, if it is a plain one: opening a pipe would wait for its writer.
pub fn read_text(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(Some(file).filter(|file| file.is_file())?).ok()?.take(MAX_TEXT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Whether `path` is `folder` or below it. It ignores case, as some file systems do.
pub fn within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|wanted| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)))
}

/// Tests names against a pattern whose only wildcards are `*` and `?`.
pub fn wildcard(pattern: &str, hides_dots: bool) -> impl Fn(&str) -> bool + use<> {
    let pieces = pattern.split('*').enumerate().filter(|(at, piece)| *at == 0 || !piece.is_empty());
    let escaped = pieces.map(|(_, piece)| Pattern::escape(piece).replace("[?]", "?")).collect::<Vec<_>>().join("*");
    let pattern = Pattern::new(&(escaped + if pattern.ends_with('*') { "*" } else { "" }));
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: false,
        require_literal_leading_dot: hides_dots,
    };
    move |name| pattern.as_ref().map_or(true, |pattern| pattern.matches_with(name, options))
}

/// The globs that a search's filter stands for. A class, or braces too many to spell out, may match anything.
pub fn alternatives(filter: &str) -> Vec<String> {
    const MAX_GLOBS: usize = 256;
    let (mut open, mut done) = (vec![filter.to_owned()], Vec::new());
    while let Some(glob) = open.pop() {
        if open.len() + done.len() > MAX_GLOBS || glob.len() > 4 * MAX_GLOBS {
            return vec!["*".into(), ".*".into()];
        }
        match glob.split_once('}').and_then(|(head, tail)| Some((head.rsplit_once('{')?, tail))) {
            Some(((start, choices), tail)) => {
                open.extend(choices.split(',').map(|choice| [start, choice, tail].concat()))
            }
            None => done.extend(glob.split([' ', ',']).filter(|name| !name.is_empty() && !name.starts_with('!')).map(
                |name| {
                    let class = name.split_once('[').zip(name.rsplit_once(']'));
                    class.map_or_else(|| name.to_owned(), |((start, _), (_, end))| [start, "*", end].concat())
                },
            )),
        }
    }
    done
}

/// `path` with its folder resolved, but not its last name.
pub fn own_name(path: &Path) -> Option<PathBuf> {
    Some(resolve(path.parent()?)?.join(path.file_name()?))
}

/// Takes `.` and `..` away without looking at the disk.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            _ => tidy.push(part),
        }
        tidy
    })
}

/// Follows the links of an absolute path, dangling ones too, as far as it exists. `None` for a loop.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    /// `missing` is how many of the last names of `real` do not exist.
    fn follow(path: &Path, real: &mut PathBuf, links: &mut usize, missing: &mut usize) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => continue,
                // `/dev/fd` links into `/proc`, so `..` from it leads to a folder that we cannot know.
                Component::ParentDir if real.starts_with("/dev/fd") => return None,
                Component::ParentDir => {
                    real.pop();
                    *missing = missing.saturating_sub(1);
                    continue;
                }
                _ => real.push(part),
            }
            if *missing > 0 {
                *missing += 1;
                continue;
            }
            // These links would resolve to this process's files, not the agent's.
            let ours = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"]
                .iter()
                .any(|ours| real.starts_with(ours));
            // Another process's open files may be any, the gate's store among them.
            let theirs = ["fd", "map_files"].iter().any(|name| real.ends_with(name))
                && real.starts_with("/proc")
                && !real.starts_with("/proc/self");
            if theirs || (ours && (real.ends_with("root") || real.ends_with("cwd"))) {
                return None;
            }
            match (!ours && matches!(part, Component::Normal(_))).then(|| real.read_link()) {
                Some(Ok(target)) => {
                    *links = links.checked_sub(1)?;
                    real.pop();
                    follow(dunce::simplified(&target), real, links, missing)?;
                }
                Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => *missing = 1,
                _ => {}
            }
        }
        Some(())
    }
    let mut real = PathBuf::new();
    follow(path, &mut real, &mut { MAX_LINKS }, &mut 0).map(|()| real)
}
