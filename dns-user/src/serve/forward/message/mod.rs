//! Writes the query for an upstream, and decides what to believe of its reply. No I/O.

use dns_names::responder::{
    WireRecord,
    wire::{CLASS_IN, Header, Question, Reader, flag},
    write_opt,
};
use dns_wire::{Name, RecordType, suffixes};
use hickory_proto::op::ResponseCode;

const MAX_CNAME_CHAIN: usize = 16;
/// Pointers can make the records of a reply forty times its size.
const MAX_EXPANDED_BYTES: usize = 512 << 10;
const DNAME: u16 = 39;

/// All that an upstream's answer depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: Name,
    pub record_type: RecordType,
    pub dnssec_ok: bool,
    pub checking_disabled: bool,
}

/// An upstream's answer, reduced to the records that bear on the question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    pub code: ResponseCode,
    pub answers: Vec<WireRecord>,
    pub authority: Vec<WireRecord>,
    /// Seconds for which it may be reused.
    pub lifetime: u32,
}

/// One query as it was sent.
pub struct Request<'a> {
    pub key: &'a Key,
    pub id: u16,
    pub edns: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Resolved(Resolved),
    /// Not a reply to this query, and perhaps forged. The real one may still come.
    Unrelated,
    Truncated,
    NoEdns,
    /// An error, a referral or a malformed reply. Another upstream may do better.
    Useless,
}

impl Request<'_> {
    /// Nothing of the client's message is passed on but its question, DO and CD.
    pub fn to_bytes(&self) -> Vec<u8> {
        let key = self.key;
        let mut flags = flag::RECURSION_DESIRED;
        if key.checking_disabled {
            flags |= flag::CHECKING_DISABLED;
        }
        let mut out = Vec::new();
        Header {
            id: self.id,
            flags,
            questions: 1,
            records: [0, 0, self.edns.into()],
        }
        .write(&mut out);
        self.question().write(&mut out);
        if self.edns {
            write_opt(ResponseCode::NoError, key.dnssec_ok, &mut out);
        }
        out
    }

    pub fn judge(&self, reply: &[u8]) -> Verdict {
        use ResponseCode::{FormErr, NXDomain, NoError, NotImp, Refused};
        let mut reader = Reader::new(reply);
        let is_reply = |header: &Header| {
            header.id == self.id && header.has(flag::RESPONSE) && !header.has(flag::OPCODE)
        };
        let Some(header) = reader.header().filter(is_reply) else {
            return Verdict::Unrelated;
        };
        let code = ResponseCode::from_low((header.flags & flag::RCODE) as u8);
        let is_ours = match header.questions {
            // A server that rejects a query may not repeat its question.
            0 => matches!(code, FormErr | NotImp | Refused),
            1 => reader.question().is_some_and(|mut question| {
                question.name.make_ascii_lowercase();
                question == self.question()
            }),
            _ => false,
        };
        match code {
            _ if !is_ours => Verdict::Unrelated,
            _ if header.has(flag::TRUNCATED) => Verdict::Truncated,
            FormErr | NotImp if self.edns => Verdict::NoEdns,
            NoError | NXDomain => read_sections(&header, reader)
                .and_then(|[answers, authority]| self.reduce(code, answers, authority))
                .map_or(Verdict::Useless, Verdict::Resolved),
            _ => Verdict::Useless,
        }
    }

    fn question(&self) -> Question {
        Question {
            name: self.key.name.wire().into(),
            record_type: self.key.record_type,
            class: CLASS_IN,
        }
    }

    /// Drops every record that is not on the way from the question to its answer.
    fn reduce(
        &self,
        code: ResponseCode,
        mut answers: Vec<WireRecord>,
        mut authority: Vec<WireRecord>,
    ) -> Option<Resolved> {
        use RecordType::{ANY, CNAME, NS, NSEC, NSEC3, RRSIG, SOA};
        let chain = self.follow_aliases(&answers)?;
        let (last, aliases) = chain.split_last()?;
        let at_end = |record: &WireRecord| *record.owner == **last;
        let wanted = match self.key.record_type {
            // One type is enough for ANY (RFC 8482 section 4.1).
            ANY => answers
                .iter()
                .filter(|r| at_end(r))
                .map(|r| r.record_type)
                .find(|&t| t != RRSIG),
            wanted => Some(wanted),
        };
        let is_wanted = |record: &WireRecord| at_end(record) && Some(record.record_type) == wanted;
        let is_above =
            |record: &WireRecord, name: &[u8]| suffixes(name).any(|s| *s == *record.owner);
        answers.retain(|record| match record.record_type {
            _ if is_wanted(record) => true,
            CNAME => aliases.iter().any(|alias| **alias == *record.owner),
            RRSIG if !self.key.dnssec_ok => false,
            RRSIG => chain.iter().any(|name| is_above(record, name)),
            other => u16::from(other) == DNAME && aliases.iter().any(|name| is_above(record, name)),
        });
        let is_negative = !answers.iter().any(is_wanted);
        let has = |wanted| authority.iter().any(|record| record.record_type == wanted);
        if code == ResponseCode::NoError && answers.is_empty() && has(NS) && !has(SOA) {
            return None;
        }
        authority.retain(|record| match record.record_type {
            SOA => is_negative && chain.iter().any(|name| is_above(record, name)),
            NSEC | NSEC3 | RRSIG => self.key.dnssec_ok,
            _ => false,
        });
        // A negative answer lasts as its SOA says, and without one not at all (RFC 2308 section 5).
        let mut may_reuse = !is_negative;
        for soa in authority
            .iter_mut()
            .filter(|record| record.record_type == SOA)
        {
            soa.ttl = soa.ttl.min(u32::from_be_bytes(*soa.data.last_chunk()?));
            may_reuse = true;
        }
        let shortest = answers
            .iter()
            .chain(&authority)
            .map(|record| record.ttl)
            .min();
        let lifetime = shortest.filter(|_| may_reuse).unwrap_or(0);
        answers.shrink_to_fit();
        authority.shrink_to_fit();
        Some(Resolved {
            code,
            answers,
            authority,
            lifetime,
        })
    }

    /// The question's name and each name that CNAMEs lead to. `None` if they do not end.
    fn follow_aliases(&self, answers: &[WireRecord]) -> Option<Vec<Vec<u8>>> {
        let mut chain = vec![self.key.name.wire().to_vec()];
        if matches!(self.key.record_type, RecordType::CNAME | RecordType::ANY) {
            return Some(chain);
        }
        while chain.len() <= MAX_CNAME_CHAIN {
            let name = chain.last()?;
            let is_alias =
                |r: &&WireRecord| r.record_type == RecordType::CNAME && *r.owner == **name;
            match answers.iter().find(is_alias) {
                Some(alias) => chain.push(alias.data.to_ascii_lowercase()),
                None => return Some(chain),
            }
        }
        None
    }
}

