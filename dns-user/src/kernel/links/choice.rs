//! Which mode to try first on a device, and why.

use anyhow::{Result, bail};

use super::{
    driver::Driver,
    topology::{Device, Framing, Topology},
};
use crate::config::Mode;

pub(super) const FOREIGN_XDP: &str = "another XDP program is attached to the device";

/// A mode other than [`Mode::Auto`], with its reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    pub mode: Mode,
    pub reason: String,
}

impl Choice {
    pub fn new(mode: Mode, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { mode, reason }
    }

    /// Fails if the mode that was asked for is known not to work on the device.
    pub fn first(
        asked: Mode,
        device: &Device,
        topology: &Topology,
        owns_xdp: bool,
    ) -> Result<Self> {
        let against_xdp = match device.framing {
            Framing::InfiniBand => Some("IP over InfiniBand is not Ethernet, which XDP needs"),
            Framing::Tunnel => Some("a tunnel is not Ethernet, which XDP needs"),
            _ => (device.has_xdp_program && !owns_xdp).then_some(FOREIGN_XDP),
        };
        Ok(
            match (asked, against_kernel(device, topology), against_xdp) {
                (Mode::Userspace, ..) | (Mode::Tc, None, _) => Self::new(asked, "as requested"),
                (Mode::Auto, Some(reason), _) => Self::new(Mode::Userspace, reason),
                (Mode::Auto, None, Some(reason)) => Self::new(Mode::Tc, reason),
                (Mode::Auto, None, None) => match against_native(device, topology) {
                    Some(reason) => Self::new(Mode::Tc, reason),
                    None => Self::new(Mode::Native, "the driver supports XDP"),
                },
                (_, Some(reason), _) | (_, _, Some(reason)) => bail!(reason),
                (_, None, None) => Self::new(asked, "as requested"),
            },
        )
    }
}

/// What native XDP on the device could do to the machine's own network.
pub fn risk_of_native(device: &Device) -> Option<String> {
    if device.is_a("bond") {
        let risk = "a bond with an XDP program refuses members that cannot take it, \
                    and with LACP it can drop replies";
        return Some(risk.into());
    }
    Driver::of(device).risk()
}

fn against_kernel(device: &Device, topology: &Topology) -> Option<&'static str> {
    let is_member = topology.master_of(device).is_some_and(|it| it.is_a("bond"));
    match device.framing {
        Framing::Other => {
            Some("the link is not Ethernet, IP over InfiniBand or a tunnel with one far end")
        }
        Framing::InfiniBand if is_member => Some("a reply must leave by the bond, not its member"),
        _ => None,
    }
}

fn against_native(device: &Device, topology: &Topology) -> Option<String> {
    if device.is_loopback() {
        return Some("for this machine's own queries".into());
    }
    if let Some(kind @ ("vlan" | "bridge" | "macvlan")) = device.kind.as_deref() {
        return Some(format!("a {kind} device has no native XDP"));
    }
    if let Some(vlan) = topology.stacked_on(device, "vlan").next() {
        let name = &vlan.name;
        return Some(format!(
            "it carries the VLAN {name}, whose tag XDP may not see"
        ));
    }
    if device.is_a("veth") {
        return Some("a native XDP reply can be lost silently on veth".into());
    }
    if device.is_a("bond") {
        return risk_of_native(device);
    }
    let driver = Driver::of(device);
    driver.obstacle(device.mtu).or_else(|| driver.risk())
}
