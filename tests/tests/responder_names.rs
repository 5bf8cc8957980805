//! What each kind of name gets from a running daemon, whichever part of it answers.

use fabricdns_tests::{
    Client, Lab, Message,
    RecordType::{self, A, AAAA, NS, PTR, SOA},
    Reply,
    ResponseCode::{self, NXDomain, NoError, Refused},
    Signal, Upstream, question, reverse_name,
};

const HOSTS: &str = "\
127.0.1.1 head
10.1.1.9 node1 login
10.1.1.2 node1
fd00:1::9 node1
10.1.1.3 node2
10.1.1.4 bmc.rack1.hpc.cluster
10.1.1.5 gpu_1
10.1.1.6 2nd
192.0.2.7 license.example.edu
";

/// Asks over UDP and TCP, which must agree.
#[track_caller]
fn ask(client: &Client, name: &str, record_type: RecordType) -> Message {
    let query = question(name, record_type).to_vec().unwrap();
    let reply = client.udp_bytes(&query).unwrap();
    assert_eq!(reply, client.tcp_bytes(&query).unwrap(), "{name}");
    Message::from_vec(&reply).unwrap()
}

#[test]
fn userspace_answers_cluster_names_without_the_upstream() {
    cluster_names_are_answered_here("userspace");
}

#[test]
fn a_native_link_answers_cluster_names_without_the_upstream() {
    cluster_names_are_answered_here("native");
}

fn cluster_names_are_answered_here(mode: &str) {
    let lab = Lab::new();
    let upstream = Upstream::start(lab.node(), 53, |asked| vec![asked.denial(NXDomain, 60)]);
    let daemon = (lab.head.daemon().inventory(HOSTS))
        .file("second", "10.1.1.30 node2\n10.1.1.9 later\n")
        .flags(&format!(
            "--inventory second --interface eth0 --mode {mode} --upstream {}",
            upstream.address
        ))
        .start();
    let positive: [(&str, RecordType, &[&str]); 12] = [
        ("NoDe1.hpc.CLUSTER", A, &["10.1.1.9", "10.1.1.2"]),
        ("node1.hpc.cluster", AAAA, &["fd00:1::9"]),
        ("node2", A, &["10.1.1.3"]),
        ("login.hpc.cluster", A, &["10.1.1.9"]),
        ("gpu_1.hpc.cluster", A, &["10.1.1.5"]),
        ("2nd.hpc.cluster", A, &["10.1.1.6"]),
        ("license.example.edu", A, &["192.0.2.7"]),
        (&reverse_name("10.1.1.9"), PTR, &["node1.hpc.cluster."]),
        (&reverse_name("fd00:1::9"), PTR, &["node1.hpc.cluster."]),
        (&reverse_name("192.0.2.7"), PTR, &["license.example.edu."]),
        ("hpc.cluster", NS, &["ns1.hpc.cluster."]),
        ("ns1.hpc.cluster", A, &["10.1.0.1"]),
    ];
    let negative: [(&str, RecordType, ResponseCode); 7] = [
        ("node2.hpc.cluster", AAAA, NoError),
        ("node2", AAAA, NoError),
        ("rack1.hpc.cluster", A, NoError),
        ("license.example.edu", AAAA, NoError),
        ("node1.hpc.cluster.hpc.cluster", A, NXDomain),
        ("head.hpc.cluster", A, NXDomain),
        (&reverse_name("10.1.1.200"), PTR, NXDomain),
    ];
    for client in [lab.client(), lab.client6()] {
        for (name, record_type, data) in positive {
            let reply = ask(&client, name, record_type);
            assert_eq!(reply.data(), data, "{name}");
            assert!(reply.metadata.authoritative && reply.metadata.recursion_available);
            assert!(reply.answers[0].name.to_ascii().starts_with(name));
        }
        for (name, record_type, code) in negative {
            let reply = ask(&client, name, record_type);
            assert_eq!((reply.code(), reply.answers.len()), (code, 0), "{name}");
            let soa = &reply.authorities[0];
            assert_eq!((soa.record_type(), soa.ttl), (SOA, 5), "{name}");
        }
    }
    assert!(upstream.asked().is_empty());

    let foreign = [
        "www.example.edu",
        "node3",
        &reverse_name("192.0.2.8"),
        &reverse_name("10.1.2.1"),
    ];
    for name in foreign {
        let reply = lab.client().ask(name, A);
        assert_eq!(
            (reply.code(), reply.metadata.authoritative),
            (NXDomain, false)
        );
    }
    assert_eq!(upstream.asked().len(), foreign.len());
    assert_eq!(daemon.queries("forwarded"), 4);
    assert_eq!(
        daemon.queries("kernel") + daemon.queries("userspace"),
        4 * (12 + 7)
    );
    let log = daemon.process.log();
    for warning in ["inventory:1", "underscore", "second:1"] {
        assert!(log.contains(warning), "{log}");
    }
}

#[test]
fn the_serial_rises_with_a_change_and_never_falls() {
    let lab = Lab::new();
    let mut daemon = (lab.head.daemon().inventory(HOSTS))
        .flags("--interface eth0 --mode userspace")
        .start();
    let serial = || {
        let soa = lab.client().ask("hpc.cluster", SOA).data().remove(0);
        let rest = soa
            .strip_prefix("ns1.hpc.cluster. admin.hpc.cluster. ")
            .unwrap();
        rest.split(' ').next().unwrap().parse::<u32>().unwrap()
    };
    let first = serial();
    daemon.run("host add node2 10.1.1.77 --replace");
    assert_eq!(lab.client().addresses("node2"), ["10.1.1.77"]);
    let second = serial();
    daemon.restart(Signal::SIGKILL);
    assert!(first < second && second <= serial());
}

#[test]
fn without_an_upstream_other_names_are_refused() {
    let lab = Lab::new();
    let _daemon = lab
        .head
        .daemon()
        .inventory(HOSTS)
        .flags("--interface eth0")
        .start();
    let reply = ask(&lab.client(), "www.example.edu", A);
    assert_eq!(
        (reply.code(), reply.metadata.recursion_available),
        (Refused, false)
    );
}

#[test]
fn a_client_outside_allow_is_refused() {
    let lab = Lab::new();
    let _daemon = (lab.head.daemon().inventory(HOSTS))
        .config("allow = ['fd00:1::/64']")
        .flags("--interface eth0")
        .start();
    assert_eq!(ask(&lab.client(), "node2", A).code(), Refused);
    assert_eq!(ask(&lab.client6(), "node2", A).data(), ["10.1.1.3"]);
}
