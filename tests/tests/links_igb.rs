//! Native XDP in the driver of a real card, which the guest `igb` of `cargo xtask vm` has.
#![cfg(feature = "vm")]

use std::net::Ipv6Addr;

use fabricdns_tests::*;

/// The card takes seconds to find its link, also after each reset by the driver.
fn await_link(hub: &Hub) {
    eventually("the card carries packets", || {
        hub.client().gets_probe_over_tcp()
    });
}

fn carrier_changes(hub: &Hub) -> String {
    let read = || std::fs::read_to_string("/sys/class/net/eth0/carrier_changes");
    hub.head.enter(read).unwrap()
}

#[test]
fn igb_answers_natively_as_userspace_does_and_keeps_its_link_through_a_restart() {
    let hub = Hub::take(0, 1);
    hub.head.run("ip address add 10.1.0.1/16 dev eth0");
    hub.head.run("ip address add fd00:1::1/64 dev eth0 nodad");
    hub.node.run("ip address add fd00:1::2/64 dev eth0 nodad");
    let flags = "--interface eth0 --mode native";
    let mut daemon = hub.head.probe_daemon(flags).start();
    assert_eq!(hub.head.programs_on("eth0"), ["native"]);
    await_link(&hub);

    let head6 = Ipv6Addr::new(0xfd00, 1, 0, 0, 0, 0, 0, 1);
    let clients = [hub.client(), hub.node.client((head6, 53))];
    for client in &clients {
        daemon.await_kernel_answers(client);
    }
    daemon.assert_kernel_replies_as_userspace(&clients);
    let warnings = daemon.warnings();
    assert!(
        warnings.iter().any(|it| it.contains("jumbo MTU")),
        "{warnings:?}"
    );

    let before = carrier_changes(&hub);
    hub.client()
        .assert_no_gap_during(|| daemon.restart(Signal::SIGKILL));
    assert_eq!(hub.head.programs_on("eth0"), ["native"]);
    assert_eq!(carrier_changes(&hub), before);

    // With any XDP program igb refuses a large MTU, so `auto` must take it off.
    daemon.set_flag("--mode", "auto");
    daemon.restart(Signal::SIGTERM);
    daemon.assert_mode("eth0 tc", "igb refuses a change to a jumbo MTU");
    hub.head.run("ip link set dev eth0 mtu 9000");
    await_link(&hub);
    daemon.await_kernel_answers(&hub.client());

    daemon.process.stop(Signal::SIGINT);
    hub.head.run("ip link set dev eth0 mtu 1500");
    let doctor = "doctor --config /dev/null --interface eth0 --mode native";
    let report = daemon.cli(&doctor.split(' ').collect::<Vec<_>>()).stdout;
    assert!(
        report.contains("the first attach resets the card's queues"),
        "{report}"
    );
}
