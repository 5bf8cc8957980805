//! The TSIG record (RFC 8945 section 4.2).

use crate::{CLASS_ANY, Entry, Header, Name, RecordType, record::write_fields};

/// The fields that the MAC covers.
#[derive(Clone)]
pub struct Variables {
    pub key: Name,
    pub algorithm: Name,
    /// Seconds since 1970.
    pub time: u64,
    pub fudge: u16,
    pub error: u16,
    pub other: Vec<u8>,
}

pub struct Signature<'a> {
    pub(crate) variables: Variables,
    pub(crate) mac: &'a [u8],
    original_id: u16,
    /// The message up to this record.
    before: &'a [u8],
}

impl<'a> Signature<'a> {
    pub(crate) fn read(before: &'a [u8], entry: Entry<'a>) -> Option<Self> {
        if entry.class != CLASS_ANY || entry.ttl != 0 {
            return None;
        }
        let (key, mut data) = (entry.name, entry.data);
        let algorithm = data.lower_name()?;
        let time = data.bytes(6)?.iter().fold(0, |t, &b| t << 8 | u64::from(b));
        let (fudge, mac) = (data.u16()?, data.counted()?);
        let (original_id, error, other) = (data.u16()?, data.u16()?, data.counted()?);
        let variables = Variables {
            key,
            algorithm,
            time,
            fudge,
            error,
            other: other.into(),
        };
        data.rest().is_empty().then_some(Self {
            variables,
            mac,
            original_id,
            before,
        })
    }

    pub fn key(&self) -> &Name {
        &self.variables.key
    }

    /// The message as it was before it was signed.
    pub(crate) fn signed_message(&self) -> Vec<u8> {
        let mut message = self.unsigned_message();
        Header::amend(&mut message, |header| header.id = self.original_id);
        message
    }

    /// The message as it arrived, without this record.
    pub fn unsigned_message(&self) -> Vec<u8> {
        let mut message = self.before.to_vec();
        Header::amend(&mut message, |header| header.records[2] -= 1);
        message
    }
}

impl Variables {
    /// What the MAC covers of a request and of its first reply.
    pub fn all(&self) -> Vec<u8> {
        let (key, algorithm) = (self.key.wire(), self.algorithm.wire());
        let (timers, outcome) = (self.timers(), self.outcome());
        [key, &CLASS_AND_TTL, algorithm, &timers, &outcome].concat()
    }

    /// What the MAC covers of further replies.
    pub fn timers(&self) -> Vec<u8> {
        [&time_bytes(self.time)[..], &self.fudge.to_be_bytes()].concat()
    }

    fn outcome(&self) -> Vec<u8> {
        [&self.error.to_be_bytes()[..], &counted(&self.other)].concat()
    }

    /// Adds the record to a message.
    pub fn append(&self, mac: &[u8], message: &mut Vec<u8>) {
        let mut data = [self.algorithm.wire(), &self.timers(), &counted(mac)].concat();
        Header::amend(message, |header| {
            data.extend(header.id.to_be_bytes());
            header.records[2] += 1;
        });
        data.extend(self.outcome());
        message.extend(self.key.wire());
        write_fields(message, RecordType::TSIG, CLASS_ANY, 0, |out| {
            out.extend(data)
        });
    }
}

const CLASS_AND_TTL: [u8; 6] = [0, CLASS_ANY as u8, 0, 0, 0, 0];

pub fn time_bytes(time: u64) -> [u8; 6] {
    let [_, _, bytes @ ..] = time.to_be_bytes();
    bytes
}

/// The bytes behind their length.
pub fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}
