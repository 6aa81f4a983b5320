//! The checks that the engine asks for: screening and cleaning on reading, and passages on acting.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Classifier, Reading, Report, Signal, Verifier, screen, surroundings};
use crate::engine::{CheckProgress, ContentChecker, Inspection, PassageToCheck, PendingChecks, UNVERIFIED};
use crate::lang::{Program, Verify};
use crate::model::{Event, Finding, Json};
use crate::provenance::Content;

/// Once one call's checks have taken this long, no further passage is checked.
const BUDGET: Duration = Duration::from_secs(45);

/// What checks what an agent reads. The default has no verifier, and screens with the built-in patterns.
#[derive(Clone, Default)]
pub struct Checks {
    /// Refutes passages, on reading and on acting.
    pub verifier: Option<Arc<Verifier>>,
    /// Gives the `likely_injection` label.
    pub classifier: Arc<Classifier>,
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.identity().unwrap_or("no verifier"))
    }
}

impl Checks {
    /// Whether inspecting `event` waits for a model, rather than only matching patterns.
    pub(crate) fn asks_model(&self, program: &Program, event: &Event) -> bool {
        self.mode(program, event).is_some() || self.classifier.is_external()
    }

    fn mode(&self, program: &Program, event: &Event) -> Option<Verify> {
        let Event::Result { tool, .. } = event else { return None };
        self.verifier.as_ref().and_then(|_| program.tool(tool)?.verify)
    }
}

impl ContentChecker for Checks {
    fn inspects(&self, program: &Program, event: &Event) -> bool {
        let screens = || Signal::ALL.iter().any(|signal| program.label(signal.label()).is_some());
        matches!(event, Event::Result { .. } | Event::Quoted { .. })
            && (self.mode(program, event).is_some() || screens())
    }

    fn inspect(&self, program: &Program, event: &Event, request: &str) -> Inspection {
        let quoted;
        let content = match event {
            Event::Result { content, .. } => content,
            Event::Quoted { text } => {
                quoted = Json::from(text.as_str());
                &quoted
            }
            _ => return Inspection::default(),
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
        let mut read = Inspection {
            labels: signals.iter().map(|signal| signal.label().into()).collect(),
            ..Inspection::default()
        };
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

    fn identity(&self) -> Option<&str> {
        self.verifier.as_ref().map(|verifier| verifier.identity())
    }

    fn surroundings<'t>(&self, text: &'t str, span: Range<usize>) -> (&'t str, Range<usize>) {
        surroundings(text, span)
    }

    fn check(&self, PendingChecks { request, suspects, .. }: PendingChecks) -> (Vec<Finding>, CheckProgress) {
        let (started, mut findings) = (Instant::now(), Vec::new());
        let Some(verifier) = &self.verifier else {
            return (findings, CheckProgress::Ran(Some("there is no verifier".into())));
        };
        for PassageToCheck { text, span, key } in suspects {
            if started.elapsed() > BUDGET {
                return (findings, CheckProgress::Ran(Some("the checks took too long".to_owned())));
            }
            match verifier.check(&text, span, &request) {
                Ok(finding) => findings.push(Finding { key: Some(key), ..finding }),
                Err(error) => {
                    tracing::warn!("{error}");
                    return (findings, CheckProgress::Ran(Some(error.to_string())));
                }
            }
        }
        (findings, CheckProgress::Ran(None))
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
        // Prefix a bare value with its key, without which it means nothing. A full sentence needs no prefix.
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
