//! The edits and the serial: a head, and then one appended frame for each atomic step.
//!
//! The head says how much of the file is known to be synced. A bad frame past that point is an
//! append that was torn before anyone was told of it. A bad frame before it is damage.

mod file;
#[cfg(test)]
mod tests;
mod written;

use anyhow::Result;
use dns_names::{
    inventory::{Edit, Edits},
    serial,
};
use dns_wire::Name;
use serde::Deserialize;

pub use self::file::Journal;
use super::{
    format::{self, FormatError},
    stored::{self, Head, Step, WireName},
};

/// The preamble and the frame of the head.
const HEAD_BYTES: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contents {
    pub edits: Edits,
    pub serial: u32,
}

/// What every journal has, whatever its steps hold.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    serial: u32,
    /// The length without a torn append.
    length: u64,
    /// The length after the first step, which is all that the last rewrite left.
    base_length: u64,
}

pub fn decode(bytes: &[u8]) -> Result<Contents, FormatError> {
    Ok(decode_with_extent(bytes)?.0)
}

fn decode_with_extent(bytes: &[u8]) -> Result<(Contents, Extent), FormatError> {
    let mut edits = Edits::new();
    let extent = replay(bytes, |step: Step| {
        for (name, edit) in &step.changes {
            match edit {
                Some(edit) => edits.insert(name.load()?, edit.load()?),
                None => edits.remove(&name.load()?),
            };
        }
        Ok(Some(step.serial))
    })?;
    let serial = extent.serial;
    Ok((Contents { edits, serial }, extent))
}

/// Gives each whole step to `apply`, which returns the step's serial if it has one.
pub(super) fn replay<'a, S: Deserialize<'a>>(
    bytes: &'a [u8],
    mut apply: impl FnMut(S) -> Result<Option<u32>, FormatError>,
) -> Result<Extent, FormatError> {
    let mut rest = format::skip_preamble(bytes)?;
    let head: Head = format::take_frame(&mut rest)?;
    let (mut serial, mut base_length) = (head.serial, None);
    loop {
        let length = (bytes.len() - rest.len()) as u64;
        let step = match format::take_frame(&mut rest) {
            Ok(step) => step,
            Err(error) if length < head.synced => return Err(error),
            Err(_) => {
                return Ok(Extent {
                    serial,
                    length,
                    base_length: base_length.unwrap_or(length),
                });
            }
        };
        if let Some(of_step) = apply(step)?.filter(|_| length >= head.synced) {
            serial = serial::later(serial, of_step);
        }
        base_length.get_or_insert((bytes.len() - rest.len()) as u64);
    }
}

pub fn encode<'a>(
    edits: impl IntoIterator<Item = (&'a Name, &'a Edit)>,
    serial: u32,
) -> Result<Vec<u8>> {
    let step = step(edits.into_iter().map(|(n, edit)| (n, Some(edit))), serial)?;
    file_of(&step, serial)
}

/// A whole journal with these frames.
pub(super) fn file_of(frames: &[u8], serial: u32) -> Result<Vec<u8>> {
    let head = head((HEAD_BYTES + frames.len()) as u64, serial)?;
    Ok([&head, frames].concat())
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
