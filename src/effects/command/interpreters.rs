//! Shells and other interpreters: the code that they are given, and the files that it names.

use super::line;
use super::programs::Usage;
use crate::effects::Access::Write;
use crate::shell::Word;
use crate::shell::{Options, among};

impl Usage {
    pub(super) fn shell(&mut self, args: &[Word], input: &[Word]) {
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

    pub(super) fn interpret(&mut self, name: &str, args: &[Word], input: &[Word]) {
        let inline = match name {
            "python" => "-c",
            "php" => "-r -R -B -E",
            "node" | "tsx" | "ts-node" => "-e -p --eval --print",
            _ => "-e -E",
        };
        // What follows a script or a module is that script's own.
        let valued = match name {
            "python" => "-W -X",
            "php" => "-d -c",
            "perl" => "-I -M -m",
            _ => "-r -I -C --require --import --loader --input-type --conditions",
        };
        let follows_option =
            |at: usize| at.checked_sub(1).and_then(|at| args.get(at)).is_some_and(|arg| among(valued, arg.prefix()));
        let start = args.iter().enumerate().position(|(at, arg)| !arg.prefix().starts_with('-') && !follows_option(at));
        let start = start.map_or(args.len(), |at| at + 1);
        let (own, later) = args.split_at(start);
        let options = Options::read(own, &format!("{inline} {valued} -m"));
        if let Some(module) = options.values("-m").next().filter(|_| name == "python") {
            self.shown = [&[Word::plain(name), Word::plain("-m"), module.clone()], later].concat();
            return self.anything(later);
        }
        let mut code: Vec<&Word> = options.values(inline).collect();
        if !code.is_empty() {
            // The word after `-pe` is the code, and that after `-e1` a file. Perl's `-M` takes code too.
            self.anything(&options.positional);
            code.extend(options.positional.iter().chain(options.values("-M")));
        }
        let from_input =
            code.is_empty() && (options.positional.first().is_none_or(|script| script.literal() == Some("-")));
        if code.is_empty() && (!from_input || options.has("--test")) {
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
