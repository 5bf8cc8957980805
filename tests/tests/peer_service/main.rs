//! The packages and the quadlet, under a real systemd.
#![cfg(feature = "peers")]

mod container;
mod quadlet;

use std::thread;

use container::Container;
use fabricdns_tests::{Lab, RecordType, Reply, ResponseCode, WAIT_TIMEOUT, dist, eventually};
use serde_json::Value;

struct Package {
    suffix: &'static str,
    install: &'static str,
    remove: &'static str,
}

const DEB: Package = Package {
    suffix: ".deb",
    install: "dpkg --install --no-triggers /run/fabricdns_*.deb",
    remove: "dpkg --remove --no-triggers fabricdns",
};
/// On Debian, rpm knows of no installed package that could meet a requirement.
const RPM: Package = Package {
    suffix: ".rpm",
    install: "rpm --dbpath=/run/rpm --upgrade --force --nodeps /run/fabricdns-*.rpm",
    remove: "rpm --dbpath=/run/rpm --erase fabricdns",
};

/// Installs the package and starts the service as an administrator does.
fn running_service(lab: &Lab, package: &Package) -> Container {
    let head = Container::boot(&lab.head, &dist::package(package.suffix));
    head.run(package.install);
    assert_eq!(property(&head, "ActiveState"), "inactive");
    head.run("echo 10.1.1.1 node1 >/etc/hosts");
    head.run(
        r#"sed -i 's/^#interfaces = .*/interfaces = ["eth0"]/' /etc/fabricdns/fabricdns.toml"#,
    );
    head.run("systemctl enable --now fabricdns");
    head
}

fn property(head: &Container, name: &str) -> String {
    head.run(&format!(
        "systemctl show --value --property={name} fabricdns"
    ))
}

fn status(head: &Container) -> Value {
    head.shell("fabricdns status --json").json()
}

#[test]
fn the_service_answers_from_the_kernel_as_its_own_user_with_four_capabilities() {
    let lab = Lab::new();
    let head = running_service(&lab, &DEB);
    assert_eq!(
        head.run("systemd-analyze verify --man=no fabricdns.service 2>&1"),
        ""
    );

    // `Type=notify` has waited for the daemon, so there is no need to retry.
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
    assert_eq!(status(&head)["queries"]["kernel"], 1);

    let process = format!("/proc/{}", property(&head, "MainPID"));
    assert_eq!(
        head.run(&format!("stat --format=%U {process}")),
        "fabricdns"
    );
    let (net_bind_service, net_admin, perfmon, bpf) = (10, 12, 38, 39);
    let set: u64 = 1 << net_bind_service | 1 << net_admin | 1 << perfmon | 1 << bpf;
    let capabilities = head.run(&format!("grep -E '^Cap(Eff|Bnd)' {process}/status"));
    assert_eq!(
        capabilities,
        format!("CapEff:\t{set:016x}\nCapBnd:\t{set:016x}")
    );

    let fed = property(&head, "WatchdogTimestampMonotonic");
    eventually("the watchdog is fed", || {
        property(&head, "WatchdogTimestampMonotonic") != fed
    });
}

#[test]
fn the_service_answers_from_userspace_where_the_kernel_has_no_cap_bpf() {
    let lab = Lab::new();
    let head = running_service(&lab, &RPM);
    head.run("systemctl stop fabricdns && fabricdns detach");
    let as_on_linux_5_3 = "[Service]
        BindReadOnlyPaths=/run/last:/proc/sys/kernel/cap_last_cap
        AmbientCapabilities=~CAP_BPF CAP_PERFMON";
    let drop_ins = "/etc/systemd/system/fabricdns.service.d";
    head.run(&format!(
        "mkdir {drop_ins} && echo '{as_on_linux_5_3}' >{drop_ins}/old.conf"
    ));
    head.run("echo 37 >/run/last && systemctl daemon-reload && systemctl start fabricdns");

    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
    let interface = &status(&head)["interfaces"][0];
    assert_eq!(interface["mode"], "userspace");
    assert_eq!(
        interface["reason"],
        "this kernel is too old to have CAP_BPF"
    );
}

#[test]
fn a_reload_applies_settings_or_fails_and_keeps_serving() {
    let lab = Lab::new();
    let head = running_service(&lab, &DEB);
    let ttl = || lab.client().ask("node1", RecordType::A).answers[0].ttl;
    head.run("sed -i 's/^#ttl = .*/ttl = 42/' /etc/fabricdns/fabricdns.toml");
    head.run("systemctl reload fabricdns");
    assert_eq!(ttl(), 42);

    head.run("echo nonsense >>/etc/fabricdns/fabricdns.toml");
    head.shell("systemctl reload fabricdns").failure(1);
    assert_eq!(property(&head, "ActiveState"), "active");
    assert_eq!(ttl(), 42);
}

#[test]
fn queries_wait_across_a_restart_an_upgrade_and_a_crash() {
    let lab = Lab::new();
    let head = running_service(&lab, &DEB);
    let client = lab.client().with_timeout(WAIT_TIMEOUT);
    for command in [
        "systemctl restart fabricdns",
        DEB.install,
        "systemctl kill --signal=KILL fabricdns",
    ] {
        let old = property(&head, "MainPID");
        // A query that the daemon has read dies with it, so a crash comes before the first.
        let is_crash = command.contains("KILL");
        thread::scope(|scope| {
            let command = scope.spawn(|| head.run(command));
            let _ = is_crash.then(|| eventually("it is killed", || command.is_finished()));
            eventually("the service has restarted", || {
                // Neither retries, and only userspace answers them.
                assert_eq!(client.ask_tcp("node1", RecordType::A).data(), ["10.1.1.1"]);
                assert_eq!(
                    client.ask("example", RecordType::AXFR).code(),
                    ResponseCode::NotImp
                );
                command.is_finished()
            });
        });
        assert_ne!(property(&head, "MainPID"), old);
    }
    head.run("systemctl stop fabricdns");
    eventually("the port is free", || client.tcp_stream().is_err());
}

#[test]
fn an_upgrade_keeps_settings_and_edits_and_a_removal_detaches() {
    upgrade_and_remove(&DEB);
}

#[test]
fn the_scripts_of_the_rpm_do_as_those_of_the_deb() {
    upgrade_and_remove(&RPM);
}

fn upgrade_and_remove(package: &Package) {
    let lab = Lab::new();
    let head = running_service(&lab, package);
    head.run("fabricdns host add node2 10.1.1.2");
    let old = property(&head, "MainPID");
    head.run(package.install);
    assert_ne!(property(&head, "MainPID"), old);
    assert_eq!(lab.client().addresses("node2"), ["10.1.1.2"]);
    assert_eq!(status(&head)["queries"]["userspace"], 0);

    // The pins are within the service's reach, so the kernel answers without it.
    head.run("systemctl stop fabricdns");
    assert_eq!(lab.client().addresses("node2"), ["10.1.1.2"]);

    head.run(package.remove);
    assert_eq!(head.run("ls /sys/fs/bpf/fabricdns"), "");
    assert_ne!(head.run("ls /var/lib/fabricdns"), "");
}
