//! The quadlet under a real Podman and runc. With no registry, the image is made of local files.

use std::fs;

use fabricdns_tests::{Lab, RecordType, dist, workspace_dir};

use crate::container::Container;

fn read(path: &str) -> String {
    fs::read_to_string(workspace_dir().join(path)).unwrap()
}

#[test]
fn the_quadlet_serves_from_the_kernel_while_its_container_is_replaced() {
    let lab = Lab::new();
    let head = Container::boot(&lab.head, &dist::package(".deb"));
    head.run(&read("tests/tests/peer_service/podman.sh"));
    let quadlet = read("packaging/container/fabricdns.container");
    head.run(&format!(
        "cat >/etc/containers/systemd/fabricdns.container <<'END'\n{quadlet}END"
    ));
    head.run("echo 10.1.1.1 node1 >/etc/fabricdns/hosts");
    let settings = r#"interfaces = ["eth0"]
        source = [{ type = "file", path = "/etc/fabricdns/hosts" }]"#;
    head.run(&format!("echo '{settings}' >/etc/fabricdns/fabricdns.toml"));
    head.run("PODMAN=/usr/bin/podman /run/tools/conda/libexec/podman/quadlet /etc/systemd/system");
    head.run("systemctl daemon-reload && systemctl start fabricdns");
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);

    head.run("podman exec fabricdns fabricdns host add node2 10.1.1.2");
    head.run("echo ttl = 42 >>/etc/fabricdns/fabricdns.toml && systemctl reload fabricdns");
    assert_eq!(lab.client().ask("node1", RecordType::A).answers[0].ttl, 42);

    head.run("systemctl stop fabricdns");
    assert_eq!(head.run("podman ps --all --quiet"), "");
    assert_eq!(lab.client().addresses("node2"), ["10.1.1.2"]);

    head.run("systemctl start fabricdns");
    assert_eq!(lab.client().addresses("node2"), ["10.1.1.2"]);
    let status = head.shell("podman exec fabricdns fabricdns status --json");
    assert_eq!(status.json()["queries"]["userspace"], 0);
}
