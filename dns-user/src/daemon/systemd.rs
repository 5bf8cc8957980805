//! The service manager, which keeps the DNS sockets open from one daemon to the next.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use sd_notify::NotifyState::{self, FdName, FdStore, FdStoreRemove};

use crate::inherited::Inherited;

const SOCKETS: NotifyState = FdName("dns");
/// Linux takes 253.
const SOCKETS_PER_MESSAGE: usize = 200;

pub fn tell(states: &[NotifyState]) {
    warn_of(sd_notify::notify(false, states));
}

/// Must come before any thread starts, since it changes the environment.
pub fn inherit_sockets() -> Inherited {
    let mut inherited = Inherited::default();
    for descriptor in sd_notify::listen_fds().into_iter().flatten() {
        // SAFETY: the descriptor is open and meant for this process, and is listed only once.
        inherited.add(unsafe { OwnedFd::from_raw_fd(descriptor) });
    }
    inherited
}

pub fn forget_sockets() {
    tell(&[FdStoreRemove, SOCKETS]);
}

pub fn keep_sockets<'a>(sockets: impl IntoIterator<Item = BorrowedFd<'a>>) {
    for sockets in Vec::from_iter(sockets).chunks(SOCKETS_PER_MESSAGE) {
        warn_of(sd_notify::notify_with_fds(
            false,
            &[FdStore, SOCKETS],
            sockets,
        ));
    }
}

fn warn_of(outcome: std::io::Result<()>) {
    if let Err(error) = outcome {
        log::warn!("cannot notify the service manager: {error}");
    }
}
