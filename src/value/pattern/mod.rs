//! Typed patterns: lists of items, of which a value has to match one.
//!
//! On one scalar or one simple command, a pattern's answer is the `max` of its items' answers. [`Quantity::All`] is the
//! narrow reading that a list of what is permitted needs. [`Quantity::Any`] also catches other spellings of the same
//! thing, and never answers lower on a scalar. Each kind's module says exactly what changes, and when it is unknown.

pub(crate) mod account;
pub(crate) mod command;
pub(crate) mod email;
mod forbidden;
pub(crate) mod glob;
pub(crate) mod host;
mod index;
pub(crate) mod path;
mod phone;
pub(crate) mod text;
pub(crate) mod url;

use smol_str::SmolStr;

use self::index::Index;
use super::{Type, Value};
use crate::model::{Quantity, Truth};

/// What a pattern's items are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PatternKind {
    /// Texts, in which `*` is any text.
    Text,
    /// Regular expressions over text.
    Regex,
    /// Addresses, such as `*@corp.example`.
    Email,
    /// Names and ranges, such as `*.corp.example` and `10.0.0.0/8`.
    Host,
    /// URLs, such as `corp.example/docs/**`.
    Url,
    /// Paths, such as `/srv/work/**`.
    Path,
    /// Identifiers, such as `DE89*`.
    Account,
    /// Phone numbers, such as `+49 30 *`.
    Phone,
    /// Simple commands, such as `git diff *`.
    Command,
}

impl PatternKind {
    /// Every kind.
    pub const ALL: [PatternKind; 9] = [
        PatternKind::Text,
        PatternKind::Regex,
        PatternKind::Email,
        PatternKind::Host,
        PatternKind::Url,
        PatternKind::Path,
        PatternKind::Account,
        PatternKind::Phone,
        PatternKind::Command,
    ];

    /// The word that policies use.
    pub fn name(self) -> &'static str {
        match self {
            PatternKind::Text => "text",
            PatternKind::Regex => "regex",
            PatternKind::Email => "email",
            PatternKind::Host => "host",
            PatternKind::Url => "url",
            PatternKind::Path => "path",
            PatternKind::Account => "account",
            PatternKind::Phone => "phone",
            PatternKind::Command => "command",
        }
    }

    /// Whether a value of type `ty`, or the items of such a list, can match a pattern of this kind.
    pub fn applies_to(self, ty: &Type) -> bool {
        match ty {
            Type::Any => true,
            Type::List(item) => self.applies_to(item),
            Type::Text => matches!(self, PatternKind::Text | PatternKind::Regex),
            Type::Email => self == PatternKind::Email,
            Type::Host => self == PatternKind::Host,
            Type::Url => self == PatternKind::Url,
            Type::Path => self == PatternKind::Path,
            Type::Account => self == PatternKind::Account,
            Type::Command => self == PatternKind::Command,
            Type::Phone => self == PatternKind::Phone,
            Type::Int | Type::Decimal | Type::Bool | Type::Json | Type::Record(_) => false,
            Type::Date | Type::Time | Type::Duration | Type::Sql => false,
        }
    }
}

/// A compiled pattern.
#[derive(Clone, Debug)]
pub struct Pattern {
    kind: PatternKind,
    items: Vec<SmolStr>,
    pub(crate) parsed: Parsed,
    search: text::Search,
}

/// A pattern's items, parsed.
#[derive(Clone, Debug)]
pub(crate) enum Parsed {
    Text(Index<glob::Glob>),
    Regex(text::Regexes),
    Email(Index<email::EmailItem>),
    Host(host::Hosts),
    Url(Index<url::UrlItem>),
    Path(path::Paths),
    Account(Index<account::AccountItem>),
    Phone(Index<glob::Glob>),
    Command(Index<command::CommandItem>),
}

/// The position of each bad item, and what is wrong with it.
type Faults = Vec<(usize, String)>;

