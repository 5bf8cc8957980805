//! What the headings of a node table mean.

use crate::{formats::network_label, inventory::Role};

/// From the most to the least specific, without separators.
const NAME_HEADINGS: [&str; 10] = [
    "HOSTNAME",
    "NODENAME",
    "NODE",
    "HOST",
    "FQDN",
    "DNSNAME",
    "SERVERNAME",
    "DEVICENAME",
    "SERVER",
    "NAME",
];
/// What NetBox calls the owner of an interface. An import has both of the first two.
const DEVICE_HEADINGS: [&str; 3] = ["DEVICE", "VIRTUALMACHINE", "DEVICEVM"];
const DNS_HEADINGS: [&str; 2] = ["DNSNAME", "FQDN"];
const INTERFACE_HEADINGS: [&str; 4] = ["INTERFACE", "INTERFACENAME", "IFACE", "NIC"];
/// Any of these sets marks a table as NetBox's, unless it has a host column that NetBox never writes.
const EXPORT_HEADINGS: [&[&str]; 9] = [
    &["TENANT"],
    &["VRF"],
    &["ISPRIMARY"],
    &["PARENT"],
    &["ASSIGNED"],
    &["STATUS", "DNSNAME", "ADDRESS"],
    &["STATUS", "DNSNAME", "IPADDRESS"],
    &["STATUS", "SITE", "RACK", "IPADDRESS"],
    &["STATUS", "SITE", "RACK", "PRIMARYIP"],
];
const ALIAS_HEADINGS: [&str; 4] = ["ALIAS", "ALIASES", "HOSTNAMES", "CNAME"];
/// Each may be followed by `ADDRESS` or `ADDR`.
const ADDRESS_WORDS: [&str; 5] = ["IPV4", "IPV6", "IP4", "IP6", "IP"];
/// Networks whose address is the host's own.
const OWN_NETWORKS: [&str; 5] = ["", "admin", "host", "node", "primary"];
/// Whose address is the host's own if no other column has that.
const MANAGEMENT_SUFFIXES: [&str; 3] = ["-mgmt", "-management", "-mgt"];
/// Networks that are recognised without a separator (`BMCIP`), and before a mere `ADDRESS`.
const KNOWN_NETWORKS: [&str; 8] = ["", "admin", "host", "node", "primary", "bmc", "ib", "ipmi"];

pub struct Columns {
    pub headings: Vec<String>,
    pub name: usize,
    /// The columns whose heading suits a name, the most specific first.
    pub name_candidates: Vec<usize>,
    pub aliases: Option<usize>,
    /// The host's own addresses come first.
    pub addresses: Vec<AddressColumn>,
    /// These two are xCAT's.
    pub other_interfaces: Option<usize>,
    pub disable: Option<usize>,
    /// If a row is for one interface or address of a host.
    pub interfaces: Option<InterfaceColumns>,
    /// Whether the table lists all that a database holds, with a name and an address or not.
    pub is_export: bool,
}

pub struct InterfaceColumns {
    /// The first that is not empty names the host.
    pub hosts: Vec<usize>,
    pub interface: Option<usize>,
    pub dns_name: Option<usize>,
    pub is_primary: Option<usize>,
    pub role: Option<usize>,
}

pub struct AddressColumn {
    pub index: usize,
    /// Such as `-bmc`; empty for the host's own address.
    pub suffix: String,
    pub role: Role,
}

impl Columns {
    /// `None` unless there are a name column and an address column.
    pub fn recognise(headings: Vec<String>) -> Option<Self> {
        let squashed: Vec<_> = headings.iter().map(|h| squash(h)).collect();
        let find = |wanted: &&str| squashed.iter().position(|heading| heading == wanted);
        let has_all = |set: &&[&str]| set.iter().all(|heading| find(heading).is_some());
        let is_export = EXPORT_HEADINGS.iter().any(has_all) && host_column(&squashed).is_none();
        let interfaces = InterfaceColumns::recognise(&squashed, is_export);
        let name_candidates: Vec<_> = match &interfaces {
            Some(layout) => layout
                .hosts
                .iter()
                .copied()
                .chain(layout.dns_name)
                .collect(),
            None => NAME_HEADINGS.iter().filter_map(find).collect(),
        };
        let name = *name_candidates.first()?;
        let aliases = ALIAS_HEADINGS.iter().find_map(find);
        let mut addresses: Vec<_> = (headings.iter().enumerate())
            .filter_map(|(index, heading)| {
                Some(AddressColumn {
                    index,
                    suffix: suffix(heading)?,
                    role: Role::Host,
                })
            })
            .collect();
        // Beside an IP column, a plain ADDRESS is some other kind of address.
        let is_vague = |column: &AddressColumn| squashed[column.index].starts_with("ADDR");
        if addresses
            .iter()
            .any(|c| c.suffix.is_empty() && !is_vague(c))
        {
            addresses.retain(|column| !is_vague(column));
        }
        if addresses.iter().all(|column| !column.suffix.is_empty()) {
            let management = addresses
                .iter_mut()
                .filter(|c| MANAGEMENT_SUFFIXES.contains(&&*c.suffix));
            let own = Vec::from_iter(management.map(|column| {
                column.role = Role::Alias;
                AddressColumn {
                    index: column.index,
                    suffix: String::new(),
                    role: Role::Host,
                }
            }));
            addresses.extend(own);
        }
        addresses.sort_by_key(|column| !column.suffix.is_empty());
        (!addresses.is_empty()).then_some(Self {
            headings,
            name,
            name_candidates,
            aliases,
            addresses,
            other_interfaces: find(&"OTHERINTERFACES"),
            disable: ["DISABLE", "DISABLED"].iter().find_map(find),
            is_export: is_export || (interfaces.is_some() && find(&"IPADDRESSES").is_some()),
            interfaces,
        })
    }
}

