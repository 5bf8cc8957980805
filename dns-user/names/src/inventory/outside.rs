//! What a primary serves outside its whole zones, gathered in a pseudo-zone for fabricdns replicas.
//!
//! It holds single foreign names and the names of partial reverse zones, each under its own owner.
//! Below its apex it has a marker for each partial zone, and for each subtree of a zone that is
//! forwarded. No other server could load it, so the catalog does not list it as a member.

use std::sync::{Arc, LazyLock};

use dns_wire::{Data, Name, RecordType};
use ipnet::IpNet;

use super::{Part, Zone};

pub static APEX: LazyLock<Name> =
    LazyLock::new(|| Name::from_valid_wire(b"\x07outside\x09fabricdns\x07invalid\0"));

/// A type for private use. Its data is an apex. For a partial zone there follow the subnets as
/// text, a zero byte, and the TTL and the data of the SOA record.
pub(crate) const MARKER: u16 = 65280;

/// Whether a name is [`APEX`] or below it.
pub fn reserves(name: &Name) -> bool {
    name.wire().ends_with(APEX.wire()) && name.is_within(&APEX)
}

/// The zone that a record below [`APEX`] stands for. A later release may have other markers.
pub(crate) fn marked_zone(data: &Data) -> Option<(Name, Zone)> {
    let Data::Other(MARKER, wire) = data else {
        return None;
    };
    let (apex, fields) = Name::read(wire).ok()?;
    if fields.is_empty() {
        return Some((apex, Zone::Forwarded));
    }
    let (subnets, rest) = fields.split_at(fields.iter().position(|&byte| byte == 0)?);
    let subnets = str::from_utf8(subnets).ok()?.split(' ').map(str::parse);
    let subnets: Arc<[IpNet]> = subnets.collect::<Result<_, _>>().ok()?;
    let (&ttl, soa) = rest.get(1..)?.split_first_chunk()?;
    let Ok(Data::Soa(soa)) = Data::from_wire(RecordType::SOA, soa) else {
        return None;
    };
    // Exports go through such a subnet address by address.
    let is_small = |net: &IpNet| net.max_prefix_len() - net.prefix_len() < 8;
    let copied_soa = Some((u32::from_be_bytes(ttl), soa));
    let part = Part {
        subnets,
        copied_soa,
    };
    (part.subnets.iter().all(is_small)).then_some((apex, Zone::Partial(part)))
}
