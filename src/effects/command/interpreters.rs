//! Shells and other interpreters: the code that they are given, and the files that it names.

use super::line;
use super::usage::{Inner, Input, Usage};
use crate::effects::Access::{Use, Write};
use crate::effects::losses::Loss;
use crate::effects::names::is_destructive_query;
use crate::shell::{Effect, Options, Table, Word, among};

/// Inline code that changes a file has one of these in it.
const WRITING: [&str; 15] =
    ["write", "'w", "\"w", "'a", "\"a", "'x", "\"x", "+'", "+\"", "dump", "save", "copy", "append", "put", "connect"];
const REPLACING: [&str; 6] = ["'w'", "\"w\"", "'wb'", "\"wb\"", "writefile", "write_text"];
/// Signs that code executes a query. Code that merely contains destructive SQL may just be editing a migration.
const RUNNING_QUERIES: [&str; 10] =
    ["exec", "query", ".run(", "raw", "drop(", "drop_", "dropdatabase", "flush", "delete(", "many("];

impl Usage {
    pub(super) fn shell(&mut self, args: &[Word], input: &[Word]) {
        let options = Options::read(args, "-o");
        let script = match (options.positional.as_slice(), input) {
            ([script], _) if options.has("-c") => Some(script),
            ([], [script]) => Some(script),
            _ if options.has("--version") => return,
            ([_], []) if options.has("-n") => return self.add(&options.positional, Use),
            ([file, ..], _) if !options.has("-c -s -i --rcfile --init-file") && !file.prefix().starts_with("/dev/") => {
                // Treat `sh file args` as `./file args`.
                let folder = if file.prefix().starts_with(['/', '.', '~']) { "" } else { "./" };
                let given = args.iter().skip_while(|arg| *arg != file).cloned().collect::<Vec<_>>();
                self.inner = Inner::Script(format!("{folder}{}", line(&given)));
                return;
            }
            _ => None,
        };
        self.inner = Inner::Script(script.and_then(Word::literal).unwrap_or("${_}").to_owned());
    }

    pub(super) fn interpret(&mut self, name: &str, args: &[Word], input: &[Word]) {
        let inline = match name {
            "python" => "-c",
            "php" => "-r -R -B -E",
            "node" | "tsx" | "ts-node" | "bun" => "-e -p --eval --print",
            _ => "-e -E",
        };
        // Options that take a value, needed to find the script or module. Later arguments are not the interpreter's.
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
            let words = [std::slice::from_ref(module), later].concat();
            return match module.literal() {
                Some(module) if Table::built_in().knows(module) => {
                    (self.effect, self.inner) = (Effect::Builds, Inner::Command(words));
                }
                Some(module) => {
                    // The module may be the project's or an installed package's, so judge it as both.
                    self.own_program(module, later);
                    self.unfamiliar_forms("", later, Input { documents: input, unseen: false });
                }
                None => self.effect = Effect::Unreadable,
            };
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
            self.guess(own, Use);
            return match options.positional.first() {
                Some(script) if among("tsx", name) && script.literal() == Some("watch") => self.guess(later, Use),
                Some(script) => self.script_file(script, later),
                None => self.guess(later, Use),
            };
        }
        if from_input && options.has("--version -V -v --help -h") {
            self.effect = Effect::Inspects;
            return;
        }
        if from_input {
            // Show code from standard input as if it were inline (`python -c`), so that the same rules apply.
            self.shown = [name, inline.split(' ').next().unwrap_or_default(), ""].map(Word::plain).into();
        }
        self.anything(later);
        let again = Options::read(later, inline);
        let code = code.into_iter().chain(again.values(inline)).chain(input.iter().filter(|_| from_input));
        let code = code.map(Word::spelled).collect::<Vec<_>>().join("\n");
        // Its string literals may be paths.
        let strings = code.split(['"', '\'', '`']).filter(|text| !text.contains(char::is_whitespace) && text.len() > 1);
        let paths = strings.filter(|text| text.starts_with(['/', '~', '.']) || text.contains('/')).map(Word::plain);
        // If the code shows no sign of writing, assume that it only reads those paths.
        let lower = code.to_lowercase();
        let writes = name == "perl" || WRITING.iter().any(|mark| lower.contains(mark));
        let first = self.operands.len();
        self.guess(&paths.collect::<Vec<_>>(), if writes { Write } else { Use });
        // Code that writes and never reads does not edit a file, but replaces it.
        if REPLACING.iter().any(|mark| lower.contains(mark)) && !lower.contains("read") && !lower.contains("load") {
            self.operands.iter_mut().skip(first).for_each(|operand| operand.loss = Some(Loss::Overwritten));
        }
        self.statements = match name {
            "python" => Some(without_strings(&code)),
            // In JavaScript a backquote only quotes, so replace it lest it be taken for a command substitution.
            "node" | "tsx" | "ts-node" | "bun" => Some(code.replace('`', "'")),
            _ => None,
        }
        .filter(|_| !code.is_empty());
        if is_destructive_query(&code) && RUNNING_QUERIES.iter().any(|mark| lower.contains(mark)) {
            self.effect = Effect::Destroys;
        }
        // With no code of its own it runs whatever the pipe brings.
        self.code = Some(if code.is_empty() { "${_}".to_owned() } else { code });
    }
}

/// Python code with its plain strings emptied: an edit's old and new text may say anything. A URL, an f-string and a
/// string with an expansion in it stay, and so does everything after a quote that is not closed.
fn without_strings(code: &str) -> String {
    let (mut kept, mut rest) = (String::new(), code);
    while let Some((before, from)) = rest.find(['\'', '"', '#']).map(|at| rest.split_at(at)) {
        let opening = ["'''", "\"\"\"", "'", "\"", "#"].into_iter().find(|mark| from.starts_with(mark)).unwrap_or("#");
        let (closing, inner) =
            (if opening == "#" { "\n" } else { opening }, from.get(opening.len()..).unwrap_or_default());
        let is_escaped = |at: usize| {
            opening != "#" && inner.bytes().take(at).rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
        };
        let mut ends =
            inner.char_indices().filter(|(at, _)| inner.get(*at..).is_some_and(|rest| rest.starts_with(closing)));
        let Some((text, after)) = ends.find(|(at, _)| !is_escaped(*at)).map(|(at, _)| inner.split_at(at)) else {
            break;
        };
        let is_formatted = opening != "#" && before.trim_end_matches(['r', 'R']).ends_with(['f', 'F', 't']);
        let is_url = text.contains("://") && !text.contains(char::is_whitespace);
        kept.extend([
            before,
            opening,
            if is_formatted || is_url || text.contains("${_}") { text } else { "" },
            closing,
        ]);
        rest = after.get(closing.len()..).unwrap_or_default();
    }
    kept + rest
}
