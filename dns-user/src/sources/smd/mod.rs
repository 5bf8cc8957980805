//! OpenCHAMI's State Management Database, polled over HTTP.

mod client;
mod reply;

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use dns_names::{formats::Pattern, inventory::Reading};
use dns_wire::Name;
use tokio::{task, time};

pub use self::reply::parse;
use super::Feed;
use crate::{config::SmdSource, remote};

pub async fn follow(settings: SmdSource, domain: Name, feed: Feed) -> Infallible {
    // A blip costs less than an interval, and an outage is polled gently.
    let first = settings.interval.min(Duration::from_secs(1));
    let longest = settings.interval.max(Duration::from_secs(60));
    let mut backoff = remote::Backoff::new(first, longest);
    loop {
        let pause = match read(&settings, &domain).await {
            Ok(reading) => {
                feed.read(reading);
                backoff.reset();
                settings.interval
            }
            Err(error) => {
                feed.failed(error);
                backoff.pause(Duration::ZERO)
            }
        };
        let _ = time::timeout(pause, feed.reread_requested()).await;
    }
}

async fn read(settings: &SmdSource, domain: &Name) -> Result<Reading> {
    let pattern: Pattern = settings.pattern.parse()?;
    let client = client::Client::new(settings).await?;
    let components = client.get(reply::COMPONENTS).await?;
    let interfaces = client.get(reply::INTERFACES).await?;
    let domain = domain.clone();
    task::spawn_blocking(move || parse(&components, &interfaces, &pattern, &domain)).await?
}
