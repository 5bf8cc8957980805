//! fabricdns as a primary, seen by a client that speaks the protocol itself.

use std::{net::UdpSocket, time::Duration};

use fabricdns_tests::*;
use hickory_proto::{
    op::OpCode,
    rr::{Name, RData, Record, rdata::SOA},
};

const DOMAIN: &str = "hpc.cluster";
const CATALOG: &str = "catalog.fabricdns.invalid";
const HOSTS: &str = "10.1.1.1 node1\n10.1.2.1 node2\n";
const OPEN: &str = "[transfer]\nallow = ['127.0.0.0/8']\n";

fn primary(config: &str, hosts: &str) -> (Daemon, Client) {
    let machine = Machine::new("head");
    let daemon = machine.daemon().inventory(hosts);
    let daemon = daemon.flags("--listen 127.0.0.53 --mode userspace");
    let daemon = daemon.config_with_keys(config, &[TestKey::SITE, TestKey::OTHER]);
    (daemon.start(), machine.client(([127, 0, 0, 53], 53)))
}

fn axfr(zone: &str) -> Message {
    question(zone, RecordType::AXFR)
}

/// As dig asks, with an SOA record that has nothing but the serial.
fn ixfr(serial: u32) -> Message {
    ixfr_naming(Name::root(), serial)
}

fn ixfr_naming(primary: Name, serial: u32) -> Message {
    let mut query = question(DOMAIN, RecordType::IXFR);
    let soa = SOA::new(primary, Name::root(), serial, 0, 0, 0, 0);
    let zone = query.queries[0].name().clone();
    query.add_authority(Record::from_rdata(zone, 0, RData::SOA(soa)));
    query
}

fn serial(daemon: &Daemon) -> u32 {
    daemon.status()["serial"].as_u64().unwrap() as u32
}

/// The serials and addresses of a reply, in order.
fn outline(reply: &Message) -> Vec<String> {
    let word = |record: &Record| match &record.data {
        RData::SOA(soa) => Some(soa.serial.to_string()),
        RData::A(address) => Some(address.to_string()),
        _ => None,
    };
    reply.answers.iter().filter_map(word).collect()
}

fn many_hosts(count: u32) -> String {
    let line = |n| format!("10.2.{}.{} node{n}\n", n / 250, n % 250 + 1);
    (0..count).map(line).collect()
}

#[test]
fn each_list_that_is_set_must_hold_and_nobody_may_transfer_by_default() {
    use ResponseCode::{NoError as Yes, Refused as No};
    for (settings, expected) in [
        ("", [No, No, No]),
        ("allow = ['127.0.0.0/8']", [Yes, Yes, Yes]),
        ("keys = ['site']", [No, Yes, No]),
        ("keys = ['site']\nallow = ['127.0.0.0/8']", [No, Yes, No]),
        ("keys = ['site']\nallow = ['10.0.0.0/8']", [No, No, No]),
    ] {
        let (_daemon, client) = primary(&format!("[transfer]\n{settings}"), HOSTS);
        for query in [axfr(DOMAIN), ixfr(1), axfr(CATALOG)] {
            let [site, other] = [TestKey::SITE, TestKey::OTHER].map(|k| k.sign(query.clone(), 0));
            let replies = [query, site, other].map(|query| client.tcp(&query).unwrap());
            assert_eq!(replies.each_ref().map(Reply::code), expected, "{settings}");
            assert!((replies.iter()).all(|r| r.answers.is_empty() == (r.code() == No)));
        }
    }
}

#[test]
fn every_message_of_a_long_transfer_is_signed() {
    let (_daemon, client) = primary("[transfer]\nkeys = ['site']", &many_hosts(3000));
    let (mut query, now) = (axfr(DOMAIN), std::time::UNIX_EPOCH.elapsed().unwrap());
    let verifier = query.finalize(&TestKey::SITE.signer(), now.as_secs());
    let (mut verifier, mut stream) = (verifier.unwrap().unwrap(), client.tcp_stream().unwrap());
    Client::write_frame(&mut stream, &query.to_vec().unwrap()).unwrap();
    let (mut messages, mut types) = (0, Vec::new());
    while types.len() < 2 || types.last() != Some(&RecordType::SOA) {
        let message = Client::read_frame(&mut stream).unwrap();
        let message = verifier.verify(&message).unwrap();
        types.extend(message.answers.iter().map(Record::record_type));
        messages += 1;
    }
    assert!(messages > 2);
    let addresses = types.iter().filter(|kind| **kind == RecordType::A);
    assert!((3000..=3001).contains(&addresses.count()), "hosts and ns1");
}

#[test]
fn ixfr_gives_the_changes_or_else_the_whole_zone() {
    let (daemon, client) = primary(OPEN, HOSTS);
    let first = serial(&daemon);
    assert_eq!(client.tcp(&ixfr(first)).unwrap().answers.len(), 1);
    daemon.run("host add node1 10.1.1.7 --replace");
    let [old, new] = [first, serial(&daemon)].map(|serial| serial.to_string());
    let changes = [&new, &old, "10.1.1.1", &new, "10.1.1.7", &new];
    assert_eq!(outline(&client.tcp(&ixfr(first)).unwrap()), changes);
    assert_eq!(outline(&client.udp(&ixfr(first)).unwrap()), changes);

    let whole = outline(&client.tcp(&ixfr(first - 1)).unwrap());
    assert!(whole.contains(&"10.1.2.1".into()) && !whole.contains(&old));

    daemon.run("host add gpu[1-100] 10.1.3.1");
    let too_large = client.udp(&ixfr(first)).unwrap();
    assert_eq!(outline(&too_large), [serial(&daemon).to_string()]);
}

