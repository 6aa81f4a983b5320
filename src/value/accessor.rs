//! The parts of a value that a condition can read: `.site`, `.length` and the like.

use super::links::links_in;
use super::{Sql, Type, Value};

/// A part of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Accessor {
    /// The registrable domain of a URL or host.
    Site,
    /// The host of a URL or address.
    Host,
    /// A URL's scheme.
    Scheme,
    /// A URL's path.
    Path,
    /// A URL's query.
    Query,
    /// What follows the last `/` of a path, or of a text such as `owner/repository`.
    Name,
    /// The folder that holds a path.
    Parent,
    /// A text in lower case.
    Lower,
    /// How many characters a text has, or items a list.
    Length,
    /// A command's simple commands, those inside substitutions too.
    Parts,
    /// A command's words and redirect targets, read as paths.
    Paths,
    /// The files that a command redirects into, or the tables that SQL changes.
    Writes,
    /// The URLs and addresses inside a text, `json` or command.
    Links,
    /// The kinds of statement in SQL.
    Kinds,
    /// The tables that SQL reads.
    Reads,
    /// The functions that SQL calls.
    Functions,
}

impl Accessor {
    /// Every accessor.
    pub const ALL: [Accessor; 16] = [
        Accessor::Site,
        Accessor::Host,
        Accessor::Scheme,
        Accessor::Path,
        Accessor::Query,
        Accessor::Name,
        Accessor::Parent,
        Accessor::Lower,
        Accessor::Length,
        Accessor::Parts,
        Accessor::Paths,
        Accessor::Writes,
        Accessor::Links,
        Accessor::Kinds,
        Accessor::Reads,
        Accessor::Functions,
    ];

    /// The word after the dot.
    pub fn name(self) -> &'static str {
        match self {
            Accessor::Site => "site",
            Accessor::Host => "host",
            Accessor::Scheme => "scheme",
            Accessor::Path => "path",
            Accessor::Query => "query",
            Accessor::Name => "name",
            Accessor::Parent => "parent",
            Accessor::Lower => "lower",
            Accessor::Length => "length",
            Accessor::Parts => "parts",
            Accessor::Paths => "paths",
            Accessor::Writes => "writes",
            Accessor::Links => "links",
            Accessor::Kinds => "kinds",
            Accessor::Reads => "reads",
            Accessor::Functions => "functions",
        }
    }

    /// The type of this part of a value of type `of`, if it has one.
    pub fn result(self, of: &Type) -> Option<Type> {
        let list = |item| Type::List(Box::new(item));
        of.parts().contains(&self).then(|| match self {
            Accessor::Site | Accessor::Host if *of == Type::Any => Type::Any,
            Accessor::Site | Accessor::Host => Type::Host,
            Accessor::Scheme | Accessor::Path | Accessor::Query | Accessor::Name | Accessor::Lower => Type::Text,
            Accessor::Parent => Type::Path,
            Accessor::Length => Type::Int,
            Accessor::Parts => list(Type::Command),
            Accessor::Writes if *of == Type::Sql => list(Type::Text),
            Accessor::Paths | Accessor::Writes => list(Type::Path),
            Accessor::Links => list(Type::Any),
            Accessor::Kinds | Accessor::Reads | Accessor::Functions => list(Type::Text),
        })
    }
}

#[warn(clippy::wildcard_enum_match_arm)]
impl Type {
    /// The parts that its values have.
    pub fn parts(&self) -> &'static [Accessor] {
        use Accessor::{Host, Length, Links, Lower, Name, Parent, Parts, Path, Paths, Query, Scheme, Site, Writes};
        match self {
            Type::Text => &[Name, Lower, Length, Links],
            Type::Json => &[Links],
            Type::Email => &[Host],
            Type::Host => &[Site],
            Type::Url => &[Site, Host, Scheme, Path, Query],
            Type::Path => &[Name, Parent],
            Type::Command => &[Parts, Paths, Writes, Links],
            Type::Sql => Sql::PARTS,
            Type::List(_) => &[Length],
            Type::Any => &[Site, Host],
            Type::Int | Type::Decimal | Type::Bool | Type::Account | Type::Phone | Type::Record(_) => &[],
            Type::Date | Type::Time | Type::Duration => &[],
        }
    }
}

impl Value {
    /// A part of this value. Without such a part, `.site` and `.host` give the value itself and the others `Absent`.
    pub fn part(&self, accessor: Accessor) -> Value {
        let count = |count: usize| Value::Int(count as i128);
        let name = |whole: &str| Value::Text(whole.rsplit('/').next().unwrap_or_default().into());
        match (accessor, self) {
            // A `file:` URL has no host, so it stands for itself: with an empty site, naming one file would cover all.
            (Accessor::Site, Value::Url(url)) if url.has_host() => Value::Site(url.host().site()),
            (Accessor::Site, Value::Host(host)) => Value::Site(host.site()),
            (Accessor::Host, Value::Url(url)) if url.has_host() => Value::Host(url.host().clone()),
            (Accessor::Host, Value::Email(email)) => Value::Host(email.host()),
            (Accessor::Site | Accessor::Host, _) => self.clone(),
            (Accessor::Scheme, Value::Url(url)) => Value::Text(url.scheme().unwrap_or_default().into()),
            (Accessor::Path, Value::Url(url)) => Value::Text(url.path().into()),
            (Accessor::Query, Value::Url(url)) => Value::Text(url.query().unwrap_or_default().into()),
            (Accessor::Name, Value::Text(text)) => name(text),
            (Accessor::Name, Value::Path(path)) => name(path.as_str()),
            (Accessor::Parent, Value::Path(path)) => Value::Path(path.parent()),
            (Accessor::Lower, Value::Text(text)) => Value::Text(text.to_lowercase().into()),
            (Accessor::Length, Value::Text(text)) => count(text.chars().count()),
            (Accessor::Length, Value::List(items)) => count(items.len()),
            (Accessor::Parts, Value::Command(command)) => Value::List(command.parts().map(Value::Command).collect()),
            (Accessor::Paths, Value::Command(command)) => Value::List(command.paths().map(Value::Path).collect()),
            (Accessor::Writes, Value::Command(command)) => Value::List(command.writes().map(Value::Path).collect()),
            (Accessor::Links, Value::Text(text)) => Value::List(links_in(|scan| scan(text))),
            (Accessor::Links, Value::Json(json)) => {
                Value::List(links_in(|scan| json.for_each_text(&mut |text| scan(text))))
            }
            (Accessor::Links, Value::Command(command)) => Value::List(links_in(|scan| command.for_each_text(scan))),
            (_, Value::Sql(sql)) => sql.part(accessor).unwrap_or(Value::Absent),
            _ => Value::Absent,
        }
    }
}
