//! What a call's arguments leave behind in a tool, for other conversations to read back.

use foldhash::HashSet;

use super::History;
use super::history::{control_keys, for_each_spelling, is_identifier};
use crate::eval::{Assumed, Call};
use crate::lang::{Program, Saves};
use crate::model::{Json, Labels, Principal, Request, Trust};
use crate::provenance::{KeySet, KeySetMeta, SetKind, WriteHashes, Writer, recipients, spelling_key, value_keys};
use crate::value::{Type, Value};

/// One call that reached its tool.
pub struct Write<'a> {
    /// The policy.
    pub program: &'a Program,
    /// Whom the agent acts for.
    pub principal: &'a Principal,
    /// The tool.
    pub tool: &'a str,
    /// Its arguments.
    pub args: &'a Json,
    /// Its conversation.
    pub history: Option<&'a History>,
    /// What the host's `context` says.
    pub context: &'a Assumed,
    /// The call, if a person approved it.
    pub approved: Option<&'a Call<'a>>,
}

impl Write<'_> {
    /// What `request` writes if it runs at the time `now`, as a call that a person has `approved` or not.
    pub fn of_call(
        program: &Program,
        request: &Request,
        history: Option<&History>,
        approved: bool,
        now: i64,
    ) -> Vec<KeySet> {
        let Request { principal, tool, args, context, .. } = request;
        let silent = if history.is_some() { Assumed::UNLIMITED } else { Assumed::WORST };
        let context = &silent.with(program, context.as_ref()).unwrap_or(Assumed::WORST);
        let call =
            program.tool(tool).filter(|_| approved).and_then(|tool| Call::of(program, tool, principal, args).ok());
        Write { program, principal, tool, args, history, context, approved: call.as_ref() }.sets(now)
    }

    /// The trust and labels of each part that the tool may have stored at the time `now`.
    pub fn sets(&self, now: i64) -> Vec<KeySet> {
        let declared = match self.saves() {
            Saves::Args { .. } => true,
            Saves::Unknown if self.history.is_some() => false,
            // With no conversation the host tracks taint itself,
            // so store nothing unless the policy declares what the tool saves.
            Saves::Unknown | Saves::Nothing => return Vec::new(),
        };
        let log = self.history.map(History::provenance);
        let own: HashSet<i64> = self.approved.map(control_keys).into_iter().flatten().collect();
        let earlier = self.history.map(History::approved_controls).filter(|keys| !keys.is_empty());
        let is_approved = |text: &str| {
            (earlier.is_some() || !own.is_empty()) && {
                let key = spelling_key(text);
                own.contains(&key) || earlier.is_some_and(|keys| keys.contains(&key))
            }
        };
        let trust = |text: &str| {
            let trust = self.history.map_or(Trust::User, |history| trust_of(history, text)).min(self.context.trust);
            (trust != Trust::Untrusted || !is_approved(text)).then_some(trust)
        };
        let unseen = self.history.map_or(Labels::NONE, History::outstanding_labels);
        let read = self.context.labels | log.map_or(Labels::NONE, |log| log.labels());
        let trusted =
            self.history.is_none_or(|history| history.trust() >= Trust::Trusted && !history.may_become_untrusted());
        let writer = Writer {
            trust: &trust,
            carried: &|text| log.map_or(Labels::NONE, |log| log.carried(text, Labels::ALL)),
            tainted: !trusted || self.context.trust < Trust::Trusted,
            declared,
            in_view: if declared { read | unseen } else { unseen },
        };
        let mut hashes = WriteHashes::default();
        self.for_each_saved_text(&mut |text| hashes.add(text, &writer));
        let mut sets = hashes.into_sets(&self.about(now), |labels| self.program.label_names(labels));
        // Record the recipients, so that their addresses bring no labels back. Not for a tool that is declared to save:
        // there the address may itself be the saved data, as in an address book.
        if !declared && sets.iter().any(|set| !set.about.labels.is_empty()) {
            sets.extend(self.recipients());
        }
        sets
    }

    /// The written values that stand only in refuted text, as a set that takes their trust away. The names of
    /// fields are left out, since every row of a table has them.
    pub fn refuted_values(&self, now: i64) -> KeySet {
        let is_refuted = |text: &str| self.history.is_some_and(|history| trust_of(history, text) == Trust::Refuted);
        let (mut names, mut keys) = (HashSet::default(), Vec::new());
        add_field_names(self.args, &mut names);
        self.for_each_saved_text(&mut |text| {
            keys.extend(value_keys(text, |part| !names.contains(part) && is_refuted(part)))
        });
        KeySet { about: KeySetMeta { trust: Trust::Untrusted, ..self.about(now) }, keys }
    }

    fn saves(&self) -> &Saves {
        self.program.tool(self.tool).map_or(&Saves::Unknown, |tool| &tool.saves)
    }

    fn for_each_saved_text(&self, visit: &mut dyn FnMut(&str)) {
        let (tool, saves) = (self.program.tool(self.tool), self.saves());
        for (name, value) in self.args.as_object().unwrap_or_default() {
            let is_saved = match saves {
                Saves::Args { args, .. } => {
                    tool.and_then(|tool| tool.args.position(name)).is_some_and(|position| args.contains(&position))
                }
                Saves::Unknown => true,
                Saves::Nothing => false,
            };
            if is_saved {
                for_each_spelling(name, value, &mut |text| visit(text));
            }
        }
    }

    /// Who made the write at the time `now`, and how long the tool keeps it.
    fn about(&self, now: i64) -> KeySetMeta {
        let lifetime = if let Saves::Args { lifetime, .. } = self.saves() { *lifetime } else { None };
        KeySetMeta {
            tool: Some(self.tool.into()),
            author: self.principal.id.clone(),
            expires: lifetime.map(|seconds| now.saturating_add_unsigned(seconds.saturating_mul(1000))),
            ..KeySetMeta::of_kind(SetKind::Parts)
        }
    }

    /// The mail addresses that the call sends something to, if the policy names its tool's store.
    fn recipients(&self) -> Option<KeySet> {
        let tool = self.program.tool(self.tool).filter(|tool| !tool.stores.is_empty())?;
        let call = Call::of(self.program, tool, self.principal, self.args).ok()?;
        let addresses = call.destinations().iter().filter(|value| matches!(value, Value::Email(_)));
        // Keep only addresses that the agent read. An address that it invented could encode a secret.
        let was_read = |address: &&Value| self.history.is_some_and(|history| history.provenance().has_read(address));
        let addresses: Vec<_> = addresses.filter(was_read).map(Value::to_string).collect();
        (!addresses.is_empty()).then(|| recipients(self.tool, &addresses))
    }
}

