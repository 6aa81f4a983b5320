//! The parts of trusted results that an agent put there itself, and that so vouch for nothing.

use foldhash::HashMap;
use smol_str::SmolStr;

use crate::model::segment::tokens;
use crate::provenance::fold::{squash, squash_into};
use crate::provenance::pieces::Piece;
use crate::provenance::saved::is_short_number;

/// For each source, the squashed text of its planted parts.
#[derive(Debug, Default)]
pub struct Planted(HashMap<usize, Parts>);

#[derive(Debug, Default)]
struct Parts {
    text: String,
    /// Each field, and where its parts start in `text`.
    fields: Vec<(SmolStr, usize)>,
}

impl Planted {
    pub fn add(&mut self, source: usize, field: &SmolStr, part: &str) {
        let parts = self.0.entry(source).or_default();
        if parts.fields.last().is_none_or(|(last, _)| last != field) {
            parts.fields.push((field.clone(), parts.text.len()));
        }
        squash_into(part, &mut parts.text);
        parts.text.push(' ');
    }

    /// Whether `spelling`, which stands in `piece`, is planted.
    ///
    /// A tool may copy a value from one field of a result to another, so any field counts. Only a short number, which
    /// turns up everywhere, must be planted in its own field.
    pub fn holds(&self, piece: &Piece, spelling: &str) -> bool {
        let Some(Parts { text, fields }) = self.0.get(&piece.source) else { return false };
        let within = |text: &str| {
            text.contains(&*squash(spelling)) || tokens(spelling).all(|word| text.contains(&*squash(word)))
        };
        if !is_short_number(spelling) {
            return within(text);
        }
        let ends = fields.iter().skip(1).map(|(_, start)| *start).chain([text.len()]);
        // Match paths by prefix: a later policy may split a field that was one string into several, or the reverse.
        let path = piece.field();
        let is_own = |field: &str| path.starts_with(field) || field.starts_with(&path);
        let mut own = fields.iter().zip(ends).filter(|((field, _), _)| is_own(field));
        own.any(|((_, start), end)| text.get(*start..end).is_none_or(within))
    }
}
