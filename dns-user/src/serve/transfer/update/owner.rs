//! What an update does to one name (section 3.4.2), and the edit that this amounts to.

use std::{collections::HashSet, net::IpAddr};

use dns_names::{
    edits::Draft,
    inventory::{EditedRecord, Origin, Record, Role},
    snapshot::Snapshot,
};
use dns_wire::{Data, Name, RecordType};

pub enum Operation<'a> {
    Add(&'a dns_wire::Record),
    DeleteName,
    DeleteSet(RecordType),
    DeleteRecord(&'a Data),
    Nothing,
}

/// A record that a name has during the update.
#[derive(Clone, PartialEq)]
struct Held {
    data: Data,
    ttl: u32,
    role: Role,
}

impl Held {
    fn is(&self, record_type: RecordType) -> bool {
        self.data.record_type() == record_type
    }

    /// Only the pointer that is derived from a host has a role without being an address.
    fn is_derived_pointer(&self) -> bool {
        self.is(RecordType::PTR) && self.role != Role::Plain
    }
}

impl From<&Record> for Held {
    fn from(record: &Record) -> Self {
        Self {
            data: record.data.clone(),
            ttl: record.ttl,
            role: record.role,
        }
    }
}

/// One name, before and during the update. The SOA is left out, so nothing can delete it.
pub struct Owner<'a> {
    name: &'a Name,
    is_apex: bool,
    before: Vec<Held>,
    now: Vec<Held>,
}

impl<'a> Owner<'a> {
    pub fn new(snapshot: &Snapshot, name: &'a Name, is_apex: bool) -> Self {
        let node = snapshot.table().get(name.wire());
        let records = node.into_iter().flat_map(|node| node.records());
        let mut before: Vec<_> = records.map(Held::from).collect();
        if is_apex && !before.iter().any(|held| held.is(RecordType::NS)) {
            let rules = snapshot.inventory().rules();
            before.push(Held {
                data: Data::Ns(rules.name_server()),
                ttl: rules.ttl,
                role: Role::Plain,
            });
        }
        Self {
            name,
            is_apex,
            now: before.clone(),
            before,
        }
    }

    pub fn apply(&mut self, operation: Operation<'_>) {
        let is_apex = self.is_apex;
        let is_apex_ns = |held: &Held| is_apex && held.is(RecordType::NS);
        match operation {
            Operation::Add(record) => self.add(record),
            Operation::DeleteName => self.now.retain(is_apex_ns),
            Operation::DeleteSet(kind) => self.now.retain(|h| !h.is(kind) || is_apex_ns(h)),
            Operation::DeleteRecord(data) => {
                let is_last = self.now.iter().filter(|held| is_apex_ns(held)).count() == 1;
                (self.now).retain(|held| held.data != *data || (is_last && is_apex_ns(held)));
            }
            Operation::Nothing => {}
        }
    }

    fn add(&mut self, dns_wire::Record { data, ttl, .. }: &dns_wire::Record) {
        let kind = data.record_type();
        // A stated PTR or CNAME displaces a derived pointer, as it does in any source.
        if matches!(kind, RecordType::PTR | RecordType::CNAME) {
            self.now.retain(|held| !held.is_derived_pointer());
        }
        if kind == RecordType::CNAME {
            self.now.retain(|held| !held.is(kind));
        }
        if self.now.iter().any(|held| !held.data.can_join(data)) {
            return;
        }
        if self.now.iter().all(|held| held.data != *data) {
            let is_host = data.address().is_some() && !self.name.is_wildcard();
            // Deleting and adding is how controllers replace, and must leave an alias an alias.
            let earlier = self.before.iter().find(|held| held.data == *data);
            self.now.push(Held {
                data: data.clone(),
                ttl: *ttl,
                role: match is_host {
                    true => earlier.map_or(Role::Host, |held| held.role),
                    false => Role::Plain,
                },
            });
        }
        // The records of one type share a TTL (RFC 2181 section 5.2).
        for held in self.now.iter_mut().filter(|held| held.is(kind)) {
            held.ttl = *ttl;
        }
    }

    /// Writes each set that has changed.
    pub fn store(&self, draft: &mut Draft<'_>) {
        const ADDRESSES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];
        let inventory = draft.snapshot().inventory();
        let set = |records: &[Held], kind| -> Vec<Held> {
            let of_kind = records.iter().filter(|held| held.is(kind));
            of_kind.cloned().collect()
        };
        let kinds = (self.before.iter().chain(&self.now)).map(|held| held.data.record_type());
        let mut changed: HashSet<_> = kinds.collect();
        changed.retain(|&kind| set(&self.before, kind) != set(&self.now, kind));
        // Derived addresses give way to any stated one, and a mask may be left for the other family.
        let is_derived =
            |r: &Record| !matches!(r.origin, Origin::Statement { .. } | Origin::Edit { .. });
        let had_derived =
            (inventory.served().addresses(self.name.wire())).any(|(_, r)| is_derived(r));
        let has_address = self.now.iter().any(|held| held.data.address().is_some());
        if ADDRESSES.iter().any(|kind| changed.contains(kind)) && (had_derived || !has_address) {
            changed.extend(ADDRESSES);
        }
        let sourced = inventory.sourced().stated(self.name.wire());
        let sourced: Vec<_> = sourced.iter().map(Held::from).collect();
        // What only a CNAME was hiding must not come back when that is deleted.
        if changed.contains(&RecordType::CNAME) {
            changed.extend(sourced.iter().map(|held| held.data.record_type()));
        }
        for kind in changed {
            let records = set(&self.now, kind);
            if records.is_empty() {
                draft.remove(self.name, &[kind]);
            } else if records == set(&sourced, kind) {
                draft.release(self.name, &[kind]);
            } else {
                let edited = records.into_iter().map(|held| EditedRecord {
                    data: held.data,
                    ttl: Some(held.ttl),
                    role: held.role,
                });
                draft.set(self.name, kind, edited.collect());
            }
        }
    }

    pub fn lost_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let is_lost = |old: &&Held| self.now.iter().all(|held| held.data != old.data);
        let lost = self.before.iter().filter(is_lost);
        lost.filter_map(|held| held.data.address())
    }
}
