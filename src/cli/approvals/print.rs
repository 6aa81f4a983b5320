//! Requests, for a terminal. Other people's lines stand behind a bar, so that none can pass for one of ours.

use std::io::{Result, Write};

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::output::{BOLD, DIM, colour, one_line};
use crate::gate::{Approval, Argument, Shown, ShownControl};
use crate::model::{Trust, Verdict, visible};
use crate::store::Status;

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
    writeln!(out, "{style}{status}{style:#} {} with the digest {}", whole(&approval.tool), approval.digest)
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
    for role in &approval.roles {
        writeln!(out, "  The approver needs the role {}.", whole(role))?;
    }
    if approval.not_principal {
        writeln!(out, "  The approver must sign in, and be someone other than {principal}.")?;
    }
    for memory in approval.shown.iter().flat_map(|shown| &shown.remember) {
        let (rule, value) = (whole(&memory.rule), whole(&memory.value));
        writeln!(out, "  Once approved, {rule} will not ask again about {value} in this conversation.")?;
    }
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

fn call(out: &mut impl Write, shown: &Shown) -> Result<()> {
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
    let red = colour(Verdict::Deny);
    shown
        .lookalikes
        .iter()
        .try_for_each(|host| writeln!(out, "{red}Check the host.{red:#} {}", whole(&host.to_string())))
}

fn argument(out: &mut impl Write, argument: &Argument) -> Result<()> {
    writeln!(out, "  {}", whole(&argument.name))?;
    argument.values.iter().try_for_each(|value| quote(out, "    ", &visible(value)))
}

fn control(out: &mut impl Write, control: &ShownControl) -> Result<()> {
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
