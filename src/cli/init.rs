//! `gatewright init`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use super::input::Lines;
use super::mcp::UpstreamArgs;
use super::options::duration;
use super::{Exit, Outcome, block_on};
use crate::door::GateClient;
use crate::door::mcp::{self, Options, Proxy, Upstream};
use crate::draft::{Draft, DraftOptions, ToolSchema, workspaces};
use crate::gate::{Gate, Settings};
use crate::lang::{self, Program, SourceFile};
use crate::model::{MAX_MESSAGE_BYTES, Principal, visible};

pub const READ_IT: &str = "Read the draft before you use it.";
pub const LETS: &str = "It lets the agent change files in";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("tools").args(["files", "url", "command"]).required(true).multiple(true))]
#[command(override_usage = "gatewright init [OPTIONS] -- <SERVER COMMAND>...
       gatewright init [OPTIONS] --url <URL>
       gatewright init [OPTIONS] <FILE>...")]
pub struct Args {
    /// JSON files of tool schemas, in the shape of MCP, OpenAI or Anthropic; `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the draft to this new file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Begin the draft's tags and rules with this, so that it can share a folder with other drafts
    #[arg(long, value_parser = word)]
    name: Option<String>,
    /// Begin each tool's name with this, as `gatewright mcp --prefix` does
    #[arg(long, value_parser = super::options::name)]
    prefix: Option<smol_str::SmolStr>,
    /// Let the agent change files in this folder unasked [default: the folders on the server's command line]
    #[arg(long = "workspace", value_name = "DIR")]
    workspaces: Vec<PathBuf>,
    /// Ask about every change to a file that the user did not name
    #[arg(long, conflicts_with = "workspaces")]
    no_workspace: bool,
    /// Believe a server that says a tool only reads, even if its name does not
    #[arg(long)]
    trust_hints: bool,
    /// How long the server may take over a request
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    server: UpstreamArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let mut tools = Vec::new();
        for file in &args.files {
            let mut values = Lines::spread(Some(file), MAX_MESSAGE_BYTES)?;
            while let Some(value) = values.next()? {
                let read = value.map_err(anyhow::Error::msg).and_then(ToolSchema::read_all);
                tools.extend(read.map_err(|why| anyhow!(values.locate(why))).context("cannot read the tools")?);
            }
        }
        if let Some(upstream) = args.server.upstream()? {
            tools.extend(live_tools(upstream, args.timeout).await?);
        }
        let found = args.workspaces.is_empty() && !args.no_workspace;
        let folders = if found { workspaces(&args.server.command) } else { args.workspaces.clone() };
        let options = DraftOptions {
            name: args.name.as_deref(),
            tool_prefix: args.prefix.as_deref().unwrap_or_default(),
            workspaces: spellings(&folders)?,
            trust_hints: args.trust_hints,
        };
        let draft = Draft::new(&tools, options);
        let ((declared, reading), text) = (draft.counts(), draft.to_string());
        ensure!(declared > 0, "there is no tool to draft a policy for");
        text.parse::<Program>()?;
        let text = lang::format(&SourceFile { path: "draft.gate".into(), text })?;
        match &args.output {
            Some(path) => File::create_new(path)
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .with_context(|| format!("cannot create {}", path.display()))?,
            None => std::io::stdout().write_all(text.as_bytes())?,
        }
        let (guarded, left_out) = (declared - reading, tools.len() - declared);
        anstream::eprintln!("{reading} reading, {guarded} guarded, {left_out} left out. {READ_IT}");
        for folder in draft.open_folders() {
            anstream::eprintln!("{LETS} {} unasked.", visible(folder));
        }
        Ok(Exit::Done)
    })
}

/// Each folder as it was given, and with its links followed, since a server may report either.
fn spellings(folders: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let mut spellings = Vec::new();
    for folder in folders {
        let given: PathBuf = std::path::absolute(folder)?.components().collect();
        for path in [dunce::canonicalize(&given).unwrap_or_else(|_| given.clone()), given] {
            let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?.to_owned();
            if !spellings.contains(&text) && !text.contains("..") {
                spellings.push(text);
            }
        }
    }
    Ok(spellings)
}

/// Lists a live server's tools through the MCP proxy, behind a gate that permits nothing.
async fn live_tools(upstream: Upstream, timeout: Duration) -> anyhow::Result<Vec<ToolSchema>> {
    let link = GateClient::from(Gate::open("tool none()".parse::<Program>()?, Settings::in_memory()).await?);
    let principal = Principal::new("init");
    let conversation = link.open_conversation(principal.clone().into()).await?;
    let (name, prefix, wait, forms, hides_denied, page_address, secrets) = Default::default();
    let options = Options {
        upstream,
        name,
        prefix,
        principal,
        conversation,
        wait,
        timeout,
        forms,
        hides_denied,
        page_address,
        secrets,
    };
    mcp::list_tools(Proxy::new(link, options)).await
}

fn word(text: &str) -> anyhow::Result<String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        plain && text.starts_with(|c: char| c.is_ascii_alphabetic()),
        "a letter, then letters, digits, `_` and `-`"
    );
    Ok(text.to_owned())
}
