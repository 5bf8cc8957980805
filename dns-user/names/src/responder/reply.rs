//! The frame of every reply: header, question, OPT record and size limit.

use dns_wire::suffixes;
use hickory_proto::op::ResponseCode;

use super::{
    EDNS_PAYLOAD, Owner, Query, Transport,
    compress::{Compressor, WireRecord},
    wire::{DNSSEC_OK, Header, flag},
    write_record,
};
use crate::snapshot::{Answer, AnswerRecord};

/// What every client takes over UDP (RFC 1035 section 2.3.4).
const CLASSIC_PAYLOAD: u16 = 512;

/// Writes the reply to one query. Each method replaces what `out` holds.
pub struct Reply<'a> {
    pub query: &'a Query,
    pub transport: Transport,
    pub recursion: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub code: ResponseCode,
    pub authoritative: bool,
}

/// Whether a reply holds its records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Whole,
    Truncated,
}

impl Reply<'_> {
    pub fn error(&self, code: ResponseCode, out: &mut Vec<u8>) {
        let status = Status {
            code,
            authoritative: false,
        };
        self.begin(status, 0, [0; 3], out);
        self.end(status, out);
    }

    /// Writes our own records as the kernel does, and more tightly only if they do not fit so.
    pub fn answer(&self, status: Status, answer: &Answer<'_>, out: &mut Vec<u8>) -> Fit {
        let sections: [&[AnswerRecord<'_>]; 3] =
            [&answer.answers, &answer.authority, &answer.additional];
        let limit = self.limit();
        self.begin(status, 0, sections.map(<[_]>::len), out);
        for record in sections.into_iter().flatten() {
            write_record(out, self.owner(record.owner), record.ttl, &record.data);
            if out.len() > limit {
                break;
            }
        }
        self.end(status, out);
        if out.len() <= limit {
            return Fit::Whole;
        }
        let records = sections
            .into_iter()
            .flatten()
            .map(|record| (WireRecord::from(record), record.ttl));
        self.compressed(status, sections.map(<[_]>::len), records, out)
    }

    /// Writes records, each with the TTL beside it, into sections of these sizes.
    pub fn compressed(
        &self,
        status: Status,
        counts: [usize; 3],
        records: impl Iterator<Item = (impl AsRef<WireRecord>, u32)>,
        out: &mut Vec<u8>,
    ) -> Fit {
        let limit = self.limit();
        self.begin(status, 0, counts, out);
        let mut compressor = Compressor::after_question(&self.query.name);
        for (record, ttl) in records {
            compressor.write(record.as_ref(), ttl, out);
            if out.len() > limit {
                break;
            }
        }
        self.end(status, out);
        if out.len() <= limit {
            return Fit::Whole;
        }
        match self.transport {
            // No records at all, so that no client mistakes a part of a set for the whole.
            Transport::Udp => {
                self.begin(status, flag::TRUNCATED, [0; 3], out);
                self.end(status, out);
            }
            Transport::Tcp => self.error(ResponseCode::ServFail, out),
        }
        Fit::Truncated
    }

    /// The most bytes that the client takes.
    pub fn limit(&self) -> usize {
        usize::from(match (self.transport, self.query.edns) {
            (Transport::Tcp, _) => u16::MAX,
            (Transport::Udp, Some(edns)) => edns.payload.clamp(CLASSIC_PAYLOAD, EDNS_PAYLOAD),
            (Transport::Udp, None) => CLASSIC_PAYLOAD,
        })
    }

    fn owner<'a>(&self, owner: &'a [u8]) -> Owner<'a> {
        let name = &self.query.name;
        match suffixes(name).find(|suffix| *suffix == owner) {
            Some(_) => Owner::InQuestion {
                skipped: name.len() - owner.len(),
            },
            None => Owner::Spelled(owner),
        }
    }

    fn begin(&self, status: Status, mut flags: u16, counts: [usize; 3], out: &mut Vec<u8>) {
        const COPIED: u16 = flag::OPCODE | flag::RECURSION_DESIRED | flag::CHECKING_DISABLED;
        let query = self.query;
        flags |= flag::RESPONSE | (query.header.flags & COPIED) | u16::from(status.code.low());
        if status.authoritative {
            flags |= flag::AUTHORITATIVE;
        }
        if self.recursion {
            flags |= flag::RECURSION_AVAILABLE;
        }
        let [answers, authority, additional] = counts;
        let additional = additional + usize::from(query.edns.is_some());
        let header = Header {
            id: query.header.id,
            flags,
            questions: query.question.is_some().into(),
            // A count that overflows belongs to a reply that exceeds every limit.
            records: [answers, authority, additional].map(|count| count as u16),
        };
        out.clear();
        header.write(out);
        if let Some(question) = &query.question {
            question.write(out);
        }
    }

    fn end(&self, status: Status, out: &mut Vec<u8>) {
        if let Some(edns) = self.query.edns {
            write_opt(status.code, edns.dnssec_ok, out);
        }
    }
}

/// Appends an OPT record of version 0 without options.
pub fn write_opt(code: ResponseCode, dnssec_ok: bool, out: &mut Vec<u8>) {
    let ttl = (u32::from(code.high()) << 24) | if dnssec_ok { DNSSEC_OK } else { 0 };
    out.extend([0, 0, 41]);
    out.extend(EDNS_PAYLOAD.to_be_bytes());
    out.extend(ttl.to_be_bytes());
    out.extend([0, 0]);
}
