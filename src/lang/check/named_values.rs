//! Writes each `let` out where it is used, so that a literal takes the type that it is compared with there.

use foldhash::{HashMap, HashSet};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;

use crate::lang::limits::{MAX_EXPANDED_NESTING, MAX_NESTING, MAX_SUBSTITUTED};
use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{Digest, Expr, ExprKind, Syntax};
use crate::lang::syntax::walk::{Role, Visit, Walk};
use crate::lang::{Diagnostic, Span};

/// Replaces each use of a named value, and gives the names that were used.
pub fn substitute(syntax: &mut Syntax, report: &mut Report) -> HashSet<SmolStr> {
    if syntax.values.is_empty() {
        return HashSet::default();
    }
    let declarations = std::mem::take(&mut syntax.values);
    let mut pass = Substitution {
        values: declarations.iter().map(|named| (named.name.text.as_str(), (&named.value, named.digest))).collect(),
        patterns: syntax.patterns.iter().map(|pattern| pattern.name.text.clone()).collect(),
        used: HashSet::default(),
        open: Vec::new(),
        hidden: Vec::new(),
        parts: 0,
        depth: 0,
        report,
    };
    syntax.walk(&mut |visit| pass.visit(visit));
    let used = pass.used;
    syntax.values = declarations;
    used
}

struct Substitution<'a> {
    values: HashMap<&'a str, (&'a Expr, Digest)>,
    patterns: HashSet<SmolStr>,
    used: HashSet<SmolStr>,
    /// The names being written out.
    open: Vec<SmolStr>,
    /// The variables in scope where the `open` names are used, which their definitions may not refer to.
    hidden: Vec<SmolStr>,
    parts: usize,
    /// The summed nesting depth of the values being written out.
    depth: usize,
    report: &'a mut Report,
}

impl Substitution<'_> {
    fn visit(&mut self, Visit { expr, role, bound, digests }: Visit<'_>) -> bool {
        self.parts += usize::from(!self.open.is_empty());
        let ExprKind::Word(word) = &expr.kind else { return true };
        let is_name = match role {
            Role::Value => !bound.contains(word),
            Role::Pattern => !self.patterns.contains(word),
            Role::Source | Role::Mark => false,
        };
        let (word, span) = (word.clone(), expr.span);
        if is_name && role == Role::Value && self.hidden.contains(&word) {
            let message =
                format!("a named value cannot see the variable {} of the place where it is used", quote(&word));
            self.report.add(Diagnostic::error("misplaced", span, message).hint("write the value out there"));
            return false;
        }
        let Some(&(value, digest)) = self.values.get(word.as_str()).filter(|_| is_name) else { return false };
        self.used.insert(word.clone());
        let depth = depth_of(value);
        if let Some(error) = self.refusal(&word, span, depth) {
            self.report.add(error);
            return false;
        }
        for own in digests.iter_mut() {
            *own = Sha256::new().chain_update(*own).chain_update(digest).finalize().into();
        }
        // Keep the span of the use, so that a literal's type error points to where it is compared.
        *expr = Expr { span, ..value.clone() };
        let outer = self.hidden.len();
        self.hidden.extend_from_slice(bound);
        self.open.push(word);
        self.depth += depth;
        Walk::new(&mut |visit| self.visit(visit), digests).value(expr, Role::Value);
        self.depth -= depth;
        self.open.pop();
        self.hidden.truncate(outer);
        false
    }

    fn refusal(&self, name: &SmolStr, span: Span, depth: usize) -> Option<Diagnostic> {
        if self.open.contains(name) {
            let error = Diagnostic::error("cycle", span, format!("{} depends on itself", quote(name)));
            return Some(error.hint("a named value is written out where it is used, so it cannot repeat"));
        }
        (self.parts > MAX_SUBSTITUTED || self.depth + depth > MAX_EXPANDED_NESTING).then(|| {
            let message = format!(
                "written out, named values have more than {MAX_SUBSTITUTED} parts or {MAX_EXPANDED_NESTING} levels"
            );
            Diagnostic::error("limit", span, message).hint("put long lists in a `pattern` or a `table`")
        })
    }
}

/// The nesting depth of `value`. A `count`, `sum` or `total` is not looked into, and counts as `MAX_NESTING / 3`.
fn depth_of(value: &Expr) -> usize {
    let deepest = |all: &mut dyn Iterator<Item = &Expr>| all.map(depth_of).max().unwrap_or(0);
    1 + match &value.kind {
        ExprKind::List(items) | ExprKind::Product(items) => deepest(&mut items.iter()),
        ExprKind::Sum(operands) => deepest(&mut operands.iter().map(|(_, operand)| operand)),
        ExprKind::Member(inner, _) | ExprKind::Trust(inner) | ExprKind::Sources(inner) => depth_of(inner),
        ExprKind::Calendar(_, inner, _) => depth_of(inner),
        ExprKind::Keyed(base, key) => depth_of(base).max(depth_of(key)),
        ExprKind::Fold(_) | ExprKind::Window(_) => MAX_NESTING / 3,
        ExprKind::Word(_) | ExprKind::Text(_) | ExprKind::Number(_) | ExprKind::Bool(_) => 0,
        ExprKind::Duration(_) | ExprKind::ToolWithout(_) => 0,
    }
}
