//! The files that one program names and another is handed, by `find -exec`, `xargs` or a substitution.

use super::text_tools::{GREP_VALUED, RG_VALUED};
use super::usage::{Operand, Usage, rest};
use crate::effects::Access::List;
use crate::shell::{Options, among};
use crate::shell::{Simple, Word};

/// Begins a word that stands for the files of a listing. It is no path that a command would spell.
const STAND_IN: &str = "/.listed./";

/// The listings that a command's substitutions print.
#[derive(Default)]
pub struct Listings(Vec<Vec<Operand>>);

impl Listings {
    /// A word that stands for any of `files`.
    pub fn stand_in(&mut self, files: Vec<Operand>) -> String {
        self.0.push(files);
        format!("{STAND_IN}{}.", self.0.len() - 1)
    }

    /// The files that `word` stands for, if it is a whole stand-in.
    pub fn files(&self, word: &str) -> Option<&[Operand]> {
        self.0.get(word.strip_prefix(STAND_IN)?.strip_suffix('.')?.parse::<usize>().ok()?).map(Vec::as_slice)
    }
}

pub fn is_stand_in(text: &str) -> bool {
    text.contains(STAND_IN)
}

/// `word` as a policy is shown it: unknown, if it holds a stand-in.
pub fn shown(word: &Word) -> Word {
    if is_stand_in(&word.spelled()) { Word::UNKNOWN } else { word.clone() }
}

/// The files that `find` with `args` may match.
pub fn below(args: &[Word]) -> Vec<Operand> {
    let is_test = |arg: &&Word| arg.prefix().starts_with(['-', '(', '!']);
    let args: Vec<&Word> = args.iter().skip_while(|arg| matches!(arg.literal(), Some("-H" | "-P"))).collect();
    let mut roots: Vec<Word> = args.iter().copied().take_while(|arg| !is_test(arg)).cloned().collect();
    if args
        .iter()
        .any(|arg| among("-L -follow -files0-from -D -f -printf", arg.prefix()) || arg.prefix().starts_with("-O"))
    {
        roots = vec![Word::UNKNOWN];
    } else if roots.is_empty() {
        roots.push(Word::plain("."));
    }
    // Only tests before the first action narrow the match, and only if each `-o` alternative has a `-name`.
    let tests: Vec<&Word> =
        args.into_iter().take_while(|arg| !among("-delete -exec -execdir -print -print0", arg.prefix())).collect();
    let name = |tests: &[&Word]| {
        let at = tests.iter().position(|test| among("-name -iname", test.prefix()))?;
        let negated = tests.iter().take(at).any(|test| among("! -not", test.prefix()));
        tests.get(at + 1).filter(|name| !negated && !name.has_expansion()).map(|name| name.spelled().replace('[', "*["))
    };
    let alternatives = tests
        .split(|test| among("-o -or ,", test.prefix()))
        .filter(|tests| !tests.iter().any(|test| test.prefix() == "-prune"));
    let mut names: Vec<Option<String>> = alternatives
        .map(|tests| name(tests).map(|name| name.split('[').next().unwrap_or_default().to_owned()))
        .collect();
    if names.is_empty() {
        names.push(None);
    }
    Operand::below(&roots, &names, List)
}

/// The files that `words` hand to an `-exec`, if they are a `find`.
pub fn found(words: &[Word]) -> Option<Vec<Operand>> {
    (words.first()?.literal() == Some("find")).then(|| below(rest(words)))
}

/// The files whose names are piped into `part`, if a program that lists files wrote them.
pub fn listed(parts: &[Simple], part: &Simple) -> Option<Vec<Operand>> {
    printed(parts, parts.get(part.flow.fed_by.filter(|_| part.reads.is_empty() && part.input.is_empty())?)?)
}

/// The files whose names `feeder` prints, if it prints nothing else.
pub fn printed(parts: &[Simple], feeder: &Simple) -> Option<Vec<Operand>> {
    let (program, args) = feeder.invocation().split_first()?;
    let all_below = |word: &Word| Operand { below: Some(None), ..Operand::new(word, List) };
    let has = |names| args.iter().any(|arg| among(names, arg.prefix()));
    let plain = || args.iter().all(|arg| arg.prefix().starts_with('-') || arg.prefix().parse::<u32>().is_ok());
    match program.literal()? {
        "find" if !has("-exec -execdir") => Some(below(args)),
        "git" if has("-o --others -i --ignored") => None,
        "git" if args.first()?.prefix() == "ls-files" || has("--name-only") => Some(vec![all_below(&Word::plain("."))]),
        name @ ("grep" | "rg") => {
            let options = Options::read(args, if name == "rg" { RG_VALUED } else { GREP_VALUED });
            if !options.has("-l -L --files-with-matches --files") {
                return listed(parts, feeder)
                    .filter(|_| options.positional.len() == 1 && !options.has("-o -r -R -e -f"));
            }
            let mut search = Usage::default();
            search.search(name, args);
            let operands = search.operands;
            let narrowed = operands.iter().any(|operand| operand.below.is_some());
            let searched = operands.into_iter().filter(|operand| operand.below.is_some() == narrowed);
            let files = searched
                .flat_map(|operand| if narrowed { vec![operand] } else { vec![all_below(&operand.word), operand] });
            Some(files.collect()).filter(|files: &Vec<_>| !files.is_empty())
        }
        "ls" if !Options::read(args, "").has("-a -A -R --all --almost-all") => Some(
            Options::read(args, "")
                .positional
                .iter()
                .map(|file| Operand::new(file, List))
                .chain([all_below(&Word::plain("."))])
                .collect(),
        ),
        "sort" | "uniq" | "head" | "tail" if plain() => listed(parts, feeder),
        _ => None,
    }
}