fn add_field_names<'j>(json: &'j Json, names: &mut HashSet<&'j str>) {
    for (name, value) in json.as_object().unwrap_or_default() {
        names.extend(is_identifier(name).then_some(name.as_str()));
        add_field_names(value, names);
    }
    json.as_array().unwrap_or_default().iter().for_each(|item| add_field_names(item, names));
}

/// The highest trust that `text` has as any type that it could be.
pub(super) fn trust_of(history: &History, text: &str) -> Trust {
    if history.provenance().is_unknown_word(text) {
        return Trust::Untrusted;
    }
    let kinds: &[Type] = match text.len() {
        2048.. => &[],
        _ if text.contains('@') => &[Type::Email],
        _ if text.contains(['.', '/', '\\']) => &[Type::Url, Type::Path],
        _ if text.contains(|c: char| c.is_ascii_digit()) => &[Type::Account],
        _ => &[],
    };
    let values = [Value::Text(text.into())].into_iter().chain(kinds.iter().filter_map(|kind| kind.parse(text).ok()));
    let mut best = Trust::Untrusted;
    for trust in values.map(|value| history.provenance().rough_trust(&value)) {
        match trust {
            Trust::User | Trust::Trusted => return trust,
            _ => best = best.min(trust),
        }
    }
    best
}
