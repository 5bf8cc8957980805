//! Bounds the whole-zone transfers in progress, each of which keeps a snapshot alive.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const TOTAL: usize = 64;
pub const PER_CLIENT: usize = 8;

pub struct Slots {
    total: Arc<Semaphore>,
    clients: Mutex<HashMap<IpAddr, Weak<Semaphore>>>,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            total: Arc::new(Semaphore::new(TOTAL)),
            clients: Mutex::default(),
        }
    }
}

impl Slots {
    /// Waits its turn. The slot is free again when the result is dropped.
    pub async fn take(&self, client: IpAddr) -> Option<[OwnedSemaphorePermit; 2]> {
        let own = self.share_of(client).acquire_owned().await.ok()?;
        Some([own, self.total.clone().acquire_owned().await.ok()?])
    }

    fn share_of(&self, client: IpAddr) -> Arc<Semaphore> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = clients.get(&client).and_then(Weak::upgrade) {
            return share;
        }
        clients.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Semaphore::new(PER_CLIENT));
        clients.insert(client, Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_client_cannot_take_every_slot() {
        let slots = Slots::default();
        let take = |host| slots.take([10, 0, 0, host].into()).now_or_never();
        let mut taken: Vec<_> = (0..TOTAL).filter_map(|_| take(1)).collect();
        assert_eq!(taken.len(), PER_CLIENT);
        assert!(take(2).is_some());
        taken.pop();
        assert!(take(1).is_some());
    }
}
