//! What must hold before an update is applied (section 3.2).

use std::collections::{HashMap, HashSet};

use dns_wire::{
    Data, Name, RecordType,
    ResponseCode::{self, NXDomain, NXRRSet, YXDomain, YXRRSet},
};

use crate::snapshot::Snapshot;

/// About one type of a name, or with the type ANY about the whole name.
pub enum Prerequisite<'a> {
    Present,
    Absent,
    /// The set consists of exactly the records that are listed in this way.
    Member(&'a Data),
}

/// Its errors are the reply codes that the section prescribes.
pub struct Prerequisites<'a> {
    snapshot: &'a Snapshot,
    sets: HashMap<(&'a Name, RecordType), HashSet<Data>>,
}

impl<'a> Prerequisites<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let sets = HashMap::new();
        Self { snapshot, sets }
    }

    pub fn require(
        &mut self,
        name: &'a Name,
        kind: RecordType,
        prerequisite: Prerequisite<'_>,
    ) -> Result<(), ResponseCode> {
        let is_absent = || served(self.snapshot, name, kind).is_empty();
        match (prerequisite, kind) {
            (Prerequisite::Present, RecordType::ANY) if is_absent() => Err(NXDomain),
            (Prerequisite::Present, _) if is_absent() => Err(NXRRSet),
            (Prerequisite::Absent, RecordType::ANY) if !is_absent() => Err(YXDomain),
            (Prerequisite::Absent, _) if !is_absent() => Err(YXRRSet),
            (Prerequisite::Present | Prerequisite::Absent, _) => Ok(()),
            (Prerequisite::Member(data), _) => {
                let set = self.sets.entry((name, kind)).or_default();
                set.insert(data.clone());
                Ok(())
            }
        }
    }

    /// Compares the sets, now that all their members are known.
    pub fn finish(self) -> Result<(), ResponseCode> {
        let mut sets = self.sets.into_iter();
        let is_met = sets.all(|((name, kind), set)| set == served(self.snapshot, name, kind));
        is_met.then_some(()).ok_or(NXRRSet)
    }
}

/// Wildcards and CNAMEs are not followed (section 1.1).
fn served(snapshot: &Snapshot, name: &Name, kind: RecordType) -> HashSet<Data> {
    (snapshot.records(name).into_iter())
        .map(|(_, data)| data.into_owned())
        .filter(|data| [data.record_type(), RecordType::ANY].contains(&kind))
        .collect()
}
