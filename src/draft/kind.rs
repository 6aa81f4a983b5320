//! Guesses what a tool does. When in doubt, assumes an effect that needs approval.

use super::arguments::{Meaning, Role, is_optional, is_output_file, meaning, meaning_of_name, role, sets_flag};
use super::schema::{Param, Shape, ToolSchema};
use super::words::{self, Words, among, is_form};

/// Arguments that only say which part of a file or of a repository is meant.
const WITHIN_FILES: &str = "branch string str pattern encoding mode old new";

/// What a call does, and so which rules guard it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Reading,
    /// It reads from an address that the agent chooses.
    Browsing,
    /// It reads with SQL that the agent writes.
    Querying,
    /// It changes local files, and all that steers it is their paths.
    Editing,
    /// It adds to the agent's own notes.
    Noting,
    /// It clicks or types in a browser.
    Interacting,
    Changing,
    Destructive,
    /// No control can show that the user meant the call.
    Sensitive,
}

impl Kind {
    pub fn tag(self) -> &'static str {
        match self {
            Kind::Reading => "reading",
            Kind::Browsing => "browsing",
            Kind::Querying => "querying",
            Kind::Editing => "editing",
            Kind::Noting => "noting",
            Kind::Interacting => "interacting",
            Kind::Changing => "changing",
            Kind::Destructive => "destructive",
            Kind::Sensitive => "sensitive",
        }
    }

    pub fn only_reads(self) -> bool {
        self <= Kind::Querying
    }
}

/// A kind, and the reason for it, worded to complete "Guarded, since ...".
type Guess = (Kind, &'static str);

/// Whether `tools` drive a browser and do little else, though their names may not say so.
pub fn is_browser(tools: &[ToolSchema]) -> bool {
    let has = |verbs| tools.iter().any(|tool| Words::of(&tool.name).any(verbs));
    has("navigate goto") && has("click") && 2 * tools.iter().filter(|tool| is_about_pages(tool)).count() > tools.len()
}

fn is_about_pages(tool: &ToolSchema) -> bool {
    [&tool.name, &tool.description].iter().any(|text| Words::of(text).any(words::PAGES))
}

/// What `tool` does, given whether its server `is_browser`. A hint can always tighten; it loosens alone only if
/// `trust_hints`.
pub fn guess(tool: &ToolSchema, is_browser: bool, trust_hints: bool) -> Guess {
    let facts = Facts { tool, name: Words::of(&tool.name) };
    let browses = (facts.name.any(words::BROWSERS) || (is_browser && is_about_pages(tool))).then(|| facts.in_browser());
    // An optional script does not make a browser tool sensitive: a separate rule asks whenever the script is given.
    let asks_if_given = browses.flatten().is_some_and(|(kind, _)| kind != Kind::Editing);
    let may_run = |param: &Param| meaning(tool, param) == Meaning::Program && !(param.optional && asks_if_given);
    if tool.params.iter().any(may_run) || facts.nests(Meaning::Program) {
        return (Kind::Sensitive, "it may run a program");
    }
    if let Some(guess) = browses.flatten() {
        return guess;
    }
    let reads = facts.reads(trust_hints);
    let has_secret = match reads {
        true => Words::of(&tool.description).any(words::SECRET_CONTENT),
        false => facts.arg_names().any(|name| name.ends("password secret otp")),
    };
    if has_secret || facts.name.any(words::SECRETS) {
        return (Kind::Sensitive, "it may handle secrets");
    }
    if reads { facts.as_reader() } else { facts.as_effect() }
}

struct Facts<'a> {
    tool: &'a ToolSchema,
    name: Words,
}

