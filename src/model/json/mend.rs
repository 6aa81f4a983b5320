//! Repairs JSON text that holds broken characters.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// `bytes` with U+FFFD for each byte that is not UTF-8, and for each escape that is half of a surrogate pair.
///
/// Text that an agent reads is often cut inside an emoji, or holds a file name in another encoding. Two different
/// inputs can give the same output, so this is not for arguments that a permit will cover.
pub fn mend_json(bytes: &[u8]) -> Cow<'_, str> {
    // An escaped backslash and a whole pair are matched too, so that neither is taken for the start of a lone half.
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})|(\\u(?i-u:d[89a-f][0-9a-f]{2}))").ok()
    });
    let text = String::from_utf8_lossy(bytes);
    let has_surrogate = text.contains("\\ud") || text.contains("\\uD");
    let Some(escape) = has_surrogate.then(|| ESCAPE.as_ref()).flatten() else { return text };
    let mended = |found: &Captures| if found.get(1).is_some() { "\\ufffd".to_owned() } else { found[0].to_owned() };
    Cow::Owned(escape.replace_all(&text, mended).into_owned())
}
