//! Reads the rows of a CSV or JSON file beside a policy.

use smol_str::SmolStr;

use super::Diagnostic;
use super::program::{SourceFile, Span};
use super::references::Links;
use super::report::{Report, one_of, quote};
use super::syntax::ast::Name;
use crate::model::text::is_digits;
use crate::model::{Json, from_json};
use crate::value::{Field, Type};

/// What spreadsheets put between cells.
const DELIMITERS: [u8; 3] = *b",;\t";

/// The files of the policy that is being checked.
pub(super) struct Files<'a> {
    pub files: &'a [SourceFile],
    pub links: &'a Links,
}

/// One row: an object with the columns that were asked for.
pub(super) struct Row {
    pub cells: Json,
    pub span: Span,
}

impl Files<'_> {
    /// The rows of the file at `path`. In a JSON list of plain values, each is the cell of the only column.
    pub fn rows(&self, path: &Name, columns: &[Field], report: &mut Report) -> Option<Vec<Row>> {
        let found = self.links.targets(path.span.file, &path.text, false).first();
        let Some((index, file)) = found.and_then(|index| Some((*index, self.files.get(*index)?))) else {
            let error =
                Diagnostic::error("unknown_file", path.span, format!("there is no data file {}", quote(&path.text)));
            return report.fail(error.hint("name a .csv, .tsv or .json file, starting from this file's folder"));
        };
        let is_json = file.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        let read = if is_json { json_rows } else { csv_rows };
        read(index, &file.text, columns).map_err(|error| report.add(error)).ok()
    }
}

fn json_rows(file: usize, text: &str, columns: &[Field]) -> Result<Vec<Row>, Diagnostic> {
    let invalid = |message: String| Diagnostic::error("invalid_data", Span { file, start: 0, end: 0 }, message);
    let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(text).map_err(|error| {
        invalid(format!("this is not a JSON list: {error}")).hint("write `[...]`, with one item a row")
    })?;
    let row = |item: &serde_json::value::RawValue| {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        let span = Span { file, start, end: start + item.get().len() };
        let cells = match (from_json(item.get().as_bytes()), columns) {
            (Ok(object @ Json::Object(_)), _) => object,
            (Ok(value), [only]) => Json::Object([(only.name.clone(), value)].into()),
            (Ok(_), _) => return Err(Diagnostic::error("invalid_data", span, "this row is not an object")),
            (Err(error), _) => return Err(Diagnostic::error("invalid_data", span, error.to_string())),
        };
        Ok(Row { cells, span })
    };
    items.into_iter().map(row).collect()
}

fn csv_rows(file: usize, text: &str, columns: &[Field]) -> Result<Vec<Row>, Diagnostic> {
    // Excel may say what the delimiter is, on a line of its own.
    let stated = text.strip_prefix("sep=").and_then(|rest| rest.bytes().next()).filter(|one| DELIMITERS.contains(one));
    let offset = stated.and_then(|_| text.find('\n')).map_or(0, |end| end + 1);
    let records = |delimiter| {
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(delimiter).has_headers(false).flexible(true);
        // Reading from a string, with rows of any length, cannot fail.
        let records = format.from_reader(text.get(offset..).unwrap_or_default().as_bytes()).into_records().flatten();
        records.filter(|record| record.iter().any(|cell| !cell.trim().is_empty()))
    };
    let span = |record: &csv::StringRecord| {
        let at = offset + record.position().map_or(0, |position| position.byte() as usize);
        let rest = text.get(at..).unwrap_or_default().trim_start_matches('\n');
        let start = text.len() - rest.len();
        Span { file, start, end: start + rest.find('\n').unwrap_or(rest.len()) }
    };
    let width = |delimiter: &u8| records(*delimiter).next().map_or(0, |header| header.len());
    let delimiter = stated.or_else(|| DELIMITERS.into_iter().rev().max_by_key(width)).unwrap_or(b',');
    let mut records = records(delimiter);
    let invalid =
        |record: &csv::StringRecord, message: String| Diagnostic::error("invalid_data", span(record), message);
    // The CSV reader treats an unclosed quote as one cell that swallows all later rows, so detect that and fail.
    let trimmed = |mut record: csv::StringRecord| {
        let written = text.get(span(&record).start..).unwrap_or_default();
        let is_closed = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if record.iter().any(|cell| cell.contains('\n') && !is_closed(cell)) {
            let error = invalid(&record, "a quote in this row is not closed".to_owned());
            return Err(error.hint("put the cell in double quotes, and write a quote inside it twice"));
        }
        record.trim();
        Ok(record)
    };
    let header = trimmed(records.next().unwrap_or_default())?;

    let mut positions = Vec::new();
    for column in columns {
        let named = header.iter().enumerate().filter(|(_, title)| heading(title) == heading(&column.name));
        match named.map(|(position, _)| position).collect::<Vec<_>>().as_slice() {
            [position] => positions.push((column, *position)),
            [] if column.optional => {}
            [] => {
                let error = invalid(&header, format!("the first row names no column {}", quote(&column.name)));
                return Err(error.hint(format!("it has {}", one_of(header.iter().map(quote)))));
            }
            _ => {
                return Err(
                    invalid(&header, format!("two columns are called {}", quote(&column.name))).hint("rename one")
                );
            }
        }
    }
    let row = |record: csv::StringRecord| {
        if record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let error = invalid(&record, "this row has more cells than the first".to_owned());
            return Err(error.hint("put a cell in double quotes if it holds the delimiter"));
        }
        let mut cells = Vec::new();
        for (column, position) in &positions {
            let Some(cell) = record.get(*position).filter(|cell| !cell.is_empty()) else { continue };
            let cell = cell_of(cell, &column.ty, delimiter)
                .map_err(|(why, hint)| invalid(&record, format!("{}: {why}", quote(&column.name))).hint(hint))?;
            cells.push((column.name.clone(), Json::String(cell)));
        }
        Ok(Row { cells: Json::Object(cells.into()), span: span(&record) })
    };
    records.map(|record| row(trimmed(record)?)).collect()
}

/// Whether a spreadsheet has rounded a long number to the likes of `1.23457E+15`.
fn is_rounded(cell: &str) -> bool {
    cell.split_once("E+").is_some_and(|(number, exponent)| {
        is_digits(exponent)
            && number.split_once(['.', ',']).is_some_and(|(one, rest)| one.len() == 1 && is_digits(rest))
    })
}

/// Normalises a column title, so that `Vendor ID` matches the field `vendor_id`.
fn heading(title: &str) -> String {
    title.split([' ', '_', '-']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// Rejects cells that a spreadsheet has mangled. Unless the delimiter is `,`, reads `12,5` as the number 12.5.
fn cell_of(cell: &str, ty: &Type, delimiter: u8) -> Result<SmolStr, (&'static str, &'static str)> {
    if cell.contains('\n') && cell.lines().skip(1).any(|line| line.as_bytes().contains(&delimiter)) {
        return Err(("this cell runs on over what looks like other rows", "is a closing quote missing?"));
    }
    if is_rounded(cell) {
        return Err(("a spreadsheet has rounded this number", "format the column as text, and enter it again"));
    }
    if !ty.is_number() || delimiter == b',' {
        return Ok(cell.into());
    }
    match cell.trim_start_matches('-').split_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() == 3 && whole.len() <= 3 && whole != "0" => Err((
            "this number's separator may stand before thousands or a fraction",
            "save it without thousands separators",
        )),
        _ => Ok(cell.replace(',', ".").into()),
    }
}
