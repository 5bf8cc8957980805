//! SkyDNS records in etcd, as external-dns and kops write them for CoreDNS.

mod records;
mod service;

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use anyhow::Result;
use dns_names::inventory::Reading;
use dns_wire::Name;
use tokio::{
    task,
    time::{self, Instant},
};

use self::service::Service;
use super::Feed;
use crate::{
    config::Etcd,
    remote::{
        Backoff, etcd,
        etcd::{Client, KeyValue, Span},
    },
};

const PAGE_KEYS: i64 = 2000;

pub async fn follow(settings: Etcd, domain: Name, feed: Feed) -> Infallible {
    let (client, span) = (Client::new(&settings), Span::below(&settings.prefix));
    let mut backoff = Backoff::brief();
    loop {
        let lasted = match Keys::list(&client, &span).await {
            Ok((revision, keys)) => {
                let start = Instant::now();
                let Err(error) = watch(&client, &span, revision, keys, &domain, &feed).await;
                // One lost member is no failure of the source, unless listing fails as well.
                log::warn!("etcd {}: {error:#}; reading again", settings.prefix);
                start.elapsed()
            }
            Err(error) => {
                feed.failed(error);
                Duration::ZERO
            }
        };
        time::sleep(backoff.pause(lasted)).await;
    }
}

/// Reads keys, given without their prefix, and values. No I/O.
pub fn parse(pairs: &[(&[u8], &[u8])], domain: &Name) -> Result<Reading> {
    let services = Vec::from_iter(pairs.iter().map(|(key, value)| Service::parse(key, value)));
    records::reading(pairs.iter().map(|(key, _)| *key).zip(&services), domain)
}

/// Publishes the keys and each change to them.
async fn watch(
    client: &Client,
    span: &Span,
    revision: i64,
    mut keys: Keys,
    domain: &Name,
    feed: &Feed,
) -> Result<Infallible> {
    let mut watch = None;
    loop {
        let domain = domain.clone();
        let reading;
        (reading, keys) = task::spawn_blocking(move || (keys.reading(&domain), keys)).await?;
        match reading {
            Ok(reading) => feed.read(reading),
            Err(error) => feed.failed(error),
        }
        let watch = match &mut watch {
            Some(watch) => watch,
            None => watch.insert(client.watch(span, revision).await?),
        };
        for event in watch.next().await? {
            keys.remove(&event.pair.key);
            if !event.is_delete {
                keys.insert(span, event.pair);
            }
        }
        etcd::check_size(keys.entries.len(), keys.bytes)?;
    }
}

/// A copy of the keys under the prefix, with their values parsed.
#[derive(Default)]
struct Keys {
    entries: BTreeMap<Vec<u8>, Entry>,
    bytes: usize,
}

struct Entry {
    service: Result<Service>,
    created: i64,
    bytes: usize,
}

impl Keys {
    async fn list(client: &Client, span: &Span) -> Result<(i64, Self)> {
        let (revision, pairs) = client.list(span, None, PAGE_KEYS).await?;
        let (span, mut keys) = (span.clone(), Self::default());
        let parsed = task::spawn_blocking(move || {
            pairs.into_iter().for_each(|pair| keys.insert(&span, pair));
            keys
        });
        Ok((revision, parsed.await?))
    }

    fn insert(&mut self, span: &Span, pair: KeyValue) {
        let path = pair.key.get(span.key.len()..).unwrap_or_default();
        let entry = Entry {
            service: Service::parse(path, &pair.value),
            created: pair.create_revision,
            bytes: pair.key.len() + pair.value.len(),
        };
        self.bytes += entry.bytes;
        self.entries.insert(pair.key, entry);
    }

    fn remove(&mut self, key: &[u8]) {
        self.bytes -= self.entries.remove(key).map_or(0, |entry| entry.bytes);
    }

    fn reading(&self, domain: &Name) -> Result<Reading> {
        // Oldest first, so that a new key does not take the PTR of a shared address.
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|(_, entry)| entry.created);
        let services = entries.iter().map(|(key, e)| (key.as_slice(), &e.service));
        records::reading(services, domain)
    }
}
