//! What an update does to one name (section 3.4.2), and the edit that this amounts to.

use std::{collections::HashSet, net::IpAddr};

use dns_wire::{Data, Name, RecordType};

use super::Operation;
use crate::{
    edits::{
        draft::{ADDRESS_TYPES, Draft},
        pointers::is_held_pointer,
        rrsets::{self, of_type},
    },
    inventory::{EditedRecord, Record, Role},
    snapshot::Snapshot,
};

/// One name, before and during the update. The SOA is left out, so nothing can delete it.
pub(super) struct Owner<'a> {
    name: &'a Name,
    is_apex: bool,
    before: Vec<EditedRecord>,
    now: Vec<EditedRecord>,
}

impl<'a> Owner<'a> {
    pub(super) fn new(snapshot: &Snapshot, name: &'a Name) -> Self {
        let node = snapshot.table().get(name.wire());
        let mut before = with_ttls(node.into_iter().flat_map(|node| node.records()));
        let ttl = Some(snapshot.inventory().rules().ttl);
        let default = rrsets::default_ns(snapshot, name, &before);
        before.extend(default.map(|data| EditedRecord::plain(data, ttl)));
        Self {
            name,
            is_apex: rrsets::is_apex(snapshot, name),
            now: before.clone(),
            before,
        }
    }

    pub(super) fn apply(&mut self, operation: Operation<'_>) {
        let is_apex = self.is_apex;
        let is_apex_ns = |record: &EditedRecord| is_apex && record.is(RecordType::NS);
        match operation {
            Operation::Add {
                data: Data::Soa(_), ..
            } => {}
            Operation::Add { data, ttl } => self.add(data, ttl),
            Operation::DeleteName => self.now.retain(is_apex_ns),
            Operation::DeleteSet(kind) => self.now.retain(|r| !r.is(kind) || is_apex_ns(r)),
            Operation::DeleteRecord(data) => {
                let is_last = self.now.iter().filter(|record| is_apex_ns(record)).count() == 1;
                (self.now).retain(|record| record.data != *data || (is_last && is_apex_ns(record)));
            }
        }
    }

    fn add(&mut self, data: &Data, ttl: u32) {
        let kind = data.record_type();
        // A stated PTR or CNAME displaces a derived pointer, as it does in any source.
        if matches!(kind, RecordType::PTR | RecordType::CNAME) {
            self.now.retain(|record| !is_held_pointer(record));
        }
        if kind == RecordType::CNAME {
            self.now.retain(|record| !record.is(kind));
        }
        let mut new = EditedRecord::plain(data.clone(), Some(ttl));
        if data.address().is_some() && !self.name.is_wildcard() {
            // Deleting and adding is how controllers replace, and must leave an alias an alias.
            let earlier = self.before.iter().find(|record| record.data == *data);
            new.role = earlier.map_or(Role::Host, |record| record.role);
        }
        // An addition that conflicts with a CNAME is ignored (section 3.4.2.2).
        let _ = rrsets::insert(&mut self.now, new);
    }

    /// Writes each set that has changed.
    pub(super) fn store(&self, draft: &mut Draft<'_>) {
        let inventory = draft.snapshot().inventory();
        let kinds = (self.before.iter().chain(&self.now)).map(|record| record.data.record_type());
        let mut changed: HashSet<_> = kinds.collect();
        changed.retain(|&kind| of_type(&self.before, kind) != of_type(&self.now, kind));
        // Derived addresses give way to any stated one, and a mask may be left for the other family.
        let had_derived =
            (inventory.served().addresses(self.name.wire())).any(|(_, r)| !r.is_stated());
        let has_address = self
            .now
            .iter()
            .any(|record| record.data.address().is_some());
        if ADDRESS_TYPES.iter().any(|kind| changed.contains(kind)) && (had_derived || !has_address)
        {
            changed.extend(ADDRESS_TYPES);
        }
        let sourced = with_ttls(inventory.sourced().stated(self.name.wire()));
        // What only a CNAME was hiding must not come back when that is deleted.
        if changed.contains(&RecordType::CNAME) {
            changed.extend(sourced.iter().map(|record| record.data.record_type()));
        }
        for kind in changed {
            let records = of_type(&self.now, kind);
            if records.is_empty() {
                draft.remove(self.name, &[kind]);
            } else if records == of_type(&sourced, kind) {
                draft.release(self.name, &[kind]);
            } else {
                draft.set(self.name, kind, records);
            }
        }
    }

    pub(super) fn lost_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let is_lost = |old: &&EditedRecord| self.now.iter().all(|record| record.data != old.data);
        let lost = self.before.iter().filter(is_lost);
        lost.filter_map(|record| record.data.address())
    }
}

/// An update always gives a TTL, so the records that it is compared with spell theirs out too.
fn with_ttls<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<EditedRecord> {
    let edited = |record: &Record| EditedRecord {
        data: record.data.clone(),
        ttl: Some(record.ttl),
        role: record.role,
    };
    records.into_iter().map(edited).collect()
}