#[test]
fn changes_go_only_to_a_client_that_has_their_base_from_us() {
    let (daemon, client) = primary(OPEN, HOSTS);
    let server = Name::from_ascii("ns1.hpc.cluster.").unwrap();
    let is_whole = |query| outline(&client.tcp(&query).unwrap()).contains(&"10.1.2.1".into());
    let change = |host| {
        let before = serial(&daemon);
        // Makes the journal take note of this serial, and hands out nothing.
        assert_eq!(client.tcp(&ixfr(before)).unwrap().answers.len(), 1);
        daemon.run(&format!("host add node1 10.1.1.{host} --replace"));
        before
    };
    let (first, second, _) = (change(2), change(3), change(4));
    assert!(is_whole(ixfr_naming(server.clone(), first)));
    assert!(is_whole(ixfr(second)));
    for host in [5, 6] {
        let received = change(host);
        assert!(!is_whole(ixfr_naming(server.clone(), received)));
    }
}

#[test]
fn only_zones_that_are_wholly_ours_are_listed_and_transferred() {
    let config = format!("{OPEN}[reverse]\nsubnets = ['10.1.1.0/24', '10.1.2.0/25']");
    let (_daemon, client) = primary(&config, HOSTS);
    let catalog = client.tcp(&axfr(CATALOG)).unwrap();
    let members = catalog
        .answers
        .iter()
        .filter(|r| r.record_type() == RecordType::PTR);
    let mut members: Vec<_> = members.map(|record| record.data.to_string()).collect();
    members.sort();
    assert_eq!(members, ["1.1.10.in-addr.arpa.", "hpc.cluster."]);
    let version = client.ask(&format!("version.{CATALOG}"), RecordType::TXT);
    assert_eq!(version.data(), ["2"]);

    let code = |zone| client.tcp(&axfr(zone)).unwrap().code();
    assert_eq!(code("2.1.10.in-addr.arpa"), ResponseCode::Refused);
    assert_eq!(code("node1.hpc.cluster"), ResponseCode::NotAuth);
    assert_eq!(
        client.udp(&axfr(DOMAIN)).unwrap().code(),
        ResponseCode::NotImp
    );
}

#[test]
fn a_signed_question_gets_a_signed_answer_that_fits() {
    let many: String = (1..=28).map(|n| format!("10.1.9.{n} many\n")).collect();
    let (_daemon, client) = primary("", &format!("{HOSTS}{many}"));
    let ask = |name| client.udp(&TestKey::SITE.sign(question(name, RecordType::A), 0));
    let reply = ask("node1.hpc.cluster").unwrap();
    assert!(reply.signature.is_some());
    assert_eq!(reply.data(), ["10.1.1.1"]);

    assert_eq!(client.addresses("many.hpc.cluster").len(), 28);
    let reply = ask("many.hpc.cluster").unwrap();
    assert!(reply.signature.is_some() && reply.metadata.truncation);
}

#[test]
fn notify_is_repeated_until_answered_and_names_only_what_changed() {
    let (daemon, _) = primary(&format!("{OPEN}notify = ['127.0.0.9:5300']"), HOSTS);
    let secondary = (daemon.machine.enter(|| UdpSocket::bind("127.0.0.9:5300"))).unwrap();
    secondary.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let next = |is_answered| {
        let mut buffer = [0; 512];
        let (len, sender) = secondary.recv_from(&mut buffer).unwrap();
        let notify = Message::from_vec(&buffer[..len]).unwrap();
        assert_eq!(notify.metadata.op_code, OpCode::Notify);
        assert_eq!(sender.ip().to_string(), "127.0.0.53");
        if is_answered {
            let reply = Message::response(notify.metadata.id, OpCode::Notify);
            secondary.send_to(&reply.to_vec().unwrap(), sender).unwrap();
        }
        notify.queries[0].name().to_string()
    };
    let answer_all = |count| {
        let mut zones = std::collections::BTreeSet::new();
        while zones.len() < count {
            zones.insert(next(true));
        }
        Vec::from_iter(zones)
    };
    assert_eq!(next(false), next(false));
    answer_all(4);

    daemon.run("host add node3 10.1.2.3");
    let expected = [
        "2.1.10.in-addr.arpa.",
        "catalog.fabricdns.invalid.",
        "hpc.cluster.",
    ];
    assert_eq!(answer_all(3), expected);
    secondary
        .set_read_timeout(Some(Duration::from_millis(300)))
        .unwrap();
    assert!(secondary.recv(&mut [0; 512]).is_err());
}

#[test]
fn a_client_that_stops_reading_holds_up_nothing_and_is_dropped() {
    let (daemon, client) = primary(OPEN, &many_hosts(20_000));
    for setting in ["tcp_rmem", "tcp_wmem"] {
        let path = format!("/proc/sys/net/ipv4/{setting}");
        (daemon
            .machine
            .enter(|| std::fs::write(path, "4096 8192 8192")))
        .unwrap();
    }
    // Only a listener that is made afterwards has the small buffers.
    let mut daemon = daemon;
    daemon.restart(Signal::SIGTERM);
    let mut stalled = client.tcp_stream().unwrap();
    Client::write_frame(&mut stalled, &axfr(DOMAIN).to_vec().unwrap()).unwrap();
    Client::read_frame(&mut stalled).unwrap();

    daemon.run("host add late 10.1.1.9");
    let reply = client.ask_tcp("late.hpc.cluster", RecordType::A);
    assert_eq!(reply.data(), ["10.1.1.9"]);
    let reverse = client.tcp(&axfr("1.1.10.in-addr.arpa")).unwrap();
    assert!(reverse.data().contains(&"late.hpc.cluster.".into()));
    daemon.process.wait_for_log("the client stopped reading");
}
