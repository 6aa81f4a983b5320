//! Guesses from names what a tool does and what its arguments are. When in doubt, a tool has an effect and an argument
//! steers it.

use heck::ToSnakeCase;

use super::schema::{Param, Shape, ToolSchema};

/// Verbs that only look.
const LOOKS: &str = "get list read search find fetch view show describe lookup browse retrieve inspect count grep glob ls cat \
    echo calculate";
/// Words that are as often the object of another verb: `clear_log`.
const MAY_LOOK: &str = "tree info status stat stats log logs history diff query check details summary metadata open";
/// Verbs with an effect that are also the names of things: `get_order` reads, `order_item` does not.
const ACTS: &str = "post mail message reply forward share invite comment commit push merge deploy release run start stop \
    restart call trigger schedule book order mark star archive copy import export upload download sync install set edit \
    change patch put save store record add open close approve sign lock pull clone";
const CHANGES: &str = "send create update write modify replace insert upsert append publish submit rename enable disable \
    toggle apply assign grant";
const DESTROYS: &str = "delete remove rm drop destroy erase wipe purge truncate clear reset revoke kill terminate cancel \
    uninstall overwrite move";
const PAYS: &str = "pay payment money transfer refund buy sell purchase checkout charge withdraw trade";
const EXECUTES: &str = "exec execute eval evaluate shell bash run";
const SECRETS: &str = "password passwords passwd secret secrets credential credentials token tokens key keys vault env \
    environment cookie cookies";

/// Arguments that are a program.
const PROGRAMS: &str = "command cmd script sql code statement";
/// Arguments that are the text which an effect carries, rather than where it goes.
const PROSE: &str = "body content contents text message subject title description note notes comment summary reason";
const RECIPIENTS: &str =
    "to cc bcc recipient recipients participants attendees payee channel phone webhook destination";
const SUMS: &str = "amount price";

/// What a call does, and so which rule guards it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Reading,
    Browsing,
    Changing,
    Destructive,
    /// No control can show that the user meant the call.
    Sensitive,
}

/// What an argument is to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    Control,
    Destination,
}

/// The words of a name, in lower case.
struct Words(String);

impl Words {
    fn of(name: &str) -> Words {
        Words(name.to_snake_case())
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('_')
    }

    fn any(&self, list: &str) -> bool {
        self.iter().any(|word| among(word, list))
    }

    fn ends(&self, list: &str) -> bool {
        self.iter().next_back().is_some_and(|word| among(word, list))
    }
}

fn among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The type of one value of `param`, as a policy spells it.
pub fn type_of(param: &Param) -> &'static str {
    let words = Words::of(&param.name);
    match &param.shape {
        Shape::Integer => "int",
        Shape::Number => "decimal",
        Shape::Boolean => "bool",
        Shape::Other(_) => "json",
        Shape::Choice => "text",
        Shape::String(format) if format.ends_with("email") => "email",
        Shape::String(format) if format == "hostname" || words.ends("host hostname") => "host",
        Shape::String(format) if format == "url" || words.ends("url urls href") => "url",
        // A URI need not be on the web, but one that is not is ill-typed, and so refused until the user looks.
        Shape::String(format) if format == "uri" || words.ends("uri uris") => "url",
        Shape::String(_) if words.ends("path paths filepath filename dir directory") => "path",
        Shape::String(_) if words.ends("email emails cc bcc") => "email",
        Shape::String(_) if words.ends("iban") => "account",
        Shape::String(_) => "text",
    }
}

/// What `param` is to a tool of this `kind`.
pub fn role(param: &Param, kind: Kind) -> Role {
    let (words, ty) = (Words::of(&param.name), type_of(param));
    match (kind, ty, &param.shape) {
        (_, "url" | "host", _) => Role::Destination,
        (_, "path", _) => Role::Control,
        (Kind::Reading | Kind::Browsing, ..) | (_, _, Shape::Choice | Shape::Boolean | Shape::Other(_)) => Role::Data,
        (_, "email" | "account", _) => Role::Destination,
        (_, "text", _) if words.ends(RECIPIENTS) => Role::Destination,
        (_, "text", _) if words.ends(PROSE) => Role::Data,
        (_, "text", _) => Role::Control,
        _ if words.ends("id ids number pid") || words.ends(RECIPIENTS) => Role::Control,
        _ => Role::Data,
    }
}

