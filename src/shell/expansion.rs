//! Reading one word: its quotes, escapes and expansions.

use super::Cause;
use super::limits::{Budget, NO_PARSE};
use super::word::{CLOSE, COMMA, NUMBER, OPEN, QUESTION, STAR, TEXT, WORDS, is_name_char};
use super::{Simple, Word, grammar};

/// Reads text as the shell would, and adds to `parts` the commands that its substitutions run.
pub(super) struct WordParser<'a, 'b> {
    rest: &'a str,
    word: String,
    parts: &'b mut Vec<Simple>,
    budget: &'b mut Budget,
}

impl<'a, 'b> WordParser<'a, 'b> {
    /// The word that begins `text`, and what follows it.
    pub(super) fn word(
        text: &'a str,
        parts: &'b mut Vec<Simple>,
        budget: &'b mut Budget,
    ) -> Result<(Word, &'a str), Cause> {
        let mut parser = WordParser { rest: text, word: String::new(), parts, budget };
        let mut open_set = None;
        while !parser.rest.starts_with([' ', '\t', '\n', '&', '|', ';', '(', ')', '<', '>']) {
            let Some(c) = parser.next() else { break };
            let end = parser.word.len();
            match c {
                // A final backslash is a continuation that lost its line break.
                '\\' => parser.word.extend(next_char(&mut parser.rest).filter(|c| *c != '\n')),
                '\'' => {
                    let (text, rest) = parser.rest.split_once('\'').ok_or(NO_PARSE)?;
                    parser.word.push_str(text);
                    parser.rest = rest;
                }
                '"' => parser.quoted(Some('"'))?,
                '`' => parser.backquoted(WORDS)?,
                '$' => parser.dollar(WORDS)?,
                '[' => {
                    open_set.get_or_insert(end);
                    parser.word.push(c);
                }
                ']' => match open_set.take() {
                    Some(start) => {
                        let splits = parser.word.split_off(start).contains([WORDS, OPEN, CLOSE, '/']);
                        parser.word.push(if splits { WORDS } else { QUESTION });
                    }
                    None => parser.word.push(c),
                },
                '*' => parser.word.push(STAR),
                '?' => parser.word.push(QUESTION),
                '{' => parser.word.push(OPEN),
                ',' => parser.word.push(COMMA),
                '}' => parser.word.push(CLOSE),
                _ => parser.word.push(c),
            }
        }
        Ok((Word::plain(&parser.word), parser.rest))
    }

    /// The body of a here-document that expands.
    pub(super) fn document(text: &'a str, parts: &'b mut Vec<Simple>, budget: &'b mut Budget) -> Result<Word, Cause> {
        let mut parser = WordParser { rest: text, word: String::new(), parts, budget };
        parser.quoted(None)?;
        Ok(Word::plain(&parser.word))
    }

    fn next(&mut self) -> Option<char> {
        next_char(&mut self.rest)
    }

    /// Text as between double quotes, up to `end`.
    fn quoted(&mut self, end: Option<char>) -> Result<(), Cause> {
        loop {
            match self.next() {
                found if found == end => return Ok(()),
                None => return Err(NO_PARSE),
                Some('\\') => match self.next() {
                    Some('\n') => {}
                    Some(c) if "$`\\".contains(c) || Some(c) == end => self.word.push(c),
                    next => self.word.extend(['\\'].into_iter().chain(next)),
                },
                Some('`') => self.backquoted(TEXT)?,
                Some('$') => self.dollar(TEXT)?,
                Some(c) => self.word.push(c),
            }
        }
    }

