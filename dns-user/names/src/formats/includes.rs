//! Follows includes, within the limits.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::limits;

/// Files that each include the next several times multiply, however small they are.
const MAX_INCLUSIONS: usize = 10_000;

/// Where included files come from.
pub trait Files {
    fn read(&self, path: &Path) -> Result<Vec<u8>>;

    /// Equal for all paths that lead to one file.
    fn identity(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }
}

pub(super) struct NoFiles;

impl Files for NoFiles {
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        bail!("cannot read {}: this text is not in a file", path.display())
    }
}

/// The files being read, outermost first, and what the inventory has cost so far.
pub(super) struct Includes<'a> {
    files: &'a dyn Files,
    directory: PathBuf,
    open: Vec<PathBuf>,
    inclusions: usize,
    bytes: u64,
}

impl<'a> Includes<'a> {
    pub fn new(files: &'a dyn Files, path: &Path, bytes: usize) -> Self {
        Self {
            files,
            directory: path.parent().unwrap_or(path).to_owned(),
            open: vec![files.identity(path)],
            inclusions: 0,
            bytes: bytes as u64,
        }
    }

    /// Reads a file, named relative to the outermost one. It stays open until [`Self::leave`].
    pub fn enter(&mut self, name: &str) -> Result<(PathBuf, Vec<u8>)> {
        let path = self.directory.join(name);
        let identity = self.files.identity(&path);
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
        let bytes = self.files.read(&path)?;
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
        limits::check_size("the inventory", self.bytes)
    }
}
