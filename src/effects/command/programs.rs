//! Which of a program's arguments are files, and what it does to them. A program that is not listed may change any.

use super::listings::below;
use super::{line, transfers};
use crate::effects::Access::{self, List, Read, Replace, Write};
use crate::effects::paths::{MAX_PATH, alternatives};
use crate::shell::Word;
use crate::shell::{FileUse, Options, Role, Table, among};

/// Each runs the rest of its words in the project's environment.
const LAUNCHERS: [[&str; 2]; 7] = [
    ["uv", "run"],
    ["poetry", "run"],
    ["pipenv", "run"],
    ["pdm", "run"],
    ["bundle", "exec"],
    ["pnpm", "exec"],
    ["yarn", "exec"],
];
pub const GREP_VALUED: &str =
    "-e -f -m -A -B -C -d -D --regexp --file --include --exclude --exclude-dir --max-count --context";
pub const RG_VALUED: &str = "-e -f -m -A -B -C -g -t -T -r -j -M -d --regexp --file --glob --iglob --type --type-not --replace \
    --max-count --max-depth --context --sort";
const GIT_READERS: &str = "status diff log show blame grep ls-files ls-tree rev-parse rev-list describe shortlog cat-file \
    merge-base name-rev check-ignore for-each-ref show-ref diff-tree range-diff count-objects cherry version";
/// Their values are text: a test's name, a message.
const TEXT_OPTIONS: &str = "-k -m -run -bench --grep --filter --message --testNamePattern --title --body --jq";

/// The programs whose `-k` and `-m` are among those. To `tar` and `gzip` they are flags, and a file follows.
const TAKES_SHORT_TEXT: &str = "pytest py.test python tox nox go gh";
/// Programs, the short options (as `getopt` spells them) and long ones that [`usage`] understands, and what the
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

/// A file that a program is given.
#[derive(Clone)]
pub struct Operand {
    pub word: Word,
    pub access: Access,
    /// Set if it is not the folder that is meant but files below it, with the pattern of their names if there is one.
    pub below: Option<Option<String>>,
}

impl Operand {
    pub fn new(word: &Word, access: Access) -> Operand {
        Operand { word: word.clone(), access, below: None }
    }

    /// The files with each of `names` below each of `folders`; any file, if the pairs are too many.
    pub fn below(folders: &[Word], names: &[Option<String>], access: Access) -> Vec<Operand> {
        const MAX_PAIRS: usize = 1024;
        if folders.len() * names.len() > MAX_PAIRS || names.iter().flatten().any(|name| name.len() > MAX_PATH) {
            return vec![Operand::new(&Word::UNKNOWN, access)];
        }
        let pairs = folders.iter().flat_map(|folder| names.iter().map(move |name| (folder, name)));
        pairs.map(|(folder, name)| Operand { below: Some(name.clone()), ..Operand::new(folder, access) }).collect()
    }
}

/// What one run of a program does.
#[derive(Default)]
pub struct Usage {
    /// Its words, in the spelling that a policy lists.
    pub shown: Vec<Word>,
    pub operands: Vec<Operand>,
    /// Whether it may change its working folder's files without naming them.
    pub acts: bool,
    /// The folders that it changes to first.
    pub folders: Vec<Word>,
    /// The shell command that it stands for.
    pub script: Option<String>,
    /// The program in another language that it is given inline.
    pub code: Option<String>,
    pub urls: Vec<String>,
    /// `download` or `upload`.
    pub transfer: Option<&'static str>,
}

