//! `gatewright serve`.

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use url::Url;

use super::options::{GateArgs, duration, web_url};
use super::{Exit, Outcome, block_on};
use crate::door::http::{self, App};
use crate::gate::{Gate, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gate: GateArgs,
    /// The address to listen on; port 0 picks a free one
    #[arg(long, env = "GATEWRIGHT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7411")]
    listen: String,
    /// The address at which approvers reach this server [default: the one listened on]
    #[arg(long, env = "GATEWRIGHT_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,
    /// Stop when standard input ends, so that the server cannot outlive the program that started it. Such
    /// a server never downloads the model
    #[arg(long)]
    until_input_ends: bool,
    /// Give back the spends of a permit that expires unredeemed; only if every executor redeems its permits
    #[arg(long, env = "GATEWRIGHT_RELEASE_UNREDEEMED", value_parser = clap::builder::BoolishValueParser::new())]
    release_unredeemed: bool,
    /// Make no host.token and no approver.token, which are good for every tenant; use `token issue` instead
    #[arg(long, env = "GATEWRIGHT_NO_TOKEN_FILES", value_parser = clap::builder::BoolishValueParser::new())]
    no_token_files: bool,
    /// How long a conversation's token lasts
    #[arg(long, env = "GATEWRIGHT_CONVERSATION_TOKEN_LIFETIME", value_name = "TIME", default_value = "24h", value_parser = duration)]
    conversation_token_lifetime: std::time::Duration,
    #[command(flatten)]
    webhook: super::webhook::WebhookArgs,
    /// The form of the log, on standard error
    #[arg(long, env = "GATEWRIGHT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info, or debug, which adds a line for each decision
    #[arg(long, env = "GATEWRIGHT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    oidc: super::oidc::OidcArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start_log(format: LogFormat, level: LevelFilter) {
    // Log only this crate, since others could quote a request. Ignore write errors, so that a full disk stops nothing.
    let only_ours = tracing_subscriber::registry().with(Targets::new().with_target("gatewright", level));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => only_ours.with(lines).init(),
        LogFormat::Json => only_ours.with(lines.json().flatten_event(true)).init(),
    }
}

pub fn run(args: Args) -> Outcome {
    start_log(args.log_format, args.log_level);
    // Raise the limit on open files: at the usual 1,024, connections could leave none for the store or the policy.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    block_on(async {
        let stop = stop_signal()?;
        // With SIGXFSZ caught, a write past a limit on file size fails as on a full disk, and does not end the process.
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25))?;
        let oidc = args.oidc.client()?;
        // No model download with `--until-input-ends`: such a server is a client's own, and may live for only seconds.
        let (program, settings) = args.gate.load(!args.until_input_ends)?;
        let gate = Gate::open(
            program,
            Settings {
                token_files: !args.no_token_files,
                conversation_token_lifetime: args.conversation_token_lifetime,
                release_unredeemed: args.release_unredeemed,
                ..settings
            },
        )
        .await?;
        let listener =
            TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
        let local = format!("http://{}", listener.local_addr()?);
        let public_url = args.public_url.as_ref().map_or(local.as_str(), Url::as_str).trim_end_matches('/').into();
        tokio::spawn(gate.clone().watch_policy(args.gate.policy.policy.clone()));
        if args.release_unredeemed {
            tokio::spawn(gate.clone().watch_permits());
        }
        tokio::spawn(crate::review::keep_index(gate.clone()));
        if gate.settings().observe {
            tracing::warn!("observe mode: verdicts are recorded and not enforced");
        }
        args.webhook.start(&gate, &args.gate.store.state, &public_url).await?;
        let (stopping_now, stopping) = watch::channel(false);
        match args.no_token_files {
            true => anstream::println!("listening on {local}; `gatewright token issue` makes tokens"),
            false => anstream::println!("listening on {local}; the tokens are in {}", args.gate.store.state.display()),
        }
        let stop = async {
            tokio::select! {
                () = stop => {}
                () = end_of_input(), if args.until_input_ends => {}
            }
            stopping_now.send_replace(true);
        };
        http::serve(listener, http::router_with_oidc(App { gate, public_url, stopping }, oidc), stop).await;
        Ok(Exit::Done)
    })
}

/// Completes when standard input ends. Reads on a plain thread, since the runtime's shutdown would wait for the read.
async fn end_of_input() {
    let (reading, ended) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(reading);
    });
    let _ = ended.await;
}

/// Completes on Ctrl-C or a request to terminate.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
