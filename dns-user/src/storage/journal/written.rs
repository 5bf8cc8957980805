//! Tells whether a path still leads to the bytes that we left there.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::FileExt,
    path::Path,
    time::SystemTime,
};

use crate::storage::inode;

/// A file of a head, which is overwritten, and a body, which only grows.
pub(super) struct Written {
    /// Kept open, so that an edit needs no free descriptor, and no other file gets the inode.
    file: File,
    inode: (u64, u64),
    modified: Option<SystemTime>,
    head: Vec<u8>,
    body: crc32fast::Hasher,
    length: u64,
}

impl Written {
    /// `metadata` is that of `file`, from when it had these bytes or before.
    pub(super) fn new(file: File, metadata: &Metadata, head: &[u8], body: &[u8]) -> Self {
        let mut written = Self {
            file,
            inode: inode(metadata),
            modified: metadata.modified().ok(),
            head: head.to_vec(),
            body: crc32fast::Hasher::new(),
            length: head.len() as u64,
        };
        written.extend(body);
        written
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.body.update(bytes);
        self.length += bytes.len() as u64;
    }

    /// Also notes the time of this write, so that the next look need not read the body.
    pub(super) fn set_head(&mut self, head: Vec<u8>) {
        self.head = head;
        self.modified = self.file.metadata().and_then(|m| m.modified()).ok();
    }

    /// With `may_be_torn`, more bytes may follow ours.
    pub(super) fn is_at(&mut self, path: &Path, may_be_torn: bool) -> io::Result<bool> {
        let Some(metadata) = self.look(path)? else {
            return Ok(false);
        };
        if metadata.len() > self.length && !may_be_torn {
            return Ok(false);
        }
        // The time alone proves nothing: `touch` changes it, and so does NFS when it writes back.
        if metadata.modified().ok() != self.modified {
            let mut bytes = vec![0; self.length as usize];
            self.file.read_exact_at(&mut bytes, 0)?;
            if crc32fast::hash(&bytes[self.head.len()..]) != self.body.clone().finalize() {
                return Ok(false);
            }
            self.modified = metadata.modified().ok();
        }
        Ok(true)
    }

    /// Whether the bytes that we have just appended went to the file at `path`.
    pub(super) fn has_grown_at(&self, path: &Path, bytes: usize) -> io::Result<bool> {
        let found = self.look(path)?;
        Ok(found.is_some_and(|metadata| metadata.len() == self.length + bytes as u64))
    }

    /// `None` unless `path` leads to our file, and that has our head and is long enough.
    fn look(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        if inode(&metadata) != self.inode || metadata.len() < self.length {
            return Ok(None);
        }
        let mut head = vec![0; self.head.len()];
        self.file.read_exact_at(&mut head, 0)?;
        Ok((head == self.head).then_some(metadata))
    }
}
