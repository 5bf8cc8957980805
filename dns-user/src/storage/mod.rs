//! The state directory: the edits, the serial and the last good copy of each source.

pub mod copy;
pub mod etcd;
pub mod format;
pub mod journal;
mod store;
mod stored;

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};

use self::format::FormatError;
pub use self::store::Store;

pub struct Directory {
    path: PathBuf,
    /// Holds the lock, and makes renames durable.
    handle: File,
}

#[derive(Debug, thiserror::Error)]
#[error("{} {error}", path.display())]
struct Undecodable {
    path: PathBuf,
    error: FormatError,
}

/// Adds what to do about a file that stops the start.
fn with_advice(error: anyhow::Error) -> anyhow::Error {
    let advice = match error.downcast_ref().map(|file: &Undecodable| &file.error) {
        Some(FormatError::Newer(_)) => "run the newer fabricdns, or use another --state-dir",
        Some(FormatError::Damaged(_)) => {
            "restore it from a backup, or move it away to start without what it holds"
        }
        None => return error,
    };
    anyhow!("{error}. It is left as it is: {advice}")
}

impl Directory {
    /// Nothing may be written until it is locked.
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        let handle = create(path)
            .and_then(|()| File::open(path))
            .with_context(|| {
                format!("cannot open the state directory {shown} (--state-dir names another)")
            })?;
        let path = path.to_owned();
        Ok(Self { path, handle })
    }

    pub fn lock(&self) -> Result<()> {
        let shown = self.path.display();
        match self.handle.try_lock() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => bail!(
                "the state directory {shown} is locked by another fabricdns that is already \
                 running; take its place with --replace and its --socket, or give this one its own --state-dir"
            ),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {shown}"))
            }
        }
    }

    pub fn unlock(&self) -> Result<()> {
        (self.handle.unlock()).with_context(|| format!("cannot unlock {}", self.path.display()))
    }

    /// `None` if there is no such file.
    fn read<T>(
        &self,
        name: &str,
        decode: impl FnOnce(&[u8]) -> Result<T, FormatError>,
    ) -> Result<Option<T>> {
        let path = self.path.join(name);
        let shown = path.display();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot read {shown}"))?,
        };
        decode(&bytes)
            .map(Some)
            .map_err(|error| Undecodable { path, error }.into())
    }

    /// Puts a whole file in place or leaves the old one. The rename still needs [`Self::sync`].
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<File> {
        let (path, temporary) = (self.path.join(name), self.path.join(format!("{name}.new")));
        let write = || {
            let mut file = (OpenOptions::new().write(true).create(true).truncate(true))
                .mode(0o640)
                .open(&temporary)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&temporary, &path)?;
            io::Result::Ok(file)
        };
        write()
            // What was written would only keep a full disk full.
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn sync(&self) -> Result<()> {
        (self.handle.sync_all()).with_context(|| format!("cannot sync {}", self.path.display()))
    }
}

/// Creates a directory so that it is still there after a power cut.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|p| !p.exists()).count();
    DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(&path)?;
    let mut parents = path.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}
