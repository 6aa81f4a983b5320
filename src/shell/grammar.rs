//! From the shell's syntax tree to a flat list of simple commands.

use std::ops::Range;
use std::sync::Arc;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, ExtendedTestExpr, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};
use brush_parser::{ParserOptions, Token};

use super::Cause;
use super::lexer::{Tokens, tokenize};
use super::limits::{Budget, MAX_NESTING, NO_PARSE, TOO_COMPLEX};
use super::{Flow, Loop, Simple, Word};
use crate::model::text::is_digits;

/// What a process substitution turns into.
const PIPE: &str = "/dev/fd/63";
/// The most `&&` and `||` from the first `[[` on. Each one adds a level to a test's tree, which is walked recursively.
const MAX_LINKS: usize = 256;

pub(super) fn simple_commands(text: &str, budget: &mut Budget) -> Result<Vec<Simple>, Cause> {
    // A carriage return ends a line in some shells and is part of a word in others. At the very end it adds nothing.
    let text = text.trim_end_matches(['\r', '\n']);
    if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Err("a command cannot hold a carriage return or another control character");
    }
    budget.spend(text.len())?;
    parse(tokenize(text, false, budget)?.0, budget)
}

/// The simple commands of the `$(…)` whose inside begins `text`, and what follows its `)`.
pub(super) fn substitution<'a>(text: &'a str, budget: &mut Budget) -> Result<(Vec<Simple>, &'a str), Cause> {
    let (tokens, rest) = tokenize(text, true, budget)?;
    Ok((parse(tokens, budget)?, rest))
}

fn parse(tokens: Tokens, budget: &mut Budget) -> Result<Vec<Simple>, Cause> {
    check_shape(&tokens.tokens)?;
    let program = brush_parser::parse_tokens(&tokens.tokens, &ParserOptions::default()).map_err(|_| NO_PARSE)?;
    let mut walk =
        Flattener { tokens: &tokens, parts: Vec::new(), budget, flow: Flow::default(), contexts: Vec::new() };
    program.complete_commands.iter().try_for_each(|list| walk.sequence(list))?;
    let Flattener { mut parts, contexts, .. } = walk;
    let first = parts.len();
    append(&mut parts, tokens.parts);
    // A substitution sees the variables and the folder of the command that it stands in.
    for (range, outer) in contexts {
        for Simple { flow, .. } in parts.get_mut(first + range.start..first + range.end).unwrap_or_default() {
            flow.after = flow.after.or(outer.after);
            flow.repeats |= outer.repeats;
            flow.loops.splice(..0, outer.loops.iter().cloned());
        }
    }
    Ok(parts)
}

/// Adds the commands of another script, whose flow holds indexes into its own list.
pub(super) fn append(parts: &mut Vec<Simple>, script: Vec<Simple>) {
    let first = parts.len();
    parts.extend(script.into_iter().map(|mut part| {
        part.flow.after = part.flow.after.map(|at| first + at);
        part.flow.fed_by = part.flow.fed_by.map(|at| first + at);
        part
    }));
}

/// Limits the constructs that nest without brackets: `coproc`, `!`, and `&&` or `||` in `[[ ]]`. The lexer limits the
/// rest.
fn check_shape(tokens: &[Token]) -> Result<(), Cause> {
    let count = |tokens: &[Token], of: &[&str]| tokens.iter().filter(|token| of.contains(&token.to_str())).count();
    let tests = tokens.iter().position(|token| token.to_str() == "[[").and_then(|first| tokens.get(first..));
    let within = count(tokens, &["coproc"]) <= MAX_NESTING
        && tokens.split(|token| token.to_str() != "!").all(|negations| negations.len() <= MAX_NESTING)
        && count(tests.unwrap_or_default(), &["&&", "||"]) <= MAX_LINKS;
    if within { Ok(()) } else { Err(TOO_COMPLEX) }
}

impl Simple {
    /// Something that changes the shell's state and runs no program. No ordinary pattern lists it.
    pub(super) fn state_change(text: &str) -> Simple {
        Simple { text: text.to_owned(), words: [Word::plain("=")].into(), assignments: 1, ..Simple::default() }
    }

    /// Adds a command that may be any program, for syntax that shells read differently.
    pub(super) fn push_unknown(parts: &mut Vec<Simple>) {
        if parts.last().is_none_or(|last| *last.words != [Word::UNKNOWN]) {
            parts.push(Simple { text: "$_".to_owned(), words: [Word::UNKNOWN].into(), ..Simple::default() });
        }
    }

    fn push_source(&mut self, source: &str) {
        if !self.text.is_empty() {
            self.text.push(' ');
        }
        self.text.push_str(source);
    }
}

