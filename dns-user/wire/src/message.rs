//! Takes a message apart. Records are read only when they are asked for.

use crate::{
    Entry, Header, Question, RecordType, ResponseCode, flag,
    header::{DNSSEC_OK, WireName},
    reader::{Fields, Reader},
    signature::Signature,
};

const COOKIE_OPTION: u16 = 10;

pub struct Message<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    /// `None` unless there is exactly one, and it can be read.
    pub question: Option<Question>,
    pub edns: Option<Edns>,
    /// Where the answer and authority sections begin.
    sections: [usize; 2],
    /// Where the TSIG record begins.
    tsig: Option<usize>,
    /// Whether it has all the records that the header counts.
    is_whole: bool,
    /// Whether OPT and TSIG are as and where they belong, and nothing follows the last record.
    is_regular: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edns {
    pub payload: u16,
    pub version: u8,
    pub dnssec_ok: bool,
    code_high: u8,
}

impl<'a> Message<'a> {
    /// `None` if it is malformed.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let message = Self::scan(bytes).filter(|m| m.is_regular && m.is_readable())?;
        (message.tsig.is_none() || message.signature().is_some()).then_some(message)
    }

    /// Keeps what it can of a malformed message, and fails only if there is no header.
    /// It does not allocate unless the question's name is unusually long.
    #[inline]
    pub fn scan(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let mut message = Self {
            bytes,
            header: reader.header()?,
            question: None,
            edns: None,
            sections: [bytes.len(); 2],
            tsig: None,
            is_whole: false,
            is_regular: true,
        };
        message.is_whole = message.scan_sections(reader).is_some();
        Some(message)
    }

    /// Whether [`Self::answers`] and [`Self::authority`] give every record of their sections.
    pub fn is_readable(&self) -> bool {
        let [answers, authority, _] = self.header.records.map(usize::from);
        let mut reader = Reader::at(self.bytes, self.sections[0]);
        self.is_whole
            && (0..answers + authority).all(|_| reader.name().and(reader.fields()).is_some())
    }

    pub fn code(&self) -> ResponseCode {
        let high = self.edns.map_or(0, |edns| edns.code_high);
        ResponseCode::from(high, (self.header.flags & flag::RCODE) as u8)
    }

    /// In an update, the prerequisites.
    pub fn answers(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.section(0)
    }

    /// In an update, the changes.
    pub fn authority(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.section(1)
    }

    pub fn signature(&self) -> Option<Signature<'a>> {
        let start = self.tsig?;
        Signature::read(
            self.bytes.get(..start)?,
            Reader::at(self.bytes, start).entry()?,
        )
    }

    fn section(&self, index: usize) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut reader = Reader::at(self.bytes, self.sections[index]);
        (0..self.header.records[index]).map_while(move |_| reader.entry())
    }

    fn scan_sections(&mut self, mut reader: Reader<'_>) -> Option<()> {
        if self.header.questions == 1 {
            self.question = Some(reader.question()?);
        } else {
            for _ in 0..self.header.questions {
                reader.skip_name()?;
                reader.bytes(4)?;
            }
        }
        for (section, count) in self.header.records.into_iter().enumerate() {
            let is_additional = section == self.sections.len();
            if !is_additional {
                self.sections[section] = self.bytes.len() - reader.rest().len();
            }
            for following in (0..count).rev() {
                let start = self.bytes.len() - reader.rest().len();
                let owner_is_root = reader.rest().starts_with(&[0]);
                reader.skip_name()?;
                let fields = reader.fields()?;
                match fields.record_type {
                    RecordType::OPT if is_additional && owner_is_root => {
                        self.is_regular &= self.read_edns(fields).is_some();
                    }
                    RecordType::TSIG if is_additional && following == 0 => self.tsig = Some(start),
                    RecordType::OPT | RecordType::TSIG => self.is_regular = false,
                    _ => {}
                }
            }
        }
        self.is_regular &= reader.rest().is_empty();
        Some(())
    }

    fn read_edns(&mut self, opt: Fields<'_>) -> Option<()> {
        let [code_high, version, ..] = opt.ttl.to_be_bytes();
        let edns = Edns {
            payload: opt.class,
            version,
            dnssec_ok: opt.ttl & DNSSEC_OK != 0,
            code_high,
        };
        if self.edns.replace(edns).is_some() {
            return None;
        }
        // The options of a later version may have another form.
        let mut options = opt.data;
        while version == 0 && !options.rest().is_empty() {
            let (code, len) = (options.u16()?, options.counted()?.len());
            // RFC 7873 section 5.2.2.
            if code == COOKIE_OPTION && !matches!(len, 8 | 16..=40) {
                return None;
            }
        }
        Some(())
    }
}

/// What the reply to a query depends on. It outlives the query's bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    pub header: Header,
    pub question: Option<Question>,
    /// The question's name in lower case. Empty without a question.
    pub name: WireName,
    pub edns: Option<Edns>,
    pub is_signed: bool,
    pub is_malformed: bool,
}

impl Query {
    /// Fails only for what must get no reply at all. Of a malformed query it keeps what it can,
    /// since a client needs the question and the OPT record to make sense of FORMERR.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let message = Message::scan(bytes).filter(|m| !m.header.has(flag::RESPONSE))?;
        let mut name = WireName::from_slice(message.question.as_ref().map_or(&[], |q| &q.name));
        // A label's length is below 64, and so never a letter.
        name.make_ascii_lowercase();
        Some(Self {
            header: message.header,
            question: message.question,
            name,
            edns: message.edns,
            is_signed: message.tsig.is_some(),
            is_malformed: !(message.is_whole && message.is_regular),
        })
    }

    pub fn record_type(&self) -> Option<RecordType> {
        self.question.as_ref().map(|question| question.record_type)
    }
}
