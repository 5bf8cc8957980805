//! Real MPI and Slurm jobs on nodes that know each other only through fabricdns.
#![cfg(feature = "peers")]

mod ansible;
mod hostlists;
mod mpi;
mod slurm;

use std::path::Path;

use fabricdns_tests::*;

/// Runs `job`, and asserts that the kernel answered its look-ups, at least one for each node.
fn answered_by_the_kernel<T>(lab: &Lab, daemon: &Daemon, job: impl FnOnce() -> T) -> T {
    let before = ["kernel", "userspace"].map(|path| daemon.queries(path));
    let result = job();
    let after = ["kernel", "userspace"].map(|path| daemon.queries(path));
    assert!(
        after[0] - before[0] >= lab.nodes.len() as u64,
        "{before:?} to {after:?}"
    );
    assert_eq!(after[1], before[1], "userspace had to answer");
    result
}

fn exported_hosts(machine: &Machine, inventory: &Path) -> String {
    let mut export = machine.command(fabricdns());
    export.args(["export", "hosts", "--config", "/dev/null", "--inventory"]);
    export.arg(inventory).finish().success()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
