//! Reads the parts of a message.

use crate::{
    Header, MAX_NAME_LEN, Name, Question, RecordType,
    header::{HEADER_LEN, POINTER, WireName},
};

/// More than a name can have labels, so only a loop or a contrived chain reaches it.
const MAX_POINTERS: usize = 128;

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
        Self::at(message, 0)
    }

    pub fn at(message: &'a [u8], offset: usize) -> Self {
        let rest = message.get(offset..).unwrap_or_default();
        Self { message, rest }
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

    /// The bytes behind their length.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        self.u16().and_then(|len| self.bytes(len.into()))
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

    pub fn lower_name(&mut self) -> Option<Name> {
        Name::read(&self.name()?).ok().map(|(name, _)| name)
    }

    pub fn fields(&mut self) -> Option<Fields<'a>> {
        let (record_type, class) = (self.u16()?.into(), self.u16()?);
        let ttl = u32::from_be_bytes(self.bytes(4)?.try_into().ok()?);
        let data = Self {
            message: self.message,
            rest: self.counted()?,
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

impl Header {
    /// Changes the header at the start of a message.
    pub(crate) fn amend(message: &mut [u8], amend: impl FnOnce(&mut Self)) {
        if let Some(mut header) = Reader::new(message).header() {
            amend(&mut header);
            message[..HEADER_LEN].copy_from_slice(header.words().as_flattened());
        }
    }
}
