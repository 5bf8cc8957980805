//! When a primary last confirmed a replica's copy. A step of the clock makes it no older or younger.

use std::time::{Duration, Instant, SystemTime};

use crate::storage::copy::Validity;

/// A smaller drift is not worth storing the validity anew.
const SMALLEST_STEP: Duration = Duration::from_secs(1);

pub struct Confirmation {
    at: Instant,
    time_of_day: SystemTime,
    lifetime: Duration,
}

impl Confirmation {
    pub fn new(lifetime: Duration) -> Self {
        Self {
            at: Instant::now(),
            time_of_day: SystemTime::now(),
            lifetime,
        }
    }

    /// By the clock as it is set now.
    pub fn validity(&mut self) -> Validity {
        if let Some(now_seen) = SystemTime::now().checked_sub(self.at.elapsed()) {
            let step = now_seen.duration_since(self.time_of_day);
            if step.unwrap_or_else(|back| back.duration()) >= SMALLEST_STEP {
                self.time_of_day = now_seen;
            }
        }
        Validity {
            confirmed: self.time_of_day,
            until: self.time_of_day + self.lifetime,
        }
    }
}
