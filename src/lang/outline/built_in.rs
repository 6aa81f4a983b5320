//! The names that the language provides, each with a line that says what it means.

use super::{Symbol, SymbolKind};
use crate::lang::BUILT_IN_RULES;
use crate::lang::syntax::FUNCTIONS;
use crate::model::Trust;
use crate::value::{Accessor, Calendar, PatternKind, Type};

fn symbols(kind: SymbolKind, entries: &[(&str, &'static str)]) -> Vec<Symbol> {
    entries.iter().map(|(name, meaning)| Symbol::provided(name, kind, meaning)).collect()
}

/// What a value can start with.
pub fn roots() -> Vec<Symbol> {
    let values = [
        ("args", "The call's arguments, as the tool declares them."),
        ("resource", "What the host says about the thing acted on."),
        ("scope", "What the host says that this conversation may use."),
        ("principal", "On whose behalf the call is made: `id`, `tenant`, `roles` and its attributes."),
        ("now", "The time of the decision."),
        ("today", "The date of the decision, in UTC."),
        ("tool", "The tool's name, a `text`."),
        ("controls", "Every value of every control, destinations included."),
        ("destinations", "Every value of every destination."),
        ("links", "The URLs and addresses inside the call's `text` and `json` arguments."),
        ("conversation", "What has been read so far: `trust` and `labels`."),
        ("carried", "The labels of the content that is found inside this call's arguments."),
    ];
    let functions = FUNCTIONS.map(|(name, _, meaning)| (name, meaning));
    let weekdays = Calendar::WEEKDAYS.map(|name| (name, "A day of the week, as `weekday` gives it."));
    let kinds =
        [(SymbolKind::Variable, &values[..]), (SymbolKind::Condition, &functions), (SymbolKind::Variable, &weekdays)];
    kinds.into_iter().flat_map(|(kind, entries)| symbols(kind, entries)).collect()
}

pub fn principal() -> Vec<Symbol> {
    let fields =
        [("id", "A `text`."), ("tenant", "A `text`; `default` if the host gives none."), ("roles", "A `[text]`.")];
    symbols(SymbolKind::Field, &fields)
}

pub fn conversation() -> Vec<Symbol> {
    let fields = [
        ("trust", "The lowest trust of what was read: `untrusted` or `trusted`."),
        ("labels", "The labels of everything that was read."),
    ];
    symbols(SymbolKind::Field, &fields)
}

pub fn sources() -> Vec<Symbol> {
    let sources = [
        ("quoted", "Text that the user pasted or attached."),
        ("untrusted", "Any untrusted content."),
        ("doubted", "A passage that a check doubted or refuted."),
    ];
    symbols(SymbolKind::Mark, &sources)
}

pub fn levels() -> Vec<Symbol> {
    let meaning = |level| match level {
        Trust::Refuted => "It stands in a passage that failed its check. The lowest level.",
        Trust::Untrusted => "Nothing vouches for it.",
        Trust::Trusted => "It stands in a trusted field.",
        Trust::User => "It stands in the user's own words. The highest level.",
    };
    Trust::ALL.map(|level| Symbol::provided(level.as_str(), SymbolKind::Mark, meaning(level))).into()
}

/// The parts that a value of type `ty` has, or of any type.
pub fn parts(ty: Option<&Type>) -> Vec<Symbol> {
    let meaning = |accessor| match accessor {
        Accessor::Site => "The registrable domain of a `url` or `host`.",
        Accessor::Host => "The host of a `url` or `email`.",
        Accessor::Scheme => "The scheme of a `url`, as `text`.",
        Accessor::Path => "The path of a `url`, as `text`.",
        Accessor::Query => "The query of a `url`, as `text`.",
        Accessor::Name => "What follows the last `/` of a `text` or `path`.",
        Accessor::Parent => "The folder that holds a `path`.",
        Accessor::Lower => "A `text` in lower case.",
        Accessor::Length => "The length of a `text` or a list.",
        Accessor::Parts => "The simple commands of a `command`.",
        Accessor::Paths => "Every word and redirect target of a `command`, read as a `path`.",
        Accessor::Writes => "The redirect targets of a `command`, or the tables that an `sql` changes.",
        Accessor::Kinds => "The kinds of statement in an `sql`, such as `select`.",
        Accessor::Reads => "The tables that an `sql` reads.",
        Accessor::Functions => "The functions that an `sql` calls.",
        Accessor::Links => "The URLs and addresses inside a `text`, `json` or `command`.",
    };
    let parts = Accessor::ALL.into_iter().filter(|accessor| ty.is_none_or(|ty| accessor.result(ty).is_some()));
    parts.map(|accessor| Symbol::provided(accessor.name(), SymbolKind::Field, meaning(accessor))).collect()
}

pub fn types() -> Vec<Symbol> {
    Type::SCALARS.iter().map(|(name, _)| Symbol::provided(name, SymbolKind::Type, "A built-in type.")).collect()
}

pub fn pattern_kinds() -> Vec<Symbol> {
    PatternKind::ALL.map(|kind| Symbol::provided(kind.name(), SymbolKind::Type, "A kind of pattern.")).into()
}

pub fn reasons() -> Vec<Symbol> {
    BUILT_IN_RULES
        .iter()
        .map(|name| Symbol::provided(name, SymbolKind::Rule, "One of the gate's own reasons."))
        .collect()
}
