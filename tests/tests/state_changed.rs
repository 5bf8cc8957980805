//! What others do to the state directory while the daemon runs.

use std::fs;

use fabricdns_tests::*;

const BEFORE: &str = "node1=10.1.1.1 a=10.1.4.1 b=10.1.4.2";

/// Its state is /run/state, and /run/old is a copy from before `b` was added.
fn start() -> Daemon {
    let daemon = released::daemon(&Machine::new("head")).flags("--state-dir /run/state");
    let daemon = daemon.inventory("10.1.1.1 node1\n").start();
    daemon.run("host add a 10.1.4.1");
    daemon.machine.run("cp -a /run/state /run/old");
    daemon.run("host add b 10.1.4.2");
    daemon
}

/// Runs commands as one step, and returns what `edits` held after them.
fn change(daemon: &Daemon, lines: &str) -> Option<Vec<u8>> {
    daemon.process.signal(Signal::SIGSTOP);
    lines
        .split("; ")
        .for_each(|line| _ = daemon.machine.run(line));
    let found = read(daemon, "edits");
    daemon.process.signal(Signal::SIGCONT);
    found
}

fn read(daemon: &Daemon, name: &str) -> Option<Vec<u8>> {
    let path = format!("/run/state/{name}");
    daemon.machine.enter(|| fs::read(path).ok())
}

#[test]
fn whatever_happens_to_the_file_or_the_directory_the_next_start_has_every_edit() {
    for (lines, warning) in [
        ("mv /run/old/edits /run/state/edits", "edits.found-1"),
        ("cp /run/old/edits /run/state/edits", "edits.found-1"),
        ("truncate -s 40 /run/state/edits", "edits.found-1"),
        ("truncate -s +9 /run/state/edits", "edits.found-1"),
        (
            "dd if=/dev/zero of=/run/state/edits bs=1 seek=40 count=9 conv=notrunc",
            "edits.found-1",
        ),
        ("rm /run/state/edits", "edits was removed"),
        ("rm -r /run/state", "/run/state was removed"),
        (
            "mv /run/state /run/gone; mv /run/old /run/state",
            "replaced",
        ),
        ("mount -t tmpfs disk /run/state", "mounted over"),
        ("mount --bind /run/old /run/state", "edits.found-1"),
    ] {
        let mut daemon = start();
        let found = change(&daemon, lines);
        daemon.run("host add c 10.1.4.3");
        daemon.wait_for_warning(warning);
        assert_eq!(read(&daemon, "edits.found-1"), found, "{lines}");
        daemon.restart(Signal::SIGKILL);
        assert_eq!(daemon.hosts(), format!("{BEFORE} c=10.1.4.3"), "{lines}");
        assert_eq!(daemon.warnings().len(), usize::from(found.is_some()));
    }
}

#[test]
fn the_state_is_stored_again_without_an_edit_and_the_new_directory_is_locked() {
    let mut daemon = start();
    change(&daemon, "rm -r /run/state");
    eventually("the edits and the source's copy are back", || {
        let entries = daemon.machine.enter(|| fs::read_dir("/run/state").ok());
        let names = entries.into_iter().flatten().flatten().map(|e| e.path());
        names.filter(|path| path.extension().is_none()).count() == 2
    });
    let second = daemon
        .machine
        .daemon()
        .flags("--mode userspace --listen 127.0.0.2:5353");
    assert!(
        second
            .flags("--state-dir /run/state")
            .refused()
            .contains("locked")
    );
    fs::remove_file(daemon.files.path("inventory")).unwrap();
    daemon.restart(Signal::SIGKILL);
    assert_eq!(daemon.hosts(), BEFORE);
}

#[test]
fn a_repeated_edit_and_a_stop_also_store_the_edits_again() {
    let mut daemon = start();
    change(&daemon, "cp /run/old/edits /run/state/edits");
    assert!(daemon.run("host add b 10.1.4.2").starts_with("unchanged"));
    daemon.restart(Signal::SIGKILL);
    assert_eq!(daemon.hosts(), BEFORE);
    change(&daemon, "cp /run/old/edits /run/state/edits");
    daemon.restart(Signal::SIGTERM);
    assert_eq!(daemon.hosts(), BEFORE);
    assert_eq!(daemon.warnings().len(), 2);

    // As the warning advises.
    daemon.machine.run("rm /run/state/edits.found-2");
    eventually("its warning goes", || daemon.warnings().len() == 1);
    daemon.process.stop(Signal::SIGTERM);
    (daemon.machine).run("mv /run/state/edits.found-1 /run/state/edits");
    daemon.restart(Signal::SIGTERM);
    assert_eq!(daemon.hosts(), "node1=10.1.1.1 a=10.1.4.1");
    assert_eq!(daemon.warnings(), [""; 0]);
}

#[test]
fn reading_touching_or_linking_the_file_is_no_change() {
    let daemon = start();
    let lines = "touch /run/state/edits; ln /run/state/edits /run/link; chmod 600 /run/link";
    change(&daemon, lines);
    daemon.run("host add c 10.1.4.3");
    assert_eq!(daemon.warnings(), [""; 0]);
}

#[test]
fn edits_are_refused_while_they_cannot_go_where_a_start_reads() {
    let full = Vec::from_iter((1..=16).map(|n| format!("/run/state/edits.found-{n}"))).join(" ");
    for (lines, cause, remedy) in [
        (
            "mount -t tmpfs -o ro disk /run/state",
            "Read-only",
            "umount -l /run/state",
        ),
        (
            "mount --bind /run/old/edits /run/state/edits",
            "busy",
            "umount /run/state/edits",
        ),
        (
            &format!("touch {full}; cp /run/old/edits /run/state/edits"),
            "the limit",
            "rm /run/state/edits.found-9",
        ),
    ] {
        let mut daemon = start();
        let found = change(&daemon, lines);
        let error = daemon.cli(&["host", "add", "c", "10.1.4.3"]).failure(1);
        assert!(error.contains(cause), "{error}");
        daemon.wait_for_warning(cause);
        assert_eq!(daemon.hosts(), BEFORE);
        assert_eq!(read(&daemon, "edits"), found);
        daemon.machine.run(remedy);
        daemon.run("host add d 10.1.4.4");
        daemon.restart(Signal::SIGKILL);
        assert_eq!(daemon.hosts(), format!("{BEFORE} d=10.1.4.4"));
    }
}

#[test]
fn a_directory_that_another_daemon_has_taken_is_left_to_it() {
    let first = start();
    first.process.signal(Signal::SIGSTOP);
    first.machine.run("rm -r /run/state");
    let second = first.machine.daemon().flags("--state-dir /run/state");
    let mut second = (second.flags("--mode userspace --listen 127.0.0.2:5353")).start();
    second.run("host add theirs 10.1.5.1");
    first.process.signal(Signal::SIGCONT);
    let error = first.cli(&["host", "add", "c", "10.1.4.3"]).failure(1);
    assert!(error.contains("locked by another"), "{error}");
    drop(first);
    second.restart(Signal::SIGKILL);
    assert_eq!(second.hosts(), "theirs=10.1.5.1");
}
