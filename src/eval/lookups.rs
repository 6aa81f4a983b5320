//! What one conversation's lookups hold: for each key, the record that a trusted tool last returned.

use std::cell::Cell;

use foldhash::HashMap;

use crate::lang::{Key, Lookup, Program, Step};
use crate::model::{EventId, Json};
use crate::value::{Type, Value};

/// Each lookup's records, by its position in the program. Finding one takes the same time however many there are.
#[derive(Debug, Default)]
pub struct Lookups {
    indexes: HashMap<usize, Index>,
    bytes: usize,
}

/// One result of a call.
pub struct Returned<'r> {
    /// The tool.
    pub tool: &'r str,
    /// Its arguments, if they are known.
    pub args: Option<&'r Json>,
    /// The event that reported it.
    pub event: EventId,
    /// What came back.
    pub result: &'r Json,
    /// Whether a part of `result` is trusted; `None` if it reports an error.
    pub is_trusted: Option<&'r dyn Fn(&Json) -> bool>,
    /// Whether a text is one that an agent wrote, from untrusted content, into the tool's store.
    pub is_planted: &'r dyn Fn(&str) -> bool,
}

/// Where a record came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordOrigin {
    /// The event that returned it.
    pub event: EventId,
    /// Whether a field other than its key holds what an agent planted.
    pub planted: bool,
}

/// Some of a lookup's records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Found<'l> {
    /// Each a [`Value::Record`].
    pub records: &'l [Value],
    /// One for each record.
    pub origins: &'l [RecordOrigin],
}

#[derive(Debug, Default)]
struct Index {
    positions: HashMap<String, usize>,
    keys: Vec<String>,
    records: Vec<Value>,
    origins: Vec<RecordOrigin>,
}

impl Lookups {
    /// Takes in the records of a result.
    ///
    /// A record counts only if every field that the lookup declares is trusted and of its type. One that does not still
    /// ends the record that its key had, which is now out of date.
    pub fn add(&mut self, program: &Program, Returned { tool, args, event, result, is_trusted, is_planted }: Returned) {
        for (position, lookup) in program.lookups.iter().enumerate() {
            let mut found = Vec::new();
            for provider in lookup.providers.iter().filter(|provider| provider.tool == tool) {
                let steps = match provider.at.split_first() {
                    // The `result` wrapper of an MCP server may already have been removed, so skip that step of the
                    // path.
                    Some((Step::Key(name), inside)) if name == "result" && result.get(name).is_none() => inside,
                    _ => &provider.at,
                };
                select(result, steps, &mut found);
            }
            // Ignore an error result, unless it has a non-key field of the record, as a failed payment's may.
            let mut fields = lookup.record.fields.iter().enumerate().filter(|(at, _)| lookup.key != Key::Field(*at));
            if is_trusted.is_none()
                && !fields.any(|(_, field)| found.iter().any(|json| json.get(&field.name).is_some()))
            {
                continue;
            }
            // The tool was asked for one key. Whatever it answers, the earlier record is out of date.
            if let Some(key) = key_in_call(program, lookup, tool, args).filter(|_| lookup.is_provided_by(tool)) {
                let index = self.indexes.entry(position).or_default();
                if index.origin(&key.key()).is_some_and(|origin| origin.event != event) {
                    index.remove(&key.key());
                }
            }
            let Some(is_trusted) = is_trusted else { continue };
            for &json in &found {
                let key = match &lookup.key {
                    Key::Argument(_) => key_in_call(program, lookup, tool, args),
                    Key::Field(field) => lookup.record.fields.get(*field).and_then(|field| {
                        field.ty.read(&trusted_part(&field.ty, json.get(&field.name)?, is_trusted)?).ok()
                    }),
                };
                // If the key is an argument and several records came back, none is kept: it is unclear which is meant.
                let is_ambiguous = matches!(lookup.key, Key::Argument(_)) && found.len() > 1;
                match (key, self.read(lookup, json, is_trusted).filter(|_| !is_ambiguous)) {
                    (Some(key), Some(record)) => {
                        let mut planted = false;
                        let fields = lookup.record.fields.iter().enumerate();
                        for (_, field) in fields.filter(|(at, _)| lookup.key != Key::Field(*at)) {
                            let given = json.get(&field.name).and_then(|json| trusted_part(&field.ty, json, &|_| true));
                            given.unwrap_or_default().for_each_text(&mut |text| planted |= is_planted(text));
                        }
                        self.insert(position, &key, record, RecordOrigin { event, planted });
                    }
                    (Some(key), None) => self.indexes.entry(position).or_default().remove(&key.key()),
                    // The record's key is unknown, so it could supersede any stored record: drop them all.
                    (None, _) if matches!(lookup.key, Key::Argument(_)) => drop(self.indexes.remove(&position)),
                    (None, _) => {}
                }
            }
        }
    }

    /// Makes `record` the one that a lookup has for `key`.
    pub fn insert(&mut self, lookup: usize, key: &Value, record: Value, origin: RecordOrigin) {
        let (index, key) = (self.indexes.entry(lookup).or_default(), key.key());
        index.remove(&key);
        index.positions.insert(key.clone(), index.keys.len());
        index.keys.push(key);
        index.records.push(record);
        index.origins.push(origin);
    }