/// `input` is the here-documents.
pub fn usage(program: &Word, args: &[Word], input: &[Word]) -> Usage {
    let name = program.literal().unwrap_or_default();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (name, program) = if among("python pip", unversioned) {
        (unversioned, Word::plain(unversioned))
    } else {
        (name, program.clone())
    };
    let args = without_preamble(name, args);
    let args = args.as_slice();
    let mut usage = Usage { shown: [&[program], args].concat(), ..Usage::default() };
    let first = args.first().and_then(Word::literal).unwrap_or_default();
    let table = Table::built_in();
    let (files, role) = (table.file_use(name), table.role(name, args).and_then(|entry| entry.role));
    match name {
        // Their errors repeat the lines of a file that they are told to take names or dates from.
        "file" | "date" | "wc" | "du" => {
            usage.add(
                Options::read(args, "-f --file --files-from --files0-from")
                    .values("-f --file --files-from --files0-from"),
                Read,
            );
        }
        _ if files == Some(FileUse::None) => {}
        _ if files == Some(FileUse::Reads) => {
            usage.add(&args.iter().flat_map(Word::operands).collect::<Vec<_>>(), Read)
        }
        "cut" => usage.add(&Options::read(args, "-d -f -c -b --delimiter").positional, Read),
        "sort" | "base64" | "tree" => {
            let options = Options::read(args, if name == "sort" { "-o -t -k --output" } else { "-o --output" });
            usage.add(options.values("-o --output"), Write);
            usage.add(&options.positional, if name == "tree" { List } else { Read });
        }
        "uniq" | "xxd" => {
            let files = Options::read(args, "-f -s -w -l -g").positional;
            usage.add(files.first(), Read);
            usage.add(rest(&files), Write);
        }
        "grep" | "egrep" | "fgrep" | "rg" | "ag" => usage.search(name, args),
        "sed" | "awk" | "gawk" | "jq" | "yq" => usage.filter(name, args),
        "cp" | "mv" => usage.copy(name, args),
        _ if files == Some(FileUse::Removes) => usage.add(&Options::read(args, "").positional, Replace),
        _ if files == Some(FileUse::Writes) => usage.add(&Options::read(args, "").positional, Write),
        "find" => usage.find(args),
        "git" => usage.git(args),
        "curl" | "wget" => transfers::read(name, args, &mut usage),
        "gatewright" if among("check test prove", first) => usage.add(rest(args), Read),
        "eval" => usage.script = Some("${_}".into()),
        _ if role == Some(Role::Shell) => usage.shell(args, input),
        _ if role == Some(Role::Interpreter) && !among("bun deno", name) => usage.interpret(name, args, input),
        "npx" if among("tsx ts-node", first) => return self::usage(&Word::plain(first), rest(args), input),
        _ if LAUNCHERS.contains(&[name, first])
            && args.get(1).and_then(Word::literal).is_some_and(|name| among("python python3", name))
            && !input.is_empty() =>
        {
            return self::usage(&Word::plain("python"), rest(rest(args)), input);
        }
        _ if LAUNCHERS.contains(&[name, first])
            && input.is_empty()
            && args.get(1).is_some_and(|arg| !arg.prefix().starts_with('-')) =>
        {
            let script = args.get(1).is_some_and(|arg| arg.prefix().ends_with(".py"));
            usage.script = Some(format!("{}{}", if script { "python " } else { "" }, line(rest(args))));
        }
        _ => usage.anything(args),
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
            usage.add(&args.iter().flat_map(Word::operands).collect::<Vec<_>>(), *access);
            usage.code = None;
        }
    }
    usage
}

/// Takes away the options before a subcommand that change nothing that a policy cares about.
fn without_preamble(name: &str, args: &[Word]) -> Vec<Word> {
    let (kept, flags, valued) = match (name, args.first().map(Word::prefix)) {
        ("cargo", _) => (0, "-q -v --quiet --verbose --locked --offline --frozen", "--color"),
        ("npx", _) => (0, "-y --yes --no-install --no", ""),
        ("npm", _) => (0, "-s --silent", ""),
        ("uv", Some("run")) => (
            1,
            "-q --quiet --frozen --locked --offline --no-sync --no-project --all-extras --all-groups --all-packages --dev",
            "--extra --group --package",
        ),
        _ => return args.to_vec(),
    };
    let (kept, mut later) = args.split_at(kept);
    while let Some(option) = later.first().and_then(Word::literal).filter(|option| !option.is_empty()) {
        later = match option {
            _ if among(flags, option) || (name == "cargo" && option.starts_with('+')) => rest(later),
            _ if among(valued, option) && later.get(1).is_some_and(|value| !value.splits()) => rest(rest(later)),
            _ => break,
        };
    }
    [kept, later].concat()
}

pub fn rest(words: &[Word]) -> &[Word] {
    words.get(1..).unwrap_or_default()
}

