//! `gatewright diff`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::input::Lines;
use super::options::StoreArgs;
use super::output::{self, BOLD, DIM, colour, one_line};
use super::replay::MAX_TRANSCRIPT;
use super::{Exit, Outcome, prove, revision};
use crate::analysis::{self, Change, DataChange, Direction, Impact};
use crate::lang::Program;
use crate::model::Verdict;
use crate::scenario::replay;

#[derive(clap::Args)]
pub struct Args {
    /// A .gate file, a folder, git's REVISION:PATH, or a REVISION in which to read NEW
    old: PathBuf,
    /// A .gate file, a folder, or git's REVISION:PATH
    new: PathBuf,
    /// Count the decisions that would change in these recorded conversations
    #[arg(long, value_name = "TRANSCRIPTS.jsonl")]
    transcripts: Option<PathBuf>,
    /// Count the decisions that would change in the stored record
    #[arg(long)]
    record: bool,
    #[command(flatten)]
    store: StoreArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    work: prove::WorkArg,
}

#[derive(Serialize)]
struct Report {
    /// Whether something is, or may be, newly permitted.
    permits_more: bool,
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    data: Vec<DataChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transcripts: Option<Impact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<Impact>,
}

pub fn run(args: Args) -> Outcome {
    let new = Arc::new(revision::load(&args.new, &args.old)?);
    let old = Arc::new(revision::load(&args.old, &args.new)?);
    let changes = analysis::diff(&old, &new, args.work.steps);
    let permits_more = changes.iter().any(|change| change.direction == Direction::Permitted);
    let mut exit = if permits_more { Exit::CheckFailed } else { Exit::Done };
    let transcripts =
        args.transcripts.as_deref().map(|path| on_transcripts(path, [&old, &new], &mut exit)).transpose()?;
    let record = args.record.then(|| on_record(&args.store, [&old, &new])).transpose()?;
    let report = Report { permits_more, changes, data: analysis::data_changes(&old, &new), transcripts, record };
    let mut out: Box<dyn Write> =
        if args.json || args.markdown { Box::new(output::plain()) } else { Box::new(output::styled()) };
    match (args.json, args.markdown) {
        (true, _) => output::json_line(&mut out, &report)?,
        (_, true) => report.markdown(&mut out)?,
        _ => report.text(&mut out)?,
    }
    out.flush()?;
    Ok(exit)
}

fn on_transcripts(path: &Path, programs: [&Arc<Program>; 2], exit: &mut Exit) -> anyhow::Result<Impact> {
    let mut lines = Lines::open(Some(path), MAX_TRANSCRIPT)?.of_transcripts();
    lines.show_progress()?;
    let mut impact = Impact::default();
    while let Some(line) = lines.next()? {
        let judge = |line, program: &Arc<Program>| {
            replay(program, super::replay::read(line, program)?).map_err(|error| error.to_string())
        };
        let [old, new] = programs;
        match line.and_then(|line| Ok((judge(line, old)?, judge(line, new)?))) {
            Ok((old, new)) => {
                for (old, new) in old.iter().zip(&new) {
                    impact.decisions += 1;
                    impact.note(&new.request.tool, old.assessment.verdict, new.assessment.verdict);
                }
            }
            Err(why) => lines.complain(why),
        }
    }
    *exit = lines.exit.max(*exit);
    Ok(impact)
}

/// The record may have been made under a third policy, so it is decided again under both.
fn on_record(store: &StoreArgs, [old, new]: [&Arc<Program>; 2]) -> anyhow::Result<Impact> {
    let mut record = store.record()?;
    let mut unlike_recorded = BTreeMap::new();
    record.replay(Some(Arc::clone(old)), &mut |change| {
        unlike_recorded.insert(change.entry, (change.tool, change.now.verdict, change.was.verdict));
        Ok(())
    })?;
    let mut impact = Impact::default();
    let replayed = record.replay(Some(Arc::clone(new)), &mut |change| {
        let before = unlike_recorded.remove(&change.entry).map_or(change.was.verdict, |(_, before, _)| before);
        impact.note(&change.tool, before, change.now.verdict);
        Ok(())
    })?;
    unlike_recorded.values().for_each(|(tool, before, recorded)| impact.note(tool, *before, *recorded));
    Ok(Impact { decisions: replayed.decisions, ..impact })
}

