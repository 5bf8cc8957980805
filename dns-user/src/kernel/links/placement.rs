//! Brings the programs on the devices in line with the settings and the topology.

use std::{mem, path::Path};

use anyhow::{Result, anyhow};

use super::{
    attach::{Attacher, Outcome},
    attachment::{Attachment, remove_all},
    choice::{self, Choice},
    pins::{self, PinDir, Unusable},
    privileges::Capability,
    topology::{Device, Topology},
};
use crate::{config::Mode, kernel::Programs, status};

/// An interface to serve.
pub(super) struct Target<'a> {
    pub(super) name: &'a str,
    /// `None` while there is no such device.
    pub(super) device: Option<&'a Device>,
    pub(super) mode: Mode,
}

pub(super) struct Placements {
    attacher: Attacher,
    pin_dir: Result<PinDir, Unusable>,
    placed: Vec<Placed>,
}

struct Placed {
    status: status::Interface,
    attachment: Option<Attachment>,
    /// What a mode that was asked for could do to the machine's network.
    risk: Option<String>,
    /// The device as it was at the last attempt, which is not repeated until it differs.
    tried_on: Option<Device>,
}

impl Placements {
    /// Finds what an earlier daemon left. Without programs, everything is served from userspace.
    pub(super) fn inherit(
        programs: Result<Programs, String>,
        pin_path: &Path,
        state_dir: &Path,
        topology: &Topology,
    ) -> Self {
        let pin_dir = match programs {
            Ok(_) => PinDir::create(pin_path),
            Err(_) => PinDir::open(pin_path),
        };
        if let (Ok(_), Err(problem)) = (&programs, &pin_dir) {
            log::warn!(
                "running unpinned, so a restart will leave a gap: cannot use {}: {problem}; {}",
                pin_path.display(),
                problem.remedy()
            );
        }
        let filter_owner = pins::filter_owner(match pin_dir {
            // The filters under that name are the other daemon's.
            Err(Unusable::InUse) => state_dir,
            _ => pin_path,
        });
        let mut unclaimed = Vec::new();
        match pin_dir.as_ref().map(PinDir::inherit) {
            Ok(Ok((links, _))) => unclaimed.extend(links),
            Ok(Err(error)) => log::warn!("{error:#}"),
            Err(_) => {}
        }
        if Capability::NetAdmin.is_held() {
            unclaimed.extend(pins::inherit_filters(filter_owner, topology));
        }
        Self {
            attacher: Attacher {
                programs,
                filter_owner,
                unclaimed,
            },
            pin_dir,
            placed: Vec::new(),
        }
    }

