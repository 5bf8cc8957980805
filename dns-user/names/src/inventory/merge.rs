//! Lays the sources' readings over one another.

use dns_wire::{Data, Name};

use super::{
    Layer, LayerKind, LimitError, Origin, Record, Role, Rules, Table, Warnings, zones::Zones,
};
use crate::limits;

pub(super) fn layers(
    rules: &Rules,
    layers: &[Layer],
    warnings: &mut Warnings,
) -> Result<Table, LimitError> {
    let statements: usize = layers.iter().map(|l| l.reading.statements.len()).sum();
    let replicas = layers.iter().map(|l| l.kind != LayerKind::Local).collect();
    // Most statements are addresses, which bring a reverse name with them.
    let size = 2 * statements.min(limits::NAMES);
    let mut table = Table::new(rules, Zones::new(rules, layers), replicas, size);
    for (layer, source) in (0..).zip(layers) {
        for (index, statement) in (0..).zip(&source.reading.statements) {
            if matches!(statement.data, Data::Soa(_)) {
                continue;
            }
            let record = Record {
                data: statement.data.clone(),
                ttl: statement.ttl.unwrap_or(rules.ttl),
                role: statement.role.for_data(&statement.data),
                origin: Origin::Statement { layer, index },
            };
            let mut warn = |message: String| {
                warnings.push(format_args!(
                    "{}: {message}",
                    describe(layers, record.origin)
                ));
            };
            let known = table.stated(statement.name.wire());
            match admit(&table, layers, &statement.name, known, &record) {
                Admission::Repeated => {}
                Admission::Refused(reason) => warn(reason),
                Admission::Accepted => {
                    if source.kind == LayerKind::Local {
                        remarks(&table, layers, &statement.name, known, &record, warn);
                    }
                    table.push(&statement.name, record);
                }
            }
            if table.names() > limits::NAMES {
                return Err(LimitError::Names);
            }
        }
    }
    Ok(table)
}

enum Admission {
    Accepted,
    Repeated,
    Refused(String),
}

/// A name takes its addresses from one source, and each other type of record from one source.
fn admit(
    table: &Table,
    layers: &[Layer],
    name: &Name,
    known: &[Record],
    new: &Record,
) -> Admission {
    if known.iter().any(|record| record.data == new.data) {
        return Admission::Repeated;
    }
    let kind = new.data.record_type();
    let is_rival = |record: &&Record| {
        let are_addresses = record.data.address().and(new.data.address()).is_some();
        (are_addresses || record.data.record_type() == kind) && layer(record) != layer(new)
    };
    let refusal = if let Some(winner) = known.iter().find(is_rival) {
        let place = describe(layers, winner.origin);
        match (new.data.address(), winner.data.address()) {
            (Some(ours), Some(theirs)) => {
                format!("{name} is {ours} here but {theirs} in {place}, which wins")
            }
            _ => format!("{name} has other {kind} records in {place}, which wins"),
        }
    } else if let Some(other) = known.iter().find(|r| !r.data.can_join(&new.data)) {
        let (place, other) = (describe(layers, other.origin), other.data.record_type());
        format!("{name} has a {other} record in {place}, and a CNAME stands alone; {kind} skipped")
    } else if matches!(new.data, Data::Cname(_)) && table.zone_at(name.wire()).is_some() {
        format!("{name} is the apex of a zone, which cannot be a CNAME; record skipped")
    } else if known.len() >= limits::RECORDS_PER_NAME {
        format!("{}; record skipped", LimitError::Records(name.clone()))
    } else {
        return Admission::Accepted;
    };
    Admission::Refused(refusal)
}

/// Warns of what is served but may not be meant.
fn remarks(
    table: &Table,
    layers: &[Layer],
    name: &Name,
    known: &[Record],
    new: &Record,
    mut warn: impl FnMut(String),
) {
    let Some(address) = new.data.address().filter(|_| new.role != Role::Plain) else {
        return;
    };
    if name.first_label().contains(&b'_') && known.is_empty() {
        warn(format!(
            "{name} has an underscore, which some MPI launchers refuse; served anyway"
        ));
    }
    let has_other_role = |record: &&Record| {
        ![new.role, Role::Plain].contains(&record.role)
            && record.data.record_type() == new.data.record_type()
    };
    if let Some(other) = known.iter().find(has_other_role)
        && let Some(theirs) = other.data.address()
        && is_on_a_line(layers, new)
    {
        let (here, there) = match new.role {
            Role::Host => ("the host", "an alias of"),
            _ => ("an alias of", "the host"),
        };
        let place = describe(layers, other.origin);
        warn(format!(
            "{name} is {here} {address} here but {there} {theirs} in {place}; both are served"
        ));
    }
    if new.role == Role::Host
        && let Some((other, claim)) = table.holders(address).next()
        && claim.role == Role::Host
    {
        let place = describe(layers, claim.origin);
        warn(format!(
            "{name} has the address {address} of {other} ({place}), which keeps the PTR"
        ));
    }
}

/// True of files. Services have no lines, and give one name both roles by design.
fn is_on_a_line(layers: &[Layer], record: &Record) -> bool {
    let Origin::Statement { layer, index } = record.origin else {
        return false;
    };
    let source = layers.get(layer as usize);
    let statement = source.and_then(|source| source.reading.statements.get(index as usize));
    statement.is_some_and(|statement| statement.place.line > 0)
}

fn layer(record: &Record) -> Option<u32> {
    match record.origin {
        Origin::Statement { layer, .. } => Some(layer),
        _ => None,
    }
}

pub(super) fn describe(layers: &[Layer], origin: Origin) -> String {
    let reading = |layer: u32| layers.get(layer as usize).map(|layer| &layer.reading);
    let described =
        match origin {
            Origin::Statement { layer, index } => reading(layer)
                .and_then(|r| Some(r.describe(r.statements.get(index as usize)?.place))),
            Origin::Reference { layer, index } => reading(layer)
                .and_then(|r| Some(r.describe(r.references.get(index as usize)?.place))),
            Origin::Edit { .. } => Some("an edit".into()),
            Origin::Fabric => Some("a [[fabric]] rule".into()),
            Origin::Server => Some("the served addresses".into()),
        };
    described.unwrap_or_default()
}
