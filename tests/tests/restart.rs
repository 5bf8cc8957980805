//! What stays attached when the daemon ends, and how the next one takes it over.

use std::{fs, net::Ipv4Addr};

use fabricdns_tests::*;

fn restarts_leave_no_gap(mode: &str) {
    let lab = Lab::new();
    let setup = lab
        .head
        .probe_daemon(&format!("--interface eth0 --mode {mode}"));
    let mut daemon = setup.through(SERVICE_CAPABILITIES).start();
    lab.client().assert_no_gap_during(|| {
        daemon.restart(Signal::SIGKILL);
        daemon.restart(Signal::SIGTERM);
    });
    assert_eq!(lab.head.programs_on("eth0"), [mode]);
    assert_eq!(lab.head.programs_on("lo"), ["tc"]);
    // Only the new program, and not one left over, knows this name.
    daemon.run("host add late 10.1.9.10");
    daemon.process.signal(Signal::SIGSTOP);
    assert_eq!(lab.client().addresses("late.hpc.cluster"), ["10.1.9.10"]);
}

#[test]
fn restarts_in_native_mode_leave_no_gap() {
    restarts_leave_no_gap("native");
}

#[test]
fn restarts_in_tc_mode_leave_no_gap() {
    restarts_leave_no_gap("tc");
}

#[test]
fn a_restart_in_another_mode_leaves_no_gap_and_no_old_program() {
    let lab = Lab::new();
    let _peer = lab.accept_native_replies();
    let mut daemon = lab.head.probe_daemon("--interface eth0 --mode tc").start();
    lab.client().assert_no_gap_during(|| {
        for mode in ["native", "generic", "tc", "userspace"] {
            daemon.set_flag("--mode", mode);
            daemon.restart(Signal::SIGTERM);
            let expected = if mode == "userspace" {
                vec![]
            } else {
                vec![mode]
            };
            assert_eq!(lab.head.programs_on("eth0"), expected);
        }
    });
    assert!(lab.head.programs_on("lo").is_empty());
    assert!(lab.head.list(&daemon.pin_dir).is_empty());
}

#[test]
fn a_restart_releases_an_interface_that_is_no_longer_served() {
    let lab = Lab::new();
    lab.head.run("ip link add name br0 up type bridge");
    let mut daemon = lab.head.probe_daemon("--interface br0").start();
    assert_eq!(lab.head.programs_on("br0"), ["tc"]);
    daemon.set_flag("--interface", "eth0");
    daemon.restart(Signal::SIGKILL);
    assert!(lab.head.programs_on("br0").is_empty());
    daemon.assert_kernel_answers(&[&lab.client()]);
}

#[test]
fn a_restart_that_fails_leaves_the_old_program_answering() {
    let lab = Lab::new();
    lab.head.run("ip link add name br0 up type bridge");
    let mut daemon = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    daemon.process.stop(Signal::SIGTERM);
    daemon.args.extend(["--interface".into(), "br0".into()]);
    assert!(daemon.refused().contains("br0"));
    lab.client().assert_probe();
}

#[test]
fn the_kernel_answers_for_the_linger_time_and_then_passes() {
    let lab = Lab::new();
    let mut daemon = lab
        .head
        .probe_daemon("--interface eth0")
        .config("linger = \"5s\"")
        .start();
    daemon.process.stop(Signal::SIGKILL);
    lab.client().assert_probe();
    eventually("the kernel stops answering", || !lab.client().gets_probe());
    // Queries now reach whatever serves the port.
    let _successor = lab
        .head
        .probe_daemon("--interface eth0 --mode userspace")
        .start();
    lab.client().assert_probe();
}

#[test]
fn ctrl_c_and_detach_remove_everything_at_once() {
    let lab = Lab::new();
    let mut daemon = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    let assert_clean = |daemon: &Daemon| {
        assert!(lab.head.programs_on("eth0").is_empty());
        assert!(lab.head.programs_on("lo").is_empty());
        assert!(lab.head.list(&daemon.pin_dir).is_empty());
    };
    let detach = format!("detach --pin-dir {}", daemon.pin_dir.display());
    daemon.process.stop(Signal::SIGINT);
    assert_clean(&daemon);

    daemon.restart(Signal::SIGKILL);
    daemon.run(&detach);
    assert_clean(&daemon);

    daemon.restart(Signal::SIGKILL);
    daemon.process.stop(Signal::SIGKILL);
    assert_eq!(lab.head.programs_on("eth0"), ["native"]);
    daemon.run(&detach);
    assert_clean(&daemon);
    daemon.run(&detach);
}

#[test]
fn without_a_bpffs_the_daemon_warns_and_runs_unpinned() {
    let lab = Lab::new();
    let mut setup = lab.head.probe_daemon("--interface eth0 --mode native");
    setup.pin_dir = lab.files.path("pins");
    let mut daemon = setup.start();
    daemon.process.wait_for_log("not on a bpffs");
    daemon.assert_kernel_answers(&[&lab.client()]);
    daemon.process.stop(Signal::SIGTERM);
    assert!(!daemon.process.log().contains("answer on"));
    eventually("the program goes with the daemon", || {
        lab.head.programs_on("eth0").is_empty()
    });
    assert!(!daemon.pin_dir.exists());
}

#[test]
fn daemons_leave_each_others_programs_alone() {
    let lab = Lab::new();
    let mut first = lab.head.probe_daemon("--interface eth0").start();
    // Not even the same pin directory lets a daemon take a running one's programs.
    let mut careless = lab.head.probe_daemon("--listen 127.0.0.1:5353");
    careless.pin_dir = first.pin_dir.clone();
    careless.start().process.stop(Signal::SIGINT);
    first.process.stop(Signal::SIGTERM);

    let mut second = lab.head.probe_daemon("--listen 10.1.0.1:5353").start();
    assert_eq!(lab.head.programs_on("eth0"), ["tc", "tc"]);
    let other_port = lab.node().client((Ipv4Addr::new(10, 1, 0, 1), 5353));
    second.assert_kernel_answers(&[&lab.client(), &other_port]);
    second.process.stop(Signal::SIGINT);
    lab.client().assert_probe();
}

#[test]
fn the_names_of_pins_are_those_that_other_versions_look_for() {
    let lab = Lab::new();
    let daemon = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    let (namespace, index) = lab.head.enter(|| {
        let namespace = fs::metadata("/proc/thread-self/ns/net").unwrap();
        let index = nix::net::if_::if_nametoindex("eth0").unwrap();
        (std::os::unix::fs::MetadataExt::ino(&namespace), index)
    });
    let pin = daemon
        .pin_dir
        .join(format!("fabricdns-{namespace}-{index}-native"));
    assert!(lab.head.list(&daemon.pin_dir).contains(&pin));
}
