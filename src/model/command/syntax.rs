//! From the shell's syntax tree to a flat list of simple commands.

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, ExtendedTestExpr, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};

use super::limits::{Budget, parse_program};
use super::word::{self, Place};
use super::{Simple, Word};
use crate::model::Cause;
use crate::model::text::is_digits;

/// Every simple command that `text` may run, those in substitutions, branches and function bodies included.
pub(super) fn simple_commands(text: &str, budget: &mut Budget) -> Result<Vec<Simple>, Cause> {
    // A carriage return ends a line in some shells and is part of a word in others. At the very end it adds nothing.
    let text = text.trim_end_matches(['\r', '\n']);
    if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Err("a command cannot hold a carriage return or another control character");
    }
    let program = parse_program(&format!("{text}\n"), budget)?;
    let mut walk = Walk { parts: Vec::new(), budget };
    program.complete_commands.iter().try_for_each(|list| walk.list(list))?;
    Ok(walk.parts)
}

/// Whether `program` is one subshell that ends after `length` characters.
pub(super) fn is_one_subshell(program: &ast::Program, length: usize) -> bool {
    let first = program.complete_commands.first().and_then(|list| list.0.first()?.0.first.seq.first());
    matches!(first, Some(ast::Command::Compound(CompoundCommand::Subshell(subshell), _)) if subshell.loc.end.index == length)
}

/// Arithmetic on numbers does nothing. With a variable it can assign, and run what the variable's text holds.
pub(super) fn arithmetic(source: &str, parts: &mut Vec<Simple>, budget: &mut Budget) -> Result<(), Cause> {
    if source.contains(|c: char| c.is_alphabetic() || "_$`".contains(c)) {
        parts.push(Simple::effect(&format!("(({source}))")));
        budget.nested(|budget| word::read(source, Place::Document, parts, budget))?;
    }
    Ok(())
}

impl Simple {
    /// Something that changes the shell's state and runs no program. No ordinary pattern lists it.
    pub(super) fn effect(text: &str) -> Simple {
        Simple { text: text.to_owned(), words: [Word::plain("=")].into(), assignments: 1, ..Simple::default() }
    }

    /// Something that may run anything.
    pub(super) fn unknown(text: &str) -> Simple {
        Simple { text: text.to_owned(), words: [Word::UNKNOWN].into(), ..Simple::default() }
    }

    fn write_down(&mut self, source: &str) {
        if !self.text.is_empty() {
            self.text.push(' ');
        }
        self.text.push_str(source);
    }
}

struct Walk<'a> {
    parts: Vec<Simple>,
    budget: &'a mut Budget,
}

