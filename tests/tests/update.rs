//! RFC 2136 updates on the wire. What each operation does is tested beside its code.

use fabricdns_tests::*;
use hickory_proto::{
    op::OpCode,
    rr::{
        DNSClass, Name, RData, Record,
        rdata::{A, tsig::TsigError},
    },
};

fn server(machine: &Machine, host: u8, config: &str) -> (DaemonBuilder, Client) {
    let flags = format!("--listen 127.0.0.{host} --mode userspace");
    let daemon = machine.daemon().flags(&flags);
    let daemon = daemon.config_with_keys(config, &[TestKey::SITE, TestKey::OTHER]);
    (daemon, machine.client(([127, 0, 0, host], 53)))
}

fn head(config: &str) -> (Daemon, Client) {
    let (daemon, client) = server(&Machine::new("head"), 1, config);
    (daemon.inventory("10.1.1.1 node1\n").start(), client)
}

/// Adds `name` with 10.1.1.`host`, provided that the name is not in use.
fn claim(zone: &str, name: &str, host: u8) -> Message {
    let mut update = question(zone, RecordType::SOA);
    update.metadata.op_code = OpCode::Update;
    let name = Name::from_ascii(format!("{name}.")).unwrap();
    let mut unused = Record::update0(name.clone(), 0, RecordType::ANY);
    unused.dns_class = DNSClass::NONE;
    update.add_answer(unused);
    update.add_authority(Record::from_rdata(
        name,
        60,
        RData::A(A::new(10, 1, 1, host)),
    ));
    update
}

fn signed_claim() -> Message {
    TestKey::SITE.sign(claim("hpc.cluster", "pod.hpc.cluster", 9), 0)
}

#[test]
fn an_acknowledged_update_is_a_host_and_survives_a_kill() {
    let (mut daemon, client) = head("[update]\nkeys = ['site']");
    assert_eq!(
        client.udp(&signed_claim()).unwrap().code(),
        ResponseCode::NoError
    );
    assert_eq!(client.addresses("pod"), ["10.1.1.9"]);
    daemon.restart(Signal::SIGKILL);
    assert_eq!(client.names("10.1.1.9"), ["pod.hpc.cluster."]);
    assert_eq!(daemon.status()["hosts"], 2);
    daemon.run("host remove pod");
    assert_eq!(
        client.tcp(&signed_claim()).unwrap().code(),
        ResponseCode::NoError
    );
}

#[test]
fn nobody_may_update_by_default() {
    let (_daemon, client) = head("[transfer]\nkeys = ['site']");
    assert_eq!(
        client.udp(&signed_claim()).unwrap().code(),
        ResponseCode::Refused
    );
}

#[test]
fn each_fault_gets_the_reply_that_the_rfcs_prescribe() {
    use ResponseCode::{NotAuth, NotZone, Refused};
    let (daemon, client) = head("[update]\nkeys = ['site']");
    let (site, mut unknown) = (TestKey::SITE, TestKey::SITE);
    unknown.name = "unknown";
    let ours = || claim("hpc.cluster", "pod.hpc.cluster", 9);
    let foreign = |zone| site.sign(claim(zone, "pod.example.org", 9), 0);
    let serial = daemon.status()["serial"].clone();
    // With the reply's TSIG error, and whether that record has a MAC.
    for (update, code, signature) in [
        (ours(), Refused, None),
        (TestKey::OTHER.sign(ours(), 0), Refused, Some((None, true))),
        (
            unknown.sign(ours(), 0),
            NotAuth,
            Some((Some(TsigError::BadKey), false)),
        ),
        (
            TestKey::MISMATCHED.sign(ours(), 900),
            NotAuth,
            Some((Some(TsigError::BadSig), false)),
        ),
        (
            site.sign(ours(), 900),
            NotAuth,
            Some((Some(TsigError::BadTime), true)),
        ),
        (foreign("example.org"), NotAuth, Some((None, true))),
        (foreign("hpc.cluster"), NotZone, Some((None, true))),
    ] {
        let reply = client.udp(&update).unwrap();
        let tsig = reply.signature.as_ref().map(|record| &record.data);
        let tsig = tsig.map(|tsig| (tsig.error, !tsig.mac.is_empty()));
        assert_eq!((reply.code(), tsig), (code, signature));
    }
    assert_eq!(daemon.status()["serial"], serial);
    assert!(!daemon.process.log().contains(site.base64));
}

#[test]
fn of_racing_claims_to_one_name_exactly_one_wins() {
    let (_daemon, client) = head("[update]\nkeys = ['site']");
    let sockets = (10..26).map(|host| {
        let update = TestKey::SITE.sign(claim("hpc.cluster", "pod.hpc.cluster", host), 0);
        let socket = client.udp_socket().unwrap();
        socket.send(&update.to_vec().unwrap()).unwrap();
        (host, socket)
    });
    let mut winners = Vec::new();
    for (host, socket) in sockets.collect::<Vec<_>>() {
        let mut reply = [0; 512];
        let len = socket.recv(&mut reply).unwrap();
        match Message::from_vec(&reply[..len]).unwrap().code() {
            ResponseCode::NoError => winners.push(format!("10.1.1.{host}")),
            code => assert_eq!(code, ResponseCode::YXDomain),
        }
    }
    assert_eq!(winners.len(), 1);
    assert_eq!(client.addresses("pod"), winners);
}

#[test]
fn a_replica_refuses_updates() {
    let (head, _) = head("[transfer]\nkeys = ['site']");
    let config = "[update]\nkeys = ['site']\n\
                  [[source]]\ntype = 'transfer'\nprimaries = ['127.0.0.1']\nkey = 'site'";
    let (replica, client) = server(&head.machine, 2, config);
    let _replica = replica.start();
    assert_eq!(
        client.udp(&signed_claim()).unwrap().code(),
        ResponseCode::Refused
    );
}

#[test]
fn a_reload_takes_a_new_secret() {
    let (daemon, client) = head("[update]\nkeys = ['site']");
    daemon.files.write("site.key", TestKey::MISMATCHED.base64);
    daemon.run("reload");
    assert_eq!(
        client.udp(&signed_claim()).unwrap().code(),
        ResponseCode::NotAuth
    );
    let update = TestKey::MISMATCHED.sign(claim("hpc.cluster", "pod.hpc.cluster", 9), 0);
    assert_eq!(client.udp(&update).unwrap().code(), ResponseCode::NoError);
}
