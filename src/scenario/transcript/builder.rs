//! Turns messages into events and calls: decides whose words each text is, and which call each result answers.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use smol_str::{SmolStr, format_smolstr};

use super::part::{Part, Role};
use super::{Turn, injected};
use crate::model::{Event, Json, Principal, Request};

/// The tool of a result whose call the transcript does not hold. No policy need declare a name with this prefix.
const UNKNOWN_TOOL: SmolStr = SmolStr::new_inline("mcp:unknown");
/// How many results of one call get a copy of its arguments. Any more are read as if those were unknown, which
/// is never less strict, so that a transcript takes memory in proportion to its size.
const MAX_COPIES: usize = 16;

pub struct Builder {
    principal: Principal,
    turns: Vec<Turn>,
    call_count: usize,
    /// For each id, the positions in `turns` of the calls that a result may answer. Some models use an id twice.
    by_id: HashMap<SmolStr, VecDeque<usize>>,
    /// For each tool, the positions of its calls in the assistant's latest turn that have no result.
    unanswered: HashMap<SmolStr, BTreeSet<usize>>,
    /// How many results each call has had, by its position.
    result_counts: HashMap<usize, usize>,
    /// Where the assistant's latest turn begins in `turns`.
    turn_start: usize,
    /// The role of the latest message, once any but the system prompt has come.
    last_role: Option<Role>,
}

impl Builder {
    pub fn new(principal: Principal) -> Builder {
        let (turns, by_id, unanswered, result_counts) = Default::default();
        Builder { principal, turns, call_count: 0, by_id, unanswered, result_counts, turn_start: 0, last_role: None }
    }

    pub fn finish(self) -> Vec<Turn> {
        self.turns
    }

    pub fn set_time(&mut self, time: Option<i64>) {
        self.turns.extend(time.map(Turn::Time));
    }

    pub fn add(&mut self, role: Role, mut parts: Vec<Part>) {
        parts.retain(|part| !matches!(part, Part::Ignored));
        if parts.is_empty() {
            return;
        }
        let role = match role {
            // Distrust later system messages: hosts use them for notices and retrieved text, which others can write.
            Role::System if self.last_role.is_some() => Role::Machine,
            // Text beside tool results is the host's, such as a skill's instructions, and not the user's.
            Role::User if parts.iter().any(|part| matches!(part, Part::Result { .. })) => Role::Machine,
            role => role,
        };
        if role == Role::Assistant && self.last_role != Some(role) {
            self.turn_start = self.turns.len();
            self.unanswered = HashMap::default();
        }
        self.last_role = Some(role).filter(|role| *role != Role::System);
        // Report attachments after the user's words, even if sent first, so that the user still opens the conversation.
        let mut attached = Vec::new();
        for part in parts {
            match (part, role) {
                (Part::Text(text), Role::System) => self.event(Event::System { text: text.into() }),
                (Part::Text(text), Role::User) => {
                    let (words, rest) = injected::split(&text);
                    attached.extend(rest.map(str::to_owned));
                    if rest.is_none() || !words.is_empty() {
                        self.event(Event::user(words));
                    }
                }
                (Part::Text(_), Role::Assistant) | (Part::Ignored, _) => {}
                (Part::Text(text), Role::Machine) => self.event(Event::Quoted { text: text.into() }),
                (Part::Untrusted(text), Role::User) => attached.push(text),
                (Part::Untrusted(text), _) => self.event(Event::Quoted { text }),
                (Part::Call { id, tool, args, result }, _) => {
                    let position = self.call(id, tool, args);
                    result.into_iter().for_each(|content| self.result(Some(position), content));
                }
                (Part::Result { id, tool, content }, _) => {
                    let position = self.find_call(id, tool);
                    self.result(position, content);
                }
            }
        }
        attached.into_iter().for_each(|text| self.event(Event::Quoted { text }));
    }

    fn event(&mut self, event: Event) {
        self.turns.push(Turn::Event(event));
    }

    /// Adds a call, and gives its position.
    fn call(&mut self, id: Option<SmolStr>, tool: SmolStr, args: Json) -> usize {
        self.call_count += 1;
        let (id, position) = (id.unwrap_or_else(|| format_smolstr!("call_{}", self.call_count)), self.turns.len());
        let waiting = self.by_id.entry(id.clone()).or_default();
        // The id is being reused: forget its older calls if they are from an earlier turn or already have a result.
        if waiting.back().is_some_and(|call| *call < self.turn_start || self.result_counts.contains_key(call)) {
            waiting.clear();
        }
        waiting.push_back(position);
        self.unanswered.entry(tool.clone()).or_default().insert(position);
        self.turns.push(Turn::Call(Request { call_id: Some(id), ..Request::new(self.principal.clone(), tool, args) }));
        position
    }

    /// The position of the call that a result answers.
    fn find_call(&mut self, id: Option<SmolStr>, tool: Option<SmolStr>) -> Option<usize> {
        if let Some(waiting) = id.as_ref().and_then(|id| self.by_id.get_mut(id)) {
            return if waiting.len() > 1 { waiting.pop_front() } else { waiting.front().copied() };
        }
        let waiting = match tool {
            Some(tool) => self.unanswered.get(&tool),
            // With neither an id nor a tool name, the result can be matched only if just one tool was called.
            None if id.is_none() && self.unanswered.len() == 1 => self.unanswered.values().next(),
            None => None,
        };
        waiting?.first().copied()
    }

    fn result(&mut self, position: Option<usize>, content: Json) {
        let Some((position, Turn::Call(call))) = position.and_then(|at| Some((at, self.turns.get(at)?))) else {
            return self.event(Event::Result { tool: UNKNOWN_TOOL, args: None, call_id: None, content });
        };
        let count = *self.result_counts.entry(position).and_modify(|count| *count += 1).or_insert(1);
        if let Some(waiting) = self.unanswered.get_mut(&call.tool) {
            waiting.remove(&position);
        }
        let args = (count <= MAX_COPIES).then(|| call.args.clone());
        self.event(Event::Result { tool: call.tool.clone(), args, call_id: call.call_id.clone(), content });
    }
}
