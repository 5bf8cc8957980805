//! What userspace writes into the maps and the programs read.
//!
//! A name is found by its exact lower-case wire bytes, padded with zeros. Numbered names share a
//! [`Block`]; others have an [`Entry`] each, in the short table where it fits.

use bytemuck::{Pod, Zeroable};

use crate::bytes::{Bytes, WORD};

pub const SHORT_NAME: usize = 48;
/// The longest name that the kernel answers, in wire bytes.
pub const LONG_NAME: usize = 128;
pub const SHORT_RECORDS: usize = 72;
pub const LONG_RECORDS: usize = 256;

pub type ShortKey = Bytes<SHORT_NAME>;
pub type LongKey = Bytes<LONG_NAME>;
pub type ShortEntry = Entry<SHORT_RECORDS>;
pub type LongEntry = Entry<LONG_RECORDS>;

/// The type codes that the kernel answers: A, AAAA and PTR, in the order of an entry's sections.
pub const ANSWERED_TYPES: [u16; 3] = [1, 28, 12];

/// Where an entry keeps the records of one type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Section {
    pub start: u8,
    pub len: u8,
    /// Zero for an answer without data.
    pub count: u8,
    /// If zero, the query passes.
    pub is_answered: u8,
}

/// What the kernel knows of a name. All zeros pass every query at and below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub sections: Bytes<{ 3 * size_of::<Section>() }>,
    pub flags: u8,
    /// How many bytes at the end of the name are the owner of the SOA in a negative answer.
    pub apex_len: u8,
    /// In a block, where in the records the bytes lie in which its members differ.
    pub patch_at: u16,
}

impl Head {
    /// A name below this one that has no entry does not exist.
    pub const NOTHING_BELOW: u8 = 1;
    /// The SOA is in the table of zones, not in the settings.
    pub const OWN_SOA: u8 = 2;
    /// The name's first label alone gets the same addresses.
    pub const BARE_LABEL: u8 = 4;
    /// The records did not fit, so the entry is in the long table.
    pub const SEE_LONG: u8 = 8;
}

/// Ready-made records, whose owner is a pointer to the question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Entry<const N: usize> {
    pub head: Head,
    pub records: Bytes<N>,
}

impl<const N: usize> Entry<N> {
    /// Records are copied in whole words, so the last must leave room for one.
    pub const CAPACITY: usize = N - WORD;
}

/// The bytes in which the members of a block differ.
pub type Patch = [u8; 4];
pub const BLOCK_MEMBERS: usize = 100;

/// Up to a hundred names that differ in two digits, and whose entries differ in four bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Block {
    /// A bit for each member that exists. The others may still have entries of their own.
    pub members: Bytes<16>,
    pub entry: ShortEntry,
    /// The spare bytes round the map's element up to whole cache lines.
    pub patches: Bytes<{ BLOCK_MEMBERS * size_of::<Patch>() + 40 }>,
}

/// How far from the end of the first label a name's number may end, as in `node17-ib`.
const MAX_NUMBER_SUFFIX: usize = 12;

/// Turns a name's key into its block's key by zeroing the last two digits of the first label, and
/// returns their value. Key and value together still spell the name exactly.
#[inline(always)]
pub fn take_number(key: &mut ShortKey) -> Option<usize> {
    let digit_at = |key: &ShortKey, at: usize| {
        let value = key.read::<u8>(at).ok()?.wrapping_sub(b'0');
        (at > 0 && value < 10).then_some(usize::from(value))
    };
    let mut at = usize::from(key.field::<u8, 0>());
    for _ in 0..=MAX_NUMBER_SUFFIX {
        if let Some(ones) = digit_at(key, at) {
            key.write(at, b'0').ok()?;
            let Some(tens) = digit_at(key, at - 1) else {
                return Some(ones);
            };
            key.write(at - 1, b'0').ok()?;
            return Some(10 * tens + ones);
        }
        at = at.checked_sub(1)?;
    }
    None
}

/// An IPv6 address, or an IPv4 address in its mapped form, in network byte order.
pub type Address = [u64; 2];

/// An address and port that are served on one link.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoint {
    pub address: Address,
    /// The link address that queries go to, in the low six bytes; zero on the loopback device.
    pub mac: u64,
    /// The link address that replies come from.
    pub reply_mac: u64,
    /// The second half of the mapped broadcast address of the subnet, or zero.
    pub broadcast: u64,
    pub ifindex: u32,
    /// In network byte order.
    pub port: u16,
    pub mtu: u16,
}

/// The [`Endpoint::mac`] of a link that is not Ethernet. Zero would let local sources in.
pub const STAND_IN_MAC: [u8; 6] = [2, 0, 0, 0, 0, 0];

/// A range of allowed clients.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Prefix {
    pub network: Address,
    pub mask: Address,
    pub is_ipv6: u64,
}

/// Whether replies to a range of clients leave by a link. The first that matches decides.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Route {
    pub clients: Prefix,
    pub ifindex: u32,
    pub leaves_by_link: u32,
}

pub const MAX_PORTS: usize = 4;
pub const MAX_ENDPOINTS: usize = 128;
pub const MAX_PREFIXES: usize = 64;
pub const MAX_ROUTES: usize = 128;

/// Everything that changes together with the names. Replacing it is the one atomic step.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    /// Which of the two copies of the tables is live.
    pub side: u32,
    /// Header flags that every reply has, in the machine's byte order.
    pub reply_flags: u16,
    /// Zero if the domain is too long for bare labels.
    pub domain_len: u16,
    pub endpoint_count: u32,
    pub prefix_count: u32,
    pub endpoints: [Endpoint; MAX_ENDPOINTS],
    pub allow: [Prefix; MAX_PREFIXES],
    /// For the links that are not Ethernet.
    pub route_count: u64,
    pub routes: [Route; MAX_ROUTES],
    pub domain: LongKey,
    /// The domain's SOA as the first section, with a pointer for its owner.
    pub domain_soa: LongEntry,
    /// The same with the owner spelled out, since a bare label does not contain it.
    pub bare_label_soa: LongEntry,
}

/// The index, after those of the outcomes, of the count of packets offered to the trace.
pub const TRACED_COUNTER: u32 = crate::Outcome::ALL.len() as u32;
pub const COUNTERS: usize = TRACED_COUNTER as usize + 1;

/// One copy of the tables.
pub trait Tables {
    fn block(&self, key: &ShortKey) -> Option<&Block>;
    fn short(&self, key: &ShortKey) -> Option<&ShortEntry>;
    fn long(&self, key: &LongKey) -> Option<&LongEntry>;
    /// The SOA of a zone other than the domain, as the first section.
    fn soa(&self, apex: &LongKey) -> Option<&LongEntry>;
}
