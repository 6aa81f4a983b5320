//! Finds each occurrence of a value in a conversation, with the other fields of the item (say, an email) around it.

use std::ops::Range;

use smol_str::SmolStr;

use super::rebuild::{RawEvent, RawField};
use super::secrets::{Purpose, Screen};
use super::{Review, head, spelling};
use crate::engine::in_other_item;
use crate::engine::{Argument, EventBody, Excerpt};
use crate::gate::GateError;
use crate::model::{EventId, Finding, Trust, from_json};
use crate::permit::sha256_hex;
use crate::store::{EntryRow, EntrySummary, Kind};

/// A field of up to this many bytes is shown whole. A longer one keeps its start, and this margin around the value.
const MAX_WHOLE: usize = 1500;
const MARGIN: usize = 320;
/// The most other fields of a record that are shown, and the most bytes of each.
const MAX_FIELDS: usize = 24;
const MAX_FIELD: usize = 300;
/// The most values that are searched for, and the most places that are shown for each.
const MAX_SEARCHED_VALUES: usize = 20;
const MAX_PLACES: usize = 8;
/// The most values for which the occurrence that the gate cited is looked up.
const MAX_CITED_VALUES: usize = 200;
/// Shorter values are not searched for: they would match too often by chance.
const MIN_SEARCHED: usize = 5;
/// The latest events are searched, up to this many bytes.
const MAX_SEARCHED_BYTES: i64 = 4 << 20;
/// Past this many of the user's messages, the first, the latest, and those that name a value of the call are shown.
const MAX_MESSAGES: usize = 20;
const MAX_MESSAGE: usize = 8192;

/// Text with a value marked in it.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    /// The text.
    pub text: String,
    /// Where the value stands.
    pub marked: Vec<Range<usize>>,
    /// Where the passages that failed their check stand.
    pub refuted: Vec<Range<usize>>,
    /// Where the passages that a check doubts stand.
    pub doubted: Vec<Range<usize>>,
}

/// One place where a value stands.
#[derive(Debug)]
pub struct Place {
    /// The event.
    pub event: EventId,
    /// What the event is.
    pub body: EventBody,
    /// For a result, the arguments of its call.
    pub args: Vec<Argument>,
    /// The path of the field that holds the value.
    pub path: String,
    /// The fields of the record around it, by name and in order, its own included.
    pub record: Vec<(String, Passage)>,
    /// How many more fields that record has.
    pub more_fields: usize,
    /// Whether the value is a URL and only its site occurs here.
    pub site_only: bool,
}

/// One value of a control, and where it came from.
#[derive(Debug)]
pub struct Origin {
    /// The control's name.
    pub control: SmolStr,
    /// The value.
    pub value: String,
    /// Its trust when the call was decided.
    pub trust: Trust,
    /// The event that the gate cites, and the tool or speaker.
    pub cited: Option<(EventId, SmolStr)>,
    /// The place that the gate cites, unless that is gone.
    pub place: Option<Place>,
    /// The other places, oldest first.
    pub others: Vec<Place>,
    /// How many places there are beyond those.
    pub more: usize,
}

/// A value to look for.
pub(super) struct Sought {
    pub control: SmolStr,
    pub value: String,
    /// The value with its secrets withheld.
    pub shown: String,
    pub trust: Trust,
    pub cite: Option<Cite>,
}

/// The occurrence that the gate cited as a value's source.
pub(super) enum Cite {
    /// As a decision records it.
    Hashed(Excerpt),
    /// As a request records it.
    Quoted { event: EventId, source: SmolStr, field: String, excerpt: String },
}

/// One of the user's messages, or a number of them that are left out.
#[derive(Debug)]
pub enum Message {
    /// The event and its words, with the call's values marked.
    Said(EventId, Passage),
    /// This many.
    LeftOut(usize),
}

/// What a conversation says about a call.
#[derive(Default)]
pub(super) struct Surroundings {
    pub origins: Vec<Origin>,
    pub messages: Vec<Message>,
    /// Whether older events were not searched.
    pub partial: bool,
}

impl Place {
    /// Whether any of its text failed its check.
    pub fn is_refuted(&self) -> bool {
        self.record.iter().any(|(_, passage)| !passage.refuted.is_empty())
    }
}

impl Origin {
    /// Whether it is a URL of which the gate saw only the site.
    pub fn is_site_only(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.site_only)
    }
}

impl Cite {
    fn event(&self) -> (EventId, SmolStr) {
        match self {
            Cite::Hashed(Excerpt { event, source, .. }) | Cite::Quoted { event, source, .. } => {
                (*event, source.clone())
            }
        }
    }

