//! The syntax tree: what a policy says, before any name is looked up.

use smol_str::SmolStr;

use crate::lang::{Approver, Never, Per, Remembering, Span, Step, Test, Verify};
use crate::model::{Trust, Verdict};

/// The declarations of all files, by kind, in file order.
#[derive(Default)]
pub struct Syntax {
    pub labels: Vec<Name>,
    pub tags: Vec<Name>,
    pub patterns: Vec<PatternDecl>,
    pub records: Vec<RecordDecl>,
    pub scopes: Vec<Fields>,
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
    pub digest: Digest,
    pub span: Span,
}

pub struct RecordDecl {
    pub name: Name,
    pub fields: Fields,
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
    pub span: Span,
}

pub struct RuleDecl {
    pub name: Name,
    pub effect: Verdict,
    pub targets: Targets,
    pub when: Option<Cond>,
    pub remember: Option<RememberDecl>,
    pub approver: Approver,
    pub reason: SmolStr,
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

pub struct Cond {
    pub kind: CondKind,
    pub span: Span,
}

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

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Word(SmolStr),
    Text(SmolStr),
    Number(SmolStr),
    Bool(bool),
    List(Vec<Expr>),
    Member(Box<Expr>, Name),
    Trust(Box<Expr>),
    Sources(Box<Expr>),
    Window { amount: Option<Box<Expr>>, per: Per, within: Option<u64> },
}

impl Expr {
    /// The word, if this is nothing more.
    pub fn word(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Word(word) => Some(word),
            _ => None,
        }
    }

    /// Whether this is `root.member`.
    pub fn is_member(&self, root: &str, member: &str) -> bool {
        matches!(&self.kind, ExprKind::Member(base, name) if base.word() == Some(root) && name.text == member)
    }

    pub fn is_literal(&self) -> bool {
        match &self.kind {
            ExprKind::Text(_) | ExprKind::Number(_) | ExprKind::Bool(_) => true,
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

    /// The words of `a.b.c`, or of as much as is written so.
    pub fn path(&self) -> String {
        match &self.kind {
            ExprKind::Word(word) | ExprKind::Number(word) => word.to_string(),
            ExprKind::Member(base, name) => format!("{}.{}", base.path(), super::spell_name(&name.text)),
            _ => "...".to_owned(),
        }
    }
}
