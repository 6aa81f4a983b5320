//! The text of an email.

use mailparse::{MailParseError, parse_headers, parse_mail};

/// How many messages may be attached one inside the other.
const DEEPEST: usize = 16;

/// A message's headers and every text part, decoded, with those of the messages attached. Other attachments are left out.
pub fn mail_text(message: &[u8]) -> Result<String, MailParseError> {
    let mut text = String::new();
    append(message, DEEPEST, &mut text)?;
    Ok(text)
}

fn append(message: &[u8], room: usize, text: &mut String) -> Result<(), MailParseError> {
    let mail = parse_mail(message)?;
    text.extend(mail.headers.iter().map(|header| format!("{}: {}\n", header.get_key(), header.get_value())));
    for part in mail.parts() {
        match part.ctype.mimetype.split_once('/').unwrap_or_default() {
            ("message", "rfc822" | "global") => {
                let room = room.checked_sub(1).ok_or(MailParseError::Generic("attached messages nest too deeply"))?;
                text.push('\n');
                append(&part.get_body_raw()?, room, text)?;
            }
            ("text", _) => text.extend(["\n", &part.get_body()?]),
            // A multipart whose boundary never appears. The parser finds no body, but an agent would read one, so add
            // it raw.
            ("multipart", _) if part.subparts.is_empty() => {
                let body = part.raw_bytes.get(parse_headers(part.raw_bytes)?.1..).unwrap_or_default();
                text.extend(["\n", &String::from_utf8_lossy(body)]);
            }
            _ => {}
        }
    }
    Ok(())
}
