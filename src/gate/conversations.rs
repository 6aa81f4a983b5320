//! Opening conversations and reporting what the agent read.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::credentials::issue;
use super::error::require_shallow;
use super::memory::{Write, recall};
use super::{Caller, DecisionBody, DecisionContent, EventBody, EventContent, Gate, GateError, History, Identity};
use crate::eval::Assumed;
use crate::lang::Program;
use crate::model::{Event, EventId, Finding, Json, Labels, Opening, Trust, from_json};
use crate::permit::{random_id, sha256_hex};
use crate::store::{ConversationRow, Kind, NewEntry, Tx};

/// The most conversations in one line of descent.
const MAX_ANCESTORS: usize = 256;
/// The most memory that one conversation's text and index may take.
const MAX_BYTES: usize = 1 << 30;
/// The most bytes in a scope.
const MAX_SCOPE: usize = 64 << 10;

/// A new conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    /// Its id.
    pub id: SmolStr,
    /// A bearer token that can only ask, in this conversation.
    pub token: String,
}

/// An event, as recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Opens a conversation, or joins the one with the same [`Opening::key`].
    pub async fn open_conversation(&self, caller: Caller, opening: Opening) -> Result<Opened, GateError> {
        let program = self.program();
        self.transact(caller, move |tx, _, identity| {
            identity.require_host()?;
            let tenant = opening.principal.tenant.clone();
            let id = open(tx, &program, identity, opening)?;
            Ok(Opened { token: issue(tx, &Identity::Conversation { id: id.clone(), tenant }, None)?, id })
        })
        .await
    }

    /// Opens a conversation for a door in this process, which needs no token, and gives its id.
    pub async fn join_conversation(&self, opening: Opening) -> Result<SmolStr, GateError> {
        let program = self.program();
        self.transact(Caller::Local, move |tx, _, identity| open(tx, &program, identity, opening)).await
    }

    pub(super) async fn record_event(
        &self,
        caller: Caller,
        id: SmolStr,
        mut content: EventContent,
    ) -> Result<Receipt, GateError> {
        let program = self.program();
        self.transact(caller, move |tx, state, identity| {
            identity.require_host()?;
            let history = state.histories.get(tx, &program, identity, &id)?;
            if history.bytes() > MAX_BYTES {
                return Err(GateError::TooLarge("this conversation is full: its text and index take 1 GiB".into()));
            }
            history.check(&content.event)?;
            if let Event::Result { args, content, .. } = &content.event {
                require_shallow(args.iter().chain([content]))?;
            }
            let permitted = fill_in_args(tx, history, &id, &mut content.event)?;
            let seq = tx.head().seq + 1;
            let tool = if let Event::Result { tool, .. } = &content.event { Some(tool.clone()) } else { None };
            content.recalled = recall(tx, &mut state.sieve, history, &content.event)?;
            if let (Event::Result { tool, args: Some(args), .. }, false) = (&content.event, permitted) {
                let context = &Assumed::UNLIMITED;
                Write {
                    program: &program,
                    principal: history.principal(),
                    tool,
                    args,
                    history: Some(history),
                    context,
                }
                .save(tx, seq)?;
            }
            let (kind, stored) = (content.event.kind().into(), serde_json::to_string(&content)?);
            let screened = program.labels_named(&content.labels);
            history.event(seq, content);
            history.log().settle();
            let (trust, labels) = history
                .log()
                .source(seq)
                .map_or((Trust::Untrusted, Labels::ALL), |source| (source.trust, source.labels));
            let body = EventBody { kind, tool, trust, labels: program.label_names(labels | screened) };
            history.seen = append(tx, history, Kind::Event, serde_json::to_string(&body)?, stored);
            Ok(Receipt { event: seq, trust, labels: body.labels, cleaned: None, unverified: None })
        })
        .await
    }

    /// Keeps the conversation `id` in memory a while longer, so that its next call need not wait for it to be read.
    pub async fn keep_warm(&self, id: SmolStr) -> Result<(), GateError> {
        let program = self.program();
        self.transact(Caller::Local, move |tx, state, identity| {
            state.histories.get(tx, &program, identity, &id).map(drop)
        })
        .await
    }

    /// Records the outcome of checks. They can only tighten later verdicts.
    pub async fn record_findings(&self, caller: Caller, id: SmolStr, findings: Vec<Finding>) -> Result<(), GateError> {
        self.record_findings_in(caller, id, findings, None).await
    }

    /// `tool`'s result, which they quote, is not in the log yet, so its labels are added to theirs.
    pub(super) async fn record_findings_in(
        &self,
        caller: Caller,
        id: SmolStr,
        findings: Vec<Finding>,
        tool: Option<SmolStr>,
    ) -> Result<(), GateError> {
        if findings.is_empty() {
            return Ok(());
        }
        let program = self.program();
        self.transact(caller, move |tx, state, identity| {
            identity.require_host()?;
            let history = state.histories.get(tx, &program, identity, &id)?;
            let refuted = findings.iter().filter(|finding| finding.refuted).count();
            let coming = tool.map_or(Labels::NONE, |tool| history.reading(&program, &tool, None).worst().1);
            let labels = program.label_names(history.log().labels() | coming);
            let body = serde_json::json!({"checked": findings.len(), "refuted": refuted, "labels": labels});
            append(tx, history, Kind::Findings, body.to_string(), serde_json::to_string(&findings)?);
            Ok(())
        })
        .await
    }
}

