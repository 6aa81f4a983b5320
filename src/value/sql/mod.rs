//! SQL for PostgreSQL, MySQL and SQLite: what kinds of statement it holds, and the tables and functions that they use.

mod dot_calls;
mod quoting;
mod usage;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;

use super::{Accessor, Cause, Value};

/// One or more statements, compared by their text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sql(Arc<(SmolStr, Usage)>);

/// Every name is in lower case, with its schema if one is written.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct Usage {
    kinds: BTreeSet<SmolStr>,
    reads: BTreeSet<SmolStr>,
    writes: BTreeSet<SmolStr>,
    functions: BTreeSet<SmolStr>,
}

impl Sql {
    pub(super) const PARTS: &[Accessor] = &[Accessor::Kinds, Accessor::Reads, Accessor::Writes, Accessor::Functions];

    /// The statements, as written.
    pub fn as_str(&self) -> &str {
        &self.0.0
    }

    pub(super) fn parse(text: &str) -> Result<Sql, Cause> {
        quoting::check(text)?;
        let dialects: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &SQLiteDialect {}];
        // Skip PostgreSQL if there is a backtick: it would parse that as an operator, and the quoted name would be
        // missed.
        let mut dialects = dialects.into_iter().skip(usize::from(text.contains('`')));
        let statements = dialects.find_map(|dialect| {
            let mut parser = Parser::new(dialect).try_with_sql(text).ok()?;
            // Require the end of input: the parser stops at a stray `END`, but a database would run what follows.
            parser.parse_statements().ok().filter(|_| parser.peek_token().token == sqlparser::tokenizer::Token::EOF)
        });
        let statements = statements.filter(|all| !all.is_empty()).ok_or("expected SQL, and this does not parse")?;
        Ok(Sql(Arc::new((text.trim().into(), usage::of(&statements)?))))
    }

    pub(super) fn part(&self, accessor: Accessor) -> Option<Value> {
        let names = match accessor {
            Accessor::Kinds => &self.0.1.kinds,
            Accessor::Reads => &self.0.1.reads,
            Accessor::Writes => &self.0.1.writes,
            Accessor::Functions => &self.0.1.functions,
            _ => return None,
        };
        Some(Value::List(names.iter().cloned().map(Value::Text).collect()))
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
