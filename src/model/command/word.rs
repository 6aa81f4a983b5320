//! One word of a command: unquoted, with a mark wherever the shell will put something that cannot be known.
//!
//! brush-parser's own word parser takes exponential time over unbalanced brackets, and miscounts them in the
//! here-document of a `$(cat <<EOF …)`. This one is linear, and leaves it to the grammar to say where a `$(` ends.

use std::borrow::Cow;

use smol_str::SmolStr;

use super::limits::{Budget, NO_PARSE, TOO_COMPLEX, parse_program};
use super::{Simple, syntax};
use crate::model::Cause;

// A command cannot hold control characters, which leaves them free as marks.
/// A quoted expansion: any text.
const TEXT: char = '\u{1}';
/// An unquoted expansion: any text, in any number of words.
const WORDS: char = '\u{2}';
/// `*`, `?` or `[…]`: part of the names of some files.
const STAR: char = '\u{3}';
const QUESTION: char = '\u{4}';
const MARKS: [char; 4] = [TEXT, WORDS, STAR, QUESTION];
/// Unquoted `{`, `,` and `}`, until braces are expanded.
const OPEN: char = '\u{5}';
const COMMA: char = '\u{6}';
const CLOSE: char = '\u{7}';
const MAX_BRACE_WORDS: usize = 64;

/// A word after quote removal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Word(SmolStr);

impl Word {
    /// A word that may be anything, or several words.
    pub(super) const UNKNOWN: Word = Word(SmolStr::new_static("\u{2}"));

    pub(crate) fn plain(text: &str) -> Word {
        Word(text.into())
    }

    /// Its text, if all of it is known.
    pub(crate) fn literal(&self) -> Option<&str> {
        (!self.0.contains(MARKS)).then_some(&self.0)
    }

    /// The known stretches of text. Something unknown stands between each two.
    pub(crate) fn pieces(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split(MARKS)
    }

    /// The text that it surely begins with.
    pub(crate) fn prefix(&self) -> &str {
        self.pieces().next().unwrap_or_default()
    }

    /// Whether a variable or a substitution stands in it.
    pub(crate) fn has_expansion(&self) -> bool {
        self.0.contains([TEXT, WORDS])
    }

    /// Whether it may turn into any further words.
    pub(crate) fn splits(&self) -> bool {
        self.0.contains(WORDS)
    }

    /// Its text, with `${_}` for an expansion and `*` or `?` for a wildcard.
    pub(crate) fn spelled(&self) -> Cow<'_, str> {
        match self.literal() {
            Some(text) => text.into(),
            None => self.0.replace([TEXT, WORDS], "${_}").replace(STAR, "*").replace(QUESTION, "?").into(),
        }
    }

    /// The last segment, if it is a path.
    pub(crate) fn file_name(&self) -> Word {
        if self.splits() { self.clone() } else { Word::plain(self.0.rsplit(['/', '\\']).next().unwrap_or_default()) }
    }

    /// The same word with `change` made to each known stretch.
    pub(crate) fn map(&self, change: impl Fn(&str) -> Cow<'_, str>) -> Word {
        let marks = self.0.matches(MARKS).chain([""]);
        Word(self.pieces().zip(marks).map(|(piece, mark)| [&change(piece), mark].concat()).collect())
    }

    /// The same word with anything at all in place of `placeholder`.
    pub(super) fn substituting(&self, placeholder: &str) -> Word {
        Word(self.0.replace(placeholder, "\u{1}").into())
    }

    /// A shell spelling, if all of it is known.
    pub(super) fn quoted(&self) -> Option<String> {
        let text = self.literal()?;
        let plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./:@%+,".contains(c));
        Some(if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) })
    }

    /// What in it may name a file: itself, the value of `name=value` or `-fvalue`, and what follows `@` or `host:`.
    pub(super) fn operands(&self) -> Vec<Word> {
        let text = self.0.as_str();
        let value = text.split_once('=').map(|(_, value)| value);
        let attached =
            text.strip_prefix('-').and_then(|rest| rest.get(1..)).filter(|rest| rest.starts_with(['/', '~', '.']));
        let marked = value.unwrap_or(text).strip_prefix(['@', '<']);
        let remote = text
            .split_once(':')
            .map(|(_, path)| path)
            .filter(|path| !path.starts_with("//") || text.starts_with("file:"));
        let whole = (!text.starts_with('-') || self.has_expansion()).then_some(text);
        let found = [whole, value, attached, marked, remote].into_iter().flatten();
        found.filter(|text| !text.is_empty() && !text.contains('\n')).map(Word::plain).collect()
    }
}

/// Where a word stands, which decides how it is expanded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Among a command's words.
    Argument,
    /// Where it stays one word: an assignment, a `case`, a `[[ ]]`.
    Single,
    /// The body of a here-document that expands.
    Document,
}

