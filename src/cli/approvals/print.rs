//! Prints requests for a terminal. Quoted lines begin with `│`, so that they cannot pass for our own output.

use std::io::{Result, Write};

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::approval::Approval;
use crate::approval::LastingApproval;
use crate::cli::output::{BOLD, DIM, colour, one_line};
use crate::engine::Status;
use crate::engine::Warning;
use crate::engine::{ApprovalView, Argument, ControlView};
use crate::model::{Trust, Verdict, visible};

const MARKED: Style = Style::new().invert();

/// One request on one line.
pub fn row(out: &mut impl Write, approval: &Approval) -> Result<()> {
    let Approval { id, status, tool, principal, shown, .. } = approval;
    let args = shown.as_ref().map(|shown| one_line(&shown.args.to_string(), 80)).unwrap_or_default();
    let (style, status) = (style(*status), status.as_str());
    writeln!(out, "{id}  {style}{status:<8}{style:#}  {}  {BOLD}{}{BOLD:#} {args}", whole(principal), whole(tool))
}

/// What became of a request.
pub fn outcome(out: &mut impl Write, approval: &Approval) -> Result<()> {
    let (style, status) = (style(approval.status), approval.status.as_str());
    writeln!(out, "{style}{status}{style:#} {} with the digest {}", whole(&approval.tool), approval.digest)?;
    terms(out, approval)
}

/// One lasting approval, on a line.
pub fn lasting(out: &mut impl Write, lasting: &LastingApproval) -> Result<()> {
    let LastingApproval { id, rule, value, up_to, principal, tenant, expires, .. } = lasting;
    let whom = whole(&principal.as_ref().map_or_else(|| format!("everyone in {tenant}"), ToString::to_string));
    let (value, limit) =
        (whole(value.as_deref().unwrap_or("?")), up_to.as_ref().map(|limit| format!(" up to {}", whole(limit))));
    let (limit, until) = (limit.unwrap_or_default(), crate::cli::output::time(*expires));
    writeln!(out, "{}  {BOLD}{}{BOLD:#} {value}{limit}, for {whom}, until {until}", whole(id), whole(rule))
}

/// Whom it still needs, and what an approval covers beyond this call.
fn terms(out: &mut impl Write, approval: &Approval) -> Result<()> {
    if approval.checking {
        writeln!(out, "  It cannot be approved until the text that it came from has been checked.")?;
    }
    approval.needs.iter().try_for_each(|whom| writeln!(out, "  It needs the approval of {}.", whole(whom)))?;
    if approval.status == Status::Pending && !approval.approved_by.is_empty() {
        let names = approval.approved_by.iter().map(|name| name.as_deref().unwrap_or("the shared credential"));
        writeln!(out, "  Approved so far by {}.", whole(&names.collect::<Vec<_>>().join(", ")))?;
    }
    let mut sentences = approval.remembers.iter().chain(&approval.lasting).peekable();
    let values = approval
        .shown
        .iter()
        .flat_map(|shown| &shown.remember)
        .filter(|_| sentences.peek().is_some())
        .collect::<Vec<_>>();
    sentences.try_for_each(|sentence| writeln!(out, "  {}", whole(sentence)))?;
    values.iter().try_for_each(|memory| writeln!(out, "    {}: {}", whole(&memory.rule), whole(&memory.value)))
}

/// All that the page shows of a request.
pub fn request(out: &mut impl Write, approval: &Approval) -> Result<()> {
    let Approval { id, tool, principal, tenant, .. } = approval;
    let (tool, principal, tenant) = (whole(tool), whole(principal), whole(tenant));
    writeln!(out, "{BOLD}The agent asks to call {tool} for {principal}{BOLD:#} {DIM}(tenant {tenant}){DIM:#}")?;
    if let Some(shown) = &approval.shown {
        call(out, shown)?;
    }
    writeln!(out, "{BOLD}Why it needs a person{BOLD:#}")?;
    for rule in &approval.rules {
        writeln!(out, "  {} {DIM}{}{DIM:#}", whole(&rule.reason), whole(&rule.name))?;
    }
    terms(out, approval)?;
    let (style, status) = (style(approval.status), approval.status.as_str());
    writeln!(
        out,
        "{BOLD}Request{BOLD:#} {id} is {style}{status}{style:#}; it lasts until {}",
        local(approval.expires)
    )?;
    if let Some(settlement) = &approval.settlement {
        let who = settlement.approver.as_deref().map_or_else(|| "the shared credential".into(), whole);
        writeln!(out, "  Decided by {who}, {}", local(settlement.time))?;
        settlement.note.iter().try_for_each(|note| quote(out, "  ", &visible(note)))?;
    }
    writeln!(out, "{BOLD}Digest{BOLD:#}  {}", approval.digest)
}

