//! Merges the readings of all sources and the edits into one set of names. No I/O.

mod derive;
mod edit;
mod merge;
mod name_map;
mod reading;
mod rules;
mod table;
#[cfg(test)]
mod tests;
mod zones;

use std::{net::IpAddr, sync::Arc};

use dns_wire::{Name, RecordType};
use smallvec::SmallVec;

pub use self::{
    edit::{Changes, Edit, EditedRecord, Edits},
    name_map::NameMap,
    reading::{Place, Reading, Reference, Role, Statement, Warnings, unusable_kind},
    rules::{Fabric, Reverse, Rules, SoaTimers},
    table::{Node, Origin, Record, Table},
    zones::Zone,
};
use crate::limits;

/// One source's reading. Earlier layers win over later ones.
#[derive(Debug, Clone)]
pub struct Layer {
    /// The source's name in `status`.
    pub name: String,
    pub reading: Arc<Reading>,
    pub kind: LayerKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LayerKind {
    Local,
    /// Transferred zones. They keep their serials, and no PTR or fabric name is derived from them.
    Replica,
    /// A replica past its expire time, whose zones get SERVFAIL.
    Expired,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("more than {} names, the most that can be served", limits::NAMES)]
    Names,
    #[error("{0} would have more than {max} records", max = limits::RECORDS_PER_NAME)]
    Records(Name),
}

/// A clone shares nearly everything, and a change then costs as much as it is large.
#[derive(Clone)]
pub struct Inventory {
    rules: Arc<Rules>,
    layers: Arc<[Layer]>,
    /// What the sources alone say.
    sourced: Table,
    references: Arc<derive::References>,
    edits: NameMap<Edit>,
    next_sequence: u64,
    server_addresses: Arc<[IpAddr]>,
    /// What is served: `sourced` with the edits and the derived names.
    served: Table,
    /// What is amiss between the sources, which no edit changes.
    merge_warnings: Arc<Warnings>,
    /// The fabric names that have had a warning since the merge, and may still deserve it.
    flagged: NameMap<(), 64>,
}

impl Inventory {
    pub fn merge<'a>(
        rules: Rules,
        layers: Vec<Layer>,
        edits: impl IntoIterator<Item = (&'a Name, &'a Edit)>,
    ) -> Result<Self, LimitError> {
        let mut warnings = Warnings::default();
        let sourced = merge::layers(&rules, &layers, &mut warnings)?;
        let mut inventory = Self {
            references: Arc::new(derive::References::new(&layers)),
            rules: Arc::new(rules),
            layers: layers.into(),
            served: sourced.clone(),
            sourced,
            edits: NameMap::default(),
            next_sequence: 0,
            server_addresses: Arc::new([]),
            merge_warnings: Arc::new(warnings),
            flagged: NameMap::default(),
        };
        let edits = edits.into_iter().map(|(name, edit)| (name, Some(edit)));
        inventory.lay_edits(edits)?;
        inventory.derive_all();
        inventory.check_size()?;
        Ok(inventory)
    }

    /// All that is amiss now. It costs as much as there are edits, references and warnings.
    pub fn warnings(&self) -> Warnings {
        let mut warnings = Warnings::default();
        for layer in self.layers.iter() {
            warnings.append(&layer.reading.warnings);
        }
        warnings.append(&self.merge_warnings);
        for (name, edit) in self.edits.iter() {
            self.warn_of_override(name, edit, &mut warnings);
        }
        self.warn_of_derived(&mut warnings);
        warnings
    }

    /// The inventory after `changes`, and what the administrator should know about them.
    pub fn with_changes(&self, changes: &Changes) -> Result<(Self, Warnings), LimitError> {
        let mut next = self.clone();
        let edits = changes.iter().map(|(name, edit)| (name, edit.as_ref()));
        next.lay_edits(edits)?;
        let mut warnings = Warnings::default();
        next.derive_after(self, changes.iter().map(|(name, _)| name), &mut warnings);
        next.check_size()?;
        Ok((next, warnings))
    }

    /// The inventory in which `ns1` has these addresses, unless a source or an edit gives it some.
    pub fn with_server_addresses(&self, addresses: &[IpAddr]) -> Self {
        let mut next = self.clone();
        next.server_addresses = addresses.into();
        next.refresh(&self.rules.name_server(), &mut Warnings::default());
        next
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn served(&self) -> &Table {
        &self.served
    }

    /// What would be served without edits and derived names.
    pub fn sourced(&self) -> &Table {
        &self.sourced
    }

    pub fn edits(&self) -> &NameMap<Edit> {
        &self.edits
    }

    /// Higher than the sequence of every edit in force.
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Where a record comes from, such as `nodes.csv:14`.
    pub fn describe(&self, origin: Origin) -> String {
        merge::describe(&self.layers, origin)
    }

    /// The name of the source of a record: a layer's name, `edit`, `fabric` or `server`.
    pub(crate) fn source_name(&self, origin: Origin) -> &str {
        match origin {
            Origin::Statement { layer, .. } | Origin::Reference { layer, .. } => {
                self.layers.get(layer as usize).map_or("", |l| &l.name)
            }
            Origin::Edit { .. } => "edit",
            Origin::Fabric => "fabric",
            Origin::Server => "server",
        }
    }

    fn check_size(&self) -> Result<(), LimitError> {
        if self.served.names() > limits::NAMES {
            return Err(LimitError::Names);
        }
        Ok(())
    }

    fn lay_edits<'a>(
        &mut self,
        edits: impl Iterator<Item = (&'a Name, Option<&'a Edit>)>,
    ) -> Result<(), LimitError> {
        for (name, edit) in edits {
            match edit {
                Some(edit) => {
                    if edit.records().count() > limits::RECORDS_PER_NAME {
                        return Err(LimitError::Records(name.clone()));
                    }
                    let after = edit.sequence.saturating_add(1);
                    self.next_sequence = self.next_sequence.max(after);
                    self.edits.insert(name, edit.clone());
                }
                None => self.edits.remove(name.wire()),
            }
            self.served.set(name, self.stated(name));
            let masks_pointer = edit.is_some_and(|edit| edit.covers(RecordType::PTR));
            self.served.mask_pointer(name, masks_pointer);
            self.check_size()?;
        }
        Ok(())
    }

    fn warn_of_override(&self, name: &Name, edit: &Edit, warnings: &mut Warnings) {
        let gives_address = edit.records().any(|record| record.data.address().is_some());
        let lost = self.sourced.addresses(name.wire()).find(|(_, record)| {
            edit.covers(record.data.record_type()) && edit.records().all(|e| e.data != record.data)
        });
        if let Some((address, record)) = lost.filter(|_| gives_address) {
            let place = self.describe(record.origin);
            warnings.push(format_args!(
                "{place}: {name} is {address} here, but an edit gives other addresses and wins"
            ));
        }
    }

    /// The records that the sources and the edit give `name`.
    fn stated(&self, name: &Name) -> SmallVec<[Record; 1]> {
        let sourced = self.sourced.stated(name.wire()).iter();
        let Some(edit) = self.edits.get(name.wire()) else {
            return sourced.cloned().collect();
        };
        let kept = sourced.filter(|record| {
            !edit.covers(record.data.record_type())
                && edit.records().all(|e| e.data.can_join(&record.data))
        });
        let edited = edit.records().map(|record| Record {
            data: record.data.clone(),
            ttl: record.ttl.unwrap_or(self.rules.ttl),
            role: record.role.for_data(&record.data),
            origin: Origin::Edit {
                sequence: edit.sequence,
            },
        });
        kept.cloned().chain(edited).collect()
    }
}
