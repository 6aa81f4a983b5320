//! Checks lookups and tables, and reads the data of tables and patterns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::Names;
use super::types::{Types, field};
use crate::lang::data::{Files, Row};
use crate::lang::report::{Report, quote};
use crate::lang::syntax::ast::{KeyedDecl, LookupDecl, Name, PatternDecl, TableDecl};
use crate::lang::{Diagnostic, Key, Lookup, Provider, Table, Tool};
use crate::model::{Json, Trust};
use crate::value::{Field, Pattern, Record, Type, Value};

/// The lookups and tables, by their positions among the declarations. One with an error is `None`.
#[derive(Default)]
pub struct KeyedTypes {
    pub lookups: Vec<Option<Lookup>>,
    pub tables: Vec<Option<Table>>,
}

pub fn declare(
    names: &Names<'_>,
    types: &mut Types<'_>,
    tools: &[Tool],
    files: &Files,
    report: &mut Report,
) -> KeyedTypes {
    KeyedTypes {
        lookups: names.lookups.iter().map(|written| lookup(written, names, types, tools, report)).collect(),
        tables: names.tables.iter().map(|written| table(written, types, files, report)).collect(),
    }
}

fn record(written: &KeyedDecl, types: &mut Types<'_>, report: &mut Report) -> Option<Arc<Record>> {
    match types.resolve(&written.ty, report) {
        Type::Record(record) => Some(record),
        Type::Any => None,
        other => report.fail(
            Diagnostic::error("type", written.name.span, format!("this holds `{other}`, and a record is needed"))
                .hint("name a `record`, or write its fields: `{ id: text, amount: decimal }`"),
        ),
    }
}

/// The field `name` of `record`, if it can be a key: always there, and of a type whose equality is never in doubt.
fn key<'r>(record: &'r Record, name: &Name, owner: &str, report: &mut Report) -> Option<(usize, &'r Field)> {
    use Type::{Account, Bool, Date, Decimal, Email, Host, Int, Phone, Text};
    let (position, key) = field(record, name, (&|| quote(owner), "field"), report)?;
    if key.optional || !matches!(key.ty, Text | Int | Decimal | Bool | Email | Host | Account | Phone | Date) {
        let error = Diagnostic::error("type", name.span, format!("{} cannot be a key", quote(&name.text)));
        return report.fail(error.hint("a key is a required text, number, bool, email, host, account, phone or date"));
    }
    Some((position, key))
}

fn lookup(
    written: &LookupDecl,
    names: &Names<'_>,
    types: &mut Types<'_>,
    tools: &[Tool],
    report: &mut Report,
) -> Option<Lookup> {
    let KeyedDecl { name, span, .. } = &written.keyed;
    let record = record(&written.keyed, types, report)?;
    let mut providers = Vec::new();
    for (source, at) in &written.providers {
        let mut found = Vec::new();
        names.expand(source.at(), &mut found, report)?;
        for tool in found.into_iter().filter_map(|position| tools.get(position)) {
            if !tool.returns.iter().any(|clause| clause.trust >= Trust::Trusted) {
                let message =
                    format!("{} returns nothing trusted, so this lookup can hold none of it", quote(&tool.name));
                return report
                    .fail(Diagnostic::error("type", source.span, message).hint("say what it `returns trusted`"));
            }
            providers.push((tool, at));
        }
    }
    let (key, key_type) = match written.keyed.key.as_slice() {
        [own] => key(&record, own, &name.text, report).map(|(position, key)| (Key::Field(position), key.ty.clone()))?,
        [root, argument] if root.text == "args" => {
            let types = providers.iter().map(|(tool, _)| Some(&key(&tool.args, argument, &tool.name, report)?.1.ty));
            let mut types = types.collect::<Option<Vec<&Type>>>()?;
            types.dedup();
            let [ty] = types.as_slice() else {
                let error = Diagnostic::error("type", argument.span, "the tools do not agree on this argument's type");
                return report.fail(error.hint("declare it alike on each, and name at least one tool"));
            };
            (Key::Argument(argument.text.clone()), (*ty).clone())
        }
        other => {
            let error = Diagnostic::error("syntax", other.first()?.span.to(other.last()?.span), "this is not a key");
            return report.fail(error.hint("name a field of the record, or the tool's argument as `args.NAME`"));
        }
    };
    providers.sort_by_key(|(tool, _)| &tool.name);
    let providers = providers.into_iter().map(|(tool, at)| Provider { tool: tool.name.clone(), at: at.clone() });
    Some(Lookup { name: name.text.clone(), record, key, key_type, providers: providers.collect(), span: *span })
}