    /// The index of the cited field, and the byte range in it. If the recorded path was blanked out, tries every field.
    pub fn locate(&self, fields: &[RawField]) -> Option<(usize, Range<usize>)> {
        match self {
            Cite::Hashed(Excerpt { field: path, span: (start, end), sha256, .. }) => {
                first_by_path(fields, path, |field| {
                    let value = field.text.get(*start..*end)?;
                    (sha256_hex(value.as_bytes()) == *sha256).then_some(*start..*end)
                })
            }
            // Prefer a match that ends at a word boundary: the excerpt may also begin a longer word earlier in the
            // field.
            Cite::Quoted { field: path, excerpt, .. } => first_by_path(fields, path, |field| {
                let spans = || field.text.match_indices(excerpt.as_str()).map(|(at, _)| at..at + excerpt.len());
                let is_whole =
                    |span: &Range<usize>| !field.text.split_at(span.end).1.starts_with(char::is_alphanumeric);
                spans().find(is_whole).or_else(|| spans().next())
            }),
        }
    }
}

/// What `find` gives for the field at `path`, or else for any field.
fn first_by_path(
    fields: &[RawField],
    path: &str,
    find: impl Fn(&RawField) -> Option<Range<usize>>,
) -> Option<(usize, Range<usize>)> {
    let all = || fields.iter().enumerate();
    all().filter(|(_, field)| field.path == path).chain(all()).find_map(|(index, field)| Some((index, find(field)?)))
}

impl Passage {
    /// All of `text`, with the passages of those `findings` that it holds.
    pub(super) fn new(text: String, marked: Vec<Range<usize>>, findings: &[Finding]) -> Passage {
        let spans = |refuted: bool| {
            let own = findings.iter().filter(|finding| finding.refuted == refuted && !finding.passage.is_empty());
            let places = own.flat_map(|finding| text.match_indices(finding.passage.as_str()));
            places.map(|(at, passage)| at..at + passage.len()).collect()
        };
        Passage { refuted: spans(true), doubted: spans(false), marked, text }
    }

    /// The first `start` bytes and the text around the first mark, with `…` for each cut.
    pub(super) fn cut(self, start: usize) -> Passage {
        let around = self.marked.first().map_or(0..0, |mark| mark.start.saturating_sub(MARGIN)..mark.end + MARGIN);
        let parts = if around.start <= start { [0..0, 0..around.end.max(start)] } else { [0..start, around] };
        let (mut cut, mut end) = (Passage::default(), 0);
        for part in parts {
            let part = self.text.floor_char_boundary(part.start)..self.text.floor_char_boundary(part.end);
            if part.start > end {
                cut.text.push_str(if cut.text.is_empty() { "…" } else { "…\n…" });
            }
            let shift = |at: usize| at.clamp(part.start, part.end) - part.start + cut.text.len();
            let moved = |spans: &[Range<usize>]| -> Vec<_> {
                spans.iter().map(|span| shift(span.start)..shift(span.end)).filter(|span| !span.is_empty()).collect()
            };
            let [marked, refuted, doubted] = [&self.marked, &self.refuted, &self.doubted].map(|spans| moved(spans));
            cut.marked.extend(marked);
            cut.refuted.extend(refuted);
            cut.doubted.extend(doubted);
            cut.text.push_str(self.text.get(part.clone()).unwrap_or_default());
            end = part.end;
        }
        if end < self.text.len() {
            cut.text.push('…');
        }
        cut
    }
}

/// One event, ready to be shown in parts.
pub(super) struct EventReader<'r> {
    review: &'r Review,
    pub seq: EventId,
    pub body: EventBody,
    pub event: RawEvent,
    screen: Screen<'r>,
    /// Whether an agent wrote the event: a summary, a handoff, or a message to a sub-agent.
    is_written: bool,
    findings: &'r [Finding],
}

