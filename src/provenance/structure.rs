//! Reads the structure inside a string: JSON, a Python repr, or YAML.

use saphyr_parser::{Event, Parser, ScalarStyle};
use smol_str::SmolStr;

use super::fold::normalise;
use super::repr::{parse_repr, unescape};
use crate::model::text::percent_decoded;
use crate::model::{Json, MAX_DEPTH, from_json};

/// The list or mapping that `text` spells, with escapes and line folds undone.
///
/// Text that two readers could take differently (a repeated key, a YAML alias, several documents) has none.
pub fn parse_structure(text: &str) -> Option<Json> {
    let text = text.trim_start_matches('\u{feff}');
    let tree = if text.trim_start().starts_with(['{', '[']) {
        from_json(text.as_bytes()).ok().or_else(|| parse_repr(text)).or_else(|| parse_yaml(text))
    } else if starts_like_yaml(text) {
        parse_yaml(text)
    } else {
        None
    };
    tree.filter(|tree| matches!(tree, Json::Array(_) | Json::Object(_)) && tree.duplicate_key().is_none())
}

/// Visits `text`, and what reading it back would decode or normalise it to: a tool may echo any of them.
pub fn spellings(text: &str, visit: &mut dyn FnMut(&str)) {
    let mut decoded = |text: &str| {
        visit(text);
        let forms = [percent_decoded(text), html_escape::decode_html_entities(text), normalise(text)];
        forms.iter().filter(|form| *form != text).for_each(|form| visit(form));
    };
    decoded(text);
    if text.contains('\\') {
        match parse_structure(text) {
            Some(tree) => tree.for_each_text(&mut decoded),
            // A tool may still parse what is too deep or ambiguous for this parser, so visit the unescaped text too.
            None if may_be_structure(text) => decoded(&unescape(text)),
            None => {}
        }
    }
}

/// Whether `text` starts as a list or a mapping does.
pub fn may_be_structure(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}');
    text.trim_start().starts_with(['{', '[']) || starts_like_yaml(text)
}

/// Prose is valid YAML too, as one long scalar. This check avoids parsing it.
fn starts_like_yaml(text: &str) -> bool {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    line.starts_with('-') || line.ends_with(':') || (line.contains(": ") && !line.starts_with('<'))
}

/// A YAML collection whose end is still to come.
enum Open {
    Sequence(Vec<Json>),
    /// Its members, and the key that waits for its value.
    Mapping(Vec<(SmolStr, Json)>, Option<SmolStr>),
}

fn parse_yaml(text: &str) -> Option<Json> {
    let (mut open, mut root) = (Vec::new(), None);
    for event in Parser::new_from_str(text) {
        let node = match event.ok()?.0 {
            Event::Alias(_) => return None,
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == MAX_DEPTH => return None,
            Event::SequenceStart(..) => {
                open.push(Open::Sequence(Vec::new()));
                continue;
            }
            Event::MappingStart(..) => {
                open.push(Open::Mapping(Vec::new(), None));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => match open.pop()? {
                Open::Sequence(items) => Json::Array(items.into()),
                Open::Mapping(fields, _) => Json::Object(fields.into()),
            },
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => Json::Null,
            Event::Scalar(text, ..) => Json::String(SmolStr::new(text)),
            _ => continue,
        };
        match open.last_mut() {
            Some(Open::Sequence(items)) => items.push(node),
            Some(Open::Mapping(fields, waiting)) => match waiting.take() {
                Some(key) => fields.push((key, node)),
                None => *waiting = Some(node.as_str()?.into()),
            },
            _ if root.is_none() => root = Some(node),
            _ => return None,
        }
    }
    root
}
