//! Puts the proxy before the servers in a client's configuration file, and takes it out. Comments and layout are kept.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

/// The keys under which clients list their servers.
const LISTS: [&str; 3] = ["mcpServers", "servers", "context_servers"];
/// The keys under which they give a remote server's address, and the others that say how to reach it.
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
const REMOTE_KEYS: [&str; 2] = ["type", "headers"];
/// The variable of a wrapped remote server that holds those keys as they were.
const ORIGINAL: &str = "GATEWRIGHT_WRAPPED";
/// The variable that holds its headers, one a line.
pub const HEADERS: &str = "GATEWRIGHT_HEADER";

/// A client's configuration: JSON, which may have comments.
pub struct ClientConfig {
    path: PathBuf,
    before: String,
    root: CstRootNode,
}

/// One server in it.
pub struct ServerEntry {
    /// Its key.
    pub name: String,
    /// The folder of the one project that it serves, where a file lists several.
    pub project: Option<String>,
    object: CstObject,
    fields: Map<String, Value>,
}

impl ClientConfig {
    /// Reads the file at `path`. Symlinks are resolved, so that saving replaces the target and not the link.
    pub fn read(path: &Path) -> anyhow::Result<ClientConfig> {
        let read = || {
            let before = std::fs::read_to_string(path)?;
            let root = CstRootNode::parse(before.trim_start_matches('\u{feff}'), &ParseOptions::default())?;
            anyhow::Ok(ClientConfig { path: dunce::canonicalize(path)?, before, root })
        };
        read().with_context(|| format!("cannot read {} as JSON, so it is left as it is", path.display()))
    }

    /// The file's own path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The servers at the top, under `mcp` (VS Code's settings), and under each of `projects` (Claude Code's).
    pub fn servers(&self) -> anyhow::Result<Vec<ServerEntry>> {
        let top = self.root.object_value().context("the configuration is not a JSON object")?;
        let projects = top.object_value("projects").map(|projects| projects.properties()).unwrap_or_default();
        let holders = [top.object_value("mcp"), Some(top)].into_iter().flatten().map(|holder| (holder, None));
        let projects = projects.iter().filter_map(|project| Some((project.object_value()?, project.decoded_name())));
        let servers = holders.chain(projects).flat_map(|(holder, project)| {
            let lists = LISTS.iter().filter_map(move |key| holder.object_value(key));
            lists.flat_map(|list| list.properties()).map(move |server| (server, project.clone()))
        });
        let entries = servers.filter_map(|(server, project)| {
            let object = server.object_value()?;
            let Value::Object(fields) = object.to_serde_value()? else { return None };
            Some(ServerEntry { name: server.decoded_name()?, project, object, fields })
        });
        let entries = entries.collect::<Vec<_>>();
        for entry in &entries {
            ensure!(entry.fields.len() == entry.object.properties().len(), "`{}` has a key twice", entry.name);
        }
        ensure!(!entries.is_empty(), "{} has no server under `mcpServers` or `servers`", self.path.display());
        Ok(entries)
    }

    /// Writes the file, whole or not at all, if anything has changed. Says whether it has.
    pub fn save(&self) -> anyhow::Result<bool> {
        let mark = if self.before.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let text = format!("{mark}{}", self.root);
        let save = || {
            ensure!(std::fs::read_to_string(&self.path)? == self.before, "another program changed it meanwhile");
            let mut file = tempfile::NamedTempFile::new_in(self.path.parent().context("it is not a file")?)?;
            file.write_all(text.as_bytes())?;
            file.as_file().set_permissions(self.path.metadata()?.permissions())?;
            file.as_file().sync_all()?;
            Ok(file.persist(&self.path).map(drop)?)
        };
        if text == self.before {
            Ok(false)
        } else {
            save().map(|()| true).with_context(|| format!("cannot write {}", self.path.display()))
        }
    }
}

impl ServerEntry {
    /// A field that is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }

