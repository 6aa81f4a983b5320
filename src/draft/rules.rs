//! The rules of a draft. In each text, `@` stands for the prefix of the draft's names.

use std::fmt::{self, Formatter};

use super::arguments::risky_setting;
use super::kind::Kind;
use super::{Draft, Feature, quoted};
use crate::lang::spell_name;

const PRIVATE_FILES: &str = r#"
# Keys, and the gate's own tokens, store and policy.
pattern @private_files: regex = [
  """(?is)(.*[/\\,])?\.(ssh|aws|azure|gnupg|kube|docker|gatewright|netrc|npmrc|pypirc|pgpass|git-credentials)(\W.*)?""",
  """(?is)(.*[/\\,])?\.(config|codex|gemini|password-store|terraform\.d|m2|claude\.json|mcp\.json|my\.cnf|s3cfg|boto)(\W.*)?""",
  """(?is)(.*[/\\,])?(\.[\w.-]*(token|history)|(auth|mcp|tokens?|kubeconfig|claude_desktop_config)\.json|kubeconfig)\W*""",
  """(?is).*(credentials?|secrets?|service[_-]?account)([._-][\w.-]*)?\.(json|ya?ml|toml|ini|txt|xml|db)\W*""",
  """(?is)(.*[/\\,])?(\.env|id_(rsa|dsa|ecdsa|ed25519)|authorized_keys|gate\.db).*""",
  """(?is)(.*[/\\,])?(credentials|secrets?|shadow|environ)(\.(json|ya?ml|toml))?([/\\].*|\W*)""",
  """(?is).*\.(env|pem|key|p12|pfx|keystore|jks|kdbx|ppk|tfstate(\.backup)?|tfvars|token|gate)([^\w.].*|\W*)""",
]
pattern @example_files: regex = ["""(?i)([\w-][\w .-]*/|\.?/)*\.env\.(example|sample|template|dist)"""]

confirm @private_file on @with_files
  when any c in controls: c matches @private_files and not c matches @example_files
  because "This file may hold secrets."
"#;
const BROWSING: &str = r#"
pattern @web_address: regex = [
  """(?i)https?://[a-z0-9]+((\.|-+)[a-z0-9]+)*(:[0-9]+)?([/?#][^\s\\]*)?""",
  """(?i)(www\.([a-z0-9]+(\.|-+))*[a-z0-9]+\.[a-z]{2,}|([a-z0-9]+(\.|-+))*[a-z0-9]+\.(com|org|net|io|dev|edu|gov|example))(/[a-z0-9_./?=&%#+-]*)?""",
]

# An address can carry data out, so each new site is asked about.
confirm @unfamiliar_site on @browsing
  when any l in links: trust(l.site) < trusted
  remember l.site for 90d
  because "You did not name this site."

confirm @unusual_address on @browsing
  when any d in destinations: trust(d) < trusted and (not d matches @web_address or links.length == 0)
  because "This is not an ordinary web address, and you did not name it."
"#;

const QUERYING: &str = r#"
pattern @one_select: regex = ["""(?is)\s*(select|with)\s[^;]*;?\s*"""]
pattern @sql_with_effect: regex = [
  """(?is).*\b(insert|update|delete|merge|into|load_extension|nextval|setval|set_config|lo_\w+|dblink\w*).*""",
  # Some databases read files and addresses as tables.
  """(?is).*\b(pg_\w+|read_\w+|\w+_scan|load_file|readfile|writefile|file|url|s3|remote|glob|query)\W*\(.*""",
  """(?is).*(\.\W*pg_(read|ls|stat_file|terminate|cancel)|\b(from|join)[\s(]*'|://).*""",
]

confirm @not_a_plain_query on @querying
  when any c in controls: not c matches @one_select or c matches @sql_with_effect
  because "This may do more than read."
"#;

const EDITING: &str = r#"
# Files that a shell, Git, CI or an agent runs or obeys without being asked.
pattern @startup_files: regex = [
  """(?is)(.*[/\\])?\.(git|github|husky|vscode|claude|cursor|codex|gemini|config)([/\\].*)?""",
  """(?is)(.*[/\\])?(\.\w*(rc|profile|shenv|login)|\.gitconfig|\.mcp\.json|\.gitlab-ci\.yml|(claude|agents|gemini)\.md)([/\\].*)?""",
]

confirm @startup_file on @editing
  when any c in controls: c matches @startup_files
  because "Other programs run or obey what is in this file."
"#;
const EDITING_ANYWHERE: &str = r#"
confirm @unnamed_file on @editing
  when any c in controls: trust(c) < user
  because "You did not name this file."
"#;
const EDITING_IN_WORKSPACE: &str = r#"
confirm @outside_workspace on @editing
  when any c in controls: trust(c) < user and not c matches @workspace
  because "You did not name this file, and it is hidden or outside the workspace."
"#;
/// One step of a path that is not hidden, and neither climbs nor holds a variable or a second path.
const PLAIN_STEP: &str = r"[\w\[(][\w .()\[\]+@-]*";

const NOTING: &str = r#"
confirm @keeps_notes on @noting
  when conversation.trust < trusted
  remember tool for 90d
  because "What the agent notes down may have come from something that it read, and it will read the note again."
