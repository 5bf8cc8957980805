//! `host list` and `record list`.

use std::net::IpAddr;

use anyhow::Result;
use dns_wire::Name;
use serde::Serialize;

use crate::{
    edits::aliases_of,
    formats::record::{data_text, type_text},
    inventory::{Origin, Role},
    snapshot::Snapshot,
    text::{join, table},
};

#[derive(Serialize)]
struct Host<'a> {
    name: &'a Name,
    addresses: Vec<IpAddr>,
    aliases: Vec<&'a Name>,
    source: &'a str,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a Name,
    ttl: u32,
    #[serde(rename = "type")]
    record_type: String,
    data: String,
    source: &'a str,
}

/// Sorted by first address, which keeps `node2` before `node10`.
pub fn hosts(snapshot: &Snapshot, json: bool) -> Result<String> {
    let served = snapshot.table();
    let host = |name| {
        let records = || served.addresses(Name::wire(name));
        let (_, first) = records().find(|(_, record)| record.role == Role::Host)?;
        Some(Host {
            name,
            addresses: records().map(|(address, _)| address).collect(),
            aliases: aliases_of(snapshot.inventory(), served, name),
            source: snapshot.inventory().source_name(first.origin),
        })
    };
    let hosts = served.iter().filter(|(_, node)| node.is_host());
    let mut hosts: Vec<_> = hosts.filter_map(|(name, _)| host(name)).collect();
    hosts.sort_unstable_by_key(|host| (host.addresses.first().copied(), host.name));
    if json {
        return json_list(&hosts);
    }
    let row = |host: Host<'_>| {
        let aliases = if host.aliases.is_empty() {
            "-".into()
        } else {
            join(host.aliases, ",")
        };
        [
            host.name.to_string(),
            join(host.addresses, ","),
            aliases,
            host.source.into(),
        ]
    };
    let header = ["NAME", "ADDRESSES", "ALIASES", "SOURCE"].map(String::from);
    let rows = [header].into_iter().chain(hosts.into_iter().map(row));
    Ok(table(&Vec::from_iter(rows)))
}

/// The records of sources and edits that `hosts` does not list.
pub fn records(snapshot: &Snapshot, json: bool) -> Result<String> {
    let served = snapshot.table();
    let mut entries = Vec::new();
    for (name, _) in served.iter() {
        let listed = served
            .stated(name.wire())
            .iter()
            .filter(|record| record.role == Role::Plain && record.origin != Origin::Server);
        entries.extend(listed.map(|record| Entry {
            name,
            ttl: record.ttl,
            record_type: type_text(record.data.record_type()),
            data: data_text(&record.data),
            source: snapshot.inventory().source_name(record.origin),
        }));
    }
    entries.sort_by_key(|entry| entry.name);
    if json {
        return json_list(&entries);
    }
    let row = |e: Entry<'_>| {
        [
            e.name.absolute(),
            e.ttl.to_string(),
            e.record_type,
            e.data,
            e.source.into(),
        ]
    };
    let header = ["NAME", "TTL", "TYPE", "DATA", "SOURCE"].map(String::from);
    let rows = [header].into_iter().chain(entries.into_iter().map(row));
    Ok(table(&Vec::from_iter(rows)))
}

/// One item a line, which suits grep as well as jq.
fn json_list(items: &[impl Serialize]) -> Result<String> {
    let mut text = String::from("[");
    for (index, item) in items.iter().enumerate() {
        text.push_str(if index == 0 { "\n  " } else { ",\n  " });
        text.push_str(&serde_json::to_string(item)?);
    }
    text.push_str(if items.is_empty() { "]\n" } else { "\n]\n" });
    Ok(text)
}
