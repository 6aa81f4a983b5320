//! Other people's text, escaped, with all that could hide or mislead made plain. And numbers and times.

use askama::Template;
use askama::filters::HtmlSafe;

use smol_str::SmolStr;

use super::unicode::{self, Look};
use crate::approval::Approval;
use crate::engine::Argument;
use crate::engine::Status;
use crate::review::Passage;

/// The characters of each value, and the arguments, in a one-line summary.
const GLANCE_CHARS: usize = 80;
const GLANCE_ARGUMENTS: usize = 6;

/// Text in runs of one direction, each in pieces with the classes that mark them.
#[derive(Default, Template)]
#[template(path = "text.html")]
pub struct Text {
    runs: Vec<Run>,
}

impl HtmlSafe for Text {}

struct Run {
    right_to_left: bool,
    /// Whether it stands on lines of its own, as it must beside a run of the other direction.
    is_block: bool,
    pieces: Vec<Piece>,
}

struct Piece {
    look: Look,
    style: Style,
    text: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Style {
    marked: bool,
    struck: bool,
    doubted: bool,
}

/// `source` as it is.
pub fn text(source: impl AsRef<str>) -> Text {
    Text::styled(source.as_ref(), |_| Style::default())
}

/// Text with the value marked, refuted passages struck through and doubted ones underlined.
pub fn passage(passage: &Passage) -> Text {
    let within = |spans: &[std::ops::Range<usize>], at| spans.iter().any(|span| span.contains(&at));
    Text::styled(&passage.text, |at| Style {
        marked: within(&passage.marked, at),
        struck: within(&passage.refuted, at),
        doubted: within(&passage.doubted, at),
    })
}

impl Text {
    fn styled(source: &str, style: impl Fn(usize) -> Style) -> Text {
        let (mut shown, mut start) = (Text::default(), 0);
        let is_name = !source.trim().contains([' ', '\n']);
        for line in source.split_inclusive('\n') {
            let previous = shown.runs.last().map(|run| run.right_to_left);
            let right_to_left = unicode::is_right_to_left(line, is_name).or(previous).unwrap_or(false);
            if previous != Some(right_to_left) {
                shown.runs.push(Run { right_to_left, is_block: false, pieces: Vec::new() });
            }
            let Some(run) = shown.runs.last_mut() else { continue };
            unicode::looks(line, is_name, &mut |at, c, look| run.push(c, look, style(start + at)));
            start += line.len();
        }
        let is_block = shown.runs.len() > 1;
        shown.runs.iter_mut().for_each(|run| run.is_block = is_block);
        shown
    }
}

impl Run {
    fn push(&mut self, c: char, look: Look, style: Style) {
        if !self.pieces.last().is_some_and(|last| last.look == look && last.style == style) {
            self.pieces.push(Piece { look, style, text: String::new() });
        }
        let Some(Piece { text, .. }) = self.pieces.last_mut() else { return };
        match look {
            Look::Unseen if text.is_empty() => text.push_str(&code_point(c)),
            Look::Unseen => text.extend([" ", &code_point(c)]),
            _ => text.push(c),
        }
    }
}

fn code_point(c: char) -> String {
    format!("U+{:04X}", u32::from(c))
}

fn code_points(text: &str) -> String {
    text.chars().map(code_point).collect::<Vec<_>>().join(" ")
}

/// The start of each of the first few arguments. Each keeps its own direction.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for (name, value) in parts %}{% if !loop.first %} · {% endif %}{{ name }}: {{ value }}{% endfor %}{% if more %} · …{% endif %}"
)]
pub struct Glance {
    parts: Vec<(Text, Text)>,
    more: bool,
}

impl HtmlSafe for Glance {}

pub fn glance(arguments: &[Argument]) -> Glance {
    let short = |whole: &str| {
        let kept: String = whole.chars().take(GLANCE_CHARS).collect();
        text(format!(
            "{}{}",
            kept.replace("\r\n", " ").replace('\n', " "),
            if kept.len() < whole.len() { "…" } else { "" }
        ))
    };
    let parts = arguments
        .iter()
        .take(GLANCE_ARGUMENTS)
        .map(|argument| (short(&argument.name), short(&argument.values.join(", "))));
    Glance { parts: parts.collect(), more: arguments.len() > GLANCE_ARGUMENTS }
}

