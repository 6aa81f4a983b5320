//! Recognises the cells of CSV, TSV and Markdown tables.

use std::ops::Range;

use crate::model::segment::slice;

/// A line over `MAX_ROW_BYTES` is no row.
/// The header is looked for within `MAX_ROWS_UP` lines above, and on the first line.
const MAX_ROW_BYTES: usize = 4096;
const MAX_ROWS_UP: usize = 32;

/// Whether `span` is all that a cell holds.
pub fn is_cell(text: &str, span: &Range<usize>) -> bool {
    let (before, after) = (slice(text, 0..span.start), slice(text, span.end..text.len()));
    [',', ';', '\t', '|'].into_iter().any(|delimiter| {
        // Only Markdown pads its cells. A comma with a space after it is prose.
        let padding = |c| c == ' ' && delimiter == '|';
        let starts = before.trim_end_matches(padding).chars().next_back().is_none_or(|c| c == delimiter || c == '\n');
        let ends =
            after.trim_start_matches(padding).chars().next().is_none_or(|c| c == delimiter || "\r\n".contains(c));
        starts && ends && !slice(text, span.clone()).contains(delimiter) && is_in_row(text, span.start, delimiter)
    })
}

/// Whether `at` is in a row of a table with this `delimiter`, outside quotes.
///
/// A row has as many delimiters as another line near it. Two amounts such as `1,250` on lines of their own have that
/// too, so a comma between two digits needs a line where no comma can be part of a number.
pub fn is_in_row(text: &str, at: usize, delimiter: char) -> bool {
    let Some(line) = line_at(text, at) else { return false };
    let row = slice(text, line.clone());
    let columns = delimiters(row, delimiter);
    if columns == 0 || slice(text, line.start..at).matches('"').count() % 2 == 1 {
        return false;
    }
    if delimiter == '|' && row.trim().starts_with('|') && row.trim().ends_with('|') {
        return true;
    }
    let previous = |line: &Range<usize>| line_at(text, line.start.checked_sub(1)?);
    let is_alike =
        |other: &Range<usize>| *other != line && delimiters(slice(text, other.clone()), delimiter) == columns;
    let above = std::iter::successors(previous(&line), previous).take(MAX_ROWS_UP).take_while(is_alike);
    let others = above.chain([line_at(text, line.end + 1), line_at(text, 0)].into_iter().flatten().filter(is_alike));
    let mut others = others.map(|other| slice(text, other));
    others.any(|other| delimiter != ',' || !(other.contains(", ") || has_comma_between_digits(other)))
        || (delimiter == ',' && !has_comma_between_digits(row) && previous(&line).is_some_and(|other| is_alike(&other)))
}

fn line_at(text: &str, at: usize) -> Option<Range<usize>> {
    let (before, after) = text.as_bytes().split_at_checked(at)?;
    let (from, to) = (at.saturating_sub(MAX_ROW_BYTES), after.len().min(MAX_ROW_BYTES));
    let start =
        memchr::memrchr(b'\n', before.get(from..)?).map(|found| from + found + 1).or((from == 0).then_some(0))?;
    let end = memchr::memchr(b'\n', after.get(..to)?).or((to == after.len()).then_some(to))?;
    Some(start..at + end)
}

/// How many delimiters stand outside quotes.
fn delimiters(line: &str, delimiter: char) -> usize {
    line.split('"').step_by(2).map(|unquoted| unquoted.matches(delimiter).count()).sum()
}

fn has_comma_between_digits(line: &str) -> bool {
    line.as_bytes().array_windows().any(|[a, comma, b]| *comma == b',' && a.is_ascii_digit() && b.is_ascii_digit())
}
