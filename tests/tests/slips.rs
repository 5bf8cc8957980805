//! Ordinary mistakes, none of which may break the cluster behind a green status.

use fabricdns_tests::*;

const METRICS: &str = "127.0.0.1:9153";

/// Runs `check` or `doctor` with the daemon's settings.
fn examine(daemon: &Daemon, command: &str) -> Finished {
    let mut line = daemon.command();
    line.args([command, "--config", "fabricdns.toml", "--pin-dir"]);
    line.arg(&daemon.pin_dir).args(&daemon.args).finish()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn local(flags: &str) -> (DaemonBuilder, Client) {
    let head = Machine::new("head");
    let setup = head.daemon().flags("--mode userspace --listen 127.0.0.1");
    (setup.flags(flags), head.client(([127, 0, 0, 1], 53)))
}

#[test]
fn a_typo_in_a_row_keeps_its_node_across_a_restart_and_is_reported_until_it_is_mended() {
    let (setup, client) = local(&format!("--metrics {METRICS}"));
    let mut daemon = setup
        .inventory("HOSTNAME,IP\nn1,10.1.0.1\nn9,10.1.0.9\n")
        .start();
    let write = |daemon: &Daemon, rows: &str| {
        daemon
            .files
            .write("inventory", format!("HOSTNAME,IP\n{rows}"));
        daemon.run("reload");
    };
    write(&daemon, "n1,10.1.0.2\nn9,10.1.0..9\n");
    for _ in 0..2 {
        assert_eq!(daemon.hosts(), "n1=10.1.0.2 n9=10.1.0.9");
        assert_eq!(client.names("10.1.0.9"), ["n9.hpc.cluster."]);
        daemon.wait_for_source_error("1 faulty row: n9.hpc.cluster");
        daemon.wait_for_warning("inventory:3: n9.hpc.cluster keeps its last good value");
        let path = daemon.files.path("inventory");
        let gauge = format!("fabricdns_source_kept_rows{{source={path:?}}} 1\n");
        assert_has(daemon.machine.http_get(METRICS, "/metrics"), &gauge);
        daemon.restart(Signal::SIGKILL);
    }
    write(&daemon, "n1,10.1.0.2\nn9,10.1.0.19\n");
    assert_eq!(daemon.hosts(), "n1=10.1.0.2 n9=10.1.0.19");
    daemon.wait_for_healthy_sources();
    assert_eq!(daemon.warnings(), [""; 0]);
}

#[test]
fn an_allow_that_shuts_the_cluster_out_and_a_dead_daemon_are_reported() {
    let lab = Lab::new();
    let inventory = lab.hosts() + "10.3.1.1 node1-bmc\n198.51.100.7 license.example.edu\n";
    let mut daemon = (lab.head.daemon().flags("--interface eth0 --mode tc"))
        .config("allow = ['192.0.2.0/24']")
        .inventory(&inventory)
        .start();
    let ask = || lab.client().ask("node1.hpc.cluster", RecordType::A).code();
    assert_eq!(ask(), ResponseCode::Refused);
    let doctor = examine(&daemon, "doctor");
    for finding in [
        "most hosts (2 of 2), such as head.hpc.cluster at 10.1.0.1",
        "the served subnet 10.1.0.0/16",
    ] {
        assert_has(daemon.run("status"), finding);
        assert_has(examine(&daemon, "check"), finding);
        assert_has(&doctor, finding);
    }
    doctor.failure(1);

    let allow = |list: &str| {
        daemon
            .files
            .write("fabricdns.toml", format!("allow = [{list}]"));
        daemon.run("reload");
        daemon.warnings()
    };
    assert_eq!(allow("'10.1.0.0/16', 'fd00::/8'"), [""; 0]);
    daemon.run("host add far 10.9.0.1");
    assert_has(
        daemon.run("status"),
        "1 of 3 hosts, such as far.hpc.cluster",
    );
    daemon.run("host remove far");
    assert_eq!(daemon.warnings(), [""; 0]);
    assert_eq!(allow("'default', '192.0.2.0/24'"), [""; 0]);
    assert_eq!(ask(), ResponseCode::NoError);
    examine(&daemon, "doctor").success();

    daemon.process.stop(Signal::SIGKILL);
    assert_eq!(ask(), ResponseCode::NoError);
    let fails_with = |finding| {
        let doctor = examine(&daemon, "doctor");
        assert_has(&doctor, finding);
        doctor.failure(1);
    };
    fails_with("not running, but its programs are attached");
    daemon.run(&format!("detach --pin-dir {}", daemon.pin_dir.display()));
    fails_with("it has died");
}

#[test]
fn the_serial_is_not_below_a_zone_files_or_the_settings() {
    // Ahead of the clock, as a date such as 2026122507 is.
    let ahead = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 200_000_000;
    let zone =
        |serial| format!("$ORIGIN 1.10.in-addr.arpa.\n@ 60 SOA ns. admin. {serial} 1 2 3 4\n");
    let (setup, client) = local("");
    let mut daemon = setup.inventory(&zone(ahead)).start();
    let serial = || {
        let soa = client.ask("1.10.in-addr.arpa", RecordType::SOA).data();
        soa[0].split(' ').nth(2).unwrap().parse::<u64>().unwrap() - ahead
    };
    let mut last = 0;
    let mut rises_to = |floor: u64| {
        let now = serial();
        assert!(now > last && (floor..floor + 20).contains(&now), "{now}");
        last = now;
    };
    rises_to(0);
    daemon.run("host add n1 10.1.0.1");
    rises_to(0);
    daemon.files.write("inventory", zone(ahead + 100));
    daemon.run("reload");
    rises_to(100);
    daemon.files.write(
        "fabricdns.toml",
        format!("soa.min_serial = {}", ahead + 200),
    );
    daemon.run("reload");
    rises_to(200);
    daemon.files.write("fabricdns.toml", "");
    daemon.restart(Signal::SIGKILL);
    rises_to(200);
}

#[test]
fn name_servers_are_served_with_glue_and_cannot_lose_their_addresses() {
    let (setup, client) = local("");
    let setup = setup
        .config("nameservers = ['head1', 'head2']")
        .inventory("10.1.0.1 head1\n");
    let refusal = "head2.hpc.cluster is in `nameservers`";
    assert_has(setup.refused(), refusal);
    setup
        .files
        .write("inventory", "10.1.0.1 head1\n10.1.0.2 head2\n");
    let daemon = setup.start();
    assert_has(daemon.cli(&["host", "remove", "head2"]).failure(1), refusal);
    daemon.files.write("inventory", "10.1.0.1 head1\n");
    daemon.wait_for_source_error(refusal);
    assert_has(examine(&daemon, "check").failure(1), refusal);

    daemon.run("host add head2 10.1.0.3 --replace");
    let reply = client.ask("hpc.cluster", RecordType::NS);
    assert_eq!(reply.data(), ["head1.hpc.cluster.", "head2.hpc.cluster."]);
    let glue = reply
        .additionals
        .iter()
        .map(|r| format!("{} {}", r.name, r.data));
    assert_eq!(
        Vec::from_iter(glue),
        ["head1.hpc.cluster. 10.1.0.1", "head2.hpc.cluster. 10.1.0.3"]
    );
}

#[test]
fn a_refused_source_does_not_hold_up_one_that_changed_with_it() {
    let (setup, client) = local("");
    let mut daemon = setup
        .config("nameservers = ['head']\n[[source]]\ntype = 'file'\npath = 'heads'\n[[source]]\ntype = 'file'\npath = 'nodes'")
        .file("heads", "10.1.0.1 head\n")
        .file("nodes", "10.1.1.1 node1\n")
        .start();
    daemon.process.stop(Signal::SIGTERM);
    daemon.files.write("heads", "10.1.0.1 haed\n");
    daemon.files.write("nodes", "10.1.1.2 node1\n");
    daemon.restart(Signal::SIGTERM);
    eventually("the sound change is served", || {
        client.addresses("node1") == ["10.1.1.2"]
    });
    assert_eq!(client.addresses("head"), ["10.1.0.1"]);
    daemon.wait_for_source_error("head.hpc.cluster is in `nameservers`");
}

#[test]
fn a_replica_and_a_restart_have_the_fingerprint_of_the_head_after_each_change() {
    let (setup, _) = local("");
    let mut head = setup
        .config("transfer = { allow = ['127.0.0.0/8'], notify = ['127.0.0.2'] }\nreverse.subnets = ['10.1.0.0/24', '10.2.0.0/28']")
        .inventory("10.1.0.1 n1 login\n10.2.0.1 n2\n192.0.2.7 license.example.edu\n")
        .start();
    let replica = (head
        .machine
        .daemon()
        .flags("--mode userspace --listen 127.0.0.2"))
    .config("[[source]]\ntype = 'transfer'\nprimaries = ['127.0.0.1']")
    .start();
    let of = |daemon: &Daemon| daemon.status()["fingerprint"].as_str().map(String::from);
    let agreed = |head: &Daemon| {
        let mut seen = None;
        eventually("they agree", || {
            seen = of(head);
            seen.is_some() && seen == of(&replica)
        });
        seen
    };
    let first = agreed(&head);
    head.run("host add n3 10.1.0.3");
    let second = agreed(&head);
    assert_ne!(second, first);
    head.restart(Signal::SIGTERM);
    assert_eq!(agreed(&head), second);
    head.run("host remove n3");
    assert_eq!(agreed(&head), first);
}
