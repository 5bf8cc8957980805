//! Every change is stored, and then goes to the kernel and the responder, in that order.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use dns_names::{
    edits::Plan,
    inventory::{Changes, Edits, Inventory, Layer, Rules, Warnings},
    responder::Policy,
    serial,
    snapshot::Snapshot,
};
use ipnet::IpNet;

use super::{Publication, Served, shared_edits::differences};
use crate::{
    config::Config,
    kernel::{Endpoint, Reach, Tables},
    status::{self, Reporter, Status},
    storage::Store,
};

/// Rebuilding the kernel's tables is too costly to try every second.
const KERNEL_RETRY: Duration = Duration::from_secs(10);

/// May be called again, if another head changes the shared edits first.
pub(super) type Planner = Box<dyn Fn(&Snapshot) -> Result<Plan> + Send>;

/// An edit that is stored and served.
#[derive(Debug)]
pub struct Applied {
    pub serial: u32,
    /// The names whose edit changed; none for a repeated command.
    pub changed: usize,
    pub notes: Vec<String>,
}

/// What depends on the machine's links.
#[derive(Default, PartialEq, Eq)]
pub struct Addresses {
    pub endpoints: Vec<Endpoint>,
    /// Those of `ns1`.
    pub own: Vec<IpAddr>,
    pub default_allow: Vec<IpNet>,
}

impl Addresses {
    fn policy(&self, config: &Config) -> Policy {
        Policy {
            allow: config.allow.as_ref().unwrap_or(&self.default_allow).clone(),
            recursion: config.forward.addresses().next().is_some(),
        }
    }
}

pub struct Publisher {
    snapshot: Arc<Snapshot>,
    config: Arc<Config>,
    addresses: Addresses,
    store: Store,
    /// False while the state directory is another daemon's.
    may_store: bool,
    store_error: Option<String>,
    tables: Option<Tables>,
    /// Why the tables are out of use, and when to try them again.
    kernel_failure: Option<(String, Instant)>,
    served: Served,
    reporter: Reporter,
}

impl Publisher {
    /// It writes nothing, and must be given no edit, until [`Self::start_storing`].
    pub fn new(
        inventory: &Inventory,
        config: Arc<Config>,
        addresses: Addresses,
        store: Store,
        reporter: Reporter,
    ) -> Self {
        let inventory = inventory.with_server_addresses(&addresses.own);
        let serial = serial::next(Some(store.serial()), SystemTime::now());
        let snapshot = Arc::new(Snapshot::first(inventory, serial));
        status::log_new_warnings(&[], snapshot.warnings());
        Self {
            served: Served::new(Publication {
                snapshot: snapshot.clone(),
                policy: addresses.policy(&config),
            }),
            snapshot,
            config,
            addresses,
            store,
            may_store: false,
            store_error: None,
            tables: None,
            kernel_failure: None,
            reporter,
        }
    }

    pub fn served(&self) -> Served {
        self.served.clone()
    }

    pub fn start_storing(&mut self) {
        self.may_store = true;
        self.update_store();
    }

    /// Serves what another daemon has stored since this one read the state.
    pub(super) fn catch_up(&mut self, store: Store, edits: Edits) -> Result<()> {
        let stored = store.serial();
        if std::mem::replace(&mut self.store, store).serial() != stored {
            let changes = differences(&self.snapshot, edits);
            let (inventory, _) = self.snapshot.inventory().with_changes(&changes)?;
            let latest = serial::later(stored, self.snapshot.serial());
            // That daemon may have raised any zone's serial.
            self.publish(Snapshot::first(
                inventory,
                serial::next(Some(latest), SystemTime::now()),
            ));
        }
        Ok(())
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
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

    /// Serves these layers under these settings, in one step. After an error all is as before.
    /// `keep` is called once the layers are known to be good, and before any client has seen them.
    pub(super) fn serve(
        &mut self,
        config: Arc<Config>,
        layers: Vec<Layer>,
        keep: impl FnOnce(),
    ) -> Result<()> {
        let old = self.snapshot.clone();
        let (rules, inventory) = (Rules::from(&*config), old.inventory());
        let inventory = if rules == *inventory.rules() && are_same(&layers, inventory.layers()) {
            if self.addresses.policy(&config) == self.addresses.policy(&self.config) {
                self.config = config;
                return Ok(());
            }
            inventory.clone()
        } else {
            let merged = Inventory::merge(rules, layers, inventory.edits().iter())?;
            merged.with_server_addresses(&self.addresses.own)
        };
        keep();
        self.config = config;
        self.publish(self.successor(inventory));
        status::log_new_warnings(old.warnings(), self.snapshot.warnings());
        let (hosts, serial) = (self.snapshot.table().hosts(), self.snapshot.serial());
        if serial != old.serial() {
            log::info!("serving {hosts} hosts, serial {serial}");
        }
        Ok(())
    }

    pub(super) fn set_addresses(&mut self, addresses: Addresses) {
        if addresses != self.addresses {
            self.addresses = addresses;
            let inventory = self
                .snapshot
                .inventory()
                .with_server_addresses(&self.addresses.own);
            self.publish(self.successor(inventory));
        }
    }

    pub(super) fn set_tables(&mut self, tables: Option<Tables>) {
        self.tables = tables;
        self.update_kernel();
    }

    /// Does what an acknowledgement need not wait for, and tries again what has failed.
    pub(super) fn maintain(&mut self) {
        match (&self.kernel_failure, &mut self.tables) {
            (Some((_, retry_at)), _) if *retry_at <= Instant::now() => self.update_kernel(),
            (None, Some(tables)) => {
                let settled = tables.settle();
                self.note_kernel(settled);
            }
            _ => {}
        }
        self.update_store();
        if self.may_store {
            self.store.compact(&self.snapshot);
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
        self.served.replace(Publication {
            snapshot: self.snapshot.clone(),
            policy: self.addresses.policy(&self.config),
        });
    }

    fn update_store(&mut self) {
        if !self.may_store {
            return;
        }
        let error = self.store.catch_up(&self.snapshot).err();
        self.store_error = error.map(|error| format!("{error:#}"));
        self.report();
    }

    fn update_kernel(&mut self) {
        let Policy { allow, recursion } = self.addresses.policy(&self.config);
        let reach = Reach {
            endpoints: self.addresses.endpoints.clone(),
            allow,
            recursion,
        };
        let outcome = (self.tables.as_mut()).map_or(Ok(()), |t| t.publish(&self.snapshot, &reach));
        self.note_kernel(outcome);
    }

    fn note_kernel(&mut self, outcome: Result<()>) {
        let error = outcome
            .context("the kernel's tables cannot be updated")
            .err();
        self.kernel_failure = error.map(|e| (format!("{e:#}"), Instant::now() + KERNEL_RETRY));
        self.report();
    }

    fn report(&self) {
        self.reporter.report(Status {
            kernel_error: self.kernel_failure.clone().map(|(error, _)| error),
            warnings: self.store_error.iter().cloned().collect(),
            ..Status::default()
        });
    }
}

fn are_same(ours: &[Layer], theirs: &[Layer]) -> bool {
    let is_same =
        |(a, b): (&Layer, &Layer)| Arc::ptr_eq(&a.reading, &b.reading) && a.kind == b.kind;
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same)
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