struct Flattener<'a> {
    tokens: &'a Tokens<'a>,
    parts: Vec<Simple>,
    budget: &'a mut Budget,
    /// The control flow that the next simple command gets.
    flow: Flow,
    /// For each word with substitutions: the range of their commands in `tokens.parts`, and the word's control flow.
    contexts: Vec<(Range<usize>, Flow)>,
}

impl<'a> Flattener<'a> {
    /// A list that may not run, or runs in a shell of its own.
    fn list(&mut self, list: &ast::CompoundList) -> Result<(), Cause> {
        let outer = self.flow.clone();
        self.sequence(list)?;
        self.flow = outer;
        Ok(())
    }

    fn sequence(&mut self, list: &ast::CompoundList) -> Result<(), Cause> {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            let before = self.flow.after;
            self.pipeline(&chain.first)?;
            let (first, mut branched) = (self.flow.after, false);
            for link in &chain.additional {
                let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = link;
                branched |= matches!(link, AndOr::Or(_));
                if branched {
                    self.flow.after = first;
                }
                self.pipeline(pipeline)?;
            }
            self.flow.after = if matches!(separator, ast::SeparatorOperator::Async) { before } else { first };
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Result<(), Cause> {
        let mut feeder = None;
        for command in &pipeline.seq {
            self.flow.fed_by = feeder;
            self.command(command)?;
            feeder = self.parts.len().checked_sub(1).filter(|_| matches!(command, ast::Command::Simple(_)));
        }
        if pipeline.seq.len() == 1 {
            self.flow.after = feeder.or(self.flow.after);
        }
        Ok(())
    }

    fn repeated(&mut self, list: &ast::CompoundList, over: Option<Arc<Loop>>) -> Result<(), Cause> {
        let outer = self.flow.clone();
        self.flow.repeats = true;
        self.flow.loops.extend(over);
        self.sequence(list)?;
        self.flow = outer;
        Ok(())
    }

    fn command(&mut self, command: &ast::Command) -> Result<(), Cause> {
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(compound, redirects) => self.compound(compound).map(|()| redirects)?,
            ast::Command::Function(ast::FunctionDefinition { fname, body }) => {
                self.parts.push(Simple::state_change(&format!("{}()", self.tokens.word(fname).0)));
                self.compound(&body.0).map(|()| &body.1)?
            }
            ast::Command::ExtendedTest(test, redirects) => {
                let mut words = vec![Word::plain("[[")];
                self.test(&test.expr, &mut words);
                let text = words.iter().map(Word::spelled).chain(["]]".into()]).collect::<Vec<_>>().join(" ");
                self.parts.push(Simple { text, words: words.into(), ..Simple::default() });
                redirects
            }
        };
        let mut part = Simple { flow: self.flow.clone(), ..Simple::default() };
        redirects.iter().flat_map(|list| &list.0).try_for_each(|redirect| self.redirect(redirect, &mut part))?;
        if !(part.writes.is_empty() && part.reads.is_empty()) {
            self.parts.push(part);
        }
        Ok(())
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result<(), Cause> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::Coprocess(coprocess) => {
                self.parts.push(Simple::state_change("coproc"));
                self.command(&coprocess.body)
            }
            // The lexer has read the expressions.
            CompoundCommand::Arithmetic(_) => Ok(()),
            CompoundCommand::ArithmeticForClause(clause) => self.repeated(&clause.body.list, None),
            CompoundCommand::ForClause(clause) => {
                // The loop assigns its variable. Record a state change if that could steer programs, as `PATH` does.
                let name = self.tokens.after(&clause.loc);
                if name.contains(char::is_uppercase) || name == "path" || name.ends_with("_proxy") {
                    self.parts.push(Simple::state_change(&format!("{name}=")));
                }
                let values = match &clause.values {
                    Some(words) => words.iter().map(|word| self.word(word).0).collect::<Vec<_>>().join(" "),
                    None => "$@".to_owned(),
                };
                self.repeated(&clause.body.list, Some(Arc::new(Loop { variable: name.to_owned(), values })))
            }
            CompoundCommand::CaseClause(clause) => {
                clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::IfClause(clause) => {
                let elses =
                    clause.elses.iter().flatten().flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                [&clause.condition, &clause.then].into_iter().chain(elses).try_for_each(|list| self.list(list))
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let (feeder, first) = (self.flow.fed_by, self.parts.len());
                self.repeated(&clause.0, None)?;
                let over = feeder.and_then(|feeder| self.line_loop(feeder, first));
                self.repeated(&clause.1.list, over)
            }
        }
    }

