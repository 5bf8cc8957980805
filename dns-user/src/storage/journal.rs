//! The edits and the serial: a head, and then one appended frame for each atomic step.
//!
//! The head says how much of the file is known to be synced. A bad frame past that point is an
//! append that was torn before anyone was told of it. A bad frame before it is damage.

use std::{
    fs::{File, OpenOptions},
    os::unix::fs::FileExt,
    sync::Arc,
};

use anyhow::{Context, Result};
use dns_names::{
    inventory::{Changes, Edit, Edits},
    serial,
};
use dns_wire::Name;

use super::{
    Directory,
    format::{self, FormatError},
    stored::{self, Head, Step, WireName},
    with_advice,
};

/// The growth, on top of doubling, after which the steps are folded into one.
const SLACK: u64 = 256 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contents {
    pub edits: Edits,
    pub serial: u32,
    /// The length without a torn append.
    length: u64,
    /// The length after the first step, which is all that the last rewrite left.
    base_length: u64,
}

pub fn decode(bytes: &[u8]) -> Result<Contents, FormatError> {
    let mut rest = format::skip_preamble(bytes)?;
    let head: Head = format::take_frame(&mut rest)?;
    let (mut edits, mut serial, mut base_length) = (Edits::new(), head.serial, None);
    loop {
        let length = (bytes.len() - rest.len()) as u64;
        let step: Step = match format::take_frame(&mut rest) {
            Ok(step) => step,
            Err(error) if length < head.synced => return Err(error),
            Err(_) => {
                return Ok(Contents {
                    edits,
                    serial,
                    length,
                    base_length: base_length.unwrap_or(length),
                });
            }
        };
        for (name, edit) in &step.changes {
            match edit {
                Some(edit) => edits.insert(name.load()?, edit.load()?),
                None => edits.remove(&name.load()?),
            };
        }
        if length >= head.synced {
            serial = serial::later(serial, step.serial);
        }
        base_length.get_or_insert((bytes.len() - rest.len()) as u64);
    }
}

pub fn encode<'a>(
    edits: impl IntoIterator<Item = (&'a Name, &'a Edit)>,
    serial: u32,
) -> Result<Vec<u8>> {
    let step = step(edits.into_iter().map(|(n, edit)| (n, Some(edit))), serial)?;
    let length = head(0, serial)?.len() + step.len();
    Ok([head(length as u64, serial)?, step].concat())
}

fn head(synced: u64, serial: u32) -> Result<Vec<u8>> {
    let mut bytes = format::preamble();
    format::push_frame(&mut bytes, &Head { synced, serial })?;
    Ok(bytes)
}

fn step<'a>(
    changes: impl Iterator<Item = (&'a Name, Option<&'a Edit>)>,
    serial: u32,
) -> Result<Vec<u8>> {
    let changes = changes
        .map(|(name, edit)| (WireName(name.wire()), edit.map(stored::Edit::store)))
        .collect();
    let mut bytes = Vec::new();
    format::push_frame(&mut bytes, &Step { serial, changes })?;
    Ok(bytes)
}

