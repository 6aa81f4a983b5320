//! The engine on a store: each request is authenticated, decided, recorded and signed.
//!
//! A request first takes its conversation's lease, and does its parsing, searching and hashing under that alone. Only
//! the commit takes the store's lock, and it starts again if the conversation has moved on meanwhile.

mod answer;
mod authorize;
pub(crate) mod budget;
mod cache;
mod caller;
mod checks;
mod conversations;
mod folder;
mod keys;
mod leases;
mod metrics;
mod overrule;
mod permits;
mod reload;
mod report;
mod step;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;

pub use answer::{Answer, ApprovalRef};
pub(crate) use cache::Cache;
pub use caller::{Caller, Identity};
pub(crate) use caller::{SESSION_PREFIX, issue};
pub use conversations::Opened;
pub(crate) use folder::prepare_folder;
pub use folder::{make_private_folder, write_private};
pub(crate) use keys::ensure_secret;
pub use keys::user_state_folder;
pub use overrule::{Overrule, Refutation, RefutationList};
pub use report::Receipt;
pub(crate) use step::offload;

pub use crate::engine::GateError;
use crate::lang::Program;
use crate::permit::Jwks;
use crate::store::{Clock, Db, Location, Store, StoreError, Tx};
use crate::verify::Checks;

/// How a [`Gate`] is set up.
#[derive(Clone)]
pub struct Settings {
    /// Where the record is kept.
    pub location: Location,
    /// The folder that gets `host.token` and `approver.token`.
    pub folder: Option<PathBuf>,
    /// Whether that folder gets them. Both are good for every tenant.
    pub token_files: bool,
    /// How long a conversation's token lasts.
    pub conversation_token_lifetime: Duration,
    /// The file whose secret encrypts the signing keys. By default it is `signing.key` in the store's folder.
    pub key_file: Option<PathBuf>,
    /// How long a permit can be redeemed.
    pub permit_lifetime: Duration,
    /// How long a request can be approved, and the approval used.
    pub approval_lifetime: Duration,
    /// Record verdicts without enforcing them. What would be refused still gets no permit, and opens no approval.
    pub observe: bool,
    /// Whether every executor redeems its permits, so that one which expires unredeemed gives its spends back.
    pub release_unredeemed: bool,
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
            key_file: None,
            token_files: true,
            conversation_token_lifetime: Duration::from_secs(24 * 3600),
            permit_lifetime: Duration::from_secs(300),
            approval_lifetime: Duration::from_secs(3600),
            observe: false,
            release_unredeemed: false,
            clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
            checks: Checks::default(),
        }
    }
}

/// A policy on a store. Clones share everything, and its futures run on any executor that has tokio's timers.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    store: Store,
    cache: ArcSwap<Cache>,
    program: ArcSwap<Program>,
    changed_rules: reload::ChangedRules,
    settings: Settings,
    metrics: metrics::Metrics,
    approvals_changed: watch::Sender<()>,
}

impl Gate {
    /// Opens the store, making it, a signing key and the two token files on first use.
    pub async fn open(program: impl Into<Arc<Program>>, settings: Settings) -> Result<Gate, GateError> {
        folder::prepare_folder(&settings)?;
        let store = Store::open(settings.location.clone(), settings.key_file(), settings.clock.clone()).await?;
        let (program, setup) = (program.into(), settings.clone());
        let policy = program.clone();
        let cache = store.write(move |tx| {
            keys::prepare_keys(tx.db(), &setup)?;
            let (epoch, generation) = (tx.head().epoch, tx.generation);
            let cache = Cache::load(tx.db(), setup.key_file(), epoch, generation)?;
            if let Some(folder) = &setup.folder {
                cache.signing_key()?;
                if setup.token_files {
                    folder::register_token_files(tx, folder, cache.restore.time)?;
                }
                // Record the policy at start-up: tracing an incident needs the policy of the time,
                // even if it decided no call.
                reload::record_policy(tx, &policy)?;
                cache.note_recorded(&policy);
            }
            Ok(cache)
        });
        let (cache, program) = (ArcSwap::from_pointee(cache.await?), ArcSwap::new(program));
        let (changed_rules, metrics, approvals_changed) = Default::default();
        Ok(Gate(Arc::new(Shared { store, cache, program, changed_rules, settings, metrics, approvals_changed })))
    }

    /// The policy in force.
    pub fn program(&self) -> Arc<Program> {
        self.0.program.load_full()
    }

    /// How it was set up.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Milliseconds since 1970.
    pub(crate) fn now(&self) -> i64 {
        (self.0.settings.clock)()
    }

    /// The public keys that its tokens verify with.
    pub async fn jwks(&self) -> Result<Jwks, GateError> {
        Ok(self.count_error(self.authenticate_afresh(Caller::Local).await)?.cache.jwks()?)
    }

    /// Who `caller` is.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) async fn identify(&self, caller: Caller) -> Result<Identity, GateError> {
        Ok(Arc::unwrap_or_clone(self.count_error(self.authenticate_afresh(caller).await)?.identity))
    }

    /// Whether the store answers. After a failure it must also take a write, which a full disk does not.
    pub async fn health(&self) -> Result<(), GateError> {
        if !self.0.store.is_failing() {
            return self.jwks().await.map(drop);
        }
        self.transact(Caller::Local, |tx, _, _| {
            tx.invalidate();
            Ok(())
        })
        .await
    }

    /// Runs `job` as `caller` in a transaction of its own. A refusal commits what the job wrote before it.
    pub(crate) async fn transact<T: Send + 'static>(
        &self,
        caller: Caller,
        job: impl FnOnce(&mut Tx, &Cache, &Identity) -> Result<T, GateError> + Send + 'static,
    ) -> Result<T, GateError> {
        let outcome = async {
            let auth = self.authenticate(caller).await?;
            let job = move |tx: &mut Tx| auth.revalidate(tx).and_then(|auth| job(tx, &auth.cache, &auth.identity));
            self.0.store.write(move |tx| step::split_store_error(job(tx))).await?
        };
        self.count_error(outcome.await)
    }

    /// Runs `query` on what has been committed, without holding up writers.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut dyn Db) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, GateError> {
        Ok(self.0.store.read(query).await?)
    }

    /// Ticks when this process opens or settles a request for approval.
    pub(crate) fn approvals_changed(&self) -> &watch::Sender<()> {
        &self.0.approvals_changed
    }

    fn count_error<T>(&self, outcome: Result<T, GateError>) -> Result<T, GateError> {
        outcome.inspect_err(|error| self.0.metrics.failed(error, None))
    }
}

pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}
