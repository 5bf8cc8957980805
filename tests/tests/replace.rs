//! `serve --replace`, and what is acknowledged while a daemon starts.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::net::UnixStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fabricdns_tests::*;

const REPLACEMENTS: usize = 5;
const MOST_ROUNDS: usize = 60_000;

fn head(lab: &Lab, mode: &str) -> DaemonBuilder {
    let settings = "[update]\nkeys = ['site']\n[forward]\nupstreams = ['10.1.1.1']";
    let daemon = lab
        .head
        .daemon()
        .config_with_keys(settings, &[TestKey::SITE]);
    let flags = format!("--interface eth0 --mode {mode} --metrics 10.1.0.1:9153");
    daemon.flags(&flags).inventory("10.1.1.1 node1\n")
}

/// Repeats each of `loads`, with a rising number, from before `work` until after it.
fn under_load(loads: &[&(dyn Fn(usize) + Sync)], work: impl FnOnce()) -> Vec<usize> {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    let rounds: Vec<_> = loads.iter().map(|_| AtomicUsize::new(0)).collect();
    thread::scope(|scope| {
        let _finish = Finish(&is_done);
        for (load, rounds) in loads.iter().zip(&rounds) {
            scope.spawn(|| {
                for round in (0..MOST_ROUNDS).take_while(|_| !is_done.load(Relaxed)) {
                    load(round);
                    rounds.fetch_add(1, Relaxed);
                    thread::sleep(Duration::from_millis(5));
                }
            });
        }
        eventually("every load runs", || {
            rounds.iter().all(|r| r.load(Relaxed) > 0)
        });
        work();
    });
    rounds.into_iter().map(AtomicUsize::into_inner).collect()
}

fn ask_on(stream: &mut TcpStream, name: &str) -> Vec<String> {
    let query = question(name, RecordType::A).to_vec().unwrap();
    // In two parts, so that a handover can come between them.
    stream
        .write_all(&u16::try_from(query.len()).unwrap().to_be_bytes())
        .unwrap();
    thread::sleep(Duration::from_millis(2));
    stream.write_all(&query).unwrap();
    Message::from_vec(&Client::read_frame(stream).unwrap())
        .unwrap()
        .data()
}

fn address(network: usize, number: usize) -> String {
    format!("10.{network}.{}.{}", number / 250, number % 250 + 1)
}

fn replacements_lose_nothing(mode: &str) {
    let lab = Lab::new();
    let _upstream = Upstream::start(lab.node(), 53, |asked| {
        thread::sleep(Duration::from_millis(50));
        vec![asked.answer("192.0.2.1", 60)]
    });
    let mut daemon = head(&lab, mode).start();
    // No client retries, so one lost query fails the test.
    let (client, socket) = (lab.client(), daemon.socket());
    let connection = std::sync::Mutex::new(client.tcp_stream().unwrap());
    let assert_served = |name: &str, address: &str| {
        assert_eq!(client.addresses(name), [address]);
        assert_eq!(ask_on(&mut connection.lock().unwrap(), name), [address]);
    };
    let edit = |round| {
        let (name, address) = (format!("edited{round}"), address(8, round));
        let mut command = lab.head.command(fabricdns());
        command
            .arg("--socket")
            .arg(&socket)
            .args(["host", "add", &name, &address]);
        command.finish().success();
        assert_served(&name, &address);
    };
    let update = |round| {
        let (name, address) = (format!("updated{round}.hpc.cluster"), address(9, round));
        let update = TestKey::SITE.sign(addition(&name, &address), 0);
        let reply = if round % 2 == 0 {
            client.udp(&update)
        } else {
            client.tcp(&update)
        };
        assert_eq!(reply.unwrap().code(), ResponseCode::NoError);
        assert_served(&name, &address);
        thread::sleep(Duration::from_millis(20));
    };
    let serial = AtomicUsize::new(0);
    let loads: [&(dyn Fn(usize) + Sync); 7] = [
        &edit,
        &update,
        &|_| assert_served("node1", "10.1.1.1"),
        &|_| assert_eq!(client.ask_tcp("node1", RecordType::A).data(), ["10.1.1.1"]),
        &|round| assert_served(&format!("n{round}.example"), "192.0.2.1"),
        &|_| {
            let soa = client
                .ask_tcp("0.9.10.in-addr.arpa", RecordType::SOA)
                .data();
            let now = soa
                .first()
                .and_then(|soa| soa.split(' ').nth(2)?.parse().ok());
            let now = now.unwrap_or(0);
            assert!(serial.swap(now, Relaxed) <= now, "a serial has gone back");
        },
        &|_| {
            let mut stream = lab
                .node()
                .enter(|| TcpStream::connect("10.1.0.1:9153"))
                .unwrap();
            stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
            let mut reply = String::new();
            stream.read_to_string(&mut reply).unwrap();
            assert!(reply.ends_with("ok\n"), "{reply}");
        },
    ];
    let rounds = under_load(&loads, || (0..REPLACEMENTS).for_each(|_| daemon.replace()));

    let hosts = 1 + rounds[0] + rounds[1];
    assert_eq!(daemon.status()["hosts"], hosts);
    let programs = Vec::from_iter((mode != "userspace").then_some(mode));
    assert_eq!(lab.head.programs_on("eth0"), programs);
    daemon.restart(Signal::SIGKILL);
    assert_eq!(daemon.status()["hosts"], hosts);
}

