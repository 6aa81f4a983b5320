//! The MCP proxy: a relay of JSON-RPC bytes that has every `tools/call` decided, and records what the server says
//! before the client sees it.
//!
//! It speaks stdio and Streamable HTTP on either side. It does not translate between the protocol's two eras:
//! *legacy* (2025-11-25 and earlier, with `initialize`) and *modern* (2026-07-28, with `_meta` on every request).

mod alias;
mod asking;
mod calls;
mod child;
pub mod config;
mod headers;
mod lease;
mod lines;
mod listen;
mod listing;
mod message;
mod recording;
mod redactions;
mod relay;
mod remote;
mod sources;
mod stdio;
mod survey;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

pub use lease::Lease;
pub use listen::{Access, serve_http};
pub use message::Message;
pub use remote::Endpoint;
pub use stdio::serve_stdio;
pub use survey::list_tools;

use crate::door::GateClient;
use crate::model::Principal;

/// How many tasks, open questions or cancelled requests are kept in mind.
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

/// The MCP server behind a proxy.
#[derive(Clone)]
pub enum Upstream {
    /// A program, with its arguments, that speaks on standard input and output.
    Command(OsString, Vec<OsString>),
    /// A Streamable HTTP endpoint.
    Http(Endpoint),
}

/// How a [`Proxy`] is set up.
pub struct Options {
    /// The server.
    pub upstream: Upstream,
    /// What the policy calls that server.
    pub name: SmolStr,
    /// What the policy puts before the name of each of its tools.
    pub prefix: SmolStr,
    /// Whom the agent acts for.
    pub principal: Principal,
    /// The id of the conversation that every call belongs to.
    pub conversation: SmolStr,
    /// How long one request is held for a person.
    pub wait: Duration,
    /// How long the server may take over one request.
    pub timeout: Duration,
    /// Whether a person may approve in the client's own form.
    pub forms: bool,
    /// Whether tools that are always denied are left out of the list.
    pub hides_denied: bool,
    /// Where an embedded gate serves its approval page.
    pub page_address: String,
    /// The gate's credentials. A message from the server that holds one is withheld.
    pub secrets: Vec<String>,
}

/// What all the clients of one proxy share.
pub struct Proxy {
    gate: GateClient,
    options: Options,
    calls: calls::Calls,
    questions: asking::Questions,
    recorded: recording::Recorded,
    mirrors: headers::HeaderParams,
}

impl Proxy {
    /// A proxy that asks the gate behind `gate`.
    pub fn new(gate: GateClient, options: Options) -> Arc<Proxy> {
        let (calls, questions, recorded, mirrors) = Default::default();
        Arc::new(Proxy { gate, options, calls, questions, recorded, mirrors })
    }
}

/// A map that forgets its oldest entries.
struct Recent<K, V>(parking_lot::Mutex<lru::LruCache<K, V>>);

impl<K: std::hash::Hash + Eq, V> Default for Recent<K, V> {
    fn default() -> Self {
        let mut cache = lru::LruCache::unbounded();
        cache.resize(REMEMBERED);
        Recent(cache.into())
    }
}

impl<K: std::hash::Hash + Eq, V: Clone> Recent<K, V> {
    fn put(&self, key: K, value: V) {
        self.0.lock().put(key, value);
    }

    fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).cloned()
    }

    fn take(&self, key: &K) -> Option<V> {
        self.0.lock().pop(key)
    }
}

/// Runs a task until it is dropped.
struct Task(tokio::task::JoinHandle<()>);

impl Task {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
