//! Loads a model on first need, on a thread of its own, so that a caller can stop waiting.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::encoder::Encoder;
use super::files::Pin;
use crate::verify::checker::Error;

/// How long a failure stands before the next need tries again.
const RETRY: Duration = Duration::from_secs(30);

enum State {
    Unloaded,
    Loading(Instant),
    Ready(Arc<Encoder>),
    Failed(Instant, Error),
}

/// A model that may not be loaded yet.
pub struct Lazy {
    /// Which model.
    pub pin: Pin,
    /// The folder of models.
    pub models: PathBuf,
    graph: &'static [u8],
    patience: Option<Duration>,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Lazy {
    /// `patience` counts from the start of loading, so a slow download holds up only the first callers.
    pub fn new(pin: Pin, graph: &'static [u8], models: PathBuf, patience: Option<Duration>) -> Self {
        Self { pin, models, graph, patience, shared: Arc::new((Mutex::new(State::Unloaded), Condvar::new())) }
    }

    /// Does `work` with the model, naming the model in any error.
    pub fn with<T>(&self, work: impl FnOnce(&Encoder) -> anyhow::Result<T>) -> Result<T, Error> {
        work(self.get()?.as_ref()).map_err(|cause| failed(&self.pin, &cause))
    }

    fn get(&self) -> Result<Arc<Encoder>, Error> {
        let (state, changed) = &*self.shared;
        let mut state = state.lock();
        loop {
            match &*state {
                State::Ready(encoder) => return Ok(Arc::clone(encoder)),
                State::Failed(when, error) if when.elapsed() < RETRY => return Err(error.clone()),
                State::Unloaded | State::Failed(..) => {
                    self.start().map_err(|cause| failed(&self.pin, &cause.into()))?;
                    *state = State::Loading(Instant::now());
                }
                &State::Loading(since) => match self.patience {
                    Some(patience) if since.elapsed() >= patience => {
                        return Err(Error::Loading(self.pin.name().to_owned()));
                    }
                    Some(patience) => _ = changed.wait_until(&mut state, since + patience),
                    None => changed.wait(&mut state),
                },
            }
        }
    }

    fn start(&self) -> std::io::Result<()> {
        let (pin, graph, models, shared) =
            (self.pin.clone(), self.graph, self.models.clone(), Arc::clone(&self.shared));
        let load = move || {
            let loaded = std::panic::catch_unwind(|| Encoder::load(&pin, graph, &models));
            *shared.0.lock() = match loaded.unwrap_or_else(|_| Err(anyhow::anyhow!("loading it panicked"))) {
                Ok(encoder) => State::Ready(Arc::new(encoder)),
                Err(cause) => State::Failed(Instant::now(), failed(&pin, &cause)),
            };
            shared.1.notify_all();
        };
        std::thread::Builder::new().name("load-model".to_owned()).spawn(load).map(drop)
    }
}

/// An error in the name of the model that `pin` is for.
pub fn failed(pin: &Pin, cause: &anyhow::Error) -> Error {
    Error::Model { model: pin.name().to_owned(), cause: format!("{cause:#}") }
}