impl InterfaceColumns {
    fn recognise(squashed: &[String], is_export: bool) -> Option<Self> {
        let find = |wanted: &&str| squashed.iter().position(|heading| heading == wanted);
        let (name, dns_name) = (find(&"NAME"), DNS_HEADINGS.iter().find_map(find));
        let host = host_column(squashed);
        let devices = Vec::from_iter(DEVICE_HEADINGS.iter().filter_map(find));
        // In NetBox's list of interfaces `Name` is the interface, and `Parent` another one.
        let lists_interfaces = !devices.is_empty() && find(&"IPADDRESSES").is_some();
        let interface = INTERFACE_HEADINGS.iter().find_map(find);
        // Beside a column of interfaces it is the host, unless a device's column comes first.
        let is_host = |name: &usize| interface.is_some() && devices.iter().all(|at| name < at);
        let host = host.or(name.filter(is_host));
        let interface = interface.or(name.filter(|_| lists_interfaces));
        let lists_addresses = is_export && host.or(name).is_none();
        let hosts = match host {
            None if !devices.is_empty() => devices,
            _ => Vec::from_iter(host.or(find(&"PARENT")).or(name)),
        };
        (interface.is_some() || lists_addresses).then(|| Self {
            hosts,
            interface,
            dns_name,
            is_primary: ["ISPRIMARY", "PRIMARY"].iter().find_map(find),
            role: find(&"ROLE"),
        })
    }
}

/// A name column that can only mean the host, not its interface or one of its DNS names.
fn host_column(squashed: &[String]) -> Option<usize> {
    let is_host = |heading: &&str| *heading != "NAME" && !DNS_HEADINGS.contains(heading);
    let mut headings = NAME_HEADINGS.into_iter().filter(is_host);
    headings.find_map(|wanted| squashed.iter().position(|heading| heading == wanted))
}

/// Leaves out a remark, as in `IP (static)` or `Hostname *`.
fn without_remark(heading: &str) -> &str {
    let heading = heading.split(['(', '[']).next().unwrap_or(heading);
    heading.trim_matches(|c: char| !c.is_ascii_alphanumeric())
}

fn squash(heading: &str) -> String {
    let letters = without_remark(heading)
        .chars()
        .filter(|c| c.is_alphanumeric());
    letters.map(|c| c.to_ascii_uppercase()).collect()
}

/// The suffix of the names that an address column gives, if it is one.
fn suffix(heading: &str) -> Option<String> {
    let heading = without_remark(heading);
    let before_noun = strip_word(heading, &["ADDRESSES", "ADDRESS", "ADDR"]);
    let rest = before_noun.map_or(heading, without_remark);
    let before_ip = strip_word(rest, &ADDRESS_WORDS);
    let prefix = before_ip.or(before_noun)?;
    let network = network_label(prefix);

    // `HSN_IP` and `HsnIp` are address columns; `ZIP`, `Ownership` and `MAC address` are not.
    let is_camel_case = prefix.ends_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
        && rest.as_bytes().get(prefix.len()) == Some(&b'I');
    let is_separate = is_camel_case || prefix.ends_with(|c: char| !c.is_ascii_alphanumeric());
    let is_address = (before_ip.is_some() && is_separate) || KNOWN_NETWORKS.contains(&&*network);
    is_address.then(|| match OWN_NETWORKS.contains(&&*network) {
        true => String::new(),
        false => format!("-{network}"),
    })
}

/// What comes before the first of `words` that the text ends in, in any letter case.
fn strip_word<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    words.iter().find_map(|word| {
        let (before, end) = text.split_at_checked(text.len().checked_sub(word.len())?)?;
        end.eq_ignore_ascii_case(word).then_some(before)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_heading_is_recognised_however_it_is_spelled() {
        for (headings, expected) in [
            (
                "IP,ip address,IPAddress,ipaddr,IPv6,Address,Admin IP,adminip,IP (static)",
                Some(""),
            ),
            (
                "BMC_IP,bmc-ip,BmcIp,BMC address,BMC IP Address",
                Some("-bmc"),
            ),
            ("IB_IP,IB_IPV4,ib ipv6,ibIpv6", Some("-ib")),
            ("HIGH_SPEED_IP,high speed ip", Some("-high-speed")),
            (
                "ZIP,Ownership,MAC address,ADMIN_MAC,IB_NIC_NAME,Email address,",
                None,
            ),
        ] {
            for heading in headings.split(',') {
                assert_eq!(suffix(heading).as_deref(), expected, "{heading}");
            }
        }
    }
}
