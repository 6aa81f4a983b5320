//! Which arguments of the common file and text tools are files, and what is done to them.

use super::listings::below;
use super::usage::{Operand, Usage, rest};
use crate::effects::Access::{self, List, Read, Replace, Write};
use crate::effects::losses::Loss;
use crate::effects::paths::{MAX_PATH, alternatives};
use crate::shell::{FileUse, Options, Word, among};

pub const GREP_VALUED: &str =
    "-e -f -m -A -B -C -d -D --regexp --file --include --exclude --exclude-dir --max-count --context";
pub const RG_VALUED: &str = "-e -f -m -A -B -C -g -t -T -r -j -M -d --regexp --file --glob --iglob --type --type-not --replace \
    --max-count --max-depth --context --sort";
/// Programs, the short options (as `getopt` spells them) and long ones that [`Usage::text_tool`] understands, and what the
/// program could do to any word if it is given another.
const UNDERSTOOD: [(&str, &str, &str, Access); 8] = [
    ("cp mv", "rRafivnpPLHuTslt:S:", "recursive archive force verbose no-clobber parents target-directory", Write),
    ("sort", "bdfghnrsuzVo:t:k:", "output reverse unique numeric-sort", Write),
    ("base64 tree", "adfhswDFILo:", "decode output dirsfirst noreport gitignore", Write),
    ("uniq xxd", "cdiuprf:s:w:l:g:", "count", Write),
    ("awk gawk", "F:v:e:f:", "", Write),
    ("sed", "nErszui:I:e:f:", "quiet silent expression file in-place regexp-extended", Write),
    (
        "grep egrep fgrep ag",
        "abchilnoqrsvwxzEFGHILPRZe:f:m:A:B:C:d:D:",
        "regexp file include exclude exclude-dir max-count context recursive color line-number ignore-case count \
         files-with-matches invert-match only-matching extended-regexp fixed-strings line-buffered quiet no-messages",
        Read,
    ),
    (
        "rg",
        "acilnoqsuvwxzFHILNPSUe:f:m:A:B:C:g:t:T:r:j:M:d:",
        "regexp file glob iglob type type-not replace max-count max-depth context sort files hidden no-ignore color \
         no-heading line-number ignore-case count files-with-matches fixed-strings json multiline",
        Read,
    ),
];

impl Usage {
    /// Notes the files of `name`, and says whether it is one of these tools. `files` is what the table says of it.
    pub(super) fn text_tool(&mut self, name: &str, args: &[Word], files: Option<FileUse>) -> bool {
        let plain = || Options::read(args, "");
        match (name, files) {
            // A file of names or dates counts as read, because these programs echo its lines in their error messages.
            ("file" | "date" | "wc" | "du", _) => {
                let lists = "-f --file --files-from --files0-from";
                self.add(Options::read(args, lists).values(lists), Read);
            }
            ("rm" | "unlink" | "rimraf", _) => self.take(&plain().positional, Replace, Some(Loss::Deleted)),
            ("tee", _) if !plain().has("-a --append") => self.overwrite(&plain().positional),
            ("truncate", _) => self.overwrite(&Options::read(args, "-s --size").positional),
            ("ln", _) if plain().has("-f --force") => {
                self.add(&plain().positional, Replace);
                self.take(rest(&plain().positional).last(), Replace, Some(Loss::Deleted));
            }
            (_, Some(FileUse::None)) => {}
            (_, Some(FileUse::Reads)) => self.add(&args.iter().flat_map(Word::operands).collect::<Vec<_>>(), Read),
            (_, Some(FileUse::Removes)) => self.add(&plain().positional, Replace),
            (_, Some(FileUse::Writes)) => self.add(&plain().positional, Write),
            ("cut", _) => self.add(&Options::read(args, "-d -f -c -b --delimiter").positional, Read),
            ("sort" | "base64" | "tree", _) => {
                let options = Options::read(args, if name == "sort" { "-o -t -k --output" } else { "-o --output" });
                let (edited, replaced): (Vec<_>, Vec<_>) =
                    options.values("-o --output").partition(|file| options.positional.contains(file));
                self.add(edited, Write);
                self.overwrite(replaced);
                self.add(&options.positional, if name == "tree" { List } else { Read });
            }
            ("uniq" | "xxd", _) => {
                let files = Options::read(args, "-f -s -w -l -g").positional;
                self.add(files.first(), Read);
                self.overwrite(rest(&files));
            }
            ("grep" | "egrep" | "fgrep" | "rg" | "ag", _) => self.search(name, args),
            ("sed" | "awk" | "gawk" | "jq" | "yq", _) => self.filter(name, args),
            ("cp" | "mv", _) => self.copy(name, args),
            ("find", _) => self.find(args),
            _ => return false,
        }
        // An option that is not understood may take a file or a script, or change which word is one.
        if let Some((_, letters, names, access)) = UNDERSTOOD.iter().find(|(programs, ..)| among(programs, name)) {
            let understood = |arg: &str| match arg.strip_prefix("--") {
                Some(long) => among(names, long.split('=').next().unwrap_or_default()),
                None => arg.strip_prefix('-').is_none_or(|short| {
                    // What follows a letter that takes a value is that value.
                    let own = short.chars().take_while(char::is_ascii_alphabetic);
                    let valued = own.clone().position(|letter| letters.contains(&format!("{letter}:")));
                    own.take(valued.unwrap_or(usize::MAX)).all(|letter| letters.contains(letter))
                }),
            };
            if !args.iter().map(Word::prefix).all(|arg| arg == "--" || understood(arg)) {
                self.add(&args.iter().flat_map(Word::operands).collect::<Vec<_>>(), *access);
                self.code = None;
            }
        }
        true
    }

