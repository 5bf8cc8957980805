//! Messages whose sections matter: transfers, NOTIFY and updates.

use dns_names::responder::{
    Owner, QUESTION_OFFSET, WireRecord,
    wire::{CLASS_IN, Fields, Header, POINTER, Question, Reader, flag},
    write_record,
};
use dns_wire::{Data, DataError, Name, RecordType};
use hickory_proto::op::ResponseCode;

use super::tsig::Signature;

pub const CLASS_NONE: u16 = 254;
pub const CLASS_ANY: u16 = 255;

/// A record of class IN in a zone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ZoneRecord {
    pub name: Name,
    pub ttl: u32,
    pub data: Data,
}

impl ZoneRecord {
    /// Its length in a message without compression.
    pub fn size(&self) -> usize {
        const FIXED_FIELDS: usize = 10;
        let data = match &self.data {
            Data::Other(_, wire) => wire.len(),
            data => data.to_wire().len(),
        };
        self.name.wire().len() + FIXED_FIELDS + data
    }

    /// Appends it to a message whose question is `asked`.
    pub fn write(&self, asked: &Name, out: &mut Vec<u8>) {
        let mut owner = self.name.wire().to_vec();
        if self.name.is_within(asked) {
            owner.truncate(owner.len() - asked.wire().len());
            owner.extend((POINTER | QUESTION_OFFSET as u16).to_be_bytes());
        }
        write_record(out, Owner::Spelled(&owner), self.ttl, &self.data);
    }
}

/// A record as it stands in a message. In an update it may have any class, and no data.
pub struct Entry<'a> {
    pub name: Name,
    pub record_type: RecordType,
    pub class: u16,
    pub ttl: u32,
    data: Reader<'a>,
}

impl Entry<'_> {
    pub fn has_data(&self) -> bool {
        !self.data.rest().is_empty()
    }

    pub fn to_record(&self) -> Result<ZoneRecord, DataError> {
        let fields = Fields {
            record_type: self.record_type,
            class: self.class,
            ttl: self.ttl,
            data: self.data.clone(),
        };
        let expanded = WireRecord::expand(self.name.wire(), fields);
        let expanded = expanded.ok_or(DataError::Malformed(self.record_type))?;
        Ok(ZoneRecord {
            name: self.name.clone(),
            // A TTL with its top bit set counts as zero (RFC 2181 section 8).
            ttl: if self.ttl >> 31 == 0 { self.ttl } else { 0 },
            data: Data::from_wire(self.record_type, &expanded.data)?,
        })
    }
}

pub struct Message<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    /// In an update, the prerequisites.
    pub answers: Vec<Entry<'a>>,
    /// In an update, the changes.
    pub authority: Vec<Entry<'a>>,
    pub signature: Option<Signature<'a>>,
}

impl<'a> Message<'a> {
    /// `None` if it is malformed.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let header = reader.header()?;
        for _ in 0..header.questions {
            reader.question()?;
        }
        let [answers, authority, additional] = header.records;
        let mut section = |count| {
            (0..count)
                .map(|_| entry(&mut reader))
                .collect::<Option<_>>()
        };
        let mut message = Self {
            bytes,
            header,
            answers: section(answers)?,
            authority: section(authority)?,
            signature: None,
        };
        for following in (0..additional).rev() {
            let before = bytes.get(..bytes.len() - reader.rest().len())?;
            let entry = entry(&mut reader)?;
            if entry.record_type == RecordType::TSIG {
                if following > 0 || entry.class != CLASS_ANY || entry.ttl != 0 {
                    return None;
                }
                message.signature = Some(Signature::read(before, entry.name, entry.data)?);
            }
        }
        reader.rest().is_empty().then_some(message)
    }

    pub fn code(&self) -> ResponseCode {
        (self.header.flags & flag::RCODE).into()
    }

    /// The serial of the SOA record of `zone` among `entries`.
    pub fn serial_in(entries: &[Entry<'_>], zone: &Name) -> Option<u32> {
        let mut at_apex = entries.iter().filter(|entry| entry.name == *zone);
        at_apex.find_map(|entry| match entry.to_record().ok()?.data {
            Data::Soa(soa) => Some(soa.serial),
            _ => None,
        })
    }
}

pub fn read_name(reader: &mut Reader<'_>) -> Option<Name> {
    Name::read(&reader.name()?).ok().map(|(name, _)| name)
}

fn entry<'a>(reader: &mut Reader<'a>) -> Option<Entry<'a>> {
    let name = read_name(reader)?;
    let fields = reader.fields()?;
    Some(Entry {
        name,
        record_type: fields.record_type,
        class: fields.class,
        ttl: fields.ttl,
        data: fields.data,
    })
}

/// A request about a zone, with at most one record each as answer and as authority.
pub fn request(
    id: u16,
    flags: u16,
    (zone, record_type): (&Name, RecordType),
    [answer, authority]: [Option<&ZoneRecord>; 2],
) -> Vec<u8> {
    let mut out = Vec::new();
    let header = Header {
        id,
        flags,
        questions: 1,
        records: [answer.is_some().into(), authority.is_some().into(), 0],
    };
    header.write(&mut out);
    let question = Question {
        name: zone.wire().into(),
        record_type,
        class: CLASS_IN,
    };
    question.write(&mut out);
    for record in answer.into_iter().chain(authority) {
        record.write(zone, &mut out);
    }
    out
}

/// Changes the header at the start of a message.
pub fn amend_header(message: &mut Vec<u8>, amend: impl FnOnce(&mut Header)) {
    if let Some(mut header) = Reader::new(message).header() {
        amend(&mut header);
        let mut bytes = Vec::with_capacity(QUESTION_OFFSET);
        header.write(&mut bytes);
        message.splice(..QUESTION_OFFSET, bytes);
    }
}

/// Whether `serial` comes after `other` (RFC 1982).
pub fn is_newer(serial: u32, other: u32) -> bool {
    serial.wrapping_sub(other).cast_signed() > 0
}

/// The mnemonic that other tools print for a reply code.
pub fn mnemonic(code: ResponseCode) -> String {
    format!("{code:?}").to_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serials_compare_across_the_wrap() {
        assert!(is_newer(1, u32::MAX));
        assert!(!is_newer(u32::MAX, 1));
        assert!(!is_newer(7, 7));
        assert!(!is_newer(1 << 31, 0) && !is_newer(0, 1 << 31));
    }

    #[test]
    fn a_message_reads_back_whole_and_never_in_part() {
        let zone: Name = "hpc.cluster".parse().unwrap();
        let record = ZoneRecord {
            name: zone.child("www").unwrap(),
            ttl: 60,
            data: Data::Cname(zone.clone()),
        };
        let bytes = request(1, 0, (&zone, RecordType::SOA), [Some(&record), None]);
        let message = Message::parse(&bytes).unwrap();
        assert_eq!(message.answers[0].to_record(), Ok(record));
        assert!((0..bytes.len()).all(|len| Message::parse(&bytes[..len]).is_none()));
    }
}
