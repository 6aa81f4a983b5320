//! One recorded decision: the call, the rules that decided it, and where its values came from.

use smol_str::SmolStr;

use super::places::{Cite, Origin, Sought};
use super::rebuild::Grounds;
use super::secrets::{Purpose, Screen};
use super::{Review, head};
use crate::approval::Approval;
use crate::audit::WITHHELD;
use crate::engine::{Argument, ControlEvidence, DecisionBody, DecisionContent};
use crate::gate::{GateError, Refutation};
use crate::lang::{Control, Program};
use crate::model::{Json, Trust, Truth, Verdict, from_json};
use crate::scenario::Part;
use crate::store::{EntryRow, Kind};
use crate::value::Type;

/// In a list, a call keeps this many arguments and controls, and this many bytes of each.
const LISTED_VALUES: usize = 20;
const LISTED_BYTES: usize = 400;
/// The most bytes in one line of a condition.
const MAX_PART: usize = 600;

/// A decision in the record.
#[derive(Clone, Debug)]
pub struct PastCall {
    /// Its sequence number in the record.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// What was decided.
    pub body: DecisionBody,
    /// The arguments.
    pub arguments: Vec<Argument>,
    /// Each value of each control, with where it came from.
    pub controls: Vec<(String, ControlEvidence)>,
    /// The rules that matched, strictest first. One that is not in the policy in force has no known effect.
    pub rules: Vec<(SmolStr, Option<Verdict>)>,
    /// Whether a part of the arguments is withheld.
    pub withheld: bool,
    /// Whether the arguments have been pruned.
    pub pruned: bool,
    /// The request that it opened, waited for or used.
    pub request: Option<Approval>,
}

/// One argument, with the origin of each control in it.
#[derive(Debug)]
pub struct ArgumentView {
    /// Its name.
    pub name: SmolStr,
    /// Whether the policy declares it a number.
    pub is_number: bool,
    /// Each of its values, followed by the origins that belong to it.
    pub values: Vec<(String, Vec<Origin>)>,
}

/// One rule, as it applied to a call.
#[derive(Debug)]
pub struct RuleView {
    /// Its name.
    pub name: SmolStr,
    /// The verdict that it calls for.
    pub effect: Verdict,
    /// Its reason.
    pub reason: String,
    /// Whether it matched.
    pub matched: bool,
    /// Its text in the policy, unless it is built in.
    pub text: Option<String>,
    /// The parts of its condition, with the values that they read.
    pub parts: Vec<Part>,
}

/// All that the record says of one decision.
#[derive(Debug)]
pub struct DecisionView {
    /// The decision.
    pub call: PastCall,
    /// Its arguments.
    pub arguments: Vec<ArgumentView>,
    /// The host's `resource`.
    pub resource: Vec<Argument>,
    /// The rules that matched, strictest first, and then the tool's others.
    pub rules: Vec<RuleView>,
    /// If one of its values was refuted, the refutations that still stand in its conversation.
    pub refutations: Vec<Refutation>,
    /// Whether the policy has changed since.
    pub old_policy: bool,
}

impl DecisionView {
    /// Whether its tool has rules that did not match.
    pub fn has_unmatched(&self) -> bool {
        self.rules.iter().any(|rule| !rule.matched)
    }

    /// Whether the call was denied because no `allow` rule matched. The unmatched rules then explain the verdict.
    pub fn lacks_allow(&self) -> bool {
        self.call.body.rules.iter().any(|rule| rule == "no_allow")
    }
}

impl PastCall {
    /// The same call, cut to what a list shows.
    pub(super) fn shortened(mut self) -> PastCall {
        self.arguments.truncate(LISTED_VALUES);
        self.controls.truncate(LISTED_VALUES);
        self.arguments.iter_mut().for_each(|argument| argument.values.truncate(LISTED_VALUES));
        let values = self.arguments.iter_mut().flat_map(|argument| &mut argument.values);
        values
            .chain(self.controls.iter_mut().map(|(value, _)| value))
            .for_each(|value| *value = head(value, LISTED_BYTES));
        self
    }
}