impl EventReader<'_> {
    /// The whole of one field, with `spans` marked in it.
    pub fn passage(&self, field: &RawField, spans: &[Range<usize>]) -> Passage {
        let text = match self.is_written && !field.secret {
            true => self.screen.prose(&field.text),
            false => self.screen.read(&field.path, &field.text, field.secret),
        };
        let find_again = |span: &Range<usize>| {
            let value = field.text.get(span.clone())?;
            text.find(value).map(|at| at..at + value.len())
        };
        let marked = if text == field.text { spans.to_vec() } else { spans.iter().filter_map(find_again).collect() };
        Passage::new(text, marked, self.findings)
    }

    /// A field's path, with secrets withheld: its keys come from the result, so they can hold secrets too.
    pub fn path(&self, field: &RawField) -> String {
        self.screen.read("", &field.path, false)
    }

    /// For a result, the arguments of its call.
    pub fn args(&self) -> Vec<Argument> {
        let tool = self.body.tool.as_deref().unwrap_or_default();
        let shown = self.event.args.as_ref().map(|args| self.screen.arguments(args, self.review.controls_of(tool)));
        shown.map(|args| self.review.arguments(tool, &args)).unwrap_or_default()
    }

    /// The place of `spans` in the field at `index`, with the rest of its record.
    pub fn place(&self, index: usize, spans: &[Range<usize>], value: &str) -> Option<Place> {
        let own = self.event.fields.get(index)?;
        let fields = self.event.fields.iter().enumerate();
        let record: Vec<_> = fields.filter(|(_, field)| !in_other_item(&own.path, &field.path)).collect();
        let item = own.path.rfind("].").map_or("$", |at| own.path.split_at(at + 1).0);
        let kept = record.iter().enumerate().filter(|(count, (at, _))| *count < MAX_FIELDS || *at == index);
        let show = |(_, (at, field)): (usize, &(usize, &RawField))| {
            let path = self.path(field);
            let name = path.strip_prefix(item).unwrap_or(&path).trim_start_matches(['$', '.']);
            let passage = match *at == index {
                true if field.text.len() <= MAX_WHOLE => self.passage(field, spans),
                true => self.passage(field, spans).cut(MAX_FIELD),
                false => self.passage(field, &[]).cut(MAX_FIELD),
            };
            (head(name, MAX_FIELD), passage)
        };
        let shown: Vec<_> = kept.map(show).collect();
        let excerpt = spans.first().and_then(|span| own.text.get(span.clone())).unwrap_or_default();
        Some(Place {
            event: self.seq,
            body: self.body.clone(),
            args: self.args(),
            path: self.path(own),
            more_fields: record.len() - shown.len(),
            record: shown,
            site_only: is_site_of(excerpt, value),
        })
    }
}

/// Whether `value` is a URL that `excerpt` does not name in full. The gate cites a URL's site if it saw only that.
pub(super) fn is_site_of(excerpt: &str, value: &str) -> bool {
    let read = |text: &str| {
        let url = url::Url::parse(text)
            .ok()
            .filter(url::Url::has_host)
            .or_else(|| url::Url::parse(&format!("https://{text}")).ok())?;
        Some((
            url.host_str()?.trim_start_matches("www.").to_owned(),
            url.path().trim_end_matches('/').to_owned(),
            url.query().map(str::to_owned),
        ))
    };
    let is_url = value.contains("://")
        || value.split_once('/').is_some_and(|(host, _)| host.contains('.') && !host.starts_with('.'));
    is_url && read(value).is_some() && read(value) != read(excerpt)
}

impl Review {
    /// The latest finding about each passage that is refuted or doubted in these conversations.
    pub(super) fn standing_findings(&self, outlines: &[EntrySummary]) -> Result<Vec<Finding>, GateError> {
        let places: Vec<_> =
            outlines.iter().filter(|outline| outline.kind == Kind::Findings).map(|outline| outline.seq).collect();
        let mut standing: Vec<Finding> = Vec::new();
        self.each_entry(&places, |entry| {
            for finding in findings(&entry)? {
                standing.retain(|earlier| finding.overruled.is_none() || earlier.passage != finding.passage);
                standing.push(finding);
            }
            Ok(())
        })?;
        Ok(standing)
    }

