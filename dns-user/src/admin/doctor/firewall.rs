//! Whether the firewall lets queries reach the sockets.
//!
//! Kernel replies bypass it, so with a closed port cluster names resolve while TCP and forwarded
//! names do not. The rules are not interpreted here, but loaded by a [`Probe`] and tried.

use std::net::{IpAddr, SocketAddr};

use dns_names::text::join;

use super::{Report, Setup, probe::Probe, ruleset::read_rules};
use crate::kernel::links::{privileges::Capability, topology::Device};

pub(super) fn check(setup: &Setup<'_>, report: &mut Report) {
    let routes = routes(setup);
    if routes.is_empty() {
        return report.ok("firewall", "no address is served to other machines");
    }
    if !Capability::NetAdmin.is_held() || !Capability::SysAdmin.is_held() {
        let fix = "run `sudo fabricdns doctor`";
        return report.warning("firewall", "not checked, for lack of privileges", fix);
    }
    let by_hand = "run `dig +tcp @ADDRESS NAME` on a node";
    let rules = match read_rules() {
        Ok(rules) if rules.is_empty() => return report.ok("firewall", "there are no rules"),
        Ok(rules) => rules,
        Err(error) => {
            return report.warning("firewall", format!("not checked: {error:#}"), by_hand);
        }
    };
    for (device, server, client) in routes {
        let probe = Probe {
            topology: &setup.topology,
            device,
            server,
            client,
        };
        let (place, port) = (format!("{server} on {}", device.name), server.port());
        match probe.closed_protocols(&rules) {
            Ok(closed) if closed.is_empty() => {
                report.ok("firewall", format!("UDP and TCP reach {place}"));
            }
            Ok(closed) => report.problem(
                "firewall",
                format!(
                    "{} from {client} cannot reach {place}; kernel answers bypass the firewall \
                     and hide this, but queries left to userspace fail",
                    join(closed, " and ")
                ),
                &format!(
                    "open UDP and TCP port {port} on {} (firewalld: `firewall-cmd --permanent \
                     --zone=ZONE --add-port={port}/udp --add-port={port}/tcp`, then `--reload`)",
                    device.name
                ),
            ),
            Err(error) => {
                report.warning(
                    "firewall",
                    format!("{place} not checked: {error:#}"),
                    by_hand,
                );
            }
        }
    }
}

/// Each served address that has a subnet, with a neighbour's address in it.
fn routes<'a>(setup: &'a Setup<'_>) -> Vec<(&'a Device, SocketAddr, IpAddr)> {
    let route = |server: SocketAddr| {
        let ip = server.ip();
        let device = setup
            .topology
            .devices
            .iter()
            .find(|device| device.holds(ip))?;
        let has_scope = matches!(server, SocketAddr::V6(v6) if v6.scope_id() != 0);
        let client = (device.addresses.iter())
            .filter(|address| address.subnet.contains(&ip) && !device.is_loopback() && !has_scope)
            .flat_map(|address| {
                address
                    .subnet
                    .hosts()
                    .filter(|host| *host != address.subnet.network())
            })
            .find(|host| !device.holds(*host))?;
        Some((device, server, client))
    };
    let served = setup.selection.listen_addresses(&setup.topology);
    served.into_iter().filter_map(route).collect()
}
