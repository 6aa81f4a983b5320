//! Finds where each JSON value begins and ends in input that does not keep to one a line. The parser reads the values.

use std::io::{self, BufRead};

/// Whether a line that begins so holds no value: it is a comment, or a Markdown fence.
pub fn is_remark(line: &[u8]) -> bool {
    ["#", "//", "```"].iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether input whose first line is `line` does not keep to one value a line.
pub fn is_spread(line: &[u8]) -> bool {
    let array = line.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'{', ..]));
    array || line == b"{" || line.contains(&b'\r')
}

/// The scanner's position in input whose values are pretty-printed, in an array, or separated by any kind of line end.
pub struct Spread {
    /// The number of the line, from 1.
    line: usize,
    after_return: bool,
    /// The line on which the array around the values began, while it is open.
    array: Option<usize>,
}

impl Spread {
    pub fn at(line: usize) -> Spread {
        Spread { line, after_return: false, array: None }
    }

    /// Puts up to `limit` bytes of the next object, or else of the rest of its line, in `value`. Gives its first line.
    pub fn next(&mut self, input: &mut impl BufRead, value: &mut Vec<u8>, limit: usize) -> io::Result<Option<usize>> {
        let (mut first, mut nesting) = (None, Nesting::default());
        value.clear();
        while let Some(&byte) = input.fill_buf()?.first() {
            // A `{` that starts a line where JSON allows no object begins a new value: the previous one was cut short.
            if byte == b'{' && !b":[,".contains(&nesting.last) && value.ends_with(b"\n") {
                break;
            }
            input.consume(1);
            let Some(byte) = self.count(byte) else { continue };
            match (first, byte) {
                (Some(_), b'\n') if nesting.depth == 0 && is_remark(value) => {
                    first = None;
                    value.clear();
                    continue;
                }
                // A JSON string cannot hold a line end, so stop there: a stray quote must not swallow the later values.
                (Some(_), b'\n') if nesting.depth == 0 || nesting.quoted => break,
                (Some(_), _) => {}
                (None, b' ' | b'\t' | b'\n' | b',') => continue,
                (None, b'[' | b']') if self.array.is_some() == (byte == b']') => {
                    self.array = (byte == b'[').then_some(self.line);
                    continue;
                }
                (None, _) => first = Some(self.line),
            }
            if value.len() < limit {
                value.push(byte);
            }
            if value.starts_with(b"{") && nesting.closes(byte) {
                break;
            }
        }
        Ok(first.filter(|_| !is_remark(value)))
    }

    /// The line on which the array around the latest value began.
    pub fn array(&self) -> Option<usize> {
        self.array
    }

    /// At the end of the input: the line of an array that was never closed, once.
    pub fn unclosed(&mut self) -> Option<usize> {
        self.array.take()
    }

    /// `byte`, with each kind of line end as one line feed.
    fn count(&mut self, byte: u8) -> Option<u8> {
        match (std::mem::replace(&mut self.after_return, byte == b'\r'), byte) {
            (true, b'\n') => None,
            (_, b'\n' | b'\r') => {
                self.line += 1;
                Some(b'\n')
            }
            _ => Some(byte),
        }
    }
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    quoted: bool,
    escaped: bool,
    /// The last byte that is not spacing.
    last: u8,
}

impl Nesting {
    /// Takes in an object's next byte, and says whether it is the last.
    fn closes(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.quoted,
            b'"' => self.quoted ^= true,
            b'{' if !self.quoted => self.depth += 1,
            b'}' if !self.quoted => self.depth -= 1,
            _ => {}
        }
        self.last = if byte.is_ascii_whitespace() { self.last } else { byte };
        self.depth == 0
    }
}
