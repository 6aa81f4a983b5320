//! Patterns over phone numbers, such as `+49 30 *`. They are never unknown, and the quantity changes nothing.

use smol_str::SmolStr;

use super::glob::Glob;
use super::{Faults, Index, parse_all};
use crate::value::Phone;
use crate::value::phone::without_separators;

pub(super) fn compile(items: &[SmolStr]) -> Result<Index<Glob>, Faults> {
    let parse = |source: &str| {
        if !source.contains('*') {
            return Ok(Glob::new(Phone::parse(source)?.as_str()));
        }
        let item = without_separators(&source.replacen("(0)", "", 1));
        let rest = item.strip_prefix(['+', '*']).filter(|rest| rest.chars().all(|c| c == '*' || c.is_ascii_digit()));
        rest.map(|_| Glob::new(&item)).ok_or_else(|| "write `+`, the country code, digits and `*`".to_owned())
    };
    Ok(Index::new(parse_all(items, parse)?, |glob| glob.literal().cloned()))
}
