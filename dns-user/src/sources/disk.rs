//! Reads inventory files from the file system.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use dns_names::{
    formats::{self, Files},
    inventory::Reading,
    limits::{self, check_size},
};
use dns_wire::Name;

/// Reads a file and those it includes. Without a `format`, the content decides. Blocks.
pub fn read_file(path: &Path, format: Option<&str>, domain: &Name) -> Result<Reading> {
    formats::parse_with(&Disk, &Disk.read(path)?, path, format, domain)
}

pub struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        read_regular(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn identity(&self, path: &Path) -> PathBuf {
        fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
    }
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
    check_size("the inventory", metadata.len())?;
    // The file may have been replaced or have grown since, so neither check is relied on.
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limits::SOURCE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    check_size("the inventory", bytes.len() as u64)?;
    Ok(bytes)
}
