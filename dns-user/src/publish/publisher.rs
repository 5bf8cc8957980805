//! The one owner of the inventory. Every change is stored, and then goes to the kernel and the
//! responder, in that order.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use dns_names::{
    edits::Plan,
    inventory::{Changes, Inventory, Layer, Rules, Warnings},
    responder::Policy,
    serial,
    snapshot::Snapshot,
};
use tokio::sync::watch;

use super::{Applied, handle::Planner, report::Bulletin, store::Store};
use crate::{
    config::Config,
    kernel::{Reach, Tables, links::Links},
    serve::{Served, forward},
};

/// Rebuilding the kernel's tables is too costly to try every second.
const KERNEL_RETRY: Duration = Duration::from_secs(10);

/// Where, and to whom, we answer.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Audience {
    reach: Reach,
    server_addresses: Vec<IpAddr>,
}

impl Audience {
    pub(super) fn new(config: &Config, links: &Links) -> Self {
        let reach = Reach {
            endpoints: links.endpoints(),
            allow: links.allow(config),
            recursion: forward::has_upstreams(&config.forward),
        };
        Self {
            reach,
            server_addresses: links.server_addresses(),
        }
    }

    fn policy(&self) -> Policy {
        Policy {
            allow: self.reach.allow.clone(),
            recursion: self.reach.recursion,
        }
    }
}

pub(super) struct Publisher {
    snapshot: Arc<Snapshot>,
    audience: Audience,
    store: Store,
    tables: Option<Tables>,
    kernel_retry_at: Option<Instant>,
    served: Arc<Served>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    bulletin: Bulletin,
}

impl Publisher {
    pub(super) fn new(
        inventory: Inventory,
        warnings: &Warnings,
        store: Store,
        audience: Audience,
        bulletin: Bulletin,
    ) -> Self {
        bulletin.post_warnings(all_warnings(&inventory, warnings));
        let inventory = inventory.with_server_addresses(&audience.server_addresses);
        let serial = serial::next(Some(store.serial()), SystemTime::now());
        let snapshot = Arc::new(Snapshot::first(inventory, serial));
        let mut publisher = Self {
            served: Arc::new(Served::new(snapshot.clone(), audience.policy())),
            snapshots: watch::Sender::new(snapshot.clone()),
            snapshot,
            audience,
            store,
            tables: None,
            kernel_retry_at: None,
            bulletin,
        };
        publisher.update_store();
        publisher
    }

    pub(super) fn served(&self) -> Arc<Served> {
        self.served.clone()
    }

    pub(super) fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub(super) fn edit(&mut self, planner: &Planner) -> Result<Applied> {
        self.apply(planner(&self.snapshot)?)
    }

    pub(super) fn apply(&mut self, Plan { changes, mut notes }: Plan) -> Result<Applied> {
        if !changes.is_empty() {
            let (inventory, warnings) = self.snapshot.inventory().with_changes(&changes)?;
            let snapshot = self.successor(inventory);
            self.store.record(&changes, snapshot.serial())?;
            self.publish(snapshot);
            notes.extend(abridged(&warnings));
            log_edit(&changes, self.snapshot.serial());
        }
        Ok(Applied {
            serial: self.snapshot.serial(),
            changed: changes.len(),
            notes,
        })
    }

    /// Serves these layers under the edits. After an error all is as before. `keep` is called once
    /// they are known to be good, and before any client has seen them.
    pub(super) fn merge(
        &mut self,
        rules: Rules,
        layers: Vec<Layer>,
        keep: impl FnOnce(),
    ) -> Result<()> {
        let edits = self.snapshot.inventory().edits();
        let (inventory, warnings) = Inventory::merge(rules, layers, edits.iter())?;
        keep();
        self.bulletin
            .post_warnings(all_warnings(&inventory, &warnings));
        let inventory = inventory.with_server_addresses(&self.audience.server_addresses);
        let before = self.snapshot.serial();
        self.publish(self.successor(inventory));
        let (hosts, serial) = (self.snapshot.table().hosts(), self.snapshot.serial());
        if serial != before {
            log::info!("serving {hosts} hosts, serial {serial}");
        }
        Ok(())
    }

    pub(super) fn set_audience(&mut self, audience: Audience) {
        if audience != self.audience {
            self.audience = audience;
            let inventory = self.snapshot.inventory();
            let inventory = inventory.with_server_addresses(&self.audience.server_addresses);
            self.publish(self.successor(inventory));
            self.served.policy.store(Arc::new(self.audience.policy()));
        }
    }

    pub(super) fn set_tables(&mut self, tables: Option<Tables>) {
        self.tables = tables;
        self.update_kernel();
    }

    /// The work that an acknowledgement need not wait for.
    pub(super) fn tidy(&mut self) {
        if let (None, Some(tables)) = (self.kernel_retry_at, &mut self.tables)
            && let Err(error) = tables.settle()
        {
            self.note_kernel(Err(error));
        }
        self.store.compact(&self.snapshot);
    }

    /// Tries again what has failed.
    pub(super) fn recover(&mut self) {
        self.update_store();
        if self.kernel_retry_at.is_some_and(|at| at <= Instant::now()) {
            self.update_kernel();
        }
    }

    fn successor(&self, inventory: Inventory) -> Snapshot {
        let serial = serial::next(Some(self.snapshot.serial()), SystemTime::now());
        self.snapshot.next(inventory, serial)
    }

    /// Neither a full disk nor the kernel can stop this.
    fn publish(&mut self, snapshot: Snapshot) {
        // Held to the end, so that this thread frees it, and after the new one is served.
        let _old = std::mem::replace(&mut self.snapshot, Arc::new(snapshot));
        self.update_store();
        self.update_kernel();
        self.served.snapshot.store(self.snapshot.clone());
        self.snapshots.send_replace(self.snapshot.clone());
    }

    fn update_store(&mut self) {
        let outcome = self.store.catch_up(&self.snapshot);
        (self.bulletin).post_outcome(|postings| &mut postings.journal_error, outcome);
    }

    fn update_kernel(&mut self) {
        let outcome = match &mut self.tables {
            Some(tables) => tables.publish(&self.snapshot, &self.audience.reach),
            None => Ok(()),
        };
        self.note_kernel(outcome);
    }

    fn note_kernel(&mut self, outcome: Result<()>) {
        self.kernel_retry_at = outcome.is_err().then(|| Instant::now() + KERNEL_RETRY);
        let outcome = outcome.context("the kernel's tables cannot be updated");
        (self.bulletin).post_outcome(|postings| &mut postings.kernel_error, outcome);
    }
}

fn all_warnings(inventory: &Inventory, of_merge: &Warnings) -> Vec<String> {
    let mut all = Warnings::default();
    for layer in inventory.layers() {
        all.append(&layer.reading.warnings);
    }
    all.append(of_merge);
    all.to_vec()
}

fn abridged(warnings: &Warnings) -> Vec<String> {
    const SHOWN: usize = 10;
    let mut lines = warnings.to_vec();
    if lines.len() > SHOWN {
        lines.truncate(SHOWN);
        lines.push("further warnings are left out".into());
    }
    lines
}

fn log_edit(changes: &Changes, serial: u32) {
    match changes.as_slice() {
        [] => {}
        [(name, _)] => log::info!("edited {name}, serial {serial}"),
        [(name, _), rest @ ..] => {
            log::info!("edited {name} and {} more, serial {serial}", rest.len());
        }
    }
}
