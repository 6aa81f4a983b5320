//! Drafts a policy from tool schemas. Whatever a server wrote lands in the draft as a quoted name or a quoted comment.

mod arguments;
mod kind;
mod rules;
mod schema;
mod words;
mod workspace;

use std::collections::{BTreeSet, HashSet};
use std::fmt::{self, Display, Formatter};

pub use schema::ToolSchema;
pub use workspace::workspaces;

use self::arguments::{Meaning, Role};
use self::kind::Kind;
use crate::lang::spell_name;
use crate::model::{Json, RESERVED, is_name, visible};

/// How many characters of a description are repeated.
const EXCERPT: usize = 100;
/// A longer declaration gets a line for each argument.
const WIDTH: usize = 118;

const HEADER: &str = "\
# A draft by `gatewright init`. It guesses from names, so read it through: a tool that is taken for reading
# runs unasked. A tool or an argument that is not declared here is denied.
#
# Every result is untrusted. Where only you write what a tool returns, say `returns trusted`, and the values
# in it are no longer asked about.

";

/// How to draft.
#[derive(Default)]
pub struct DraftOptions<'a> {
    /// With a name, the draft can share a folder with others.
    pub name: Option<&'a str>,
    /// What the proxy puts before each tool's name.
    pub tool_prefix: &'a str,
    /// The absolute paths of the folders in which the agent may change files unasked.
    pub workspaces: Vec<String>,
    /// Whether `readOnlyHint` is believed on its own.
    pub trust_hints: bool,
}

/// A policy for some tools. It prints as the text of a `.gate` file.
pub struct Draft<'a> {
    tools: Vec<DraftedTool<'a>>,
    kinds: BTreeSet<Kind>,
    features: BTreeSet<Feature>,
    left_out: Vec<&'a ToolSchema>,
    /// What begins the name of each tag, rule and pattern.
    prefix: String,
    workspaces: Vec<String>,
}

struct DraftedTool<'a> {
    schema: &'a ToolSchema,
    /// Its name in the policy.
    name: String,
    kind: Kind,
    why: &'static str,
}

/// What a tool has, beside its kind, that needs a rule.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Feature {
    /// It reaches a file, and does not always ask anyway.
    Files,
    /// It types text into a page.
    Typing,
    /// For a tool that changes something, in order: it has a destination, a control, or text that may hold a link.
    Sending,
    Targets,
    Links,
}

impl Feature {
    fn tag(self) -> Option<&'static str> {
        match self {
            Feature::Files => Some("with_files"),
            Feature::Typing => Some("typing"),
            Feature::Sending => Some("sending"),
            Feature::Targets | Feature::Links => None,
        }
    }
}

impl DraftedTool<'_> {
    fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        let (tool, kind) = (self.schema, self.kind);
        let has = |role| tool.params.iter().any(|param| arguments::role(tool, param, kind) == role);
        let has_path = tool.params.iter().any(|param| arguments::meaning(tool, param) == Meaning::Path);
        let has_text = tool.params.iter().any(|param| arguments::type_of(tool, param, kind).contains("text"));
        let features = [
            (Feature::Files, kind < Kind::Destructive && has_path),
            (Feature::Typing, kind == Kind::Interacting && has(Role::Control)),
            (Feature::Sending, kind == Kind::Changing && has(Role::Destination)),
            (Feature::Targets, kind == Kind::Changing && has(Role::Control)),
            (Feature::Links, kind == Kind::Changing && has_text),
        ];
        features.into_iter().filter_map(|(feature, is_there)| is_there.then_some(feature))
    }

    fn tags(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.kind.tag()).chain(self.features().filter_map(Feature::tag))
    }
}

