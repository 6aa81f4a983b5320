//! Recording what an agent read, and what checks made of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::budget::Reservation;
use super::cache::{Auth, Cache, SavedValues};
use super::step::{LARGE, Prepared, Step, offload};
use super::{Caller, Gate, GateError};
use crate::engine::{
    ContentChecker, Entry, EventContent, FindingsBody, History, Inspection, Ledger, PreparedEvent, user_prompt,
};
use crate::model::{Event, EventId, Finding, Json, Trust};
use crate::store::{Content, Kind, NewEntry, Tx};
use crate::verify::{self, Checks};

/// An event, as recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// Its id, which evidence, summaries and claims cite.
    pub event: EventId,
    /// The lowest trust of its fields.
    pub trust: Trust,
    /// All the labels of its fields.
    pub labels: Vec<SmolStr>,
    /// For a tool marked `verify`: the content in the same shape, less the passages that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleaned: Option<Json>,
    /// For such a tool: why its result could not be checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified: Option<String>,
}

impl Gate {
    /// Records something that the agent read, or is about to: for a tool marked `verify`, show it `cleaned` instead.
    ///
    /// A result under a tool that the policy does not declare is recorded as untrusted, and is also an error.
    pub async fn report(&self, caller: Caller, conversation: SmolStr, event: Event) -> Result<Receipt, GateError> {
        self.report_reserved(caller, conversation, event, Reservation::default()).await
    }

    /// The same, with a `reservation` that is lent out while the event waits for a model.
    pub(crate) async fn report_reserved(
        &self,
        caller: Caller,
        conversation: SmolStr,
        event: Event,
        reservation: Reservation,
    ) -> Result<Receipt, GateError> {
        self.count_error(self.inspect_and_record(caller, conversation, event, reservation).await)
    }

    /// Records the outcome of checks. They can only tighten later verdicts.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn record_findings(
        &self,
        caller: Caller,
        id: SmolStr,
        findings: Vec<Finding>,
    ) -> Result<(), GateError> {
        self.count_error(self.record_findings_on(caller, &id, findings, None).await)
    }

    /// Checks a document for the host, outside any conversation. The inner error says why the check could not run.
    pub(crate) async fn verify(
        &self,
        caller: Caller,
        document: verify::Document,
    ) -> Result<Result<verify::Report, verify::Error>, GateError> {
        self.identify(caller).await?.require_host()?;
        let (program, Checks { verifier, classifier }) = (self.program(), self.settings().checks.clone());
        let verifier = verifier.ok_or_else(|| GateError::Conflict("this gate runs with `--verifier off`".into()))?;
        offload(true, move || document.read(&verifier, &program.facts, &classifier)).await
    }

    async fn inspect_and_record(
        &self,
        caller: Caller,
        id: SmolStr,
        mut event: Event,
        mut reservation: Reservation,
    ) -> Result<Receipt, GateError> {
        let (auth, program) = (self.authenticate(caller.clone()).await?, self.program());
        auth.identity.require_host()?;
        let inspects = self.settings().checks.inspects(&program, &event);
        let (tenant, request) = {
            let lease = self.lease(&auth, &program, &id, inspects).await?;
            let history = lease.history()?;
            (history.principal().tenant.clone(), inspects.then(|| user_prompt(history)))
        };
        let mut found = Inspection::default();
        if let Some(request) = request {
            let (checks, program) = (self.settings().checks.clone(), program.clone());
            let asks_model = checks.asks_model(&program, &event);
            let inspection = offload(true, move || (checks.inspect(&program, &event, &request), event));
            (found, event) = if asks_model { reservation.lend_during(inspection).await? } else { inspection.await? };
        }
        let Inspection { labels, findings, cleaned, unverified } = found;
        let tool = if let Event::Result { tool, .. } = &event { Some(tool.clone()) } else { None };
        // The findings go first, so that no call is decided on the result without them.
        self.record_findings_on(caller.clone(), &id, findings, tool).await?;
        let (bytes, reads_back) = match &event {
            Event::Result { args, content, .. } => {
                (content.text_bytes() + args.as_ref().map_or(0, Json::text_bytes), true)
            }
            Event::System { text } => (text.len(), true),
            Event::User { text } | Event::Quoted { text } | Event::Summary { text, .. } => (text.len(), false),
            Event::Handoff { claims } => (claims.iter().map(|claim| claim.text.len() + 64).sum(), false),
        };
        let (content, now) = (EventContent { labels, ..event.into() }, self.now());
        let (tenant, saved) = (reads_back.then_some(tenant), SavedValues::none());
        let mut step = ReportStep { content, tenant, saved, now, bytes, json: Content::default(), report: None };
        step.reread(self, &auth.cache).await?;
        let receipt = self.run(auth, &program, Some(&id), step.into()).await??;
        Ok(Receipt { cleaned, unverified, ..receipt })
    }

    /// Records a host's findings. `tool` names the result that they quote, which is recorded after them, so that its
    /// labels are counted.
    pub(super) async fn record_findings_on(
        &self,
        caller: Caller,
        id: &SmolStr,
        findings: Vec<Finding>,
        tool: Option<SmolStr>,
    ) -> Result<(), GateError> {
        if findings.is_empty() {
            return Ok(());
        }
        let auth = self.authenticate(caller).await?;
        auth.identity.require_host()?;
        if findings.iter().any(|finding| finding.overruled.is_some()) {
            return Err(GateError::forbidden("only an approver may overrule a finding"));
        }
        self.append_findings(auth, id, findings, tool).await
    }

    pub(super) async fn append_findings(
        &self,
        auth: Auth,
        id: &SmolStr,
        findings: Vec<Finding>,
        tool: Option<SmolStr>,
    ) -> Result<(), GateError> {
        let json = serde_json::to_string(&findings)?.into();
        self.run(auth, &self.program(), Some(id), FindingsStep { findings, tool, json }.into()).await
    }
}

