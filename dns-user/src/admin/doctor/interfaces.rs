//! Each interface's driver, MTU and mode.

use anyhow::{Result, bail};

use super::{Report, Setup};
use crate::{
    config::Mode,
    kernel::links::{
        choice::{self, Choice},
        driver::Driver,
        pins,
        topology::Device,
    },
};

/// `refusal` is why no program would run, if that is so.
pub(super) fn check(setup: &Setup<'_>, refusal: Option<&str>, report: &mut Report) {
    let Setup {
        selection,
        topology,
        ..
    } = setup;
    for (name, device) in selection.interfaces(topology) {
        match device {
            Some(device) => {
                check_mode(setup, name, device, refusal, report);
                check_state(setup, name, device, report);
            }
            None => report.problem(
                name,
                "there is no such interface",
                "pick one from `ip link`",
            ),
        }
    }
    for address in selection.awaited(topology) {
        let finding = format!("no interface has the listen address {}", address.ip());
        if selection.names_interfaces() {
            report.warning(
                "listen",
                finding,
                "correct it, unless it is a floating address",
            );
        } else {
            let fix = "correct it, or name the interface on which it will appear";
            report.problem("listen", finding, fix);
        }
    }
}

fn check_mode(
    setup: &Setup<'_>,
    name: &str,
    device: &Device,
    refusal: Option<&str>,
    report: &mut Report,
) {
    let driver = Driver::of(device);
    let facts = format!("driver {}, MTU {}", driver.name, device.mtu);
    let mut served = setup.daemon.iter().flat_map(|daemon| &daemon.interfaces);
    let served = served.find(|interface| interface.name == name);
    let owns_xdp = match served {
        Some(served) => matches!(served.mode, Mode::Native | Mode::Generic),
        None => pins::holds_xdp(&setup.pin_dir, device.index),
    };
    let mode = match (served, attainable(setup, device, owns_xdp, refusal)) {
        (Some(served), _) => {
            let finding = format!("{facts}; served in {} mode: {}", served.mode, served.reason);
            report.ok(name, finding);
            Some(served.mode)
        }
        (None, Ok(Choice { mode, reason })) => {
            report.ok(
                name,
                format!("{facts}; would be served in {mode} mode: {reason}"),
            );
            Some(mode)
        }
        (None, Err(error)) => {
            let finding = format!("{facts}; {} mode cannot be had: {error}", setup.mode);
            report.problem(name, finding, "use --mode auto");
            None
        }
    };
    let is_native = mode == Some(Mode::Native);
    if is_native && let Some(risk) = choice::risk_of_native(device) {
        report.warning(name, risk, "use --mode auto");
    }
    if is_native != owns_xdp
        && mode.is_some_and(|it| it != Mode::Generic)
        && driver.may_reset_at_attach()
    {
        let (step, fix) = match is_native {
            true => (
                "the first attach",
                "start at a quiet time, or use --mode tc, which never does",
            ),
            false => (
                "removing the earlier daemon's program",
                "start at a quiet time",
            ),
        };
        let finding =
            format!("for XDP, {step} resets the card's queues, and the link may drop for seconds");
        report.warning(name, finding, fix);
    }
    if device.has_xdp_program && !owns_xdp {
        let fix = format!("for native mode remove it; `ip link show dev {name}` names it");
        report.warning(
            name,
            "another XDP program is attached, and sees queries first",
            &fix,
        );
    }
}

fn attainable(
    setup: &Setup<'_>,
    device: &Device,
    owns_xdp: bool,
    refusal: Option<&str>,
) -> Result<Choice> {
    if let Some(reason) = refusal {
        return Ok(Choice::new(Mode::Userspace, reason));
    }
    let choice = Choice::first(setup.mode, device, &setup.topology, owns_xdp)?;
    if choice.mode == Mode::Native
        && let Some(obstacle) = Driver::of(device).obstacle(device.mtu)
    {
        bail!(obstacle);
    }
    Ok(choice)
}

fn check_state(setup: &Setup<'_>, name: &str, device: &Device, report: &mut Report) {
    if !device.is_up {
        report.problem(
            name,
            "it is down",
            &format!("run `ip link set dev {name} up`"),
        );
    } else if device.addresses.is_empty() {
        match setup.topology.master_of(device) {
            Some(master) => {
                let finding = format!("it has no address and belongs to {}", master.name);
                report.problem(name, finding, &format!("serve {} instead", master.name));
            }
            None => report.warning(name, "it has no address", "add one; it is served at once"),
        }
    }
}
