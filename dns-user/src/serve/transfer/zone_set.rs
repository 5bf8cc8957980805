//! A snapshot with its catalog. Every transfer is answered from one of these. No I/O.

use std::{collections::HashSet, sync::Arc};

use dns_names::{
    catalog,
    catalog::{Identity, Members, Version},
    digest::Digest,
    inventory::{Zone, outside},
    snapshot::Snapshot,
};
use dns_wire::{Data, Name, Record};

use super::contents::{self, Contents};

pub struct ZoneSet {
    pub snapshot: Arc<Snapshot>,
    /// The pseudo-zone of [`outside`] included.
    pub members: Members,
    pub markers: Vec<Record>,
    identity: Identity,
}

impl ZoneSet {
    pub fn new(snapshot: Arc<Snapshot>, contents: &Contents, run: Digest) -> Self {
        let version = |serial, digest| {
            let digest = Some(digest);
            Some(Version { serial, digest })
        };
        let member = |(apex, zone): (&Name, &Zone)| match (zone, snapshot.soa(apex).1.as_ref()) {
            _ if *apex == *catalog::APEX => None,
            // Another make would give NXDOMAIN for the addresses that are not ours.
            (Zone::Partial(_), _) => None,
            (Zone::Expired, _) => Some((apex.clone(), None)),
            (_, Data::Soa(soa)) => Some((apex.clone(), version(soa.serial, contents.digest(apex)))),
            _ => None,
        };
        let mut members: Members = snapshot.table().zones().filter_map(member).collect();
        let markers = dns_names::markers::of(&snapshot);
        let mut digest = contents.digest(&outside::APEX);
        digest += markers.iter().map(Digest::of).sum();
        members.insert(outside::APEX.clone(), version(snapshot.serial(), digest));
        Self {
            identity: Identity::of(&snapshot, run),
            snapshot,
            members,
            markers,
        }
    }

    pub fn next(
        &self,
        snapshot: Arc<Snapshot>,
        contents: &Contents,
        changed: &HashSet<Name>,
    ) -> Self {
        let mut next = Self::new(snapshot, contents, self.identity.run);
        if next.snapshot.serial() == self.snapshot.serial() {
            next.identity = self.identity;
        }
        let apex = &*outside::APEX;
        let [before, after] =
            [self, &next].map(|zone_set| zone_set.version(apex).map(|v| v.digest));
        // The digest is blind to the order of a name's records.
        let is_outside = |name| contents::zone_of(&next.snapshot, name) == Some(apex);
        let has_records = |name: &&Name| !next.snapshot.records(name).is_empty();
        if before == after && !changed.iter().filter(has_records).any(is_outside) {
            next.members.insert(apex.clone(), self.version(apex));
        }
        next
    }

    /// `None` unless the zone can be transferred.
    pub fn version(&self, zone: &Name) -> Option<Version> {
        if *zone == *catalog::APEX {
            let (serial, digest) = (self.snapshot.serial(), Some(self.identity.run));
            return Some(Version { serial, digest });
        }
        *self.members.get(zone)?
    }

    pub fn serial(&self, zone: &Name) -> Option<u32> {
        self.version(zone).map(|version| version.serial)
    }

    pub fn soa(&self, zone: &Name) -> Record {
        let (ttl, data) = if *zone == *catalog::APEX || *zone == *outside::APEX {
            let timers = self.snapshot.inventory().rules().soa;
            (
                0,
                self.identity
                    .soa(self.serial(zone).unwrap_or_default(), timers),
            )
        } else {
            let (ttl, data) = self.snapshot.soa(zone);
            (ttl, data.into_owned())
        };
        let name = zone.clone();
        Record { name, ttl, data }
    }
}
