//! Finds what keeps this machine from serving well, and says how to fix it.
//!
//! It may run beside a daemon in production, so it attaches nothing and binds no served port.

mod firewall;
mod interfaces;
mod kernel;
pub mod pointers;
mod ports;
mod probe;
mod report;
mod ruleset;
mod upstreams;

use std::path::PathBuf;

pub use self::report::Report;
use crate::{
    admin::{Misses, control::Client},
    config::{Config, Mode},
    kernel::links::{selection::Selection, topology::Topology},
    status::Status,
};

/// What is examined: the settings, completed by what a running daemon says about itself.
struct Setup<'a> {
    daemon: Option<&'a Status>,
    topology: Topology,
    selection: Selection,
    mode: Mode,
    pin_dir: PathBuf,
}

pub async fn run(config: &Config, client: &Client) -> Report {
    let mut report = Report::default();
    let status = daemon(client, &mut report);
    let daemon = status.as_ref();
    match Topology::read() {
        Ok(topology) => {
            let setup = Setup {
                selection: selection(config, daemon, &topology, &mut report),
                pin_dir: daemon.map_or(config.pin_dir.clone(), |it| it.pin_dir.clone().into()),
                mode: config.mode,
                daemon,
                topology,
            };
            let refusal = kernel::check(&setup, &mut report);
            interfaces::check(&setup, refusal.as_deref(), &mut report);
            ports::check(&setup, &mut report);
            firewall::check(&setup, &mut report);
        }
        Err(error) => report.problem("interfaces", format!("{error:#}"), "allow netlink sockets"),
    }
    upstreams::check(config, daemon, &mut report).await;
    pointers::check(config, daemon.map(|_| client), &mut report).await;
    report
}

fn daemon(client: &Client, report: &mut Report) -> Option<Status> {
    let status = match client.status_if_running() {
        Ok(Some(status)) => status,
        Ok(None) => {
            report.ok("daemon", "not running");
            return None;
        }
        Err(error) => {
            report.problem("daemon", format!("{error:#}"), "see the daemon's log");
            return None;
        }
    };
    report.ok(
        "daemon",
        format!("version {} runs as process {}", status.version, status.pid),
    );
    if let Some(error) = &status.kernel_error {
        let finding = format!("the kernel answers nothing: {error}");
        report.problem(
            "daemon",
            finding,
            "free some memory, then run `fabricdns reload`",
        );
    }
    for warning in status.warnings.iter().filter(|it| Misses::is_warning(it)) {
        let fix = "look for another XDP or tc program on the link, and for the limits in the manual's page on links";
        report.warning("daemon", warning, fix);
    }
    for source in status.sources.iter().filter(|source| !source.ok) {
        let error = source.error.as_deref().unwrap_or("it has not been read");
        let fix = "repair it; its last good copy is served until then";
        report.problem("sources", format!("{}: {error}", source.name), fix);
    }
    Some(status)
}

fn selection(
    config: &Config,
    daemon: Option<&Status>,
    topology: &Topology,
    report: &mut Report,
) -> Selection {
    if !config.interfaces.is_empty() || !config.listen.is_empty() {
        return Selection::of(config);
    }
    if let Some(daemon) = daemon {
        let names: Vec<_> = daemon.interfaces.iter().map(|it| it.name.clone()).collect();
        return Selection::new(&names, &daemon.listen);
    }
    report.warning(
        "settings",
        "they name no interface, so every one with an address is examined",
        "set `interfaces`, or give --interface",
    );
    let names: Vec<_> = (topology.devices.iter())
        .filter(|device| !device.is_loopback() && !device.addresses.is_empty())
        .map(|device| device.name.clone())
        .collect();
    Selection::new(&names, &[])
}
