//! The publisher and the sources on real files, without sockets or a kernel.

use std::{fs, path::Path, sync::Arc};

use anyhow::Result;
use dns_names::{
    edits::{self, Request},
    inventory::Fabric,
};
use dns_wire::Name;
use tempfile::TempDir;

use super::*;
use crate::{
    config::{Config, FileSource, Source},
    sources,
    status::Reports,
    storage::{Directory, Store},
};

struct Head {
    sources: Sources,
    queue: Queue,
    served: Served,
    reports: Reports,
}

fn files(contents: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in contents {
        fs::write(directory.path().join(name), text).unwrap();
    }
    directory
}

fn settings(files: &TempDir, sources: &[&str]) -> Config {
    let source = |name| {
        Source::File(FileSource {
            path: files.path().join(name),
            format: None,
        })
    };
    Config {
        sources: sources.iter().map(source).collect(),
        state_dir: files.path().join("state"),
        ..Config::default()
    }
}

fn copies(state_dir: &Path) -> usize {
    let names = fs::read_dir(state_dir)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names
        .filter(|name| name.to_string_lossy().starts_with("source-"))
        .count()
}

impl Head {
    async fn start(config: Config) -> Self {
        let (config, mut reports) = (Arc::new(config), Reports::default());
        let directory = Arc::new(Directory::open(&config.state_dir).unwrap());
        let (store, edits) = Store::open(&directory, false).unwrap();
        let starting = Sources::start(
            config.clone(),
            directory,
            sources::notifications(),
            reports.reporter(),
        );
        let mut sources = starting.await.unwrap();
        let inventory = sources.first_inventory(&edits).unwrap();
        let mut publisher = Publisher::new(
            &inventory,
            config,
            Addresses::default(),
            store,
            reports.reporter(),
        );
        publisher.start_storing();
        sources.store_and_report();
        Self {
            served: publisher.served(),
            queue: Queue::start(publisher).unwrap(),
            sources,
            reports,
        }
    }

    async fn reload(&mut self, config: Config, force: bool) -> Result<()> {
        let reload = Reload {
            config: config.into(),
            is_emptied: false,
            force,
        };
        self.sources.reload(&self.queue, reload).await
    }

    async fn edit(&self, request: Request) -> Result<usize> {
        let editor = Editor::local(self.queue.clone());
        let applied = editor.edit(move |snapshot| edits::plan(snapshot, &request));
        Ok(applied.await?.changed)
    }

    async fn add(&self, name: &str, address: &str) -> Result<usize> {
        self.edit(Request::AddHosts {
            names: name.into(),
            addresses: vec![address.into()],
            replace: true,
        })
        .await
    }

    async fn reset(&self, name: &str) {
        self.edit(Request::ResetHosts { names: name.into() })
            .await
            .unwrap();
    }

    fn addresses(&self, host: &str) -> Vec<String> {
        let snapshot = self.served.snapshot();
        let records = snapshot.records(&Name::host(host, snapshot.domain()).unwrap());
        let addresses = records.iter().filter_map(|(_, data)| data.address());
        addresses.map(|address| address.to_string()).collect()
    }

