//! Works out which map entries a snapshot needs, or which ones a change touches. No I/O.

use std::collections::{HashMap, HashSet};

use bytemuck::Zeroable;
use dns_ebpf::{
    bytes::Bytes,
    layout::{self, Block, Head, LongEntry, LongKey, Patch, ShortEntry, ShortKey},
};
use dns_names::{
    inventory::{Node, Zone},
    snapshot::Snapshot,
};
use dns_wire::{Data, Name, suffixes};
use foldhash::fast::RandomState;

use super::compile::{self, Compiled};

/// With fewer members, a block takes more memory than their entries would.
const MIN_BLOCK_MEMBERS: usize = 4;

type Map<K, V> = HashMap<K, V, RandomState>;
/// The new value of each key, or `None` to delete it.
pub(super) type Writes<K, V> = Vec<(K, Option<V>)>;

/// Writes to the four tables. Made from nothing, it is all that they hold.
#[derive(Default)]
pub struct Image {
    pub(super) blocks: Writes<ShortKey, Block>,
    pub(super) short: Writes<ShortKey, ShortEntry>,
    pub(super) long: Writes<LongKey, LongEntry>,
    pub(super) zones: Writes<LongKey, LongEntry>,
}

/// The blocks as the kernel has them, since a change to one member rewrites a whole block.
#[derive(Default)]
pub(super) struct Blocks(Map<ShortKey, Box<Block>>);

impl Image {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self::whole(snapshot, &mut Blocks::default())
    }

    pub(super) fn whole(snapshot: &Snapshot, blocks: &mut Blocks) -> Self {
        *blocks = Blocks::default();
        let mut builder = Builder::new(snapshot, blocks);
        for (name, node) in snapshot.table().iter() {
            builder.add(name.wire(), node);
        }
        for (apex, _) in snapshot.table().zones() {
            builder.write_soa(apex);
        }
        builder.finish()
    }

    pub(super) fn between(old: &Snapshot, new: &Snapshot, blocks: &mut Blocks) -> Self {
        let mut changed = new.changed_names(old);
        // A wildcard decides what its parent says of the names below it.
        let parents: Vec<_> = changed
            .iter()
            .filter(|n| n.is_wildcard())
            .filter_map(Name::parent)
            .collect();
        changed.extend(parents);

        let mut builder = Builder::new(new, blocks);
        for name in &changed {
            if let Some(node) = old.table().get(name.wire()) {
                builder.remove(old, name.wire(), node);
            }
        }
        let mut apexes = HashSet::new();
        for name in &changed {
            if let Some(node) = new.table().get(name.wire()) {
                builder.add(name.wire(), node);
            }
            let zones = [old, new].map(|snapshot| snapshot.table().zone_of(name.wire()));
            apexes.extend(zones.into_iter().flatten().map(|(apex, _)| apex));
        }
        for apex in apexes {
            builder.write_soa(apex);
        }
        builder.finish()
    }
}

/// Lets the packet logic run on the host, against an image made from nothing.
impl layout::Tables for Image {
    fn block(&self, key: &ShortKey) -> Option<&Block> {
        last_write(&self.blocks, key)
    }

    fn short(&self, key: &ShortKey) -> Option<&ShortEntry> {
        last_write(&self.short, key)
    }

    fn long(&self, key: &LongKey) -> Option<&LongEntry> {
        last_write(&self.long, key)
    }

    fn soa(&self, apex: &LongKey) -> Option<&LongEntry> {
        last_write(&self.zones, apex)
    }
}

fn last_write<'a, K: PartialEq, V>(writes: &'a Writes<K, V>, key: &K) -> Option<&'a V> {
    writes
        .iter()
        .rfind(|(written, _)| written == key)?
        .1
        .as_ref()
}

/// The names that could start a block, until there are enough of them.
type Candidates<'a> = smallvec::SmallVec<[(&'a [u8], &'a Node); MIN_BLOCK_MEMBERS]>;

struct Builder<'a> {
    snapshot: &'a Snapshot,
    blocks: &'a mut Blocks,
    touched: HashSet<ShortKey, RandomState>,
    candidates: Map<ShortKey, Candidates<'a>>,
    image: Image,
    buffer: Vec<u8>,
}

impl<'a> Builder<'a> {
    fn new(snapshot: &'a Snapshot, blocks: &'a mut Blocks) -> Self {
        Self {
            snapshot,
            blocks,
            touched: HashSet::default(),
            candidates: Map::default(),
            image: Image::default(),
            buffer: Vec::new(),
        }
    }

