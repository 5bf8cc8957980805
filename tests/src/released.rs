//! Comparing the program with what its release wrote and printed; see `fixtures/README.md`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{Daemon, DaemonBuilder, Machine, RecordType, Reply, reverse_name};

pub fn path(name: &str) -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.join("fixtures").join(name)
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
}

pub fn text(name: &str) -> String {
    String::from_utf8(bytes(name)).expect("the fixture is text")
}

/// The lines of a fixture, without blank ones and comments.
pub fn lines(name: &str) -> Vec<String> {
    let is_data = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let lines = Vec::from_iter(text(name).lines().filter(is_data).map(String::from));
    assert!(!lines.is_empty(), "{name} is empty");
    lines
}

/// Asserts that every line of a fixture is found. More may be.
#[track_caller]
pub fn assert_kept(name: &str, found: &BTreeSet<String>) {
    let mut lost = lines(name);
    lost.retain(|line| !found.contains(line));
    assert!(lost.is_empty(), "lost from {name}: {lost:#?}");
}

/// Asserts that every line of a fixture is found, and no other.
#[track_caller]
pub fn assert_same(name: &str, found: &BTreeSet<String>) {
    let released = BTreeSet::from_iter(lines(name));
    let lost = Vec::from_iter(released.difference(found));
    let new = Vec::from_iter(found.difference(&released));
    assert!(
        released == *found,
        "lost from {name}: {lost:#?}\nnew: {new:#?}"
    );
}

/// Copies the files of a fixture's directory to a directory as the machine sees it.
pub fn install(name: &str, machine: &Machine, target: impl AsRef<Path>) {
    let target = target.as_ref();
    let entries = fs::read_dir(path(name)).expect("the fixture is a directory");
    for entry in entries.flatten() {
        let contents = fs::read(entry.path()).expect("cannot read the fixture");
        let copy = target.join(entry.file_name());
        machine
            .enter(|| fs::create_dir_all(target).and_then(|()| fs::write(copy, contents)))
            .expect("cannot copy the fixture");
    }
}

/// A daemon that [`served`] can ask.
pub fn daemon(machine: &Machine) -> DaemonBuilder {
    let daemon = machine.daemon();
    daemon.flags("--mode userspace --listen 127.0.0.1:5353")
}

/// A daemon with the source that the edits of `edits-v1` lie over.
pub fn daemon_for_edits(machine: &Machine) -> DaemonBuilder {
    install("edits-v1/inputs", machine, "/run/fixture");
    daemon(machine).flags("--inventory /run/fixture/hosts")
}

/// Runs the commands that wrote `edits-v1` and `etcd-v1`.
pub fn make_edits(daemon: &Daemon) {
    for line in lines("edits-v1/commands.txt") {
        match line.strip_prefix("record add ") {
            Some(record) => daemon.cli(&["record", "add", record]).success(),
            None => daemon.run(&line),
        };
    }
}

/// Every host, alias and record that the daemon lists, and its DNS replies about each of them.
pub fn served(daemon: &Daemon) -> BTreeSet<String> {
    let list = |what| items(&daemon.cli(&[what, "list", "--json"]).json());
    let (mut found, mut questions) = (BTreeSet::new(), BTreeSet::new());
    for host in list("host") {
        let [addresses, aliases] = ["addresses", "aliases"].map(|key| words(&host[key]));
        let [name, source] = ["name", "source"].map(|key| word(&host[key]));
        found.insert(format!(
            "host {name} {addresses:?} {aliases:?} from {source}"
        ));
        for address in &addresses {
            let kind = match address.contains(':') {
                true => RecordType::AAAA,
                false => RecordType::A,
            };
            questions.extend(aliases.iter().chain([&name]).map(|n| (n.clone(), kind)));
            questions.insert((reverse_name(address), RecordType::PTR));
        }
    }
    for record in list("record") {
        let [name, ttl, kind, data, source] =
            ["name", "ttl", "type", "data", "source"].map(|key| word(&record[key]));
        found.insert(format!("record {name} {ttl} {kind} {data} from {source}"));
        // The text of other types would pin how the client's library prints them.
        if matches!(
            &*kind,
            "A" | "AAAA" | "CNAME" | "PTR" | "MX" | "SRV" | "TXT"
        ) {
            questions.insert((name, kind.parse().expect("the type is known")));
        }
    }
    let client = daemon.machine.client(([127, 0, 0, 1], 5353));
    for (name, kind) in questions {
        let reply = client.ask(&name, kind);
        let answers = reply
            .answers
            .iter()
            .map(|r| format!("{} {}", r.ttl, r.data));
        let (name, code) = (name.trim_end_matches('.'), reply.code());
        let answers = BTreeSet::from_iter(answers);
        found.insert(format!("reply {name} {kind} {code:?} {answers:?}"));
    }
    found
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().expect("it is a list").clone()
}

fn words(list: &Value) -> Vec<String> {
    items(list).iter().map(word).collect()
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