/// Whether a `git -c` setting names no program and no file.
fn is_cosmetic(setting: &str) -> bool {
    let name = setting.split('=').next().unwrap_or_default();
    name.starts_with("color.") || among("core.quotepath user.name user.email", name) || setting == "core.pager=cat"
}

impl Usage {
    pub(super) fn add<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, access: Access) {
        let files =
            words.into_iter().filter(|word| !matches!(word.literal(), Some("" | "-" | "/dev/null" | "/dev/fd/63")));
        self.operands.extend(files.map(|word| Operand::new(word, access)));
    }

    pub(super) fn anything(&mut self, args: &[Word]) {
        self.acts = true;
        let short = self
            .shown
            .iter()
            .take(1)
            .filter_map(Word::literal)
            .any(|word| among(TAKES_SHORT_TEXT, word.rsplit('/').next().unwrap_or(word)));
        let is_text = |option: &str| among(TEXT_OPTIONS, option) && (short || option.len() > 2);
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let text = arg.prefix();
            if is_text(text) {
                args.next();
            } else if !is_text(text.split('=').next().unwrap_or_default()) {
                // A compiler's search folders are only read.
                self.add(&arg.operands(), if text.starts_with("-I") || text.starts_with("-L") { Read } else { Write });
            }
        }
    }

    fn search(&mut self, name: &str, args: &[Word]) {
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
        // BSD's `sed -i ''` takes its suffix as a word, and GNU's `-i.bak` attached.
        let args: Vec<Word> = args.iter().filter(|arg| arg.literal() != Some("")).cloned().collect();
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
        let whole = name == "mv" || options.has("-r -R -a --recursive --archive");
        let access = if whole { Replace } else { Write };
        // It may be a folder to put them in, or the new name.
        let folder = target.literal().is_some_and(|text| text.ends_with(['/', '.'])) && !options.has("-T");
        self.add([target], if folder { Write } else { access });
        if !target.has_expansion() && target.spelled().len() <= MAX_PATH {
            for source in sources {
                let name = source.spelled().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
                let inside = Word::plain(&format!("{}/{name}", target.spelled()));
                self.add([if source.has_expansion() { source } else { &inside }], access);
            }
        }
        // A copy that is a link leads back to its source.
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
            self.operands.extend(below(args).into_iter().map(|files| Operand { access: Replace, ..files }));
        }
    }

    fn git(&mut self, mut args: &[Word]) {
        loop {
            match (args.first().and_then(Word::literal), args.get(1)) {
                (Some("-C"), Some(folder)) => {
                    self.folders.push(folder.clone());
                    args = rest(rest(args));
                }
                (Some("-c"), Some(setting)) if setting.literal().is_some_and(is_cosmetic) => args = rest(rest(args)),
                (Some("--no-pager" | "-P" | "--no-optional-locks"), _) => args = rest(args),
                _ => break,
            }
        }
        self.shown = [&[Word::plain("git")], args].concat();
        let verb = args.first().and_then(Word::literal).unwrap_or_default();
        let reads = among(GIT_READERS, verb);
        let valued = if reads {
            "-S -G -L -e -n --grep --author --output"
        } else {
            "-m -F -b -B -o --message --file --author --output"
        };
        let options = Options::read(rest(args), valued);
        let listing = among("branch remote tag stash config", verb) && options.positional.is_empty() && verb != "stash";
        self.acts = !reads && !listing;
        self.add(options.values("--output -o"), Write);
        self.add(options.values("-F --file"), Read);
        let files = if verb == "grep" && !options.has("-e") { rest(&options.positional) } else { &options.positional };
        let here = [Word::plain(".")];
        let files = if verb == "grep" && files.is_empty() { &here } else { files };
        let access = match verb {
            "rm" if options.has("--cached") => List,
            "rm" | "mv" => Replace,
            "diff" | "show" | "log" | "blame" | "grep" | "cat-file" | "add" | "commit" | "apply" => Read,
            _ if reads => List,
            _ => Write,
        };
        // A revision is more often computed than a file is, and what git reads is in the repository.
        let named = files.iter().filter(|word| !(word.has_expansion() && reads && !options.has("--no-index")));
        self.add(&named.flat_map(Word::operands).collect::<Vec<_>>(), access);
    }
}
