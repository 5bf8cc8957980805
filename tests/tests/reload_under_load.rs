//! Changes and restarts are invisible to a client that never stops asking.

use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::Duration,
};

use fabricdns_tests::*;

const CHANGES: usize = 1000;
const MOST_ROUNDS: u64 = 1_000_000;
const MOVING: [&str; 2] = ["10.1.3.1", "10.1.3.2"];

fn inventory(turn: usize) -> String {
    format!("10.1.1.1 node1\n{} moving\n", MOVING[turn % 2])
}

/// A lost query makes the client panic.
fn ask_once(client: &Client) {
    assert_eq!(client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
    assert_eq!(client.names("10.1.1.1"), ["node1.hpc.cluster."]);
    let reply = client.ask("absent.hpc.cluster", RecordType::A);
    assert_eq!(reply.code(), ResponseCode::NXDomain);
    let moving = client.addresses("moving.hpc.cluster");
    assert!(moving == MOVING[..1] || moving == MOVING[1..], "{moving:?}");
    // Two hosts swap their addresses in one step, so neither is ever without its pointer.
    let names = client.names("10.1.4.1");
    assert!(names == ["a.hpc.cluster."] || names == ["b.hpc.cluster."]);
}

/// Ends the client even if the test panics.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_thousand_changes_and_two_restarts_lose_no_query_and_give_no_wrong_answer() {
    let lab = Lab::new();
    let daemon = lab.head.daemon().flags("--interface eth0");
    let mut daemon = daemon.inventory(&inventory(0)).start();
    daemon.run("host add a,b 10.1.4.1");
    let client = lab.client();
    let (is_done, rounds) = (AtomicBool::new(false), AtomicU64::new(0));

    thread::scope(|scope| {
        let _finish = Finish(&is_done);
        let asker = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed)
                && rounds.fetch_add(1, Ordering::Relaxed) < MOST_ROUNDS
            {
                ask_once(&client);
                thread::sleep(Duration::from_millis(1));
            }
        });
        for change in 0..CHANGES {
            assert!(!asker.is_finished(), "the client has given up");
            if change % 5 == 0 {
                let turn = change / 5 + 1;
                let new = daemon.files.write("new", inventory(turn));
                fs::rename(new, daemon.files.path("inventory")).unwrap();
                daemon.run("reload");
                assert_eq!(client.addresses("moving.hpc.cluster"), [MOVING[turn % 2]]);
            } else {
                let (first, second) = [("a", "b"), ("b", "a")][change % 2];
                daemon.run(&format!("host add {first},{second} 10.1.4.1 --replace"));
                assert_eq!(client.names("10.1.4.1"), [format!("{first}.hpc.cluster.")]);
            }
            let signal = match change {
                333 => Signal::SIGKILL,
                666 => Signal::SIGTERM,
                _ => continue,
            };
            assert_eq!(daemon.queries("userspace"), 0);
            daemon.process.stop(signal);
            let stopped_at = rounds.load(Ordering::Relaxed);
            eventually("the kernel answers alone", || {
                rounds.load(Ordering::Relaxed) > stopped_at + 10
            });
            daemon.restart(signal);
        }
    });
    assert_eq!(daemon.queries("userspace"), 0);
}
