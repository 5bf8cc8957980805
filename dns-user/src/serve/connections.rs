//! Keeps the number of TCP connections within the limit, by closing the one idle for longest.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use tokio::task::JoinHandle;

#[derive(Clone)]
pub struct Connections(Arc<Mutex<Table>>);

struct Table {
    limit: usize,
    next_id: u64,
    open: HashMap<u64, Entry>,
    by_client: HashMap<IpAddr, usize>,
}

struct Entry {
    client: IpAddr,
    is_waiting: bool,
    last_active: Instant,
    task: JoinHandle<()>,
}

/// A connection's place in the table, given up when dropped.
pub struct Seat {
    connections: Connections,
    id: u64,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Table {
            limit,
            next_id: 0,
            open: HashMap::new(),
            by_client: HashMap::new(),
        })))
    }

    /// Makes room for a connection, and runs it as a task.
    pub async fn admit<F>(&self, client: IpAddr, serve: impl FnOnce(Seat) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        while let Some(victim) = self.evict_for(client) {
            victim.abort();
            // Its descriptor is free only once the task has gone.
            let _ = victim.await;
        }
        let mut table = self.table();
        let (connections, id) = (self.clone(), table.next_id);
        table.next_id += 1;
        let task = tokio::spawn(async move { serve(Seat { connections, id }).await });
        let entry = Entry {
            client,
            is_waiting: false,
            last_active: Instant::now(),
            task,
        };
        table.open.insert(id, entry);
        *table.by_client.entry(client).or_default() += 1;
    }

    /// A client that holds half of all connections makes room among its own.
    fn evict_for(&self, client: IpAddr) -> Option<JoinHandle<()>> {
        let mut table = self.table();
        let held = table.by_client.get(&client).copied().unwrap_or(0);
        let has_its_share = held >= table.limit.div_ceil(2);
        if !has_its_share && table.open.len() < table.limit {
            return None;
        }
        let candidates = table
            .open
            .iter()
            .filter(|(_, entry)| !has_its_share || entry.client == client);
        let (&id, _) =
            candidates.min_by_key(|&(id, entry)| (entry.is_waiting, entry.last_active, id))?;
        table.remove(id).map(|entry| entry.task)
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.open.remove(&id)?;
        if let Some(held @ 2..) = self.by_client.remove(&entry.client) {
            self.by_client.insert(entry.client, held - 1);
        }
        Some(entry)
    }
}

impl Seat {
    /// Notes that a whole message has passed. A connection that waits for us is closed last.
    pub fn touch(&self, is_waiting: bool) {
        if let Some(entry) = self.connections.table().open.get_mut(&self.id) {
            entry.is_waiting = is_waiting;
            entry.last_active = Instant::now();
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.connections.table().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::{self, error::TryRecvError};

    use super::*;

    /// Opens a connection for each client and whether it waits; returns which are still open.
    async fn survivors(limit: usize, arrivals: &[(u8, bool)]) -> Vec<bool> {
        let connections = Connections::new(limit);
        let mut open = Vec::new();
        for &(client, is_waiting) in arrivals {
            let (alive, watcher) = oneshot::channel::<()>();
            let serve = move |seat: Seat| async move {
                let _alive = alive;
                seat.touch(is_waiting);
                std::future::pending().await
            };
            connections.admit([10, 0, 0, client].into(), serve).await;
            tokio::task::yield_now().await;
            open.push(watcher);
        }
        open.iter_mut()
            .map(|watcher| watcher.try_recv() == Err(TryRecvError::Empty))
            .collect()
    }

    #[tokio::test]
    async fn the_longest_idle_connection_makes_room() {
        let arrivals = [(1, true), (2, false), (3, false), (4, false)];
        assert_eq!(survivors(3, &arrivals).await, [true, false, true, true]);
    }

    #[tokio::test]
    async fn a_greedy_client_displaces_only_itself() {
        let arrivals = [1, 2, 2, 2, 2].map(|client| (client, false));
        assert_eq!(
            survivors(4, &arrivals).await,
            [true, false, false, true, true]
        );
    }
}
