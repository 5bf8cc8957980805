//! Kubernetes pods, served under their Slurm node names.

mod client;
mod pod;
mod pods;

use std::{convert::Infallible, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use dns_names::limits;
use dns_wire::Name;
use futures_util::{FutureExt, Stream, StreamExt};
use kube::runtime::watcher::{self, Event};
use tokio::time::{self, Instant};

use self::{pod::Pod, pods::Pods};
use super::Feed;
use crate::{config::KubernetesSource, remote::Backoff};

const SLINKY_WORKERS: &str = "app.kubernetes.io/name=slurmd";
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// A watch is renewed this often, which is also how a silent server is noticed.
const WATCH_SECONDS: u32 = 30;

/// The server no longer has the history that the watch needs.
#[derive(Debug, thiserror::Error)]
#[error("the watch has expired")]
struct Expired;

pub async fn follow(settings: KubernetesSource, domain: Name, feed: Feed) -> Infallible {
    let cluster_domain = client::cluster_domain(&settings).await;
    if cluster_domain.is_none() {
        log::info!("kubernetes: set cluster_domain to serve the pods' in-cluster names as well");
    }
    let mut pods = Pods::new(domain, cluster_domain);
    let mut backoff = Backoff::brief();
    loop {
        let mut listed_at = None;
        match watch(&settings, &mut pods, &mut listed_at, &feed).await {
            Err(error) if error.is::<Expired>() => log::info!("kubernetes: {error}; listing again"),
            Err(error) => feed.failed(error),
        }
        let lasted = listed_at.map_or(Duration::ZERO, |at: Instant| at.elapsed());
        time::sleep(backoff.pause(lasted)).await;
    }
}

/// Publishes the pods and each change to them.
async fn watch(
    settings: &KubernetesSource,
    pods: &mut Pods,
    listed_at: &mut Option<Instant>,
    feed: &Feed,
) -> Result<Infallible> {
    const BATCH_EVENTS: usize = 10_000;
    let mut events = pin!(events(settings).await?);
    list(&mut events, pods).await?;
    *listed_at = Some(Instant::now());
    feed.read(pods.reading());
    loop {
        let first = events.next().await;
        let waiting = std::iter::from_fn(|| events.next().now_or_never()).take(BATCH_EVENTS);
        let mut has_changed = false;
        for event in [first].into_iter().chain(waiting) {
            has_changed |= match event.context("the watch has ended")?? {
                Event::Apply(pod) => pods.apply(&pod),
                Event::Delete(pod) => pods.remove(&pod),
                Event::Init | Event::InitApply(_) | Event::InitDone => return Err(Expired.into()),
            };
        }
        check_size(pods)?;
        if has_changed {
            feed.read(pods.reading());
        }
    }
}

/// Replaces `pods` only once the listing is whole.
async fn list(
    events: &mut (impl Stream<Item = Result<Event<Pod>>> + Unpin),
    pods: &mut Pods,
) -> Result<()> {
    let mut listed = pods.emptied();
    loop {
        let event = (time::timeout(PAGE_TIMEOUT, events.next()).await)
            .map_err(|_| anyhow!("the API server gave no reply in {PAGE_TIMEOUT:?}"))?;
        match event.context("the listing has ended early")?? {
            Event::InitApply(pod) => listed.add_listed(&pod, pods),
            Event::InitDone => break,
            Event::Init | Event::Apply(_) | Event::Delete(_) => {}
        }
        check_size(&listed)?;
    }
    *pods = listed;
    Ok(())
}

fn check_size(pods: &Pods) -> Result<()> {
    let most = limits::NAMES;
    ensure!(pods.count() <= most, "more than {most} pods, the limit");
    Ok(())
}

async fn events(
    settings: &KubernetesSource,
) -> Result<impl Stream<Item = Result<Event<Pod>>> + use<>> {
    let config = watcher::Config::default()
        .labels(settings.selector.as_deref().unwrap_or(SLINKY_WORKERS))
        .timeout(WATCH_SECONDS);
    let events = watcher::watcher(client::pods(settings).await?, config);
    Ok(events.map(|event| event.map_err(explain)))
}

fn explain(error: watcher::Error) -> anyhow::Error {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let error = match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
        WatchError(status) => kube::Error::Api(status),
        other @ watcher::Error::NoResourceVersion => return other.into(),
    };
    match error {
        kube::Error::Api(status) if status.code == 410 => Expired.into(),
        other => client::explain(&other),
    }
}