    fn remove(&mut self, old: &Snapshot, name: &[u8], node: &Node) {
        if let Some((key, member)) = block_of(name)
            && let Some(block) = self.blocks.0.get_mut(&key)
            && members(block) >> member & 1 == 1
        {
            block.members = Bytes((members(block) & !(1 << member)).to_le_bytes());
            self.touched.insert(key);
        } else if let Some(compiled) = compile::name(old, name, node, &mut self.buffer) {
            let mut held = Image::default();
            held.write_single(name, &compiled);
            self.image
                .short
                .extend(held.short.iter().map(|(key, _)| (*key, None)));
            self.image
                .long
                .extend(held.long.iter().map(|(key, _)| (*key, None)));
        }
    }

    fn add(&mut self, name: &'a [u8], node: &'a Node) {
        let Some(compiled) = compile::name(self.snapshot, name, node, &mut self.buffer) else {
            return;
        };
        let (Some((key, member)), Some((entry, patch))) = (block_of(name), template(&compiled))
        else {
            return self.image.write_single(name, &compiled);
        };
        match self.blocks.0.get_mut(&key) {
            Some(block) if block.entry == entry || members(block) == 0 => {
                self.touched.insert(key);
                block.entry = entry;
                block.members = Bytes((members(block) | 1 << member).to_le_bytes());
                block.patches.0.as_chunks_mut().0[member] = patch;
            }
            Some(_) => self.image.write_single(name, &compiled),
            None => {
                let waiting = self.candidates.entry(key).or_default();
                waiting.push((name, node));
                if waiting.len() == MIN_BLOCK_MEMBERS {
                    let (members, patches) = (Bytes::zeroed(), Bytes::zeroed());
                    self.blocks.0.insert(
                        key,
                        Box::new(Block {
                            members,
                            entry,
                            patches,
                        }),
                    );
                    for (name, node) in self.candidates.remove(&key).unwrap_or_default() {
                        self.add(name, node);
                    }
                }
            }
        }
    }

    fn write_soa(&mut self, apex: &Name) {
        let Some(key) = Bytes::padded(apex.wire()).filter(|_| apex != self.snapshot.domain())
        else {
            return;
        };
        let soa = match self.snapshot.table().zone_at(apex.wire()) {
            None | Some(Zone::Forwarded | Zone::Expired) => None,
            Some(_) => Some(compile::soa(self.snapshot, apex, compile::QUESTION)),
        };
        self.image.zones.push((key, soa));
    }

    fn finish(mut self) -> Image {
        for (name, node) in self.candidates.into_values().flatten() {
            if let Some(compiled) = compile::name(self.snapshot, name, node, &mut self.buffer) {
                self.image.write_single(name, &compiled);
            }
        }
        for key in self.touched {
            let block = self.blocks.0.get(&key).filter(|block| members(block) != 0);
            let block = block.map(|block| **block);
            if block.is_none() {
                self.blocks.0.remove(&key);
            }
            self.image.blocks.push((key, block));
        }
        self.image
    }
}

impl Image {
    fn write_single(&mut self, name: &[u8], compiled: &Compiled<'_>) {
        if let Some(key) = Bytes::padded(name) {
            if let Some(entry) = compiled.entry() {
                return self.short.push((key, Some(entry)));
            }
            let flags = compiled.head.flags | Head::SEE_LONG;
            let head = Head {
                flags,
                ..compiled.head
            };
            self.short.push((
                key,
                Some(ShortEntry {
                    head,
                    records: Bytes::zeroed(),
                }),
            ));
        }
        if let Some(key) = Bytes::padded(name) {
            self.long.push((key, compiled.entry()));
        }
    }
}

fn members(block: &Block) -> u128 {
    u128::from_le_bytes(block.members.0)
}

fn block_of(name: &[u8]) -> Option<(ShortKey, usize)> {
    let mut key = Bytes::padded(name)?;
    let member = layout::take_number(&mut key)?;
    Some((key, member))
}

/// Splits an entry into what neighbours are likely to share, and the four bytes that differ.
fn template(compiled: &Compiled<'_>) -> Option<(ShortEntry, Patch)> {
    let mut entry: ShortEntry = compiled.entry()?;
    let end = match compiled.sole_record? {
        Data::A(_) | Data::Aaaa(_) => compiled.records.len(),
        Data::Ptr(target) => {
            let parent = suffixes(target.wire()).nth(1)?;
            let after_number = target
                .first_label()
                .iter()
                .rev()
                .position(u8::is_ascii_digit)?;
            compiled.records.len() - parent.len() - after_number
        }
        _ => return None,
    };
    let start = end.checked_sub(size_of::<Patch>())?;
    let patch = entry.records.read(start).ok()?;
    entry.records.write(start, Patch::default()).ok()?;
    entry.head.patch_at = start as u16;
    Some((entry, patch))
}
