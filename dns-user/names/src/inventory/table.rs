//! The tree of names, which keeps pointers and empty non-terminals right as records come and go.

use std::net::IpAddr;

use dns_wire::{Data, Name, reverse, suffixes};
use ipnet::IpNet;
use smallvec::SmallVec;

use super::{
    NameMap, Origin, Role, Rules, Statement,
    zones::{Zone, Zones},
};
use crate::limits;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub data: Data,
    pub ttl: u32,
    pub role: Role,
    pub origin: Origin,
}

impl Record {
    /// Whether a source or an edit gives it in so many words. Otherwise it is derived.
    pub(crate) fn is_stated(&self) -> bool {
        matches!(self.origin, Origin::Statement { .. } | Origin::Edit { .. })
    }

    /// A claim is the PTR that a host offers for its address. Only the first is served.
    fn is_claim(&self) -> bool {
        self.role != Role::Plain && matches!(self.data, Data::Ptr(_))
    }

    /// The name that a PTR record points to.
    pub(crate) fn target(&self) -> Option<&Name> {
        match &self.data {
            Data::Ptr(name) => Some(name),
            _ => None,
        }
    }

    fn claim_rank(&self) -> (Role, Origin, Option<&Name>) {
        (self.role, self.origin, self.target())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// The stated records, then the claims by rank.
    records: SmallVec<[Record; 1]>,
    /// Names directly below that exist, and one more for a zone's apex.
    holds: u32,
    pointer_masked: bool,
}

impl Node {
    fn stated(&self) -> &[Record] {
        &self.records[..self.records.partition_point(|record| !record.is_claim())]
    }

    fn claims(&self) -> &[Record] {
        &self.records[self.stated().len()..]
    }

    /// The records that are served, apart from the SOA and the default NS of an apex.
    pub fn records(&self) -> &[Record] {
        let stated = self.stated();
        let displaces = |record: &Record| matches!(record.data, Data::Ptr(_) | Data::Cname(_));
        if self.pointer_masked || stated.iter().any(displaces) {
            return stated;
        }
        &self.records[..self.records.len().min(stated.len() + 1)]
    }

    pub fn has_ns(&self) -> bool {
        self.stated().iter().any(|r| matches!(r.data, Data::Ns(_)))
    }

    pub fn has_address(&self) -> bool {
        self.stated().iter().any(|r| r.data.address().is_some())
    }

    pub fn is_host(&self) -> bool {
        self.stated().iter().any(|record| record.role == Role::Host)
    }

    /// True of an apex too, whether or not anything is below it.
    pub fn has_names_below(&self) -> bool {
        self.holds > 0
    }

    fn exists(&self) -> bool {
        self.holds > 0 || !self.records().is_empty()
    }
}

/// Counts of nodes.
#[derive(Clone, Copy, Default)]
struct Totals {
    stated: isize,
    hosts: isize,
    with_ns: isize,
}

impl Totals {
    fn count(&mut self, node: &Node, times: isize) {
        if !node.stated().is_empty() {
            self.stated += times;
            self.hosts += times * isize::from(node.is_host());
            self.with_ns += times * isize::from(node.has_ns());
        }
    }
}

#[derive(Clone)]
pub struct Table {
    nodes: NameMap<Node>,
    pub(super) zones: Zones,
    domain: Name,
    serves_pointers: bool,
    /// By layer, whether its addresses stay without pointers.
    replica_layers: std::sync::Arc<[bool]>,
    totals: Totals,
    has_dropped_claims: bool,
}

impl Table {
    pub(super) fn new(rules: &Rules, zones: Zones, replica_layers: Vec<bool>, size: usize) -> Self {
        let apexes: Vec<Name> = zones.iter().map(|(apex, _)| apex.clone()).collect();
        let mut table = Self {
            nodes: NameMap::with_capacity(size),
            zones,
            domain: rules.domain.clone(),
            serves_pointers: rules.reverse.enabled,
            replica_layers: replica_layers.into(),
            totals: Totals::default(),
            has_dropped_claims: false,
        };
        for apex in &apexes {
            table.change(apex, |node| node.holds += 1);
        }
        table
    }

    /// Names with stated records.
    pub fn names(&self) -> usize {
        self.totals.stated.unsigned_abs()
    }

    pub fn hosts(&self) -> usize {
        self.totals.hosts.unsigned_abs()
    }

    pub(crate) fn has_ns_records(&self) -> bool {
        self.totals.with_ns > 0
    }

    /// The node of a name that has records or names below it.
    pub fn get(&self, wire: &[u8]) -> Option<&Node> {
        self.nodes.get(wire).filter(|node| node.exists())
    }

    pub fn get_key_value(&self, wire: &[u8]) -> Option<(&Name, &Node)> {
        let found = self.nodes.get_key_value(wire);
        found.filter(|(_, node)| node.exists())
    }

