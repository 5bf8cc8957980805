//! What is served now, for any number of readers. None of them takes a lock.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use dns_names::{responder::Policy, snapshot::Snapshot};
use tokio::sync::watch;

/// The names and who may ask for them, which change together.
pub struct Publication {
    pub snapshot: Arc<Snapshot>,
    pub policy: Policy,
}

#[derive(Clone)]
pub struct Served {
    current: Arc<ArcSwap<Publication>>,
    changes: watch::Sender<()>,
}

impl Served {
    pub(super) fn new(first: Publication) -> Self {
        Self {
            current: Arc::new(ArcSwap::from_pointee(first)),
            changes: watch::Sender::new(()),
        }
    }

    pub(super) fn replace(&self, next: Publication) {
        self.current.store(Arc::new(next));
        self.changes.send_replace(());
    }

    /// For a moment's use.
    pub fn load(&self) -> Guard<Arc<Publication>> {
        self.current.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.load().snapshot.clone()
    }

    /// Changes each time that something new has come to be served.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