    /// The text up to an unescaped `end`, which is passed over.
    fn until(&mut self, end: char) -> Result<&'a str, Cause> {
        let mut escaped = false;
        let is_end = |c: char| {
            let plain = !escaped;
            escaped = plain && c == '\\';
            plain && c == end
        };
        let (text, rest) = self.rest.split_once(is_end).ok_or(NO_PARSE)?;
        self.rest = rest;
        Ok(text)
    }

    fn backquoted(&mut self, mark: char) -> Result<(), Cause> {
        let source = self.until('`')?;
        // Whether `\"` loses its backslash depends on the shell and on what encloses it.
        if source.contains("\\\"") {
            Simple::push_unknown(self.parts);
        }
        let unescape = |piece: &str| piece.replace("\\`", "`").replace("\\$", "$").replace("\\\n", "");
        let script = source.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\");
        grammar::append(self.parts, self.budget.nested(|budget| grammar::simple_commands(&script, budget))?);
        self.word.push(mark);
        Ok(())
    }

    /// After a `$`. `mark` is [`WORDS`] outside quotes and [`TEXT`] inside.
    fn dollar(&mut self, mark: char) -> Result<(), Cause> {
        self.rest = self.rest.trim_start_matches("\\\n");
        let (name, rest) = self.rest.split_at(self.rest.find(|c| !is_name_char(c)).unwrap_or(self.rest.len()));
        if !name.is_empty() {
            self.rest = rest;
            self.variable(name, mark);
            return Ok(());
        }
        let before = self.rest;
        match self.next() {
            Some('\'') if mark == WORDS => {
                let text = self.until('\'')?;
                // Bash reads `\'` as an escape, but a POSIX shell ends the string there, so what follows is ambiguous.
                if text.contains("\\'") {
                    Simple::push_unknown(self.parts);
                }
                self.word.push_str(&unescape(text).unwrap_or_else(|| TEXT.into()));
            }
            Some('"') if mark == WORDS => self.rest = before,
            Some('(') => self.parenthesised(mark)?,
            Some('{') => self.braced(mark)?,
            Some('[') => {
                // Arithmetic to Bash, and plain text to other shells.
                Simple::push_unknown(self.parts);
                self.word.push(NUMBER);
            }
            Some('@') => self.word.push(WORDS),
            Some('?' | '#' | '$' | '!') => self.word.push(NUMBER),
            Some('*' | '-') => self.word.push(mark),
            _ => {
                self.rest = before;
                self.word.push('$');
            }
        }
        // Inside quotes, Bash reads the second `$` of `$$(` as the start of a substitution in some places.
        if before.starts_with("$(") || before.starts_with("${") || before.starts_with("$'") {
            Simple::push_unknown(self.parts);
        }
        Ok(())
    }

    fn variable(&mut self, name: &str, mark: char) {
        let after = self.rest.strip_prefix('"').unwrap_or(self.rest);
        let whole_segment = after.chars().next().is_none_or(|c| c.is_whitespace() || "/;&|)".contains(c));
        self.word.push(if name == "HOME" && self.word.is_empty() && whole_segment { '~' } else { mark });
    }

    fn parenthesised(&mut self, mark: char) -> Result<(), Cause> {
        if let Some((inner, rest)) = split_arithmetic(self.rest, self.budget)? {
            self.rest = rest;
            self.word.push(NUMBER);
            return arithmetic(inner, self.parts, self.budget);
        }
        // Bash finds the end of a `$((` that is no arithmetic by counting brackets.
        if self.rest.starts_with(['(', '\\']) && self.rest.trim_start_matches("\\\n").starts_with('(') {
            Simple::push_unknown(self.parts);
        }
        let (parts, rest) = self.budget.nested(|budget| grammar::substitution(self.rest, budget))?;
        match parts
            .first()
            .filter(|_| mark == TEXT && self.rest.trim_start().starts_with("cat <<"))
            .and_then(Simple::quoted_document)
        {
            // Agents pass long messages as `"$(cat <<'END' … END)"`, so treat that as its literal text.
            Some(text) if parts.len() == 1 => self.word.push_str(text.trim_end_matches('\n')),
            _ => self.word.push(mark),
        }
        grammar::append(self.parts, parts);
        self.rest = rest;
        Ok(())
    }

    /// After `${`.
    fn braced(&mut self, mark: char) -> Result<(), Cause> {
        let start = self.rest;
        self.rest = self.budget.nested(|budget| {
            let mut inner = WordParser { rest: start, word: String::new(), parts: self.parts, budget };
            inner.skip_to_brace().map(|()| inner.rest)
        })?;
        let inner = start.get(..start.len() - self.rest.len() - 1).unwrap_or_default();
        self.variable(inner, if inner.contains('@') { WORDS } else { mark });
        let operation = inner.trim_start_matches('#').trim_start_matches(is_name_char);
        let only_reads = ["", "[@]", "[*]", "@", "*", "?"].contains(&operation)
            || operation.starts_with(['%', '#', '/', '^', ','])
            || operation.trim_start_matches(':').starts_with(['-', '+', '?'])
            || !operation.contains(|c: char| !c.is_ascii_digit() && !":[]".contains(c));
        // `${!x}` and `${x@P}` evaluate a variable's text, and `${ x; }` and zsh's `${(e)x}` run it.
        if operation.starts_with(['!', ' ', '\t', '\n', '|', '(']) || operation.contains("@P") {
            Simple::push_unknown(self.parts);
        } else if !only_reads {
            self.parts.push(Simple::state_change(&format!("${{{inner}}}")));
        }
        Ok(())
    }

    fn skip_to_brace(&mut self) -> Result<(), Cause> {
        loop {
            match self.next().ok_or(NO_PARSE)? {
                '}' => return Ok(()),
                '\\' => drop(self.next()),
                '"' => self.quoted(Some('"'))?,
                '`' => self.backquoted(TEXT)?,
                '$' => self.dollar(TEXT)?,
                // Whether single quotes quote here depends on the shell, the operator and what encloses it.
                '\'' => {
                    let (text, rest) = self.rest.split_once('\'').ok_or(NO_PARSE)?;
                    if text.contains(['$', '`', '}', '"']) || text.ends_with('\\') {
                        Simple::push_unknown(self.parts);
                    }
                    self.rest = rest;
                }
                '<' | '>' if self.rest.starts_with(['(', '\\']) => Simple::push_unknown(self.parts),
                _ => {}
            }
        }
    }
}

