//! Waiting for a condition.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long the lab waits for anything; ample for a busy machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Polls until `condition` holds, and panics if it never does.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    eventually_within(WAIT_TIMEOUT, what, condition);
}

/// Like [`eventually`], with another deadline.
#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < limit, "not within {limit:?}: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
