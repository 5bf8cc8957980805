//! VLANs, bonds and real drivers, which only the guests of `cargo xtask vm` are sure to have.
#![cfg(feature = "vm")]

use std::{fs, net::Ipv4Addr};

use fabricdns_tests::*;

/// Adds `eth0.7` to both machines, and returns a client that asks the head over it.
fn add_vlan(head: &Machine, node: &Machine) -> Client {
    for (machine, address) in [(head, "10.7.0.1/16"), (node, "10.7.1.1/16")] {
        machine.run("ip link add link eth0 name eth0.7 up type vlan id 7");
        machine.run(&format!("ip address add {address} dev eth0.7"));
    }
    node.client((Ipv4Addr::new(10, 7, 0, 1), 53))
}

#[test]
fn auto_is_native_on_virtio_until_a_vlan_appears() {
    let hub = Hub::take(0, 1);
    let mut daemon = hub.serve("eth0");
    daemon.assert_mode("eth0 native", "");
    daemon.assert_kernel_answers(&[&hub.client()]);
    hub.client()
        .assert_no_gap_during(|| daemon.restart(Signal::SIGKILL));
    daemon.assert_mode("eth0 native", "");

    add_vlan(&hub.head, &hub.node);
    eventually("tc replaces XDP", || hub.head.programs_on("eth0") == ["tc"]);
    daemon.process.wait_for_log("carries the VLAN eth0.7");
    daemon.assert_kernel_answers(&[&hub.client()]);
}

#[test]
fn mtu_9000_stays_in_the_kernel_whether_or_not_the_driver_takes_frags() {
    let hub = Hub::take(1, 1);
    hub.head.run("ip link set dev eth0 mtu 9000");
    let daemon = hub.serve("eth0");
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    // virtio-net has taken frags since Linux 6.3.
    if release.starts_with("6.1.") {
        daemon.assert_mode("eth0 tc", "refuses XDP at MTU 9000");
    } else {
        daemon.assert_mode("eth0 native", "frags");
    }
    daemon.assert_kernel_answers(&[&hub.client()]);
}

#[test]
fn a_bond_answers_through_a_failover_natively_and_with_tc() {
    let hub = Hub::take(2, 2);
    hub.head
        .run("ip link add name bond0 up type bond mode active-backup miimon 100");
    for member in ["eth0", "eth1"] {
        hub.head.run(&format!("ip link set dev {member} down"));
        hub.head
            .run(&format!("ip link set dev {member} master bond0"));
    }
    let mut daemon = hub.serve("bond0");
    let assert_failover = |daemon: &Daemon| {
        for member in ["eth1", "eth0"] {
            hub.head.run(&format!(
                "ip link set dev bond0 type bond active_slave {member}"
            ));
            daemon.assert_kernel_answers(&[&hub.client()]);
        }
    };
    daemon.assert_mode("bond0 native", "");
    assert_failover(&daemon);

    daemon.args.extend(["--mode".into(), "tc".into()]);
    daemon.restart(Signal::SIGTERM);
    assert_eq!(hub.head.programs_on("bond0"), ["tc"]);
    assert_failover(&daemon);
}

#[test]
fn a_driver_without_xdp_gets_tc() {
    let hub = Hub::take(3, 1);
    let daemon = hub.serve("eth0");
    daemon.assert_mode("eth0 tc", "no native XDP");
    daemon.await_kernel_answers(&hub.client());
}

#[test]
fn a_vlan_and_its_parent_each_answer_for_themselves() {
    let lab = Lab::new();
    let tagged = add_vlan(&lab.head, lab.node());
    let mut daemon = lab
        .head
        .probe_daemon("--interface eth0 --interface eth0.7")
        .start();
    daemon.assert_mode("eth0 tc", "VLAN eth0.7");
    daemon.assert_mode("eth0.7 tc", "vlan device");
    daemon.assert_kernel_answers(&[&lab.client(), &tagged]);
    tagged.assert_no_gap_during(|| daemon.restart(Signal::SIGTERM));

    // A tagged query for the parent's address is the VLAN's business, so the parent passes it.
    lab.node().run("ip route add 10.1.0.1/32 dev eth0.7");
    lab.client().assert_probe();
    assert_eq!(daemon.queries("userspace"), 1);
}