struct ReportStep {
    content: EventContent,
    /// The tenant whose saved values the event is searched for; `None` for a kind of event that cannot contain any.
    tenant: Option<SmolStr>,
    saved: Arc<SavedValues>,
    now: i64,
    bytes: usize,
    json: Content,
    report: Option<PreparedEvent>,
}

impl Step for ReportStep {
    /// The entry's sequence number and time.
    type Committed = (i64, i64);
    type Output = Result<Receipt, GateError>;

    fn is_large(&self) -> bool {
        self.bytes > LARGE
    }

    async fn reread(&mut self, gate: &Gate, cache: &Cache) -> Result<(), GateError> {
        if let Some(tenant) = self.tenant.clone() {
            self.saved = gate.saved_values(cache, tenant).await?;
        }
        Ok(())
    }

    fn prepare(&mut self, history: Option<&History>, _: &Cache) -> Result<Prepared<Self>, GateError> {
        self.report = Some(PreparedEvent::prepare(require(history)?, &self.saved.index, &mut self.content, self.now)?);
        let mut json = Vec::with_capacity(self.bytes + self.bytes / 8 + 256);
        serde_json::to_writer(&mut json, &self.content)?;
        self.json.set(String::from_utf8(json).map_err(crate::store::StoreError::new)?);
        Ok(Prepared::Ready(Vec::new()))
    }

    fn content(&mut self) -> &mut Content {
        &mut self.json
    }

    fn commit(&mut self, tx: &mut Tx, history: Option<&History>, _: &Cache) -> Result<(i64, i64), GateError> {
        let (history, PreparedEvent { body, effects, .. }) = (require(history)?, require(self.report.as_ref())?);
        tx.apply(&history.principal().tenant, effects)?;
        Ok((append(tx, history, Kind::Event, serde_json::to_string(body)?, self.json.clone()), tx.now))
    }

    fn finish(self: Box<Self>, (event, time): (i64, i64), history: Option<&mut History>) -> Self::Output {
        let (history, PreparedEvent { body, fault, .. }) = (require(history)?, require(self.report)?);
        drop(self.json);
        history.apply(event, time, &history.opening().id().clone(), &Entry::Event(self.content));
        history.provenance().build_indexes();
        fault
            .map_or(Ok(Receipt { event, trust: body.trust, labels: body.labels, cleaned: None, unverified: None }), Err)
    }
}

struct FindingsStep {
    findings: Vec<Finding>,
    tool: Option<SmolStr>,
    json: Content,
}

impl Step for FindingsStep {
    type Committed = (i64, i64);
    type Output = ();

    fn is_large(&self) -> bool {
        self.findings.iter().map(|finding| finding.passage.len()).sum::<usize>() > LARGE
    }

    fn prepare(&mut self, _: Option<&History>, _: &Cache) -> Result<Prepared<Self>, GateError> {
        Ok(Prepared::Ready(Vec::new()))
    }

    fn content(&mut self) -> &mut Content {
        &mut self.json
    }

    fn commit(&mut self, tx: &mut Tx, history: Option<&History>, _: &Cache) -> Result<(i64, i64), GateError> {
        let history = require(history)?;
        let body = serde_json::to_string(&FindingsBody::new(history, &self.findings, self.tool.as_deref()))?;
        Ok((append(tx, history, Kind::Findings, body, self.json.clone()), tx.now))
    }

    fn finish(self: Box<Self>, (seq, time): (i64, i64), history: Option<&mut History>) {
        if let Some(history) = history {
            history.apply(seq, time, &history.opening().id().clone(), &Entry::Findings(self.findings));
        }
    }
}

fn require<T>(conversation: Option<T>) -> Result<T, GateError> {
    conversation.ok_or(GateError::NotFound("conversation"))
}

fn append(tx: &mut Tx, history: &History, kind: Kind, body: String, content: Content) -> i64 {
    let (tenant, conversation) = (history.principal().tenant.clone(), Some(history.opening().id().clone()));
    tx.append(NewEntry { kind, tenant, conversation, body, content })
}
