//! The table of names in the kernel: a hash map of pages.
//!
//! No page is written while a directory that is in use leads to it. A change adds new pages beside
//! the old ones, which are deleted once the new directory has taken over.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use aya::maps::{HashMap, MapData};
use dns_ebpf::{
    bytes::Bytes,
    layout::{
        Settings,
        page::{Directory, Page},
    },
};
use dns_names::snapshot::Snapshot;
use dns_wire::Name;

use super::{
    entries::{Entries, Entry},
    locked_memory,
    pages::{self, Slot},
};

/// Marks the layouts that may be copied into a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Plain<T>(pub T);

// SAFETY: an array of bytes.
unsafe impl<const N: usize> aya::Pod for Plain<Bytes<N>> {}
// SAFETY: `repr(C)` integers and bytes, without padding.
unsafe impl aya::Pod for Plain<Settings> {}

pub(super) type PageMap = HashMap<MapData, u32, Plain<Page>>;

pub(super) struct Table {
    pub map: PageMap,
    pub directory: Directory,
    /// How many more pages the map takes.
    room: usize,
    /// The pages that it had when it was laid out.
    first_pages: usize,
    /// Pages to which only the directory before this one leads.
    retired: Vec<u32>,
}

/// Whether the table is still in the map that the programs have.
#[derive(PartialEq, Eq)]
pub(super) enum Map {
    Same,
    New,
}

impl Table {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let hasher = pages::random_hasher();
        let entries = Entries::of_all(snapshot, &hasher).context("cannot start a thread")?;
        let (directory, slots) = pages::lay_out(&entries, hasher)?;
        let first_pages = pages::all_keys(&directory).count();
        let (mut map, room) = create(first_pages)?;
        for slot in slots {
            slot.write(|key, page| insert(&mut map, key, page))?;
        }
        Ok(Self {
            map,
            directory,
            room,
            first_pages,
            retired: Vec::new(),
        })
    }

    /// Rewrites the slots in which the `changed` names make a difference. After an error the table
    /// is of no further use, though the programs still find in it what they did.
    pub fn amend(
        &mut self,
        changed: HashSet<Name>,
        snapshots: [&Snapshot; 2],
        mut map: Map,
    ) -> Result<Map> {
        let Directory {
            hasher, slot_count, ..
        } = self.directory;
        let [before, after] = Entries::around(changed, snapshots, &hasher);
        let [before, after] = [&before, &after].map(|e| e.iter().collect::<HashSet<_>>());
        let mut changes = BTreeMap::<usize, (usize, Vec<Entry<'_>>)>::new();
        for entry in before.difference(&after) {
            changes.entry(entry.0.slot(slot_count)).or_default().0 += 1;
        }
        for &entry in after.difference(&before) {
            let (_, added) = changes.entry(entry.0.slot(slot_count)).or_default();
            added.push(entry);
        }

        for (index, (removals, added)) in changes {
            let state = self.directory.slots.0[index];
            let old = pages::page_keys(index, state).map(|key| self.page(key));
            let old = old.collect::<Result<Vec<_>>>()?;
            let mut entries: Vec<_> = old.iter().flat_map(|p| pages::read(p, &hasher)).collect();
            let held = entries.len();
            entries.retain(|entry| !before.contains(entry) || after.contains(entry));
            ensure!(held == entries.len() + removals, "an entry is missing");
            entries.extend(added);

            let slot = Slot::new(index, !state & Directory::VERSION, entries)?;
            let needed = pages::page_keys(index, slot.state).count();
            if needed > self.room {
                self.move_to_new_map(needed)?;
                map = Map::New;
            }
            self.directory.slots.0[index] = slot.state;
            slot.write(|key, page| insert(&mut self.map, key, page))?;
            self.room -= needed;
            self.retired.extend(pages::page_keys(index, state));
            // No program has the new map yet.
            if map == Map::New {
                self.delete_retired()?;
            }
        }
        // Past this, a change to a slot rewrites ever more pages.
        let has_grown = pages::all_keys(&self.directory).count() > 2 * self.first_pages + 8;
        ensure!(!has_grown, "they have outgrown their slots");
        Ok(map)
    }

    /// No program may still be using an earlier directory.
    pub fn delete_retired(&mut self) -> Result<()> {
        while let Some(key) = self.retired.pop() {
            self.map.remove(&key).context("cannot delete a page")?;
            self.room += 1;
        }
        Ok(())
    }

    /// For a change that is large beside the table, so that copying all pages is in proportion.
    fn move_to_new_map(&mut self, extra: usize) -> Result<()> {
        let count = pages::all_keys(&self.directory).count();
        let (mut map, room) = create(count + extra)?;
        for key in pages::all_keys(&self.directory) {
            insert(&mut map, key, &self.page(key)?)?;
        }
        (self.map, self.room) = (map, room + extra);
        self.retired.clear();
        Ok(())
    }

    fn page(&self, key: u32) -> Result<Page> {
        Ok(self.map.get(&key, 0).context("cannot read a page")?.0)
    }
}

/// A map for `pages`, and how many more it takes.
fn create(pages: usize) -> Result<(PageMap, usize)> {
    let room = pages / 16 + 8;
    let map = PageMap::create(u32::try_from(pages + room)?, 0).map_err(locked_memory::blame);
    Ok((map.context("cannot create a table")?, room))
}

fn insert(map: &mut PageMap, key: u32, page: &Page) -> Result<()> {
    (map.insert(key, Plain(*page), 0)).context("cannot write a page")
}
