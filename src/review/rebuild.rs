//! Parses recorded events and calls again, as the engine did. What it returns still holds its secrets.

use std::sync::Arc;

use smol_str::SmolStr;

use super::Review;
use super::secrets::is_secret;
use crate::audit::ReplayCache;
use crate::engine::SECRET;
use crate::engine::{CallContext, DecisionBody, DecisionContent, EventBody, EventContent, History};
use crate::gate::GateError;
use crate::lang::Program;
use crate::model::{Event, Json, from_json};
use crate::scenario::{Part, explain};
use crate::store::EntryRow;

/// One string or number of an event.
pub struct RawField {
    pub path: String,
    pub text: String,
    pub secret: bool,
}

/// An event, as the fields in which the gate looks for values.
pub struct RawEvent {
    /// For a result, the arguments of its call.
    pub args: Option<Json>,
    /// In the order of the document.
    pub fields: Vec<RawField>,
}

/// Why a call got its verdict.
pub enum Grounds {
    /// It was refused before any rule was read, for this reason.
    Refused(String),
    /// Each rule of its tool, with the parts of its condition.
    Rules(Vec<(SmolStr, Vec<Part>)>),
    /// The call, or an earlier entry of its conversation, has been pruned.
    Pruned,
}

impl Review {
    /// The event that `entry` records, unless it has been pruned.
    pub(super) fn event(&self, entry: &EntryRow, body: &EventBody) -> Result<Option<RawEvent>, GateError> {
        let (Some(content), Some(id)) = (&entry.content, &entry.conversation) else { return Ok(None) };
        let EventContent { event, recalled, .. } = from_json(content.as_bytes())?;
        let whole = |text: String| vec![RawField { path: "$".into(), text, secret: false }];
        let (args, mut fields) = match event {
            Event::User { text } | Event::System { text } | Event::Quoted { text } | Event::Summary { text, .. } => {
                (None, whole(text))
            }
            Event::Handoff { claims } => {
                (None, whole(claims.iter().map(|claim| claim.text.as_str()).collect::<Vec<_>>().join("\n")))
            }
            Event::Result { tool, args, content, .. } => {
                let history = History::new(self.program.clone(), (*self.opening(id)?).clone());
                let (secret, mut fields) = (self.program.label(SECRET).unwrap_or_default(), Vec::new());
                history.reading(&self.program, &tool, args.as_ref()).fields(&content, &mut |field| {
                    // Skip object keys (their paths end in `~`): a key is already shown in its field's path.
                    if !field.path.ends_with('~') {
                        let (path, text) = (field.path.to_owned(), field.text.to_owned());
                        fields.push(RawField { path, text, secret: field.labels.intersects(secret) });
                    }
                });
                (args, fields)
            }
        };
        // The `secret` label may come from an earlier policy, a summary's sources or a saved value. It cannot be tied
        // to single fields then, so every field counts as secret.
        let is_placed = fields.iter().any(|field| field.secret) && !recalled.iter().any(|part| is_secret(&part.labels));
        if !is_placed || !is_secret(&body.labels) {
            fields.iter_mut().for_each(|field| field.secret = is_secret(&body.labels));
        }
        Ok(Some(RawEvent { args, fields }))
    }

    /// The policy with this hash.
    pub(super) fn policy(&self, hash: &str) -> Result<Arc<Program>, GateError> {
        if self.program.hash == hash {
            return Ok(self.program.clone());
        }
        let hash = hash.to_owned();
        self.read(move |db| ReplayCache::new().program(db, &hash))
    }

    /// Decides the call at `entry` again, under its own policy and on the totals that it read.
    pub(super) fn grounds(
        &self,
        program: &Arc<Program>,
        entry: &EntryRow,
        body: &DecisionBody,
    ) -> Result<Grounds, GateError> {
        let Some(content) = &entry.content else { return Ok(Grounds::Pruned) };
        let mut content: DecisionContent = from_json(content.as_bytes())?;
        let request = body.request(entry.conversation.clone(), &mut content);
        let DecisionContent { windows, lasting, now, .. } = content;
        let mut history = None;
        if let Some(id) = &entry.conversation {
            let opening = (*self.opening(id)?).clone();
            let (lineage, before) = (opening.lineage.clone(), entry.seq);
            let history = history.insert(History::new(program.clone(), opening));
            for earlier in self.read(move |db| db.entries_between(&lineage, 0, before))? {
                if earlier.content.is_none() {
                    return Ok(Grounds::Pruned);
                }
                earlier.apply_to(history)?;
            }
        }
        let mut ctx = match CallContext::new(program, &request, history.as_ref(), now.unwrap_or(entry.time)) {
            Ok(ctx) => ctx,
            Err(refusal) => return Ok(Grounds::Refused(refusal.to_string())),
        };
        ctx.windows = windows.iter().filter_map(|sum| sum.parse().ok()).collect();
        ctx.lasting = lasting;
        ctx.use_remembered_unless_blocked(&body.digest);
        Ok(Grounds::Rules(explain(&ctx).into_iter().map(|(rule, parts)| (rule.name.clone(), parts)).collect()))
    }
}
