//! Takes a query apart, without allocating unless its name is unusually long.

use dns_wire::RecordType;

use super::{
    Reason,
    wire::{DNSSEC_OK, Fields, Header, Question, Reader, WireName, flag},
};

const COOKIE_OPTION: u16 = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    pub header: Header,
    /// `None` unless there is exactly one, and it can be read.
    pub question: Option<Question>,
    /// The question's name in lower case. Empty without a question.
    pub name: WireName,
    pub edns: Option<Edns>,
    pub is_signed: bool,
    pub is_malformed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edns {
    pub payload: u16,
    pub version: u8,
    pub dnssec_ok: bool,
}

impl Query {
    /// Fails only for what must get no reply at all. Of a malformed query it keeps what it can,
    /// since a client needs the question and the OPT record to make sense of FORMERR.
    pub fn parse(message: &[u8]) -> Result<Self, Reason> {
        let mut reader = Reader::new(message);
        let header = reader.header().filter(|h| !h.has(flag::RESPONSE));
        let mut query = Self {
            header: header.ok_or(Reason::NotAQuery)?,
            question: None,
            name: WireName::new(),
            edns: None,
            is_signed: false,
            is_malformed: false,
        };
        query.is_malformed = query.read_sections(reader).is_none();
        Ok(query)
    }

    pub fn record_type(&self) -> Option<RecordType> {
        self.question.as_ref().map(|question| question.record_type)
    }

    fn read_sections(&mut self, mut reader: Reader<'_>) -> Option<()> {
        if self.header.questions == 1 {
            let question = self.question.insert(reader.question()?);
            self.name.extend_from_slice(&question.name);
            // A label's length is below 64, and so never a letter.
            self.name.make_ascii_lowercase();
        } else {
            for _ in 0..self.header.questions {
                reader.skip_name()?;
                reader.bytes(4)?;
            }
        }
        let [answers, authority, additional] = self.header.records.map(usize::from);
        for following in (0..answers + authority + additional).rev() {
            let is_additional = following < additional;
            let owner_is_root = reader.rest().starts_with(&[0]);
            reader.skip_name()?;
            let fields = reader.fields()?;
            match fields.record_type {
                RecordType::OPT if is_additional && owner_is_root => self.read_edns(fields)?,
                RecordType::TSIG if is_additional && following == 0 => self.is_signed = true,
                RecordType::OPT | RecordType::TSIG => return None,
                _ => {}
            }
        }
        reader.rest().is_empty().then_some(())
    }

    fn read_edns(&mut self, opt: Fields<'_>) -> Option<()> {
        let [_, version, ..] = opt.ttl.to_be_bytes();
        let edns = Edns {
            payload: opt.class,
            version,
            dnssec_ok: opt.ttl & DNSSEC_OK != 0,
        };
        if self.edns.replace(edns).is_some() {
            return None;
        }
        // The options of a later version may have another form.
        let mut options = opt.data;
        while version == 0 && !options.rest().is_empty() {
            let (code, len) = (options.u16()?, options.u16()?);
            options.bytes(len.into())?;
            // RFC 7873 section 5.2.2.
            if code == COOKIE_OPTION && !matches!(len, 8 | 16..=40) {
                return None;
            }
        }
        Some(())
    }
}
