//! Cuts a script into the tokens that brush-parser's grammar reads.
//!
//! The library's own tokenizer loses a substitution that follows a here-document's tag, and its word parser takes
//! exponential time over unbalanced brackets. So words are read here, once, and the grammar sees a placeholder for each.
//! Wherever Bash and a plain POSIX shell may cut the text differently, the script gets a part that may be anything.

use std::ops::Range;
use std::sync::Arc;

use brush_parser::{SourcePosition, SourceSpan, Token, ast};
use foldhash::HashMap;

use super::Cause;
use super::expansion::{self, WordParser};
use super::limits::{Budget, MAX_CASE_NESTING, MAX_NESTING, NO_PARSE, TOO_COMPLEX};
use super::word::is_name_char;
use super::{Flow, Simple, Word};
use crate::model::text::is_digits;

const MAX_TAG: usize = 64;
/// The words that a command may follow.
const COMMAND_PREFIXES: [&str; 12] =
    ["{", "!", "if", "then", "elif", "else", "while", "until", "do", "time", "-p", "coproc"];
/// Longest first.
const OPERATORS: [&str; 24] = [
    "<<<", "<<-", "&>>", ";;&", "&&", "||", ";;", ";&", "|&", "&>", "<<", ">>", "<&", ">&", "<>", ">|", "&", "|", ";",
    "(", ")", "<", ">", "\n",
];

/// A tokenized script.
#[derive(Default)]
pub(super) struct Tokens<'a> {
    pub(super) tokens: Vec<Token>,
    /// For each token, its source text and its unquoted word.
    words: Vec<(&'a str, Word)>,
    /// What its substitutions run. They are gathered here, so that no rule of the grammar can lose one.
    pub(super) parts: Vec<Simple>,
    /// Which of `parts` belong to a word, by the index of its token.
    owners: HashMap<usize, Range<usize>>,
}

impl<'a> Tokens<'a> {
    /// The word that `placeholder` stands for, as written and unquoted.
    pub(super) fn word(&self, placeholder: &ast::Word) -> (&'a str, Word) {
        placeholder.loc.as_ref().and_then(|span| self.words.get(span.start.index / 2)).cloned().unwrap_or_default()
    }

    /// Which of `parts` are run by the substitutions in the word that `placeholder` stands for.
    pub(super) fn substituted(&self, placeholder: &ast::Word) -> Option<Range<usize>> {
        self.owners.get(&(placeholder.loc.as_ref()?.start.index / 2)).cloned()
    }

    /// The second token of `span`, as written.
    pub(super) fn after(&self, span: &SourceSpan) -> &'a str {
        self.words.get(span.start.index / 2 + 1).map_or("", |(source, _)| source)
    }
}

/// Reads `text` to its end or, if it is `nested`, to the `)` that ends the substitution. Gives what is left.
pub(super) fn tokenize<'a>(text: &'a str, nested: bool, budget: &mut Budget) -> Result<(Tokens<'a>, &'a str), Cause> {
    let mut lexer =
        Lexer { rest: text, nested, budget, found: Tokens::default(), pending: Vec::new(), open: Vec::new() };
    lexer.run()?;
    if lexer.pending.is_empty() { Ok((lexer.found, lexer.rest)) } else { Err(NO_PARSE) }
}

struct Lexer<'a, 'b> {
    rest: &'a str,
    nested: bool,
    budget: &'b mut Budget,
    found: Tokens<'a>,
    pending: Vec<HereDocument<'a>>,
    /// What closes each construct that is open, innermost last.
    open: Vec<&'static str>,
}

/// A here-document whose body begins after the next line break.
struct HereDocument<'a> {
    tag: &'a str,
    expands: bool,
    strips_tabs: bool,
    token: usize,
}

