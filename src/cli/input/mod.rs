//! Reads files of JSON values one by one, so that a bad one does not lose the others.

mod gather;
mod spread;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};

use self::gather::{Gathered, Head};
use self::spread::{Spread, is_remark, is_spread};
use super::Exit;
use crate::model::{MAX_MESSAGE_BYTES, visible};

/// Files smaller than this are done before a progress bar could be read.
const LONG_FILE: u64 = 1 << 20;

/// The values in a file, or on standard input.
pub struct Lines {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    limit: usize,
    layout: Layout,
    unit: Unit,
    line: Vec<u8>,
    lines_read: usize,
    /// The number of the line on which the value last read begins, from 1.
    pub number: usize,
    /// Drawn on standard error, if that is a terminal and [`Lines::show_progress`] was called.
    pub progress: ProgressBar,
    /// `BadInput` once a line has been complained of.
    pub exit: Exit,
}

/// How values are laid out. The first line with a value fixes this, so that a later bad line is never split into two
/// values or joined to its neighbour.
enum Layout {
    Unknown,
    OneEachLine,
    Spread(Spread),
}

/// What one value of the file is.
enum Unit {
    Whole,
    /// A transcript or a message: the first value decides.
    Undecided,
    /// A message. Holds the messages read so far of the transcript being gathered.
    Message(Option<Gathered>),
}

impl Lines {
    /// `None` and `-` are standard input. A value has at most `limit` bytes.
    pub fn open(path: Option<&Path>, limit: usize) -> anyhow::Result<Lines> {
        let progress = ProgressBar::hidden();
        let (name, source): (_, Box<dyn Read>) = match path.filter(|path| *path != "-") {
            None => ("<stdin>".to_owned(), Box::new(io::stdin())),
            Some(path) => {
                let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                progress.set_length(file.metadata()?.len());
                (path.display().to_string(), Box::new(progress.wrap_read(file)))
            }
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let (reader, layout) = (buffered(text), Layout::Unknown);
        Ok(Lines {
            name,
            reader,
            limit,
            layout,
            unit: Unit::Whole,
            line: Vec::new(),
            lines_read: 0,
            number: 0,
            progress,
            exit: Exit::Done,
        })
    }

    /// Like [`Lines::open`], for input that is often written by hand, where a value may span lines.
    pub fn spread(path: Option<&Path>, limit: usize) -> anyhow::Result<Lines> {
        Ok(Lines { layout: Layout::Spread(Spread::at(1)), ..Lines::open(path, limit)? })
    }

    /// Reads transcripts. If the input has a message for each value, the messages of one transcript come as one array.
    pub fn of_transcripts(self) -> Lines {
        Lines { unit: Unit::Undecided, ..self }
    }

    /// Shows a progress bar if the file is long.
    pub fn show_progress(&self) -> anyhow::Result<()> {
        if self.progress.length().is_some_and(|length| length > LONG_FILE) {
            self.progress.set_style(ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?);
            self.progress.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
        Ok(())
    }

    /// The next value, or why it cannot be read.
    pub fn next(&mut self) -> anyhow::Result<Option<Result<&[u8], String>>> {
        if self.gather().with_context(|| format!("cannot read {}", self.name))? {
            let too_long = || format!("a value has at most {} bytes", self.limit);
            return Ok(Some((self.line.len() <= self.limit).then(|| self.line.trim_ascii_end()).ok_or_else(too_long)));
        }
        self.progress.finish_and_clear();
        let Layout::Spread(spread) = &mut self.layout else { return Ok(None) };
        Ok(spread.unclosed().map(|line| {
            self.number = line;
            Err("this array is never closed, so the input may have been cut short".into())
        }))
    }

    /// [`Lines::advance`], joining messages into a transcript.
    fn gather(&mut self) -> io::Result<bool> {
        loop {
            let more = self.advance()?;
            if more && matches!(self.unit, Unit::Undecided) {
                self.unit = if Head::of(&self.line).is_message() { Unit::Message(None) } else { Unit::Whole };
            }
            let Unit::Message(open) = &mut self.unit else { return Ok(more) };
            let array = if let Layout::Spread(spread) = &self.layout { spread.array() } else { None };
            let head = Head::of(&self.line);
            let ended = open.take_if(|open| !more || !open.takes(&head, array));
            if more {
                let open = open.get_or_insert_with(|| Gathered::new(self.number, array));
                open.push(head, &self.line, self.number, self.limit);
            }
            if let Some(ended) = ended {
                (self.number, self.line) = ended.finish();
                return Ok(true);
            }
            if !more {
                return Ok(false);
            }
        }
    }

    /// Reads the next value, or one byte more of it than the limit. Says whether there is one.
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            if let Layout::Spread(spread) = &mut self.layout {
                let first = spread.next(&mut self.reader, &mut self.line, self.limit + 1)?;
                return Ok(first.map(|first| self.number = first).is_some());
            }
            self.line.clear();
            self.lines_read += 1;
            self.number = self.lines_read;
            if self.reader.by_ref().take(self.limit as u64 + 1).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(false);
            }
            let text = self.line.trim_ascii();
            if matches!(self.layout, Layout::Unknown) && is_spread(text) {
                let rest = std::mem::replace(&mut self.reader, buffered(io::empty()));
                self.reader = buffered(Cursor::new(std::mem::take(&mut self.line)).chain(rest));
                self.layout = Layout::Spread(Spread::at(self.number));
                continue;
            }
            let holds_value = !text.is_empty() && !is_remark(text);
            if self.line.pop_if(|last| *last == b'\n').is_none() && self.line.len() > self.limit {
                self.reader.skip_until(b'\n')?;
            } else if !holds_value {
                continue;
            }
            self.layout = Layout::OneEachLine;
            return Ok(true);
        }
    }

    /// Whether reading on may have to wait, so that what has been written should go out first.
    pub fn is_drained(&self) -> bool {
        self.reader.buffer().is_empty()
    }

    /// Reports a fault in the value last read.
    pub fn complain(&mut self, why: impl Display) {
        self.progress.suspend(|| anstream::eprintln!("{}", visible(&self.locate(why))));
        self.exit = Exit::BadInput;
    }

    /// A fault in the value last read, with its place in the file.
    pub fn locate(&self, why: impl Display) -> String {
        let why = format!("{why:#}");
        // The parser saw this value alone, and counts lines from its start.
        let place = why.rsplit_once(" at line ").and_then(|(cause, place)| {
            let (line, column) = place.split_once(' ')?;
            Some((line.parse::<usize>().ok()?.saturating_sub(1), format!("{cause} at {column}")))
        });
        let (below, why) = place.unwrap_or((0, why));
        let holds = |word: &[u8]| memchr::memmem::find(&self.line, word).is_some();
        let hint = match self.layout {
            Layout::OneEachLine if why.starts_with("EOF") => "; this input is read as one JSON value a line",
            _ if why.starts_with("expected value") && (holds(b"NaN") || holds(b"Infinity")) => {
                "; JSON has no NaN or Infinity"
            }
            _ => "",
        };
        format!("{}:{}: {}{hint}", self.name, self.number + below, why.chars().take(400).collect::<String>())
    }
}

