//! Whom the kernel answers, and what it needs besides the names.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bytemuck::Zeroable;
use dns_ebpf::{
    bytes::Bytes,
    layout::{
        self, Address, Allowed, MAX_ENDPOINTS, MAX_PREFIXES, MAX_ROUTES, Names, Prefix, Settings,
        page::Directory,
    },
    rules,
};
use dns_names::{responder::Policy, snapshot::Snapshot};
use dns_wire::{Owner, flag, write_record};
use ipnet::IpNet;

use super::compile::rule_flag;

/// The kernel takes the first 128 endpoints, 128 routes and 64 ranges, and leaves the rest to userspace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reach {
    pub endpoints: Vec<Endpoint>,
    pub routes: Vec<Route>,
    pub policy: Policy,
}

/// An address that is answered on one link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub ifindex: u32,
    /// Where queries go. All zeros on the loopback device.
    pub mac: [u8; 6],
    /// Where replies come from.
    pub reply_mac: [u8; 6],
    pub mtu: u32,
    /// The broadcast address of the address's subnet, which is never answered.
    pub broadcast: Option<Ipv4Addr>,
}

/// Whether replies to a range of clients leave by a link that is not Ethernet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub clients: IpNet,
    pub ifindex: u32,
    pub leaves_by_link: bool,
}

impl Route {
    /// The first route that matches decides, here as in the kernel.
    pub(super) fn verdict(routes: &[Self], ifindex: u32, client: IpAddr) -> Option<bool> {
        let matches = |route: &&Self| route.ifindex == ifindex && route.clients.contains(&client);
        routes
            .iter()
            .find(matches)
            .map(|route| route.leaves_by_link)
    }
}

/// The settings under which the pages of `directory` are live.
pub(super) fn settings(snapshot: &Snapshot, reach: &Reach, directory: &Directory) -> Settings {
    let allowed = allowed(&reach.policy);
    Settings {
        endpoint_count: reach.endpoints.len().min(MAX_ENDPOINTS) as u32,
        prefix_count: allowed.len() as u32,
        endpoints: fill(&reach.endpoints, |it| endpoint(it, &reach.policy)),
        allow: fill(&allowed, |it| *it),
        route_count: reach.routes.len().min(MAX_ROUTES) as u64,
        routes: fill(&reach.routes, route),
        names: names(snapshot, directory),
    }
}

/// Those who may ask for outside names come first, so that the rest are known by coming later.
fn allowed(policy: &Policy) -> Vec<Allowed> {
    let entry = |clients: &IpNet, may_ask_outside: bool| Allowed {
        clients: prefix(clients),
        reply_flags: match policy.recursion && may_ask_outside {
            true => flag::RESPONSE | flag::RECURSION_AVAILABLE,
            false => flag::RESPONSE,
        }
        .into(),
        may_ask_outside: may_ask_outside.into(),
    };
    let forwarding = policy.forward_allow.iter().flatten();
    let pairs = forwarding.flat_map(|a| policy.allow.iter().map(move |b| (a, b)));
    let in_both = pairs.filter_map(|(a, b)| match (a.contains(b), b.contains(a)) {
        (true, _) => Some(entry(b, true)),
        (_, true) => Some(entry(a, true)),
        _ => None,
    });
    let rest = (policy.allow.iter()).map(|range| entry(range, policy.forward_allow.is_none()));
    in_both.chain(rest).take(MAX_PREFIXES).collect()
}

fn names(snapshot: &Snapshot, directory: &Directory) -> Names {
    let (domain, mut soa) = (snapshot.domain(), Vec::new());
    let (ttl, data) = snapshot.negative_soa(domain);
    write_record(&mut soa, Owner::QUESTION, ttl, &data);
    let resolution = snapshot.resolution();
    let labels = match resolution.bare_labels {
        true => 0,
        false => rules::NO_BARE_LABELS,
    };
    let rules = (resolution.boundaries()).fold(labels, |all, (_, rule)| all | rule_flag(rule));
    Names {
        generation: rand::random(),
        rules: rules.into(),
        domain_len: domain.wire().len() as u32,
        soa_len: soa.len() as u32,
        domain: Bytes::padded(domain.wire()).unwrap_or(Bytes::zeroed()),
        soa: Bytes::padded(&soa).expect("there is room for any SOA"),
        directory: *directory,
    }
}

fn fill<T, U: Zeroable, const N: usize>(items: &[T], convert: impl Fn(&T) -> U) -> [U; N] {
    std::array::from_fn(|index| items.get(index).map_or_else(U::zeroed, &convert))
}

fn address(address: IpAddr) -> Address {
    let address = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    bytemuck::pod_read_unaligned(&address.octets())
}

fn endpoint(endpoint: &Endpoint, policy: &Policy) -> layout::Endpoint {
    let word = |[a, b, c, d, e, f]: [u8; 6]| u64::from_ne_bytes([a, b, c, d, e, f, 0, 0]);
    layout::Endpoint {
        address: address(endpoint.address.ip()),
        mac: word(endpoint.mac),
        reply_mac: word(endpoint.reply_mac),
        broadcast: endpoint.broadcast.map_or(0, |b| address(b.into())[1]),
        local_subnet: (policy.local_subnet(endpoint.address.ip()))
            .map_or_else(Prefix::zeroed, |subnet| prefix(&subnet)),
        ifindex: endpoint.ifindex,
        port: endpoint.address.port().to_be(),
        mtu: endpoint.mtu.try_into().unwrap_or(u16::MAX),
    }
}

fn route(route: &Route) -> layout::Route {
    layout::Route {
        clients: prefix(&route.clients),
        ifindex: route.ifindex,
        leaves_by_link: route.leaves_by_link.into(),
    }
}

fn prefix(range: &IpNet) -> Prefix {
    Prefix {
        network: address(range.network()),
        mask: address(range.netmask()),
        is_ipv6: range.addr().is_ipv6().into(),
    }
}
