//! Finds the folders that an MCP server is told to work in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Options that name the folder of the server's own code or settings.
const NOT_WORK: [&str; 9] =
    ["--directory", "--project", "--prefix", "--from", "--with", "--package", "--config", "--cwd", "--user-data-dir"];
/// Programs whose first operand is the server's own code.
const INTERPRETERS: [&str; 8] = ["node", "deno", "bun", "python", "python3", "npx", "uvx", "go"];

/// The folders among the arguments of a server's `command`. The home folder and those above it are too wide to count.
pub fn workspaces(command: &[OsString]) -> Vec<PathBuf> {
    let words = command.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>();
    let program = words.first().and_then(|program| Path::new(&**program).file_stem()?.to_str()).unwrap_or_default();
    let is_operand = |word: &str| !word.starts_with('-') && word != "run";
    let code = words.iter().skip(1).position(|word| is_operand(word)).filter(|_| INTERPRETERS.contains(&program));
    let home = std::env::home_dir().map(|home| dunce::canonicalize(&home).unwrap_or(home));
    let folder = |(at, pair): (usize, &[std::borrow::Cow<str>])| {
        let [before, word] = pair else { return None };
        let (option, value) = word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((before, word));
        let path = match (value.strip_prefix("~/"), &home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(value),
        };
        // A bare word, such as `run`, may be a folder's name by chance.
        let is_meant =
            (path.is_absolute() || value.starts_with('.')) && Some(at) != code && !NOT_WORK.contains(&option);
        let real = dunce::canonicalize(&path).ok().filter(|real| is_meant && real.is_dir())?;
        let too_wide = real.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(&real));
        (!too_wide).then_some(path)
    };
    words.windows(2).enumerate().filter_map(folder).collect()
}
