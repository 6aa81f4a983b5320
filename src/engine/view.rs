//! What an approver is shown: a snapshot, taken when the request opens. A stored format.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{CallContext, History, Lookalike, Reason};
use crate::eval::Decision;
use crate::model::{EventId, Finding, Json, Trust};
use crate::provenance::Occurrence;
use crate::value::Value;

/// The bytes of a source shown on each side of a value.
const MARGIN: usize = 320;
/// The first thing that the user said and the latest ones are shown, each cut to this many bytes.
const MAX_MESSAGES: usize = 20;
const MAX_MESSAGE: usize = 8192;
/// The most doubted passages that are shown, and the bytes of each.
const MAX_WARNINGS: usize = 8;
const MAX_PASSAGE: usize = 2048;
/// Past this many values the arguments are still shown in full, but with no sources.
const MAX_SOURCED: usize = 200;
/// Longer arguments are not stored a second time with the request.
const MAX_STORED_ARGS: usize = 32 << 10;
/// Longer JSON is shown on one line, since indenting can make it sixty times as long.
const MAX_INDENTED: usize = 64 << 10;

/// Content with this label is shown only where the call itself holds it.
pub const SECRET: &str = "secret";

/// A call as its approver sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalView {
    /// The user's own words.
    pub request: Vec<String>,
    /// The tool.
    pub tool: SmolStr,
    /// Every argument.
    pub args: Json,
    /// Whether `args` is left out for its size. The decision that asked has them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub args_omitted: bool,
    /// The host's `resource`.
    pub resource: Option<Json>,
    /// Every rule that matched.
    pub rules: Vec<Reason>,
    /// Each control, and each link under the name `links`.
    pub controls: Vec<ControlView>,
    /// What will not be asked about again.
    pub remember: Vec<RememberedView>,
    /// The labels of what the conversation has read.
    pub labels: Vec<SmolStr>,
    /// The labels of the content inside the arguments.
    pub carried: Vec<SmolStr>,
    /// The hosts in the arguments that may be taken for others.
    pub lookalikes: Vec<Lookalike>,
    /// The doubted passages in which its values stand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// A passage that did not pass its check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warning {
    /// The passage, unless it holds a secret.
    pub passage: String,
    /// What is wrong with it, as a sentence.
    pub reason: String,
}

impl Warning {
    /// How `finding` is shown in `history`.
    pub fn new(history: &History, finding: &Finding) -> Warning {
        let secret = history.program().labels_named(&[SmolStr::new_static(SECRET)]);
        let is_secret = history.provenance().carried(&finding.passage, secret).intersects(secret);
        let reason = finding.reason.as_deref().unwrap_or("It did not pass its check.");
        Warning {
            passage: if is_secret { "[withheld]".into() } else { head(&finding.passage, MAX_PASSAGE) },
            reason: format!(
                "{reason}{}",
                if finding.overruled.is_some() { " An approver overruled this." } else { "" }
            ),
        }
    }

    fn all(ctx: &CallContext) -> Vec<Warning> {
        let Some(history) = ctx.history else { return Vec::new() };
        let (values, mut seen) = (ctx.call.controls().iter().chain(&ctx.call.links), foldhash::HashSet::default());
        let passages = values.flat_map(|value| ctx.doubts(value, MAX_WARNINGS)).filter(|passage| seen.insert(*passage));
        let findings = passages.take(MAX_WARNINGS).filter_map(|passage| history.finding(passage));
        findings.map(|finding| Warning::new(history, finding)).collect()
    }
}

/// One argument, ready to print.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its name.
    pub name: SmolStr,
    /// A text as it is, each item of a list of texts, or else JSON.
    pub values: Vec<String>,
}