#[test]
fn replacements_in_userspace_lose_no_query_and_no_edit() {
    replacements_lose_nothing("userspace");
}

#[test]
fn replacements_in_the_kernel_lose_no_query_and_no_edit() {
    replacements_lose_nothing("native");
}

#[test]
fn with_no_daemon_running_it_simply_starts() {
    let lab = Lab::new();
    let mut daemon = head(&lab, "tc").flags("--replace").start();
    daemon.restart(Signal::SIGKILL);
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
}

#[test]
fn the_new_daemon_serves_its_own_settings_and_cleans_up_after_itself() {
    let lab = Lab::new();
    let mut daemon = head(&lab, "tc").start();
    daemon.set_flag("--mode", "native");
    daemon.set_flag("--metrics", "10.1.0.1:9154");
    daemon.replace();
    assert_eq!(lab.head.programs_on("eth0"), ["native"]);
    lab.head
        .enter(|| TcpListener::bind("10.1.0.1:9153"))
        .unwrap();
    assert!(daemon.refused().contains("locked"));
    daemon.process.stop(Signal::SIGINT);
    assert!(!daemon.socket().exists());
    assert!(lab.head.programs_on("eth0").is_empty());
}

/// Only the daemon's own program can know a new name.
fn assert_serves_on(lab: &Lab, daemon: &Daemon, number: usize) {
    let (name, address) = (format!("late{number}"), address(8, number));
    daemon.run(&format!("host add {name} {address}"));
    assert_eq!(
        lab.client().ask_tcp(&name, RecordType::A).data(),
        [&*address]
    );
    daemon.process.signal(Signal::SIGSTOP);
    assert_eq!(lab.client().addresses(&name), [address]);
    daemon.process.signal(Signal::SIGCONT);
}

#[test]
fn whenever_the_new_daemon_fails_the_old_one_serves_on() {
    let lab = Lab::new();
    lab.head.run("ip link add name br0 up type bridge");
    let _taken = lab
        .head
        .enter(|| TcpListener::bind("10.1.0.1:5353"))
        .unwrap();
    let daemon = head(&lab, "native").start();
    let elsewhere = lab.files.path("state").display().to_string();
    for (number, (flags, cause)) in [
        ("--inventory missing", "missing"),
        ("--pin-dir /sys/fs/bpf/other", "same --pin-dir"),
        (&format!("--state-dir {elsewhere}"), "same --state-dir"),
        ("--listen 10.1.0.1:5353", "in use"),
        ("--interface br0", "br0"),
    ]
    .into_iter()
    .enumerate()
    {
        let mut successor = head(&lab, "native")
            .flags(flags)
            .flags("--replace --socket")
            .args([daemon.socket()]);
        successor.pin_dir.clone_from(&daemon.pin_dir);
        if !flags.contains("--state-dir") {
            successor = successor
                .flags("--state-dir")
                .args([daemon.files.path("state")]);
        }
        let log = successor.refused();
        assert!(log.contains(cause), "{log}");
        assert_serves_on(&lab, &daemon, number);
    }
}

/// Runs `meanwhile` after a successor has read the state and the inventory.
fn slow_successor(daemon: &Daemon, meanwhile: impl FnOnce()) -> Process {
    let late = daemon.files.write("late", "");
    let mut writer = File::create(&late).unwrap();
    writer.write_all(b"10.1.9.1 late\n").unwrap();
    let successor = daemon
        .serve()
        .args(["--replace", "--inventory"])
        .arg(late)
        .background();
    // The successor waits two seconds for a file that is open for writing.
    eventually("it watches the file", || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", successor.pid()))
            .unwrap()
            .flatten();
        let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.any(|target| target.to_string_lossy().contains("inotify"))
    });
    successor.signal(Signal::SIGSTOP);
    meanwhile();
    drop(writer);
    successor.signal(Signal::SIGCONT);
    successor
}

