//! The recent changes of each zone, from which IXFR is answered. No I/O.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use dns_names::{
    catalog, catalog::Version, digest::Digest, inventory::outside, serial::is_newer,
    snapshot::Snapshot,
};
use dns_wire::{Name, Record, RecordType};

use super::{
    contents::{self, Contents},
    holders::Holders,
    zone_set::ZoneSet,
};

/// The uncompressed size of the changes that are kept, over all zones.
const JOURNAL_BYTES: usize = 8 << 20;

/// One difference sequence of RFC 1995. Each list begins with the SOA of its side.
pub struct Step {
    zone: Name,
    pub from: Version,
    pub to: Version,
    removed: Vec<Record>,
    added: Vec<Record>,
}

impl Step {
    fn begin(zone: &Name, old: &ZoneSet, new: &ZoneSet) -> Option<Self> {
        Some(Self {
            zone: zone.clone(),
            from: old.version(zone)?,
            to: new.version(zone)?,
            removed: vec![old.soa(zone)],
            added: vec![new.soa(zone)],
        })
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.removed.iter().chain(&self.added)
    }

    fn size(&self) -> usize {
        self.records().map(Record::size).sum()
    }

    /// Replaces each set that differs as a whole, so that a replica keeps the order within it.
    /// Returns the bytes that this adds.
    fn replace(&mut self, old: &[Record], new: &[Record]) -> usize {
        let sets = |records: &[Record]| {
            let mut sets = HashMap::<(Name, RecordType), Vec<Record>>::new();
            for record in records {
                let set = sets
                    .entry((record.name.clone(), record.data.record_type()))
                    .or_default();
                set.push(record.clone());
            }
            sets
        };
        let (old, new, mut size) = (sets(old), sets(new), 0);
        for (list, ours, theirs) in [
            (&mut self.removed, &old, &new),
            (&mut self.added, &new, &old),
        ] {
            for (_, set) in ours.iter().filter(|(t, set)| theirs.get(t) != Some(set)) {
                size += set.iter().map(Record::size).sum::<usize>();
                list.extend_from_slice(set);
            }
        }
        size
    }
}

/// Holds records, and no snapshot but the newest.
pub struct Journal {
    zone_set: Arc<ZoneSet>,
    pub contents: Contents,
    pub holders: Holders,
    steps: VecDeque<Arc<Step>>,
    size: usize,
    capacity: usize,
}

impl Journal {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self::with_capacity(snapshot, JOURNAL_BYTES)
    }

    fn with_capacity(snapshot: Arc<Snapshot>, capacity: usize) -> Self {
        let contents = Contents::new(&snapshot);
        Self {
            holders: Holders::new(snapshot.serial()),
            zone_set: Arc::new(ZoneSet::new(snapshot, &contents, Digest(rand::random()))),
            contents,
            steps: VecDeque::new(),
            size: 0,
            capacity,
        }
    }

    pub fn zone_set(&self) -> &Arc<ZoneSet> {
        &self.zone_set
    }

    pub fn advance(&mut self, snapshot: Arc<Snapshot>) {
        if Arc::ptr_eq(&snapshot, &self.zone_set.snapshot) {
            return;
        }
        let old = self.zone_set.clone();
        let changed = snapshot.changed_names(&old.snapshot);
        self.contents.update(&old.snapshot, &snapshot, &changed);
        self.zone_set = Arc::new(old.next(snapshot, &self.contents, &changed));
        let Some(steps) = steps_between(&old, &self.zone_set, &changed, self.capacity) else {
            self.steps.clear();
            self.size = 0;
            return;
        };
        for step in steps {
            self.size += step.size();
            self.steps.push_back(Arc::new(step));
        }
        while self.size > self.capacity
            && let Some(oldest) = self.steps.pop_front()
        {
            self.size -= oldest.size();
        }
    }

    /// The steps from `serial` to the present, if all of them are known.
    pub fn since(&self, zone: &Name, serial: u32) -> Option<Vec<Arc<Step>>> {
        let (mut steps, mut reached) = (Vec::new(), self.zone_set.version(zone)?);
        let mut earlier = self.steps.iter().rev().filter(|step| step.zone == *zone);
        while reached.serial != serial {
            // A replicated zone can change under one serial, and its serial can fall.
            let leads_on = |s: &&Arc<Step>| s.to == reached && is_newer(s.to.serial, s.from.serial);
            let step = earlier.next().filter(leads_on)?;
            reached = step.from;
            steps.push(step.clone());
        }
        steps.reverse();
        Some(steps)
    }
}

