//! Says in plain words why the grammar stopped.

use pest::error::ErrorVariant;

use super::DECLARATIONS;
use super::scan::{first_word, too_deep};
use super::tree::Kind;
use crate::lang::report::{did_you_mean, one_of, quote};
use crate::lang::{Diagnostic, Span};

/// `keyword` starts the declaration that the error `at` is in.
pub(super) fn describe(
    file: usize,
    source: &str,
    (keyword, at): (&str, usize),
    error: &ErrorVariant<Kind>,
) -> Diagnostic {
    let (before, rest) = source.split_at_checked(at).unwrap_or((source, ""));
    let found = token(rest);
    // The end of the file is marked on the last line that has something on it.
    let start = if rest.is_empty() { before.trim_end().len() } else { at };
    let span = Span { file, start, end: start + found.len() };
    let ErrorVariant::ParsingError { positives: expected, .. } = error else { return too_deep(span) };

    if let Some((message, hint)) = stray_character(rest, expected) {
        return Diagnostic::error("syntax", span, message).hint(hint);
    }
    let may_declare = expected.contains(&Kind::boundary) || expected.contains(&Kind::EOI);
    let keywords = keywords(expected);
    let wanted = if expected.contains(&Kind::EOI) || (may_declare && before.ends_with('\n')) {
        words(Kind::boundary)
    } else {
        let mut all: Vec<String> = Vec::new();
        // Leave out tokens such as `.` and `(`: they can follow most words, and are seldom what is missing.
        let noise = |kind: &Kind| {
            expected.len() > 2 && {
                let continues = expected.contains(&Kind::plus)
                    && matches!(kind, Kind::plus | Kind::minus | Kind::star | Kind::open_bracket);
                continues || matches!(kind, Kind::dot | Kind::open_paren | Kind::boundary)
            }
        };
        for phrase in expected.iter().filter(|kind| !noise(kind)).map(|&kind| words(kind)) {
            if !all.contains(&phrase) {
                all.push(phrase);
            }
        }
        if all.is_empty() { "the end of the declaration".to_owned() } else { one_of(all) }
    };
    let shown = if found.is_empty() { "the end of the file".to_owned() } else { quote(found) };
    let hint = if keywords.contains(&found.to_ascii_lowercase()) {
        format!("keywords are in lower case: write `{}`", found.to_ascii_lowercase())
    } else if let Some(hint) = habit(before, rest, expected) {
        hint.to_owned()
    } else if let Some(hint) = did_you_mean(found, keywords.iter().map(String::as_str)) {
        hint
    } else {
        advice(found, expected, keyword, before.trim_end_matches([' ', '\t']).ends_with('\n'))
    };
    Diagnostic::error("syntax", span, format!("expected {wanted}, found {shown}")).hint(hint)
}

/// The words that start a line of a test.
const STEPS: [&str; 17] = [
    "user",
    "system",
    "quoted",
    "summary",
    "result",
    "refute",
    "doubt",
    "call",
    "approve",
    "reject",
    "wait",
    "now",
    "earlier",
    "principal",
    "scope",
    "conversation",
    "context",
];

fn token(rest: &str) -> &str {
    match first_word(rest) {
        "" => rest.get(..rest.chars().next().map_or(0, char::len_utf8)).unwrap_or_default(),
        word => word,
    }
}

/// A character that is wrong wherever it stands.
fn stray_character(rest: &str, expected: &[Kind]) -> Option<(String, &'static str)> {
    use Kind::{json, name, operand, string, term};
    let wants_string = expected.iter().any(|kind| matches!(kind, string | name | term | operand | json));
    let (message, hint) = match rest.chars().next()? {
        '“' | '”' | '„' | '‘' | '’' | '«' | '»' => {
            ("this is a curly quote", "write strings in straight double quotes: \"text\"")
        }
        '\'' | '`' => ("strings take double quotes", "write \"text\""),
        '"' if wants_string && rest.starts_with("\"\"\"") => ("this string is never closed", "end it with \"\"\""),
        '"' if wants_string => {
            ("this string is not closed on its line", "end it with a straight \", or use \"\"\" for several lines")
        }
        other if other.is_whitespace() && !matches!(other, ' ' | '\t' | '\n') => {
            let message = format!("U+{:04X} is a no-break or other unusual space", u32::from(other));
            return Some((message, "replace it with an ordinary space"));
        }
        other if !other.is_ascii() && other.is_alphanumeric() => {
            ("a bare name has only ASCII letters, digits and `_`", "put the name of a tool or an argument in quotes")
        }
        other if !other.is_ascii() || (other.is_control() && !other.is_whitespace()) => {
            let message = format!("the character U+{:04X} can stand only in a string or comment", u32::from(other));
            return Some((message, "remove it, or type its ASCII form"));
        }
        _ => return None,
    };
    Some((message.to_owned(), hint))
}

