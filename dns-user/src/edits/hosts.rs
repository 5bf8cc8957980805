//! `host add`, `host remove` and `host reset`, with the aliases that follow their host.

use std::{collections::HashSet, net::IpAddr};

use anyhow::{Result, bail};

use super::draft::{ADDRESS_TYPES, Draft};
use crate::{
    dns::{Data, Name, RecordType},
    inventory::{EditedRecord, Origin, Role, Table, unusable_kind},
};

/// A name with all the addresses that it is to have.
pub(super) struct Host {
    pub name: Name,
    pub records: Vec<EditedRecord>,
}

impl Host {
    pub(super) fn new(name: Name) -> Self {
        let records = Vec::with_capacity(1);
        Self { name, records }
    }

    pub(super) fn push(&mut self, record: EditedRecord) {
        if self.records.iter().all(|known| known.data != record.data) {
            self.records.push(record);
        }
    }
}

pub(super) fn add(draft: &mut Draft, hosts: &[Host], replace: bool) -> Result<()> {
    let named: HashSet<_> = hosts.iter().map(|host| &host.name).collect();
    for host in hosts {
        let name = &host.name;
        for address in addresses(&host.records) {
            if let Some(kind) = unusable_kind(address) {
                bail!(
                    "{name} cannot have the {kind} address {address}: no other machine can use it"
                );
            }
        }
        let (old, others): (Vec<_>, Vec<_>) =
            (draft.records(name).into_iter()).partition(|r| r.data.address().is_some());
        if others.iter().any(|r| matches!(r.data, Data::Cname(_))) {
            if !replace {
                bail!("{name} is a CNAME; pass --replace to make it a host");
            }
            draft.remove(name, &[RecordType::CNAME]);
        }
        let is_same = old.len() == host.records.len()
            && addresses(&old).all(|address| has(&host.records, address));
        if !is_same && !old.is_empty() && !replace {
            bail!(conflict(draft, name));
        }
        // An alias that is added again stays an alias, and `--replace` can change the order.
        let keeps_order = !replace || addresses(&old).eq(addresses(&host.records));
        if is_same && keeps_order && old.iter().all(|record| record.role != Role::Plain) {
            // As an edit, the host outlasts its line in a source.
            set_addresses(draft, name, &old);
            continue;
        }
        move_aliases(draft, name, &host.records, &named);
        set_addresses(draft, name, &host.records);
        remark_on(draft, host, &named);
    }
    Ok(())
}

pub(super) fn remove(draft: &mut Draft, names: &[Name]) {
    let named: HashSet<_> = names.iter().collect();
    for name in names {
        let records = draft.records(name);
        if addresses(&records).next().is_none() {
            draft.note(name, "no such host, so nothing to remove");
            continue;
        }
        if records.iter().any(|record| record.data.address().is_none()) {
            draft.note(name, "other records remain; see `fabricdns record remove`");
        }
        move_aliases(draft, name, &[], &named);
        draft.remove(name, &ADDRESS_TYPES);
    }
}

pub(super) fn reset(draft: &mut Draft, names: &[Name]) {
    let inventory = draft.snapshot().inventory();
    let named: HashSet<_> = names.iter().collect();
    for name in names {
        if inventory.edits().get(name.wire()).is_none() {
            draft.note(name, "no edit, so nothing to reset");
            continue;
        }
        draft.reset(name);
        let restored = draft.records(name);
        let mut followers = aliases(inventory.served(), name);
        followers.extend(aliases(inventory.sourced(), name));
        for alias in followers {
            // One that was made a host of its own no longer follows.
            let is_own = draft.records(alias).iter().any(|r| r.role == Role::Host);
            if named.contains(alias) || is_own {
                continue;
            }
            move_alias(draft, alias, name, &restored);
            let sourced = inventory.sourced().addresses(alias.wire());
            let sourced: HashSet<_> = sourced.map(|(address, _)| address).collect();
            if sourced == addresses(&draft.records(alias)).collect() {
                draft.release(alias, &ADDRESS_TYPES);
            }
        }
    }
}

