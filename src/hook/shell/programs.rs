//! Which of a program's arguments are files, and what it does to them. A program that is not listed may change any.

use super::listings::below;
use super::options::{Options, among};
use super::{line, transfers};
use crate::hook::places::Access::{self, List, Read, Replace, Write};
use crate::model::command::Word;

/// They open no file, or show only names, sizes and hashes. What a wrapper runs is looked at on its own.
const SHOW_NO_CONTENT: &str = "echo printf true false : test [ [[ pwd which type command whoami id hostname uname date \
    sleep basename dirname realpath readlink seq expr tr cd pushd popd set unset exit return wait read break continue \
    ls stat du df file wc cksum md5sum sha1sum sha256sum shasum ps pgrep lsof kill nproc printenv \
    env timeout time nice nohup stdbuf xargs";
const READERS: &str =
    "cat bat head tail less more nl tac rev diff cmp comm od hexdump strings column paste join fold zcat cloc tokei";
const SHELLS: &str = "sh bash zsh dash";
const INTERPRETERS: &str = "python node ruby perl php";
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
    merge-base name-rev check-ignore for-each-ref show-ref diff-tree range-diff count-objects version";
/// Their values are text: a test's name, a message.
const TEXT_OPTIONS: &str = "-k -m -run -bench --grep --filter --message --testNamePattern --title --body --jq";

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
    let args = if name == "cargo" && args.first().is_some_and(|arg| arg.prefix().starts_with('+')) {
        rest(args)
    } else {
        args
    };
    let mut usage = Usage { shown: [&[program], args].concat(), ..Usage::default() };
    let first = args.first().and_then(Word::literal).unwrap_or_default();
    match name {
        _ if among(SHOW_NO_CONTENT, name) => {}
        _ if among(READERS, name) => usage.add(&args.iter().flat_map(Word::operands).collect::<Vec<_>>(), Read),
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
        "rm" | "rmdir" | "unlink" | "ln" | "chmod" | "chown" => usage.add(&Options::read(args, "").positional, Replace),
        "mkdir" | "touch" | "tee" => usage.add(&Options::read(args, "").positional, Write),
        "find" => usage.find(args),
        "fd" => {}
        "git" => usage.git(args),
        "curl" | "wget" => transfers::read(name, args, &mut usage),
        "gatewright" if among("check test prove", first) => usage.add(rest(args), Read),
        "eval" => usage.script = Some("${_}".into()),
        _ if among(SHELLS, name) => usage.shell(args, input),
        _ if among(INTERPRETERS, name) => usage.interpret(name, args, input),
        _ if LAUNCHERS.contains(&[name, first])
            && input.is_empty()
            && args.get(1).is_some_and(|arg| !arg.prefix().starts_with('-')) =>
        {
            let script = args.get(1).is_some_and(|arg| arg.prefix().ends_with(".py"));
            usage.script = Some(format!("{}{}", if script { "python " } else { "" }, line(rest(args))));
        }
        _ => usage.anything(args),
    }
    usage
}

pub fn rest(words: &[Word]) -> &[Word] {
    words.get(1..).unwrap_or_default()
}

impl Usage {
    fn add<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, access: Access) {
        let files =
            words.into_iter().filter(|word| !matches!(word.literal(), Some("" | "-" | "/dev/null" | "/dev/fd/63")));
        self.operands.extend(files.map(|word| Operand::new(word, access)));
    }

    fn anything(&mut self, args: &[Word]) {
        self.acts = true;
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let text = arg.prefix();
            if among(TEXT_OPTIONS, text) {
                args.next();
            } else if !among(TEXT_OPTIONS, text.split('=').next().unwrap_or_default()) {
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
        for name in options.values("--include -g --glob --iglob").filter(|name| !name.prefix().starts_with('!')) {
            let below = Some(Some(name.spelled().into_owned()));
            self.operands
                .extend(files.iter().map(|folder| Operand { below: below.clone(), ..Operand::new(folder, Read) }));
        }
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
        if !target.has_expansion() {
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

    fn shell(&mut self, args: &[Word], input: &[Word]) {
        let options = Options::read(args, "-o");
        let script = match (options.positional.as_slice(), input) {
            ([script], _) if options.has("-c") => Some(script),
            ([], [script]) => Some(script),
            _ if options.has("--version") => return,
            ([file, ..], _) if !options.has("-c -s -i --rcfile --init-file") && !file.prefix().starts_with("/dev/") => {
                // A script in a file is a program.
                let folder = if file.prefix().starts_with(['/', '.', '~']) { "" } else { "./" };
                let given = args.iter().skip_while(|arg| *arg != file).cloned().collect::<Vec<_>>();
                self.script = Some(format!("{folder}{}", line(&given)));
                return;
            }
            _ => None,
        };
        self.script = Some(script.and_then(Word::literal).unwrap_or("${_}").to_owned());
    }

    fn interpret(&mut self, name: &str, args: &[Word], input: &[Word]) {
        let inline = match name {
            "python" => "-c",
            "php" => "-r",
            "node" => "-e -p --eval --print",
            _ => "-e -E",
        };
        // What follows a script or a module is that script's own.
        let start = args.iter().position(|arg| !arg.prefix().starts_with('-')).map_or(args.len(), |at| at + 1);
        let (own, later) = args.split_at(start);
        let options = Options::read(own, &format!("{inline} -m"));
        if let Some(module) = options.values("-m").next() {
            self.shown = [&[Word::plain(name), Word::plain("-m"), module.clone()], later].concat();
            return self.anything(later);
        }
        let code: Vec<&Word> = options.values(inline).collect();
        let from_input =
            code.is_empty() && (options.positional.first().is_none_or(|script| script.literal() == Some("-")));
        if code.is_empty() && !from_input {
            return self.anything(args);
        }
        if from_input && options.has("--version -V -v --help -h") {
            return;
        }
        if from_input {
            // It is judged by `code`, as if that were given inline.
            self.shown = [name, inline.split(' ').next().unwrap_or_default(), ""].map(Word::plain).into();
        }
        self.anything(later);
        let again = Options::read(later, inline);
        let code = code.into_iter().chain(again.values(inline)).chain(input.iter().filter(|_| from_input));
        let code = code.map(Word::spelled).collect::<Vec<_>>().join("\n");
        // Its string literals may be paths.
        let strings = code.split(['"', '\'', '`']).filter(|text| !text.contains(char::is_whitespace) && text.len() > 1);
        let paths = strings.filter(|text| text.starts_with(['/', '~', '.']) || text.contains('/')).map(Word::plain);
        self.add(&paths.collect::<Vec<_>>(), Write);
        // With no code of its own it runs whatever the pipe brings.
        self.code = Some(if code.is_empty() { "${_}".to_owned() } else { code });
    }
}
