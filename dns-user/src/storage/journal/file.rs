//! A journal on disk, which is written only while its path leads to what we left there.

use std::{
    fs::{self, File, OpenOptions},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use dns_names::inventory::{Changes, Edit, Edits};
use dns_wire::Name;

use super::{
    Contents, Extent, HEAD_BYTES, decode_with_extent, encode, head, step, written::Written,
};
use crate::storage::{Directory, format::FormatError, millis, with_advice};

/// The growth, on top of doubling, after which the steps are folded into one.
const SLACK: u64 = 256 << 10;

pub struct Journal {
    directory: Arc<Directory>,
    name: &'static str,
    /// `None` until the first write, so that a read-only directory can be served from.
    file: Option<File>,
    /// The content of a file that has yet to be created.
    unwritten: Option<Vec<u8>>,
    /// `None` while there is no file.
    written: Option<Written>,
    length: u64,
    rewrite_at: u64,
    /// A torn append lies past `length`, or a rename is not yet synced.
    needs_repair: bool,
}

impl Journal {
    /// The journal of the edits made here, and of the serial.
    pub const LOCAL: &str = "edits";
    /// The cache of the edits that etcd holds.
    pub const SHARED: &str = "shared-edits";

    /// Writes nothing. If there is no file, it will begin with the first edits and serial.
    pub fn open(
        directory: Arc<Directory>,
        name: &'static str,
        first_edits: &Edits,
        first_serial: u32,
    ) -> Result<(Self, Contents)> {
        let mut contents = Contents {
            edits: Edits::new(),
            serial: first_serial,
        };
        let replay = |bytes: &[u8]| {
            let extent;
            (contents, extent) = decode_with_extent(bytes)?;
            Ok(extent)
        };
        let journal = Self::open_with(directory, name, replay, || {
            encode(first_edits, first_serial)
        })?;
        Ok((journal, contents))
    }

    /// Writes nothing. `replay` gets the file, or else the bytes that it will begin with.
    pub(in crate::storage) fn open_with(
        directory: Arc<Directory>,
        name: &'static str,
        mut replay: impl FnMut(&[u8]) -> Result<Extent, FormatError>,
        first: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Self> {
        // Taken first, so that a file that changes during the read counts as displaced.
        let opened = File::open(directory.path.join(name)).and_then(|f| Ok((f.metadata()?, f)));
        let read = |bytes: &[u8]| {
            let extent = replay(bytes)?;
            let (head, body) = bytes[..extent.length as usize].split_at(HEAD_BYTES);
            let written = |(metadata, file)| Written::new(file, &metadata, head, body);
            Ok((extent, opened.ok().map(written)))
        };
        let (extent, written, unwritten) = match directory.read(name, read).map_err(with_advice)? {
            Some((extent, written)) => (extent, written, None),
            None => {
                let bytes = first()?;
                (replay(&bytes)?, None, Some(bytes))
            }
        };
        Ok(Self {
            directory,
            name,
            file: None,
            unwritten,
            written,
            length: extent.length,
            rewrite_at: 2 * extent.base_length + SLACK,
            needs_repair: true,
        })
    }

    /// In Unix milliseconds, when it took its last step, which had `serial`. `None` without a file.
    pub(in crate::storage) fn last_step_time(&self, serial: u32) -> Option<u64> {
        let modified = fs::metadata(self.path()).and_then(|m| m.modified()).ok()?;
        // A copy has a later time, and a serial may run ahead of the clock.
        Some(millis(modified).min((u64::from(serial) + 1) * 1000))
    }

    /// Whether the next start would read something else, so that it needs a rewrite.
    pub fn is_displaced(&mut self) -> Result<bool> {
        self.directory.claim()?;
        let path = self.path();
        let is_ours = match &mut self.written {
            Some(written) => written.is_at(&path, self.needs_repair),
            None => path.try_exists().map(|exists| !exists),
        };
        Ok(!is_ours.with_context(|| format!("cannot read {}", path.display()))?)
    }

    /// Returns once the step is where the next start reads it. After an error it is not there.
    pub fn append(&mut self, changes: &Changes, serial: u32) -> Result<()> {
        let step = step(changes.iter().map(|(n, e)| (n, e.as_ref())), serial)?;
        self.append_frame(&step, serial)
    }

    pub(in crate::storage) fn append_frame(&mut self, frame: &[u8], serial: u32) -> Result<()> {
        let path = self.path();
        let displaced = || format!("{} has just been changed; try again", path.display());
        ensure!(!self.is_displaced()?, displaced());
        self.repair()?;
        let grown = (self.write_synced(frame, self.length)).and_then(|()| {
            let written = self.written.as_ref().with_context(displaced)?;
            (written.has_grown_at(&path, frame.len())).with_context(|| self.failure())
        });
        match grown {
            Ok(true) => {}
            // What is there now is not ours to truncate.
            Ok(false) => bail!(displaced()),
            Err(error) => {
                self.needs_repair = true;
                // The step must not appear at the next start. The next write tries again.
                let _ = self.repair();
                return Err(error);
            }
        }
        self.length += frame.len() as u64;
        if let Some(written) = &mut self.written {
            written.extend(frame);
        }
        // A head that lags is still true, so this can fail, and can wait for the next sync.
        let _ = self.write_head(serial);
        Ok(())
    }

    /// Overwrites the head, which needs no free space.
    pub fn store_serial(&mut self, serial: u32) -> Result<()> {
        self.repair()?;
        self.write_head(serial)?;
        self.file()?.sync_data().with_context(|| self.failure())
    }

    fn write_head(&mut self, serial: u32) -> Result<()> {
        let head = head(self.length, serial)?;
        (self.file()?.write_all_at(&head, 0)).with_context(|| self.failure())?;
        if let Some(written) = &mut self.written {
            written.set_head(head);
        }
        Ok(())
    }

    pub fn is_overgrown(&self) -> bool {
        self.length >= self.rewrite_at
    }

    /// Replaces all steps by one that holds `edits`.
    pub fn rewrite<'a>(
        &mut self,
        edits: impl IntoIterator<Item = (&'a Name, &'a Edit)>,
        serial: u32,
    ) -> Result<()> {
        self.replace(&encode(edits, serial)?)
    }

    /// Puts a whole journal in place. What someone else has put there is set aside.
    pub(in crate::storage) fn replace(&mut self, bytes: &[u8]) -> Result<()> {
        // If this fails, trying again after each edit would not help.
        self.rewrite_at = 2 * self.length + SLACK;
        self.install(bytes)?;
        self.length = bytes.len() as u64;
        self.rewrite_at = 2 * self.length + SLACK;
        self.needs_repair = true;
        self.repair()
    }

    fn install(&mut self, bytes: &[u8]) -> Result<()> {
        let (directory, name) = (self.directory.clone(), self.name);
        let (head, body) = bytes.split_at(HEAD_BYTES);
        let mut written = None;
        let file = directory.replace_after(name, bytes, |staged| {
            written = Some(Written::new(
                staged.try_clone()?,
                &staged.metadata()?,
                head,
                body,
            ));
            match self.is_displaced()? {
                true => directory.set_aside(name),
                false => Ok(()),
            }
        })?;
        (self.file, self.written, self.unwritten) = (Some(file), written, None);
        Ok(())
    }

    /// Makes the file exist, without a torn append.
    fn repair(&mut self) -> Result<()> {
        if self.needs_repair {
            let length = self.length;
            let file = self.file()?;
            (file.set_len(length).and_then(|()| file.sync_data()))
                .with_context(|| self.failure())?;
            self.directory.sync()?;
            self.needs_repair = false;
        }
        Ok(())
    }

    fn write_synced(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        let file = self.file()?;
        (file
            .write_all_at(bytes, offset)
            .and_then(|()| file.sync_data()))
        .with_context(|| self.failure())
    }

    fn file(&mut self) -> Result<&File> {
        if let Some(bytes) = self.unwritten.clone() {
            self.install(&bytes)?;
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => (OpenOptions::new().write(true).open(self.path()))
                .with_context(|| self.failure())?,
        };
        Ok(self.file.insert(file))
    }

    fn path(&self) -> PathBuf {
        self.directory.path.join(self.name)
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path().display())
    }
}
