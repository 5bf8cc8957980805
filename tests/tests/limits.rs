//! Input past each limit, given to a daemon under a memory cap. Those on sockets are in `abuse`.

use std::fs::File;

use fabricdns_tests::{Daemon, Lab};

fn capped(lab: &Lab, mebibytes: u64) -> Daemon {
    (lab.head.daemon().inventory(&lab.hosts()))
        .flags("--interface eth0 --mode userspace")
        .through(&format!("prlimit --data={}", mebibytes << 20))
        .start()
}

#[track_caller]
fn assert_refused(lab: &Lab, daemon: &Daemon, command: &[&str], limit: &str) {
    let error = daemon.cli(command).failure(1).replace(',', "");
    assert!(error.contains(limit), "{limit} is not named in: {error}");
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
    assert_eq!(daemon.status()["hosts"], 2);
}

#[test]
fn deep_and_explosive_files_are_refused_and_the_names_stay() {
    let lab = Lab::new();
    let daemon = capped(&lab, 256);
    for depth in 0..20 {
        let include = format!("Include part{}\n", depth + 1);
        daemon.files.write(&format!("part{depth}"), include);
    }
    let nested = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let laughs: String = (1..30)
        .map(|n| format!("  n{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (inventory, limit) in [
        (
            "ClusterName=c\nNodeName=n1 NodeAddr=10.1.2.1\nInclude part0\n".into(),
            "16 files",
        ),
        (
            format!(r#"{{"_meta": {{"hostvars": {{"n1": {{"x": {nested}}}}}}}}}"#),
            "128 levels",
        ),
        (
            format!("nodeprofiles: {{}}\nnodes:\n  n1:\n    x: {nested}\n"),
            "128 levels",
        ),
        (
            format!("nodes: {{}}\nlaughs:\n  n0: &a0 [ha]\n{laughs}"),
            "alias",
        ),
    ] {
        daemon.files.write("inventory", inventory);
        assert_refused(&lab, &daemon, &["reload", "--force"], limit);
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let lab = Lab::new();
    let daemon = capped(&lab, 256);
    let file = File::options()
        .append(true)
        .open(daemon.files.path("inventory"));
    file.unwrap().set_len((512 << 20) + 1).unwrap();
    assert_refused(&lab, &daemon, &["reload", "--force"], "512 MiB");
}

#[test]
fn a_hostlist_is_counted_before_it_is_expanded() {
    let lab = Lab::new();
    let daemon = capped(&lab, 256);
    for names in ["n[0-1048576]", "a[0-99999]b[0-99999]c[0-99999]d[0-99999]"] {
        assert_refused(
            &lab,
            &daemon,
            &["host", "add", names, "10.16.0.1"],
            "1048576",
        );
    }
}

#[test]
fn more_names_than_can_be_served_are_refused() {
    let lab = Lab::new();
    let daemon = capped(&lab, 1536);
    let nodes =
        ["a", "b", "c", "d"].map(|rack| format!("NodeName={rack}[0-1048575] NodeAddr=10.1.2.1\n"));
    daemon.files.write("inventory", nodes.concat());
    assert_refused(&lab, &daemon, &["reload", "--force"], "4000000 names");
}
