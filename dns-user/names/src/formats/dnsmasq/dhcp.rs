//! `dhcp-host`, whose fields are told apart by their shape, and files of its values.

use std::net::IpAddr;

use anyhow::Result;
use dns_wire::Name;

use super::{
    domains::Domains,
    leases,
    settings::{Fault, Settings, with_fields},
    syntax,
    taken::Taken,
};
use crate::formats::{
    Collector, Format,
    address::{AddressError, is_mistyped_address, resembles_address},
    parse_address,
    text::{numbered_lines, opening_lines},
};

/// What `dhcp-hostsfile` names, on its own.
pub(in crate::formats) const HOSTS_FILE: Format = Format {
    name: "dhcp-hosts",
    detect,
    parse: |text, out| read_file(text, &Domains::only(out.domain), &Taken::default(), out),
};

/// A table without a header must not pass, since its columns may mean anything.
fn detect(text: &str) -> bool {
    let is_host = |line: &str| {
        let fields = syntax::fields(line).unwrap_or_default();
        let entry = Entry::new(&fields);
        let ipv4 = entry.addresses.iter().flatten().filter(|a| a.is_ipv4());
        fields.iter().any(|field| is_client(field)) && entry.names.len() <= 1 && ipv4.count() <= 1
    };
    opening_lines(text).next().is_some() && opening_lines(text).all(is_host)
}

fn is_client(field: &str) -> bool {
    let is_byte = |part: &str| part.len() <= 2 || part.contains('-');
    field.starts_with("id:") || (field.split(':').count() >= 6 && field.split(':').all(is_byte))
}

/// Adds the reservations and then the leases, and returns how many statements came before those.
pub fn add_hosts(settings: &Settings, domains: &Domains, out: &mut Collector<'_>) -> Result<usize> {
    let taken = Taken::new(&out.reading);
    settings.each(&["dhcp-host"], out, |fields, out| {
        Entry::new(fields).add(domains, &taken, out)
    })?;
    settings.each_file(&["dhcp-hostsfile", "dhcp-hostsdir"], out, |text, out| {
        read_file(text, domains, &taken, out)
    })?;
    let (mut last, before_leases) = (None, out.reading.statements.len());
    settings.each(&["dhcp-leasefile"], out, |fields, out| {
        last = Some((fields.join(","), out.place));
        Ok(())
    })?;
    // dnsmasq makes the file when it starts.
    if let Some((file, place)) = last.filter(|(file, _)| !file.is_empty())
        && out.expect_file(&file)?
    {
        out.place = place;
        let taken = Taken::new(&out.reading);
        out.include(file, |text, out| leases::read(text, domains, &taken, out))?;
    }
    Ok(before_leases)
}

fn read_file(text: &str, domains: &Domains, taken: &Taken, out: &mut Collector<'_>) -> Result<()> {
    for (number, line) in numbered_lines(text) {
        if syntax::option(line).is_some() {
            out.move_to(number);
            with_fields("dhcp-host", line, out, |fields, out| {
                Entry::new(fields).add(domains, taken, out)
            })?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Entry<'a> {
    names: Vec<&'a str>,
    addresses: Vec<Result<IpAddr, AddressError>>,
    is_ignored: bool,
}

impl<'a> Entry<'a> {
    fn new(fields: &'a [String]) -> Self {
        let mut entry = Self::default();
        for field in fields.iter().map(String::as_str) {
            if let Some(rest) = field.strip_prefix('[') {
                match parse_address(rest.strip_suffix(']').unwrap_or(field)) {
                    // Only the lease has the network that goes before `[::56]`.
                    Ok(IpAddr::V6(address)) if address.to_bits() >> 64 == 0 => {}
                    address => entry.addresses.push(address),
                }
            } else if field == "ignore" {
                entry.is_ignored = true;
            } else if field.is_empty() || field.contains(':') || is_lease_time(field) {
                // A MAC address, a client's identifier and a tag say nothing of names.
            } else if is_meant_as_address(field) {
                entry.addresses.push(parse_address(field));
            } else {
                entry.names.push(field);
            }
        }
        entry
    }

    fn add(self, domains: &Domains, taken: &Taken, out: &mut Collector<'_>) -> Result<(), Fault> {
        if self.names.is_empty() != self.addresses.is_empty() && !self.is_ignored {
            out.note(
                "a dhcp-host without a name or an address is served only from its lease: name the \
                 lease file in dhcp-leasefile or --inventory",
            );
        }
        let Some(text) = self.names.last().filter(|_| !self.is_ignored) else {
            return Ok(());
        };
        let mut outcome = Ok(());
        for address in self.addresses {
            let domain = address.map_or(&domains.default, |address| domains.of(address));
            match (Name::host(text, domain), address) {
                (Ok(name), Ok(address)) => {
                    if !taken.add(name.clone(), address, out)? {
                        out.warn(format_args!(
                            "{name} has another address than {address} in a host-record or a \
                             hosts file, which wins"
                        ));
                    }
                }
                (Ok(name), Err(cause)) => {
                    out.warn(format_args!("the address of {name} {cause}; skipped"));
                    out.faulty(name);
                }
                (Err(_), address) => {
                    address.into_iter().for_each(|a| out.faulty_address(a));
                    outcome = Err(Fault::line("has a name that is not valid in DNS"));
                }
            }
        }
        outcome
    }
}

/// Valid or not.
pub fn is_meant_as_address(field: &str) -> bool {
    let is_dotted_number =
        field.contains('.') && field.chars().all(|c| matches!(c, '0'..='9' | '.'));
    is_dotted_number || resembles_address(field) || is_mistyped_address(field)
}

fn is_lease_time(field: &str) -> bool {
    let number = field
        .strip_suffix(|c| "smhdwSMHDW".contains(c))
        .unwrap_or(field);
    field == "infinite" || (!number.is_empty() && number.bytes().all(|b| b.is_ascii_digit()))
}
