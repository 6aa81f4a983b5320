//! One conversation, judged in memory.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use rust_decimal::Decimal;

use super::checks::{Progress, request};
use super::{Assessment, Case, Checks, EventContent, GateError, History};
use crate::eval::Decision;
use crate::lang::Program;
use crate::model::{Event, EventId, Finding, Opening, Request, Verdict};
use crate::store::ConversationRow;

/// Follows one conversation with the gate's own judging code, and no store, clock or key.
///
/// It forgets everything when dropped, so a window holds this conversation's permits, and values that other
/// conversations saved are unknown to it. Use a [`super::Gate`] where those, a record or signed permits matter.
#[derive(Debug)]
pub struct Session {
    history: History,
    sums: HashMap<String, Decimal>,
    events: EventId,
    checks: Checks,
}

impl Session {
    /// Starts a conversation for a [`crate::model::Principal`], or an [`Opening`] with a scope.
    pub fn new(program: Arc<Program>, opening: impl Into<Opening>) -> Session {
        let Opening { principal, scope, .. } = opening.into();
        let row = ConversationRow { principal, lineage: vec!["session".into()], scopes: scope.into_iter().collect() };
        Session { history: History::new(program, row), sums: HashMap::default(), events: 0, checks: Checks::default() }
    }

    /// Has it check what is read and acted on. [`Session::report`] and [`Session::authorize`] then block while it does.
    pub fn with_checks(self, checks: Checks) -> Session {
        Session { checks, ..self }
    }

    /// What has happened so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Takes in something that the agent read.
    pub fn report(&mut self, event: Event) -> Result<EventId, GateError> {
        let program = self.history.program();
        if !self.checks.reads(program, &event) {
            return self.take(event.into());
        }
        let read = self.checks.read(program, &event, &request(&self.history));
        self.findings(&read.findings);
        self.take(EventContent { labels: read.labels, ..event.into() })
    }

    /// Takes in an event with what was found out about it.
    pub fn take(&mut self, content: EventContent) -> Result<EventId, GateError> {
        self.history.check(&content.event)?;
        self.events += 1;
        self.history.event(self.events, content);
        Ok(self.events)
    }

    /// Takes in the outcome of checks.
    pub fn findings(&mut self, findings: &[Finding]) {
        self.history.findings(findings);
    }

    /// Decides a call. An `allow` counts as permitted at once; a `confirm`, after [`Session::approve`].
    pub fn authorize(&mut self, request: &Request) -> Assessment {
        let mut progress = Progress::NotBegun;
        let assessment = loop {
            let pending = match self.case(request) {
                Ok(case) => {
                    let mut decision = case.decision();
                    match self.checks.before(&case, &mut decision, &progress) {
                        Some(pending) => pending,
                        None => break case.assessment(decision),
                    }
                }
                Err(refused) => break refused.into(),
            };
            let findings;
            (findings, progress) = pending.run();
            self.findings(&findings);
        };
        if assessment.verdict == Verdict::Allow {
            self.permit(request);
        } else {
            self.history.refuse(&request.tool, &request.args);
        }
        assessment
    }

    /// Notes that a person approved the call that got this `confirm`, and that it runs.
    pub fn approve(&mut self, request: &Request, assessment: &Assessment) {
        if assessment.verdict == Verdict::Confirm {
            self.history.remember(assessment.remember.iter().cloned());
            self.permit(request);
        }
    }

    /// The call with all that bears on it, or its denial if no rule can be applied. This changes nothing.
    pub fn case<'a>(&'a self, request: &'a Request) -> Result<Case<'a>, Decision<'a>> {
        let mut case = Case::new(self.history.program(), request, Some(&self.history))?;
        let Ok(read) =
            case.read_windows(|series, _| Ok::<_, Infallible>(self.sums.get(series).copied().unwrap_or_default()));
        read?;
        Ok(case)
    }

    fn permit(&mut self, request: &Request) {
        if self.history.program().tool(&request.tool).is_some_and(|tool| !tool.measures.is_empty()) {
            for (series, amount) in self.case(request).map(|case| case.spends()).unwrap_or_default() {
                let sum = self.sums.entry(series).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        self.history.permit(&request.tool, &request.args);
    }
}
