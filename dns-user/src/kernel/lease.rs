//! How long the kernel may answer without hearing from the daemon.

use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{Array, Map, MapData};
use nix::time::{ClockId, clock_gettime};

use super::programs::Shared;

#[derive(Clone)]
pub struct Lease(Shared<State>);

struct State {
    map: Array<MapData, u64>,
    /// Nanoseconds on the monotonic clock.
    end: u64,
    /// Set while the tables are not to be trusted.
    is_suspended: bool,
}

impl Lease {
    pub(super) fn new(map: Map) -> Result<Self> {
        Ok(Self(Shared::new(State {
            map: map.try_into()?,
            end: 0,
            is_suspended: false,
        })))
    }

    /// Lets the kernel answer for `duration` from now, and no longer.
    pub fn renew(&self, duration: Duration) -> Result<()> {
        // The program's reading is up to a tick old. So is this, and a lease of zero ends at once.
        let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC_COARSE)?);
        let end = now.saturating_add(duration).as_nanos();
        self.change(|state| state.end = end.try_into().unwrap_or(u64::MAX))
    }

    pub(super) fn suspend(&self, is_suspended: bool) -> Result<()> {
        self.change(|state| state.is_suspended = is_suspended)
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.0.lock();
        change(&mut state);
        let end = if state.is_suspended { 0 } else { state.end };
        state
            .map
            .set(0, end, 0)
            .context("cannot renew the kernel's lease")
    }
}
