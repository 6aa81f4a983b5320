//! Walks parsed statements for their kinds, tables and functions.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use smol_str::SmolStr;
use sqlparser::ast::{
    Expr, FromTable, Function, FunctionArguments, Ident, InTarget, ObjectName, OnConflict, OnConflictAction, OnInsert,
    Query, Select, SetExpr, SqliteOnConflict, Statement, TableFactor, TableObject, Visit, Visitor, visit_relations,
};

use super::Usage;
use super::dot_calls::DotCalls;
use crate::value::Cause;

/// Stands for the tables and functions of a statement that can reach ones which it does not name.
const UNKNOWN: &str = "*";
/// Keywords that the parser takes for functions.
const CLOCKS: [&str; 5] = ["current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"];
const MAX_DEPTH: usize = 200;
const TOO_DEEP: Cause = "SQL may nest or chain at most 200 operators";

pub(super) fn of(statements: &[Statement]) -> Result<Usage, Cause> {
    let mut walk = Walk::default();
    if let ControlFlow::Break(cause) = statements.iter().try_for_each(|statement| statement.visit(&mut walk)) {
        return Err(cause);
    }
    let Walk { mut usage, dot_calls, .. } = walk;
    usage.functions.extend(dot_calls.functions());
    // `prove` assumes that a pure `select` writes nothing. A table in a position that this walk does not know counts as
    // written, so add the kind `other`.
    if !usage.writes.is_empty() && usage.kinds.iter().all(|kind| kind == "select") {
        usage.kinds.insert("other".into());
    }
    Ok(usage)
}

#[derive(Default)]
struct Walk {
    usage: Usage,
    /// For each enclosing query, its common table expressions.
    scopes: Vec<Vec<CommonTable>>,
    /// The name of the table that was last met in a `FROM` or a join. The visitor offers it again as a relation.
    last_source: Option<*const ObjectName>,
    /// The tables of each `x IN table`. The visitor offers them as relations, after `x`.
    searched: Vec<*const ObjectName>,
    dot_calls: DotCalls,
    depth: usize,
}

struct CommonTable {
    name: Ident,
    query: *const Query,
    recursive: bool,
    /// Inside its own query, unless that is recursive, its name still means the real table.
    visible: bool,
}

impl Walk {
    fn kind(&mut self, kind: &str) {
        self.usage.kinds.insert(kind.into());
    }

    fn is_common_table(&self, name: &ObjectName) -> bool {
        let [only] = name.0.as_slice() else { return false };
        self.scopes.iter().flatten().any(|table| table.visible && only.as_ident() == Some(&table.name))
    }

    /// A table or a function that rows come from.
    fn source(&mut self, name: &ObjectName, is_function: bool) {
        if is_function {
            self.usage.functions.insert(spell(name));
        } else if !self.is_common_table(name) {
            self.usage.reads.insert(spell(name));
        }
    }

