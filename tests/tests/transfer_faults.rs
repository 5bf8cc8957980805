//! A replica of a primary that misbehaves. The last good copy must keep serving.

use std::{
    io,
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use fabricdns_tests::*;
use hickory_proto::rr::{
    Name, RData, Record,
    rdata::{A, NULL, SOA},
};

/// What the primary does, and the types that it has been asked for.
#[derive(Clone, Default)]
struct Script {
    serial: u32,
    /// Follows the SOA and `node1` in a transfer.
    extra: Option<Record>,
    ending: Ending,
    asked: Vec<RecordType>,
}

#[derive(Clone, Copy, Default)]
enum Ending {
    #[default]
    Soa,
    Stall,
    Close,
    /// Sends `extra` this many more times first.
    Repeat(usize),
}

fn record(name: &str, data: RData) -> Record {
    Record::from_rdata(Name::from_ascii(name).unwrap(), 60, data)
}

fn opaque(name: &str, code: u16, data: Vec<u8>) -> Record {
    let (code, rdata) = (code.into(), NULL::with(data));
    record(name, RData::Unknown { code, rdata })
}

/// Serves hpc.cluster, in which the address of `node1` ends in the serial's last byte.
fn serve_connection(mut stream: TcpStream, script: &Mutex<Script>) -> io::Result<()> {
    loop {
        let query = Message::from_vec(&Client::read_frame(&mut stream)?).unwrap();
        let asked = &query.queries[0];
        script.lock().unwrap().asked.push(asked.query_type());
        let Script {
            serial,
            extra,
            ending,
            ..
        } = script.lock().unwrap().clone();
        let reply = |code, records: Vec<Record>| {
            let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
            (reply.metadata.response_code, reply.metadata.authoritative) = (code, true);
            reply.add_query(asked.clone()).add_answers(records);
            reply.to_vec().unwrap()
        };
        let mut send = |message: &[u8]| Client::write_frame(&mut stream, message);
        let soa = SOA::new(Name::root(), Name::root(), serial, 3600, 3600, 86400, 5);
        let soa = record("hpc.cluster.", RData::SOA(soa));
        let host = record(
            "node1.hpc.cluster.",
            RData::A(A::new(10, 1, 1, serial as u8)),
        );
        match asked.query_type() {
            _ if *asked.name() != soa.name => send(&reply(ResponseCode::Refused, vec![]))?,
            RecordType::SOA => send(&reply(ResponseCode::NoError, vec![soa]))?,
            RecordType::IXFR => send(&reply(ResponseCode::NotImp, vec![]))?,
            _ => {
                let records = [soa.clone(), host].into_iter().chain(extra.clone());
                send(&reply(ResponseCode::NoError, records.collect()))?;
                match ending {
                    Ending::Soa => {}
                    Ending::Stall => continue,
                    Ending::Close => return Ok(()),
                    Ending::Repeat(times) => {
                        let message = reply(ResponseCode::NoError, Vec::from_iter(extra));
                        (0..times).try_for_each(|_| send(&message))?;
                    }
                }
                send(&reply(ResponseCode::NoError, vec![soa]))?;
            }
        }
    }
}

struct Site {
    script: Arc<Mutex<Script>>,
    replica: Daemon,
    client: Client,
}

impl Site {
    fn new(serial: u32) -> Self {
        let machine = Machine::new("site");
        let script = Arc::new(Mutex::new(Script {
            serial,
            ..Script::default()
        }));
        let listener = machine.enter(|| TcpListener::bind("127.0.0.2:53")).unwrap();
        let shared = script.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                // The replica hangs up on what it refuses.
                let _ = serve_connection(stream, &shared);
            }
        });
        let replica = machine
            .daemon()
            .flags("--listen 127.0.0.1 --mode userspace");
        let replica = replica.config("[[source]]\ntype = 'transfer'\nprimaries = ['127.0.0.2']");
        Self {
            script,
            replica: replica.start(),
            client: machine.client(([127, 0, 0, 1], 53)),
        }
    }

    fn offer(&self, serial: u32, extra: Option<Record>, ending: Ending) {
        let asked = Vec::new();
        *self.script.lock().unwrap() = Script {
            serial,
            extra,
            ending,
            asked,
        };
    }

    /// Reloads, and checks that the problem is reported while serial 1 is still served.
    #[track_caller]
    fn expect_refusal(&self, problem: &str) {
        self.replica.cli(&["reload"]);
        eventually(problem, || {
            assert_eq!(self.client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
            let status = self.replica.status();
            (status["sources"][0]["error"].as_str()).is_some_and(|error| error.contains(problem))
        });
    }

    #[track_caller]
    fn expect_recovery(&self) {
        self.offer(9, None, Ending::Soa);
        self.replica.run("reload");
        self.client
            .await_addresses("node1.hpc.cluster", &["10.1.1.9"]);
    }
}

