//! Transfers and updates with Knot, BIND's nsupdate and nftables.
#![cfg(feature = "peers")]

use std::time::Duration;

use fabricdns_tests::*;

const HOSTS: &str = "10.1.1.1 node1\n10.1.2.1 node2\n";
const KEY: TestKey = TestKey::SITE;
const FOLLOW_HEAD: &str = "[[source]]\ntype = 'transfer'\nprimaries = ['10.1.0.1']\nkey = 'site'";

fn fabricdns_on(machine: &Machine, config: &str) -> DaemonBuilder {
    let daemon = machine.daemon().flags("--interface eth0");
    daemon.config_with_keys(config, &[KEY])
}

/// Starts Knot on `machine`, where the remote and the ACL named `peer` stand for `peer`.
fn knot(lab: &Lab, machine: &Machine, peer: &Machine, zones: &str) -> Process {
    let (dir, own, peer) = (lab.files.dir().display(), machine.ipv4, peer.ipv4);
    let config = format!(
        "server:\n  rundir: {dir}\n  listen: {own}@53\n  \
           udp-workers: 1\n  tcp-workers: 1\n  background-workers: 1\n\
         log:\n  - target: stderr\n    any: info\n\
         database:\n  storage: {dir}\n\
         key:\n  - id: site\n    algorithm: hmac-sha256\n    secret: {}\n\
         remote:\n  - id: peer\n    address: {peer}@53\n    key: site\n\
         acl:\n  - id: peer\n    key: site\n    action: [transfer, notify, update]\n\
         {zones}",
        KEY.base64
    );
    let config = config.replace("{dir}", &dir.to_string());
    let config = lab.files.write("knot.conf", config);
    let knot = machine.command("knotd").arg("-c").arg(config).background();
    knot.wait_for_log("server started");
    knot
}

/// Knot on the head node, as the primary of the domain and one reverse zone.
fn knot_primary(lab: &Lab, catalog: &str) -> Process {
    let apex = "$TTL 60\n@ SOA dns.site.example. root.site.example. 41 3600 600 86400 7\n\
                @ NS dns.site.example.\n";
    let hosts = (0..3000).map(|n| format!("cpu{n} A 10.2.{}.{}\n", n / 250, n % 250));
    let hosts: String = hosts.collect();
    let forward = format!("{apex}node1 A 10.1.1.1\n@ MX 5 node1\n{hosts}");
    lab.files.write("hpc.cluster.zone", forward);
    let reverse = format!("{apex}1.1 PTR node1.hpc.cluster.\n");
    lab.files.write("1.10.in-addr.arpa.zone", reverse);
    let zones = format!(
        "template:\n  - id: default\n    storage: {{dir}}\n    acl: peer\n    notify: peer\n\
         zone:\n{catalog}"
    );
    let knot = knot(lab, &lab.head, lab.node(), &zones);
    lab.client()
        .await_addresses("node1.hpc.cluster", &["10.1.1.1"]);
    knot
}

/// Runs nsupdate on the first node, against the head node.
fn nsupdate(lab: &Lab, key: TestKey, script: &str) -> Finished {
    let script = lab
        .files
        .write("script", format!("server 10.1.0.1\n{script}\nsend\n"));
    let key = format!("hmac-sha256:{}:{}", key.name, key.base64);
    let mut command = lab.node().command("nsupdate");
    command.args(["-y", &key]).arg(script).finish()
}

#[test]
fn knot_follows_fabricdns_through_adds_and_removals() {
    let lab = Lab::new();
    let many = (0..3000).map(|n| format!("10.2.{}.{} cpu{n}\n", n / 250, n % 250 + 1));
    let hosts = format!("{HOSTS}{}", many.collect::<String>());
    let offer = "[transfer]\nkeys = ['site']\nallow = ['10.1.1.1/32']\nnotify = ['10.1.1.1']";
    let head = fabricdns_on(&lab.head, offer).inventory(&hosts).start();
    let zones = "template:\n  - id: member\n    storage: {dir}\n    master: peer\n    acl: peer\n\
                 zone:\n  - domain: catalog.fabricdns.invalid\n    template: member\n    \
                   catalog-role: interpret\n    catalog-template: member\n";
    let knot = knot(&lab, lab.node(), &lab.head, zones);
    let client = lab.head.client((lab.node().ipv4, 53));
    let await_names = |address, names: &[&str]| {
        eventually("Knot has the PTR", || client.names(address) == names);
    };
    client.await_addresses("cpu2999.hpc.cluster", &["10.2.11.250"]);
    await_names("10.1.2.1", &["node2.hpc.cluster."]);

    head.run("host add node3 10.1.3.1");
    client.await_addresses("node3.hpc.cluster", &["10.1.3.1"]);
    await_names("10.1.3.1", &["node3.hpc.cluster."]);

    head.cli(&["record", "add", "node3 A 10.1.3.2"]).success();
    client.await_addresses("node3.hpc.cluster", &["10.1.3.1", "10.1.3.2"]);

    head.run("host remove node[2-3]");
    client.await_addresses("node2.hpc.cluster", &[]);
    await_names("10.1.3.1", &[]);
    let log = knot.log();
    let count = |kind| {
        log.matches(&format!("[hpc.cluster.] {kind}, incoming"))
            .count()
    };
    assert!(
        count("IXFR") > 0 && count("AXFR") <= 2,
        "one AXFR, begun and ended:\n{log}"
    );
}