    /// The loop of `PIPELINE | while read name`, if the part at `condition` is the last and is such a `read`.
    fn line_loop(&mut self, feeder: usize, condition: usize) -> Option<Arc<Loop>> {
        let stages = std::iter::successors(self.parts.get(feeder), |part| self.parts.get(part.flow.fed_by?));
        let mut stages: Vec<&str> = stages.map(|part| part.text.as_str()).collect();
        stages.reverse();
        let values = format!("$({})", stages.join(" | "));
        let [read] = self.parts.get_mut(condition..)? else { return None };
        let words: Option<Vec<&str>> = read.invocation().iter().map(Word::literal).collect();
        let (["read", name] | ["read", "-r", name]) = *words?.as_slice() else { return None };
        let over = Arc::new(Loop { variable: name.to_owned(), values });
        (read.reads.is_empty() && read.input.is_empty()).then(|| {
            read.flow.loops.push(over.clone());
            over
        })
    }

    fn test(&mut self, expression: &ExtendedTestExpr, words: &mut Vec<Word>) {
        match expression {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left, words);
                self.test(right, words);
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => self.test(inner, words),
            ExtendedTestExpr::UnaryTest(_, operand) => words.push(self.single(operand)),
            ExtendedTestExpr::BinaryTest(_, left, right) => words.extend([self.single(left), self.single(right)]),
        }
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Result<(), Cause> {
        let (mut part, mut words) = (Simple { flow: self.flow.clone(), ..Simple::default() }, Vec::new());
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            if let Item::AssignmentWord(_, word) = item {
                part.push_source(self.tokens.word(word).0);
                words.push(self.single(word));
            } else {
                self.item(item, &mut part, &mut words)?;
            }
        }
        part.assignments = words.len();
        if let Some(program) = &command.word_or_name {
            words.extend(self.arguments(program, &mut part)?);
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut part, &mut words)?;
        }
        part.words = words.into();
        self.parts.push(part);
        Ok(())
    }

    fn item(&mut self, item: &Item, part: &mut Simple, words: &mut Vec<Word>) -> Result<(), Cause> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect, part)?,
            Item::Word(word) | Item::AssignmentWord(_, word) => words.extend(self.arguments(word, part)?),
            Item::ProcessSubstitution(_, subshell) => {
                part.push_source(PIPE);
                words.push(Word::plain(PIPE));
                self.list(&subshell.list)?;
            }
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect, part: &mut Simple) -> Result<(), Cause> {
        let appends = matches!(
            redirect,
            IoRedirect::OutputAndError(_, true)
                | IoRedirect::File(_, IoFileRedirectKind::Append | IoFileRedirectKind::ReadAndWrite, _)
        );
        let (target, reads, duplicates) = match redirect {
            IoRedirect::HereDocument(_, ast::IoHereDocument { doc: input, .. }) | IoRedirect::HereString(_, input) => {
                part.input.push(self.single(input));
                return Ok(());
            }
            IoRedirect::OutputAndError(word, _) => (word, false, false),
            IoRedirect::File(_, kind, target) => {
                let reads = matches!(kind, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput);
                match target {
                    IoFileRedirectTarget::Fd(_) => return Ok(()),
                    IoFileRedirectTarget::ProcessSubstitution(_, subshell) => return self.list(&subshell.list),
                    IoFileRedirectTarget::Filename(word) => (word, reads, false),
                    IoFileRedirectTarget::Duplicate(word) => (word, reads, true),
                }
            }
        };
        let is_descriptor = |text: &str| duplicates && (text == "-" || is_digits(text.trim_end_matches('-')));
        let is_harmless =
            |text: &str| matches!(text, "/dev/null" | "/dev/stdout" | "/dev/stderr") || is_descriptor(text);
        if self.tokens.word(target).1.into_single().literal().is_some_and(is_harmless) {
            return Ok(());
        }
        part.push_source(if reads {
            "<"
        } else if appends {
            ">>"
        } else {
            ">"
        });
        for word in self.arguments(target, part)? {
            part.appends.extend(appends.then(|| word.clone()));
            if reads && !may_be_socket(&word) { part.reads.push(word) } else { part.writes.push(word) }
        }
        Ok(())
    }

    fn single(&mut self, word: &ast::Word) -> Word {
        self.word(word).1.into_single()
    }

    /// The word as written and unquoted. Also records the current control flow for its substitutions.
    fn word(&mut self, word: &ast::Word) -> (&'a str, Word) {
        self.contexts.extend(self.tokens.substituted(word).map(|range| (range, self.flow.clone())));
        self.tokens.word(word)
    }

    fn arguments(&mut self, word: &ast::Word, part: &mut Simple) -> Result<Vec<Word>, Cause> {
        let (source, word) = self.word(word);
        part.push_source(source);
        let words = word.into_arguments();
        self.budget.spend(words.len().saturating_sub(1) * source.len())?;
        Ok(words)
    }
}

/// Bash opens a connection for `/dev/tcp/host/port`, even to read.
fn may_be_socket(word: &Word) -> bool {
    let known = word.prefix();
    ["/dev/tcp/", "/dev/udp/"]
        .iter()
        .any(|socket| known.starts_with(socket) || (word.has_expansion() && socket.starts_with(known)))
}
