//! Privileges, kernel features and the bpffs.

use std::{fs, os::fd::AsFd, path::Path};

use anyhow::Result;
use nix::unistd::{AccessFlags, eaccess};

use super::{Report, Setup};
use crate::{
    config::Mode,
    kernel,
    kernel::{
        TcEntry, links,
        links::{pins, pins::Unusable, privileges, privileges::Capability},
    },
};

/// Returns why no program would run, if that is so.
pub(super) fn check(setup: &Setup<'_>, report: &mut Report) -> Option<String> {
    let userspace_only = links::userspace_only(setup.mode, &setup.selection, &setup.topology);
    if setup.daemon.is_none() {
        check_low_ports(setup, report);
    }
    if let Some(missing) = privileges::missing_for_kernel() {
        let finding = format!("this process lacks {missing}, so the kernel was not examined");
        match (&userspace_only, setup.daemon) {
            (Err(_), None) => {
                let fix = "run as root, or serve with --mode userspace";
                report.problem("privileges", finding, fix);
            }
            _ => report.warning("privileges", finding, "run `sudo fabricdns doctor`"),
        }
        return userspace_only.unwrap_or_default();
    }
    report.ok("privileges", "enough to answer in the kernel");
    if let Ok(Some(reason)) = userspace_only {
        return Some(reason);
    }
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let linux = format!("Linux {}", release.trim());
    match features(setup) {
        Ok(features) => report.ok(
            "kernel",
            format!("{linux} accepts the programs; {features}"),
        ),
        Err(error) => {
            let finding = format!("{linux}: {error:#}");
            let fix = "use Linux 5.10 or later, outside a user namespace, with bpf(2) allowed";
            match setup.mode {
                Mode::Auto => report.warning("kernel", finding, fix),
                _ => report.problem("kernel", finding, fix),
            }
            return Some("the kernel refuses the programs".into());
        }
    }
    check_pin_dir(&setup.pin_dir, report);
    None
}

/// Has the verifier read each program. They are freed again without ever being attached.
fn features(setup: &Setup<'_>) -> Result<String> {
    let mut programs = kernel::load(&[53])?.programs;
    programs.xdp(false)?;
    programs.tc(TcEntry::Loopback)?;
    let interfaces = setup.selection.interfaces(&setup.topology).into_iter();
    for entry in interfaces.filter_map(|(_, device)| device?.framing.tc_entry()) {
        programs.tc(entry)?;
    }
    let tc = match links::has_tcx(programs.tc(TcEntry::Ethernet)?.fd()?.as_fd()) {
        true => "tcx",
        false => "clsact",
    };
    let frags = if programs.xdp(true).is_ok() {
        "with"
    } else {
        "without"
    };
    Ok(format!("XDP {frags} frags, tc through {tc}"))
}

fn check_pin_dir(dir: &Path, report: &mut Report) {
    let usable = pins::nearest_on_bpffs(dir).and_then(|nearest| {
        eaccess(&nearest, AccessFlags::W_OK | AccessFlags::X_OK)
            .map_err(|error| Unusable::Io(error.into()))
    });
    let dir = dir.display();
    match usable {
        Ok(()) => report.ok("bpffs", format!("links can be pinned in {dir}")),
        Err(problem) => report.warning(
            "bpffs",
            format!("a restart leaves a gap, since nothing can be pinned in {dir}: {problem}"),
            problem.remedy(),
        ),
    }
}

fn check_low_ports(setup: &Setup<'_>, report: &mut Report) {
    let setting = fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start");
    let first_open = (setting.ok())
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(1024);
    let needed = Capability::NetBindService;
    if let Some(port) = (setup.selection.ports().into_iter()).find(|&port| port < first_open)
        && !needed.is_held()
    {
        let fix = format!("run as root, or listen on a port from {first_open} up");
        report.problem("privileges", format!("port {port} needs {needed}"), &fix);
    }
}