fn addresses(records: &[EditedRecord]) -> impl Iterator<Item = IpAddr> {
    records.iter().filter_map(|record| record.data.address())
}

fn has(records: &[EditedRecord], address: IpAddr) -> bool {
    addresses(records).any(|other| other == address)
}

/// Decides both families, so that no address of a source stays beside the new ones.
fn set_addresses(draft: &mut Draft, name: &Name, records: &[EditedRecord]) {
    for family in ADDRESS_TYPES {
        let set = records.iter().filter(|r| r.data.record_type() == family);
        draft.set(name, family, set.cloned().collect());
    }
}

fn conflict(draft: &Draft, name: &Name) -> String {
    let inventory = draft.snapshot().inventory();
    let known: Vec<_> = inventory.served().addresses(name.wire()).collect();
    let addresses: Vec<_> = known.iter().map(|(a, _)| a.to_string()).collect();
    let place = known.first().map(|(_, r)| inventory.describe(r.origin));
    format!(
        "{name} already has {} (from {}); pass --replace to change it",
        addresses.join(", "),
        place.unwrap_or_default()
    )
}

fn remark_on(draft: &mut Draft, host: &Host, named: &HashSet<&Name>) {
    let (name, table) = (&host.name, draft.snapshot().table());
    if name.first_label().contains(&b'_') {
        draft.note(name, "has an underscore, which some MPI launchers refuse");
    }
    draft.note_if_foreign(name);
    for address in addresses(&host.records) {
        if let Some((other, claim)) = table.holders(address).next()
            && claim.role == Role::Host
            && matches!(claim.origin, Origin::Statement { .. } | Origin::Edit { .. })
            && !named.contains(other)
            && host.records.iter().any(|record| record.role == Role::Host)
        {
            draft.note(
                format_args!("{address} of {other}"),
                "now has two hosts; the PTR stays with the first",
            );
        }
    }
}

/// The aliases at the addresses whose first host this is. Derived ones follow by themselves.
fn aliases<'a>(table: &'a Table, host: &Name) -> Vec<&'a Name> {
    let mut aliases = Vec::new();
    for (address, _) in table.addresses(host.wire()) {
        let mut holders = table.holders(address);
        let first = holders.next();
        if first.is_none_or(|(first, claim)| first != host || claim.role != Role::Host) {
            continue;
        }
        for (alias, claim) in holders {
            let is_derived = matches!(claim.origin, Origin::Reference { .. });
            if claim.role == Role::Alias && !is_derived && !aliases.contains(&alias) {
                aliases.push(alias);
            }
        }
    }
    aliases
}

/// Names that the command gives itself are left to it.
fn move_aliases(draft: &mut Draft, host: &Name, new: &[EditedRecord], named: &HashSet<&Name>) {
    for alias in aliases(draft.snapshot().table(), host) {
        if !named.contains(alias) {
            move_alias(draft, alias, host, new);
        }
    }
}

/// Swaps the addresses that `host` loses for those that it gains. An alias of several hosts keeps
/// those of the others.
fn move_alias(draft: &mut Draft, alias: &Name, host: &Name, new: &[EditedRecord]) {
    let table = draft.snapshot().table();
    let had = |address| table.addresses(host.wire()).any(|(old, _)| old == address);
    let mut moved = Host::new(alias.clone());
    let before = draft.records(alias);
    for record in &before {
        if (record.data.address()).is_some_and(|address| has(new, address) || !had(address)) {
            moved.push(record.clone());
        }
    }
    let is_orphan = moved.records.is_empty();
    for address in addresses(new).filter(|&address| is_orphan || !had(address)) {
        moved.push(EditedRecord {
            data: address.into(),
            ttl: None,
            role: Role::Alias,
        });
    }
    if addresses(&moved.records).eq(addresses(&before)) {
        return;
    }
    if moved.records.is_empty() {
        draft.remove(alias, &ADDRESS_TYPES);
        draft.note(alias, "removed too, as an alias");
    } else {
        set_addresses(draft, alias, &moved.records);
        draft.note(alias, "changed too, as an alias");
    }
}
