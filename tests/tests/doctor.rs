//! `fabricdns doctor`, on machines that are well and on machines that are not.

use std::{env::consts::ARCH, net::UdpSocket, process::Command};

use fabricdns_tests::*;

/// Unpacked among the tools, iptables must be told where its extensions are.
fn with_tools(command: &mut Command) -> &mut Command {
    let extensions = tools_dir().join(format!("debian/usr/lib/{ARCH}-linux-gnu/xtables"));
    (command.envs(
        extensions
            .is_dir()
            .then_some(("XTABLES_LIBDIR", extensions)),
    ))
    .env("PATH", tool("nft").parent().unwrap())
}

/// Runs it with the settings that the daemon has or would have.
fn doctor(setup: &DaemonBuilder) -> Finished {
    let mut command = setup.command();
    command.args(["doctor", "--config", "fabricdns.toml", "--pin-dir"]);
    command.arg(&setup.pin_dir).args(&setup.args);
    with_tools(&mut command).finish()
}

/// Runs it with no settings, so that it must learn everything from the running daemon.
fn doctor_beside(daemon: &Daemon) -> Finished {
    let mut command = daemon.command();
    command.args(["doctor", "--config", "/dev/null"]);
    with_tools(&mut command).finish()
}

#[track_caller]
fn assert_finding(run: &Finished, severity: &str, parts: &[&str]) {
    let is_it =
        |line: &str| line.starts_with(severity) && parts.iter().all(|part| line.contains(part));
    assert!(
        run.stdout.lines().any(is_it),
        "no {severity} with {parts:?} in {run}"
    );
    assert_eq!(
        run.code,
        Some(run.stdout.contains("PROBLEM").into()),
        "{run}"
    );
}

#[test]
fn a_healthy_machine_passes_and_is_left_untouched() {
    let lab = Lab::new();
    let setup = lab.head.probe_daemon("--interface eth0");
    let state = || ["ip -details link", "tc qdisc"].map(|line| lab.head.run(line));
    let before = state();
    let run = doctor(&setup);
    assert!(run.succeeded() && !run.stdout.contains("warning"), "{run}");
    assert_finding(&run, "ok", &["accepts the programs"]);
    assert_finding(&run, "ok", &["eth0", "driver veth, MTU 1500", "in tc mode"]);
    assert_finding(&run, "ok", &["bpffs"]);
    assert_eq!(state(), before);
    assert!(!lab.head.enter(|| setup.pin_dir.exists()));
}

#[test]
fn a_running_daemon_is_not_taken_for_another_program() {
    let lab = Lab::new();
    let mut daemon = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    lab.client().assert_no_gap_during(|| {
        let run = doctor_beside(&daemon);
        assert!(run.succeeded() && !run.stdout.contains("warning"), "{run}");
        assert_finding(&run, "ok", &["eth0", "served in native mode"]);
    });
    daemon.process.stop(Signal::SIGTERM);
    assert_finding(
        &doctor(&daemon),
        "ok",
        &["eth0", "would be served in native mode"],
    );
}

#[test]
fn other_programs_on_the_device_and_on_the_port_are_named() {
    let lab = Lab::new();
    let other = lab
        .head
        .probe_daemon("--interface eth0 --mode native")
        .start();
    let run = doctor(&lab.head.probe_daemon("--interface eth0 --mode native"));
    assert_finding(&run, "PROBLEM", &["eth0", "another XDP program"]);
    let process = format!("fabricdns (process {})", other.process.pid());
    assert_finding(
        &run,
        "PROBLEM",
        &[&process, "UDP 10.1.0.1:53", "TCP [fd00:1::1]:53"],
    );
}

#[test]
fn faults_of_interfaces_and_a_missing_bpffs_come_with_their_fixes() {
    let lab = Lab::new();
    lab.head.run("ip link add name br0 type bridge");
    lab.head.run("ip address flush dev eth0");
    lab.head.run("ip link set dev eth0 master br0");
    let mut setup = lab
        .head
        .probe_daemon("--interface eth0 --interface br0 --interface eth9 --mode native");
    setup.pin_dir = lab.files.path("pins");
    let run = doctor(&setup);
    assert_finding(&run, "PROBLEM", &["eth0", "belongs to br0"]);
    assert_finding(&run, "PROBLEM", &["br0", "no native XDP"]);
    assert_finding(&run, "PROBLEM", &["br0", "down"]);
    assert_finding(&run, "PROBLEM", &["eth9", "no such interface"]);
    assert_finding(&run, "warning", &["not on a bpffs"]);
    assert!(run.stdout.contains("fix: run `mount -t bpf"), "{run}");
}

#[test]
fn missing_privileges_are_named() {
    let lab = Lab::new();
    let mut command = lab.head.command("setpriv");
    command
        .args(["--bounding-set=-all", "--inh-caps=-all"])
        .arg(fabricdns());
    command.args([
        "doctor",
        "--config",
        "/dev/null",
        "--interface",
        "eth0",
        "--socket",
    ]);
    let run = command.arg(lab.files.path("socket")).finish();
    assert_finding(
        &run,
        "PROBLEM",
        &["lacks CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON"],
    );
    assert_finding(&run, "PROBLEM", &["port 53 needs CAP_NET_BIND_SERVICE"]);
    assert_finding(&run, "warning", &["firewall", "not checked"]);
}

