//! Which host an alias belongs to, and how it follows that host through an edit.

use std::{collections::HashSet, net::IpAddr};

use dns_wire::Name;

use super::{
    draft::{ADDRESS_TYPES, Draft},
    hosts::{Host, addresses, set_addresses},
};
use crate::inventory::{EditedRecord, Inventory, Origin, Record, Role, Table};

/// The aliases of `host` in `table`, which is the inventory's served or sourced one.
pub fn aliases_of<'a>(inventory: &Inventory, table: &'a Table, host: &Name) -> Vec<&'a Name> {
    let mut aliases = Vec::new();
    for (address, _) in table.addresses(host.wire()) {
        for (alias, claim) in table.holders(address) {
            if claim.role == Role::Alias
                && !aliases.contains(&alias)
                && owner(inventory, table, alias, address) == Some(host)
            {
                aliases.push(alias);
            }
        }
    }
    aliases
}

/// An edit ranks after every source, so the sources' owner counts while it has the address.
fn owner<'a>(
    inventory: &'a Inventory,
    table: &'a Table,
    alias: &Name,
    address: IpAddr,
) -> Option<&'a Name> {
    let is_host = |name: &&Name| record(table, name, address).is_some_and(|r| r.role == Role::Host);
    let sourced = host_before(inventory.sourced(), alias, address).filter(is_host);
    sourced.or_else(|| host_before(table, alias, address))
}

/// Where hosts share an address, an alias goes with the last host that was given before it.
fn host_before<'a>(table: &'a Table, alias: &Name, address: IpAddr) -> Option<&'a Name> {
    let given = record(table, alias, address)?.origin;
    let mut hosts = (table.holders(address)).take_while(|(_, claim)| claim.role == Role::Host);
    let first = hosts.next()?;
    let last = hosts.take_while(|(_, claim)| claim.origin <= given).last();
    Some(last.unwrap_or(first).0)
}

fn record<'a>(table: &'a Table, name: &Name, address: IpAddr) -> Option<&'a Record> {
    let mut records = table.addresses(name.wire());
    records.find_map(|(other, record)| (other == address).then_some(record))
}

/// The aliases that one command takes along.
pub(super) struct MovingAliases<'a> {
    inventory: &'a Inventory,
    /// The names that the command gives itself, which are left to it.
    named: &'a HashSet<&'a Name>,
    moved: Vec<&'a Name>,
}

impl<'a> MovingAliases<'a> {
    pub(super) fn new(inventory: &'a Inventory, named: &'a HashSet<&'a Name>) -> Self {
        Self {
            inventory,
            named,
            moved: Vec::new(),
        }
    }

    /// Swaps the addresses that `host` loses for those that it gains.
    pub(super) fn follow(&mut self, draft: &mut Draft, host: &Name, new: &[EditedRecord]) {
        let new: Vec<_> = addresses(new).collect();
        for alias in self.of(self.inventory.served(), host) {
            let gained = self.gained(alias, host, &new);
            self.swap(draft, alias, host, &new, gained);
        }
    }

    /// Gives the aliases of a host that has been reset what the sources give them.
    pub(super) fn restore(&mut self, draft: &mut Draft, host: &Name) {
        let (served, sourced) = (self.inventory.served(), self.inventory.sourced());
        let restored: Vec<_> = addresses(&draft.records(host)).collect();
        for alias in [served, sourced].map(|table| self.of(table, host)).concat() {
            // One that was made a host of its own no longer follows.
            if draft.records(alias).iter().any(|r| r.role == Role::Host) {
                continue;
            }
            if self.is_released(alias) {
                draft.release(alias, &ADDRESS_TYPES);
                self.moved.push(alias);
                continue;
            }
            let mut own = restored.clone();
            own.retain(|&address| record(sourced, alias, address).is_some());
            if own.is_empty() {
                let gained = self.gained(alias, host, &restored);
                self.swap(draft, alias, host, &restored, gained);
            } else {
                self.swap(draft, alias, host, &own, own.clone());
            }
        }
    }

    /// Says what has become of each alias in the end.
    pub(super) fn report(self, draft: &mut Draft) {
        let mut seen = HashSet::new();
        for alias in self.moved.into_iter().filter(|&alias| seen.insert(alias)) {
            let before = self.inventory.served().addresses(alias.wire());
            let after: Vec<_> = addresses(&draft.records(alias)).collect();
            if before.map(|(address, _)| address).ne(after.iter().copied()) {
                let remark = match after.is_empty() {
                    true => "removed too, as an alias",
                    false => "changed too, as an alias",
                };
                draft.note(alias, remark);
            }
        }
    }

    /// Derived aliases follow by themselves.
    fn of(&self, table: &'a Table, host: &Name) -> Vec<&'a Name> {
        let mut aliases = aliases_of(self.inventory, table, host);
        aliases.retain(|alias| {
            let mut records = table.addresses(alias.wire());
            !self.named.contains(alias)
                && records.all(|(_, record)| !matches!(record.origin, Origin::Reference { .. }))
        });
        aliases
    }

    /// Whether this reset leaves no edited host, nor an added record, to keep the alias an edit.
    fn is_released(&self, alias: &Name) -> bool {
        let stays_edited = |host: &Name| {
            let edit = self.inventory.edits().get(host.wire());
            !self.named.contains(host)
                && edit.is_some_and(|edit| ADDRESS_TYPES.iter().any(|&family| edit.covers(family)))
        };
        let tables = [self.inventory.served(), self.inventory.sourced()];
        tables.into_iter().all(|table| {
            table.addresses(alias.wire()).all(|(address, record)| {
                record.role != Role::Plain
                    && !owner(self.inventory, table, alias, address).is_some_and(stays_edited)
            })
        })
    }

    /// What `host` gains, but for a family that the host had and the alias did not.
    fn gained(&self, alias: &Name, host: &Name, new: &[IpAddr]) -> Vec<IpAddr> {
        let served = self.inventory.served();
        let had_family = |name: &Name, address: IpAddr| {
            (served.addresses(name.wire())).any(|(old, _)| old.is_ipv4() == address.is_ipv4())
        };
        let is_gained = |&address: &IpAddr| {
            record(served, host, address).is_none()
                && (had_family(alias, address) || !had_family(host, address))
        };
        new.iter().copied().filter(is_gained).collect()
    }

    /// An alias of several hosts keeps the addresses of the others. One that would be left with
    /// none takes all that are `new`.
    fn swap(
        &mut self,
        draft: &mut Draft,
        alias: &'a Name,
        host: &Name,
        new: &[IpAddr],
        gained: Vec<IpAddr>,
    ) {
        let served = self.inventory.served();
        let stays = |address| new.contains(&address) || record(served, host, address).is_none();
        let as_alias = |address: IpAddr| EditedRecord {
            data: address.into(),
            ttl: None,
            role: Role::Alias,
        };
        let before = draft.records(alias);
        let kept = (before.iter()).filter(|record| record.data.address().is_some_and(stays));
        let mut moved = Host::new(alias.clone());
        for record in kept.cloned().chain(gained.into_iter().map(as_alias)) {
            moved.push(record);
        }
        if moved.records.is_empty() {
            moved.records.extend(new.iter().copied().map(as_alias));
        }
        if addresses(&moved.records).eq(addresses(&before)) {
            return;
        }
        if moved.records.is_empty() {
            draft.remove(alias, &ADDRESS_TYPES);
        } else {
            set_addresses(draft, alias, &moved.records);
        }
        self.moved.push(alias);
    }
}
