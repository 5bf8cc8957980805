//! The programs with which the benchmark times a responder alone, and the baseline for that time.
#![no_std]
#![no_main]

use aya_ebpf::{
    bindings::xdp_action::{XDP_ABORTED, XDP_PASS, XDP_TX},
    btf_maps::{Array, HashMap, ProgramArray},
    helpers::{bpf_xdp_adjust_tail, bpf_xdp_get_buff_len, bpf_xdp_store_bytes},
    macros::{btf_map, xdp},
    programs::XdpContext,
};
use dns_ebpf::bytes::{Bytes, Packet, WORD, bounded, opaque};

const FRAME_COUNT: usize = 1 << 17;
/// Ethernet, IPv4, UDP and the header of the message.
const HEADERS: usize = 54;
const NAME: usize = 48;

/// Each holds a frame, and its length in the last byte.
#[btf_map]
static FRAMES: Array<[u8; 128], FRAME_COUNT> = Array::new();
#[btf_map]
static POSITION: Array<u32, 1> = Array::new();
#[btf_map]
static TARGET: ProgramArray<1> = ProgramArray::new();
#[btf_map]
static ADDRESSES: HashMap<[u8; NAME], u32, 200_000> = HashMap::new();

/// Writes the next stored frame over the packet and hands it to the target, so that a repeated
/// test run can time a program that rewrites its input.
#[xdp]
fn replay(context: XdpContext) -> u32 {
    if write_next_frame(&context).is_some() {
        // SAFETY: nothing is left to be dropped or done if the call does not return.
        unsafe { TARGET.tail_call(&context, 0) };
    }
    XDP_ABORTED
}

#[inline(always)]
fn write_next_frame(context: &XdpContext) -> Option<()> {
    // SAFETY: one test run at a time uses the position.
    let position = unsafe { &mut *POSITION.get_ptr_mut(0)? };
    *position = (*position + 1) % FRAME_COUNT as u32;
    let frame = FRAMES.get(*position)?;
    let len = bounded(usize::from(frame[127]).wrapping_sub(1), 126).ok()? + 1;
    // SAFETY: this is the context, and the frame has that many bytes.
    let failure = unsafe {
        let growth = len as i32 - bpf_xdp_get_buff_len(context.ctx) as i32;
        bpf_xdp_adjust_tail(context.ctx, growth)
            | bpf_xdp_store_bytes(context.ctx, 0, frame.as_ptr().cast_mut().cast(), len as u32)
    };
    (failure == 0).then_some(())
}

/// As the target, it shows what the replay itself costs.
#[xdp]
fn bounce(_: XdpContext) -> u32 {
    XDP_TX
}

/// The least that answers an A query from one hash map: no checks and no UDP checksum.
#[xdp]
fn plain(context: XdpContext) -> u32 {
    answer(&context).map_or(XDP_PASS, |()| XDP_TX)
}

#[inline(always)]
fn answer(context: &XdpContext) -> Option<()> {
    // In words: the BPF target's `memset` goes byte by byte.
    let mut words = [0; NAME / WORD].map(opaque);
    let name: &mut [u8; NAME] = bytemuck::cast_mut(&mut words);
    let (start, end) = (context.data() + HEADERS, context.data_end());
    for (at, byte) in name.iter_mut().enumerate() {
        if start + at + 1 > end {
            return None;
        }
        // SAFETY: the byte was just found to be inside the packet.
        *byte = unsafe { *((start + at) as *const u8) };
        if *byte == 0 {
            break;
        }
    }
    #[allow(
        clippy::needless_borrows_for_generic_args,
        reason = "a copy would be timed too"
    )]
    // SAFETY: nothing writes to the map during a run.
    let address = *unsafe { ADDRESSES.get(&*name) }?;
    let mut record = [0x0100_0cc0, 0x0000_0100, 0x0400_2c01, address];
    // SAFETY: this is the context, and the record has sixteen bytes.
    let (len, failure) = unsafe {
        let len = bpf_xdp_get_buff_len(context.ctx) as u32;
        let grown = bpf_xdp_adjust_tail(context.ctx, 16);
        let stored = bpf_xdp_store_bytes(context.ctx, len, record.as_mut_ptr().cast(), 16);
        (len as u16, grown | stored)
    };
    // SAFETY: these are the bounds of the program's packet.
    let mut packet = unsafe { Packet::between(context.data(), context.data_end()) };
    turn_around(packet.head().filter(|_| failure == 0)?, len + 16);
    Some(())
}

#[inline(always)]
fn turn_around(head: &mut Bytes<HEADERS>, frame_len: u16) {
    let macs = (head.field::<[u16; 3], 0>(), head.field::<[u16; 3], 6>());
    head.set_field::<[u16; 3], 0>(macs.1);
    head.set_field::<[u16; 3], 6>(macs.0);
    head.set_field::<u64, 26>(head.field::<u64, 26>().rotate_left(32));
    head.set_field::<u32, 34>(head.field::<u32, 34>().rotate_left(16));
    let total = (frame_len - 14).to_be();
    let parts = [!head.field::<u16, 24>(), !head.field::<u16, 16>(), total];
    let sum: u32 = parts.map(u32::from).iter().sum();
    let sum = (sum & 0xffff) + (sum >> 16);
    head.set_field::<u16, 16>(total);
    head.set_field::<u16, 24>(!(sum + (sum >> 16)) as u16);
    head.set_field::<u32, 38>((frame_len - 34).to_be().into());
    head.set_field::<u8, 44>(head.field::<u8, 44>() | 0x84);
    head.set_field::<u16, 48>(1u16.to_be());
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
