//! Reads declarations.

use sha2::{Digest as _, Sha256};

use super::AstBuilder;
use super::ast::{
    ConditionDecl, ControlDecl, Digest, FieldDecl, Fields, ImportDecl, InvariantDecl, KeyedDecl, LookupDecl, Name,
    PatternDecl, RecordDecl, ReturnsDecl, StoreDecl, Syntax, TableDecl, ToolDecl, TypeExpr, ValueDecl,
};
use super::tree::{Kind, Node};
use crate::lang::{Diagnostic, Never, Verify};
use crate::model::{Trust, Verdict};

impl AstBuilder<'_> {
    pub(super) fn declaration(&mut self, node: Node<'_>, syntax: &mut Syntax) -> Option<()> {
        let second = node.nth(1)?;
        match node.kind() {
            Kind::labels => syntax.labels.extend(self.names(node)?),
            Kind::tags => syntax.tags.extend(self.names(node)?),
            Kind::facts => syntax.facts.push(self.string(second)?.into()),
            Kind::programs => syntax.programs.extend(self.each(second.all(Kind::string), Self::name)?),
            Kind::scope => syntax.scope.own.push(self.fields(second)?),
            Kind::attributes => syntax.principal.own.push(self.fields(second)?),
            Kind::import => syntax.imports.push(ImportDecl {
                path: self.name(second)?,
                name: self.name(node.child(Kind::word)?)?,
                prefix: self.once(node.all(Kind::prefix), |reader, clause| reader.string(clause.nth(1)?))?,
            }),
            Kind::named_value => {
                let (name, value) = (self.name(second)?, self.value(node.child(Kind::value)?)?);
                syntax.values.push(ValueDecl { name, value, digest: digest(node) });
            }
            Kind::lookup => syntax.lookups.push(LookupDecl {
                keyed: self.keyed(node)?,
                providers: self.each(node.child(Kind::providers)?.all(Kind::provider), |reader, provider| {
                    let at = reader.once(provider.all(Kind::at), |reader, at| reader.json_path(at.nth(1)?))?;
                    Some((reader.name(provider.nth(0)?)?, at.unwrap_or_default()))
                })?,
            }),
            Kind::table => syntax.tables.push(TableDecl {
                keyed: self.keyed(node)?,
                rows: self.each(node.all(Kind::array).flat_map(|rows| rows.all(Kind::json)), |reader, row| {
                    Some((reader.json(row)?, row.span()))
                })?,
                file: self.data_file(node)?,
            }),
            Kind::record => {
                syntax.records.push(RecordDecl { name: self.name(second)?, fields: self.fields(node.nth(2)?)? });
            }
            Kind::pattern => syntax.patterns.push(PatternDecl {
                name: self.name(second)?,
                kind: self.name(node.nth(3)?)?,
                items: self.each(node.all(Kind::strings).flat_map(|list| list.all(Kind::string)), Self::name)?,
                file: {
                    let column = self.once(node.all(Kind::column), |reader, clause| reader.name(clause.nth(1)?))?;
                    self.data_file(node)?.map(|file| (file, column))
                },
                digest: digest(node),
                span: node.span(),
            }),
            Kind::named_condition => syntax.conditions.push(ConditionDecl {
                name: self.name(second)?,
                body: self.condition_in(node)?,
                digest: digest(node),
            }),
            Kind::invariant => {
                let never = node.child(Kind::never)?;
                syntax.invariants.push(InvariantDecl {
                    name: self.name(second)?,
                    never: if never.has(Kind::k_unattended) { Never::Unattended } else { Never::Permitted },
                    targets: self.targets(never.child(Kind::targets)?)?,
                    when: self.once(node.all(Kind::when), Self::condition_in)?,
                    span: node.span(),
                });
            }
            Kind::store => syntax.stores.push(StoreDecl {
                name: self.name(second)?,
                members: self.names(node)?,
                system_prompt: node.has(Kind::system_prompt),
                span: node.span(),
            }),
            Kind::tool => syntax.tools.push(self.tool(node)?),
            Kind::rule_decl => syntax.rules.push(self.rule(node)?),
            Kind::test => syntax.tests.push(self.test(node, &mut syntax.mentions)?),
            _ => return None,
        }
        Some(())
    }

    /// Reads a clause that may stand at most once. The inner `None` means that it is not there.
    pub(super) fn once<'t, T>(
        &mut self,
        mut clauses: impl Iterator<Item = Node<'t>>,
        read: impl FnOnce(&mut Self, Node<'t>) -> Option<T>,
    ) -> Option<Option<T>> {
        let Some(first) = clauses.next() else { return Some(None) };
        for keyword in clauses.filter_map(|again| again.nth(0)) {
            let error = Diagnostic::error("duplicate", keyword.span(), format!("`{}` is given twice", keyword.text()));
            self.report.add(error.hint("join the two, or remove one"));
        }
        read(self, first).map(Some)
    }

    fn keyed(&mut self, node: Node<'_>) -> Option<KeyedDecl> {
        Some(KeyedDecl {
            name: self.name(node.nth(1)?)?,
            ty: self.type_in(node)?,
            key: self.names(node.child(Kind::keyed_by)?.nth(1)?)?,
            digest: digest(node),
            span: node.span(),
        })
    }

    fn data_file(&mut self, node: Node<'_>) -> Option<Option<Name>> {
        self.once(node.all(Kind::data_file), |reader, clause| reader.name(clause.nth(1)?))
    }

    fn fields(&mut self, node: Node<'_>) -> Option<Fields> {
        let fields = self.each(node.all(Kind::field), |reader, field| {
            let (name, ty) = (reader.name(field.nth(0)?)?, reader.type_in(field)?);
            Some(FieldDecl { name, ty, optional: field.has(Kind::question), span: field.span() })
        })?;
        Some(Fields { fields, open: node.has(Kind::rest), span: node.span() })
    }

    fn type_in(&mut self, parent: Node<'_>) -> Option<TypeExpr> {
        let whole = parent.child(Kind::value_type)?;
        let node = whole.nth(0)?;
        Some(match node.kind() {
            Kind::list_type => TypeExpr::List(Box::new(self.type_in(node)?)),
            Kind::fields => TypeExpr::Record(self.fields(node)?),
            _ => TypeExpr::Named(Name { text: whole.tokens().map(Node::text).collect(), span: whole.span() }),
        })
    }

    fn tool(&mut self, node: Node<'_>) -> Option<ToolDecl> {
        let clauses = |kind| node.all(Kind::tool_body).flat_map(move |body| body.all(kind));
        let controls = self.each(clauses(Kind::control), |reader, clause| {
            let destination = clause.has(Kind::k_destination);
            reader.each(clause.all(Kind::path), |reader, path| {
                Some(ControlDecl { path: reader.names(path)?, destination, span: path.span() })
            })
        });
        let returns = self.each(clauses(Kind::returns), Self::returns);
        Some(ToolDecl {
            name: self.name(node.nth(1)?)?,
            args: self.fields(node.child(Kind::parameters)?)?,
            tags: self.once(node.all(Kind::tagged), Self::names)?.unwrap_or_default(),
            resource: self.once(clauses(Kind::resource), |reader, clause| reader.fields(clause.nth(1)?))?,
            saves: self.once(clauses(Kind::saves), |reader, clause| {
                Some((reader.names(clause)?, reader.once(clause.all(Kind::duration), Self::seconds)?))
            })?,
            verify: self.once(clauses(Kind::verify), |_, clause| {
                Some(if clause.has(Kind::k_facts) { Verify::FactsOnly } else { Verify::Judgments })
            })?,
            controls: controls?.into_iter().flatten().collect(),
            returns: returns?,
            span: node.span(),
        })
    }

    fn returns(&mut self, node: Node<'_>) -> Option<ReturnsDecl> {
        Some(ReturnsDecl {
            trust: if node.has(Kind::k_trusted) { Trust::Trusted } else { Trust::Untrusted },
            saved: node.has(Kind::k_saved),
            at: self.once(node.all(Kind::at), |reader, at| reader.json_path(at.nth(1)?))?,
            kind: self.once(node.all(Kind::as_type), Self::type_in)?,
            max: self.once(node.all(Kind::max), |reader, max| usize::try_from(reader.count(max.nth(1)?)?).ok())?,
            labels: self.once(node.all(Kind::with), Self::names)?,
            when: self.once(node.all(Kind::when), Self::condition_in)?,
            span: node.span(),
        })
    }
}

/// The verdict that `node` starts with.
pub(super) fn verdict(node: Node<'_>) -> Verdict {
    match node.children().map(Node::kind).find(|kind| *kind != Kind::k_shadow) {
        Some(Kind::k_allow) => Verdict::Allow,
        Some(Kind::k_confirm) => Verdict::Confirm,
        _ => Verdict::Deny,
    }
}

pub(super) fn digest(node: Node<'_>) -> Digest {
    digest_of(node.tokens())
}

/// Commas are left out, since a trailing one is layout.
pub(super) fn digest_of<'t>(tokens: impl Iterator<Item = Node<'t>>) -> Digest {
    let mut hasher = Sha256::new();
    for token in tokens.filter(|token| token.kind() != Kind::comma) {
        hasher.update(token.text());
        hasher.update([0xff]);
    }
    hasher.finalize().into()
}
