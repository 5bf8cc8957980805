//! An inventory frozen with its serials: what is served at one moment. No I/O.

mod lookup;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use dns_wire::{Data, Name, Soa, suffixes};

pub use self::lookup::{Answer, AnswerKind};
use crate::inventory::{Inventory, NameMap, Node, Table, Zone};

pub struct Snapshot {
    inventory: Inventory,
    /// Rises with every change, and is the serial of the domain.
    serial: u32,
    /// Other zones keep the serial of their last change, so that replicas fetch only what changed.
    zone_serials: NameMap<u32, 64>,
    first_serial: u32,
    /// Ready-made, since every second query of a job needs it.
    domain_soa: (u32, Data),
    name_server: Data,
    names_by_zone: OnceLock<HashMap<Name, Vec<Name>>>,
    warnings: OnceLock<Vec<String>>,
}

impl Snapshot {
    pub fn first(inventory: Inventory, serial: u32) -> Self {
        Self::new(inventory, serial, NameMap::default(), serial)
    }

    /// The snapshot that follows this one. It takes `serial` only if something served has changed.
    pub fn next(&self, inventory: Inventory, serial: u32) -> Self {
        if inventory.rules() != self.inventory.rules() {
            return Self::first(inventory, serial);
        }
        let (old, new) = (self.table(), inventory.served());
        let changed = changed_names(old, new);
        let mut zone_serials = self.zone_serials.clone();
        for name in &changed {
            for (apex, _) in [old, new].iter().filter_map(|t| t.zone_of(name.wire())) {
                match new.zone_at(apex.wire()) {
                    Some(_) => zone_serials.insert(apex, serial),
                    None => zone_serials.remove(apex.wire()),
                }
            }
        }
        let serial = if changed.is_empty() {
            self.serial
        } else {
            serial
        };
        Self::new(inventory, serial, zone_serials, self.first_serial)
    }

