//! Publishes snapshots to the kernel without ever writing a map that a program may be reading.
//!
//! A change goes to the idle copy of the tables, new settings make that copy live in one step, and
//! the change is then replayed on the other copy.

use std::sync::Arc;

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    maps::{Array, ArrayOfMaps, MapData},
};
use dns_ebpf::layout::{Block, LongEntry, LongKey, Settings, ShortEntry, ShortKey};
use dns_names::snapshot::Snapshot;

use super::{
    Lease, Reach,
    image::{Blocks, Image},
    programs::Shared,
    settings,
    table::{ON_DEMAND, PREALLOCATED, Plain, Table},
    take_map,
};

pub struct Tables {
    maps: Shared<Maps>,
    lease: Lease,
    live_side: usize,
    /// What the live copy holds. `None` before the first publication and after a failure.
    published: Option<Arc<Snapshot>>,
    blocks: Blocks,
    /// What the idle copy still lacks.
    backlog: Option<Step>,
}

enum Step {
    Replace(Image),
    Amend(Image),
}

struct Maps {
    settings: ArrayOfMaps<MapData, Array<MapData, Plain<Settings>>>,
    blocks: Table<ShortKey, Block>,
    short: Table<ShortKey, ShortEntry>,
    long: Table<LongKey, LongEntry>,
    zones: Table<LongKey, LongEntry>,
}

impl Tables {
    pub(super) fn new(ebpf: &mut Ebpf, lease: Lease) -> Result<Self> {
        let maps = Maps {
            settings: take_map(ebpf, "SETTINGS")?.try_into()?,
            blocks: Table::new(take_map(ebpf, "BLOCKS")?, PREALLOCATED)?,
            short: Table::new(take_map(ebpf, "SHORT_NAMES")?, ON_DEMAND)?,
            long: Table::new(take_map(ebpf, "LONG_NAMES")?, ON_DEMAND)?,
            zones: Table::new(take_map(ebpf, "ZONES")?, ON_DEMAND)?,
        };
        Ok(Self {
            maps: Shared::new(maps),
            lease,
            live_side: 0,
            published: None,
            blocks: Blocks::default(),
            backlog: None,
        })
    }

    pub(super) fn descriptors(&self) -> impl Send + Sync + use<> {
        self.maps.clone()
    }

    /// Makes the kernel answer from `snapshot`. After an error it passes everything, until a later
    /// call succeeds.
    pub fn publish(&mut self, snapshot: &Arc<Snapshot>, reach: &Reach) -> Result<()> {
        let published = self.try_publish(snapshot, reach);
        self.published = published.is_ok().then(|| snapshot.clone());
        let switched = self.lease.suspend(published.is_err());
        published.and(switched)
    }

    /// Catches the idle copy up, which the next publication would otherwise have to do first.
    pub fn settle(&mut self) -> Result<()> {
        let Some(step) = self.backlog.take() else {
            return Ok(());
        };
        // The live copy is still right, but the next change cannot build on the idle one.
        self.write_idle(&step)
            .inspect_err(|_| self.published = None)
    }

    fn try_publish(&mut self, snapshot: &Arc<Snapshot>, reach: &Reach) -> Result<()> {
        // An amendment fails when a table is full, and larger tables cure that.
        let amended = self
            .amend(snapshot)
            .inspect_err(|e| log::debug!("rebuilding the kernel's tables: {e:#}"));
        let step = match amended {
            Ok(step) => step,
            Err(_) => {
                let step = Step::Replace(Image::whole(snapshot, &mut self.blocks));
                self.write_idle(&step)?;
                step
            }
        };
        let side = 1 - self.live_side;
        let mut array = Array::create(1, 0).context("cannot create the settings map")?;
        array.set(0, Plain(settings(snapshot, reach, side as u32)), 0)?;
        // This returns once no program can still be using the settings that it replaces.
        let swapped = self.maps.lock().settings.set(0, &array, 0);
        swapped.context("cannot swap the kernel's tables")?;
        self.live_side = side;
        self.backlog = Some(step);
        Ok(())
    }

    fn amend(&mut self, snapshot: &Snapshot) -> Result<Step> {
        self.settle()?;
        let old = self.published.take().context("there are none yet")?;
        let step = Step::Amend(Image::between(&old, snapshot, &mut self.blocks));
        self.write_idle(&step)?;
        Ok(step)
    }

    fn write_idle(&self, step: &Step) -> Result<()> {
        let (maps, side) = (&mut *self.maps.lock(), 1 - self.live_side);
        match step {
            Step::Replace(image) => {
                maps.blocks.replace(side, &image.blocks)?;
                maps.short.replace(side, &image.short)?;
                maps.long.replace(side, &image.long)?;
                maps.zones.replace(side, &image.zones)
            }
            Step::Amend(image) => {
                maps.blocks.amend(side, &image.blocks)?;
                maps.short.amend(side, &image.short)?;
                maps.long.amend(side, &image.long)?;
                maps.zones.amend(side, &image.zones)
            }
        }
    }
}
