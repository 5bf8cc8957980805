//! Heads whose real etcd is lost or restored, and their backups.
#![cfg(feature = "peers")]

use std::fs;

use fabricdns_tests::*;

const A: usize = 0;
const B: usize = 1;

struct Site {
    etcd: Etcd,
    heads: [Daemon; 2],
}

fn head(machine: &Machine, number: usize) -> DaemonBuilder {
    let flags = format!("--mode userspace --listen 127.0.0.{}:5353", number + 1);
    let daemon = machine.daemon().flags(&flags);
    daemon.inventory("10.0.0.1 node1\n10.0.0.2 node2\n")
}

fn settings(etcd: &Etcd) -> String {
    format!("edits.etcd = {:?}", etcd.endpoints())
}

impl Site {
    fn new() -> Self {
        let machine = Machine::new("head");
        let etcd = Etcd::start(&machine, 1);
        let heads = [A, B].map(|n| head(&machine, n).config(&settings(&etcd)).start());
        Self { etcd, heads }
    }

    fn edit(&self, head: usize, lines: &[&str]) {
        for line in lines {
            let output = self.heads[head].run(&format!("host {line}"));
            assert!(output.starts_with("changed"), "{line}: {output}");
        }
    }

    fn stop(&mut self, head: usize) {
        self.heads[head].process.stop(Signal::SIGKILL);
    }

    fn start(&mut self, head: usize) {
        self.heads[head].restart(Signal::SIGKILL);
        self.heads[head].wait_for_healthy_sources();
    }

    #[track_caller]
    fn wait_for(&self, hosts: &str) {
        for head in &self.heads {
            eventually(hosts, || head.hosts() == hosts);
            head.wait_for_healthy_sources();
        }
    }

    #[track_caller]
    fn wait_for_warnings(&self, count: usize) {
        for head in &self.heads {
            eventually(&format!("{count} warnings"), || {
                head.warnings().len() == count
            });
        }
    }

    /// Leaves both heads stopped and etcd lost. B and the snapshot lack A's last edits.
    fn with_stale_head() -> Self {
        let mut site = Self::new();
        site.edit(A, &["add old[1-3] 10.1.0.1", "remove node1"]);
        site.wait_for("node2=10.0.0.2 old1=10.1.0.1 old2=10.1.0.2 old3=10.1.0.3");
        // An edit waits for all that came before it to be stored.
        site.heads[B].run("host reset nobody");
        site.etcd.save_snapshot();
        site.stop(B);
        site.edit(
            A,
            &[
                "add a 10.2.0.1",
                "remove old1",
                "reset node1",
                "remove node2",
            ],
        );
        site.edit(A, &["add old2 10.2.0.2 --replace"]);
        site.stop(A);
        site.etcd.lose();
        site
    }
}

fn nothing_is_dropped_or_comes_back(is_restored: bool, first: usize) {
    let mut site = Site::with_stale_head();
    if is_restored {
        site.etcd.restore_snapshot();
    }
    site.etcd.revive(0);
    site.start(first);
    // More commits than were lost, so that counting them tells nothing.
    (1..=9).for_each(|n| site.edit(first, &[&format!("add new 10.3.0.{n} --replace")]));
    site.edit(first, &["reset old3"]);
    site.start(1 - first);
    site.wait_for("node1=10.0.0.1 a=10.2.0.1 old2=10.2.0.2 new=10.3.0.9");
    site.wait_for_warnings(0);
}

#[test]
fn a_command_that_repeats_what_a_stale_head_serves_is_an_edit_too() {
    let mut site = Site::with_stale_head();
    site.etcd.revive(0);
    site.start(B);
    site.heads[B].run("host add old1 10.1.0.1");
    site.start(A);
    site.wait_for("node1=10.0.0.1 old1=10.1.0.1 old3=10.1.0.3 a=10.2.0.1 old2=10.2.0.2");
}

#[test]
fn a_stale_head_that_seeds_an_empty_etcd_and_takes_edits_costs_none() {
    nothing_is_dropped_or_comes_back(false, B);
}

#[test]
fn a_stale_head_that_comes_second_brings_nothing_back() {
    nothing_is_dropped_or_comes_back(false, A);
}

#[test]
fn an_old_snapshot_on_which_a_stale_head_takes_edits_costs_none() {
    nothing_is_dropped_or_comes_back(true, B);
}

#[test]
fn running_heads_bring_a_restored_etcd_up_to_date_for_a_new_head() {
    let mut site = Site::new();
    site.edit(A, &["add gone 10.1.0.1"]);
    site.etcd.save_snapshot();
    site.edit(B, &["add kept 10.1.0.2", "remove gone"]);
    site.etcd.lose();
    site.etcd.restore_snapshot();
    site.etcd.revive(0);
    let new = head(&site.heads[A].machine, 2).config(&settings(&site.etcd));
    let (new, hosts) = (new.start(), "node1=10.0.0.1 node2=10.0.0.2 kept=10.1.0.2");
    eventually("the new head has them", || new.hosts() == hosts);
    site.wait_for(hosts);
    site.wait_for_warnings(0);
}

