//! The work space of one CPU. A query is copied here, and its reply is built here.

use bytemuck::{Pod, Zeroable};

use crate::{
    bytes::{Bytes, Handover, opaque},
    layout::{Address, LONG_NAME, ShortKey},
};

/// Offsets in a UDP datagram that holds a DNS message.
pub(crate) mod at {
    pub use crate::headers::udp::{
        CHECKSUM, DESTINATION_PORT, END as MESSAGE, LENGTH, SOURCE_PORT,
    };

    pub const FLAGS: usize = MESSAGE + 2;
    pub const COUNTS: usize = MESSAGE + 4;
    pub const NAME: usize = MESSAGE + 12;
}

/// Room for the longest question, the longest records, OPT and a spare word.
/// No reply comes near 512 bytes, so none is ever truncated.
pub(crate) const DATAGRAM: usize = 432;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scratch {
    /// From the UDP header on: first the query, then the reply.
    pub(crate) datagram: Bytes<DATAGRAM>,
    pub(crate) datagram_len: Handover,
    /// The size of the Ethernet and IP headers, which also tells the IP version.
    pub(crate) headers_len: Handover,
    pub client: Address,
    pub(crate) server: Address,
    /// The link addresses, in the low six bytes.
    pub(crate) client_mac: u64,
    pub(crate) server_mac: u64,
    pub(crate) mtu: Handover,
    /// In lower case. Zeros follow it, so that each of its suffixes is a key as it stands.
    pub name: Bytes<{ 2 * LONG_NAME }>,
    pub(crate) name_len: Handover,
    pub(crate) question_end: Handover,
    /// Zero until the question has been read.
    pub record_type: Handover,
    /// Which section of an entry answers `record_type`.
    pub(crate) section: Handover,
    /// The TTL field of the reply's OPT record, plus one; zero without EDNS.
    pub(crate) edns: Handover,
    pub(crate) block_key: ShortKey,
    pub(crate) member: Handover,
    /// Where in `name` the ancestor starts that is being looked up.
    pub(crate) ancestor: Handover,
    /// What the entry that was found says.
    pub(crate) flags: Handover,
    pub(crate) apex_len: Handover,
    pub(crate) count: Handover,
    /// The discriminant of the packet's outcome.
    pub outcome: Handover,
    /// The last reading of the monotonic clock, and the tick in which it was taken.
    pub time: u64,
    pub tick: u64,
}

impl Scratch {
    /// Keeps the last packet out of the trace of one that passes early.
    #[inline(always)]
    pub fn forget_query(&mut self) {
        self.client = [opaque(0) as u64; 2];
        self.record_type.set(0);
    }

    #[inline(always)]
    pub fn is_on_loopback(&self) -> bool {
        self.server_mac == 0
    }

    /// The size of the reply's frame.
    #[inline(always)]
    pub fn frame_len(&self) -> usize {
        self.headers_len.get() + self.datagram_len.get()
    }

    /// Where the UDP checksum lies in the frame.
    #[inline(always)]
    pub fn checksum_offset(&self) -> usize {
        self.headers_len.get() + at::CHECKSUM
    }
}
