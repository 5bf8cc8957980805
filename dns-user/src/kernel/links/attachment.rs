//! A program on a device.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result};

use super::{
    bpf_link::{BpfLink, Hook},
    clsact::Filter,
};

/// Dropping it detaches only a link that has no pin.
#[derive(Debug)]
pub(super) struct Attachment {
    pub(super) ifindex: u32,
    pub(super) mechanism: Mechanism,
    /// An earlier daemon made it, so a start that fails leaves it in place.
    pub(super) is_inherited: bool,
}

#[derive(Debug)]
pub(super) enum Mechanism {
    Link {
        link: BpfLink,
        hook: Hook,
        pin: Option<PathBuf>,
    },
    Filter(Filter),
}

impl Attachment {
    /// `None` for a clsact filter.
    pub(super) fn hook(&self) -> Option<Hook> {
        match self.mechanism {
            Mechanism::Link { hook, .. } => Some(hook),
            Mechanism::Filter(_) => None,
        }
    }

    pub(super) fn is_xdp(&self) -> bool {
        matches!(self.hook(), Some(Hook::Native | Hook::Generic))
    }

    pub(super) fn outlasts_daemon(&self) -> bool {
        !matches!(self.mechanism, Mechanism::Link { pin: None, .. })
    }

    /// False once the device was deleted or someone removed the program.
    pub(super) fn is_live(&self) -> bool {
        match &self.mechanism {
            Mechanism::Link { link, .. } => link.ifindex() == Some(self.ifindex),
            Mechanism::Filter(filter) => filter.exists(),
        }
    }

    pub(super) fn remove(self) -> Result<()> {
        let removed = match &self.mechanism {
            Mechanism::Link { link, pin, .. } => {
                link.detach()
                    .and_then(|()| match pin.as_ref().map_or(Ok(()), fs::remove_file) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                        unpinned => unpinned,
                    })
            }
            Mechanism::Filter(filter) => filter.remove(),
        };
        removed.with_context(|| {
            format!(
                "cannot detach from the interface with index {}",
                self.ifindex
            )
        })
    }

    pub(super) fn remove_or_warn(self) {
        if let Err(error) = self.remove() {
            log::warn!("{error:#}");
        }
    }
}

/// Tries every one, and reports the first failure.
pub(super) fn remove_all(attachments: impl IntoIterator<Item = Attachment>) -> Result<()> {
    let results: Vec<_> = attachments.into_iter().map(Attachment::remove).collect();
    results.into_iter().collect()
}
