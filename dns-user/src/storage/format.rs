//! What all state files share: a preamble with the version, and checksummed frames. No I/O.
//!
//! ```text
//! preamble   "fabricdns\n"  version: u16
//! frame      length: u32  CRC-32 of length and payload: u32  payload: postcard
//! ```
//!
//! Numbers are little-endian.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"fabricdns\n";
const VERSION: u16 = 1;
const FRAME_HEADER: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("is damaged: {0}")]
    Damaged(&'static str),
    #[error("has format version {0}, newer than the version {VERSION} that this program knows")]
    Newer(u16),
}

pub(super) fn preamble() -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes()].concat()
}

pub(super) fn skip_preamble(bytes: &[u8]) -> Result<&[u8], FormatError> {
    let (version, rest) = (bytes.strip_prefix(MAGIC))
        .and_then(<[u8]>::split_first_chunk)
        .ok_or(FormatError::Damaged("it does not start like a state file"))?;
    match u16::from_le_bytes(*version) {
        VERSION => Ok(rest),
        0 => Err(FormatError::Damaged("it has no version")),
        newer => Err(FormatError::Newer(newer)),
    }
}

pub(super) fn push_frame(out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    let start = out.len();
    out.extend([0; FRAME_HEADER]);
    postcard::to_io(value, &mut *out).context("cannot encode the state")?;
    let (header, payload) = out[start..].split_at_mut(FRAME_HEADER);
    let length = u32::try_from(payload.len()).context("the state is over 4 GiB")?;
    let length = length.to_le_bytes();
    header.copy_from_slice([length, checksum(length, payload)].as_flattened());
    Ok(())
}

/// Takes one frame off the front of `bytes`, which stay as they are after an error.
pub(super) fn take_frame<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T, FormatError> {
    const SHORT: FormatError = FormatError::Damaged("it is cut short");
    let (&length, rest) = bytes.split_first_chunk().ok_or(SHORT)?;
    let (&sum, rest) = rest.split_first_chunk().ok_or(SHORT)?;
    let (payload, rest) =
        (rest.split_at_checked(u32::from_le_bytes(length) as usize)).ok_or(SHORT)?;
    if sum != checksum(length, payload) {
        return Err(FormatError::Damaged("a checksum does not match"));
    }
    let Ok((value, [])) = postcard::take_from_bytes(payload) else {
        return Err(FormatError::Damaged("an entry is malformed"));
    };
    *bytes = rest;
    Ok(value)
}

fn checksum(length: [u8; 4], payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&length);
    hasher.update(payload);
    hasher.finalize().to_le_bytes()
}
