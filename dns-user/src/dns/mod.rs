//! Names and record data, in the compact form that every other module shares.

mod data;
mod name;
pub mod reverse;

pub use data::{Data, DataError, Soa};
pub use hickory_proto::rr::RecordType;
pub use name::{MAX_NAME_LEN, Name, NameError, suffixes};
