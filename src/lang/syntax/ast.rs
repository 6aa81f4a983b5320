//! The syntax tree: what a policy says, before any name is looked up.

use smol_str::SmolStr;

use crate::lang::{Approver, Never, Per, Remembering, Span, Step, Test, Verify};
use crate::model::{Json, Trust, Verdict};
use crate::value::{Calendar, Type};

/// The declarations of all files, by kind, in file order.
#[derive(Default)]
pub struct Syntax {
    pub labels: Vec<Name>,
    pub tags: Vec<Name>,
    pub patterns: Vec<PatternDecl>,
    pub records: Vec<RecordDecl>,
    pub imports: Vec<ImportDecl>,
    pub scope: Shared,
    pub principal: Shared,
    pub values: Vec<ValueDecl>,
    pub lookups: Vec<LookupDecl>,
    pub tables: Vec<TableDecl>,
    pub conditions: Vec<ConditionDecl>,
    pub facts: Vec<String>,
    pub programs: Vec<Name>,
    pub tools: Vec<ToolDecl>,
    pub stores: Vec<StoreDecl>,
    pub rules: Vec<RuleDecl>,
    pub invariants: Vec<InvariantDecl>,
    pub tests: Vec<Test>,
    pub mentions: Mentions,
}

/// The declarations of `scope` or `principal`, whose fields a policy shares with its imports.
#[derive(Default)]
pub struct Shared {
    pub own: Vec<Fields>,
    pub imported: Vec<Fields>,
}

/// The names that tests use, which the checker looks up.
#[derive(Default)]
pub struct Mentions {
    pub titles: Vec<Name>,
    pub rules: Vec<Name>,
    pub labels: Vec<Name>,
    pub tools: Vec<Name>,
    pub results: Vec<Name>,
}

/// A word, or the content of a string.
#[derive(Clone)]
pub struct Name {
    pub text: SmolStr,
    pub span: Span,
}

impl Name {
    pub fn at(&self) -> (&str, Span) {
        (&self.text, self.span)
    }
}

/// A hash of a declaration's tokens, which layout and comments do not change.
pub type Digest = [u8; 32];

pub struct PatternDecl {
    pub name: Name,
    pub kind: Name,
    pub items: Vec<Name>,
    /// The data file and the column that its items come from instead.
    pub file: Option<(Name, Option<Name>)>,
    pub digest: Digest,
    pub span: Span,
}

pub struct RecordDecl {
    pub name: Name,
    pub fields: Fields,
}

pub struct ImportDecl {
    pub path: Name,
    pub name: Name,
    pub prefix: Option<SmolStr>,
}

pub struct ValueDecl {
    pub name: Name,
    pub value: Expr,
    pub digest: Digest,
}

/// What a lookup and a table both say.
pub struct KeyedDecl {
    pub name: Name,
    pub ty: TypeExpr,
    pub key: Vec<Name>,
    pub digest: Digest,
    pub span: Span,
}

pub struct LookupDecl {
    pub keyed: KeyedDecl,
    pub providers: Vec<(Name, Vec<Step>)>,
}

pub struct TableDecl {
    pub keyed: KeyedDecl,
    pub rows: Vec<(Json, Span)>,
    /// The data file that its rows come from instead.
    pub file: Option<Name>,
}

pub struct StoreDecl {
    pub name: Name,
    /// Tools and tags.
    pub members: Vec<Name>,
    pub system_prompt: bool,
    pub span: Span,
}

pub struct ConditionDecl {
    pub name: Name,
    pub body: Cond,
    pub digest: Digest,
}

pub struct Fields {
    pub fields: Vec<FieldDecl>,
    pub open: bool,
    pub span: Span,
}

pub struct FieldDecl {
    pub name: Name,
    pub ty: TypeExpr,
    pub optional: bool,
    pub span: Span,
}

pub enum TypeExpr {
    Named(Name),
    /// A name that is known not to be a record's.
    BuiltIn(Type),
    List(Box<TypeExpr>),
    Record(Fields),
}

pub struct ToolDecl {
    pub name: Name,
    pub args: Fields,
    pub tags: Vec<Name>,
    pub controls: Vec<ControlDecl>,
    pub resource: Option<Fields>,
    pub returns: Vec<ReturnsDecl>,
    /// `saves nothing` has no names.
    pub saves: Option<(Vec<Name>, Option<u64>)>,
    pub verify: Option<Verify>,
    pub span: Span,
}

pub struct ControlDecl {
    pub path: Vec<Name>,
    pub destination: bool,
    pub span: Span,
}

pub struct ReturnsDecl {
    pub trust: Trust,
    pub saved: bool,
    pub at: Option<Vec<Step>>,
    pub kind: Option<TypeExpr>,
    pub max: Option<usize>,
    pub labels: Option<Vec<Name>>,
    pub when: Option<Cond>,
    pub span: Span,
}

pub struct Targets {
    /// `None` for `*`.
    pub on: Option<Vec<Name>>,
    pub except: Vec<Name>,
    /// For a rule imported with a prefix: the import's own tools, to which the rule is restricted.
    pub among: Option<Vec<SmolStr>>,
    pub span: Span,
}

