//! Other people's text, escaped, with all that could hide or mislead made plain. And times.

use askama::Template;
use askama::filters::HtmlSafe;
use unicode_security::MixedScript;

use crate::engine::{Argument, SourceView};
use crate::model::is_hidden;

/// The characters of each value, and the arguments, in a one-line summary.
const GLANCE_CHARS: usize = 80;
const GLANCE_ARGUMENTS: usize = 6;
/// Unicode's tag characters mirror ASCII at this offset, and carry text that only a model sees.
const TAGS: u32 = 0xe0000;

/// Text in pieces, each with the classes that mark it.
#[derive(Default, Template)]
#[template(path = "text.html")]
pub struct Text {
    pieces: Vec<Piece>,
}

impl HtmlSafe for Text {}

struct Piece {
    kind: Kind,
    style: Style,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// The code points of characters that take no room, or pass for a space.
    Unseen,
    /// What a run of tag characters spells.
    Smuggled,
    /// A letter that passes for an ASCII one, in a word of mixed scripts.
    Foreign,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Style {
    marked: bool,
    struck: bool,
}

/// `source` as it is.
pub fn text(source: impl AsRef<str>) -> Text {
    Text::styled(source.as_ref(), |_| Style::default())
}

/// The text around a value, with the value marked and the refuted passages struck through.
pub fn passage(source: &SourceView) -> Text {
    let value = source.before.len()..source.before.len() + source.excerpt.len();
    Text::styled(&source.text(), |at| Style {
        marked: value.contains(&at),
        struck: source.struck.iter().any(|place| place.contains(&at)),
    })
}

/// The start of each of the first few arguments.
pub fn glance(arguments: &[Argument]) -> Text {
    let short = |argument: &Argument| {
        let whole = argument.values.join(", ");
        let kept: String = whole.chars().take(GLANCE_CHARS).collect();
        let name: String = argument.name.chars().take(GLANCE_CHARS).collect();
        format!("{name}: {kept}{}", if kept.len() < whole.len() { "…" } else { "" })
    };
    let mut parts: Vec<_> = arguments.iter().take(GLANCE_ARGUMENTS).map(short).collect();
    parts.extend((arguments.len() > GLANCE_ARGUMENTS).then(|| "…".to_owned()));
    text(parts.join(" · "))
}

impl Text {
    fn styled(source: &str, style: impl Fn(usize) -> Style) -> Text {
        let (mut shown, mut at) = (Text::default(), 0);
        for word in source.split_inclusive(|c: char| c.is_ascii() && !c.is_ascii_alphabetic()) {
            let mixed = !word.is_ascii() && !word.is_single_script();
            for c in word.chars() {
                let line_end = c == '\r' && source.as_bytes().get(at + 1) == Some(&b'\n');
                if !line_end {
                    shown.push(c, mixed, style(at));
                }
                at += c.len_utf8();
            }
        }
        shown
    }

    fn push(&mut self, c: char, mixed: bool, style: Style) {
        let tag = u32::from(c).checked_sub(TAGS).and_then(char::from_u32).filter(|tag| (' '..='~').contains(tag));
        let kind = match c {
            ' ' | '\n' | '\t' => Kind::Plain,
            _ if tag.is_some() => Kind::Smuggled,
            _ if is_hidden(c) || c.is_whitespace() => Kind::Unseen,
            _ if mixed && !c.is_ascii() && passes_for_ascii(c) => Kind::Foreign,
            _ => Kind::Plain,
        };
        if !self.pieces.last().is_some_and(|last| last.kind == kind && last.style == style) {
            self.pieces.push(Piece { kind, style, text: String::new() });
        }
        let Some(Piece { text, .. }) = self.pieces.last_mut() else { return };
        match kind {
            Kind::Unseen if text.is_empty() => text.push_str(&code_point(c)),
            Kind::Unseen => text.extend([" ", &code_point(c)]),
            _ => text.push(tag.unwrap_or(c)),
        }
    }
}

fn passes_for_ascii(c: char) -> bool {
    unicode_security::skeleton(c.encode_utf8(&mut [0; 4])).all(|like| like.is_ascii_alphanumeric())
}

fn code_point(c: char) -> String {
    format!("U+{:04X}", u32::from(c))
}

fn code_points(text: &str) -> String {
    text.chars().map(code_point).collect::<Vec<_>>().join(" ")
}

/// A moment. The script turns it into the reader's own time.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ at }}"{% if let Some(now) = now %} data-now="{{ now }}"{% endif %}>{{ at.strftime("%-d %b %Y, %H:%M:%S UTC") }}</time>"#
)]
pub struct Time {
    at: jiff::Timestamp,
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
