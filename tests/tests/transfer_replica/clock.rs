//! Steps of a replica's clock, which libfaketime makes for that process alone.
#![cfg(feature = "peers")]

use std::{fs, process::Command};

use super::*;

/// Without keys, since TSIG fails between clocks that disagree.
fn site(timers: &str) -> (Daemon, Daemon, Client) {
    let machine = Machine::new("site");
    let offer = format!("[transfer]\nallow = ['127.0.0.0/8']\n[soa]\n{timers}");
    let head = server(&machine, 2, &offer).0.inventory(HOSTS).start();
    let mut faketime = Command::new(tool("faketime"));
    let library = faketime.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
    let follow = "[[source]]\ntype = 'transfer'\nprimaries = ['127.0.0.2']\n";
    let (replica, client) = server(&machine, 3, follow);
    let clock = replica.files.write("clock", "+0");
    let replica = (replica.env("LD_PRELOAD", library.finish().success().trim()))
        .env("FAKETIME_TIMESTAMP_FILE", clock)
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    (head, replica.start(), client)
}

fn step_clock(replica: &Daemon, offset: &str) {
    let next = replica.files.write("next-clock", offset);
    fs::rename(next, replica.files.path("clock")).unwrap();
}

#[test]
fn a_step_past_expire_brings_a_refresh_and_no_servfail() {
    let (head, replica, client) = site("");
    head.run("host add unannounced 10.1.1.9");
    step_clock(&replica, "+2d");
    eventually("the replica refreshes", || {
        assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
        client.addresses("unannounced.hpc.cluster") == ["10.1.1.9"]
    });
}

#[test]
fn a_step_forward_does_not_age_the_copy_of_a_replica_that_is_cut_off() {
    let (head, mut replica, client) = site("");
    drop(head);
    step_clock(&replica, "+2d");
    replica.wait_for_source_error("cannot connect");
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
    replica.restart(Signal::SIGKILL);
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
}

#[test]
fn a_step_back_does_not_put_off_expiry() {
    let (head, replica, client) = site("refresh = 1\nretry = 1\nexpire = 4");
    drop(head);
    step_clock(&replica, "-2d");
    eventually("the copy expires", || {
        client.ask("node1.hpc.cluster", RecordType::A).code() == ResponseCode::ServFail
    });
}
