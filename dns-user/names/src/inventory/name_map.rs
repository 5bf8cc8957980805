//! A hash map by name whose clones share the parts that neither has changed.
//!
//! Persistent tries give the same, but are several times slower to fill and cannot say cheaply
//! where two versions differ.

use std::{
    hash::BuildHasher,
    sync::{Arc, LazyLock},
};

use dns_wire::Name;
use foldhash::quality::RandomState;
use hashbrown::HashTable;

/// One for the process, so that any two maps put a name into the same shard.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The entries lie side by side, so a table's spare room costs four bytes a slot, not an entry.
#[derive(Clone)]
struct Shard<V> {
    positions: HashTable<u32>,
    entries: Vec<(Name, V)>,
}

impl<V> Shard<V> {
    fn with_capacity(names: usize) -> Self {
        Self {
            positions: HashTable::with_capacity(names),
            entries: Vec::with_capacity(names),
        }
    }

    fn position(&self, hash: u64, wire: &[u8]) -> Option<usize> {
        let is_wanted = |&at: &u32| self.entries[at as usize].0.wire() == wire;
        self.positions.find(hash, is_wanted).map(|&at| at as usize)
    }

    fn find(&self, hash: u64, wire: &[u8]) -> Option<&(Name, V)> {
        self.position(hash, wire).map(|at| &self.entries[at])
    }

    /// A copy of a shard has most names at the same position, and then none need be read.
    fn twin(&self, position: usize, name: &Name) -> Option<&V> {
        let is_same = |(ours, _): &&(Name, V)| std::ptr::eq(ours.wire(), name.wire());
        let in_place = self.entries.get(position).filter(is_same);
        let found = in_place.or_else(|| self.find(hash(name.wire()), name.wire()));
        found.map(|(_, value)| value)
    }

    fn push(&mut self, new_hash: u64, entry: (Name, V)) -> usize {
        let position = self.entries.len();
        let rehash = |&at: &u32| hash(self.entries[at as usize].0.wire());
        self.positions
            .insert_unique(new_hash, position as u32, rehash);
        // Each change copies a shard without spare room, and doubling would then waste half.
        if position == self.entries.capacity() {
            self.entries.reserve_exact(1 + position / 8);
        }
        self.entries.push(entry);
        position
    }

    /// The last entry takes the place of the removed one.
    fn remove(&mut self, old_hash: u64, position: usize) {
        if let Ok(slot) = self
            .positions
            .find_entry(old_hash, |&at| at as usize == position)
        {
            slot.remove();
        }
        self.entries.swap_remove(position);
        let last = self.entries.len() as u32;
        if let Some((moved, _)) = self.entries.get(position)
            && let Some(slot) = self
                .positions
                .find_mut(hash(moved.wire()), |&at| at == last)
        {
            *slot = position as u32;
        }
    }
}

#[derive(Clone)]
pub struct NameMap<V, const SHARDS: usize = 2048> {
    shards: Box<[Arc<Shard<V>>]>,
}

impl<V, const SHARDS: usize> Default for NameMap<V, SHARDS> {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_n(Arc::new(Shard::with_capacity(0)), SHARDS).collect(),
        }
    }
}

fn hash(wire: &[u8]) -> u64 {
    HASHER.hash_one(wire)
}

impl<V: Clone, const SHARDS: usize> NameMap<V, SHARDS> {
    pub fn with_capacity(names: usize) -> Self {
        // Few shards get more than three standard deviations above the mean.
        let mean = names / SHARDS;
        let shard = || Arc::new(Shard::with_capacity(mean + 3 * mean.isqrt()));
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
            .find(hash, wire)
            .map(|(name, value)| (name, value))
    }

    pub fn get(&self, wire: &[u8]) -> Option<&V> {
        self.get_key_value(wire).map(|(_, value)| value)
    }

    pub fn insert(&mut self, name: &Name, value: V) {
        *self.get_or_insert(name.wire(), || (name.clone(), value.clone())) = value.clone();
    }

    /// `None` removes the name.
    pub fn set(&mut self, name: &Name, value: Option<V>) {
        match value {
            Some(value) => self.insert(name, value),
            None => self.remove(name.wire()),
        }
    }

    pub fn get_or_insert(&mut self, wire: &[u8], new: impl FnOnce() -> (Name, V)) -> &mut V {
        let wanted = hash(wire);
        let shard = Arc::make_mut(&mut self.shards[Self::shard_of(wanted)]);
        let known = shard.position(wanted, wire);
        let position = known.unwrap_or_else(|| shard.push(wanted, new()));
        &mut shard.entries[position].1
    }

    pub fn remove(&mut self, wire: &[u8]) {
        let hash = hash(wire);
        let shard = &mut self.shards[Self::shard_of(hash)];
        if let Some(position) = shard.position(hash, wire) {
            Arc::make_mut(shard).remove(hash, position);
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &V)> {
        let entries = self.shards.iter().flat_map(|shard| &shard.entries);
        entries.map(|(name, value)| (name, value))
    }

    /// Visits, with its value here and in `other`, each name that the two maps do not share.
    pub fn compare(&self, other: &Self, mut visit: impl FnMut(&Name, Option<&V>, Option<&V>)) {
        for (ours, theirs) in self.shards.iter().zip(&other.shards) {
            if Arc::ptr_eq(ours, theirs) {
                continue;
            }
            let mut matched = 0;
            for (position, (name, value)) in ours.entries.iter().enumerate() {
                let twin = theirs.twin(position, name);
                matched += usize::from(twin.is_some());
                visit(name, Some(value), twin);
            }
            if matched < theirs.entries.len() {
                for (position, (name, value)) in theirs.entries.iter().enumerate() {
                    if ours.twin(position, name).is_none() {
                        visit(name, None, Some(value));
                    }
                }
            }
        }
    }

    /// Takes from `other` each shard that has changed since `before` and is equal there.
    pub(super) fn share_with(&mut self, other: &Self, before: &Self)
    where
        V: PartialEq,
    {
        let others = other.shards.iter().zip(&before.shards);
        for (ours, (theirs, old)) in self.shards.iter_mut().zip(others) {
            let has_twin = |(at, (name, value)): (_, &(_, V))| theirs.twin(at, name) == Some(value);
            if !Arc::ptr_eq(ours, old)
                && ours.entries.len() == theirs.entries.len()
                && ours.entries.iter().enumerate().all(has_twin)
            {
                *ours = theirs.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_leaves_its_clones_alone() {
        let rng = &mut StdRng::seed_from_u64(0);
        let (mut map, mut plain) = (NameMap::<u32, 4>::default(), HashMap::new());
        for value in 0..5000 {
            let name: Name = format!("n{}", rng.random_range(0..100)).parse().unwrap();
            let before = map.clone();
            let old = if rng.random() {
                map.insert(&name, value);
                plain.insert(name.clone(), value)
            } else {
                map.remove(name.wire());
                plain.remove(&name)
            };
            assert_eq!(before.get(name.wire()), old.as_ref());
            assert_eq!(map.iter().count(), plain.len());
            assert!(
                plain
                    .iter()
                    .all(|(name, value)| map.get(name.wire()) == Some(value))
            );
        }
    }
}