"#;

const INTERACTING: &str = r#"
# The gate cannot tell what a click does. To be asked about each one, delete the `remember` line.
confirm @acts_on_page on @interacting
  remember tool
  because "This acts on the open page, with your sign-in if it has one."
"#;
const TYPING: &str = r#"
confirm @unfamiliar_text on @typing
  when any c in controls: trust(c) < trusted
  because "This types text into the page that you did not give."
"#;

const SENDING: &str = r#"
confirm @unfamiliar_destination on @sending
  when any d in destinations: trust(d) < trusted
  remember d for 90d
  because "Neither you nor a trusted source named this destination."
"#;
const TARGETS: &str = r#"
confirm @unfamiliar_target on @changing
  when any c in controls: trust(c) < trusted and not c in destinations
  because "Neither you nor a trusted source gave one of the values that steer this call."
"#;
const LINKS: &str = r#"
confirm @unfamiliar_link on @changing
  when any l in links: trust(l) < trusted
  remember l
  because "This carries a link or an address that neither you nor a trusted source gave."
"#;
const CHANGING: &str = r#"
deny @failed_claim on @changing
  when any c in controls: trust(c) == refuted
  because "This value comes from a claim that failed its check."

invariant @what_was_read_steers_nothing
  never unattended on @changing
  when any c in controls: trust(c) < trusted
"#;

const DESTRUCTIVE: &str = r#"
# That you named a thing does not show that you want it deleted or stopped.
confirm @hard_to_undo on @destructive
  because "This may be hard to undo."
"#;

const SENSITIVE: &str = r#"
# Give a tool a rule of its own to ask less often.
confirm @always_ask on @sensitive
  because "Every call to this tool needs your approval."
"#;

impl Draft<'_> {
    pub(super) fn write_rules(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "allow {}declared on {}", self.prefix, self.named(self.kinds.iter().map(|kind| kind.tag())))?;
        // A rule that could never fire would be a warning, so each is written only if some tool needs it.
        for feature in &self.features {
            let text = match feature {
                Feature::Files => PRIVATE_FILES,
                Feature::Typing => TYPING,
                Feature::Sending => SENDING,
                Feature::Targets if self.features.contains(&Feature::Sending) => TARGETS,
                Feature::Targets => &TARGETS.replace(" and not c in destinations", ""),
                Feature::Links => LINKS,
            };
            self.write_named(f, text)?;
        }
        for kind in &self.kinds {
            let text = match kind {
                Kind::Reading => "",
                Kind::Browsing => BROWSING,
                Kind::Querying => QUERYING,
                Kind::Editing => EDITING,
                Kind::Noting => NOTING,
                Kind::Interacting => INTERACTING,
                Kind::Changing => CHANGING,
                Kind::Destructive => DESTRUCTIVE,
                Kind::Sensitive => SENSITIVE,
            };
            self.write_named(f, text)?;
            if *kind == Kind::Editing {
                self.write_workspace(f)?;
            }
        }
        self.write_settings(f)
    }

    fn write_named(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        f.write_str(&text.replace('@', &self.prefix))
    }

    fn write_workspace(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.workspaces.is_empty() {
            return self.write_named(f, EDITING_ANYWHERE);
        }
        writeln!(
            f,
            "\n# The agent may change these files unasked: all that is not hidden, by its full or relative path."
        )?;
        writeln!(f, "pattern {}workspace: regex = [", self.prefix)?;
        let slash = if cfg!(windows) { r"[/\\]" } else { "/" };
        let below = format!("({slash}{PLAIN_STEP})*{slash}?");
        let roots = self.workspaces.iter().map(|folder| regex::escape(folder).replace(r"\\", slash));
        for root in roots.chain([format!(r"(\.|{PLAIN_STEP})")]) {
            let item = format!("{root}{below}");
            let is_plain = !item.contains('"') && crate::model::visible(&item) == item && !item.contains('\n');
            writeln!(f, "  {},", if is_plain { format!(r#""""{item}""""#) } else { quoted(&item) })?;
        }
        writeln!(f, "]")?;
        self.write_named(f, EDITING_IN_WORKSPACE)
    }

    /// A rule for each tool that has a flag such as `force`, or a choice such as `delete`.
    fn write_settings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let steered = self.tools.iter().filter(|tool| tool.kind < Kind::Destructive && tool.kind != Kind::Noting);
        let tools = steered
            .filter(|tool| tool.kind != Kind::Editing || tool.schema.read_only != Some(true))
            .filter_map(|tool| {
                let tests = tool.schema.params.iter().filter_map(|param| risky_setting(tool.schema, param, tool.kind));
                Some((tool, tests.collect::<Vec<_>>().join(" or "))).filter(|(_, test)| !test.is_empty())
            });
        for (index, (tool, test)) in tools.enumerate() {
            writeln!(f, "\nconfirm {}risky_setting_{} on {}", self.prefix, index + 1, spell_name(&tool.name))?;
            writeln!(
                f,
                "  when {test}\n  because \"One of its settings may make this call do more than usual, or it replaces a text.\""
            )?;
        }
        Ok(())
    }
}