/// `None` if they would be larger than `capacity`.
fn steps_between(
    old: &ZoneSet,
    new: &ZoneSet,
    changed: &HashSet<Name>,
    capacity: usize,
) -> Option<Vec<Step>> {
    let mut steps = HashMap::new();
    let mut listing = Step::begin(&catalog::APEX, old, new)?;
    let gone = old.members.keys().filter(|z| !new.members.contains_key(*z));
    for zone in new.members.keys().chain(gone) {
        let sides = [old, new].map(|zone_set| zone_set.members.get(zone));
        if sides[0] != sides[1] {
            let [before, after] = sides.map(|side| side.map(|s| catalog::member_records(zone, *s)));
            listing.replace(&before.unwrap_or_default(), &after.unwrap_or_default());
            steps.extend(Step::begin(zone, old, new).map(|step| (zone.clone(), step)));
        }
    }
    let outside = steps.get_mut(&*outside::APEX);
    let mut size = outside.map_or(0, |step| step.replace(&old.markers, &new.markers));
    for name in changed {
        let [was_in, is_in] =
            [old, new].map(|zone_set| contents::zone_of(&zone_set.snapshot, name));
        for zone in was_in.into_iter().chain(is_in.filter(|_| is_in != was_in)) {
            let [before, after] = [(old, was_in), (new, is_in)].map(|(zone_set, home)| {
                let records =
                    contents::records(&zone_set.snapshot, name).filter(|_| home == Some(zone));
                records.collect::<Vec<_>>()
            });
            if before != after && !steps.contains_key(zone) {
                steps.extend(Step::begin(zone, old, new).map(|step| (zone.clone(), step)));
            }
            let step = steps.get_mut(zone);
            size += step.map_or(0, |step| step.replace(&before, &after));
        }
        if size > capacity {
            return None;
        }
    }
    let listing = (listing.from != listing.to).then_some(listing);
    Some(steps.into_values().chain(listing).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::transfer::fixture::{inventory, name};

    /// A journal that has seen these inventories, with serials from 1.
    fn journal(capacity: usize, versions: &[&str]) -> Journal {
        let first = Snapshot::first(inventory(versions[0]), 1);
        let mut journal = Journal::with_capacity(Arc::new(first), capacity);
        for (serial, hosts) in (2..).zip(&versions[1..]) {
            let next = journal.zone_set.snapshot.next(inventory(hosts), serial);
            journal.advance(Arc::new(next));
        }
        journal
    }

    fn addresses(records: &[Record]) -> Vec<String> {
        let addresses = records.iter().filter_map(|record| record.data.address());
        addresses.map(|address| address.to_string()).collect()
    }

    #[test]
    fn a_step_holds_the_changed_sets_in_their_order_and_nothing_else() {
        let versions = [
            "a=10.0.0.1 b=10.0.1.2 b=fd00::1",
            "a=10.0.0.1 b=10.0.1.3 b=10.0.1.2 b=fd00::1",
        ];
        let journal = journal(JOURNAL_BYTES, &versions);
        let steps = journal.since(&name("hpc.cluster"), 1).unwrap();
        assert_eq!(addresses(&steps[0].removed), ["10.0.1.2"]);
        assert_eq!(addresses(&steps[0].added), ["10.0.1.3", "10.0.1.2"]);
        let untouched = journal.since(&name("0.0.10.in-addr.arpa"), 1).unwrap();
        assert!(untouched.is_empty());
    }

    #[test]
    fn a_zone_that_left_and_came_back_has_no_steps_across_the_gap() {
        let versions = ["a=10.0.0.1", "a=10.0.0.2", "", "a=10.0.0.3"];
        let journal = journal(JOURNAL_BYTES, &versions);
        assert!(journal.since(&name("0.0.10.in-addr.arpa"), 1).is_none());
        assert_eq!(journal.since(&catalog::APEX, 1).unwrap().len(), 3);
    }

    #[test]
    fn names_and_digests_that_are_kept_up_equal_those_found_afresh() {
        let versions = [
            "a=10.0.0.1 b=192.0.2.1",
            "a=10.0.1.1 x.example.=10.0.1.2",
            "b=10.0.1.1",
        ];
        // The second capacity holds no step.
        for (capacity, count) in [(JOURNAL_BYTES, 2), (JOURNAL_BYTES, 3), (0, 3)] {
            let journal = journal(capacity, &versions[..count]);
            let afresh = Contents::new(&journal.zone_set.snapshot);
            for zone in journal.zone_set.members.keys() {
                let [ours, theirs] = [&journal.contents, &afresh]
                    .map(|c| (c.digest(zone), HashSet::<Name>::from_iter(c.names(zone))));
                assert_eq!(ours, theirs, "{zone}");
            }
        }
    }

    #[test]
    fn the_oldest_steps_make_room() {
        let versions: Vec<_> = (1..=50).map(|n| format!("a=10.0.0.{n}")).collect();
        let versions: Vec<_> = versions.iter().map(String::as_str).collect();
        let journal = journal(4096, &versions);
        assert!(journal.size <= 4096);
        assert!(journal.since(&name("hpc.cluster"), 1).is_none());
        assert_eq!(journal.since(&name("hpc.cluster"), 48).unwrap().len(), 2);
    }
}
