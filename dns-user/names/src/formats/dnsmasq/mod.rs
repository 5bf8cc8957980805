//! dnsmasq's settings, with the files that they name. They may hold secrets, so no value is quoted.

mod dhcp;
mod domains;
pub mod leases;
mod options;
mod records;
mod settings;
mod subtrees;
mod syntax;
mod taken;

use anyhow::Result;

pub(super) use self::dhcp::HOSTS_FILE;
use self::{domains::Domains, settings::Settings};
use super::{Collector, Format, hosts, roles, text::opening_lines};

pub(super) const FORMAT: Format = Format {
    name: "dnsmasq",
    detect,
    parse,
};

/// What package managers leave beside a file that they replace.
const LEFTOVERS: [&str; 6] = [
    ".dpkg-dist",
    ".dpkg-new",
    ".dpkg-old",
    ".rpmnew",
    ".rpmorig",
    ".rpmsave",
];

pub(super) fn is_leftover(file_name: &str) -> bool {
    LEFTOVERS.iter().any(|ending| file_name.ends_with(ending))
}

/// Other formats have a `domain=` or a `user=` too, but among other lines or below a `[heading]`.
fn detect(text: &str) -> bool {
    let (mut known, mut unknown, mut is_distinctive) = (0, 0, false);
    for line in opening_lines(text) {
        match syntax::option(line) {
            _ if line.starts_with('[') => return false,
            Some((option, value)) if options::kind(option).is_some() => {
                known += 1;
                is_distinctive |= !value.is_empty() || option.contains('-');
            }
            _ => unknown += 1,
        }
    }
    is_distinctive && known >= unknown
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let mut settings = Settings::new(out);
    settings.read(text, out)?;
    add_names(&settings, out)
}

/// Reads a directory such as /etc/dnsmasq.d.
pub(super) fn parse_directory(out: &mut Collector<'_>) -> Result<()> {
    let mut settings = Settings::new(out);
    settings.read_directory("", &LEFTOVERS, out)?;
    add_names(&settings, out)
}

/// In dnsmasq's order of precedence, whatever that of the lines.
fn add_names(settings: &Settings, out: &mut Collector<'_>) -> Result<()> {
    let domains = Domains::new(settings, out)?;
    settings.each(&["host-record"], out, records::add_host)?;
    let (ours, expands) = (out.domain, settings.has("expand-hosts"));
    let domain_of = |address| match expands {
        true => domains.of(address),
        false => ours,
    };
    settings.each_file(&["addn-hosts", "hostsdir"], out, |text, out| {
        hosts::add_lines(text, domain_of, out)
    })?;
    roles::leave_one_host_for_each_address(&mut out.reading);
    let first_lease = dhcp::add_hosts(settings, &domains, out)?;
    let leases = first_lease..out.reading.statements.len();
    records::add_others(settings, &domains, out)?;
    leases::yield_to_aliases(leases, &mut out.reading);
    subtrees::add(settings, out)?;
    if !settings.has("no-hosts") && !out.reading.files.iter().any(|file| file == "/etc/hosts") {
        out.place = settings.start;
        out.note("without no-hosts, dnsmasq serves /etc/hosts too: add --inventory /etc/hosts");
    }
    Ok(())
}
