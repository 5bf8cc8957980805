mod record;

pub use record::{EDNS_PAYLOAD, Owner, QUESTION_OFFSET, write_record};