impl<'a> Lexer<'a, '_> {
    fn run(&mut self) -> Result<(), Cause> {
        let mut apart = true;
        loop {
            if let Some(rest) = self.rest.strip_prefix([' ', '\t']) {
                (self.rest, apart) = (rest, true);
            } else if let Some(rest) = self.rest.strip_prefix("\\\n") {
                self.unknown_if(!apart && matches!(self.previous(0), "(" | "<"));
                self.rest = rest;
            } else if self.rest.is_empty() {
                return if self.nested { Err(NO_PARSE) } else { Ok(()) };
            } else if self.rest.starts_with('#') {
                self.unknown_if((!apart && self.previous(0) != ";") || self.open.contains(&"]]"));
                self.rest = self.rest.trim_start_matches(|c| c != '\n');
            } else if let Some(operator) = OPERATORS.into_iter().find(|operator| self.rest.starts_with(operator)) {
                self.rest = self.rest.get(operator.len()..).unwrap_or_default();
                if operator == ")" && self.nested && self.open.is_empty() {
                    return Ok(());
                }
                self.operator(operator)?;
                apart = operator == "\n";
            } else {
                // Bash reads on from the `)` of `<(…)` or `a=(…)` as one word, by rules of its own.
                self.unknown_if(
                    !apart
                        && self.previous(0) == ")"
                        && self.open.last().is_none_or(|open| !matches!(*open, "esac" | "]]")),
                );
                self.word()?;
                apart = false;
            }
            if self.open.len() > MAX_NESTING
                || self.open.iter().filter(|open| **open == "esac").count() > MAX_CASE_NESTING
            {
                return Err(TOO_COMPLEX);
            }
        }
    }

    fn operator(&mut self, operator: &'static str) -> Result<(), Cause> {
        match operator {
            "(" if self.arithmetic()? => return Ok(()),
            "(" => {
                // Insert a line break, or the grammar would take `( (` for the start of arithmetic.
                if self.previous(0) == "(" && !self.open.contains(&"]]") {
                    self.push_operator("\n")?;
                }
                self.open.push(")");
            }
            ")" => drop(self.open.pop_if(|closer| *closer == ")")),
            _ => {}
        }
        self.push_operator(operator)?;
        match operator {
            "<<" | "<<-" => self.document_tag(operator == "<<-"),
            "\n" => std::mem::take(&mut self.pending).iter().try_for_each(|document| self.document_body(document)),
            _ => Ok(()),
        }
    }

    /// After a `(`: reads `((…))`, if that is what begins here.
    fn arithmetic(&mut self) -> Result<bool, Cause> {
        let Some((inner, rest)) = expansion::split_arithmetic(self.rest, self.budget)? else { return Ok(false) };
        self.rest = rest;
        expansion::arithmetic(inner, &mut self.found.parts, self.budget)?;
        let in_loop = self.previous(0) == "for";
        if !in_loop {
            // A POSIX shell reads `((ls))` as two subshells, so also record the contents as commands.
            let script = self.budget.nested(|budget| super::grammar::simple_commands(inner, budget));
            let script = script.unwrap_or_default().into_iter().filter(|part| part.writes.is_empty());
            self.found.parts.extend(script.map(|part| Simple { flow: Flow::default(), ..part }));
        }
        let shape: &[_] = if in_loop { &["(", "(", ";", ";", ")", ")"] } else { &["(", "(", ")", ")"] };
        shape.iter().try_for_each(|operator| self.push_operator(operator)).map(|()| true)
    }

    fn word(&mut self) -> Result<(), Cause> {
        let first = self.found.parts.len();
        let (word, rest) = WordParser::word(self.rest, &mut self.found.parts, self.budget)?;
        if self.found.parts.len() > first {
            self.found.owners.insert(self.found.words.len(), first..self.found.parts.len());
        }
        let source = self.rest.get(..self.rest.len() - rest.len()).unwrap_or_default();
        self.rest = rest;
        let joined = source.replace("\\\n", "");
        let after_name = joined.trim_start_matches(is_name_char);
        let has_name = after_name.len() < joined.len() && !joined.starts_with(|c: char| c.is_ascii_digit());
        let subscript = has_name && after_name.starts_with('[');
        let assigns = has_name
            && (after_name.starts_with('=') || after_name.starts_with("+=") || (subscript && after_name.contains('=')));
        let starts_command = self.starts_command();
        self.unknown_if(
            // Bash reads a subscript on across blanks, and runs a substitution inside one even if it was quoted.
            (subscript && (assigns || !after_name.contains(']')) && (starts_command || self.previous(0) == "_="))
                || word.hides_substitution()
                || (!self.pending.is_empty() && joined.contains('\n'))
                // To a POSIX shell, `a &>file b` is `a &` and then `b`.
                || (self.previous(1).starts_with("&>") && !is_digits(&joined)),
        );
        let keyword = joined.len() <= 8
            && (joined.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-=~!".contains(&byte))
                || matches!(joined.as_str(), "{" | "}" | "[[" | "]]"));
        if keyword {
            self.nest(&joined, starts_command);
        }
        let descriptor = keyword && is_digits(&joined) && rest.starts_with(['<', '>']);
        let placeholder = if assigns {
            "_="
        } else if keyword {
            &joined
        } else {
            "_"
        };
        self.push(|span| Token::Word(placeholder.to_owned(), span), descriptor, (source, word))
    }

    /// Follows the nesting, erring on the deep side: a word closes a level only where it surely is a keyword.
    fn nest(&mut self, word: &str, starts_command: bool) {
        let closer = match word {
            "{" if starts_command => "}",
            "[[" if starts_command => "]]",
            "if" if starts_command => "fi",
            "case" if starts_command => "esac",
            "for" | "while" | "until" if starts_command => "done",
            _ => {
                let closes = word == "]]" || self.follows_command();
                self.open.pop_if(|closer| closes && *closer == word);
                return;
            }
        };
        self.open.push(closer);
    }

    fn starts_command(&self) -> bool {
        match self.found.tokens.last() {
            Some(Token::Operator(operator, _)) => !operator.contains(['<', '>']),
            Some(Token::Word(word, _)) => {
                COMMAND_PREFIXES.contains(&word.as_str()) || matches!(self.previous(1), "function" | "coproc")
            }
            None => true,
        }
    }

    fn follows_command(&self) -> bool {
        let mut before = self.found.tokens.iter().rev().take(8).map(Token::to_str);
        let last = before.find(|token| !matches!(*token, "}" | "fi" | "done" | "esac"));
        matches!(last, Some(";" | "\n" | "&" | ";;" | ";&" | ";;&" | ")"))
    }

    fn document_tag(&mut self, strips_tabs: bool) -> Result<(), Cause> {
        let start = self.rest.trim_start_matches([' ', '\t']);
        self.rest = WordParser::word(start, &mut Vec::new(), self.budget)?.1;
        let source = start.get(..start.len() - self.rest.len()).unwrap_or_default();
        let quoted = ['\'', '"'].into_iter().find_map(|quote| source.strip_prefix(quote)?.strip_suffix(quote));
        let quoted = quoted.or_else(|| source.strip_prefix('\\'));
        let tag = quoted.unwrap_or(source);
        if !(1..=MAX_TAG).contains(&tag.len()) || tag.contains(['\'', '"', '\\', '$', '`', '\n']) {
            return Err("a here-document's tag must be a plain word, quoted whole or not at all");
        }
        self.unknown_if(self.open.contains(&"]]"));
        self.pending.push(HereDocument {
            tag,
            expands: quoted.is_none(),
            strips_tabs,
            token: self.found.words.len() + 1,
        });
        // The grammar expects the tag, the body and the tag again.
        (0..3).try_for_each(|_| self.push(|span| Token::Word("_".to_owned(), span), false, Default::default()))
    }

    fn document_body(&mut self, document: &HereDocument) -> Result<(), Cause> {
        let start = self.rest;
        // The start of a line that backslashes continue, as far as it could still become the tag.
        let mut continued: Option<String> = None;
        let body = loop {
            let read = start.len() - self.rest.len();
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == document.tag {
                self.unknown_if(continued.is_some());
                break start.get(..read).unwrap_or_default();
            }
            if rest.is_empty() {
                return Err(NO_PARSE);
            }
            // Bash also ends the body at a tag that is split over two lines, and at `TAG)` inside a substitution.
            let joined = continued.take().unwrap_or_default() + line;
            self.unknown_if(
                joined == document.tag || (self.nested && joined.starts_with(document.tag) && line.contains(')')),
            );
            continued = joined
                .strip_suffix('\\')
                .filter(|_| document.expands)
                .map(|head| head.chars().take(MAX_TAG + 1).collect());
        };
        let word = if document.expands {
            WordParser::document(body, &mut self.found.parts, self.budget)?
        } else {
            Word::plain(body)
        };
        self.found.words.get_mut(document.token).ok_or(NO_PARSE)?.1 = word;
        Ok(())
    }

    /// The token `back` places before the latest.
    fn previous(&self, back: usize) -> &str {
        self.found.tokens.iter().nth_back(back).map_or("", Token::to_str)
    }

    fn unknown_if(&mut self, ambiguous: bool) {
        if ambiguous {
            Simple::push_unknown(&mut self.found.parts);
        }
    }

    fn push_operator(&mut self, operator: &str) -> Result<(), Cause> {
        self.push(|span| Token::Operator(operator.to_owned(), span), false, Default::default())
    }

    /// Adds a token with a synthetic span that encodes its index. If it `touches` the next token the spans are
    /// adjacent, which makes the grammar read digits as a file descriptor.
    fn push(
        &mut self,
        token: impl FnOnce(SourceSpan) -> Token,
        touches: bool,
        word: (&'a str, Word),
    ) -> Result<(), Cause> {
        self.budget.spend_token()?;
        let position = |index| Arc::new(SourcePosition { index, line: 1, column: 1 });
        let start = 2 * self.found.tokens.len();
        self.found
            .tokens
            .push(token(SourceSpan { start: position(start), end: position(start + 1 + usize::from(touches)) }));
        self.found.words.push(word);
        Ok(())
    }
}
