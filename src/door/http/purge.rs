//! Keeps the peak of memory low while a very large body is worked on.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;
use parking_lot::Mutex;

/// While there is one of these, the allocator gives freed memory back to the system at once.
///
/// It otherwise keeps it for seconds, which is faster. But what growing lists leave behind is then a fifth of the peak.
pub struct EagerPurge(());

/// How many there are, and the allocator's setting before the first.
static PURGES: Mutex<(usize, c_long)> = Mutex::new((0, 0));

impl EagerPurge {
    pub fn begin() -> EagerPurge {
        let (count, usual) = &mut *PURGES.lock();
        if *count == 0 {
            *usual = mimalloc::option_get(mi_option_purge_delay);
            mimalloc::option_set(mi_option_purge_delay, 0);
        }
        *count += 1;
        EagerPurge(())
    }
}

impl Drop for EagerPurge {
    fn drop(&mut self) {
        let (count, usual) = &mut *PURGES.lock();
        *count -= 1;
        if *count == 0 {
            mimalloc::option_set(mi_option_purge_delay, *usual);
        }
    }
}
