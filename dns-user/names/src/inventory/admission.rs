//! Whether one statement is served, given the earlier ones of its name.

use std::fmt::Arguments;

use dns_wire::{Data, Name};

use super::{LayerKind, LimitError, Record, Role, Table, layers::Layers};
use crate::limits;

/// The verdict is the same whether or not `table` holds the later statements yet.
pub(super) struct Candidate<'a> {
    pub table: &'a Table,
    pub layers: &'a Layers,
    pub name: &'a Name,
    /// The name's records that were admitted before.
    pub known: &'a [Record],
    pub record: &'a Record,
}

impl Candidate<'_> {
    /// A name takes its addresses from one source, and each other type of record from one source.
    pub(super) fn is_admitted(&self, mut warn: impl FnMut(Arguments<'_>)) -> bool {
        let (name, known, new) = (self.name, self.known, self.record);
        if known.iter().any(|record| record.data == new.data) {
            return false;
        }
        let kind = new.data.record_type();
        let is_rival = |record: &&Record| {
            let are_addresses = record.data.address().and(new.data.address()).is_some();
            (are_addresses || record.data.record_type() == kind)
                && record.origin.layer() != new.origin.layer()
        };
        if let Some(winner) = known.iter().find(is_rival) {
            let place = self.layers.describe(winner.origin);
            match (new.data.address(), winner.data.address()) {
                (Some(ours), Some(theirs)) => warn(format_args!(
                    "{name} is {ours} here but {theirs} in {place}, which wins"
                )),
                _ => warn(format_args!(
                    "{name} has other {kind} records in {place}, which wins"
                )),
            }
        } else if let Some(other) = known.iter().find(|r| !r.data.can_join(&new.data)) {
            let (place, other) = (self.layers.describe(other.origin), other.data.record_type());
            warn(format_args!(
                "{name} has a {other} record in {place}, and a CNAME stands alone; {kind} skipped"
            ));
        } else if matches!(new.data, Data::Cname(_)) && self.table.zones.may_start_at(name) {
            warn(format_args!(
                "{name} is the apex of a zone, which cannot be a CNAME; record skipped"
            ));
        } else if known.len() >= limits::RECORDS_PER_NAME {
            let limit = LimitError::Records(name.clone());
            warn(format_args!("{limit}; record skipped"));
        } else {
            if (self.layers.layer(new.origin)).is_some_and(|l| l.kind == LayerKind::Local) {
                self.remark(warn);
            }
            return true;
        }
        false
    }

    /// Warns of what is served but may not be meant.
    fn remark(&self, mut warn: impl FnMut(Arguments<'_>)) {
        let (name, known, new) = (self.name, self.known, self.record);
        let Some(address) = new.data.address().filter(|_| new.role != Role::Plain) else {
            return;
        };
        if name.first_label().contains(&b'_') && known.is_empty() {
            warn(format_args!(
                "{name} has an underscore, which some MPI launchers refuse; served anyway"
            ));
        }
        let has_other_role = |record: &&Record| {
            ![new.role, Role::Plain].contains(&record.role)
                && record.data.record_type() == new.data.record_type()
        };
        if let Some(other) = known.iter().find(has_other_role)
            && let Some(theirs) = other.data.address()
            // Services have no lines, and give one name both roles by design.
            && (self.layers.statement(new.origin)).is_some_and(|s| s.place.line > 0)
        {
            let (here, there) = match new.role {
                Role::Host => ("the host", "an alias of"),
                _ => ("an alias of", "the host"),
            };
            let place = self.layers.describe(other.origin);
            warn(format_args!(
                "{name} is {here} {address} here but {there} {theirs} in {place}; both are served"
            ));
        }
        // A wildcard has no PTR to lose.
        if new.role == Role::Host
            && !name.is_wildcard()
            && let Some((other, claim)) = self.table.holders(address).next()
            && claim.role == Role::Host
            && claim.origin < new.origin
        {
            let place = self.layers.describe(claim.origin);
            warn(format_args!(
                "{name} has the address {address} of {other} ({place}), which keeps the PTR"
            ));
        }
    }
}