#[test]
fn an_edit_that_changes_no_answer_is_taken_over_too() {
    let lab = Lab::new();
    let mut daemon = head(&lab, "userspace").start();
    daemon.run("host add node1 10.1.1.2 --replace");
    daemon.files.write("inventory", "10.1.1.2 node1\n");
    daemon.run("reload");
    let _successor = slow_successor(&daemon, || drop(daemon.run("host reset node1")));
    assert!(daemon.process.wait().success());
    daemon.files.write("inventory", "10.1.1.3 node1\n");
    lab.client().await_addresses("node1", &["10.1.1.3"]);
}

#[test]
fn a_replica_that_is_replaced_keeps_a_change_that_came_while_its_successor_loaded() {
    let lab = Lab::new();
    let primary = lab
        .node()
        .daemon()
        .flags("--interface eth0 --mode userspace");
    let primary = primary.config("[transfer]\nallow = ['10.1.0.0/16']\nnotify = ['10.1.0.1']");
    let primary = primary.inventory("10.1.1.1 node1\n").start();
    let source = "[[source]]\ntype = 'transfer'\nprimaries = ['10.1.1.1']\n";
    let replica = lab.head.daemon().flags("--interface eth0 --mode userspace");
    let mut replica = replica.config(source).start();
    // The successor waits two seconds for a file that is open for writing.
    let _writer = File::create(replica.files.path("slow")).unwrap();
    let slow = "[[source]]\ntype = 'file'\npath = 'slow'";
    replica
        .files
        .write("fabricdns.toml", [source, slow].concat());
    let _successor = replica.serve().arg("--replace").background();
    thread::sleep(Duration::from_secs(1));
    primary.run("host add late 10.1.9.9");
    assert!(replica.process.wait().success());
    lab.client().await_addresses("late", &["10.1.9.9"]);
}

#[test]
fn a_replacement_does_not_undo_a_forced_reload() {
    let lab = Lab::new();
    let daemon = head(&lab, "userspace").start();
    let mut successor = slow_successor(&daemon, || {
        daemon.files.write("inventory", "");
        daemon.run("reload --force");
    });
    assert_eq!(successor.wait().code(), Some(1));
    assert!(successor.log().contains("try again"));
    assert_eq!(daemon.status()["hosts"], 0);
}

#[test]
fn settings_without_a_source_do_not_replace_a_daemon_that_has_one() {
    let lab = Lab::new();
    let mut daemon = head(&lab, "userspace").start();
    daemon.args = ["--replace", "--interface", "eth0"].map(Into::into).into();
    assert!(daemon.refused().contains("name none"));
    assert_eq!(daemon.status()["hosts"], 1);
}

#[test]
fn a_command_that_comes_too_late_for_the_old_daemon_is_refused() {
    let lab = Lab::new();
    let daemon = head(&lab, "userspace").start();
    let mut late = UnixStream::connect(daemon.socket()).unwrap();
    let _successor = daemon.serve().arg("--replace").background();
    daemon.process.wait_for_log("replaced;");
    let edit = r#"{"version":1,"request":{"edit":{"remove_hosts":{"names":"node1"}}}}"#;
    writeln!(late, "{edit}").unwrap();
    let mut reply = String::new();
    late.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("try again"), "{reply}");
}

#[test]
fn a_new_daemon_that_hangs_half_way_is_given_up() {
    let lab = Lab::new();
    let daemon = head(&lab, "tc").start();
    let mut successor = UnixStream::connect(daemon.socket()).unwrap();
    successor
        .write_all(b"{\"version\":1,\"request\":\"replace\"}\n")
        .unwrap();
    daemon.process.wait_for_log("took too long");
    assert_serves_on(&lab, &daemon, 0);
    drop(successor);
    assert_serves_on(&lab, &daemon, 1);
}

#[test]
fn an_update_during_a_start_is_acknowledged_only_once_the_kernel_serves_it() {
    let lab = Lab::new();
    let hosts = (0..20_000).map(|n| format!("{} h{n}x\n", address(7, n)));
    let daemon = head(&lab, "tc").file("inventory", &hosts.collect::<String>());
    let mut daemon = daemon.start();
    daemon.process.stop(Signal::SIGKILL);
    daemon.process = daemon.serve().background();
    let (client, name) = (lab.client(), "new.hpc.cluster");
    eventually("the update is acknowledged", || {
        client
            .tcp(&TestKey::SITE.sign(addition(name, "10.1.9.9"), 0))
            .is_ok()
    });
    assert_eq!(client.addresses(name), ["10.1.9.9"]);
}