impl Review {
    /// The decision `seq`.
    pub fn decision(&self, seq: i64) -> Result<DecisionView, GateError> {
        let entry = self.entry(seq, &[Kind::Decision], "decision")?;
        let mut call = self.call(&entry, Purpose::LookingBack)?.0;
        self.add_requests(std::slice::from_mut(&mut call))?;
        let screen = self.call_screen(&entry, &call.body, Purpose::LookingBack)?;
        let content = content(&entry)?;
        let mut values = ControlValues::new(content.as_ref().map(|content| &*content.args));
        let sought = call.controls.iter().map(|(shown, evidence)| Sought {
            control: evidence.control.clone(),
            value: values.get(evidence),
            shown: shown.clone(),
            trust: evidence.trust,
            cite: evidence.seen.clone().map(Cite::Hashed),
        });
        let origins = self.origins(&entry, sought.collect(), Purpose::LookingBack)?.origins;
        let resource = content.as_ref().and_then(|content| content.resource.as_ref());
        Ok(DecisionView {
            arguments: self.with_origins(&call.body.tool, call.arguments.clone(), origins).0,
            resource: resource.map(|resource| Argument::all(&screen.arguments(resource, &[]))).unwrap_or_default(),
            rules: self.rules(&entry, &call, &screen)?,
            refutations: self.refutations(&call, &screen)?,
            old_policy: call.body.policy != self.program.hash,
            call,
        })
    }

    /// The conversation of the decision `seq`.
    pub fn conversation_of(&self, seq: i64) -> Result<SmolStr, GateError> {
        self.entry(seq, &[Kind::Decision], "decision")?.conversation.ok_or(GateError::NotFound("conversation"))
    }

    /// The decision at `entry`, and its arguments as they are shown.
    pub(super) fn call(&self, entry: &EntryRow, purpose: Purpose) -> Result<(PastCall, Json), GateError> {
        let body: DecisionBody = from_json(entry.body.as_bytes())?;
        let (content, screen) = (content(entry)?, self.call_screen(entry, &body, purpose)?);
        let pruned = content.is_none();
        let (args, evidence) = content.map(|content| (content.args, content.evidence)).unwrap_or_default();
        let shown = screen.arguments(&args, self.controls_of(&body.tool));
        let mut values = ControlValues::new(Some(&shown));
        let call = PastCall {
            seq: entry.seq,
            time: entry.time,
            conversation: entry.conversation.clone(),
            arguments: self.arguments(&body.tool, &shown),
            controls: evidence.into_iter().map(|evidence| (values.get(&evidence), evidence)).collect(),
            rules: body.rules.iter().map(|name| (name.clone(), effect(&self.program, name))).collect(),
            withheld: shown != *args,
            pruned,
            request: None,
            body,
        };
        Ok((call, shown))
    }

    fn refutations(&self, call: &PastCall, screen: &Screen) -> Result<Vec<Refutation>, GateError> {
        let is_refuted = call.controls.iter().any(|(_, evidence)| evidence.trust == Trust::Refuted);
        let Some(id) = call.conversation.clone().filter(|_| is_refuted) else { return Ok(Vec::new()) };
        let mut all = self.runtime.block_on(self.gate.refutations(self.caller(), id))?.findings;
        all.iter_mut().for_each(|found| found.warning.passage = screen.passage(&found.warning.passage));
        Ok(all)
    }

    /// Gives each call the request that it names.
    pub(super) fn add_requests(&self, calls: &mut [PastCall]) -> Result<(), GateError> {
        let ids: Vec<_> = calls.iter().filter_map(|call| call.body.approval.clone()).collect();
        for row in self.read(move |db| db.approvals_by_id(&ids))? {
            let request = Approval::seen_by(&self.identity, row, self.gate.now())?;
            let own = calls.iter_mut().filter(|call| call.body.approval.as_ref() == Some(&request.id));
            own.for_each(|call| call.request = Some(request.clone()));
        }
        Ok(())
    }

    pub(super) fn controls_of(&self, tool: &str) -> &[Control] {
        self.program.tool(tool).map_or(&[], |tool| &tool.controls)
    }