    fn warnings(&self) -> String {
        self.served.snapshot().warnings().join("\n")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_is_served_when_acknowledged_and_a_repeat_keeps_the_serial() {
    let files = files(&[("a", "10.1.0.1 node1")]);
    let head = Head::start(settings(&files, &["a"])).await;
    let (first, changes) = (head.served.snapshot().serial(), head.served.changes());
    assert_eq!(head.add("node2", "10.1.0.2").await.unwrap(), 1);
    assert_eq!(head.addresses("node2"), ["10.1.0.2"]);
    assert!(changes.has_changed().unwrap());
    let second = head.served.snapshot().serial();
    assert!(second > first);
    assert_eq!(head.add("node2", "10.1.0.2").await.unwrap(), 0);
    assert_eq!(head.served.snapshot().serial(), second);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_that_cannot_be_stored_is_not_served() {
    let files = files(&[("a", "10.1.0.1 node1")]);
    let obstacle = files.path().join("state/edits.new");
    fs::create_dir_all(&obstacle).unwrap();
    let head = Head::start(settings(&files, &["a"])).await;
    head.add("node2", "10.1.0.2").await.unwrap_err();
    assert!(head.addresses("node2").is_empty());
    assert!(head.reports.gather().warnings[0].contains("edits"));

    fs::remove_dir(obstacle).unwrap();
    head.add("node2", "10.1.0.2").await.unwrap();
    assert!(head.reports.gather().warnings.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_links_give_ns1_and_the_default_allow_list() {
    let head = Head::start(settings(&files(&[]), &[])).await;
    let default_allow = vec!["10.1.0.0/16".parse().unwrap()];
    head.queue.set_addresses(Addresses {
        own: vec![[10, 1, 0, 1].into()],
        default_allow: default_allow.clone(),
        endpoints: Vec::new(),
    });
    head.queue.flush().await.unwrap();
    assert_eq!(head.addresses("ns1"), ["10.1.0.1"]);
    assert_eq!(head.served.load().policy.allow, default_allow);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_serves_sources_and_settings_together_or_not_at_all() {
    let files = files(&[("a", "10.1.0.1 node1"), ("b", "10.1.0.2 node2")]);
    let mut head = Head::start(settings(&files, &["a"])).await;
    let allow = vec!["192.0.2.0/24".parse().unwrap()];
    let changed = |sources| Config {
        ttl: 7,
        allow: Some(allow.clone()),
        ..settings(&files, sources)
    };
    let before = Arc::clone(&head.served.load());
    for (sources, cause) in [(&["a", "b", "typo"][..], "typo"), (&[], "1 of 1 hosts")] {
        let error = head.reload(changed(sources), false).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(Arc::ptr_eq(&before, &head.served.load()));
        assert_eq!(copies(&files.path().join("state")), 1);
    }

    head.reload(changed(&["b", "a"]), false).await.unwrap();
    let after = head.served.load();
    assert_eq!(
        (after.snapshot.inventory().rules().ttl, &after.policy.allow),
        (7, &allow)
    );
    assert!(after.snapshot.inventory().layers()[0].name.ends_with('b'));
    assert_eq!(head.addresses("node2"), ["10.1.0.2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forced_reload_that_fails_accepts_nothing_that_is_held_back() {
    let files = files(&[("a", "10.1.0.1 node1")]);
    let mut head = Head::start(settings(&files, &["a"])).await;
    fs::write(files.path().join("a"), "").unwrap();
    head.reload(settings(&files, &["a", "typo"]), true)
        .await
        .unwrap_err();
    head.reload(
        Config {
            ttl: 7,
            ..settings(&files, &["a"])
        },
        false,
    )
    .await
    .unwrap_err();
    assert_eq!(head.addresses("node1"), ["10.1.0.1"]);
    assert_eq!(head.served.snapshot().inventory().rules().ttl, 300);
    head.reload(settings(&files, &["a"]), true).await.unwrap();
    assert!(head.addresses("node1").is_empty());
    assert!(head.reports.gather().sources[0].ok);
}

#[tokio::test(flavor = "multi_thread")]
async fn warnings_come_and_go_with_the_edits_that_cause_or_cure_them() {
    let files = files(&[
        ("hosts", "10.1.0.1 node1\n10.1.0.2 node2\n10.2.0.2 squatter"),
        (
            "slurm.conf",
            "ClusterName=c\nNodeName=gpu1 NodeAddr=gpu1-eth",
        ),
    ]);
    let fabric = Fabric {
        suffix: "-ib".into(),
        subnet: "10.2.0.0/16".parse().ok(),
        derive_from: "10.1.0.0/16".parse().ok(),
    };
    let head = Head::start(Config {
        fabrics: vec![fabric],
        ..settings(&files, &["hosts", "slurm.conf"])
    })
    .await;
    let at_first = head.warnings();
    assert!(
        at_first.contains("gpu1-eth") && at_first.contains("collides"),
        "{at_first}"
    );

    head.add("gpu1-eth", "10.3.0.1").await.unwrap();
    head.add("squatter", "10.3.0.2").await.unwrap();
    let edited = head.warnings();
    assert!(
        edited.lines().count() == 1 && edited.contains("an edit gives"),
        "{edited}"
    );

    head.reset("gpu1-eth").await;
    head.reset("squatter").await;
    assert_eq!(head.warnings(), at_first);
}
