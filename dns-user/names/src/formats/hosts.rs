//! The hosts file: `address name [alias...]`.

use std::{
    hash::BuildHasher,
    net::{IpAddr, Ipv6Addr},
};

use anyhow::Result;
use dns_wire::{Name, suffixes};
use foldhash::fast::RandomState;

use super::{
    Collector, Format,
    address::resembles_address,
    parse_address,
    text::{numbered_lines, opening_lines, quoted},
};
use crate::inventory::{Reading, Role, Statement};

pub(super) const FORMAT: Format = Format {
    name: "hosts",
    detect,
    parse,
};

/// Debian's `ip6-localnet`, which is no host although it lies in no special range.
const LOCAL_NET: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfe00, 0, 0, 0, 0, 0, 0, 0));

fn detect(text: &str) -> bool {
    opening_lines(text).any(|line| {
        // Ansible's INI inventories have such lines too, with variables after the address.
        let mut fields = fields(line);
        fields.next().is_some_and(resembles_address) && !fields.any(|field| field.contains('='))
    })
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    let end = memchr::memchr(b'#', line.as_bytes()).unwrap_or(line.len());
    line[..end].split_whitespace()
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let domain = out.domain;
    add_lines(text, |_| domain, out)?;
    warn_of_repeats(&mut out.reading);
    Ok(())
}

pub(super) fn parse_directory(out: &mut Collector<'_>) -> Result<()> {
    let domain = out.domain;
    out.include_all("", |text, out| add_lines(text, |_| domain, out))?;
    warn_of_repeats(&mut out.reading);
    Ok(())
}

/// `domain_of` gives the domain of an address's names without a dot.
pub(super) fn add_lines<'a>(
    text: &str,
    domain_of: impl Fn(IpAddr) -> &'a Name,
    out: &mut Collector<'_>,
) -> Result<()> {
    for (number, line) in numbered_lines(text) {
        let mut fields = fields(line);
        let Some(address) = fields.next() else {
            continue;
        };
        out.move_to(number);
        match parse_address(address) {
            Ok(LOCAL_NET) => {}
            Ok(address) => add_names(address, fields, domain_of(address), out)?,
            Err(cause) => {
                out.warn(format_args!("{} {cause}; line skipped", shown(address)));
                // These begin a comment in other files, so the host is meant to go.
                if !address.starts_with([';', '/']) {
                    out.faulty_row(fields.next().unwrap_or_default(), address);
                }
            }
        }
    }
    Ok(())
}

/// A host with several addresses has them in several subnets. Two in one /24 are usually a line
/// that was copied and not renamed.
fn warn_of_repeats(reading: &mut Reading) {
    fn key(statement: &Statement) -> Option<(&[u8], u32)> {
        match (statement.role, statement.data.address()?) {
            (Role::Host, IpAddr::V4(address)) => {
                Some((statement.name.wire(), address.to_bits() >> 8))
            }
            _ => None,
        }
    }
    // Sorting hashes spares each line a look-up in a table of all names.
    let (hasher, statements) = (RandomState::default(), &reading.statements);
    let mut hashes: Vec<_> = (statements.iter())
        .filter_map(|statement| Some((hasher.hash_one(key(statement)?), statement)))
        .collect();
    hashes.sort_unstable_by_key(|&(hash, _)| hash);
    let mut repeats = Vec::new();
    for group in hashes.chunk_by(|a, b| a.0 == b.0).filter(|g| g.len() > 1) {
        let group = group.iter().map(|&(_, statement)| statement);
        if let Some(first) = group.clone().min_by_key(|statement| statement.place) {
            let others = group.filter(|other| key(other) == key(first) && other.data != first.data);
            repeats.extend(others.map(|other| (other, first)));
        }
    }
    repeats.sort_unstable_by_key(|(repeat, _)| repeat.place);
    for (repeat, first) in repeats {
        let (place, name) = (reading.describe(repeat.place), &repeat.name);
        let earlier = match first.place.file == repeat.place.file {
            true => format!("on line {}", first.place.line),
            false => format!("in {}", reading.describe(first.place)),
        };
        reading.warnings.push(format_args!(
            "{place}: {name} is a duplicate of the name {earlier}, with another address in \
             the same /24; both are served"
        ));
    }
}

fn add_names<'a>(
    address: IpAddr,
    mut names: impl Iterator<Item = &'a str>,
    domain: &Name,
    out: &mut Collector<'_>,
) -> Result<()> {
    let Some(first) = names.next() else {
        out.faulty_address(address);
        return out.skip(format_args!("{address} has no name; line skipped"));
    };
    let host = match Name::host(first, domain) {
        Ok(host) => host,
        Err(cause) => {
            let name = shown(first);
            out.faulty_address(address);
            return out.skip(format_args!(
                "{name} is not a host name: {cause}; line skipped"
            ));
        }
    };
    out.address(host.clone(), address, Role::Host)?;
    // Most lines repeat the host in short, and that need not cost an allocation.
    let is_in_domain = suffixes(host.wire()).nth(1) == Some(domain.wire());
    let is_short_form = |text: &str| is_in_domain && text.as_bytes() == host.first_label();
    for text in names.filter(|text| !is_short_form(text)) {
        match Name::host(text, domain) {
            Ok(alias) if alias == host => {}
            Ok(alias) => out.address(alias, address, Role::Alias)?,
            Err(cause) => {
                let name = shown(text);
                // What follows is another line run into this one, or a comment in another style.
                let ends_line = resembles_address(text) || text.starts_with([';', '/', '(']);
                let skipped = if ends_line { "rest of line" } else { "alias" };
                out.warn(format_args!(
                    "{name} is not a host name: {cause}; {skipped} skipped"
                ));
                if ends_line {
                    break;
                }
            }
        }
    }
    Ok(())
}

/// Leaves out the value of a `key=value` that has strayed here, since it may be a password.
fn shown(field: &str) -> impl std::fmt::Display {
    quoted(field.split_inclusive('=').next().unwrap_or(field))
}
