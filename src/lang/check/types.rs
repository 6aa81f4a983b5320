//! Resolves written types.
//!
//! A type with an error becomes `Type::Any`, which cannot be declared, so that its uses are not errors too.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::names::Names;
use crate::lang::limits::{MAX_EXPANDED_FIELDS, MAX_FIELDS, MAX_NESTING};
use crate::lang::report::{Report, one_of, quote};
use crate::lang::syntax::ast::{FieldDecl, Fields, Name, RecordDecl, Shared, TypeExpr};
use crate::lang::syntax::scan::too_deep;
use crate::lang::{Diagnostic, Span};
use crate::value::{Field, Record, Type};

/// The type of one value, however many lists are around it.
pub fn innermost(mut ty: &Type) -> &Type {
    while let Type::List(item) = ty {
        ty = item;
    }
    ty
}

/// A type, and how large it is with its named records written out.
#[derive(Clone)]
struct Measured {
    ty: Type,
    fields: usize,
    depth: usize,
}

const BROKEN: Measured = Measured { ty: Type::Any, fields: 0, depth: 0 };

pub struct Types<'a> {
    names: &'a Names<'a>,
    /// `None` while a record is being resolved.
    records: HashMap<&'a str, Option<Measured>>,
}

impl<'a> Types<'a> {
    pub fn new(names: &'a Names<'a>, report: &mut Report) -> Self {
        let mut types = Types { names, records: HashMap::default() };
        for record in names.records.iter() {
            types.named_record(record, record.name.span, 0, report);
        }
        types
    }

    pub fn resolve(&mut self, written: &TypeExpr, report: &mut Report) -> Type {
        self.measure(written, 0, report).ty
    }

    pub fn record(&mut self, written: &Fields, report: &mut Report) -> Arc<Record> {
        Arc::new(self.fields(written, 0, report).0)
    }

    /// The record of `scope`, which always has `tools`.
    pub fn scope(&mut self, written: &Shared, report: &mut Report) -> Arc<Record> {
        let mut scope = self.shared("scope", written, report);
        let tools = Field { name: "tools".into(), ty: Type::List(Box::new(Type::Text)), optional: true };
        match declarations(written).find(|field| field.name.text == tools.name) {
            None => scope.fields.push(tools),
            Some(_) if scope.fields.contains(&tools) => {}
            Some(field) => {
                let error = Diagnostic::error("type", field.span, "every scope has `tools`, of type `[text]?`");
                report.add(error.hint("remove this field"));
            }
        }
        Arc::new(scope)
    }

    /// The attributes of the principal. A host may send more than a policy reads.
    pub fn attributes(&mut self, written: &Shared, report: &mut Report) -> Arc<Record> {
        for field in declarations(written).filter(|field| ["id", "tenant", "roles"].contains(&field.name.text.as_str()))
        {
            let message = format!("every principal has {}", quote(&field.name.text));
            report.add(Diagnostic::error("duplicate", field.span, message).hint("remove this field"));
        }
        Arc::new(Record { open: true, ..self.shared("principal", written, report) })
    }

    /// One record with the fields that a policy and its imports declare.
    fn shared(&mut self, what: &str, written: &Shared, report: &mut Report) -> Record {
        for again in written.own.iter().skip(1) {
            let error = Diagnostic::error("duplicate", again.span, format!("`{what}` is declared twice"));
            report.add(error.hint("put all its fields in one declaration"));
        }
        let mut whole = Record::default();
        for part in written.imported.iter().chain(written.own.first()) {
            let record = self.fields(part, 0, report).0;
            whole.open |= record.open;
            for (field, declared) in record.fields.into_iter().zip(&part.fields) {
                match whole.fields.iter().find(|known| known.name == field.name) {
                    None => whole.fields.push(field),
                    Some(known) if *known == field => {}
                    Some(_) => {
                        let message = format!("an import declares {} otherwise", quote(&field.name));
                        report.add(
                            Diagnostic::error("type", declared.name.span, message).hint("declare it alike, or once"),
                        );
                    }
                }
            }
        }
        whole
    }

