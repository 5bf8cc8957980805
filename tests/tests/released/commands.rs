//! Commands, flags and their values.

use std::collections::BTreeSet;

use fabricdns_tests::{released::*, *};

/// Adds a line for each command, flag and value that the help shows at and below `command`.
fn read_help(daemon: &DaemonBuilder, command: &str, found: &mut BTreeSet<String>) {
    let help = daemon.run(&format!("{command} --help"));
    let mut note = |item: &str| found.insert(format!("{command} {item}").trim().to_owned());
    let (mut heading, mut flag, mut subcommands) = ("", "", Vec::new());
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let words = Vec::from_iter(line.split_whitespace());
        let indent = line.len() - line.trim_start().len();
        if indent == 0 {
            heading = line;
        } else if heading == "Commands:" && indent == 2 {
            note(words[0]);
            subcommands.extend(Some(words[0]).filter(|&name| name != "help"));
        } else if words[0] == "-" {
            note(&format!("{flag} {}", words[1].trim_end_matches(':')));
        } else if words[0].starts_with('-') && indent <= 6 {
            let count = words
                .iter()
                .take_while(|word| word.starts_with('-'))
                .count();
            let has_value = words.get(count).is_some_and(|word| word.starts_with('<'));
            for word in &words[..count] {
                flag = word.trim_end_matches(',');
                note(&format!("{flag}{}", if has_value { " VALUE" } else { "" }));
            }
        }
    }
    for name in subcommands {
        read_help(daemon, &format!("{command} {name}"), found);
    }
}

#[test]
fn every_command_flag_and_value_remains() {
    let mut found = BTreeSet::new();
    read_help(&Machine::new("head").daemon(), "", &mut found);
    assert_kept("released/commands.txt", &found);
}

#[test]
fn every_form_of_argument_is_still_taken() {
    let daemon = daemon(&Machine::new("head")).inventory("10.1.1.1 node1\n");
    let examples = workspace_dir().join("examples/inventories");
    daemon.machine.run("mkdir /run/examples");
    daemon.machine.bind_mount(&examples, "/run/examples");
    let daemon = daemon.start();
    for line in lines("released/invocations.txt") {
        daemon.run(&line);
    }
}
