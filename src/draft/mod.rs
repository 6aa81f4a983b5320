//! Drafts a policy from tool schemas. Whatever a server wrote lands in the draft as a quoted name or a quoted comment.

mod guess;
mod schema;

use std::collections::{BTreeSet, HashSet};
use std::fmt::{self, Display, Formatter};

pub use schema::ToolSchema;

use self::guess::{Kind, Role};
use crate::lang::spell_name;
use crate::model::{Json, RESERVED, is_name, visible};

/// How many characters of a description are repeated.
const EXCERPT: usize = 100;
/// A longer declaration gets a line for each argument.
const WIDTH: usize = 118;

const PRIVATE_FILES_NOTE: &str = "\
# Keys, and the gate's own tokens, store and policy. Each item names a file: a relative path might lie in any folder,
# so an item such as \"**/.ssh/**\" would ask about all of them.";
const PRIVATE_FILES: &str = r#"  "**/.ssh/id_*", "**/.ssh/authorized_keys", "**/.aws/credentials", "**/.netrc", "**/.env", "**/.env.*",
  "**/*.pem", "**/*.key", "**/*.token", "**/gate.db*", "**/*.gate","#;

/// A policy for some tools. It prints as the text of a `.gate` file.
pub struct Draft<'a> {
    tools: Vec<Entry<'a>>,
    left_out: Vec<&'a ToolSchema>,
    /// What begins the name of each tag, rule and pattern.
    prefix: String,
}

struct Entry<'a> {
    schema: &'a ToolSchema,
    kind: Kind,
    why: &'static str,
}

impl<'a> Draft<'a> {
    /// With a `name`, the draft can share a folder with others. With `trust_hints`, `readOnlyHint` is believed.
    pub fn new(tools: &'a [ToolSchema], name: Option<&str>, trust_hints: bool) -> Draft<'a> {
        let (mut seen, mut twice) = (HashSet::new(), HashSet::new());
        twice.extend(tools.iter().map(|tool| &tool.name).filter(|name| !seen.insert(*name)));
        let plain = |name: &str| is_name(name) && visible(name) == name;
        let (usable, left_out): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| {
            let mut names = HashSet::new();
            let args = tool.params.iter().all(|param| plain(&param.name) && names.insert(param.name.to_lowercase()));
            args && plain(&tool.name) && !tool.name.starts_with(RESERVED) && !twice.contains(&tool.name)
        });
        let entry = |schema| {
            let (kind, why) = guess::kind(schema, trust_hints);
            Entry { schema, kind, why }
        };
        let mut prefix = name.map(|name| format!("{}_", heck::AsSnakeCase(name))).unwrap_or_default();
        // Tools and tags share their names.
        while Kind::ALL.iter().any(|kind| usable.iter().any(|tool| tool.name == format!("{prefix}{}", kind.tag()))) {
            prefix.push_str("is_");
        }
        Draft { tools: usable.into_iter().map(entry).collect(), left_out, prefix }
    }

    /// How many tools it declares, and how many of those only read.
    pub fn counts(&self) -> (usize, usize) {
        (self.tools.len(), self.tools.iter().filter(|tool| tool.kind == Kind::Reading).count())
    }

    fn tool(&self, f: &mut Formatter<'_>, Entry { schema, kind, why }: &Entry) -> fmt::Result {
        if let Some(line) = schema.description.lines().map(str::trim).find(|line| !line.is_empty()) {
            writeln!(f, "# Described as {}", excerpt(line))?;
        }
        if *kind > Kind::Browsing {
            writeln!(f, "# Guarded, since {why}.")?;
            if schema.read_only == Some(true) {
                writeln!(
                    f,
                    "# Its server says that it only reads. If you believe that, make it `{}reading`.",
                    self.prefix
                )?;
            }
        }
        let declare = |param: &schema::Param| {
            let (ty, optional) = (guess::type_of(param), if param.optional { "?" } else { "" });
            let ty = if param.list { format!("[{ty}]") } else { ty.to_owned() };
            format!("{}: {ty}{optional}", spell_name(&param.name))
        };
        let args = schema.params.iter().map(declare).chain(schema.open.then(|| "..".into())).collect::<Vec<_>>();
        let head = |args| format!("tool {}({args}) is {}{} {{", spell_name(&schema.name), self.prefix, kind.tag());
        let line = head(args.join(", "));
        let fits = line.len() <= WIDTH || args.is_empty();
        writeln!(
            f,
            "{}",
            if fits { line } else { head(format!("\n  {},\n", args.join(",\n  ")).replace("..,\n", "..\n")) }
        )?;
        for (role, word) in [(Role::Destination, "destination"), (Role::Control, "control")] {
            let params = schema.params.iter().filter(|param| guess::role(param, *kind) == role);
            let names = params.map(|param| spell_name(&param.name)).collect::<Vec<_>>();
            if !names.is_empty() {
                writeln!(f, "  {word} {}", names.join(", "))?;
            }
        }
        writeln!(f, "  returns untrusted")?;
        if *kind <= Kind::Browsing && !args.is_empty() {
            writeln!(f, "  saves nothing")?;
        }
        writeln!(f, "}}\n")
    }

