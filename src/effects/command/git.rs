//! git: which files its subcommands touch, and which work they throw away.

use std::path::{Path, PathBuf};

use super::usage::{Usage, rest};
use crate::effects::Access::{List, Read, Replace, Write};
use crate::effects::losses::{self, Loss};
use crate::effects::{Places, resolve};
use crate::shell::{Effect, Options, Table, Word, among};

/// Subcommands whose operands are revisions, remotes or paths in the index, not files to open.
const NO_FILES: &str =
    "branch tag remote push fetch pull merge rebase switch cherry-pick revert reset config bisect stash";
/// Settings, or the starts of their names, that name no program, file or server.
const PLAIN_SETTINGS: &str = "user.name user.email color. advice. branch. pull. push. rebase. rerere. status. init.defaultbranch \
    commit.gpgsign tag.gpgsign core.quotepath core.autocrlf core.filemode core.excludesfile core.ignorecase diff.renames gc.auto";
/// After one of these, git's present state no longer says what a later part of the command would lose.
pub const CHANGES_HISTORY: &str = "commit stash reset merge rebase cherry-pick revert am apply branch pull";

/// What a git command throws away.
#[derive(Default)]
pub struct Discards {
    /// The uncommitted changes of the files that these pathspecs match.
    changes: Option<Vec<Word>>,
    /// The untracked files that these match, and whether the ignored ones too.
    untracked: Option<(Vec<Word>, bool)>,
    /// The commits that only these branches have. With none, it is the current branch.
    branches: Option<Vec<Word>>,
    /// Where those branches point afterwards.
    new_tip: Option<Word>,
}

impl Discards {
    /// Whether it matters which branch is checked out.
    pub fn moves_head(&self) -> bool {
        self.branches.as_ref().is_some_and(Vec::is_empty)
    }

    /// The files that would be lost in `folder`. `None` if commits would be, or if git cannot say.
    pub fn lost(&self, folder: &Path, places: &Places) -> Option<Vec<PathBuf>> {
        let texts = |words: &[Word]| -> Option<Vec<String>> {
            words
                .iter()
                .map(|word| (!super::listings::shown(word).has_expansion()).then(|| word.spelled().into_owned()))
                .collect()
        };
        let mut lost = Vec::new();
        if let Some(branches) = &self.branches {
            let branches = if branches.is_empty() { vec![losses::current_branch(folder)?] } else { texts(branches)? };
            let new_tip = texts(self.new_tip.as_slice())?;
            losses::is_kept_elsewhere(folder, &branches, new_tip.first().map(String::as_str))?.then_some(())?;
        }
        if let Some(pathspecs) = &self.changes {
            lost.extend(losses::uncommitted(folder, &texts(pathspecs)?, places)?);
        }
        if let Some((pathspecs, ignored)) = &self.untracked {
            lost.extend(losses::untracked(folder, &texts(pathspecs)?, *ignored, places)?);
        }
        Some(lost)
    }

    /// Whether it is only a `checkout` of something that is no file, and so of a branch.
    pub fn is_switch(&self, folder: Option<&Path>) -> bool {
        let is_absent = |word: &Word| {
            let path = word.literal().filter(|text| !text.starts_with(':') && !text.contains(['*', '?', '[']));
            path.zip(folder).and_then(|(path, folder)| resolve(&folder.join(path))).is_some_and(|path| !path.exists())
        };
        self.branches.is_none()
            && self.changes.as_ref().is_some_and(|words| !words.is_empty() && words.iter().all(is_absent))
    }
}

fn is_plain_setting(name: &str, value: Option<&str>) -> bool {
    let name = name.to_lowercase();
    PLAIN_SETTINGS.split(' ').any(|plain| name == plain || (plain.ends_with('.') && name.starts_with(plain)))
        || (among("core.pager core.editor", &name) && matches!(value, Some("cat" | "true" | ":")))
}

