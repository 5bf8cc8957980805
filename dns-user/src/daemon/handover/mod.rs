//! `serve --replace`: how a daemon that has loaded everything takes the place of a running one.
//!
//! ```text
//! new                                   old
//!     ── replace, on the control socket ─►  finishes its changes, and stops reading and writing
//!     ◄─ socket ... socket, offer ────────
//! reads the last edits, and attaches
//!     ── commit ─────────────────────────►  unlocks the state directory
//!     ◄─ committed ───────────────────────
//! serves                                    finishes its replies
//!     ◄─ connection ... connection ───────  exits
//! ```
//!
//! Up to `committed` the new daemon has read no query and written nothing, so the old one can
//! always go on. Daemons of different versions speak this, so messages may only be added.

mod give;
mod take;

use std::{
    io::{self, IoSlice, IoSliceMut},
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    time::SystemTime,
};

use anyhow::{Result, ensure};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
};

pub use self::{
    give::{Outcome, give},
    take::{Predecessor, Successor},
};

/// Room for the unanswered input of a connection.
const MAX_MESSAGE_BYTES: u32 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    /// Carries a listening socket.
    Socket,
    Offer(Offer),
    Commit,
    Committed,
    /// The old daemon serves on, and says why.
    Refused(String),
    /// Carries a client's TCP connection.
    Connection {
        input: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
struct Offer {
    /// Device and inode.
    state_dir: Option<(u64, u64)>,
    reloads: Reloads,
}

/// When a reload was last in progress, which a daemon that was loading then may have missed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reloads {
    pub any: Option<SystemTime>,
    pub forced: Option<SystemTime>,
}

fn identity(directory: &Path) -> Option<(u64, u64)> {
    directory
        .metadata()
        .ok()
        .map(|found| (found.dev(), found.ino()))
}

/// Each message is one byte with which a descriptor may come, a length, and JSON.
pub struct Channel(UnixStream);

impl Channel {
    async fn send(&mut self, message: &Message, socket: Option<BorrowedFd<'_>>) -> Result<()> {
        let sockets = Vec::from_iter(socket.map(|socket| socket.as_raw_fd()));
        let rights = Vec::from_iter(socket.map(|_| ControlMessage::ScmRights(&sockets)));
        let send = || {
            Ok(sendmsg::<()>(
                self.0.as_raw_fd(),
                &[IoSlice::new(&[0])],
                &rights,
                MsgFlags::MSG_NOSIGNAL,
                None,
            )?)
        };
        self.0.async_io(Interest::WRITABLE, send).await?;
        let json = serde_json::to_vec(message)?;
        let length = u32::try_from(json.len())?.to_be_bytes();
        Ok(self
            .0
            .write_all(&[&length, json.as_slice()].concat())
            .await?)
    }

    /// `None` once the other daemon has gone.
    async fn receive(&mut self) -> Result<Option<(Message, Option<OwnedFd>)>> {
        let receive = || receive_first_byte(self.0.as_raw_fd());
        let socket = match self.0.async_io(Interest::READABLE, receive).await {
            Ok((0, _)) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(None),
            received => received?.1,
        };
        let length = self.0.read_u32().await?;
        ensure!(length <= MAX_MESSAGE_BYTES, "a message is too long");
        let mut json = vec![0; length as usize];
        self.0.read_exact(&mut json).await?;
        Ok(Some((serde_json::from_slice(&json)?, socket)))
    }

    /// Returns once the other daemon has gone. Cancel-safe.
    pub async fn closed(&mut self) {
        while self.0.read_u8().await.is_ok() {}
    }
}

fn receive_first_byte(channel: RawFd) -> io::Result<(usize, Option<OwnedFd>)> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let received = recvmsg::<()>(
        channel,
        &mut buffers,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let mut socket = None;
    for message in received.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = message {
            for descriptor in descriptors {
                // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
                socket = Some(unsafe { OwnedFd::from_raw_fd(descriptor) });
            }
        }
    }
    Ok((received.bytes, socket))
}
