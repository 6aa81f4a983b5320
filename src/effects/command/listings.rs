//! The files that `find -exec` and `xargs` hand on.

use super::programs::{GREP_VALUED, Operand, RG_VALUED, rest, usage};
use crate::effects::Access::List;
use crate::shell::{Options, among};
use crate::shell::{Simple, Word};

/// The files that `find` with `args` stands on.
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
    // Only the tests before the first action narrow it, and only if each alternative has a name.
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
pub fn listed(parts: &[&Simple], part: &Simple) -> Option<Vec<Operand>> {
    let feeder = parts.get(part.flow.fed_by.filter(|_| part.reads.is_empty() && part.input.is_empty())?)?;
    let (program, args) = feeder.invocation().split_first()?;
    let all_below = |word: &Word| Operand { below: Some(None), ..Operand::new(word, List) };
    let has = |names| args.iter().any(|arg| among(names, arg.prefix()));
    let plain = || args.iter().all(|arg| arg.prefix().starts_with('-') || arg.prefix().parse::<u32>().is_ok());
    match program.literal()? {
        "find" if !has("-exec -execdir") => Some(below(args)),
        "git" if args.first()?.prefix() == "ls-files" || has("--name-only") => Some(vec![all_below(&Word::plain("."))]),
        name @ ("grep" | "rg") => {
            let options = Options::read(args, if name == "rg" { RG_VALUED } else { GREP_VALUED });
            if !options.has("-l -L --files-with-matches --files") {
                return listed(parts, feeder)
                    .filter(|_| options.positional.len() == 1 && !options.has("-o -r -R -e -f"));
            }
            let operands = usage(program, args, &[]).operands;
            let narrowed = operands.iter().any(|operand| operand.below.is_some());
            let searched = operands.into_iter().filter(|operand| operand.below.is_some() == narrowed);
            let files = searched
                .flat_map(|operand| if narrowed { vec![operand] } else { vec![all_below(&operand.word), operand] });
            Some(files.collect()).filter(|files: &Vec<_>| !files.is_empty())
        }
        "ls" => Some(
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
