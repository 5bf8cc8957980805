//! The control socket, and the commands that list and import through it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
};

use fabricdns_tests::*;
use serde_json::json;

fn builder(inventory: &str) -> DaemonBuilder {
    let daemon = Machine::new("head").daemon();
    daemon
        .flags("--mode userspace --listen 127.0.0.1")
        .inventory(inventory)
}

fn reply_to(daemon: &Daemon, request: &[u8]) -> String {
    let mut stream = UnixStream::connect(daemon.socket()).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    stream.write_all(request).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn many_hosts(count: u32) -> String {
    let line = |n: u32| format!("10.2.{}.{} node{n}\n", n / 250, n % 250 + 1);
    (0..count).map(line).collect()
}

#[test]
fn the_socket_is_for_owner_and_group_and_goes_with_the_daemon() {
    let mut daemon = builder("").start();
    let mode = fs::metadata(daemon.socket()).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o660);
    assert!(daemon.process.stop(Signal::SIGTERM).success());
    assert!(!daemon.socket().exists());
}

#[test]
fn only_a_stale_socket_is_replaced() {
    let setup = builder("");
    fs::write(setup.socket(), "precious").unwrap();
    assert!(setup.refused().contains("not a socket"));
    assert_eq!(fs::read_to_string(setup.socket()).unwrap(), "precious");

    fs::remove_file(setup.socket()).unwrap();
    let live = UnixListener::bind(setup.socket()).unwrap();
    assert!(setup.refused().contains("already running"));
    assert!(UnixStream::connect(setup.socket()).is_ok());

    drop(live);
    assert_eq!(setup.start().status()["hosts"], 0);
}

#[test]
fn a_malformed_request_or_another_version_gets_an_error() {
    let daemon = builder("10.1.1.1 node1\n").start();
    assert!(reply_to(&daemon, b"\xff\x00hello\n").contains("malformed"));
    assert!(reply_to(&daemon, b"{\"version\":9,\"request\":\"status\"}\n").contains("version 9"));
    assert_eq!(daemon.status()["hosts"], 1);
}

#[test]
fn an_endless_request_is_cut_off_at_the_limit() {
    let daemon = builder("").start();
    let mut stream = UnixStream::connect(daemon.socket()).unwrap();
    let mebibyte = vec![b' '; 1 << 20];
    let sent = (0..600).take_while(|_| stream.write_all(&mebibyte).is_ok());
    assert_eq!(sent.count(), 512);
    let mut reply = String::new();
    BufReader::new(stream).read_line(&mut reply).unwrap();
    assert!(reply.contains("limit of 512 MiB"), "{reply}");
    daemon.run("host add node1 10.1.1.1");
}

#[test]
fn clients_that_stall_in_their_requests_block_nothing() {
    let daemon = builder("").start();
    let stall = |_| {
        let mut stream = UnixStream::connect(daemon.socket()).unwrap();
        stream.write_all(b"{\"version\":1,").unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..200).map(stall).collect();
    daemon.run("host add node1 10.1.1.1");
    let client = daemon.machine.client(([127, 0, 0, 1], 53));
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
}

#[test]
fn clients_that_do_not_read_their_lists_block_nothing() {
    let daemon = builder(&many_hosts(10_000)).start();
    let stall = |_| {
        let mut stream = UnixStream::connect(daemon.socket()).unwrap();
        let request = json!({"version": 1, "request": {"list_hosts": {"json": true}}});
        writeln!(stream, "{request}").unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..3).map(stall).collect();
    daemon.run("host add late 10.3.0.1");
    assert_eq!(daemon.run("export hosts").lines().count(), 10_001);
}

#[test]
fn status_gives_up_on_a_stopped_daemon() {
    let daemon = builder("").start();
    daemon.process.signal(Signal::SIGSTOP);
    assert!(
        daemon
            .cli(&["status"])
            .failure(1)
            .contains("does not answer")
    );
}

#[test]
fn detach_says_what_to_do_about_a_stopped_daemon() {
    let daemon = builder("").start();
    daemon.process.signal(Signal::SIGSTOP);
    let error = daemon.cli(&["detach"]).failure(1);
    assert!(error.contains("kill the daemon"), "{error}");
}

#[test]
fn host_list_gives_addresses_aliases_and_sources_in_address_order() {
    let inventory = "10.1.1.10 node10\n10.1.1.2 node2 login\nfd00::2 node2\n10.1.1.2 twin other\n";
    let daemon = builder(inventory).start();
    daemon.run("host add gpu1 10.1.4.1");
    let file = daemon.files.path("inventory");
    let expected = json!([
        {"name": "node2.hpc.cluster", "addresses": ["10.1.1.2", "fd00::2"],
         "aliases": ["login.hpc.cluster"], "source": file},
        {"name": "twin.hpc.cluster", "addresses": ["10.1.1.2"],
         "aliases": ["other.hpc.cluster"], "source": file},
        {"name": "node10.hpc.cluster", "addresses": ["10.1.1.10"], "aliases": [], "source": file},
        {"name": "gpu1.hpc.cluster", "addresses": ["10.1.4.1"], "aliases": [], "source": "edit"},
    ]);
    assert_eq!(daemon.cli(&["host", "list", "--json"]).json(), expected);
    let table = daemon.run("host list");
    let last: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(last, ["gpu1.hpc.cluster", "10.1.4.1", "-", "edit"]);
}

#[test]
fn record_list_follows_adds_and_removals() {
    let daemon = builder("10.1.1.1 head\n").start();
    daemon
        .cli(&["record", "add", "_s._tcp 60 SRV 0 0 6817 head"])
        .success();
    let record = json!({"name": "_s._tcp.hpc.cluster", "ttl": 60, "type": "SRV",
        "data": "0 0 6817 head.hpc.cluster.", "source": "edit"});
    assert_eq!(
        daemon.cli(&["record", "list", "--json"]).json(),
        json!([record])
    );
    daemon.run("record remove _s._tcp SRV");
    assert_eq!(daemon.cli(&["record", "list", "--json"]).json(), json!([]));
}

#[test]
fn an_import_takes_the_daemons_domain_and_is_all_or_nothing() {
    let daemon = builder("10.1.1.1 head\n")
        .flags("--domain site.test")
        .start();
    let hosts = many_hosts(3000);
    for last_line in ["10.1.1.9 head\n", "10.1.1.300 typo\n"] {
        daemon.files.write("new", hosts.clone() + last_line);
        daemon.cli(&["host", "import", "new"]).failure(1);
        assert_eq!(daemon.status()["hosts"], 1);
    }
    daemon.files.write("new", hosts);
    daemon.run("host import new");
    let client = daemon.machine.client(([127, 0, 0, 1], 53));
    assert_eq!(client.names("10.2.11.250"), ["node2999.site.test."]);

    let piped = fs::File::open(daemon.files.path("new")).unwrap();
    let again = daemon
        .command()
        .args(["host", "import", "-"])
        .stdin(piped)
        .output()
        .unwrap();
    assert!(again.stdout.starts_with(b"unchanged"), "{again:?}");
}
