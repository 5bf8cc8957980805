//! Ways to see who answers on a link, and whether any query is lost.

use std::{
    fs,
    net::IpAddr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use aya::programs::{SchedClassifier, TcAttachType};

use crate::{
    Client, Daemon, DaemonBuilder, Lab, Machine, Message, RecordType, Reply, Signal, eventually,
    question,
};

/// Runs a program with no more privileges than the shipped unit gives.
pub const SERVICE_CAPABILITIES: &str =
    "setpriv --bounding-set=-all,+bpf,+net_admin,+perfmon,+net_bind_service --inh-caps=-all";

/// The one host that the checks in this module ask for.
const NAME: &str = "probe.hpc.cluster";
const ADDRESS: &str = "10.1.9.9";

/// Brings a link up as 10.N.0.0/24 and fd00:N::/64, with the head at 1 and the node at 2.
/// Returns the node's clients for IPv4 and IPv6.
pub fn add_network(number: u8, head: (&Machine, &str), node: (&Machine, &str)) -> [Client; 2] {
    for (host, (machine, link)) in [(1, head), (2, node)] {
        machine.run(&format!("ip link set dev {link} up"));
        machine.run(&format!(
            "ip address add 10.{number}.0.{host}/24 dev {link}"
        ));
        machine.run(&format!(
            "ip address add fd00:{number}::{host}/64 dev {link} nodad"
        ));
    }
    [format!("10.{number}.0.1"), format!("fd00:{number}::1")].map(|server| {
        let server: IpAddr = server.parse().expect("the address is valid");
        node.0.client((server, 53))
    })
}

impl Lab {
    /// Makes the node take what the head sends with XDP_TX, for as long as the result lives. Before
    /// Linux 5.13, and on Debian's arm64 6.1, GRO is not enough for that: the node needs an XDP
    /// program of its own.
    pub fn accept_native_replies(&self) -> Daemon {
        let flags = "--interface eth0 --mode native";
        self.node().probe_daemon(flags).start()
    }

    /// A new namespace copies the host's reverse-path filter, which may be strict.
    pub fn accept_asymmetric_routes(&self) {
        for machine in [&self.head, self.node()] {
            let loosen = || fs::write("/proc/sys/net/ipv4/conf/all/rp_filter", "2");
            machine.enter(loosen).expect("cannot set rp_filter");
        }
    }
}

impl Machine {
    /// A daemon with these flags that serves the probe host.
    pub fn probe_daemon(&self, flags: &str) -> DaemonBuilder {
        (self.daemon().flags(flags)).inventory(&format!("{ADDRESS} probe\n"))
    }

    /// The hook of each BPF program on a device: `native`, `generic`, or `tc` for tcx and clsact.
    pub fn programs_on(&self, device: &str) -> Vec<&'static str> {
        let link = self.run(&format!("ip link show dev {device}"));
        let filters = self.run(&format!("tc filter show dev {device} ingress"));
        let tcx = self.enter(|| SchedClassifier::query_tcx(device, TcAttachType::Ingress));
        let tc = filters.matches(" tag ").count() + tcx.map_or(0, |(_, programs)| programs.len());
        [(" xdp ", "native"), (" xdpgeneric ", "generic")]
            .into_iter()
            .filter_map(|(flag, hook)| link.contains(flag).then_some(hook))
            .chain(std::iter::repeat_n("tc", tc))
            .collect()
    }
}

impl DaemonBuilder {
    /// Replaces the value of a flag, for the next start.
    pub fn set_flag(&mut self, flag: &str, value: &str) {
        let position = self.args.iter().position(|arg| arg == flag);
        self.args[position.expect("the flag was given") + 1] = value.into();
    }
}

impl Daemon {
    /// `NAME MODE: REASON` for each interface in `status`.
    pub fn interfaces(&self) -> Vec<String> {
        let status = self.status();
        let interfaces = status["interfaces"]
            .as_array()
            .expect("status has interfaces");
        let line = |interface: &serde_json::Value| {
            let text = |key| interface[key].as_str().expect("the field is text");
            format!("{} {}: {}", text("name"), text("mode"), text("reason"))
        };
        interfaces.iter().map(line).collect()
    }

    /// Asserts an interface's mode, as in `eth0 tc`, and a part of the reason for it.
    #[track_caller]
    pub fn assert_mode(&self, name_and_mode: &str, reason: &str) {
        let (interfaces, start) = (self.interfaces(), format!("{name_and_mode}:"));
        let is_it = |line: &String| line.starts_with(&start) && line.contains(reason);
        assert!(
            interfaces.iter().any(is_it),
            "no {start} {reason} in {interfaces:#?}"
        );
    }

