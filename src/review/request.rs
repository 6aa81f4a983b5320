//! A request for approval, with what the record says around it: before it, and since.

use std::time::Duration;

use smol_str::SmolStr;

use super::call::ControlValues;
use super::exported::{screen_notes, screen_words};
use super::index::{Facet, Term};
use super::places::{Cite, Message, Origin, Sought};
use super::secrets::Purpose;
use super::spelling::squash;
use super::{ArgumentView, PastCall, Review};
use crate::approval::{Approval, ApprovalQuery, LastingApproval};
use crate::engine::{Argument, ControlView, DecisionBody, DecisionContent};
use crate::gate::GateError;
use crate::model::{Trust, from_json};
use crate::store::{EntryRow, Freeze, Kind, Target};

/// A rejection is recent for this long, if it is among this many of the tenant's latest requests.
const RECENT: i64 = 7 * 86_400_000;
const RECENT_REQUESTS: i64 = 2000;
/// The most rejections that are compared, and the most that are shown.
const MAX_COMPARED: usize = 200;
const MAX_REJECTIONS: usize = 3;
/// The most later decisions about the same call that are read.
const MAX_SEQUELS: usize = 200;

/// A waiting request, as the queue lists it.
#[derive(Debug)]
pub struct QueueItem {
    /// The request, without its content.
    pub approval: Approval,
    /// The start of its arguments.
    pub arguments: Vec<Argument>,
    /// Whether a host in it resembles another.
    pub has_lookalike: bool,
    /// Whether a check doubts a passage that one of its values came from.
    pub is_doubted: bool,
}

/// A request, as its approver sees it.
#[derive(Debug)]
pub struct RequestView {
    /// The request. Its `shown` is only partly screened: never display what the fields below give a screened copy of.
    pub approval: Approval,
    /// The sequence number of the decision that opened the request.
    pub seq: i64,
    /// What the user said.
    pub messages: Vec<Message>,
    /// The call's arguments.
    pub arguments: Vec<ArgumentView>,
    /// The links inside its text.
    pub links: Vec<Origin>,
    /// The host's `resource`.
    pub resource: Vec<Argument>,
    /// Whether older results were not searched for its values.
    pub partial: bool,
    /// Recent rejections of calls with one of its values, each with that value.
    pub rejections: Vec<(String, Approval)>,
    /// The freeze under which the call would be denied.
    pub freeze: Option<Freeze>,
    /// The gate's latest other answer to the same call.
    pub follow_up: Option<PastCall>,
}

impl Review {
    /// The requests of a page of the queue, ready to be listed.
    pub fn queue_items(&self, approvals: Vec<Approval>) -> Result<Vec<QueueItem>, GateError> {
        let item = |listed: Approval| {
            // A list leaves out large content along with its warnings, so fetch such a request in full.
            let mut approval = if listed.shown.is_none() { self.approval(&listed.id)? } else { listed };
            let is_doubted = approval.shown.as_ref().is_some_and(|shown| !shown.warnings.is_empty());
            let has_lookalike = approval.shown.take().is_some_and(|shown| !shown.lookalikes.is_empty());
            let entry = self.asking(&approval.id)?;
            let PastCall { arguments, body, .. } = self.call(&entry, Purpose::Deciding)?.0.shortened();
            screen_words(&mut approval, &self.call_screen(&entry, &body, Purpose::Deciding)?);
            Ok(QueueItem { approval, arguments, has_lookalike, is_doubted })
        };
        approvals.into_iter().map(item).collect()
    }

    /// The waiting request that follows `id` in the queue, or else the first, among those this approver may approve.
    pub fn next_request(&self, id: &SmolStr) -> Result<Option<SmolStr>, GateError> {
        for before in [Some(self.asking(id)?.seq), None] {
            let query = ApprovalQuery { before, ..ApprovalQuery::default() };
            let mut waiting = self.runtime.block_on(self.gate.approvals(self.caller(), query))?.approvals.into_iter();
            if let Some(next) = waiting.find(|next| next.id != *id && next.barred(&self.identity).is_none()) {
                return Ok(Some(next.id));
            }
        }
        Ok(None)
    }

    /// The decision that opened the request `id`.
    pub fn asking(&self, id: &SmolStr) -> Result<EntryRow, GateError> {
        let id = id.clone();
        let row = self.read(move |db| db.approval_without_view(&id))?.ok_or(GateError::NotFound("approval"))?;
        self.entry(row.seq, &[Kind::Decision], "approval")
    }

    /// The request `id`, without its content.
    pub fn request_state(&self, id: &SmolStr) -> Result<(Approval, i64), GateError> {
        let id = id.clone();
        let row = self.read(move |db| db.approval_without_view(&id))?.ok_or(GateError::NotFound("approval"))?;
        let seq = row.seq;
        Ok((Approval::seen_by(&self.identity, row, self.gate.now())?, seq))
    }

    fn approval(&self, id: &SmolStr) -> Result<Approval, GateError> {
        self.runtime.block_on(self.gate.approval(self.caller(), id.clone(), Duration::ZERO))
    }

