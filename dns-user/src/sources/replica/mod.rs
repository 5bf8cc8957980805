//! Follows a primary's zones by NOTIFY and the SOA timers (RFC 1034 section 4.3.5).

mod client;
mod copy;
mod incoming;
mod offer;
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
    time::{Instant, sleep, sleep_until, timeout},
};

use self::{
    client::Unreachable,
    copy::Copies,
    offer::{Offer, Standing},
    refresh::{Refresh, Scope, Trust},
};
use super::{Feed, Reread};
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
/// How soon a step of the clock, or the approach of expiry, is noticed.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// In the last such part of its life a copy gives way even to an older one, so that no gap opens.
const LAST_PART: u32 = 20;

pub async fn follow(
    settings: TransferSource,
    domain: Name,
    key: Option<config::Key>,
    mut notifications: broadcast::Receiver<(Name, SocketAddr)>,
    feed: Feed,
) -> Infallible {
    let mut replica = Replica::new(settings, &domain, key, restore(&feed).await);
    let (mut backoff, mut reread) = (FIRST_RETRY, Reread::Usual);
    loop {
        // A refresh that begins now sees all that has been announced so far.
        notifications = notifications.resubscribe();
        let trust = match std::mem::replace(&mut reread, Reread::Usual) {
            Reread::Forced => Trust::None,
            Reread::Usual if is_expiring(&feed) => Trust::Expiring,
            Reread::Usual => Trust::Full,
        };
        let pause = match replica.deliver(&feed, trust).await {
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
            () = due(&feed, pause, trust) => {}
            requested = feed.reread_requested() => reread = requested,
            () = notified(&replica.settings, &mut notifications) => sleep(NOTIFY_DELAY).await,
        }
    }
}

fn is_expiring(feed: &Feed) -> bool {
    feed.validity().is_some_and(|validity| {
        let lifetime = validity.until.duration_since(validity.confirmed);
        validity.until <= SystemTime::now() + lifetime.unwrap_or_default() / LAST_PART
    })
}

/// Returns once `pause` has passed by either clock, or the copies are worth less than `trust`.
async fn due(feed: &Feed, pause: Duration, trust: Trust) {
    // The time of day also shows how long the machine has been suspended.
    let (end, wall_end) = (Instant::now() + pause, SystemTime::now() + pause);
    loop {
        sleep_until(end.min(Instant::now() + CLOCK_CHECK)).await;
        let has_passed = Instant::now() >= end || SystemTime::now() >= wall_end;
        if has_passed || (trust != Trust::Expiring && is_expiring(feed)) {
            return;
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
        }
    }

    async fn deliver(&mut self, feed: &Feed, trust: Trust) -> Result<()> {
        let has_changed;
        (self.copies, has_changed) = self.refresh(trust).await?;
        let mut changed = None;
        if has_changed {
            let copies = self.copies.clone();
            changed = Some(spawn_blocking(move || copies.to_reading()).await?);
        }
        let lifetime = self.copies.timer(|soa| soa.expire).unwrap_or_default();
        feed.confirm(changed, lifetime);
        Ok(())
    }

    /// Copies from the primary that stands best, and returns whether anything has changed.
    async fn refresh(&self, trust: Trust) -> Result<(Copies, bool)> {
        // Read for each refresh, so that a new secret needs no restart.
        let key = self.key.as_ref().map(config::Key::load).transpose()?;
        let mut primaries = self.settings.primaries.iter();
        let has_choice = primaries.len() > 1;
        let mut surveyed: Vec<(Standing, Offer, Refresh<'_>)> = Vec::new();
        let mut failures = Vec::new();
        loop {
            let best = surveyed
                .iter()
                .enumerate()
                .min_by_key(|(_, (standing, ..))| standing);
            let best = best.map(|(at, (standing, ..))| (at, *standing == Standing::Preferred));
            if !matches!(best, Some((_, true)))
                && let Some(&primary) = primaries.next()
            {
                let mut refresh =
                    Refresh::new(primary, key.as_ref(), &self.scope, &self.copies, trust);
                match in_time(refresh.survey(has_choice)).await {
                    Ok((standing, offer)) => surveyed.push((standing, offer, refresh)),
                    Err(error) => failures.push((primary, error)),
                }
                continue;
            }
            let Some((at, _)) = best else { break };
            let (standing, offer, refresh) = surveyed.remove(at);
            let primary = offer.primary;
            let outcome = match standing {
                Standing::Behind(reason) if trust == Trust::Full => Err(anyhow!(reason)),
                _ => in_time(refresh.run(offer)).await,
            };
            match outcome {
                Ok(refreshed) => {
                    if self.copies.origin.is_some_and(|origin| origin != primary) {
                        log::info!("now following the primary {primary}");
                    }
                    return Ok(refreshed);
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

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = |_| Err(anyhow!("not finished after {REFRESH_TIMEOUT:?}"));
    timeout(REFRESH_TIMEOUT, work)
        .await
        .unwrap_or_else(too_slow)
}

/// Why each primary failed.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct NoPrimary {
    text: String,
    is_cut_off: bool,
}
