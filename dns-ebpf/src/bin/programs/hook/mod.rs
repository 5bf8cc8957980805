//! What differs between hooks and kinds of link: how a packet is reached, resized and sent back.

mod copy;
mod loopback;
mod not_ethernet;
mod tc;
mod xdp;

use dns_ebpf::{Outcome, bytes::Packet, layout::Settings, scratch::Scratch};

pub use self::{
    copy::FrameBuffer,
    not_ethernet::{Link, NotEthernet},
    tc::pull,
    xdp::Scattered,
};

/// A packet that the kernel has handed to a program.
pub trait Hook {
    /// The packet as an Ethernet frame.
    fn packet(&mut self) -> Packet<'_>;
    fn ifindex(&self) -> u32;
    /// Brings all of a query within reach of [`Self::packet`]. After a failure it reads as cut
    /// short, and passes.
    #[inline(always)]
    fn gather(&mut self) {}
    /// Refuses a reply that would not reach its client from here.
    #[inline(always)]
    fn check_delivery(&mut self, _: &Scratch, _: &Settings) -> Result<(), Outcome> {
        Ok(())
    }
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