/// Reads `source` as the shell would, and adds to `parts` the commands that its substitutions run.
pub(super) fn read(
    source: &str,
    place: Place,
    parts: &mut Vec<Simple>,
    budget: &mut Budget,
) -> Result<Vec<Word>, Cause> {
    let mut reader = Reader { rest: source, word: String::new(), parts, budget };
    reader.read(place)?;
    let mut words = Vec::new();
    let mut steps = 4 * MAX_BRACE_WORDS;
    if expand_braces(reader.word, &mut words, &mut steps).is_none() {
        return Ok(vec![Word::UNKNOWN]);
    }
    budget.spend(words.iter().skip(1).map(|word| word.0.len()).sum())?;
    Ok(words)
}

struct Reader<'a> {
    rest: &'a str,
    word: String,
    parts: &'a mut Vec<Simple>,
    budget: &'a mut Budget,
}

impl<'a> Reader<'a> {
    fn read(&mut self, place: Place) -> Result<(), Cause> {
        let mut quoted = place == Place::Document;
        let last_bracket = self.rest.rfind(']').map(|at| self.rest.len() - at);
        while let Some(c) = self.next() {
            let expands = !quoted && place == Place::Argument;
            let mark = if expands { WORDS } else { TEXT };
            match c {
                '\\' => match self.next() {
                    Some('\n') => {}
                    Some(c) if !quoted || "$`\\".contains(c) || (c == '"' && place != Place::Document) => {
                        self.word.push(c)
                    }
                    next => self.word.extend(['\\'].into_iter().chain(next)),
                },
                '"' if place != Place::Document => quoted = !quoted,
                '\'' if !quoted => {
                    let (text, rest) = self.rest.split_once('\'').ok_or(NO_PARSE)?;
                    self.word.push_str(text);
                    self.rest = rest;
                }
                '`' => {
                    let script = self.until('`')?.replace("\\\\", "\0").replace("\\`", "`").replace("\\$", "$");
                    let script = if quoted { script.replace("\\\"", "\"") } else { script };
                    self.substitute(&script.replace('\0', "\\"), mark)?;
                }
                '$' => self.dollar(quoted, mark)?,
                '*' if expands => self.word.push(STAR),
                '?' if expands => self.word.push(QUESTION),
                '[' if expands && last_bracket.is_some_and(|from_end| from_end < self.rest.len()) => {
                    // Only a plain set is skipped: anything else in it must still be read.
                    let set = self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || "!^-._".contains(c));
                    self.rest = set.strip_prefix(']').unwrap_or(self.rest);
                    self.word.push(if set.starts_with(']') { QUESTION } else { TEXT });
                }
                '{' if expands => self.word.push(OPEN),
                ',' if expands => self.word.push(COMMA),
                '}' if expands => self.word.push(CLOSE),
                _ => self.word.push(c),
            }
        }
        if quoted && place != Place::Document { Err(NO_PARSE) } else { Ok(()) }
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// The text up to an unescaped `end`, which is passed over.
    fn until(&mut self, end: char) -> Result<&'a str, Cause> {
        let mut escaped = false;
        let is_end = |c: char| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = c == '\\';
                c == end
            }
        };
        let (text, rest) = self.rest.split_once(is_end).ok_or(NO_PARSE)?;
        self.rest = rest;
        Ok(text)
    }

    fn dollar(&mut self, quoted: bool, mark: char) -> Result<(), Cause> {
        while let Some(joined) = self.rest.strip_prefix("\\\n") {
            self.rest = joined;
        }
        let after_name = self.rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if let Some(name) = self.rest.strip_suffix(after_name).filter(|name| !name.is_empty()) {
            self.rest = after_name;
            self.variable(name, mark);
            return Ok(());
        }
        let before = self.rest;
        match self.next() {
            Some('\'') if !quoted => {
                let text = self.until('\'')?;
                self.word.push_str(&unescape(text).unwrap_or_else(|| TEXT.into()));
            }
            Some('"') if !quoted => self.rest = before,
            Some('(') if self.is_arithmetic() => self.enclosed('(', ')', mark)?,
            Some('(') => self.command_substitution(mark)?,
            Some('{') => self.enclosed('{', '}', mark)?,
            Some('[') => self.enclosed('[', ']', mark)?,
            Some('@') => self.word.push(WORDS),
            Some('?' | '#' | '$' | '!') => self.word.push(QUESTION),
            Some('*' | '-') => self.word.push(mark),
            _ => {
                self.rest = before;
                self.word.push('$');
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str, mark: char) {
        let whole_segment = self.rest.trim_start_matches('"').chars().next().is_none_or(|c| c == '/');
        self.word.push(if name == "HOME" && self.word.is_empty() && whole_segment { '~' } else { mark });
    }

    /// After `$(`: whether the next bracket closes right before this one does, as in `$((1 + 2))` but not `$((a); b)`.
    fn is_arithmetic(&self) -> bool {
        let inner = self.rest.strip_prefix('(').and_then(|inner| split_at_closer(inner, '(', ')'));
        inner.is_some_and(|(_, after)| after.starts_with(')'))
    }

    /// `${…}`, `$((…))` or `$[…]`.
    fn enclosed(&mut self, open: char, close: char, mark: char) -> Result<(), Cause> {
        let (inner, rest) = split_at_closer(self.rest, open, close).ok_or(NO_PARSE)?;
        self.rest = rest;
        self.budget.spend(inner.len())?;
        if open != '{' {
            self.word.push(QUESTION);
            return syntax::arithmetic(inner, self.parts, self.budget);
        }
        let operation = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '#');
        self.variable(inner, if inner.contains('@') { WORDS } else { mark });
        let only_reads = operation.is_empty()
            || ["[@]", "[*]"].contains(&operation)
            || operation.starts_with(['%', '/', '^', ','])
            || operation.trim_start_matches(':').starts_with(['-', '+', '?']);
        if !only_reads {
            // It may assign, or evaluate a variable's text as code.
            let evaluates = operation.starts_with('!') || operation.contains("@P");
            self.parts.push(if evaluates { Simple::unknown(inner) } else { Simple::effect(inner) });
        }
        // Quotes may hide the true closer, and with it a substitution.
        if inner.matches('\'').count() % 2 + inner.matches('"').count() % 2 > 0 || inner.ends_with('\\') {
            return Err(NO_PARSE);
        }
        self.budget.nested(|budget| read(inner, Place::Document, self.parts, budget)).map(drop)
    }

    /// It ends at the first `)` that closes a subshell, which quotes, comments and here-documents do not.
    fn command_substitution(&mut self, mark: char) -> Result<(), Cause> {
        for (at, _) in self.rest.match_indices(')') {
            let (script, rest) = self.rest.split_at(at);
            match parse_program(&format!("( :\n{script})"), self.budget) {
                Err(TOO_COMPLEX) => return Err(TOO_COMPLEX),
                Ok(program) if syntax::is_one_subshell(&program, script.chars().count() + 5) => {
                    self.rest = rest.get(1..).unwrap_or_default();
                    return self.substitute(script, mark);
                }
                _ => {}
            }
        }
        Err(NO_PARSE)
    }

    fn substitute(&mut self, script: &str, mark: char) -> Result<(), Cause> {
        self.parts.extend(self.budget.nested(|budget| syntax::simple_commands(script, budget))?);
        self.word.push(mark);
        Ok(())
    }
}

