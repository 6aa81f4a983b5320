//! Finds an entry that was edited, removed or moved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Record;
use super::passkeys::PasskeyCheck;
use crate::auth::Enrolled;
use crate::gate::GateError;
use crate::model::from_json;
use crate::permit::{Jwks, sha256_hex};
use crate::store::Checkpoint;
use crate::store::{EntryRow, Kind};

/// The first thing found wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    /// The entry at which it shows, if it shows at one.
    pub entry: Option<i64>,
    /// What is wrong.
    pub cause: String,
}

fn fault<T>(entry: i64, cause: String) -> Result<T, Fault> {
    Err(Fault { entry: Some(entry), cause })
}

/// A record in which nothing is wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    /// How many entries were checked.
    pub entries: i64,
    /// The sequence number of the last entry checked.
    pub last: i64,
    /// How many had no content to check.
    pub without_content: i64,
    /// How many had been erased, and have a signed tombstone.
    pub erased: i64,
    /// How many checkpoints they agree with.
    pub checkpoints: i64,
    /// The sequence number of the last entry that a checkpoint covers.
    pub signed_through: i64,
    /// How many approvals have a good signature by their approver's passkey.
    pub passkey_signatures: i64,
}

/// Checks entries, one after another, against each other and against checkpoints.
pub struct Chain {
    keys: Jwks,
    /// The hashes that checkpoints give to entries still to come.
    expected: BTreeMap<i64, Vec<String>>,
    hash: String,
    found: Verified,
    /// The last entry that lacks its content, and the last that an order has pruned.
    last_bare: i64,
    pruned_through: i64,
    passkeys: PasskeyCheck,
}

/// The last entry that `entry` orders to be pruned; 0 if it is no such order.
fn prunes_through(entry: &EntryRow) -> i64 {
    #[derive(Deserialize)]
    struct Order {
        pruned_through: i64,
    }
    match entry.kind {
        Kind::Operation => from_json::<Order>(entry.body.as_bytes()).map_or(0, |order| order.pruned_through),
        _ => 0,
    }
}

impl Chain {
    /// A check from the first entry, which believes only checkpoints that one of `keys` signed.
    pub fn new(keys: Jwks) -> Chain {
        let (expected, hash, found) = Default::default();
        Chain { keys, expected, hash, found, last_bare: 0, pruned_through: 0, passkeys: PasskeyCheck::default() }
    }

    /// Accepts approvers' signatures only from these passkeys.
    pub fn believe_only(&mut self, passkeys: Vec<Enrolled>) {
        self.passkeys.known = Some(passkeys.into_iter().collect());
    }

    /// Starts after the entry `seq` instead, whose hash is `hash`.
    pub fn start_after(&mut self, seq: i64, hash: String) {
        self.expected = self.expected.split_off(&seq);
        (self.found.last, self.hash) = (seq, hash);
        self.passkeys.is_partial = seq > 0;
    }

    /// Adds a checkpoint that the entries must agree with, and gives its claims.
    pub fn expect(&mut self, token: &str) -> Result<Checkpoint, Fault> {
        let checkpoint = Checkpoint::open(&self.keys, token)
            .map_err(|error| Fault { entry: None, cause: format!("a checkpoint is not valid: {error}") })?;
        self.expected.entry(checkpoint.seq).or_default().push(checkpoint.hash.clone());
        Ok(checkpoint)
    }

