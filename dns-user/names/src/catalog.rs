//! The catalog zone (RFC 9432, version 2), which tells a replica what there is to follow.
//!
//! Each member carries its serial and its digest as custom properties. A replica thus learns from
//! one small IXFR which zones have changed, and which versions of them belong together.

use std::{
    collections::HashMap,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, Result, bail, ensure};
use dns_wire::{Data, Name, Record, RecordType, Soa};
use ring::digest;

use crate::{
    digest::Digest,
    inventory::{LayerKind, Reading, SoaTimers, Zone, outside},
    snapshot::Snapshot,
};

/// The same for every domain, so that a replica needs nothing but an address to find it.
pub static APEX: LazyLock<Name> =
    LazyLock::new(|| Name::from_valid_wire(b"\x07catalog\x09fabricdns\x07invalid\0"));
/// Owns the record of [`health`], which changes without the serial and so is never transferred.
pub static HEALTH: LazyLock<Name> = LazyLock::new(|| property("health", &APEX));
const VERSION: &str = "2";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    pub serial: u32,
    pub digest: Option<Digest>,
}

/// The member zones, each with its version where that is known.
pub type Members = HashMap<Name, Option<Version>>;

/// Who counts the serials of a domain. Only within one history do they tell older from newer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct History(Digest);

impl History {
    /// That of servers which keep their serials in step themselves, as other makes do.
    pub const SHARED: Self = Self(Digest(0));
    const PREFIX: &str = "history ";

    /// Keeps it with a replica's reading, and so in the stored copy.
    pub fn note_in(self, reading: &mut Reading) {
        reading.add_file(format!("{}{}", Self::PREFIX, self.0));
    }

    pub fn noted_in(reading: &Reading) -> Option<Self> {
        let mut files = reading.files.iter();
        files.find_map(|file| file.strip_prefix(Self::PREFIX)?.parse().ok().map(Self))
    }
}

/// What the two names in the catalog's SOA record stand for.
#[derive(Clone, Copy)]
pub struct Identity {
    pub history: History,
    /// Drawn at each start, since nothing on disk can show that it has not been restored.
    pub run: Digest,
}

impl Identity {
    /// A head begins a history with each run. A replica passes on the one that it copies.
    pub fn of(snapshot: &Snapshot, run: Digest) -> Self {
        let history = match snapshot.table().zone_at(snapshot.domain().wire()) {
            Some(Zone::Replica { .. } | Zone::Expired) => (snapshot.inventory().layers().iter())
                .filter(|layer| layer.kind != LayerKind::Local)
                .find_map(|layer| History::noted_in(&layer.reading))
                .unwrap_or(History::SHARED),
            _ => History(run),
        };
        Self { history, run }
    }

    pub fn read(soa: &Soa) -> Option<Self> {
        Some(Self {
            history: History(Digest::from_name(&soa.primary)?),
            run: Digest::from_name(&soa.contact)?,
        })
    }

    pub fn soa(self, serial: u32, timers: SoaTimers) -> Data {
        Data::Soa(Arc::new(Soa {
            primary: self.history.0.to_name(),
            contact: self.run.to_name(),
            serial,
            refresh: timers.refresh,
            retry: timers.retry,
            expire: timers.expire,
            minimum: 0,
        }))
    }
}

/// Tells a replica that has a choice of primaries whether we may have missed changes.
pub fn health(are_sources_ok: bool) -> Record {
    at(
        HEALTH.clone(),
        text(if are_sources_ok { "ok" } else { "failing" }),
    )
}

/// Every record but the SOA.
pub fn records(members: &Members) -> impl Iterator<Item = Record> {
    let fixed = [
        at(APEX.clone(), Data::Ns(invalid())),
        at(below_apex(&["version"]), text(VERSION)),
    ];
    let listed = members.iter();
    (fixed.into_iter()).chain(listed.flat_map(|(zone, version)| member_records(zone, *version)))
}

/// The version of the pseudo-zone is a property of the catalog itself.
pub fn member_records(zone: &Name, version: Option<Version>) -> Vec<Record> {
    let (mut records, mut node) = (Vec::new(), APEX.clone());
    if *zone != *outside::APEX {
        node = below_apex(&[&member_label(zone), "zones"]);
        records.push(at(node.clone(), Data::Ptr(zone.clone())));
    }
    if let Some(Version { serial, digest }) = version {
        records.push(at(property("serial", &node), text(&serial.to_string())));
        records.extend(digest.map(|d| at(property("digest", &node), text(&d.to_string()))));
    }
    records
}

/// A consumer drops its copy when a member's label changes, so it depends on the name alone.
pub(crate) fn member_label(zone: &Name) -> String {
    let hash = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, zone.wire());
    data_encoding::HEXLOWER.encode(hash.as_ref())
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
    let version_of = |node: &Name| {
        let value = |key| texts.get(&property(key, node))?.first();
        Some(Version {
            serial: parse_text(value("serial")?)?,
            digest: value("digest").and_then(parse_text),
        })
    };
    let mut members = Members::new();
    for (node, zone) in pointers {
        if members.insert(zone.clone(), version_of(&node)).is_some() {
            bail!("it lists {zone} twice");
        }
    }
    members.remove(&*APEX);
    if let Some(version) = version_of(&APEX) {
        members.insert(outside::APEX.clone(), Some(version));
    }
    Ok(members)
}

fn parse_text<T: FromStr>(data: &Data) -> Option<T> {
    str::from_utf8(data.to_wire().get(1..)?).ok()?.parse().ok()
}

/// A node is one label below `zones`, so the name is never too long.
fn property(key: &str, node: &Name) -> Name {
    let labels = [key, "fabricdns", "ext"].map(str::as_bytes);
    Name::from_labels(labels.into_iter().chain(node.labels())).unwrap_or_else(|_| node.clone())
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
        let version = |digest| Some(Version { serial: 7, digest });
        let zones = [
            ("hpc.cluster", version(Some(Digest(9)))),
            ("site.example", version(None)),
            ("1.10.in-addr.arpa", None),
            ("outside.fabricdns.invalid", version(Some(Digest(0)))),
        ];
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