fn buffered(source: impl Read + 'static) -> BufReader<Box<dyn Read>> {
    BufReader::with_capacity(1 << 16, Box::new(source))
}

/// The one JSON value in a file, or on standard input, of at most `limit` bytes.
pub fn one<T, E: Display>(
    path: Option<&Path>,
    limit: usize,
    parse: impl FnOnce(&[u8]) -> Result<T, E>,
) -> anyhow::Result<T> {
    only(Lines::spread(path, limit)?, parse)
}

/// The one value in `lines`.
pub fn only<T, E: Display>(mut lines: Lines, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> anyhow::Result<T> {
    let value = lines.next()?.map(|text| text.and_then(|text| parse(text).map_err(|error| error.to_string())));
    let value = value.with_context(|| format!("{} holds no JSON", lines.name))?;
    let value = value.map_err(|why| anyhow!(lines.locate(why)))?;
    ensure!(lines.next()?.is_none(), lines.locate("this command reads one JSON value, and more follows it"));
    Ok(value)
}

/// The whole of a file, or of standard input.
pub fn whole(path: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let Lines { name, reader, .. } = Lines::open(path, 0)?;
    let mut bytes = Vec::new();
    reader.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= MAX_MESSAGE_BYTES, "{name} has more than {MAX_MESSAGE_BYTES} bytes");
    Ok(bytes)
}

/// The bearer token in a file.
pub fn token(path: &Path) -> anyhow::Result<String> {
    let token = String::from_utf8_lossy(&whole(Some(path))?).trim().to_owned();
    ensure!(!token.is_empty(), "{} is empty", path.display());
    ensure!(
        token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "{} must hold the token alone, on one line of ASCII",
        path.display()
    );
    Ok(token)
}
