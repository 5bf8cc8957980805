//! Tells the kernel and the service manager that the daemon is alive, however busy it is.

use std::time::{Duration, SystemTime};

use sd_notify::NotifyState;
use tokio::sync::watch;

use super::tell_systemd;
use crate::{kernel::Lease, sources::Surroundings};

const BEAT: Duration = Duration::from_secs(1);
/// Keeps a short `linger` from lapsing between two beats.
const SHORTEST_LEASE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Heartbeat {
    pub lease: Option<Lease>,
    /// When the first of the served replicas expires.
    pub expiry: watch::Receiver<Option<SystemTime>>,
    pub surroundings: Surroundings,
}

impl Heartbeat {
    pub(super) async fn run(mut self) {
        let mut micros = 0;
        let has_watchdog = sd_notify::watchdog_enabled(false, &mut micros);
        let beat = match has_watchdog {
            true => BEAT.min(Duration::from_micros(micros / 2)),
            false => BEAT,
        };
        loop {
            self.renew();
            if has_watchdog {
                tell_systemd(&[NotifyState::Watchdog]);
            }
            tokio::select! {
                Ok(()) = self.expiry.changed() => {}
                () = tokio::time::sleep(beat) => {}
            }
        }
    }

    pub(super) fn renew(&self) {
        self.grant(self.linger().max(SHORTEST_LEASE));
    }

    /// The last renewal, once [`Self::run`] has ended.
    pub(super) fn start_lingering(&self) {
        self.grant(self.linger());
    }

    fn linger(&self) -> Duration {
        self.surroundings.config.load().linger
    }

    fn grant(&self, wanted: Duration) {
        let left = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
        let duration = self.expiry.borrow().map_or(wanted, left).min(wanted);
        if let Some(Err(error)) = self.lease.as_ref().map(|lease| lease.renew(duration)) {
            log::error!("{error:#}");
        }
    }
}
