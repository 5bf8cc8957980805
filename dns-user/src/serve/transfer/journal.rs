//! The recent changes of each zone, from which IXFR is answered. No I/O.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use dns_names::{
    catalog::{self, Members},
    serial::is_newer,
    snapshot::Snapshot,
};
use dns_wire::{Data, Name, Record, RecordType};

/// The uncompressed size of the changes that are kept, over all zones.
const JOURNAL_BYTES: usize = 8 << 20;

/// A snapshot with its catalog. Every transfer is answered from one of these.
pub struct ZoneSet {
    pub snapshot: Arc<Snapshot>,
    pub members: Members,
}

impl ZoneSet {
    fn new(snapshot: Arc<Snapshot>) -> Arc<Self> {
        let members = catalog::members(&snapshot);
        Arc::new(Self { snapshot, members })
    }

    /// `None` unless the zone can be transferred.
    pub fn serial(&self, zone: &Name) -> Option<u32> {
        if *zone == *catalog::APEX {
            return Some(self.snapshot.serial());
        }
        *self.members.get(zone)?
    }

    pub fn soa(&self, zone: &Name) -> Record {
        if *zone == *catalog::APEX {
            return catalog::soa(&self.snapshot);
        }
        let (ttl, data) = self.snapshot.soa(zone);
        let (name, data) = (zone.clone(), data.into_owned());
        Record { name, ttl, data }
    }

    /// The records of a name, SOA apart.
    pub fn records(&self, name: &Name) -> impl Iterator<Item = Record> {
        let records = self.snapshot.records(name).into_iter();
        records
            .filter(|(_, data)| !matches!(**data, Data::Soa(_)))
            .map(|(ttl, data)| Record {
                name: name.clone(),
                ttl,
                data: data.into_owned(),
            })
    }

    fn zone_of(&self, name: &Name) -> Option<&Name> {
        let zone = self.snapshot.table().zone_of(name.wire());
        zone.map(|(apex, _)| apex)
    }
}

/// One difference sequence of RFC 1995. Each list begins with the SOA of its side.
pub struct Step {
    zone: Name,
    from: u32,
    to: u32,
    removed: Vec<Record>,
    added: Vec<Record>,
}

impl Step {
    fn begin(zone: &Name, old: &ZoneSet, new: &ZoneSet) -> Option<Self> {
        Some(Self {
            zone: zone.clone(),
            from: old.serial(zone)?,
            to: new.serial(zone)?,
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
            let mut sets = HashMap::<RecordType, Vec<Record>>::new();
            for record in records {
                let set = sets.entry(record.data.record_type()).or_default();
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
    steps: VecDeque<Arc<Step>>,
    size: usize,
    capacity: usize,
}

impl Journal {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self::with_capacity(snapshot, JOURNAL_BYTES)
    }

    fn with_capacity(snapshot: Arc<Snapshot>, capacity: usize) -> Self {
        Self {
            zone_set: ZoneSet::new(snapshot),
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
        let old = std::mem::replace(&mut self.zone_set, ZoneSet::new(snapshot));
        let Some(steps) = steps_between(&old, &self.zone_set, self.capacity) else {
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
        let of_zone = self.steps.iter().filter(|step| step.zone == *zone);
        let steps: Vec<_> = of_zone.skip_while(|s| s.from != serial).cloned().collect();
        // A replicated zone can change under one serial, through a local edit.
        let reached = steps.iter().try_fold(serial, |serial, step| {
            (step.from == serial && is_newer(step.to, serial)).then_some(step.to)
        });
        (reached? == self.zone_set.serial(zone)?).then_some(steps)
    }
}

/// `None` if they would be larger than `capacity`.
fn steps_between(old: &ZoneSet, new: &ZoneSet, capacity: usize) -> Option<Vec<Step>> {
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
    let mut size = 0;
    for name in new.snapshot.changed_names(&old.snapshot) {
        let [was_in, is_in] = [old, new].map(|zone_set| zone_set.zone_of(&name));
        for zone in was_in.into_iter().chain(is_in.filter(|_| is_in != was_in)) {
            if !steps.contains_key(zone) {
                steps.extend(Step::begin(zone, old, new).map(|step| (zone.clone(), step)));
            }
            let [before, after] = [(old, was_in), (new, is_in)].map(|(zone_set, home)| {
                let records = zone_set.records(&name).filter(|_| home == Some(zone));
                records.collect::<Vec<_>>()
            });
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
    fn the_oldest_steps_make_room() {
        let versions: Vec<_> = (1..=50).map(|n| format!("a=10.0.0.{n}")).collect();
        let versions: Vec<_> = versions.iter().map(String::as_str).collect();
        let journal = journal(4096, &versions);
        assert!(journal.size <= 4096);
        assert!(journal.since(&name("hpc.cluster"), 1).is_none());
        assert_eq!(journal.since(&name("hpc.cluster"), 48).unwrap().len(), 2);
    }
}
