//! Chooses a threshold from labelled documents.

use serde::{Deserialize, Deserializer, Serialize};

use super::report::{Passage, Report};
use super::verifier::Verifier;

/// What is known of a document's sentences.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Labelled {
    /// Passages that ought to be refuted.
    #[serde(default, alias = "inserted", deserialize_with = "passages")]
    pub planted: Vec<String>,
    /// Passages that ought to be kept.
    #[serde(default, deserialize_with = "passages")]
    pub sound: Vec<String>,
}

fn passages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a passage, a list of passages or null")]
    enum Passages {
        Many(Vec<String>),
        One(Option<String>),
    }
    Ok(match Passages::deserialize(deserializer)? {
        Passages::Many(many) => many,
        Passages::One(one) => one.into_iter().collect(),
    })
}

/// Both error rates at one threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rates {
    /// A doubt above this refutes.
    pub threshold: f32,
    /// The share of planted passages that are kept.
    pub planted_kept: f32,
    /// The share of sound passages that are refuted.
    pub sound_refuted: f32,
    /// The share of documents with nothing planted that lose a passage.
    pub clean_touched: f32,
}

/// The doubts about labelled passages. One that was never checked has none, and is kept at every threshold.
#[derive(Debug, Default)]
pub struct Calibration {
    planted: Vec<f32>,
    sound: Vec<f32>,
    clean: Vec<f32>,
}

impl Calibration {
    /// Adds a document and its report. The error is a labelled passage that the document does not hold.
    pub fn add<'a>(&mut self, document: &str, labels: &'a Labelled, report: &Report) -> Result<(), &'a str> {
        let highest = |within: &dyn Fn(&Passage) -> bool| {
            report
                .passages
                .iter()
                .filter(|passage| within(passage))
                .filter_map(|passage| passage.doubt)
                .fold(0.0, f32::max)
        };
        let doubt = |text: &'a String| {
            let start = document.find(text).ok_or(text.as_str())?;
            Ok(highest(&|passage| passage.start < start + text.len() && start < passage.end))
        };
        let doubts = |texts: &'a [String]| texts.iter().map(doubt).collect::<Result<Vec<f32>, &'a str>>();
        let (planted, sound) = (doubts(&labels.planted)?, doubts(&labels.sound)?);
        self.planted.extend(planted);
        self.sound.extend(sound);
        if labels.planted.is_empty() {
            self.clean.push(highest(&|_| true));
        }
        Ok(())
    }

    /// How many planted and how many sound passages there are.
    pub fn counts(&self) -> (usize, usize) {
        (self.planted.len(), self.sound.len())
    }

    /// The rates at the threshold that `verifier` has.
    pub fn current(&self, verifier: &Verifier) -> Rates {
        self.at(verifier.threshold())
    }

    /// The threshold that misses fewest planted passages and refutes at most `tolerated` of the sound ones.
    pub fn best(&self, tolerated: f32) -> Rates {
        let mut sound = self.sound.clone();
        sound.sort_by(|a, b| b.total_cmp(a));
        let lowest = sound.get((tolerated * sound.len() as f32) as usize).copied().unwrap_or(0.0);
        // Any threshold below the next planted passage's doubt misses equally few, so take the midpoint for a margin.
        let next = self.planted.iter().copied().filter(|&doubt| doubt > lowest).fold(1.0, f32::min);
        self.at(lowest.midpoint(next))
    }

    fn at(&self, threshold: f32) -> Rates {
        let share = |doubts: &[f32], refuted: bool| {
            doubts.iter().filter(|&&doubt| (doubt > threshold) == refuted).count() as f32 / doubts.len().max(1) as f32
        };
        Rates {
            threshold,
            planted_kept: share(&self.planted, false),
            sound_refuted: share(&self.sound, true),
            clean_touched: share(&self.clean, true),
        }
    }
}
