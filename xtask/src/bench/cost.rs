//! CPU per answer, memory, and what the program costs traffic that is not DNS.

use std::time::Duration;

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    programs::{TestRun, TestRunOptions, Xdp},
};

use super::{
    Bench,
    cluster::{Cluster, Naming},
    link::{self, Link},
    report::{Report, Samples, thousands},
    server::{Kind, Server},
};

const ROUND: Duration = Duration::from_millis(300);
const XDP: Kind = Kind::Fabricdns("native");

struct Contestant<'a> {
    /// `None` for the reflector.
    kind: Option<Kind>,
    cluster: &'a Cluster,
    bursts: &'a [Vec<u8>],
    server: Option<Server>,
    link: Link,
    nanoseconds: Samples,
}

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let peers = [
        Kind::Knot,
        Kind::Dnsmasq,
        Kind::CoreDns { cache: false },
        Kind::CoreDns { cache: true },
    ];
    let ours = [XDP, Kind::Fabricdns("tc"), Kind::Fabricdns("userspace")];
    let fields = [
        (100_000, Naming::Numbered, [&ours[..], &peers].concat()),
        (1_000_000, Naming::Numbered, vec![XDP]),
        (100_000, Naming::Irregular, vec![XDP, Kind::Knot]),
        (1_000_000, Naming::Irregular, vec![XDP]),
    ]
    .map(|(hosts, naming, kinds)| {
        let cluster = Cluster::new(hosts, naming);
        (cluster.job_start_mix(1 << 20), cluster, kinds)
    });
    let mut contestants = vec![Contestant::start(bench, None, &fields[0].1, &fields[0].0)?];
    for (bursts, cluster, kinds) in &fields {
        for &kind in kinds.iter().filter(|kind| kind.is_installed()) {
            contestants.push(Contestant::start(bench, Some(kind), cluster, bursts)?);
        }
    }
    // The first round only warms up.
    for round in 0..=bench.rounds {
        for contestant in &mut contestants {
            let threads = contestant
                .server
                .as_ref()
                .map_or(Ok(Vec::new()), Server::threads)?;
            let cost = contestant
                .link
                .round(bench, contestant.bursts, &threads, ROUND)?;
            contestant.nanoseconds.0.extend((round > 0).then_some(cost));
        }
    }
    tabulate(&contestants, report)?;
    for peer in peers.iter().filter(|peer| !peer.is_installed()) {
        report.row(&[&peer.label(), "", "not measured: not installed", "", "", ""]);
    }
    let xdp = contestants
        .iter()
        .find(|c| c.kind == Some(XDP))
        .and_then(|c| c.server.as_ref());
    other_traffic(bench, xdp.context("fabricdns did not run")?, report)
}

impl<'a> Contestant<'a> {
    fn start(
        bench: &Bench,
        kind: Option<Kind>,
        cluster: &'a Cluster,
        bursts: &'a [Vec<u8>],
    ) -> Result<Self> {
        let mut link = Link::new(bench)?;
        let server = match kind {
            None => link.attach_reflector().map(|()| None)?,
            Some(kind) => {
                let mut server =
                    Server::spawn(bench, kind, cluster, link.site(Some(bench.server_core)));
                server.check(kind, &link.client(), cluster)?;
                Some(server)
            }
        };
        Ok(Self {
            kind,
            cluster,
            bursts,
            server,
            link,
            nanoseconds: Samples::default(),
        })
    }

    fn label(&self) -> String {
        self.kind.map_or("Bare XDP reflector".into(), Kind::label)
    }
}

fn tabulate(contestants: &[Contestant<'_>], report: &mut Report) -> Result<()> {
    let reflector = &contestants[0];
    report.table(
        "CPU per answer",
        &[
            "Server",
            "Hosts",
            "µs per answer",
            "Times the reflector",
            "Times better than Knot",
            "Memory, MiB",
        ],
    );
    for contestant in contestants {
        let cost = &contestant.nanoseconds;
        let is_rival = |c: &&Contestant<'_>| {
            c.kind == Some(Kind::Knot) && std::ptr::eq(c.cluster, contestant.cluster)
        };
        let knot = contestants.iter().find(is_rival);
        let memory = contestant.server.as_ref().map(Server::memory).transpose()?;
        let naming = if contestant.cluster.naming == Naming::Irregular {
            " irregular"
        } else {
            ""
        };
        report.row(&[
            &contestant.label(),
            &format!("{}{naming}", thousands(contestant.cluster.names.len())),
            &cost.scaled(1e-3).to_string(),
            &cost.over(&reflector.nanoseconds).to_string(),
            &knot.map_or(String::new(), |knot| {
                knot.nanoseconds.over(cost).to_string()
            }),
            &memory.map_or(String::new(), |bytes| (bytes >> 20).to_string()),
        ]);
    }
    let headline = contestants
        .iter()
        .filter(|c| std::ptr::eq(c.cluster, reflector.cluster));
    let bars: Vec<_> = headline
        .map(|c| (c.label(), 1e6 / c.nanoseconds.median()))
        .collect();
    report.chart(
        "Thousands of answers for one second of server CPU, 100,000 hosts",
        &bars,
    )?;

    let sizes: Vec<_> = contestants.iter().filter(|c| c.kind == Some(XDP)).collect();
    for (pair, naming) in sizes.chunks(2).zip(["numbered", "irregular"]) {
        let growth = pair[1].nanoseconds.over(&pair[0].nanoseconds);
        report.note(format!(
            "With {naming} names, 1,000,000 hosts cost {growth} times what 100,000 do."
        ));
    }
    Ok(())
}

fn other_traffic(bench: &Bench, server: &Server, report: &mut Report) -> Result<()> {
    const REPEATS: u32 = 5_000_000;
    let ours = server.xdp_program()?;
    let mut baselines = Ebpf::load(&bench.baselines)?;
    let empty = link::load(&mut baselines, "empty")?;
    report.table(
        "A packet that is not DNS",
        &["Packet", "Empty program, ns", "fabricdns, ns", "Ratio"],
    );
    for (label, protocol) in [("TCP", 6), ("UDP to another port", 17)] {
        let mut frame = [1; 128];
        frame[12..24].copy_from_slice(&[8, 0, 0x45, 0, 0, 114, 0, 0, 0x40, 0, 64, protocol]);
        // The kernel's own figure is in whole nanoseconds, which is too coarse here.
        let time = |program: &Xdp| -> Result<f64> {
            let start = std::time::Instant::now();
            program.test_run(TestRunOptions {
                data_in: Some(&frame),
                repeat: REPEATS,
                ..Default::default()
            })?;
            Ok(start.elapsed().as_nanos() as f64 / f64::from(REPEATS))
        };
        let (mut floor, mut cost) = (Samples::default(), Samples::default());
        for _ in 0..bench.rounds {
            floor.0.push(time(empty)?);
            cost.0.push(time(&ours)?);
        }
        report.row(&[
            label,
            &floor.to_string(),
            &cost.to_string(),
            &cost.over(&floor).to_string(),
        ]);
    }
    Ok(())
}
