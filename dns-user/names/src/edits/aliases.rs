//! Which host an alias belongs to, and how it follows that host through an edit.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use dns_wire::Name;

use super::{
    draft::{ADDRESS_TYPES, Draft},
    hosts::{Host, addresses, set_addresses},
};
use crate::inventory::{EditedRecord, Inventory, Origin, Record, Role, Table};

/// The aliases of `host` in `table`, which is the inventory's served or sourced one.
pub fn aliases_of<'a>(inventory: &Inventory, table: &'a Table, host: &Name) -> Vec<&'a Name> {
    let (mut aliases, mut seen) = (Vec::new(), HashSet::new());
    for (address, _) in table.addresses(host.wire()) {
        let claims = table.claims(address);
        let tables = [table, inventory.sourced()].into_iter();
        let given = tables.flat_map(|table| given_after(table, host, address));
        let mut ranks: Vec<_> = (given.filter_map(Record::target))
            .filter_map(|alias| table.rank(alias, address))
            .filter(|&rank| claims[rank].role == Role::Alias)
            .collect();
        ranks.sort_unstable();
        ranks.dedup();
        let candidates = ranks.into_iter().filter_map(|rank| claims[rank].target());
        aliases.extend(candidates.filter(|&alias| {
            owner(inventory, table, alias, address) == Some(host) && seen.insert(alias)
        }));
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
    let (hosts, _) = hosts_and_aliases(table, address);
    let before = hosts.partition_point(|claim| claim.origin <= given);
    hosts.get(before.saturating_sub(1))?.target()
}

/// The claims of the aliases for which [`host_before`] is `host`.
fn given_after<'a>(table: &'a Table, host: &Name, address: IpAddr) -> &'a [Record] {
    let (hosts, aliases) = hosts_and_aliases(table, address);
    let start_of = |rank: usize| match hosts.get(rank) {
        Some(_) if rank == 0 => 0,
        Some(host) => aliases.partition_point(|alias| alias.origin < host.origin),
        None => aliases.len(),
    };
    let rank = table.rank(host, address);
    rank.map_or(&[], |rank| &aliases[start_of(rank)..start_of(rank + 1)])
}

fn hosts_and_aliases(table: &Table, address: IpAddr) -> (&[Record], &[Record]) {
    let claims = table.claims(address);
    claims.split_at(claims.partition_point(|claim| claim.role == Role::Host))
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
    /// Each host of a shared alias asks, and the answer depends on all of them.
    released: HashMap<&'a Name, bool>,
}

impl<'a> MovingAliases<'a> {
    pub(super) fn new(inventory: &'a Inventory, named: &'a HashSet<&'a Name>) -> Self {
        Self {
            inventory,
            named,
            moved: Vec::new(),
            released: HashMap::new(),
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
            let known = self.released.get(alias).copied();
            let is_released = known.unwrap_or_else(|| self.is_released(alias));
            self.released.insert(alias, is_released);
            if is_released {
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
        let mut lost: HashSet<_> = served.addresses(host.wire()).map(|(old, _)| old).collect();
        new.iter().for_each(|address| _ = lost.remove(address));
        let stays = |address| !lost.contains(&address);
        let as_alias = |address: IpAddr| EditedRecord {
            data: address.into(),
            ttl: None,
            role: Role::Alias,
        };
        let before = draft.records(alias);
        let kept = (before.iter()).filter(|record| record.data.address().is_some_and(stays));
        let mut moved = Host::new(alias.clone());
        moved.records.extend(kept.cloned());
        for record in gained.into_iter().map(as_alias) {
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