    /// Checks the next entry.
    pub fn push(&mut self, entry: &EntryRow) -> Result<(), Fault> {
        self.meet_checkpoints()?;
        let (seq, next) = (entry.seq, self.found.last.saturating_add(1));
        if seq != next {
            return fault(next, format!("entry {next} is missing or out of order: entry {seq} stands in its place"));
        }
        let is_erased = entry.kind == Kind::Erased;
        let follows = if is_erased {
            entry.is_tombstone(&self.hash, &self.keys)
        } else {
            entry.chain_hash(&self.hash) == entry.hash
        };
        if !follows {
            return fault(seq, format!("entry {seq} was edited or moved, or the one before it was replaced"));
        }
        match &entry.content {
            Some(content) if sha256_hex(content.as_bytes()) != entry.content_hash => {
                return fault(seq, format!("the content of entry {seq} was edited"));
            }
            Some(_) => {}
            None if is_erased => self.found.erased += 1,
            None => (self.last_bare, self.found.without_content) = (seq, self.found.without_content + 1),
        }
        self.passkeys.push(entry).or_else(|cause| fault(seq, format!("entry {seq} is not genuine: {cause}")))?;
        self.found.passkey_signatures = self.passkeys.signatures;
        self.pruned_through = self.pruned_through.max(prunes_through(entry));
        self.hash.clone_from(&entry.hash);
        (self.found.last, self.found.entries) = (seq, self.found.entries + 1);
        Ok(())
    }

    /// Checks that no entry is still to come.
    pub fn finish(mut self) -> Result<Verified, Fault> {
        self.meet_checkpoints()?;
        let last = self.found.last;
        if let Some((seq, _)) = self.expected.last_key_value() {
            let cause =
                format!("the record was cut short: it ends at entry {last}, and a checkpoint names entry {seq}");
            return fault(last.saturating_add(1), cause);
        }
        if self.found.entries > 0 && self.found.checkpoints == 0 {
            return Err(Fault { entry: None, cause: "the record's checkpoints were removed".into() });
        }
        Ok(self.found)
    }

    fn meet_checkpoints(&mut self) -> Result<(), Fault> {
        let seq = self.found.last;
        for hash in self.expected.remove(&seq).unwrap_or_default() {
            if hash != self.hash {
                return fault(seq, format!("the chain was rewritten: entry {seq} is not the one that was signed"));
            }
            (self.found.checkpoints, self.found.signed_through) = (self.found.checkpoints + 1, seq);
        }
        Ok(())
    }
}

enum Stop {
    Fault(Fault),
    Error(GateError),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Fault(fault)
    }
}

impl From<crate::store::StoreError> for Stop {
    fn from(error: crate::store::StoreError) -> Stop {
        Stop::Error(error.into())
    }
}

impl Record {
    /// Checks every entry, and the store's own checkpoints as well as those that `chain` has. Servers may go on writing.
    pub fn verify(&mut self, chain: Chain) -> Result<Result<Verified, Fault>, GateError> {
        match self.walk(chain) {
            Ok(verified) => Ok(Ok(verified)),
            Err(Stop::Fault(fault)) => Ok(Err(fault)),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    fn walk(&mut self, mut chain: Chain) -> Result<Verified, Stop> {
        let (head, latest, beyond) = self.db.ends()?;
        if beyond > head.seq {
            fault(beyond, format!("entry {beyond} lies beyond the record's head, entry {}", head.seq))?;
        }
        if latest > head.seq {
            for token in self.db.checkpoints(latest - 1, latest)? {
                chain.expect(&token)?;
            }
        }
        let mut after = i64::MIN;
        loop {
            let page = self.db.page(after, head.seq)?;
            let Some(last) = page.last() else { break };
            for token in self.db.checkpoints(after, last.seq)? {
                chain.expect(&token)?;
            }
            page.iter().try_for_each(|entry| chain.push(entry))?;
            after = last.seq;
        }
        let last = chain.found.last;
        if last < head.seq {
            fault(last + 1, format!("the record was cut short: it ends at entry {last}, not {}", head.seq))?;
        }
        if chain.hash != head.hash {
            fault(last, format!("entry {last} is not the one that the record's head names"))?;
        }
        // A prune that began during this check logged its order after `head`, so look there before reporting a fault.
        if chain.last_bare > chain.pruned_through {
            let mut through = chain.pruned_through;
            let newest = self.db.head()?.seq;
            super::each_entry(self.db.as_mut(), head.seq, newest, |_, entry| {
                through = through.max(prunes_through(entry));
                Ok::<_, Stop>(())
            })?;
            if chain.last_bare > through {
                let seq = chain.last_bare;
                fault(seq, format!("the content of entry {seq} was removed, and no order pruned it"))?;
            }
        }
        Ok(chain.finish()?)
    }
}
