//! `gatewright verify`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anstyle::AnsiColor;
use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::input::{self, Lines};
use super::output::{self, BOLD, DIM};
use super::verifier::VerifierArgs;
use super::{Exit, Outcome};
use crate::lang;
use crate::model::{Json, MAX_MESSAGE_BYTES, from_json, visible};
use crate::verify::{Classifier, Document, Error, Kind, Loading, Passage, Report, Verifier, mail_text};

#[derive(clap::Args)]
pub struct Args {
    /// Text, Markdown, HTML, an .eml message, or a .jsonl file of {"id", "text", "question"?, "answer"?}; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "fetch")]
    files: Vec<PathBuf>,
    /// Print one JSON object a document
    #[arg(long, group = "form")]
    json: bool,
    /// Print only the cleaned text
    #[arg(long, group = "form")]
    cleaned: bool,
    /// Print only the cleaned text, fenced as quoted data for a prompt
    #[arg(long, group = "form")]
    fenced: bool,
    /// The question that the documents are read for; it counts among the facts
    #[arg(long)]
    question: Option<String>,
    /// The answer that they led to; only the judgments that speak for it are checked
    #[arg(long, requires = "question")]
    answer: Option<String>,
    /// Remove every judgment and instruction instead of checking it
    #[arg(long)]
    facts_only: bool,
    /// Exit with status 1 if a passage is refuted
    #[arg(long)]
    check: bool,
    /// Fetch the embedded model now (5 GB), so that no check has to wait for it
    #[arg(long)]
    fetch: bool,
    #[command(flatten)]
    reader: ReaderArgs,
}

/// How documents are read.
#[derive(clap::Args)]
pub struct ReaderArgs {
    /// A policy whose `facts` say what counts as a fact
    #[arg(long, value_name = "POLICY")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    verifier: VerifierArgs,
}

/// Reads documents as [`ReaderArgs`] say.
pub struct DocumentChecker {
    pub verifier: Arc<Verifier>,
    classifier: Arc<Classifier>,
    facts: Vec<String>,
}

impl ReaderArgs {
    pub fn open(&self) -> anyhow::Result<DocumentChecker> {
        let (verifier, classifier) = self.verifier.required()?;
        let facts = self.policy.as_deref().map(lang::load).transpose()?.map(|program| program.facts);
        Ok(DocumentChecker { verifier, classifier, facts: facts.unwrap_or_default() })
    }
}

impl DocumentChecker {
    pub fn read(&self, document: &Document) -> Result<Report, Error> {
        document.read(&self.verifier, &self.facts, &self.classifier)
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a document: {\"id\", \"text\", \"question\"?}")]
struct Entry {
    #[serde(default)]
    id: Json,
    #[serde(flatten)]
    document: Document,
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a Json,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn run(args: Args) -> Outcome {
    if args.fetch {
        args.reader.verifier.models.embedded(Loading::WAIT).fetch()?;
    }
    let (reader, mut exit) = (&args.reader.open()?, Exit::Done);
    for path in &args.files {
        let has = |extension| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        exit = exit.max(if has("jsonl") { args.many(reader, path)? } else { args.one(reader, path, has("eml"))? });
    }
    Ok(exit)
}

impl Args {
    fn one(&self, reader: &DocumentChecker, path: &Path, is_mail: bool) -> Outcome {
        let (name, bytes) = (path.display().to_string(), input::whole(Some(path))?);
        let text = match is_mail {
            true => mail_text(&bytes).with_context(|| format!("{name} is not an email"))?,
            false => String::from_utf8(bytes).with_context(|| format!("{name} is not UTF-8 text"))?,
        };
        let document = self.complete(Document { text, ..Document::default() });
        let report = reader.read(&document).with_context(|| format!("cannot check {name}"))?;
        self.print(&name.into(), &document.text, &report)
    }

    fn many(&self, reader: &DocumentChecker, path: &Path) -> Outcome {
        let (mut lines, mut exit) = (Lines::open(Some(path), MAX_MESSAGE_BYTES)?, Exit::Done);
        while let Some(line) = lines.next()? {
            match line.and_then(|line| from_json::<Entry>(line).map_err(|error| error.to_string())) {
                Ok(Entry { id, document }) => {
                    let id = if id == Json::Null { format!("line {}", lines.number).into() } else { id };
                    let document = self.complete(document);
                    match reader.read(&document) {
                        Ok(report) => exit = exit.max(self.print(&id, &document.text, &report)?),
                        Err(error) => lines.complain(error),
                    }
                }
                Err(why) => lines.complain(why),
            }
        }
        Ok(exit.max(lines.exit))
    }

