//! Where inventories come from. Each kind has a `follow` that reports to a [`Feed`] for ever.

#[cfg(feature = "etcd")]
pub mod etcd;
mod feed;
mod file;
mod hold_back;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod replica;
pub mod smd;
mod tracked;
mod writers;

use std::{sync::Arc, time::SystemTime};

use anyhow::{Result, anyhow};
use arc_swap::ArcSwap;
use dns_names::inventory::{Layer, LayerKind};

use self::feed::Follower;
pub use self::{
    feed::{Feed, Surroundings},
    hold_back::objection_to_list,
    tracked::Tracked,
};
use crate::{
    config::{Config, Source},
    remote,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Health {
    pub name: String,
    /// Why the source is not served as it now is.
    pub error: Option<String>,
    /// When a replica's primary last confirmed the copy.
    pub confirmed: Option<SystemTime>,
}

impl Health {
    /// The error, with the source's name unless it has that already.
    pub fn problem(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        Some(match error.contains(&self.name) {
            true => error.clone(),
            false => format!("{}: {error}", self.name),
        })
    }
}

async fn follow(source: Source, feed: Feed) {
    match source {
        Source::File(settings) => file::follow(settings, feed).await,
        Source::Transfer(settings) => replica::follow(settings, feed).await,
        Source::Smd(settings) => smd::follow(settings, feed).await,
        #[cfg(feature = "etcd")]
        Source::Etcd(settings) => etcd::follow(settings, feed).await,
        #[cfg(feature = "kubernetes")]
        Source::Kubernetes(settings) => kubernetes::follow(settings, feed).await,
        #[cfg(not(all(feature = "etcd", feature = "kubernetes")))]
        _ => feed.failed(anyhow!("this build cannot read it")).await,
    }
}

/// What `status` and the log call a source.
pub fn name(source: &Source) -> String {
    match source {
        Source::File(file) => file.path.display().to_string(),
        Source::Smd(smd) => remote::public_url(&smd.url),
        Source::Transfer(transfer) => {
            let primaries: Vec<_> = transfer.primaries.iter().map(|p| p.to_string()).collect();
            let zone = transfer.zone.as_ref().map(|zone| format!("{zone}@"));
            format!(
                "transfer:{}{}",
                zone.unwrap_or_default(),
                primaries.join(",")
            )
        }
        Source::Etcd(etcd) => format!("etcd:{}", etcd.prefix),
        Source::Kubernetes(pods) => {
            let parts = [
                Some("kubernetes"),
                pods.namespace.as_deref(),
                pods.selector.as_deref(),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(":")
        }
    }
}

/// Reads each source once, all at the same time and without a state directory.
pub async fn read_all(config: &Config) -> Vec<(String, Result<Layer>)> {
    let surroundings = Surroundings::new(Arc::new(ArcSwap::from_pointee(config.clone())));
    let start = |source| Follower::start(source, &surroundings, None);
    let followers: Vec<_> = config.sources.iter().map(start).collect();
    let mut layers = Vec::new();
    for (source, follower) in config.sources.iter().zip(followers) {
        let layer = loop {
            let mail = follower.collect();
            if let Some(reading) = mail.reading {
                let kind = match source {
                    Source::Transfer(_) => LayerKind::Replica,
                    _ => LayerKind::Local,
                };
                let name = name(source);
                break Ok(Layer {
                    name,
                    reading,
                    kind,
                });
            }
            match mail.error {
                Some(error) => break Err(anyhow!(error)),
                None => surroundings.mail_arrived().await,
            }
        };
        layers.push((name(source), layer));
    }
    layers
}
