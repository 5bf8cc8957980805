//! Loads the kernel programs and keeps their maps equal to the snapshot.

mod cache;
mod compile;
mod counters;
mod entries;
mod image;
mod lease;
pub mod links;
mod locked_memory;
mod pages;
mod programs;
mod settings;
mod table;
mod tables;
mod trace;

use anyhow::{Context, Result};
use aya::{Ebpf, EbpfLoader, maps::Map};
pub use dns_ebpf::Outcome;
use dns_ebpf::layout::MAX_PORTS;

pub use self::{
    cache::{Cache, CacheKey, MAX_REPLIES},
    counters::Counters,
    image::{Image, would_answer},
    lease::Lease,
    programs::{Programs, TcEntry},
    settings::{Endpoint, Reach, Route},
    tables::{Draft, Tables},
    trace::{KernelEvent, Tracer},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/programs.o"));

/// The loaded object, in parts that different tasks own.
pub struct Kernel {
    pub programs: Programs,
    pub tables: Tables,
    pub cache: Cache,
    pub lease: Lease,
    pub counters: Counters,
    pub tracer: Tracer,
}

/// Creates the maps. The programs pass everything until tables are published and a lease is given.
/// Ports after the first four are left to userspace.
pub fn load(ports: &[u16]) -> Result<Kernel> {
    locked_memory::raise_limit();
    let mut ebpf = EbpfLoader::new()
        .override_global("PORTS", &packed_ports(ports), true)
        .load(OBJECT)
        .map_err(locked_memory::blame)
        .context("cannot create the BPF maps")?;
    let lease = Lease::new(take_map(&mut ebpf, "LEASE")?)?;
    let counters = Counters::new(take_map(&mut ebpf, "COUNTERS")?)?;
    let tables = Tables::new(&mut ebpf, lease.clone())?;
    let cache = Cache::new(take_map(&mut ebpf, "CACHE")?)?;
    let tracer = Tracer::new(&mut ebpf, counters.clone())?;
    let maps = (
        lease.clone(),
        counters.clone(),
        cache.clone(),
        tables.descriptors(),
        tracer.descriptors(),
    );
    Ok(Kernel {
        programs: Programs::new(ebpf, maps),
        tables,
        cache,
        tracer,
        lease,
        counters,
    })
}

fn packed_ports(ports: &[u16]) -> u64 {
    // Repeating them leaves no zero to match.
    let slots = ports.iter().cycle().take(MAX_PORTS);
    slots.fold(0, |packed, port| packed << 16 | u64::from(port.to_be()))
}

fn take_map(ebpf: &mut Ebpf, name: &str) -> Result<Map> {
    ebpf.take_map(name)
        .with_context(|| format!("the BPF object has no map {name}"))
}
