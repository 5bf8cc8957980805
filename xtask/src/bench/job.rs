//! A job start as its users feel it: many nodes resolve their peers through glibc at once.

use std::{
    fs,
    net::ToSocketAddrs,
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fabricdns_tests::{Lab, Machine, Run};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    Bench,
    cluster::{Cluster, DOMAIN, Naming},
    kind::Kind,
    pin,
    report::{Report, Samples, thousands},
    server::{ADDRESS, Server, Site},
};

const NODES: u8 = 64;
const PEERS: usize = 500;
const BUSY_THREADS: usize = 8;
const ROUNDS: usize = 3;
const RESOLVER_TIMEOUT: Duration = Duration::from_secs(1);
/// A start is cut off after this long, and not tried again.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// The starts of one way to resolve, on an idle or on a busy head node.
#[derive(Default)]
struct Starts {
    seconds: Samples,
    milliseconds: Samples,
    timeouts: usize,
    failures: usize,
    /// The look-ups that a start had finished when it was cut off.
    cut_off_at: Option<usize>,
}

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let cluster = Cluster::new(bench.size(100_000), Naming::Numbered);
    let lab = Lab::with_nodes(NODES);
    steer(bench, &lab)?;
    let servers = bench.available(&[Kind::XDP, Kind::Knot, Kind::Dnsmasq, Kind::CoreDns]);
    // `None` is a hosts file on every node.
    let ways = servers.into_iter().map(Some).chain([None]);
    let mut results: Vec<_> = ways.map(|kind| (kind, <[Starts; 2]>::default())).collect();
    for _ in 0..bench.rounds.min(ROUNDS) {
        for (kind, starts) in &mut results {
            if starts.iter().any(|s| s.cut_off_at.is_none()) {
                take_turn(bench, &lab, &cluster, *kind, starts)?;
            }
        }
    }
    for (index, state) in ["idle", "busy"].into_iter().enumerate() {
        let columns = [
            "Resolver",
            "Wall time, s",
            "p50, ms",
            "p99, ms",
            "Time-outs",
            "Failures",
        ];
        report.table(&format!("Job start, {state} head node"), &columns);
        for (kind, starts) in &results {
            let starts = &starts[index];
            if starts.seconds.0.is_empty() {
                continue;
            }
            let wall = match starts.cut_off_at {
                Some(done) => format!(
                    "cut off at {START_TIMEOUT:?}, after {} look-ups",
                    thousands(done)
                ),
                None => starts.seconds.to_string(),
            };
            report.row(&[
                &kind.map_or("/etc/hosts".into(), Kind::label),
                &wall,
                &format!("{:.2}", starts.milliseconds.median()),
                &format!("{:.2}", starts.milliseconds.quantile(0.99)),
                &starts.timeouts.to_string(),
                &starts.failures.to_string(),
            ]);
        }
    }
    Ok(())
}

/// Makes queries arrive on the server's core in an interrupt, as they would from a network card.
fn steer(bench: &Bench, lab: &Lab) -> Result<()> {
    let switch = lab.switch.as_ref().context("the lab has no switch")?;
    let ports = lab.nodes.iter().map(|node| (node, bench.server_core));
    for (machine, core) in ports.chain([(&lab.head, bench.client_core)]) {
        let mask = format!("{:x}{}", 1u32 << (core % 32), ",00000000".repeat(core / 32));
        let path = format!("/sys/class/net/{}/queues/rx-0/rps_cpus", machine.name);
        switch
            .enter(|| fs::write(&path, mask))
            .context("cannot steer packets")?;
    }
    Ok(())
}

