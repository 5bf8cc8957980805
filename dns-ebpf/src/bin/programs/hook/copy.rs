//! A copy of a packet that cannot be read where it lies as an Ethernet frame.

use core::ffi::c_void;

use dns_ebpf::{
    Outcome,
    bytes::{Bytes, Packet, bounded},
};

use crate::maps;

/// The verifier cannot tell where a copy ends, so the buffer holds every offset that a [`Packet`]
/// could form: one within reach of another, and the header there.
pub type FrameBuffer = Bytes<{ 2 * Packet::REACH + 64 }>;

pub struct FrameCopy {
    buffer: &'static mut FrameBuffer,
    len: usize,
}

impl FrameCopy {
    /// # Safety
    ///
    /// A run of a program may have only one at a time.
    #[inline(always)]
    pub unsafe fn new() -> Option<Self> {
        // SAFETY: the value belongs to this CPU, on which packet programs run one at a time.
        let buffer = unsafe { &mut *maps::FRAME.get_ptr_mut(0)? };
        Some(Self { buffer, len: 0 })
    }

    #[inline(always)]
    pub fn packet(&mut self) -> Packet<'_> {
        let len = bounded(self.len, Packet::REACH).unwrap_or(0);
        let start = self.buffer.0.as_mut_ptr().expose_provenance();
        // SAFETY: the buffer is longer than that, and stays borrowed.
        unsafe { Packet::between(start, start + len) }
    }

    #[inline(always)]
    pub fn resize(&mut self, len: usize) {
        self.len = len;
    }

    /// The bytes from `FROM` to the end, in the form that the kernel's helpers take.
    #[inline(always)]
    pub fn span<const FROM: usize>(&mut self) -> Result<(*mut c_void, u32), Outcome> {
        // The verifier must see that the length is not zero.
        let len = bounded(self.len.wrapping_sub(FROM + 1), Packet::REACH - FROM - 1)? + 1;
        Ok((self.buffer.0[FROM..].as_mut_ptr().cast(), len as u32))
    }
}
