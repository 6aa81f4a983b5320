//! PostgreSQL reads `x.f` as the call `f(x)` where `x` has no field `f`. So `('/etc/passwd'::text).pg_read_file` reads a file.
//!
//! The gate has no schema, so a field of any value counts as a function. A table's column does not: no built-in function
//! that takes a whole row reaches anything else.

use smol_str::SmolStr;
use sqlparser::ast::{AccessExpr, Expr, Ident, ObjectName, TableAlias};

/// The dotted names of some statements.
#[derive(Default)]
pub(super) struct DotCalls {
    /// Fields of a value in parentheses, a parameter or an item of an array.
    fields: Vec<SmolStr>,
    /// Each `source.column`.
    columns: Vec<(SmolStr, Ident)>,
    /// The functions in a `FROM`, whose rows may be plain values, with the columns that their alias declares.
    sources: Vec<(SmolStr, Vec<Ident>)>,
}

impl DotCalls {
    pub fn add_source(&mut self, function: Option<&ObjectName>, alias: Option<&TableAlias>) {
        let own = function.and_then(|name| name.0.last()?.as_ident());
        let name = alias.map(|alias| &alias.name).or(own).map_or_else(|| "unnest".into(), lower);
        let columns = alias.iter().flat_map(|alias| &alias.columns).map(|column| column.name.clone());
        self.sources.push((name, columns.collect()));
    }

    pub fn add(&mut self, expr: &Expr) {
        match expr {
            Expr::CompoundIdentifier(names) => self.add_columns(names.iter()),
            Expr::CompoundFieldAccess { root, access_chain } => {
                let fields = access_chain.iter().map(|access| match access {
                    AccessExpr::Dot(field) => names(field),
                    AccessExpr::Subscript(_) => &[],
                });
                let mut steps = [names(root)].into_iter().chain(fields);
                self.add_columns(steps.by_ref().take_while(|names| !names.is_empty()).flatten());
                self.fields.extend(steps.flatten().map(lower));
            }
            _ => {}
        }
    }

    /// The names that may be calls.
    pub fn functions(self) -> impl Iterator<Item = SmolStr> {
        let DotCalls { fields, columns, sources } = self;
        let may_call = move |(source, column): &(SmolStr, Ident)| {
            sources.iter().any(|(name, declared)| name == source && !declared.contains(column))
        };
        columns.into_iter().filter(may_call).map(|(_, column)| lower(&column)).chain(fields)
    }

    fn add_columns<'e>(&mut self, names: impl Iterator<Item = &'e Ident>) {
        let names: Vec<_> = names.collect();
        self.columns.extend(names.array_windows().map(|[source, column]| (lower(source), (*column).clone())));
    }
}

fn names(expr: &Expr) -> &[Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(names) => names,
        _ => &[],
    }
}

fn lower(name: &Ident) -> SmolStr {
    name.value.to_lowercase().into()
}
