//! Each interface's driver, MTU and mode.

use anyhow::{Result, bail};

use super::{Report, Setup, driver};
use crate::{
    config::Mode,
    kernel::links::{choice::Choice, pins, topology::Device},
};

/// About where the drivers of fast cards stop taking XDP without frags.
const SINGLE_BUFFER_MTU: u32 = 3046;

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
    let facts = format!("driver {}, MTU {}", driver::name(device), device.mtu);
    let mut served = setup.daemon.iter().flat_map(|daemon| &daemon.interfaces);
    let served = served.find(|interface| interface.name == name);
    let owns_xdp = match served {
        Some(served) => matches!(served.mode, Mode::Native | Mode::Generic),
        None => pins::holds_xdp(&setup.pin_dir, device.index),
    };
    match (served, attainable(setup, device, owns_xdp, refusal)) {
        (Some(served), _) => {
            report.ok(
                name,
                format!("{facts}; served in {} mode: {}", served.mode, served.reason),
            );
        }
        (None, Ok(Choice { mode, reason })) => {
            report.ok(
                name,
                format!("{facts}; would be served in {mode} mode: {reason}"),
            );
        }
        (None, Err(error)) => {
            let finding = format!("{facts}; {} mode cannot be had: {error}", setup.mode);
            report.problem(name, finding, "use --mode auto");
        }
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
    if choice.mode != Mode::Native {
        return Ok(choice);
    }
    let support = driver::xdp_support(device);
    let doubt = if support.is_a_guess {
        ", judging by its name"
    } else {
        ""
    };
    let obstacle = if !support.is_native {
        "the driver has no native XDP"
    } else if device.mtu > SINGLE_BUFFER_MTU && !support.has_frags {
        "the driver has no XDP frags for this MTU"
    } else {
        return Ok(Choice::new(
            Mode::Native,
            format!("the driver supports XDP{doubt}"),
        ));
    };
    match setup.mode {
        Mode::Auto => Ok(Choice::new(Mode::Tc, format!("{obstacle}{doubt}"))),
        _ => bail!("{obstacle}{doubt}"),
    }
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
