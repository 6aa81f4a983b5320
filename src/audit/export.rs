//! The record as JSON Lines, which verify without the store.

use std::num::NonZeroUsize;

use lru::LruCache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::credentials::holds_credential;
use super::past::opening;
use super::{Record, each_entry};
use crate::engine::ApprovalBody;
use crate::gate::GateError;
use crate::model::{Verdict, from_json};
use crate::store::{Db, EntryRow, Kind, StoreError};

const MAX_CONVERSATIONS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(65_535);

/// An export's first line. With the checkpoint in front, a file that is cut short anywhere does not verify.
#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    /// A checkpoint for the export's last entry.
    pub checkpoint: String,
    /// The sequence number of the entry just before the export's first.
    pub after: i64,
    /// That entry's hash.
    pub previous: String,
}

/// One entry. Its `body` and `content` are the stored bytes, which its hashes cover.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line<'a> {
    seq: i64,
    time: i64,
    kind: Kind,
    tenant: SmolStr,
    conversation: Option<SmolStr>,
    #[serde(borrow)]
    body: &'a RawValue,
    content: Option<&'a RawValue>,
    /// Why there is no content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    omitted: Option<Omitted>,
    content_hash: String,
    hash: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Omitted {
    Pruned,
    Erased,
    Withheld,
}

impl From<Line<'_>> for EntryRow {
    fn from(line: Line) -> EntryRow {
        let Line { seq, time, kind, tenant, conversation, body, content, content_hash, hash, omitted: _ } = line;
        let (body, content) = (body.get().into(), content.map(|content| content.get().into()));
        EntryRow { seq, time, kind, tenant, conversation, body, content, content_hash, hash, chunks: None }
    }
}

/// What an export held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exported {
    /// How many entries.
    pub entries: u64,
    /// How many of them had their content withheld.
    pub withheld: u64,
}

impl Record {
    /// Writes a [`Header`], and a [`Line`] for each entry after `after`. Content is left out where any of the labels
    /// `withhold` was in view.
    pub fn export(
        &mut self,
        after: i64,
        withhold: &[SmolStr],
        out: &mut dyn std::io::Write,
    ) -> anyhow::Result<Exported> {
        let head = self.db.head()?;
        let previous = match self.db.entry(after)? {
            Some(entry) if after <= head.seq => entry.hash,
            None if after == 0 => String::new(),
            _ => return Err(GateError::NotFound("entry").into()),
        };
        let mut text = serde_json::to_vec(&Header { checkpoint: self.sign(&head)?, after, previous })?;
        text.push(b'\n');
        out.write_all(&text)?;
        let mut secrets = Secrets { labels: withhold, since: LruCache::new(MAX_CONVERSATIONS) };
        let mut exported = Exported::default();
        each_entry(self.db.as_mut(), after, head.seq, |db, entry| -> anyhow::Result<()> {
            let broken = |_| StoreError::new(format!("entry {} is not JSON; `audit verify` says more", entry.seq));
            let body = serde_json::from_str(&entry.body).map_err(broken)?;
            let (content, omitted) = match &entry.content {
                None if entry.kind == Kind::Erased => (None, Some(Omitted::Erased)),
                None => (None, Some(Omitted::Pruned)),
                Some(_) if secrets.in_view(db, entry)? => (None, Some(Omitted::Withheld)),
                Some(content) => (Some(serde_json::from_str(content).map_err(broken)?), None),
            };
            exported.entries += 1;
            exported.withheld += u64::from(matches!(omitted, Some(Omitted::Withheld)));
            let (seq, time, kind) = (entry.seq, entry.time, entry.kind);
            let (tenant, conversation) = (entry.tenant.clone(), entry.conversation.clone());
            let (content_hash, hash) = (entry.content_hash.clone(), entry.hash.clone());
            let line = Line { seq, time, kind, tenant, conversation, body, content, omitted, content_hash, hash };
            text.clear();
            serde_json::to_writer(&mut text, &line)?;
            text.push(b'\n');
            Ok(out.write_all(&text)?)
        })?;
        Ok(exported)
    }
}

/// Once an agent has read a secret, anything later in that conversation or its children may repeat it.
struct Secrets<'a> {
    labels: &'a [SmolStr],
    /// By conversation, the first entry at which it or an ancestor had one of `labels` in view.
    since: LruCache<SmolStr, i64>,
}

/// The fields of an event's, decision's or error's body that decide whether its content is withheld.
#[derive(Deserialize)]
struct Labelled {
    #[serde(default)]
    labels: Vec<SmolStr>,
    verdict: Option<Verdict>,
    error: Option<SmolStr>,
}

impl Secrets<'_> {
    fn in_view(&mut self, db: &mut dyn Db, entry: &EntryRow) -> Result<bool, StoreError> {
        if self.labels.is_empty() {
            return Ok(false);
        }
        let own = match entry.kind {
            Kind::Opening | Kind::Policy | Kind::Revocation | Kind::Release | Kind::Operation => return Ok(false),
            // An approver's note may quote the call, so withhold it whenever the call is withheld.
            Kind::Approval => {
                let asked = db.approval_without_view(&from_json::<ApprovalBody>(entry.body.as_bytes())?.id)?;
                let decision = asked.map(|row| db.entry(row.seq)).transpose()?.flatten();
                decision.map_or(Ok(true), |decision| self.in_view(db, &decision))?
            }
            _ => {
                let body: Labelled = from_json(entry.body.as_bytes())?;
                // Also withhold named credentials, and `invalid` errors, which quote a request whose labels are
                // unknown.
                let names_credential =
                    |content: &String| from_json(content.as_bytes()).is_ok_and(|json| holds_credential(&json));
                self.holds(&body)
                    || (self.labels.iter().any(|label| label == crate::engine::SECRET)
                        && entry.content.as_ref().is_some_and(names_credential))
                    || body.error.is_some_and(|code| code == "invalid")
            }
        };
        match &entry.conversation {
            Some(conversation) if !own => Ok(self.since(db, conversation)? <= entry.seq),
            _ => Ok(own),
        }
    }

    fn holds(&self, body: &Labelled) -> bool {
        body.labels.iter().any(|label| self.labels.contains(label))
    }

    fn since(&mut self, db: &mut dyn Db, conversation: &SmolStr) -> Result<i64, StoreError> {
        if let Some(since) = self.since.get(conversation) {
            return Ok(*since);
        }
        let mut since = i64::MAX;
        for ancestor in opening(db, conversation)?.lineage.iter().filter(|id| *id != conversation) {
            since = since.min(self.since(db, ancestor)?);
        }
        for kind in [Kind::Event, Kind::Decision] {
            for (seq, body) in db.bodies(conversation, kind, 0)? {
                let body: Labelled = from_json(body.as_bytes())?;
                // Skip denials: a malformed call is denied with every label, because its real ones are unknown.
                if self.holds(&body) && body.verdict != Some(Verdict::Deny) {
                    since = since.min(seq);
                    break;
                }
            }
        }
        self.since.put(conversation.clone(), since);
        Ok(since)
    }
}