fn take_turn(
    bench: &Bench,
    lab: &Lab,
    cluster: &Cluster,
    kind: Option<Kind>,
    starts: &mut [Starts; 2],
) -> Result<()> {
    let hosts = match kind {
        Some(_) => String::new(),
        None => fs::read_to_string(cluster.file("hosts"))?,
    };
    let resolver = format!("search {DOMAIN}\nnameserver {ADDRESS}\noptions timeout:1 attempts:2\n");
    for node in &lab.nodes {
        node.write_etc("hosts", &hosts);
        node.write_etc("resolv.conf", &resolver);
    }
    let site = Site {
        core: Some(bench.server_core),
        ..Site::head(lab)
    };
    let mut server = kind.map(|kind| (kind, Server::spawn(bench, kind, cluster, site)));
    if let Some((kind, server)) = &mut server {
        server.check(*kind, &lab.client(), cluster)?;
    }
    for (starts, busy_threads) in starts.iter_mut().zip([0, BUSY_THREADS]) {
        // A hosts file does not depend on the head node.
        if starts.cut_off_at.is_none() && (kind.is_some() || busy_threads == 0) {
            while_busy(bench, busy_threads, || {
                start_job(bench, lab, cluster, starts)
            })?;
        }
    }
    if let Some((Kind::Fabricdns(_), mut server)) = server {
        // Left attached, the program would answer for the next server.
        server.process.stop(nix::sys::signal::Signal::SIGINT);
        let link = lab
            .head
            .command("ip")
            .args(["link", "show", "eth0"])
            .finish()
            .success();
        anyhow::ensure!(!link.contains("xdp"), "fabricdns left its program attached");
    }
    Ok(())
}

fn while_busy(bench: &Bench, threads: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (is_done, start) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                pin(0, bench.server_core).expect("the core is ours");
                while !is_done.load(Ordering::Relaxed) && start.elapsed() < 2 * START_TIMEOUT {
                    std::hint::spin_loop();
                }
            });
        }
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}

fn start_job(bench: &Bench, lab: &Lab, cluster: &Cluster, starts: &mut Starts) -> Result<()> {
    let count = bench.size(PEERS);
    let line = Barrier::new(lab.nodes.len() + 1);
    let resolve_peers = |seed: u64, node: &Machine| {
        node.enter(|| {
            let pinned = pin(0, bench.client_core);
            let rng = &mut StdRng::seed_from_u64(seed);
            let peers: Vec<_> = (0..count)
                .map(|_| rng.random_range(0..cluster.names.len()))
                .collect();
            line.wait();
            let start = Instant::now();
            let in_time = peers
                .into_iter()
                .take_while(|_| start.elapsed() < START_TIMEOUT);
            pinned.map(|()| {
                in_time
                    .map(|peer| resolve(cluster, peer))
                    .collect::<Vec<_>>()
            })
        })
    };
    let (lookups, elapsed) = thread::scope(|scope| {
        let ranks = (0..).zip(&lab.nodes);
        let ranks: Vec<_> = ranks
            .map(|(seed, node)| scope.spawn(move || resolve_peers(seed, node)))
            .collect();
        line.wait();
        let start = Instant::now();
        let finished = ranks
            .into_iter()
            .map(|rank| rank.join().expect("a rank does not panic"));
        (finished.collect::<Result<Vec<_>>>(), start.elapsed())
    });
    let lookups = lookups?.concat();
    starts.seconds.0.push(elapsed.as_secs_f64());
    starts.cut_off_at = (lookups.len() < count * lab.nodes.len()).then_some(lookups.len());
    for (time, is_right) in lookups {
        starts.milliseconds.0.push(time.as_secs_f64() * 1e3);
        starts.timeouts += usize::from(time >= RESOLVER_TIMEOUT);
        starts.failures += usize::from(!is_right);
    }
    Ok(())
}

/// Calls getaddrinfo for both families, as MPI launchers do.
fn resolve(cluster: &Cluster, peer: usize) -> (Duration, bool) {
    let start = Instant::now();
    let found = (cluster.names[peer].as_str(), 0).to_socket_addrs();
    let time = start.elapsed();
    (
        time,
        found.is_ok_and(|all| all.map(|a| a.ip()).eq([Cluster::address(peer)])),
    )
}
