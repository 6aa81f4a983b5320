//! Retention. The chain covers the hash of each entry's content, so it verifies without the content.

use std::time::{Duration, Instant};

use serde_json::json;

use super::Record;
use crate::gate::{GateError, millis};
use crate::store::Tx;

impl Record {
    /// Drops what agents read and wrote, what approvers saw and their notes, where older than `age`. Gives the number of
    /// entries that lost their content. If it is interrupted, running it again finishes the job.
    pub fn prune(&mut self, age: Duration) -> Result<u64, GateError> {
        let before = (self.clock)().saturating_sub(millis(age));
        let through = self.db.last_before(before)?;
        let (mut after, mut pruned, mut ordered) = (0, 0, false);
        while let Some(last) = self.db.page_end(after, through)? {
            if self.db.has_prunable(after, last)? {
                let started = Instant::now();
                pruned += self.transact(|tx| {
                    if !std::mem::replace(&mut ordered, true) {
                        tx.append_operation(
                            None,
                            &json!({"order": "prune", "before": before, "pruned_through": through}),
                        );
                    }
                    forget_notes(tx, after, last)?;
                    Ok(tx.db().prune(after, last)?)
                })?;
                // Pause for as long as the batch took, so that servers get the write lock at least half of the time.
                std::thread::sleep(started.elapsed());
            }
            after = last;
        }
        if pruned > 0 {
            // Invalidate running servers' caches, or they would go on deciding by the pruned content.
            self.transact(|tx| {
                tx.invalidate();
                Ok(())
            })?;
        }
        self.db.prune_saved(before)?;
        self.db.prune_grants(before)?;
        self.db.prune_orphans((self.clock)())?;
        Ok(pruned)
    }
}

fn forget_notes(tx: &mut Tx, after: i64, through: i64) -> Result<(), GateError> {
    for id in tx.db().noted_approvals(after, through)? {
        let Some(mut row) = tx.db().approval_without_view(&id)? else { continue };
        let Some(settlement) = &mut row.settlement else { continue };
        settlement.note = None;
        tx.db().update_approval(&row)?;
    }
    Ok(())
}