fn call(out: &mut impl Write, shown: &ApprovalView) -> Result<()> {
    if !shown.request.is_empty() {
        writeln!(out, "{BOLD}What the user asked for{BOLD:#}")?;
        shown.request.iter().try_for_each(|words| quote(out, "  ", &visible(words)))?;
    }
    writeln!(out, "{BOLD}The call, in full{BOLD:#}")?;
    for (field, controls) in shown.arguments() {
        argument(out, &field)?;
        controls.into_iter().try_for_each(|each| control(out, each))?;
    }
    let links = shown.links();
    if !links.is_empty() {
        writeln!(out, "{BOLD}Links inside its text{BOLD:#}")?;
        links.into_iter().try_for_each(|link| control(out, link))?;
    }
    if let Some(resource) = &shown.resource {
        writeln!(out, "{BOLD}What the host says it acts on{BOLD:#}")?;
        Argument::all(resource).iter().try_for_each(|field| argument(out, field))?;
    }
    if !shown.carried.is_empty() {
        writeln!(out, "  It may hold content labelled {}.", whole(&shown.carried.join(", ")))?;
    }
    shown.warnings.iter().try_for_each(|each| warning(out, "A check doubts this passage.", each))?;
    let red = colour(Verdict::Deny);
    shown
        .lookalikes
        .iter()
        .try_for_each(|host| writeln!(out, "{red}Check the host.{red:#} {}", whole(&host.to_string())))
}

/// A passage that did not pass its check, under `title`.
pub fn warning(out: &mut impl Write, title: &str, warning: &Warning) -> Result<()> {
    let red = colour(Verdict::Deny);
    writeln!(out, "{red}{}{red:#} {}", whole(title), whole(&warning.reason))?;
    quote(out, "  ", &visible(&warning.passage))
}

fn argument(out: &mut impl Write, argument: &Argument) -> Result<()> {
    writeln!(out, "  {}", whole(&argument.name))?;
    argument.values.iter().try_for_each(|value| quote(out, "    ", &visible(value)))
}

fn control(out: &mut impl Write, control: &ControlView) -> Result<()> {
    let style = colour(match control.trust {
        Trust::Refuted => Verdict::Deny,
        Trust::Untrusted => Verdict::Confirm,
        Trust::Trusted | Trust::User => Verdict::Allow,
    });
    writeln!(out, "    {} is {style}{}{style:#}: {}", whole(&control.value), control.trust, whole(&control.origin()))?;
    let Some(source) = &control.source else { return Ok(()) };
    let (before, value, after) = (visible(&source.before), whole(&source.excerpt), visible(&source.after));
    quote(out, "      ", &format!("{before}{MARKED}»{value}«{MARKED:#}{after}"))?;
    let red = colour(Verdict::Deny);
    source.refuted.iter().try_for_each(|passage| writeln!(out, "      {red}refuted:{red:#} {}", whole(passage)))
}

/// `text` is already safe to print.
fn quote(out: &mut impl Write, indent: &str, text: &str) -> Result<()> {
    text.split('\n').try_for_each(|line| writeln!(out, "{indent}{DIM}│{DIM:#} {line}"))
}

fn whole(text: &str) -> String {
    one_line(text, usize::MAX)
}

fn style(status: Status) -> Style {
    match status {
        Status::Pending => colour(Verdict::Confirm),
        Status::Approved | Status::Used => colour(Verdict::Allow),
        Status::Rejected => colour(Verdict::Deny),
        Status::Expired => DIM,
    }
}

fn local(milliseconds: i64) -> String {
    let time = Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime("%-d %b %H:%M:%S %Z").to_string()
}
