//! CPU per cached answer for outside names.

use anyhow::{Context, Result, ensure};
use fabricdns_tests::{Asked, Client, Message, RecordType, Reply, ResponseCode, Upstream};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    Bench,
    cluster::{self, Cluster, Naming},
    contestant::{Contestant, take_turns},
    kind::{Kind, UPSTREAM_PORT, UPSTREAM_TTL},
    link::Link,
    report::{Report, Samples, thousands},
    server::{REPLY_TIMEOUT, Server},
    targets::Target,
};

const NAMES: usize = 1000;
const OUTSIDE_ADDRESS: &str = "192.0.2.1";

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let cluster = Cluster::new(bench.size(100_000), Naming::Numbered);
    let names: Vec<_> = (0..bench.size(NAMES))
        .map(|index| format!("{}{index:04}.example.org", ["host", "gone"][index % 2]))
        .collect();
    let rng = &mut StdRng::seed_from_u64(5);
    let bursts = cluster::bursts((0..1 << 16).map(|_| {
        let name = &names[rng.random_range(0..names.len())];
        cluster::query(rng.random(), name, if rng.random() { 1 } else { 28 })
    }));

    let (mut contestants, mut upstreams) = (Vec::new(), Vec::new());
    for kind in bench.available(&[Kind::Forwarder, Kind::Unbound]) {
        let mut link = Link::new(bench)?;
        let site = link.site(Some(bench.server_core));
        let upstream = Upstream::start(site.machine, UPSTREAM_PORT, |asked| vec![reply(asked)]);
        let mut server = Server::spawn(bench, kind, &cluster, site);
        let client = link.client().with_timeout(REPLY_TIMEOUT);
        server.wait_for(&client, &names[0], RecordType::A, OUTSIDE_ADDRESS)?;
        if kind.is_fabricdns() {
            server.wait_until_ready();
        }
        // Once to fill the cache, and once to check what it holds.
        for name in names.iter().chain(&names) {
            let is_right = answers_rightly(&link.client(), name);
            ensure!(is_right, "{} gives a wrong answer for {name}", kind.label());
        }
        link.count_at_egress()?;
        upstreams.push((upstream.asked().len(), upstream));
        contestants.push((kind, Contestant::new(Some(server), link, &bursts)));
    }
    let kernel_answers = |ours: &Contestant<'_>| {
        (ours.server.as_ref().context("fabricdns did not run")?).kernel_answers()
    };
    let before = kernel_answers(&contestants[0].1)?;
    take_turns(bench, &mut contestants)?;
    for ((kind, _), (asked, upstream)) in contestants.iter().zip(&upstreams) {
        let is_cached = upstream.asked().len() == *asked;
        ensure!(is_cached, "{} asked its upstream under load", kind.label());
    }

    let ours = &contestants[0].1;
    let share = (kernel_answers(ours)? - before) as f64 / ours.link.replies()? as f64;
    let unbound = contestants.get(1).map(|(_, unbound)| &unbound.nanoseconds);
    let lead = |cost: &Samples| unbound.map(|theirs| theirs.over(cost)).unwrap_or_default();
    report.table(
        &format!(
            "Cached answers for {} outside names",
            thousands(names.len())
        ),
        &["Server", "µs per answer", "Times better than Unbound"],
    );
    for (kind, contestant) in &contestants {
        let cost = &contestant.nanoseconds;
        report.row(&[
            &kind.label(),
            &cost.scaled(1e-3).to_string(),
            &lead(cost).to_string(),
        ]);
    }
    report.note(format!(
        "The kernel gave {:.1}% of fabricdns's answers.",
        100.0 * share
    ));
    if share >= 0.99 {
        report.target(Target::Forwarded, lead(&ours.nanoseconds));
    } else {
        report.note("That is too few to count towards the target.".into());
    }
    Ok(())
}

fn exists(name: &str) -> bool {
    name.starts_with("host")
}

fn reply(asked: &Asked) -> Message {
    let record_type = asked.query.queries[0].query_type;
    match (exists(&asked.name().to_ascii()), record_type) {
        (true, RecordType::A) => asked.answer(OUTSIDE_ADDRESS, UPSTREAM_TTL),
        (true, _) => asked.denial(ResponseCode::NoError, UPSTREAM_TTL),
        (false, _) => asked.denial(ResponseCode::NXDomain, UPSTREAM_TTL),
    }
}

fn answers_rightly(client: &Client, name: &str) -> bool {
    let [a, aaaa] = [RecordType::A, RecordType::AAAA].map(|kind| client.ask(name, kind));
    let (code, addresses): (_, &[&str]) = match exists(name) {
        true => (ResponseCode::NoError, &[OUTSIDE_ADDRESS]),
        false => (ResponseCode::NXDomain, &[]),
    };
    [a.code(), aaaa.code()] == [code; 2] && a.data() == addresses && aaaa.data().is_empty()
}
