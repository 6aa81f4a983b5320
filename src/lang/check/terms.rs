//! Gives the values of a condition their types.

use super::compiler::{Compiler, Place};
use super::names::Names;
use super::types::field;
use crate::lang::report::{one_of, quote};
use crate::lang::syntax::ast::{Expr, ExprKind, Name};
use crate::lang::{Diagnostic, Keyed, Span, Term};
use crate::model::{Json, from_json};
use crate::value::{Accessor, Calendar, Record, Type, Value, Zone};

/// The words that a value can start with.
pub const ROOTS: [&str; 10] =
    ["args", "resource", "scope", "principal", "tool", "controls", "destinations", "links", "conversation", "carried"];

/// Whether `word` is a built-in value whose name a variable or a condition may take.
pub fn is_yielding(word: &str) -> bool {
    matches!(word, "now" | "today") || Calendar::WEEKDAYS.contains(&word)
}

#[derive(Clone)]
pub struct Typed {
    pub term: Term,
    pub ty: Type,
    /// For `controls`, `destinations` and `links` and their items: the types that an item can have on this tool.
    /// One rule spans tools, so a comparison that none of them fits is false rather than an error.
    pub loose: Option<Vec<Type>>,
    /// Whether this is the `.site` or `.host` of a loose item. On this tool the item may have neither, and is then
    /// unchanged.
    pub site: bool,
}

impl Typed {
    pub fn new(term: Term, ty: Type) -> Typed {
        Typed { term, ty, loose: None, site: false }
    }

    fn one_of(term: Term, kinds: impl IntoIterator<Item = Type>) -> Typed {
        let mut distinct = Vec::new();
        for kind in kinds {
            if !distinct.contains(&kind) {
                distinct.push(kind);
            }
        }
        let ty = if let [only] = distinct.as_slice() { only.clone() } else { Type::Any };
        Typed { term, ty, loose: Some(distinct), site: false }
    }

    /// The list that `term` gives, of items like this one.
    fn listed(self) -> Typed {
        Typed { ty: Type::List(Box::new(self.ty)), ..self }
    }

    /// The type of a list of links. A malformed link is a `text` at run time, but `text` is left out here so that no
    /// literal or pattern can match one.
    fn links(term: Term) -> Typed {
        Typed::one_of(term, [Type::Url, Type::Email]).listed()
    }

    pub fn is_loose(&self) -> bool {
        self.loose.is_some()
    }

    /// The types that this value can have; for a loose list, that its items can.
    pub fn kinds(&self) -> &[Type] {
        self.loose.as_deref().unwrap_or(std::slice::from_ref(&self.ty))
    }

    /// The types to parse a literal or inline pattern as, when it is compared with this value. After `.site` or
    /// `.host`, only host and email: an account called `corp.example` must not match that site.
    pub fn readings(&self) -> impl Iterator<Item = &Type> {
        self.kinds().iter().filter(|kind| !self.site || matches!(kind, Type::Host | Type::Email))
    }

    pub fn describe(&self) -> String {
        one_of(self.kinds().iter().map(|kind| quote(&kind.to_string())))
    }
}

/// An optional that is read where it is not known to be present.
pub struct Optional<'e> {
    pub term: Term,
    written: &'e Expr,
}

impl<'a> Compiler<'a> {
    /// A value that is sure to be there.
    pub fn value(&mut self, written: &'a Expr) -> Option<Typed> {
        let mut optionals = Vec::new();
        let value = self.reach(written, &mut optionals)?;
        self.none_of(&optionals).map(|()| value)
    }

    /// A list, which counts as empty if it is absent, and what its items are like.
    pub fn list(&mut self, written: &'a Expr) -> Option<(Term, Typed)> {
        let mut optionals = Vec::new();
        let Typed { term, ty, loose, .. } = self.reach(written, &mut optionals)?;
        let item = match ty {
            Type::List(item) => *item,
            Type::Any if loose.as_ref().is_some_and(Vec::is_empty) => Type::Any,
            other => {
                let hint = "compare a single value with `==`, `matches` or `contains`";
                return self.fail(written.span, format!("this is of type `{other}`, and a list is needed"), hint);
            }
        };
        optionals.retain(|optional| optional.term != term);
        self.none_of(&optionals)?;
        Some((term, Typed { term: Term::Const(Value::Absent), ty: item, loose, site: false }))
    }

