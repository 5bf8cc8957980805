//! One table in the kernel: two hash maps behind a map of maps.

use anyhow::{Context, Result};
use aya::maps::{ArrayOfMaps, HashMap, Map, MapData, MapError};
use dns_ebpf::{
    bytes::Bytes,
    layout::{Block, Entry, Settings},
};

use super::image::Writes;

/// Marks the layouts that may be copied into a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Plain<T>(pub T);

// SAFETY: an array of bytes.
unsafe impl<const N: usize> aya::Pod for Plain<Bytes<N>> {}
// SAFETY: `repr(C)` integers and bytes, without padding in the even sizes that are used.
unsafe impl<const N: usize> aya::Pod for Plain<Entry<N>> {}
// SAFETY: `repr(C)` integers and bytes, without padding.
unsafe impl aya::Pod for Plain<Block> {}
// SAFETY: `repr(C)` integers and bytes, without padding.
unsafe impl aya::Pod for Plain<Settings> {}

/// Elements are allocated as they come, so spare capacity costs only its buckets.
pub(super) const ON_DEMAND: u32 = 1;
/// Elements lie side by side, which is kinder to the cache.
pub(super) const PREALLOCATED: u32 = 0;
const MIN_CAPACITY: usize = 1024;

type Inner<K, V> = HashMap<MapData, Plain<K>, Plain<V>>;

pub(super) struct Table<K, V> {
    outer: ArrayOfMaps<MapData, Inner<K, V>>,
    copies: [Option<Inner<K, V>>; 2],
    flags: u32,
}

impl<K: Copy, V: Copy> Table<K, V>
where
    Plain<K>: aya::Pod,
    Plain<V>: aya::Pod,
{
    pub(super) fn new(outer: Map, flags: u32) -> Result<Self> {
        Ok(Self {
            outer: outer.try_into()?,
            copies: [None, None],
            flags,
        })
    }

    /// Replaces one copy by a new map that holds `writes` and has room for as many again.
    pub(super) fn replace(&mut self, side: usize, writes: &Writes<K, V>) -> Result<()> {
        let capacity = u32::try_from((2 * writes.len()).max(MIN_CAPACITY))?;
        let mut map = Inner::create(capacity, self.flags).context("cannot create a table")?;
        write(&mut map, writes)?;
        self.outer
            .set(side as u32, &map, 0)
            .context("cannot install a table")?;
        self.copies[side] = Some(map);
        Ok(())
    }

    pub(super) fn amend(&mut self, side: usize, writes: &Writes<K, V>) -> Result<()> {
        write(
            self.copies[side]
                .as_mut()
                .context("the table was never filled")?,
            writes,
        )
    }
}

fn write<K: Copy, V: Copy>(map: &mut Inner<K, V>, writes: &Writes<K, V>) -> Result<()>
where
    Plain<K>: aya::Pod,
    Plain<V>: aya::Pod,
{
    for &(key, value) in writes {
        let written = match value {
            Some(value) => map.insert(Plain(key), Plain(value), 0),
            None => map.remove(&Plain(key)),
        };
        match written {
            Err(MapError::SyscallError(e)) if e.io_error.raw_os_error() == Some(libc::ENOENT) => {}
            written => written.context("cannot write to a table")?,
        }
    }
    Ok(())
}