/// A hint for a mistake carried over from another language, such as `&&` for `and`.
fn habit(before: &str, rest: &str, expected: &[Kind]) -> Option<&'static str> {
    let after_word = before.ends_with(super::scan::is_letter);
    let after_digit = before.ends_with(|character: char| character.is_ascii_digit());
    let after_number = before.trim_end_matches(' ').ends_with(|character: char| character.is_ascii_digit());
    Some(match rest.as_bytes() {
        _ if first_word(rest) == "const" => "name a constant with `let NAME = VALUE`",
        _ if matches!(first_word(rest), "where" | "if") && expected.contains(&Kind::close_paren) => {
            "write `total(AMOUNT, per principal, when CONDITION)`, or `count(x in LIST: CONDITION)`"
        }
        _ if after_number && ["sec", "min", "hour", "day", "week"].iter().any(|unit| rest.starts_with(unit)) => {
            "a duration is a whole number and `s`, `m`, `h` or `d`, such as `24h`"
        }
        [b':', b'0'..=b'9', ..] if after_digit => "a time of day stands in quotes: `clock(now, \"UTC\") >= \"09:30\"`",
        [b'<' | b'>', ..] if expected.contains(&Kind::k_and) => "compare two values at a time: `1 < x and x < 5`",
        [b'-', ..] if expected.contains(&Kind::term) => "write `0 - x` for the negative of a value",
        [b',' | b'[', ..]
            if before.trim_end().ends_with("role")
                || (expected.contains(&Kind::k_or) && before.ends_with('"') && !expected.contains(&Kind::k_and)) =>
        {
            "for one of several roles, write `approver role \"a\" or \"b\"`"
        }
        [b'&', ..] => "write `and`",
        [b'|', ..] => "write `or`",
        [b'!', ..] if !rest.starts_with("!=") => "write `not`",
        [b'/', b'/' | b'*', ..] => "comments start with `#`",
        [b';', ..] => "no `;` is needed; items of a list are separated by `,`",
        [b'=', ..] if expected.contains(&Kind::operator) => "compare with `==`, `!=`, `<`, `<=`, `>` or `>=`",
        [b',', b'0'..=b'9', ..] if after_digit => "write numbers without separators, and with `.` before a fraction",
        [b'-' | b'.', ..] if after_word && !expected.contains(&Kind::operator) => {
            "put the name of a tool or an argument in quotes if it has more than letters, digits and `_`"
        }
        [b'/' | b'%', ..] if expected.contains(&Kind::star) => {
            "there is no division; multiply the other side, or by `0.5`"
        }
        [b'0'..=b'9', ..] if expected.contains(&Kind::term) || expected.contains(&Kind::operand) => {
            "a duration is a whole number and `s`, `m`, `h` or `d`; other text stands in double quotes"
        }
        _ => return None,
    })
}

fn advice(found: &str, expected: &[Kind], keyword: &str, starts_line: bool) -> String {
    let has = |kind| expected.contains(&kind);
    let closer = [Kind::close_paren, Kind::close_bracket, Kind::close_brace].into_iter().find(|&kind| has(kind));
    match closer {
        Some(closer) if found.is_empty() || (starts_line && DECLARATIONS.contains(&found)) => format!("is a {} missing?", words(closer)),
        _ if has(Kind::duration) => "a duration is a whole number and `s`, `m`, `h` or `d`, such as `24h`".to_owned(),
        _ if has(Kind::step) => format!("a step starts with {}", one_of(STEPS.map(quote))),
        _ if has(Kind::k_passkey) && has(Kind::k_role) => {
            "write `approver role \"a\" or \"b\"`, `approver count 2`, `approver not principal` or `approver passkey`".to_owned()
        }
        _ if has(Kind::k_destination) && has(Kind::k_tenant) => {
            "a total is `per principal`, `tenant`, `conversation`, `destination`, or a value such as `per scope.customer`".to_owned()
        }
        _ if has(Kind::k_on) => "a rule reads `allow NAME on TOOLS when CONDITION`".to_owned(),
        _ if has(Kind::json) || has(Kind::string) => "text stands in double quotes".to_owned(),
        Some(_) if has(Kind::comma) && !has(Kind::k_returns) => "items are separated by `,`".to_owned(),
        _ if has(Kind::operand) || has(Kind::term) => "a condition reads like `args.amount > 100`".to_owned(),
        _ => match FORMS.into_iter().find(|(start, _)| *start == keyword) {
            Some((_, form)) if !(starts_line && has(Kind::boundary)) => format!("write it like {form}"),
            _ if has(Kind::boundary) || has(Kind::EOI) => {
                format!("a declaration starts with {}", one_of(DECLARATIONS.map(quote)))
            }
            _ => "docs/language.md shows the form of each declaration".to_owned(),
        },
    }
}

