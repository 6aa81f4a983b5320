//! Requests as the API and the terminal give them to approvers and bots. A host gets back what it sent, whole.

use serde_json::json;

use super::Review;
use super::secrets::{Purpose, Screen};
use crate::approval::{Approval, ApprovalList, ApprovalQuery, LastingList};
use crate::engine::{ApprovalView, Status};
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::lang::Control;
use crate::model::from_json;

/// A page of requests, with secrets withheld.
pub async fn approvals_to_read(gate: &Gate, caller: Caller, query: ApprovalQuery) -> Result<ApprovalList, GateError> {
    let (list, identity) = (gate.approvals(caller.clone(), query).await?, gate.identify(caller).await?);
    if matches!(identity, Identity::Host { .. }) {
        return Ok(list);
    }
    let screen = move |review: &Review| {
        let approvals = list.approvals.into_iter().map(|approval| review.screened(approval));
        Ok(ApprovalList { approvals: approvals.collect::<Result<_, _>>()?, ..list })
    };
    Review::run(gate, &identity, screen).await
}

/// One request. While it waits, a person sees all of it, and if that reveals a secret the record says so.
pub async fn approval_to_read(gate: &Gate, caller: Caller, approval: Approval) -> Result<Approval, GateError> {
    if approval.shown.is_none() {
        return Ok(approval);
    }
    let identity = gate.identify(caller).await?;
    if matches!(identity, Identity::Host { .. }) {
        return Ok(approval);
    }
    let is_deciding = approval.status == Status::Pending && !matches!(identity, Identity::Bot { .. });
    let screen = move |review: &Review| {
        let screened = review.screened(approval.clone())?;
        if is_deciding && review.has_withheld() {
            review
                .record(&approval.tenant, json!({"order": "reveal", "entries": [review.asking(&approval.id)?.seq]}))?;
        }
        Ok(if is_deciding { approval } else { screened })
    };
    Review::run(gate, &identity, screen).await
}

/// The lasting approvals in force, with secrets withheld.
pub async fn lasting_to_read(gate: &Gate, caller: Caller) -> Result<LastingList, GateError> {
    Ok(LastingList { lasting: Review::run(gate, &gate.identify(caller).await?, Review::lasting).await? })
}

impl Review {
    fn screened(&self, mut approval: Approval) -> Result<Approval, GateError> {
        let Some(shown) = &mut approval.shown else { return Ok(approval) };
        let (entry, purpose) = (self.asking(&approval.id)?, Purpose::of(approval.status));
        let screen = self.call_screen(&entry, &from_json(entry.body.as_bytes())?, purpose)?.knowing(&shown.args);
        let is_sub_agent = entry
            .conversation
            .as_ref()
            .map(|id| self.opening(id))
            .transpose()?
            .is_some_and(|own| own.lineage.len() > 1);
        for words in &mut shown.request {
            *words = if is_sub_agent { screen.prose(words) } else { screen.read("", words, false) };
        }
        let controls = self.controls_of(&shown.tool);
        screen_notes(shown, &screen, controls);
        screen_call(shown, &screen, controls);
        screen_words(&mut approval, &screen);
        Ok(approval)
    }
}

/// Withholds the secrets in its rules' reasons, which can quote values, and in its approver's note.
pub(super) fn screen_words(approval: &mut Approval, screen: &Screen) {
    let shown = approval.shown.iter_mut().flat_map(|shown| &mut shown.rules);
    approval.rules.iter_mut().chain(shown).for_each(|rule| rule.reason = screen.read("", &rule.reason, false).into());
    let note = approval.settlement.as_mut().and_then(|settlement| settlement.note.as_mut());
    note.into_iter().for_each(|note| *note = screen.read("", note, false));
}

/// Withholds the secrets in `shown`'s remembered values and warnings. Call it before `shown.controls` are screened,
/// since it matches on their original values.
pub(super) fn screen_notes(shown: &mut ApprovalView, screen: &Screen, controls: &[Control]) {
    for memory in &mut shown.remember {
        let same = shown.controls.iter().find(|control| control.value == memory.value);
        memory.value = screen.control(same.map_or("", |same| &same.control), &memory.value, controls);
    }
    shown.warnings.iter_mut().for_each(|warning| warning.passage = screen.passage(&warning.passage));
    shown.lookalikes.retain(|lookalike| screen.read("", &lookalike.host, false) == lookalike.host);
}

fn screen_call(shown: &mut ApprovalView, screen: &Screen, controls: &[Control]) {
    shown.args = screen.arguments(&shown.args, controls);
    shown.resource = shown.resource.as_ref().map(|resource| screen.arguments(resource, &[]));
    for control in &mut shown.controls {
        let value = screen.control(&control.control, &control.value, controls);
        control.source = control.source.take().map(|mut source| {
            if value != control.value {
                source.excerpt.clone_from(&value);
                return source.bare();
            }
            let is_clean = |text: &String| screen.read("", text, false) == *text;
            if is_clean(&source.text()) && source.refuted.iter().all(is_clean) { source } else { source.bare() }
        });
        control.value = value;
    }
}