#[test]
fn knot_gets_a_whole_zone_once_a_restored_head_has_passed_its_serial() {
    let lab = Lab::new();
    let offer = "[transfer]\nkeys = ['site']\n[update]\nkeys = ['site']";
    let mut head = fabricdns_on(&lab.head, offer).inventory(HOSTS).start();
    let add = |prefix: &str, count| {
        for n in 1..=count {
            let update = addition(&format!("{prefix}{n}.hpc.cluster"), &format!("10.1.9.{n}"));
            let reply = lab.client().tcp(&KEY.sign(update, 0)).unwrap();
            assert_eq!(reply.code(), ResponseCode::NoError);
        }
    };
    let edits = head.files.path("state/edits");
    let saved = std::fs::read(&edits).unwrap();
    add("lost", 120);
    let zones =
        "zone:\n  - domain: hpc.cluster\n    storage: {dir}\n    master: peer\n    acl: peer\n";
    let _knot = knot(&lab, lab.node(), &lab.head, zones);
    let client = lab.head.client((lab.node().ipv4, 53));
    client.await_addresses("lost120.hpc.cluster", &["10.1.9.120"]);

    head.process.stop(Signal::SIGTERM);
    std::fs::write(&edits, saved).unwrap();
    head.restart(Signal::SIGTERM);
    add("kept", 130);
    let mut notify = question("hpc.cluster", RecordType::SOA);
    notify.metadata.op_code = hickory_proto::op::OpCode::Notify;
    client.udp(&KEY.sign(notify, 0)).unwrap();
    client.await_addresses("kept130.hpc.cluster", &["10.1.9.130"]);
    assert_eq!(client.addresses("kept1.hpc.cluster"), ["10.1.9.1"]);
    assert!(client.addresses("lost1.hpc.cluster").is_empty());
}

#[test]
fn fabricdns_follows_knot_through_adds_and_removals() {
    let lab = Lab::new();
    let knot = knot_primary(&lab, "  - domain: hpc.cluster\n");
    let _replica = fabricdns_on(lab.node(), FOLLOW_HEAD).start();
    let client = lab.head.client((lab.node().ipv4, 53));
    assert_eq!(client.addresses("cpu2999"), ["10.2.11.249"]);
    let mail = client.ask("hpc.cluster", RecordType::MX);
    assert_eq!(mail.data(), ["5 node1.hpc.cluster."]);

    nsupdate(&lab, KEY, "add node3.hpc.cluster 60 A 10.1.1.3").success();
    client.await_addresses("node3.hpc.cluster", &["10.1.1.3"]);
    nsupdate(&lab, KEY, "delete node1.hpc.cluster").success();
    client.await_addresses("node1.hpc.cluster", &[]);

    let soa = |client: &Client| client.ask("hpc.cluster", RecordType::SOA).data();
    assert_eq!(soa(&client), soa(&lab.client()));
    let log = knot.log();
    assert!(
        log.contains("IXFR, outgoing") && log.matches("AXFR, outgoing").count() <= 2,
        "{log}"
    );
}

#[test]
fn fabricdns_follows_a_catalog_that_knot_generates() {
    let lab = Lab::new();
    let member = "    catalog-role: member\n    catalog-zone: catalog.fabricdns.invalid\n";
    let zones = format!(
        "  - domain: catalog.fabricdns.invalid\n    catalog-role: generate\n  \
           - domain: hpc.cluster\n{member}  - domain: 1.10.in-addr.arpa\n{member}"
    );
    let _knot = knot_primary(&lab, &zones);
    eventually("Knot serves its catalog and the reverse zone", || {
        let query = KEY.sign(question("catalog.fabricdns.invalid", RecordType::AXFR), 0);
        let catalog = lab.client().tcp(&query).unwrap().data();
        catalog.contains(&"hpc.cluster.".into()) && !lab.client().names("10.1.1.1").is_empty()
    });
    let _replica = fabricdns_on(lab.node(), FOLLOW_HEAD).start();
    let client = lab.head.client((lab.node().ipv4, 53));
    assert_eq!(client.names("10.1.1.1"), ["node1.hpc.cluster."]);
    nsupdate(
        &lab,
        KEY,
        "add 2.1.1.10.in-addr.arpa 60 PTR node2.hpc.cluster",
    )
    .success();
    eventually("the PTR arrives", || {
        client.names("10.1.1.2") == ["node2.hpc.cluster."]
    });
}

