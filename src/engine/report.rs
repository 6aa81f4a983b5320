//! Taking in something that the agent read.

use super::writes::trust_of;
use super::{Effects, EventBody, EventContent, FindingsBody, GateError, History, Write, require_shallow};
use crate::eval::Assumed;
use crate::model::{Event, Finding, Json, Labels, RESERVED, Trust};
use crate::provenance::{Field, KeySet, Recall, SavedIndex};

/// The most memory that one conversation's text and index may take.
const MAX_BYTES: usize = 1 << 30;
/// Longer arguments are not recorded a second time with their call's result.
const MAX_REPEATED_ARGS: usize = 4 << 10;

/// An event, ready to be recorded.
pub struct PreparedEvent {
    /// Its entry's body.
    pub body: EventBody,
    /// Saved-value hashes to store: the call's arguments, unless its permit stored them, and values that the tool
    /// already had.
    pub effects: Effects,
    /// What to tell the host once it is recorded, if it was at fault.
    pub fault: Option<GateError>,
}

impl PreparedEvent {
    /// Completes `content` with the arguments of its call and the earlier writes that it brings back from `saved`.
    pub fn prepare(
        history: &History,
        saved: &SavedIndex,
        content: &mut EventContent,
        now: i64,
    ) -> Result<PreparedEvent, GateError> {
        if history.bytes() > MAX_BYTES {
            return Err(GateError::TooLarge("this conversation is full: its text and index take 1 GiB".into()));
        }
        history.check_citations(&content.event)?;
        let (program, principal) = (history.program(), history.principal());
        let (mut sets, mut name, mut fault) = (Vec::<KeySet>::new(), None, None);
        let (mut trust, mut labels) = match &mut content.event {
            Event::User { .. } => (Trust::User, Labels::NONE),
            Event::Quoted { .. } => (Trust::Untrusted, Labels::NONE),
            Event::Summary { sources, .. } => history.inherited(sources.iter().copied()),
            Event::Handoff { claims } => history.inherited(claims.iter().map(|claim| claim.source.event)),
            // Hosts put an agent's saved notes in the system prompt, so search it for earlier writes too.
            Event::System { text } => {
                let mut recall = Recall::new(saved, program, None, &principal.id, now);
                recall.note_preexisting();
                recall.field(&Field::system_prompt(text));
                let (recalled, held) = recall.finish();
                content.recalled = recalled;
                sets.extend(held);
                (Trust::Trusted, Labels::NONE)
            }
            Event::Result { tool, args, call_id, content: result } => {
                require_shallow(args.iter().chain([&*result]))?;
                let permitted = history.answers_permit(tool, call_id.as_ref(), args)?;
                let was_sent = |address: &str| history.provenance().was_sent(address);
                let mut recall = Recall::new(saved, program, Some(tool), &principal.id, now);
                // Note addresses only if `was_sent` can spot echoes:
                // it knows the call's arguments only if the call had a permit.
                let has_no_args = args.as_ref().is_some_and(|args| args.as_object() == Some(&[]));
                if (permitted || has_no_args) && !program.labels.is_empty() {
                    recall.note_addresses(&was_sent);
                }
                if cannot_echo(history, args.as_ref()) {
                    recall.note_preexisting();
                }
                let taint =
                    history.reading(program, tool, args.as_ref()).fields(result, &mut |field| recall.field(&field));
                let (recalled, held) = recall.finish();
                content.recalled = recalled;
                sets.extend(held);
                if let Some(args) = args.as_ref().filter(|_| !permitted) {
                    let (history, context) = (Some(history), &Assumed::UNLIMITED);
                    sets.extend(Write { program, principal, tool, args, history, context, approved: None }.sets(now));
                }
                if program.tool(tool).is_none() && !tool.starts_with(RESERVED) && !history.has_called(tool) {
                    fault = Some(GateError::Invalid(
                        "the policy declares no tool of this name, so the result has none of that tool's labels; \
                         it was recorded as untrusted"
                            .into(),
                    ));
                }
                if permitted && call_id.as_ref().is_some_and(|call_id| history.awaits_call(tool, call_id)) {
                    args.take_if(|args| args.text_bytes() > MAX_REPEATED_ARGS);
                }
                name = Some(tool.clone());
                (taint.0.min(Trust::Trusted), taint.1)
            }
        };
        labels |= program.labels_named(&content.labels);
        for recalled in &content.recalled {
            labels |= program.labels_named(&recalled.labels);
            trust = if recalled.taints { trust.min(Trust::Untrusted) } else { trust };
        }
        let body =
            EventBody { kind: content.event.kind().into(), tool: name, trust, labels: program.label_names(labels) };
        Ok(PreparedEvent { body, effects: Effects { saved: sets.into(), ..Effects::default() }, fault })
    }
}

impl FindingsBody {
    /// The body of an entry of `findings`. `tool`'s result, which they quote, is not in the log yet.
    pub fn new(history: &History, findings: &[Finding], tool: Option<&str>) -> FindingsBody {
        let program = history.program();
        let coming = tool.map_or(Labels::NONE, |tool| history.reading(program, tool, None).worst().1);
        let refuted = findings.iter().filter(|finding| finding.refuted).count();
        let overruled_by = findings.iter().filter_map(|finding| Some(finding.overruled.as_ref()?.approver.clone()));
        let labels = program.label_names(history.provenance().labels() | coming);
        FindingsBody { checked: findings.len(), refuted, overruled_by: overruled_by.collect(), labels }
    }
}

/// Whether a result to a call with `args` can repeat nothing that a planted text had the agent send.
fn cannot_echo(history: &History, args: Option<&Json>) -> bool {
    let mut vouched = args.is_some();
    if history.trust() < Trust::Trusted {
        args.inspect(|args| {
            args.for_each_text(&mut |text| vouched = vouched && trust_of(history, text) >= Trust::Trusted)
        });
        return vouched;
    }
    true
}
