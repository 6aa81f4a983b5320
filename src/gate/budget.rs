//! Limits how many bytes are worked on at once, so that large requests wait instead of exhausting memory.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Work up to this size needs no reservation, so that large requests never hold up ordinary calls.
pub const SMALL: usize = 64 << 10;
/// Work over this size has an allowance of its own, so that smaller work does not queue behind it.
pub const HUGE: usize = 1 << 20;

/// Two allowances of bytes, each handed out in order of arrival.
pub struct Budget {
    up_to_huge: Allowance,
    over_huge: Allowance,
}

struct Allowance {
    free: Semaphore,
    total: usize,
}

/// Part of a [`Budget`], until it is dropped. The default holds nothing.
#[derive(Default)]
pub struct Reservation(Option<(&'static Budget, SemaphorePermit<'static>)>);

impl Budget {
    pub const fn new(up_to_huge: usize, over_huge: usize) -> Budget {
        Budget {
            up_to_huge: Allowance { free: Semaphore::const_new(up_to_huge), total: up_to_huge },
            over_huge: Allowance { free: Semaphore::const_new(over_huge), total: over_huge },
        }
    }

    /// Waits until `bytes` are free. Work that is larger than its whole allowance runs alone.
    pub async fn reserve(&'static self, bytes: usize) -> Reservation {
        if bytes <= SMALL {
            return Reservation::default();
        }
        let Allowance { free, total } = if bytes > HUGE { &self.over_huge } else { &self.up_to_huge };
        Reservation(free.acquire_many(bytes.min(*total) as u32).await.ok().map(|permit| (self, permit)))
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, permit)| permit.num_permits())
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        if let Some((_, permit)) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }

    /// Lets others have the bytes while `wait` runs, and then waits to get them back.
    pub async fn lend_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let lent = self.0.take().map(|(budget, permit)| (budget, permit.num_permits()));
        let output = wait.await;
        if let Some((budget, bytes)) = lent {
            *self = budget.reserve(bytes).await;
        }
        output
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn huge_work_waits_for_other_huge_work_and_smaller_work_passes_it() {
        static BUDGET: Budget = Budget::new(HUGE, 4 * HUGE);
        let first = BUDGET.reserve(9 * HUGE).now_or_never();
        let mut second = pin!(BUDGET.reserve(HUGE + 1));
        assert!(first.is_some() && second.as_mut().now_or_never().is_none());
        let medium = BUDGET.reserve(HUGE).now_or_never();
        assert!(medium.is_some() && BUDGET.reserve(SMALL + 1).now_or_never().is_none());
        assert!(BUDGET.reserve(SMALL).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test]
    async fn what_is_lent_is_free_only_during_the_wait() {
        static BUDGET: Budget = Budget::new(HUGE, HUGE);
        let is_free = || BUDGET.reserve(HUGE).now_or_never().is_some();
        let mut held = BUDGET.reserve(HUGE).await;
        assert!(!is_free() && held.lend_during(async { is_free() }).await && !is_free());
    }
}
