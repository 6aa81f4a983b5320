//! The symbolic values of one call. Two policies that declare a value alike share its node.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::circuit::{Lit, Rails};
use super::linear::Linear;
use crate::lang::Per;
use crate::value::{Accessor, Calendar, Decimal, Field, Record, Type, Value, Zone, exact};

/// A symbolic value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(usize);

/// Which of at most two policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The only policy, or the one before the change.
    Old,
    /// The one after the change.
    New,
}

impl Side {
    /// The one that this is not.
    pub fn other(self) -> Side {
        self.of([Side::New, Side::Old])
    }

    /// Picks this side's element of `[old, new]`.
    pub fn of<T>(self, [old, new]: [T; 2]) -> T {
        if self == Side::Old { old } else { new }
    }
}

/// Where a node's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A literal.
    Const(Value),
    /// A part of the request.
    Input(Input),
    /// A record's field.
    Field(Node, SmolStr),
    /// The fields of a record that no policy declares, as one text.
    Others(Node),
    /// The item at a position. Lists count as unordered, so witnesses come first.
    Item(Node, usize),
    /// A placeholder for any item of the list, one per quantifier nesting depth. It never gets a value.
    Probe(Node, usize),
    /// An accessor's result.
    Part(Node, Accessor),
    /// A list of what stands inside a text or command.
    Inside(Node, Content),
    /// `[a, b]`.
    Tuple(Vec<Node>),
    /// `controls`, `destinations` or `links`, by the values that they are gathered from.
    Gathered(SmolStr, Vec<Node>),
    /// A total or count.
    Sum(Sum),
    /// The record that a lookup or table has for a key.
    Row(SmolStr, Node),
    /// All the records of a lookup, with their type spelled out.
    Rows(SmolStr, SmolStr),
    /// A sum of multiples of other numbers, none of which is such a sum.
    Linear(Linear<Node>),
    /// A product of numbers that are not known, of which nothing is assumed.
    Product(Vec<Node>),
    /// A count or sum over a list, identified by its encoded body: whether an item counts, and what the item adds.
    Fold(Node, Vec<(Rails, Option<Node>)>),
    /// What a calendar shows for a time.
    Calendar(Node, Calendar, Zone),
}

/// The parts of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Args,
    Resource,
    Scope,
    PrincipalId,
    Tenant,
    Roles,
    Attributes,
    Now,
}

/// What can stand inside a text or a simple command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// The words, read as paths.
    Words,
    /// The files redirected into.
    Writes,
    /// The links that are URLs.
    Urls,
    /// The links that are mail addresses.
    Addresses,
    /// The links that are ill-typed.
    OddLinks,
}

impl Content {
    /// The kinds of link.
    pub const LINKS: [Content; 3] = [Content::Urls, Content::Addresses, Content::OddLinks];

    fn item(self) -> Type {
        match self {
            Content::Words | Content::Writes => Type::Path,
            Content::Urls => Type::Url,
            Content::Addresses => Type::Email,
            Content::OddLinks => Type::Text,
        }
    }
}

/// What a window sums, whichever policy reads it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sum {
    /// What this call adds; `None` counts it as one.
    pub amount: Option<Node>,
    /// The running sums, sorted.
    pub measures: Vec<SmolStr>,
    /// Whose permits count.
    pub per: Per,
    /// With [`Per::Destination`], the destinations.
    pub destinations: Option<Node>,
    /// How many seconds back.
    pub within: Option<u64>,
    /// True if this call counts towards the sum.
    pub counts: Lit,
    /// The grouping values: a separate sum is kept for each combination.
    pub by: Vec<Node>,
}

impl Sum {
    /// Whether every permit that this counts is counted by `wider` too.
    pub fn is_within(&self, wider: &Sum) -> bool {
        (self.amount, self.counts, &self.by) == (wider.amount, wider.counts, &wider.by)
            && self.measures.iter().all(|measure| wider.measures.binary_search(measure).is_ok())
            && (wider.per == Per::Tenant || (self.per, self.destinations) == (wider.per, wider.destinations))
            && self.within.unwrap_or(u64::MAX) <= wider.within.unwrap_or(u64::MAX)
    }
}

#[derive(Debug)]
struct Entry {
    origin: Origin,
    shape: Type,
    /// Its type in each policy that declares it with this shape.
    declared: [Option<Type>; 2],
}

