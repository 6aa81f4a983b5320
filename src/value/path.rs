//! File paths, POSIX and Windows, normalised without touching a file system.

use std::borrow::Cow;
use std::fmt;

use smol_str::SmolStr;

use super::Cause;
use crate::model::Truth;
use crate::model::text::{strip_prefix_ignoring_case, upper_case};
use crate::shell::Word;

const MAX_LENGTH: usize = 4096;

/// A path with `/` between its segments, and `.`, `..` and repeated separators resolved. Links are not followed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    text: SmolStr,
    root: Root,
    origin: Origin,
}

/// Where a path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    /// `/`.
    Posix,
    /// `C:` or `\\server`, which counts as the first segment. Case does not count.
    Windows,
    /// `~`.
    Home,
    /// The tool's working folder.
    Relative,
    /// An unknown folder: above `~` or the working folder (by `..`), `~user`, or a variable.
    Elsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    Argument,
    /// A word of a command, which may be no path at all.
    Word,
    /// A word with a shell wildcard, spelled `*`.
    Wildcard,
    /// A word with an expansion, which may be any path.
    Expansion,
}

impl Path {
    /// The normalised path.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it starts at `/`, a drive or a network share.
    pub fn is_absolute(&self) -> bool {
        matches!(self.root, Root::Posix | Root::Windows)
    }

    pub(super) fn parse(text: &str) -> Result<Path, Cause> {
        if text.trim().is_empty() || text.len() > MAX_LENGTH {
            return Err("a path has between 1 and 4096 bytes");
        }
        if text.contains(char::is_control) {
            return Err("a path cannot hold a line break or a control character");
        }
        if strip_prefix_ignoring_case(text, "file:/").is_some() {
            return Err("expected a path, not a file: URL");
        }
        if text.starts_with("\\\\") || split_drive(text).is_some() {
            return parse_windows(text);
        }
        if text.starts_with(['/', '\\']) && text.contains('\\') {
            return Err(
                "a backslash is a separator on Windows and part of a name elsewhere; name the drive or use `/`",
            );
        }
        Ok(parse_posix(&text.replace('\\', "/"), Origin::Argument))
    }

    /// A shell word as a path. `target` says that it is a redirect's target, and so certainly a path.
    pub(super) fn of_word(word: &Word, target: bool) -> Path {
        let text = word.spelled();
        if word.has_expansion() {
            return Path { text: text.into(), root: Root::Elsewhere, origin: Origin::Expansion };
        }
        let origin = match (word.has_wildcard(), target) {
            (true, _) => Origin::Wildcard,
            (_, true) => Origin::Argument,
            (_, false) => Origin::Word,
        };
        let windows = (text.starts_with("\\\\") || split_drive(&text).is_some()).then(|| parse_windows(&text).ok());
        windows.flatten().map_or_else(|| parse_posix(&text, origin), |path| Path { origin, ..path })
    }

    /// The folder that holds it. A root, or a path that starts in an unknown folder, is its own parent.
    pub(super) fn parent(&self) -> Path {
        let text = match (self.text.rsplit_once('/'), self.root) {
            (_, Root::Elsewhere) => &self.text,
            (None, Root::Relative) => ".",
            (None, _) => &self.text,
            // A drive and `/` keep their slash, and a share keeps its name.
            (Some((folder, _)), Root::Posix | Root::Windows) if !folder.contains('/') => {
                let length = if folder.starts_with('\\') { self.text.len() } else { folder.len() + 1 };
                self.text.get(..length).unwrap_or_default()
            }
            (Some((folder, _)), _) => folder,
        };
        Path { text: text.into(), ..*self }
    }

    pub(crate) fn root(&self) -> Root {
        self.root
    }

