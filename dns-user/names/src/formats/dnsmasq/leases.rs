//! dnsmasq's lease file: `expiry MAC address name client-id`. An IPv6 lease has an IAID for a MAC.

use std::{
    net::IpAddr,
    ops::Range,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use dns_wire::{Data, Name};
use foldhash::HashSet;

use super::{domains::Domains, taken::Taken};
use crate::{
    formats::{
        Collector, Format,
        collector::is_local_name,
        text::{numbered_lines, opening_lines},
    },
    inventory::Reading,
};

pub(in crate::formats) const FORMAT: Format = Format {
    name: "leases",
    detect,
    parse: |text, out| read(text, &Domains::only(out.domain), &Taken::default(), out),
};

/// The lines that hold no lease.
const OTHER_LINES: [&str; 3] = ["duid", "vendorclass", "agent-info"];

fn detect(text: &str) -> bool {
    let first = opening_lines(text).next().unwrap_or_default();
    let is_hex = |id: &str| (id.chars()).all(|c| c.is_ascii_hexdigit() || ":-T".contains(c));
    match Vec::from_iter(first.split_whitespace().take(6))[..] {
        ["duid", id] => is_hex(id),
        [expiry, id, address, _, _] => {
            expiry.parse::<u64>().is_ok() && is_hex(id) && address.parse::<IpAddr>().is_ok()
        }
        _ => false,
    }
}

/// Whether a file that begins with `start` is a lease file. An empty one has only its name to say so.
pub fn is_lease_file(path: &Path, start: &[u8]) -> bool {
    match start.is_empty() {
        true => path.to_string_lossy().ends_with("leases"),
        false => detect(&String::from_utf8_lossy(start)),
    }
}

pub(super) fn read(
    text: &str,
    domains: &Domains,
    taken: &Taken,
    out: &mut Collector<'_>,
) -> Result<()> {
    out.mark_lease_file();
    for (number, line) in numbered_lines(text) {
        out.move_to(number);
        match Vec::from_iter(line.split_whitespace().take(5))[..] {
            [] => {}
            [first, ..] if OTHER_LINES.contains(&first) || first.starts_with('#') => {}
            [_, _, _, "*", _] => {}
            [expiry, _, address, name, _] => match (end(expiry), address.parse()) {
                (Some(end), _) if end > SystemTime::UNIX_EPOCH && out.has_passed(end) => {}
                (Some(_), Ok(address)) => add(name, address, domains, taken, out)?,
                _ => {
                    out.warn("the lease's expiry or address is not valid; line skipped");
                    out.faulty_row(name, address);
                }
            },
            ref fields => {
                out.warn("the lease has fewer than five fields; line skipped");
                let address = fields.get(2).and_then(|address| address.parse().ok());
                address.into_iter().for_each(|a| out.faulty_address(a));
            }
        }
    }
    Ok(())
}

/// Takes out those of these statements whose client has asked for the name of a later `cname`.
pub(super) fn yield_to_aliases(leases: Range<usize>, reading: &mut Reading) {
    let statements = &mut reading.statements;
    let later = statements.range(leases.end..statements.len());
    let aliases = later.filter(|it| matches!(it.data, Data::Cname(_)));
    let aliases: HashSet<_> = aliases.map(|it| &it.name).collect();
    let kept = (statements.range(leases.clone())).filter(|it| !aliases.contains(&it.name));
    let kept: Vec<_> = kept.cloned().collect();
    if kept.len() < leases.len() {
        statements.splice(leases, kept);
    }
}

/// The epoch stands for never.
fn end(expiry: &str) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(expiry.parse().ok()?))
}

fn add(
    text: &str,
    address: IpAddr,
    domains: &Domains,
    taken: &Taken,
    out: &mut Collector<'_>,
) -> Result<()> {
    let domain = domains.of(address);
    match Name::host(text, domain) {
        // What a client that has not been set up calls itself.
        Ok(name) if is_local_name(&name) => Ok(()),
        // The client chooses the name, so it must not reach into another domain.
        Ok(name) if name.is_within(domain) && name != *domain => {
            taken.add(name, address, out).map(drop)
        }
        _ => out.skip(format_args!(
            "the lease of {address} has no valid name within {domain}; skipped"
        )),
    }
}