    /// The event at `entry`, unless it has been pruned.
    pub(super) fn event_reader<'r>(
        &'r self,
        entry: &EntryRow,
        purpose: Purpose,
        findings: &'r [Finding],
    ) -> Result<Option<EventReader<'r>>, GateError> {
        let body: EventBody = from_json(entry.body.as_bytes())?;
        let (Some(event), Some(id)) = (self.event(entry, &body)?, &entry.conversation) else { return Ok(None) };
        let is_written = match body.kind.as_str() {
            "summary" | "handoff" => true,
            "result" => false,
            _ => self.opening(id)?.lineage.len() > 1,
        };
        let screen = self.screen(entry, purpose)?;
        Ok(Some(EventReader { review: self, seq: entry.seq, body, event, screen, is_written, findings }))
    }

    /// Looks for each of `sought` in what the agent had read before the decision `call`.
    pub(super) fn origins(
        &self,
        call: &EntryRow,
        sought: Vec<Sought>,
        purpose: Purpose,
    ) -> Result<Surroundings, GateError> {
        let origin = |Sought { control, shown, trust, cite, .. }: &Sought| {
            let (control, value, cited) = (control.clone(), shown.clone(), cite.as_ref().map(Cite::event));
            Origin { control, value, trust: *trust, cited, place: None, others: Vec::new(), more: 0 }
        };
        let mut found = Surroundings { origins: sought.iter().map(origin).collect(), ..Surroundings::default() };
        let Some(id) = &call.conversation else { return Ok(found) };
        let lineage = self.opening(id)?.lineage.clone();
        let outlines = self.read(move |db| db.outlines(&lineage))?;
        let findings = self.standing_findings(&outlines)?;
        let cited: Vec<_> =
            found.origins.iter().take(MAX_CITED_VALUES).filter_map(|origin| Some(origin.cited.as_ref()?.0)).collect();
        let (mut room, mut places) = (MAX_SEARCHED_BYTES, Vec::new());
        for outline in outlines.iter().rev().filter(|outline| outline.kind == Kind::Event && outline.seq < call.seq) {
            if outline.bytes <= room || outline.is_user || cited.contains(&outline.seq) {
                room -= outline.bytes.min(room);
                places.push(outline.seq);
            } else {
                found.partial = true;
            }
        }
        places.reverse();
        let mut said = Vec::new();
        self.each_entry(&places, |entry| {
            let Some(reader) = self.event_reader(&entry, purpose, &findings)? else { return Ok(()) };
            let mut marked = Vec::new();
            for (count, (sought, origin)) in sought.iter().zip(&mut found.origins).enumerate().take(MAX_CITED_VALUES) {
                marked.extend(add_places(&reader, sought, origin, count < MAX_SEARCHED_VALUES));
            }
            if let ("user", [field]) = (reader.body.kind.as_str(), reader.event.fields.as_slice()) {
                said.push((entry.seq, reader.passage(field, &marked).cut(MAX_MESSAGE)));
            }
            Ok(())
        })?;
        found.messages = messages(said);
        Ok(found)
    }
}

/// The findings of `entry` that refute or doubt their passage.
pub(super) fn findings(entry: &EntryRow) -> Result<Vec<Finding>, GateError> {
    let all: Option<Vec<Finding>> = entry.content.as_ref().map(|json| from_json(json.as_bytes())).transpose()?;
    Ok(all.into_iter().flatten().filter(|finding| finding.refuted || finding.doubted).collect())
}

/// Adds the places of `sought` in one event to `origin`, and gives their spans.
fn add_places(reader: &EventReader, sought: &Sought, origin: &mut Origin, search: bool) -> Vec<Range<usize>> {
    let cite = sought.cite.as_ref().filter(|cite| cite.event().0 == reader.seq);
    let cited = cite.and_then(|cite| cite.locate(&reader.event.fields));
    // Do not search for a withheld value: showing its other occurrences would give it away.
    let search = search && sought.shown == sought.value && sought.value.len() >= MIN_SEARCHED;
    let mut all = Vec::new();
    for (index, field) in reader.event.fields.iter().enumerate() {
        let mut spans = if search { spelling::find(&sought.value, &field.text) } else { Vec::new() };
        match &cited {
            Some((at, span)) if *at == index => {
                spans.retain(|other| other.end <= span.start || other.start >= span.end);
                spans.insert(0, span.clone());
                origin.place = reader.place(index, &spans, &sought.value);
                // Only the site matched, so do not mark this link in the user's message as if it were the call's URL.
                if origin.place.as_ref().is_some_and(|place| place.site_only) {
                    spans.remove(0);
                }
            }
            _ if spans.is_empty() => {}
            _ if origin.others.len() < MAX_PLACES => origin.others.extend(reader.place(index, &spans, "")),
            _ => origin.more += 1,
        }
        all.extend(spans);
    }
    all
}

fn messages(said: Vec<(EventId, Passage)>) -> Vec<Message> {
    let (latest, mut messages) = (said.len().saturating_sub(MAX_MESSAGES - 1), Vec::new());
    for (index, (event, passage)) in said.into_iter().enumerate() {
        match messages.last_mut() {
            _ if index == 0 || index >= latest || !passage.marked.is_empty() => {
                messages.push(Message::Said(event, passage))
            }
            Some(Message::LeftOut(count)) => *count += 1,
            _ => messages.push(Message::LeftOut(1)),
        }
    }
    messages
}
