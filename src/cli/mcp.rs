//! `gatewright mcp`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::http::{HeaderName, HeaderValue};
use smol_str::SmolStr;
use tokio::net::TcpListener;
use tracing_subscriber::filter::LevelFilter;
use url::Url;

use super::options::{LinkArgs, default_state, duration, name};
use super::serve::{LogFormat, start_log, stop_signal};
use super::{Exit, Outcome, input};
use crate::door::GateClient;
use crate::door::mcp::{self, Access, Endpoint, Lease, Options, Proxy, Upstream};
use crate::lang::Program;
use crate::model::{Json, Opening, from_json, visible};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("upstream").args(["url", "command"]).required(true))]
#[command(mut_arg("state", |state| state.default_value(default_state())))]
#[command(override_usage = "gatewright mcp [OPTIONS] <POLICY> -- <SERVER COMMAND>...
       gatewright mcp [OPTIONS] <POLICY> --url <URL>")]
pub struct Args {
    #[command(flatten)]
    link: LinkArgs,
    /// What the policy calls this server, as `args.server` of "mcp:descriptions" and its like
    #[arg(long, default_value = "unnamed", value_parser = name)]
    name: SmolStr,
    /// What the policy puts before the name of each of this server's tools
    #[arg(long, value_parser = name)]
    prefix: Option<SmolStr>,
    /// The conversation's scope, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with = "conversation_id", value_parser = scope)]
    scope: Option<Json>,
    /// Open or join the conversation with this key [default: the one that the proxies on the state folder share]
    #[arg(long, env = "GATEWRIGHT_CONVERSATION", value_name = "KEY", value_parser = name)]
    conversation: Option<SmolStr>,
    /// Join the conversation that a host opened
    #[arg(long, env = "GATEWRIGHT_CONVERSATION_ID", value_name = "ID", value_parser = name)]
    conversation_id: Option<SmolStr>,
    /// The shared conversation ends once no proxy has run for this long
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    forget_after: Duration,
    /// How long a call is held for a person; keep it below the client's time-out
    #[arg(long, value_name = "TIME", default_value = "45s", value_parser = duration)]
    wait: Duration,
    /// How long the server may take over a request
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    timeout: Duration,
    /// Take approvals on the page alone, never in the client's own form
    #[arg(long)]
    page_only: bool,
    /// Where the embedded store's approval page is served, once a call waits
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    page_listen: String,
    /// Serve Streamable HTTP at /mcp on this address, in place of standard input and output
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The file that holds the bearer token which HTTP clients must send; needed beyond loopback
    #[arg(long, value_name = "FILE", requires = "listen")]
    listen_token_file: Option<PathBuf>,
    #[command(flatten)]
    server: UpstreamArgs,
}

/// The MCP server.
#[derive(clap::Args)]
pub struct UpstreamArgs {
    /// The MCP server's Streamable HTTP endpoint, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<Url>,
    /// A header for that endpoint, as `Name: value`; repeat it for more
    #[arg(long = "header", env = "GATEWRIGHT_HEADER", hide_env_values = true, value_name = "HEADER")]
    #[arg(value_delimiter = '\n')]
    headers: Vec<String>,
    /// The command that starts the MCP server
    #[arg(last = true, value_name = "SERVER COMMAND")]
    pub command: Vec<OsString>,
}

impl UpstreamArgs {
    pub fn upstream(&self) -> anyhow::Result<Option<Upstream>> {
        let Some(url) = &self.url else {
            return Ok(self
                .command
                .split_first()
                .map(|(program, args)| Upstream::Command(program.clone(), args.to_vec())));
        };
        let header = |text: &String| {
            let (name, value) = text.split_once(':')?;
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        // The message does not repeat the header, which may hold a key.
        let headers = self.headers.iter().map(header).collect::<Option<_>>().context("a header is `Name: value`")?;
        Ok(Some(Upstream::Http(Endpoint::new(url.clone(), headers)?)))
    }
}

pub fn run(args: Args) -> Outcome {
    start_log(LogFormat::Text, LevelFilter::INFO);
    // One thread: a relay mostly waits, and each hand-over between threads adds to every call.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(crate::cli::STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(args));
    // Do not wait for the runtime's tasks: a pending read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: Args) -> Outcome {
    let stop = stop_signal()?;
    let upstream = args.server.upstream()?.context("name the MCP server: `-- COMMAND...` or `--url URL`")?;
    let link = args.link.open().await?;
    if let GateClient::Embedded(gate, _) = &link {
        // Skip this when joining a named conversation: its host may have tools of its own in the same policy.
        if args.conversation.is_none() && args.conversation_id.is_none() {
            check_needs(&gate.program(), args.scope.as_ref())?;
        }
        tokio::spawn(gate.clone().watch_policy(args.link.gate.policy.policy.clone()));
    }
    let (state, principal) = (&args.link.gate.store.state, args.link.principal());
    let lease =
        (args.conversation_id.is_none() && args.conversation.is_none()).then(|| Lease::take(state, args.forget_after));
    let lease = lease.transpose().with_context(|| format!("cannot share a conversation in {}", state.display()))?;
    let conversation = match args.conversation_id {
        Some(id) => id,
        None => {
            let key = args.conversation.or(lease.as_ref().map(|lease| lease.key.clone()));
            link.open_conversation(Opening { key, scope: args.scope, ..principal.clone().into() }).await?
        }
    };
    let files =
        [state.join("host.token"), state.join("approver.token")].into_iter().chain(args.link.token_file.clone());
    let secrets = files.filter_map(|file| input::token(&file).ok()).collect();
    let options = Options {
        upstream,
        name: args.name,
        prefix: args.prefix.unwrap_or_default(),
        principal,
        conversation,
        wait: args.wait,
        timeout: args.timeout,
        forms: !args.page_only,
        hides_denied: !args.link.gate.observe,
        page_address: args.page_listen,
        secrets,
    };
    let proxy = Proxy::new(link, options);
    match &args.listen {
        Some(address) => {
            listen(proxy, address, args.listen_token_file.as_deref().map(input::token).transpose()?, stop).await?
        }
        None => mcp::serve_stdio(proxy, stop).await?,
    }
    Ok(Exit::Done)
}

/// Refuses a policy that would deny calls for want of something that the proxy cannot give.
fn check_needs(program: &Program, scope: Option<&Json>) -> anyhow::Result<()> {
    if let Some(tool) = program.tools.iter().find(|tool| tool.resource.is_some()) {
        bail!(
            "the policy's tool `{}` takes a `resource`, which only a host can give; look the record up in the rule \
             instead, or join a host's conversation with --conversation",
            visible(&tool.name)
        );
    }
    let is_given = |name: &str| scope.is_some_and(|scope| scope.get(name).is_some());
    match program.scope.fields.iter().find(|field| !field.optional && !is_given(&field.name)) {
        Some(field) => bail!("the policy needs `scope.{}`; give it with --scope", visible(&field.name)),
        None => Ok(()),
    }
}

fn scope(text: &str) -> anyhow::Result<Json> {
    Some(from_json::<Json>(text.as_bytes())?).filter(|json| json.as_object().is_some()).context("expected an object")
}

async fn listen(
    proxy: Arc<Proxy>,
    address: &str,
    token: Option<String>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let local = listener.local_addr()?;
    ensure!(local.ip().is_loopback() || token.is_some(), "listening beyond loopback needs --listen-token-file");
    anstream::println!("listening on http://{local}/mcp");
    mcp::serve_http(proxy, listener, token.map_or(Access::Loopback, Access::Token), stop).await;
    Ok(())
}
