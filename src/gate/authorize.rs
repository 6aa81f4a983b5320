//! Deciding a call, recording the decision and signing it.

use std::sync::Arc;

use smol_str::SmolStr;

use super::budget::Reservation;
use super::cache::{Auth, Cache};
use super::checks::Running;
use super::step::{LARGE, Prepared, Step, offload, split_store_error};
use super::{Answer, ApprovalRef, Caller, Gate, GateError, Identity, millis};
use crate::engine::{
    History, Ledger, Options, Outcome, PendingChecks, Proposal, Recording, check_principal, decide, require_shallow,
};
use crate::lang::Program;
use crate::model::{Request, Verdict};
use crate::permit::{Claims, REFUSAL_AUDIENCE, SigningKey};
use crate::store::{Content, Kind, Lookup, NewEntry, Tx};

/// How a decision's content begins. The arguments come first, so that they can be hashed before the rest is known.
const ARGS: &str = r#"{"args":"#;

struct AuthorizeStep {
    gate: Gate,
    program: Arc<Program>,
    proposal: Proposal,
    is_host: bool,
    is_large: bool,
    /// [`ARGS`] and the arguments.
    args: Content,
}

enum Committed {
    Decided { decided: Box<Recording>, seq: i64, time: i64, key: Arc<SigningKey> },
    NeedsChecks(PendingChecks),
}

enum Answered {
    Done(Box<Answer>),
    /// Nothing was decided or reserved: run these checks, then run the step again.
    After(PendingChecks, Box<AuthorizeStep>),
}

impl Gate {
    /// Decides a call, records the decision, and signs it.
    pub async fn authorize(&self, caller: Caller, request: Request) -> Result<Answer, GateError> {
        self.authorize_traced(caller, request, None, Reservation::default()).await
    }

    /// The same, with the request's W3C `traceparent` in the log and the record. `reservation` is lent out while
    /// the call waits for its checks.
    pub(crate) async fn authorize_traced(
        &self,
        caller: Caller,
        request: Request,
        traceparent: Option<SmolStr>,
        reservation: Reservation,
    ) -> Result<Answer, GateError> {
        let started = std::time::Instant::now();
        let auth = self.count_error(self.authenticate(caller).await)?;
        let (tenant, tool) = (request.principal.tenant.clone(), request.tool.clone());
        let answer = match self.answer(auth.clone(), request, traceparent.clone(), reservation).await {
            Ok(answer) => answer,
            Err(error) => return Err(self.record_error(auth, tenant, Some(tool), traceparent, error).await),
        };
        if answer.approval.is_some() {
            self.approvals_changed().send_replace(());
        }
        self.0.metrics.decided(&answer, started.elapsed(), traceparent.as_deref());
        Ok(answer)
    }

    /// Records that `caller` sent a request that could not be read, and gives the error to answer with.
    pub(crate) async fn record_bad_request(
        &self,
        caller: Caller,
        traceparent: Option<SmolStr>,
        error: GateError,
    ) -> GateError {
        match self.count_error(self.authenticate(caller).await) {
            Ok(auth) => self.record_error(auth, SmolStr::default(), None, traceparent, error).await,
            Err(stranger) => stranger,
        }
    }

