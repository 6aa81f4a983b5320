//! Reads a policy as it stands in a git revision.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};

use crate::lang::limits::{MAX_BYTES, MAX_FILES};
use crate::lang::{self, Program, SourceFile};

/// Loads a file or folder, `REVISION:PATH` as git reads it, or `beside` as it stands in a bare `REVISION`.
pub fn load(given: &Path, beside: &Path) -> anyhow::Result<Program> {
    let Some(text) = given.to_str().filter(|_| !given.exists()) else { return Ok(lang::load(given)?) };
    let (folder, name) = match (text.contains(':'), beside.to_str().and_then(|beside| beside.split_once(':'))) {
        (true, _) => (Path::new("."), text.to_owned()),
        (false, _) if beside.is_dir() => (beside, format!("{text}:./")),
        (false, Some((_, path))) if !beside.exists() => (Path::new("."), format!("{text}:{path}")),
        (false, _) => {
            let folder = beside.parent().filter(|parent| parent.is_dir()).unwrap_or(Path::new("."));
            (folder, format!("{text}:./{}", beside.file_name().unwrap_or_default().display()))
        }
    };
    let sources = Repository(folder)
        .policy(&name)
        .with_context(|| format!("{text} is no file or folder, and git cannot read {name}"))?;
    Ok(lang::compile(sources)?)
}

/// A folder inside a repository.
struct Repository<'a>(&'a Path);

impl Repository<'_> {
    /// The files at `name`, with those that they refer to in the same revision.
    fn policy(&self, name: &str) -> anyhow::Result<Vec<SourceFile>> {
        let (revision, path) = name.split_once(':').context("it names no path")?;
        // Treat the revision's root as a folder named `REVISION:`, so that references resolve like ordinary paths.
        let top = PathBuf::from(format!("{}:", revision.replace('/', "∕")));
        let is_relative = path.starts_with("./") || path.starts_with("../");
        let here = if is_relative { self.git(&["rev-parse", "--show-prefix"])? } else { String::new() };
        let placed = |name: &str, at: &Path| -> anyhow::Result<Vec<SourceFile>> {
            let place = |file: SourceFile| {
                let below = file.path.strip_prefix(name).unwrap_or(&file.path);
                SourceFile { path: at.components().chain(below.components()).collect(), text: file.text }
            };
            Ok(self.sources(name)?.into_iter().map(place).collect())
        };
        lang::follow_references(placed(name, &top.join(here.trim_end_matches('\n')).join(path))?, |wanted| {
            let inside = wanted.strip_prefix(&top).context("it refers to a file outside the repository")?;
            placed(&format!("{revision}:{}", inside.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")), wanted)
        })
    }

    fn sources(&self, name: &str) -> anyhow::Result<Vec<SourceFile>> {
        let object = self.git(&["rev-parse", "--verify", "--end-of-options", name])?;
        let object = object.trim();
        let files = match self.git(&["cat-file", "-t", object])?.trim() {
            "tree" => self.files(object, name)?,
            _ => vec![(PathBuf::from(name), object.to_owned(), self.git(&["cat-file", "-s", object])?.trim().parse()?)],
        };
        let size: usize = files.iter().map(|(.., size)| size).sum();
        ensure!(
            size <= MAX_BYTES && files.len() <= MAX_FILES,
            "a policy may have at most {} MiB, in at most {MAX_FILES} files",
            MAX_BYTES >> 20
        );
        files
            .into_iter()
            .map(|(path, object, _)| Ok(SourceFile { path, text: self.git(&["cat-file", "blob", &object])? }))
            .collect()
    }

    /// The path, object and size of each file that `lang::policy_paths` would find in a checkout of `tree`.
    fn files(&self, tree: &str, name: &str) -> anyhow::Result<Vec<(PathBuf, String, usize)>> {
        let mut files = Vec::new();
        for entry in self.git(&["ls-tree", "-r", "-l", "-z", "--full-tree", tree])?.split_terminator('\0') {
            let (details, path) = entry.split_once('\t').context("unexpected output")?;
            let details: Vec<&str> = details.split_whitespace().collect();
            let is_policy = Path::new(path).extension().map(|extension| extension.eq_ignore_ascii_case("gate"));
            match details.as_slice() {
                _ if path.split('/').any(|part| part.starts_with('.')) => {}
                // Refuse a symlink or submodule that could lead to policy files: skipping it might drop a `deny` rule.
                ["120000" | "160000", ..] if is_policy == Some(true) || !self.leads_to_a_file(name, path)? => {
                    bail!("{path} is a link or a submodule; check the revision out")
                }
                [_, "blob", object, size] if is_policy == Some(true) => {
                    files.push((Path::new(name).join(path), (*object).to_owned(), size.parse()?))
                }
                _ => {}
            }
        }
        ensure!(!files.is_empty(), "it holds no .gate file");
        Ok(files)
    }

    /// Whether `path`, below the tree called `name`, is a link to a file of the same revision.
    fn leads_to_a_file(&self, name: &str, path: &str) -> anyhow::Result<bool> {
        let (question, mut asking) = std::io::pipe()?;
        writeln!(asking, "{name}{}{path}", if name.ends_with([':', '/']) { "" } else { "/" })?;
        drop(asking);
        Ok(self.git_on(question.into(), &["cat-file", "--batch-check=%(objecttype)", "--follow-symlinks"])? == "blob\n")
    }

    fn git(&self, args: &[&str]) -> anyhow::Result<String> {
        self.git_on(Stdio::null(), args)
    }

    fn git_on(&self, input: Stdio, args: &[&str]) -> anyhow::Result<String> {
        let output = Command::new("git").current_dir(self.0).args(args).stdin(input).output();
        let output = output.context("cannot run git")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        String::from_utf8(output.stdout).context("it is not UTF-8 text")
    }
}
