//! Keeps the edits and the serial on disk in step with what is served.

use std::{sync::Arc, time::SystemTime};

use anyhow::{Context, Result};
use dns_names::{
    inventory::{Changes, Edits},
    serial,
    snapshot::Snapshot,
};

use super::{Directory, journal::Journal};

pub struct Store {
    /// Holds the serial even where etcd holds the edits.
    local: Journal,
    cache: Option<Journal>,
    stored_serial: u32,
    /// The cache has missed a step, so it takes no more until it is rewritten.
    is_cache_behind: bool,
}

impl Store {
    /// Returns the edits too. A new cache of shared edits starts as a copy of the local ones.
    pub fn open(directory: &Arc<Directory>, is_shared: bool) -> Result<(Self, Edits)> {
        let now = serial::next(None, SystemTime::now()).wrapping_sub(1);
        let (local, contents) =
            Journal::open(directory.clone(), Journal::LOCAL, &Edits::new(), now)?;
        let (mut edits, stored_serial) = (contents.edits, contents.serial);
        let mut cache = None;
        if is_shared {
            let (journal, cached) = Journal::open(directory.clone(), Journal::SHARED, &edits, now)?;
            (cache, edits) = (Some(journal), cached.edits);
        }
        let store = Self {
            local,
            cache,
            stored_serial,
            is_cache_behind: false,
        };
        Ok((store, edits))
    }

    pub fn serial(&self) -> u32 {
        self.stored_serial
    }

    /// Fails unless the step is safe, here or in etcd.
    pub fn record(&mut self, changes: &Changes, serial: u32) -> Result<()> {
        if let Some(cache) = &mut self.cache {
            self.is_cache_behind = self.is_cache_behind || cache.append(changes, serial).is_err();
        } else {
            (self.local.append(changes, serial)).context("nothing is changed")?;
            self.stored_serial = serial;
        }
        Ok(())
    }

    /// Writes what `snapshot` has and the disk lacks, which is usually nothing or the serial.
    pub fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        let serial = snapshot.serial();
        if self.stored_serial != serial {
            (self.local.store_serial(serial))
                .context("neither the serial nor edits can be stored")?;
            self.stored_serial = serial;
        }
        if let Some(cache) = &mut self.cache {
            let written = match self.is_cache_behind {
                true => cache.rewrite(snapshot.inventory().edits().iter(), serial),
                false => cache.repair(),
            };
            written.context("the shared edits are not cached")?;
            self.is_cache_behind = false;
        }
        Ok(())
    }

    pub fn compact(&mut self, snapshot: &Snapshot) {
        let journal = self.cache.as_mut().unwrap_or(&mut self.local);
        let edits = snapshot.inventory().edits();
        if journal.is_overgrown()
            && let Err(error) = journal.rewrite(edits.iter(), snapshot.serial())
        {
            log::warn!("the journal of edits is not compacted: {error:#}");
        }
    }
}