    fn new(inventory: Inventory, serial: u32, zone_serials: NameMap<u32, 64>, first: u32) -> Self {
        let domain_zone = inventory.served().zone_at(inventory.rules().domain.wire());
        Self {
            domain_soa: zone_soa(&inventory, domain_zone, serial),
            name_server: Data::Ns(inventory.rules().name_server()),
            inventory,
            serial,
            zone_serials,
            first_serial: first,
            names_by_zone: OnceLock::new(),
            warnings: OnceLock::new(),
        }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn table(&self) -> &Table {
        self.inventory.served()
    }

    pub fn domain(&self) -> &Name {
        &self.inventory.rules().domain
    }

    pub fn serial(&self) -> u32 {
        self.serial
    }

    /// The inventory's, worked out by the first call.
    pub fn warnings(&self) -> &[String] {
        self.warnings
            .get_or_init(|| self.inventory.warnings().to_vec())
    }

    /// The TTL and the data of a zone's SOA record.
    pub fn soa(&self, apex: &Name) -> (u32, Cow<'_, Data>) {
        if apex == self.domain() {
            return (self.domain_soa.0, Cow::Borrowed(&self.domain_soa.1));
        }
        let serial = *self
            .zone_serials
            .get(apex.wire())
            .unwrap_or(&self.first_serial);
        let (ttl, soa) = zone_soa(&self.inventory, self.table().zone_at(apex.wire()), serial);
        (ttl, Cow::Owned(soa))
    }

    /// The SOA as a negative answer carries it (RFC 2308 section 3).
    pub fn negative_soa(&self, apex: &Name) -> (u32, Cow<'_, Data>) {
        let (ttl, data) = self.soa(apex);
        match (self.table().zone_at(apex.wire()), data.as_ref()) {
            (Some(Zone::File { .. } | Zone::Replica { .. }), Data::Soa(soa)) => {
                (ttl.min(soa.minimum), data)
            }
            _ => (self.inventory.rules().negative_ttl, data),
        }
    }

    /// Every record of a name with its TTL. An apex has its SOA first.
    pub fn records(&self, name: &Name) -> Vec<(u32, Cow<'_, Data>)> {
        let Some(node) = self.table().get(name.wire()) else {
            return Vec::new();
        };
        let apex = self.table().zone_of(name.wire()).map(|(apex, _)| apex);
        self.node_records(node, apex.filter(|&apex| apex == name))
            .collect()
    }

    fn node_records<'a>(
        &'a self,
        node: &'a Node,
        apex: Option<&Name>,
    ) -> impl Iterator<Item = (u32, Cow<'a, Data>)> + use<'a> {
        let default_ns = (apex.is_some() && !node.has_ns())
            .then(|| (self.inventory.rules().ttl, Cow::Borrowed(&self.name_server)));
        let stored = node
            .records()
            .iter()
            .map(|r| (r.ttl, Cow::Borrowed(&r.data)));
        let soa = apex.map(|apex| self.soa(apex));
        soa.into_iter().chain(default_ns).chain(stored)
    }

    /// The names of a zone that have records, in no particular order but with the apex first.
    /// The first call on a snapshot walks all names.
    pub fn zone_names(&self, apex: &Name) -> &[Name] {
        let by_zone = self.names_by_zone.get_or_init(|| {
            let zones = self.table().zones();
            let mut by_zone: HashMap<_, _> =
                zones.map(|(a, _)| (a.clone(), vec![a.clone()])).collect();
            for (name, node) in self.table().iter() {
                if let Some((apex, _)) = self.table().zone_of(name.wire())
                    && apex != name
                    && !node.records().is_empty()
                    && let Some(names) = by_zone.get_mut(apex)
                {
                    names.push(name.clone());
                }
            }
            by_zone
        });
        by_zone.get(apex).map_or(&[], Vec::as_slice)
    }

    /// Each name whose records, existence, zone or delegation differs in `older`, serials apart,
    /// and each apex if all serials have started afresh.
    /// Between an inventory and an edit of it, this costs as much as the edit is large.
    pub fn changed_names(&self, older: &Self) -> HashSet<Name> {
        if older.inventory.rules() == self.inventory.rules() {
            let mut changed = changed_names(older.table(), self.table());
            if older.first_serial != self.first_serial {
                changed.extend(self.table().zones().map(|(apex, _)| apex.clone()));
            }
            return changed;
        }
        let names = older.table().iter().chain(self.table().iter());
        names.map(|(name, _)| name.clone()).collect()
    }
}

fn zone_soa(inventory: &Inventory, zone: Option<&Zone>, serial: u32) -> (u32, Data) {
    let rules = inventory.rules();
    let (ttl, soa) = match zone {
        Some(Zone::Replica { ttl, soa }) => (*ttl, Soa::clone(soa)),
        Some(Zone::File { ttl, soa }) => (
            *ttl,
            Soa {
                serial,
                ..Soa::clone(soa)
            },
        ),
        _ => {
            let soa = Soa {
                primary: rules.name_server(),
                contact: rules.contact(),
                serial,
                refresh: rules.soa.refresh,
                retry: rules.soa.retry,
                expire: rules.soa.expire,
                minimum: rules.negative_ttl,
            };
            // A secondary caps negative answers at this TTL, and must give the same as we do.
            (rules.ttl.max(rules.negative_ttl), soa)
        }
    };
    (ttl, Data::Soa(Arc::new(soa)))
}

fn changed_names(old: &Table, new: &Table) -> HashSet<Name> {
    let mut changed = HashSet::new();
    // Names at which a zone or a delegation begins or ends, which moves all that lies below.
    let mut boundaries = HashSet::new();
    old.differences(new, |name| {
        let delegates = |table: &Table| table.get(name.wire()).is_some_and(Node::has_ns);
        if delegates(old) != delegates(new) {
            boundaries.insert(name.clone());
        }
        changed.insert(name.clone());
    });
    old.zone_differences(new, |apex| {
        let [before, after] = [old, new].map(|table| table.zone_at(apex.wire()));
        if !matches!(
            (before, after),
            (Some(Zone::Replica { .. }), Some(Zone::Replica { .. }))
        ) {
            boundaries.insert(apex.clone());
        }
        changed.insert(apex.clone());
    });
    boundaries.retain(|name| old.has_descendants(name.wire()) && new.has_descendants(name.wire()));
    if !boundaries.is_empty() {
        let is_moved = |name: &&Name| suffixes(name.wire()).any(|s| boundaries.contains(s));
        changed.extend(new.iter().map(|(name, _)| name).filter(is_moved).cloned());
    }
    changed
}
