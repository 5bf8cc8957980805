//! What a primary serves outside its whole zones, gathered in a pseudo-zone for fabricdns replicas.
//!
//! It holds single foreign names and the names of partial reverse zones, each under its own owner.
//! Below its apex it has a marker for each partial zone, and for each subtree of a zone that is
//! forwarded. No other server could load it, so the catalog does not list it as a member.

use std::sync::{Arc, LazyLock};

use dns_wire::{Data, Name, Record, RecordType};
use ipnet::IpNet;

use crate::{
    catalog,
    inventory::{Part, Zone},
    snapshot::Snapshot,
};

pub static APEX: LazyLock<Name> =
    LazyLock::new(|| Name::from_valid_wire(b"\x07outside\x09fabricdns\x07invalid\0"));

/// A type for private use. Its data is an apex. For a partial zone there follow the subnets as
/// text, a zero byte, and the TTL and the data of the SOA record.
const MARKER: u16 = 65280;

/// Whether a name is [`APEX`] or below it.
pub fn reserves(name: &Name) -> bool {
    name.wire().ends_with(APEX.wire()) && name.is_within(&APEX)
}

pub fn markers(snapshot: &Snapshot) -> Vec<Record> {
    let table = snapshot.table();
    let partial = table.zones().filter_map(|(apex, zone)| {
        let Zone::Partial(part) = zone else {
            return None;
        };
        let subnets: Vec<_> = part.subnets.iter().map(IpNet::to_string).collect();
        let (subnets, (ttl, soa)) = (subnets.join(" "), snapshot.soa(apex));
        let fields = [subnets.as_bytes(), &[0], &ttl.to_be_bytes(), &soa.to_wire()];
        Some(marker(apex, &fields.concat()))
    });
    let is_in_a_zone =
        |apex: &&Name| (apex.parent()).is_some_and(|p| table.zone_of(p.wire()).is_some());
    let forwarded = table.forwarded_zones().filter(is_in_a_zone);
    partial
        .chain(forwarded.map(|apex| marker(apex, &[])))
        .collect()
}

fn marker(apex: &Name, fields: &[u8]) -> Record {
    Record {
        name: (APEX.child(catalog::member_label(apex))).unwrap_or_else(|_| APEX.clone()),
        ttl: 0,
        data: Data::Other(MARKER, [apex.wire(), fields].concat().into()),
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::{Inventory, Rules};

    #[test]
    fn a_marker_reads_back_whole_or_not_at_all() {
        let mut rules = Rules::default();
        rules.reverse.subnets = ["10.1.2.0/26", "10.1.2.128/26"]
            .map(|s| s.parse().unwrap())
            .into();
        let inventory = Inventory::merge(rules.clone(), Vec::new(), []).unwrap();
        let [marker] = markers(&Snapshot::first(inventory, 7)).try_into().unwrap();
        let Some((apex, Zone::Partial(part))) = marked_zone(&marker.data) else {
            panic!("{marker:?}");
        };
        assert_eq!(apex.to_string(), "2.1.10.in-addr.arpa");
        assert_eq!(*part.subnets, rules.reverse.subnets);
        assert_eq!(part.copied_soa.unwrap().1.serial, 7);

        let wire = marker.data.to_wire();
        for len in (0..wire.len()).filter(|&len| len != apex.wire().len()) {
            assert_eq!(marked_zone(&Data::Other(MARKER, wire[..len].into())), None);
        }
    }
}
