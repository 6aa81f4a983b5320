//! `gatewright wrap` and `gatewright unwrap`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use heck::ToSnakeCase;

use super::options::default_state;
use super::{Exit, Outcome};
use crate::door::mcp::config::{ClientConfig, HEADERS, ServerEntry};
use crate::model::visible;
use crate::permit::sha256_hex;

const KEPT: &str = "\n  That policy was there already. If the server's tools or folders have changed, unwrap it, delete \
                    that file and wrap it again.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The folder for the policy, which gets a draft for each server that has none [default: one in the state folder]
    #[arg(long, value_name = "DIR")]
    policy: Option<PathBuf>,
    /// The folder for the store, the signing key and the tokens
    #[arg(long, env = "GATEWRIGHT_STATE", value_name = "DIR", default_value = default_state())]
    state: PathBuf,
}

/// The servers to change.
#[derive(clap::Args)]
pub struct Target {
    /// The client's configuration, such as .mcp.json or claude_desktop_config.json
    #[arg(value_name = "CONFIG")]
    config: PathBuf,
    /// Change only this server; repeat it for more
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
}

pub fn wrap(args: Args) -> Outcome {
    let config = ClientConfig::read(&args.target.config)?;
    let state = std::path::absolute(&args.state)?;
    let default = || state.join("policies").join(short_hash(&config.path().to_string_lossy()));
    let policy = std::path::absolute(args.policy.unwrap_or_else(default))?;
    let program = std::env::current_exe()?;
    let text = |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"));
    let (exit, changed) = args.target.change(&config, |server| {
        if server.is_wrapped() || server.is_disabled() {
            return Ok(if server.is_wrapped() { "already wrapped" } else { "disabled, so left as it is" }.into());
        }
        let name = policy_name(server);
        let (file, prefix) = (policy.join(format!("{name}.gate")), format!("{name}."));
        let is_new = !file.exists();
        let summary = if is_new { draft(&program, server, &name, &file, config.path())? } else { KEPT.to_owned() };
        // Load the whole folder: one bad file would stop every server that shares it.
        if let Err(fault) = crate::lang::load(&policy) {
            is_new.then(|| std::fs::remove_file(&file)).transpose()?;
            bail!(fault);
        }
        let options = ["mcp", &text(&policy)?, "--state", &text(&state)?, "--name", &name, "--prefix", &prefix];
        server.wrap(&text(&program)?, options.map(str::to_owned).into())?;
        Ok(format!("wrapped, under {}{summary}", file.display()))
    })?;
    if changed {
        anstream::println!("Restart the client. To undo this: gatewright unwrap {}", args.target.config.display());
    }
    Ok(exit)
}

pub fn unwrap(target: Target) -> Outcome {
    let (exit, _) = target.change(&ClientConfig::read(&target.config)?, |server| {
        let done = server.is_wrapped().then(|| server.unwrap()).transpose()?;
        Ok(if done.is_some() { "unwrapped" } else { "not wrapped" }.into())
    })?;
    Ok(exit)
}

impl Target {
    /// Edits each chosen server, saves the file, and says whether it changed. One that fails stays as it was.
    fn change(
        &self,
        config: &ClientConfig,
        edit: impl Fn(&ServerEntry) -> anyhow::Result<String>,
    ) -> anyhow::Result<(Exit, bool)> {
        let (servers, mut exit) = (config.servers()?, Exit::Done);
        for name in &self.only {
            ensure!(servers.iter().any(|server| server.name == *name), "there is no server called `{name}`");
        }
        for server in servers.iter().filter(|server| self.only.is_empty() || self.only.contains(&server.name)) {
            let outcome = edit(server).unwrap_or_else(|error| {
                exit = Exit::CheckFailed;
                format!("NOT changed: {error:#}")
            });
            anstream::println!("{}: {}", visible(&server.name), visible(&outcome));
        }
        Ok((exit, config.save()?))
    }
}

/// A name for the server that is valid as a rule prefix and as a file name. A hash keeps similar names apart.
fn policy_name(ServerEntry { name, project, .. }: &ServerEntry) -> String {
    let plain = name.to_snake_case().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let hash = short_hash(&project.as_ref().map_or_else(|| name.clone(), |project| format!("{project}\0{name}")));
    match plain {
        _ if !plain.starts_with(|c: char| c.is_ascii_alphabetic()) => format!("server_{hash}"),
        _ if plain != *name || project.is_some() => format!("{plain}_{hash}"),
        _ => plain,
    }
}

fn short_hash(text: &str) -> String {
    sha256_hex(text.as_bytes()).chars().take(6).collect()
}

/// Runs `gatewright init` in the server's own environment, and returns the summary lines that it printed.
fn draft(program: &Path, server: &ServerEntry, name: &str, file: &Path, config: &Path) -> anyhow::Result<String> {
    // If the configuration is in an editor's folder, such as `.vscode`, the project is that folder's parent.
    let folder = config.parent().unwrap_or(config);
    let is_editors = [".vscode", ".cursor", ".gemini", ".zed", ".roo"].iter().any(|name| folder.ends_with(name));
    let project = folder.parent().filter(|_| is_editors).unwrap_or(folder);
    let project = server.project.as_deref().map(Path::new).filter(|own| own.is_dir()).unwrap_or(project);
    let expand = |text: &str| expand(text, project);
    let mut init = Command::new(program);
    init.args(["init", "--name", name, "--prefix", &format!("{name}."), "--output"]).arg(file);
    init.args(server.upstream()?.iter().map(|arg| expand(arg)).collect::<anyhow::Result<Vec<_>>>()?);
    init.current_dir(project.join(expand(server.text("cwd").unwrap_or_default())?)).env_remove(HEADERS);
    if let Some(file) = server.text("envFile").map(expand).transpose()? {
        let variables = dotenvy::from_path_iter(project.join(&file)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        // Drop the parser's own message: it would quote the line, which may hold a key.
        init.envs(variables.ok().with_context(|| format!("cannot read its `envFile`, {file}"))?);
    }
    let headers = Some((HEADERS.to_owned(), server.header_lines())).filter(|(_, lines)| !lines.is_empty());
    for (variable, value) in server.pairs("env").into_iter().chain(headers) {
        init.env(variable, expand(&value)?);
    }
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    let ran = init.stdin(Stdio::null()).output().context("cannot start the server")?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ensure!(ran.status.success(), "{}", said.trim().replace('\n', "\n  "));
    let ours = said.lines().filter(|line| line.ends_with(super::init::READ_IT) || line.starts_with(super::init::LETS));
    Ok(ours.flat_map(|line| ["\n  ", line]).collect())
}

/// Fills in `${NAME}`, `${env:NAME}`, `${NAME:-default}` and the editors' own variables, as the client will.
fn expand(text: &str, project: &Path) -> anyhow::Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => Some(project.to_string_lossy().into_owned()),
            "userHome" => std::env::home_dir().map(|home| home.to_string_lossy().into_owned()),
            variable => std::env::var(variable).ok(),
        };
        let value = value.or(default.map(str::to_owned));
        expanded.extend([before, &value.with_context(|| format!("set `{name}` in the environment, to start it"))?]);
        rest = after;
    }
    Ok(expanded + rest)
}
