//! The programs that the benchmark measures fabricdns against, and with.
#![no_std]
#![no_main]

use aya_ebpf::{
    bindings::{
        tcx_action_base::{TCX_DROP, TCX_NEXT},
        xdp_action::{XDP_DROP, XDP_PASS, XDP_TX},
    },
    btf_maps::PerCpuArray,
    helpers::bpf_redirect,
    macros::{btf_map, classifier, xdp},
    programs::{TcContext, XdpContext},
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
    // SAFETY: these are the bounds of the program's packet.
    let packet = unsafe { Packet::between(context.data(), context.data_end()) };
    on_udp(packet, 53, turn_around).map_or(XDP_PASS, |()| XDP_TX)
}

#[classifier]
fn tc_reflector(context: TcContext) -> i32 {
    // SAFETY: these are the bounds of the program's packet.
    let packet = unsafe { Packet::between(context.data(), context.data_end()) };
    on_udp(packet, 53, turn_around).map_or(TCX_NEXT, |()| {
        // SAFETY: the kernel passes a valid context, and the helper takes plain numbers.
        unsafe { bpf_redirect((*context.skb.skb).ifindex, 0) as i32 }
    })
}

/// Takes the replies that reach the client.
#[xdp]
fn counter(context: XdpContext) -> u32 {
    // SAFETY: these are the bounds of the program's packet.
    let packet = unsafe { Packet::between(context.data(), context.data_end()) };
    on_udp(packet, LOAD_PORT, |_| count()).map_or(XDP_PASS, |()| XDP_DROP)
}

/// Takes a socket's replies before they leave, so that the server does not pay for waking the client.
#[classifier]
fn egress_counter(context: TcContext) -> i32 {
    // SAFETY: these are the bounds of the program's packet.
    let packet = unsafe { Packet::between(context.data(), context.data_end()) };
    on_udp(packet, LOAD_PORT, |_| count()).map_or(TCX_NEXT, |()| TCX_DROP)
}

#[inline(always)]
fn turn_around(head: &mut Bytes<42>) {
    let (mac, addresses, ports) = (
        head.field::<[u16; 3], 0>(),
        head.field::<u64, 26>(),
        head.field::<u32, 34>(),
    );
    head.set_field::<[u16; 3], 0>(head.field::<[u16; 3], 6>());
    head.set_field::<[u16; 3], 6>(mac);
    head.set_field::<u64, 26>(addresses.rotate_left(32));
    head.set_field::<u32, 34>(ports.rotate_left(16));
}

#[inline(always)]
fn count() {
    if let Some(replies) = REPLIES.get_ptr_mut(0) {
        // SAFETY: the value belongs to this CPU.
        unsafe { *replies += 1 };
    }
}

#[inline(always)]
fn on_udp(mut packet: Packet<'_>, port: u16, act: impl FnOnce(&mut Bytes<42>)) -> Option<()> {
    let head = packet.head::<42>()?;
    let is_wanted = head.field::<u16, 12>() == 0x0800u16.to_be()
        && head.field::<u8, 23>() == 17
        && head.field::<u16, 36>() == port.to_be();
    is_wanted.then(|| act(head))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