impl<'a> Draft<'a> {
    /// Sorts `tools` by what they seem to do.
    pub fn new(tools: &'a [ToolSchema], options: DraftOptions) -> Draft<'a> {
        let (mut seen, mut twice) = (HashSet::new(), HashSet::new());
        twice.extend(tools.iter().map(|tool| &tool.name).filter(|name| !seen.insert(*name)));
        let name_of = |tool: &ToolSchema| format!("{}{}", options.tool_prefix, tool.name);
        let plain = |name: &str| is_name(name) && visible(name) == name;
        let (usable, left_out): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| {
            let (name, mut names) = (name_of(tool), HashSet::new());
            let args = tool.params.iter().all(|param| plain(&param.name) && names.insert(param.name.to_lowercase()));
            args && plain(&name) && !name.starts_with(RESERVED) && !twice.contains(&tool.name)
        });
        let is_browser = kind::is_browser(tools);
        let drafted = |schema| {
            let (kind, why) = kind::guess(schema, is_browser, options.trust_hints);
            DraftedTool { schema, name: name_of(schema), kind, why }
        };
        let tools = usable.into_iter().map(drafted).collect::<Vec<_>>();
        let mut prefix = options.name.map(|name| format!("{}_", heck::AsSnakeCase(name))).unwrap_or_default();
        // Tools and tags share a namespace, so lengthen the prefix until no tag collides with a tool.
        let tags = tools.iter().flat_map(DraftedTool::tags).collect::<BTreeSet<_>>();
        while tools.iter().any(|tool| tool.name.strip_prefix(&prefix).is_some_and(|rest| tags.contains(rest))) {
            prefix.push_str("is_");
        }
        let kinds = tools.iter().map(|tool| tool.kind).collect();
        let features = tools.iter().flat_map(DraftedTool::features).collect();
        Draft { tools, kinds, features, left_out, prefix, workspaces: options.workspaces }
    }

    /// How many tools it declares, and how many of those only read.
    pub fn counts(&self) -> (usize, usize) {
        (self.tools.len(), self.tools.iter().filter(|tool| tool.kind == Kind::Reading).count())
    }

    /// The folders in which it lets the agent change files unasked.
    pub fn open_folders(&self) -> &[String] {
        if self.kinds.contains(&Kind::Editing) { &self.workspaces } else { &[] }
    }

    /// A list of tags, as this draft names them.
    fn named(&self, tags: impl Iterator<Item = &'static str>) -> String {
        tags.map(|tag| format!("{}{tag}", self.prefix)).collect::<Vec<_>>().join(", ")
    }

    fn write_tool(&self, f: &mut Formatter<'_>, tool: &DraftedTool) -> fmt::Result {
        let DraftedTool { schema, name, kind, why } = tool;
        if let Some(line) = schema.description.lines().map(str::trim).find(|line| !line.is_empty()) {
            writeln!(f, "# Described as {}", excerpt(line))?;
        }
        if !kind.only_reads() {
            writeln!(f, "# Guarded, since {why}.")?;
            if schema.read_only == Some(true) && *kind > Kind::Editing {
                let tag = format!("{}reading", self.prefix);
                writeln!(f, "# Its server says that it only reads. If you believe that, make it `{tag}`.")?;
            }
        }
        let declare = |param: &schema::Param| {
            format!("{}: {}", spell_name(&param.name), arguments::type_of(schema, param, *kind))
        };
        let args = schema.params.iter().map(declare).chain(schema.open.then(|| "..".into())).collect::<Vec<_>>();
        let head = |args| format!("tool {}({args}) is {} {{", spell_name(name), self.named(tool.tags()));
        let line = head(args.join(", "));
        if line.len() <= WIDTH || args.is_empty() {
            writeln!(f, "{line}")?;
        } else {
            writeln!(f, "{}", head(format!("\n  {},\n", args.join(",\n  ")).replace("..,\n", "..\n")))?;
        }
        for (role, word) in [(Role::Destination, "destination"), (Role::Control, "control")] {
            let params = schema.params.iter().filter(|param| arguments::role(schema, param, *kind) == role);
            let names = params.map(|param| spell_name(&param.name)).collect::<Vec<_>>();
            if !names.is_empty() {
                writeln!(f, "  {word} {}", names.join(", "))?;
            }
        }
        writeln!(f, "  returns untrusted")?;
        if kind.only_reads() && !args.is_empty() {
            writeln!(f, "  saves nothing")?;
        }
        writeln!(f, "}}\n")
    }
}

impl Display for Draft<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(HEADER)?;
        for tool in &self.left_out {
            writeln!(f, "# Left out, for a name that is repeated, reserved or unprintable: {}\n", excerpt(&tool.name))?;
        }
        let tags =
            self.kinds.iter().map(|kind| kind.tag()).chain(self.features.iter().copied().filter_map(Feature::tag));
        writeln!(f, "tag {}\n", self.named(tags))?;
        self.tools.iter().try_for_each(|tool| self.write_tool(f, tool))?;
        self.write_rules(f)
    }
}

/// `text` as a string in a policy.
fn quoted(text: &str) -> String {
    Json::from(text).to_string()
}

/// The start of someone else's text, quoted, on one line.
fn excerpt(text: &str) -> String {
    let kept = text.chars().take(EXCERPT).collect::<String>();
    let cut = if kept.len() < text.len() { "…" } else { "" };
    visible(&quoted(&(kept + cut))).into_owned()
}
