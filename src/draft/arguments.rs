//! Guesses what each argument is. When in doubt, an argument is treated as a control: one that steers the call.

use super::kind::Kind;
use super::schema::{Param, Shape, ToolSchema};
use super::words::{ACTS, CHANGES, DESTROYS, FILES, UPDATES, Words, among, is_form};
use crate::lang::spell_name;
use crate::model::Json;

/// Arguments that are the text which an effect carries, rather than where it goes.
const PROSE: &str = "body content contents text message subject title description note notes comment summary reason";
const RECIPIENTS: &str =
    "to cc bcc recipient recipients participants attendees payee channel phone webhook destination";
/// Numbers that say how a call is carried out, or where in a text, and not what it does.
const MECHANICS: &str = "timeout delay batch page line offset indent";
/// Flags that widen an effect when true, and flags that widen it when false.
const WIDENS: &str = "force overwrite recursive all public admin permanent permanently hard delete purge cascade skip \
    bypass ignore allow replace submit publish merge";
const PROTECTS: &str = "private verify protected secure";
/// Choices that give rights or end something, beside the verbs that destroy.
const WEIGHTY: &str = "admin owner public anyone approve close closed deleted cancelled canceled archived disabled";
/// Choices that say who can reach a thing.
const REACH: &str = "visibility sharing";
/// Arguments that select what a tool does, and the methods of HTTP that only read.
const SELECTORS: &str = "method verb action operation";
const SAFE_METHODS: &str = r#"["get", "head", "options"]"#;
/// Flags that make a read-only tool reveal secrets.
const REVEALS: &str = "decrypt decrypted decryption reveal unmask unmasked unredacted secret secrets";

/// What an argument holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Path,
    /// A URL or a host.
    Address,
    Email,
    Account,
    /// Any other place that data can go to.
    Recipient,
    Prose,
    Sql,
    Program,
    Other,
}

/// What an argument is to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    Control,
    Destination,
}

pub fn meaning(tool: &ToolSchema, param: &Param) -> Meaning {
    let Shape::String(format) = &param.shape else { return Meaning::Other };
    let (name, about, tool_name) = (Words::of(&param.name), Words::of(&param.description), Words::of(&tool.name));
    let is_end = || name.is("source destination src dest dst target from to");
    match meaning_of_name(&name) {
        _ if ["url", "uri", "hostname"].contains(&format.as_str()) && !name.any(FILES) => Meaning::Address,
        Meaning::Other if name.is("query") && (about.any("sql") || Words::of(&tool.description).any("sql")) => {
            Meaning::Sql
        }
        Meaning::Other if name.is("query") && tool_name.any("sql database db") && !tool_name.any("search") => {
            Meaning::Sql
        }
        Meaning::Other if name.ends("key") && tool.params.iter().any(|other| Words::of(&other.name).any("bucket")) => {
            Meaning::Path
        }
        Meaning::Other if name.any("account") && name.any(RECIPIENTS) => Meaning::Recipient,
        Meaning::Other | Meaning::Recipient
            if is_end() && tool_name.any(FILES) && tool_name.any("move copy rename") =>
        {
            Meaning::Path
        }
        // If the description also allows an id or a name, do not use `email`: the gate would deny such a value.
        Meaning::Email | Meaning::Recipient if about.any("id ids username usernames phone handle me") => {
            Meaning::Recipient
        }
        Meaning::Recipient if !name.ends("channel phone webhook") && [&about, &tool_name].iter().any(is_about_mail) => {
            Meaning::Email
        }
        _ if format.ends_with("email") => Meaning::Email,
        meaning => meaning,
    }
}

fn is_about_mail(words: &&Words) -> bool {
    words.any("mail email emails gmail")
}

pub fn meaning_of_name(name: &Words) -> Meaning {
    let endings = [
        ("url urls uri uris href host hostname endpoint link site domain", Meaning::Address),
        ("path paths filepath filename filenames file files dir directory attachments", Meaning::Path),
        ("email emails cc bcc", Meaning::Email),
        ("iban", Meaning::Account),
        ("sql", Meaning::Sql),
        ("command script", Meaning::Program),
        (RECIPIENTS, Meaning::Recipient),
        (PROSE, Meaning::Prose),
    ];
    match endings.into_iter().find(|(list, _)| name.ends(list)) {
        // `code` is a program; `zip_code` is not.
        _ if name.is("cmd code statement function javascript") => Meaning::Program,
        // `in_reply_to` ends in `to`, but holds a message id and not a recipient.
        _ if name.is("in_reply_to") => Meaning::Other,
        found => found.map_or(Meaning::Other, |(_, meaning)| meaning),
    }
}

/// Whether a tool that otherwise reads writes its output to this file.
pub fn is_output_file(tool: &ToolSchema, param: &Param) -> bool {
    let says_so = |text: &str| Words::of(text).any("save saved saves write written output");
    meaning(tool, param) == Meaning::Path && (says_so(&param.name) || says_so(&param.description))
}

