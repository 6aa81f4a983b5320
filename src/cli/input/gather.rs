//! Joins the values of a file that holds one message a value, such as a Claude Code session, into whole transcripts.

use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

/// The fields of a JSON value that tell whether it is a message, and which transcript it belongs to.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Head {
    #[serde(rename = "type")]
    kind: Option<IgnoredAny>,
    role: Option<IgnoredAny>,
    messages: Option<IgnoredAny>,
    contents: Option<IgnoredAny>,
    input: Option<IgnoredAny>,
    session_id: Option<SmolStr>,
    parent_uuid: Option<IgnoredAny>,
}

impl Head {
    /// A value that cannot be read is left for the transcript's reader to report.
    pub fn of(value: &[u8]) -> Head {
        serde_json::from_slice(value).unwrap_or_default()
    }

    pub fn is_message(&self) -> bool {
        (self.kind.is_some() || self.role.is_some()) && self.messages.or(self.contents).or(self.input).is_none()
    }
}

/// The messages of one transcript, as the text of an array.
pub struct Gathered {
    text: Vec<u8>,
    /// The lines on which the first message and the latest begin.
    lines: (usize, usize),
    /// The line of the array that the messages stand in.
    array: Option<usize>,
    session: Option<SmolStr>,
}

impl Gathered {
    pub fn new(line: usize, array: Option<usize>) -> Gathered {
        Gathered { text: Vec::new(), lines: (line, line), array, session: None }
    }

    /// Whether a message belongs to this transcript. A new session id still does if it has a parent: the session was
    /// resumed.
    pub fn takes(&self, head: &Head, array: Option<usize>) -> bool {
        let other_session = self.session.is_some() && head.session_id.is_some() && head.session_id != self.session;
        array == self.array && (!other_session || head.parent_uuid.is_some())
    }

    /// Adds a message, unless the text is already over `limit`. Pads with newlines, so that errors give the right line.
    pub fn push(&mut self, head: Head, message: &[u8], line: usize, limit: usize) {
        self.session = head.session_id.or(self.session.take());
        if self.text.len() <= limit {
            self.text.push(if self.text.is_empty() { b'[' } else { b',' });
            self.text.extend(std::iter::repeat_n(b'\n', line.saturating_sub(self.lines.1)));
            self.text.extend(message.trim_ascii_end());
            self.lines.1 = line + memchr::memchr_iter(b'\n', message.trim_ascii_end()).count();
        }
    }

    /// The first message's line number, and the text of the JSON array.
    pub fn finish(mut self) -> (usize, Vec<u8>) {
        self.text.push(b']');
        (self.lines.0, self.text)
    }
}
