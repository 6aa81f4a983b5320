//! How two pattern items relate: whether one covers the other, or they exclude each other.
//!
//! Proofs rest on every `true` here, so each is claimed only where it follows from the matcher in `model::pattern`,
//! other spellings and unknown answers included. `false` only ever costs an "unknown".

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use crate::analysis::solver::facts::Rail;
use crate::analysis::solver::groups::Group;
use crate::model::Quantity;
use crate::shell::may_run_others;
use crate::value::path::Root;
use crate::value::pattern::Parsed;
use crate::value::pattern::email::EmailItem;
use crate::value::pattern::glob::{Glob, Step, match_steps};
use crate::value::pattern::host::HostItem;
use crate::value::pattern::path::PathItem;
use crate::value::pattern::url::{Port, UrlItem};
use crate::value::{Type, Value};

/// One parsed item.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Text(&'a Glob),
    Regex(&'a str),
    Email(&'a EmailItem),
    Host(&'a HostItem),
    Url(&'a UrlItem),
    Path(&'a PathItem),
    Account(&'a Glob),
    Command(&'a [Step]),
}

/// How an item is known to match.
#[derive(Clone, Copy)]
pub struct Reading {
    pub quantity: Quantity,
    pub rail: Rail,
}

impl Reading {
    /// Whether a match in this reading is one in `other` too.
    pub fn implies(self, other: Reading) -> bool {
        self.rail >= other.rail && (self.quantity == Quantity::All || other.quantity == Quantity::Any)
    }

    fn is_exact(self) -> bool {
        self.quantity == Quantity::All && self.rail == Rail::Surely
    }
}

/// The items of `group`.
pub fn items(group: &Group) -> Vec<Item<'_>> {
    match group.pattern().map(|pattern| &pattern.parsed) {
        Some(Parsed::Text(index) | Parsed::Phone(index)) => index.items().iter().map(Item::Text).collect(),
        Some(Parsed::Email(index)) => index.items().iter().map(Item::Email).collect(),
        Some(Parsed::Host(hosts)) => hosts.index.items().iter().map(Item::Host).collect(),
        Some(Parsed::Url(index)) => index.items().iter().map(Item::Url).collect(),
        Some(Parsed::Path(paths)) => paths.index.items().iter().map(Item::Path).collect(),
        Some(Parsed::Account(index)) => index.items().iter().map(|item| Item::Account(&item.glob)).collect(),
        Some(Parsed::Command(index)) => index.items().iter().map(|item| Item::Command(&item.steps)).collect(),
        // A regex has no structure to read here, and neither has an item that did not compile.
        Some(Parsed::Regex(_)) | None => group.items.iter().map(|item| Item::Regex(item)).collect(),
    }
}

impl Item<'_> {
    /// Whether every value of the item's type matches it in `reading`.
    pub fn is_everything(self, reading: Reading) -> bool {
        match self {
            Item::Text(glob) | Item::Account(glob) => glob.matches_everything(),
            Item::Email(item) => item.local.matches_everything() && item.domain == HostItem::Any,
            Item::Host(item) => *item == HostItem::Any,
            Item::Url(item) => {
                let scheme = item.scheme.as_ref().map_or(reading.quantity == Quantity::Any, |scheme| scheme == "*");
                scheme
                    && (&item.host, item.port, &item.query) == (&HostItem::Any, Port::Any, &None)
                    && item.path == [Step::Run]
            }
            Item::Path(item) => item.root.is_none() && item.steps == [Step::Run] && reading.rail == Rail::Maybe,
            Item::Command(steps) => steps == [Step::Run] && reading.quantity == Quantity::Any,
            Item::Regex(_) => false,
        }
    }

    /// The strongest reading that a match in `reading` implies. With no other spellings, `Any` equals `All`.
    pub fn strongest(self, reading: Reading) -> Reading {
        let one_reading = match self {
            Item::Email(item) => item.local.matches_everything(),
            Item::Host(item) => is_named(item),
            _ => false,
        };
        if one_reading { Reading { quantity: Quantity::All, ..reading } } else { reading }
    }

    /// The one value that matches it in `reading`, if there is only one.
    pub fn only_value(self, reading: Reading) -> Option<Value> {
        match self {
            _ if !reading.is_exact() => None,
            Item::Email(EmailItem { local, domain: HostItem::Exact(domain), .. }) => {
                Type::Email.parse(&format!("{}@{domain}", local.literal()?)).ok()
            }
            Item::Host(HostItem::Exact(name)) => Type::Host.parse(name).ok(),
            Item::Account(glob) => Type::Account.parse(glob.literal()?).ok(),
            _ => None,
        }
    }

    /// Whether every value that matches `narrow` in `reading` matches this too. `word`: a path in a command.
    pub fn covers(self, narrow: Item, reading: Reading, word: bool) -> bool {
        match (self, narrow) {
            (Item::Text(wide), Item::Text(narrow)) => glob_covers(wide, narrow),
            (Item::Email(wide), Item::Email(narrow)) => {
                host_covers(&wide.domain, &narrow.domain) && glob_covers(&wide.local, &narrow.local)
            }
            (Item::Host(wide), Item::Host(narrow)) => host_covers(wide, narrow),
            (Item::Url(wide), Item::Url(narrow)) => url_covers(wide, narrow),
            (Item::Path(wide), Item::Path(narrow)) => path_covers(wide, narrow, reading, word),
            (Item::Account(wide), Item::Account(narrow)) => {
                // `Any` also compares without punctuation, unless nothing else is left of the item.
                let named = wide.pieces().iter().any(|piece| piece.contains(|c: char| c.is_ascii_alphanumeric()));
                glob_covers(wide, narrow) && (reading.quantity == Quantity::All || named || wide == narrow)
            }
            (Item::Command(wide), Item::Command(narrow)) => command_covers(wide, narrow, reading),
            _ => false,
        }
    }

    /// Whether nothing matches both this in `reading` and `other` in `theirs`.
    pub fn excludes(self, reading: Reading, other: Item, theirs: Reading) -> bool {
        let narrow = [reading, theirs].map(|reading| reading.quantity == Quantity::All);
        match (self, other) {
            (Item::Text(a), Item::Text(b)) => !a.overlaps(b),
            (Item::Account(a), Item::Account(b)) if narrow == [true, true] => !a.overlaps(b),
            (Item::Account(a), Item::Account(b)) => {
                let plain = |glob: &Glob| {
                    glob.pieces().iter().flat_map(|piece| piece.bytes()).all(|byte| byte.is_ascii_alphanumeric())
                };
                plain(a) && plain(b) && !a.overlaps(b)
            }
            (Item::Email(a), Item::Email(b)) => {
                // `Any` also drops a `+tag`, which leaves the start of the local part as it is.
                let start =
                    |glob: &Glob| Glob::from_iter([glob.folded().pieces().first().map_or("", |piece| piece), ""]);
                let untagged =
                    |glob: &Glob| glob.literal().is_some_and(|local| local.is_ascii() && !local.contains('+'));
                let exactly = narrow == [true, true] || (untagged(&a.local) && untagged(&b.local));
                host_excludes(&a.domain, &b.domain, [true, true])
                    || if exactly { !a.local.overlaps(&b.local) } else { !start(&a.local).overlaps(&start(&b.local)) }
            }
            (Item::Host(a), Item::Host(b)) => host_excludes(a, b, narrow),
            (Item::Url(a), Item::Url(b)) => {
                let named = |item: &UrlItem| item.scheme.as_ref().is_some_and(|scheme| scheme != "*");
                let other_port = match (a.port, b.port) {
                    (Port::Exact(a), Port::Exact(b)) => a != b && (narrow == [true, true] || ![80, 443].contains(&a)),
                    (Port::Unstated, Port::Exact(port)) => {
                        reading.quantity == Quantity::All && ![21, 80, 443].contains(&port)
                    }
                    _ => false,
                };
                other_port
                    || host_excludes(&a.host, &b.host, narrow)
                    || (reading.rail == Rail::Surely && named(a) && named(b) && a.scheme != b.scheme)
                    || (narrow == [true, true] && steps_part(&a.path, &b.path, Glob::clone))
                    || (reading.quantity == Quantity::All && steps_part(&a.path, &b.path, Glob::folded))
            }
            (Item::Path(a), Item::Path(b)) => {
                // Paths are comparable if both are absolute or both start at `~`. Exclude `\\server` paths, which can
                // be read in two ways.
                let rooted =
                    |item: &PathItem| matches!(item.root, Some(Root::Posix | Root::Windows)) && server(item).is_none();
                let comparable = (rooted(a) && rooted(b)) || (a.root == b.root && a.root == Some(Root::Home));
                let both_true = theirs.rail == Rail::Surely && reading.rail == Rail::Surely;
                (both_true && a.root.is_some() && b.root.is_some() && a.root != b.root)
                    || (both_true && (steps_part(&a.steps, &b.steps, Glob::folded) || ends_part(&a.steps, &b.steps)))
                    || (reading.rail == Rail::Surely && comparable && steps_part(&a.steps, &b.steps, Glob::folded))
            }
            (Item::Command(a), Item::Command(b)) if reading.is_exact() => match theirs.quantity {
                Quantity::All => steps_part(a, b, Glob::clone),
                Quantity::Any => program(a).zip(program(b)).is_some_and(|(a, b)| a != b && !may_run_others(a)),
            },
            _ => false,
        }
    }
}

/// Whether `wide` matches all that `narrow` does. Each `*` of `narrow` becomes a NUL, which only a `*` can match.
fn glob_covers(wide: &Glob, narrow: &Glob) -> bool {
    let covers = |wide: &Glob, narrow: &Glob| wide.matches(&narrow.pieces().join("\0"));
    wide == narrow
        || (!wide.pieces().iter().any(|piece| piece.contains('\0'))
            && covers(wide, narrow)
            && covers(&wide.folded(), &narrow.folded()))
}

fn steps_cover(wide: &[Step], narrow: &[Step], covers: fn(&Glob, &Glob) -> bool) -> bool {
    match_steps(wide, narrow, |wide, narrow| narrow.glob().is_some_and(|narrow| covers(wide, narrow)))
}

/// A name that every reader spells alike: no dot or space that Windows drops, and no short name.
fn plain_name(step: &Step) -> Option<&str> {
    let name = step.glob()?.literal()?;
    (name.is_ascii() && !name.ends_with('.') && !name.contains([' ', '~', '\\'])).then_some(name)
}

/// Whether `a` and `b` differ at a plain name before either reaches a [`Step::Run`], so that nothing matches both.
fn steps_part<'a>(
    a: impl IntoIterator<Item = &'a Step>,
    b: impl IntoIterator<Item = &'a Step>,
    spell: fn(&Glob) -> Glob,
) -> bool {
    let mut pairs = a.into_iter().zip(b).map_while(|(a, b)| Some((plain_name(a), a.glob()?, b.glob()?)));
    pairs.any(|(name, a, b)| name.is_some() && !spell(a).overlaps(&spell(b)))
}

fn ends_part(a: &[Step], b: &[Step]) -> bool {
    steps_part(a.iter().rev(), b.iter().rev(), Glob::folded)
}

fn labels(item: &HostItem) -> Option<Vec<Step>> {
    let literal = |name: &str| name.split('.').map(|label| Step::One(Glob::new(label))).collect::<Vec<_>>();
    match item {
        HostItem::Exact(name) if name.parse::<IpAddr>().is_err() => Some(literal(name)),
        HostItem::Below(suffix) => {
            Some([vec![Step::One(Glob::new("*")), Step::Run], literal(suffix.get(1..)?)].concat())
        }
        HostItem::Labels(steps) => Some(steps.clone()),
        _ => None,
    }
}

/// Whether it matches only domain names.
pub fn is_named(item: &HostItem) -> bool {
    labels(item).is_some()
}

fn range(item: &HostItem) -> Option<IpNet> {
    match item {
        HostItem::Exact(name) => name.parse::<IpAddr>().ok().map(IpNet::from),
        HostItem::Range(range) => Some(*range),
        _ => None,
    }
}

fn host_covers(wide: &HostItem, narrow: &HostItem) -> bool {
    match (wide, narrow) {
        (HostItem::Any, _) => true,
        (HostItem::Exact(wide), HostItem::Exact(narrow)) => wide == narrow,
        (HostItem::Below(wide), HostItem::Exact(narrow) | HostItem::Below(narrow)) => narrow.ends_with(wide.as_str()),
        _ => {
            labels(wide).zip(labels(narrow)).is_some_and(|(wide, narrow)| steps_cover(&wide, &narrow, glob_covers))
                || range(wide).zip(range(narrow)).is_some_and(|(wide, narrow)| wide.contains(&narrow))
        }
    }
}

/// Whether no host matches both. `narrow` says which of the two match only the host as written, and not the addresses
/// that it leads to.
fn host_excludes(a: &HostItem, b: &HostItem, narrow: [bool; 2]) -> bool {
    let [a_narrow, b_narrow] = narrow;
    let may_be_local = |item: &HostItem, steps: &[Step]| {
        let local =
            Type::Host.parse("localhost").is_ok_and(|host| matches!(host, Value::Host(host) if item.matches(&host)));
        local || steps.last().and_then(Step::glob).is_none_or(|last| last.matches("localhost"))
    };
    match (labels(a), labels(b), range(a), range(b)) {
        (Some(a), Some(b), ..) => {
            let fixed = |steps: &[Step]| !steps.contains(&Step::Run);
            let least = |steps: &[Step]| steps.iter().filter_map(Step::glob).count();
            let mut ends = a.iter().rev().zip(b.iter().rev()).map_while(|(a, b)| a.glob().zip(b.glob()));
            ends.any(|(a, b)| !a.overlaps(b))
                || (fixed(&a) && least(&b) > a.len())
                || (fixed(&b) && least(&a) > b.len())
        }
        (Some(name), _, _, Some(_)) => b_narrow || !may_be_local(a, &name),
        (_, Some(name), Some(_), _) => a_narrow || !may_be_local(b, &name),
        (_, _, Some(a), Some(b)) => {
            let leads_nowhere = matches!(a, IpNet::V4(a) if !a.contains(&Ipv4Addr::UNSPECIFIED));
            !a.contains(&b) && !b.contains(&a) && a_narrow && (b_narrow || leads_nowhere)
        }
        _ => false,
    }
}

fn url_covers(wide: &UrlItem, narrow: &UrlItem) -> bool {
    let scheme = match (wide.scheme.as_deref(), narrow.scheme.as_deref()) {
        (Some("*"), _) | (None, Some("http" | "https")) => true,
        (wide, narrow) => wide == narrow,
    };
    let query =
        wide.query.as_ref().is_none_or(|wide| narrow.query.as_ref().is_some_and(|narrow| glob_covers(wide, narrow)));
    scheme
        && (wide.port == Port::Any || wide.port == narrow.port)
        && query
        && host_covers(&wide.host, &narrow.host)
        && steps_cover(&wide.path, &narrow.path, glob_covers)
}

fn path_covers(wide: &PathItem, narrow: &PathItem, reading: Reading, word: bool) -> bool {
    if !steps_cover(&wide.steps, &narrow.steps, glob_covers) {
        return false;
    }
    if reading.rail == Rail::Surely {
        return wide.root.is_none() || wide.root == narrow.root;
    }
    // A command's word matches as unknown only if it fits a named step of the item, so both items must have their names
    // in the same positions. A run or a lone `*` is no name.
    let names = |step: &&Step| step.glob().is_some_and(|glob| !glob.matches_everything());
    let names_alike = wide.steps.iter().filter(names).count() == narrow.steps.iter().filter(names).count()
        && wide.steps.iter().zip(&narrow.steps).all(|(wide, narrow)| names(&wide) == names(&narrow));
    let rooted = matches!(narrow.root, Some(Root::Posix | Root::Windows));
    (wide.root == narrow.root || (wide.root.is_none() && rooted))
        && (!word || names_alike)
        && server(wide) == server(narrow)
}

fn server(item: &PathItem) -> Option<&Glob> {
    item.steps.first()?.glob().filter(|glob| glob.pieces().concat().starts_with('\\'))
}

fn command_covers(wide: &[Step], narrow: &[Step], reading: Reading) -> bool {
    // A word with an expansion surely fits only `prefix*`.
    let word_covers = |wide: &Glob, narrow: &Glob| {
        let is_prefix = |glob: &Glob| matches!(glob.pieces(), [_, rest] if rest.is_empty());
        glob_covers(wide, narrow) && (is_prefix(wide) || !is_prefix(narrow))
    };
    match (reading.quantity, wide) {
        (Quantity::All, _) => steps_cover(wide, narrow, word_covers),
        // In a deny list, options match in any position, so only a prefix of `narrow` is sure to cover it.
        (Quantity::Any, [start @ .., Step::Run]) => program(start).is_some() && narrow.starts_with(start),
        (Quantity::Any, _) => wide == narrow,
    }
}

/// The program's name, if it is already in the normalised form that deny-list matching compares.
fn program(steps: &[Step]) -> Option<&str> {
    plain_name(steps.first()?)
        .filter(|name| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_')))
}
