//! A limit that clients share fairly.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// A client gets a slot only while it holds fewer than remain free. So one client can take half,
/// a second one half of the rest, and a newcomer is refused only when no slot is left at all.
#[derive(Clone)]
pub struct Quota(Arc<Mutex<Ledger>>);

struct Ledger {
    limit: usize,
    taken: usize,
    by_client: HashMap<IpAddr, usize>,
}

/// Given back when dropped.
pub struct Slot {
    quota: Quota,
    client: IpAddr,
}

impl Quota {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            limit,
            taken: 0,
            by_client: HashMap::new(),
        })))
    }

    pub fn take(&self, client: IpAddr) -> Option<Slot> {
        let mut ledger = self.ledger();
        let held = ledger.by_client.get(&client).copied().unwrap_or(0);
        if held >= ledger.limit - ledger.taken {
            return None;
        }
        ledger.by_client.insert(client, held + 1);
        ledger.taken += 1;
        Some(Slot {
            quota: self.clone(),
            client,
        })
    }

    pub fn taken(&self) -> usize {
        self.ledger().taken
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut ledger = self.quota.ledger();
        ledger.taken -= 1;
        if let Some(held @ 2..) = ledger.by_client.remove(&self.client) {
            ledger.by_client.insert(self.client, held - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(quota: &Quota, client: u8) -> Vec<Slot> {
        std::iter::from_fn(|| quota.take([10, 0, 0, client].into())).collect()
    }

    #[test]
    fn each_greedy_client_gets_half_of_what_is_left() {
        let quota = Quota::new(16);
        let held: Vec<_> = (1..=6).map(|client| take_all(&quota, client)).collect();
        assert_eq!(
            held.iter().map(Vec::len).collect::<Vec<_>>(),
            [8, 4, 2, 1, 1, 0]
        );
        assert_eq!(quota.taken(), 16);
    }

    #[test]
    fn returned_slots_leave_no_trace() {
        let quota = Quota::new(16);
        drop(take_all(&quota, 1));
        assert!(quota.ledger().by_client.is_empty());
        assert_eq!(take_all(&quota, 1).len(), 8);
    }
}
