//! Which of several primaries a replica follows.

use super::*;

/// Two heads that read the same hosts, of which the first has the higher serial, and a replica.
struct Site {
    first: Daemon,
    second: Daemon,
    replica: Daemon,
    client: Client,
}

impl Site {
    fn new() -> Self {
        let machine = Machine::new("site");
        let head = |host| {
            server(&machine, host, &updatable())
                .0
                .inventory(HOSTS)
                .start()
        };
        let (second, first) = (head(3), head(2));
        add_hosts(&machine.client(([127, 0, 0, 2], 53)), "burst", 120);
        let (replica, client) = server(&machine, 4, &following(&[2, 3]));
        let replica = replica.start();
        Self {
            first,
            second,
            replica,
            client,
        }
    }

    #[track_caller]
    fn assert_follows(&self, host: u8) {
        let head = self.replica.machine.client(([127, 0, 0, host], 53));
        assert_eq!(soa(&self.client, "hpc.cluster"), soa(&head, "hpc.cluster"));
    }
}

#[test]
fn a_healthy_head_with_a_lower_serial_takes_over_at_once() {
    let mut site = Site::new();
    site.assert_follows(2);
    assert!(serial(&site.second) < serial(&site.first));
    site.first.process.stop(Signal::SIGKILL);
    site.replica.run("reload");
    site.assert_follows(3);

    site.first.restart(Signal::SIGKILL);
    for _ in 0..3 {
        site.second.run("host add node1 10.1.1.9 --replace");
        site.replica.run("reload");
        site.assert_follows(2);
    }
}

#[test]
fn it_takes_over_after_the_replicas_restart_too() {
    let mut site = Site::new();
    site.replica.process.stop(Signal::SIGKILL);
    site.first.process.stop(Signal::SIGKILL);
    site.second.run("host add late 10.1.1.9");
    site.replica.restart(Signal::SIGKILL);
    site.client
        .await_addresses("late.hpc.cluster", &["10.1.1.9"]);
    site.replica.wait_for_healthy_sources();
}

#[test]
fn a_head_that_may_have_missed_changes_takes_over_only_once_it_is_well() {
    let mut site = Site::new();
    std::fs::remove_file(site.second.files.path("inventory")).unwrap();
    site.second.wait_for_source_error("inventory");
    site.first.process.stop(Signal::SIGKILL);
    let refusal = site.replica.cli(&["reload"]).failure(1);
    assert!(refusal.contains("may have missed changes"), "{refusal}");
    assert_eq!(site.client.addresses("burst1.hpc.cluster"), ["10.1.9.1"]);

    site.second.files.write("inventory", HOSTS);
    site.second.wait_for_healthy_sources();
    site.replica.run("reload");
    site.assert_follows(3);
}

#[test]
fn a_replica_that_lags_behind_the_same_head_takes_nobody_back() {
    let machine = Machine::new("site");
    let mut head = server(&machine, 2, &offering(4)).0.inventory(HOSTS).start();
    let config = format!("{}{}", offering(9), following(&[2]));
    let _unnotified_rack = server(&machine, 3, &config).0.start();
    let (node, client) = server(&machine, 4, &following(&[2, 3]));
    let mut node = node.start();
    head.run("host add node3 10.1.1.3");
    client.await_addresses("node3.hpc.cluster", &["10.1.1.3"]);
    head.process.stop(Signal::SIGKILL);
    node.restart(Signal::SIGKILL);
    node.wait_for_source_error("is behind our");
    assert_eq!(client.addresses("node3.hpc.cluster"), ["10.1.1.3"]);
}