impl Walk<'_> {
    fn list(&mut self, list: &ast::CompoundList) -> Result<(), Cause> {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let later = chain.additional.iter().map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline);
            for pipeline in std::iter::once(&chain.first).chain(later) {
                pipeline.seq.iter().try_for_each(|command| self.command(command))?;
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &ast::Command) -> Result<(), Cause> {
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(compound, redirects) => self.compound(compound).map(|()| redirects)?,
            ast::Command::Function(ast::FunctionDefinition { fname, body }) => {
                self.parts.push(Simple::effect(&format!("{}()", fname.value)));
                self.compound(&body.0).map(|()| &body.1)?
            }
            ast::Command::ExtendedTest(test, redirects) => {
                let mut words = vec![Word::plain("[[")];
                self.test(&test.expr, &mut words)?;
                self.parts.push(Simple {
                    text: format!("[[ {} ]]", test.expr),
                    words: words.into(),
                    ..Simple::default()
                });
                redirects
            }
        };
        let mut part = Simple::default();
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
                self.parts.push(Simple::effect("coproc"));
                self.command(&coprocess.body)
            }
            CompoundCommand::Arithmetic(command) => {
                // A POSIX shell reads `((ls))` as two subshells, and so does Bash when the brackets stand apart.
                let script = self.budget.nested(|budget| simple_commands(&command.expr.value, budget));
                self.parts.extend(script.unwrap_or_default());
                arithmetic(&command.expr.value, &mut self.parts, self.budget)
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                for expression in [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten() {
                    arithmetic(&expression.value, &mut self.parts, self.budget)?;
                }
                self.list(&clause.body.list)
            }
            CompoundCommand::ForClause(clause) => {
                // The loop assigns its variable, and those that steer programs, such as PATH, are in upper case.
                if clause.variable_name.contains(char::is_uppercase) || clause.variable_name.contains("path") {
                    self.parts.push(Simple::effect(&format!("{}=", clause.variable_name)));
                }
                clause.values.iter().flatten().try_for_each(|value| self.words(value, Place::Argument).map(drop))?;
                self.list(&clause.body.list)
            }
            CompoundCommand::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                patterns.chain([&clause.value]).try_for_each(|word| self.words(word, Place::Single).map(drop))?;
                clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::IfClause(clause) => {
                let elses =
                    clause.elses.iter().flatten().flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                [&clause.condition, &clause.then].into_iter().chain(elses).try_for_each(|list| self.list(list))
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0)?;
                self.list(&clause.1.list)
            }
        }
    }

    fn test(&mut self, expression: &ExtendedTestExpr, words: &mut Vec<Word>) -> Result<(), Cause> {
        match expression {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left, words)?;
                self.test(right, words)?;
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => self.test(inner, words)?,
            ExtendedTestExpr::UnaryTest(_, operand) => words.extend(self.words(operand, Place::Single)?),
            ExtendedTestExpr::BinaryTest(_, left, right) => {
                words.extend(self.words(left, Place::Single)?);
                words.extend(self.words(right, Place::Single)?);
            }
        }
        Ok(())
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Result<(), Cause> {
        let position = self.parts.len();
        let (mut part, mut words) = (Simple::default(), Vec::new());
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item, Place::Single, &mut part, &mut words)?;
        }
        part.assignments = words.len();
        if let Some(program) = &command.word_or_name {
            part.write_down(&program.value);
            words.extend(self.words(program, Place::Argument)?);
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, Place::Argument, &mut part, &mut words)?;
        }
        part.words = words.into();
        self.parts.insert(position, part);
        Ok(())
    }

    fn item(&mut self, item: &Item, place: Place, part: &mut Simple, words: &mut Vec<Word>) -> Result<(), Cause> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect, part)?,
            Item::Word(word) | Item::AssignmentWord(_, word) => {
                part.write_down(&word.value);
                words.extend(self.words(word, place)?);
            }
            Item::ProcessSubstitution(_, subshell) => {
                part.write_down(&item.to_string());
                words.push(Word::plain("/dev/fd/63"));
                self.list(&subshell.list)?;
            }
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect, part: &mut Simple) -> Result<(), Cause> {
        let (target, reads, duplicates) = match redirect {
            IoRedirect::HereDocument(_, document) if !document.requires_expansion => {
                part.input.push(Word::plain(&document.doc.value));
                return Ok(());
            }
            IoRedirect::HereDocument(_, document) => {
                return self.words(&document.doc, Place::Document).map(|words| part.input.extend(words));
            }
            IoRedirect::HereString(_, word) => {
                return self.words(word, Place::Single).map(|words| part.input.extend(words));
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
        part.write_down(&redirect.to_string());
        for word in self.words(target, Place::Argument)? {
            match word.literal() {
                Some("/dev/null" | "/dev/stdout" | "/dev/stderr") => {}
                Some(descriptor)
                    if duplicates && (descriptor == "-" || is_digits(descriptor.trim_end_matches('-'))) => {}
                _ if reads && !may_be_socket(&word) => part.reads.push(word),
                _ => part.writes.push(word),
            }
        }
        Ok(())
    }

    fn words(&mut self, word: &ast::Word, place: Place) -> Result<Vec<Word>, Cause> {
        word::read(&word.value, place, &mut self.parts, self.budget)
    }
}

/// Bash opens a connection for `/dev/tcp/host/port`, even to read.
fn may_be_socket(word: &Word) -> bool {
    let known = word.prefix();
    ["/dev/tcp/", "/dev/udp/"]
        .iter()
        .any(|socket| known.starts_with(socket) || (word.has_expansion() && socket.starts_with(known)))
}