/// A number whose thousands are set apart by the style sheet alone, so that it reads and copies as it was given.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"{% for group in groups %}{% if loop.last %}{{ self::text(group) }}{% else %}<span class="thousands">{{ group }}</span>{% endif %}{% endfor %}"#
)]
pub struct Number {
    groups: Vec<String>,
}

impl HtmlSafe for Number {}

pub fn number(number: impl ToString) -> Number {
    let (mut rest, mut groups) = (number.to_string(), Vec::new());
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    if (5..=30).contains(&digits) {
        groups.extend((1..digits).filter(|at| (digits - at) % 3 == 0).rev().map(|at| rest.split_off(at)));
    }
    groups.push(rest);
    groups.reverse();
    Number { groups }
}

/// A moment. The script turns it into the reader's own time.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ at }}"{% if let Some(now) = now %} data-now="{{ now }}"{% endif %}>{{ at.strftime("%-d %b %Y, %H:%M:%S UTC") }}</time>"#
)]
pub struct Time {
    pub at: jiff::Timestamp,
    now: Option<i64>,
}

impl HtmlSafe for Time {}

/// A moment in milliseconds since 1970.
pub fn time(at: &i64) -> Time {
    Time { at: jiff::Timestamp::from_millisecond(*at).unwrap_or(jiff::Timestamp::MAX), now: None }
}

/// The same, counted from the server's `now`, since the reader's clock may be wrong.
pub fn relative(at: &i64, now: &i64) -> Time {
    Time { now: Some(*now), ..time(at) }
}

/// What a source of this name is, as the end of a sentence.
pub fn describe(source: &str) -> String {
    crate::engine::SourceView::describe(source)
}

/// A heading for an event of this `type`. A result's is followed by its tool.
pub fn heading(kind: &str) -> &'static str {
    match kind {
        "user" => "The user said",
        "system" => "System prompt",
        "quoted" => "The user quoted",
        "summary" => "An agent summarised",
        "handoff" => "An agent handed over",
        _ => "Result of",
    }
}

/// Who approved, as the end of a sentence.
pub fn by(names: &[Option<SmolStr>]) -> String {
    let each =
        names.iter().map(|name| name.as_ref().map_or("with the shared credential".into(), |name| format!("by {name}")));
    each.collect::<Vec<_>>().join(" and ")
}

/// What people have said about `request`, as a sentence with no full stop.
pub fn outcome(request: &Approval) -> String {
    let last: Vec<_> = request.settlement.iter().map(|settlement| settlement.approver.clone()).collect();
    // A request from before 0.3.0 names only the one who settled it.
    let approvers = if request.approved_by.is_empty() { &last } else { &request.approved_by };
    match request.status {
        Status::Rejected => format!("Rejected {}", by(&last)),
        Status::Pending if approvers.is_empty() => "It waits for a person".into(),
        Status::Pending => format!("It waits for another person, and is approved so far {}", by(approvers)),
        _ if request.is_approved() => format!("Approved {}", by(approvers)),
        _ if approvers.is_empty() => "Nobody decided it".into(),
        _ => format!("Approved only {}, which was not enough", by(approvers)),
    }
}

/// One of the gate's own sentences, in which backticks set off a policy's text and brackets a rule's name.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for (is_code, part) in parts %}{% if is_code %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %}"
)]
pub struct Sentence {
    parts: Vec<(bool, Text)>,
}

impl HtmlSafe for Sentence {}

pub fn sentence(sentence: impl AsRef<str>) -> Sentence {
    let quoted = sentence.as_ref().split('`').zip([false, true].into_iter().cycle());
    let parts = quoted.flat_map(|(part, is_code)| {
        let pieces = part.split(move |c| !is_code && matches!(c, '[' | ']'));
        pieces.zip([is_code, true].into_iter().cycle()).map(|(piece, is_code)| (is_code, text(piece)))
    });
    Sentence { parts: parts.collect() }
}
