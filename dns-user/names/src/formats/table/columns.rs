//! What the headings of a node table mean.

use crate::formats::network_label;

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
const ALIAS_HEADINGS: [&str; 4] = ["ALIAS", "ALIASES", "HOSTNAMES", "CNAME"];
/// Each may be followed by `ADDRESS` or `ADDR`.
const ADDRESS_WORDS: [&str; 5] = ["IPV4", "IPV6", "IP4", "IP6", "IP"];
/// Networks whose address is the host's own.
const OWN_NETWORKS: [&str; 5] = ["", "admin", "host", "node", "primary"];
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
}

pub struct AddressColumn {
    pub index: usize,
    /// Such as `-bmc`; empty for the host's own address.
    pub suffix: String,
}

impl Columns {
    /// `None` unless there are a name column and an address column.
    pub fn recognise(headings: Vec<String>) -> Option<Self> {
        let squashed: Vec<_> = headings.iter().map(|h| squash(h)).collect();
        let find = |wanted: &&str| squashed.iter().position(|heading| heading == wanted);
        let name_candidates: Vec<_> = NAME_HEADINGS.iter().filter_map(find).collect();
        let name = *name_candidates.first()?;
        let aliases = ALIAS_HEADINGS.iter().find_map(find);
        let mut addresses: Vec<_> = (headings.iter().enumerate())
            .filter_map(|(index, heading)| {
                Some(AddressColumn {
                    index,
                    suffix: suffix(heading)?,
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
        addresses.sort_by_key(|column| !column.suffix.is_empty());
        (!addresses.is_empty()).then_some(Self {
            headings,
            name,
            name_candidates,
            aliases,
            addresses,
        })
    }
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
