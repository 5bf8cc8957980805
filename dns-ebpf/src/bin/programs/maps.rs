//! The maps, and the one global that is fixed when the programs are loaded.

use aya_ebpf::{
    Global,
    bindings::{
        BPF_F_NO_PREALLOC,
        bpf_map_type::{BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_HASH},
    },
    btf_maps::{Array, ArrayOfMaps, PerCpuArray},
    macros::btf_map,
};
use dns_ebpf::{
    layout::{self, Block, LongEntry, LongKey, MAX_PORTS, Settings, ShortEntry, ShortKey, Tables},
    scratch::Scratch,
};

use crate::{hook::FrameBuffer, inner::Inner};

/// Both copies of a table. Userspace makes the inner maps, in the size that the inventory needs.
type Copies<const KEY: usize, const VALUE: usize, const FLAGS: usize> =
    ArrayOfMaps<Inner<HASH, KEY, VALUE, FLAGS>, 2>;
const ARRAY: usize = BPF_MAP_TYPE_ARRAY as usize;
const HASH: usize = BPF_MAP_TYPE_HASH as usize;
const ON_DEMAND: usize = BPF_F_NO_PREALLOC as usize;

/// The served ports in network byte order, sixteen bits each.
#[unsafe(no_mangle)]
static PORTS: Global<u64> = Global::new(0);

#[btf_map]
static SETTINGS: ArrayOfMaps<Inner<ARRAY, { size_of::<u32>() }, { size_of::<Settings>() }, 0>, 1> =
    ArrayOfMaps::new();
#[btf_map]
static BLOCKS: Copies<{ size_of::<ShortKey>() }, { size_of::<Block>() }, 0> = ArrayOfMaps::new();
#[btf_map]
static SHORT_NAMES: Copies<{ size_of::<ShortKey>() }, { size_of::<ShortEntry>() }, ON_DEMAND> =
    ArrayOfMaps::new();
#[btf_map]
static LONG_NAMES: Copies<{ size_of::<LongKey>() }, { size_of::<LongEntry>() }, ON_DEMAND> =
    ArrayOfMaps::new();
#[btf_map]
static ZONES: Copies<{ size_of::<LongKey>() }, { size_of::<LongEntry>() }, ON_DEMAND> =
    ArrayOfMaps::new();

/// The time on the monotonic clock, in nanoseconds, after which everything passes.
#[btf_map]
pub static LEASE: Array<u64, 1> = Array::new();
#[btf_map]
pub static TRACING: Array<u64, 1> = Array::new();
#[btf_map]
pub static COUNTERS: PerCpuArray<u64, { layout::COUNTERS }> = PerCpuArray::new();
#[btf_map]
pub static SCRATCH: PerCpuArray<Scratch, 1> = PerCpuArray::new();
#[btf_map]
pub static FRAME: PerCpuArray<FrameBuffer, 1> = PerCpuArray::new();

#[inline(always)]
pub fn ports() -> [u16; MAX_PORTS] {
    let ports = PORTS.load();
    [0, 16, 32, 48].map(|shift| (ports >> shift) as u16)
}

#[inline(always)]
pub fn settings() -> Option<&'static Settings> {
    // SAFETY: userspace fills a new map for each change, and never writes to one that is in use.
    unsafe { SETTINGS.get(0)?.get(&0_u32) }
}

/// The copy of the tables that some settings point to.
pub struct Live<'a>(pub &'a Settings);

impl Live<'_> {
    #[inline(always)]
    fn find<K, V, const KEY: usize, const VALUE: usize, const FLAGS: usize>(
        &self,
        copies: &'static Copies<KEY, VALUE, FLAGS>,
        key: &K,
    ) -> Option<&V> {
        // SAFETY: userspace writes only the idle copy, and a swap waits for running programs.
        unsafe { copies.get(self.0.side)?.get(key) }
    }
}

impl Tables for Live<'_> {
    #[inline(always)]
    fn block(&self, key: &ShortKey) -> Option<&Block> {
        self.find(&BLOCKS, key)
    }

    #[inline(always)]
    fn short(&self, key: &ShortKey) -> Option<&ShortEntry> {
        self.find(&SHORT_NAMES, key)
    }

    #[inline(always)]
    fn long(&self, key: &LongKey) -> Option<&LongEntry> {
        self.find(&LONG_NAMES, key)
    }

    #[inline(always)]
    fn soa(&self, apex: &LongKey) -> Option<&LongEntry> {
        self.find(&ZONES, apex)
    }
}