#[test]
fn each_upstream_is_asked() {
    let lab = Lab::new();
    let _alive = lab
        .node()
        .probe_daemon("--listen 10.1.1.1 --mode userspace --domain lab.test")
        .start();
    let _silent = lab.node().enter(|| UdpSocket::bind("10.1.1.1:54")).unwrap();
    let setup = lab
        .head
        .probe_daemon("--interface eth0 --upstream 10.1.1.1 --upstream 10.1.1.1:54");
    let run = doctor(&setup.config("[forward]\nzones = { \"lab.test\" = [\"10.1.1.1\"] }"));
    assert_finding(&run, "ok", &["10.1.1.1:53 answers"]);
    assert_finding(&run, "warning", &["10.1.1.1:53", "Refused"]);
    assert_finding(&run, "PROBLEM", &["10.1.1.1:54", "no reply"]);
}

#[test]
fn a_ptr_that_does_not_resolve_back_is_found_among_the_edits() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    assert_finding(&doctor_beside(&daemon), "ok", &["each resolves back"]);
    daemon
        .cli(&[
            "record",
            "add",
            "7.9.1.10.in-addr.arpa. PTR probe.hpc.cluster.",
        ])
        .success();
    assert_finding(
        &doctor_beside(&daemon),
        "PROBLEM",
        &["10.1.9.7 points to probe.hpc.cluster"],
    );
}

#[test]
fn a_firewall_that_kernel_answers_hide_is_found() {
    let lab = Lab::new();
    let daemon = lab.head.probe_daemon("--interface eth0").start();
    let set_rules = |cluster_rules: &str| {
        let rules = lab.files.write(
            "rules",
            format!(
                "flush ruleset
                table inet filter {{
                    chain cluster {{ {cluster_rules}
                    }}
                    chain input {{
                        type filter hook input priority filter; policy drop;
                        meta l4proto ipv6-icmp accept
                        iif vmap {{ lo : accept, eth0 : jump cluster }}
                    }}
                }}"
            ),
        );
        lab.head.run(&format!("nft --file {}", rules.display()));
    };
    set_rules("tcp dport 22 accept");
    lab.client().assert_probe();
    assert_finding(
        &doctor_beside(&daemon),
        "PROBLEM",
        &["UDP and TCP", "10.1.0.1:53 on eth0"],
    );

    set_rules("ip saddr 10.1.0.0/16 th dport 53 accept; udp dport 53 accept");
    let run = doctor_beside(&daemon);
    assert_finding(&run, "ok", &["UDP and TCP reach 10.1.0.1:53"]);
    assert_finding(&run, "PROBLEM", &["  TCP from", "[fd00:1::1]:53"]);
}

#[test]
fn a_wildcard_that_would_take_port_53_on_new_bridges_is_warned_of() {
    let lab = Lab::new();
    let setup = lab.head.probe_daemon("--listen 0.0.0.0");
    assert_finding(&doctor(&setup), "warning", &["libvirt or Podman"]);
    assert_finding(
        &doctor_beside(&setup.start()),
        "warning",
        &["libvirt or Podman"],
    );
    let named = doctor(&lab.head.probe_daemon("--interface eth0 --listen 0.0.0.0"));
    assert!(!named.stdout.contains("libvirt"), "{named}");
}

#[test]
fn the_rules_of_iptables_nft_are_tried() {
    rules_of_iptables_are_tried("nft");
}

#[test]
fn the_rules_of_iptables_legacy_are_tried() {
    rules_of_iptables_are_tried("legacy");
}

fn rules_of_iptables_are_tried(kind: &str) {
    let lab = Lab::new();
    let program = tool(&format!("iptables-{kind}"));
    let setup = lab.head.probe_daemon("--interface eth0 --listen 10.1.0.1");
    let iptables = |rule: &str| {
        let mut command = lab.head.command(&program);
        with_tools(command.args(rule.split(' '))).finish().success()
    };
    // nft prints such a match in a form that it cannot read back.
    iptables("-A INPUT -p udp -m multiport --dports 53,67 -m comment --comment dns -j ACCEPT");
    iptables("-A INPUT -m conntrack --ctstate ESTABLISHED --ctdir REPLY -j ACCEPT");
    iptables("-A INPUT -p udp -m u32 --u32 0=0 -j ACCEPT");
    iptables("-P INPUT DROP");
    assert_finding(
        &doctor(&setup),
        "PROBLEM",
        &["  TCP from", "10.1.0.1:53 on eth0"],
    );
    iptables("-A INPUT -i eth0 -p tcp --dport 53 -j ACCEPT");
    assert_finding(&doctor(&setup), "ok", &["UDP and TCP reach 10.1.0.1:53"]);
}
