//! The fields of every `--json` output, and their types.

use std::collections::BTreeSet;

use fabricdns_tests::{released::*, *};
use serde_json::Value;

/// A daemon in whose outputs no list is empty, and `age_seconds` and `error` are both null and not.
pub fn busy_daemon(lab: &Lab) -> Daemon {
    let settings = "interfaces = ['eth0']\nmetrics = '127.0.0.1:9153'\n\
                    forward.upstreams = ['127.0.0.1:5301']\n";
    let settings = settings.to_owned() + &text("sources-v1/fabricdns.toml");
    let daemon = lab.head.daemon().config(&settings);
    install("sources-v1/state", &lab.head, daemon.files.path("state"));
    install("sources-v1/inputs", &lab.head, "/run/fixture");
    let daemon = daemon.start();
    daemon.wait_for_source_error("");
    daemon
}

fn describe(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "fraction",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                describe(&format!("{path}[]"), item, found);
            }
            "array"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                describe(&format!("{path}.{name}"), field, found);
            }
            "object"
        }
    };
    found.insert(format!("{path} {kind}"));
}

#[test]
fn every_json_field_remains_with_its_type() {
    let lab = Lab::new();
    let daemon = busy_daemon(&lab);
    let mut found = BTreeSet::new();
    for (name, command) in [
        ("status", "status"),
        ("host list", "host list"),
        ("record list", "record list"),
        ("check", "check --inventory /run/fixture/faulty missing"),
        ("doctor", "doctor --config fabricdns.toml"),
    ] {
        let output = daemon.cli(&Vec::from_iter(command.split(' ').chain(["--json"])));
        let value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
        describe(&format!("{name}: $"), &value, &mut found);
    }
    assert_kept("released/json.txt", &found);

    let watch = daemon
        .command()
        .args(["status", "--watch", "--json"])
        .background();
    watch.wait_for_log("}\n");
    let first = serde_json::from_str(watch.log().lines().next().unwrap()).unwrap();
    found.retain(|line| !line.starts_with("status:"));
    describe("status: $", &first, &mut found);
    assert_kept("released/json.txt", &found);
}
