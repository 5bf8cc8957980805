//! Addresses and interfaces that change under a running daemon.

use std::{
    net::{IpAddr, Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use fabricdns_tests::*;

#[test]
fn a_floating_address_is_served_while_it_is_there() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    for (address, prefix) in [("10.1.0.100", 32), ("fd00:1::100", 128)] {
        let client = lab.node().client((address.parse::<IpAddr>().unwrap(), 53));
        lab.head
            .run(&format!("ip address add {address}/{prefix} dev eth0"));
        daemon.await_kernel_answers(&client);
        assert!(client.gets_probe_over_tcp());

        // The node still has the head's MAC address for it, so its queries keep arriving.
        lab.head
            .run(&format!("ip address delete {address}/{prefix} dev eth0"));
        eventually("the address is no longer answered", || !client.gets_probe());
    }
    daemon.assert_kernel_answers(&[&lab.client()]);
}

#[test]
fn a_standby_waits_for_its_listen_address_and_serves_it_within_a_second() {
    let lab = Lab::new();
    let daemon = lab
        .head
        .probe_daemon("--interface eth0 --listen 10.1.0.100")
        .start();
    daemon.process.wait_for_log("waiting for it");
    let client = lab.node().client((Ipv4Addr::new(10, 1, 0, 100), 53));
    lab.head.run("ip address add 10.1.0.100/32 dev eth0");
    let arrival = Instant::now();
    eventually("the address is served", || client.gets_probe());
    assert!(
        arrival.elapsed() < Duration::from_secs(1),
        "{:?}",
        arrival.elapsed()
    );
    assert!(!lab.client().gets_probe());
}

#[test]
fn a_floating_address_whose_port_is_taken_is_served_once_it_is_free() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    lab.head
        .enter(|| std::fs::write("/proc/sys/net/ipv4/ip_nonlocal_bind", "1"))
        .unwrap();
    let other_server = lab.head.enter(|| UdpSocket::bind("10.1.0.100:53")).unwrap();
    lab.head.run("ip address add 10.1.0.100/32 dev eth0");
    let shows = |field: &str| daemon.status()[field].to_string().contains("10.1.0.100");
    eventually("status warns", || shows("warnings"));
    assert!(!shows("listen"));
    let client = lab.node().client((Ipv4Addr::new(10, 1, 0, 100), 53));
    assert!(
        !client.gets_probe(),
        "the kernel answers for the other server"
    );

    drop(other_server);
    daemon.await_kernel_answers(&client);
    assert!(client.gets_probe_over_tcp());
    assert!(shows("listen") && !shows("warnings"));
}

#[test]
fn a_new_mac_address_is_followed() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    lab.head
        .run("ip link set dev eth0 address 02:00:00:00:00:53");
    lab.node().run("ip neighbour flush dev eth0");
    daemon.await_kernel_answers(&lab.client());
}

#[test]
fn a_recreated_interface_is_attached_again() {
    for mode in ["native", "tc"] {
        let lab = Lab::new();
        let daemon = lab
            .head
            .probe_daemon(&format!("--interface eth0 --mode {mode}"))
            .start();
        let pins = lab.head.list(&daemon.pin_dir).len();
        lab.head.run("ip link delete dev eth0");
        daemon.process.wait_for_log("the interface is gone");

        connect((&lab.head, "eth0"), (lab.node(), "eth0"));
        for machine in [&lab.head, lab.node()] {
            machine.run(&format!("ip address add {}/16 dev eth0", machine.ipv4));
        }
        daemon.await_kernel_answers(&lab.client());
        assert_eq!(lab.head.programs_on("eth0"), [mode]);
        assert_eq!(lab.head.list(&daemon.pin_dir).len(), pins);
    }
}

#[test]
fn the_program_goes_with_the_name_when_an_interface_is_renamed() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    let rename = |from: &str, to: &str| {
        lab.head.run(&format!("ip link set dev {from} down"));
        lab.head
            .run(&format!("ip link set dev {from} name {to} up"));
    };
    rename("eth0", "other0");
    eventually("the program is removed", || {
        lab.head.programs_on("other0").is_empty()
    });
    eventually("the address is no longer served", || {
        !lab.client().gets_probe()
    });
    rename("other0", "eth0");
    daemon.await_kernel_answers(&lab.client());
}

#[test]
fn a_change_is_seen_even_if_its_notification_was_dropped() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    lab.head.run("ip link add name busy0 type bridge");
    let noise: String = (0..2000)
        .map(|n| format!("link set dev busy0 mtu {}\n", 1300 + n % 2))
        .collect();
    let batch = lab
        .files
        .write("batch", noise + "address add 10.1.0.100/32 dev eth0\n");

    daemon.process.signal(Signal::SIGSTOP);
    lab.head.run(&format!("ip -batch {}", batch.display()));
    let sockets = lab.head.run("cat /proc/net/netlink");
    let drops = |line: &str| {
        line.split_whitespace()
            .nth(8)
            .is_some_and(|count| count != "0")
    };
    assert!(
        sockets.lines().skip(1).any(drops),
        "nothing overflowed:\n{sockets}"
    );
    daemon.process.signal(Signal::SIGCONT);
    daemon.await_kernel_answers(&lab.node().client((Ipv4Addr::new(10, 1, 0, 100), 53)));
}