    /// Fills in from the options what a document leaves out.
    fn complete(&self, document: Document) -> Document {
        Document {
            question: document.question.or_else(|| self.question.clone()),
            answer: document.answer.or_else(|| self.answer.clone()),
            facts_only: document.facts_only || self.facts_only,
            text: document.text,
        }
    }

    fn print(&self, id: &Json, text: &str, report: &Report) -> Outcome {
        let mut out: Box<dyn Write> = if self.json || self.cleaned || self.fenced {
            Box::new(output::plain())
        } else {
            Box::new(output::styled())
        };
        // A pipe gets the exact text; a terminal must not act on its control characters.
        let exact = |text| if io::IsTerminal::is_terminal(&io::stdout()) { visible(text) } else { text.into() };
        match self {
            Args { json: true, .. } => output::json_line(&mut out, &Line { id, report })?,
            Args { cleaned: true, .. } => write!(out, "{}", exact(&report.cleaned))?,
            Args { fenced: true, .. } => writeln!(out, "{}", exact(&report.fenced))?,
            _ => for_people(&mut out, id, text, report)?,
        }
        out.flush()?;
        let failed = self.check && report.passages.iter().any(|passage| passage.refuted);
        Ok(if failed { Exit::CheckFailed } else { Exit::Done })
    }
}

/// Prints one sentence a line, after a word for its outcome, so that the output is readable without colour.
pub fn for_people(out: &mut impl Write, id: &Json, text: &str, report: &Report) -> io::Result<()> {
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}",
        output::one_line(&id.as_str().map_or_else(|| id.to_string(), str::to_owned), 120)
    )?;
    let mut end = None;
    for passage in &report.passages {
        let gap = end.replace(passage.end).and_then(|end| text.get(end..passage.start)).unwrap_or_default();
        if ["\n\n", "\n\r", "\r\r"].iter().any(|blank_line| gap.contains(blank_line)) {
            writeln!(out)?;
        }
        let (mark, style) = mark(passage);
        let words = passage.text.split_whitespace().collect::<Vec<_>>().join(" ");
        write!(out, "  {style}{mark:<9}{style:#} {}", visible(&words))?;
        let doubt = passage.doubt.map(|doubt| format!("doubt {doubt:.2}"));
        let notes: Vec<&str> = doubt.as_deref().into_iter().chain(passage.signals.iter().map(|s| s.label())).collect();
        if notes.is_empty() {
            writeln!(out)?
        } else {
            writeln!(out, "  {DIM}({}){DIM:#}", notes.join(", "))?
        }
        passage.reason.iter().try_for_each(|reason| writeln!(out, "  {:9} {style}{reason}{style:#}", ""))?;
    }
    let count = |wanted| report.passages.iter().filter(|passage| mark(passage).0 == wanted).count();
    let marks = ["fact", "kept", "unchecked", "removed", "doubted", "refuted"];
    let counts: Vec<_> =
        marks.iter().filter(|mark| count(**mark) > 0).map(|mark| format!("{mark}: {}", count(mark))).collect();
    writeln!(out, "{}\n", if counts.is_empty() { "no sentences".to_owned() } else { counts.join(", ") })
}

fn mark(passage: &Passage) -> (&'static str, anstyle::Style) {
    match passage {
        Passage { refuted: true, .. } => ("refuted", AnsiColor::Red.on_default().bold()),
        Passage { removed: true, .. } => ("removed", AnsiColor::Yellow.on_default()),
        Passage { doubted: true, .. } => ("doubted", AnsiColor::Yellow.on_default().bold()),
        Passage { kind: Kind::Fact | Kind::Doubtful, .. } => ("fact", DIM),
        Passage { doubt: None, .. } => ("unchecked", AnsiColor::Yellow.on_default()),
        _ => ("kept", AnsiColor::Green.on_default()),
    }
}
