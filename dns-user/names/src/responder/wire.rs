//! Reads the parts of a message that queries and upstream replies have in common.

use dns_wire::{MAX_NAME_LEN, RecordType};
use smallvec::SmallVec;

/// The bits of a header's second word.
pub mod flag {
    pub const RESPONSE: u16 = 0x8000;
    pub const OPCODE: u16 = 0x7800;
    pub const AUTHORITATIVE: u16 = 0x0400;
    pub const TRUNCATED: u16 = 0x0200;
    pub const RECURSION_DESIRED: u16 = 0x0100;
    pub const RECURSION_AVAILABLE: u16 = 0x0080;
    pub const CHECKING_DISABLED: u16 = 0x0010;
    pub const RCODE: u16 = 0x000f;
}

pub const CLASS_IN: u16 = 1;
/// The DO bit, in the TTL field of an OPT record.
pub const DNSSEC_OK: u32 = 0x8000;
pub const POINTER: u16 = 0xc000;
/// More than a name can have labels, so only a loop or a contrived chain reaches it.
const MAX_POINTERS: usize = 128;

/// An uncompressed name in any letter case. Usual names stay off the heap.
pub type WireName = SmallVec<[u8; 128]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub id: u16,
    pub flags: u16,
    pub questions: u16,
    /// The records in the answer, authority and additional sections.
    pub records: [u16; 3],
}

impl Header {
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let [answers, authority, additional] = self.records;
        let words = [
            self.id,
            self.flags,
            self.questions,
            answers,
            authority,
            additional,
        ];
        out.extend_from_slice(words.map(u16::to_be_bytes).as_flattened());
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    /// In the letter case in which it was sent.
    pub name: WireName,
    pub record_type: RecordType,
    pub class: u16,
}

impl Question {
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.name);
        out.extend(u16::from(self.record_type).to_be_bytes());
        out.extend(self.class.to_be_bytes());
    }
}

/// What follows the owner of a record.
pub struct Fields<'a> {
    pub record_type: RecordType,
    pub class: u16,
    pub ttl: u32,
    pub data: Reader<'a>,
}

/// A cursor over a part of a message. Each method gives `None` where the message is malformed.
#[derive(Clone)]
pub struct Reader<'a> {
    message: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self {
            message,
            rest: message,
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.bytes(2)?.try_into().ok()?))
    }

    pub fn header(&mut self) -> Option<Header> {
        Some(Header {
            id: self.u16()?,
            flags: self.u16()?,
            questions: self.u16()?,
            records: [self.u16()?, self.u16()?, self.u16()?],
        })
    }

    /// The first name of a message has nothing to point to, so a pointer in it is malformed.
    pub fn question(&mut self) -> Option<Question> {
        let start = self.rest;
        let None = self.labels()? else {
            return None;
        };
        let name = start.get(..start.len() - self.rest.len())?;
        Some(Question {
            name: (name.len() <= MAX_NAME_LEN).then(|| WireName::from_slice(name))?,
            record_type: self.u16()?.into(),
            class: self.u16()?,
        })
    }

    pub fn skip_name(&mut self) -> Option<()> {
        self.labels().map(drop)
    }

    /// Reads a name and follows its pointers.
    pub fn name(&mut self) -> Option<WireName> {
        let mut name = WireName::new();
        let mut part = self.clone();
        self.skip_name()?;
        for _ in 0..MAX_POINTERS {
            let start = part.rest;
            let pointer = part.labels()?;
            let len = start.len() - part.rest.len() - pointer.map_or(0, |_| 2);
            if name.len() + len > MAX_NAME_LEN {
                return None;
            }
            name.extend_from_slice(start.get(..len)?);
            match pointer {
                Some(offset) => part.rest = self.message.get(offset..)?,
                None => return Some(name),
            }
        }
        None
    }

    pub fn fields(&mut self) -> Option<Fields<'a>> {
        let (record_type, class) = (self.u16()?.into(), self.u16()?);
        let ttl = u32::from_be_bytes(self.bytes(4)?.try_into().ok()?);
        let len = self.u16()?;
        let data = Self {
            message: self.message,
            rest: self.bytes(len.into())?,
        };
        Some(Fields {
            record_type,
            class,
            ttl,
            data,
        })
    }

    /// Moves past the end of a name, and returns the offset that it points to, if any.
    fn labels(&mut self) -> Option<Option<usize>> {
        loop {
            match *self.rest.first()? {
                0 => return self.bytes(1).map(|_| None),
                len @ 1..=63 => self.bytes(1 + usize::from(len))?,
                0xc0.. => return Some(Some(usize::from(self.u16()? & !POINTER))),
                _ => return None,
            };
        }
    }
}
