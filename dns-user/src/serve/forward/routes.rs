//! Which upstreams serve which names, and which of them would be this server itself.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, bail};
use dns_wire::{Name, suffixes};
use nix::ifaddrs::getifaddrs;

use super::upstream::Upstream;
use crate::config::Forward;

pub struct Routes {
    /// The general upstreams are those of the root.
    by_zone: HashMap<Name, Vec<Arc<Upstream>>>,
    pub upstreams: BTreeMap<SocketAddr, Arc<Upstream>>,
}

impl Routes {
    /// An upstream that is in `known` keeps its counts and its standing.
    pub fn new(config: &Forward, known: &BTreeMap<SocketAddr, Arc<Upstream>>) -> Self {
        let upstream = |address| {
            known
                .get(&address)
                .cloned()
                .unwrap_or_else(|| Arc::new(Upstream::new(address)))
        };
        let upstreams: BTreeMap<_, _> = config.addresses().map(|a| (a, upstream(a))).collect();
        let root = Name::root();
        let zones = [(&root, &config.upstreams)]
            .into_iter()
            .chain(&config.zones);
        let listed = |list: &[SocketAddr]| {
            list.iter()
                .filter_map(|a| upstreams.get(a).cloned())
                .collect()
        };
        let by_zone = zones
            .map(|(zone, list)| (zone.clone(), listed(list)))
            .collect();
        Self { by_zone, upstreams }
    }

    /// The upstreams of the closest zone. Its names never go to those of a wider one.
    pub fn of(&self, name: &Name) -> &[Arc<Upstream>] {
        let closest = suffixes(name.wire()).find_map(|zone| self.by_zone.get(zone));
        closest.map_or(&[], Vec::as_slice)
    }
}

/// Fails if an upstream is one of the listen addresses `own`.
pub fn check_loop(config: &Forward, own: &[SocketAddr]) -> Result<()> {
    if let Some(upstream) = config.addresses().find(|&upstream| is_own(upstream, own)) {
        bail!(
            "upstream {upstream} is this server itself, so forwarded queries would loop; name \
             another server in --upstream or [forward], or in the resolv.conf given there"
        );
    }
    Ok(())
}

/// The settings without the upstreams that are one of the listen addresses `own`.
pub fn without_own(config: &Forward, own: &[SocketAddr]) -> Forward {
    let mut config = config.clone();
    for list in config.zones.values_mut().chain([&mut config.upstreams]) {
        list.retain(|&upstream| !is_own(upstream, own));
    }
    config
}

fn is_own(upstream: SocketAddr, own: &[SocketAddr]) -> bool {
    // What is sent to the unspecified address arrives on loopback.
    let target = match upstream.ip().to_canonical() {
        IpAddr::V4(address) if address.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(address) if address.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    let is_reached = |listen: IpAddr| {
        listen == target
            || (listen.is_unspecified() && listen.is_ipv4() == target.is_ipv4() && is_local(target))
    };
    own.iter()
        .any(|listen| listen.port() == upstream.port() && is_reached(listen.ip()))
}

fn is_local(address: IpAddr) -> bool {
    let mut assigned = getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.address);
    address.is_loopback()
        || assigned.any(|assigned| match address {
            IpAddr::V4(address) => assigned.as_sockaddr_in().is_some_and(|a| a.ip() == address),
            IpAddr::V6(address) => assigned
                .as_sockaddr_in6()
                .is_some_and(|a| a.ip() == address),
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn forward(general: &str, zones: &[(&str, &str)]) -> Forward {
        let list = |text: &str| {
            text.split_whitespace()
                .map(|a| a.parse().unwrap())
                .collect()
        };
        Forward {
            upstreams: list(general),
            zones: zones
                .iter()
                .map(|(zone, text)| (zone.parse().unwrap(), list(text)))
                .collect(),
            ..Config::default().forward
        }
    }

    #[test]
    fn the_closest_zone_decides() {
        let config = forward(
            "127.0.0.1:1",
            &[("site", "127.0.0.1:2"), ("k8s.site", "127.0.0.1:3")],
        );
        let routes = Routes::new(&config, &BTreeMap::new());
        for (name, port) in [
            ("website", 1),
            ("site", 2),
            ("a.site", 2),
            ("a.b.k8s.site", 3),
        ] {
            assert_eq!(
                routes.of(&name.parse().unwrap())[0].address.port(),
                port,
                "{name}"
            );
        }
    }

    #[test]
    fn every_spelling_of_our_own_address_is_a_loop() {
        for (upstream, listen, is_loop) in [
            ("127.0.0.1:53", "127.0.0.1:53", true),
            ("127.0.0.9:53", "0.0.0.0:53", true),
            ("0.0.0.0:53", "127.0.0.1:53", true),
            ("[::ffff:127.0.0.1]:53", "127.0.0.1:53", true),
            ("[::1]:53", "[::]:53", true),
            ("127.0.0.1:5353", "127.0.0.1:53", false),
            ("127.0.0.53:53", "127.0.0.1:53", false),
            ("[::1]:53", "0.0.0.0:53", false),
            ("203.0.113.77:53", "0.0.0.0:53", false),
        ] {
            let own = [listen.parse().unwrap()];
            for config in [forward(upstream, &[]), forward("", &[("site", upstream)])] {
                assert_eq!(
                    check_loop(&config, &own).is_err(),
                    is_loop,
                    "{upstream} {listen}"
                );
                assert_eq!(
                    without_own(&config, &own).addresses().next().is_some(),
                    !is_loop
                );
            }
        }
    }
}