/// Every node, interned.
#[derive(Debug, Default)]
pub struct Nodes {
    entries: Vec<Entry>,
    index: HashMap<(Origin, Type), Node>,
}

impl Nodes {
    /// Where `node` comes from.
    pub fn origin(&self, node: Node) -> &Origin {
        &self.entry(node).origin
    }

    /// Its type, with the fields of records left out.
    pub fn shape(&self, node: Node) -> &Type {
        &self.entry(node).shape
    }

    /// Its type in one policy.
    pub fn declared(&self, node: Node, side: Side) -> Option<&Type> {
        side.of(self.entry(node).declared.each_ref()).as_ref()
    }

    /// Its fields in one policy, if it is a record there.
    pub fn record(&self, node: Node, side: Side) -> Option<Arc<Record>> {
        if let Type::Record(record) = self.declared(node, side)? { Some(Arc::clone(record)) } else { None }
    }

    /// The declaration of its field `name` in one policy.
    pub fn declaration(&self, node: Node, name: &str, side: Side) -> Option<Field> {
        self.record(node, side)?.fields.iter().find(|field| field.name == name).cloned()
    }

    /// Its value, if it is a literal.
    pub fn value(&self, node: Node) -> Option<&Value> {
        if let Origin::Const(value) = self.origin(node) { Some(value) } else { None }
    }

    /// The node with this origin and shape, if it was made.
    pub fn find(&self, origin: Origin, shape: &Type) -> Option<Node> {
        self.index.get(&(origin, shape.clone())).copied()
    }

    /// The node with this origin and a type that is the same in both policies.
    pub fn make(&mut self, origin: Origin, ty: Type) -> Node {
        self.intern(origin, &ty, [Some(ty.clone()), Some(ty.clone())])
    }

    /// A part of the request, with its fields in each policy.
    pub fn input(&mut self, input: Input, records: [Arc<Record>; 2]) -> Node {
        let declared = records.map(|record| Some(Type::Record(record)));
        self.intern(Origin::Input(input), &Type::Record(Arc::default()), declared)
    }

    /// An [`Origin::Row`], with its fields in each policy that has the lookup.
    pub fn row(&mut self, origin: Origin, records: [Option<Arc<Record>>; 2]) -> Node {
        self.intern(origin, &Type::Record(Arc::default()), records.map(|record| record.map(Type::Record)))
    }

    /// `node` as a sum of numbers that are no sums.
    pub fn linear(&self, node: Node) -> Linear<Node> {
        match self.origin(node) {
            Origin::Linear(sum) => sum.clone(),
            Origin::Const(value) if let Some(number) = value.ordinal() => Linear::constant(exact(number)),
            _ => Linear::of(node),
        }
    }

    /// The nodes that `node` is computed from, which need values whenever it does.
    pub fn operands(&self, node: Node) -> Vec<Node> {
        match self.origin(node) {
            Origin::Linear(sum) => sum.factors.keys().copied().collect(),
            Origin::Row(_, inner) | Origin::Calendar(inner, ..) => vec![*inner],
            _ => Vec::new(),
        }
    }

    /// A literal.
    pub fn constant(&mut self, value: Value) -> Node {
        let ty = value.shape();
        self.make(Origin::Const(value), ty)
    }

    /// A record's field, as the policy that declares `field` reads it.
    pub fn field(&mut self, record: Node, field: &Field) -> Node {
        let declared = [Side::Old, Side::New].map(|side| Some(self.declaration(record, &field.name, side)?.ty));
        self.intern(Origin::Field(record, field.name.clone()), &field.ty, declared)
    }

    /// An [`Origin::Item`] or [`Origin::Probe`] of `list`.
    pub fn item(&mut self, list: Node, origin: Origin) -> Node {
        let item = |ty: &Type| if let Type::List(item) = ty { (**item).clone() } else { Type::Any };
        let declared = [Side::Old, Side::New].map(|side| self.declared(list, side).map(item));
        self.intern(origin, &item(self.shape(list)), declared)
    }

