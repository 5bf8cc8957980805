//! Reads files, and those they include, within the limits.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::limits;

/// Files that each include the next several times multiply, however small they are.
const MAX_INCLUSIONS: usize = 10_000;

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    read_regular(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_regular(path: &Path) -> Result<Vec<u8>> {
    if path == Path::new("/dev/null") {
        return Ok(Vec::new());
    }
    let metadata = fs::metadata(path)?;
    ensure!(!metadata.is_dir(), "it is a directory; name a file in it");
    ensure!(
        metadata.is_file(),
        "it is a pipe, socket or device; save the inventory in a regular file"
    );
    check_size(metadata.len())?;
    // The file may have been replaced or have grown since, so neither check is relied on.
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limits::SOURCE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    Ok(bytes)
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= limits::SOURCE_BYTES,
        "the inventory is larger than the limit of {} MiB",
        limits::SOURCE_BYTES >> 20
    );
    Ok(())
}

/// The files being read, outermost first, and what the inventory has cost so far.
pub(super) struct Includes {
    directory: PathBuf,
    open: Vec<PathBuf>,
    inclusions: usize,
    bytes: u64,
}

impl Includes {
    pub fn new(path: &Path, bytes: usize) -> Self {
        Self {
            directory: path.parent().unwrap_or(path).to_owned(),
            open: vec![fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())],
            inclusions: 0,
            bytes: bytes as u64,
        }
    }

    /// Reads a file, named relative to the outermost one. It stays open until [`Self::leave`].
    pub fn enter(&mut self, name: &str) -> Result<(PathBuf, Vec<u8>)> {
        let path = self.directory.join(name);
        let identity = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        ensure!(
            !self.open.contains(&identity),
            "{} includes itself; break the cycle",
            path.display()
        );
        ensure!(
            self.open.len() < limits::INCLUDE_DEPTH,
            "includes are nested deeper than the limit of {} files",
            limits::INCLUDE_DEPTH
        );
        ensure!(
            self.inclusions < MAX_INCLUSIONS,
            "there are more includes than the limit of {MAX_INCLUSIONS}"
        );
        let bytes = read(&path)?;
        self.add_bytes(bytes.len())?;
        self.inclusions += 1;
        self.open.push(identity);
        Ok((path, bytes))
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }

    /// Counts included or generated text towards the size of the inventory.
    pub fn add_bytes(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes as u64);
        check_size(self.bytes)
    }
}
