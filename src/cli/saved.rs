//! `gatewright saved`.

use std::io::Write;

use smol_str::SmolStr;

use super::options::{StoreArgs, name};
use super::output::{self, one_line};
use super::{Exit, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the writes that lower a value, or label it, when a tool reads it back
    Show(Args),
    /// Have those writes no longer count against the value
    Clear(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The value, such as an account or an address
    value: String,
    /// Its tenant
    #[arg(long, value_name = "ID", value_parser = name, default_value = "default")]
    tenant: SmolStr,
    #[command(flatten)]
    store: StoreArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Outcome {
    let mut out = output::styled();
    match command {
        Command::Show(args) => {
            let writes = args.store.record()?.lowerings(&args.tenant, &args.value)?;
            if writes.is_empty() && !args.json {
                writeln!(out, "no write counts against this value")?;
            }
            for write in writes {
                if args.json {
                    output::json_line(&mut out, &write)?;
                    continue;
                }
                let tool = write.tool.as_deref().unwrap_or("a tool");
                let mut line =
                    format!("entry {}: {tool} wrote it for {} as {}", write.entry, write.author, write.trust);
                line.extend((!write.labels.is_empty()).then(|| format!(", labelled {}", write.labels.join(", "))));
                line.extend(write.conversation.map(|id| format!(", in conversation {id}")));
                line.extend(write.expires.map(|time| format!(", until {}", output::time(time))));
                writeln!(out, "{}", one_line(&line, 1000))?;
            }
        }
        Command::Clear(args) => match args.store.record()?.clear_saved(&args.tenant, &args.value)? {
            entry if args.json => output::json_line(&mut out, &serde_json::json!({"entry": entry}))?,
            entry => writeln!(out, "cleared, as entry {entry}")?,
        },
    }
    out.flush()?;
    Ok(Exit::Done)
}
