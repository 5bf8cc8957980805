use std::{fs, os::unix::fs::PermissionsExt};

use fabricdns_tests::*;

use crate::{answered_by_the_kernel, sorted_lines};

/// Stands in for ssh: it resolves the host, and runs the command on the machine with that address.
const LAUNCHER: &str = r#"#!/bin/sh
address=$(getent ahostsv4 "$1" | awk '{ print $1; exit }')
[ -n "$address" ] || { echo "cannot resolve $1" >&2; exit 255; }
shift
exec nsenter --target "$(cat "${0%/*}/$address")" --net --uts --mount sh -c "$*"
"#;

/// Each rank finds the next node's address, and that address's name.
const RANK: &str = r#"
address=$(getent hosts "node$(( (OMPI_COMM_WORLD_RANK + 1) % 4 + 1 ))" | awk '{ print $1 }')
echo "$OMPI_COMM_WORLD_RANK on $(hostname -f) sees" $(getent hosts "$address")
"#;

#[test]
fn open_mpi_starts_ranks_on_four_nodes() {
    let lab = Lab::with_nodes(4);
    let daemon = lab.head.daemon().flags("--interface eth0 --mode native");
    let daemon = daemon.inventory(&lab.hosts()).start();
    let launcher = lab.files.write("launch", LAUNCHER);
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    let _doors: Vec<_> = lab.nodes.iter().map(|node| door(&lab, node)).collect();

    let output = answered_by_the_kernel(&lab, &daemon, || {
        let mut mpirun = lab.node().command("mpirun");
        mpirun
            .args("--allow-run-as-root --timeout 60 --bind-to none".split(' '))
            .args("--host node1,node2,node3,node4 -n 4".split(' '))
            .args(["--mca", "plm_rsh_agent"])
            .arg(&launcher)
            .args(["--mca", "orte_tmpdir_base", "/run", "--wdir", "/"])
            .args(["sh", "-c", RANK]);
        mpirun.finish().success()
    });
    assert_eq!(
        sorted_lines(&output),
        [
            "0 on node1.hpc.cluster sees 10.1.1.2 node2.hpc.cluster",
            "1 on node2.hpc.cluster sees 10.1.1.3 node3.hpc.cluster",
            "2 on node3.hpc.cluster sees 10.1.1.4 node4.hpc.cluster",
            "3 on node4.hpc.cluster sees 10.1.1.1 node1.hpc.cluster",
        ]
    );
}

/// A process on the node through which the launcher enters it, filed under the node's address.
fn door(lab: &Lab, node: &Machine) -> Process {
    let door = node.command("sleep").arg("infinity").background();
    lab.files
        .write(&node.ipv4.to_string(), door.pid().to_string());
    door
}