pub fn role(tool: &ToolSchema, param: &Param, kind: Kind) -> Role {
    let control_if = |steers| if steers { Role::Control } else { Role::Data };
    let name = Words::of(&param.name);
    match (kind, meaning(tool, param)) {
        (_, Meaning::Address) => Role::Destination,
        (_, Meaning::Path) | (Kind::Querying, Meaning::Sql) => Role::Control,
        (Kind::Reading | Kind::Browsing | Kind::Querying | Kind::Editing | Kind::Noting, _) => Role::Data,
        // Typed text can leak data, so it is a control. An element reference means nothing to the gate.
        (Kind::Interacting, _) => control_if(
            (name.ends("text value") && !matches!(param.shape, Shape::Boolean))
                || matches!(param.shape, Shape::Other(_)),
        ),
        (_, Meaning::Email | Meaning::Account | Meaning::Recipient) => Role::Destination,
        (_, Meaning::Prose | Meaning::Sql | Meaning::Program) => Role::Data,
        (_, Meaning::Other) => match param.shape {
            Shape::String(_) => Role::Control,
            Shape::Integer | Shape::Number => control_if(name.ends("id ids") || !name.any(MECHANICS)),
            // In an update, a choice is the new value, unless it selects what the tool does.
            Shape::Choice => control_if(is_update(tool) && !name.is("method action operation")),
            Shape::Boolean | Shape::Other(_) => Role::Data,
        },
    }
}

/// Whether `param` is a flag that an update sets. No text can vouch for its new value.
pub fn sets_flag(tool: &ToolSchema, param: &Param) -> bool {
    let name = Words::of(&param.name);
    param.shape == Shape::Boolean && is_update(tool) && ![WIDENS, PROTECTS, "dry"].iter().any(|list| name.any(list))
}

fn is_update(tool: &ToolSchema) -> bool {
    Words::of(&tool.name).any(UPDATES)
}

/// The type of `param`, as a policy spells it. Paths and addresses are `text`: a `path` or `url` that cannot be read,
/// such as `about:blank`, would be denied, and nobody could approve it.
pub fn type_of(tool: &ToolSchema, param: &Param, kind: Kind) -> String {
    let is_destination = role(tool, param, kind) == Role::Destination;
    let (item, list) = match (&param.shape, meaning(tool, param)) {
        // As a list, one string may hold several addresses.
        (_, Meaning::Email) if is_destination => ("email", true),
        (_, Meaning::Account) if is_destination => ("account", param.list),
        (Shape::Integer, _) => ("int", param.list),
        (Shape::Number, _) => ("decimal", param.list),
        (Shape::Boolean, _) => ("bool", param.list),
        (Shape::Other(_), _) => ("json", false),
        (Shape::Choice | Shape::String(_), _) => ("text", param.list),
    };
    let mark = if is_optional(param) { "?" } else { "" };
    if list { format!("[{item}]{mark}") } else { format!("{item}{mark}") }
}

/// `cc` and `bcc` always count as optional: strict schemas require them, and the gate denies an empty required
/// destination.
pub fn is_optional(param: &Param) -> bool {
    param.optional || Words::of(&param.name).ends("cc bcc")
}

/// The condition under which a flag or a choice makes a call do more than its controls show.
pub fn risky_setting(tool: &ToolSchema, param: &Param, kind: Kind) -> Option<String> {
    let (name, arg) = (Words::of(&param.name), format!("args.{}", spell_name(&param.name)));
    let is_read = kind.only_reads();
    let weighty = |word: &str| match is_read {
        true => name.ends(SELECTORS) && [CHANGES, DESTROYS, ACTS].iter().any(|list| among(word, list)),
        false => among(word, WEIGHTY) || is_form(word, DESTROYS, &["", "d", "ed"]),
    };
    // For a read-only tool, check only a choice's first word, its verb: `get_comment` does not comment.
    let risky = |choice: &&smol_str::SmolStr| {
        let is_reach = !is_read && name.ends(REACH) && !choice.eq_ignore_ascii_case("private");
        is_reach || Words::of(choice).iter().take(if is_read { 1 } else { usize::MAX }).any(weighty)
    };
    let choices = param.choices.iter().filter(risky).map(|choice| Json::String(choice.clone()).to_string());
    let choices = choices.collect::<Vec<_>>().join(", ");
    let is_request =
        || tool.params.iter().any(|other| matches!(meaning(tool, other), Meaning::Address | Meaning::Path));
    let is_text = matches!(param.shape, Shape::String(_)) && !param.list;
    let test = match param.shape {
        _ if meaning(tool, param) == Meaning::Program => return Some(format!("has {arg}")),
        Shape::String(_) if is_read && is_text && name.ends("method verb") && is_request() => {
            format!("{arg}.lower not in {SAFE_METHODS}")
        }
        // A generic reader, as for Kubernetes, can fetch secrets too, so ask when the resource type names them.
        Shape::String(_) if is_read && is_text && name.ends("type kind resource") => {
            format!(r#"{arg}.lower matches ["*secret*", "*credential*"]"#)
        }
        // Ask before untrusted text overwrites content: the user may have named the target only to have it read.
        Shape::String(_)
            if kind == Kind::Changing && is_update(tool) && name.ends("body content contents description") =>
        {
            format!("trust({arg}) < trusted")
        }
        Shape::Boolean if is_read && !param.list && name.any(REVEALS) => arg.clone(),
        Shape::Boolean if is_read || kind == Kind::Interacting => return None,
        // Rules cannot inspect such an argument, so ask whenever it is given. File edits are exempt: only their paths
        // steer them.
        Shape::Other(_) if kind == Kind::Changing => return Some(format!("has {arg}")),
        Shape::Boolean if param.list => return None,
        Shape::Boolean if name.any(WIDENS) => arg.clone(),
        Shape::Boolean if name.any(PROTECTS) => format!("not {arg}"),
        Shape::Boolean if kind == Kind::Changing && sets_flag(tool, param) => return Some(format!("has {arg}")),
        Shape::Choice if !choices.is_empty() && param.list => format!("(any choice in {arg}: choice in [{choices}])"),
        Shape::Choice if !choices.is_empty() => format!("{arg} in [{choices}]"),
        _ => return None,
    };
    Some(if is_optional(param) { format!("(has {arg} and {test})") } else { test })
}
