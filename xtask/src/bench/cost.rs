//! CPU per answer, memory, and what the program costs traffic that is not DNS.

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    programs::{TestRun, TestRunOptions, Xdp},
};

use super::{
    Bench,
    cluster::{Cluster, Naming},
    contestant::{Contestant, take_turns},
    kind::Kind,
    link::{self, Link},
    report::{Report, Samples, mebibytes, thousands},
    server::Server,
    targets::Target,
};

const TC: Kind = Kind::Fabricdns("tc");

#[derive(Clone, Copy, PartialEq)]
enum Responder {
    XdpReflector,
    TcReflector,
    Server(Kind),
}

#[derive(Clone, Copy, PartialEq)]
struct Row {
    responder: Responder,
    hosts: usize,
    naming: Naming,
}

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let servers = |kinds: &[Kind]| -> Vec<_> {
        let available = bench.available(kinds).into_iter();
        available.map(Responder::Server).collect()
    };
    // A reflector takes its turn next to the mode that is compared with it.
    let everyone = [
        vec![Responder::XdpReflector],
        servers(&[Kind::XDP, Kind::EARLIER_XDP]),
        vec![Responder::TcReflector],
        servers(&[
            TC,
            Kind::Fabricdns("userspace"),
            Kind::Earlier("userspace"),
            Kind::Knot,
            Kind::CoreDns,
        ]),
    ];
    let rivals = servers(&[Kind::XDP, Kind::EARLIER_XDP, Kind::Knot]);
    let fields = [
        (100_000, Naming::Numbered, everyone.concat()),
        (100_000, Naming::Irregular, rivals),
        (1_000_000, Naming::Irregular, servers(&[Kind::XDP])),
    ]
    .map(|(hosts, naming, responders)| {
        let cluster = Cluster::new(bench.size(hosts), naming);
        (
            cluster.job_start_mix(bench.size(1 << 20)),
            cluster,
            responders,
        )
    });
    let mut contestants = Vec::new();
    for (bursts, cluster, responders) in &fields {
        for &responder in responders {
            let row = Row {
                responder,
                hosts: cluster.names.len(),
                naming: cluster.naming,
            };
            contestants.push((row, start(bench, responder, cluster, bursts)?));
        }
    }
    take_turns(bench, &mut contestants)?;
    let results = Results(&contestants);
    results.tabulate(report)?;
    for peer in [Kind::Knot, Kind::CoreDns] {
        if peer.program(bench).is_none() {
            report.note(format!("{} is not installed.", peer.label()));
        }
    }
    results.record_targets(report)?;
    let xdp = results.find(Responder::Server(Kind::XDP), Naming::Numbered);
    let xdp = xdp.and_then(|contestant| contestant.server.as_ref());
    other_traffic(bench, xdp.context("fabricdns did not run")?, report)
}

fn start<'a>(
    bench: &Bench,
    responder: Responder,
    cluster: &Cluster,
    bursts: &'a [Vec<u8>],
) -> Result<Contestant<'a>> {
    let mut link = Link::new(bench)?;
    let server = match responder {
        Responder::XdpReflector => link.attach_reflector().map(|()| None)?,
        Responder::TcReflector => link.attach_tc_reflector().map(|()| None)?,
        Responder::Server(kind) => {
            let mut server =
                Server::spawn(bench, kind, cluster, link.site(Some(bench.server_core)));
            server.check(kind, &link.client(), cluster)?;
            // The replies of tc come by the egress too, but are made to cross the link as XDP's are.
            if kind != TC {
                link.count_at_egress()?;
            }
            Some(server)
        }
    };
    Ok(Contestant::new(server, link, bursts))
}

impl Responder {
    fn label(self) -> String {
        match self {
            Self::XdpReflector => "Bare XDP reflector".into(),
            Self::TcReflector => "Bare tc reflector".into(),
            Self::Server(kind) => kind.label(),
        }
    }

    /// The reflector on the same hook.
    fn floor(self) -> Option<Self> {
        match self {
            Self::Server(Kind::XDP | Kind::EARLIER_XDP) => Some(Self::XdpReflector),
            Self::Server(TC) => Some(Self::TcReflector),
            _ => None,
        }
    }
}

struct Results<'a>(&'a [(Row, Contestant<'a>)]);

impl Results<'_> {
    /// Among those of the usual size, which is the first row's.
    fn find(&self, responder: Responder, naming: Naming) -> Option<&Contestant<'_>> {
        let wanted = Row {
            responder,
            naming,
            hosts: self.0[0].0.hosts,
        };
        let found = self.0.iter().find(|(row, _)| *row == wanted);
        found.map(|(_, contestant)| contestant)
    }

    fn over_floor(&self, responder: Responder, cost: &Samples) -> Option<Samples> {
        let floor = self.find(responder.floor()?, Naming::Numbered)?;
        Some(cost.over(&floor.nanoseconds))
    }

    fn tabulate(&self, report: &mut Report) -> Result<()> {
        report.table(
            "CPU per answer",
            &[
                "Server",
                "Hosts",
                "µs per answer",
                "Times its reflector",
                "Times better than Knot",
                "Memory, MiB",
            ],
        );
        let usual = self.0[0].0.hosts;
        let cell = |ratio: Option<Samples>| ratio.map_or(String::new(), |ratio| ratio.to_string());
        let mut bars = Vec::new();
        for (row, contestant) in self.0 {
            let cost = &contestant.nanoseconds;
            let knot = self.find(Responder::Server(Kind::Knot), row.naming);
            let knot = knot.filter(|_| row.hosts == usual);
            let memory = contestant.server.as_ref().map(Server::memory).transpose()?;
            let naming = match row.naming {
                Naming::Numbered => "",
                Naming::Irregular => " irregular",
            };
            report.row(&[
                &row.responder.label(),
                &format!("{}{naming}", thousands(row.hosts)),
                &cost.scaled(1e-3).to_string(),
                &cell(self.over_floor(row.responder, cost)),
                &cell(knot.map(|knot| knot.nanoseconds.over(cost))),
                &memory.map_or(String::new(), mebibytes),
            ]);
            if row.naming == Naming::Numbered {
                bars.push((row.responder.label(), 1e6 / cost.median()));
            }
        }
        let hosts = thousands(usual);
        let title = format!("Thousands of answers for one second of server CPU, {hosts} hosts");
        report.chart(&title, &bars)
    }

    fn record_targets(&self, report: &mut Report) -> Result<()> {
        for (target, kind) in [(Target::XdpMix, Kind::XDP), (Target::TcMix, TC)] {
            let responder = Responder::Server(kind);
            let ours = self.find(responder, Naming::Numbered);
            let ratio = ours.and_then(|ours| self.over_floor(responder, &ours.nanoseconds));
            report.target(target, ratio.unwrap_or_default());
        }
        let server = |kind| {
            (self
                .find(Responder::Server(kind), Naming::Irregular)?
                .server)
                .as_ref()
        };
        if let Some((ours, knot)) = server(Kind::XDP).zip(server(Kind::Knot)) {
            let ratio = ours.memory()? as f64 / knot.memory()? as f64;
            report.target(Target::Memory, Samples(vec![ratio]));
        }
        Ok(())
    }
}

fn other_traffic(bench: &Bench, server: &Server, report: &mut Report) -> Result<()> {
    const REPEATS: u32 = 2_000_000;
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
