//! A veth pair on which all of a server's work runs in threads that can be timed.

use std::{
    fs,
    net::UdpSocket,
    process,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aya::{
    Ebpf,
    maps::PerCpuArray,
    programs::{SchedClassifier, TcAttachType, Xdp, XdpMode},
};
use fabricdns_tests::{Client, Machine, connect};
use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};

use super::{
    Bench,
    cluster::BURST,
    pin,
    server::{ADDRESS, Site},
};

/// The counting programs take replies to this port.
const LOAD_PORT: u16 = 5300;
/// Queries in flight. They fit in the link's ring and in a default socket buffer, so that no
/// server spends time on queries that are then dropped.
const WINDOW: u64 = 3 * BURST as u64;

pub struct Link {
    head: Machine,
    node: Machine,
    /// Unique on this host, since the receive threads are known only by their device's name.
    interface: String,
    client_interface: String,
    baselines: Ebpf,
    socket: UdpSocket,
    /// Where the last round stopped, so that the next asks other names.
    position: usize,
}

impl Link {
    pub fn new(bench: &Bench) -> Result<Self> {
        static LINKS: AtomicUsize = AtomicUsize::new(0);
        let stem = format!(
            "{:04x}{:02x}",
            process::id() % 0x10000,
            LINKS.fetch_add(1, Ordering::Relaxed)
        );
        let (interface, client_interface) = (format!("s{stem}"), format!("c{stem}"));
        let (head, node) = (Machine::new("head"), Machine::new("node"));
        connect((&head, &interface), (&node, &client_interface));
        for (machine, device, host) in [(&head, &interface, 1), (&node, &client_interface, 2)] {
            machine.run(&format!("ip address add 10.1.0.{host}/16 dev {device}"));
            machine.run(&format!(
                "ethtool -K {device} tso off tx-udp-segmentation off"
            ));
            machine.enter(|| fs::write(format!("/sys/class/net/{device}/threaded"), "1"))?;
        }
        let socket = node.enter(|| UdpSocket::bind(("10.1.0.2", LOAD_PORT)))?;
        socket.connect((ADDRESS, 53))?;
        let mut baselines = Ebpf::load(&bench.baselines)?;
        let counter = load(&mut baselines, "counter")?;
        node.enter(|| counter.attach(&client_interface, XdpMode::Driver))?;
        Ok(Self {
            head,
            node,
            interface,
            client_interface,
            baselines,
            socket,
            position: 0,
        })
    }

    pub fn attach_reflector(&mut self) -> Result<()> {
        let reflector = load(&mut self.baselines, "reflector")?;
        self.head
            .enter(|| reflector.attach(&self.interface, XdpMode::Driver))?;
        Ok(())
    }

    pub fn attach_tc_reflector(&mut self) -> Result<()> {
        self.attach_classifier("tc_reflector", TcAttachType::Ingress)
    }

    /// Counts and drops the load's replies as they leave the server. Those of XDP do not come by there.
    pub fn count_at_egress(&mut self) -> Result<()> {
        self.attach_classifier("egress_counter", TcAttachType::Egress)
    }

    fn attach_classifier(&mut self, name: &str, hook: TcAttachType) -> Result<()> {
        let program = self.baselines.program_mut(name);
        let program: &mut SchedClassifier = program.context("no such program")?.try_into()?;
        program.load()?;
        (self.head.enter(|| program.attach(&self.interface, hook)))
            .context("cannot attach with tcx, which needs Linux 6.6")?;
        Ok(())
    }

    pub fn site(&self, core: Option<usize>) -> Site<'_> {
        Site {
            machine: &self.head,
            interface: &self.interface,
            core,
        }
    }

    pub fn client(&self) -> Client {
        self.node.client((ADDRESS, 53))
    }

    /// Sends for a while, and returns the nanoseconds that the server's side ran for each answer.
    pub fn round(
        &mut self,
        bench: &Bench,
        bursts: &[Vec<u8>],
        server: &[i32],
        duration: Duration,
    ) -> Result<f64> {
        let receiver = receive_thread(&self.interface)?;
        pin(receiver, bench.server_core)?;
        pin(receive_thread(&self.client_interface)?, bench.client_core)?;
        let threads = [server, &[receiver]].concat();
        let (time_before, replies_before) = (run_time(&threads), self.replies()?);
        thread::scope(|scope| {
            let sender = scope
                .spawn(|| pin(0, bench.client_core).and_then(|()| self.send(bursts, duration)));
            sender.join().expect("the sender does not panic")
        })?;
        let answers = self.replies()? - replies_before;
        ensure!(answers > 0, "no answer came back");
        Ok(run_time(&threads).saturating_sub(time_before) as f64 / answers as f64)
    }

    fn send(&mut self, bursts: &[Vec<u8>], duration: Duration) -> Result<()> {
        let (start, mut sent) = (Instant::now(), self.replies()?);
        while start.elapsed() < duration {
            let burst = &bursts[self.position % bursts.len()];
            self.position += 1;
            sent = self.wait_for_room(sent, WINDOW - BURST as u64)? + BURST as u64;
            setsockopt(&self.socket, UdpGsoSegment, &((burst.len() / BURST) as i32))?;
            self.socket.send(burst)?;
        }
        self.wait_for_room(sent, 0).map(drop)
    }

    /// Returns `sent`, less the queries that have to be given up as lost.
    fn wait_for_room(&self, sent: u64, in_flight: u64) -> Result<u64> {
        let start = Instant::now();
        loop {
            let replies = self.replies()?;
            if replies + in_flight >= sent {
                return Ok(sent);
            }
            if start.elapsed() > Duration::from_secs(1) {
                return Ok(replies);
            }
            thread::yield_now();
        }
    }

    /// All that were counted so far.
    pub fn replies(&self) -> Result<u64> {
        let map = self.baselines.map("REPLIES").context("no reply counter")?;
        Ok(PerCpuArray::<_, u64>::try_from(map)?
            .get(&0, 0)?
            .iter()
            .sum())
    }
}

pub fn load<'a>(baselines: &'a mut Ebpf, name: &str) -> Result<&'a mut Xdp> {
    let program: &mut Xdp = baselines
        .program_mut(name)
        .context("no such program")?
        .try_into()?;
    program.load()?;
    Ok(program)
}

fn receive_thread(device: &str) -> Result<i32> {
    let prefix = format!("napi/{device}-");
    let mut processes = fs::read_dir("/proc")?.flatten();
    let found = processes
        .find(|p| fs::read_to_string(p.path().join("comm")).is_ok_and(|c| c.starts_with(&prefix)));
    let id = found.and_then(|entry| entry.file_name().to_str()?.parse().ok());
    id.with_context(|| format!("the receive thread of {device} is not visible from here"))
}

/// In nanoseconds.
fn run_time(threads: &[i32]) -> u64 {
    let of_thread = |id| {
        let statistics = fs::read_to_string(format!("/proc/{id}/task/{id}/schedstat")).ok()?;
        statistics.split(' ').next()?.parse::<u64>().ok()
    };
    threads.iter().filter_map(of_thread).sum()
}
