//! The journal of edits.

use std::fs;

use fabricdns_tests::{released::*, *};

const SERVED: &str = "edits-v1/served.txt";

fn start_on(file: &str, fixture: &str, settings: &str) -> Daemon {
    let daemon = daemon_for_edits(&Machine::new("head")).config(settings);
    daemon.files.write(&format!("state/{file}"), bytes(fixture));
    daemon.start()
}

/// The preamble and each step, without what follows the clock: the head, serials and checksums.
fn steps(journal: &[u8]) -> Vec<&[u8]> {
    const PREAMBLE: usize = 12;
    const FRAME_HEADER: usize = 8;
    const HEAD: usize = FRAME_HEADER + 12;
    let (mut steps, mut rest) = (vec![&journal[..PREAMBLE]], &journal[PREAMBLE + HEAD..]);
    while let Some(length) = rest.first_chunk() {
        let payload;
        (payload, rest) = rest[FRAME_HEADER..].split_at(u32::from_le_bytes(*length) as usize);
        let serial_end = payload.iter().position(|byte| byte & 0x80 == 0).unwrap();
        steps.push(&payload[serial_end + 1..]);
    }
    steps
}

#[test]
fn appended_and_compacted_journals_are_served_and_take_more_edits() {
    for fixture in ["edits-v1/appended", "edits-v1/compacted"] {
        let mut daemon = start_on("edits", fixture, "");
        assert_same(SERVED, &served(&daemon));
        daemon.run("host reset node2");
        daemon.restart(Signal::SIGKILL);
        let client = daemon.machine.client(([127, 0, 0, 1], 5353));
        assert_eq!(client.addresses("node2.hpc.cluster"), ["10.1.1.2"]);
        assert_eq!(client.addresses("gpu2.hpc.cluster"), ["10.1.4.2"]);
    }
}

#[test]
fn the_cache_of_shared_edits_is_served_while_etcd_is_gone() {
    let settings = "edits.etcd = ['http://127.0.0.1:2379']";
    let daemon = start_on("shared-edits", "etcd-v1/shared-edits", settings);
    assert_same(SERVED, &served(&daemon));
}

#[test]
fn the_same_commands_append_the_same_steps() {
    let daemon = daemon_for_edits(&Machine::new("head")).start();
    make_edits(&daemon);
    let written = fs::read(daemon.files.path("state/edits")).unwrap();
    let released = bytes("edits-v1/appended");
    let (written, released) = (steps(&written), steps(&released));
    for (number, (written, released)) in written.iter().zip(&released).enumerate() {
        assert_eq!(written, released, "step {number}");
    }
    assert_eq!(written.len(), released.len());
}
