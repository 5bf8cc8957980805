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
    loader: &'static [&'static str],
    text: String,
}

impl Rules {
    pub(super) fn load(&self) -> Result<()> {
        run(self.loader, &self.text).map(drop)
    }
}

pub(super) fn read_rules() -> Result<Vec<Rules>> {
    let (has_nft, has_iptables) = (find("nft").is_some(), find("iptables-save").is_some());
    ensure!(
        has_nft || has_iptables,
        "neither nft nor iptables-save is installed"
    );
    let mut rules = Vec::new();
    if has_nft {
        let text = loadable_tables(&run(&["nft", "list", "ruleset"], "")?, has_iptables);
        rules.push(Rules {
            loader: &["nft", "--file", "-"],
            text,
        });
    }
    if has_iptables {
        for (saver, loader) in [
            ("iptables-save", &["iptables-restore"]),
            ("ip6tables-save", &["ip6tables-restore"]),
        ] {
            rules.push(Rules {
                loader,
                text: run(&[saver], "")?,
            });
        }
    }
    rules.retain(|rules| !rules.text.trim().is_empty());
    Ok(rules)
}

/// Leaves out the tables that only iptables can load, and the flag by which firewalld's would
/// vanish with the process that loads them.
fn loadable_tables(ruleset: &str, has_iptables: bool) -> String {
    let mut is_kept = true;
    let mut is_announced = false;
    let lines = ruleset.lines().filter(|line| {
        if line.starts_with("table ") {
            is_kept = !(std::mem::take(&mut is_announced) && has_iptables);
        }
        is_announced |= line.contains("managed by iptables-nft");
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
pub(super) fn run(words: &[&str], input: &str) -> Result<String> {
    let (program, args) = words.split_first().context("no command")?;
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
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_of_iptables_and_owner_flags_are_left_out() {
        let ruleset = "# Warning: table ip filter is managed by iptables-nft, do not touch!\n\
                       table ip filter {\n\txt match \"conntrack\"\n}\n\
                       table inet firewalld { # progname firewalld\n\tflags owner,persist\n}\n";
        let expected = "table inet firewalld { # progname firewalld\n}\n";
        assert_eq!(loadable_tables(ruleset, true), expected);
    }
}
