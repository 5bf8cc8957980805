//! Turns the additions and deletions of an update into edits (section 3.4).

use std::{collections::HashMap, net::IpAddr};

use dns_names::{
    edits::Draft,
    inventory::{Changes, unusable_kind},
    serial::is_newer,
    snapshot::Snapshot,
};
use dns_wire::{
    CLASS_ANY, CLASS_IN, CLASS_NONE, Data, DataError, Name, RecordType, ResponseCode, reverse,
};

use super::{
    Item,
    owner::{Operation, Owner},
};
use crate::serve::transfer::exchange::Refusal;

pub(super) fn plan(snapshot: &Snapshot, zone: &Name, items: &[Item]) -> Result<Changes, Refusal> {
    let mut owners = Vec::<Owner<'_>>::new();
    let mut positions = HashMap::new();
    for item in items {
        item.check_within(snapshot, zone)?;
        let position = *positions.entry(&item.name).or_insert(owners.len());
        if position == owners.len() {
            owners.push(Owner::new(snapshot, &item.name, item.name == *zone));
        }
        owners[position].apply(prescan(snapshot, zone, item)?);
    }
    let mut draft = Draft::new(snapshot);
    for owner in &owners {
        owner.store(&mut draft);
    }
    for address in owners.iter().flat_map(Owner::lost_addresses) {
        drop_idle_pointer_mask(&mut draft, address);
    }
    let plan = draft.finish().map_err(Refusal::forbidden)?;
    Ok(plan.changes)
}

/// Section 3.4.1, and what we cannot serve.
fn prescan<'a>(snapshot: &Snapshot, zone: &Name, item: &'a Item) -> Result<Operation<'a>, Refusal> {
    use DataError::{Dname, Signed, TooLong};
    let refused = |reason: String| Err(item.refusal(ResponseCode::Refused, reason));
    let is_bare = item.ttl == 0 && !item.has_data;
    Ok(match (item.class, &item.record) {
        (CLASS_IN, Ok(record)) => {
            if let Some(kind) = record.data.address().and_then(unusable_kind) {
                return refused(format!("a {kind} address is of no use to other machines"));
            }
            match (&record.data, snapshot.soa(zone).1.as_ref()) {
                (Data::Soa(new), Data::Soa(old))
                    if item.name == *zone && is_newer(new.serial, old.serial) =>
                {
                    return refused("the SOA record comes from the settings".into());
                }
                (Data::Soa(_), _) => Operation::Nothing,
                _ => Operation::Add(record),
            }
        }
        (CLASS_IN, Err(error @ (Dname | Signed(_) | TooLong(_)))) => {
            return refused(error.to_string());
        }
        (CLASS_ANY, _) if is_bare && item.record_type == RecordType::ANY => Operation::DeleteName,
        (_, Err(DataError::NotData(_))) => return Err(item.malformed()),
        (CLASS_ANY, _) if is_bare => Operation::DeleteSet(item.record_type),
        (CLASS_NONE, Ok(record)) if item.ttl == 0 => Operation::DeleteRecord(&record.data),
        (CLASS_NONE, Err(Dname | Signed(_))) if item.ttl == 0 => Operation::Nothing,
        _ => return Err(item.malformed()),
    })
}

/// A controller that deletes a PTR before its host leaves a mask, which would otherwise stay for
/// ever and hide the PTR of the address's next host.
fn drop_idle_pointer_mask(draft: &mut Draft<'_>, address: IpAddr) {
    let (inventory, name) = (draft.snapshot().inventory(), reverse::name(address));
    let edit = inventory.edits().get(name.wire());
    let pointers = edit.and_then(|edit| edit.sets.get(&RecordType::PTR.into()));
    let keeps_address = |host: &Name| {
        let records = draft.records(host);
        records.iter().any(|r| r.data.address() == Some(address))
    };
    if pointers.is_some_and(Vec::is_empty)
        && inventory.sourced().stated(name.wire()).is_empty()
        && !(inventory.served().holders(address)).any(|(host, _)| keeps_address(host))
    {
        draft.release(&name, &[RecordType::PTR]);
    }
}