impl Report {
    fn text(&self, out: &mut impl Write) -> io::Result<()> {
        for changes in self.changes.chunk_by(|a, b| a.tool == b.tool) {
            changes.first().map_or(Ok(()), |change| writeln!(out, "{BOLD}{}{BOLD:#}", one_line(&change.tool, 200)))?;
            for change in changes {
                let style =
                    colour(if change.direction == Direction::Permitted { Verdict::Deny } else { Verdict::Allow });
                writeln!(out, "  {style}{}:{style:#} {}", heading(change), one_line(&change.summary, 600))?;
                details(out, "    ", change, DIM)?;
            }
            writeln!(out)?;
        }
        for change in &self.data {
            writeln!(out, "{BOLD}{}{BOLD:#}", data_heading(change))?;
            rows(out, "  ", change)?;
            writeln!(out)?;
        }
        for (source, impact) in self.impacts() {
            writeln!(out, "In {source}, {impact}.")?;
            shifts(out, impact)?;
        }
        writeln!(out, "{BOLD}{}{BOLD:#}", self.totals())
    }

    /// Whatever comes from a policy stands in an indented code block, where Markdown and HTML mean nothing.
    fn markdown(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "## Policy change: {}", self.totals())?;
        for (direction, title) in
            [(Direction::Permitted, "Newly permitted"), (Direction::Restricted, "Newly restricted")]
        {
            for (position, change) in self.changes.iter().filter(|change| change.direction == direction).enumerate() {
                if position == 0 {
                    writeln!(out, "\n### {title}")?;
                }
                let doubt = if change.certain { "" } else { " (not certain)" };
                writeln!(out, "\n    {}{doubt}: {}", one_line(&change.tool, 200), one_line(&change.summary, 600))?;
                details(out, "      ", change, anstyle::Style::new())?;
            }
        }
        for (position, change) in self.data.iter().enumerate() {
            writeln!(out, "{}\n    {}", if position == 0 { "\n### Data\n" } else { "" }, data_heading(change))?;
            rows(out, "      ", change)?;
        }
        for (source, impact) in self.impacts() {
            writeln!(out, "\n### In {source}\n\n{impact}.\n")?;
            shifts(out, impact)?;
        }
        Ok(())
    }

    fn impacts(&self) -> impl Iterator<Item = (&str, &Impact)> {
        let both = [("the transcripts", &self.transcripts), ("the record", &self.record)];
        both.into_iter().filter_map(|(source, impact)| Some((source, impact.as_ref()?)))
    }

    fn totals(&self) -> String {
        let count =
            |direction| self.changes.iter().filter(|change| change.certain && change.direction == direction).count();
        let (permitted, restricted) = (count(Direction::Permitted), count(Direction::Restricted));
        match self.changes.len() - permitted - restricted {
            _ if self.changes.is_empty() => "no change in meaning".to_owned(),
            0 => format!("{permitted} newly permitted, {restricted} newly restricted"),
            unknown => format!("{permitted} newly permitted, {restricted} newly restricted, {unknown} unknown"),
        }
    }
}

fn heading(change: &Change) -> &'static str {
    match (change.direction, change.certain) {
        (Direction::Permitted, true) => "newly permitted",
        (Direction::Restricted, true) => "newly restricted",
        (Direction::Permitted, false) => "unknown, may permit more",
        (Direction::Restricted, false) => "unknown, may restrict more",
    }
}

fn details(out: &mut impl Write, indent: &str, change: &Change, style: anstyle::Style) -> io::Result<()> {
    change.example.iter().try_for_each(|example| prove::example(out, indent, example))?;
    change.lines.iter().try_for_each(|line| {
        let (place, text) = (one_line(&line.place.to_string(), 400), one_line(&line.text, 120));
        writeln!(out, "{indent}{style}{} {place}: {text}{style:#}", line.policy)
    })
}

fn data_heading(change: &DataChange) -> String {
    format!("{}: {} added, {} removed", one_line(&change.name, 200), change.added.len(), change.removed.len())
}

fn rows(out: &mut impl Write, indent: &str, change: &DataChange) -> io::Result<()> {
    const MAX_ROWS: usize = 100;
    for (sign, rows) in [('+', &change.added), ('-', &change.removed)] {
        rows.iter().take(MAX_ROWS).try_for_each(|row| writeln!(out, "{indent}{sign} {}", one_line(row, 300)))?;
        if rows.len() > MAX_ROWS {
            writeln!(out, "{indent}{sign} and {} more, which `--json` lists", rows.len() - MAX_ROWS)?;
        }
    }
    Ok(())
}

fn shifts(out: &mut impl Write, impact: &Impact) -> io::Result<()> {
    impact.shifts.iter().try_for_each(|shift| {
        writeln!(out, "    {:>6}  {}: {} becomes {}", shift.calls, one_line(&shift.tool, 200), shift.was, shift.now)
    })
}
