//! IP over InfiniBand and tunnels, at the tc hook.
//!
//! What lies before the IP header differs from driver to driver and holds no sender, so the IP
//! packet is copied behind a stand-in Ethernet header, and the reply is copied back.

use core::{ffi::c_void, ptr};

use aya_ebpf::{
    bindings::{__sk_buff, bpf_hdr_start_off::BPF_HDR_START_NET},
    helpers::{bpf_skb_load_bytes_relative, bpf_skb_store_bytes},
};
use dns_ebpf::{
    Outcome,
    bytes::Packet,
    frame::{self, IP_START},
    layout::Settings,
    scratch::Scratch,
};

use super::{
    Hook,
    copy::FrameCopy,
    tc::{Checksum, pull, resize},
};

const PACKET_HOST: u32 = 0;
/// An IPv6 header and the ports. The shortest IPv4 query is one byte longer.
const HEADERS: usize = 44;
/// More than any driver leaves before the IP header; hfi1 leaves 48 bytes.
const MAX_LINK_HEADER: usize = 128;

#[derive(Clone, Copy)]
pub enum Link {
    /// `bpf_redirect_neigh` swaps the first 14 bytes for the link's own header, so the reply must
    /// lie right behind them. It drops a packet whose first byte is odd.
    InfiniBand,
    /// `bpf_redirect` sends from the IP header on, so the reply takes the query's place.
    Tunnel,
}

pub struct NotEthernet<'a> {
    buffer: &'a mut __sk_buff,
    link: Link,
    copy: FrameCopy,
    /// Where the query's IP header starts in `buffer`. Known once it is gathered.
    ip_offset: usize,
}

impl<'a> NotEthernet<'a> {
    /// Copies the headers, unless the packet cannot be a single query to this machine.
    #[inline(always)]
    pub fn new(buffer: &'a mut __sk_buff, link: Link) -> Option<Self> {
        if buffer.pkt_type != PACKET_HOST || buffer.gso_size != 0 {
            return None;
        }
        // SAFETY: each copy borrows the one context.
        let mut copy = unsafe { FrameCopy::new()? };
        copy.resize(IP_START + HEADERS);
        frame::stand_in_header(copy.packet().head()?, buffer.protocol as u16);
        let headers = copy.span::<IP_START>().ok()?;
        // SAFETY: the span lies in the copy.
        let is_loaded = unsafe {
            load(buffer, 0, headers)
                || (pull(buffer, MAX_LINK_HEADER + HEADERS) && load(buffer, 0, headers))
        };
        is_loaded.then_some(Self {
            buffer,
            link,
            copy,
            ip_offset: 0,
        })
    }

    /// The context does not tell where the IP header starts. But if the IP packet ends where the
    /// buffer does, its length tells.
    #[inline(always)]
    fn load_whole(&mut self) -> Option<()> {
        pull(self.buffer, Packet::REACH);
        let len = self.buffer.len as usize;
        let stated_len = frame::stated_len(&mut self.copy.packet())?;
        self.copy.resize(stated_len);
        let (whole, mut next) = (self.copy.span::<IP_START>().ok()?, 0_u8);
        // SAFETY: the span lies in the copy, and `next` is one byte.
        let ends_with_buffer = unsafe {
            load(self.buffer, 0, whole) && !load(self.buffer, whole.1, ((&raw mut next).cast(), 1))
        };
        self.ip_offset = len.wrapping_sub(whole.1 as usize);
        (ends_with_buffer && self.buffer.packet().size() == len).then_some(())
    }
}

impl Hook for NotEthernet<'_> {
    #[inline(always)]
    fn packet(&mut self) -> Packet<'_> {
        self.copy.packet()
    }

    #[inline(always)]
    fn ifindex(&self) -> u32 {
        self.buffer.ifindex
    }

    #[inline(always)]
    fn gather(&mut self) {
        if self.load_whole().is_none() {
            self.copy.resize(0);
        }
    }

    #[inline(always)]
    fn check_delivery(&mut self, scratch: &Scratch, settings: &Settings) -> Result<(), Outcome> {
        // The buffer would go on marking the checksum's old place.
        if matches!(self.link, Link::InfiniBand) && frame::has_partial_checksum(scratch) {
            return Err(Outcome::BadChecksum);
        }
        frame::check_route(scratch, self.ifindex(), settings)
    }

    #[inline(always)]
    fn reply(&mut self, scratch: &mut Scratch) -> Result<(), Outcome> {
        self.copy.resize(scratch.frame_len());
        let checksum = Checksum::write_reply(&mut self.copy.packet(), scratch)?;
        let (offset, (from, len)) = match self.link {
            Link::InfiniBand => (0, self.copy.span::<0>()?),
            Link::Tunnel => (self.ip_offset, self.copy.span::<IP_START>()?),
        };
        let end = offset + len as usize;
        resize(self.buffer, end)?;
        // SAFETY: this is the context, which now ends where the span will.
        unsafe { bpf_skb_store_bytes(self.buffer, offset as u32, from, len, 0) };
        checksum.complete(
            self.buffer,
            end - (scratch.frame_len() - scratch.checksum_offset()),
        );
        Ok(())
    }
}

/// Copies linear data from `offset` bytes after the start of the IP header.
///
/// # Safety
///
/// `to` must be writable for `len` bytes.
#[inline(always)]
unsafe fn load(buffer: &__sk_buff, offset: u32, (to, len): (*mut c_void, u32)) -> bool {
    let context = ptr::from_ref(buffer).cast();
    // SAFETY: this is the context, and the caller vouches for the rest.
    unsafe { bpf_skb_load_bytes_relative(context, offset, to, len, BPF_HDR_START_NET) == 0 }
}
