//! A start that cannot work gives one clear error and leaves nothing attached.

use std::net::{TcpListener, UdpSocket};

use fabricdns_tests::{DaemonBuilder, Lab, Machine, RecordType, Reply, connect};

fn serving(lab: &Lab, flags: &str) -> DaemonBuilder {
    lab.head.daemon().inventory(&lab.hosts()).flags(flags)
}

/// What is attached to the links, as far as it can outlive a process without a pin.
fn attachments(machine: &Machine) -> Vec<String> {
    let links = machine.run("ip link show");
    let xdp = links.lines().filter(|line| line.contains("prog/xdp"));
    let filters =
        ["lo", "eth0"].map(|link| machine.run(&format!("tc filter show dev {link} ingress")));
    xdp.map(str::to_owned).chain(filters).collect()
}

#[track_caller]
fn assert_refused(daemon: &DaemonBuilder, mentions: &[&str]) {
    let before = attachments(&daemon.machine);
    let log = daemon.refused();
    let is_error = |line: &&str| line.to_lowercase().contains("error:");
    let errors: Vec<_> = log.lines().filter(is_error).collect();
    assert_eq!(errors.len(), 1, "{log}");
    for text in mentions {
        assert!(errors[0].contains(text), "the error lacks {text:?}:\n{log}");
    }
    assert_eq!(attachments(&daemon.machine), before);
    let pins = daemon.machine.list(&daemon.pin_dir);
    assert!(pins.is_empty(), "{pins:?}");
    assert!(!daemon.socket().exists());
}

#[test]
fn a_missing_privilege_is_named() {
    let lab = Lab::new();
    let plain_user = serving(&lab, "--interface eth0").unprivileged(&[]);
    assert_refused(&plain_user, &["root", "CAP_"]);
    for mode in ["auto", "native"] {
        let daemon = serving(&lab, &format!("--interface eth0 --mode {mode}"));
        assert_refused(&daemon.unprivileged(&["net_bind_service"]), &["CAP_BPF"]);
    }
}

#[test]
fn an_unknown_interface_is_named_beside_the_known_ones() {
    let lab = Lab::new();
    let daemon = serving(&lab, "--interface eth0 --interface ens9");
    assert_refused(&daemon, &["ens9", "eth0"]);
}

#[test]
fn a_udp_port_in_use_is_named() {
    let lab = Lab::new();
    let _holder = lab.head.enter(|| UdpSocket::bind("10.1.0.1:53")).unwrap();
    assert_refused(
        &serving(&lab, "--interface eth0"),
        &["10.1.0.1:53", "in use"],
    );
}

#[test]
fn a_tcp_port_in_use_is_named() {
    let lab = Lab::new();
    let _holder = lab.head.enter(|| TcpListener::bind("10.1.0.1:53")).unwrap();
    assert_refused(
        &serving(&lab, "--interface eth0"),
        &["10.1.0.1:53", "in use"],
    );
}

#[test]
fn a_second_daemon_does_not_share_the_port_of_the_first() {
    let lab = Lab::new();
    let first = serving(&lab, "--interface eth0").start();
    assert_refused(&serving(&lab, "--interface eth0"), &[":53", "in use"]);
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
    assert_eq!(first.queries("kernel"), 1);
}

#[test]
fn another_xdp_program_is_left_in_place_and_other_links_are_left_bare() {
    let lab = Lab::new();
    connect((&lab.head, "eth1"), (lab.node(), "eth1"));
    lab.head.run("ip address add 10.2.0.1/16 dev eth1");
    let _other = serving(
        &lab,
        "--interface eth1 --listen 10.2.0.1:5353 --mode native",
    )
    .start();
    for mode in ["native", "generic"] {
        let daemon = serving(
            &lab,
            &format!("--interface eth0 --interface eth1 --mode {mode}"),
        );
        assert_refused(&daemon, &["eth1", "another XDP program"]);
    }
}

#[test]
fn a_bad_setting_is_located() {
    let lab = Lab::new();
    for (setting, key) in [("tll = 60", "tll"), ("mode = \"fast\"", "fast")] {
        let daemon = serving(&lab, "--interface eth0").config(&format!("\n{setting}\n"));
        assert_refused(&daemon, &["fabricdns.toml:2", key]);
    }
}

#[test]
fn a_missing_inventory_is_named() {
    let lab = Lab::new();
    let daemon = serving(&lab, "--interface eth0 --inventory absent.csv");
    assert_refused(&daemon, &["absent.csv"]);
}

#[test]
fn userspace_mode_needs_no_privilege() {
    let machine = Machine::new("laptop");
    let daemon = (machine.daemon().inventory("10.1.1.1 node1\n"))
        .flags("--mode userspace --listen 127.0.0.1:5353")
        .unprivileged(&[])
        .start();
    let client = machine.client((machine.ipv4, 5353));
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
    assert_eq!(client.ask_tcp("node1", RecordType::A).data(), ["10.1.1.1"]);
    assert_eq!(
        (daemon.queries("kernel"), daemon.queries("userspace")),
        (0, 2)
    );
}