#[test]
fn a_replica_that_is_cut_off_restarted_and_reconnected_gives_no_wrong_answer() {
    let lab = Lab::with_nodes(2);
    let offer = "[transfer]\nkeys = ['site']\nnotify = ['10.1.1.2']";
    let head = fabricdns_on(&lab.head, offer).inventory(HOSTS).start();
    let rack = &lab.nodes[1];
    let mut replica = fabricdns_on(rack, FOLLOW_HEAD).start();
    let client = lab.node().client((rack.ipv4, 53));

    std::thread::scope(|scope| {
        let story = scope.spawn(|| {
            rack.run("nft add table ip cut");
            for (hook, side) in [("input", "saddr"), ("output", "daddr")] {
                rack.run(&format!(
                    "nft add chain ip cut {hook} {{ type filter hook {hook} priority 0 ; }}"
                ));
                rack.run(&format!(
                    "nft add rule ip cut {hook} ip {side} 10.1.0.1 drop"
                ));
            }
            head.run("host add node2 10.1.7.1 --replace");
            replica.restart(Signal::SIGKILL);
            eventually("status shows the cut", || {
                replica.status()["sources"][0]["ok"] == false
            });
            assert!(replica.run("status").contains(", age "));
            assert_eq!(client.addresses("node2.hpc.cluster"), ["10.1.2.1"]);
            assert_eq!(client.names("10.1.2.1"), ["node2.hpc.cluster."]);

            rack.run("nft delete table ip cut");
            client.await_addresses("node2.hpc.cluster", &["10.1.7.1"]);
            assert_eq!(client.names("10.1.7.1"), ["node2.hpc.cluster."]);
            eventually("status shows the mend", || {
                replica.status()["sources"][0]["ok"] == true
            });
        });
        let mut has_moved = false;
        while !story.is_finished() {
            assert_eq!(client.names("10.1.1.1"), ["node1.hpc.cluster."]);
            let addresses = client.addresses("node2.hpc.cluster");
            has_moved |= addresses != ["10.1.2.1"];
            assert!(!has_moved || addresses == ["10.1.7.1"], "{addresses:?}");
            // Paces the look-ups.
            std::thread::sleep(Duration::from_millis(5));
        }
    });
}

#[test]
fn nsupdate_adds_replaces_and_deletes_and_is_told_why_not() {
    let lab = Lab::new();
    let head = fabricdns_on(&lab.head, "[update]\nkeys = ['site']");
    let (head, client) = (head.inventory(HOSTS).start(), lab.client());
    let claim = "prereq nxdomain pod.hpc.cluster\nadd pod.hpc.cluster 60 A 10.1.1.9\n\
                 add _ctl._tcp.hpc.cluster 60 SRV 0 0 6817 pod.hpc.cluster";
    nsupdate(&lab, KEY, claim).success();
    let answered = head.queries("kernel");
    assert_eq!(client.addresses("pod.hpc.cluster"), ["10.1.1.9"]);
    assert_eq!(client.names("10.1.1.9"), ["pod.hpc.cluster."]);
    assert_eq!(head.queries("kernel"), answered + 2);

    let foreign = "add www.example.org 60 A 10.1.1.9";
    for (key, script, reply) in [
        (KEY, claim.to_owned(), "YXDOMAIN"),
        (KEY, format!("zone example.org\n{foreign}"), "NOTAUTH"),
        (KEY, format!("zone hpc.cluster\n{foreign}"), "NOTZONE"),
        (
            TestKey::OTHER,
            format!("zone hpc.cluster\n{claim}"),
            "NOTAUTH(BADKEY)",
        ),
        (
            TestKey::MISMATCHED,
            format!("zone hpc.cluster\n{claim}"),
            "NOTAUTH(BADSIG)",
        ),
    ] {
        let errors = nsupdate(&lab, key, &script).failure(2);
        assert!(errors.contains(reply), "{errors}");
    }

    let replace = "prereq yxrrset pod.hpc.cluster A 10.1.1.9\ndelete pod.hpc.cluster A\n\
                   add pod.hpc.cluster 60 A 10.1.1.10\ndelete node2.hpc.cluster\n\
                   delete _ctl._tcp.hpc.cluster SRV 0 0 6817 pod.hpc.cluster";
    nsupdate(&lab, KEY, replace).success();
    assert_eq!(client.addresses("pod.hpc.cluster"), ["10.1.1.10"]);
    for gone in ["node2.hpc.cluster", "_ctl._tcp.hpc.cluster"] {
        assert_eq!(
            client.ask(gone, RecordType::A).code(),
            ResponseCode::NXDomain
        );
    }
}