    /// Obeys each mode other than `auto`, or fails and removes what it has newly attached.
    pub(super) fn start(&mut self, targets: &[Target<'_>], topology: &Topology) -> Result<()> {
        // Replacing an inherited program cannot be undone, so what is likelier to fail goes first.
        let mut order: Vec<_> = targets.iter().enumerate().collect();
        order.sort_by_key(|(_, target)| (target.mode == Mode::Auto, self.inherits(target)));
        let mut outcomes = Vec::new();
        for (position, target) in order {
            match self.place(target, topology) {
                Ok(outcome) => outcomes.push((position, Placed::new(target, outcome))),
                Err(error) => {
                    (outcomes.into_iter())
                        .filter_map(|(_, placed)| placed.attachment)
                        .chain(self.attacher.unclaimed.drain(..))
                        .filter(|attachment| !attachment.is_inherited)
                        .for_each(Attachment::remove_or_warn);
                    let (name, mode) = (target.name, target.mode);
                    return Err(anyhow!(
                        "cannot serve {name} in {mode} mode: {error:#}; \
                         --mode auto takes the best mode that works"
                    ));
                }
            }
        }
        outcomes.sort_by_key(|(position, _)| *position);
        self.placed = outcomes.into_iter().map(|(_, placed)| placed).collect();
        self.settle(&[]);
        Ok(())
    }

    /// Follows a change. Nothing is fatal now: what cannot be attached is served from userspace.
    pub(super) fn update(&mut self, targets: &[Target<'_>], topology: &Topology) {
        let before = self.status();
        let mut earlier = mem::take(&mut self.placed);
        let kept: Vec<_> = (targets.iter())
            .map(|target| {
                let position = earlier
                    .iter()
                    .position(|placed| placed.suits(target, topology))?;
                Some(earlier.swap_remove(position))
            })
            .collect();
        for attachment in earlier.into_iter().filter_map(|placed| placed.attachment) {
            if attachment.is_live() {
                self.attacher.unclaimed.push(attachment);
            } else {
                attachment.remove_or_warn();
            }
        }
        for (target, kept) in targets.iter().zip(kept) {
            let placed = kept.unwrap_or_else(|| {
                let outcome = self.place(target, topology).unwrap_or_else(|error| {
                    let reason = format!("cannot use {} mode: {error:#}", target.mode);
                    (Choice::new(Mode::Userspace, reason), None)
                });
                Placed::new(target, outcome)
            });
            self.placed.push(placed);
        }
        self.settle(&before);
    }

    pub(super) fn status(&self) -> Vec<status::Interface> {
        self.placed
            .iter()
            .map(|placed| placed.status.clone())
            .collect()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let warning = |placed: &Placed| {
            let (name, risk) = (&placed.status.name, placed.risk.as_ref()?);
            Some(format!("{name} is in native mode as requested, but {risk}"))
        };
        self.placed.iter().filter_map(warning).collect()
    }

    /// The devices that have a program.
    pub(super) fn attached(&self) -> Vec<u32> {
        let attachments = self.placed.iter().flat_map(|placed| &placed.attachment);
        attachments.map(|attachment| attachment.ifindex).collect()
    }

    pub(super) fn outlasts_daemon(&self) -> bool {
        (self
            .placed
            .iter()
            .filter_map(|placed| placed.attachment.as_ref()))
        .any(Attachment::outlasts_daemon)
    }

    pub(super) fn into_programs(self) -> Result<Programs> {
        self.attacher.programs.map_err(|reason| anyhow!(reason))
    }

    pub(super) fn detach(self) -> Result<()> {
        remove_all(
            self.placed
                .into_iter()
                .filter_map(|placed| placed.attachment),
        )
    }

    fn inherits(&self, target: &Target<'_>) -> bool {
        let index = target.device.map(|device| device.index);
        (self.attacher.unclaimed.iter()).any(|old| Some(old.ifindex) == index)
    }

    fn place(&mut self, target: &Target<'_>, topology: &Topology) -> Result<Outcome> {
        let Some(device) = target.device else {
            let reason = "the interface is gone; waiting for it to return";
            return Ok((Choice::new(Mode::Userspace, reason), None));
        };
        let owns_xdp =
            (self.attacher.unclaimed.iter()).any(|old| old.ifindex == device.index && old.is_xdp());
        let choice = Choice::first(target.mode, device, topology, owns_xdp)?;
        match target.mode {
            Mode::Auto => Ok(self.attacher.attach_or_fall_back(device, choice)),
            _ => self.attacher.attach(device, choice),
        }
    }

    /// The new programs are in place, so the old ones can go without leaving a gap.
    fn settle(&mut self, before: &[status::Interface]) {
        (self.attacher.unclaimed.drain(..)).for_each(Attachment::remove_or_warn);
        for placed in &mut self.placed {
            if let (Ok(pin_dir), Some(attachment)) = (&self.pin_dir, &mut placed.attachment)
                && let Err(error) = pin_dir.pin(attachment)
            {
                log::warn!("running unpinned, so a restart will leave a gap: {error:#}");
            }
            if !before.contains(&placed.status) {
                let status::Interface { name, mode, reason } = &placed.status;
                log::info!("serving {name} in {mode} mode: {reason}");
            }
        }
    }
}

impl Placed {
    fn new(target: &Target<'_>, (Choice { mode, reason }, attachment): Outcome) -> Self {
        let name = target.name.to_owned();
        let native = target.device.filter(|_| mode == Mode::Native);
        Self {
            risk: native.and_then(choice::risk_of_native),
            status: status::Interface { name, mode, reason },
            attachment,
            tried_on: target.device.cloned(),
        }
    }

    /// A program that works stays even if a faster mode opens up, since attaching native XDP
    /// resets many a card's queues, and another tool may only be replacing its own program.
    fn suits(&self, target: &Target<'_>, topology: &Topology) -> bool {
        let (Some(attachment), Some(device)) = (&self.attachment, target.device) else {
            return self.status.name == target.name && self.tried_on.as_ref() == target.device;
        };
        let became_unsafe = self.status.mode == Mode::Native
            && !Choice::first(target.mode, device, topology, true)
                .is_ok_and(|choice| choice.mode == Mode::Native);
        // A bond is Ethernet until its first member makes it InfiniBand.
        let entry = |device: &Device| device.framing.tc_entry();
        self.status.name == target.name
            && self.tried_on.as_ref().and_then(entry) == entry(device)
            && attachment.ifindex == device.index
            && !became_unsafe
            && attachment.is_live()
    }
}
