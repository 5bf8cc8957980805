//! The file of `fabricdns backup`, which is the same whichever store held the edits. No I/O.
//!
//! It is "fabricdns backup\n", a version as a little-endian u16, and one frame of [`format`].

use anyhow::{Context, Result, anyhow, ensure};
use dns_names::{inventory::Edits, snapshot::Snapshot};
use dns_wire::Name;
use serde::{Deserialize, Serialize};

use super::{
    format::{self, FormatError},
    stored::{self, WireName},
};

const MAGIC: &[u8] = b"fabricdns backup\n";
const VERSION: u16 = 1;

/// In base64 it still fits in a control request.
pub const MAX_BYTES: usize = 360 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Backup {
    pub domain: Name,
    pub serial: u32,
    pub edits: Edits,
}

/// Any change to this needs a new version, and a reader for the old one.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    domain: WireName<'a>,
    serial: u32,
    edits: Vec<(WireName<'a>, stored::Edit)>,
}

pub fn encode(snapshot: &Snapshot) -> Result<Vec<u8>> {
    let edits = snapshot.inventory().edits().iter();
    let stored = Stored {
        domain: WireName(snapshot.domain().wire()),
        serial: snapshot.serial(),
        edits: (edits.map(|(name, edit)| (WireName(name.wire()), stored::Edit::store(edit))))
            .collect(),
    };
    let mut bytes = [MAGIC, &VERSION.to_le_bytes()].concat();
    format::push_frame(&mut bytes, &stored)?;
    check_size(bytes.len())?;
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> Result<Backup> {
    check_size(bytes.len())?;
    let (&version, frame) = (bytes.strip_prefix(MAGIC))
        .and_then(<[u8]>::split_first_chunk)
        .context("it does not start like a file of `fabricdns backup`")?;
    let version = u16::from_le_bytes(version);
    ensure!(
        version == VERSION,
        "it has format version {version}, and this fabricdns reads version {VERSION}"
    );
    load(frame).map_err(|error| anyhow!("it {error}"))
}

pub fn check_size(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        "it is larger than {} MiB, the limit for a backup",
        MAX_BYTES >> 20
    );
    Ok(())
}

fn load(mut frame: &[u8]) -> Result<Backup, FormatError> {
    let stored: Stored = format::take_frame(&mut frame)?;
    if !frame.is_empty() {
        return Err(FormatError::Damaged("other bytes follow its end"));
    }
    let edits = stored.edits.iter();
    Ok(Backup {
        domain: stored.domain.load()?,
        serial: stored.serial,
        edits: (edits.map(|(name, edit)| Ok((name.load()?, edit.load()?))))
            .collect::<Result<_, _>>()?,
    })
}

#[cfg(test)]
mod tests {
    use dns_names::inventory::{Edit, Inventory};

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_backup_comes_back_the_same_and_any_cut_changed_or_added_byte_is_noticed() {
        let mask = Edit {
            sets: [(1, Vec::new())].into(),
            sequence: 3,
        };
        let edits = Edits::from([("a.hpc.cluster".parse().unwrap(), mask)]);
        let inventory = Inventory::merge((&Config::default()).into(), Vec::new(), &edits);
        let bytes = encode(&Snapshot::first(inventory.unwrap(), 7)).unwrap();
        let backup = decode(&bytes).unwrap();
        assert_eq!((backup.serial, backup.edits), (7, edits));
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err(), "cut at {at}");
            let mut changed = bytes.clone();
            changed[at] ^= 0x10;
            assert!(decode(&changed).is_err(), "changed at {at}");
        }
        assert!(decode(&[&bytes[..], &[0]].concat()).is_err());
    }
}
