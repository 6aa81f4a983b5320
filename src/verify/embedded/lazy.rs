//! Loads a model on first need, on a thread of its own, so that a caller can stop waiting.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::files::{Files, Pin, Source};
use super::model::Model;
use crate::verify::checker::{Error, Loading};

/// After a failed load, callers get the same error for this long before loading is tried again.
const RETRY: Duration = Duration::from_secs(30);

enum State {
    Unloaded,
    Loading(Instant),
    Ready(Arc<Model>),
    Failed(Instant, Error),
}

/// A model that may not be loaded yet.
pub struct Lazy {
    pub source: Source,
    max_wait: Option<Duration>,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Lazy {
    /// `max_wait` counts from the start of loading, so a slow download holds up only the first callers.
    pub fn new(pin: Pin, models: PathBuf, Loading { max_wait, may_fetch }: Loading) -> Self {
        let shared = Arc::new((Mutex::new(State::Unloaded), Condvar::new()));
        Self { source: Source { pin, models, may_fetch }, max_wait, shared }
    }

    /// Does `work` with the model, naming the model in any error.
    pub fn with<T>(&self, work: impl FnOnce(&Model) -> anyhow::Result<T>) -> Result<T, Error> {
        work(self.get()?.as_ref()).map_err(|cause| self.source.pin.failed(&cause))
    }

    fn get(&self) -> Result<Arc<Model>, Error> {
        let (state, changed) = &*self.shared;
        let mut state = state.lock();
        loop {
            match &*state {
                State::Ready(model) => return Ok(Arc::clone(model)),
                State::Failed(when, error) if when.elapsed() < RETRY => return Err(error.clone()),
                State::Unloaded | State::Failed(..) => {
                    self.start().map_err(|cause| self.source.pin.failed(&cause.into()))?;
                    *state = State::Loading(Instant::now());
                }
                &State::Loading(since) => match self.max_wait {
                    Some(max_wait) if since.elapsed() >= max_wait => {
                        return Err(Error::Loading(self.source.pin.name().to_owned()));
                    }
                    Some(max_wait) => _ = changed.wait_until(&mut state, since + max_wait),
                    None => changed.wait(&mut state),
                },
            }
        }
    }

    fn start(&self) -> std::io::Result<()> {
        let (source, shared) = (self.source.clone(), Arc::clone(&self.shared));
        let load = move || {
            let loaded = std::panic::catch_unwind(|| {
                let Files { tokenizer, weights } = source.files()?;
                Model::load(&source.pin, &tokenizer, &weights).map_err(|cause| source.pin.failed(&cause))
            });
            let panicked = |_| Err(source.pin.failed(&anyhow::anyhow!("loading it panicked")));
            *shared.0.lock() = match loaded.unwrap_or_else(panicked) {
                Ok(model) => State::Ready(Arc::new(model)),
                Err(error) => State::Failed(Instant::now(), error),
            };
            shared.1.notify_all();
        };
        std::thread::Builder::new().name("load-model".to_owned()).spawn(load).map(drop)
    }
}
