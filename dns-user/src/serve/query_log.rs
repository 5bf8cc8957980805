//! What the daemon shares with the threads that answer: names and policy in, counts and traces out.

use std::{
    array,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwap;
use dns_names::{
    responder::{Policy, Query, Reason, Transport},
    snapshot::Snapshot,
};
use dns_wire::{Name, RecordType};
use tokio::sync::broadcast;

/// Events that a slow reader of the trace may lag behind before it loses some.
const TRACE_BACKLOG: usize = 4096;
const SHARDS: usize = 64;

pub struct Served {
    pub snapshot: ArcSwap<Snapshot>,
    pub policy: ArcSwap<Policy>,
    pub stats: Stats,
    /// No event is made while nobody has subscribed.
    pub trace: broadcast::Sender<QueryEvent>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueryEvent {
    pub client: IpAddr,
    pub transport: Transport,
    pub name: Option<Name>,
    pub record_type: Option<RecordType>,
    pub reason: Reason,
}

impl Served {
    pub fn new(snapshot: Arc<Snapshot>, policy: Policy) -> Self {
        Self {
            snapshot: ArcSwap::new(snapshot),
            policy: ArcSwap::from_pointee(policy),
            stats: Stats::default(),
            trace: broadcast::Sender::new(TRACE_BACKLOG),
        }
    }

    /// Takes a lock, so the UDP threads ask once for each batch.
    pub(super) fn is_traced(&self) -> bool {
        self.trace.receiver_count() > 0
    }

    pub(super) fn emit(
        &self,
        client: IpAddr,
        transport: Transport,
        query: Option<&Query>,
        reason: Reason,
    ) {
        let query = query.filter(|query| query.question.is_some());
        // The last subscriber may just have left.
        let _ = self.trace.send(QueryEvent {
            client,
            transport,
            name: query.map(|query| Name::from_valid_wire(&query.name)),
            record_type: query.and_then(Query::record_type),
            reason,
        });
    }
}

/// Counts of the messages that reached userspace. Threads count apart, to share no cache line.
pub struct Stats(Box<[Shard; SHARDS]>);

#[repr(align(128))]
struct Shard([AtomicU64; Reason::ALL.len()]);

impl Default for Stats {
    fn default() -> Self {
        let shard = |_| Shard(array::from_fn(|_| AtomicU64::new(0)));
        Self(Box::new(array::from_fn(shard)))
    }
}

impl Stats {
    pub(super) fn count(&self, reason: Reason) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        self.0[SHARD.with(|shard| *shard)].0[reason as usize].fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> Vec<(Reason, u64)> {
        Reason::ALL
            .iter()
            .map(|&reason| (reason, self.get(reason)))
            .collect()
    }

    /// Queries that userspace answered without the forwarder.
    pub fn userspace(&self) -> u64 {
        self.sum(|reason| !reason.is_forwarded() && !reason.is_ignored())
    }

    /// Queries that the forwarder answered, from its cache too.
    pub fn forwarded(&self) -> u64 {
        self.sum(Reason::is_forwarded)
    }

    fn get(&self, reason: Reason) -> u64 {
        self.0
            .iter()
            .map(|shard| shard.0[reason as usize].load(Relaxed))
            .sum()
    }

    fn sum(&self, include: impl Fn(Reason) -> bool) -> u64 {
        let reasons = Reason::ALL
            .iter()
            .copied()
            .filter(|&reason| include(reason));
        reasons.map(|reason| self.get(reason)).sum()
    }
}
