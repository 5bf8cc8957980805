//! HTTP routes, and metrics with their types and labels.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpStream,
};

use fabricdns_tests::{released::*, *};

use crate::json::busy_daemon;

/// Labels whose values are the program's own words, which queries and alerts match.
const ENUMERATED: [&str; 3] = ["path", "outcome", "reason"];

fn request(machine: &Machine, route: &str) -> String {
    let mut stream = machine
        .enter(|| TcpStream::connect("127.0.0.1:9153"))
        .unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    write!(
        stream,
        "{route} HTTP/1.1\r\nHost: head\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

/// A sample without its value, and without the values of labels that depend on the site.
fn series(sample: &str) -> String {
    let (series, _) = sample.rsplit_once(' ').unwrap();
    let Some((name, labels)) = series.split_once('{') else {
        return series.into();
    };
    let labels = labels.trim_end_matches("\"}").split("\",").map(|label| {
        match label.split_once("=\"").unwrap() {
            (key, value) if ENUMERATED.contains(&key) => format!("{key}={value}"),
            (key, _) => key.into(),
        }
    });
    let labels = Vec::from_iter(BTreeSet::from_iter(labels));
    format!("{name} {}", labels.join(" "))
}

#[test]
fn every_route_and_metric_remains() {
    let lab = Lab::new();
    let _daemon = busy_daemon(&lab);
    for route in lines("released/routes.txt") {
        let reply = request(&lab.head, &route);
        assert!(reply.starts_with("HTTP/1.1 200"), "{route}: {reply}");
    }
    let reply = request(&lab.head, "GET /metrics");
    let (_, body) = reply.split_once("\r\n\r\n").unwrap();
    let types = body.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let samples = body.lines().filter(|line| line.starts_with("fabricdns"));
    let found = types
        .map(|line| format!("TYPE {line}"))
        .chain(samples.map(series));
    assert_kept("released/metrics.txt", &found.collect());
}