impl Argument {
    /// Each field of `args`.
    pub fn all(args: &Json) -> Vec<Argument> {
        let argument = |(name, value): &(SmolStr, Json)| {
            let items = value.as_array().filter(|items| !items.is_empty()).unwrap_or(std::slice::from_ref(value));
            let texts = items.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<_>>();
            let json = || {
                let compact = value.to_string();
                let pretty = (compact.len() <= MAX_INDENTED).then(|| serde_json::to_string_pretty(value).ok());
                vec![pretty.flatten().unwrap_or(compact)]
            };
            Argument { name: name.clone(), values: texts.unwrap_or_else(json) }
        };
        match args.as_object() {
            Some(fields) => fields.iter().map(argument).collect(),
            None if *args == Json::Null => Vec::new(),
            None => vec![argument(&("value".into(), args.clone()))],
        }
    }

    /// Whether `control` is this argument or a part of it.
    pub fn holds(&self, control: &str) -> bool {
        control.strip_prefix(self.name.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// One value that steers the call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlView {
    /// The control's name.
    pub control: SmolStr,
    /// The value as the gate read it.
    pub value: String,
    /// Its trust.
    pub trust: Trust,
    /// Where it was seen.
    pub source: Option<SourceView>,
}

/// The text around a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceView {
    /// The event.
    pub event: EventId,
    /// The tool that returned it, or `user`, `system`, `quoted` or `agent`.
    pub source: SmolStr,
    /// The field's path.
    pub field: String,
    /// The text before the value, starting with `…` if it is cut.
    pub before: String,
    /// The value as it is spelled there.
    pub excerpt: String,
    /// The text after it, ending with `…` if it is cut.
    pub after: String,
    /// The refuted passages in the same field.
    pub refuted: Vec<String>,
    /// Where they stand in [`SourceView::text`].
    pub struck: Vec<Range<usize>>,
}

/// One thing that an approval has a rule remember.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RememberedView {
    /// The rule.
    pub rule: SmolStr,
    /// The value.
    pub value: String,
    /// The largest amount that it covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub up_to: Option<String>,
}

impl ApprovalView {
    pub(super) fn new(ctx: &CallContext, decision: &Decision) -> ApprovalView {
        let (program, log) = (ctx.call.program, ctx.history.map(History::provenance));
        let mut said = log.iter().flat_map(|log| log.user_words()).collect::<Vec<_>>();
        let left_out =
            format!("[{} of the user's messages are left out here]", said.len().saturating_sub(MAX_MESSAGES));
        if said.len() > MAX_MESSAGES {
            said.splice(1..=said.len() - MAX_MESSAGES, [left_out.as_str()]);
        }
        let controls = ctx.call.declared_controls().map(|(control, value)| (control.name.clone(), value));
        let links = ctx.call.links.iter().map(|link| (SmolStr::new_inline("links"), link));
        let control = |(index, (control, value)): (usize, (SmolStr, &Value))| {
            let occurrence = if index < MAX_SOURCED { ctx.occurrences(value, 1).pop() } else { None };
            let source = occurrence.map(|occurrence| {
                let source = SourceView::new(&occurrence, log.iter().flat_map(|log| log.refuted_passages()));
                let secret = program.label_names(occurrence.source.labels).iter().any(|label| label == SECRET);
                if secret { source.bare() } else { source }
            });
            ControlView { control, value: value.to_string(), trust: ctx.trust(value), source }
        };
        let memory = |(rule, one): (&crate::lang::Rule, crate::eval::Covered)| {
            let up_to = one.up_to.map(|limit| limit.to_string());
            RememberedView { rule: rule.name.clone(), value: one.value.to_string(), up_to }
        };
        let args_omitted = ctx.request.args.text_bytes() > MAX_STORED_ARGS;
        ApprovalView {
            request: said.into_iter().map(|text| head(text, MAX_MESSAGE)).collect(),
            tool: ctx.request.tool.clone(),
            args: if args_omitted { Json::Null } else { ctx.request.args.clone() },
            args_omitted,
            resource: ctx.request.resource.clone(),
            rules: Reason::all(decision),
            controls: controls.chain(links).enumerate().map(control).collect(),
            remember: ctx.to_remember().into_iter().map(memory).collect(),
            labels: program.label_names(ctx.context().labels | log.map(|log| log.labels()).unwrap_or_default()),
            carried: program.label_names(ctx.carried()),
            lookalikes: Lookalike::all(ctx),
            warnings: Warning::all(ctx),
        }
    }

