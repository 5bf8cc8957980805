//! A hash map by name whose clones share the parts that neither has changed.
//!
//! Persistent tries give the same, but are several times slower to fill and cannot say cheaply
//! where two versions differ.

use std::{
    hash::BuildHasher,
    sync::{Arc, LazyLock},
};

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::dns::Name;

/// One for the process, so that any two maps put a name into the same shard.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

type Shard<V> = HashTable<(Name, V)>;

#[derive(Clone)]
pub struct NameMap<V, const SHARDS: usize = 2048> {
    shards: Box<[Arc<Shard<V>>]>,
}

impl<V, const SHARDS: usize> Default for NameMap<V, SHARDS> {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_n(Arc::default(), SHARDS).collect(),
        }
    }
}

fn hash(wire: &[u8]) -> u64 {
    HASHER.hash_one(wire)
}

impl<V: Clone, const SHARDS: usize> NameMap<V, SHARDS> {
    pub fn with_capacity(names: usize) -> Self {
        let shard = || Arc::new(Shard::with_capacity(names / SHARDS));
        Self {
            shards: std::iter::repeat_with(shard).take(SHARDS).collect(),
        }
    }

    /// From the middle of the hash, since each shard's table uses both ends.
    fn shard_of(hash: u64) -> usize {
        (hash >> 32) as usize % SHARDS
    }

    pub fn get_key_value(&self, wire: &[u8]) -> Option<(&Name, &V)> {
        let hash = hash(wire);
        self.shards[Self::shard_of(hash)]
            .find(hash, |(name, _)| name.wire() == wire)
            .map(|(name, value)| (name, value))
    }

    pub fn get(&self, wire: &[u8]) -> Option<&V> {
        self.get_key_value(wire).map(|(_, value)| value)
    }

    pub fn insert(&mut self, name: &Name, value: V) {
        *self.get_or_insert(name.wire(), || (name.clone(), value.clone())) = value.clone();
    }

    pub fn get_or_insert(&mut self, wire: &[u8], new: impl FnOnce() -> (Name, V)) -> &mut V {
        let wanted = hash(wire);
        let shard = Arc::make_mut(&mut self.shards[Self::shard_of(wanted)]);
        let entry = shard.entry(wanted, |e| e.0.wire() == wire, |e| hash(e.0.wire()));
        &mut entry.or_insert_with(new).into_mut().1
    }

    pub fn remove(&mut self, wire: &[u8]) {
        let hash = hash(wire);
        let shard = Arc::make_mut(&mut self.shards[Self::shard_of(hash)]);
        if let Ok(entry) = shard.find_entry(hash, |(name, _)| name.wire() == wire) {
            entry.remove();
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &V)> {
        let entries = self.shards.iter().flat_map(|shard| shard.iter());
        entries.map(|(name, value)| (name, value))
    }

    /// Visits, with its value here and in `other`, each name that the two maps do not share.
    pub fn compare(&self, other: &Self, mut visit: impl FnMut(&Name, Option<&V>, Option<&V>)) {
        for (ours, theirs) in self.shards.iter().zip(&other.shards) {
            if Arc::ptr_eq(ours, theirs) {
                continue;
            }
            let mut matched = 0;
            for (name, value) in ours.iter() {
                let twin = theirs.find(hash(name.wire()), |entry| entry.0 == *name);
                matched += usize::from(twin.is_some());
                visit(name, Some(value), twin.map(|(_, value)| value));
            }
            if matched < theirs.len() {
                for (name, value) in theirs.iter() {
                    if self.get(name.wire()).is_none() {
                        visit(name, None, Some(value));
                    }
                }
            }
        }
    }
}
