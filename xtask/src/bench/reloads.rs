//! Whether memory comes back down after many reloads.

use std::{fs, thread, time::Duration};

use anyhow::{Result, ensure};
use fabricdns_tests::{Lab, Run};

use super::{
    Bench,
    cluster::{Cluster, DOMAIN, Naming},
    kind::Kind,
    report::{Report, mebibytes, thousands},
    server::{Server, Site, resident_bytes},
};

const RELOADS: usize = 50;
/// The time that the daemon is given to return memory.
const QUIET: Duration = Duration::from_secs(5);

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let (cluster, lab) = (
        Cluster::new(bench.size(100_000), Naming::Irregular),
        Lab::new(),
    );
    let mut server = Server::spawn(bench, Kind::XDP, &cluster, Site::head(&lab));
    server.check(Kind::XDP, &lab.client(), &cluster)?;
    let sample = || anyhow::Ok((resident_bytes(server.process.pid())?, server.map_bytes()?));
    thread::sleep(QUIET);
    let first = sample()?;

    let (hosts, mut highest) = (fs::read_to_string(cluster.file("hosts"))?, (0, 0));
    let reloads = bench.size(RELOADS);
    for number in 0..reloads {
        let address = Cluster::address(2_000_000 + number).to_string();
        fs::write(
            cluster.file("new"),
            format!("{address} moving-host\n{hosts}"),
        )?;
        fs::rename(cluster.file("new"), cluster.file("hosts"))?;
        server.cli("reload").finish().success();
        let served = lab.client().addresses(&format!("moving-host.{DOMAIN}"));
        ensure!(served == [address], "a reload has not served its change");
        highest = highest.max(sample()?);
    }
    thread::sleep(QUIET);

    let hosts = thousands(cluster.names.len());
    report.table(
        &format!("Memory over {reloads} changed reloads, {hosts} irregular hosts"),
        &["When", "Resident, MiB", "Times the first", "Maps, MiB"],
    );
    for (label, (resident, maps)) in [
        ("Before".into(), first),
        ("The highest right after a reload".into(), highest),
        (format!("{} s after the last", QUIET.as_secs()), sample()?),
    ] {
        let growth = format!("{:.2}", resident as f64 / first.0 as f64);
        report.row(&[&label, &mebibytes(resident), &growth, &mebibytes(maps)]);
    }
    Ok(())
}