    fn measure(&mut self, written: &TypeExpr, level: usize, report: &mut Report) -> Measured {
        match written {
            TypeExpr::List(item) => {
                let item = self.measure(item, level + 1, report);
                Measured { ty: Type::List(Box::new(item.ty)), depth: item.depth + 1, ..item }
            }
            TypeExpr::Record(fields) => self.measure_record(fields, level, report),
            TypeExpr::BuiltIn(ty) => Measured { ty: ty.clone(), ..BROKEN },
            TypeExpr::Named(name) => match (self.names.records.find(&name.text), Type::named(&name.text)) {
                (Some((_, record)), _) => self.named_record(record, name.span, level, report),
                (None, Some(ty)) => Measured { ty, ..BROKEN },
                (None, None) => self.unknown(name, report).unwrap_or(BROKEN),
            },
        }
    }

    fn unknown(&self, name: &Name, report: &mut Report) -> Option<Measured> {
        let words = || Type::SCALARS.iter().map(|(word, _)| *word);
        let hint = format!("a type is a list, a record, {}", one_of(words().map(quote)));
        let known = words().chain(self.names.records.names());
        report.unknown(name.at(), format!("there is no type {}", quote(&name.text)), known, &hint)
    }

    fn named_record(&mut self, record: &'a RecordDecl, used: Span, level: usize, report: &mut Report) -> Measured {
        let name = record.name.text.as_str();
        match self.records.get(name) {
            Some(Some(known)) => return known.clone(),
            Some(None) => {
                let error = Diagnostic::error("cycle", used, format!("the record {} contains itself", quote(name)));
                return report.fail(error.hint("declare the inner part as `json`")).unwrap_or(BROKEN);
            }
            None if level > MAX_NESTING => return report.fail(too_deep(used)).unwrap_or(BROKEN),
            None => {}
        }
        self.records.insert(name, None);
        let resolved = self.measure_record(&record.fields, level, report);
        self.records.insert(name, Some(resolved.clone()));
        resolved
    }

    fn measure_record(&mut self, written: &Fields, level: usize, report: &mut Report) -> Measured {
        let (record, fields, depth) = self.fields(written, level, report);
        if depth > MAX_NESTING {
            return report.fail(too_deep(written.span)).unwrap_or(BROKEN);
        }
        if fields > MAX_EXPANDED_FIELDS {
            return BROKEN;
        }
        Measured { ty: Type::Record(Arc::new(record)), fields, depth }
    }

    /// The record, its number of fields at every level, and its depth.
    fn fields(&mut self, written: &Fields, level: usize, report: &mut Report) -> (Record, usize, usize) {
        if let Some(extra) = written.fields.get(MAX_FIELDS) {
            let message = format!("a tool or record may have at most {MAX_FIELDS} fields");
            report.add(Diagnostic::error("limit", extra.span, message).hint("end the list in `..` to take the others"));
        }
        let mut record = Record { fields: Vec::new(), open: written.open };
        let (mut count, mut depth) = (0, 0);
        let mut seen = HashSet::default();
        for field in written.fields.iter().take(MAX_FIELDS) {
            if !seen.insert(&field.name.text) {
                let message = format!("{} is declared twice", quote(&field.name.text));
                report.add(Diagnostic::error("duplicate", field.name.span, message).hint("remove or rename one"));
            }
            let measured = self.measure(&field.ty, level + 1, report);
            count += 1 + measured.fields;
            depth = depth.max(measured.depth);
            record.fields.push(Field { name: field.name.text.clone(), ty: measured.ty, optional: field.optional });
        }
        if count > MAX_EXPANDED_FIELDS {
            let message = format!("with its records written out, this has more than {MAX_EXPANDED_FIELDS} fields");
            report.add(Diagnostic::error("limit", written.span, message).hint("declare what no rule reads as `json`"));
        }
        (record, count, depth + 1)
    }
}

fn declarations(shared: &Shared) -> impl Iterator<Item = &FieldDecl> {
    shared.own.iter().chain(&shared.imported).flat_map(|part| &part.fields)
}

/// The position and declaration of a field, or an error that calls the record `owner` and the field a `what`.
pub fn field<'r>(
    record: &'r Record,
    name: &Name,
    (owner, what): (&dyn Fn() -> String, &str),
    report: &mut Report,
) -> Option<(usize, &'r Field)> {
    let Some(position) = record.position(&name.text) else {
        let names = || record.fields.iter().map(|field| field.name.as_str());
        let message = format!("{} has no {what} {}", owner(), quote(&name.text));
        let hint = if record.fields.is_empty() {
            format!("declare the {what}")
        } else {
            format!("declare it, or use {}", one_of(names().map(quote)))
        };
        return report.unknown(name.at(), message, names(), &hint);
    };
    record.fields.get(position).filter(|field| *innermost(&field.ty) != Type::Any).map(|field| (position, field))
}
