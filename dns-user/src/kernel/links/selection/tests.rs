use super::*;
use crate::kernel::{
    Endpoint,
    links::topology::{Address, Framing},
};

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

fn device(index: u32, name: &str, addresses: &[&str]) -> Device {
    let address = |text: &&str| {
        let net: IpNet = text.parse().unwrap();
        Address {
            ip: net.addr(),
            subnet: net.trunc(),
            is_usable: true,
        }
    };
    Device {
        index,
        name: name.into(),
        framing: if index == 1 {
            Framing::Loopback
        } else {
            Framing::Ethernet { mac: MAC }
        },
        addresses: addresses.iter().map(address).collect(),
        ..Device::default()
    }
}

fn head() -> Topology {
    let bond = device(2, "bond0", &["198.51.100.1/24", "fe80::1/64"]);
    let devices = vec![
        device(1, "lo", &["127.0.0.1/8", "10.53.53.53/32"]),
        Device {
            kind: Some("bond".into()),
            ..bond
        },
        Device {
            master: Some(2),
            ..device(3, "eth0", &[])
        },
        device(4, "public", &["203.0.113.1/24"]),
    ];
    Topology {
        devices,
        ..Topology::default()
    }
}

fn select(interfaces: &[&str], listen: &[&str]) -> Selection {
    let interfaces: Vec<_> = interfaces.iter().map(ToString::to_string).collect();
    let listen: Vec<_> = listen.iter().map(|text| text.parse().unwrap()).collect();
    Selection::new(&interfaces, &listen)
}

fn texts(items: Vec<impl ToString>) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn endpoints(selection: &Selection) -> Vec<String> {
    let text = |endpoint: &Endpoint| format!("{} on {}", endpoint.address.ip(), endpoint.ifindex);
    selection.endpoints(&head()).iter().map(text).collect()
}

#[test]
fn a_link_local_address_is_served_but_not_advertised() {
    let selection = select(&["bond0"], &[]);
    assert_eq!(
        texts(selection.listen_addresses(&head())),
        ["198.51.100.1:53", "[fe80::1%2]:53"]
    );
    assert_eq!(texts(selection.server_addresses(&head())), ["198.51.100.1"]);
}

#[test]
fn a_tentative_address_is_not_bound_yet() {
    let mut topology = head();
    topology.devices[1].addresses[1].is_usable = false;
    assert_eq!(
        texts(select(&["bond0"], &[]).listen_addresses(&topology)),
        ["198.51.100.1:53"]
    );
}

#[test]
fn a_bonds_address_is_answered_on_its_members_and_on_loopback() {
    let expected = [
        "198.51.100.1 on 2",
        "198.51.100.1 on 3",
        "198.51.100.1 on 1",
    ];
    assert_eq!(endpoints(&select(&["bond0"], &["0.0.0.0:53"])), expected);
}

#[test]
fn of_the_addresses_on_loopback_only_an_anycast_one_is_answered_on_the_wire() {
    let selection = select(&["public"], &["10.53.53.53:53", "127.0.0.1:53"]);
    assert_eq!(
        endpoints(&selection),
        ["10.53.53.53 on 4", "10.53.53.53 on 1", "127.0.0.1 on 1"]
    );
}

#[test]
fn only_a_served_interfaces_public_subnet_is_allowed() {
    let allow = texts(select(&["bond0"], &[]).default_allow(&head()));
    assert_eq!(allow[0], "198.51.100.0/24");
    assert!(!allow.contains(&"203.0.113.0/24".into()));
}

#[test]
fn a_bond_is_asked_at_each_members_mac_and_replies_from_its_own() {
    let (mut topology, mac) = (head(), [2, 0, 0, 0, 0, 2]);
    topology.devices[2].framing = Framing::Ethernet { mac };
    let endpoints = select(&["bond0"], &["0.0.0.0:53"]).endpoints(&topology);
    let other = endpoints.iter().find(|endpoint| endpoint.mac == mac);
    assert_eq!(other.map(|it| (it.ifindex, it.reply_mac)), Some((2, MAC)));
}
