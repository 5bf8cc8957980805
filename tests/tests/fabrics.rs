//! Fabric names and reverse zones, from the inventory to a node's look-up.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fabricdns_tests::*;

const FABRIC: &str = r#"
[[fabric]]
suffix = "-ib"
subnet = "10.2.0.0/23"
derive_from = "10.1.0.0/16"
"#;

fn serve(lab: &Lab, config: &str, inventory: &str) -> Daemon {
    let daemon = lab.head.daemon().flags("--interface eth0 --mode native");
    daemon.config(config).inventory(inventory).start()
}

#[track_caller]
fn assert_both_ways(client: &Client, host: &str, address: &str) {
    let name = format!("{host}.hpc.cluster.");
    let kind = if address.contains(':') {
        RecordType::AAAA
    } else {
        RecordType::A
    };
    assert_eq!(client.ask(&name, kind).data(), [address]);
    assert_eq!(client.names(address), [name]);
}

#[test]
fn the_kernel_answers_fabric_names_from_columns_and_from_rules() {
    let lab = Lab::new();
    let table = "HOSTNAME,ADMIN_IP,BMC_IP,IB_IPV4,IB_IPV6\n\
                 node1,10.1.1.1,10.3.1.1,10.2.0.77,fd00:2::77\n\
                 node2,10.1.1.2,,,\n";
    let daemon = serve(&lab, FABRIC, table);

    for (host, address) in [
        ("node1-bmc", "10.3.1.1"),
        ("node1-ib", "10.2.0.77"),
        ("node1-ib", "fd00:2::77"),
        ("node2-ib", "10.2.1.2"),
    ] {
        assert_both_ways(&lab.client(), host, address);
    }
    for absent in ["node2-bmc.hpc.cluster", "node1-bmc-ib.hpc.cluster"] {
        assert_eq!(
            lab.client().ask(absent, RecordType::A).code(),
            ResponseCode::NXDomain
        );
    }
    assert_eq!(daemon.queries("userspace"), 0);
}

#[test]
fn a_derived_address_outside_its_subnet_or_in_collision_is_reported_and_not_served() {
    let lab = Lab::new();
    let daemon = serve(
        &lab,
        FABRIC,
        "10.1.2.1 far\n10.1.0.5 near\n10.2.0.5 switch\n",
    );
    let report = daemon.cli(&[
        "check",
        "--json",
        "--config",
        "fabricdns.toml",
        "--inventory",
        "inventory",
    ]);
    let warnings = report.json()["warnings"].to_string();
    for part in [
        "inventory:1: far-ib",
        "no host address in 10.2.0.0/23",
        "inventory:2: near-ib",
        "collides with switch",
    ] {
        assert!(warnings.contains(part), "{warnings}");
    }
    for absent in ["far-ib.hpc.cluster", "near-ib.hpc.cluster"] {
        assert_eq!(
            lab.client().ask(absent, RecordType::A).code(),
            ResponseCode::NXDomain
        );
    }
    assert_both_ways(&lab.client(), "switch", "10.2.0.5");
}

#[test]
fn a_reverse_subnet_of_any_length_claims_its_addresses_and_no_others() {
    let lab = Lab::new();
    let daemon = serve(&lab, "", "10.77.133.77 v4\nfd77:85::4d v6\n");
    let v4 = (8..=32).map(|length| ("v4", "10.77.133.77", length));
    let v6 = [16, 47, 48, 61, 64, 65, 123, 124, 125, 127, 128]
        .map(|length| ("v6", "fd77:85::4d", length));
    for (host, address, length) in v4.chain(v6) {
        let [below, first, last, above] = edges(address, length);
        let config = format!("[reverse]\nsubnets = [\"{first}/{length}\"]\n");
        daemon.files.write("fabricdns.toml", config);
        daemon.run("reload");

        assert_both_ways(&lab.client(), host, address);
        let expected = [
            (below, ResponseCode::Refused),
            (first, ResponseCode::NXDomain),
            (last, ResponseCode::NXDomain),
            (above, ResponseCode::Refused),
        ];
        for (other, code) in expected.into_iter().filter(|(other, _)| other != address) {
            let name = reverse_name(&other);
            for ask in [Client::ask, Client::ask_tcp] {
                let reply = ask(&lab.client(), &name, RecordType::PTR);
                assert_eq!(reply.code(), code, "{other} with /{length}");
            }
        }
    }
}

/// The first and last addresses of the subnet around `address`, between their outer neighbours.
fn edges(address: &str, length: u32) -> [String; 4] {
    let around = |bits: u128, width: u32| {
        let host_mask = (1 << (width - length)) - 1;
        let (first, last) = (bits & !host_mask, bits | host_mask);
        [first - 1, first, last, last + 1]
    };
    match address.parse().unwrap() {
        IpAddr::V4(v4) => {
            around(v4.to_bits().into(), 32).map(|bits| Ipv4Addr::from_bits(bits as u32).to_string())
        }
        IpAddr::V6(v6) => {
            around(v6.to_bits(), 128).map(|bits| Ipv6Addr::from_bits(bits).to_string())
        }
    }
}