    /// Every name that has records or names below it, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.exists())
    }

    /// The records given for a name, which leaves out a pointer derived from a host.
    pub fn stated(&self, wire: &[u8]) -> &[Record] {
        self.nodes.get(wire).map_or(&[], Node::stated)
    }

    pub fn addresses(&self, wire: &[u8]) -> impl Iterator<Item = (IpAddr, &Record)> + use<'_> {
        let records = self.stated(wire).iter();
        records.filter_map(|record| Some((record.data.address()?, record)))
    }

    /// The hosts and then the aliases that have `address`, each in the order they were given.
    /// The record carries the role and origin of that name's address.
    pub fn holders(&self, address: IpAddr) -> impl Iterator<Item = (&Name, &Record)> {
        let claims = self.claims(address).iter();
        claims.filter_map(|claim| Some((claim.target()?, claim)))
    }

    /// The records of [`Self::holders`], which are PTRs to them.
    pub(crate) fn claims(&self, address: IpAddr) -> &[Record] {
        let node = self.nodes.get(&reverse::wire(address.into()));
        node.map_or(&[], Node::claims)
    }

    /// Where `name` is among the [`Self::claims`] of `address`.
    pub(crate) fn rank(&self, name: &Name, address: IpAddr) -> Option<usize> {
        let (_, record) = self.addresses(name.wire()).find(|&(a, _)| a == address)?;
        let rank = (record.role, record.origin, Some(name));
        (self
            .claims(address)
            .binary_search_by_key(&rank, Record::claim_rank))
        .ok()
    }

    /// Whether some address has had more holders than are kept, so that their order mattered.
    pub(super) fn has_dropped_claims(&self) -> bool {
        self.has_dropped_claims
    }

    /// Frees the parts that have changed since `before` and are the same in `other`.
    pub(super) fn share_with(&mut self, other: &Self, before: &Self) {
        self.nodes.share_with(&other.nodes, &before.nodes);
    }

    /// Makes it quicker to push these statements.
    pub(super) fn prefetch<'a>(&self, statements: impl Iterator<Item = &'a Statement> + Clone) {
        let hosts = statements.clone().filter(|s| s.role != Role::Plain);
        let addresses = hosts.filter_map(|statement| statement.data.address());
        let prefixes = addresses.flat_map(|address| {
            // The first address of a /64 brings the 16 names above it too.
            let is_first = IpNet::new(address, 64)
                .is_ok_and(|subnet| self.nodes.get(&reverse::wire(subnet)).is_none());
            let above = (64..128).step_by(4).take(if is_first { 16 } else { 0 });
            let above = above.filter_map(move |len| IpNet::new(address, len).ok());
            above.chain([address.into()])
        });
        self.nodes.prefetch(prefixes.map(reverse::wire));
        self.nodes.prefetch(statements.map(|s| s.name.wire()));
    }

    /// Whether other names lie below this one.
    pub(crate) fn has_descendants(&self, wire: &[u8]) -> bool {
        let own_hold = u32::from(self.zones.get(wire).is_some());
        self.get(wire).is_some_and(|node| node.holds > own_hold)
    }

    /// Visits each name whose existence or served records differ in `other`, with its node here
    /// and there.
    pub fn differences(&self, other: &Self, mut visit: impl FnMut(&Name, [Option<&Node>; 2])) {
        fn served(node: &Node) -> impl Iterator<Item = (&Data, u32)> {
            node.records().iter().map(|r| (&r.data, r.ttl))
        }
        self.nodes.compare(&other.nodes, |name, ours, theirs| {
            let [ours, theirs] = [ours, theirs].map(|node| node.filter(|node| node.exists()));
            let is_same = match (ours, theirs) {
                (Some(ours), Some(theirs)) => served(ours).eq(served(theirs)),
                (ours, theirs) => ours.is_none() && theirs.is_none(),
            };
            if !is_same {
                visit(name, [ours, theirs]);
            }
        });
    }

    pub(super) fn push(&mut self, name: &Name, mut record: Record) {
        self.change_stated(name, |node| {
            // The records of one type share a TTL (RFC 2181 section 5.2).
            let stated = node.stated();
            let record_type = record.data.record_type();
            if let Some(first) = stated.iter().find(|r| r.data.record_type() == record_type) {
                record.ttl = first.ttl;
            }
            node.records.insert(stated.len(), record.clone());
        });
        if let Some((address, claim)) = self.claim(name, &record) {
            let (is_masked, mut has_room) = (!self.serves_pointers, true);
            self.change_pointer(address, |node| {
                node.pointer_masked |= is_masked;
                let claims = node.claims();
                has_room = claims.len() < limits::RECORDS_PER_NAME;
                if has_room {
                    let ahead = claims.partition_point(|c| c.claim_rank() < claim.claim_rank());
                    node.records.insert(node.stated().len() + ahead, claim);
                }
            });
            self.has_dropped_claims |= !has_room;
            if name.is_within(&self.domain)
                && let Some(apex) = self.zones.add_host(address)
            {
                self.change(&apex, |node| node.holds += 1);
            }
        }
    }

    /// Replaces the stated records of `name`.
    pub(super) fn set(&mut self, name: &Name, records: SmallVec<[Record; 1]>) {
        let old: SmallVec<[Record; 1]> = self.stated(name.wire()).into();
        if old == records {
            return;
        }
        self.change_stated(name, |node| drop(node.records.drain(..old.len())));
        for record in &old {
            if let Some((address, claim)) = self.claim(name, record) {
                self.change_pointer(address, |node| {
                    node.records.retain(|record| *record != claim);
                });
                if name.is_within(&self.domain)
                    && let Some(apex) = self.zones.remove_host(address)
                {
                    self.change(&apex, |node| node.holds -= 1);
                }
            }
        }
        for record in records {
            self.push(name, record);
        }
    }

    /// Gives a zone another SOA, or begins it. `None` if something is already where it would begin.
    pub(super) fn put_zone(&mut self, apex: &Name, zone: Zone) -> Option<()> {
        if self.zones.get(apex.wire()).is_none() {
            self.nodes.get(apex.wire()).is_none().then_some(())?;
            self.change(apex, |node| node.holds += 1);
        }
        self.zones.replace(apex, zone);
        Some(())
    }

    /// `None` unless the zone was empty. The table is then of no further use.
    pub(super) fn end_zone(&mut self, apex: &Name) -> Option<()> {
        self.zones.remove(apex);
        self.change(apex, |node| node.holds -= 1);
        self.nodes.get(apex.wire()).is_none().then_some(())
    }

    /// Stops or resumes serving the pointer that hosts claim for this reverse name.
    pub(super) fn mask_pointer(&mut self, name: &Name, is_masked: bool) {
        let was_masked = self
            .nodes
            .get(name.wire())
            .is_some_and(|n| n.pointer_masked);
        if self.serves_pointers && was_masked != is_masked {
            self.change(name, |node| node.pointer_masked = is_masked);
        }
    }

    pub(super) fn is_transferred(&self, record: &Record) -> bool {
        matches!(record.origin, Origin::Statement { layer, .. }
            if self.replica_layers.get(layer as usize) == Some(&true))
    }

    fn claim(&self, name: &Name, record: &Record) -> Option<(IpAddr, Record)> {
        if record.role == Role::Plain || self.is_transferred(record) || name.is_wildcard() {
            return None;
        }
        let data = Data::Ptr(name.clone());
        Some((record.data.address()?, Record { data, ..*record }))
    }

    /// The only way to change stated records, since it keeps the totals.
    fn change_stated(&mut self, name: &Name, change: impl FnOnce(&mut Node)) {
        let mut totals = self.totals;
        self.change(name, |node| {
            totals.count(node, -1);
            change(node);
            totals.count(node, 1);
        });
        self.totals = totals;
    }

    fn change_pointer(&mut self, address: IpAddr, change: impl FnOnce(&mut Node)) {
        let wire = reverse::wire(address.into());
        self.change_at(&wire, || Name::from_valid_wire(&wire), change);
    }

    fn change(&mut self, name: &Name, change: impl FnOnce(&mut Node)) {
        self.change_at(name.wire(), || name.clone(), change);
    }

    /// Changes a node, and tells its ancestors when it comes to exist or ceases to.
    fn change_at(
        &mut self,
        wire: &[u8],
        key: impl FnOnce() -> Name,
        change: impl FnOnce(&mut Node),
    ) {
        let mut flipped = self.change_one(wire, key, change);
        for ancestor in suffixes(wire).skip(1) {
            let Some(exists) = flipped else { break };
            let key = || Name::from_valid_wire(ancestor);
            flipped = self.change_one(ancestor, key, |node| match exists {
                true => node.holds += 1,
                false => node.holds -= 1,
            });
        }
    }

    /// Returns whether the node now exists, if that has changed.
    fn change_one(
        &mut self,
        wire: &[u8],
        key: impl FnOnce() -> Name,
        change: impl FnOnce(&mut Node),
    ) -> Option<bool> {
        let node = self.nodes.get_or_insert(wire, || (key(), Node::default()));
        let existed = node.exists();
        change(node);
        let exists = node.exists();
        let keeps_mask = node.pointer_masked && self.serves_pointers;
        if !exists && node.records.is_empty() && !keeps_mask {
            self.nodes.remove(wire);
        }
        (exists != existed).then_some(exists)
    }
}