    /// A value that comes from the call, as the input of `purpose`.
    pub fn call_value(&mut self, written: &'a Expr, purpose: &str) -> Option<Term> {
        let term = self.value(written)?.term;
        if term.contains(|term| matches!(term, Term::Window(_))) || written.is_literal() {
            let message = format!("`{purpose}` takes a value of the call");
            return self.fail(written.span, message, "name an argument, such as `args.to`, or a variable");
        }
        Some(term)
    }

    fn none_of(&mut self, optionals: &[Optional<'_>]) -> Option<()> {
        let Some(Optional { written, .. }) = optionals.last() else { return Some(()) };
        let path = written.path();
        let message = format!("{} may be absent on {}", quote(&path), quote(&self.tool.name));
        let hint = format!("ask first: `has {path} and ...`, or `not has {path} or ...`");
        self.report.fail(Diagnostic::error("maybe_absent", written.span, message).hint(hint))
    }

    /// A value, noting in `optionals` each step towards it that may be absent.
    pub fn reach(&mut self, written: &'a Expr, optionals: &mut Vec<Optional<'a>>) -> Option<Typed> {
        let span = written.span;
        self.grow(1, span)?;
        match &written.kind {
            ExprKind::Word(word) => self.word(word, span),
            ExprKind::Text(text) => Some(Typed::new(Term::Const(Value::Text(text.clone())), Type::Text)),
            ExprKind::Bool(value) => Some(Typed::new(Term::Const(Value::Bool(*value)), Type::Bool)),
            ExprKind::Number(digits) => {
                let ty = if digits.contains(['.', 'e', 'E']) { Type::Decimal } else { Type::Int };
                let value = literal(written, &ty).map_err(|error| self.report.add(error)).ok()?;
                Some(Typed::new(Term::Const(value), ty))
            }
            ExprKind::List(items) => self.written_list(items),
            ExprKind::Duration(_) => {
                Some(Typed::new(Term::Const(literal(written, &Type::Duration).ok()?), Type::Duration))
            }
            ExprKind::ToolWithout(prefix) => {
                let name = self.tool.name.strip_prefix(prefix.as_str()).unwrap_or(&self.tool.name);
                Some(Typed::new(Term::Const(Value::Text(name.into())), Type::Text))
            }
            ExprKind::Member(base, name) => {
                self.member(base, name, optionals).map(|found| self.noting(found, written, optionals))
            }
            ExprKind::Keyed(base, key) => {
                self.row(base, key, optionals).map(|row| self.noting((row, true), written, optionals))
            }
            ExprKind::Sum(operands) => self.sum(operands, span),
            ExprKind::Product(factors) => self.product(factors, span),
            ExprKind::Calendar(part, time, zone) => self.calendar(*part, time, zone.as_deref(), span),
            ExprKind::Fold(fold) => self.fold(fold),
            ExprKind::Window(window) => self.window(window, span),
            ExprKind::Trust(_) => {
                self.fail(span, "a trust is compared with a level", "write it like `trust(d) < trusted`")
            }
            ExprKind::Sources(_) => {
                self.fail(span, "`sources` stands only after `in`", "write it like `read_inbox in sources(d)`")
            }
        }
    }

    fn noting(&self, (value, optional): (Typed, bool), written: &'a Expr, optionals: &mut Vec<Optional<'a>>) -> Typed {
        if optional && !self.state.present.contains(&value.term) {
            optionals.push(Optional { term: value.term.clone(), written });
        }
        value
    }

    /// The lookup or table called `name`, and the types of its records and keys. The inner `None` is an error.
    fn keyed(&mut self, name: &str, span: Span) -> Option<Option<(Keyed, Type, Type)>> {
        let keyed = self.declared.keyed;
        let (declaration, found) = if let Some((index, written)) = self.names.lookups.find(name) {
            let lookup = keyed.lookups.get(index)?.as_ref().filter(|_| self.beyond_arguments(span).is_some());
            (&written.keyed, lookup.map(|lookup| (Keyed::Lookup(index), &lookup.record, &lookup.key_type)))
        } else {
            let (index, written) = self.names.tables.find(name)?;
            let table = keyed.tables.get(index)?.as_ref();
            (
                &written.keyed,
                table.and_then(|table| {
                    Some((Keyed::Table(index), &table.record, &table.record.fields.get(table.key)?.ty))
                }),
            )
        };
        self.state.used.push(&declaration.digest);
        Some(found.map(|(source, record, key)| (source, Type::Record(record.clone()), key.clone())))
    }

    /// `base[key]`.
    fn row(&mut self, base: &'a Expr, key: &'a Expr, optionals: &mut Vec<Optional<'a>>) -> Option<Typed> {
        let name = base.word().filter(|word| self.variable(word).is_none());
        let Some(found) = name.and_then(|name| self.keyed(name, base.span)) else {
            let (message, hint) =
                ("only a `lookup` or a `table` takes a key", "read a list's items with `any x in LIST: ...`");
            return match name {
                Some(name) => {
                    let known = self.names.lookups.names().chain(self.names.tables.names());
                    self.report.unknown(
                        (name, base.span),
                        format!("there is no lookup or table {}", quote(name)),
                        known,
                        message,
                    )
                }
                None => self.fail(base.span, message, hint),
            };
        };
        let (source, record, key_type) = found?;
        let model = Typed::new(Term::Const(Value::Absent), key_type);
        let term = if key.is_literal() {
            Term::Const(self.literals(key, &model)?.pop()?)
        } else {
            let value = self.reach(key, optionals)?;
            if !value.is_loose() {
                self.meets(&value, &model.ty, key.span)?;
            }
            value.term
        };
        Some(Typed::new(Term::Row(source, Box::new(term)), record))
    }

    /// The innermost visible variable of this name. It has no type if its list had an error.
    pub fn variable(&self, word: &str) -> Option<&Option<Typed>> {
        let visible = self.state.variables.get(self.state.hidden..)?;
        visible.iter().rev().find(|(name, _)| *name == word).map(|(_, value)| value)
    }

    /// Fails inside `returns ... when`, which is decided from the arguments alone.
    pub fn beyond_arguments(&mut self, span: Span) -> Option<()> {
        if self.place != Place::Returns {
            return Some(());
        }
        let error = Diagnostic::error("misplaced", span, "the condition of `returns` cannot read this");
        self.report.fail(error.hint("it reads `args`, and their `trust`"))
    }

    fn word(&mut self, word: &str, span: Span) -> Option<Typed> {
        if let Some(variable) = self.variable(word) {
            return variable.clone();
        }
        if let Some(found) = self.keyed(word, span) {
            return found.map(|(source, record, _)| Typed::new(Term::Rows(source), record).listed());
        }
        if let Some((day, _)) = (1..).zip(Calendar::WEEKDAYS).find(|(_, name)| *name == word) {
            return Some(Typed::new(Term::Const(Value::Int(day)), Type::Int));
        }
        let hint = match word {
            "now" => return self.beyond_arguments(span).map(|()| Typed::new(Term::Now, Type::Time)),
            "today" => {
                let today = Term::Calendar(Box::new(Term::Now), Calendar::Date, Zone::utc());
                return self.beyond_arguments(span).map(|()| Typed::new(today, Type::Date));
            }
            // A `let` name is only left here if its substitution failed, which has already been reported.
            _ if self.names.values.contains(word) => return None,
            "tool" => return Some(Typed::new(Term::Const(Value::Text(self.tool.name.clone())), Type::Text)),
            "links" => return self.beyond_arguments(span).map(|()| Typed::links(Term::Links)),
            "controls" | "destinations" => {
                self.beyond_arguments(span)?;
                self.grow(self.tool.controls.len(), span)?;
                let term = if word == "controls" { Term::Controls } else { Term::Destinations };
                let controls = self.tool.controls.iter().filter(|control| control.destination || word == "controls");
                return Some(Typed::one_of(term, controls.map(|control| control.ty.clone())).listed());
            }
            "args" | "resource" | "scope" | "principal" => format!("name one of its fields: `{word}.NAME`"),
            "carried" => "write it like `secret in carried`".to_owned(),
            "conversation" => "ask about `conversation.trust` or `conversation.labels`".to_owned(),
            _ if self.tool.args.position(word).is_some() => format!("did you mean `args.{word}`?"),
            _ if self.names.patterns.contains(word) => format!("it is a pattern: write `... matches {word}`"),
            _ if self.names.labels.contains(word) => format!("it is a label: write `{word} in conversation.labels`"),
            _ if self.names.conditions.contains(word) => "it is a condition, and stands alone".to_owned(),
            _ if self.names.tools.contains(word) => format!("write the name of a tool in quotes: `tool == \"{word}\"`"),
            _ => {
                let variables = self.state.variables.iter().skip(self.state.hidden).map(|(name, _)| *name);
                let known = variables.chain(ROOTS).chain(["true", "false", "now", "today"]).chain(Calendar::WEEKDAYS);
                let Names { conditions, values, lookups, tables, .. } = self.names;
                let known =
                    known.chain(conditions.names()).chain(values.names()).chain(lookups.names()).chain(tables.names());
                let hint = "an argument is `args.NAME`, and text stands in double quotes";
                return self.report.unknown((word, span), format!("{} means nothing here", quote(word)), known, hint);
            }
        };
        self.fail(span, format!("{} is not a value", quote(word)), hint)
    }

    fn written_list(&mut self, items: &'a [Expr]) -> Option<Typed> {
        let mut values = Vec::with_capacity(items.len());
        // A literal takes the type of the values beside it.
        let model = match items.iter().find(|item| !item.is_literal()) {
            Some(item) => Some(self.value(item)?).filter(|model| !model.is_loose()),
            None => None,
        };
        for item in items {
            let value = match &model {
                Some(model) if item.is_literal() => {
                    Typed::new(Term::Const(self.literals(item, model)?.pop()?), model.ty.clone())
                }
                _ => self.value(item)?,
            };
            if matches!(value.ty, Type::List(_)) {
                return self.fail(
                    item.span,
                    "a list cannot stand inside a written list",
                    "ask about each list in turn",
                );
            }
            values.push(value);
        }
        let constant = |value: &Typed| if let Term::Const(value) = &value.term { Some(value.clone()) } else { None };
        let term = match values.iter().map(constant).collect() {
            Some(constants) => Term::Const(Value::List(constants)),
            None => Term::List(values.iter().map(|value| value.term.clone()).collect()),
        };
        let mut item = Typed::one_of(term, values.iter().flat_map(Typed::kinds).cloned());
        if item.ty != Type::Any && !values.iter().any(Typed::is_loose) {
            item.loose = None;
        }
        Some(item.listed())
    }

    /// `base.name`, and whether it is optional.
    fn member(&mut self, base: &'a Expr, name: &Name, optionals: &mut Vec<Optional<'a>>) -> Option<(Typed, bool)> {
        let (tool, scope) = (self.tool, self.declared.scope);
        let root = base.word().unwrap_or_default();
        if matches!(root, "resource" | "scope" | "principal") {
            self.beyond_arguments(base.span)?;
        }
        match root {
            "args" => self.field(&tool.args, name, (&|| quote(&tool.name), "argument"), Term::Arg),
            "scope" => self.field(scope, name, (&|| "`scope`".to_owned(), "field"), Term::Scope),
            "resource" => {
                let (none, owner) = (Record::default(), || format!("the `resource` of {}", quote(&tool.name)));
                self.field(tool.resource.as_deref().unwrap_or(&none), name, (&owner, "field"), Term::Resource)
            }
            "principal" => self.principal(name),
            "conversation" => {
                let hint = "write `conversation.trust < trusted`, or `LABEL in conversation.labels`";
                self.fail(base.span.to(name.span), "this is not how a conversation is asked about", hint)
            }
            _ => {
                let value = self.reach(base, optionals)?;
                let Type::Record(record) = &value.ty else { return Some((self.part(value, name)?, false)) };
                let owner = || quote(&base.path());
                self.field(record, name, (&owner, "field"), |position| Term::Field(Box::new(value.term), position))
            }
        }
    }

    fn field(
        &mut self,
        record: &Record,
        name: &Name,
        called: (&dyn Fn() -> String, &str),
        term: impl FnOnce(usize) -> Term,
    ) -> Option<(Typed, bool)> {
        let (position, field) = field(record, name, called, self.report)?;
        Some((Typed::new(term(position), field.ty.clone()), field.optional))
    }

    fn principal(&mut self, name: &Name) -> Option<(Typed, bool)> {
        let attributes = self.declared.attributes;
        let fixed = match name.text.as_str() {
            "id" => Typed::new(Term::PrincipalId, Type::Text),
            "tenant" => Typed::new(Term::Tenant, Type::Text),
            "roles" => Typed::new(Term::Roles, Type::Text).listed(),
            other if attributes.position(other).is_some() => {
                return self.field(attributes, name, (&|| "`principal`".to_owned(), "field"), Term::Attribute);
            }
            other => {
                let known = attributes.fields.iter().map(|field| field.name.as_str()).chain(["id", "tenant", "roles"]);
                let hint = "use `id`, `tenant` or `roles`, or declare an attribute: `principal { NAME: TYPE }`";
                return self.report.unknown(
                    name.at(),
                    format!("`principal` has no field {}", quote(other)),
                    known,
                    hint,
                );
            }
        };
        Some((fixed, false))
    }

    fn part(&mut self, value: Typed, name: &Name) -> Option<Typed> {
        let Some(accessor) = Accessor::ALL.into_iter().find(|accessor| accessor.name() == name.text) else {
            return if value.kinds().is_empty() { Some(value) } else { self.no_part(&value, name) };
        };
        let term = Term::Part(Box::new(value.term.clone()), accessor);
        let result = match &value.loose {
            Some(kinds) if !matches!(value.ty, Type::List(_)) => {
                let parts: Vec<Option<Type>> = kinds.iter().map(|kind| accessor.result(kind)).collect();
                match parts.as_slice() {
                    [] => return Some(value),
                    // An item with no site or host stands for itself.
                    _ if matches!(accessor, Accessor::Site | Accessor::Host) => {
                        let term = if parts.iter().any(Option::is_some) { term } else { value.term };
                        let parts = parts.into_iter().zip(kinds);
                        let kinds = parts.map(|(part, kind)| part.unwrap_or_else(|| kind.clone()));
                        return Some(Typed { site: true, ..Typed::one_of(term, kinds) });
                    }
                    [first, others @ ..] => first.clone().filter(|_| others.iter().all(Option::is_some)),
                }
            }
            _ => accessor.result(&value.ty),
        };
        match result {
            Some(_) if accessor == Accessor::Links => Some(Typed::links(term)),
            Some(ty) => Some(Typed::new(term, ty)),
            None => self.no_part(&value, name),
        }
    }

    fn no_part(&mut self, value: &Typed, name: &Name) -> Option<Typed> {
        let parts = Accessor::ALL.into_iter().filter(|accessor| accessor.result(&value.ty).is_some());
        let parts: Vec<&str> = parts.map(Accessor::name).collect();
        let (ty, hint) = match &value.ty {
            Type::List(_) => (quote(&value.ty.to_string()), "ask about its items: `any x in LIST: ...`".to_owned()),
            Type::Time | Type::Date => {
                (value.describe(), "use `date`, `weekday`, `hour` or `clock`, as in `hour(now, \"UTC\")`".to_owned())
            }
            Type::Json => (value.describe(), "declare it as a record to read its fields".to_owned()),
            _ if parts.is_empty() => (value.describe(), "compare the value as a whole".to_owned()),
            _ => (value.describe(), format!("use {}", one_of(parts.iter().map(|part| format!("`.{part}`"))))),
        };
        let message = format!("on {} this is of type {ty}, which has no {}", quote(&self.tool.name), quote(&name.text));
        self.report.unknown(name.at(), message, parts, &hint)
    }
}

/// Reads a literal as a value of the type that it is compared with.
pub fn literal(written: &Expr, ty: &Type) -> Result<Value, Diagnostic> {
    let misfit = |hint: String| {
        Diagnostic::error("type", written.span, format!("this is not of type {}", quote(&ty.to_string()))).hint(hint)
    };
    let read = match (&written.kind, ty) {
        (ExprKind::List(items), Type::List(item)) => {
            return items.iter().map(|one| literal(one, item)).collect::<Result<_, _>>().map(Value::List);
        }
        (ExprKind::List(_), _) => return Err(misfit("ask whether a value is in a list with `in`".to_owned())),
        (_, Type::List(_)) => return Err(misfit("ask whether a value is in a list with `in`".to_owned())),
        (ExprKind::Text(text), Type::Int) if Calendar::WEEKDAYS.contains(&text.to_lowercase().as_str()) => {
            return Err(misfit(format!("write the day without quotes: `{}`", text.to_lowercase())));
        }
        (ExprKind::Duration(seconds), Type::Duration) => ty.parse(&format!("{seconds}s")),
        (ExprKind::Text(text), Type::Duration) if let Some(time) = Calendar::time_of_day(text) => Ok(time),
        (ExprKind::Text(text), Type::Json) => ty.read(&Json::String(text.clone())),
        (ExprKind::Text(text), _) | (ExprKind::Number(text), Type::Int | Type::Decimal) => ty.parse(text),
        (ExprKind::Number(digits), Type::Json) => {
            ty.read(&from_json(digits.as_bytes()).map_err(|_| misfit("JSON has no such number".to_owned()))?)
        }
        (ExprKind::Bool(value), Type::Bool | Type::Json) => ty.read(&Json::Bool(*value)),
        (_, Type::Int | Type::Decimal) => return Err(misfit("write a number".to_owned())),
        (_, Type::Duration) => return Err(misfit("write it with a unit, such as `30m`".to_owned())),
        (_, Type::Bool) => return Err(misfit("write `true` or `false`".to_owned())),
        _ => return Err(misfit("write it in double quotes".to_owned())),
    };
    read.map_err(|error| misfit(error.to_string()))
}
