//! On which links, and at which link addresses, the programs answer for the served addresses.

use dns_ebpf::layout::STAND_IN_MAC;
use ipnet::IpNet;

use super::{Held, Selection, distinct, needs_scope};
use crate::kernel::{
    Endpoint, Route,
    links::topology::{Device, Framing, Topology},
};

impl Selection {
    /// It holds for every mode, so tables can be filled before attaching.
    pub fn endpoints(&self, topology: &Topology) -> Vec<Endpoint> {
        let (held, served) = (self.held(topology), self.devices(topology));
        // The kernel takes only so many, so those that few queries need go last.
        let (mut endpoints, mut rare) = (Vec::new(), Vec::new());
        for &device in &served {
            let mac = match device.framing {
                Framing::Ethernet { mac } => mac,
                Framing::InfiniBand | Framing::Tunnel => STAND_IN_MAC,
                Framing::Loopback | Framing::Other => continue,
            };
            let macvlans: Vec<_> = topology.stacked_on(device, "macvlan").collect();
            // A listen address may lie on a device that is not served, as an anycast one on `lo`.
            let arrives_here = |held: &&Held| {
                let ip = held.address.ip();
                let is_elsewhere = held.device.is_loopback()
                    || !served.contains(&held.device)
                    || macvlans.contains(&held.device);
                held.device == device || (is_elsewhere && !ip.is_loopback() && !needs_scope(ip))
            };
            for held in held.iter().filter(arrives_here) {
                let own = held.endpoint(device, mac);
                endpoints.push(own);
                for member in topology
                    .members_of(device)
                    .filter(|_| device.mac().is_some())
                {
                    // Native XDP on a bond runs on its members, and sees their indexes.
                    endpoints.push(Endpoint {
                        ifindex: member.index,
                        ..own
                    });
                    // A balance-alb bond receives on each member's address. It expects its own as
                    // the source of what it sends, and puts in that of the member that it picks.
                    rare.extend(member.mac().map(|mac| Endpoint { mac, ..own }));
                }
                // The parent of keepalived's macvlan is the first to see what goes to its address.
                for &macvlan in macvlans.iter().filter(|macvlan| macvlan.is_up) {
                    let list = if macvlan == held.device {
                        &mut endpoints
                    } else {
                        &mut rare
                    };
                    list.extend(macvlan.mac().map(|mac| held.endpoint(device, mac)));
                }
            }
        }
        if let Some(loopback) = topology.loopback() {
            let own = held.iter().filter(|held| !needs_scope(held.address.ip()));
            endpoints.extend(own.map(|held| held.endpoint(loopback, [0; 6])));
        }
        distinct(endpoints.into_iter().chain(rare))
    }

    /// Which clients a reply reaches on the served links that are not Ethernet.
    pub fn routes(&self, topology: &Topology) -> Vec<Route> {
        let devices = self.devices(topology).into_iter();
        let routed = devices.filter(|device| device.framing.is_routed());
        let links: Vec<_> = routed.map(|device| device.index).collect();
        topology.routes.through(&links)
    }
}

impl Held<'_> {
    fn endpoint(&self, seen_on: &Device, mac: [u8; 6]) -> Endpoint {
        // A floating address is often a /32 inside the subnet of another address.
        let addresses = self.device.addresses.iter().chain(&seen_on.addresses);
        let broadcast = addresses
            .map(|it| it.subnet)
            .find_map(|subnet| match subnet {
                IpNet::V4(v4) if v4.prefix_len() < 31 && subnet.contains(&self.address.ip()) => {
                    Some(v4.broadcast())
                }
                _ => None,
            });
        Endpoint {
            address: self.address,
            ifindex: seen_on.index,
            mac,
            reply_mac: mac,
            mtu: seen_on.mtu,
            broadcast,
        }
    }
}
