//! Launchers and task runners: which command or which of the project's tasks they are told to run.

use super::usage::{Inner, Usage, Wraps, rest, subcommands};
use crate::effects::Access::Use;
use crate::effects::names::{effect_of_task, is_routine_task};
use crate::effects::tasks::Runner;
use crate::shell::{Effect, Listed, Options, Table, Word, among};

/// With these a launcher takes its program from a package of another name.
const OTHER_PACKAGE: &str = "-p --package --from";
const PACKAGE_FILTERS: &str = "--filter -F -w --workspace --scope";
const SOURCE_ENDINGS: &str = "py rb js ts exs php java kt go rs yml yaml json toml sql";

/// The tasks that a runner is told to run.
pub struct TaskCall {
    pub runner: Runner,
    /// With none, it runs its default task.
    pub names: Vec<String>,
    /// What is added to the task's command.
    pub args: Vec<Word>,
    /// The command that it runs if the project has no such task.
    pub otherwise: Vec<Word>,
}

/// The words from the operand at `position` on, options and all.
fn from_operand<'w>(args: &'w [Word], operands: &[Word], position: usize) -> &'w [Word] {
    let before = operands.iter().take(position).filter(|word| Some(*word) == operands.get(position)).count();
    let at = args.iter().enumerate().filter(|(_, arg)| Some(*arg) == operands.get(position)).nth(before);
    at.and_then(|(at, _)| args.get(at..)).unwrap_or_default()
}