    /// Each argument, with the controls inside it.
    pub fn arguments(&self) -> Vec<(Argument, Vec<&ControlView>)> {
        let runs = self.runs();
        let with_controls = |argument: Argument| {
            let controls = runs.iter().filter(|(name, _)| argument.holds(name)).flat_map(|(_, run)| *run).collect();
            (argument, controls)
        };
        Argument::all(&self.args).into_iter().map(with_controls).collect()
    }

    /// The controls that are no one argument's: the links inside text.
    pub fn links(&self) -> Vec<&ControlView> {
        let arguments = Argument::all(&self.args);
        let loose = self.runs().into_iter().filter(|(name, _)| !arguments.iter().any(|argument| argument.holds(name)));
        loose.flat_map(|(_, run)| run).collect()
    }

    /// The controls, grouped by name,
    /// so that matching them to arguments is not quadratic in sizes that the agent chooses.
    fn runs(&self) -> Vec<(&str, &[ControlView])> {
        let runs = self.controls.chunk_by(|one, next| one.control == next.control);
        runs.filter_map(|run| Some((run.first()?.control.as_str(), run))).collect()
    }
}

impl ControlView {
    /// Where it came from, as a phrase.
    pub fn origin(&self) -> String {
        match (&self.source, self.trust) {
            (Some(source), _) => format!("from {}", SourceView::describe(&source.source)),
            (None, Trust::User | Trust::Trusted) => "on the host's word".into(),
            (None, _) => "no source was found for it".into(),
        }
    }
}

impl SourceView {
    /// The text around `occurrence`, with those of the `refuted` passages that its field holds.
    pub fn new<'a>(occurrence: &Occurrence, refuted: impl Iterator<Item = &'a str>) -> SourceView {
        let Occurrence { text, span, .. } = occurrence;
        let start = text.ceil_char_boundary(span.start.saturating_sub(MARGIN));
        let end = text.floor_char_boundary(span.end + MARGIN);
        let cut = if start > 0 { "…" } else { "" };
        let refuted: Vec<String> = refuted.filter(|passage| text.contains(passage)).map(str::to_owned).collect();
        let shifted = |at: usize| at.clamp(start, end) - start + cut.len();
        let places = refuted.iter().flat_map(|passage| text.match_indices(passage.as_str()));
        SourceView {
            event: occurrence.source.event,
            source: occurrence.source.speaker.name().into(),
            field: occurrence.field.to_owned(),
            before: format!("{cut}{}", text.get(start..span.start).unwrap_or_default()),
            excerpt: occurrence.excerpt().to_owned(),
            after: head(text.get(span.end..).unwrap_or_default(), MARGIN),
            struck: places
                .map(|(at, passage)| shifted(at)..shifted(at + passage.len()))
                .filter(|place| !place.is_empty())
                .collect(),
            refuted,
        }
    }

    /// This view without the text around the value.
    pub fn bare(self) -> SourceView {
        SourceView { before: "…".into(), after: "…".into(), refuted: Vec::new(), struck: Vec::new(), ..self }
    }

    /// The value with the text around it.
    pub fn text(&self) -> String {
        [self.before.as_str(), &self.excerpt, &self.after].concat()
    }

    /// A phrase for the `source` of an occurrence.
    pub fn describe(source: &str) -> String {
        match source {
            "user" => "the user's own words".into(),
            "other user" => "another person's words, in a parent conversation".into(),
            "system" => "the system prompt".into(),
            "quoted" => "text that the user quoted".into(),
            "agent" => "what an agent passed on".into(),
            tool => format!("a result of {tool}"),
        }
    }
}

/// The first `most` bytes of `text`, with `…` if there are more.
pub fn head(text: &str, most: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(most));
    format!("{kept}{}", if rest.is_empty() { "" } else { "…" })
}

/// Whether two paths first differ at a list index, and so lead into different records.
pub fn in_other_item(one: &str, other: &str) -> bool {
    let shared = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    one.get(..shared).is_some_and(|start| start.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('['))
}
