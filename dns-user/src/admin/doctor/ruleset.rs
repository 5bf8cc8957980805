//! The firewall's rules, read and loaded with the system's own tools.

use std::{
    env,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use dns_names::text::join;

/// Rules as text, and the command that loads them.
pub(super) struct Rules {
    loader: Vec<String>,
    text: String,
}

impl Rules {
    pub(super) fn load(&self) -> Result<()> {
        run(&self.loader, &self.text).map(drop)
    }
}

/// What a command printed.
pub(super) struct Printed {
    output: String,
    notices: String,
}

pub(super) fn read_rules() -> Result<Vec<Rules>> {
    // The kernel applies the rules of both kinds of iptables, whichever the plain name stands for.
    let is_installed = |kind: &&str| find(&format!("iptables{kind}-save")).is_some();
    let mut kinds: Vec<_> = ["-nft", "-legacy"]
        .into_iter()
        .filter(is_installed)
        .collect();
    if kinds.is_empty() {
        kinds.extend(Some("").filter(is_installed));
    }
    let has_nft = find("nft").is_some();
    ensure!(
        has_nft || !kinds.is_empty(),
        "neither nft nor iptables-save is installed"
    );
    let mut rules = Vec::new();
    if has_nft {
        let has_iptables = kinds.iter().any(|&kind| kind != "-legacy");
        rules.push(Rules {
            loader: ["nft", "--file", "-"].map(String::from).into(),
            text: loadable_tables(&run(&["nft", "list", "ruleset"], "")?, has_iptables),
        });
    }
    for kind in kinds {
        for family in ["iptables", "ip6tables"] {
            let saved = run(&[format!("{family}{kind}-save")], "")?.output;
            rules.push(Rules {
                loader: vec![format!("{family}{kind}-restore")],
                text: join(saved.lines().filter(|line| !line.starts_with('#')), "\n") + "\n",
            });
        }
    }
    rules.retain(|rules| !rules.text.trim().is_empty());
    Ok(rules)
}

/// Leaves out the tables that only iptables can load, and the flag by which firewalld's would
/// vanish with the process that loads them.
fn loadable_tables(ruleset: &Printed, has_iptables: bool) -> String {
    let mut is_kept = true;
    let lines = ruleset.output.lines().filter(|line| {
        if let Some((table, _)) = line.split_once(" {").filter(|_| line.starts_with("table ")) {
            let notice = format!("{table} is managed by iptables-nft");
            is_kept = !(has_iptables && ruleset.notices.contains(&notice));
        }
        is_kept && !line.starts_with('#') && !line.trim().starts_with("flags owner")
    });
    join(lines, "\n") + "\n"
}

/// Under cron and `su`, PATH may lack the directories of these programs.
fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    (env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]))
        .map(|dir| dir.join(program))
        .find(|file| file.is_file())
}

/// Runs a command in the calling thread's network namespace, and returns what it prints.
pub(super) fn run(words: &[impl AsRef<str>], input: &str) -> Result<Printed> {
    let mut args = words.iter().map(AsRef::as_ref);
    let program = args.next().context("no command")?;
    let mut child = Command::new(find(program).with_context(|| format!("{program} is missing"))?)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().context("no pipe")?;
    let output = std::thread::scope(|scope| {
        // If it stops reading, its exit status says why.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program}: {}",
        complaint.lines().next().unwrap_or("failed")
    );
    Ok(Printed {
        output: String::from_utf8_lossy(&output.stdout).into_owned(),
        notices: complaint.into_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_of_iptables_and_owner_flags_are_left_out() {
        let ruleset = &Printed {
            output: "table ip filter {\n\txt match \"conntrack\"\n}\n\
                     table inet firewalld { # progname firewalld\n\tflags owner,persist\n}\n"
                .into(),
            notices: "# Warning: table ip filter is managed by iptables-nft, do not touch!\n"
                .into(),
        };
        let expected = "table inet firewalld { # progname firewalld\n}\n";
        assert_eq!(loadable_tables(ruleset, true), expected);
    }
}
