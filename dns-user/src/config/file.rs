//! The keys of fabricdns.toml.

use std::{net::SocketAddr, path::Path};

use dns_names::inventory::Fabric;
use dns_wire::Name;

use super::{
    Config, Forward, Key, secrets,
    section::{Document, MAX_SECONDS, Section},
    source_tables,
    upstreams::Upstream,
    values,
};

/// Lays the file's settings over `config`.
pub fn apply(path: &Path, text: &str, config: &mut Config) -> anyhow::Result<()> {
    Document::read(path, text, |top| {
        read_plain_keys(top, config);
        read_tables(top, config);
    })
}

pub(super) fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

fn read_plain_keys(top: &mut Section<'_>, config: &mut Config) {
    set(&mut config.domain, top.text("domain", values::domain));
    set(&mut config.ttl, top.seconds("ttl", 0));
    set(&mut config.negative_ttl, top.seconds("negative_ttl", 0));
    config.interfaces = top.list("interfaces", values::interface);
    config.listen = top.list("listen", values::dns_address);
    set(&mut config.mode, top.text("mode", values::mode));
    set(&mut config.loopback, top.switch("loopback"));
    set(&mut config.linger, top.duration("linger", 0..=MAX_SECONDS));
    config.allow = top
        .has("allow")
        .then_some(top.list("allow", values::subnet));
    config.metrics = top.text("metrics", values::address_with_port);
    set(&mut config.state_dir, top.path("state_dir"));
    set(&mut config.pin_dir, top.path("pin_dir"));
}

fn read_tables(top: &mut Section<'_>, config: &mut Config) {
    top.section("soa", |soa| {
        set(&mut config.soa.refresh, soa.seconds("refresh", 1));
        set(&mut config.soa.retry, soa.seconds("retry", 1));
        set(&mut config.soa.expire, soa.seconds("expire", 1));
    });
    top.section("reverse", |reverse| {
        set(&mut config.reverse.enabled, reverse.switch("enabled"));
        config.reverse.subnets = reverse.list("subnets", values::subnet);
    });
    top.section("forward", |table| forward(table, &mut config.forward));
    top.sections("fabric", |table| {
        config.fabrics.extend(fabric(table, &config.fabrics));
    });
    top.sections("key", |table| config.keys.extend(key(table, &config.keys)));

    let known_key = |text: &str| known_key(text, &config.keys);
    top.sections("source", |table| {
        config
            .sources
            .extend(source_tables::source(table, known_key));
    });
    top.section("transfer", |transfer| {
        config.transfer.keys = transfer.list("keys", known_key);
        config.transfer.allow = transfer.list("allow", values::subnet);
        config.transfer.notify = transfer.list("notify", values::peer_address);
    });
    top.section("update", |update| {
        config.update_keys = update.list("keys", known_key);
    });
    top.section("edits", |edits| {
        config.edits_etcd = source_tables::etcd(edits, "etcd", "/fabricdns");
    });
}

fn forward(table: &mut Section<'_>, forward: &mut Forward) {
    forward.upstreams = upstreams(table, "upstreams");
    set(&mut forward.cache_ttl, table.seconds("cache_ttl", 0));
    let serve_stale = table.duration("serve_stale", 0..=MAX_SECONDS);
    set(&mut forward.serve_stale, serve_stale);
    table.section("zones", |zones| {
        for zone in zones.take_keys() {
            if zones.is_section(zone) {
                zones.refuse(
                    zone,
                    "put the zone's name in quotes, as in \"cluster.local\"",
                );
                continue;
            }
            zones.require(&[zone]);
            let servers = upstreams(zones, zone);
            match values::name(zone) {
                Ok(name) if name.is_root() => zones.refuse(zone, "use forward.upstreams instead"),
                Ok(name) if forward.zones.contains_key(&name) => {
                    zones.refuse(zone, "this zone is given twice");
                }
                Ok(name) => drop(forward.zones.insert(name, servers)),
                Err(cause) => zones.refuse(zone, cause),
            }
        }
    });
}

fn upstreams<'a>(table: &mut Section<'a>, key: &'a str) -> Vec<SocketAddr> {
    let directory = table.directory();
    let lists = table.list(key, |text| Upstream::parse(text)?.addresses(directory));
    lists.concat()
}

fn fabric(table: &mut Section<'_>, earlier: &[Fabric]) -> Option<Fabric> {
    table.require(&["suffix"]);
    if table.has("derive_from") {
        table.require(&["subnet"]);
    }
    let suffix = table.text("suffix", values::fabric_suffix);
    let subnet = table.text("subnet", values::subnet);
    let derive_from = table.text("derive_from", values::subnet);
    if let Some((to, from)) = subnet.zip(derive_from) {
        if to.addr().is_ipv4() != from.addr().is_ipv4() {
            table.refuse(
                "derive_from",
                format!("{from} is not of the same family as {to}"),
            );
        } else if to == from {
            table.refuse(
                "derive_from",
                "this is the fabric's own subnet; give the hosts' subnet",
            );
        }
    }
    let fabric = Fabric {
        suffix: suffix?,
        subnet,
        derive_from,
    };
    if earlier.contains(&fabric) {
        table.refuse("suffix", "this fabric is given twice");
    }
    Some(fabric)
}

fn key(table: &mut Section<'_>, earlier: &[Key]) -> Option<Key> {
    table.require(&["name", "secret_file"]);
    let name = table.text("name", values::key_name);
    let algorithm = table.text("algorithm", values::algorithm);
    let secret_file = table.secret_path("secret_file");
    let name = name?;
    if earlier.iter().any(|key| key.name == name) {
        let name = name.to_string();
        let name = secrets::shown(&name);
        table.refuse("name", format!("there is already a key named {name}"));
    }
    Some(Key {
        name,
        algorithm: algorithm.unwrap_or_else(|| "hmac-sha256".into()),
        secret_file: secret_file.unwrap_or_default(),
    })
}

fn known_key(text: &str, keys: &[Key]) -> Result<Name, String> {
    let name = values::key_name(text)?;
    if !keys.iter().any(|key| key.name == name) {
        let text = secrets::shown(text);
        return Err(format!("no [[key]] is named {text:?}; add one"));
    }
    Ok(name)
}
