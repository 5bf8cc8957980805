#![no_std]
#![no_main]
#[aya_ebpf::macros::xdp]
fn fabricdns_xdp(_ctx: aya_ebpf::programs::XdpContext) -> u32 {
    2
}
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