    /// The names below the root.
    pub(crate) fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        let mut names = self.text.split('/');
        if matches!(self.root, Root::Home | Root::Elsewhere) {
            names.next();
        }
        names.filter(|name| !matches!(*name, "" | "." | ".."))
    }

    /// Whether it came from a word of a command, and may be no path at all.
    pub(super) fn is_word(&self) -> bool {
        self.origin != Origin::Argument
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.origin == Origin::Wildcard
    }

    pub(super) fn has_expansion(&self) -> bool {
        self.origin == Origin::Expansion
    }

    pub(super) fn identity(&self) -> Cow<'_, str> {
        if self.root == Root::Windows { self.text.chars().map(upper_case).collect() } else { Cow::Borrowed(&self.text) }
    }

    pub(super) fn equals(&self, other: &Path) -> Truth {
        if [self, other].iter().any(|path| path.has_wildcard() || path.has_expansion()) {
            return Truth::Unknown;
        }
        if self.identity() == other.identity() {
            return Truth::True;
        }
        if (self.is_absolute() && other.is_absolute()) || (self.root == other.root && self.root != Root::Elsewhere) {
            return Truth::False;
        }
        let mut ends = self.segments().rev().zip(other.segments().rev());
        Truth::maybe(ends.all(|(a, b)| a.eq_ignore_ascii_case(b)))
    }
}

fn parse_posix(text: &str, origin: Origin) -> Path {
    let first = text.split('/').next().unwrap_or_default();
    let root = match first {
        "" if !text.is_empty() => Root::Posix,
        "~" => Root::Home,
        _ if first.starts_with(['~', '$', '%']) => Root::Elsewhere,
        _ => Root::Relative,
    };
    let fixed = usize::from(root != Root::Relative);
    let mut names: Vec<&str> = Vec::new();
    for (at, name) in text.split('/').enumerate() {
        match name {
            _ if at < fixed => names.push(name),
            "" | "." => {}
            ".." if names.len() > fixed && names.last() != Some(&"..") => drop(names.pop()),
            ".." if root == Root::Posix => {}
            _ => names.push(name),
        }
    }
    let root = if names.contains(&"..") { Root::Elsewhere } else { root };
    let text = match names.as_slice() {
        [] => ".".into(),
        [""] => "/".into(),
        // Without its `./` the name would read as a root.
        [name, ..]
            if root == Root::Relative
                && (name.starts_with(['~', '$', '%']) || name.trim().is_empty() || name.contains(':')) =>
        {
            format!("./{}", names.join("/")).into()
        }
        _ => names.join("/").into(),
    };
    Path { text, root, origin }
}

fn split_drive(text: &str) -> Option<(&str, &str)> {
    let (drive, rest) = text.split_at_checked(2)?;
    (drive.starts_with(|c: char| c.is_ascii_alphabetic()) && drive.ends_with(':')).then_some((drive, rest))
}

fn parse_windows(text: &str) -> Result<Path, Cause> {
    let text = text.replace('\\', "/");
    let device = text.strip_prefix("//?/").or_else(|| text.strip_prefix("//./"));
    let share = device.map_or(text.strip_prefix("//"), |rest| strip_prefix_ignoring_case(rest, "UNC/"));
    // `..` climbs neither above a drive nor above a share.
    let (root, rest, fixed) = match (share, split_drive(device.unwrap_or(&text))) {
        (Some(share), _) => {
            let (server, rest) = share.split_once('/').unwrap_or((share, ""));
            if matches!(server, "" | "." | ".." | "?") {
                return Err("a network path needs a server's name");
            }
            (format!("\\\\{server}"), rest, 2)
        }
        (None, Some((drive, rest))) if rest.starts_with('/') => (drive.to_ascii_uppercase(), rest, 1),
        _ => return Err("a Windows path must start at a drive's root, such as C:\\, or at a network share"),
    };
    let mut names = vec![root.as_str()];
    for name in rest.split('/') {
        // Windows drops the dots and spaces that end a name.
        match (name, name.trim_end_matches(['.', ' '])) {
            ("" | ".", _) => {}
            ("..", _) if device.is_none() => names.truncate((names.len() - 1).max(fixed)),
            (_, "") => return Err("Windows programs read a name of only dots and spaces differently"),
            _ if name.contains(':') => return Err("a colon in a Windows file name selects a hidden stream"),
            (_, trimmed) => names.push(trimmed),
        }
    }
    let text = if names.len() == 1 { format!("{root}/") } else { names.join("/") };
    Ok(Path { text: text.into(), root: Root::Windows, origin: Origin::Argument })
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
