//! Where a daemon leaves its socket and its programs, for commands and the next version to find.

use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt};

use fabricdns_tests::{released::*, *};

/// What a daemon with the default paths has made, with its namespace and device named by role.
fn made_in(mode: &str) -> Vec<String> {
    let lab = Lab::new();
    let head = &lab.head;
    let flags = format!("--config /dev/null --state-dir /run/state --interface eth0 --mode {mode}");
    let _daemon = (head
        .command(fabricdns())
        .arg("serve")
        .args(flags.split(' ')))
    .background();
    eventually("the daemon answers `status`", || {
        head.command(fabricdns()).arg("status").finish().succeeded()
    });
    let namespace = fs::metadata(head.netns_path()).unwrap().ino();
    let index = head.run("cat /sys/class/net/eth0/ifindex");
    let device = format!("-{namespace}-{}-", index.trim());
    let paths = ["/run/fabricdns", "/sys/fs/bpf/fabricdns"].map(|dir| head.list(dir));
    let mut made = Vec::from_iter(
        (paths.iter().flatten()).map(|p| p.to_string_lossy().replace(&device, "-NETNS-IFINDEX-")),
    );
    // Before Linux 6.6 a clsact filter, named by the pin directory, stands in for the tcx pin.
    if head
        .run("tc filter show dev eth0 ingress")
        .contains("fabricdns-94c59eb1")
    {
        made.push("/sys/fs/bpf/fabricdns/fabricdns-NETNS-IFINDEX-tcx".into());
    }
    // Those of `lo` are left out.
    made.retain(|path| !path.contains(&namespace.to_string()));
    made
}

#[test]
fn the_socket_and_the_pins_keep_their_paths() {
    let found = BTreeSet::from_iter(["native", "generic", "tc"].into_iter().flat_map(made_in));
    assert_kept("released/paths.txt", &found);
}
