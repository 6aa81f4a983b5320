//! Stands in for the embedded model in a build without it. Every check fails, so the gate asks a person.

use std::path::Path;

use super::checker::{Checker, Claim, Error, Kind, Loading, Step};

/// The embedded model, which this build does not have.
pub struct Embedded;

impl Embedded {
    /// Touches no file.
    pub fn new(_: &Path, _: Loading) -> Self {
        Self
    }

    /// Says why there is nothing to fetch.
    pub fn fetch(&self) -> Result<(), Error> {
        Err(Error::NotBuilt)
    }
}

impl Checker for Embedded {
    fn identity(&self) -> &str {
        "no model"
    }

    fn label(&self, _: &[&str], _: &[String]) -> Result<Vec<Kind>, Error> {
        Err(Error::NotBuilt)
    }

    fn screen(&self, _: &[&str], _: &str, _: &str) -> Result<Vec<bool>, Error> {
        Err(Error::NotBuilt)
    }

    fn doubt_claims(&self, _: &[Claim<'_>], _: &[&str], _: &str) -> Result<Vec<f32>, Error> {
        Err(Error::NotBuilt)
    }

    fn doubt_step(&self, _: &Step<'_>) -> Result<f32, Error> {
        Err(Error::NotBuilt)
    }
}
