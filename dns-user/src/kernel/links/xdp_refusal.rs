//! Why a device refused an XDP program.
//!
//! A BPF link that fails gives only a number. The same request over netlink gets the reason.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use anyhow::anyhow;
use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{LinkAttribute, LinkMessage, LinkXdp},
};

use super::{bpf_link::Hook, choice::FOREIGN_XDP, netlink, topology::Device};

const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

pub(super) fn explain(
    error: io::Error,
    program: BorrowedFd<'_>,
    device: &Device,
    hook: Hook,
) -> anyhow::Error {
    let code = error.raw_os_error();
    if matches!(code, Some(libc::EBUSY | libc::EEXIST)) && device.has_xdp_program {
        return anyhow!(FOREIGN_XDP);
    }
    let refusal = try_over_netlink(program, device, hook);
    let same = refusal.filter(|refusal| refusal.error.raw_os_error() == code);
    match same.and_then(|refusal| refusal.reason) {
        Some(reason) if reason.contains("does not support XDP in native mode") => {
            anyhow!("the driver has no native XDP")
        }
        Some(reason) if reason.contains("MTU") => {
            anyhow!("the driver refuses XDP at MTU {}: {reason}", device.mtu)
        }
        Some(reason) => anyhow!("the kernel refuses XDP on the device: {reason}"),
        None => anyhow!("the driver refuses XDP: {error}; `dmesg` may say why"),
    }
}

fn try_over_netlink(
    program: BorrowedFd<'_>,
    device: &Device,
    hook: Hook,
) -> Option<netlink::Refusal> {
    let set = |flags: u32, rest: &[LinkXdp]| {
        let mut message = LinkMessage::default();
        message.header.index = device.index;
        let xdp = [&[LinkXdp::Flags(flags | hook.xdp_flags())], rest].concat();
        message.attributes.push(LinkAttribute::Xdp(xdp));
        netlink::try_change(RouteNetlinkMessage::SetLink(message), 0).err()
    };
    let fd = program.as_raw_fd();
    let refusal = set(XDP_FLAGS_UPDATE_IF_NOEXIST, &[LinkXdp::Fd(fd)]);
    // The cause has passed, but a program without a link could never be replaced or pinned.
    let remove = [LinkXdp::Fd(-1), LinkXdp::ExpectedFd(fd.cast_unsigned())];
    refusal.or_else(|| set(XDP_FLAGS_REPLACE, &remove))
}
