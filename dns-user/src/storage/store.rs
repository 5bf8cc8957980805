//! Keeps the edits and the serial on disk in step with what is served.

use std::{sync::Arc, time::SystemTime};

use anyhow::{Context, Result};
use dns_names::{
    inventory::{Changes, Edits},
    serial,
    snapshot::Snapshot,
};

use super::{
    Directory,
    etcd::{LedgerFile, Unversioned},
    journal::Journal,
};

pub struct Store {
    directory: Arc<Directory>,
    /// Holds the serial even where etcd holds the edits.
    local: Journal,
    cache: Option<Cache>,
    ledger: Option<LedgerFile>,
    stored_serial: u32,
}

/// The edits that etcd holds.
struct Cache {
    /// It has no file before its first step, so a start can tell that etcd was never reached.
    journal: Journal,
    /// It has missed a step, so it takes no more until it is rewritten.
    is_behind: bool,
    /// What the local journal holds, and keeps for a return from etcd.
    local_edits: Edits,
}

impl Store {
    /// Writes nothing, and returns the edits too. A head that has never reached etcd starts with
    /// its local ones.
    pub fn open(directory: &Arc<Directory>, is_shared: bool) -> Result<(Self, Edits)> {
        let now = serial::next(None, SystemTime::now()).wrapping_sub(1);
        let (local, contents) =
            Journal::open(directory.clone(), Journal::LOCAL, &Edits::new(), now)?;
        let mut store = Self {
            directory: directory.clone(),
            local,
            cache: None,
            ledger: None,
            stored_serial: contents.serial,
        };
        if !is_shared {
            return Ok((store, contents.edits));
        }
        let mut ledger = LedgerFile::open(directory)?;
        let first = ledger.edits().unwrap_or_else(|| contents.edits.clone());
        let (journal, cached) = Journal::open(directory.clone(), Journal::SHARED, &first, now)?;
        ledger.start_from(Unversioned {
            edits: cached.edits.clone(),
            cached_at: journal.last_step_time(cached.serial),
        });
        store.ledger = Some(ledger);
        store.cache = Some(Cache {
            journal,
            is_behind: false,
            local_edits: contents.edits,
        });
        Ok((store, cached.edits))
    }

    /// For the task that follows etcd, if the edits are shared.
    pub fn take_ledger(&mut self) -> Option<LedgerFile> {
        self.ledger.take()
    }

    pub fn serial(&self) -> u32 {
        self.stored_serial
    }

    /// What others have done to the directory.
    pub fn warnings(&self) -> Vec<String> {
        self.directory.warnings()
    }

    /// Fails unless the edits of `before` and this step after them are safe, here or in etcd.
    pub fn record(&mut self, before: &Snapshot, changes: &Changes, serial: u32) -> Result<()> {
        if let Some(cache) = &mut self.cache {
            cache.is_behind = cache.is_behind || cache.journal.append(changes, serial).is_err();
        } else {
            self.confirm(before)?;
            (self.local.append(changes, serial)).context("nothing is changed")?;
            self.stored_serial = serial;
        }
        Ok(())
    }

    /// Fails unless the edits of `snapshot` are safe, here or in etcd.
    pub fn confirm(&mut self, snapshot: &Snapshot) -> Result<()> {
        match self.cache {
            Some(_) => Ok(()),
            None => self.reclaim_local(snapshot).context("nothing is changed"),
        }
    }

    /// Writes what `snapshot` has and the disk lacks, which is usually nothing or the serial.
    pub fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        const FAILURE: &str = "neither the serial nor edits can be stored";
        let serial = snapshot.serial();
        self.reclaim_local(snapshot).context(FAILURE)?;
        if self.stored_serial != serial {
            self.local.store_serial(serial).context(FAILURE)?;
            self.stored_serial = serial;
        }
        let cached = (self.cache.as_mut()).map_or(Ok(()), |cache| cache.catch_up(snapshot));
        cached.context("the shared edits are not cached")
    }

    pub fn compact(&mut self, snapshot: &Snapshot) {
        let journal = (self.cache.as_mut()).map_or(&mut self.local, |cache| &mut cache.journal);
        let edits = snapshot.inventory().edits();
        if journal.is_overgrown()
            && let Err(error) = journal.rewrite(edits.iter(), snapshot.serial())
        {
            log::warn!("the journal of edits is not compacted: {error:#}");
        }
    }

    /// Writes the local journal anew if the next start would not read it.
    fn reclaim_local(&mut self, snapshot: &Snapshot) -> Result<()> {
        if !self.local.is_displaced()? {
            return Ok(());
        }
        let serial = snapshot.serial();
        match &self.cache {
            Some(cache) => self.local.rewrite(&cache.local_edits, serial),
            None => (self.local).rewrite(snapshot.inventory().edits().iter(), serial),
        }
    }
}

impl Cache {
    fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.is_behind || self.journal.is_displaced()? {
            let edits = snapshot.inventory().edits();
            self.journal.rewrite(edits.iter(), snapshot.serial())?;
            self.is_behind = false;
        }
        Ok(())
    }
}
