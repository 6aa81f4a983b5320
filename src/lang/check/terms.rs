//! Gives the values of a condition their types.

use super::compiler::{Compiler, Place};
use super::types::field;
use crate::lang::report::{one_of, quote};
use crate::lang::syntax::ast::{Expr, ExprKind, Name};
use crate::lang::{Diagnostic, Span, Term};
use crate::model::{Json, from_json};
use crate::value::{Accessor, Record, Type, Value};

/// The words that a value can start with.
pub const ROOTS: [&str; 10] =
    ["args", "resource", "scope", "principal", "tool", "controls", "destinations", "links", "conversation", "carried"];

#[derive(Clone)]
pub struct Typed {
    pub term: Term,
    pub ty: Type,
    /// For `controls`, `destinations` and `links` and their items: the types that an item can have on this tool.
    /// One rule spans tools, so a comparison that none of them fits is false rather than an error.
    pub loose: Option<Vec<Type>>,
    /// It is written `.site` or `.host`, although on this tool it may be an item that has neither.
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

    /// An ill-typed link is a `text`, but no literal or pattern may be read as one: it would match what is no link.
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

    /// The types as which a literal or an inline pattern beside this value is read. Beside a site, that is never a
    /// type that takes any text: an account called `corp.example` is not that site.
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
    pub fn value(&mut self, written: &Expr) -> Option<Typed> {
        let mut optionals = Vec::new();
        let value = self.reach(written, &mut optionals)?;
        self.none_of(&optionals).map(|()| value)
    }

    /// A list, which counts as empty if it is absent, and what its items are like.
    pub fn list(&mut self, written: &Expr) -> Option<(Term, Typed)> {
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
    pub fn call_value(&mut self, written: &Expr, purpose: &str) -> Option<Term> {
        let term = self.value(written)?.term;
        let mut windowed = false;
        term.walk(&mut |term| windowed |= matches!(term, Term::Window(_)));
        if windowed || written.is_literal() {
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
    pub fn reach<'e>(&mut self, written: &'e Expr, optionals: &mut Vec<Optional<'e>>) -> Option<Typed> {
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
            ExprKind::Member(base, name) => {
                let (value, optional) = self.member(base, name, optionals)?;
                if optional && !self.state.present.contains(&value.term) {
                    optionals.push(Optional { term: value.term.clone(), written });
                }
                Some(value)
            }
            ExprKind::Window { amount, per, within } => self.window(amount.as_deref(), *per, *within, span),
            ExprKind::Trust(_) => {
                self.fail(span, "a trust is compared with a level", "write it like `trust(d) < trusted`")
            }
            ExprKind::Sources(_) => {
                self.fail(span, "`sources` stands only after `in`", "write it like `read_inbox in sources(d)`")
            }
        }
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
        let hint = match word {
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
                let known = variables.chain(ROOTS).chain(["true", "false"]).chain(self.names.conditions.names());
                let hint = "an argument is `args.NAME`, and text stands in double quotes";
                return self.report.unknown((word, span), format!("{} means nothing here", quote(word)), known, hint);
            }
        };
        self.fail(span, format!("{} is not a value", quote(word)), hint)
    }

    fn written_list(&mut self, items: &[Expr]) -> Option<Typed> {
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
    fn member<'e>(&mut self, base: &'e Expr, name: &Name, optionals: &mut Vec<Optional<'e>>) -> Option<(Typed, bool)> {
        let (tool, scope) = (self.tool, self.scope);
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
            "principal" => Some((self.principal(name)?, false)),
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

    fn principal(&mut self, name: &Name) -> Option<Typed> {
        match name.text.as_str() {
            "id" => Some(Typed::new(Term::PrincipalId, Type::Text)),
            "tenant" => Some(Typed::new(Term::Tenant, Type::Text)),
            "roles" => Some(Typed::new(Term::Roles, Type::Text).listed()),
            other => {
                let message = format!("`principal` has no field {}", quote(other));
                self.report.unknown(name.at(), message, ["id", "tenant", "roles"], "use `id`, `tenant` or `roles`")
            }
        }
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
        (ExprKind::Text(text), Type::Json) => ty.read(&Json::String(text.clone())),
        (ExprKind::Text(text), _) | (ExprKind::Number(text), Type::Int | Type::Decimal) => ty.parse(text),
        (ExprKind::Number(digits), Type::Json) => {
            ty.read(&from_json(digits.as_bytes()).map_err(|_| misfit("JSON has no such number".to_owned()))?)
        }
        (ExprKind::Bool(value), Type::Bool | Type::Json) => ty.read(&Json::Bool(*value)),
        (_, Type::Int | Type::Decimal) => return Err(misfit("write a number".to_owned())),
        (_, Type::Bool) => return Err(misfit("write `true` or `false`".to_owned())),
        _ => return Err(misfit("write it in double quotes".to_owned())),
    };
    read.map_err(|error| misfit(error.to_string()))
}
