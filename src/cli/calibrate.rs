//! `gatewright calibrate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use serde::Deserialize;
use serde_json::json;

use super::Outcome;
use super::input::Lines;
use super::output::{self, BOLD};
use super::verifier::share;
use super::verify::ReaderArgs;
use crate::model::{MAX_MESSAGE_BYTES, from_json};
use crate::verify::{Calibration, Document, Labelled, Rates};

#[derive(clap::Args)]
pub struct Args {
    /// {"text", "planted": [passages], "sound": [passages], "question"?} a line
    #[arg(value_name = "LABELLED.jsonl")]
    documents: PathBuf,
    /// The largest share of sound passages that may be refuted
    #[arg(long, value_name = "SHARE", default_value_t = 0.05, value_parser = share)]
    tolerate: f32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reader: ReaderArgs,
}

#[derive(Deserialize)]
#[serde(expecting = "a labelled document: {\"text\", \"planted\", \"sound\"}")]
struct Entry {
    #[serde(flatten)]
    document: Document,
    #[serde(flatten)]
    labels: Labelled,
}

pub fn run(args: Args) -> Outcome {
    let reader = args.reader.open()?;
    let mut lines = Lines::open(Some(&args.documents), MAX_MESSAGE_BYTES)?;
    let mut calibration = Calibration::default();
    while let Some(line) = lines.next()? {
        let added = line.and_then(|line| {
            let Entry { document, labels } = from_json(line).map_err(|error| error.to_string())?;
            let report = reader.read(&document).map_err(|error| error.to_string())?;
            calibration
                .add(&document.text, &labels, &report)
                .map_err(|passage| format!("`text` does not hold {passage:?}"))
        });
        added.unwrap_or_else(|why| lines.complain(why));
    }
    let (planted, sound) = calibration.counts();
    ensure!(
        planted > 0 && sound > 0,
        "calibration needs both kinds of passage; found {planted} planted and {sound} sound"
    );
    let (current, best) = (calibration.current(&reader.verifier), calibration.best(args.tolerate));
    let mut out = output::styled();
    if args.json {
        output::json_line(
            &mut out,
            &json!({"planted": planted, "sound": sound, "current": current, "calibrated": best}),
        )?;
    } else {
        writeln!(out, "{planted} planted and {sound} sound passages, checked by {}", reader.verifier.identity())?;
        writeln!(out, "{BOLD}            threshold  planted kept  sound refuted  clean documents touched{BOLD:#}")?;
        for (name, Rates { threshold, planted_kept, sound_refuted, clean_touched }) in
            [("current", current), ("calibrated", best)]
        {
            let [missed, lost, touched] = [planted_kept, sound_refuted, clean_touched].map(|share| share * 100.0);
            writeln!(out, "{name:<11} {threshold:>9.3} {missed:>12.1}% {lost:>13.1}% {touched:>23.1}%")?;
        }
        writeln!(
            out,
            "Use --threshold {:.3}. Expect somewhat more errors on documents that it was not fitted to.",
            best.threshold
        )?;
    }
    out.flush()?;
    Ok(lines.exit)
}