    pub(super) fn search(&mut self, name: &str, args: &[Word]) {
        let options = Options::read(args, if name == "rg" { RG_VALUED } else { GREP_VALUED });
        let files =
            if options.has("-e -f --regexp --file --files") { &options.positional } else { rest(&options.positional) };
        let here = [Word::plain(".")];
        let recursive = matches!(name, "rg" | "ag") || options.has("-r -R -d --recursive --dereference-recursive");
        let files = if files.is_empty() && recursive { &here } else { files };
        self.add(files.iter().chain(options.values("-f --file")), Read);
        // An unquoted expansion may bring files along with the pattern.
        self.add(options.positional.first().filter(|pattern| pattern.splits()), Read);
        let filters = options.values("--include -g --glob --iglob");
        let names: Vec<_> = filters.flat_map(|filter| alternatives(&filter.spelled())).map(Some).collect();
        self.operands.extend(Operand::below(files, &names, Read));
    }

    /// A program whose first operand is a script for the files that follow.
    fn filter(&mut self, name: &str, args: &[Word]) {
        // The values that `jq` gives to variables are no files.
        let is_given = |at: usize| {
            let mut before = args.iter().take(at + 1).rev().take(3);
            name == "jq" && before.any(|option| among("--arg --argjson", option.prefix()))
        };
        let args = args.iter().enumerate().filter(|(at, _)| !is_given(*at)).map(|(_, arg)| arg);
        // BSD's `sed -i ''` takes its suffix as a word, and GNU's `-i.bak` attached.
        let args: Vec<Word> = args.filter(|arg| arg.literal() != Some("")).cloned().collect();
        let in_place = args.iter().map(Word::prefix).any(|arg| {
            arg.starts_with("--i") && !arg.starts_with("--ind")
                || arg.strip_prefix('-').is_some_and(|letters| {
                    letters.trim_start_matches(['n', 'E', 'r', 's', 'z', 'u', 'P']).starts_with(['i', 'I'])
                })
        });
        let args: Vec<Word> = args.into_iter().filter(|arg| !arg.prefix().starts_with("-i")).collect();
        let options =
            Options::read(&args, if name == "sed" { "-e -f --expression --file" } else { "-e -f -F -v --file" });
        let (inline, files) = match options.has("-f --expression --file") || (options.has("-e") && !name.ends_with('q'))
        {
            true => (options.values("-e --expression").collect::<Vec<_>>(), options.positional.as_slice()),
            false if name.ends_with('q') => (
                options.values("-e").chain(options.positional.first()).take(1).collect(),
                options.positional.get(usize::from(!options.has("-e"))..).unwrap_or_default(),
            ),
            false => (options.positional.first().into_iter().collect(), rest(&options.positional)),
        };
        if !options.has("-f --file") {
            self.code = Some(inline.iter().map(|word| word.spelled()).collect::<Vec<_>>().join("\n"));
        }
        self.add(options.values("-f --file"), Read);
        self.add(files, if in_place { Write } else { Read });
    }

    fn copy(&mut self, name: &str, args: &[Word]) {
        let options = Options::read(args, "-t -S --target-directory");
        let into = options.values("-t --target-directory").next().map(|target| (target, options.positional.as_slice()));
        let Some((target, sources)) = into.or(options.positional.split_last()) else { return };
        self.add(sources, if name == "mv" { Replace } else { Read });
        self.moves = name == "mv";
        let whole = name == "mv" || options.has("-r -R -a --recursive --archive");
        let access = if whole { Replace } else { Write };
        // The target may be a folder to put the sources in, or the new name, so record both.
        let folder = target.literal().is_some_and(|text| text.ends_with(['/', '.'])) && !options.has("-T");
        let loss = (!options.has("-n --no-clobber")).then_some(Loss::Overwritten);
        self.take([target], if folder { Write } else { access }, loss);
        if !target.has_expansion() && target.spelled().len() <= MAX_PATH {
            for source in sources {
                let name = source.spelled().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
                let inside = Word::plain(&format!("{}/{name}", target.spelled()));
                self.take([if source.has_expansion() { source } else { &inside }], access, loss);
            }
        }
        // A link lets later writes reach its source, so count the source as replaced.
        if options.has("-s -l --symbolic-link --link") {
            self.add(sources, Replace);
        }
    }

    fn find(&mut self, args: &[Word]) {
        for pair in args.windows(2).filter(|pair| {
            pair.first().is_some_and(|action| {
                action.prefix().starts_with("-f") && among("-fprint -fprint0 -fprintf -fls", action.prefix())
            })
        }) {
            self.add(pair.last(), Write);
        }
        if args.iter().any(|arg| arg.literal() == Some("-delete")) {
            self.operands.extend(below(args).into_iter().map(|files| Operand {
                access: Replace,
                loss: Some(Loss::Deleted),
                ..files
            }));
        }
    }
}
