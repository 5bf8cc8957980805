//! The mode that each kind of link gets, and what it leaves alone.

use std::net::Ipv4Addr;

use fabricdns_tests::*;

const NO_CAPABILITIES: &str = "setpriv --bounding-set=-all --inh-caps=-all";

#[test]
fn auto_takes_tc_on_veth_and_answers_the_heads_own_queries_too() {
    let lab = Lab::new();
    // Without GRO on the peer, a native reply would be lost.
    lab.node().run("ethtool -K eth0 gro off");
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    let interfaces = daemon.interfaces();
    assert!(
        interfaces[0].starts_with("eth0 tc:") && interfaces[0].contains("veth"),
        "{interfaces:?}"
    );
    assert!(interfaces[1].starts_with("lo tc:"), "{interfaces:?}");
    let own = lab.head.client((lab.head.ipv4, 53));
    let own6 = lab.head.client((lab.head.ipv6, 53));
    daemon.assert_kernel_answers(&[&lab.client(), &lab.client6(), &own, &own6]);
    assert!(lab.client().gets_probe_over_tcp());
}

#[test]
fn without_loopback_lo_is_left_alone_even_if_named() {
    for flags in ["--interface eth0", "--interface eth0 lo --mode tc"] {
        let lab = Lab::new();
        let daemon = lab.head.probe_daemon(flags);
        let daemon = daemon.config("loopback = false").start();
        lab.head.client((lab.head.ipv4, 53)).assert_probe();
        assert_eq!(daemon.queries("kernel"), 0);
        daemon.assert_kernel_answers(&[&lab.client()]);

        daemon.files.write("fabricdns.toml", "loopback = true");
        let notes = daemon.cli(&["reload"]).stderr;
        assert!(notes.contains("loopback needs a restart"), "{notes}");
    }
}

#[test]
fn jumbo_frames_are_served_natively_with_frags() {
    let lab = Lab::new();
    for machine in [&lab.head, lab.node()] {
        machine.run("ip link set dev eth0 mtu 9000");
    }
    let _peer = lab.accept_native_replies();
    let daemon = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    daemon.assert_mode("eth0 native", "frags");
    daemon.assert_kernel_answers(&[&lab.client(), &lab.client6()]);

    let listener = lab
        .head
        .enter(|| std::net::UdpSocket::bind((lab.head.ipv4, 9)))
        .unwrap();
    listener.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let sender = lab.node().client((lab.head.ipv4, 9)).udp_socket().unwrap();
    sender.send(&[7; 8900]).unwrap();
    assert_eq!(listener.recv(&mut [0; 9000]).unwrap(), 8900);
}

#[test]
fn a_bridge_is_served_with_tc_and_refuses_native() {
    let lab = Lab::new();
    for line in [
        "ip address flush dev eth0",
        "ip link add name br0 up type bridge",
        "ip link set dev eth0 master br0",
        "ip address add 10.1.0.1/16 dev br0",
    ] {
        lab.head.run(line);
    }
    let error = lab
        .head
        .probe_daemon("--interface br0 --mode native")
        .refused();
    assert!(
        error.contains("br0") && error.contains("no native XDP"),
        "{error}"
    );

    let daemon = lab.head.probe_daemon("--interface br0").start();
    daemon.assert_mode("br0 tc", "bridge");
    daemon.await_kernel_answers(&lab.client());
}

#[test]
fn another_xdp_program_is_never_displaced() {
    let lab = Lab::new();
    let other = lab
        .head
        .probe_daemon("--interface eth0 --listen 10.1.0.1:5353 --mode native")
        .start();
    for mode in ["native", "generic"] {
        let error = lab
            .head
            .probe_daemon(&format!("--interface eth0 --mode {mode}"))
            .refused();
        assert!(error.contains("another XDP program"), "{error}");
    }
    let mut daemon = lab.head.probe_daemon("--interface eth0").start();
    daemon.assert_mode("eth0 tc", "another XDP program");
    daemon.assert_kernel_answers(&[&lab.client()]);
    daemon.process.stop(Signal::SIGINT);
    other.assert_kernel_answers(&[&lab.node().client((lab.head.ipv4, 5353))]);
}

