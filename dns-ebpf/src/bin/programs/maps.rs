//! The maps, and the one global that is fixed when the programs are loaded.

use aya_ebpf::{
    Global,
    bindings::BPF_F_NO_PREALLOC,
    btf_maps::{Array, ArrayOfMaps, HashMap, PerCpuArray},
    macros::btf_map,
};
use dns_ebpf::{
    layout::{self, Block, LongEntry, LongKey, MAX_PORTS, Settings, ShortEntry, ShortKey, Tables},
    scratch::Scratch,
};

/// Both copies of a table. Userspace makes the inner maps, in the size that the inventory needs.
type Copies<K, V, const FLAGS: usize> = ArrayOfMaps<HashMap<K, V, 1, FLAGS>, 2>;
const ON_DEMAND: usize = BPF_F_NO_PREALLOC as usize;

/// The served ports in network byte order, sixteen bits each.
#[unsafe(no_mangle)]
static PORTS: Global<u64> = Global::new(0);

#[btf_map]
pub static SETTINGS: ArrayOfMaps<Array<Settings, 1>, 1> = ArrayOfMaps::new();
#[btf_map]
static BLOCKS: Copies<ShortKey, Block, 0> = ArrayOfMaps::new();
#[btf_map]
static SHORT_NAMES: Copies<ShortKey, ShortEntry, ON_DEMAND> = ArrayOfMaps::new();
#[btf_map]
static LONG_NAMES: Copies<LongKey, LongEntry, ON_DEMAND> = ArrayOfMaps::new();
#[btf_map]
static ZONES: Copies<LongKey, LongEntry, ON_DEMAND> = ArrayOfMaps::new();

/// The time on the monotonic clock, in nanoseconds, after which everything passes.
#[btf_map]
pub static LEASE: Array<u64, 1> = Array::new();
#[btf_map]
pub static TRACING: Array<u64, 1> = Array::new();
#[btf_map]
pub static COUNTERS: PerCpuArray<u64, { layout::COUNTERS }> = PerCpuArray::new();
#[btf_map]
pub static SCRATCH: PerCpuArray<Scratch, 1> = PerCpuArray::new();

#[inline(always)]
pub fn ports() -> [u16; MAX_PORTS] {
    let ports = PORTS.load();
    [0, 16, 32, 48].map(|shift| (ports >> shift) as u16)
}

/// The copy of the tables that some settings point to.
pub struct Live<'a>(pub &'a Settings);

impl Live<'_> {
    #[inline(always)]
    fn find<K, V, const FLAGS: usize>(
        &self,
        copies: &'static Copies<K, V, FLAGS>,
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
