//! Follows a primary's zones by NOTIFY and the SOA timers (RFC 1034 section 4.3.5).

mod client;
mod copy;
mod incoming;
mod refresh;

use std::{
    convert::Infallible,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow};
use dns_wire::Name;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use self::{
    client::Unreachable,
    copy::Copies,
    refresh::{Refresh, Scope},
};
use super::Feed;
use crate::{config, config::TransferSource};

/// How long one primary may take over a refresh, however steadily it sends.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest pause while no primary is reached, so that a replica soon notices a mended link.
const RECONNECT: Duration = Duration::from_secs(10);
/// Stands for the SOA's retry until there is an SOA.
const DEFAULT_RETRY: Duration = Duration::from_secs(60);
/// Lets the NOTIFYs of one change arrive together, and bounds how often they start a refresh.
const NOTIFY_DELAY: Duration = Duration::from_millis(20);

pub async fn follow(
    settings: TransferSource,
    domain: Name,
    key: Option<config::Key>,
    mut notifications: broadcast::Receiver<(Name, SocketAddr)>,
    feed: Feed,
) -> Infallible {
    let mut replica = Replica::new(settings, &domain, key, restore(&feed).await);
    let mut backoff = FIRST_RETRY;
    loop {
        // A refresh that begins now sees all that has been announced so far.
        notifications = notifications.resubscribe();
        let pause = match replica.deliver(&feed).await {
            Ok(()) => {
                backoff = FIRST_RETRY;
                replica.refresh_interval()
            }
            Err(error) => {
                let pause = backoff.min(replica.longest_retry(&error));
                backoff = pause * 2;
                feed.failed(error);
                pause
            }
        };
        tokio::select! {
            () = sleep(pause) => {}
            _ = feed.reread_requested() => {}
            () = notified(&replica.settings, &mut notifications) => sleep(NOTIFY_DELAY).await,
        }
    }
}

/// The copies from before a restart, from which IXFR resumes. Without them AXFR starts afresh.
async fn restore(feed: &Feed) -> Copies {
    let previous = feed.previous();
    let restored = spawn_blocking(move || Copies::from_reading(previous.as_deref()?).ok());
    restored.await.ok().flatten().unwrap_or_default()
}

async fn notified(
    settings: &TransferSource,
    notifications: &mut broadcast::Receiver<(Name, SocketAddr)>,
) {
    loop {
        match notifications.recv().await {
            Ok((_, sender)) if !settings.has_primary(sender) => {}
            Ok((zone, _)) if settings.zone.as_ref().is_some_and(|only| *only != zone) => {}
            Ok(_) | Err(RecvError::Lagged(_)) => return,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }
}

struct Replica {
    settings: TransferSource,
    key: Option<config::Key>,
    scope: Scope,
    copies: Copies,
    /// When a primary last confirmed the copies, or else when we started.
    confirmed: SystemTime,
}

impl Replica {
    fn new(
        settings: TransferSource,
        domain: &Name,
        key: Option<config::Key>,
        copies: Copies,
    ) -> Self {
        let only = settings.zone.clone();
        Self {
            scope: only.map_or_else(|| Scope::Catalog(domain.clone()), Scope::Zone),
            settings,
            key,
            copies,
            confirmed: SystemTime::now(),
        }
    }

    async fn deliver(&mut self, feed: &Feed) -> Result<()> {
        if self.refresh().await? {
            let copies = self.copies.clone();
            feed.read(spawn_blocking(move || copies.to_reading()).await?);
        }
        feed.confirm(self.valid_until());
        Ok(())
    }

    /// Tries the primaries in order, and returns whether any zone has changed.
    async fn refresh(&mut self) -> Result<bool> {
        // Read for each refresh, so that a new secret needs no restart.
        let key = self.key.as_ref().map(config::Key::load).transpose()?;
        let is_expired = self.valid_until() <= SystemTime::now();
        let mut failures = Vec::new();
        for &primary in &self.settings.primaries {
            let refresh = Refresh::new(primary, key.as_ref(), &self.copies, is_expired);
            let too_slow = |_| Err(anyhow!("not finished after {REFRESH_TIMEOUT:?}"));
            let outcome = timeout(REFRESH_TIMEOUT, refresh.run(&self.scope)).await;
            match outcome.unwrap_or_else(too_slow) {
                Ok((copies, has_changed)) => {
                    (self.copies, self.confirmed) = (copies, SystemTime::now());
                    return Ok(has_changed);
                }
                Err(error) => failures.push((primary, error)),
            }
        }
        let texts = failures.iter().map(|(p, error)| format!("{p}: {error:#}"));
        Err(NoPrimary {
            text: texts.collect::<Vec<_>>().join("; "),
            is_cut_off: failures.iter().all(|(_, error)| error.is::<Unreachable>()),
        }
        .into())
    }

    fn valid_until(&self) -> SystemTime {
        self.confirmed + self.copies.timer(|soa| soa.expire).unwrap_or_default()
    }

    /// An SOA whose refresh is longer than its expire must not let a healthy copy lapse.
    fn refresh_interval(&self) -> Duration {
        let interval = self.copies.timer(|soa| soa.refresh.min(soa.expire / 2));
        interval.unwrap_or(DEFAULT_RETRY)
    }

    fn longest_retry(&self, error: &anyhow::Error) -> Duration {
        let retry = self.copies.timer(|soa| soa.retry).unwrap_or(DEFAULT_RETRY);
        match error.downcast_ref() {
            Some(NoPrimary {
                is_cut_off: true, ..
            }) => retry.min(RECONNECT),
            _ => retry,
        }
    }
}

/// Why each primary failed.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct NoPrimary {
    text: String,
    is_cut_off: bool,
}
