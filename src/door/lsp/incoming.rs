//! The editor's messages, read ahead by one so that the server can tell when typing pauses.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use lsp_server::Message;

use crate::lang::limits::MAX_BYTES;

/// Room for the largest policy with every byte escaped.
const MAX_MESSAGE: usize = 8 * MAX_BYTES;
const MAX_HEADER: u64 = 8 << 10;

/// The messages on standard input, up to its end or the first that cannot be read.
pub fn messages() -> io::Result<Receiver<io::Result<Message>>> {
    let (sender, receiver) = sync_channel(0);
    std::thread::Builder::new().name("lsp-input".to_owned()).spawn(move || {
        let mut input = io::stdin().lock();
        std::iter::from_fn(|| next(&mut input).transpose()).try_for_each(|message| sender.send(message).ok())
    })?;
    Ok(receiver)
}

/// Checks `Content-Length` first, because the library allocates as many bytes as the header announces.
fn next(input: &mut impl BufRead) -> io::Result<Option<Message>> {
    let mut header = String::new();
    let mut limited = input.take(MAX_HEADER);
    while !header.ends_with("\r\n\r\n") && limited.read_line(&mut header)? > 0 && header.ends_with("\r\n") {}
    let fields = header.lines().filter_map(|line| line.split_once(':'));
    let mut lengths = fields.filter(|(name, _)| name.eq_ignore_ascii_case("Content-Length"));
    let too_long = lengths.any(|(_, length)| length.trim().parse().is_ok_and(|length: usize| length > MAX_MESSAGE));
    if too_long || limited.limit() == 0 {
        let (body, header) = (MAX_MESSAGE >> 20, MAX_HEADER >> 10);
        return Err(io::Error::other(format!("a message may have at most {body} MiB, and its header {header} KiB")));
    }
    Message::read(&mut header.as_bytes().chain(input))
}
