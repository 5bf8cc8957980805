//! What must hold before an update is applied (section 3.2).

use std::collections::{HashMap, HashSet};

use dns_names::snapshot::Snapshot;
use dns_wire::{
    CLASS_ANY, CLASS_IN, CLASS_NONE, Data, DataError, Name, RecordType,
    ResponseCode::{self, NXDomain, NXRRSet, YXDomain, YXRRSet},
};

use super::Item;
use crate::serve::transfer::exchange::Refusal;

pub fn is_unmet(code: ResponseCode) -> bool {
    matches!(code, NXDomain | NXRRSet | YXDomain | YXRRSet)
}

pub(super) fn check(snapshot: &Snapshot, zone: &Name, items: &[Item]) -> Result<(), Refusal> {
    let unmet = |item: &Item, code| Err(item.refusal(code, "the prerequisite is not met"));
    let mut exact_sets = HashMap::new();
    for item in items {
        if item.ttl != 0 {
            return Err(item.malformed());
        }
        item.check_within(snapshot, zone)?;
        let exists = || !served(snapshot, item).is_empty();
        let is_any_type = item.record_type == RecordType::ANY;
        match (item.class, item.has_data, &item.record) {
            (CLASS_ANY, false, _) if !exists() => {
                return unmet(item, if is_any_type { NXDomain } else { NXRRSet });
            }
            (CLASS_NONE, false, _) if exists() => {
                return unmet(item, if is_any_type { YXDomain } else { YXRRSet });
            }
            (CLASS_ANY | CLASS_NONE, false, _) => {}
            (CLASS_IN, _, Ok(record)) => {
                let set = exact_sets.entry((&item.name, item.record_type));
                let (_, set) = set.or_insert_with(|| (item, HashSet::new()));
                set.insert(record.data.clone());
            }
            // No zone of ours has such a record.
            (CLASS_IN, _, Err(DataError::Dname | DataError::Signed(_))) => {
                return unmet(item, NXRRSet);
            }
            _ => return Err(item.malformed()),
        }
    }
    let mut sets = exact_sets.into_values();
    let differing = sets.find(|(item, set)| *set != served(snapshot, item));
    differing.map_or(Ok(()), |(item, _)| unmet(item, NXRRSet))
}

/// What the item's name has of its type. Wildcards and CNAMEs are not followed (section 1.1).
fn served(snapshot: &Snapshot, item: &Item) -> HashSet<Data> {
    let records = snapshot.records(&item.name).into_iter();
    records
        .map(|(_, data)| data.into_owned())
        .filter(|data| [data.record_type(), RecordType::ANY].contains(&item.record_type))
        .collect()
}