impl Usage {
    pub(super) fn git(&mut self, mut args: &[Word]) {
        let is_plain =
            |setting: &str| setting.split_once('=').is_some_and(|(name, value)| is_plain_setting(name, Some(value)));
        loop {
            match (args.first().and_then(Word::literal), args.get(1)) {
                (Some("-C"), Some(folder)) => {
                    self.folders.push(folder.clone());
                    args = rest(rest(args));
                }
                (Some("-c"), Some(setting)) if setting.literal().is_some_and(is_plain) => args = rest(rest(args)),
                (Some("--no-pager" | "-P" | "--no-optional-locks"), _) => args = rest(args),
                _ => break,
            }
        }
        self.shown = [&[Word::plain("git")], args].concat();
        let verb = args.first().and_then(Word::literal).unwrap_or_default();
        self.effect = Table::built_in().effect("git", args).map_or(Effect::Unfamiliar, |listed| listed.effect);
        // Another setting or repository can make any subcommand run a program.
        if verb.starts_with('-') {
            self.effect = self.effect.max(Effect::Administers);
        }
        let valued = match verb {
            _ if self.effect == Effect::Inspects => "-S -G -L -e -n --grep --author --output",
            "switch" => "-c -C --create --force-create",
            "restore" => "-s --source",
            "clean" => "-e --exclude",
            "config" => "-f --file --type --default",
            "branch" => "-u",
            _ => "-m -F -b -B -o --message --file --author --output",
        };
        let options = Options::read(rest(args), valued);
        if verb == "config" {
            self.effect = config_effect(&options);
        }
        let reads = self.effect == Effect::Inspects;
        self.acts = !reads;
        self.add(options.values("--output -o"), Write);
        self.add(options.values("-F --file"), if verb == "config" && !reads { Write } else { Read });
        self.discards = discards(verb, &options);
        let files = if verb == "grep" && !options.has("-e") { rest(&options.positional) } else { &options.positional };
        let here = [Word::plain(".")];
        let files = if verb == "grep" && files.is_empty() { &here } else { files };
        let access = match verb {
            "rm" if options.has("--cached") => List,
            "checkout"
                if files.len() == 1 && args.len() == 2 && !files.iter().any(|file| file.prefix().starts_with('.')) =>
            {
                List
            }
            "restore" if self.discards.is_none() => List,
            "rm" | "mv" => Replace,
            "diff" | "show" | "log" | "blame" | "grep" | "cat-file" | "add" | "commit" | "apply" => Read,
            _ if reads || among(NO_FILES, verb) => List,
            _ => Write,
        };
        // In a read-only command, skip operands with expansions: they are usually revisions, and git reads only within
        // the repository unless given `--no-index`.
        let named = files.iter().filter(|word| !(word.has_expansion() && reads && !options.has("--no-index")));
        // Unless it is forced, `git rm` refuses to take changes that are not committed.
        let loss = (verb == "rm" && access == Replace && is_forced(&options)).then_some(Loss::Deleted);
        self.take(&named.flat_map(Word::operands).collect::<Vec<_>>(), access, loss);
    }
}

/// Whether `long` is given, whole or cut short.
fn has_long(options: &Options, long: &str) -> bool {
    options.given.iter().any(|(name, _)| name.len() > 2 && long.starts_with(name.as_str()))
}

fn is_forced(options: &Options) -> bool {
    options.has("-f") || has_long(options, "--force")
}

fn config_effect(options: &Options) -> Effect {
    let words: Vec<&str> = options.positional.iter().map(Word::prefix).collect();
    let is_local = !options.has("--global --system -f --file");
    match words.as_slice() {
        _ if options.has("-e --edit --rename-section --remove-section") => Effect::Administers,
        _ if options.has("-l --list --get --get-all --get-regexp") => Effect::Inspects,
        ["get" | "list", ..] => Effect::Inspects,
        [name]
            if name.contains('.')
                && !options.has("--unset --unset-all")
                && !options.positional.iter().any(Word::splits) =>
        {
            Effect::Inspects
        }
        ["set" | "unset", name, value @ ..] | [name, value @ ..]
            if is_local && is_plain_setting(name, value.first().copied()) =>
        {
            Effect::Edits
        }
        _ => Effect::Administers,
    }
}

fn discards(verb: &str, options: &Options) -> Option<Discards> {
    let operands = options.positional.clone();
    let head = || Word::plain("HEAD");
    // An expansion may turn into the option that discards.
    let open = operands.iter().any(|word| word.has_expansion() && word.prefix().is_empty());
    let forced = is_forced(options) || has_long(options, "--discard-changes");
    let recreated: Vec<Word> = options.values("-B -C --force-create").cloned().collect();
    let mut discards = Discards::default();
    match verb {
        "restore" if options.has("-S --staged") && !(options.has("-W") || has_long(options, "--worktree")) => {
            return None;
        }
        "restore" => discards.changes = Some(operands),
        "checkout" | "switch" if forced || !recreated.is_empty() => {
            discards.changes = forced.then(Vec::new);
            discards.new_tip = Some(operands.first().cloned().unwrap_or_else(head));
            discards.branches = Some(recreated).filter(|branches| !branches.is_empty());
        }
        "checkout" if options.has("--pathspec-from-file") => discards.changes = Some(Vec::new()),
        "checkout" if !operands.is_empty() && !options.has("-b") => discards.changes = Some(operands),
        "reset" if has_long(options, "--hard") || (open && !options.has("--soft --mixed")) => {
            discards.changes = Some(Vec::new());
            discards.new_tip = operands.first().filter(|tip| **tip != head()).cloned();
            discards.branches = discards.new_tip.is_some().then(Vec::new);
        }
        "clean" if !options.has("-n --dry-run") => discards.untracked = Some((operands, options.has("-x -X"))),
        "branch" if options.has("-D") || (forced && options.has("-d --delete")) => discards.branches = Some(operands),
        // A forced rename or copy loses only the commits of the branch that it overwrites, the last operand.
        "branch" if options.has("-M -C") || (forced && options.has("-m -c --move --copy")) => {
            discards.branches = Some(operands.last().cloned().into_iter().collect());
        }
        "branch" if forced => {
            discards.new_tip = Some(operands.get(1).cloned().unwrap_or_else(head));
            discards.branches = Some(operands.into_iter().take(1).collect());
        }
        _ => return None,
    }
    Some(discards)
}
