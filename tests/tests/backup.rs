//! `backup` and `restore` with the state directory. `peer_etcd_loss.rs` has those with etcd.

use std::{
    fs::{self, File},
    thread,
};

use fabricdns_tests::{released::*, *};

fn serial(daemon: &Daemon) -> u64 {
    daemon.status()["serial"].as_u64().unwrap()
}

fn start() -> Daemon {
    daemon_for_edits(&Machine::new("head")).start()
}

#[test]
fn a_restore_brings_back_every_kind_of_edit_as_one_step() {
    let mut daemon = start();
    make_edits(&daemon);
    assert!(daemon.run("backup file").starts_with("saved"));
    for line in ["add later 10.7.0.1", "reset node2", "remove gpu2"] {
        assert!(daemon.run(&format!("host {line}")).starts_with("changed"));
    }
    let before = serial(&daemon);
    assert!(daemon.run("restore file").starts_with("changed"));
    let after = serial(&daemon);
    assert!(after > before);
    assert!(daemon.run("restore file").starts_with("unchanged"));
    assert_eq!(serial(&daemon), after);
    daemon.restart(Signal::SIGKILL);
    assert_same("edits-v1/served.txt", &served(&daemon));
}

#[test]
fn a_backup_goes_through_a_pipe_to_a_new_head_whose_serial_then_passes_the_old_ones() {
    let (old, new) = (start(), start());
    // Quick edits take the serial ahead of the clock.
    (1..=40).for_each(|n| _ = old.run(&format!("host add q{n} 10.7.0.{n}")));
    let (reader, writer) = std::io::pipe().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (old.command().args(["backup", "-"]).stdout(writer).finish()).success());
        (new.command().args(["restore", "-"]).stdin(reader).finish()).success();
    });
    assert_eq!(new.hosts(), old.hosts());
    assert!(serial(&new) > serial(&old));
}

#[test]
fn a_backup_taken_during_edits_has_each_of_them_whole_and_all_that_were_acknowledged() {
    const HOSTS: usize = 200;
    let daemon = start();
    let replace = |turn| daemon.run(&format!("host add m[1-{HOSTS}] 10.8.{turn}.1 --replace"));
    for turn in 1..=8 {
        replace(2 * turn);
        thread::scope(|scope| {
            scope.spawn(|| replace(2 * turn + 1));
            daemon.run(&format!("backup file{turn}"));
        });
    }
    for turn in 1..=8 {
        daemon.run(&format!("restore file{turn}"));
        let hosts = daemon.hosts();
        let count = |subnet| hosts.matches(&format!("=10.8.{subnet}.")).count();
        assert!(
            [2 * turn, 2 * turn + 1].map(count).contains(&HOSTS),
            "{hosts}"
        );
    }
}

#[test]
fn a_damaged_foreign_or_oversized_file_is_refused_and_changes_nothing() {
    const VERSION_AT: usize = 17;
    let other = released::daemon(&Machine::new("other")).flags("--domain other.test");
    let other = other.start();
    other.run("host add x 10.7.0.1");
    other.run("backup file");
    let daemon = start();
    daemon.run("host add x 10.7.0.1");
    daemon.run("backup file");
    daemon.run("host add y 10.7.0.2");
    let read = |daemon: &Daemon, name| fs::read(daemon.files.path(name)).unwrap();
    let state = || {
        (
            daemon.hosts(),
            serial(&daemon),
            read(&daemon, "state/edits"),
        )
    };
    let (before, good) = (state(), read(&daemon, "file"));
    let changed = |at: usize| {
        let mut bytes = good.clone();
        bytes[at] ^= 2;
        bytes
    };
    let refuse = |file: &str, cause: &str| {
        let error = daemon.cli(&["restore", file]).failure(1);
        assert!(error.contains(file) && error.contains(cause), "{error}");
        assert_eq!(state(), before);
    };
    for (bytes, cause) in [
        (changed(good.len() - 1), "checksum"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (good.repeat(2), "follow its end"),
        (changed(VERSION_AT), "version 3"),
        (Vec::new(), "does not start like"),
        (b"10.1.1.1 node1\n".to_vec(), "does not start like"),
        (read(&daemon, "state/edits"), "does not start like"),
        (read(&other, "file"), "a backup of other.test"),
    ] {
        daemon.files.write("bad", bytes);
        refuse("bad", cause);
    }
    refuse("missing", "No such file");
    let large = File::create(daemon.files.path("large")).unwrap();
    large.set_len((360 << 20) + 1).unwrap();
    refuse("large", "360 MiB");
}

#[test]
fn a_backup_that_fails_leaves_the_last_one() {
    let mut daemon = start();
    daemon.machine.run("mkdir /run/disk");
    daemon
        .machine
        .run("mount -t tmpfs -o size=16k disk /run/disk");
    daemon.run("backup /run/disk/file");
    let read = |daemon: &Daemon| daemon.machine.run("cksum /run/disk/file");
    let last = read(&daemon);
    daemon.run("host add m[1-2000] 10.8.0.1");
    let error = daemon.cli(&["backup", "/run/disk/file"]).failure(1);
    assert!(error.contains("No space"), "{error}");
    daemon.process.stop(Signal::SIGTERM);
    daemon.cli(&["backup", "/run/disk/file"]).failure(1);
    assert_eq!(read(&daemon), last);
    assert_eq!(daemon.machine.run("ls /run/disk").trim(), "file");
}
