//! The `test` blocks of a policy.

use smol_str::SmolStr;

use super::approval::Person;
use super::program::Span;
use crate::model::{Json, Trust, Verdict};

/// One `test "name" { ... }`.
#[derive(Clone, Debug)]
pub struct Test {
    /// Its name.
    pub name: String,
    /// What happens, in order.
    pub steps: Vec<(TestStep, Span)>,
    /// The block.
    pub span: Span,
}

/// One line of a test.
#[derive(Clone, Debug)]
pub enum TestStep {
    /// `principal "ann" tenant "t" roles ["finance"]`: who opens the next conversation.
    Principal {
        /// The id.
        id: SmolStr,
        /// The tenant, if given.
        tenant: Option<SmolStr>,
        /// The roles.
        roles: Vec<SmolStr>,
        /// `with { department: "sales" }`.
        attributes: Option<Json>,
    },
    /// `scope { repos: ["a"] }`: the scope of the next conversation.
    Scope(Json),
    /// `conversation` starts an unrelated one; `conversation child`, one whose parent is the current one.
    Conversation {
        /// Whether it has a parent.
        child: bool,
    },
    /// `user "..."`.
    User(String),
    /// `system "..."`.
    System(String),
    /// `quoted "..."`.
    Quoted(String),
    /// `summary "..."`: an agent's summary of every source so far.
    Summary(String),
    /// `result tool(name: value) = value`.
    Result {
        /// The tool.
        tool: SmolStr,
        /// Its arguments, an object.
        args: Json,
        /// What came back.
        content: Json,
    },
    /// `refute "..."`.
    Refute(String),
    /// `doubt "..."`.
    Doubt(String),
    /// `context untrusted with a, b`: the `context` of every later call.
    Context {
        /// Its trust.
        trust: Trust,
        /// Its labels.
        labels: Vec<SmolStr>,
    },
    /// `call tool(name: value) resource { owner: "ann" } => confirm a, b`.
    Call {
        /// The tool, which need not be declared.
        tool: SmolStr,
        /// Its arguments, an object, which need not be well typed.
        args: Json,
        /// The host's `resource`.
        resource: Option<Json>,
        /// The verdict expected.
        verdict: Verdict,
        /// Rules that must be among those that matched.
        rules: Vec<SmolStr>,
    },
    /// `earlier 100 times tool(name: value) resource { ... }`: adds to the running sums as that many permits would.
    Earlier {
        /// How many permits; 1 if not given.
        times: u64,
        /// The tool.
        tool: SmolStr,
        /// Its arguments, an object.
        args: Json,
        /// The host's `resource`.
        resource: Option<Json>,
    },
    /// `approve` the last `confirm`.
    Approve(Approving),
    /// `reject` the last `confirm`.
    Reject,
    /// `wait 25h`, in seconds.
    Wait(u64),
    /// `now "2030-01-07T09:00:00Z"` sets the clock, in milliseconds since 1970.
    Now(i64),
}

/// `approve as "bo" roles ["lead"] with passkey lasting => refused`.
#[derive(Clone, Debug, Default)]
pub struct Approving {
    /// Who approves. `None` stands for all the people that the rules need.
    pub by: Option<Person>,
    /// Whether they choose the lasting approval.
    pub lasting: bool,
    /// Whether the gate is expected to turn them down.
    pub refused: bool,
}
