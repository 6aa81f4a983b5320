//! Picks the real secrets out of a secret file. Variable names and values like `http://localhost:3000` are left out,
//! since they appear in source code too.

use url::Url;

use crate::effects::{is_secret_name, object};
use crate::model::Json;
use crate::shell::{among, is_name_char};

/// Passwords of local set-ups, which are ordinary words everywhere else.
const PLACEHOLDERS: &str = "postgres mysql redis password secret root admin user guest test dev development example changeme \
    localhost true false null none";

/// The words that are too particular to stand in two places by chance.
pub fn keys(text: &str) -> impl Iterator<Item = &str> {
    let is_key = |word: &&str| word.len() >= if word.contains(|c: char| c.is_ascii_digit()) { 10 } else { 24 };
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_key)
}

/// `text` without the names of its settings, and without the values that are plainly no secret.
pub fn secret_part(text: &str) -> Json {
    let (mut values, mut rest) = (Vec::new(), String::new());
    for line in text.lines() {
        match setting(line) {
            // The gate fingerprints a lone word only in a field named like a credential, so call the field `password`.
            Some((name, value)) => {
                values.extend(secrets_in(name, value).into_iter().map(|value| object([("password", value.into())])))
            }
            None => rest.extend([line, "\n"]),
        }
    }
    values.push(rest.into());
    Json::Array(values.into())
}

/// Whether `line` assigns a key-like value to a secret-sounding name, as in an environment or a `.env` file.
pub fn is_credential(line: &str) -> bool {
    setting(line).is_some_and(|(name, value)| {
        is_secret_name(name) && !value.contains([' ', '(']) && keys(value).next().is_some()
    })
}

/// The name and the value in `NAME=value` or `"name": "value",`, perhaps after a file's name or a line's number.
fn setting(line: &str) -> Option<(&str, &str)> {
    let cut = [line.find('='), line.find(": ")].into_iter().flatten().min()?;
    let (head, value) = (line.get(..cut)?.trim_end().trim_end_matches(['"', '\'']), line.get(cut + 1..)?);
    let (before, name) = head.split_at(head.trim_end_matches(is_name_char).len());
    let value = value.trim().trim_end_matches(',').trim_matches(['"', '\'']);
    // The last line of a Base64 text also ends in `=`.
    let is_padding = value.chars().all(|c| c == '=') && !name.contains('_') && name.contains(char::is_lowercase);
    let is_apart = before.is_empty() || before.ends_with([' ', '\t', ':', '-', '.', '"', '\'', '#', '→']);
    (is_apart && !is_padding && !name.is_empty() && keys(head).next().is_none() && !before.contains('{'))
        .then_some((name, value))
}

fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let is_real = |text: &&str| !text.is_empty() && !among(PLACEHOLDERS, &text.to_lowercase());
    if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
        let is_local = url.host_str().is_some_and(|host| !host.contains('.') || host == "127.0.0.1");
        let opens_doors = url.query().is_some() || url.password().is_some() || is_secret_name(name);
        let whole = (keys(value).next().is_some() || (opens_doors && !is_local)).then_some(value);
        return url.password().filter(is_real).into_iter().chain(whole).map(str::to_owned).collect();
    }
    let is_plain = || {
        let is_word = |word: &str| !word.contains(char::is_alphabetic) || !word.contains(char::is_numeric);
        keys(value).next().is_none() && value.split(['.', '-', '/', ':', '_', ' ']).all(is_word)
    };
    Some(value)
        .filter(|value| is_real(value) && (is_secret_name(name) || !is_plain()))
        .map(str::to_owned)
        .into_iter()
        .collect()
}
