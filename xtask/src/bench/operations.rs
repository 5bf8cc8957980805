//! How long a start and a `host add` take in a large cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use fabricdns_tests::{Lab, Run};

use super::{
    Bench,
    cluster::{Cluster, Naming},
    kind::Kind,
    report::{Report, Samples, thousands},
    server::{Server, Site},
    targets::Target,
};

/// A query that a starting server drops adds this much to its time.
const RESOLUTION: Duration = Duration::from_millis(5);

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let large = Cluster::new(bench.size(1_000_000), Naming::Numbered);
    starts(bench, &large, report)?;
    additions(bench, &large, report)
}

/// The seconds until a server answers.
#[derive(Default)]
struct Starts {
    at_all: Samples,
    from_kernel: Samples,
}

fn starts(bench: &Bench, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let kinds = bench.available(&[Kind::XDP, Kind::EARLIER_XDP, Kind::Knot]);
    let mut results: Vec<_> = kinds.into_iter().map(|k| (k, Starts::default())).collect();
    for _ in 0..bench.rounds.min(5) {
        for (kind, starts) in &mut results {
            let lab = lab_where_only_xdp_hears_ipv6();
            let start = Instant::now();
            let mut server = Server::spawn(bench, *kind, cluster, Site::head(&lab));
            server.wait_for_answer(&lab.client().with_timeout(RESOLUTION), cluster)?;
            starts.at_all.0.push(start.elapsed().as_secs_f64());
            if kind.is_fabricdns() {
                server.wait_for_answer(&lab.client6().with_timeout(RESOLUTION), cluster)?;
                starts.from_kernel.0.push(start.elapsed().as_secs_f64());
            }
        }
    }
    let knot = results.iter().find(|(kind, _)| *kind == Kind::Knot);
    let knot = knot.map(|knot| knot.1.at_all.clone()).unwrap_or_default();
    report.table(
        &format!("Starting with {} hosts", thousands(cluster.names.len())),
        &["Server", "Until", "Seconds", "Times Knot"],
    );
    for (kind, starts) in &results {
        for (until, seconds) in [
            ("it answers", &starts.at_all),
            ("the kernel answers", &starts.from_kernel),
        ] {
            if !seconds.0.is_empty() {
                let ratio = seconds.over(&knot).to_string();
                report.row(&[&kind.label(), until, &seconds.to_string(), &ratio]);
            }
        }
    }
    report.target(Target::Start, results[0].1.from_kernel.over(&knot));
    Ok(())
}

/// XDP comes before the firewall, so an answer over IPv6 shows that the kernel gave it.
fn lab_where_only_xdp_hears_ipv6() -> Lab {
    let lab = Lab::new();
    for command in [
        "add table ip6 bench",
        "add chain ip6 bench input { type filter hook input priority 0 ; }",
        "add rule ip6 bench input udp dport 53 drop",
    ] {
        lab.head.run(&format!("nft {command}"));
    }
    lab
}

fn additions(bench: &Bench, large: &Cluster, report: &mut Report) -> Result<()> {
    let small = Cluster::new(bench.size(10_000), Naming::Numbered);
    let mut heads = Vec::new();
    for kind in bench.available(&[Kind::XDP, Kind::EARLIER_XDP]) {
        for cluster in [&small, large] {
            let lab = Lab::new();
            let mut server = Server::spawn(bench, kind, cluster, Site::head(&lab));
            server.check(kind, &lab.client(), cluster)?;
            heads.push(((kind, cluster), (server, lab), Samples::default()));
        }
    }
    for number in 0..5 * bench.rounds {
        let add = format!(
            "host add extra{number} {}",
            Cluster::address(2_000_000 + number)
        );
        for (_, (server, _), milliseconds) in &mut heads {
            let start = Instant::now();
            server.cli(&add).finish().success();
            milliseconds.0.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    report.table(
        "One `host add`",
        &["Server", "Hosts", "Milliseconds", "Times the smaller"],
    );
    for sizes in heads.chunks(2) {
        for ((kind, cluster), _, milliseconds) in sizes {
            report.row(&[
                &kind.label(),
                &thousands(cluster.names.len()),
                &milliseconds.to_string(),
                &milliseconds.over(&sizes[0].2).to_string(),
            ]);
        }
    }
    Ok(())
}
