//! What a dynamic update means for the names. Section numbers are those of RFC 2136.

mod owner;
mod prerequisites;

use std::collections::HashMap;

use anyhow::{Result, bail};
use dns_wire::{Data, Name, RecordType};

use self::owner::Owner;
pub use self::prerequisites::{Prerequisite, Prerequisites};
use super::{Draft, pointers, rrsets};
use crate::{
    inventory::{Changes, unusable_kind},
    serial,
    snapshot::Snapshot,
};

/// Section 2.5.
pub enum Operation<'a> {
    Add { data: &'a Data, ttl: u32 },
    DeleteName,
    DeleteSet(RecordType),
    DeleteRecord(&'a Data),
}

/// The operations of one update, each of which sees the result of those before it.
pub struct Operations<'a> {
    snapshot: &'a Snapshot,
    /// In the order of first mention, which decides who gets the PTR of a shared address.
    owners: Vec<Owner<'a>>,
    positions: HashMap<&'a Name, usize>,
}

impl<'a> Operations<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            owners: Vec::new(),
            positions: HashMap::new(),
        }
    }

    /// Fails on a record that we cannot serve.
    pub fn apply(&mut self, name: &'a Name, operation: Operation<'_>) -> Result<()> {
        if let Operation::Add { data, .. } = operation {
            if let Some(kind) = data.address().and_then(unusable_kind) {
                bail!("a {kind} address is of no use to other machines");
            }
            if let Data::Soa(new) = data
                && rrsets::is_apex(self.snapshot, name)
                && let Data::Soa(old) = self.snapshot.soa(name).1.as_ref()
                && serial::is_newer(new.serial, old.serial)
            {
                bail!("the SOA record comes from the settings");
            }
        }
        let position = *self.positions.entry(name).or_insert(self.owners.len());
        if position == self.owners.len() {
            self.owners.push(Owner::new(self.snapshot, name));
        }
        self.owners[position].apply(operation);
        Ok(())
    }

    pub fn finish(self) -> Result<Changes> {
        let mut draft = Draft::new(self.snapshot);
        for owner in &self.owners {
            owner.store(&mut draft);
        }
        for address in self.owners.iter().flat_map(Owner::lost_addresses) {
            pointers::drop_idle_mask(&mut draft, address);
        }
        Ok(draft.finish()?.changes)
    }
}
