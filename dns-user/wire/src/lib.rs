//! DNS itself: names, records and messages. It does no I/O.
//!
//! [`Message`] reads every message and [`Reply`] writes every reply. They are not hickory's, which
//! decodes the data of each record: a server must pass on what it does not understand as it came,
//! and a [`Query`] must cost no allocation. Our own requests are written by hickory.
//!
//! This crate is a part of the `fabricdns` program, and has no stable interface.
#![forbid(unsafe_code)]

mod compress;
mod data;
mod entry;
mod header;
mod layout;
mod message;
mod name;
mod reader;
mod record;
mod reply;
pub mod request;
pub mod reverse;
mod signature;
pub mod tcp;
#[cfg(test)]
mod tests;
pub mod tsig;

pub use data::{Data, DataError, Soa};
pub use dns_ebpf::layout::EDNS_PAYLOAD;
pub use entry::Entry;
pub use header::{
    CLASS_ANY, CLASS_IN, CLASS_NONE, HEADER_LEN, Header, OPCODE_NOTIFY, OPCODE_QUERY,
    OPCODE_UPDATE, Question, flag, mnemonic,
};
pub use hickory_proto::{op::ResponseCode, rr::RecordType};
pub use message::{Edns, Message, Query};
pub use name::{MAX_NAME_LEN, Name, NameError, suffixes};
pub use record::{Owner, Record, RecordRef, write_record};
pub use reply::{Fit, Reply, Status, Transport};

pub const DNS_PORT: u16 = 53;
