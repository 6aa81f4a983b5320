//! Changes to one rule's text that leave the rest of a policy as it is written.

use std::sync::Arc;

use super::report::Report;
use super::{Program, Rule, Span, compile, syntax};

/// A policy with one rule rewritten.
pub struct Edited {
    /// The rule's new text.
    pub rule: String,
    /// The policy.
    pub program: Arc<Program>,
}

impl Program {
    /// The policy in which `rule` does not match where `exemption` holds, if that compiles.
    pub(crate) fn exempting(&self, rule: &Rule, exemption: &str) -> Option<Edited> {
        let declared = self.declaration(rule)?;
        match &declared.when {
            Some(when) => {
                self.replace(rule, when.span, &format!("({})\n    and not ({exemption})", self.text(when.span).trim()))
            }
            None => self.append(rule, declared.targets.span, &format!("\n  when not ({exemption})")),
        }
    }

    /// The policy in which `rule`'s `remember` has these further `terms`, if it has one and that compiles.
    pub(crate) fn remembering(&self, rule: &Rule, terms: &str) -> Option<Edited> {
        self.append(rule, self.declaration(rule)?.remember?.value.span, &format!(" {terms}"))
    }

    fn declaration(&self, rule: &Rule) -> Option<syntax::ast::RuleDecl> {
        let mut file = syntax::ast::Syntax::default();
        syntax::parse(rule.span.file, &self.files.get(rule.span.file)?.text, &mut file, &mut Report::default());
        file.rules.into_iter().find(|declared| declared.span == rule.span)
    }

    fn append(&self, rule: &Rule, after: Span, text: &str) -> Option<Edited> {
        self.replace(rule, after, &format!("{}{text}", self.text(after).trim_end()))
    }

    fn replace(&self, rule: &Rule, span: Span, text: &str) -> Option<Edited> {
        let (mut files, old) = (self.files.clone(), self.text(span).trim_end());
        files.get_mut(span.file)?.text.replace_range(span.start..span.start + old.len(), text);
        let program = compile(files).ok()?;
        let edited = program.rules.iter().find(|edited| edited.name == rule.name)?;
        Some(Edited { rule: program.text(edited.span).trim_end().to_owned(), program: program.into() })
    }
}
