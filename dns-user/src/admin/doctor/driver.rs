//! What a device's driver can do, found without attaching anything.

use std::fs;

use crate::kernel::links::{netlink, topology::Device};

const CTRL_CMD_GETFAMILY: u8 = libc::CTRL_CMD_GETFAMILY as u8;
const NETDEV_CMD_DEV_GET: u8 = 1;
const NETDEV_A_DEV_IFINDEX: u16 = 1;
const NETDEV_A_DEV_XDP_FEATURES: u16 = 3;
const NETDEV_XDP_ACT_BASIC: u64 = 1;
const NETDEV_XDP_ACT_RX_SG: u64 = 1 << 5;

/// Drivers that had native XDP before Linux 6.3, which is the first that can be asked.
const KNOWN_FOR_XDP: [&str; 19] = [
    "bnxt_en",
    "bond",
    "ena",
    "hv_netvsc",
    "i40e",
    "ice",
    "igb",
    "igc",
    "ixgbe",
    "ixgbevf",
    "mlx4_core",
    "mlx5_core",
    "nfp",
    "nicvf",
    "qede",
    "sfc",
    "tun",
    "veth",
    "virtio_net",
];

pub(super) struct XdpSupport {
    pub(super) is_native: bool,
    pub(super) has_frags: bool,
    /// Judged by the driver's name, since the kernel does not say.
    pub(super) is_a_guess: bool,
}

pub(super) fn name(device: &Device) -> String {
    let hardware = || {
        let path = fs::read_link(format!("/sys/class/net/{}/device/driver", device.name)).ok()?;
        Some(path.file_name()?.to_string_lossy().into_owned())
    };
    let otherwise = if device.is_loopback() {
        "loopback"
    } else {
        "unknown"
    };
    (device.kind.clone().or_else(hardware)).unwrap_or_else(|| otherwise.into())
}

pub(super) fn xdp_support(device: &Device) -> XdpSupport {
    match reported_features(device) {
        Some(features) => XdpSupport {
            is_native: features & NETDEV_XDP_ACT_BASIC != 0,
            has_frags: features & NETDEV_XDP_ACT_RX_SG != 0,
            is_a_guess: false,
        },
        None => XdpSupport {
            is_native: KNOWN_FOR_XDP.contains(&name(device).as_str()),
            has_frags: device.is_a("veth"),
            is_a_guess: true,
        },
    }
}

fn reported_features(device: &Device) -> Option<u64> {
    let family = netlink::ask_generic(
        (libc::GENL_ID_CTRL as u16, CTRL_CMD_GETFAMILY),
        (libc::CTRL_ATTR_FAMILY_NAME as u16, b"netdev\0"),
        libc::CTRL_ATTR_FAMILY_ID as u16,
    )?;
    let features = netlink::ask_generic(
        (u16::from_ne_bytes(family), NETDEV_CMD_DEV_GET),
        (NETDEV_A_DEV_IFINDEX, &device.index.to_ne_bytes()),
        NETDEV_A_DEV_XDP_FEATURES,
    )?;
    // veth reports nothing until a program or GRO has given it a receive queue.
    Some(u64::from_ne_bytes(features)).filter(|_| !device.is_a("veth"))
}
