//! Writes the markers of the pseudo-zone that [`outside`](crate::inventory::outside) describes.

use dns_wire::{Data, Name, Record};
use ipnet::IpNet;

use crate::{
    catalog,
    inventory::{
        Zone,
        outside::{APEX, MARKER},
    },
    snapshot::Snapshot,
};

pub fn of(snapshot: &Snapshot) -> Vec<Record> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::{Inventory, Rules, outside::marked_zone};

    #[test]
    fn a_marker_reads_back_whole_or_not_at_all() {
        let mut rules = Rules::default();
        rules.reverse.subnets = ["10.1.2.0/26", "10.1.2.128/26"]
            .map(|s| s.parse().unwrap())
            .into();
        let inventory = Inventory::merge(rules.clone(), Vec::new(), []).unwrap();
        let [marker] = of(&Snapshot::first(inventory, 7)).try_into().unwrap();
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
