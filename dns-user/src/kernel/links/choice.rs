//! Which mode to try first on a device, and why.

use anyhow::{Result, bail};

use super::topology::{Device, Framing, Topology};
use crate::config::Mode;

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
        let foreign_xdp = device.has_xdp_program && !owns_xdp;
        let unreadable = match device.framing {
            Framing::Ethernet { .. } | Framing::Loopback => None,
            Framing::InfiniBand => Some("IP over InfiniBand is not Ethernet"),
            Framing::Other => Some("the link is not Ethernet"),
        };
        Ok(match (asked, unreadable) {
            (Mode::Auto, Some(reason)) => Self::new(Mode::Userspace, reason),
            (Mode::Native | Mode::Generic | Mode::Tc, Some(reason)) => bail!(reason),
            (Mode::Native | Mode::Generic, None) if foreign_xdp => bail!(FOREIGN_XDP),
            (Mode::Auto, None) if foreign_xdp => Self::new(Mode::Tc, FOREIGN_XDP),
            (Mode::Auto, None) => match against_native(device, topology) {
                Some(reason) => Self::new(Mode::Tc, reason),
                None => Self::new(Mode::Native, "the driver supports XDP"),
            },
            _ => Self::new(asked, "as requested"),
        })
    }
}

pub(super) const FOREIGN_XDP: &str = "another XDP program is attached to the device";

fn against_native(device: &Device, topology: &Topology) -> Option<String> {
    if device.is_loopback() {
        return Some("for this machine's own queries".into());
    }
    if let Some(kind @ ("vlan" | "bridge")) = device.kind.as_deref() {
        return Some(format!("a {kind} device has no native XDP"));
    }
    let mut receivers = [device].into_iter().chain(topology.members_of(device));
    receivers.find_map(|receiver| {
        if let Some(vlan) = topology.vlan_on(receiver) {
            let name = &vlan.name;
            Some(format!(
                "it carries the VLAN {name}, whose tag XDP may not see"
            ))
        } else if receiver.is_a("veth") {
            Some("a native XDP reply can be lost silently on veth".into())
        } else if receiver != device && receiver.has_xdp_program {
            let name = &receiver.name;
            Some(format!(
                "another XDP program is attached to its member {name}"
            ))
        } else {
            None
        }
    })
}
