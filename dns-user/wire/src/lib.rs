//! DNS itself: names, records and messages. It does no I/O.
//!
//! This crate is a part of the `fabricdns` program, and has no stable interface.
#![forbid(unsafe_code)]

mod data;
mod name;
pub mod reverse;

pub use data::{Data, DataError, Soa};
pub use hickory_proto::rr::RecordType;
pub use name::{MAX_NAME_LEN, Name, NameError, suffixes};

pub const DNS_PORT: u16 = 53;
