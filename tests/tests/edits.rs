//! The `host` and `record` commands against a daemon that answers from the kernel.

use std::net::Ipv4Addr;

use fabricdns_tests::*;

const HOSTS: &str = "10.1.0.1 head login\n10.1.1.1 node1\n";

fn start(lab: &Lab) -> Daemon {
    let daemon = lab.head.daemon().flags("--interface eth0");
    daemon.inventory(HOSTS).start()
}

#[test]
fn a_hostlist_is_served_by_the_kernel_with_its_pointers_when_the_command_returns() {
    let lab = Lab::new();
    let (daemon, client) = (start(&lab), lab.client());
    daemon.run("host add gpu[01-64] 10.1.4.1");
    for number in 1..=64 {
        let name = format!("gpu{number:02}.hpc.cluster.");
        let address = format!("10.1.4.{number}");
        assert_eq!(client.addresses(&name), [address.as_str()]);
        assert_eq!(client.names(&address), [name]);
    }
    assert_eq!(daemon.queries("kernel"), 128);
    assert_eq!(daemon.status()["hosts"], 66);
}

#[test]
fn the_serial_rises_with_a_change_and_not_with_a_repeat() {
    let lab = Lab::new();
    let daemon = start(&lab);
    let serial = || daemon.status()["serial"].as_u64().unwrap();
    for command in ["host add a 10.1.4.1", "host remove node1", "host reset a"] {
        let before = serial();
        daemon.run(command);
        let after = serial();
        assert!(after > before, "{command}");
        daemon.run(command);
        assert_eq!(serial(), after, "{command}");
    }
}

#[test]
fn one_bad_part_refuses_the_whole_command() {
    let lab = Lab::new();
    let daemon = start(&lab);
    let before = daemon.run("host list --json");
    let error = daemon.cli(&["host", "add", "a,node1,b", "10.1.4.1"]);
    assert!(error.failure(1).contains("--replace"));
    daemon.files.write("more", "10.1.4.1 a\n10.1.4.300 b\n");
    let error = daemon.cli(&["host", "import", "more"]).failure(1);
    assert!(error.contains("more:2"), "{error}");
    assert_eq!(daemon.run("host list --json"), before);
}

#[test]
fn a_mask_outlasts_a_reload_and_a_restart_and_ends_with_a_reset() {
    let lab = Lab::new();
    let (mut daemon, client) = (start(&lab), lab.client());
    let removal = daemon.cli(&["host", "remove", "head"]);
    assert!([removal.stdout, removal.stderr].concat().contains("mask"));
    daemon.run("reload");
    daemon.restart(Signal::SIGKILL);
    for name in ["head.hpc.cluster", "login.hpc.cluster"] {
        let reply = client.ask(name, RecordType::A);
        assert_eq!(reply.code(), ResponseCode::NXDomain);
    }
    daemon.run("host reset head");
    assert_eq!(client.addresses("login.hpc.cluster"), ["10.1.0.1"]);
    assert_eq!(client.names("10.1.0.1"), ["head.hpc.cluster."]);
}

#[test]
fn every_type_of_record_can_be_added_and_removed() {
    let lab = Lab::new();
    let (daemon, client) = (start(&lab), lab.client());
    let fingerprint = format!("4 2 {}", "ab".repeat(32));
    for (name, record_type, data) in [
        ("a.hpc.cluster", RecordType::A, "10.1.4.1"),
        ("b.hpc.cluster", RecordType::AAAA, "fd00::4"),
        ("9.1.1.10.in-addr.arpa", RecordType::PTR, "a.example.edu."),
        ("c.hpc.cluster", RecordType::CNAME, "head.hpc.cluster."),
        ("_s._tcp.hpc.cluster", RecordType::SRV, "0 1 6817 a.b."),
        ("d.hpc.cluster", RecordType::TXT, "hello"),
        ("e.hpc.cluster", RecordType::MX, "10 head.hpc.cluster."),
        ("f.hpc.cluster", RecordType::SSHFP, &fingerprint),
        ("hpc.cluster", RecordType::NS, "head.hpc.cluster."),
    ] {
        let record = format!("{name} 77 {record_type} {data}");
        let is_served = || {
            let answers = client.ask(name, record_type).answers;
            (answers.iter()).any(|r| r.ttl == 77 && r.data.to_string().eq_ignore_ascii_case(data))
        };
        daemon.cli(&["record", "add", &record]).success();
        assert!(is_served(), "{record}");
        daemon.run(&format!("record remove {name} {record_type}"));
        assert!(!is_served(), "{record}");
    }
}

#[test]
fn the_kernel_tables_grow_with_the_edits() {
    let lab = Lab::new();
    let (daemon, client) = (start(&lab), lab.client());
    daemon.run("host add n[00000-19999] 10.8.0.0");
    assert_eq!(client.addresses("n19999.hpc.cluster"), ["10.8.78.31"]);
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
    assert_eq!(daemon.queries("kernel"), 2);
}

#[test]
fn while_the_kernel_tables_cannot_be_updated_userspace_gives_the_new_answer() {
    let lab = Lab::new();
    let (daemon, client) = (start(&lab), lab.client());
    let pid = daemon.process.pid();
    let limit_descriptors = |limit| {
        lab.head
            .run(&format!("prlimit --pid {pid} --nofile={limit}:"))
    };
    let mut turn = 1;
    // The command's connection takes the last descriptor, and a new map needs another. An earlier
    // connection that is still closing can leave one over, hence the repeats.
    eventually("the kernel's tables fail", || {
        let is_open = |fd: &u32| std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok();
        limit_descriptors((0..).find(|fd| !is_open(fd)).unwrap() + 1);
        turn += 1;
        let address = Ipv4Addr::from_bits(0x0a08_0000 + turn).to_string();
        daemon.run(&format!("host add node1 {address} --replace"));
        limit_descriptors(1024);
        assert_eq!(client.addresses("node1.hpc.cluster"), [address]);
        daemon.queries("userspace") > 0
    });
    assert!(daemon.run("status").contains("tables cannot be updated"));

    let before = daemon.queries("kernel");
    daemon.run("host reset node1");
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
    assert_eq!(daemon.queries("kernel"), before + 1);
}

#[test]
fn replacing_what_a_source_gives_needs_no_remark() {
    let lab = Lab::new();
    let daemon = start(&lab);
    let added = daemon.cli(&["host", "add", "node1", "10.1.1.9", "--replace"]);
    assert!(added.succeeded());
    assert_eq!(added.stderr, "");
}

#[test]
fn a_pointer_that_an_edit_holds_goes_with_its_host_after_a_restart() {
    let lab = Lab::new();
    let daemon = lab.head.daemon().flags("--interface eth0");
    let mut daemon = daemon.inventory("10.1.0.1 head\n10.1.0.1 ctl\n").start();
    daemon.run("host add head 10.1.0.1");
    daemon.restart(Signal::SIGKILL);
    assert_eq!(lab.client().names("10.1.0.1"), ["head.hpc.cluster."]);
    daemon.run("host remove head");
    assert_eq!(lab.client().names("10.1.0.1"), ["ctl.hpc.cluster."]);
}
