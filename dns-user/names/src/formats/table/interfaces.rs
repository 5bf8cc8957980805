//! Tables with a row for each interface or address, as NetBox exports and imports them.

use std::net::IpAddr;

use anyhow::Result;
use csv::StringRecord;
use dns_wire::Name;
use foldhash::{HashMap, HashSet};

use super::{
    cells::{PASSED_OVER, addresses, cell, check_width, is_yes, values},
    columns::{Columns, InterfaceColumns},
};
use crate::{
    formats::{
        Collector, network_label, parse_address,
        text::{interface_name, quoted},
    },
    inventory::{Place, Role, unusable_kind},
};

/// What the interface of a BMC is called, apart from any number.
const BMC_WORDS: [&str; 11] = [
    "bmc", "ipmi", "idrac", "drac", "ilo", "ilom", "imm", "xcc", "cimc", "irmc", "oob",
];
/// The same for the networks that are not there for a host's own name.
const FABRIC_WORDS: [&str; 5] = ["ib", "infiniband", "hsn", "opa", "docker"];
/// NetBox's roles for an address that several devices have.
const SHARED_ROLES: [&str; 6] = ["vip", "anycast", "vrrp", "hsrp", "glbp", "carp"];

/// Which of a host's rows gives its own name is known only once all are read.
#[derive(Default)]
pub struct Interfaces(Vec<Address>);

/// By host and whether it is IPv6.
type OwnAddresses<'a> = HashMap<(&'a Name, bool), &'a Address>;

#[derive(Clone)]
struct Address {
    /// `None` if it is faulty. It stays, so that the host does not move to its next interface.
    address: Option<IpAddr>,
    is_ipv6: bool,
    place: Place,
    host: Option<Name>,
    /// As part of a name; empty if there is none.
    interface: String,
    dns_name: Option<Name>,
    aliases: Vec<Name>,
    wildcard: Option<Name>,
    is_primary: bool,
    is_shared: bool,
    /// An export is in the order of its addresses, which says nothing of their purpose.
    is_exported: bool,
}

impl Interfaces {
    pub fn read_row(
        &mut self,
        columns: &Columns,
        layout: &InterfaceColumns,
        cells: &StringRecord,
        out: &mut Collector<'_>,
    ) -> Result<()> {
        let given = |index| Some(cell(cells, index)).filter(|text| values(text).next().is_some());
        let (own, others): (Vec<_>, Vec<_>) =
            (columns.addresses.iter()).partition(|c| c.suffix.is_empty());
        let texts = Vec::from_iter(own.iter().flat_map(|c| values(cell(cells, c.index))));
        let host = layout.hosts.iter().copied().find_map(given);
        let dns_name = layout.dns_name.and_then(given);
        let shifted = check_width(columns, cells).err();
        let name = host.or(dns_name);
        let owner = name.and_then(|text| out.host_name(text).ok());
        if let (Some(host), None) = (&owner, &shifted) {
            for column in others {
                for (name, address, role) in
                    addresses(host, columns, column, cells, out).unwrap_or_default()
                {
                    out.address(name, address, role)?;
                }
            }
        }
        let Some((&first, name)) = texts.first().zip(name) else {
            // An export lists spare addresses and unused ports too.
            if columns.is_export {
                out.note(PASSED_OVER);
            } else {
                out.faulty_row(name.unwrap_or(""), texts.first().unwrap_or(&""));
                out.warn("the row lacks a name or an own address; row skipped");
            }
            return Ok(());
        };
        // NetBox allows one, which is a record of its own and no name of the host.
        let wildcard = dns_name.and_then(|text| wildcard(text, out));
        let dns_name = dns_name.filter(|_| wildcard.is_none());
        let dns_name = dns_name.and_then(|text| host_name(text, first, out));
        let is_free_text = columns.is_export && name.contains([' ', ':']);
        let host = match (host, &dns_name) {
            // A device that has a DNS name may be called anything.
            (Some(_), Some(_)) => owner,
            (Some(_), None) if is_free_text && wildcard.is_some() => None,
            (Some(_), None) if is_free_text => {
                out.note("devices without a DNS name, whose own is free text, are passed over");
                return Ok(());
            }
            (Some(_), None) => host_name(name, first, out),
            (None, _) => None,
        };
        let aliases = values(columns.aliases.and_then(given).unwrap_or(""));
        let role = layout.role.and_then(given).unwrap_or("");
        let interface = layout.interface.and_then(given).unwrap_or("");
        let row = Address {
            address: None,
            is_ipv6: false,
            place: out.place,
            host,
            interface: network_label(&interface[..interface.floor_char_boundary(128)]),
            dns_name,
            aliases: aliases
                .filter_map(|text| host_name(text, "", out))
                .collect(),
            wildcard,
            is_primary: layout.is_primary.and_then(given).is_some_and(is_yes),
            is_shared: SHARED_ROLES.iter().any(|r| r.eq_ignore_ascii_case(role)),
            is_exported: columns.is_export,
        };
        out.expect_expansion(texts.len() * (1 + row.aliases.len()), 0)?;
        for text in texts {
            let address = parse_address(text).map_err(|cause| format!("{} {cause}", quoted(text)));
            let address = shifted.clone().map_or(address, Err);
            let address = address
                .map_err(|problem| out.warn(format_args!("{problem}; address skipped")))
                .ok();
            if columns.is_export && address.and_then(unusable_kind) == Some("link-local") {
                continue;
            }
            self.0.push(Address {
                address,
                is_ipv6: address.map_or(text.contains(':'), |address| address.is_ipv6()),
                ..row.clone()
            });
        }
        Ok(())
    }

