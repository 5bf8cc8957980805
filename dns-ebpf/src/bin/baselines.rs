//! The programs that the benchmark measures fabricdns against, and with.
#![no_std]
#![no_main]

use aya_ebpf::{
    bindings::xdp_action::{XDP_DROP, XDP_PASS, XDP_TX},
    btf_maps::PerCpuArray,
    macros::{btf_map, xdp},
    programs::XdpContext,
};
use dns_ebpf::bytes::{Bytes, Packet};

/// The client's port for the load. Replies to other ports reach their sockets.
const LOAD_PORT: u16 = 5300;

#[btf_map]
static REPLIES: PerCpuArray<u64, 1> = PerCpuArray::new();

#[xdp]
fn empty(_: XdpContext) -> u32 {
    XDP_PASS
}

/// Sends each query back as it came: the least that an answer can cost on a link.
#[xdp]
fn reflector(context: XdpContext) -> u32 {
    on_udp(&context, 53, |head| {
        let (mac, addresses, ports) = (
            head.field::<[u16; 3], 0>(),
            head.field::<u64, 26>(),
            head.field::<u32, 34>(),
        );
        head.set_field::<[u16; 3], 0>(head.field::<[u16; 3], 6>());
        head.set_field::<[u16; 3], 6>(mac);
        head.set_field::<u64, 26>(addresses.rotate_left(32));
        head.set_field::<u32, 34>(ports.rotate_left(16));
        XDP_TX
    })
}

#[xdp]
fn counter(context: XdpContext) -> u32 {
    on_udp(&context, LOAD_PORT, |_| {
        if let Some(replies) = REPLIES.get_ptr_mut(0) {
            // SAFETY: the value belongs to this CPU.
            unsafe { *replies += 1 };
        }
        XDP_DROP
    })
}

#[inline(always)]
fn on_udp(context: &XdpContext, port: u16, act: impl FnOnce(&mut Bytes<42>) -> u32) -> u32 {
    // SAFETY: these are the bounds of the program's packet.
    let mut packet = unsafe { Packet::between(context.data(), context.data_end()) };
    match packet.head::<42>() {
        Some(head)
            if head.field::<u16, 12>() == 0x0800u16.to_be()
                && head.field::<u8, 23>() == 17
                && head.field::<u16, 36>() == port.to_be() =>
        {
            act(head)
        }
        _ => XDP_PASS,
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