fn table(written: &TableDecl, types: &mut Types<'_>, files: &Files, report: &mut Report) -> Option<Table> {
    let KeyedDecl { name, span, .. } = &written.keyed;
    let record = record(&written.keyed, types, report)?;
    let [key_name] = written.keyed.key.as_slice() else {
        let error = Diagnostic::error("syntax", written.keyed.key.last()?.span, "this is not a key");
        return report.fail(error.hint("name one of the table's fields"));
    };
    let (key, _) = key(&record, key_name, &name.text, report)?;
    let given = match &written.file {
        Some(path) => files.rows(path, &record.fields, report)?,
        None => written.rows.iter().map(|(cells, span)| Row { cells: cells.clone(), span: *span }).collect(),
    };
    // Ignore extra columns in a data file. In a row written in the policy, an undeclared field is probably a typo.
    let read_as = Record { open: record.open || written.file.is_some(), ..(*record).clone() };
    let mut rows = BTreeMap::new();
    for Row { cells, span } in given {
        let fault = match read_as.read(&cells) {
            Ok(fields) => match rows.insert(fields.get(key)?.key(), fields.clone()) {
                Some(other) if other != fields => format!("an earlier row has the same {}", quote(&key_name.text)),
                _ => continue,
            },
            Err(why) => why.to_string(),
        };
        let error = Diagnostic::error("invalid_data", span, format!("this is no row of {}", quote(&name.text)));
        report.add(error.hint(fault));
    }
    let index = rows.keys().cloned().zip(0..).collect();
    Some(Table {
        name: name.text.clone(),
        record,
        key,
        rows: rows.into_values().map(Value::Record).collect(),
        index,
        span: *span,
    })
}

/// Fills in the items of a pattern that come from a file. Each matches one value, whatever characters it has.
pub fn read_pattern(written: &mut PatternDecl, files: &Files, report: &mut Report) -> Option<()> {
    let (path, column) = written.file.as_ref()?;
    use Type::{Account, Email, Host, Path, Phone, Text};
    let Some(ty @ (Text | Email | Host | Path | Account | Phone)) = Type::named(&written.kind.text) else {
        let error = Diagnostic::error("type", written.kind.span, "this kind of pattern cannot come from a file");
        return report.fail(error.hint("cells are values: use `text`, `email`, `host`, `path`, `account` or `phone`"));
    };
    if column.is_none() && !path.text.to_ascii_lowercase().ends_with(".json") {
        let error = Diagnostic::error("syntax", path.span, "this does not say which column to read");
        return report.fail(error.hint("add `column NAME`, with a name from the file's first row"));
    }
    let name = column.as_ref().map_or_else(|| "value".into(), |column| column.text.clone());
    let column = Field { name, ty, optional: false };
    let mut items = Vec::new();
    for Row { cells, span } in files.rows(path, std::slice::from_ref(&column), report)? {
        let item = match cells.get(&column.name).map(|cell| (cell, column.ty.read(cell))) {
            // Skip blank cells. A JSON row that has other keys but not this one is an error: it is probably misspelt.
            None if cells == Json::Object(Box::default()) => continue,
            Some((Json::Null, _)) => continue,
            None => Err(format!("it has no {}; say which key to read with `column NAME`", quote(&column.name))),
            Some((_, Ok(Value::Text(text)))) => Ok(Pattern::escape(&text)),
            Some((_, Ok(value))) if value.to_string().contains('*') => {
                Err("a cell is one value, and `*` is no wildcard".into())
            }
            Some((_, Ok(value))) => Ok(value.to_string()),
            Some((_, Err(why))) => Err(why.to_string()),
        };
        match item {
            Ok(text) => items.push(Name { text: text.into(), span }),
            Err(why) => {
                let message = format!("this row has no `{}` for {}", column.ty, quote(&written.name.text));
                report.add(Diagnostic::error("invalid_data", span, message).hint(why));
            }
        }
    }
    written.items = items;
    Some(())
}
