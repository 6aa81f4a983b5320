//! Prints for people and for programs.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::engine::Assessment;
use crate::model::{Json, Verdict, visible};

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();

/// Standard output, buffered, and in colour only where that is wanted.
pub fn styled() -> impl Write {
    BufWriter::with_capacity(1 << 16, anstream::stdout().lock())
}

/// Standard output, buffered, for JSON.
pub fn plain() -> impl Write {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

pub fn colour(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Allow => AnsiColor::Green,
        Verdict::Confirm => AnsiColor::Yellow,
        Verdict::Deny => AnsiColor::Red,
    };
    colour.on_default().bold()
}

/// Someone else's text on one line of at most about `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let kept = text.chars().take(width).collect::<String>();
    let cut = if kept.len() < text.len() { "…" } else { "" };
    format!("{}{cut}", visible(&kept).replace('\n', "\\n"))
}

/// Prints a call, its verdict, and why.
pub fn call(out: &mut impl Write, tool: &str, args: &Json, assessment: &Assessment) -> io::Result<()> {
    let (verdict, style) = (assessment.verdict, colour(assessment.verdict));
    writeln!(out, "  {style}{verdict:<7}{style:#} {} {}", one_line(tool, 80), one_line(&args.to_string(), 120))?;
    for rule in assessment.deciding() {
        writeln!(out, "          {}: {}", rule.name, one_line(&rule.reason, 400))?;
    }
    for rule in &assessment.shadow {
        writeln!(out, "          {DIM}shadow {} {}: {}{DIM:#}", rule.effect, rule.name, one_line(&rule.reason, 400))?;
    }
    let controls = assessment.evidence.iter().map(ToString::to_string);
    for evidence in controls.chain(assessment.lookups.iter().map(ToString::to_string)) {
        writeln!(out, "          {DIM}{}{DIM:#}", one_line(&evidence, 400))?;
    }
    Ok(())
}

/// Milliseconds since 1970, as a time in UTC.
pub fn time(milliseconds: i64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds).map_or("a far time".into(), |time| format!("{time:.0}"))
}
