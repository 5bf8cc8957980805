//! The capabilities that this process has.

use std::{fmt, fs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capability {
    NetBindService = 10,
    NetAdmin = 12,
    SysAdmin = 21,
    Perfmon = 38,
    Bpf = 39,
}

impl Capability {
    /// Without /proc it is taken to be held, and the kernel's refusal speaks for itself.
    pub fn is_held(self) -> bool {
        effective().is_none_or(|set| set & 1 << self as u32 != 0)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NetBindService => "CAP_NET_BIND_SERVICE",
            Self::NetAdmin => "CAP_NET_ADMIN",
            Self::SysAdmin => "CAP_SYS_ADMIN",
            Self::Perfmon => "CAP_PERFMON",
            Self::Bpf => "CAP_BPF",
        })
    }
}

/// Names the capabilities that the kernel programs need and this process lacks, if any.
pub fn missing_for_kernel() -> Option<String> {
    let needed: &[_] = if Capability::SysAdmin.is_held() {
        &[Capability::NetAdmin]
    } else {
        &[Capability::Bpf, Capability::NetAdmin, Capability::Perfmon]
    };
    let missing: Vec<_> = (needed.iter())
        .filter(|capability| !capability.is_held())
        .map(ToString::to_string)
        .collect();
    (!missing.is_empty()).then(|| missing.join(", "))
}

/// Before Linux 5.8 it does not, so no service manager can grant it.
pub fn kernel_has_cap_bpf() -> bool {
    let last = fs::read_to_string("/proc/sys/kernel/cap_last_cap").ok();
    (last.and_then(|text| text.trim().parse().ok()))
        .is_none_or(|last: u32| last >= Capability::Bpf as u32)
}

fn effective() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let set = status
        .lines()
        .find_map(|line| line.strip_prefix("CapEff:"))?;
    u64::from_str_radix(set.trim(), 16).ok()
}
