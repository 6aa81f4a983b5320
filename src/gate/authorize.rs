//! Deciding a call, in one transaction with everything that the decision reads and reserves.

use std::sync::Arc;

use rust_decimal::Decimal;
use smol_str::SmolStr;

use super::approvals::{Asking, Standing};
use super::checks::{Pending, Progress, aside};
use super::error::require_shallow;
use super::memory::Write;
use super::restraints::{check_permit, is_revoked, token_id};
use super::state::State;
use super::{
    Answer, ApprovalRef, Assessment, Caller, Case, Checks, DecisionBody, DecisionContent, Gate, GateError, History,
    Identity, millis,
};
use crate::eval::{Decision, Refusal};
use crate::lang::Program;
use crate::model::{Request, Verdict, from_json};
use crate::permit::{Claims, REFUSAL_AUDIENCE, SigningKey, digest, random_id};
use crate::store::{CallRow, Kind, NewEntry, StoreError, Tx};

/// A request, with what can be worked out before its turn at the store.
struct Question {
    program: Arc<Program>,
    request: Request,
    digest: String,
    jti: String,
    permit_lifetime: i64,
    approval_lifetime: i64,
    observe: bool,
    checks: Checks,
    progress: Progress,
}

/// How a turn at the store ends.
enum Turn {
    Decided(Decided),
    /// Nothing was decided or reserved: the question comes back once these have run.
    Checks(Question, Pending),
}

/// A recorded decision, still to be signed.
struct Decided {
    assessment: Assessment,
    approval: Option<ApprovalRef>,
    claims: Claims,
    key: Arc<SigningKey>,
    entry: i64,
    enforced: bool,
}

/// The permit that a `call_id` already has.
struct Earlier {
    seq: i64,
    time: i64,
    body: DecisionBody,
    content: DecisionContent,
}

impl Gate {
    /// Decides a call, records the decision, and signs it.
    pub async fn authorize(&self, caller: Caller, request: Request) -> Result<Answer, GateError> {
        let started = std::time::Instant::now();
        let Request { principal, tool, args, .. } = &request;
        let mut question = Question {
            program: self.program(),
            digest: digest(&principal.tenant, &principal.id, tool, args),
            jti: random_id()?,
            permit_lifetime: millis(self.settings().permit_lifetime),
            approval_lifetime: millis(self.settings().approval_lifetime),
            observe: self.settings().observe,
            checks: self.settings().checks.clone(),
            progress: Progress::NotBegun,
            request,
        };
        let Decided { assessment, approval, claims, key, entry, enforced } = loop {
            let turn = self.transact(caller.clone(), move |tx, state, identity| {
                let (tool, tenant) = (question.request.tool.clone(), question.request.principal.tenant.clone());
                question.decide(tx, state, identity).inspect_err(|error| {
                    record_error(tx, identity.tenant().unwrap_or(&tenant), Some(&tool), error);
                })
            });
            question = match turn.await? {
                Turn::Decided(decided) => break decided,
                Turn::Checks(question, pending) => {
                    let (findings, progress) = aside(|| pending.run()).await?;
                    let conversation = question.request.conversation.clone().unwrap_or_default();
                    // The findings are the gate's own, whoever asked.
                    self.record_findings(Caller::Local, conversation, findings).await?;
                    Question { progress, ..question }
                }
            };
        };
        if approval.is_some() {
            self.0.approvals_changed.send_replace(());
        }
        let answer = Answer {
            message: assessment.message(),
            assessment,
            token: key.sign(&claims),
            digest: claims.digest,
            entry,
            approval,
            enforced,
        };
        self.0.metrics.decided(&answer, started.elapsed());
        Ok(answer)
    }

    /// Records that `caller` sent a request that could not be read, and gives the error to answer with.
    pub async fn refuse(&self, caller: Caller, error: GateError) -> GateError {
        let recorded = self.transact(caller, move |tx, _, identity| {
            record_error(tx, identity.tenant().unwrap_or(&SmolStr::default()), None, &error);
            Err::<std::convert::Infallible, _>(error)
        });
        let Err(error) = recorded.await;
        error
    }

    /// Uses up a permit, and gives its claims. A second time is a conflict.
    pub async fn redeem(&self, caller: Caller, token: String) -> Result<Claims, GateError> {
        let opened = self.jwks().await?.open::<Claims>(&token);
        self.transact(caller, move |tx, state, identity| {
            identity.require_host()?;
            let claims = opened
                .map_err(|error| GateError::Forbidden(format!("this is not one of this gate's tokens: {error}")))?;
            if claims.verdict != Verdict::Allow {
                return Err(GateError::forbidden("this token is a refusal, not a permit"));
            }
            if tx.now / 1000 >= claims.exp {
                return Err(GateError::forbidden("this permit has expired"));
            }
            let tenant = check_permit(tx, state, identity, &claims.jti)?.tenant;
            if !tx.db().redeem(&claims.jti, claims.exp)? {
                return Err(GateError::Conflict("this permit has already been redeemed".into()));
            }
            let body = serde_json::json!({"jti": claims.jti, "digest": claims.digest}).to_string();
            tx.append(NewEntry { kind: Kind::Redemption, tenant, conversation: None, body, content: "{}".into() });
            Ok(claims)
        })
        .await
    }