    pub fn add_all(&self, out: &mut Collector<'_>) -> Result<()> {
        let own = self.own_addresses();
        let dns_names = HashSet::from_iter(self.0.iter().filter_map(|a| a.own_dns_name(&own)));
        for row in &self.0 {
            out.place = row.place;
            let dns_name = row.own_dns_name(&own);
            let chosen = (row.host.as_ref()).and_then(|host| own.get(&(host, row.is_ipv6)));
            let is_own = chosen.is_some_and(|&chosen| std::ptr::eq(chosen, row));
            // Where some row has the host's name as its DNS name, that is what was meant.
            let host =
                (row.host.clone()).filter(|h| is_own && (row.is_primary || !dns_names.contains(h)));
            let of_interface =
                (row.host.as_ref()).filter(|_| dns_name.is_none() && !row.interface.is_empty());
            let of_interface = of_interface.and_then(|host| interface_name(host, &row.interface));
            let role = |is_alias| {
                if is_alias || row.is_shared {
                    Role::Alias
                } else {
                    Role::Host
                }
            };
            let is_own_interface = chosen.is_some_and(|chosen| chosen.interface == row.interface);
            let names = [
                (dns_name.cloned(), role(false)),
                (
                    host.filter(|host| Some(host) != dns_name),
                    role(dns_name.is_some()),
                ),
                (of_interface, role(is_own_interface)),
            ];
            if let (Some(host), [(None, _), (None, _), (None, _)]) = (&row.host, &names)
                && row.wildcard.is_none()
            {
                out.warn(format_args!(
                    "a further address of {host} has no DNS name or interface to name it by; skipped"
                ));
            }
            let names = names
                .into_iter()
                .filter_map(|(name, role)| Some((name?, role)));
            let aliases = row.aliases.iter().map(|alias| (alias.clone(), Role::Alias));
            let wildcard = row.wildcard.clone().map(|name| (name, Role::Plain));
            for (name, role) in names.chain(aliases).chain(wildcard) {
                match row.address {
                    Some(address) => out.address(name, address, role)?,
                    None => out.faulty(name),
                }
            }
        }
        Ok(())
    }

    /// Both families lie on one interface, unless each is marked primary.
    fn own_addresses(&self) -> OwnAddresses<'_> {
        let candidates = self.0.iter().filter(|row| row.may_be_own());
        let mut candidates =
            Vec::from_iter(candidates.filter_map(|row| Some((row.host.as_ref()?, row))));
        candidates.sort_by_cached_key(|&(host, row)| {
            let is_namesake = row.is_namesake();
            let is_named_so = row.dns_name.as_ref() == Some(host);
            let is_fabric = row.is_exported && row.mentions(&FABRIC_WORDS);
            (
                !row.is_primary,
                !is_named_so,
                row.is_shared && !is_namesake,
                is_fabric,
                !is_namesake,
                row.is_shared,
            )
        });
        let mut own = HashMap::<_, &Address>::default();
        for (host, row) in candidates {
            let other = own.get(&(host, !row.is_ipv6));
            if row.is_primary || other.is_none_or(|other| other.interface == row.interface) {
                own.entry((host, row.is_ipv6)).or_insert(row);
            }
        }
        own
    }
}

impl Address {
    /// Its DNS name, unless that only repeats the name of a host whose address is elsewhere.
    fn own_dns_name(&self, own: &OwnAddresses<'_>) -> Option<&Name> {
        let chosen = |is_ipv6| own.get(&(self.host.as_ref()?, is_ipv6));
        // The other family may well lie on another interface, but not on a BMC's or a fabric's.
        let is_apart = || !self.may_be_own() || self.mentions(&FABRIC_WORDS);
        let chosen = chosen(self.is_ipv6).or_else(|| chosen(!self.is_ipv6).filter(|_| is_apart()));
        let is_repeat = chosen.is_some_and(|chosen| {
            let is_hosts = self.dns_name == self.host
                || (self.is_namesake() && self.dns_name == chosen.dns_name);
            is_hosts && !self.interface.is_empty() && self.interface != chosen.interface
        });
        self.dns_name.as_ref().filter(|_| !is_repeat)
    }

    /// Whether its DNS name is the host's, in whatever domain.
    fn is_namesake(&self) -> bool {
        let names = self.dns_name.as_ref().zip(self.host.as_ref());
        names.is_some_and(|(name, host)| name.first_label() == host.first_label())
    }

    /// Whether the interface has one of these words, or the DNS name adds one to the host's.
    fn mentions(&self, words: &[&str]) -> bool {
        let has = |text: &[u8], word: &str| {
            (text.split(|byte| !byte.is_ascii_alphabetic())).any(|it| it == word.as_bytes())
        };
        let is_in = |name: &Option<Name>, word| {
            (name.iter().flat_map(Name::labels)).any(|label| has(label, word))
        };
        words.iter().any(|word| {
            has(self.interface.as_bytes(), word)
                || (is_in(&self.dns_name, word) && !is_in(&self.host, word))
        })
    }

    fn may_be_own(&self) -> bool {
        (self.is_primary || !self.mentions(&BMC_WORDS))
            && !matches!(
                self.address.and_then(unusable_kind),
                Some("loopback" | "link-local")
            )
    }
}

fn wildcard(text: &str, out: &mut Collector<'_>) -> Option<Name> {
    let parent = out.host_name(text.strip_prefix("*.")?).ok()?;
    if !parent.is_within(out.domain) {
        out.note("a wildcard outside the domain works only in a zone that another source gives");
    }
    parent.child("*").ok()
}

fn host_name(text: &str, address: &str, out: &mut Collector<'_>) -> Option<Name> {
    let name = out.host_name(text);
    name.map_err(|cause| {
        out.faulty_row("", address);
        out.warn(format_args!(
            "{} is not a host name: {cause}; name skipped",
            quoted(text)
        ));
    })
    .ok()
}