impl Facts<'_> {
    fn has(&self, wanted: Meaning) -> bool {
        self.tool.params.iter().any(|param| meaning(self.tool, param) == wanted)
    }

    /// Whether a field inside an object argument seems to hold such a value.
    fn nests(&self, wanted: Meaning) -> bool {
        self.tool.params.iter().flat_map(Param::fields).any(|field| meaning_of_name(&Words::of(field)) == wanted)
    }

    fn arg_names(&self) -> impl Iterator<Item = Words> {
        let names = self.tool.params.iter().flat_map(|param| std::iter::once(&param.name).chain(param.fields()));
        names.map(|name| Words::of(name))
    }

    /// Whether an argument that no rule can read may point outside.
    fn hides_a_target(&self) -> bool {
        let is_free_form = |param: &Param| matches!(&param.shape, Shape::Other(fields) if fields.is_empty());
        self.tool.open
            || self.tool.params.iter().any(is_free_form)
            || [Meaning::Path, Meaning::Address, Meaning::Email, Meaning::Sql].into_iter().any(|kind| self.nests(kind))
    }

    /// Whether the description or an argument speaks of an effect, whatever the name says.
    fn shows_effect(&self) -> bool {
        let description = Words::of(&self.tool.description);
        let said = description.iter().collect::<Vec<_>>();
        let is_effect = |word: &str, endings: &[&str]| {
            [words::CHANGES, words::DESTROYS, words::DELIVERS].iter().any(|list| is_form(word, list, endings))
        };
        // "Posts by one user" and "lists drafts and emails" only read, so the verb must be followed by its object.
        let has_object = |next: &str| among(next, "a an the it them there to");
        let does = said.first_chunk().is_some_and(|[verb, next]| is_effect(verb, &["", "s"]) && has_object(next));
        let does_too = said.array_windows().any(|[joiner, verb, next]| {
            among(joiner, "and also then") && is_effect(verb, &["", "s", "d", "ed"]) && has_object(next)
        });
        let is_recipient = |param: &&Param| {
            matches!(meaning(self.tool, param), Meaning::Recipient | Meaning::Email | Meaning::Account)
        };
        let mut recipients = self.tool.params.iter().filter(is_recipient).map(|param| Words::of(&param.name));
        let has_amount = self.tool.params.iter().any(|param| !param.optional && Words::of(&param.name).ends("amount"));
        let delivers = |name: Words| {
            (name.ends("to") && name.any(words::DELIVERS)) || name.any("webhook") || (has_amount && !name.is("to"))
        };
        does || does_too || description.any("creating anyone") || recipients.any(delivers)
    }

    /// Whether the name's verb only looks, or two of the name, the description and the hint say that the tool does.
    fn reads(&self, trust_hints: bool) -> bool {
        let hinted = self.tool.read_only == Some(true);
        if self.tool.read_only == Some(false) || (self.tool.destructive && !hinted) {
            return false;
        }
        if !hinted && self.shows_effect() {
            return false;
        }
        let name = self.name.iter().collect::<Vec<_>>();
        let looks = |word: &str| among(word, words::LOOKS);
        let may_look = |word: &str| looks(word) || among(word, words::MAY_LOOK);
        let changes = |word: &str| among(word, words::CHANGES) || among(word, words::DESTROYS);
        let acts = |word: &str| {
            changes(word) || [words::ACTS, words::PAYS, words::EXECUTES].iter().any(|list| among(word, list))
        };
        if name.windows(2).any(|pair| matches!(pair, ["and" | "or" | "then", next] if !looks(next))) {
            return false;
        }
        // The verb is the first word, or follows a prefix such as `git` or `mcp__drive__`.
        let verb = name.iter().enumerate().find(|(_, word)| looks(word) || acts(word));
        if let Some((at, verb)) = verb.filter(|(_, verb)| looks(verb)) {
            // At the end of a name, `list` and `read` may be what some unknown verb acts on.
            let sure = at == 0 || at + 1 < name.len() || among(verb, "get search find fetch lookup");
            // `get_last_restart` reads, but `fetch_merge` and `search_replace` do two things.
            let does_more = name.iter().any(|word| among(word, words::CHANGES) || among(word, "delete remove"))
                || (self.name.ends(words::DESTROYS) && !among(verb, "get list describe show"));
            if hinted || (sure && !does_more) {
                return true;
            }
        }
        let visits = self.name.any(words::VISITS) && self.has(Meaning::Address) && !self.nests(Meaning::Prose);
        if (visits && !self.has(Meaning::Prose) && !name.iter().any(|word| *word != "open" && acts(word)))
            || name == ["ping"]
            || (self.has(Meaning::Sql) && name.iter().all(|word| among(word, "execute exec run query sql database db")))
            || matches!(name.as_slice(), ["git", "status" | "diff" | "log" | "blame" | "show", ..])
            || (self.name.ends("query") && self.has(Meaning::Sql) && !name.iter().any(|word| changes(word)))
        {
            return true;
        }
        let description = Words::of(&self.tool.description);
        let says = |word: &str| looks(word) || among(word, "return give display");
        let described = description.iter().next().is_some_and(|word| says(word) || says(word.trim_end_matches('s')));
        let named = name.iter().any(|word| may_look(word));
        !name.iter().any(|word| changes(word))
            && if hinted {
                named || described || trust_hints
            } else {
                named && described && !name.iter().any(|w| acts(w))
            }
    }

    fn as_reader(&self) -> Guess {
        let writes = self.tool.params.iter().any(|param| is_output_file(self.tool, param));
        match (self.has(Meaning::Address), self.has(Meaning::Sql), writes) {
            _ if self.nests(Meaning::Address) || self.nests(Meaning::Sql) => {
                (Kind::Sensitive, "it may read from a place that no rule can check")
            }
            (false, false, false) => (Kind::Reading, "it only reads"),
            (true, false, false) => (Kind::Browsing, "it reads from an address that the agent chooses"),
            (false, true, false) => (Kind::Querying, "it runs SQL that the agent writes"),
            (false, false, true) => (Kind::Editing, "it can save what it reads to a file"),
            (true, false, true) => (Kind::Changing, "it can save what it fetches to a file"),
            _ => (Kind::Sensitive, "it runs SQL, and reaches an address or a file"),
        }
    }

    fn in_browser(&self) -> Option<Guess> {
        if self.has(Meaning::Sql) || self.tool.open {
            return None;
        }
        let only_views = self.name.any(words::VIEWS)
            || (self.name.any("new open") && self.has(Meaning::Address))
            || (self.tool.read_only == Some(true) && !self.name.any(words::SECRETS) && !self.name.any("storage"));
        if self.name.any(words::INTERACTS) && !self.has(Meaning::Path) && !self.has(Meaning::Address) {
            Some((Kind::Interacting, "it acts on a web page"))
        } else {
            (only_views && !self.name.any(words::EXECUTES)).then(|| self.as_reader())
        }
    }

    fn as_effect(&self) -> Guess {
        let name = &self.name;
        if name.any(words::DESTROYS) {
            return (Kind::Destructive, "it may destroy or stop something");
        }
        if self.has(Meaning::Sql) || name.any(words::EXECUTES) {
            return (Kind::Sensitive, "it may run a program");
        }
        if self.edits_files() {
            return (Kind::Editing, "it changes files");
        }
        if name.any(words::PAYS) || self.arg_names().any(|name| name.ends("amount price")) {
            return (Kind::Sensitive, "it may move money");
        }
        if name.any(words::RIGHTS) {
            return (Kind::Sensitive, "it may give someone access");
        }
        if self.tool.destructive {
            return (Kind::Destructive, "its server says that it may destroy something");
        }
        if name.any("put replace") && self.has(Meaning::Prose) {
            return (Kind::Destructive, "it may overwrite something");
        }
        if self.keeps_notes() {
            return (Kind::Noting, "what it keeps comes back in later conversations");
        }
        if self.tool.open
            || self.tool.params.iter().any(|param| matches!(param.shape, Shape::Other(_)) && !param.optional)
        {
            return (Kind::Sensitive, "an argument with no fixed shape could steer it");
        }
        if self.tool.params.iter().any(|param| sets_flag(self.tool, param) && !is_optional(param)) {
            return (Kind::Sensitive, "it sets a flag, and no text can show that the user chose its value");
        }
        // An unknown verb always asks: that the user named the target does not show that they want this done to it.
        if !name.any(words::ADDS) && !name.any(words::UPDATES) {
            return (Kind::Sensitive, "its name does not show that its effect is a small one");
        }
        if !self.tool.params.iter().any(|param| self.always_steers(param, Kind::Changing)) {
            return (Kind::Sensitive, "it may have an effect, and no required argument shows that the user meant it");
        }
        (Kind::Changing, "it may have an effect")
    }

    /// Whether every call has a value of `param` for the rules to check. A list may be empty, unless it is a required
    /// destination.
    fn always_steers(&self, param: &Param, kind: Kind) -> bool {
        match role(self.tool, param, kind) {
            Role::Data => false,
            role => !is_optional(param) && (role == Role::Destination || !param.list),
        }
    }

    fn edits_files(&self) -> bool {
        let name = &self.name;
        let is_on_files = name.any(words::FILES)
            || (name.any("edit replace insert") && Words::of(&self.tool.description).any("file"));
        let edits = (name.any(words::EDITS) && is_on_files) || (name.any("git") && name.any(words::GIT_EDITS));
        let stays_local = |param: &Param| match (meaning(self.tool, param), &param.shape) {
            (Meaning::Path | Meaning::Prose, _) => true,
            (Meaning::Other, Shape::String(_)) => Words::of(&param.name).any(WITHIN_FILES),
            (Meaning::Other, _) => !Words::of(&param.name).ends("id ids"),
            _ => false,
        };
        edits
            && !name.any("to upload remote")
            && !self.hides_a_target()
            && self.tool.params.iter().all(stays_local)
            && self.tool.params.iter().any(|param| self.always_steers(param, Kind::Editing))
    }

    fn keeps_notes(&self) -> bool {
        let object = self.name.ends(words::NOTES) || (self.tool.closed && self.name.ends(words::MAY_BE_NOTES));
        let is_plain = |param| matches!(meaning(self.tool, param), Meaning::Prose | Meaning::Other);
        object
            && self.name.any("create add append save store record")
            && !self.hides_a_target()
            && self.tool.params.iter().all(is_plain)
            && !self.arg_names().any(|name| name.ends("id ids number"))
    }
}