fn split_at_closer(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let mut depth = 1;
    text.split_once(|c| {
        depth += i64::from(c == open) - i64::from(c == close);
        depth == 0
    })
}

/// The text of `$'…'`, unless it has a rare escape or makes a control character.
fn unescape(source: &str) -> Option<String> {
    let mut text = String::new();
    let mut rest = source;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (radix, digits, most) = match escape.strip_prefix('x') {
            Some(digits) => (16, digits, 2),
            None => (8, escape, 3),
        };
        let (digits, after) = digits.split_at(digits.chars().take(most).take_while(|c| c.is_digit(radix)).count());
        rest = if digits.is_empty() { escape.get(1..)? } else { after };
        text.push(match (u8::from_str_radix(digits, radix), escape.chars().next()?) {
            (Ok(byte @ b' '..=b'~'), _) => byte.into(),
            (_, 'n') => '\n',
            (_, 't') => '\t',
            (_, c @ ('\\' | '\'' | '"')) => c,
            _ => return None,
        });
    }
    Some(text + rest)
}

/// Adds the words that `a{b,c}` stands for; `None` if they are too many.
fn expand_braces(word: String, words: &mut Vec<Word>, steps: &mut usize) -> Option<()> {
    let restore = |text: &str| text.replace(OPEN, "{").replace(COMMA, ",").replace(CLOSE, "}");
    let innermost = word.rsplit_once(OPEN);
    let Some((before, rest)) = innermost else {
        words.push(Word(if word.contains([COMMA, CLOSE]) { restore(&word).into() } else { word.into() }));
        return (words.len() <= MAX_BRACE_WORDS).then_some(());
    };
    *steps = steps.checked_sub(1)?;
    match rest.split_once(CLOSE) {
        Some((choices, after)) if choices.contains(COMMA) => {
            choices.split(COMMA).try_for_each(|choice| expand_braces([before, choice, after].concat(), words, steps))
        }
        Some((range, after)) if range.contains("..") => {
            expand_braces(format!("{before}{QUESTION}{after}"), words, steps)
        }
        Some((inner, after)) => expand_braces(format!("{before}{{{inner}}}{after}"), words, steps),
        None => expand_braces(format!("{before}{{{rest}"), words, steps),
    }
}
