//! SkyDNS records in a real etcd.
#![cfg(feature = "peers")]

use fabricdns_tests::*;
use serde_json::json;

fn head(lab: &Lab, etcd: &Etcd, more: &str) -> DaemonBuilder {
    let endpoints = etcd.endpoints();
    let source = format!("[[source]]\ntype = 'etcd'\nendpoints = {endpoints:?}\n{more}");
    lab.head.daemon().flags("--interface eth0").config(&source)
}

/// The key and the value as external-dns writes them.
fn record(host: &str, address: &str) -> [String; 2] {
    let value = json!({"host": address, "text": "heritage=external-dns", "targetstrip": 1});
    let key = format!("/skydns/cluster/hpc/{host}/1a2b3c4d");
    [key, value.to_string()]
}

fn put(etcd: &Etcd, host: &str, address: &str) {
    let [key, value] = record(host, address);
    etcd.ctl(&["put", &key, &value]);
}

#[track_caller]
fn wait_for(lab: &Lab, host: &str, addresses: &[&str]) {
    eventually(&format!("{host} has {addresses:?}"), || {
        lab.client().addresses(&format!("{host}.hpc.cluster")) == addresses
    });
}

#[test]
fn records_are_served_from_the_kernel_and_followed() {
    let lab = Lab::new();
    let etcd = Etcd::start(lab.node(), 1);
    put(&etcd, "web", "10.1.2.1");
    etcd.ctl(&["put", "/skydns/cluster/hpc/bad", "{"]);
    etcd.ctl(&["put", "/skydns-other/x", "{"]);
    let (daemon, client) = (head(&lab, &etcd, "").start(), lab.client());
    assert_eq!(client.addresses("web.hpc.cluster"), ["10.1.2.1"]);
    assert_eq!(client.names("10.1.2.1"), ["web.hpc.cluster."]);
    assert_eq!(daemon.queries("kernel"), 2);
    let text = client.ask("web.hpc.cluster", RecordType::TXT).data();
    assert_eq!(text, ["heritage=external-dns"]);
    let report = daemon.cli(&["check", "--json", "--config", "fabricdns.toml"]);
    let warnings = report.json()["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1, "{warnings}");
    assert!(warnings.to_string().contains("/skydns/cluster/hpc/bad"));

    put(&etcd, "www", "web.hpc.cluster");
    wait_for(&lab, "www", &["web.hpc.cluster.", "10.1.2.1"]);
    put(&etcd, "web", "10.1.2.2");
    wait_for(&lab, "web", &["10.1.2.2"]);
    etcd.ctl(&["del", "--prefix", "/skydns/cluster/hpc/web/"]);
    wait_for(&lab, "web", &[]);
    assert!(client.names("10.1.2.2").is_empty());
}

#[test]
fn a_listing_of_several_pages_is_whole() {
    let lab = Lab::new();
    let etcd = Etcd::start(lab.node(), 1);
    for rack in 0..35 {
        let puts = (0..120).map(|slot| {
            let value = json!({"host": format!("10.9.{rack}.{slot}")}).to_string();
            format!("put /skydns/cluster/hpc/r{rack}s{slot} {value:?}\n")
        });
        let script = format!("\n{}\n\n", String::from_iter(puts));
        let input = std::fs::File::open(lab.files.write("txn", script)).unwrap();
        etcd.etcdctl().arg("txn").stdin(input).finish().success();
    }
    assert_eq!(head(&lab, &etcd, "").start().status()["hosts"], 35 * 120);
}

#[test]
fn changes_behind_a_silent_cut_and_a_compaction_are_caught_up() {
    let lab = Lab::new();
    let etcd = Etcd::start(lab.node(), 1);
    put(&etcd, "old", "10.1.2.1");
    let daemon = head(&lab, &etcd, "").start();
    lab.node().block_port(Etcd::port(0));
    etcd.ctl(&["del", "--prefix", "/skydns/"]);
    put(&etcd, "new", "10.1.2.2");
    etcd.compact();
    daemon.wait_for_source_error("out of reach");
    assert_eq!(lab.client().addresses("old.hpc.cluster"), ["10.1.2.1"]);
    lab.node().unblock_ports();
    wait_for(&lab, "new", &["10.1.2.2"]);
    assert!(lab.client().addresses("old.hpc.cluster").is_empty());
    daemon.wait_for_healthy_sources();
}

#[test]
fn a_watch_moves_off_a_dead_member_and_notices_one_without_a_leader() {
    let lab = Lab::new();
    let mut etcd = Etcd::start(lab.node(), 3);
    let mut daemon = head(&lab, &etcd, "").start();
    etcd.kill(0);
    etcd.wait_for_quorum();
    put(&etcd, "web", "10.1.2.1");
    wait_for(&lab, "web", &["10.1.2.1"]);
    etcd.kill(2);
    daemon.wait_for_source_error("no leader");
    daemon.restart(Signal::SIGKILL);
    assert_eq!(lab.client().addresses("web.hpc.cluster"), ["10.1.2.1"]);
}

#[test]
fn tls_checks_both_ends() {
    let lab = Lab::new();
    let etcd = Etcd::start_with_tls(lab.node());
    put(&etcd, "web", "10.1.2.1");
    let ours = etcd.certificates.as_ref().unwrap();
    let trust = |files: &Certificates| format!("ca_file = {:?}\n", files.authority);
    let identity = format!(
        "cert_file = {:?}\nkey_file = {:?}",
        ours.certificate, ours.key
    );
    assert!(head(&lab, &etcd, "").refused().contains("ca_file"));
    let other = Certificates::new(lab.node());
    let log = head(&lab, &etcd, &(trust(&other) + &identity)).refused();
    assert!(log.contains("invalid peer certificate"), "{log}");
    let log = head(&lab, &etcd, &trust(ours)).refused();
    assert!(log.contains(&etcd.endpoints()[0]), "{log}");
    let _daemon = head(&lab, &etcd, &(trust(ours) + &identity)).start();
    assert_eq!(lab.client().addresses("web.hpc.cluster"), ["10.1.2.1"]);
}

#[test]
fn a_password_is_used_and_never_shown() {
    let lab = Lab::new();
    let etcd = Etcd::start(lab.node(), 1);
    put(&etcd, "web", "10.1.2.1");
    etcd.require_password("dns:s3cret", "read", "/skydns/");
    assert!(head(&lab, &etcd, "").refused().contains("password_file"));
    let user = "username = 'dns'\npassword_file = '{dir}/password'";
    let with = |password| head(&lab, &etcd, user).file("password", password);
    let log = with("wrong-s3cret").refused();
    assert!(log.contains("authentication failed") && !log.contains("s3cret"));
    let _daemon = with("s3cret\n").start();
    let [key, value] = record("web", "10.1.2.2");
    etcd.ctl(&["--user", Etcd::ROOT, "put", &key, &value]);
    wait_for(&lab, "web", &["10.1.2.2"]);
}
