//! The one path that every door calls: gather evidence, decide, record, sign.
//!
//! [`Gate`] does all four, on a store. [`Session`] follows one conversation in memory, through the same judging code,
//! and neither records nor signs.

mod answer;
mod approvals;
mod approvers;
pub mod audit;
mod authorize;
mod case;
mod checkpoint;
mod checks;
mod conversations;
mod credentials;
mod error;
mod history;
mod listing;
mod lookalike;
mod memory;
mod metrics;
mod notices;
mod on_reading;
mod records;
mod reload;
mod restraints;
mod session;
mod shown;
mod sieve;
mod state;
mod timeline;
mod windows;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;

pub use answer::{Answer, ApprovalRef, Assessment, ControlEvidence, Excerpt, Reason};
pub use approvals::{Approval, Ruling, Settlement, Terms};
pub use approvers::{Approver, Login, SignedIn};
pub use case::{Case, View};
pub use checkpoint::Checkpoint;
pub use checks::Checks;
pub use conversations::{Opened, Receipt};
pub use credentials::{Caller, Identity, make_private_folder, write_private};
pub use error::GateError;
pub use history::History;
pub use listing::{ApprovalList, ApprovalQuery, PastDecision, Which};
pub use lookalike::Lookalike;
pub use notices::{Notice, WebhookSecret};
pub use on_reading::UNVERIFIED;
pub use records::{ApprovalBody, DecisionBody, DecisionContent, EventBody, EventContent, Remember, RevocationBody};
pub use session::Session;
pub use shown::{Argument, Shown, ShownControl, ShownMemory, ShownSource};
pub use timeline::{Happening, Step, Timeline, Trace};

use self::state::State;
use crate::lang::Program;
use crate::permit::Jwks;
use crate::store::{Clock, Location, Store, Tx};

/// How a [`Gate`] is set up.
#[derive(Clone)]
pub struct Settings {
    /// Where the record is kept.
    pub location: Location,
    /// The folder that gets `host.token` and `approver.token`.
    pub folder: Option<PathBuf>,
    /// How long a permit can be redeemed.
    pub permit_lifetime: Duration,
    /// How long a request can be approved, and the approval used.
    pub approval_lifetime: Duration,
    /// Record verdicts without enforcing them. What would be refused still gets no permit, and opens no approval.
    pub observe: bool,
    /// Gives the time.
    pub clock: Clock,
    /// What checks planted claims.
    pub checks: Checks,
}

impl Settings {
    /// A gate that keeps its store, keys and tokens in `folder`.
    pub fn in_folder(folder: impl AsRef<Path>) -> Settings {
        let folder = folder.as_ref();
        Settings {
            location: Location::File(folder.join("gate.db")),
            folder: Some(folder.into()),
            ..Settings::in_memory()
        }
    }

    /// A gate that forgets everything when it is dropped.
    pub fn in_memory() -> Settings {
        Settings {
            location: Location::Memory,
            folder: None,
            permit_lifetime: Duration::from_secs(300),
            approval_lifetime: Duration::from_secs(3600),
            observe: false,
            clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
            checks: Checks::default(),
        }
    }
}

/// A policy on a store. Clones share everything, and its futures run on any executor that has tokio's timers.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    store: Store<State>,
    program: ArcSwap<Program>,
    settings: Settings,
    metrics: metrics::Metrics,
    /// Ticks when this process opens or settles an approval.
    approvals_changed: watch::Sender<()>,
}

impl Gate {
    /// Opens the store, making it, a signing key and the two token files on first use.
    pub async fn open(program: impl Into<Arc<Program>>, settings: Settings) -> Result<Gate, GateError> {
        credentials::prepare_folder(&settings)?;
        let store = Store::open(settings.location.clone(), settings.clock.clone()).await?;
        let (program, approvals_changed) = (program.into(), watch::Sender::new(()));
        let gate = Gate(Arc::new(Shared {
            store,
            program: ArcSwap::new(program),
            settings,
            metrics: Default::default(),
            approvals_changed,
        }));
        gate.register_token_files().await?;
        Ok(gate)
    }

    /// The policy in force.
    pub fn program(&self) -> Arc<Program> {
        self.0.program.load_full()
    }

    /// How it was set up.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Milliseconds since 1970.
    pub fn now(&self) -> i64 {
        (self.0.settings.clock)()
    }

    /// The public keys that its tokens verify with.
    pub async fn jwks(&self) -> Result<Jwks, GateError> {
        self.transact(Caller::Local, |_, state, _| Ok(state.jwks())).await
    }

    /// Whether the store answers. After a failure it must also take a write, which a full disk does not.
    pub async fn health(&self) -> Result<(), GateError> {
        self.transact(Caller::Local, |tx, state, _| {
            if !std::mem::replace(&mut state.probed, true) {
                tx.invalidate();
            }
            Ok(())
        })
        .await
    }

    /// Runs `job` as `caller` in the store's next transaction. A refusal commits what the job wrote before it.
    async fn transact<T: Send + 'static>(
        &self,
        caller: Caller,
        job: impl FnOnce(&mut Tx, &mut State, &Identity) -> Result<T, GateError> + Send + 'static,
    ) -> Result<T, GateError> {
        let outcome = self.0.store.write(move |tx, state| {
            state.refresh(tx)?;
            match state.identify(tx, &caller).and_then(|identity| job(tx, state, &identity)) {
                Err(GateError::Unavailable(error)) => Err(error),
                outcome => Ok(outcome),
            }
        });
        outcome.await.unwrap_or_else(|error| Err(error.into())).inspect_err(|error| self.0.metrics.failed(error))
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}
