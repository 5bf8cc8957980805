//! How long a start and a `host add` take in a large cluster.

use std::time::Instant;

use anyhow::Result;
use fabricdns_tests::{Lab, Run};

use super::{
    Bench,
    cluster::{Cluster, Naming},
    report::{Report, Samples},
    server::{Kind, Server, Site},
};

const FABRICDNS: Kind = Kind::Fabricdns("native");

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let large = Cluster::new(1_000_000, Naming::Numbered);
    starts(bench, &large, report)?;
    additions(bench, &large, report)
}

fn site(lab: &Lab) -> Site<'_> {
    Site {
        machine: &lab.head,
        interface: "eth0",
        core: None,
    }
}

fn starts(bench: &Bench, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let [mut ours, mut ready, mut knot] = [(); 3].map(|()| Samples::default());
    for _ in 0..bench.rounds.min(5) {
        for kind in [FABRICDNS, Kind::Knot]
            .into_iter()
            .filter(|kind| kind.is_installed())
        {
            let lab = Lab::new();
            let start = Instant::now();
            let mut server = Server::spawn(bench, kind, cluster, site(&lab));
            server.wait_for_answer(&lab.client(), cluster)?;
            let samples = if kind == FABRICDNS {
                &mut ours
            } else {
                &mut knot
            };
            samples.0.push(start.elapsed().as_secs_f64());
            if kind == FABRICDNS {
                server.wait_until_ready();
                ready.0.push(start.elapsed().as_secs_f64());
            }
        }
    }
    report.table(
        "Starting with 1,000,000 hosts",
        &["Until", "Seconds", "Times Knot"],
    );
    for (label, samples) in [
        ("fabricdns answers", &ours),
        (
            "fabricdns answers from the kernel, and `status` succeeds",
            &ready,
        ),
        ("Knot answers", &knot),
    ] {
        report.row(&[
            label,
            &samples.to_string(),
            &samples.over(&knot).to_string(),
        ]);
    }
    Ok(())
}

fn additions(bench: &Bench, large: &Cluster, report: &mut Report) -> Result<()> {
    let small = Cluster::new(10_000, Naming::Numbered);
    let mut heads = Vec::new();
    for cluster in [&small, large] {
        let lab = Lab::new();
        let mut server = Server::spawn(bench, FABRICDNS, cluster, site(&lab));
        server.check(FABRICDNS, &lab.client(), cluster)?;
        heads.push((server, lab, Samples::default()));
    }
    for number in 0..5 * bench.rounds {
        let add = format!(
            "host add extra{number} {}",
            Cluster::address(2_000_000 + number)
        );
        for (server, _, milliseconds) in &mut heads {
            let start = Instant::now();
            server.cli(&add).finish().success();
            milliseconds.0.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    report.table(
        "One `host add`",
        &["Hosts", "Milliseconds", "Times the smaller"],
    );
    for (label, (_, _, samples)) in ["10,000", "1,000,000"].into_iter().zip(&heads) {
        report.row(&[
            label,
            &samples.to_string(),
            &samples.over(&heads[0].2).to_string(),
        ]);
    }
    Ok(())
}
