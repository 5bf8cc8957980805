//! The header and the question, and the numbers in them.

use smallvec::SmallVec;

use crate::{RecordType, ResponseCode};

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

pub const OPCODE_QUERY: u16 = 0;
pub const OPCODE_NOTIFY: u16 = 4 << 11;
pub const OPCODE_UPDATE: u16 = 5 << 11;

pub const CLASS_IN: u16 = 1;
pub const CLASS_NONE: u16 = 254;
pub const CLASS_ANY: u16 = 255;

/// The DO bit, in the TTL field of an OPT record.
pub const DNSSEC_OK: u32 = 0x8000;
pub const POINTER: u16 = 0xc000;
/// Also where the question's name starts.
pub const HEADER_LEN: usize = 12;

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

    pub fn is_reply_to(&self, id: u16) -> bool {
        self.id == id && self.has(flag::RESPONSE)
    }

    pub(crate) fn words(&self) -> [[u8; 2]; 6] {
        let [answers, authority, additional] = self.records;
        let words = [
            self.id,
            self.flags,
            self.questions,
            answers,
            authority,
            additional,
        ];
        words.map(u16::to_be_bytes)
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
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.name);
        out.extend(u16::from(self.record_type).to_be_bytes());
        out.extend(self.class.to_be_bytes());
    }
}

/// The name that other tools print for a reply code.
pub fn mnemonic(code: ResponseCode) -> String {
    format!("{code:?}").to_uppercase()
}
