//! The catalog zone (RFC 9432, version 2), which tells a replica what there is to follow.
//!
//! Each member carries its serial as a custom property. A replica thus learns from one small IXFR
//! which zones have changed, and which versions of them belong together.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, Result, bail, ensure};
use dns_wire::{Data, Name, Record, RecordType, Soa};
use ring::digest;

use crate::{inventory::Zone, snapshot::Snapshot};

/// The same for every domain, so that a replica needs nothing but an address to find it.
pub static APEX: LazyLock<Name> =
    LazyLock::new(|| Name::from_valid_wire(b"\x07catalog\x09fabricdns\x07invalid\0"));
const VERSION: &str = "2";
const SERIAL_PROPERTY: [&str; 3] = ["serial", "fabricdns", "ext"];

/// The member zones, each with its serial where that is known.
pub type Members = HashMap<Name, Option<u32>>;

pub fn members(snapshot: &Snapshot) -> Members {
    // A replica would give NXDOMAIN for the addresses of a partial zone that are not ours.
    let zones = snapshot.table().zones();
    let whole = zones.filter(|(apex, zone)| !matches!(zone, Zone::Partial(_)) && **apex != *APEX);
    let member = |(apex, zone): (&Name, &Zone)| match (zone, snapshot.soa(apex).1.as_ref()) {
        (Zone::Expired, _) => (apex.clone(), None),
        (_, Data::Soa(soa)) => (apex.clone(), Some(soa.serial)),
        _ => (apex.clone(), None),
    };
    whole.map(member).collect()
}

pub fn soa(snapshot: &Snapshot) -> Record {
    let timers = snapshot.inventory().rules().soa;
    let soa = Soa {
        primary: invalid(),
        contact: invalid(),
        serial: snapshot.serial(),
        refresh: timers.refresh,
        retry: timers.retry,
        expire: timers.expire,
        minimum: 0,
    };
    at(APEX.clone(), Data::Soa(Arc::new(soa)))
}

/// Every record but the SOA.
pub fn records(members: &Members) -> impl Iterator<Item = Record> {
    let fixed = [
        at(APEX.clone(), Data::Ns(invalid())),
        at(below_apex(&["version"]), text(VERSION)),
    ];
    let listed = members.iter();
    (fixed.into_iter()).chain(listed.flat_map(|(zone, serial)| member_records(zone, *serial)))
}

pub fn member_records(zone: &Name, serial: Option<u32>) -> Vec<Record> {
    // A consumer drops its copy when a member's label changes, so it depends on the name alone.
    let hash = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, zone.wire());
    let label = data_encoding::HEXLOWER.encode(hash.as_ref());
    let node = [label.as_str(), "zones"];
    let property = below_apex(&[&SERIAL_PROPERTY[..], &node].concat());
    let serial = serial.map(|serial| at(property, text(&serial.to_string())));
    let pointer = at(below_apex(&node), Data::Ptr(zone.clone()));
    [pointer].into_iter().chain(serial).collect()
}

/// Reads any producer's catalog.
pub fn read(records: impl Iterator<Item = Record>) -> Result<Members> {
    let (mut pointers, mut texts) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    let zones = Some(below_apex(&["zones"]));
    for Record { name, data, .. } in records {
        match data {
            Data::Ptr(zone) if name.parent() == zones => {
                let is_first = pointers.insert(name.clone(), zone).is_none();
                ensure!(is_first, "{name} names more than one zone");
            }
            _ if data.record_type() == RecordType::TXT => texts.entry(name).or_default().push(data),
            _ => {}
        }
    }
    let version = texts.get(&below_apex(&["version"]));
    let version = version.context("it has no version")?;
    ensure!(*version == [text(VERSION)], "its version is not {VERSION}");
    let serial_of = |node: &Name| {
        let labels = SERIAL_PROPERTY.iter().map(|label| label.as_bytes());
        let property = Name::from_labels(labels.chain(node.labels())).ok()?;
        let wire = texts.get(&property)?.first()?.to_wire();
        str::from_utf8(wire.get(1..)?).ok()?.parse().ok()
    };
    let mut members = Members::new();
    for (node, zone) in pointers {
        if members.insert(zone.clone(), serial_of(&node)).is_some() {
            bail!("it lists {zone} twice");
        }
    }
    members.remove(&*APEX);
    Ok(members)
}

fn invalid() -> Name {
    Name::from_valid_wire(b"\x07invalid\0")
}

/// The labels are ours, and short.
fn below_apex(labels: &[&str]) -> Name {
    let labels = labels.iter().map(|label| label.as_bytes());
    Name::from_labels(labels.chain(APEX.labels())).unwrap_or_else(|_| APEX.clone())
}

fn text(text: &str) -> Data {
    let wire = [&[text.len() as u8], text.as_bytes()].concat();
    Data::Other(RecordType::TXT.into(), wire.into())
}

fn at(name: Name, data: Data) -> Record {
    Record { name, ttl: 0, data }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing() -> Members {
        let zones = [("hpc.cluster", Some(7)), ("1.10.in-addr.arpa", None)];
        zones.map(|(z, serial)| (z.parse().unwrap(), serial)).into()
    }

    #[test]
    fn a_catalog_reads_back_with_its_serials() {
        assert_eq!(read(records(&listing())).unwrap(), listing());
    }

    #[test]
    fn a_broken_catalog_is_refused_whole() {
        let again = Data::Ptr("hpc.cluster".parse().unwrap());
        for (extra, problem) in [
            (at(below_apex(&["b", "zones"]), again), "twice"),
            (at(below_apex(&["version"]), text("1")), "version"),
        ] {
            let error = read(records(&listing()).chain([extra])).unwrap_err();
            assert!(error.to_string().contains(problem), "{error}");
        }
    }
}
