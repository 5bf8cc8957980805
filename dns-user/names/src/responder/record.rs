//! The wire form of one record. The kernel's replies are assembled from these same bytes.

pub use dns_ebpf::answer::EDNS_PAYLOAD;
use dns_wire::Data;

/// Where the question's name starts in a message.
pub const QUESTION_OFFSET: usize = 12;

/// How a record names its owner.
#[derive(Debug, Clone, Copy)]
pub enum Owner<'a> {
    /// A pointer to the question's name without this many leading bytes.
    InQuestion { skipped: usize },
    /// A wire name, written out.
    Spelled(&'a [u8]),
}

/// Appends a record of class IN. Names in the data are not compressed.
pub fn write_record(out: &mut Vec<u8>, owner: Owner<'_>, ttl: u32, data: &Data) {
    match owner {
        Owner::InQuestion { skipped } => {
            out.extend((0xc000 | (QUESTION_OFFSET + skipped) as u16).to_be_bytes());
        }
        Owner::Spelled(wire) => out.extend_from_slice(wire),
    }
    out.extend(u16::from(data.record_type()).to_be_bytes());
    out.extend([0, 1]);
    out.extend(ttl.to_be_bytes());
    out.extend([0, 0]);
    let start = out.len();
    data.write(out);
    let len = (out.len() - start) as u16;
    out[start - 2..start].copy_from_slice(&len.to_be_bytes());
}