    /// Adds to the running sums what `times` permits for `request` would, for a policy's tests.
    pub(crate) async fn spend(&self, request: Request, times: u64) -> Result<(), GateError> {
        let program = self.program();
        self.transact(Caller::Local, move |tx, state, identity| {
            let history =
                request.conversation.as_ref().map(|id| state.histories.get(tx, &program, identity, id)).transpose()?;
            let case = Case::new(&program, &request, history.as_deref())
                .map_err(|refusal| GateError::Invalid(refusal.to_string()))?;
            Ok(spend(tx, &case, times.into())?)
        })
        .await
    }
}

impl Question {
    fn decide(mut self, tx: &mut Tx, state: &mut State, identity: &Identity) -> Result<Turn, GateError> {
        let (program, key) = (self.program.clone(), state.signing_key()?);
        admit(identity, &mut self.request)?;
        require_shallow(self.request.resource.iter().chain([&self.request.args]))?;
        state.record_policy(tx, &program)?;
        let frozen = state.freezes.refusal(&self.request.principal, &self.request.tool);
        let observed = self.observe && frozen.is_none();
        let mut history =
            self.request.conversation.as_ref().map(|id| state.histories.get(tx, &program, identity, id)).transpose()?;
        if let Some(history) = &history {
            join(identity, history, &mut self.request)?;
        }
        let earlier = self.earlier(tx)?;
        let entry = tx.head().seq + 1;
        let (assessment, approval) = match frozen {
            Some(refusal) => (Decision::from(refusal).into(), None),
            None => match self.judge(tx, history.as_deref(), earlier.as_ref(), entry)? {
                Ok(judged) => judged,
                Err(pending) => return Ok(Turn::Checks(self, pending)),
            },
        };
        let permitted = assessment.verdict == Verdict::Allow;

        if let Some(call_id) = &self.request.call_id {
            let permit = earlier.as_ref().map(|earlier| earlier.seq).or(permitted.then_some(entry));
            let row = CallRow { digest: self.digest.clone(), decision: entry, permit };
            tx.db().put_call(&self.request.principal.tenant, &self.holder(), call_id, &row)?;
        }
        let earlier = earlier.filter(|_| permitted);
        match (&mut history, &earlier) {
            (Some(history), None) if permitted || observed => history.permit(&self.request.tool, &self.request.args),
            (Some(history), None) => history.refuse(&self.request.tool, &self.request.args),
            _ => {}
        }
        let Request { principal, tool, args, resource, call_id, conversation, context } = self.request;
        let repeats = earlier.as_ref().map(|earlier| earlier.seq);
        let (time, jti, policy) = match earlier {
            Some(earlier) => (earlier.time, earlier.body.jti, earlier.body.policy),
            None => (tx.now, token_id(self.jti, entry), program.hash.clone()),
        };
        let windows = assessment.windows.iter().map(smol_str::ToSmolStr::to_smolstr).collect();
        let content =
            serde_json::to_string(&DecisionContent { args, resource, evidence: assessment.evidence.clone(), windows })?;
        let body = DecisionBody {
            principal,
            tool,
            call_id,
            digest: self.digest,
            verdict: assessment.verdict,
            rules: assessment.rules.iter().map(|rule| rule.name.clone()).collect(),
            policy: program.hash.clone(),
            jti,
            context,
            labels: program.label_names(assessment.labels),
            approval: approval.as_ref().map(|approval| approval.id.clone()),
            repeats,
            observed,
        };
        let tenant = body.principal.tenant.clone();
        tx.append(NewEntry {
            kind: Kind::Decision,
            tenant,
            conversation,
            body: serde_json::to_string(&body)?,
            content,
        });
        if let Some(history) = history {
            history.seen = entry;
        }
        let aud = if permitted { body.tool.to_string() } else { REFUSAL_AUDIENCE.to_owned() };
        let (iat, exp) = (time / 1000, time.saturating_add(self.permit_lifetime) / 1000);
        let claims = Claims { digest: body.digest, verdict: body.verdict, policy, jti: body.jti, iat, exp, aud };
        Ok(Turn::Decided(Decided { assessment, approval, claims, key, entry, enforced: !observed }))
    }

