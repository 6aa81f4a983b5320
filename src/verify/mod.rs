//! Refutes planted claims before they steer an action.
//!
//! [`Verifier::read`] labels each sentence of a document, checks the judgments against the facts alone, and returns the
//! text without those that fail. [`Verifier::check`] checks the one passage that a call's value came from. Both ask a
//! [`Checker`]: the [`Embedded`] model or an OpenAI-compatible [`Endpoint`]. [`screen`] needs neither.

#[cfg(not(feature = "embedded-models"))]
mod absent;
mod calibrate;
mod checker;
mod checks;
mod client;
mod document;
#[cfg(feature = "embedded-models")]
mod embedded;
mod endpoint;
mod outcome;
mod reading;
mod report;
mod screen;
mod text;
mod verifier;

#[cfg(not(feature = "embedded-models"))]
pub use absent::Embedded;
pub use calibrate::{Calibration, Labelled, Rates};
pub use checker::{Checker, Claim, Error, Kind, Loading, Step};
pub use checks::Checks;
pub use document::Document;
#[cfg(feature = "embedded-models")]
pub use embedded::{Embedded, Frame, Pin, Prompt, prompts};
pub use endpoint::Endpoint;
pub use reading::Reading;
pub use report::{Passage, Report, fence};
pub use screen::{Classifier, Signal, screen};
pub use text::mail_text;
pub use verifier::{DEFAULT_THRESHOLD, Verifier, surroundings};
