//! The stdio transport: one message a line.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::message::{Fault, Message, RefusedMessageInfo, batch_ids};
use crate::model::{Json, MAX_MESSAGE_BYTES};

/// How much is kept of each end of a line that is too long, and how much of it is read at a time.
const END: usize = 1024;
const CHUNK: usize = 64 << 10;

/// A message that is not passed on.
#[derive(Debug)]
pub struct Refused {
    pub fault: Fault,
    pub stray: Option<RefusedMessageInfo>,
    /// Whether it shows no sign of being meant as a message, as with a line of a log.
    pub is_noise: bool,
    /// The requests inside it, if it is a batch.
    batch: Vec<Json>,
}

impl Refused {
    /// The answer to whoever sent it.
    pub fn reply(&self) -> String {
        if self.batch.is_empty() {
            return self.fault.reply(self.stray.as_ref().filter(|stray| stray.is_request).map(|stray| &stray.id));
        }
        format!("[{}]", self.batch.iter().map(|id| self.fault.reply(Some(id))).collect::<Vec<_>>().join(","))
    }
}

impl From<Fault> for Refused {
    fn from(fault: Fault) -> Refused {
        Refused { fault, stray: None, is_noise: false, batch: Vec::new() }
    }
}

pub type Incoming = Result<Message, Box<Refused>>;

/// Reads one whole message.
pub fn incoming(bytes: &[u8]) -> Incoming {
    Message::parse(bytes).map_err(|fault| {
        let (stray, holds) = (RefusedMessageInfo::of(bytes), |key: &[u8]| memchr::memmem::find(bytes, key).is_some());
        let is_noise = !(holds(b"\"jsonrpc\"") || (stray.is_some() && holds(b"\"result\"")));
        Box::new(Refused { fault, stray, is_noise, batch: batch_ids(bytes) })
    })
}

/// The messages on a stream.
pub struct Lines<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(stream: R) -> Self {
        Lines(BufReader::with_capacity(CHUNK, stream))
    }

    /// The next line that is not blank; `None` at the end. Dropping the future loses a part of a line.
    pub async fn next(&mut self) -> io::Result<Option<Incoming>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if self.read(&mut line, MAX_MESSAGE_BYTES + 1).await? == 0 {
                return Ok(None);
            }
        }
        if line.len() <= MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            return Ok(Some(incoming(&line)));
        }
        loop {
            let ended = line.ends_with(b"\n") || self.read(&mut line, CHUNK).await? == 0;
            line.drain(END..line.len() - END);
            if ended {
                return Ok(Some(Err(Box::new(Refused {
                    stray: RefusedMessageInfo::of(&line),
                    ..Fault::too_large().into()
                }))));
            }
        }
    }

    async fn read(&mut self, line: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        (&mut self.0).take(limit as u64).read_until(b'\n', line).await
    }
}