#[test]
fn a_zone_that_cannot_be_served_faithfully_is_refused_by_name() {
    let site = Site::new(1);
    for (extra, problem) in [
        (
            opaque("bank.example.", 1, vec![10, 0, 0, 1]),
            "bank.example is outside",
        ),
        (
            opaque("old.hpc.cluster.", 39, vec![0]),
            "old.hpc.cluster: DNAME",
        ),
        (
            opaque("hpc.cluster.", 48, vec![1, 0, 3, 13, 7]),
            "hpc.cluster: signed zones",
        ),
        (
            opaque("odd.hpc.cluster.", 1, vec![10]),
            "odd.hpc.cluster: the A data",
        ),
    ] {
        site.offer(2, Some(extra), Ending::Soa);
        site.expect_refusal(problem);
    }
    site.expect_recovery();
}

#[test]
fn a_transfer_that_breaks_off_or_stalls_changes_nothing() {
    let site = Site::new(1);
    site.offer(2, None, Ending::Close);
    site.expect_refusal("closed the connection early");
    site.offer(2, None, Ending::Stall);
    site.expect_refusal("stalled");
    site.expect_recovery();
}

#[test]
fn a_transfer_over_512_mib_is_refused() {
    const RECORD_BYTES: usize = 60_000;
    let site = Site::new(1);
    let large = opaque("large.hpc.cluster.", 65280, vec![7; RECORD_BYTES]);
    site.offer(2, Some(large), Ending::Repeat((513 << 20) / RECORD_BYTES));
    site.expect_refusal("512 MiB");
}

#[test]
fn the_serial_may_wrap_but_not_go_back() {
    let site = Site::new(u32::MAX - 5);
    site.offer(1, None, Ending::Soa);
    site.replica.run("reload");
    site.client
        .await_addresses("node1.hpc.cluster", &["10.1.1.1"]);
    site.offer(u32::MAX - 4, None, Ending::Soa);
    site.expect_refusal("is behind our 1");
}

#[test]
fn a_forced_reload_copies_afresh_whatever_the_serial() {
    let site = Site::new(2);
    let extra = record("extra.hpc.cluster.", RData::A(A::new(10, 1, 7, 7)));
    site.offer(2, Some(extra), Ending::Soa);
    site.replica.run("reload");
    assert!(site.client.addresses("extra.hpc.cluster").is_empty());
    site.replica.run("reload --force");
    assert_eq!(site.client.addresses("extra.hpc.cluster"), ["10.1.7.7"]);

    site.offer(1, None, Ending::Soa);
    let refusal = site.replica.cli(&["reload"]).failure(1);
    assert!(refusal.contains("reload --force"), "{refusal}");
    site.replica.run("reload --force");
    assert_eq!(site.client.addresses("node1.hpc.cluster"), ["10.1.1.1"]);
}

#[test]
fn an_older_zone_is_taken_when_the_copy_expires_and_a_restart_does_not_put_that_off() {
    let mut site = Site::new(2);
    site.replica.process.stop(Signal::SIGTERM);
    // A copy without its time counts as expired.
    for entry in std::fs::read_dir(site.replica.files.path("state")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|e| e == "validity") {
            std::fs::remove_file(path).unwrap();
        }
    }
    site.offer(1, None, Ending::Soa);
    site.replica.restart(Signal::SIGTERM);
    site.client
        .await_addresses("node1.hpc.cluster", &["10.1.1.1"]);
}

#[test]
fn after_a_restart_a_replica_asks_for_changes_before_the_whole_zone() {
    use RecordType::{AXFR, IXFR, SOA};
    let mut site = Site::new(1);
    site.offer(2, None, Ending::Soa);
    site.replica.restart(Signal::SIGKILL);
    site.client
        .await_addresses("node1.hpc.cluster", &["10.1.1.2"]);
    assert_eq!(
        site.script.lock().unwrap().asked[..4],
        [SOA, SOA, IXFR, AXFR]
    );
}