#[test]
fn a_name_edited_on_both_sides_is_the_same_on_each_head_and_reported_until_it_is_edited_again() {
    let mut site = Site::with_stale_head();
    site.etcd.revive(0);
    site.start(B);
    site.edit(
        B,
        &[
            "add a 10.3.0.1",
            "remove old2",
            "add old1 10.3.0.3 --replace",
        ],
    );
    // The same on both sides, which is no conflict.
    site.edit(B, &["remove node2"]);
    site.start(A);
    let hosts = "node1=10.0.0.1 old3=10.1.0.3 old2=10.2.0.2 a=10.3.0.1 old1=10.3.0.3";
    site.wait_for(hosts);
    site.start(B);
    site.wait_for_warnings(3);
    assert_eq!(site.heads[A].warnings(), site.heads[B].warnings());
    let warning = site.heads[B].wait_for_warning("conflict: a.hpc.cluster");
    assert!(
        warning.contains("has A 10.3.0.1, and not A 10.2.0.1"),
        "{warning}"
    );
    let warning = site.heads[B].wait_for_warning("conflict: old2.hpc.cluster");
    assert!(warning.contains("removal"), "{warning}");

    site.heads[A].run("host add a 10.3.0.1");
    site.wait_for_warnings(2);
    site.wait_for(hosts);
    site.edit(B, &["remove old2", "add old1 10.3.0.4 --replace"]);
    site.wait_for_warnings(0);
}

#[test]
fn a_head_whose_state_directory_was_removed_still_holds_its_edits() {
    let mut site = Site::new();
    site.stop(B);
    site.edit(A, &["add a 10.2.0.1"]);
    let head = &site.heads[A];
    head.process.signal(Signal::SIGSTOP);
    fs::remove_dir_all(head.files.path("state")).unwrap();
    head.process.signal(Signal::SIGCONT);
    site.edit(A, &["add b 10.2.0.2"]);
    site.heads[A].wait_for_warning("was removed");
    site.stop(A);
    site.etcd.lose();
    site.etcd.revive(0);
    site.start(B);
    site.edit(B, &["remove node[1-2]"]);
    site.start(A);
    site.wait_for("a=10.2.0.1 b=10.2.0.2");
}

#[test]
fn the_local_edits_of_a_head_that_joins_late_are_added_once() {
    let mut site = Site::new();
    site.edit(A, &["remove node[1-2]"]);
    site.heads[B] = head(&site.heads[A].machine, 2).start();
    site.edit(B, &["add local[1-2] 10.2.0.1"]);
    (site.heads[B].files).write("fabricdns.toml", settings(&site.etcd));
    site.start(B);
    site.wait_for("local1=10.2.0.1 local2=10.2.0.2");
    site.edit(A, &["remove local1"]);
    site.wait_for("local2=10.2.0.2");
    site.stop(B);
    for name in ["state/shared-edits", "state/shared-versions"] {
        fs::remove_file(site.heads[B].files.path(name)).unwrap();
    }
    site.start(B);
    site.wait_for("local2=10.2.0.2");
    site.wait_for_warnings(0);
}

#[test]
fn a_released_heads_cache_joins_an_etcd_that_another_head_has_seeded() {
    let machine = Machine::new("head");
    let etcd = Etcd::start(&machine, 1);
    let first = head(&machine, B).config(&settings(&etcd)).start();
    first.run("host add new 10.7.0.1");
    let upgraded = released::daemon_for_edits(&machine).config(&settings(&etcd));
    let cache = released::bytes("etcd-v1/shared-edits");
    upgraded.files.write("state/shared-edits", cache);
    let upgraded = upgraded.start();
    eventually("each has the other's", || {
        first.hosts().contains("gpu2=") && upgraded.hosts().contains("new=")
    });
    upgraded.run("host reset new");
    released::assert_same("edits-v1/served.txt", &released::served(&upgraded));
}

#[test]
fn cached_edits_that_cannot_be_compared_with_etcds_are_kept_as_a_backup() {
    let mut site = Site::new();
    site.edit(A, &["remove node[1-2]"]);
    site.edit(B, &["add a 10.2.0.1"]);
    site.stop(B);
    fs::remove_file(site.heads[B].files.path("state/shared-versions")).unwrap();
    site.edit(A, &["remove a"]);
    site.start(B);
    site.wait_for("");
    site.heads[B].wait_for_warning("shared-edits.unmerged-1");
    site.heads[B].run("restore state/shared-edits.unmerged-1");
    site.wait_for("a=10.2.0.1");
}

#[test]
fn a_backup_goes_from_either_store_to_the_other_and_a_restore_outlasts_a_stale_head() {
    let mut site = Site::new();
    let local = head(&site.heads[A].machine, 2).start();
    let file = local.files.path("file").display().to_string();
    local.run("host remove node1");
    local.run("host add x 10.2.0.1");
    local.run(&format!("backup {file}"));
    site.edit(B, &["add dropped 10.3.0.1"]);
    site.stop(B);
    site.heads[A].run(&format!("restore {file}"));
    site.stop(A);
    site.etcd.lose();
    site.etcd.revive(0);
    site.start(B);
    site.start(A);
    site.wait_for("node2=10.0.0.2 x=10.2.0.1");

    site.edit(B, &["add y 10.2.0.2", "remove x"]);
    site.etcd.kill(0);
    site.heads[B].run(&format!("backup {file}"));
    local.run(&format!("restore {file}"));
    assert_eq!(local.hosts(), "node2=10.0.0.2 y=10.2.0.2");
}

#[test]
fn a_daemon_that_replaces_another_has_its_versions() {
    let mut site = Site::new();
    site.edit(A, &["remove node[1-2]"]);
    site.edit(B, &["add gone 10.2.0.1"]);
    site.stop(B);
    site.edit(A, &["remove gone"]);
    site.heads[A].replace();
    site.edit(A, &["add kept 10.2.0.2"]);
    site.etcd.lose();
    site.heads[A].replace();
    site.etcd.revive(0);
    site.start(B);
    site.wait_for("kept=10.2.0.2");
    site.wait_for_warnings(0);
}