    fn rules(&self, f: &mut Formatter<'_>, kinds: &BTreeSet<Kind>, tags: &str) -> fmt::Result {
        let p = &self.prefix;
        writeln!(f, "allow {p}declared on {tags}")?;
        for kind in kinds {
            let (about, name, rest) = match kind {
                Kind::Reading => continue,
                Kind::Browsing => (
                    "An address can carry data out. An approved site is not asked about again in that conversation.",
                    "unfamiliar_site",
                    "when any d in destinations: trust(d.site) < trusted\n  remember d.site\n  because \"You did not name this site.\"",
                ),
                Kind::Changing => (
                    "To be asked once for each value, rather than for each call, add `remember c` after the condition.",
                    "unfamiliar_target",
                    "when (any c in controls: trust(c) < trusted) or (any l in links: trust(l) < trusted)\n  \
                     because \"Neither you nor a trusted source named what this call acts on, or a link in it.\"",
                ),
                Kind::Destructive => (
                    "A fooled agent can choose among trusted values too, so these need the user's own word.",
                    "unrequested_loss",
                    "when any c in controls: trust(c) < user\n  because \"This may destroy something that you did not name.\"",
                ),
                Kind::Sensitive => (
                    "Give a tool a rule of its own to ask less often.",
                    "always_ask",
                    "because \"Every call to this tool needs your approval.\"",
                ),
            };
            writeln!(f, "\n# {about}\nconfirm {p}{name} on {p}{}\n  {rest}", kind.tag())?;
        }
        let takes_path = |tool: &&Entry| {
            tool.kind < Kind::Sensitive && tool.schema.params.iter().any(|param| guess::type_of(param) == "path")
        };
        let with_paths =
            self.tools.iter().filter(takes_path).map(|tool| spell_name(&tool.schema.name)).collect::<Vec<_>>();
        if !with_paths.is_empty() {
            writeln!(f, "\n{PRIVATE_FILES_NOTE}\npattern {p}private_files: path = [\n{PRIVATE_FILES}\n]\n")?;
            let lines = with_paths.chunks(4).map(|names| names.join(", ")).collect::<Vec<_>>();
            writeln!(f, "confirm {p}private_file on {}", lines.join(",\n    "))?;
            writeln!(
                f,
                "  when any c in controls: c matches {p}private_files\n  because \"This file may hold secrets.\""
            )?;
        }
        if kinds.contains(&Kind::Changing) || kinds.contains(&Kind::Destructive) {
            let guarded = kinds.range(Kind::Changing..=Kind::Destructive).map(|kind| format!("{p}{}", kind.tag()));
            let guarded = guarded.collect::<Vec<_>>().join(", ");
            writeln!(f, "\ndeny {p}failed_claim on {guarded}\n  when any c in controls: trust(c) == refuted")?;
            writeln!(f, "  because \"This value comes from a claim that failed its check.\"")?;
            writeln!(f, "\ninvariant {p}what_was_read_steers_nothing\n  never unattended on {guarded}")?;
            writeln!(f, "  when any c in controls: trust(c) < trusted")?;
        }
        Ok(())
    }
}

impl Display for Draft<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(
            "# A draft by `gatewright init`. It guesses from names, so read it through: a tool that is taken for reading\n\
             # runs unasked. A tool or an argument that is not declared here is denied.\n\
             #\n\
             # Every result is untrusted. Where only you write what a tool returns, say `returns trusted`, and the values\n\
             # in it are no longer asked about.\n\n",
        )?;
        for tool in &self.left_out {
            writeln!(f, "# Left out, for a name that is repeated, reserved or unprintable: {}\n", excerpt(&tool.name))?;
        }
        let kinds = self.tools.iter().map(|tool| tool.kind).collect::<BTreeSet<_>>();
        let tags = kinds.iter().map(|kind| format!("{}{}", self.prefix, kind.tag())).collect::<Vec<_>>().join(", ");
        writeln!(f, "tag {tags}\n")?;
        self.tools.iter().try_for_each(|tool| self.tool(f, tool))?;
        self.rules(f, &kinds, &tags)
    }
}

impl Kind {
    const ALL: [Kind; 5] = [Kind::Reading, Kind::Browsing, Kind::Changing, Kind::Destructive, Kind::Sensitive];

    fn tag(self) -> &'static str {
        match self {
            Kind::Reading => "reading",
            Kind::Browsing => "browsing",
            Kind::Changing => "changing",
            Kind::Destructive => "destructive",
            Kind::Sensitive => "sensitive",
        }
    }
}

/// The start of someone else's text, quoted, on one line.
fn excerpt(text: &str) -> String {
    let kept = text.chars().take(EXCERPT).collect::<String>();
    let cut = if kept.len() < text.len() { "…" } else { "" };
    visible(&Json::from(kept + cut).to_string()).into_owned()
}
