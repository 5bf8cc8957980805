//! Tells the kernel and the service manager that the daemon is alive, however busy it is.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use sd_notify::NotifyState;
use tokio::sync::watch;

use super::systemd;
use crate::{config::Config, kernel::Lease, publish::time_left};

const BEAT: Duration = Duration::from_secs(1);
/// Keeps a short `linger` from lapsing between two beats.
const SHORTEST_LEASE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Heartbeat {
    pub lease: Option<Lease>,
    /// When the first of the served replicas expires.
    pub expiry: watch::Receiver<Option<SystemTime>>,
    pub config: watch::Receiver<Arc<Config>>,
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
                systemd::tell(&[NotifyState::Watchdog]);
            }
            tokio::select! {
                Ok(()) = self.expiry.changed() => {}
                Ok(()) = self.config.changed() => {}
                () = tokio::time::sleep(beat) => {}
            }
        }
    }

    pub(super) fn renew(&self) {
        self.grant(self.linger().max(SHORTEST_LEASE));
    }

    /// The last renewal, once [`Self::run`] has ended. Returns `linger`.
    pub(super) fn start_lingering(&self) -> Duration {
        self.grant(self.linger());
        self.linger()
    }

    fn linger(&self) -> Duration {
        self.config.borrow().linger
    }

    fn grant(&self, wanted: Duration) {
        let duration = time_left(*self.expiry.borrow(), wanted);
        if let Some(Err(error)) = self.lease.as_ref().map(|lease| lease.renew(duration)) {
            log::error!("{error:#}");
        }
    }
}
