//! Telephone numbers in their international form (E.164).

use std::fmt;

use smol_str::SmolStr;

use super::Cause;

/// The country codes of two digits. Those that start with 1 or 7 have one, and all others three.
const TWO_DIGITS: [std::ops::RangeInclusive<u8>; 13] = [
    20..=20,
    27..=27,
    30..=34,
    36..=36,
    39..=41,
    43..=49,
    51..=58,
    60..=66,
    81..=82,
    84..=84,
    86..=86,
    90..=95,
    98..=98,
];
/// The countries whose numbers keep a leading zero when they are dialled from abroad.
const KEEP_ZERO: [&str; 7] = ["39", "225", "229", "241", "242", "378", "379"];

/// A `+` and 7 to 15 digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Phone(SmolStr);

impl Phone {
    /// The number, as in `+4930123456`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A national number is refused, since where it leads depends on who dials it.
    pub(super) fn parse(text: &str) -> Result<Phone, Cause> {
        let text = text.trim();
        let text = text.strip_prefix("tel:").unwrap_or(text);
        // Only directly after the country code does `(0)` mean a digit that is not dialled from abroad.
        let is_trunk_prefix = |(head, _): &(&str, &str)| {
            let head = without_separators(head);
            head.strip_prefix('+').is_some_and(|code| code.len() == code_length(code) && !KEEP_ZERO.contains(&code))
        };
        let number = match text.split_once("(0)").filter(is_trunk_prefix) {
            Some((head, rest)) => without_separators(&[head, rest].concat()),
            None => without_separators(text),
        };
        let digits = number.strip_prefix('+').ok_or("expected a phone number with `+` and its country code")?;
        if !(7..=15).contains(&digits.len())
            || digits.starts_with('0')
            || digits.contains(|c: char| !c.is_ascii_digit())
        {
            return Err("a phone number has a country code and 7 to 15 digits in all, with no extension");
        }
        // Many providers drop such a zero, so `+44 09…` would reach what a pattern forbids as `+449*`.
        match digits.split_at_checked(code_length(digits)) {
            Some((country, rest)) if rest.starts_with('0') && !KEEP_ZERO.contains(&country) => {
                Err("leave out the 0 after the country code")
            }
            _ => Ok(Phone(number.into())),
        }
    }
}

/// How many of `digits` are the country code.
fn code_length(digits: &str) -> usize {
    match digits.get(..2).and_then(|two| two.parse().ok()) {
        _ if digits.starts_with(['1', '7']) => 1,
        Some(two) if TWO_DIGITS.iter().any(|codes| codes.contains(&two)) => 2,
        _ => 3,
    }
}

/// `text` without what people put between digits.
pub(super) fn without_separators(text: &str) -> String {
    text.replace([' ', '\u{a0}', '\u{202f}', '-', '\u{2010}', '\u{2011}', '\u{2013}', '.', '/', '(', ')'], "")
}

impl fmt::Display for Phone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
