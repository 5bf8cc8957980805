//! What a change of a source costs in a large cluster, and how long edits wait for it.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fabricdns_tests::{Lab, Run, Scratch};
use nix::time::ClockId;

use super::{
    Bench,
    cluster::{Cluster, Naming},
    kind::Kind,
    report::{Report, Samples, thousands},
    server::{Server, Site},
    targets::Target,
};

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let large = Cluster::new(bench.size(500_000), Naming::Numbered);
    changed_lines(bench, &large, report)?;
    additions_during_reloads(bench, &large, report)
}

fn changed_lines(bench: &Bench, large: &Cluster, report: &mut Report) -> Result<()> {
    /// Long enough for a changed file to be noticed, read and served.
    const WINDOW: Duration = Duration::from_millis(600);
    let mut costs = Vec::new();
    let clusters = [&Cluster::new(bench.size(5000), Naming::Numbered), large];
    for cluster in clusters {
        let (lab, files) = (Lab::new(), Scratch::default());
        let address = |round| Cluster::address(2_000_000 + round).to_string();
        let write = |round| files.write("small", format!("{} moving\n", address(round)));
        let flags = format!("--inventory {}", write(0).display());
        let mut server = Server::spawn_with(bench, Kind::XDP, cluster, Site::head(&lab), &flags);
        server.check(Kind::XDP, &lab.client(), cluster)?;
        // What follows the start is no part of a change.
        thread::sleep(6 * WINDOW);
        let clock = ClockId::pid_cpu_clock_id(server.process.pid())?;
        let spent = || -> Result<f64> {
            let before = clock.now()?;
            thread::sleep(WINDOW);
            Ok(Duration::from(clock.now()? - before).as_secs_f64() * 1e3)
        };
        let idle = Samples((0..5).map(|_| spent()).collect::<Result<_>>()?).median();
        let mut milliseconds = Samples::default();
        for round in 1..=2 * bench.rounds {
            write(round);
            milliseconds.0.push(spent()? - idle);
            let served = lab.client().addresses("moving.hpc.cluster");
            ensure!(served == [address(round)], "a changed line is not served");
        }
        costs.push(milliseconds);
    }
    report.table(
        "One changed line in a small source",
        &[
            "Beside hosts",
            "CPU milliseconds, less idling",
            "Times the smaller",
        ],
    );
    for (cluster, samples) in clusters.into_iter().zip(&costs) {
        let ratio = samples.over(&costs[0]);
        let hosts = thousands(cluster.names.len());
        report.row(&[&hosts, &samples.to_string(), &ratio.to_string()]);
    }
    report.target(Target::ChangedLine, costs[1].over(&costs[0]));
    Ok(())
}

fn additions_during_reloads(bench: &Bench, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let lab = Lab::new();
    let mut server = Server::spawn(bench, Kind::XDP, cluster, Site::head(&lab));
    server.check(Kind::XDP, &lab.client(), cluster)?;
    let mut number = 0;
    let mut add = || {
        number += 1;
        let address = Cluster::address(2_000_000 + number);
        let start = Instant::now();
        let command = format!("host add extra{number} {address}");
        server.cli(&command).finish().success();
        start.elapsed().as_secs_f64() * 1e3
    };
    let rounds = bench.rounds.min(5);
    let quiet = Samples((0..10 * rounds).map(|_| add()).collect()).median();
    let (hosts, mut worst) = (thousands(cluster.names.len()), Samples(vec![0.0]));
    report.table(
        &format!("The slowest `host add` while {hosts} hosts are read again"),
        &["Changed in the file", "Milliseconds", "Times a quiet one"],
    );
    for (label, moved) in [("One address", 1), ("Every address", cluster.names.len())] {
        let mut slowest = Samples::default();
        for round in 1..=rounds {
            let line = |(index, name)| {
                let shift = if index < moved {
                    round % 2 * 1_000_000
                } else {
                    0
                };
                format!("{} {name}\n", Cluster::address(index + shift))
            };
            let lines = cluster.names.iter().enumerate().map(line);
            fs::write(cluster.file("hosts"), String::from_iter(lines))?;
            let mut reload = server.cli("reload");
            let reloading = thread::spawn(move || drop(reload.finish().success()));
            let mut longest = add();
            while !reloading.is_finished() {
                longest = longest.max(add());
            }
            ensure!(reloading.join().is_ok(), "the reload has failed");
            slowest.0.push(longest);
        }
        let ratio = slowest.scaled(1.0 / quiet);
        report.row(&[label, &slowest.to_string(), &ratio.to_string()]);
        if ratio.median() > worst.median() {
            worst = ratio;
        }
    }
    report.target(Target::SlowestAdd, worst);
    Ok(())
}