/// The answer and authority sections. `None` if they are malformed or OPT holds an error.
fn read_sections(header: &Header, mut reader: Reader<'_>) -> Option<[Vec<WireRecord>; 2]> {
    let [answers, authority, additional] = header.records;
    let mut sections = [Vec::new(), Vec::new()];
    let mut room = MAX_EXPANDED_BYTES;
    for (section, count) in sections.iter_mut().zip([answers, authority]) {
        for _ in 0..count {
            let (owner, fields) = (reader.name()?, reader.fields()?);
            if fields.class == CLASS_IN {
                let mut record = WireRecord::expand(&owner, fields)?;
                // RFC 2181 section 8.
                if i32::try_from(record.ttl).is_err() {
                    record.ttl = 0;
                }
                room = room.checked_sub(weight(&record))?;
                section.push(record);
            }
        }
    }
    for _ in 0..additional {
        reader.skip_name()?;
        let fields = reader.fields()?;
        if fields.record_type == RecordType::OPT && fields.ttl >> 24 != 0 {
            return None;
        }
    }
    Some(sections)
}

fn weight(record: &WireRecord) -> usize {
    size_of::<WireRecord>() + record.owner.len() + record.data.len()
}

impl Resolved {
    pub fn records(&self) -> impl Iterator<Item = &WireRecord> {
        self.answers.iter().chain(&self.authority)
    }

    /// Roughly the bytes of memory that it holds.
    pub fn weight(&self) -> usize {
        self.records().map(weight).sum()
    }
}

#[cfg(test)]
mod tests;