    /// What an accessor gives, as [`Value::part`] does.
    pub fn part(&mut self, whole: Node, accessor: Accessor) -> Node {
        match (self.origin(whole), accessor) {
            (Origin::Const(value), _) => self.constant(value.part(accessor)),
            (Origin::Tuple(items), Accessor::Length) => self.constant(Value::Int(items.len() as i128)),
            (Origin::Part(_, Accessor::Site), Accessor::Site) => whole,
            (Origin::Part(url, Accessor::Host), Accessor::Site) if *self.shape(*url) == Type::Url => {
                self.part(*url, accessor)
            }
            _ => match accessor.result(self.shape(whole)) {
                Some(ty) => self.make(Origin::Part(whole, accessor), ty),
                None if matches!(accessor, Accessor::Site | Accessor::Host) => whole,
                None => self.constant(Value::Absent),
            },
        }
    }

    /// The list of one kind of content in `whole`.
    pub fn inside(&mut self, whole: Node, content: Content) -> Node {
        self.make(Origin::Inside(whole, content), Type::List(Box::new(content.item())))
    }

    /// What `node` is a piece of.
    pub fn parent(&self, node: Node) -> Option<Node> {
        match self.origin(node) {
            Origin::Field(parent, _) | Origin::Others(parent) | Origin::Inside(parent, _) => Some(*parent),
            Origin::Item(parent, _) | Origin::Probe(parent, _) | Origin::Part(parent, _) => Some(*parent),
            _ => None,
        }
    }

    /// What kind of content `node` is, if it was found inside another value.
    pub fn content(&self, node: Node) -> Option<Content> {
        if let Origin::Inside(_, content) = self.origin(self.parent(node)?) { Some(*content) } else { None }
    }

    /// Whether `node` is one simple command out of `.parts`.
    pub fn is_simple_command(&self, node: Node) -> bool {
        self.parent(node).is_some_and(|list| matches!(self.origin(list), Origin::Part(_, Accessor::Parts)))
            && *self.shape(node) == Type::Command
    }

    /// Whether `node` can hold a value of this shape. The host or site of a `file:` URL is the URL itself.
    pub fn may_be(&self, node: Node, shape: &Type) -> bool {
        let of_url = || matches!(self.origin(node), Origin::Part(url, _) if *self.shape(*url) == Type::Url);
        self.shape(node) == shape || (*shape == Type::Url && *self.shape(node) == Type::Host && of_url())
    }

    /// Whether it has an order. The solver takes a date, time or duration for its [`Value::ordinal`].
    pub fn is_number(&self, node: Node) -> bool {
        self.shape(node).is_ordered()
    }

    /// Whether its ordinal is an integer.
    pub fn is_whole(&self, node: Node) -> bool {
        matches!(self.shape(node), Type::Int | Type::Date)
    }

    /// The least that a length, count or total can be.
    pub fn least(&self, node: Node) -> Option<Decimal> {
        match self.origin(node) {
            Origin::Part(list, Accessor::Length) => {
                Some(u8::from(matches!(self.origin(*list), Origin::Part(_, Accessor::Parts | Accessor::Kinds))).into())
            }
            Origin::Sum(_) => Some(Decimal::ZERO),
            _ => None,
        }
    }

    /// How a message names `node`.
    pub fn name(&self, node: Node) -> String {
        match self.origin(node) {
            Origin::Input(input) => format!("{input:?}").to_lowercase(),
            Origin::Field(record, name) => format!("{}.{name}", self.name(*record)),
            Origin::Part(whole, accessor) => format!("{}.{}", self.name(*whole), accessor.name()),
            _ => self.parent(node).map_or_else(|| "a value".to_owned(), |parent| self.name(parent)),
        }
    }

    #[expect(clippy::indexing_slicing, reason = "only `intern` makes a `Node`, and entries are never removed")]
    fn entry(&self, node: Node) -> &Entry {
        &self.entries[node.0]
    }

    fn intern(&mut self, origin: Origin, ty: &Type, declared: [Option<Type>; 2]) -> Node {
        *self.index.entry((origin, shape_of(ty))).or_insert_with_key(|(origin, shape)| {
            let declared = declared.map(|ty| ty.filter(|ty| shape_of(ty) == *shape));
            self.entries.push(Entry { origin: origin.clone(), shape: shape.clone(), declared });
            Node(self.entries.len() - 1)
        })
    }
}

/// `ty` with the fields of records left out.
pub fn shape_of(ty: &Type) -> Type {
    match ty {
        Type::List(item) => Type::List(Box::new(shape_of(item))),
        Type::Record(_) => Type::Record(Arc::default()),
        scalar => scalar.clone(),
    }
}