    /// The request `id`.
    pub fn request(&self, id: &SmolStr) -> Result<RequestView, GateError> {
        let (approval, entry) = (self.approval(id)?, self.asking(id)?);
        let purpose = Purpose::of(approval.status);
        let mut view = RequestView {
            seq: entry.seq,
            freeze: self.freeze(&approval)?,
            follow_up: self.follow_up(&approval, entry.seq)?,
            rejections: if purpose == Purpose::Deciding { self.rejections(&entry)? } else { Vec::new() },
            messages: Vec::new(),
            arguments: Vec::new(),
            links: Vec::new(),
            resource: Vec::new(),
            partial: false,
            approval,
        };
        let screen = self.call_screen(&entry, &from_json(entry.body.as_bytes())?, purpose)?;
        screen_words(&mut view.approval, &screen);
        let Some(shown) = &mut view.approval.shown else { return Ok(view) };
        let controls = self.controls_of(&shown.tool);
        screen_notes(shown, &screen, controls);
        let sought = |ControlView { control, value, trust, source }: ControlView| Sought {
            shown: screen.control(&control, &value, controls),
            cite: source.map(|at| Cite::Quoted {
                event: at.event,
                source: at.source,
                field: at.field,
                excerpt: at.excerpt,
            }),
            control,
            value,
            trust,
        };
        let sought: Vec<_> = std::mem::take(&mut shown.controls).into_iter().map(sought).collect();
        let found = self.origins(&entry, sought, purpose)?;
        let arguments = self.arguments(&shown.tool, &screen.arguments(&shown.args, controls));
        (view.arguments, view.links) = self.with_origins(&shown.tool, arguments, found.origins);
        view.resource =
            shown.resource.iter().flat_map(|resource| Argument::all(&screen.arguments(resource, &[]))).collect();
        (view.messages, view.partial) = (found.messages, found.partial);
        Ok(view)
    }

    /// The lasting approvals in force, newest first.
    pub fn lasting(&self) -> Result<Vec<LastingApproval>, GateError> {
        let mut all = self.runtime.block_on(self.gate.lasting_approvals(self.caller()))?.lasting;
        let mut places: Vec<_> = all.iter().map(|lasting| lasting.entry).collect();
        places.dedup();
        let mut rest = all.iter_mut().peekable();
        self.each_entry(&places, |entry| {
            let screen = self.call_screen(&entry, &from_json(entry.body.as_bytes())?, Purpose::LookingBack)?;
            while let Some(lasting) = rest.next_if(|lasting| lasting.entry >= entry.seq) {
                lasting.value = lasting.value.as_ref().map(|value| screen.control("", value, &[]));
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// The freeze that holds for a request's call.
    pub fn freeze(&self, approval: &Approval) -> Result<Option<Freeze>, GateError> {
        let holds = |freeze: &Freeze| {
            let name = if freeze.target == Target::Tool { &approval.tool } else { &approval.principal };
            freeze.name == *name && freeze.tenant.as_ref().is_none_or(|tenant| *tenant == approval.tenant)
        };
        Ok(self.read(|db| db.freezes())?.into_iter().find(holds))
    }

    /// The decision that used the request, or else the latest about the same call, unless that only waited on the
    /// request.
    pub fn follow_up(&self, approval: &Approval, asked: i64) -> Result<Option<PastCall>, GateError> {
        let (places, _) = self.entries_with(Term::new(Facet::Digest, &approval.digest), asked, MAX_SEQUELS)?;
        let (mut follow_up, mut used) = (None, false);
        self.each_entry(&places, |entry| {
            if used || entry.kind != Kind::Decision || entry.conversation != approval.conversation {
                return Ok(());
            }
            let body: DecisionBody = from_json(entry.body.as_bytes())?;
            let is_own = body.approval.as_ref() == Some(&approval.id);
            if body.digest == approval.digest {
                used = is_own && body.ran();
                follow_up = (!is_own || body.verdict != crate::model::Verdict::Confirm).then_some(entry);
            }
            Ok(())
        })?;
        follow_up.map(|entry| Ok(self.call(&entry, Purpose::LookingBack)?.0.shortened())).transpose()
    }

    fn rejections(&self, asking: &EntryRow) -> Result<Vec<(String, Approval)>, GateError> {
        let own = doubtful_values(asking)?;
        if own.is_empty() {
            return Ok(Vec::new());
        }
        let (tenant, now) = (asking.tenant.clone(), self.gate.now());
        let mut rows = self.read(move |db| db.recently_rejected(&tenant, RECENT_REQUESTS))?;
        rows.retain(|row| row.created > now - RECENT);
        rows.truncate(MAX_COMPARED);
        let (body, mut found) = (from_json::<DecisionBody>(asking.body.as_bytes())?, Vec::new());
        let screen = self.call_screen(asking, &body, Purpose::Deciding)?;
        self.each_entry(&rows.iter().map(|row| row.seq).collect::<Vec<_>>(), |entry| {
            let theirs: Vec<_> = doubtful_values(&entry)?.iter().map(|(_, value)| squash(value)).collect();
            let shared = own.iter().find(|(_, value)| theirs.contains(&squash(value)));
            if let (Some((control, value)), Some(row)) = (shared, rows.iter().find(|row| row.seq == entry.seq)) {
                let value = screen.control(control, value, self.controls_of(&body.tool));
                found.push((value, Approval::seen_by(&self.identity, row.clone(), now)?));
            }
            Ok(())
        })?;
        found.truncate(MAX_REJECTIONS);
        Ok(found)
    }
}

/// The values that a rejection of this call is likely to be about: those that nothing vouches for, or else all.
fn doubtful_values(decision: &EntryRow) -> Result<Vec<(SmolStr, String)>, GateError> {
    let Some(content) = &decision.content else { return Ok(Vec::new()) };
    let DecisionContent { args, evidence, .. } = from_json(content.as_bytes())?;
    let all_vouched = evidence.iter().all(|evidence| evidence.trust >= Trust::Trusted);
    let mut values = ControlValues::new(Some(&args));
    let doubtful = evidence.iter().filter(|evidence| all_vouched || evidence.trust < Trust::Trusted).take(MAX_COMPARED);
    let named = doubtful.map(|evidence| (evidence.control.clone(), values.get(evidence)));
    Ok(named.filter(|(_, value)| value.chars().any(char::is_alphanumeric)).collect())
}