    /// Judges the call and, if it is permitted for the first time, reserves what it spends and saves.
    fn judge(
        &self,
        tx: &mut Tx,
        history: Option<&History>,
        earlier: Option<&Earlier>,
        entry: i64,
    ) -> Result<Result<(Assessment, Option<ApprovalRef>), Pending>, GateError> {
        let case = match self.case(tx, history, earlier)? {
            Ok(case) => case,
            Err(refusal) => return Ok(Ok((Decision::from(refusal).into(), None))),
        };
        let mut decision = case.decision();
        if let Some(earlier) = earlier {
            // The permit is out already. Only a denial, or a change to what it was given for, holds it back.
            if earlier.content.resource != self.request.resource {
                return Err(GateError::Conflict("this `call_id` was permitted with another `resource`".into()));
            }
            decision.verdict = if decision.verdict == Verdict::Deny { Verdict::Deny } else { Verdict::Allow };
            return Ok(Ok((case.assessment(decision), None)));
        }
        if let Some(pending) = self.checks.before(&case, &mut decision, &self.progress) {
            return Ok(Err(pending));
        }
        let asking = Asking { case: &case, digest: &self.digest, entry, lifetime: self.approval_lifetime };
        let unasked = self.observe && decision.verdict == Verdict::Confirm;
        let standing = if unasked { Standing::Unneeded } else { asking.standing(tx, &decision)? };
        let approval = match standing {
            Standing::Unneeded => None,
            Standing::Waiting(approval) => Some(approval),
            Standing::Granted(approval) => {
                decision.verdict = Verdict::Allow;
                Some(approval)
            }
            Standing::Rejected(approval) => {
                decision.add(Refusal::deny("rejected", "A person rejected this call.").into());
                Some(approval)
            }
        };
        if decision.verdict == Verdict::Allow {
            spend(tx, &case, Decimal::ONE)?;
        }
        if decision.verdict == Verdict::Allow || self.observe {
            let Request { principal, tool, args, .. } = &self.request;
            Write { program: &self.program, principal, tool, args, history, context: case.context() }
                .save(tx, entry)?;
        }
        Ok(Ok((case.assessment(decision), approval)))
    }

    fn case<'a>(
        &'a self,
        tx: &mut Tx,
        history: Option<&'a History>,
        earlier: Option<&Earlier>,
    ) -> Result<Result<Case<'a>, Refusal>, StoreError> {
        let mut case = match Case::new(&self.program, &self.request, history) {
            Ok(case) => case,
            refused => return Ok(refused),
        };
        // The sums already hold a repeated call, so it is judged on those that it first read.
        if let Some(earlier) = earlier.filter(|earlier| earlier.body.policy == self.program.hash) {
            case.windows = earlier.content.windows.iter().filter_map(|sum| sum.parse().ok()).collect();
            return Ok(Ok(case));
        }
        let now = tx.now;
        let since = |seconds: u64| now.saturating_sub_unsigned(seconds.saturating_mul(1000));
        Ok(case.read_windows(|series, within| tx.db().spent(series, within.map(since)))?.map(|()| case))
    }

    fn earlier(&self, tx: &mut Tx) -> Result<Option<Earlier>, GateError> {
        let Some(call_id) = &self.request.call_id else { return Ok(None) };
        let Some(call) = tx.db().call(&self.request.principal.tenant, &self.holder(), call_id)? else {
            return Ok(None);
        };
        if call.digest != self.digest {
            return Err(GateError::Conflict("this `call_id` was used for a different call".into()));
        }
        let Some(seq) = call.permit else { return Ok(None) };
        if is_revoked(tx, self.request.conversation.as_deref(), seq)? {
            return Err(GateError::Conflict(
                "this `call_id` was permitted under a source that has been revoked".into(),
            ));
        }
        let entry = tx.log()?.entry(seq)?.and_then(|entry| Some((entry.time, entry.body, entry.content?)));
        let (time, body, content) =
            entry.ok_or_else(|| GateError::Conflict("this `call_id` had its permit long ago".into()))?;
        Ok(Some(Earlier { seq, time, body: from_json(body.as_bytes())?, content: from_json(content.as_bytes())? }))
    }

    /// What a `call_id` is unique within.
    fn holder(&self) -> SmolStr {
        self.request
            .conversation
            .clone()
            .unwrap_or_else(|| smol_str::format_smolstr!("principal {}", self.request.principal.id))
    }
}

/// Checks that `identity` may ask this, and puts an agent's request in its own conversation.
fn admit(identity: &Identity, request: &mut Request) -> Result<(), GateError> {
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

/// Checks that the request's principal is the conversation's. Only the host may give it other roles.
fn join(identity: &Identity, history: &History, request: &mut Request) -> Result<(), GateError> {
    let (own, asked) = (history.principal(), &mut request.principal);
    if own.tenant != asked.tenant {
        return Err(GateError::NotFound("conversation"));
    }
    let agent = matches!(identity, Identity::Conversation { .. });
    if own.id != asked.id || (agent && asked.roles.iter().any(|role| !own.roles.contains(role))) {
        return Err(GateError::forbidden("this is not the conversation's principal"));
    }
    if agent || asked.roles.is_empty() {
        asked.roles.clone_from(&own.roles);
    }
    Ok(())
}

fn spend(tx: &mut Tx, case: &Case, times: Decimal) -> Result<(), StoreError> {
    let now = tx.now;
    case.spends().into_iter().try_for_each(|(series, amount)| tx.db().spend(&series, now, amount.saturating_mul(times)))
}

fn record_error(tx: &mut Tx, tenant: &SmolStr, tool: Option<&str>, error: &GateError) {
    let body = serde_json::json!({"error": error.code(), "tool": tool}).to_string();
    let content = serde_json::json!({"message": error.to_string()}).to_string();
    tx.append(NewEntry { kind: Kind::Error, tenant: tenant.clone(), conversation: None, body, content });
}
