//! Slurm's nodes, each with a name, a host name and an address.

use std::{collections::HashSet, fmt};

use anyhow::Result;
use dns_wire::{Name, NameError};

use super::syntax::{Pairs, is_any};
use crate::{
    formats::{
        address::AddressError,
        collector::{Collector, Location, is_local_name},
        hostlist::{Hostlist, HostlistError},
        text::quoted,
    },
    inventory::Place,
};

/// A `NodeName=` line. Its lists pair by position, and a list of one serves for every node.
pub struct NodeLine {
    place: Place,
    names: Hostlist,
    hostnames: Option<Hostlist>,
    addresses: Option<Hostlist>,
}

impl NodeLine {
    /// `None` for a faulty line, after a warning.
    pub fn parse(line: &str, out: &mut Collector<'_>) -> Result<Option<Self>> {
        let mut lists = [None, None, None];
        let mut nodes = None;
        for (slot, key) in lists
            .iter_mut()
            .zip(["NodeName", "NodeHostname", "NodeAddr"])
        {
            // Of a repeated key the last counts.
            let given = Pairs(line).filter(|(found, _)| is_any(found, &[key]));
            let Some((_, value)) = given.last() else {
                continue;
            };
            let problem = match Hostlist::parse(value) {
                Ok(list) => {
                    let (nodes, given) = (*nodes.get_or_insert(list.count()), list.count());
                    *slot = Some(list);
                    if given == 1 || given == nodes {
                        continue;
                    }
                    format!("NodeName lists {nodes} but {key} lists {given}")
                }
                Err(cause @ HostlistError::TooMany) => return Err(out.error(cause)),
                Err(cause) => format!("{key} {}: {cause}", quoted(value)),
            };
            out.warn(format_args!("{problem}; line skipped"));
            out.expect_expansion(nodes.unwrap_or(0), 0)?;
            for name in lists[0].iter().flat_map(Hostlist::names) {
                out.faulty_row(&name, "");
            }
            return Ok(None);
        }
        out.expect_expansion(nodes.unwrap_or(0), 0)?;
        let [names, hostnames, addresses] = lists;
        Ok(names.map(|names| Self {
            place: out.place,
            names,
            hostnames,
            addresses,
        }))
    }
}

pub fn add_all(lines: &[NodeLine], out: &mut Collector<'_>) -> Result<()> {
    let mut seen = HashSet::new();
    for line in lines {
        out.place = line.place;
        let [hostnames, addresses] = [&line.hostnames, &line.addresses]
            .map(|list| Vec::from_iter(list.iter().flat_map(Hostlist::names)));
        let (mut hostnames, mut addresses) = (
            hostnames.iter().map(String::as_str).cycle(),
            addresses.iter().map(String::as_str).cycle(),
        );
        for name in line.names.names() {
            let (hostname, address) = (hostnames.next(), addresses.next());
            if seen.insert(name.to_ascii_lowercase()) {
                add_node(&name, hostname, address, out)?;
            } else {
                let name = quoted(&name);
                out.warn(format_args!(
                    "node {name} is a duplicate; the first one is kept"
                ));
            }
        }
    }
    Ok(())
}

/// Adds a node. Its address defaults to its host name, and that to its name.
pub fn add_node(
    name: &str,
    hostname: Option<&str>,
    address: Option<&str>,
    out: &mut Collector<'_>,
) -> Result<()> {
    match check_node(name, hostname, address, out) {
        // The machine calls itself by its host name, so that gets the PTR.
        Ok((name, Some(hostname), location @ Location::Address(_))) => {
            out.host(hostname, Some(name), location)
        }
        Ok((name, hostname, location)) => out.host(name, hostname, location),
        Err(problem) => {
            out.faulty_row(name, address.unwrap_or_default());
            out.skip(format_args!("{problem}; node skipped"))
        }
    }
}

/// Not yet a message, since most of those of a faulty range are only counted.
enum Problem<'a> {
    Name(&'a str, NameError),
    Address(&'a str, AddressError),
}

impl fmt::Display for Problem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(text, cause) => write!(f, "{} is not a host name: {cause}", quoted(text)),
            Self::Address(text, cause) => write!(f, "{} {cause}", quoted(text)),
        }
    }
}

fn check_node<'a>(
    name: &'a str,
    hostname: Option<&'a str>,
    address: Option<&'a str>,
    out: &Collector<'_>,
) -> Result<(Name, Option<Name>, Location), Problem<'a>> {
    let host_name = |text| {
        let name = out.host_name(text);
        name.map_err(|cause| Problem::Name(text, cause))
    };
    let node = host_name(name)?;
    let address = address.or(hostname).unwrap_or(name);
    let location = out.location(address);
    let location = location.map_err(|cause| Problem::Address(address, cause))?;
    // NodeHostname may be an address too.
    let hostname = hostname.filter(|text| !matches!(out.location(text), Ok(Location::Address(_))));
    let hostname = hostname.map(host_name).transpose()?;
    Ok((node, hostname.filter(|name| !is_local_name(name)), location))
}
