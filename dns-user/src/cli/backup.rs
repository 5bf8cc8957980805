//! `fabricdns backup`

use std::{
    fs::{self, File, OpenOptions},
    io::{self, IsTerminal, Write},
    os::unix::fs::OpenOptionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use data_encoding::BASE64;
use dns_names::text::count;

use super::output;
use crate::{
    admin::control::{Client, Request},
    storage::backup,
};

/// Save the edits of the running daemon to a file
///
/// The file has all edits as they were at one moment, whether the state directory or etcd holds
/// them. It has neither the sources nor the settings.
#[derive(clap::Args)]
pub struct Args {
    /// It is replaced only once the backup is whole. - writes standard output
    file: PathBuf,
}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        let is_piped = matches!(self.file.to_str(), Some("-" | "/dev/stdout"));
        ensure!(
            !(is_piped && io::stdout().is_terminal()),
            "a backup is not text; name a file, or redirect the output"
        );
        let bytes = BASE64.decode(output::collect(daemon, &Request::Backup)?.as_bytes())?;
        let backup = backup::decode(&bytes).context("the daemon's backup cannot be read back")?;
        if is_piped {
            let mut stdout = io::stdout().lock();
            let written = stdout.write_all(&bytes).and_then(|()| stdout.flush());
            return written.context("cannot write the output");
        }
        write(&self.file, &bytes)
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        let names = count(backup.edits.len(), "edited name");
        output::print(&format!("saved {names}; serial {}\n", backup.serial))
    }
}

/// The file is written here, with the caller's permissions and not the daemon's.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A rename would put a file in the place of a device or a named pipe.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    let path = path.canonicalize().or_else(|_| path::absolute(path))?;
    let temporary = path.with_added_extension(format!("{:08x}.new", rand::random::<u32>()));
    let mut file = (OpenOptions::new().write(true).create_new(true))
        .mode(0o640)
        .open(&temporary)?;
    (old.map_or(Ok(()), |old| file.set_permissions(old.permissions())))
        .and_then(|()| file.write_all(bytes))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&temporary, &path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    (path.parent()).map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}
