//! The control socket's place in the file system.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::ErrorKind,
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
        net::UnixListener,
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use nix::sys::stat::{Mode, fchmod};
use socket2::{Domain, SockAddr, Socket, Type};

const OWNER_AND_GROUP: u32 = 0o660;
/// A Slurm hook may call from every node at once.
const BACKLOG: i32 = 4096;

/// Removes the socket on drop, unless another daemon has taken the path since.
pub struct SocketFile {
    path: PathBuf,
    /// `None` once it is the next daemon's.
    identity: Option<(u64, u64)>,
}

impl SocketFile {
    pub fn claim(path: &Path) -> Self {
        Self {
            path: path.into(),
            identity: identity(path),
        }
    }

    pub fn leave(&mut self) {
        self.identity = None;
    }
}

pub fn listen(path: &Path) -> Result<(UnixListener, SocketFile)> {
    let address = SockAddr::unix(path)?;
    if let Some(directory) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(directory)?;
    }
    remove_stale(path, &address)?;
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // The file is born with this mode less the umask, so it is never open to others.
    fchmod(&socket, Mode::from_bits_truncate(OWNER_AND_GROUP))?;
    socket.bind(&address)?;
    let file = SocketFile::claim(path);
    fs::set_permissions(path, Permissions::from_mode(OWNER_AND_GROUP))?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok((socket.into(), file))
}

fn remove_stale(path: &Path, address: &SockAddr) -> Result<()> {
    let found = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    ensure!(
        found.file_type().is_socket(),
        "a file that is not a socket is there"
    );
    let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    probe.set_nonblocking(true)?;
    match probe.connect(address) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(fs::remove_file(path)?),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
        _ => bail!("another daemon is already running there; --replace takes its place"),
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let file = fs::symlink_metadata(path).ok()?;
    Some((file.dev(), file.ino()))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.identity.is_some() && identity(&self.path) == self.identity {
            // A socket that stays is replaced at the next start.
            let _ = fs::remove_file(&self.path);
        }
    }
}
