//! Ethernet frames at the XDP hook.

use aya_ebpf::{
    bindings::xdp_md,
    helpers::{
        bpf_xdp_adjust_head, bpf_xdp_adjust_tail, bpf_xdp_get_buff_len, bpf_xdp_load_bytes,
        bpf_xdp_store_bytes,
    },
};
use dns_ebpf::{
    Outcome,
    bytes::Packet,
    frame::{self, SNIFFED_LEN, Sums},
    scratch::Scratch,
};

use super::{Hook, copy::FrameCopy, packet_between};

/// mlx5 may need the first 18 bytes of what it sends in the first buffer.
const LEAST_HEAD: i32 = 18;

impl Hook for xdp_md {
    #[inline(always)]
    fn packet(&mut self) -> Packet<'_> {
        // SAFETY: these are the context's bounds.
        unsafe { packet_between(&self.data, &self.data_end) }
    }

    #[inline(always)]
    fn ifindex(&self) -> u32 {
        self.ingress_ifindex
    }

    #[inline(always)]
    fn reply(&mut self, scratch: &mut Scratch) -> Result<(), Outcome> {
        let growth = scratch.frame_len().wrapping_sub(self.packet().size()) as i32;
        // On veth and in generic mode the buffer ends soon after the query, and the room is in front.
        // SAFETY: this is the context, and no packet is borrowed from it.
        if unsafe {
            bpf_xdp_adjust_tail(self, growth) != 0 && bpf_xdp_adjust_head(self, -growth) != 0
        } {
            return Err(Outcome::NoRoom);
        }
        frame::write_reply(&mut self.packet(), scratch, Sums::checksum)
    }
}

/// A frame that lies beyond its first buffer, which mlx5 leaves empty at a large MTU.
///
/// The helpers that it calls came with frags, so only the entry point for those may use it.
pub struct Scattered<'a> {
    context: &'a mut xdp_md,
    copy: FrameCopy,
}

impl<'a> Scattered<'a> {
    /// Copies the headers.
    #[inline(always)]
    pub fn new(context: &'a mut xdp_md) -> Option<Self> {
        // SAFETY: each copy borrows the one context.
        let copy = unsafe { FrameCopy::new()? };
        let mut frame = Self { context, copy };
        frame.load(SNIFFED_LEN);
        Some(frame)
    }

    #[inline(always)]
    fn len(&mut self) -> usize {
        // SAFETY: this is the context.
        unsafe { bpf_xdp_get_buff_len(self.context) as usize }
    }

    #[inline(always)]
    fn load(&mut self, at_most: usize) {
        let len = self.len().min(at_most);
        self.copy.resize(len);
        // SAFETY: this is the context, and the span lies in the copy.
        let load = |(to, len)| unsafe { bpf_xdp_load_bytes(self.context, 0, to, len) } == 0;
        if !self.copy.span::<0>().is_ok_and(load) {
            self.copy.resize(0);
        }
    }

    /// Grows at the front if it can: mlx5 gives the last buffer no room, and miscounts its pages
    /// if one is dropped.
    #[inline(always)]
    fn grow(&mut self, growth: i32) -> bool {
        let front = growth.max(LEAST_HEAD);
        // SAFETY: this is the context, and no packet is borrowed from it.
        unsafe {
            if bpf_xdp_adjust_head(self.context, -front) != 0 {
                return bpf_xdp_adjust_tail(self.context, growth) == 0;
            }
            // Shrinking to the length of a reply cannot fail.
            front == growth || bpf_xdp_adjust_tail(self.context, growth - front) == 0
        }
    }
}

impl Hook for Scattered<'_> {
    #[inline(always)]
    fn packet(&mut self) -> Packet<'_> {
        self.copy.packet()
    }

    #[inline(always)]
    fn ifindex(&self) -> u32 {
        self.context.ifindex()
    }

    #[inline(always)]
    fn gather(&mut self) {
        self.load(Packet::REACH);
    }

    #[inline(always)]
    fn reply(&mut self, scratch: &mut Scratch) -> Result<(), Outcome> {
        self.copy.resize(scratch.frame_len());
        frame::write_reply(&mut self.copy.packet(), scratch, Sums::checksum)?;
        let growth = scratch.frame_len().wrapping_sub(self.len()) as i32;
        if !self.grow(growth) {
            return Err(Outcome::NoRoom);
        }
        let (from, len) = self.copy.span::<0>()?;
        // SAFETY: this is the context, which now has the length of the span.
        unsafe { bpf_xdp_store_bytes(self.context, 0, from, len) };
        Ok(())
    }
}
