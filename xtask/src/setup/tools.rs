//! What each task needs, and where it comes from.

use super::{Archive, Package};

/// One thing to install.
#[derive(Clone, Copy)]
pub enum Tool {
    /// A component of the pinned toolchain, and a path in the sysroot that shows it is there.
    Component {
        name: &'static str,
        path: &'static str,
    },
    /// A program from crates.io.
    Crate {
        name: &'static str,
        version: &'static str,
    },
    /// A program whose system package holds no service, and is installed as usual.
    System {
        program: &'static str,
        apt: &'static str,
        dnf: &'static str,
    },
    /// A program whose Debian packages would add a service or replace something. They are only
    /// unpacked among the tools, and only their libraries are installed.
    Unpacked {
        program: &'static str,
        apt: &'static [&'static str],
    },
    /// A part of the system, which only its administrator should install.
    Expected { program: &'static str },
    /// A Debian package that is wanted for its files, unpacked likewise.
    Debian(Archive, Package),
    /// A program from conda-forge, installed among the tools.
    Conda {
        program: &'static str,
        package: &'static str,
    },
    /// A package from conda-forge that is wanted for its files, one of which is `path`.
    CondaFiles {
        path: &'static str,
        package: &'static str,
    },
}

const fn system(program: &'static str, apt: &'static str, dnf: &'static str) -> Tool {
    Tool::System { program, apt, dnf }
}

const fn unpacked(program: &'static str, apt: &'static [&'static str]) -> Tool {
    Tool::Unpacked { program, apt }
}

const fn conda(program: &'static str, package: &'static str) -> Tool {
    Tool::Conda { program, package }
}

pub const BUILD: &[Tool] = &[
    Tool::Component {
        name: "rust-src",
        path: "lib/rustlib/src/rust/library",
    },
    // Later versions need a system LLVM; this one uses the compiler's.
    Tool::Crate {
        name: "bpf-linker",
        version: "0.10.3",
    },
];

pub const LINT: &[Tool] = &[
    Tool::Component {
        name: "clippy",
        path: "bin/cargo-clippy",
    },
    Tool::Component {
        name: "rustfmt",
        path: "bin/rustfmt",
    },
];

pub const LAB: &[Tool] = &[
    system("dig", "bind9-dnsutils", "bind-utils"),
    system("ethtool", "ethtool", "ethtool"),
    system("ip", "iproute2", "iproute"),
    system("openssl", "openssl", "openssl"),
    system("prlimit", "util-linux", "util-linux"),
    system("setpriv", "util-linux", "util-linux"),
    system("tc", "iproute2", "iproute-tc"),
    unpacked("iptables-nft", &["iptables"]),
    unpacked("nft", &["nftables"]),
];

pub const ETCD: &[Tool] = &[
    unpacked("etcd", &["etcd-server"]),
    unpacked("etcdctl", &["etcd-client"]),
];

pub const PEERS: &[Tool] = &[
    system("ansible-inventory", "ansible-core", "ansible-core"),
    system("curl", "curl", "curl"),
    system("faketime", "faketime", "libfaketime"),
    system("mpirun", "openmpi-bin", "openmpi"),
    system("nsupdate", "bind9-dnsutils", "bind-utils"),
    unpacked("dhcpd", &["isc-dhcp-server"]),
    unpacked("dnsmasq", &["dnsmasq-base"]),
    unpacked("kea-dhcp4", &["kea-dhcp4-server", "kea-common"]),
    unpacked("keepalived", &["keepalived"]),
    unpacked("knotd", &["knot"]),
    unpacked("kzonecheck", &["knot-dnssecutils"]),
    unpacked("munged", &["munge"]),
    unpacked("named", &["bind9"]),
    unpacked("promtool", &["prometheus"]),
    unpacked("runc", &["runc"]),
    unpacked("slurmctld-wlm", &["slurmctld", "slurm-wlm-basic-plugins"]),
    unpacked("slurmd-wlm", &["slurmd"]),
    unpacked("srun", &["slurm-client"]),
    // Resolvers as clients have them.
    Tool::Debian(Archive::System, Package::Named("musl-dev")),
    Tool::Debian(Archive::System, Package::Named("systemd-resolved")),
    Tool::Debian(Archive::System, Package::Named("libsystemd-shared")),
    Tool::Expected {
        program: "systemd-analyze",
    },
    conda("helm", "kubernetes-helm"),
    conda("kube-apiserver", "kubernetes-server"),
    // Debian 12's is older than quadlets.
    Tool::CondaFiles {
        path: "libexec/podman/quadlet",
        package: "podman",
    },
];

pub const NEXTEST: Tool = conda("cargo-nextest", "cargo-nextest");

/// What every guest needs. Each adds its own kernel and QEMU.
pub const VM: &[Tool] = &[
    system("make", "make", "make"),
    system("readelf", "binutils", "binutils"),
    unpacked("busybox", &["busybox-static"]),
    unpacked("wg", &["wireguard-tools"]),
];

/// The cross compiler, and the programs of `LAB` and `VM` that an arm64 guest runs.
pub const ARM64: &[Tool] = &[
    // Unlike gcc's package, it depends on the C library's headers.
    system(
        "aarch64-linux-gnu-g++",
        "g++-aarch64-linux-gnu",
        "gcc-c++-aarch64-linux-gnu",
    ),
    Tool::Debian(Archive::Arm64, Package::Named("busybox-static")),
    Tool::Debian(Archive::Arm64, Package::Named("ethtool")),
    Tool::Debian(Archive::Arm64, Package::Named("iproute2")),
    Tool::Debian(Archive::Arm64, Package::Named("nftables")),
    Tool::Debian(Archive::Arm64, Package::Named("util-linux")),
    Tool::Debian(Archive::Arm64, Package::Named("wireguard-tools")),
];

pub const PACKAGE: &[Tool] = &[
    system("readelf", "binutils", "binutils"),
    system("rpmbuild", "rpm", "rpm-build"),
];

/// RHEL 8's glibc, to link the packaged program with.
pub const OLD_GLIBC: Tool = Tool::CondaFiles {
    path: OLD_GLIBC_ROOT,
    package: if IS_ARM64 {
        "sysroot_linux-aarch64=2.28"
    } else {
        "sysroot_linux-64=2.28"
    },
};
pub const OLD_GLIBC_ROOT: &str = if IS_ARM64 {
    "aarch64-conda-linux-gnu/sysroot"
} else {
    "x86_64-conda-linux-gnu/sysroot"
};
const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// libFuzzer is built from source.
pub const FUZZ: &[Tool] = &[system("g++", "g++", "gcc-c++")];

pub const BENCH: &[Tool] = &[
    unpacked("dnsmasq", &["dnsmasq-base"]),
    unpacked("knotd", &["knot"]),
    unpacked("unbound", &["unbound"]),
    conda("coredns", "coredns"),
];

pub const EVERYTHING: &[&[Tool]] = &[
    BUILD,
    LINT,
    LAB,
    ETCD,
    PEERS,
    VM,
    PACKAGE,
    &[NEXTEST, OLD_GLIBC],
    BENCH,
    FUZZ,
];
