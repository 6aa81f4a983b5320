//! Runs a policy's `test` blocks, each on a real gate with a store of its own in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use smol_str::SmolStr;

use crate::gate::{Answer, Caller, Gate, GateError, Ruling, Settings};
use crate::lang::{Program, Span, Test, TestStep};
use crate::model::{Context, Event, EventId, Finding, Json, Opening, Principal, Request, Verdict};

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

/// Runs `test`. It blocks, so an async caller moves it to a blocking thread.
pub fn run_test(program: &Arc<Program>, test: &Test) -> TestOutcome {
    let mut outcome = TestOutcome::default();
    let run = async {
        let mut runner = Runner::new(program).await.map_err(|error| (test.span, error))?;
        for (step, span) in &test.steps {
            let result = runner.step(step.clone()).await;
            outcome.matched.extend(runner.last.iter().flat_map(|answer| &answer.rules).map(|rule| rule.name.clone()));
            result.map_err(|error| (*span, error))?;
        }
        Ok(())
    };
    let result = futures_executor::block_on(run);
    outcome.failure = result.err().map(|(span, error): (_, GateError)| Failure { span, message: error.to_string() });
    outcome
}

struct Runner {
    gate: Gate,
    clock: Arc<AtomicI64>,
    /// The next conversation.
    opening: Opening,
    current: Option<(SmolStr, Principal)>,
    sources: Vec<EventId>,
    context: Option<Context>,
    last: Option<Answer>,
    /// The last call that asked.
    waiting: Option<(SmolStr, Request, String)>,
}

impl Runner {
    async fn new(program: &Arc<Program>) -> Result<Runner, GateError> {
        let clock = Arc::new(AtomicI64::new(0));
        let time = clock.clone();
        let settings = Settings { clock: Arc::new(move || time.load(Ordering::Relaxed)), ..Settings::in_memory() };
        let gate = Gate::open(program.clone(), settings).await?;
        let opening = Principal::new("user").into();
        Ok(Runner {
            gate,
            clock,
            opening,
            current: None,
            sources: Vec::new(),
            context: None,
            last: None,
            waiting: None,
        })
    }

    async fn step(&mut self, step: TestStep) -> Result<(), GateError> {
        match step {
            TestStep::Principal { id, tenant, roles } => {
                let default = Principal::new(id);
                self.opening.principal = Principal { tenant: tenant.unwrap_or(default.tenant), roles, ..default };
                self.end(!self.opening.parents.is_empty());
            }
            TestStep::Scope(scope) => {
                self.opening.scope = Some(scope);
                self.end(!self.opening.parents.is_empty());
            }
            TestStep::Conversation { child } => {
                self.opening.parents = if child { vec![self.conversation().await?.0] } else { Vec::new() };
                self.opening.scope = None;
                self.end(child);
            }
            TestStep::User(text) => self.report(Event::User { text }).await?,
            TestStep::System(text) => self.report(Event::System { text }).await?,
            TestStep::Quoted(text) => self.report(Event::Quoted { text }).await?,
            TestStep::Summary(text) => self.report(Event::Summary { text, sources: self.sources.clone() }).await?,
            TestStep::Result { tool, args, content } => self.report(Event::result(tool, args, content)).await?,
            TestStep::Refute(passage) => {
                let (id, _) = self.conversation().await?;
                self.gate
                    .record_findings(
                        Caller::Local,
                        id,
                        vec![Finding { passage, refuted: true, model: "test".into(), key: None }],
                    )
                    .await?;
            }
            TestStep::Context { trust, labels } => {
                self.context = Some(Context { trust: Some(trust), labels: Some(labels) })
            }
            TestStep::Earlier { times, tool, args, resource } => {
                let request = self.request(tool, args, resource).await?;
                self.gate.spend(request, times).await?;
            }
            TestStep::Call { tool, args, resource, verdict, rules } => {
                let request = self.request(tool, args, resource).await?;
                let answer = self.last.insert(self.gate.authorize(Caller::Local, request.clone()).await?);
                if let Some(approval) = answer.approval.as_ref().filter(|_| answer.verdict == Verdict::Confirm) {
                    self.waiting = Some((approval.id.clone(), request, answer.digest.clone()));
                }
                expect(answer, verdict, &rules)?;
            }
            TestStep::Approve(_) => self.settle(true).await?,
            TestStep::Reject => self.settle(false).await?,
            TestStep::Wait(seconds) => {
                let later = self.clock.load(Ordering::Relaxed).saturating_add_unsigned(seconds.saturating_mul(1000));
                self.clock.store(later, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    /// An approved call runs, as a host would have it: it is asked for again, and takes its permit.
    async fn settle(&mut self, approve: bool) -> Result<(), GateError> {
        let (id, request, digest) =
            self.waiting.take().ok_or_else(|| GateError::Invalid("no call waits for approval".into()))?;
        self.gate.settle(Caller::Local, id, Ruling { digest, approve, note: None }).await?;
        if approve {
            self.gate.authorize(Caller::Local, request).await?;
        }
        Ok(())
    }

    fn end(&mut self, keep_sources: bool) {
        self.current = None;
        if !keep_sources {
            self.sources.clear();
        }
    }

    async fn conversation(&mut self) -> Result<(SmolStr, Principal), GateError> {
        if let Some(current) = &self.current {
            return Ok(current.clone());
        }
        let opened = self.gate.open_conversation(Caller::Local, self.opening.clone()).await?;
        Ok(self.current.insert((opened.id, self.opening.principal.clone())).clone())
    }

    async fn report(&mut self, event: Event) -> Result<(), GateError> {
        let (id, _) = self.conversation().await?;
        self.sources.push(self.gate.report(Caller::Local, id, event).await?.event);
        Ok(())
    }

    async fn request(&mut self, tool: SmolStr, args: Json, resource: Option<Json>) -> Result<Request, GateError> {
        let (id, principal) = self.conversation().await?;
        Ok(Request {
            resource,
            conversation: Some(id),
            context: self.context.clone(),
            ..Request::new(principal, tool, args)
        })
    }
}

fn expect(answer: &Answer, verdict: Verdict, rules: &[SmolStr]) -> Result<(), GateError> {
    if answer.verdict == verdict && rules.iter().all(|name| answer.rules.iter().any(|rule| rule.name == *name)) {
        return Ok(());
    }
    let mut message =
        format!("expected {}, got {}", format!("{verdict} {}", rules.join(", ")).trim_end(), answer.verdict);
    message.extend(answer.rules.iter().map(|rule| format!("\n  {} {}: {}", rule.effect, rule.name, rule.reason)));
    message.extend(answer.evidence.iter().map(|evidence| format!("\n  {evidence}")));
    Err(GateError::Invalid(message))
}