pub struct Journal {
    directory: Arc<Directory>,
    name: &'static str,
    /// `None` until the first write, so that a read-only directory can be served from.
    file: Option<File>,
    /// The content of a file that has yet to be created.
    unwritten: Option<Vec<u8>>,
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
        let (contents, unwritten) = match directory.read(name, decode).map_err(with_advice)? {
            Some(contents) => (contents, None),
            None => {
                let bytes = encode(first_edits, first_serial)?;
                (decode(&bytes)?, Some(bytes))
            }
        };
        let journal = Self {
            directory,
            name,
            file: None,
            unwritten,
            length: contents.length,
            rewrite_at: 2 * contents.base_length + SLACK,
            needs_repair: true,
        };
        Ok((journal, contents))
    }

    /// Returns once the step is on disk. After an error it is not in the journal.
    pub fn append(&mut self, changes: &Changes, serial: u32) -> Result<()> {
        let step = step(changes.iter().map(|(n, e)| (n, e.as_ref())), serial)?;
        self.repair()?;
        if let Err(error) = self.write_synced(&step, self.length) {
            self.needs_repair = true;
            // The step must not appear at the next start. The next write tries again.
            let _ = self.repair();
            return Err(error);
        }
        self.length += step.len() as u64;
        // A head that lags is still true, so this can fail, and can wait for the next sync.
        let head = head(self.length, serial)?;
        let _ = self.file()?.write_all_at(&head, 0);
        Ok(())
    }

    /// Overwrites the head, which needs no free space.
    pub fn store_serial(&mut self, serial: u32) -> Result<()> {
        self.repair()?;
        self.write_synced(&head(self.length, serial)?, 0)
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
        // If this fails, trying again after each edit would not help.
        self.rewrite_at = 2 * self.length + SLACK;
        let bytes = encode(edits, serial)?;
        self.file = Some(self.directory.replace(self.name, &bytes)?);
        self.unwritten = None;
        self.length = bytes.len() as u64;
        self.rewrite_at = 2 * self.length + SLACK;
        self.needs_repair = true;
        self.repair()
    }

    /// Makes the file exist, without a torn append.
    pub fn repair(&mut self) -> Result<()> {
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
        let file = match (self.file.take(), &self.unwritten) {
            (Some(file), _) => file,
            (None, Some(bytes)) => self.directory.replace(self.name, bytes)?,
            (None, None) => (OpenOptions::new().write(true))
                .open(self.directory.path.join(self.name))
                .with_context(|| self.failure())?,
        };
        self.unwritten = None;
        Ok(self.file.insert(file))
    }

    fn failure(&self) -> String {
        let path = self.directory.path.join(self.name);
        format!("cannot write {}", path.display())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn mask(name: &str) -> (Name, Option<Edit>) {
        let sets = [(1, Vec::new())].into();
        (name.parse().unwrap(), Some(Edit { sets, sequence: 0 }))
    }

    fn open(path: &std::path::Path) -> (Journal, Contents) {
        let directory = Arc::new(Directory::open(path).unwrap());
        Journal::open(directory, Journal::LOCAL, &Edits::new(), 1).unwrap()
    }

    /// The file before and after its second step.
    fn two_steps() -> (Vec<u8>, Vec<u8>) {
        let directory = tempfile::tempdir().unwrap();
        let (mut journal, _) = open(directory.path());
        let mut append = |changes, serial| {
            journal.append(&changes, serial).unwrap();
            fs::read(directory.path().join(Journal::LOCAL)).unwrap()
        };
        let before = append(vec![mask("a")], 2);
        (before, append(vec![mask("b"), mask("c")], 3))
    }

    #[test]
    fn an_append_torn_at_any_byte_counts_whole_or_not_at_all() {
        let (before, after) = two_steps();
        for end in before.len()..=after.len() {
            let torn = [&before, &after[before.len()..end]].concat();
            let contents = decode(&torn).unwrap();
            let expected = if end == after.len() { (3, 3) } else { (1, 2) };
            assert_eq!((contents.edits.len(), contents.serial), expected);
        }
    }

    #[test]
    fn any_cut_or_changed_byte_of_an_acknowledged_step_is_damage() {
        let (_, bytes) = two_steps();
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err(), "cut at {at}");
            let mut changed = bytes.clone();
            changed[at] ^= 0x10;
            assert!(decode(&changed).is_err(), "changed at {at}");
        }
    }

    #[test]
    fn steps_after_a_torn_append_and_after_a_rewrite_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(Journal::LOCAL);
        fs::write(&path, [two_steps().0, vec![7; 500]].concat()).unwrap();
        let (mut journal, _) = open(directory.path());
        journal.append(&vec![mask("d")], 4).unwrap();
        let contents = decode(&fs::read(&path).unwrap()).unwrap();
        assert_eq!(contents.edits.len(), 2);

        journal.rewrite(&contents.edits, 4).unwrap();
        journal.append(&vec![(mask("a").0, None)], 5).unwrap();
        journal.store_serial(9).unwrap();
        let contents = decode(&fs::read(&path).unwrap()).unwrap();
        let names: Vec<_> = contents.edits.into_keys().collect();
        assert_eq!((names, contents.serial), (vec![mask("d").0], 9));
    }
}
