//! What the kernel programs have done since they were loaded.

use std::sync::Arc;

use anyhow::{Context, Result};
use aya::maps::{Map, MapData, PerCpuArray};
use dns_ebpf::{Outcome, layout::TRACED_COUNTER};

#[derive(Clone)]
pub struct Counters(Arc<PerCpuArray<MapData, u64>>);

impl Counters {
    pub(super) fn new(map: Map) -> Result<Self> {
        Ok(Self(Arc::new(map.try_into()?)))
    }

    pub fn read(&self) -> Result<Vec<(Outcome, u64)>> {
        let count = |&outcome| Ok((outcome, self.sum(outcome as u32)?));
        Outcome::ALL.iter().map(count).collect()
    }

    pub(super) fn traced(&self) -> Result<u64> {
        self.sum(TRACED_COUNTER)
    }

    fn sum(&self, counter: u32) -> Result<u64> {
        let per_cpu = self
            .0
            .get(&counter, 0)
            .context("cannot read the kernel's counters")?;
        Ok(per_cpu.iter().sum())
    }
}
