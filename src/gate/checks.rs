//! Runs the checks that a call waits for, and concludes a request that opened before they ended.

use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use tokio::task::JoinHandle;

use super::cache::Cache;
use super::step::{Prepared, Step, offload};
use super::{Caller, Gate, GateError};
use crate::engine::{
    ApprovalBody, CheckProgress, ContentChecker, Entry, History, Ledger, PendingChecks, Proposal, conclude_check,
};
use crate::lang::Program;
use crate::model::Request;
use crate::store::{Content, Kind, NewEntry, StoreError, Tx};

/// A call that needs a person anyway waits this long for its checks, so that a quick refutation troubles nobody.
const GRACE: Duration = Duration::from_millis(750);

/// Checks that go on while their call's request opens.
pub(super) struct Running {
    task: JoinHandle<Result<CheckProgress, GateError>>,
    request: Request,
}

impl Running {
    pub(super) async fn wait(&mut self) -> Result<CheckProgress, GateError> {
        (&mut self.task).await.map_err(StoreError::new)?
    }
}

impl Gate {
    /// Runs `pending` and records its findings. If `request` need not wait for that, it may still be running.
    pub(super) async fn check(
        &self,
        request: &Request,
        pending: PendingChecks,
    ) -> Result<(CheckProgress, Option<Running>), GateError> {
        let (gate, conversation) = (self.clone(), request.conversation.clone().unwrap_or_default());
        let runtime = tokio::runtime::Handle::try_current().ok().filter(|_| pending.may_defer);
        let work = async move {
            // The conversation is not leased meanwhile, so its other calls go on.
            let checks = gate.settings().checks.clone();
            let (findings, progress) = offload(true, move || checks.check(pending)).await?;
            // Record the findings as the gate itself, since the original caller may not be a host.
            gate.record_findings_on(Caller::Local, &conversation, findings, None).await?;
            Ok(progress)
        };
        let Some(runtime) = runtime else { return Ok((work.await?, None)) };
        let mut running = Running { task: runtime.spawn(work), request: request.clone() };
        match tokio::time::timeout(GRACE, running.wait()).await {
            Ok(progress) => Ok((progress?, None)),
            Err(_) => Ok((CheckProgress::Deferred, Some(running))),
        }
    }

    /// Once `running` has ended, updates or ends the request that waits for it.
    pub(super) fn conclude_later(&self, mut running: Running) {
        let gate = self.clone();
        tokio::spawn(async move {
            let concluded = async {
                let progress = running.wait().await?;
                let (program, conversation) = (gate.program(), running.request.conversation.clone());
                let mut proposal = Proposal::new(running.request, gate.now());
                proposal.progress = progress;
                let (gate, content) = (gate.clone(), "{}".to_owned().into());
                let step = ConcludeStep { gate: gate.clone(), program: program.clone(), proposal, content };
                gate.run(gate.authenticate(Caller::Local).await?, &program, conversation.as_ref(), step.into()).await
            };
            match concluded.await {
                Ok(()) => gate.approvals_changed().send_replace(()),
                Err(error) => tracing::warn!("the outcome of a check did not reach its request: {error}"),
            }
        });
    }
}

struct ConcludeStep {
    gate: Gate,
    program: Arc<Program>,
    proposal: Proposal,
    content: Content,
}

impl Step for ConcludeStep {
    /// If the request has ended: the sequence number, time and body of the entry that says so.
    type Committed = Option<(i64, i64, ApprovalBody)>;
    type Output = ();

    fn is_large(&self) -> bool {
        true
    }

    fn prepare(&mut self, history: Option<&History>, _: &Cache) -> Result<Prepared<Self>, GateError> {
        self.proposal.precompute(&self.program, history, self.gate.options());
        Ok(Prepared::Ready(Vec::new()))
    }

    fn content(&mut self) -> &mut Content {
        &mut self.content
    }

    fn commit(&mut self, tx: &mut Tx, history: Option<&History>, _: &Cache) -> Result<Self::Committed, GateError> {
        let history = history.ok_or(GateError::NotFound("conversation"))?;
        let (effects, ended) = conclude_check(&self.program, history, &mut self.proposal, tx, self.gate.options())?;
        let (tenant, id): (SmolStr, _) = (history.principal().tenant.clone(), history.opening().id().clone());
        tx.apply(&tenant, &effects)?;
        let Some(ended) = ended else { return Ok(None) };
        let (body, content) = (serde_json::to_string(&ended)?, self.content.clone());
        let seq = tx.append(NewEntry { kind: Kind::Approval, tenant, conversation: Some(id), body, content });
        Ok(Some((seq, tx.now, ended)))
    }

    fn finish(self: Box<Self>, ended: Self::Committed, history: Option<&mut History>) {
        if let Some(((seq, time, body), history)) = ended.zip(history) {
            history.apply(seq, time, &history.opening().id().clone(), &Entry::Approval(body));
        }
    }
}
