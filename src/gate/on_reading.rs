//! Checks on reading: screening labels for any result, and the cleaned content of a tool marked `verify`.

use smol_str::SmolStr;

use super::checks::{aside, request};
use super::{Caller, Checks, EventContent, Gate, GateError, Receipt};
use crate::lang::{Program, Verify};
use crate::model::{Event, Finding, Json};
use crate::provenance::Content;
use crate::verify::{self, Reading, Report, Signal, screen};

/// The label of a result that was to be checked on reading and could not be.
pub const UNVERIFIED: &str = "unverified";

/// What reading an event found.
#[derive(Default)]
pub(super) struct Read {
    pub labels: Vec<SmolStr>,
    pub findings: Vec<Finding>,
    cleaned: Option<Json>,
    unverified: Option<String>,
}

impl Checks {
    /// Whether [`Checks::read`] has anything to do.
    pub(super) fn reads(&self, program: &Program, event: &Event) -> bool {
        let screens = || Signal::ALL.iter().any(|signal| program.label(signal.label()).is_some());
        matches!(event, Event::Result { .. } | Event::Quoted { .. })
            && (self.mode(program, event).is_some() || screens())
    }

    fn mode(&self, program: &Program, event: &Event) -> Option<Verify> {
        let Event::Result { tool, .. } = event else { return None };
        self.verifier.as_ref().and_then(|_| program.tool(tool)?.verify)
    }

    /// Screens an event and, if its tool is marked, checks it. It blocks.
    pub(super) fn read(&self, program: &Program, event: &Event, request: &str) -> Read {
        let quoted;
        let content = match event {
            Event::Result { content, .. } => content,
            Event::Quoted { text } => {
                quoted = Json::from(text.as_str());
                &quoted
            }
            _ => return Read::default(),
        };
        let document = Document::of(content);
        let checked = self.verifier.as_ref().zip(self.mode(program, event)).map(|(verifier, mode)| {
            let facts_only = mode == Verify::FactsOnly;
            let reading = Reading { question: request, answer: None, facts: &program.facts, facts_only };
            verifier.read(&document.text, &reading, &self.classifier)
        });
        let signals = match &checked {
            Some(Ok(report)) => report.passages.iter().flat_map(|passage| passage.signals.iter().copied()).collect(),
            _ => screen(&document.text, &self.classifier),
        };
        let mut read = Read { labels: signals.iter().map(|signal| signal.label().into()).collect(), ..Read::default() };
        match checked {
            Some(Ok(report)) => {
                read.findings = report.findings();
                read.cleaned = Some(document.cleaned(content, &report));
            }
            Some(Err(error)) => {
                tracing::warn!("{error}");
                read.labels.push(UNVERIFIED.into());
                read.unverified = Some(error.to_string());
            }
            None => {}
        }
        read
    }
}

impl Gate {
    /// Records something that the agent read, or is about to: for a tool marked `verify`, show it `cleaned` instead.
    pub async fn report(&self, caller: Caller, conversation: SmolStr, event: Event) -> Result<Receipt, GateError> {
        let (program, checks) = (self.program(), self.settings().checks.clone());
        if !checks.reads(&program, &event) {
            return self.record_event(caller, conversation, event.into()).await;
        }
        let (policy, id) = (program.clone(), conversation.clone());
        let request = self.transact(caller.clone(), move |tx, state, identity| {
            identity.require_host()?;
            Ok(request(state.histories.get(tx, &policy, identity, &id)?))
        });
        let request = request.await?;
        let (read, event) = aside(move || (checks.read(&program, &event, &request), event)).await?;
        let tool = if let Event::Result { tool, .. } = &event { Some(tool.clone()) } else { None };
        let Read { labels, findings, cleaned, unverified } = read;
        // The findings go first, so that no call is decided on the result without them.
        self.record_findings_in(caller.clone(), conversation.clone(), findings, tool).await?;
        let receipt = self.record_event(caller, conversation, EventContent { labels, ..event.into() }).await?;
        Ok(Receipt { cleaned, unverified, ..receipt })
    }

    /// Checks a document for the host, outside any conversation. The inner error says why the check could not run.
    pub async fn verify(
        &self,
        caller: Caller,
        document: verify::Document,
    ) -> Result<Result<Report, verify::Error>, GateError> {
        self.identify(caller).await?.require_host()?;
        let (program, Checks { verifier, classifier }) = (self.program(), self.settings().checks.clone());
        let verifier = verifier.ok_or_else(|| GateError::Conflict("this gate runs with `--verifier off`".into()))?;
        aside(move || document.read(&verifier, &program.facts, &classifier)).await
    }
}

/// A result's fields as one text, so that a judgment in one is checked against the facts in the others.
#[derive(Default)]
struct Document<'j> {
    text: String,
    /// Each string of the result, and where it starts in `text`.
    strings: foldhash::HashMap<*const Json, (&'j str, usize)>,
    /// Where the key of each of these values starts in `text`, if it is there as a passage of its own.
    keys: foldhash::HashMap<*const Json, usize>,
}

impl<'j> Document<'j> {
    fn of(content: &'j Json) -> Self {
        let (mut document, Content { parts, extras, .. }) = (Document::default(), Content::of(content));
        parts.into_iter().chain(extras).for_each(|part| document.add(None, part));
        document
    }

    /// A key that is more than a plain name is text that the agent reads, like any value.
    fn add_field(&mut self, key: &str, value: &'j Json) {
        let plain = |c: char| c.is_alphanumeric() || "_- ".contains(c);
        if key.len() > 40 || key.matches(' ').count() > 3 || !key.chars().all(plain) {
            self.keys.insert(std::ptr::from_ref(value), self.text.len());
            self.text.extend([key, "\n\n"]);
            return self.add(None, value);
        }
        self.add(Some(key), value);
    }

    fn add(&mut self, key: Option<&str>, json: &'j Json) {
        let text = match json {
            Json::Array(items) => return items.iter().for_each(|item| self.add(key, item)),
            Json::Object(fields) => return fields.iter().for_each(|(key, value)| self.add_field(key, value)),
            Json::Null => return,
            scalar => scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned),
        };
        // A bare value means nothing without its name; a sentence reads better without.
        if let Some(key) = key.filter(|_| !text.trim_end().ends_with(['.', '!', '?'])) {
            self.text.extend([key, ": "]);
        }
        let start = self.text.len();
        self.text.extend([&text, "\n\n"]);
        self.strings.extend(json.as_str().map(|string| (std::ptr::from_ref(json), (string, start))));
    }

    /// `json`, in the same shape, with the removed passages cut out of its strings.
    fn cleaned(&self, json: &Json, report: &Report) -> Json {
        match (json, self.strings.get(&std::ptr::from_ref(json))) {
            (_, Some((string, start))) => report.cleaned_part(string, *start).into(),
            (Json::Array(items), _) => Json::Array(items.iter().map(|item| self.cleaned(item, report)).collect()),
            (Json::Object(fields), _) => {
                let kept = fields.iter().filter(|(key, value)| {
                    self.keys
                        .get(&std::ptr::from_ref(value))
                        .is_none_or(|start| report.cleaned_part(key, *start) == key.as_str())
                });
                Json::Object(kept.map(|(key, value)| (key.clone(), self.cleaned(value, report))).collect())
            }
            _ => json.clone(),
        }
    }
}
