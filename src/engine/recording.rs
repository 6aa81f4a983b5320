//! Turning a verdict into its entry, and into what it changes in the ledger.

use std::sync::Arc;

use smol_str::{SmolStr, ToSmolStr};

use super::{
    ApprovalRecord, Assessment, CallRecord, Decided, DecisionBody, DecisionContent, Effects, Entry, GateError, History,
    Ledger, Permit, Proposal,
};
use crate::lang::Program;
use crate::model::{Json, Verdict};

/// A verdict, and all that recording it changes.
pub struct Recording {
    /// The verdict and its grounds.
    pub assessment: Assessment,
    /// The request that it opens, waits for or uses.
    pub approval: Option<ApprovalRecord>,
    /// The earlier permit that it gives again.
    pub repeats: Option<Permit>,
    /// Its entry's body.
    pub body: DecisionBody,
    /// Its entry's content, but for the arguments, which [`Recording::entry`] moves in.
    pub content: DecisionContent,
    /// What it changes in the ledger.
    pub effects: Effects,
}

impl Recording {
    /// The entry, for a call with these arguments.
    pub fn entry(body: DecisionBody, content: DecisionContent, args: Json) -> Entry {
        Entry::Decision(body.into(), Some(DecisionContent { args: args.into(), ..content }))
    }
}

impl Decided {
    /// Works out its entry and effects, from what it was decided with. It changes neither `history` nor `ledger`.
    pub fn record(
        self,
        program: &Program,
        history: Option<&History>,
        proposal: &mut Proposal,
        ledger: &mut dyn Ledger,
    ) -> Result<Box<Recording>, GateError> {
        let Decided { assessment, approval, earlier, observed, mut effects } = self;
        let runs = earlier.is_none() && (assessment.verdict == Verdict::Allow || observed);
        if runs {
            let approved =
                assessment.verdict == Verdict::Confirm || (assessment.verdict == Verdict::Allow && approval.is_some());
            effects.saved = proposal.saved(program, history, approved);
        }
        if runs && assessment.verdict != Verdict::Deny {
            effects.spends = proposal.spends().to_vec();
        }
        // In observe mode a `confirm` counts as approved, so record what the approval would remember.
        let approved_terms = proposal.approval_terms().filter(|_| runs && assessment.verdict == Verdict::Confirm);
        let remember = approved_terms.map(|(terms, _)| terms.remember.clone()).unwrap_or_default();

        let (seq, request) = (ledger.next_seq(), &proposal.request);
        let repeats = earlier.clone().filter(|_| assessment.verdict != Verdict::Deny);
        let body = DecisionBody {
            principal: request.principal.clone(),
            tool: request.tool.clone(),
            call_id: request.call_id.clone(),
            digest: proposal.digest.clone(),
            verdict: assessment.verdict,
            rules: assessment.rules.iter().map(|rule| rule.name.clone()).collect(),
            policy: program.hash.clone(),
            // The token's id ends with the decision's sequence number,
            // so a permit's entry can be found without an index.
            jti: match &repeats {
                Some(permit) => permit.jti.clone(),
                None => ledger.new_id()? + "." + itoa::Buffer::new().format(seq),
            },
            context: request.context.clone(),
            labels: program.label_names(assessment.labels),
            approval: approval.as_ref().map(|approval| approval.id.clone()),
            repeats: repeats.as_ref().map(|permit| permit.seq),
            observed,
            remember,
            remembered: assessment.remembered.clone(),
            shadow: assessment.shadow.iter().map(|rule| rule.name.clone()).collect(),
            traceparent: proposal.traceparent.clone(),
            version: Some(SmolStr::new_static(env!("CARGO_PKG_VERSION"))),
        };
        let content = DecisionContent {
            args: Arc::default(),
            resource: request.resource.clone(),
            evidence: assessment.evidence.clone(),
            lookups: assessment.lookups.clone(),
            now: assessment.now,
            windows: assessment.windows.iter().map(ToSmolStr::to_smolstr).collect(),
            spends: effects.spends.clone(),
            lasting: proposal.lasting.clone(),
        };
        if let Some(call_id) = request.call_id.as_ref().filter(|_| history.is_none()) {
            let permit =
                earlier.or_else(|| body.is_permit().then(|| Permit::new(seq, ledger.now(), &body, Some(&content))));
            let record = CallRecord { digest: proposal.digest.clone(), decision: seq, permit };
            effects.call = Some((request.principal.clone(), call_id.clone(), record));
        }
        Ok(Recording { assessment, approval, repeats, body, content, effects }.into())
    }
}
