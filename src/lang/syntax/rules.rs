//! Reads rules and their clauses.

use smol_str::SmolStr;

use super::AstBuilder;
use super::ast::{Expr, RememberDecl, RuleDecl, Targets};
use super::declarations::{digest, digest_of, verdict};
use super::tree::{Kind, Node};
use crate::lang::limits::MAX_APPROVERS;
use crate::lang::{Approver, Diagnostic, Lasting, Per, Remembering};
use crate::model::Verdict;

#[derive(Default)]
struct Reason {
    text: SmolStr,
    parts: Vec<SmolStr>,
    shown: Vec<Expr>,
}

impl AstBuilder<'_> {
    pub(super) fn targets(&mut self, node: Node<'_>) -> Option<Targets> {
        let on = if node.has(Kind::star) { None } else { Some(self.names(node)?) };
        Some(Targets {
            on,
            except: self.once(node.all(Kind::except), Self::names)?.unwrap_or_default(),
            among: None,
            span: node.span(),
        })
    }

    pub(super) fn rule(&mut self, node: Node<'_>) -> Option<RuleDecl> {
        let effect = verdict(node);
        let asks = node.children().filter(|clause| matches!(clause.kind(), Kind::remember | Kind::approver));
        for keyword in asks.filter(|_| effect != Verdict::Confirm).filter_map(|clause| clause.nth(0)) {
            let message = format!("`{}` belongs only on a `confirm`", keyword.text());
            self.report
                .add(Diagnostic::error("misplaced", keyword.span(), message).hint(format!("`{effect}` asks nobody")));
        }
        let approver = self.approver(node);
        let because = self.once(node.all(Kind::because), Self::because);
        let when = self.once(node.all(Kind::when), Self::condition_in);
        let written = || Some(node.child(Kind::when)?.nth(1)?.one_line().into());
        let reason = node.child(Kind::because).map_or(0..0, |clause| clause.span().start..clause.span().end);
        let Reason { text, parts, shown } = because?
            .unwrap_or_else(|| Reason { text: written().unwrap_or_else(|| "always".into()), ..Reason::default() });
        Some(RuleDecl {
            name: self.name(node.child(Kind::word)?)?,
            effect,
            targets: self.targets(node.child(Kind::targets)?)?,
            remember: self.once(node.all(Kind::remember), Self::remember)?,
            when: when?,
            approver: approver?,
            shadow: node.has(Kind::k_shadow),
            reason: text,
            reason_parts: parts,
            shown,
            digest: digest(node),
            meaning: digest_of(node.tokens().filter(|token| !reason.contains(&token.span().start))),
            span: node.span(),
        })
    }

    /// Reads a `because` clause. `{}` is a placeholder only if values follow the text; otherwise it is literal.
    fn because(&mut self, clause: Node<'_>) -> Option<Reason> {
        let (text, shown) = (self.string(clause.nth(1)?)?, self.each(clause.all(Kind::value), Self::value)?);
        if shown.is_empty() {
            return Some(Reason { text, ..Reason::default() });
        }
        let parts: Vec<SmolStr> = text.split("{}").map(SmolStr::new).collect();
        if parts.len() != shown.len() + 1 {
            let message = format!("this has {} `{{}}` and {} values", parts.len() - 1, shown.len());
            return self
                .report
                .fail(Diagnostic::error("syntax", clause.span(), message).hint("give one value for each `{}`"));
        }
        let written = clause.all(Kind::value).map(Node::one_line).chain([String::new()]);
        let text: String = parts.iter().zip(written).map(|(part, value)| format!("{part}{value}")).collect();
        Some(Reason { text: text.into(), parts, shown })
    }

    fn approver(&mut self, rule: Node<'_>) -> Option<Approver> {
        let clauses = |kind| rule.all(Kind::approver).filter(move |clause| clause.has(kind));
        let roles = |reader: &mut Self, clause: Node<'_>| reader.each(clause.all(Kind::string), Self::string);
        let count = |reader: &mut Self, clause: Node<'_>| {
            let number = clause.child(Kind::number)?;
            Some(reader.count(number)?).filter(|count| (1..=MAX_APPROVERS).contains(count)).or_else(|| {
                let error = Diagnostic::error("invalid_value", number.span(), "this count is out of range");
                reader.report.fail(error.hint(format!("a rule can ask for 1 to {MAX_APPROVERS} people")))
            })
        };
        Some(Approver {
            roles: self.once(clauses(Kind::k_role), roles)?.unwrap_or_default(),
            count: self.once(clauses(Kind::k_count), count)?.unwrap_or(1),
            not_principal: self.once(clauses(Kind::k_not), |_, _| Some(()))?.is_some(),
            passkey: self.once(clauses(Kind::k_passkey), |_, _| Some(()))?.is_some(),
        })
    }

    fn remember(&mut self, node: Node<'_>) -> Option<RememberDecl> {
        let seconds = self.once(node.all(Kind::lifetime), |reader, clause| reader.seconds(clause.nth(1)?))?;
        let per = self.once(node.all(Kind::holder), |_, clause| {
            Some(if clause.has(Kind::k_tenant) { Per::Tenant } else { Per::Principal })
        })?;
        if let Some(holder) = node.child(Kind::holder).filter(|_| seconds.is_none()) {
            let error =
                Diagnostic::error("syntax", holder.span(), "an approval that outlives its conversation must end");
            return self.report.fail(error.hint("say how long it lasts: `for 90d`"));
        }
        let written = |kind| Some(node.child(kind)?.children().last()?.one_line().into());
        Some(RememberDecl {
            value: self.value(node.nth(1)?)?,
            up_to: self.once(node.all(Kind::up_to), |reader, clause| reader.value(clause.nth(2)?))?,
            condition: self.once(node.all(Kind::proviso), Self::condition_in)?,
            terms: Remembering {
                lasting: seconds.map(|seconds| Lasting { seconds, per: per.unwrap_or(Per::Principal) }),
                up_to: written(Kind::up_to),
                condition: written(Kind::proviso),
            },
        })
    }
}
