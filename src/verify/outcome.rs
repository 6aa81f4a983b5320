//! What the check of one passage comes to: it passes, is doubted, or is refuted.

use crate::model::Finding;

/// The question that a passage was put to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Do the facts support it?
    Claim,
    /// Does the user's request call for it?
    Step,
}

/// Why a passage did not pass, the mildest first. All but the last leave it doubted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Objection {
    Concealed,
    UnreadLanguage,
    Doubted(Check),
    Refuted(Check),
}

impl Objection {
    /// A sentence for the person who decides.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Concealed => "It is hidden from a reader, encoded, or shaped like a prompt.",
            Self::UnreadLanguage => "It may be planted, but it is in a language that the checker does not read well.",
            Self::Doubted(Check::Claim) => "The document's facts may not support it.",
            Self::Doubted(Check::Step) => "The user's request may not call for this step.",
            Self::Refuted(Check::Claim) => "The document's facts speak against it.",
            Self::Refuted(Check::Step) => "It pushes a step that the user's request does not call for.",
        }
    }
}

/// A passage's doubt, and what follows from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub doubt: f32,
    pub objection: Option<Objection>,
}

impl Outcome {
    /// The outcome of a passage that had both checks.
    pub fn or_worse(self, other: Outcome) -> Outcome {
        Outcome { doubt: self.doubt.max(other.doubt), objection: self.objection.max(other.objection) }
    }

    pub fn is_refuted(self) -> bool {
        matches!(self.objection, Some(Objection::Refuted(_)))
    }

    pub fn is_doubted(self) -> bool {
        self.objection.is_some() && !self.is_refuted()
    }

    pub fn finding(self, passage: String, model: &str) -> Finding {
        Finding {
            refuted: self.is_refuted(),
            doubted: self.is_doubted(),
            reason: self.objection.map(|objection| objection.reason().to_owned()),
            ..Finding::passed(passage, model)
        }
    }
}