    async fn answer(
        &self,
        auth: Auth,
        mut request: Request,
        traceparent: Option<SmolStr>,
        mut reservation: Reservation,
    ) -> Result<Answer, GateError> {
        check_caller(&auth.identity, &mut request)?;
        let (gate, program, conversation) = (self.clone(), self.program(), request.conversation.clone());
        let is_host = !matches!(*auth.identity, Identity::Conversation { .. });
        require_shallow(request.resource.iter().chain([&request.args]))?;
        let is_large = request.args.text_bytes() > LARGE;
        let policy = program.clone();
        let step = offload(is_large, move || {
            let mut args = Vec::from(ARGS);
            serde_json::to_writer(&mut args, &request.args)?;
            let args = String::from_utf8(args).map_err(crate::store::StoreError::new)?.into();
            let mut proposal = Proposal::new(request, gate.now());
            proposal.traceparent = traceparent;
            Ok::<_, GateError>(Box::new(AuthorizeStep { gate, program: policy, proposal, is_host, is_large, args }))
        });
        let mut step = step.await??;
        let mut running: Option<Running> = None;
        loop {
            let pending;
            (pending, step) = match self.run(auth.clone(), &program, conversation.as_ref(), step).await? {
                Answered::Done(answer) => {
                    running.into_iter().for_each(|running| self.conclude_later(running));
                    return Ok(*answer);
                }
                Answered::After(pending, step) => (pending, step),
            };
            (step.proposal.progress, running) = match running {
                // The checks were deferred, but the call no longer needs a person, so wait for them after all.
                Some(mut running) => (reservation.lend_during(running.wait()).await?, None),
                None => reservation.lend_during(self.check(&step.proposal.request, pending)).await?,
            };
            step.proposal.now = self.now();
        }
    }

    /// Gives the error to answer with: `error`, unless recording it failed.
    async fn record_error(
        &self,
        auth: Auth,
        tenant: SmolStr,
        tool: Option<SmolStr>,
        traceparent: Option<SmolStr>,
        mut error: GateError,
    ) -> GateError {
        if !matches!(error, GateError::Unavailable(_) | GateError::Unauthenticated) {
            let state = (auth, tenant, tool, traceparent.clone(), error.clone());
            let recorded =
                self.0.store.write_shared(state, Vec::new(), |(auth, tenant, tool, traceparent, error), tx| {
                    split_store_error(auth.revalidate(tx).map(|auth| {
                        let mut body = serde_json::json!({"error": error.code(), "tool": tool});
                        if let (Some(fields), Some(traceparent)) = (body.as_object_mut(), traceparent) {
                            fields.insert("traceparent".into(), traceparent.as_str().into());
                        }
                        let body = body.to_string();
                        let content = serde_json::json!({"message": error.to_string()}).to_string().into();
                        let tenant = auth.identity.tenant().unwrap_or(tenant).clone();
                        tx.append(NewEntry { kind: Kind::Error, tenant, conversation: None, body, content })
                    }))
                });
            error = recorded.await.map_or_else(Into::into, |(_, outcome)| outcome.err().unwrap_or(error));
        }
        self.0.metrics.failed(&error, traceparent.as_deref());
        error
    }

    pub(super) fn options(&self) -> Options<'_> {
        let settings = self.settings();
        let (observe, approval_lifetime) = (settings.observe, millis(settings.approval_lifetime));
        Options { observe, has_approvers: true, approval_lifetime, checker: Some(&settings.checks), frozen: None }
    }

    /// When a permit that was given at `time` expires, in seconds.
    fn expiry(&self, time: i64) -> i64 {
        time.saturating_add(millis(self.settings().permit_lifetime)) / 1000
    }
}

impl Step for AuthorizeStep {
    type Committed = Committed;
    type Output = Answered;

    fn is_large(&self) -> bool {
        self.is_large
    }

    fn prepare(&mut self, history: Option<&History>, cache: &Cache) -> Result<Prepared<Self>, GateError> {
        let proposal = &mut self.proposal;
        history.map_or(Ok(()), |history| check_principal(history, &mut proposal.request, self.is_host))?;
        if cache.frozen(&proposal.request.principal, &proposal.request.tool).is_none()
            && let Some(pending) = proposal.precompute(&self.program, history, self.gate.options())
        {
            return Ok(Prepared::Done(Committed::NeedsChecks(pending)));
        }
        let Request { principal, call_id, conversation, .. } = &proposal.request;
        let mut lookups = Vec::new();
        for (series, since) in proposal.series() {
            lookups
                .extend([Some(i64::MAX), since].into_iter().flatten().map(|time| Lookup::Sum(series.to_owned(), time)));
        }
        lookups.extend(proposal.lasting_keys().map(|key| Lookup::Lasting(key.clone(), principal.id.clone())));
        if proposal.may_have_request(history) {
            lookups.push(Lookup::Approval(proposal.digest.clone(), conversation.clone().unwrap_or_default()));
        }
        if proposal.asks() {
            lookups.push(Lookup::Pending(principal.tenant.clone(), principal.id.clone()));
        }
        lookups.extend(call_id.iter().filter(|_| history.is_none()).map(|call_id| Lookup::call(principal, call_id)));
        Ok(Prepared::Ready(lookups))
    }