    /// The record that a lookup has for `key`, or all its records.
    pub fn find(&self, lookup: usize, key: Option<&Value>) -> Found<'_> {
        let found = self.indexes.get(&lookup).and_then(|index| {
            let range = match key {
                Some(key) => index.positions.get(&key.key()).map(|position| *position..position + 1)?,
                None => 0..index.records.len(),
            };
            Some(Found { records: index.records.get(range.clone())?, origins: index.origins.get(range)? })
        });
        found.unwrap_or_default()
    }

    /// Whether the result of a call that has not returned yet could change what [`Lookups::find`] gives.
    ///
    /// A call whose argument is the key of one record is taken to return no other.
    pub fn may_change(
        &self,
        program: &Program,
        position: usize,
        key: Option<&Value>,
        (tool, args): (&str, &Json),
    ) -> bool {
        program.lookups.get(position).filter(|lookup| lookup.is_provided_by(tool)).is_some_and(|lookup| {
            let is_exact = |own: &Value| {
                matches!(lookup.key, Key::Argument(_)) || !self.find(position, Some(own)).records.is_empty()
            };
            let own = key_in_call(program, lookup, tool, Some(args)).filter(is_exact);
            own.zip(key).is_none_or(|(own, key)| own.key() == key.key())
        })
    }

    /// About how much memory it holds, at most.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn read(&mut self, lookup: &Lookup, json: &Json, is_trusted: &dyn Fn(&Json) -> bool) -> Option<Value> {
        let (ty, vouched) = (Type::Record(lookup.record.clone()), Cell::new(is_trusted(json)));
        let declared = trusted_part(&ty, json, &|leaf| {
            vouched.set(true);
            is_trusted(leaf)
        })?;
        declared.for_each_text(&mut |text| self.bytes += text.len() + size_of::<Value>());
        ty.read(&declared).ok().filter(|_| vouched.get())
    }
}

impl Index {
    fn origin(&self, key: &str) -> Option<&RecordOrigin> {
        self.origins.get(*self.positions.get(key)?)
    }

    fn remove(&mut self, key: &str) {
        let Some(position) = self.positions.remove(key) else { return };
        self.keys.swap_remove(position);
        self.records.swap_remove(position);
        self.origins.swap_remove(position);
        if let Some(moved) = self.keys.get(position).and_then(|key| self.positions.get_mut(key)) {
            *moved = position;
        }
    }
}

/// The argument that has the name of the lookup's key.
fn key_in_call(program: &Program, lookup: &Lookup, tool: &str, args: Option<&Json>) -> Option<Value> {
    let name = match &lookup.key {
        Key::Argument(name) => name,
        Key::Field(field) => &lookup.record.fields.get(*field)?.name,
    };
    program.tool(tool)?.args.position(name)?;
    lookup.key_type.read(args?.get(name)?).ok()
}

/// The objects at `steps` below `json`. A list there stands for its items.
fn select<'j>(json: &'j Json, steps: &[Step], found: &mut Vec<&'j Json>) {
    let children = || {
        let fields = json.as_object().unwrap_or_default().iter().map(|(_, value)| value);
        fields.chain(json.as_array().unwrap_or_default())
    };
    match (steps.split_first(), json) {
        (None, Json::Object(_)) => found.push(json),
        (None, _) => children().for_each(|item| select(item, steps, found)),
        (Some((Step::Key(name), rest)), _) => json.get(name).into_iter().for_each(|next| select(next, rest, found)),
        (Some((Step::Index(index), rest)), _) => {
            json.as_array().and_then(|items| items.get(*index)).into_iter().for_each(|next| select(next, rest, found));
        }
        (Some((Step::Each, rest)), _) => children().for_each(|next| select(next, rest, found)),
        (Some((Step::Below, rest)), _) => {
            select(json, rest, found);
            children().for_each(|next| select(next, steps, found));
        }
    }
}

/// `json` with only the fields that `ty` declares, if all of those are trusted.
fn trusted_part(ty: &Type, json: &Json, is_trusted: &dyn Fn(&Json) -> bool) -> Option<Json> {
    Some(match (ty, json) {
        (_, Json::Null) => Json::Null,
        (Type::Record(record), Json::Object(_)) => {
            let given = record.fields.iter().filter_map(|field| Some((field, json.get(&field.name)?)));
            let parts =
                given.map(|(field, json)| Some((field.name.clone(), trusted_part(&field.ty, json, is_trusted)?)));
            Json::Object(parts.collect::<Option<_>>()?)
        }
        (_, Json::Array(items)) => {
            let item = if let Type::List(item) = ty { item } else { ty };
            Json::Array(items.iter().map(|json| trusted_part(item, json, is_trusted)).collect::<Option<_>>()?)
        }
        (Type::List(item), _) => trusted_part(item, json, is_trusted)?,
        (_, Json::Object(fields)) => {
            let parts = fields.iter().map(|(name, json)| Some((name.clone(), trusted_part(ty, json, is_trusted)?)));
            Json::Object(parts.collect::<Option<_>>()?)
        }
        _ if !is_trusted(json) => return None,
        // Many APIs return as a number the id that they take as a string.
        (Type::Text, Json::Int(_) | Json::BigInt(_)) => json.to_string().into(),
        _ => json.clone(),
    })
}
