//! What a head serves outside its whole zones.

use super::*;

const SETTINGS: &str = "[reverse]\nsubnets = ['10.1.1.0/24', '10.1.2.0/25', 'fd00::/126']\n\
                        [forward]\nzones = { 'lab.hpc.cluster' = ['127.0.0.9'] }\n";
const FOREIGN: &str = "192.0.2.7 license.example.edu\n10.1.2.5 gate.lab.hpc.cluster\nfd00::1 six\n";

/// Asks without recursion, so that what is not a server's own is refused.
#[track_caller]
fn assert_same_answers(head: &Client, replica: &Client) {
    use RecordType::{A, MX, NS, PTR, SOA};
    let addresses = [
        "10.1.2.1",
        "10.1.2.9",
        "10.1.2.99",
        "10.1.2.200",
        "192.0.2.7",
        "192.0.2.8",
    ];
    let addresses = addresses
        .into_iter()
        .chain(["fd00::1", "fd00::2", "fd00::9"]);
    let names = [
        ("license.example.edu", A),
        ("license.example.edu", MX),
        ("other.license.example.edu", A),
        ("example.edu", A),
        ("gate.lab.hpc.cluster", A),
        ("other.lab.hpc.cluster", A),
        ("2.1.10.in-addr.arpa", SOA),
        ("2.1.10.in-addr.arpa", NS),
        ("outside.fabricdns.invalid", SOA),
    ];
    let names = names.map(|(name, kind)| (name.to_owned(), kind));
    for (name, kind) in addresses.map(|a| (reverse_name(a), PTR)).chain(names) {
        let mut query = question(&name, kind);
        query.metadata.recursion_desired = false;
        let [theirs, ours] = [head, replica].map(|client| {
            let reply = client.udp(&query).unwrap();
            let records = reply.answers.iter().chain(&reply.authorities);
            (
                reply.code(),
                Vec::from_iter(records.map(ToString::to_string)),
            )
        });
        assert_eq!(ours, theirs, "{name} {kind}");
    }
}

#[test]
fn replicas_serve_small_subnets_and_foreign_names_as_the_head_does() {
    let machine = Machine::new("site");
    let (head, to_head) = server(&machine, 2, &format!("{}{SETTINGS}", offering(3)));
    let head = head.inventory(&format!("{HOSTS}{FOREIGN}")).start();
    let rack = server(&machine, 3, &format!("{}{}", offering(4), following(&[2])));
    let rack = rack.0.start();
    let (node, client) = server(&machine, 4, &following(&[3]));
    let mut node = node.start();
    assert_eq!(client.addresses("license.example.edu"), ["192.0.2.7"]);
    assert_eq!(client.names("10.1.2.1"), ["node2.hpc.cluster."]);
    assert_same_answers(&to_head, &client);
    let refusal = rack.cli(&["record", "add", "9.2.1.10.in-addr.arpa. PTR x"]);
    assert!(refusal.failure(1).contains("primary"));

    head.run("host remove node2");
    head.run("host add node9 10.1.2.9");
    head.run("host add license.example.edu 192.0.2.8 --replace");
    client.await_addresses("license.example.edu", &["192.0.2.8"]);
    assert_same_answers(&to_head, &client);

    drop(rack);
    node.restart(Signal::SIGKILL);
    assert_same_answers(&to_head, &client);
}

#[test]
fn they_are_not_served_from_an_expired_copy() {
    let machine = Machine::new("site");
    let config = format!(
        "{}{SETTINGS}[soa]\nrefresh = 1\nretry = 1\nexpire = 3\n",
        offering(9)
    );
    let head = server(&machine, 2, &config).0;
    let head = head.inventory(&format!("{HOSTS}{FOREIGN}")).start();
    let (replica, client) = server(&machine, 3, &following(&[2]));
    let _replica = replica.start();
    client.await_addresses("license.example.edu", &["192.0.2.7"]);
    drop(head);
    let code = |name: &str| client.ask(name, RecordType::A).code();
    eventually("the copy expires", || {
        code("node1.hpc.cluster") == ResponseCode::ServFail
    });
    for name in ["license.example.edu", &reverse_name("10.1.2.1")] {
        assert_eq!(code(name), ResponseCode::Refused, "{name}");
    }
}
