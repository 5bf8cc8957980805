//! Gives the memory of former readings back to the system, which glibc does not do by itself.

use std::time::{Duration, Instant};

/// Lets the readers of a former snapshot finish, and makes a burst of changes cost one release.
const DELAY: Duration = Duration::from_secs(2);

pub(super) struct FreedMemory {
    since: Option<Instant>,
}

impl FreedMemory {
    pub(super) fn new() -> Self {
        // Unless it is set, the threshold rises with each large block that is freed, and every
        // thread's arena then keeps up to 64 MiB at its top, where `malloc_trim` does not look.
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes two integers, and locks what it changes.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        }
        Self { since: None }
    }

    /// Something has been or will soon be freed.
    pub(super) fn note(&mut self) {
        self.since.get_or_insert_with(Instant::now);
    }

    /// This blocks.
    pub(super) fn release_if_due(&mut self) {
        if self.since.take_if(|at| at.elapsed() >= DELAY).is_some() {
            #[cfg(target_env = "gnu")]
            // SAFETY: it touches only free blocks, under their arena's lock.
            unsafe {
                libc::malloc_trim(0);
            }
        }
    }
}
