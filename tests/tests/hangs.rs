//! Files whose reading never ends. A FIFO stands in for a dead NFS mount.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use fabricdns_tests::*;
use nix::{sys::stat::Mode, unistd::mkfifo};

const KEY: &str = "[[key]]\nname = 'k'\nsecret_file = '{dir}/secret'\n";

fn daemon() -> (DaemonBuilder, Client) {
    let machine = Machine::new("head");
    let daemon = machine.daemon().config(KEY).file("secret", "c2VjcmV0");
    let daemon = daemon.flags("--mode userspace --listen 127.0.0.1:5353");
    (
        daemon.inventory("10.1.1.1 node1\n"),
        machine.client(([127, 0, 0, 1], 5353)),
    )
}

fn replace_by_fifo(path: &Path) {
    let _ = fs::remove_file(path);
    mkfifo(path, Mode::S_IRWXU).unwrap();
}

/// The reader hangs for as long as the result is kept.
fn await_reader(path: &Path) -> Option<File> {
    let mut writer = None;
    eventually("the daemon opens the file", || {
        writer = File::options()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .ok();
        writer.is_some()
    });
    writer
}

#[test]
fn a_start_that_hangs_is_ended_by_sigterm() {
    for name in ["fabricdns.toml", "secret", "state/edits"] {
        let (daemon, _) = daemon();
        let path = daemon.files.write(name, "");
        replace_by_fifo(&path);
        let mut daemon = daemon.spawn();
        let _writer = await_reader(&path);
        assert!(daemon.process.stop(Signal::SIGTERM).success(), "{name}");
    }
}

#[test]
fn a_reload_that_hangs_holds_up_neither_edits_nor_sigterm() {
    for name in ["fabricdns.toml", "secret"] {
        let (daemon, client) = daemon();
        let mut daemon = daemon.start();
        let path = daemon.files.path(name);
        replace_by_fifo(&path);
        daemon.process.signal(Signal::SIGHUP);
        let _writer = await_reader(&path);
        daemon.run("host add node2 10.1.1.2");
        daemon.run("detach");
        assert_eq!(client.addresses("node2.hpc.cluster"), ["10.1.1.2"]);
        assert!(daemon.process.stop(Signal::SIGTERM).success(), "{name}");
    }
}

#[test]
fn a_reload_that_hangs_fails_and_the_next_one_works() {
    let daemon = daemon().0.start();
    let path = daemon.files.path("fabricdns.toml");
    replace_by_fifo(&path);
    let error = daemon.cli(&["reload"]).failure(1);
    assert!(error.contains("cannot be read within"), "{error}");
    fs::rename(daemon.files.write("new", "ttl = 7"), path).unwrap();
    daemon.run("reload");
}
