//! Keeps one head in step with the edits in etcd.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use dns_names::inventory::Changes;
use tokio::{
    sync::{Mutex, mpsc},
    task,
    time::{self, Instant},
};

use super::{
    Commit, Update,
    stack::Stack,
    store::{NOT_STORED, Store},
};
use crate::{config::Etcd, remote::Backoff};

#[derive(Clone)]
pub struct SharedEdits {
    store: Arc<Store>,
    /// What the daemon has, once it has taken all updates. Locked during a commit.
    delivered: Arc<Mutex<Option<Stack>>>,
}

impl SharedEdits {
    /// Does not wait for etcd, since a head must start without it.
    pub fn new(settings: &Etcd) -> Result<Self> {
        Ok(Self {
            store: Arc::new(Store::new(settings)),
            delivered: Arc::default(),
        })
    }

    /// Reports what other heads commit, until the receiver is dropped.
    pub async fn follow(self, updates: mpsc::Sender<Update>) {
        let mut backoff = Backoff::brief();
        while !updates.is_closed() {
            let mut watched_since = None;
            let Err(error) = self.watch(&updates, &mut watched_since).await;
            if watched_since.is_some() {
                // One lost member is no failure, unless reading fails as well.
                log::warn!("edits in etcd: {error:#}; reading again");
            } else {
                let _ = updates.send(Update::Failed(error)).await;
            }
            let lasted = watched_since.map(|start: Instant| start.elapsed());
            time::sleep(backoff.pause(lasted.unwrap_or_default())).await;
        }
    }

    /// Stores changes that were planned at the revision `based_on`, unless that is out of date.
    pub async fn commit(&self, based_on: i64, changes: &Changes) -> Result<Commit> {
        let mut delivered = self.delivered.lock().await;
        // Without a quorum this read fails, and so the outcome is certain.
        let (_, stored_head) = self.store.stored_head().await.context(NOT_STORED)?;
        let is_current = |s: &Stack| s.head.revision == based_on && s.stored_head == stored_head;
        let Some(old) = delivered.clone().filter(is_current) else {
            return Ok(Commit::Conflict);
        };
        if changes.is_empty() {
            return Ok(Commit::Committed { revision: based_on });
        }
        let (base, changes) = (old.clone(), changes.clone());
        let (new, bytes) = task::spawn_blocking(move || base.push(changes)).await??;
        if !self.store.swap(&old, &new, &bytes).await? {
            return Ok(Commit::Conflict);
        }
        let revision = delivered.insert(new).head.revision;
        Ok(Commit::Committed { revision })
    }

    async fn watch(
        &self,
        updates: &mpsc::Sender<Update>,
        since: &mut Option<Instant>,
    ) -> Result<Infallible> {
        let revision = self.deliver(updates).await?;
        *since = Some(Instant::now());
        let mut watch = self.store.watch_head(revision).await?;
        loop {
            watch.next().await?;
            self.deliver(updates).await?;
        }
    }

    /// Sends the newest state, and returns etcd's own revision of it.
    async fn deliver(&self, updates: &mpsc::Sender<Update>) -> Result<i64> {
        loop {
            // Room is reserved first, since the daemon takes no updates while it commits.
            let slot = updates.reserve().await?;
            let old = self.delivered.lock().await.clone();
            let (revision, new) = self.store.read(&old.clone().unwrap_or_default()).await?;
            let (update, old, new) =
                task::spawn_blocking(|| (update(old.as_ref(), &new), old, new)).await?;
            let mut delivered = self.delivered.lock().await;
            // One of our own commits may have overtaken the read.
            if delivered.as_ref().map(|s| &s.head) == old.as_ref().map(|s| &s.head) {
                *delivered = Some(new);
                slot.send(update);
                return Ok(revision);
            }
        }
    }
}

fn update(old: Option<&Stack>, new: &Stack) -> Update {
    let revision = new.head.revision;
    match old.filter(|old| old.head.revision < revision || old.head == new.head) {
        Some(old) => Update::Changed {
            revision,
            changes: new.changes_since(old),
        },
        None => Update::All {
            revision,
            edits: new.edits(),
        },
    }
}
