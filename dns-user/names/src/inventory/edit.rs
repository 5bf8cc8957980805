//! What administrators and controllers lay over the sources.

use std::collections::{BTreeMap, HashMap};

use dns_wire::{Data, Name, RecordType};

use super::Role;

/// Every edit in force.
pub type Edits = HashMap<Name, Edit>;

/// One atomic step: the new edit of each name, or `None` to drop the name's edit.
pub type Changes = Vec<(Name, Option<Edit>)>;

/// The edit of one name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Edit {
    /// By type code, the records that replace all that the sources give of that type. An empty
    /// list masks the type; for PTR that includes the pointer derived from a host.
    pub sets: BTreeMap<u16, Vec<EditedRecord>>,
    /// Of the edits that give one address, the one with the lowest sequence gets its PTR.
    pub sequence: u64,
}

impl Edit {
    /// Whether the edit decides this type, by giving records or by masking it.
    pub fn covers(&self, record_type: RecordType) -> bool {
        self.sets.contains_key(&record_type.into())
    }

    pub fn records(&self) -> impl Iterator<Item = &EditedRecord> {
        self.sets.values().flatten()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EditedRecord {
    pub data: Data,
    /// `None` takes the configured `ttl`.
    pub ttl: Option<u32>,
    pub role: Role,
}

impl EditedRecord {
    pub(crate) fn plain(data: Data, ttl: Option<u32>) -> Self {
        let role = Role::Plain;
        Self { data, ttl, role }
    }

    pub(crate) fn is(&self, record_type: RecordType) -> bool {
        self.data.record_type() == record_type
    }
}