pub struct RuleDecl {
    pub name: Name,
    pub effect: Verdict,
    pub targets: Targets,
    pub when: Option<Cond>,
    pub remember: Option<RememberDecl>,
    pub approver: Approver,
    pub shadow: bool,
    pub reason: SmolStr,
    /// The values that `because` shows, and the text around them.
    pub shown: Vec<Expr>,
    pub reason_parts: Vec<SmolStr>,
    pub digest: Digest,
    /// The digest without `because`.
    pub meaning: Digest,
    pub span: Span,
}

pub struct RememberDecl {
    pub value: Expr,
    pub up_to: Option<Expr>,
    pub condition: Option<Cond>,
    pub terms: Remembering,
}

pub struct InvariantDecl {
    pub name: Name,
    pub never: Never,
    pub targets: Targets,
    pub when: Option<Cond>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Cond {
    pub kind: CondKind,
    pub span: Span,
}

#[derive(Clone)]
pub enum CondKind {
    Or(Vec<Cond>),
    And(Vec<Cond>),
    Not(Box<Cond>),
    Quantified(Box<Quantified>),
    Has(Expr),
    Compare(Expr, Op, Expr),
    /// A `bool`, or the name of a condition.
    Value(Expr),
}

#[derive(Clone)]
pub struct Quantified {
    pub all: bool,
    pub variable: Name,
    pub list: Expr,
    pub body: Cond,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Order(Order),
    In,
    Matches,
    Contains,
}

/// `!=` is read as `not ==`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Order {
    /// The same comparison with its sides swapped.
    pub fn flipped(self) -> Order {
        match self {
            Order::Equal => Order::Equal,
            Order::Less => Order::Greater,
            Order::AtMost => Order::AtLeast,
            Order::Greater => Order::Less,
            Order::AtLeast => Order::AtMost,
        }
    }
}

#[derive(Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone)]
pub enum ExprKind {
    Word(SmolStr),
    Text(SmolStr),
    Number(SmolStr),
    Bool(bool),
    List(Vec<Expr>),
    Member(Box<Expr>, Name),
    Trust(Box<Expr>),
    Sources(Box<Expr>),
    /// In seconds.
    Duration(u64),
    /// `orders[key]`.
    Keyed(Box<Expr>, Box<Expr>),
    /// Each operand, and whether it is subtracted.
    Sum(Vec<(bool, Expr)>),
    Product(Vec<Expr>),
    /// The time or date, and the zone.
    Calendar(Calendar, Box<Expr>, Option<Box<Expr>>),
    Fold(Box<FoldExpr>),
    Window(Box<WindowExpr>),
    /// `tool` in an import with this prefix.
    ToolWithout(SmolStr),
}

/// `count(x in LIST: ...)`, or with an amount `sum(... for x in LIST: ...)`.
#[derive(Clone)]
pub struct FoldExpr {
    pub amount: Option<Expr>,
    pub variable: Name,
    pub list: Expr,
    pub when: Option<Cond>,
}

/// `count(per ...)`, or with an amount `total(..., per ...)`.
#[derive(Clone)]
pub struct WindowExpr {
    pub amount: Option<Expr>,
    pub per: Per,
    pub by: Vec<Expr>,
    pub within: Option<u64>,
    pub when: Option<Cond>,
    /// The source text of its amount, `by` and `when`, which names the stored sum. `None` for a plain count or the
    /// plain total of one field.
    pub written: Option<SmolStr>,
}

impl Expr {
    /// The word, if this is nothing more.
    pub fn word(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Word(word) => Some(word),
            _ => None,
        }
    }

    /// The `a` of `a.b.c`: the expression under all member accesses.
    pub fn root(&self) -> &Expr {
        if let ExprKind::Member(base, _) = &self.kind { base.root() } else { self }
    }

    /// Whether it is a result of arithmetic.
    pub fn is_computed(&self) -> bool {
        matches!(self.kind, ExprKind::Sum(_) | ExprKind::Product(_) | ExprKind::Fold(_))
    }

    /// Whether this is `root.member`.
    pub fn is_member(&self, root: &str, member: &str) -> bool {
        matches!(&self.kind, ExprKind::Member(base, name) if base.word() == Some(root) && name.text == member)
    }

    pub fn is_literal(&self) -> bool {
        match &self.kind {
            ExprKind::Text(_) | ExprKind::Number(_) | ExprKind::Bool(_) | ExprKind::Duration(_) => true,
            ExprKind::List(items) => items.iter().all(Expr::is_literal),
            _ => false,
        }
    }

    /// The items of a list, or else this alone.
    pub fn items(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Spells an expression such as `a.b[c]`, with `...` for any part that is not a name, number, member or key.
    pub fn path(&self) -> String {
        match &self.kind {
            ExprKind::Word(word) | ExprKind::Number(word) => word.to_string(),
            ExprKind::Member(base, name) => format!("{}.{}", base.path(), super::spell_name(&name.text)),
            ExprKind::Keyed(base, key) => format!("{}[{}]", base.path(), key.path()),
            _ => "...".to_owned(),
        }
    }
}