    /// Asserts that each client gets its answer while the daemon is stopped.
    #[track_caller]
    pub fn assert_kernel_answers(&self, clients: &[&Client]) {
        self.process.signal(Signal::SIGSTOP);
        for client in clients {
            client.assert_probe();
        }
        self.process.signal(Signal::SIGCONT);
    }

    /// Asserts that with the daemon stopped, each kind of reply is the one that it gives over TCP.
    #[track_caller]
    pub fn assert_kernel_replies_as_userspace(&self, clients: &[Client]) {
        let queries = [
            (NAME, RecordType::A),
            (NAME, RecordType::AAAA),
            ("absent.hpc.cluster", RecordType::A),
            ("9.9.1.10.in-addr.arpa", RecordType::PTR),
        ];
        let queries = queries.map(|(name, kind)| question(name, kind).to_vec().unwrap());
        for client in clients {
            let expected = queries.each_ref().map(|it| client.tcp_bytes(it).unwrap());
            self.process.signal(Signal::SIGSTOP);
            let replies = queries.each_ref().map(|it| client.udp_bytes(it).ok());
            self.process.signal(Signal::SIGCONT);
            assert_eq!(replies, expected.map(Some));
        }
    }

    /// How many packets the kernel program has passed for a reason.
    pub fn passed(&self, reason: &str) -> u64 {
        let count = self.status()["queries"]["kernel_passed"][reason].as_u64();
        count.expect("status counts that reason")
    }

    /// Waits until the kernel passes the client's queries for a reason, and userspace answers.
    #[track_caller]
    pub fn await_pass(&self, client: &Client, reason: &str) {
        let before = self.passed(reason);
        eventually("the kernel passes", || {
            client.gets_probe() && self.passed(reason) > before
        });
        client.assert_probe();
    }

    /// Waits for the daemon to follow a change, after which the kernel answers the client.
    #[track_caller]
    pub fn await_kernel_answers(&self, client: &Client) {
        eventually("the kernel answers", || {
            let before = self.queries("kernel");
            client.gets_probe() && self.queries("kernel") > before
        });
        self.assert_kernel_answers(&[client]);
    }
}

impl Client {
    #[track_caller]
    pub fn assert_probe(&self) {
        assert_eq!(self.addresses(NAME), [ADDRESS]);
    }

    /// Whether the right answer comes promptly over UDP.
    pub fn gets_probe(&self) -> bool {
        let reply = self
            .with_short_timeout()
            .udp(&question(NAME, RecordType::A));
        reply.is_ok_and(|reply| reply.data() == [ADDRESS])
    }

    /// The same over TCP, which only userspace answers.
    pub fn gets_probe_over_tcp(&self) -> bool {
        let reply = self
            .with_short_timeout()
            .tcp(&question(NAME, RecordType::A));
        reply.is_ok_and(|reply| reply.data() == [ADDRESS])
    }

    /// Asks every millisecond from before `work` until after it, and asserts every answer.
    pub fn assert_no_gap_during(&self, work: impl FnOnce()) {
        let socket = self.udp_socket().expect("cannot make a socket");
        let query = question(NAME, RecordType::A)
            .to_vec()
            .expect("the query is valid");
        let (is_done, answers) = (AtomicBool::new(false), AtomicUsize::new(0));
        thread::scope(|scope| {
            let asker = scope.spawn(|| {
                let mut reply = [0; 512];
                while !is_done.load(Ordering::Relaxed) {
                    socket.send(&query).expect("a query was refused");
                    let length = socket.recv(&mut reply).expect("a query was lost");
                    let reply = Message::from_vec(&reply[..length]).expect("the reply is valid");
                    assert_eq!(reply.data(), [ADDRESS]);
                    answers.fetch_add(1, Ordering::Relaxed);
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let _stop = SetOnDrop(&is_done);
            let await_answer = || {
                let before = answers.load(Ordering::Relaxed);
                eventually("a query is answered", || {
                    asker.is_finished() || answers.load(Ordering::Relaxed) > before
                });
            };
            await_answer();
            work();
            await_answer();
        });
    }

    fn with_short_timeout(&self) -> Self {
        self.with_timeout(Duration::from_secs(1))
    }
}

/// Ends the asking thread also when the work panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
