//! The map of replies for outside names.

use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData};
use bytemuck::Zeroable;
pub use dns_ebpf::layout::cache::MAX_REPLIES;
use dns_ebpf::{
    bytes::{Bytes, WORD},
    layout::{
        MAX_NAME,
        cache::{self, MAX_RECORDS, Summary},
    },
};
use dns_wire::{HEADER_LEN, Name, RecordType};
use nix::time::{ClockId, clock_gettime};

use super::{programs::Shared, table::Plain};

/// The program's clock is up to a tick behind, and a tick lasts 10 ms at most.
const CLOCK_LAG: Duration = Duration::from_millis(20);

type Value = Bytes<{ size_of::<cache::Reply>() }>;

#[derive(Clone)]
pub struct Cache(Shared<HashMap<MapData, Plain<cache::Key>, Plain<Value>>>);

/// All that a reply depends on.
#[derive(Clone, Copy)]
pub struct CacheKey(cache::Key);

impl CacheKey {
    /// `None` if the name is too long for the kernel.
    pub fn new(
        name: &Name,
        wanted: RecordType,
        dnssec_ok: bool,
        checking_disabled: bool,
    ) -> Option<Self> {
        let mut key = Bytes::padded(name.wire()).filter(|_| name.wire().len() <= MAX_NAME)?;
        key.set_field::<u64, MAX_NAME>(cache::variant(wanted.into(), dnssec_ok, checking_disabled));
        Some(Self(key))
    }
}

impl Cache {
    pub(super) fn new(map: Map) -> Result<Self> {
        Ok(Self(Shared::new(map.try_into()?)))
    }

    /// Stores a reply with its TTLs as they were `age` ago, to be given until it is `lifetime` old.
    pub fn insert(
        &self,
        key: CacheKey,
        reply: &[u8],
        age: Duration,
        lifetime: Duration,
    ) -> Result<()> {
        let (mut summary, records) = take_apart(reply).context("the reply is too large")?;
        let received = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).saturating_sub(age);
        summary.received = received.as_nanos() as u64;
        summary.expires = (received + lifetime).saturating_sub(CLOCK_LAG).as_nanos() as u64;
        let digest = cache::digest(&key.0, &summary, &records).to_ne_bytes();
        let value = [
            &[0; WORD],
            &digest,
            bytemuck::bytes_of(&summary),
            &records.0,
        ]
        .concat();
        let value = bytemuck::pod_read_unaligned(&value);
        let inserted = self.0.lock().insert(Plain(key.0), Plain(value), 0);
        inserted.context("cannot write to the kernel's cache")
    }

    /// Whether the program has given the reply since it was stored.
    pub fn is_used(&self, key: CacheKey) -> bool {
        let value = self.0.lock().get(&Plain(key.0), 0);
        value.is_ok_and(|value| value.0.field::<u64, 0>() != 0)
    }

    pub fn remove(&self, key: CacheKey) -> Result<()> {
        match self.0.lock().remove(&Plain(key.0)) {
            Err(aya::maps::MapError::SyscallError(e))
                if e.io_error.raw_os_error() == Some(libc::ENOENT) =>
            {
                Ok(())
            }
            removed => removed.context("cannot delete from the kernel's cache"),
        }
    }
}

/// The answer and authority sections of one of our own replies, and where their TTLs are.
fn take_apart(reply: &[u8]) -> Option<(Summary, Bytes<{ cache::MAX_RECORD_BYTES }>)> {
    let word = |at: usize| Some(u16::from_be_bytes(*reply.get(at..)?.first_chunk()?));
    let after_name = |mut at: usize| loop {
        match *reply.get(at)? {
            0 => return Some(at + 1),
            0xc0.. => return Some(at + 2),
            len => at += 1 + usize::from(len),
        }
    };
    let mut summary = Summary {
        code: word(2)? & dns_wire::flag::RCODE,
        answers: word(6)?,
        authority: word(8)?,
        ..Summary::zeroed()
    };
    let count = usize::from(summary.answers) + usize::from(summary.authority);
    let start = after_name(HEADER_LEN)? + 4;
    let mut end = start;
    for ttl in summary.ttls.iter_mut().take(count) {
        let fields = after_name(end)?;
        *ttl = u16::try_from(fields + 4 - start).ok()?;
        end = fields + 10 + usize::from(word(fields + 8)?);
    }
    let records = Bytes::padded(reply.get(start..end)?)?;
    summary.len = (end - start) as u16;
    (count <= MAX_RECORDS && word(2)? & dns_wire::flag::TRUNCATED == 0)
        .then_some((summary, records))
}
