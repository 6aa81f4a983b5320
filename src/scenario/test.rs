//! Runs a policy's `test` blocks, each in a session of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::engine::{Assessment, GateError, Reason, Session, Status};
use crate::lang::{Approving, Program, Span, Test, TestStep};
use crate::model::{Context, Event, EventId, Finding, Json, Opening, Principal, Request, Verdict};
use crate::verify::Checks;

/// How one test went.
#[derive(Clone, Debug, Default)]
pub struct TestOutcome {
    /// The first line that did not hold.
    pub failure: Option<Failure>,
    /// The rules that matched a call.
    pub matched: BTreeSet<SmolStr>,
}

/// A line of a test that did not hold.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The line.
    pub span: Span,
    /// What was expected, and what happened.
    pub message: String,
}

/// Runs `test`.
pub fn run_test(program: &Arc<Program>, test: &Test) -> TestOutcome {
    let (mut outcome, mut runner) = (TestOutcome::default(), Runner::new(program));
    for (step, span) in &test.steps {
        let result = runner.step(step.clone());
        outcome.matched.extend(runner.last.iter().flat_map(matched).map(|rule| rule.name.clone()));
        if let Err(error) = result {
            outcome.failure = Some(Failure { span: *span, message: error.to_string() });
            break;
        }
    }
    outcome
}

struct Runner {
    session: Session,
    now: i64,
    /// The current conversation, or the next one.
    opening: Opening,
    is_open: bool,
    /// How many conversations have been opened.
    opened: usize,
    sources: Vec<EventId>,
    context: Option<Context>,
    last: Option<Assessment>,
    /// The last call that asked, and its conversation.
    waiting: Option<(Request, Opening)>,
}

impl Runner {
    fn new(program: &Arc<Program>) -> Runner {
        let opening = Opening::from(Principal::new("user"));
        let session = Session::start(program.clone(), opening.clone(), Some(Arc::new(Checks::default())));
        let (sources, context, last, waiting) = Default::default();
        Runner { session, now: 0, opening, is_open: false, opened: 0, sources, context, last, waiting }
    }

    fn step(&mut self, step: TestStep) -> Result<(), GateError> {
        match step {
            TestStep::Now(time) => self.set_time(time),
            TestStep::Principal { id, tenant, roles, attributes } => {
                let attributes = attributes.map(Box::new);
                let default = Principal::new(id);
                self.opening.principal =
                    Principal { tenant: tenant.unwrap_or(default.tenant), roles, attributes, ..default };
                self.end(!self.opening.parents.is_empty());
            }
            TestStep::Scope(scope) => {
                self.opening.scope = Some(scope);
                self.end(!self.opening.parents.is_empty());
            }
            TestStep::Conversation { child } => {
                self.opening.parents = if child { vec![self.session()?.conversation().into()] } else { Vec::new() };
                self.opening.scope = None;
                self.end(child);
            }
            TestStep::User(text) => self.report(Event::User { text })?,
            TestStep::System(text) => self.report(Event::System { text })?,
            TestStep::Quoted(text) => self.report(Event::Quoted { text })?,
            TestStep::Summary(text) => self.report(Event::Summary { text, sources: self.sources.clone() })?,
            TestStep::Result { tool, args, content } => self.report(Event::result(tool, args, content))?,
            TestStep::Refute(passage) => {
                self.session()?.findings(&[Finding { refuted: true, ..Finding::passed(passage, "test") }]);
            }
            TestStep::Doubt(passage) => {
                self.session()?.findings(&[Finding { doubted: true, ..Finding::passed(passage, "test") }]);
            }
            TestStep::Context { trust, labels } => {
                self.context = Some(Context { trust: Some(trust), labels: Some(labels) })
            }
            TestStep::Earlier { times, tool, args, resource } => {
                let request = self.request(tool, args, resource);
                self.session()?.spend(&request, times)?;
            }
            TestStep::Call { tool, args, resource, verdict, rules } => {
                let request = self.request(tool, args, resource);
                let answer = self.session()?.authorize(&request);
                if answer.verdict == Verdict::Confirm {
                    self.waiting = Some((request, self.opening.clone()));
                }
                expect(self.last.insert(answer), verdict, &rules)?;
            }
            TestStep::Approve(approving) => self.settle(true, approving)?,
            TestStep::Reject => self.settle(false, Approving { by: None, lasting: false, refused: false })?,
            TestStep::Wait(seconds) => self.set_time(self.now.saturating_add_unsigned(seconds.saturating_mul(1000))),
        }
        Ok(())
    }

    /// Approves or rejects the waiting call. If approved, it is retried, as a host would, to take its permit.
    fn settle(&mut self, approve: bool, Approving { by, lasting, refused }: Approving) -> Result<(), GateError> {
        let (request, opening) =
            self.waiting.clone().ok_or_else(|| GateError::Invalid("no call waits for approval".into()))?;
        let is_elsewhere = opening.key != self.opening.key;
        if is_elsewhere {
            self.session.open(opening)?;
        }
        match (self.session.settle(&request, by, approve, lasting), refused) {
            (Err(GateError::Forbidden(_)), true) | (Ok(Status::Pending), false) => {}
            (Err(error), _) => return Err(error),
            (Ok(_), true) => return Err(GateError::Invalid("expected this approver to be refused".into())),
            (Ok(status), false) => {
                self.waiting = None;
                if status == Status::Approved {
                    self.session.authorize(&request);
                }
            }
        }
        if is_elsewhere && self.is_open {
            self.session.open(self.opening.clone())?;
        }
        Ok(())
    }

    fn set_time(&mut self, now: i64) {
        self.now = now;
        self.session.set_time(now);
    }

    fn end(&mut self, keep_sources: bool) {
        self.is_open = false;
        if !keep_sources {
            self.sources.clear();
        }
    }

    /// The session, in the current conversation, which opens when it is first used.
    fn session(&mut self) -> Result<&mut Session, GateError> {
        if !std::mem::replace(&mut self.is_open, true) {
            self.opened += 1;
            self.opening.key = Some(self.opened.to_string().into());
            self.session.open(self.opening.clone())?;
        }
        Ok(&mut self.session)
    }

    fn report(&mut self, event: Event) -> Result<(), GateError> {
        let id = self.session()?.report(event)?;
        self.sources.push(id);
        Ok(())
    }

    fn request(&self, tool: SmolStr, args: Json, resource: Option<Json>) -> Request {
        Request { resource, context: self.context.clone(), ..Request::new(self.opening.principal.clone(), tool, args) }
    }
}

/// The rules that matched, those in shadow too.
fn matched(answer: &Assessment) -> impl Iterator<Item = &Reason> {
    answer.rules.iter().chain(&answer.shadow)
}

fn expect(answer: &Assessment, verdict: Verdict, rules: &[SmolStr]) -> Result<(), GateError> {
    if answer.verdict == verdict && rules.iter().all(|name| matched(answer).any(|rule| rule.name == *name)) {
        return Ok(());
    }
    let mut message =
        format!("expected {}, got {}", format!("{verdict} {}", rules.join(", ")).trim_end(), answer.verdict);
    message.extend(answer.rules.iter().map(|rule| format!("\n  {} {}: {}", rule.effect, rule.name, rule.reason)));
    message.extend(answer.evidence.iter().map(|evidence| format!("\n  {evidence}")));
    Err(GateError::Invalid(message))
}
