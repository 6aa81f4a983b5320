//! Reads files of one JSON value a line, so that one bad line does not lose the others.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};

use super::Exit;
use crate::model::{MAX_MESSAGE_BYTES, visible};

/// Files smaller than this are done before a progress bar could be read.
const LONG_FILE: u64 = 1 << 20;

/// The lines of a file, or of standard input.
pub struct Lines {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    limit: usize,
    line: Vec<u8>,
    /// The number of the line last read, from 1.
    pub number: usize,
    /// Drawn on standard error, if that is a terminal and [`Lines::show_progress`] was called.
    pub progress: ProgressBar,
    /// `BadInput` once a line has been complained of.
    pub exit: Exit,
}

impl Lines {
    /// `None` and `-` are standard input. A line has at most `limit` bytes.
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
        let reader = BufReader::with_capacity(1 << 16, Box::new(text) as Box<dyn Read>);
        Ok(Lines { name, reader, limit, line: Vec::new(), number: 0, progress, exit: Exit::Done })
    }

    /// Shows a progress bar if the file is long.
    pub fn show_progress(&self) -> anyhow::Result<()> {
        if self.progress.length().is_some_and(|length| length > LONG_FILE) {
            self.progress.set_style(ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?);
            self.progress.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
        Ok(())
    }

    /// The next line that is not blank, or why it cannot be read.
    pub fn next(&mut self) -> anyhow::Result<Option<Result<&[u8], String>>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.reader.by_ref().take(self.limit as u64 + 1).read_until(b'\n', &mut self.line);
            if read.with_context(|| format!("cannot read {}", self.name))? == 0 {
                self.progress.finish_and_clear();
                return Ok(None);
            }
            if self.line.len() > self.limit && !self.line.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                return Ok(Some(Err(format!("a line has at most {} bytes", self.limit))));
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(Some(Ok(self.line.trim_ascii_end())));
            }
        }
    }

    /// Whether reading on may have to wait, so that what has been written should go out first.
    pub fn is_drained(&self) -> bool {
        self.reader.buffer().is_empty()
    }

    /// Reports a fault in the line last read.
    pub fn complain(&mut self, why: impl Display) {
        // The parser saw this line alone, so its own line number is always 1.
        let why = why.to_string().replace(" at line 1 column ", " at column ");
        let why = why.chars().take(400).collect::<String>();
        self.progress.suspend(|| anstream::eprintln!("{}:{}: {}", visible(&self.name), self.number, visible(&why)));
        self.exit = Exit::BadInput;
    }
}

/// The whole of a file, or of standard input, that holds one message.
pub fn whole(path: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let Lines { name, reader, .. } = Lines::open(path, 0)?;
    let mut bytes = Vec::new();
    reader.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    anyhow::ensure!(bytes.len() <= MAX_MESSAGE_BYTES, "{name} has more than {MAX_MESSAGE_BYTES} bytes");
    Ok(bytes)
}
