//! `gatewright fmt`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Exit, Outcome, output, report};
use crate::lang::{self, SourceFile};

#[derive(clap::Args)]
pub struct Args {
    /// A .gate file or a folder of them, rewritten in place; `-` formats standard input to standard output
    #[arg(value_name = "POLICY", required = true)]
    policies: Vec<PathBuf>,
    /// Change nothing, and fail if a file would change
    #[arg(long)]
    check: bool,
}

/// A file that cannot be formatted is left as it is, and does not keep the others from being formatted.
pub fn run(args: Args) -> Outcome {
    let mut exit = Exit::Done;
    for policy in &args.policies {
        if policy.as_os_str() == "-" {
            exit = exit.max(standard_input(args.check).unwrap_or_else(report));
            continue;
        }
        match lang::policy_paths(policy) {
            Ok(paths) => {
                for path in paths {
                    exit = exit.max(in_place(&path, args.check).unwrap_or_else(report));
                }
            }
            Err(error) => exit = report(error.into()),
        }
    }
    Ok(exit)
}

fn standard_input(check: bool) -> Outcome {
    let file = SourceFile::read("standard input".into(), io::stdin().lock())?;
    let formatted = lang::format(&file)?;
    if check {
        return compare(&file, &formatted);
    }
    io::stdout().write_all(formatted.as_bytes())?;
    Ok(Exit::Done)
}

fn in_place(path: &Path, check: bool) -> Outcome {
    let file = SourceFile::open(path.to_owned())?;
    let formatted = lang::format(&file)?;
    if check {
        return compare(&file, &formatted);
    }
    if formatted != file.text {
        replace(path, &formatted).with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(io::stdout(), "formatted {}", shown(path))?;
    }
    Ok(Exit::Done)
}

fn compare(file: &SourceFile, formatted: &str) -> Outcome {
    if file.text == formatted {
        return Ok(Exit::Done);
    }
    let same = file.text.split_inclusive('\n').zip(formatted.split_inclusive('\n')).take_while(|(old, new)| old == new);
    writeln!(io::stdout(), "{}:{}: not formatted", shown(&file.path), same.count() + 1)?;
    Ok(Exit::CheckFailed)
}

fn shown(path: &Path) -> String {
    output::one_line(&path.to_string_lossy(), 400)
}

/// Replaces the file atomically: a running gate may reload it at any moment, and half a policy could lack `deny` rules.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}
