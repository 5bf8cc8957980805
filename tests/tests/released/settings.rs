//! The keys of the settings file, and every way to write their values.

use fabricdns_tests::{released::*, *};

fn on(machine: &Machine) -> DaemonBuilder {
    (machine.daemon().file("hosts", "10.1.1.1 node1\n"))
        .file("secret", TestKey::SITE.base64)
        .file("a+b=c", TestKey::SITE.base64)
        .file(
            "resolv.conf",
            "search x\nnameserver 127.0.0.8 # a\nnameserver ::1\n",
        )
}

/// Of the commands, only `detach` reads the settings and none of the sources that they name.
fn load(daemon: &DaemonBuilder, settings: &str) -> Finished {
    daemon
        .files
        .write("fabricdns.toml", settings.replace("\\n", "\n"));
    daemon.cli(&["detach", "--config", "fabricdns.toml"])
}

#[test]
fn every_key_and_spelling_is_still_accepted() {
    let daemon = on(&Machine::new("head"));
    let refusal = |case: String| {
        let loaded = load(&daemon, &case);
        (!loaded.succeeded()).then(|| format!("{case}\n  {}", loaded.stderr))
    };
    let cases = lines("released/settings-accepted.txt").into_iter();
    let refused = String::from_iter(cases.filter_map(refusal));
    assert!(refused.is_empty(), "{refused}");
}

#[test]
fn a_faulty_setting_is_still_refused_with_its_line() {
    let daemon = on(&Machine::new("head"));
    let mut wrong = String::new();
    for case in lines("released/settings-refused.txt") {
        let (numbers, settings) = case.split_once(" | ").unwrap();
        let loaded = load(&daemon, settings);
        let is_named = |number| loaded.stderr.contains(&format!("fabricdns.toml:{number}:"));
        if loaded.code != Some(1) || !numbers.split(',').all(is_named) {
            wrong += &format!("{case}\n  {loaded}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_form_of_value_keeps_its_meaning() {
    let mut wrong = String::new();
    for case in lines("released/settings-meanings.txt") {
        let parts = Vec::from_iter(case.split(" | "));
        let [settings, command, expected @ ..] = &parts[..] else {
            panic!("malformed case: {case}");
        };
        let mut daemon = on(&Machine::new("head")).config(&settings.replace("\\n", "\n"));
        for (key, flags) in [
            ("listen", "--listen 127.0.0.1:5353"),
            ("mode", "--mode userspace"),
            ("source", "--inventory hosts"),
        ] {
            if !settings.contains(key) {
                daemon = daemon.flags(flags);
            }
        }
        let daemon = daemon.start();
        let output = Vec::from_iter(daemon.run(command).split_whitespace().map(String::from));
        let output = (output.join(" ")).replace(daemon.files.dir().to_str().unwrap(), "DIR");
        if !expected.iter().all(|text| output.contains(text)) {
            wrong += &format!("{case}\n  {output}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn the_file_may_be_saved_as_any_editor_does() {
    let text = "\u{feff}# caf\u{e9}\r\ndomain = 'site.test'\r\n";
    let daemon = on(&Machine::new("head"));
    for contents in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"# caf\xe9\ndomain = 'site.test'".to_vec(),
    ] {
        daemon.files.write("fabricdns.toml", &contents);
        let hosts = daemon.run("export hosts --config fabricdns.toml --inventory hosts");
        assert!(hosts.contains("node1.site.test"), "{contents:?}: {hosts}");
    }
}
