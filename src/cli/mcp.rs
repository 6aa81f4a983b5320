//! `gatewright mcp`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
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
use crate::model::Opening;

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
    headers: Vec<String>,
    /// The command that starts the MCP server
    #[arg(last = true, value_name = "SERVER COMMAND")]
    command: Vec<OsString>,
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
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: Args) -> Outcome {
    let stop = stop_signal()?;
    let upstream = args.server.upstream()?.context("name the MCP server: `-- COMMAND...` or `--url URL`")?;
    let link = args.link.open().await?;
    if let GateClient::Embedded(gate, _) = &link {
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
            link.open_conversation(Opening { key, ..principal.clone().into() }).await?
        }
    };
    let files =
        [state.join("host.token"), state.join("approver.token")].into_iter().chain(args.link.token_file.clone());
    let secrets = files.filter_map(|file| input::token(&file).ok()).collect();
    let Args { name, wait, timeout, page_only, page_listen: page_address, .. } = args;
    let options =
        Options { upstream, name, principal, conversation, wait, timeout, forms: !page_only, page_address, secrets };
    let proxy = Proxy::new(link, options);
    match &args.listen {
        Some(address) => {
            listen(proxy, address, args.listen_token_file.as_deref().map(input::token).transpose()?, stop).await?
        }
        None => mcp::serve_stdio(proxy, stop).await?,
    }
    Ok(Exit::Done)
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