impl Pattern {
    /// Compiles `items`, or gives the position of every bad one and the reason.
    pub fn new(kind: PatternKind, items: &[impl AsRef<str>]) -> Result<Pattern, Vec<(usize, String)>> {
        let items: Vec<SmolStr> = items.iter().map(SmolStr::new).collect();
        let parsed = match kind {
            PatternKind::Text => Parsed::Text(text::compile(&items)),
            PatternKind::Regex => Parsed::Regex(text::Regexes::compile(&items)?),
            PatternKind::Email => Parsed::Email(email::compile(&items)?),
            PatternKind::Host => Parsed::Host(host::Hosts::compile(&items)?),
            PatternKind::Url => Parsed::Url(url::compile(&items)?),
            PatternKind::Path => Parsed::Path(path::Paths::compile(&items)?),
            PatternKind::Account => Parsed::Account(account::compile(&items)?),
            PatternKind::Phone => Parsed::Phone(phone::compile(&items)?),
            PatternKind::Command => Parsed::Command(command::compile(&items)?),
        };
        Ok(Pattern { kind, items, parsed, search: text::Search::default() })
    }

    /// The item of a `text` pattern that matches `text` and nothing else.
    pub fn escape(text: &str) -> String {
        text.replace('*', "\\*")
    }

    /// What its items are.
    pub fn kind(&self) -> PatternKind {
        self.kind
    }

    /// Its items, as written.
    pub fn items(&self) -> &[SmolStr] {
        &self.items
    }

    /// Whether `value` matches an item. A list or a command counts part by part; another type never matches.
    #[inline]
    pub fn matches(&self, value: &Value, quantity: Quantity) -> Truth {
        match (&self.parsed, value) {
            (Parsed::Host(hosts), Value::Host(host) | Value::Site(host)) => hosts.matches(host, quantity).into(),
            _ => self.matches_other(value, quantity),
        }
    }

    fn matches_other(&self, value: &Value, quantity: Quantity) -> Truth {
        match (&self.parsed, value) {
            (_, Value::List(items)) => quantity.over(items.iter().map(|item| self.matches(item, quantity))),
            (Parsed::Text(globs), Value::Text(text)) => text::matches(globs, text).into(),
            (Parsed::Phone(globs), Value::Phone(phone)) => text::matches(globs, phone.as_str()).into(),
            (Parsed::Regex(regexes), Value::Text(text)) => regexes.matches(text).into(),
            (Parsed::Email(items), Value::Email(email)) => email::matches(items, email, quantity).into(),
            (Parsed::Url(items), Value::Url(url)) => url::matches(items, url, quantity),
            (Parsed::Path(paths), Value::Path(path)) => paths.matches(path, quantity),
            (Parsed::Account(items), Value::Account(account)) => account::matches(items, account, quantity).into(),
            (Parsed::Command(items), Value::Command(command)) => command::matches(items, command, quantity),
            // No wildcard arm, so that a new kind of pattern fails to compile here rather than silently matching
            // nothing.
            (Parsed::Text(_) | Parsed::Regex(_) | Parsed::Email(_) | Parsed::Host(_) | Parsed::Url(_), _) => {
                Truth::False
            }
            (Parsed::Path(_) | Parsed::Account(_) | Parsed::Phone(_) | Parsed::Command(_), _) => Truth::False,
        }
    }

    /// Whether a `text` or `regex` item matches some stretch of `text`.
    pub fn found_in(&self, text: &str) -> bool {
        match &self.parsed {
            Parsed::Text(globs) => self.search.finds(globs, text),
            Parsed::Regex(regexes) => regexes.found_in(text),
            _ => false,
        }
    }
}

/// Parses every item, so that all the bad ones are reported at once.
fn parse_all<T>(items: &[SmolStr], parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Faults> {
    let (mut parsed, mut faults) = (Vec::with_capacity(items.len()), Vec::new());
    for (position, item) in items.iter().enumerate() {
        match parse(item) {
            Ok(item) => parsed.push(item),
            Err(why) => faults.push((position, why)),
        }
    }
    if faults.is_empty() { Ok(parsed) } else { Err(faults) }
}
