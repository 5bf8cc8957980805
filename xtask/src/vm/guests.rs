//! The guests, and what runs on each.

use super::{arch::Arch, qemu::Cards};
use crate::setup::{self, Archive, Package, Tool};

/// A test file, and filters that choose among its tests. Each start of the daemon costs seconds
/// under emulation, so only the tests whose outcome depends on the kernel run.
pub type Selection = (&'static str, &'static [&'static str]);

const PARITY: Selection = ("kernel_parity", &["mutated", "each_packet", "verifier"]);
const LINKS: Selection = (
    "links",
    &["own_queries", "jumbo", "bridge", "other_tc_filters"],
);
const RESTART: Selection = (
    "restart",
    &["in_tc_mode", "in_another_mode", "detach", "each_others"],
);
const IPOIB: Selection = ("links_ipoib", &["ipoib", "omni"]);
const TUNNELS: Selection = ("links_ipoib", &["tunnels"]);
const TUN: Selection = ("links_tun", &["tun_gives"]);
const VIRTIO: Selection = ("links_vm", &[]);

pub struct Guest {
    pub name: &'static str,
    pub kernel: (Archive, &'static str),
    pub qemu: Archive,
    pub cards: Cards,
    /// Whether it has the devices of `modules/`.
    pub has_infiniband: bool,
    pub tests: &'static [Selection],
    /// Its share of `cargo xtask test --all`, which does not boot a guest that has none.
    pub usual_tests: &'static [Selection],
}

pub const GUESTS: &[Guest] = &[
    Guest {
        name: "6.1",
        kernel: (Archive::System, "6.1"),
        qemu: Archive::System,
        cards: Cards::Virtio,
        has_infiniband: true,
        tests: &[PARITY, LINKS, IPOIB, VIRTIO, RESTART],
        usual_tests: &[PARITY, LINKS, IPOIB, ("restart", &["in_tc_mode"])],
    },
    Guest {
        name: "6.12",
        kernel: (Archive::System, "6.12"),
        qemu: Archive::System,
        cards: Cards::Virtio,
        has_infiniband: true,
        tests: &[PARITY, LINKS, TUNNELS, VIRTIO, RESTART],
        usual_tests: &[PARITY, TUNNELS, VIRTIO],
    },
    Guest {
        name: "5.10",
        kernel: (Archive::Bullseye, "5.10"),
        qemu: Archive::System,
        cards: Cards::Virtio,
        has_infiniband: false,
        // It has no XDP frags, and no native XDP on bonds.
        tests: &[
            PARITY,
            ("links", &["own_queries", "bridge", "other_tc_filters"]),
            TUN,
            TUNNELS,
            (
                "links_vm",
                &["anew", "driver", "vlan", "mtu_9000", "locked"],
            ),
            RESTART,
        ],
        usual_tests: &[],
    },
    Guest {
        name: "igb",
        kernel: (Archive::System, "6.12"),
        // QEMU has had the card since 8.0.
        qemu: Archive::Backports,
        cards: Cards::Igb,
        has_infiniband: false,
        tests: &[("links_igb", &[])],
        usual_tests: &[],
    },
    Guest {
        name: "arm64",
        kernel: (Archive::Arm64, "6.1"),
        qemu: Archive::System,
        cards: Cards::Virtio,
        has_infiniband: true,
        tests: &[PARITY, LINKS, IPOIB, VIRTIO, RESTART],
        usual_tests: &[],
    },
];

impl Guest {
    pub fn arch(&self) -> Arch {
        match self.kernel.0 {
            Archive::Arm64 => Arch::Arm64,
            _ => Arch::Amd64,
        }
    }

    pub fn tools(&self) -> Vec<Tool> {
        let (archive, series) = self.kernel;
        let mut tools = vec![Tool::Debian(archive, Package::Kernel(series))];
        if self.has_infiniband {
            tools.push(Tool::Debian(archive, Package::Headers(series)));
        }
        let emulator = match self.arch() {
            Arch::Amd64 => "qemu-system-x86",
            Arch::Arm64 => {
                tools.extend(setup::ARM64);
                "qemu-system-arm"
            }
        };
        // Installing QEMU would remove a qemu-utils of another version.
        let qemu = [
            emulator,
            "qemu-system-common",
            "qemu-system-data",
            "seabios",
        ];
        tools.extend(qemu.map(|name| Tool::Debian(self.qemu, Package::Named(name))));
        tools
    }
}