fn next_char(text: &mut &str) -> Option<char> {
    let mut chars = text.chars();
    let next = chars.next();
    *text = chars.as_str();
    next
}

/// After one `(`: the expression and what follows, if a second `(` closes together with it, unlike in `((a); b)`.
pub(super) fn split_arithmetic<'a>(text: &'a str, budget: &mut Budget) -> Result<Option<(&'a str, &'a str)>, Cause> {
    let Some(text) = text.strip_prefix('(') else { return Ok(None) };
    let mut depth = 1;
    let closed = text.split_once(|c| {
        depth += i64::from(c == '(') - i64::from(c == ')');
        depth == 0
    });
    budget.spend(closed.map_or(text.len(), |(inner, _)| inner.len()))?;
    Ok(closed.and_then(|(inner, rest)| Some((inner, rest.strip_prefix(')')?))))
}

/// Adds what `((source))` may do. Pure numbers do nothing; a variable can be assigned, or its text run as code.
pub(super) fn arithmetic(source: &str, parts: &mut Vec<Simple>, budget: &mut Budget) -> Result<(), Cause> {
    if source.contains(|c: char| c.is_alphabetic() || "_$`".contains(c)) {
        parts.push(Simple::state_change(&format!("(({source}))")));
    }
    // Escapes, comments, `case` or odd quotes may hide the real `))`, or make this a subshell: treat it as unknown.
    let unpaired = |quote: char| source.matches(quote).count() % 2 == 1;
    if source.contains(['\\', '\n'])
        || source.contains(" #")
        || source.contains("case ")
        || unpaired('"')
        || unpaired('\'')
    {
        Simple::push_unknown(parts);
    }
    budget.nested(|budget| WordParser::document(source, parts, budget)).map(drop)
}

/// The text of `$'…'`, unless it has a rare escape or makes a control character.
fn unescape(source: &str) -> Option<String> {
    let mut text = String::new();
    let mut rest = source;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (radix, digits, max_digits) = match escape.strip_prefix('x') {
            Some(digits) => (16, digits, 2),
            None => (8, escape, 3),
        };
        let (digits, after) =
            digits.split_at(digits.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count());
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
