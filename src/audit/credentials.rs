//! Credentials that are known by their names alone, which exports and screens withhold.

use std::borrow::Cow;
use std::sync::LazyLock;

use heck::ToSnakeCase;
use regex::Regex;

use crate::model::Json;

/// What stands in for withheld text.
pub const WITHHELD: &str = "[withheld]";

/// The ends of the names that credentials go by, in snake case.
const CREDENTIAL_NAMES: &str = "password|passwd|pwd|passphrase|passcode|pin|cvv|cvc|secret|authorization|credentials?\
                                |token|(?:api|access|secret|private)[_-]?key";

/// Whether an argument or field called `name` holds a credential.
pub fn names_credential(name: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!("(?:^|_)(?:{CREDENTIAL_NAMES})$")).ok());
    let name = name.to_snake_case();
    let is_cursor = name.split('_').any(|word| ["page", "next", "continuation", "sync"].contains(&word));
    !is_cursor && NAME.as_ref().is_none_or(|names| names.is_match(&name))
}

/// `text` less the credentials that are named in it: `password=…`, `Authorization: …` and `://user:…@`.
pub fn without_credentials(text: &str) -> Cow<'_, str> {
    static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let named = format!(r#"(?:^|[^a-z])(?:{CREDENTIAL_NAMES})["']?[ \t]*[=:][ \t]*["']?(?:(?:bearer|basic) +)?"#);
        Regex::new(&format!(r#"(?i)({named})[^\s&"']{{4,}}|(://[^\s/:@]*:)[^\s/@]+(@)"#)).ok()
    });
    NAMED.as_ref().map_or(WITHHELD.into(), |named| named.replace_all(text, format!("${{1}}${{2}}{WITHHELD}${{3}}")))
}

/// Whether any part of `json` stands under the name of a credential.
pub fn holds_credential(json: &Json) -> bool {
    match json {
        Json::String(text) => matches!(without_credentials(text), Cow::Owned(_)),
        Json::Array(items) => items.iter().any(holds_credential),
        Json::Object(fields) => {
            fields.iter().any(|(name, value)| (is_scalar(value) && names_credential(name)) || holds_credential(value))
        }
        _ => false,
    }
}

/// Visits each text in `json` whose own key is the name of a credential.
pub fn each_credential(json: &Json, visit: &mut dyn FnMut(&str)) {
    json.as_array().unwrap_or_default().iter().for_each(|item| each_credential(item, visit));
    for (name, value) in json.as_object().unwrap_or_default() {
        if is_scalar(value) && names_credential(name) {
            value.for_each_text(&mut |text| visit(text))
        } else {
            each_credential(value, visit)
        }
    }
}

fn is_scalar(json: &Json) -> bool {
    !matches!(json, Json::Null | Json::Bool(_) | Json::Array(_) | Json::Object(_))
}