#[test]
fn other_tc_filters_keep_working() {
    let lab = Lab::new();
    lab.head.run("tc qdisc add dev eth0 clsact");
    // It drops every IPv4 packet that reaches it.
    let filter = "filter add dev eth0 ingress protocol ip priority 10 bpf direct-action bytecode";
    let mut add = lab.head.command("tc");
    add.args(filter.split(' '))
        .arg("1,6 0 0 2")
        .finish()
        .success();
    let filters = || lab.head.run("tc filter show dev eth0 ingress");
    let before = filters();

    let mut daemon = lab.head.probe_daemon("--interface eth0 --mode tc").start();
    daemon.assert_kernel_answers(&[&lab.client()]);
    assert!(lab.client6().gets_probe_over_tcp());
    assert!(!lab.client().gets_probe_over_tcp());
    daemon.process.stop(Signal::SIGINT);
    assert_eq!(filters(), before);
}

#[test]
fn a_start_that_fails_on_one_interface_leaves_nothing_on_the_others() {
    let lab = Lab::new();
    lab.head.run("ip link add name br0 up type bridge");
    let setup = lab
        .head
        .probe_daemon("--interface eth0 --interface br0 --mode native");
    assert!(setup.refused().contains("br0"));
    assert!(lab.head.programs_on("eth0").is_empty());
    assert!(lab.head.programs_on("lo").is_empty());
    assert!(lab.head.list(&setup.pin_dir).is_empty());
}

#[test]
fn a_listen_address_alone_finds_its_interface() {
    let lab = Lab::new();
    lab.head.run("ip address add 10.1.0.2/16 dev eth0");
    let daemon = lab.head.probe_daemon("--listen 10.1.0.2:5353").start();
    daemon.assert_mode("eth0 tc", "veth");
    daemon.assert_kernel_answers(&[&lab.node().client((Ipv4Addr::new(10, 1, 0, 2), 5353))]);
    assert!(!lab.node().client((lab.head.ipv4, 5353)).gets_probe());

    let error = lab.head.probe_daemon("--listen 10.1.0.3").refused();
    assert!(error.contains("no interface has that address"), "{error}");
}

#[test]
fn privileges_are_needed_only_where_an_interface_is_named() {
    let lab = Lab::new();
    let unprivileged = |flags| lab.head.probe_daemon(flags).through(NO_CAPABILITIES);
    let error = unprivileged("--interface eth0 --listen 0.0.0.0:5353").refused();
    assert!(
        error.contains("CAP_BPF") && error.contains("--mode userspace"),
        "{error}"
    );

    let daemon = unprivileged("--listen 0.0.0.0:5353").start();
    daemon.assert_mode("eth0 userspace", "not privileged");
    lab.node().client((lab.head.ipv4, 5353)).assert_probe();
    lab.head.client((Ipv4Addr::LOCALHOST, 5353)).assert_probe();
}

#[test]
fn a_kernel_that_refuses_the_program_means_userspace_only_under_auto() {
    let lab = Lab::new();
    // Root in a user namespace has every capability, yet may not use BPF.
    let confined = |mode| {
        let flags = format!("--interface eth0 --listen 0.0.0.0:5353 --mode {mode}");
        lab.head
            .probe_daemon(&flags)
            .through("unshare --user --map-root-user")
    };
    let error = confined("tc").refused();
    assert!(error.contains("eth0") && error.contains("BPF"), "{error}");

    let daemon = confined("auto").start();
    daemon.assert_mode("eth0 userspace", "BPF");
    daemon
        .process
        .wait_for_log("serving eth0 in userspace mode");
    lab.node().client((lab.head.ipv4, 5353)).assert_probe();
}

#[test]
fn loopback_gets_a_program_only_on_request() {
    let head = Machine::new("head");
    let quiet = head.probe_daemon("--listen 127.0.0.53:5353").start();
    assert_eq!(
        quiet.interfaces(),
        ["lo userspace: only loopback addresses are served"]
    );
    head.client((Ipv4Addr::new(127, 0, 0, 53), 5353))
        .assert_probe();
    assert!(head.programs_on("lo").is_empty());

    let daemon = head.probe_daemon("--interface lo").start();
    daemon.assert_kernel_answers(&[&head.client((head.ipv4, 53)), &head.client((head.ipv6, 53))]);
}