/// What `tool` does, and why the draft thinks so. A hint can always tighten; it loosens alone only if `trust_hints`.
pub fn kind(tool: &ToolSchema, trust_hints: bool) -> (Kind, &'static str) {
    let name = Words::of(&tool.name);
    let names = || {
        tool.params.iter().flat_map(|param| {
            let inner = if let Shape::Other(fields) = &param.shape { fields.as_slice() } else { &[] };
            std::iter::once(&param.name).chain(inner).map(|name| Words::of(name))
        })
    };
    // `code` is a program; `zip_code` is not.
    let runs = names().any(|words| among(&words.0, PROGRAMS) || words.ends("command sql script"));
    let hinted = tool.read_only == Some(true);
    let denied = tool.read_only == Some(false) || (tool.destructive && !hinted);
    let reads = !denied
        && !runs
        && !name.any(CHANGES)
        && !name.any(DESTROYS)
        && (looks(&name, hinted) || (hinted && trust_hints));
    if name.any(SECRETS) || (!reads && names().any(|words| words.ends("password secret"))) {
        return (Kind::Sensitive, "it may handle secrets");
    }
    if reads {
        let reaches = |param: &Param| matches!(type_of(param), "url" | "host");
        return match names().any(|words| words.ends("url urls uri endpoint link address site domain")) {
            _ if tool.params.iter().any(reaches) => (Kind::Browsing, "it reads from an address that the agent chooses"),
            true => (Kind::Sensitive, "it may read from an address that the agent chooses; if so, type that as `url`"),
            false => (Kind::Reading, "it only reads"),
        };
    }
    if runs || name.any(EXECUTES) {
        return (Kind::Sensitive, "it may run a program");
    }
    if name.any(PAYS) || names().any(|words| words.ends(SUMS)) {
        return (Kind::Sensitive, "it may move money");
    }
    if tool.open || tool.params.iter().any(|param| matches!(param.shape, Shape::Other(_))) {
        return (Kind::Sensitive, "an argument with no fixed shape could steer it");
    }
    // An empty list has no value that could fail a rule, but the gate denies an empty required destination.
    let sure = |param: &Param| match role(param, Kind::Changing) {
        Role::Data => false,
        role => !param.optional && (role == Role::Destination || !param.list),
    };
    if !tool.params.iter().any(sure) {
        return (Kind::Sensitive, "it may have an effect, and no required argument shows that the user meant it");
    }
    if name.any(DESTROYS) || tool.destructive {
        return (Kind::Destructive, "it may destroy something");
    }
    (Kind::Changing, "it may have an effect")
}

/// Whether the name's verb only looks. It is the first word, or follows a prefix such as `git` or `mcp__drive__`.
fn looks(name: &Words, hinted: bool) -> bool {
    let words = name.iter().collect::<Vec<_>>();
    let acts = |word: &str| [ACTS, PAYS, EXECUTES].iter().any(|list| among(word, list));
    let joined = words.windows(2).any(|pair| matches!(pair, ["and" | "or" | "then", next] if !among(next, LOOKS)));
    let verb = words.iter().position(|word| among(word, LOOKS) || (hinted && among(word, MAY_LOOK)) || acts(word));
    let Some((at, verb)) = verb.and_then(|at| Some((at, *words.get(at)?))).filter(|_| !joined) else { return false };
    // At the end of a name, `list` and `read` may be what some unknown verb acts on.
    let sure = at == 0 || at + 1 < words.len() || among(verb, "get search find fetch lookup");
    (among(verb, LOOKS) && (sure || hinted)) || (hinted && among(verb, MAY_LOOK))
}
