//! Where the control socket and the state are by default: in the system's directories for root and
//! the packaged service, and in a user's own for anyone else.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use nix::unistd::geteuid;

pub const CONFIG_FILE: &str = "/etc/fabricdns/fabricdns.toml";
const SYSTEM_RUN_DIR: &str = "/run/fabricdns";
const SYSTEM_STATE_DIR: &str = "/var/lib/fabricdns";
const SOCKET_NAME: &str = "control.sock";

/// Where a daemon of this user listens.
pub fn socket() -> PathBuf {
    let directory = (system_dir(SYSTEM_RUN_DIR).or_else(session_dir)).unwrap_or_else(scratch_dir);
    directory.join(SOCKET_NAME)
}

/// Where to look for a daemon, in order.
pub fn sockets() -> Vec<PathBuf> {
    let own = match system_dir(SYSTEM_RUN_DIR) {
        Some(_) => [None, None],
        None => [
            session_dir(),
            Some(scratch_dir()).filter(|dir| is_private(dir)),
        ],
    };
    let directories = own.into_iter().flatten().chain([SYSTEM_RUN_DIR.into()]);
    directories.map(|dir| dir.join(SOCKET_NAME)).collect()
}

pub fn state_dir() -> PathBuf {
    system_dir(SYSTEM_STATE_DIR)
        .or_else(|| Some(own_dir("XDG_STATE_HOME")?.join("fabricdns")))
        .or_else(|| Some(own_dir("HOME")?.join(".local/state/fabricdns")))
        .unwrap_or_else(|| scratch_dir().join("state"))
}

/// Whether `path` is in the directory of a user who has no other, which a reboot may empty.
pub fn is_in_scratch_dir(path: &Path) -> bool {
    path.starts_with(scratch_dir())
}

/// Makes that directory. Its name is predictable, so one that is already there is not trusted.
pub fn claim_scratch_dir() -> Result<()> {
    let directory = scratch_dir();
    let made = DirBuilder::new().mode(0o700).create(&directory);
    ensure!(
        made.is_ok() || is_private(&directory),
        "{} is not a private directory of this user; give --socket and --state-dir",
        directory.display()
    );
    Ok(())
}

fn system_dir(path: &str) -> Option<PathBuf> {
    (geteuid().is_root() || is_ours(Path::new(path))).then(|| path.into())
}

fn session_dir() -> Option<PathBuf> {
    Some(own_dir("XDG_RUNTIME_DIR")?.join("fabricdns"))
}

fn scratch_dir() -> PathBuf {
    format!("/tmp/fabricdns-{}", geteuid()).into()
}

/// `su` and `setpriv` leave another user's directories in the environment.
fn own_dir(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(variable)?);
    (path.is_absolute() && is_ours(&path)).then_some(path)
}

fn is_ours(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() == geteuid().as_raw())
}

fn is_private(path: &Path) -> bool {
    is_ours(path) && fs::symlink_metadata(path).is_ok_and(|m| m.is_dir() && m.mode() & 0o077 == 0)
}
