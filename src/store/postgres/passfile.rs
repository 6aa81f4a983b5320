//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::Path;

/// The password on the first line that matches host, port, database and user.
pub fn password(path: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!("{} is ignored, since others may read it: `chmod 600` it", path.display());
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            line = line.strip_prefix("*:").or_else(|| {
                let (field, rest) = split_field(line);
                (field == wanted).then_some(rest)
            })?;
        }
        Some(split_field(line).0)
    })
}

/// The text up to the first `:` that no backslash escapes, and the text after it.
fn split_field(line: &str) -> (String, &str) {
    let (mut field, mut rest) = (String::new(), line.chars());
    while let Some(next) = rest.next().filter(|next| *next != ':') {
        field.push(if next == '\\' { rest.next().unwrap_or(next) } else { next });
    }
    (field, rest.as_str())
}
