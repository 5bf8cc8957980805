//! Keeps a head's [`Ledger`] across its restarts, in a journal beside the cache of the edits.

use std::sync::Arc;

use anyhow::{Context, Result};
use dns_names::{inventory::Edits, snapshot::Snapshot};

use super::{
    ledger::{Ledger, Unversioned},
    state::State,
    stored,
    versions::Clock,
};
use crate::storage::{
    Directory,
    aside::Reason,
    backup,
    journal::{self, Journal},
};

const NAME: &str = "shared-versions";

pub struct LedgerFile {
    ledger: Ledger,
    directory: Arc<Directory>,
    journal: Journal,
    /// The journal has missed a step, so it takes no more until it is rewritten.
    is_behind: bool,
}

impl LedgerFile {
    /// Writes nothing.
    pub(in crate::storage) fn open(directory: &Arc<Directory>) -> Result<Self> {
        let mut ledger = Ledger::default();
        let replay = |bytes: &[u8]| {
            journal::replay(bytes, |step: stored::Step| {
                ledger.apply(step.load()?);
                Ok(None)
            })
        };
        let empty = || journal::file_of(&[], 0);
        let journal = Journal::open_with(directory.clone(), NAME, replay, empty)?;
        Ok(Self {
            ledger,
            directory: directory.clone(),
            journal,
            is_behind: false,
        })
    }

    /// `None` if this head has never had any from etcd.
    pub(in crate::storage) fn edits(&self) -> Option<Edits> {
        let versions = self.ledger.versions.iter();
        let edits = versions.map(|(name, versions)| (name.clone(), versions.served().clone()));
        (self.ledger.clock != Clock::default()).then(|| edits.collect())
    }

    /// Takes the edits that are served at the start.
    pub(in crate::storage) fn start_from(&mut self, served: Unversioned) {
        self.ledger.start_from(served);
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Takes the versions of a state that needs no merge. [`Self::catch_up`] reports a failure.
    pub fn sync(&mut self, state: State) {
        let is_same_clock = state.clock == self.ledger.clock;
        let step = self.ledger.sync(state);
        if is_same_clock && step.is_empty() {
            return;
        }
        let changes = step.changes.iter().map(|(name, v)| (name, v.as_ref()));
        let append = |frame: Vec<u8>| self.journal.append_frame(&frame, 0);
        self.is_behind =
            self.is_behind || (stored::Step::frame(&step.clock, changes).and_then(append)).is_err();
    }

    /// Writes what the disk lacks, which is usually nothing.
    pub fn catch_up(&mut self) -> Result<()> {
        let mut write = || {
            if self.is_behind || self.journal.is_overgrown() || self.journal.is_displaced()? {
                let all = self.ledger.versions.iter().map(|(name, v)| (name, Some(v)));
                let frame = stored::Step::frame(&self.ledger.clock, all)?;
                self.journal.replace(&journal::file_of(&frame, 0)?)?;
                self.is_behind = false;
            }
            anyhow::Ok(())
        };
        write().context("the versions of the shared edits are not cached")
    }

    /// Keeps a backup of the edits of `snapshot`, which `status` points to until it is deleted.
    pub fn keep_unmerged(&self, snapshot: &Snapshot) -> Result<()> {
        let name = (self.directory).free_name(Journal::SHARED, Reason::Unmerged)?;
        self.directory.replace(&name, &backup::encode(snapshot)?)?;
        self.directory.sync()
    }
}
