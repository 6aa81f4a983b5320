//! What a program runs in turn: a launcher's command, a task's recipe, a script file, or a command among its arguments.

use std::path::Path;

use super::folders::Folders;
use super::runners::TaskCall;
use super::usage::{Inner, Usage, Wraps, rest};
use super::{Analysis, MAX_DEPTH, Origin, Site, line};
use crate::effects::names::effect_of_task;
use crate::effects::tasks::{self, Runner};
use crate::effects::{Access, read_text, resolve, tidy};
use crate::shell::{Effect, Simple, Table, Word, among};

/// So many of a program's arguments are tried as the start of a command.
const MAX_GUESSES: usize = 16;
/// How scripts spell their own folder, and the folder above it.
const OWN_FOLDER: [&str; 4] =
    [r#"$(dirname "$0")"#, "$(dirname $0)", r#"$(dirname "${BASH_SOURCE[0]}")"#, r#"$(dirname -- "$0")"#];

impl Analysis<'_, '_> {
    /// Judges what `usage` runs in turn.
    pub(super) fn follow(&mut self, usage: &mut Usage, site: Site) {
        match std::mem::take(&mut usage.inner) {
            Inner::Nothing | Inner::Script(_) => {}
            Inner::Command(words) => self.command(&words, site),
            Inner::File(file) => self.script_file(usage, &file, false, site.folders),
            Inner::ShellFile(file) => self.script_file(usage, &file, true, site.folders),
            Inner::Tasks(call) => self.tasks(usage, &call, site),
        }
        let wraps = usage.wraps.or((usage.effect == Effect::Unfamiliar).then_some(Wraps::Here));
        if let Some(wraps) = wraps.filter(|_| !matches!(self.origin, Origin::Guess(_))) {
            self.within(Origin::Guess(wraps), |analysis| analysis.guess(rest(&usage.shown), site));
        }
    }

    fn within(&mut self, origin: Origin, look: impl FnOnce(&mut Self)) {
        // Keep the outer origin for a guess inside a recipe, and for anything inside a remote or container command.
        let keeps = matches!(
            (&self.origin, &origin),
            (Origin::Recipe(_), Origin::Guess(Wraps::Here)) | (Origin::Guess(Wraps::Elsewhere), _)
        );
        let origin = if keeps { self.origin.clone() } else { origin };
        let outer = (std::mem::replace(&mut self.origin, origin), std::mem::replace(&mut self.files.known_only, true));
        look(self);
        (self.origin, self.files.known_only) = outer;
    }

    fn command(&mut self, words: &[Word], site: Site) {
        let part = Simple::of(words, &site.written.input);
        if self.found.depth >= MAX_DEPTH {
            self.too_much();
        } else if self.spend(part.text.len()) {
            self.found.depth += 1;
            self.part(&part, site);
            self.found.depth -= 1;
        }
    }

    /// Any of `args` that names a known program may begin a command, or be a script.
    fn guess(&mut self, args: &[Word], site: Site) {
        let is_known = |word: &str| {
            let name = word.rsplit('/').next().unwrap_or(word);
            // Skip these names: as arguments, they are more often subcommands, values or folders than programs.
            !among("set export declare at service op pass security mount . source apply_patch", name)
                && (Table::built_in().knows(name) || self.declared.knows(name))
        };
        let starts = args.iter().enumerate().filter(|(_, arg)| arg.prefix().split(' ').next().is_some_and(is_known));
        for (at, arg) in starts.take(MAX_GUESSES).collect::<Vec<_>>() {
            if arg.spelled().contains(' ') {
                self.script(&arg.spelled(), site.folders);
            } else {
                self.command(args.get(at..).unwrap_or_default(), site);
            }
        }
    }

    /// A file of the workspace is the project's own code, and is read if it is a shell script. Any other is unfamiliar.
    fn script_file(&mut self, usage: &mut Usage, file: &Word, is_run_by_shell: bool, folders: &Folders) {
        let places = self.files.places;
        for folder in folders {
            let named = file.literal().and_then(|file| places.absolute(folder.as_deref(), file));
            let Some((real, named)) = named.and_then(|named| Some((resolve(&named)?, tidy(&named)))) else {
                usage.effect = usage.effect.max(Effect::Unreadable);
                continue;
            };
            if self.is_direct() {
                self.files.add(None, &real.to_string_lossy(), Access::Load);
            }
            if places.root_of(&real).is_none() && !places.is_temporary(&real) {
                usage.effect = usage.effect.max(Effect::Unfamiliar);
                usage.subject = real.to_string_lossy().into_owned();
            }
            let text = match self.found.written.get(&named) {
                // An earlier part of the command downloads the script, so its text is unknown.
                Some(None) => {
                    usage.effect = usage.effect.max(Effect::Unreadable);
                    continue;
                }
                Some(text) => text.clone(),
                None => read_text(&real),
            };
            // What a virtual environment or a build tool's wrapper does is known without reading it.
            let name = real.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_known = name == "activate" || among("gradlew mvnw configure", &name);
            let Some(text) = text.filter(|text| is_run_by_shell && !is_known && is_shell_script(text)) else {
                continue;
            };
            if self.found.scripts.insert(real.clone()) {
                let own = real.parent().unwrap_or(&real).to_string_lossy();
                let text = OWN_FOLDER.iter().fold(text, |text, spelling| text.replace(spelling, &own));
                self.within(Origin::Recipe(name), |analysis| analysis.script(&text, &Folders::from([folder.clone()])));
            }
        }
    }

    fn tasks(&mut self, usage: &mut Usage, call: &TaskCall, site: Site) {
        let names: Vec<Option<&str>> = if call.names.is_empty() {
            vec![None]
        } else {
            call.names.iter().map(|name| Some(name.as_str())).collect()
        };
        let mut is_defined = false;
        for (folder, name) in
            site.folders.iter().flatten().flat_map(|folder| names.iter().map(move |name| (folder, *name)))
        {
            let key = format!("{} {}", name.unwrap_or_default(), line(&call.args));
            let found = tasks::find(&call.runner, name, folder, self.files);
            is_defined |= !found.is_empty();
            if matches!(call.runner, Runner::Make(_))
                && name.is_some_and(|name| among("install uninstall", name))
                && installs_on_machine(&found)
            {
                usage.effect = usage.effect.max(Effect::Administers);
            }
            if !self.found.tasks.insert((call.runner.clone(), folder.clone(), key)) {
                continue;
            }
            for task in found {
                // Do not judge a file target by its name: `deploy.o` deploys nothing.
                let said = effect_of_task(&task.name).filter(|_| !task.name.contains(['/', '.']));
                usage.effect = said.into_iter().fold(usage.effect, Effect::max);
                let passed = Some(&call.args).filter(|args| !args.is_empty() && Some(task.name.as_str()) == name);
                for script in task.scripts.iter().filter(|script| is_shell_script(script)) {
                    let script = passed.map_or_else(|| script.clone(), |args| format!("{script} {}", line(args)));
                    self.recipe(&task.name, &script, &task.folder);
                }
            }
        }
        // With no such task, the runner runs a program of that name. Follow it only if it is known; an unknown one has
        // been judged by its name already.
        let is_known = |program: &Word| {
            program.literal().is_some_and(|name| Table::built_in().knows(name) || self.declared.knows(name))
        };
        if !is_defined && call.otherwise.first().is_some_and(is_known) {
            self.command(&call.otherwise, site);
        }
    }

    fn recipe(&mut self, name: &str, script: &str, folder: &Path) {
        let start = Folders::from([resolve(folder)]);
        self.within(Origin::Recipe(name.to_owned()), |analysis| analysis.script(script, &start));
    }
}

/// `make install` copies to the machine's own folders, unless its recipe only fetches the project's dependencies.
fn installs_on_machine(tasks: &[tasks::Task]) -> bool {
    let copies = |script: &String| {
        script.contains("/usr") || script.split([' ', ';']).take(1).any(|first| among("install cp ln rm ${_}", first))
    };
    tasks.is_empty() || tasks.iter().flat_map(|task| &task.scripts).any(copies)
}

/// Whether `text` is for a shell: it is no binary, and names no other interpreter.
fn is_shell_script(text: &str) -> bool {
    let interpreter = text.trim_start().strip_prefix("#!").and_then(|rest| rest.lines().next());
    !text.contains('\0')
        && interpreter.is_none_or(|line| line.split([' ', '/']).any(|word| among("sh bash zsh dash ksh", word)))
}