/// How a declaration is written, by its first word.
const FORMS: [(&str, &str); 11] = [
    ("allow", "`allow NAME on TOOLS when CONDITION`"),
    ("deny", "`deny NAME on TOOLS when CONDITION because \"...\"`"),
    (
        "confirm",
        "`confirm NAME on TOOLS when CONDITION remember VALUE for 90d per tenant approver role \"a\" or \"b\"`",
    ),
    ("shadow", "`shadow deny NAME on TOOLS when CONDITION`"),
    ("let", "`let NAME = VALUE`, or for a condition `condition NAME = CONDITION`"),
    ("lookup", "`lookup NAME: RECORD by KEY from TOOLS`"),
    ("table", "`table NAME: RECORD by KEY = [{ ... }]`, or with `from \"FILE\"` in place of `= [...]`"),
    ("pattern", "`pattern NAME: KIND = [\"...\"]`, or `pattern NAME: KIND from \"FILE\" column NAME`"),
    ("import", "`import \"base.gate\" as base`"),
    ("store", "`store NAME: TOOLS`"),
    ("invariant", "`invariant NAME never permitted on TOOLS when CONDITION`"),
];

/// Every keyword that can start one of `expected`.
pub fn keywords(expected: &[Kind]) -> Vec<String> {
    let starting = |kind: &Kind| -> Vec<String> {
        let words: &[&str] = match kind {
            Kind::boundary | Kind::EOI => &DECLARATIONS,
            Kind::step => &STEPS,
            Kind::operator => &["in", "not", "matches", "contains"],
            Kind::operand => &["not", "any", "all", "has"],
            Kind::control => &["control", "destination"],
            Kind::expected => &["allow", "confirm", "deny"],
            Kind::json => &["true", "false", "null"],
            _ => &[],
        };
        words.iter().map(|word| (*word).to_owned()).chain(keyword(*kind)).collect()
    };
    let mut keywords: Vec<String> = expected.iter().flat_map(starting).collect();
    keywords.sort_unstable();
    keywords.dedup();
    keywords
}

fn keyword(kind: Kind) -> Option<String> {
    format!("{kind:?}").strip_prefix("k_").map(str::to_owned)
}

fn words(kind: Kind) -> String {
    let phrase = match kind {
        Kind::word | Kind::name | Kind::path | Kind::field | Kind::member | Kind::rule_names => "a name",
        Kind::string => "a string",
        Kind::number => "a number",
        Kind::duration => "a duration",
        Kind::value_type => "a type",
        Kind::condition | Kind::operand => "a condition",
        Kind::operator | Kind::sign => "a comparison",
        Kind::step => "a step of the test",
        Kind::expected => "`allow`, `confirm` or `deny`",
        Kind::control => "`control`, `destination`",
        Kind::boundary | Kind::EOI | Kind::rule_decl => "a declaration",
        Kind::arrow => "`=>`",
        Kind::equals => "`=`",
        Kind::colon => "`:`",
        Kind::comma => "`,`",
        Kind::rest => "`..`",
        Kind::dot => "`.`",
        Kind::star => "`*`",
        Kind::plus => "`+`",
        Kind::minus => "`-`",
        Kind::question => "`?`",
        Kind::open_paren => "`(`",
        Kind::close_paren => "`)`",
        Kind::open_bracket => "`[`",
        Kind::close_bracket => "`]`",
        Kind::open_brace => "`{`",
        Kind::close_brace => "`}`",
        other => return keyword(other).map_or_else(|| "a value".to_owned(), |word| quote(&word)),
    };
    phrase.to_owned()
}
