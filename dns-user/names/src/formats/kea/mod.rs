//! The reservations of Kea's DHCP servers. The file holds secrets, so no value is ever quoted.

mod document;

use anyhow::Result;
use dns_wire::{Name, NameError};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::error::Category;

use self::document::Document;
use super::{
    Collector, Format, braces,
    json::{self, Lines, Text},
    parse_address,
};
use crate::{inventory::Role, limits};

pub(super) const FORMAT: Format = Format {
    name: "kea",
    detect,
    parse,
};

fn detect(text: &str) -> bool {
    let has = |key: &str| text.contains(key);
    // Ansible's output may hold Kea's settings as variables.
    braces::starts_with_brace(text) && (has("\"Dhcp4\"") || has("\"Dhcp6\"")) && !has("\"_meta\"")
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound(deserialize = "'de: 'a"))]
struct Servers<'a> {
    dhcp4: Option<Scope<'a>>,
    dhcp6: Option<Scope<'a>>,
    /// In the reply to `config-get`.
    #[serde(rename = "arguments")]
    reply: Option<Box<Self>>,
}

/// A server, a shared network or a subnet.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", bound(deserialize = "'de: 'a"))]
struct Scope<'a> {
    reservations: Vec<Reservation<'a>>,
    ddns_qualifying_suffix: Option<Text<'a>>,
    dhcp_ddns: Updates<'a>,
    #[serde(alias = "subnet6")]
    subnet4: Vec<Scope<'a>>,
    shared_networks: Vec<Scope<'a>>,
    hosts_database: Option<IgnoredAny>,
    hosts_databases: Vec<IgnoredAny>,
}

/// Where older releases have the suffix.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", bound(deserialize = "'de: 'a"))]
struct Updates<'a> {
    qualifying_suffix: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", bound(deserialize = "'de: 'a"))]
struct Reservation<'a> {
    hostname: Option<Text<'a>>,
    ip_address: Option<Text<'a>>,
    ip_addresses: Vec<Text<'a>>,
}

struct Host<'a> {
    name: &'a Text<'a>,
    suffix: &'a str,
    reservation: &'a Reservation<'a>,
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let (mut document, whole_file) = (Document::default(), out.place);
    document.append(text, out)?;
    let servers = deserialize(&document, out)?;
    let servers = servers.reply.as_deref().unwrap_or(&servers);
    out.place = whole_file;
    if servers.dhcp4.is_none() && servers.dhcp6.is_none() {
        return Err(out.error("neither Dhcp4 nor Dhcp6 is at the top of the JSON"));
    }
    let mut hosts = Vec::new();
    for server in [&servers.dhcp4, &servers.dhcp6].into_iter().flatten() {
        if server.hosts_database.is_some() || !server.hosts_databases.is_empty() {
            out.note("the reservations in hosts-database are not read");
        }
        server.gather("", &mut hosts);
    }
    // Into the order of the document, from which all but escaped strings are borrowed.
    let span = document.json.as_bytes().as_ptr_range();
    hosts.sort_by_key(|host| {
        host.name
            .get()
            .map(str::as_ptr)
            .filter(|at| span.contains(at))
    });
    let mut lines = Lines::new(&document.json);
    for host in hosts {
        out.place = document.place(lines.of(host.name));
        host.add(out)?;
    }
    Ok(())
}

fn deserialize<'a>(document: &'a Document, out: &mut Collector<'_>) -> Result<Servers<'a>> {
    if let Some(line) = json::line_nested_too_deep(&document.json) {
        out.place = document.place(line);
        return Err(out.error(format_args!(
            "the JSON is nested deeper than the limit of {} levels",
            limits::NESTING_DEPTH
        )));
    }
    serde_json::from_str(&document.json).map_err(|error| {
        out.place = document.place(error.line());
        let message = error.to_string();
        out.error(match error.classify() {
            // Only these messages repeat the input.
            Category::Data => "a key is repeated, or its value is of the wrong type".to_owned(),
            Category::Eof => "the JSON is cut short".to_owned(),
            Category::Syntax | Category::Io => {
                let cause = message.split(" at line").next().unwrap_or_default();
                format!("the JSON is malformed: {cause}")
            }
        })
    })
}

impl<'a> Scope<'a> {
    fn gather(&'a self, outer_suffix: &'a str, hosts: &mut Vec<Host<'a>>) {
        let own = self.ddns_qualifying_suffix.as_ref();
        let own = own.or(self.dhcp_ddns.qualifying_suffix.as_ref());
        let suffix = own.and_then(Text::get).unwrap_or(outer_suffix);
        for reservation in &self.reservations {
            let name = reservation.hostname.iter().filter(|n| n.get() != Some(""));
            hosts.extend(name.map(|name| Host {
                name,
                suffix,
                reservation,
            }));
        }
        for inner in self.subnet4.iter().chain(&self.shared_networks) {
            inner.gather(suffix, hosts);
        }
    }
}

impl Host<'_> {
    fn add(&self, out: &mut Collector<'_>) -> Result<()> {
        let name = self.full_name(out);
        let given = (self.reservation.ip_address.iter()).chain(&self.reservation.ip_addresses);
        // For no address, Kea writes an empty or the unspecified one.
        for text in given.filter(|text| text.get() != Some("")) {
            match (&name, parse_address(text.get().unwrap_or_default())) {
                (_, Ok(address)) if address.is_unspecified() => {}
                (Ok(name), Ok(address)) => out.address(name.clone(), address, Role::Host)?,
                (Ok(name), Err(cause)) => {
                    out.warn(format_args!("ip-address of {name} {cause}; skipped"));
                    out.faulty(name.clone());
                }
                (Err(_), address) => {
                    out.warn("a hostname with its suffix is not valid in DNS; skipped");
                    address.into_iter().for_each(|a| out.faulty_address(a));
                }
            }
        }
        Ok(())
    }

    fn full_name(&self, out: &Collector<'_>) -> Result<Name, NameError> {
        let text = self.name.get().unwrap_or_default();
        if self.suffix.is_empty() || text.ends_with('.') {
            return out.host_name(text);
        }
        let (name, suffix) = (Name::domain(text)?, Name::domain(self.suffix)?);
        match name.is_within(&suffix) {
            true => Ok(name),
            false => Name::from_labels(name.labels().chain(suffix.labels())),
        }
    }
}