    /// `TABLE name` and the depth of a chain of unions, for which the visitor has no hook.
    fn body(&mut self, body: &SetExpr, depth: usize) -> ControlFlow<Cause> {
        match body {
            _ if depth > MAX_DEPTH => return ControlFlow::Break(TOO_DEEP),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(left, depth + 1)?;
                self.body(right, depth + 1)?;
            }
            SetExpr::Table(table) => {
                let parts: Vec<Ident> = table.schema_name.iter().chain(&table.table_name).cloned().collect();
                self.usage.reads.insert(spell(&parts.into()));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Walk {
    type Break = Cause;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<Cause> {
        let writes = &mut self.usage.writes;
        let kind = match statement {
            // `WITH … DELETE` is parsed as a query around that statement.
            Statement::Query(query) => match *query.body {
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                    return ControlFlow::Continue(());
                }
                _ => "select",
            },
            Statement::Insert(insert) => {
                let updates = !matches!(
                    insert.on,
                    None | Some(OnInsert::OnConflict(OnConflict { action: OnConflictAction::DoNothing, .. }))
                );
                if let TableObject::TableName(name) = &insert.table
                    && (updates || insert.returning.is_some())
                {
                    self.usage.reads.insert(spell(name));
                }
                let replaces = insert.replace_into || insert.overwrite || insert.or == Some(SqliteOnConflict::Replace);
                self.usage
                    .kinds
                    .extend(updates.then(|| "update".into()).into_iter().chain(replaces.then(|| "delete".into())));
                "insert"
            }
            Statement::Update(update) => {
                add_relations(&update.table, writes);
                "update"
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                add_relations(from, writes);
                // In MySQL, `DELETE FROM o USING orders o` deletes from `orders`.
                let targets: BTreeSet<SmolStr> = writes.clone();
                for table in delete.using.iter().flatten() {
                    let factors = [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation));
                    for factor in factors {
                        match factor {
                            TableFactor::Table { alias, .. }
                                if alias
                                    .as_ref()
                                    .is_none_or(|alias| !targets.contains(&*alias.name.value.to_lowercase())) => {}
                            _ => add_relations(factor, writes),
                        }
                    }
                }
                "delete"
            }
            Statement::Merge(merge) => {
                add_relations(&merge.table, writes);
                "merge"
            }
            Statement::Drop { names, .. } => {
                writes.extend(names.iter().map(spell));
                "drop"
            }
            Statement::ExplainTable { table_name, .. } => {
                self.usage.reads.insert(spell(table_name));
                self.last_source = Some(table_name);
                "explain"
            }
            Statement::Explain { .. } => "explain",
            Statement::Truncate(_) => "truncate",
            Statement::CreateTable(_) | Statement::CreateView(_) | Statement::CreateIndex(_) => "create",
            Statement::AlterTable(_) => "alter",
            Statement::StartTransaction { .. } | Statement::Commit { .. } | Statement::Rollback { .. } => "transaction",
            _ => {
                for names in [&mut self.usage.reads, writes, &mut self.usage.functions] {
                    names.insert(UNKNOWN.into());
                }
                "other"
            }
        };
        self.kind(kind);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Cause> {
        let tables = query.with.iter().flat_map(|with| {
            with.cte_tables.iter().map(|table| CommonTable {
                name: table.alias.name.clone(),
                query: &*table.query,
                recursive: with.recursive,
                visible: false,
            })
        });
        let tables = tables.collect();
        // A recursive common table sees itself and those before it, but in MySQL not those after it.
        for table in self.scopes.last_mut().into_iter().flatten().filter(|table| std::ptr::eq(table.query, query)) {
            table.visible = table.recursive;
        }
        self.scopes.push(tables);
        if !query.locks.is_empty() {
            self.kind("lock");
        }
        self.body(&query.body, 0)
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Cause> {
        self.scopes.pop();
        for table in self.scopes.last_mut().into_iter().flatten() {
            table.visible |= std::ptr::eq(table.query, query);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Cause> {
        if let Some(into) = &select.into {
            self.kind("create");
            let names = into.targets.iter().map(|target| target.to_string().replace(['"', '`'], "").to_lowercase());
            self.usage.writes.extend(names.map(SmolStr::from));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Cause> {
        match factor {
            TableFactor::Table { name, alias, args: Some(_), .. } | TableFactor::Function { name, alias, .. } => {
                self.source(name, true);
                self.dot_calls.add_source(Some(name), alias.as_ref());
                self.last_source = Some(name);
            }
            TableFactor::Table { name, .. } => {
                self.source(name, false);
                self.last_source = Some(name);
            }
            TableFactor::UNNEST { alias, .. } | TableFactor::TableFunction { alias, .. } => {
                self.dot_calls.add_source(None, alias.as_ref());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// A table that was not already seen as a source of rows counts as written.
    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Cause> {
        if self.last_source != Some(name) && !self.searched.contains(&std::ptr::from_ref(name)) {
            self.usage.writes.insert(spell(name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Cause> {
        match expr {
            Expr::Function(Function { name, args: FunctionArguments::None, .. }) if CLOCKS.contains(&&*spell(name)) => {
            }
            Expr::Function(function) => drop(self.usage.functions.insert(spell(&function.name))),
            Expr::In { target: InTarget::Table { name, args }, .. } => {
                self.source(name, args.is_some());
                self.searched.push(name);
            }
            _ => self.dot_calls.add(expr),
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH { ControlFlow::Break(TOO_DEEP) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Cause> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

fn add_relations(node: &impl Visit, names: &mut BTreeSet<SmolStr>) {
    let _: ControlFlow<()> = visit_relations(node, |name| {
        names.insert(spell(name));
        ControlFlow::Continue(())
    });
}

fn spell(name: &ObjectName) -> SmolStr {
    let parts = name.0.iter().map(|part| part.as_ident().map_or(UNKNOWN, |part| &part.value).to_lowercase());
    parts.collect::<Vec<_>>().join(".").into()
}
