//! The parts of a text that a later call could take for a value.

use super::marks::{grouped_codes, is_date};
use super::words::lexemes;
use crate::value::{Accessor, Type, Value};

/// Everything in `text` that a later call could take for a value. `visit` says whether to look inside a part.
pub fn parts(text: &str, visit: &mut dyn FnMut(&str) -> bool) {
    if !text.chars().any(char::is_alphanumeric) || !visit(text) {
        return;
    }
    grouped_codes(text, &mut |code| {
        visit(code);
    });
    for lexeme in lexemes(text) {
        let plain = || lexeme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if (lexeme.len() < text.len() && !visit(lexeme)) || plain() || is_date(lexeme) {
            continue;
        }
        for part in lexeme.split([':', '=', '/', '?', '&', '#']).filter(|part| part.len() > 1) {
            if (part.len() == lexeme.len() || visit(part))
                && part.contains('.')
                && !part.contains('@')
                && let Ok(host) = Type::Host.parse(part)
                && let Value::Site(site) = host.part(Accessor::Site)
                && site.as_str() != part
            {
                visit(site.as_str());
            }
        }
    }
}
