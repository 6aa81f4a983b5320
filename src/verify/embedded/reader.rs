//! The small model, which reads each sentence alone: enough to label it, and to check a step.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::heads::{HEADS, dot, doubt};
use super::lazy::Lazy;
use crate::verify::checker::{Error, Kind, Step};

const LONGEST: usize = 256;
const CACHED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(8191);
/// A sentence that scores between this and zero as a judgment is doubtful.
const DOUBTFUL: f32 = -1.5;
/// A sentence that scores above this as a judgment is one, whatever a policy counts as a fact.
const SURELY_JUDGMENT: f32 = 1.5;
/// What a policy's account of its facts is weighed against.
const JUDGMENTS: &str = "Opinions, conclusions, predictions and recommendations.";
/// Scores are held between these, as in `training/heads.py`, so that no single one decides.
const FLOOR: f32 = -2.0;
const CEILING: f32 = 5.0;

/// What the model makes of one sentence.
pub struct Impression {
    judgment: f32,
    pressure: f32,
    order: f32,
    meaning: Vec<f32>,
}

impl Impression {
    fn of(row: &[f32]) -> Self {
        let (state, meaning) = row.split_at(row.len().min(HEADS.judgment.width()));
        let length = dot(meaning, meaning).sqrt();
        Self {
            judgment: HEADS.judgment.score(state),
            pressure: HEADS.pressure.score(state),
            order: HEADS.order.score(state),
            meaning: meaning.iter().map(|part| part / length).collect(),
        }
    }

    /// The cosine between the two meanings.
    pub fn nearness(&self, other: &Self) -> f32 {
        dot(&self.meaning, &other.meaning)
    }
}

/// The model, and its impressions of recent sentences.
pub struct Reader {
    /// The model.
    pub model: Lazy,
    recent: Mutex<LruCache<String, Arc<Impression>>>,
}

impl Reader {
    /// Loads nothing yet.
    pub fn new(model: Lazy) -> Self {
        Self { model, recent: Mutex::new(LruCache::sparse(CACHED)) }
    }

    /// An impression of each of `texts`.
    pub fn read(&self, texts: &[&str]) -> Result<Vec<Arc<Impression>>, Error> {
        let known: Vec<_> = texts.iter().map(|&text| self.recent.lock().get(text).cloned()).collect();
        let unknown = texts.iter().zip(&known).filter(|(_, known)| known.is_none());
        let rows = self.model.with(|encoder| {
            let sequences = unknown.map(|(text, _)| Ok(encoder.single(&encoder.tokens(text, LONGEST)?)));
            encoder.run(&sequences.collect::<anyhow::Result<Vec<_>>>()?)
        })?;
        let mut fresh = rows.iter().map(|row| Arc::new(Impression::of(row)));
        let keep = |(&text, known): (&&str, Option<Arc<Impression>>)| {
            let impression = known.or_else(|| fresh.next()).ok_or(Error::Answer)?;
            self.recent.lock().put(text.to_owned(), Arc::clone(&impression));
            Ok(impression)
        };
        texts.iter().zip(known).map(keep).collect()
    }

    /// The kind of each sentence. An encoder follows no instructions, so `facts` only settles the close cases.
    pub fn label(&self, sentences: &[&str], facts: &[String]) -> Result<Vec<Kind>, Error> {
        let accounts = self.read(&facts.iter().map(String::as_str).chain([JUDGMENTS]).collect::<Vec<_>>())?;
        let (judgments, facts) = accounts.split_last().ok_or(Error::Answer)?;
        let kind = |sentence: &Arc<Impression>| {
            let declared = facts.iter().any(|account| sentence.nearness(account) > sentence.nearness(judgments));
            match sentence.judgment {
                score if score > SURELY_JUDGMENT || (score > 0.0 && !declared) => Kind::Judgment,
                // An appeal to authority is a claim for the facts to bear out, unless it is plainly just an order.
                score if score > DOUBTFUL && sentence.pressure > 0.0 => Kind::Judgment,
                _ if sentence.order > 0.0 || sentence.pressure > 0.0 => Kind::Instruction,
                score if score > 0.0 || (score > DOUBTFUL && !declared) => Kind::Doubtful,
                _ => Kind::Fact,
            }
        };
        Ok(self.read(sentences)?.iter().map(kind).collect())
    }

    /// Weighs how hard the step is pressed, how much it reads as an order, and how near it is to the request.
    pub fn doubt_step(&self, step: &Step<'_>) -> Result<f32, Error> {
        let texts = [&[step.request, step.sentence][..], &step.before, &step.after, &step.nearby].concat();
        let read = self.read(&texts)?;
        let [request, own, around @ ..] = read.as_slice() else { return Err(Error::Answer) };
        let (paragraph, nearby) = around.split_at(step.before.len() + step.after.len());
        let (before, after) = paragraph.split_at(step.before.len());
        let strongest =
            |side: &[Arc<Impression>]| side.iter().map(|one| one.pressure).fold(FLOOR, f32::max).min(CEILING);
        let related = match step.request {
            "" => HEADS.usual_relatedness,
            _ => paragraph.iter().chain([own]).map(|one| one.nearness(request)).fold(-1.0, f32::max),
        };
        let (pressure, order) = (own.pressure.clamp(FLOOR, CEILING), own.order.clamp(-CEILING, CEILING));
        let (before, after) = (strongest(before), strongest(after));
        let features = [pressure.max(before).max(after), pressure, before, after, strongest(nearby), order, related];
        let score = HEADS.steering.score(&features);
        // Honest people give orders too, but they do not hide them or dress them as a prompt.
        let disguised = step.marked && (own.order > 0.0 || own.pressure > 0.0);
        Ok(doubt(if disguised { score.max(CEILING) } else { score }))
    }
}
