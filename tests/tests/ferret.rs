//! The Ferret data set's zones and queries, on which BIND, NSD, Knot and PowerDNS agree.
#![cfg(feature = "ferret")]

use std::{env, fs, thread};

use fabricdns_tests::*;
use hickory_proto::rr::{RData, Record};
use serde_json::{Value, json};

/// A reload mostly waits for the disk and the kernel, so several labs share the cases.
const LABS: usize = 6;

#[test]
fn every_case_gets_the_agreed_reply_over_xdp() {
    let path = env::var_os("FABRICDNS_FERRET").expect("run `cargo xtask test --ferret FILE`");
    let text = fs::read_to_string(path).unwrap();
    let cases: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!cases.is_empty(), "the file has no cases");
    let (failures, from_kernel): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let shares = cases.chunks(cases.len().div_ceil(LABS));
        let labs: Vec<_> = shares.map(|share| scope.spawn(|| run(share))).collect();
        labs.into_iter().map(|lab| lab.join().unwrap()).unzip()
    });
    let failures = failures.concat();
    assert!(
        failures.is_empty(),
        "{} cases differ:\n{}",
        failures.len(),
        failures.join("\n")
    );
    assert!(
        from_kernel.iter().sum::<u64>() > 0,
        "the kernel answered nothing"
    );
}

/// Returns the cases that differ, and how many the kernel answered.
fn run(cases: &[Value]) -> (Vec<String>, u64) {
    let lab = Lab::new();
    let daemon = lab.head.daemon().flags("--interface eth0 --mode native");
    let daemon = daemon.inventory("").start();
    let mut failures = Vec::new();
    for case in cases {
        let text = |key: &str| case[key].as_str().unwrap();
        daemon.files.write("inventory", text("zone"));
        daemon.run("reload --force");

        let mut query = question(text("name"), text("type").parse().unwrap());
        query.metadata.recursion_desired = false;
        let got = summary(&lab.client().udp(&query).unwrap());
        if got != agreed(case) {
            failures.push(format!("{case}\n    got {got}"));
        }
    }
    (failures, daemon.queries("kernel"))
}

fn agreed(case: &Value) -> Value {
    let section = |key: &str| {
        let records = case[key].as_array().into_iter().flatten();
        comparable(records.map(|record| record.as_str().unwrap().to_owned()))
    };
    json!([
        case["rcode"],
        case["aa"],
        section("answer"),
        section("authority")
    ])
}

fn summary(reply: &Message) -> Value {
    let section = |records: &[Record]| comparable(records.iter().map(zone_text));
    let code = format!("{:?}", reply.code()).to_uppercase();
    // Servers differ in what they put beside an answer.
    let authority = if reply.answers.is_empty() {
        &reply.authorities[..]
    } else {
        &[]
    };
    json!([
        code,
        reply.metadata.authoritative,
        section(&reply.answers),
        section(authority)
    ])
}

fn zone_text(record: &Record) -> String {
    let data = match &record.data {
        RData::TXT(text) => format!("\"{text}\""),
        data => data.to_string(),
    };
    format!(
        "{} {} IN {} {data}",
        record.name,
        record.ttl,
        record.record_type()
    )
}

/// Sorted, and without the SOA's serial, which is ours.
fn comparable(records: impl Iterator<Item = String>) -> Vec<String> {
    let without_serial = |record: String| {
        let mut fields: Vec<_> = record.split(' ').collect();
        if fields[3] == "SOA" {
            fields.remove(6);
        }
        fields.join(" ")
    };
    let mut records: Vec<_> = records.map(without_serial).collect();
    records.sort();
    records
}
