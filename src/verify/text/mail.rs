//! The text of an email.

use mailparse::{MailParseError, parse_mail};

/// A message's headers and every text part, decoded. Other attachments are left out.
pub fn mail_text(message: &[u8]) -> Result<String, MailParseError> {
    let mail = parse_mail(message)?;
    let mut text: String =
        mail.headers.iter().map(|header| format!("{}: {}\n", header.get_key(), header.get_value())).collect();
    for part in mail.parts().filter(|part| part.ctype.mimetype.starts_with("text/")) {
        text.push('\n');
        text.push_str(&part.get_body()?);
    }
    Ok(text)
}
