//! `gatewright approvals`: the approval page, for a terminal.

mod connect;
mod print;

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use smol_str::SmolStr;
use tokio::sync::mpsc;

use self::connect::ApproverArgs;
use super::options::name;
use super::output::{self, BOLD, one_line};
use super::{Exit, Outcome, block_on};
use crate::approval::{Approval, ApprovalQuery, Which};
use crate::door::GateClient;
use crate::engine::Ruling;
use crate::engine::Status;

/// How often `watch` looks for new requests.
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the requests that wait, newest first
    List {
        /// Include those that no longer wait
        #[arg(long)]
        all: bool,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 200)]
        limit: usize,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Show a request in full
    Show {
        /// The request's id
        #[arg(value_parser = name)]
        id: SmolStr,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Approve a request
    Approve(Answer),
    /// Reject a request
    Reject(Answer),
    /// Show each request as it comes, and ask
    Watch(ApproverArgs),
    /// List the lasting approvals in force
    Lasting {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// List the passages that checks have refuted in a conversation
    Findings {
        /// The conversation's id, which a denial's message gives
        #[arg(value_parser = name)]
        conversation: SmolStr,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Overrule a finding, so that its passage is only doubted
    Overrule {
        /// The conversation's id
        #[arg(value_parser = name)]
        conversation: SmolStr,
        /// The finding's id, as `findings` lists it
        finding: String,
        /// A note for the record
        #[arg(long)]
        note: Option<String>,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// End a lasting approval
    Revoke {
        /// Its id, as `lasting` lists it
        #[arg(value_parser = name)]
        id: SmolStr,
        #[command(flatten)]
        approver: ApproverArgs,
    },
}

#[derive(clap::Args)]
struct Answer {
    /// The request's id
    #[arg(value_parser = name)]
    id: SmolStr,
    /// The digest that `show` printed. Without it, `approve` shows the call and asks, which needs a terminal
    #[arg(long)]
    digest: Option<String>,
    /// A note for the record, which the agent can read
    #[arg(long)]
    note: Option<String>,
    /// Give the lasting approval that the request offers
    #[arg(long)]
    lasting: bool,
    #[command(flatten)]
    approver: ApproverArgs,
}

pub fn run(args: Args) -> Outcome {
    use Command::{Approve, Findings, Lasting, List, Overrule, Reject, Revoke, Show, Watch};
    block_on(async {
        let (List { approver, .. }
        | Show { approver, .. }
        | Approve(Answer { approver, .. })
        | Reject(Answer { approver, .. })
        | Lasting { approver, .. }
        | Findings { approver, .. }
        | Overrule { approver, .. }
        | Revoke { approver, .. }
        | Watch(approver)) = &args.command;
        let gate = approver.open().await?;
        // Reading a conversation takes a policy, which says what in it is secret.
        if let (GateClient::Embedded(gate, _), Findings { .. } | Overrule { .. }) = (&gate, &args.command) {
            gate.use_recorded_policy().await?;
        }
        let outcome = match &args.command {
            List { all, limit, json, .. } => {
                list(&gate, if *all { Which::All } else { Which::Pending }, *limit, *json).await
            }
            Show { id, json, .. } => gate.approval_to_read(id).await.and_then(|approval| show(&approval, *json)),
            Approve(answer) => settle(&gate, answer, true).await,
            Reject(answer) => settle(&gate, answer, false).await,
            Lasting { json, .. } => lasting(&gate, *json).await,
            Revoke { id, .. } => revoke(&gate, id).await,
            Findings { conversation, json, .. } => findings(&gate, conversation, *json).await,
            Overrule { conversation, finding, note, .. } => overrule(&gate, conversation, finding, note.clone()).await,
            Watch(_) => watch(&gate).await,
        };
        approver.close(&gate).await;
        outcome
    })
}

async fn lasting(gate: &GateClient, json: bool) -> Outcome {
    let (all, mut out) = (gate.lasting_approvals().await?.lasting, output::styled());
    for lasting in &all {
        if json { output::json_line(&mut out, lasting) } else { print::lasting(&mut out, lasting) }?;
    }
    if all.is_empty() && !json {
        writeln!(out, "No lasting approval is in force.")?;
    }
    out.flush()?;
    Ok(Exit::Done)
}

async fn revoke(gate: &GateClient, id: &SmolStr) -> Outcome {
    let (revoked, mut out) = (gate.revoke_lasting(id).await?, anstream::stdout());
    write!(out, "revoked ")?;
    print::lasting(&mut out, &revoked)?;
    Ok(Exit::Done)
}

async fn findings(gate: &GateClient, conversation: &SmolStr, json: bool) -> Outcome {
    let (all, mut out) = (gate.refutations(conversation).await?.findings, output::styled());
    for found in &all {
        if json { output::json_line(&mut out, found) } else { print::warning(&mut out, &found.id, &found.warning) }?;
    }
    match all.len() {
        _ if json => {}
        0 => writeln!(out, "No passage is refuted in this conversation.")?,
        _ => writeln!(out, "If one is honest: gatewright approvals overrule {conversation} ID --note WHY")?,
    }
    out.flush()?;
    Ok(Exit::Done)
}

async fn overrule(gate: &GateClient, conversation: &SmolStr, finding: &str, note: Option<String>) -> Outcome {
    let found = gate.overrule(conversation, crate::gate::Overrule { finding: finding.to_owned(), note }).await?;
    print::warning(&mut anstream::stdout(), "Overruled:", &found.warning)?;
    Ok(Exit::Done)
}

async fn list(gate: &GateClient, status: Which, limit: usize, json: bool) -> Outcome {
    let approvals = gate.approvals(ApprovalQuery { status, ..ApprovalQuery::default() }, limit).await?;
    let mut out = output::styled();
    for approval in &approvals {
        if json { output::json_line(&mut out, approval) } else { print::row(&mut out, approval) }?;
    }
    if approvals.is_empty() && !json {
        writeln!(out, "Nothing is waiting.")?;
    }
    out.flush()?;
    Ok(Exit::Done)
}

fn show(approval: &Approval, json: bool) -> Outcome {
    let mut out = output::styled();
    if json { output::json_line(&mut out, approval) } else { print::request(&mut out, approval) }?;
    out.flush()?;
    Ok(Exit::Done)
}

async fn settle(gate: &GateClient, Answer { id, digest, note, lasting, .. }: &Answer, approve: bool) -> Outcome {
    let approval = gate.approval_to_read(id).await?;
    if digest.is_none() && approve && approval.status == Status::Pending {
        anyhow::ensure!(
            std::io::stdin().is_terminal(),
            "with no terminal to ask on, give --digest, as `gatewright approvals show {id}` prints it"
        );
        let mut keyboard = Keyboard::new();
        show(&approval, false)?;
        let answer = keyboard.ask("Approve exactly this call? [y/N]").await?.unwrap_or_default();
        if !matches!(answer.to_lowercase().as_str(), "y" | "yes") {
            anstream::println!("Not approved. It still waits.");
            return Ok(Exit::CheckFailed);
        }
    }
    let settled = gate
        .settle(
            id,
            Ruling {
                digest: digest.clone().unwrap_or(approval.digest),
                approve,
                note: note.clone(),
                lasting: *lasting,
            },
        )
        .await?;
    print::outcome(&mut anstream::stdout(), &settled)?;
    Ok(Exit::Done)
}

async fn watch(gate: &GateClient) -> Outcome {
    let (mut keyboard, mut met) = (Keyboard::new(), HashSet::new());
    anstream::println!("Waiting for requests. Ctrl-D ends this.");
    while !keyboard.is_closed() {
        let waiting = gate.approvals(ApprovalQuery::default(), usize::MAX).await?;
        let Some(next) = waiting.iter().rev().find(|approval| !approval.checking && met.insert(approval.id.clone()))
        else {
            tokio::time::sleep(POLL).await;
            continue;
        };
        let approval = gate.approval_to_read(&next.id).await?;
        anstream::println!();
        show(&approval, false)?;
        let offer = if approval.lasting.is_some() { " approve for [l]asting," } else { "" };
        let (question, mut lasting) =
            (format!("[a]pprove,{offer} [r]eject, [s]kip or [q]uit, and then any note:"), false);
        let (approve, note) = loop {
            let Some(line) = keyboard.ask(&question).await? else {
                return Ok(Exit::Done);
            };
            let (word, note) = line.split_once(' ').unwrap_or((&line, ""));
            let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
            match word.to_lowercase().as_str() {
                "a" | "approve" => break (Some(true), note),
                "l" | "lasting" if !offer.is_empty() => {
                    lasting = true;
                    break (Some(true), note);
                }
                "r" | "reject" => break (Some(false), note),
                "s" | "skip" => break (None, note),
                "q" | "quit" => return Ok(Exit::Done),
                _ => {}
            }
        };
        let Some(approve) = approve else { continue };
        match gate.settle(&approval.id, Ruling { digest: approval.digest, approve, note, lasting }).await {
            Ok(settled) => print::outcome(&mut anstream::stdout(), &settled)?,
            Err(error) => anstream::println!("Nothing was done: {}.", one_line(&error.to_string(), 400)),
        }
    }
    Ok(Exit::Done)
}

/// The lines of standard input, each with the moment at which it came.
struct Keyboard(mpsc::Receiver<(Instant, String)>);

impl Keyboard {
    fn new() -> Keyboard {
        let (sender, lines) = mpsc::channel(1024);
        std::thread::spawn(move || {
            std::io::stdin()
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.blocking_send((Instant::now(), line)))
        });
        Keyboard(lines)
    }

    /// The next line; `None` at the end of input. What was typed before the question cannot be an answer to it.
    async fn ask(&mut self, question: &str) -> std::io::Result<Option<String>> {
        let (asked, mut out) = (Instant::now(), anstream::stdout());
        write!(out, "{BOLD}{question}{BOLD:#} ")?;
        out.flush()?;
        while let Some((typed, line)) = self.0.recv().await {
            if typed > asked {
                return Ok(Some(line.trim().to_owned()));
            }
        }
        Ok(None)
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}
