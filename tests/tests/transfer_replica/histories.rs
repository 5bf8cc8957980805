//! A head whose edits are put back, so that it gives its serials to other contents.

use std::fs;

use super::*;

/// The head ends up `lead` serials ahead of what its replicas hold.
fn replicas_converge_after_a_restore(lead: i64) {
    let machine = Machine::new("site");
    let (head, to_head) = server(&machine, 2, &updatable());
    let mut head = head.inventory(HOSTS).start();
    let edits = head.files.path("state/edits");
    let saved = fs::read(&edits).unwrap();
    add_hosts(&to_head, "lost", 120);
    let held = serial(&head);
    let [rack, node, mut single] = [
        (3, format!("{}{}", offering(9), following(&[2]))),
        (4, following(&[3])),
        (5, format!("{}zone = 'hpc.cluster'\n", following(&[2]))),
    ]
    .map(|(host, config)| server(&machine, host, &config).0.start());

    head.process.stop(Signal::SIGTERM);
    fs::write(&edits, saved).unwrap();
    head.restart(Signal::SIGTERM);
    let wanted = held.saturating_add_signed(lead);
    add_hosts(&to_head, "kept", wanted - serial(&head));
    assert_eq!(serial(&head), wanted);

    // A usual reload is a usual refresh.
    rack.run("reload");
    node.run("reload");
    single.restart(Signal::SIGKILL);
    for host in 3..=5 {
        let client = machine.client(([127, 0, 0, host], 53));
        client.await_addresses("lost1.hpc.cluster", &[]);
        assert_eq!(client.addresses("kept1.hpc.cluster"), ["10.1.9.1"]);
        assert_eq!(soa(&client, "hpc.cluster"), soa(&to_head, "hpc.cluster"));
    }
    let client = machine.client(([127, 0, 0, 4], 53));
    assert_eq!(client.names("10.1.9.1"), ["kept1.hpc.cluster."]);
}

#[test]
fn a_restored_head_that_has_passed_the_held_serial_is_copied_afresh() {
    replicas_converge_after_a_restore(10);
}

#[test]
fn a_restored_head_with_the_very_same_serial_is_copied_afresh() {
    replicas_converge_after_a_restore(0);
}

#[test]
fn a_restored_head_with_a_lower_serial_is_copied_afresh() {
    replicas_converge_after_a_restore(-10);
}

#[test]
fn a_zone_that_a_replica_changes_under_one_serial_is_passed_on() {
    let machine = Machine::new("site");
    let _head = server(&machine, 2, &offering(9)).0.inventory(HOSTS).start();
    let rack = server(&machine, 3, &format!("{}{}", offering(4), following(&[2]))).0;
    let rack = rack.inventory("10.1.1.7 pdu\n").start();
    let (node, client) = server(&machine, 4, &following(&[3]));
    let _node = node.start();
    assert_eq!(client.addresses("pdu.hpc.cluster"), ["10.1.1.7"]);
    rack.files.write("inventory", "10.1.1.8 pdu\n");
    client.await_addresses("pdu.hpc.cluster", &["10.1.1.8"]);
}

#[test]
fn within_one_history_only_changes_are_transferred_even_after_a_restart() {
    let machine = Machine::new("site");
    let head = server(&machine, 2, &offering(9)).0.inventory(HOSTS).start();
    let (replica, client) = server(&machine, 3, &following(&[2]));
    let mut replica = replica.env("FABRICDNS_LOG", "debug").start();
    replica.process.stop(Signal::SIGTERM);
    head.run("host add node3 10.1.1.3");
    replica.restart(Signal::SIGTERM);
    client.await_addresses("node3.hpc.cluster", &["10.1.1.3"]);
    let log = replica.process.log();
    assert!(log.contains("IXFR of hpc.cluster"), "{log}");
    assert_eq!(log.matches("AXFR of").count(), 1, "the catalog: {log}");
    assert!(!log.contains("of 2.1.10.in-addr.arpa"), "{log}");
}
