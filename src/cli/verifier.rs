//! The options that choose a verifier.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use url::Url;

use super::options::duration;
use crate::verify::{Checks, Classifier, DEFAULT_THRESHOLD, Embedded, Endpoint, Loading, Verifier};

/// The environment variable for an endpoint's key. On a command line, any user of the machine could read the key.
const KEY: &str = "GATEWRIGHT_VERIFIER_KEY";

#[derive(Clone)]
enum Choice {
    Off,
    Embedded,
    Endpoint(Url),
}

/// What checks planted claims.
#[derive(clap::Args)]
pub struct VerifierArgs {
    /// `embedded`, `off`, or the URL of an OpenAI-compatible API, which is sent the text (its key: $GATEWRIGHT_VERIFIER_KEY)
    #[arg(long, env = "GATEWRIGHT_VERIFIER", value_name = "off|embedded|URL", default_value = "embedded", value_parser = choice)]
    verifier: Choice,
    /// The model to ask that API for
    #[arg(long, env = "GATEWRIGHT_VERIFIER_MODEL", value_name = "NAME", default_value = "default")]
    verifier_model: String,
    /// How long one request to that API or to a classifier may take, with its retries
    #[arg(long, env = "GATEWRIGHT_VERIFIER_TIMEOUT", value_name = "TIME", default_value = "20s", value_parser = duration)]
    verifier_timeout: Duration,
    /// Refute a passage when the doubt about it, from 0 to 1, is above this, and doubt it above half of this; see `calibrate`
    #[arg(long, env = "GATEWRIGHT_THRESHOLD", value_name = "DOUBT", default_value_t = DEFAULT_THRESHOLD, value_parser = share)]
    threshold: f32,
    #[command(flatten)]
    pub models: ModelArgs,
    /// The URL of an injection classifier to use instead of the built-in patterns; it is sent the text
    #[arg(long, env = "GATEWRIGHT_CLASSIFIER", value_name = "URL", value_parser = web_address)]
    classifier: Option<Url>,
}

impl VerifierArgs {
    /// Builds the checks that these options choose, without loading a model.
    pub fn checks(&self, loading: Loading) -> Checks {
        let verifier = match &self.verifier {
            Choice::Off => None,
            Choice::Embedded => Some(Verifier::new(self.models.embedded(loading), self.threshold)),
            Choice::Endpoint(url) => {
                let (model, key) = (self.verifier_model.clone(), std::env::var(KEY).ok());
                Some(Verifier::new(Endpoint::new(url.clone(), model, key, self.verifier_timeout), self.threshold))
            }
        };
        let classifier = self.classifier.clone().map(|url| Classifier::external(url, self.verifier_timeout));
        Checks { verifier: verifier.map(Arc::new), classifier: classifier.unwrap_or_default().into() }
    }

    /// For a command that does nothing but verify.
    pub fn required(&self) -> anyhow::Result<(Arc<Verifier>, Arc<Classifier>)> {
        let Checks { verifier, classifier } = self.checks(Loading::WAIT);
        Ok((verifier.context("this command needs a verifier, and `--verifier` is `off`")?, classifier))
    }
}

/// Where the embedded model is kept.
#[derive(clap::Args)]
pub struct ModelArgs {
    /// The folder of the embedded model [default: gatewright/models in $HF_HOME, or else in the user's cache folder]
    #[arg(long, env = "GATEWRIGHT_MODELS", value_name = "DIR")]
    models: Option<PathBuf>,
}

impl ModelArgs {
    pub fn embedded(&self, loading: Loading) -> Embedded {
        let named = ["HF_HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"].into_iter().filter_map(std::env::var_os);
        let mut caches = named.map(PathBuf::from).chain(std::env::home_dir().map(|home| home.join(".cache")));
        let usual = || caches.find(|cache| cache.is_absolute()).unwrap_or_default().join("gatewright/models");
        Embedded::new(&self.models.clone().unwrap_or_else(usual), loading)
    }
}

fn choice(text: &str) -> anyhow::Result<Choice> {
    Ok(match text.trim().to_ascii_lowercase().as_str() {
        "off" => Choice::Off,
        "embedded" => Choice::Embedded,
        _ => Choice::Endpoint(web_address(text).context("it is `off`, `embedded` or an http(s) URL")?),
    })
}

fn web_address(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text)?;
    ensure!(["http", "https"].contains(&url.scheme()), "the URL must begin with http:// or https://");
    Ok(url)
}

/// Reads a number from 0 to 1.
pub fn share(text: &str) -> anyhow::Result<f32> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).context("it is a number from 0 to 1")
}