    fn content(&mut self) -> &mut Content {
        &mut self.args
    }

    fn commit(&mut self, tx: &mut Tx, history: Option<&History>, cache: &Cache) -> Result<Committed, GateError> {
        let (key, frozen) =
            (cache.signing_key()?, cache.frozen(&self.proposal.request.principal, &self.proposal.request.tool));
        let options = Options { frozen: frozen.as_ref(), ..self.gate.options() };
        let decided = match decide(&self.program, history, &mut self.proposal, tx, options)? {
            Outcome::Decided(decided) => decided.record(&self.program, history, &mut self.proposal, tx)?,
            Outcome::NeedsChecks(pending) => return Ok(Committed::NeedsChecks(pending)),
        };
        let Recording { body, content, effects, .. } = &*decided;
        let (tenant, conversation) = (body.principal.tenant.clone(), self.proposal.request.conversation.clone());
        // The engine serializes `args` as null. Cut that prefix off,
        // since `self.args` already holds the real arguments.
        let rest = serde_json::to_string(content)?.split_off(ARGS.len() + "null".len());
        tx.apply(&tenant, effects)?;
        let (json, content) = (serde_json::to_string(body)?, self.args.followed_by(rest));
        let (seq, time) =
            (tx.append(NewEntry { kind: Kind::Decision, tenant, conversation, body: json, content }), tx.now);
        if self.gate.settings().release_unredeemed && body.verdict == Verdict::Allow && !effects.spends.is_empty() {
            tx.db().await_redemption(seq, &body.jti, self.gate.expiry(time))?;
        }
        Ok(Committed::Decided { decided, seq, time, key })
    }

    fn finish(self: Box<Self>, committed: Committed, history: Option<&mut History>) -> Answered {
        let (decided, seq, time, key) = match committed {
            Committed::Decided { decided, seq, time, key } => (decided, seq, time, key),
            Committed::NeedsChecks(pending) => return Answered::After(pending, self),
        };
        let Recording { assessment, approval, repeats, body, content, .. } = *decided;
        let (issued, policy) =
            repeats.map_or_else(|| (time, body.policy.clone()), |permit| (permit.time, permit.policy));
        let claims = Claims {
            digest: self.proposal.digest,
            verdict: body.verdict,
            policy,
            jti: body.jti.clone(),
            iat: issued / 1000,
            exp: self.gate.expiry(issued),
            aud: if body.verdict == Verdict::Allow { body.tool.to_string() } else { REFUSAL_AUDIENCE.to_owned() },
        };
        let (enforced, approval) = (!body.observed, approval.as_ref().map(ApprovalRef::from));
        if let Some(history) = history {
            history.apply(
                seq,
                time,
                &history.opening().id().clone(),
                &Recording::entry(body, content, self.proposal.request.args),
            );
            if self.is_large {
                history.provenance().build_indexes();
            }
        }
        let (message, token) = (assessment.message(), key.sign(&claims));
        Answered::Done(
            Answer { message, assessment, token, digest: claims.digest, entry: seq, approval, enforced }.into(),
        )
    }
}

/// Checks that `identity` may ask this, and puts an agent's request in its own conversation.
fn check_caller(identity: &Identity, request: &mut Request) -> Result<(), GateError> {
    if !identity.sees(&request.principal.tenant) {
        return Err(GateError::forbidden("this token is for another tenant"));
    }
    let Identity::Conversation { id, .. } = identity else { return identity.require_host() };
    if request.conversation.get_or_insert_with(|| id.clone()) != id {
        return Err(GateError::forbidden("this token is for another conversation"));
    }
    if request.resource.is_some() {
        return Err(GateError::forbidden("only the host may give `resource`"));
    }
    Ok(())
}
