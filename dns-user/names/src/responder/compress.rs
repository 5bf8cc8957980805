//! Moves records of any type between messages, expanding and compressing the names in them.
//! Data is otherwise opaque (RFC 3597), so a type that we do not know passes unharmed.

use std::collections::HashMap;

use dns_wire::{RecordType, suffixes};

use super::{
    QUESTION_OFFSET,
    wire::{CLASS_IN, Fields, POINTER, Reader},
};
use crate::snapshot::AnswerRecord;

/// A record of class IN that depends on no message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WireRecord {
    /// In lower case.
    pub owner: Box<[u8]>,
    pub record_type: RecordType,
    pub ttl: u32,
    pub data: Box<[u8]>,
}

/// Where the data of a type holds names.
#[derive(Default)]
struct Layout {
    leading_bytes: usize,
    names: usize,
    /// Only the types of RFC 1035 may be sent compressed, though others may arrive so.
    may_compress: bool,
}

impl Layout {
    fn of(record_type: RecordType) -> Self {
        let (leading_bytes, names, may_compress) = match u16::from(record_type) {
            // NS, MD, MF, CNAME, MB, MG, MR, PTR
            2..=5 | 7..=9 | 12 => (0, 1, true),
            // SOA, MINFO
            6 | 14 => (0, 2, true),
            // MX
            15 => (2, 1, true),
            // RP
            17 => (0, 2, false),
            // AFSDB, RT, KX
            18 | 21 | 36 => (2, 1, false),
            // PX
            26 => (2, 2, false),
            // SRV
            33 => (6, 1, false),
            // DNAME
            39 => (0, 1, false),
            _ => return Self::default(),
        };
        Self {
            leading_bytes,
            names,
            may_compress,
        }
    }
}

impl WireRecord {
    /// `None` if the data is malformed.
    pub fn expand(owner: &[u8], fields: Fields<'_>) -> Option<Self> {
        let Fields {
            record_type,
            ttl,
            data: mut reader,
            ..
        } = fields;
        let layout = Layout::of(record_type);
        let mut data = reader.bytes(layout.leading_bytes)?.to_vec();
        if record_type == RecordType::NAPTR {
            // Order and preference, three strings, and the replacement.
            data.extend(reader.bytes(4)?);
            for _ in 0..3 {
                data.extend(reader.bytes(1 + usize::from(*reader.rest().first()?))?);
            }
            data.extend(reader.name()?);
        }
        for _ in 0..layout.names {
            data.extend(reader.name()?);
        }
        let rest = reader.rest();
        let is_whole = match record_type {
            RecordType::A => rest.len() == 4,
            RecordType::AAAA => rest.len() == 16,
            RecordType::SOA => rest.len() == 20,
            _ => layout.names == 0 || rest.is_empty(),
        };
        data.extend(rest);
        is_whole.then(|| Self {
            owner: owner.to_ascii_lowercase().into(),
            record_type,
            ttl,
            data: data.into(),
        })
    }
}

impl From<&AnswerRecord<'_>> for WireRecord {
    fn from(record: &AnswerRecord<'_>) -> Self {
        Self {
            owner: record.owner.into(),
            record_type: record.data.record_type(),
            ttl: record.ttl,
            data: record.data.to_wire().as_slice().into(),
        }
    }
}

impl AsRef<Self> for WireRecord {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Appends records to a message, and remembers where each name stands in it.
pub struct Compressor {
    offsets: HashMap<Box<[u8]>, u16>,
}

impl Compressor {
    pub fn after_question(name: &[u8]) -> Self {
        let offset = |suffix: &[u8]| (QUESTION_OFFSET + name.len() - suffix.len()) as u16;
        let suffixes = suffixes(name).filter(|suffix| suffix.len() > 1);
        Self {
            offsets: suffixes
                .map(|suffix| (suffix.into(), offset(suffix)))
                .collect(),
        }
    }

    pub fn write(&mut self, record: &WireRecord, ttl: u32, out: &mut Vec<u8>) {
        self.write_name(&record.owner, out);
        out.extend(u16::from(record.record_type).to_be_bytes());
        out.extend(CLASS_IN.to_be_bytes());
        out.extend(ttl.to_be_bytes());
        out.extend([0, 0]);
        let start = out.len();
        let layout = Layout::of(record.record_type);
        let mut data = Reader::new(&record.data);
        if layout.may_compress {
            out.extend(data.bytes(layout.leading_bytes).unwrap_or_default());
            for name in (0..layout.names).map_while(|_| data.name()) {
                self.write_name(&name, out);
            }
        }
        out.extend(data.rest());
        let len = (out.len() - start) as u16;
        out[start - 2..start].copy_from_slice(&len.to_be_bytes());
    }

    fn write_name(&mut self, name: &[u8], out: &mut Vec<u8>) {
        for (suffix, parent) in suffixes(name).zip(suffixes(name).skip(1)) {
            if let Some(offset) = self.offsets.get(suffix) {
                out.extend((POINTER | offset).to_be_bytes());
                return;
            }
            if out.len() <= usize::from(!POINTER) {
                self.offsets.insert(suffix.into(), out.len() as u16);
            }
            out.extend(&suffix[..suffix.len() - parent.len()]);
        }
        out.push(0);
    }
}