fn open(tx: &mut Tx, program: &Program, identity: &Identity, opening: Opening) -> Result<SmolStr, GateError> {
    let Opening { principal, scope, parents, key } = &opening;
    if !identity.sees(&principal.tenant) {
        return Err(GateError::forbidden("this token is for another tenant"));
    }
    require_shallow(scope)?;
    let mut row = ConversationRow { principal: principal.clone(), lineage: Vec::new(), scopes: Vec::new() };
    for (count, parent) in parents.iter().enumerate() {
        let parent = tx.db().conversation(parent)?.filter(|parent| parent.principal.tenant == principal.tenant);
        let parent = parent.ok_or(GateError::NotFound("parent conversation"))?;
        add_new(&mut row.lineage, parent.lineage);
        add_new(&mut row.scopes, parent.scopes);
        if count.max(row.lineage.len()) >= MAX_ANCESTORS {
            return Err(GateError::Invalid(format!("a conversation has fewer than {MAX_ANCESTORS} ancestors")));
        }
    }
    let id: SmolStr = match key {
        Some(key) => {
            sha256_hex(format!("{}\0{}\0{key}", principal.tenant, principal.id).as_bytes()).split_off(32).into()
        }
        None => random_id()?.into(),
    };
    row.lineage.push(id.clone());
    if let Some(scope) = scope {
        let scope = narrowed(program, scope, &row.scopes)?;
        add_new(&mut row.scopes, vec![scope]);
    }
    if let Some(known) = tx.db().conversation(&id)? {
        if known.principal == row.principal
            && row.lineage.iter().all(|id| known.lineage.contains(id))
            && row.scopes.iter().all(|scope| known.scopes.contains(scope))
        {
            return Ok(id);
        }
        return Err(GateError::Conflict(
            "this `key` names a conversation with other roles, another scope or other parents".into(),
        ));
    }
    tx.db().add_conversation(&id, &row)?;
    let body = serde_json::json!({"principal": principal, "parents": parents}).to_string();
    let (tenant, conversation) = (principal.tenant.clone(), Some(id.clone()));
    tx.append(NewEntry { kind: Kind::Opening, tenant, conversation, body, content: serde_json::to_string(&row)? });
    Ok(id)
}

/// Checks a scope, and fills in from the nearest inherited one what it leaves out. Calls are judged under the
/// inherited ones too, so no field can widen them; a longer list of tools is also refused here, as a plain mistake.
fn narrowed(program: &Program, scope: &Json, inherited: &[Json]) -> Result<Json, GateError> {
    let mut fields = scope.as_object().ok_or_else(|| GateError::Invalid("`scope` must be an object".into()))?.to_vec();
    if scope.to_string().len() > MAX_SCOPE {
        return Err(GateError::TooLarge(format!("a scope has at most {MAX_SCOPE} bytes")));
    }
    let given = |name: &str| scope.get(name).is_some();
    fields.extend(
        inherited.last().and_then(Json::as_object).unwrap_or_default().iter().filter(|(name, _)| !given(name)).cloned(),
    );
    let own = Json::Object(fields);
    program.scope.read(&own).map_err(|error| GateError::Invalid(format!("in `scope`: {error}")))?;
    let tools = |scope: &'_ Json| scope.get("tools").and_then(Json::as_array).map(<[Json]>::to_vec);
    let asked = tools(scope).unwrap_or_default();
    if inherited.iter().filter_map(tools).any(|held| asked.iter().any(|tool| !held.contains(tool))) {
        return Err(GateError::forbidden("a conversation can only narrow its parents' scope"));
    }
    Ok(own)
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

/// Gives a result the arguments of the call that it answers. Says whether exactly that call had a permit.
fn fill_in_args(tx: &mut Tx, history: &History, id: &str, event: &mut Event) -> Result<bool, GateError> {
    let Event::Result { tool, args, call_id: Some(call_id), .. } = event else { return Ok(false) };
    let Some(call) = tx.db().call(&history.principal().tenant, id, call_id)? else { return Ok(false) };
    let Some(entry) = tx.log()?.entry(call.decision)? else { return Ok(false) };
    if from_json::<DecisionBody>(entry.body.as_bytes())?.tool != *tool {
        return Err(GateError::Conflict("this `call_id` belongs to a call to another tool".into()));
    }
    let Some(content) = entry.content else { return Ok(false) };
    let decided = from_json::<DecisionContent>(content.as_bytes())?.args;
    Ok(*args.get_or_insert_with(|| decided.clone()) == decided && call.permit.is_some())
}

/// Adds an entry to a conversation.
pub(super) fn append(tx: &mut Tx, history: &History, kind: Kind, body: String, content: String) -> i64 {
    let (tenant, conversation) = (history.principal().tenant.clone(), history.opening().lineage.last().cloned());
    tx.append(NewEntry { kind, tenant, conversation, body, content })
}