    fn type_of(&self, tool: &str, argument: &str) -> Option<&Type> {
        Some(&self.program.tool(tool)?.args.fields.iter().find(|field| field.name == argument)?.ty)
    }

    /// Each argument as text. A decimal with one digit after the point is padded, so that `84.2` shows as `84.20`.
    pub(super) fn arguments(&self, tool: &str, args: &Json) -> Vec<Argument> {
        let mut arguments = Argument::all(args);
        for Argument { name, values } in &mut arguments {
            let Some(Type::Decimal) = self.type_of(tool, name) else { continue };
            let has_tenths = |value: &&mut String| value.split_once('.').is_some_and(|(_, rest)| rest.len() == 1);
            values
                .iter_mut()
                .filter(has_tenths)
                .filter(|value| value.parse::<f64>().is_ok())
                .for_each(|value| value.push('0'));
        }
        arguments
    }

    /// Attaches each origin to its argument's value. Also returns the origins that belong to no argument.
    pub(super) fn with_origins(
        &self,
        tool: &str,
        arguments: Vec<Argument>,
        mut origins: Vec<Origin>,
    ) -> (Vec<ArgumentView>, Vec<Origin>) {
        let is_control =
            |argument: &Argument| self.controls_of(tool).iter().any(|control| argument.holds(&control.name));
        let view = |(index, argument): (usize, Argument)| {
            // An agent can send any number of arguments, so past the first few, look up origins only for controls.
            let searched = if index < LISTED_VALUES || is_control(&argument) { origins.len() } else { 0 };
            let own: Vec<_> = origins.extract_if(..searched, |origin| argument.holds(&origin.control)).collect();
            let (each, last) =
                (usize::from(own.len() == argument.values.len()), argument.values.len().saturating_sub(1));
            let mut own = own.into_iter();
            let values = argument.values.into_iter().enumerate();
            let values = values
                .map(|(at, value)| (value, own.by_ref().take(if at == last { usize::MAX } else { each }).collect()));
            let is_number = matches!(self.type_of(tool, &argument.name), Some(Type::Decimal));
            ArgumentView { values: values.collect(), name: argument.name, is_number }
        };
        (arguments.into_iter().enumerate().map(view).collect(), origins)
    }

    fn rules(&self, entry: &EntryRow, call: &PastCall, screen: &Screen) -> Result<Vec<RuleView>, GateError> {
        let program = self.policy(&call.body.policy)?;
        let (refusal, mut explained) = match self.grounds(&program, entry, &call.body)? {
            Grounds::Refused(reason) => (Some(reason), Vec::new()),
            Grounds::Rules(rules) => (None, rules),
            Grounds::Pruned => (None, Vec::new()),
        };
        let others = explained.iter().map(|(name, _)| name.clone()).filter(|name| !call.body.rules.contains(name));
        let names: Vec<_> = call.body.rules.iter().cloned().chain(others).collect();
        let view = |name: SmolStr| {
            let parts = explained.iter_mut().find(|(own, _)| *own == name).map(|(_, parts)| std::mem::take(parts));
            let parts: Vec<_> = parts.into_iter().flatten().map(|part| shown_part(part, call, screen)).collect();
            let rule = program.rules.iter().find(|rule| rule.name == name);
            let reason = match (rule, &refusal) {
                (Some(rule), _) => rule.reason.to_string(),
                (None, Some(refusal)) if name != "frozen" && name != "rejected" => {
                    if call.withheld {
                        without_quotations(refusal)
                    } else {
                        refusal.clone()
                    }
                }
                (None, _) => built_in_reason(&name).to_owned(),
            };
            let matched = call.body.rules.contains(&name);
            let unsure = matched && rule.is_some() && parts.first().is_some_and(|part| part.truth == Truth::Unknown);
            RuleView {
                effect: if unsure { Verdict::Confirm } else { effect(&program, &name).unwrap_or(call.body.verdict) },
                text: rule.map(|rule| program.text(rule.span).to_owned()),
                name,
                reason,
                matched,
                parts,
            }
        };
        Ok(names.into_iter().map(view).collect())
    }
}

