//! The names and the digest of each zone that can be transferred, kept up change by change. No I/O.

use std::collections::{HashMap, HashSet};

use dns_names::{
    digest::Digest,
    inventory::{Zone, outside},
    snapshot::Snapshot,
};
use dns_wire::{Data, Name, Record};

#[derive(Default)]
pub struct Contents(HashMap<Name, Content>);

#[derive(Default)]
struct Content {
    /// Those that have records.
    names: HashSet<Name>,
    digest: Digest,
}

impl Contents {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut contents = Self::default();
        for (name, _) in snapshot.table().iter() {
            contents.add(snapshot, name);
        }
        contents
    }

    pub fn update(&mut self, old: &Snapshot, new: &Snapshot, changed: &HashSet<Name>) {
        for name in changed {
            self.remove(old, name);
            self.add(new, name);
        }
    }

    pub fn names(&self, zone: &Name) -> Vec<Name> {
        let names = self.0.get(zone).into_iter().flat_map(|c| &c.names);
        names.cloned().collect()
    }

    pub fn digest(&self, zone: &Name) -> Digest {
        self.0.get(zone).map(|c| c.digest).unwrap_or_default()
    }

    fn add(&mut self, snapshot: &Snapshot, name: &Name) {
        if let Some((zone, digest)) = share(snapshot, name) {
            let content = self.0.entry(zone.clone()).or_default();
            content.names.insert(name.clone());
            content.digest += digest;
        }
    }

    fn remove(&mut self, snapshot: &Snapshot, name: &Name) {
        if let Some((zone, digest)) = share(snapshot, name)
            && let Some(content) = self.0.get_mut(zone)
        {
            content.names.remove(name);
            content.digest -= digest;
            if content.names.is_empty() {
                self.0.remove(zone);
            }
        }
    }
}

/// The zone of a name that has records, and what they add to its digest.
fn share<'a>(snapshot: &'a Snapshot, name: &Name) -> Option<(&'a Name, Digest)> {
    let mut records = records(snapshot, name).peekable();
    records.peek()?;
    Some((
        zone_of(snapshot, name)?,
        records.map(|r| Digest::of(&r)).sum(),
    ))
}

/// The zone with which a name is transferred.
pub fn zone_of<'a>(snapshot: &'a Snapshot, name: &Name) -> Option<&'a Name> {
    match snapshot.table().zone_of(name.wire()) {
        _ if outside::reserves(name) => None,
        None | Some((_, Zone::Partial(_))) => Some(&outside::APEX),
        Some((apex, _)) => Some(apex),
    }
}

/// The records of a name, SOA apart.
pub fn records(snapshot: &Snapshot, name: &Name) -> impl Iterator<Item = Record> {
    let records = snapshot.records(name).into_iter();
    records
        .filter(|(_, data)| !matches!(**data, Data::Soa(_)))
        .map(|(ttl, data)| Record {
            name: name.clone(),
            ttl,
            data: data.into_owned(),
        })
}
