//! From the words that a program is given to the files that it touches, and the work that it would lose.

use std::path::{Path, PathBuf};

use super::folders::Folders;
use super::usage::{self, Operand, Usage};
use super::{Analysis, Origin, Site, git, listings};
use crate::effects::losses::{Loss, Target};
use crate::effects::{Access, resolve, tidy};
use crate::shell::{Effect, Simple, Word, among};

impl Analysis<'_, '_> {
    pub(super) fn redirects(&mut self, part: &Simple, site: Site) {
        part.reads.iter().for_each(|word| drop(self.operand(&Operand::new(word, Access::Read), site.folders)));
        for word in &part.writes {
            let loss = (!part.appends.contains(word)).then_some(Loss::Overwritten);
            let text = match (part.invocation(), site.written.input.as_slice()) {
                ([program], [document]) if program.literal() == Some("cat") => Some(document.spelled().into_owned()),
                _ => None,
            };
            for file in self.operand(&Operand { loss, ..Operand::new(word, Access::Write) }, site.folders) {
                if text.is_some() {
                    self.found.written.insert(file, text.clone());
                }
            }
        }
    }

    /// Notes the files of one run.
    pub(super) fn touch(&mut self, usage: &mut Usage, site: Site) {
        if matches!(self.origin, Origin::Guess(usage::Wraps::Elsewhere)) {
            if usage.discards.take().is_some()
                || usage.operands.iter().any(|operand| operand.loss == Some(Loss::Deleted))
            {
                usage.effect = Effect::Destroys;
            }
            return;
        }
        let (mut sources, mut targets, direct) = (Vec::new(), Vec::new(), self.is_direct());
        for operand in
            usage.operands.iter().filter(|operand| direct || !(operand.guessed || operand.access == Access::Load))
        {
            let is_handed = !self.files.is_full() && operand.word.spelled().trim_end_matches(".bak") == "${_}";
            let files = match site.handed.filter(|_| is_handed) {
                Some(handed) => self.listed(handed, operand, site.folders),
                None => self.operand(operand, site.folders),
            };
            if operand.loss.is_some() { &mut targets } else { &mut sources }.extend(files);
        }
        if usage.transfer.is_some() {
            self.found.written.extend(targets.into_iter().chain(sources).map(|file| (file, None)));
        } else if usage.moves {
            self.found.moved.push((sources, targets));
        } else if usage.shown.first().and_then(Word::literal) == Some("mkdir") {
            self.found.made.extend(sources.iter().filter_map(|made| resolve(made)));
        }
        for folder in site.folders.iter().filter(|_| usage.acts && direct) {
            match folder {
                Some(folder) => self.files.add_working_folder(folder),
                None => self.files.add_unknown(Access::Write),
            }
        }
    }

    /// Asks git what a restore, a reset or a deletion of branches would lose.
    pub(super) fn discard(&mut self, usage: &mut Usage, folders: &Folders) {
        let (places, verbs) = (self.files.places, &self.found.git_verbs);
        for (discards, folder) in
            usage.discards.iter().flat_map(|discards| folders.iter().map(move |folder| (discards, folder.as_deref())))
        {
            let is_scratch = folder.map_or(!self.is_direct(), |folder| places.is_scratch_folder(folder));
            if is_scratch || discards.is_switch(folder) {
                continue;
            }
            let unsettled = verbs.iter().any(|verb| {
                among(git::CHANGES_HISTORY, verb) || (discards.moves_head() && among("checkout switch", verb))
            });
            match folder
                .filter(|folder| !unsettled && places.root_of(folder).is_some())
                .and_then(|folder| discards.lost(folder, places))
            {
                Some(lost) => self.found.lost.extend(lost),
                None => usage.effect = Effect::Destroys,
            }
        }
        if let [program, verb, ..] = usage.shown.as_slice()
            && program.literal() == Some("git")
            && usage.effect != Effect::Inspects
        {
            self.found.git_verbs.insert(verb.prefix().to_owned());
        }
    }

    /// Records each of `files` with the access and loss of `operand`, which stands for any of them.
    fn listed(&mut self, files: &[Operand], operand: &Operand, folders: &Folders) -> Vec<PathBuf> {
        // Skip the project's own files when they are passed to a build or a test, which only loads them.
        let is_loaded = |file: &&Operand| {
            operand.access == Access::Use
                && !file.word.prefix().starts_with(['/', '~'])
                && !file.word.spelled().contains("..")
        };
        let each = files.iter().filter(|file| !is_loaded(file)).map(|file| Operand {
            access: operand.access,
            loss: operand.loss,
            ..file.clone()
        });
        each.flat_map(|file| self.operand(&file, folders)).collect()
    }

    /// Notes one file, and gives the paths that it is known to have.
    pub(super) fn operand(&mut self, operand: &Operand, folders: &Folders) -> Vec<PathBuf> {
        let path = operand.word.spelled();
        if let Some(files) = self.found.listings.files(&path).filter(|_| !self.files.is_full()).map(<[_]>::to_vec) {
            return self.listed(&files, operand, folders);
        }
        if operand.word.has_expansion() || listings::is_stand_in(&path) || self.files.is_full() {
            self.files.add_unknown(operand.access);
            return Vec::new();
        }
        // A word such as `/api/health` is no file if this machine has no `/api`.
        let top = Path::new(path.as_ref())
            .ancestors()
            .filter(|top| top.has_root())
            .filter(|top| top.parent().is_some())
            .last();
        if operand.guessed && top.is_some_and(|top| !top.exists()) && !path.contains("..") {
            return Vec::new();
        }
        let mut named = Vec::new();
        for folder in folders.iter().map(Option::as_deref) {
            // Outside the workspace the working folder itself is recorded, so skip a guess that names no file.
            let is_new_outside =
                |folder: &Path| self.files.places.root_of(folder).is_none() && !folder.join(path.as_ref()).exists();
            if operand.guessed
                && operand.access == Access::Use
                && !path.contains(['/', '*', '?', '~'])
                && folder.is_some_and(is_new_outside)
            {
                continue;
            }
            let found = match &operand.below {
                Some(name) => {
                    self.files.add_below(folder, &path, name.as_deref(), operand.access);
                    let root = self.files.places.absolute(folder, &path).filter(|_| operand.loss.is_some());
                    root.and_then(|root| self.files.matching(&root)).unwrap_or_default()
                }
                None => self.files.add_matching(folder, &path, operand.access),
            };
            named.extend(found.iter().map(|path| tidy(path)));
            let Some(loss) = operand.loss else { continue };
            // Files that an earlier part of the command moved here are lost too.
            let arrives =
                |targets: &[PathBuf]| targets.iter().any(|target| named.iter().any(|path| target.starts_with(path)));
            let moved = self
                .found
                .moved
                .iter()
                .filter(|(_, targets)| arrives(targets))
                .flat_map(|(sources, _)| sources.clone());
            let name = operand.below.clone().map(|name| name.unwrap_or_else(|| "*".into()));
            let targets: Vec<_> =
                found.into_iter().chain(moved).map(|path| Target { path, name: name.clone(), loss }).collect();
            self.found.targets.extend(targets);
        }
        named
    }
}