impl Usage {
    /// Handles the launcher `name`, such as `npx`. `words`, the tail of `args`, are the command that it runs.
    pub(super) fn launch(&mut self, name: &str, args: &[Word], words: &[Word]) {
        let own = args.get(..args.len() - words.len()).unwrap_or_default();
        let options = Table::built_in().options(name, own);
        self.folders.extend(options.values("-C --dir --cwd --prefix --directory").cloned());
        self.effect = Effect::Builds;
        if options.has(OTHER_PACKAGE) && among("npx bunx pnpx npm uvx pipx", name) {
            self.effect = Effect::Unfamiliar;
        }
        // An unknown option may consume the word that we took for the command, so also guess at other commands.
        self.wraps =
            own.iter().any(|arg| arg.prefix().starts_with('-') && arg.literal() != Some("--")).then_some(Wraps::Here);
        let Some((program, later)) = words.split_first() else { return };
        let is_version = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || ".^~".contains(c));
        let unversioned = program
            .literal()
            .and_then(|text| text.rsplit_once('@'))
            .filter(|(name, version)| !name.is_empty() && is_version(version));
        let program = match unversioned {
            Some((name, _)) => vec![Word::plain(name)],
            None if program.prefix().ends_with(".py") => vec![Word::plain("python"), program.clone()],
            None => vec![program.clone()],
        };
        self.inner = Inner::Command([&program, later].concat());
    }

    /// Judges a task runner's call by the names of its tasks, and says where their recipes are.
    pub(super) fn tasks(&mut self, name: &str, args: &[Word], table: &Table, listed: Option<Listed>) {
        let is_built_in = listed.is_some_and(|listed| listed.operands > 0);
        let valued = match name {
            "make" | "gmake" => "-C -f -I -o -W --directory --file --makefile",
            "just" | "task" | "mise" => {
                "-C -d -f -t -E --cd --dir --justfile --taskfile --working-directory --set --env"
            }
            "turbo" | "lerna" | "nx" => "--filter -F --scope --concurrency",
            _ => "",
        };
        let options = Options::read(args, &format!("{valued} {}", table.valued_options(name).join(" ")));
        let operands = options.positional.as_slice();
        let is = |position: usize, names: &str| operands.get(position).is_some_and(|word| among(names, word.prefix()));
        let filters =
            || options.values(PACKAGE_FILTERS).map(|filter| filter.spelled().into_owned()).collect::<Vec<_>>();
        // Where the tasks' names start among the operands, and whether every later operand is one too.
        let (runner, first, several) = match name {
            "make" | "gmake" => (
                Runner::Make(options.values("-f --file --makefile").last().map(|file| file.spelled().into_owned())),
                0,
                true,
            ),
            "just" => (Runner::Just, 0, true),
            "task" => (Runner::Taskfile, 0, true),
            "mise" if !is_built_in => (Runner::Mise, usize::from(is(0, "run r")), true),
            "turbo" | "lerna" => (Runner::Packages(filters()), usize::from(is(0, "run")), true),
            "run-s" | "run-p" | "npm-run-all" => (Runner::Package, 0, true),
            "deno" if is(0, "task") => (Runner::Package, 1, false),
            "composer" if !is_built_in => (Runner::Composer, usize::from(is(0, "run run-script")), false),
            "poe" => (Runner::Pyproject, 0, false),
            "pdm" | "hatch" if is(0, "run") => (Runner::Pyproject, 1, false),
            "yarn" if is(0, "workspace") => {
                let package = operands.iter().skip(1).take(1).map(|name| name.spelled().into_owned()).collect();
                (Runner::Packages(package), 2 + usize::from(is(2, "run exec")), false)
            }
            "yarn" if is(0, "workspaces") => (
                Runner::Packages(Vec::new()),
                1 + usize::from(is(1, "foreach")) + usize::from(is(1, "run") || is(2, "run")),
                false,
            ),
            "npm" if !is(0, "run run-script rum urn test t start stop restart") => return,
            "npm" | "pnpm" | "yarn" | "bun" if !is_built_in && !operands.is_empty() => {
                let many = options.has(PACKAGE_FILTERS) || options.has("-r --recursive --workspaces");
                let runner = if many { Runner::Packages(filters()) } else { Runner::Package };
                (runner, usize::from(is(0, "run run-script rum urn")), false)
            }
            "go" | "cargo" | "deno" | "dotnet" | "swift" if is(0, "run xtask make") => {
                // Judge the project's own program by the next operand, which is its path or its subcommand.
                let names = rest(operands).iter().take(1).map(|word| word.file_name().spelled().into_owned());
                self.effect = names.filter_map(|name| effect_of_task(&name)).fold(self.effect, Effect::max);
                return;
            }
            _ if table.takes_tasks(name) => return self.named_tasks(operands),
            _ => return,
        };
        self.folders.extend(options.values("-C -d --directory --dir --cd --cwd --prefix --working-directory").cloned());
        // What follows `--` is for the task's own program.
        let passed = args.iter().skip_while(|arg| arg.literal() != Some("--")).skip(1).count();
        let named = operands
            .get(first..if several { operands.len().saturating_sub(passed) } else { first + 1 })
            .unwrap_or_default();
        let named: Vec<&Word> = named.iter().filter(|word| !word.prefix().contains('=')).collect();
        let names: Vec<String> = named
            .iter()
            .map(|word| if name == "npm" && word.prefix() == "t" { "test".into() } else { word.spelled().into_owned() })
            .collect();
        let base = if names.iter().all(|name| is_routine_task(name)) { Effect::Builds } else { Effect::Edits };
        self.effect = names.iter().filter_map(|name| effect_of_task(name)).fold(base, Effect::max);
        if named.iter().any(|word| word.has_expansion()) {
            self.effect = self.effect.max(Effect::Unreadable);
        }
        let only_prints = match runner {
            Runner::Make(_) => options.has("-n --dry-run --just-print"),
            Runner::Just | Runner::Taskfile => options.has("-l -n --list --list-all --summary --show --dry --dry-run"),
            _ => false,
        };
        if only_prints {
            self.effect = Effect::Builds;
            return self.guess(args, Use);
        }
        let command = if several { &[] } else { from_operand(args, operands, first) };
        let args = rest(command).iter().filter(|arg| arg.literal() != Some("--")).cloned().collect();
        let otherwise = match name {
            "npm" => Vec::new(),
            "yarn" if is(0, "workspace") && is(2, "add dlx npm") => [&[Word::plain(name)], command].concat(),
            _ => command.to_vec(),
        };
        self.inner = Inner::Tasks(TaskCall { runner, names, args, otherwise });
    }

    /// Judges by their names the tasks of a runner whose recipes are not shell commands, as with `rake db:drop`.
    pub(super) fn named_tasks(&mut self, operands: &[Word]) {
        let is_file =
            |name: &str| name.contains('/') || name.rsplit_once('.').is_some_and(|(_, end)| among(SOURCE_ENDINGS, end));
        // A generator's later operands only name what it creates, so do not judge them as tasks.
        let generates = operands.iter().take(2).any(|word| {
            word.prefix()
                .split([':', '.'])
                .any(|part| among("generate g gen make new create makemigrations revision", part))
        });
        let names =
            operands.iter().take(if generates { 1 } else { usize::MAX }).map(|word| word.spelled().into_owned());
        let together = if generates { Vec::new() } else { subcommands(operands, 3) };
        let said = names.filter(|name| !is_file(name)).chain(together).filter_map(|name| effect_of_task(&name));
        self.effect = said.fold(self.effect, Effect::max);
        if operands.first().is_some_and(Word::has_expansion) {
            self.effect = self.effect.max(Effect::Unreadable);
        }
        // `rails runner` and `manage.py shell -c` are given code.
        if operands.iter().any(|word| crate::effects::names::is_destructive_query(&word.spelled())) {
            self.effect = Effect::Destroys;
        }
    }
}
