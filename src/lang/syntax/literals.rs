//! Reads names, strings, durations and `at` paths.

use std::borrow::Cow;

use pest::Parser;
use smol_str::SmolStr;

use super::AstBuilder;
use super::ast::Name;
use super::scan::is_letter;
use super::tree::{Grammar, Kind, Node};
use crate::lang::limits::MAX_NESTING;
use crate::lang::{Diagnostic, Step};

/// The longest duration, a hundred years, which keeps time arithmetic far from overflow in any unit.
const MAX_SECONDS: u64 = 36_500 * 86_400;

/// The name of a tool, argument or field as a policy writes it: bare if it can be, else as a string.
pub fn spell_name(name: &str) -> Cow<'_, str> {
    if name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_letter) {
        return name.into();
    }
    serde_json::Value::from(name).to_string().into()
}

impl AstBuilder<'_> {
    /// A word, a string, or a node that holds just one of them.
    pub(super) fn name(&mut self, node: Node<'_>) -> Option<Name> {
        let token = node.nth(0).unwrap_or(node);
        let text = if token.kind() == Kind::string { self.string(token)? } else { token.text().into() };
        Some(Name { text, span: token.span() })
    }

    /// The names among the children of `node`.
    pub(super) fn names(&mut self, node: Node<'_>) -> Option<Vec<Name>> {
        self.each(node.all(Kind::name), Self::name)
    }

    pub(super) fn string(&mut self, node: Node<'_>) -> Option<SmolStr> {
        let text = node.text();
        if let Some(block) = text.strip_prefix("\"\"\"") {
            return Some(dedent(block.strip_suffix("\"\"\"")?).into());
        }
        if !text.contains('\\') {
            return Some(text.get(1..text.len() - 1)?.into());
        }
        serde_json::from_str(&text.replace('\t', "\\t")).ok().or_else(|| {
            let error = Diagnostic::error("syntax", node.span(), "this string has an escape that JSON does not");
            self.report.fail(error.hint(r#"write a backslash as \\, or use """...""", which has no escapes"#))
        })
    }

    pub(super) fn count(&mut self, node: Node<'_>) -> Option<u32> {
        node.text().parse().ok().or_else(|| {
            let error = Diagnostic::error("invalid_value", node.span(), "this is not a count");
            self.report.fail(error.hint(format!("write a whole number up to {}", u32::MAX)))
        })
    }

    pub(super) fn seconds(&mut self, node: Node<'_>) -> Option<u64> {
        let (count, unit) = node.text().split_at_checked(node.text().len() - 1)?;
        let unit = match unit {
            "s" => 1,
            "m" => 60,
            "h" => 3_600,
            _ => 86_400,
        };
        let seconds = count.parse::<u64>().ok().and_then(|count| count.checked_mul(unit));
        seconds.filter(|seconds| (1..=MAX_SECONDS).contains(seconds)).or_else(|| {
            let error = Diagnostic::error("invalid_value", node.span(), "this duration is out of range");
            self.report.fail(error.hint("a duration is at least `1s` and at most `36500d`"))
        })
    }

    pub(super) fn json_path(&mut self, node: Node<'_>) -> Option<Vec<Step>> {
        let text = self.string(node)?;
        let steps = Grammar::parse(Kind::json_path, &text).ok().and_then(|mut pairs| {
            let steps = pairs.next()?.into_inner().filter(|pair| pair.as_rule() != Kind::EOI);
            let steps = steps.map(|pair| match pair.as_rule() {
                Kind::below => Some(Step::Below),
                Kind::star => Some(Step::Each),
                Kind::index => pair.as_str().parse().ok().map(Step::Index),
                _ => Some(Step::Key(pair.as_str().into())),
            });
            steps.collect::<Option<Vec<Step>>>()
        });
        match steps {
            Some(steps) if steps.len() > MAX_NESTING => self.report.fail(super::scan::too_deep(node.span())),
            Some(steps) => Some(steps),
            None => self.report.fail(
                Diagnostic::error("invalid_value", node.span(), "this is not a path into a result")
                    .hint("a path is `$`, then steps such as `.name`, `['a name']`, `[0]`, `[*]` and `..name`"),
            ),
        }
    }
}

/// A block that starts on a new line loses that line break, the margin that its lines share, and a blank last line.
fn dedent(block: &str) -> String {
    let Some(body) = block.trim_start_matches([' ', '\t']).strip_prefix('\n') else { return block.to_owned() };
    let body = body.trim_end_matches([' ', '\t']).strip_suffix('\n').unwrap_or(body);
    let indent = |line: &str| line.find(|character| !matches!(character, ' ' | '\t'));
    let margin = body.split('\n').filter_map(indent).min().unwrap_or(0);
    body.split('\n').map(|line| line.get(margin..).unwrap_or_default()).collect::<Vec<_>>().join("\n")
}
