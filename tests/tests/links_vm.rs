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

fn is_linux(series: &str) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    release.starts_with(&format!("{series}."))
}

#[test]
fn a_limit_on_locked_memory_is_raised_or_blamed_where_it_counts() {
    let lab = Lab::new();
    let with_hard_limit = |limit: &str| {
        (lab.head.probe_daemon("--interface eth0 --mode tc"))
            .through(&format!("prlimit --memlock=65536:{limit}"))
            .through(SERVICE_CAPABILITIES)
    };
    let mut limit = "65536";
    if is_linux("5.10") {
        let error = with_hard_limit(limit).refused();
        assert!(error.contains("limited to 64 KiB (use `ulimit"), "{error}");
        limit = "unlimited";
    }
    (with_hard_limit(limit).start()).assert_kernel_answers(&[&lab.client()]);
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
    // virtio-net has taken frags since Linux 6.3.
    if is_linux("5.10") || is_linux("6.1") {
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
    daemon.assert_mode("bond0 tc", "a bond with an XDP program");
    assert_eq!(hub.head.programs_on("bond0"), ["tc"]);
    assert_failover(&daemon);

    daemon.args.extend(["--mode".into(), "native".into()]);
    daemon.restart(Signal::SIGTERM);
    daemon.assert_mode("bond0 native", "");
    let warnings = daemon.warnings();
    assert!(
        warnings[0].starts_with("bond0 is in native mode as requested, but"),
        "{warnings:?}"
    );
    assert_failover(&daemon);
}

#[test]
fn a_bond_that_is_made_anew_takes_any_member_and_answers_on_each() {
    let lab = Lab::new();
    let (head, node) = (&lab.head, lab.node());
    connect((head, "eth1"), (node, "eth1"));
    for machine in [head, node] {
        machine.run("ip address flush dev eth0");
    }
    let enslave = |machine: &Machine, members: &[&str]| {
        for member in members {
            machine.run(&format!("ip link set dev {member} down"));
            machine.run(&format!("ip link set dev {member} master bond0"));
        }
    };
    let await_program = || eventually("tc is on", || head.programs_on("bond0") == ["tc"]);
    let add_lacp = "ip link add name bond0 up type bond mode 802.3ad miimon 100 lacp_rate fast";
    head.run(add_lacp);
    let daemon = head.probe_daemon("--interface bond0").start();
    await_program();
    node.run(add_lacp);
    for machine in [head, node] {
        enslave(machine, &["eth0", "eth1"]);
    }
    // Until then a bond sends by members on which its partner still drops everything.
    const COLLECTING_AND_DISTRIBUTING: u8 = 0x30;
    for (machine, member) in [
        (head, "eth0"),
        (head, "eth1"),
        (node, "eth0"),
        (node, "eth1"),
    ] {
        let path = format!("/sys/class/net/{member}/bonding_slave/ad_actor_oper_port_state");
        eventually("LACP has agreed", || {
            let state = machine.enter(|| fs::read_to_string(&path)).unwrap();
            (state.trim().parse::<u8>())
                .is_ok_and(|state| !state & COLLECTING_AND_DISTRIBUTING == 0)
        });
    }
    let [client, _] = add_network(2, (head, "bond0"), (node, "bond0"));
    daemon.await_kernel_answers(&client);

    for machine in [head, node] {
        machine.run("ip link delete dev bond0");
    }
    head.run("ip link add name bond0 up type bond mode balance-alb miimon 100");
    await_program();
    // It has no XDP, so a bond with an XDP program would refuse it.
    head.run("ip link add name plain type dummy");
    enslave(head, &["plain"]);
    head.run("ip link delete dev plain");
    enslave(head, &["eth0", "eth1"]);
    node.run("ip link add name br0 type bridge");
    for port in ["eth0", "eth1"] {
        node.run(&format!("ip link set dev {port} master br0 up"));
    }
    let [client, _] = add_network(3, (head, "bond0"), (node, "br0"));
    let macs = ["eth0", "eth1"].map(|member| {
        let read = || std::fs::read_to_string(format!("/sys/class/net/{member}/address"));
        head.enter(read).unwrap()
    });
    assert_ne!(macs[0], macs[1]);
    for mac in macs {
        node.run(&format!(
            "ip neighbour replace 10.3.0.1 lladdr {mac} dev br0"
        ));
        daemon.await_kernel_answers(&client);
    }
}

#[test]
fn a_driver_without_xdp_gets_tc_and_so_does_one_whose_queues_xdp_would_fix() {
    let hub = Hub::take(3, 2);
    hub.head.run("ip address add 10.1.0.1/16 dev eth0");
    let links = "--interface eth0 --interface eth1";
    let daemon = hub.head.probe_daemon(links).start();
    daemon.assert_mode("eth0 tc", "no native XDP");
    daemon.assert_mode("eth1 tc", "number of queues");
    hub.head.run("ip link set dev eth1 down");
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
