//! The parts of a value that a condition can read: `.site`, `.length` and the like.

use super::links::links_in;
use super::{Type, Value};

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
    /// The files that a command redirects into.
    Writes,
    /// The URLs and addresses inside a text, `json` or command.
    Links,
}

impl Accessor {
    /// Every accessor.
    pub const ALL: [Accessor; 13] = [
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
        }
    }

    /// The type of this part of a value of type `of`, if it has one.
    pub fn result(self, of: &Type) -> Option<Type> {
        let list = |item| Type::List(Box::new(item));
        Some(match (self, of) {
            (Accessor::Site | Accessor::Host, Type::Any) => Type::Any,
            (Accessor::Site, Type::Url | Type::Host) | (Accessor::Host, Type::Url | Type::Email) => Type::Host,
            (Accessor::Scheme | Accessor::Path | Accessor::Query, Type::Url) => Type::Text,
            (Accessor::Name, Type::Text | Type::Path) => Type::Text,
            (Accessor::Parent, Type::Path) => Type::Path,
            (Accessor::Lower, Type::Text) => Type::Text,
            (Accessor::Length, Type::Text | Type::List(_)) => Type::Int,
            (Accessor::Parts, Type::Command) => list(Type::Command),
            (Accessor::Paths | Accessor::Writes, Type::Command) => list(Type::Path),
            (Accessor::Links, Type::Text | Type::Json | Type::Command) => list(Type::Any),
            _ => return None,
        })
    }
}

impl Value {
    /// A part of this value. Without such a part, `.site` and `.host` give the value itself and the others `Absent`.
    pub fn part(&self, accessor: Accessor) -> Value {
        let count = |count: usize| Value::Int(count as i128);
        let name = |whole: &str| Value::Text(whole.rsplit('/').next().unwrap_or_default().into());
        match (accessor, self) {
            // A `file:` URL has no host, and naming one file must not cover them all.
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
            _ => Value::Absent,
        }
    }
}