fn content(entry: &EntryRow) -> Result<Option<DecisionContent>, GateError> {
    Ok(entry.content.as_ref().map(|json| from_json(json.as_bytes())).transpose()?)
}

fn effect(program: &Program, name: &str) -> Option<Verdict> {
    match program.rules.iter().find(|rule| rule.name == name) {
        Some(rule) => Some(rule.effect),
        None if name == "unverified" || name == "awaiting_approval" => Some(Verdict::Confirm),
        None => crate::lang::BUILT_IN_RULES.contains(&name).then_some(Verdict::Deny),
    }
}

fn built_in_reason(name: &str) -> &'static str {
    match name {
        "frozen" => "An operator had frozen this tool or this principal.",
        "rejected" => "A person had rejected this call.",
        "unverified" => "Text that this call rests on could not be checked.",
        "awaiting_approval" => "A request for this same call still waited for a person.",
        "no_allow" => "No allow rule covers this call.",
        "negative_amount" => "An amount that counts towards a total cannot be negative.",
        "out_of_scope" => "This task's scope does not include this tool.",
        _ => "The gate refused this call before it read any rule.",
    }
}

/// Screens the values that a part of a condition read, which end its text. If anything in the call is withheld, they
/// are withheld too, unless each is a total, a count or already shown among the arguments.
fn shown_part(part: Part, call: &PastCall, screen: &Screen) -> Part {
    let text = match part.text.split_once("  (") {
        Some((question, read)) if call.withheld => {
            let shown = |reading: &&str| {
                let value = reading.split_once(" is ").map_or(*reading, |(_, value)| value);
                let value = value.rsplit_once(", ").map_or(value, |(value, _)| value);
                let is_total = reading.starts_with("total") || reading.starts_with("count");
                let mut values = call.arguments.iter().flat_map(|argument| &argument.values);
                (is_total && value.parse::<f64>().is_ok()) || values.any(|shown| shown == value)
            };
            let read: Vec<_> = read.trim_end_matches(')').split("; ").collect();
            format!("{question}  ({})", if read.iter().all(shown) { read.join("; ") } else { WITHHELD.into() })
        }
        Some((question, read)) => format!("{question}  ({}", screen.read("", read, false)),
        None => part.text,
    };
    Part { text: head(&text, MAX_PART), ..part }
}

/// Withholds the double-quoted part of a refusal, which may repeat what the agent wrote.
fn without_quotations(reason: &str) -> String {
    match (reason.find('"'), reason.rfind('"')) {
        (Some(first), Some(last)) if first < last => {
            format!("{}{WITHHELD}{}", reason.split_at(first).0, reason.split_at(last + 1).1)
        }
        _ => reason.to_owned(),
    }
}

/// The values of a call's controls, as the agent spelled them.
pub(super) struct ControlValues<'j> {
    args: Option<&'j Json>,
    /// The control that was last asked for, and its values.
    last: (SmolStr, Vec<String>),
}

impl<'j> ControlValues<'j> {
    pub fn new(args: Option<&'j Json>) -> ControlValues<'j> {
        ControlValues { args, last: Default::default() }
    }

    /// The value that `evidence` is about.
    pub fn get(&mut self, evidence: &ControlEvidence) -> String {
        if self.last.0 != evidence.control {
            self.last = (evidence.control.clone(), Vec::new());
            self.args.into_iter().for_each(|args| collect(args, &evidence.control, &mut self.last.1));
        }
        // Fall back on the last text: one text can hold several values, as a line of addresses does.
        self.last.1.get(evidence.index).or(self.last.1.last()).cloned().unwrap_or_default()
    }
}

fn collect(json: &Json, path: &str, found: &mut Vec<String>) {
    match json {
        Json::Null => {}
        Json::Array(items) => items.iter().for_each(|item| collect(item, path, found)),
        Json::Object(_) if !path.is_empty() => {
            let (name, rest) = path.split_once('.').filter(|_| json.get(path).is_none()).unwrap_or((path, ""));
            json.get(name).into_iter().for_each(|value| collect(value, rest, found));
        }
        _ => found.push(json.as_str().map_or_else(|| json.to_string(), str::to_owned)),
    }
}
