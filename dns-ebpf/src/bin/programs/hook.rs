//! What differs between XDP and tc: how a packet is reached, resized and given its checksum.

use aya_ebpf::{
    bindings::{__sk_buff, BPF_F_MARK_MANGLED_0, BPF_F_PSEUDO_HDR, xdp_md},
    helpers::{
        bpf_l4_csum_replace, bpf_skb_change_tail, bpf_skb_pull_data, bpf_xdp_adjust_head,
        bpf_xdp_adjust_tail,
    },
};
use dns_ebpf::{
    Outcome,
    bytes::Packet,
    frame::{self, Sums},
    scratch::Scratch,
};

/// Implemented by the contexts that the kernel hands to a program.
pub trait Hook {
    fn packet(&mut self) -> Packet<'_>;
    fn ifindex(&self) -> u32;
    /// Brings all of a query within reach of [`Self::packet`].
    fn gather(&mut self) {}
    /// Replaces the query by the reply in `scratch`. It resizes first, so a failure changes nothing.
    fn reply(&mut self, scratch: &mut Scratch) -> Result<(), Outcome>;
}

/// # Safety
///
/// The fields must be the bounds in the running program's context, which stays borrowed.
#[inline(always)]
unsafe fn packet_between<'a>(data: &'a u32, data_end: &'a u32) -> Packet<'a> {
    // SAFETY: by the contract above. The verifier turns these two reads into pointers, and must
    // see them as they are written.
    unsafe {
        let start = core::ptr::read_volatile(data) as usize;
        Packet::between(start, core::ptr::read_volatile(data_end) as usize)
    }
}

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

impl Hook for __sk_buff {
    #[inline(always)]
    fn packet(&mut self) -> Packet<'_> {
        // SAFETY: these are the context's bounds.
        unsafe { packet_between(&self.data, &self.data_end) }
    }

    #[inline(always)]
    fn ifindex(&self) -> u32 {
        self.ifindex
    }

    #[inline(always)]
    fn gather(&mut self) {
        let len = self.len;
        if len as usize <= frame::MAX_QUERY_FRAME && self.packet().size() < len as usize {
            // SAFETY: this is the context, and no packet is borrowed from it. After a failure
            // the packet reads as cut short, and passes.
            unsafe { bpf_skb_pull_data(self, len) };
        }
    }

    #[inline(always)]
    fn reply(&mut self, scratch: &mut Scratch) -> Result<(), Outcome> {
        // SAFETY: this is the context, and no packet is borrowed from it.
        if unsafe { bpf_skb_change_tail(self, scratch.frame_len() as u32, 0) } != 0 {
            return Err(Outcome::NoRoom);
        }
        // A buffer that came with a partial checksum keeps that mark, and then must carry only
        // the pseudo-header's sum. Only the kernel knows the mark, so it adds the sums itself.
        let mut parts = [0; 2];
        frame::write_reply(&mut self.packet(), scratch, |sums| {
            parts = [sums.pseudo_header, sums.datagram];
            0xffff
        })?;
        let offset = scratch.checksum_offset() as u32;
        let mut add = |sum: u16, flags: u32| {
            let flags = flags | BPF_F_MARK_MANGLED_0;
            // SAFETY: this is the context, and no packet is borrowed from it.
            unsafe { bpf_l4_csum_replace(self, offset, 0, sum.into(), flags.into()) };
        };
        add(parts[0], BPF_F_PSEUDO_HDR);
        add(parts[1], 0);
        Ok(())
    }
}