    /// The members of a field that is an object, such as `env`.
    pub fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let members = self.fields.get(key).and_then(Value::as_object).into_iter().flatten();
        members.map(|(name, value)| (name.clone(), spelled(value))).collect()
    }

    /// A remote server's headers, as the value of [`HEADERS`].
    pub fn header_lines(&self) -> String {
        self.pairs("headers").iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join("\n")
    }

    /// Whether the client is told not to start it.
    pub fn is_disabled(&self) -> bool {
        self.fields.get("disabled") == Some(&true.into()) || self.fields.get("enabled") == Some(&false.into())
    }

    /// Whether it is behind the proxy already.
    pub fn is_wrapped(&self) -> bool {
        let program = self.text("command").and_then(|command| Path::new(command).file_stem()?.to_str());
        program.is_some_and(|name| name.starts_with("gatewright"))
            && self.args().first().is_some_and(|arg| arg == "mcp")
    }

    /// The last arguments of `gatewright mcp` or `gatewright init`, which name this server.
    pub fn upstream(&self) -> anyhow::Result<Vec<String>> {
        if let Some(command) = self.text("command") {
            ensure!(self.fields.get("args").is_none_or(Value::is_array), "its `args` is not a list");
            return Ok(["--".to_owned(), command.to_owned()].into_iter().chain(self.args()).collect());
        }
        ensure!(self.text("type") != Some("sse"), "the proxy does not speak the old SSE transport");
        let url = URL_KEYS.iter().find_map(|key| self.text(key)).context("it has no `command` and no `url`")?;
        Ok(vec!["--url".to_owned(), url.to_owned()])
    }

    /// Has the client start `program` with `proxy_args`, and then [`ServerEntry::upstream`].
    pub fn wrap(&self, program: &str, proxy_args: Vec<String>) -> anyhow::Result<()> {
        let mut added = proxy_args;
        added.extend(self.upstream()?.into_iter().take(2));
        if let Some(command) = self.object.get("command") {
            command.set_value(program.into());
        } else {
            let mut original = self.fields.clone();
            original.retain(|key, _| URL_KEYS.contains(&key.as_str()) || REMOTE_KEYS.contains(&key.as_str()));
            self.remove(original.keys().map(String::as_str));
            if original.contains_key("type") {
                self.object.append("type", "stdio".into());
            }
            self.object.append("command", program.into());
            let env = self.object.object_value_or_set("env");
            if !self.header_lines().is_empty() {
                env.append(HEADERS, self.header_lines().into());
            }
            env.append(ORIGINAL, Value::Object(original).to_string().into());
        }
        let args = self.object.array_value_or_set("args");
        for (index, arg) in added.into_iter().enumerate() {
            args.insert(index, arg.into());
        }
        Ok(())
    }

    /// Undoes [`ServerEntry::wrap`].
    pub fn unwrap(&self) -> anyhow::Result<()> {
        let given = self.args();
        let Some(end) = given.iter().position(|arg| arg == "--") else { return self.unwrap_remote() };
        let (command, program) = self.object.get("command").zip(given.get(end + 1)).context("it names no server")?;
        command.set_value(program.as_str().into());
        if given.len() == end + 2 {
            self.remove(["args"]);
        } else {
            let args = self.object.array_value_or_set("args");
            args.elements().into_iter().take(end + 2).for_each(|arg| arg.remove());
            // On one line, the space after the last comma is left behind.
            if let [_, first, .., last, _] = args.children().as_slice()
                && first.is_whitespace()
                && !last.is_whitespace()
            {
                first.clone().remove();
            }
        }
        Ok(())
    }

    fn unwrap_remote(&self) -> anyhow::Result<()> {
        let original = self.fields.get("env").and_then(|env| env.get(ORIGINAL)?.as_str());
        let original: Map<String, Value> = serde_json::from_str(original.context("it was wrapped by hand")?)?;
        self.remove(["type", "command", "args"]);
        let env = self.object.object_value_or_set("env");
        [ORIGINAL, HEADERS].iter().filter_map(|name| env.get(name)).for_each(|variable| variable.remove());
        if env.properties().is_empty() {
            self.remove(["env"]);
        }
        for (key, value) in &original {
            self.object.append(key, input(value));
        }
        Ok(())
    }

    fn args(&self) -> Vec<String> {
        self.fields.get("args").and_then(Value::as_array).into_iter().flatten().map(spelled).collect()
    }

    fn remove<'k>(&self, keys: impl IntoIterator<Item = &'k str>) {
        keys.into_iter().filter_map(|key| self.object.get(key)).for_each(|field| field.remove());
    }
}

/// A value as text. It need not be a JSON string: a port is often written as a number.
fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(members.iter().map(|(k, v)| (k.clone(), input(v))).collect()),
    }
}
