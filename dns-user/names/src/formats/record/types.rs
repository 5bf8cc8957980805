//! The types that have a text form. Any other is written as in RFC 3597.

use anyhow::{Context, Result};
use dns_wire::RecordType;

use super::field::Field::{self, *};
use crate::formats::text::quoted;

const TYPES: &[(&str, u16, &[Field])] = &[
    ("A", 1, &[Ipv4]),
    ("NS", 2, &[Domain]),
    ("CNAME", 5, &[Domain]),
    (
        "SOA",
        6,
        &[Domain, Domain, U32, Seconds, Seconds, Seconds, Seconds],
    ),
    ("PTR", 12, &[Domain]),
    ("HINFO", 13, &[Text, Text]),
    ("MX", 15, &[U16, Domain]),
    ("TXT", 16, &[Texts]),
    ("RP", 17, &[Domain, Domain]),
    ("AFSDB", 18, &[U16, Domain]),
    ("AAAA", 28, &[Ipv6]),
    ("SRV", 33, &[U16, U16, U16, Domain]),
    ("NAPTR", 35, &[U16, U16, Text, Text, Text, Domain]),
    ("DS", 43, &[U16, U8, U8, Hex]),
    ("SSHFP", 44, &[U8, U8, Hex]),
    ("DHCID", 49, &[Base64]),
    ("TLSA", 52, &[U8, U8, U8, Hex]),
    ("SPF", 99, &[Texts]),
    ("URI", 256, &[U16, U16, LongText]),
    ("CAA", 257, &[U8, Tag, LongText]),
];

pub fn fields(record_type: RecordType) -> Option<&'static [Field]> {
    let found = TYPES
        .iter()
        .find(|(_, code, _)| *code == u16::from(record_type));
    found.map(|(.., fields)| *fields)
}

/// Reads a mnemonic in any letter case, or `TYPE` and a number.
pub fn parse_type(text: &str) -> Result<RecordType> {
    let upper = text.to_ascii_uppercase();
    let listed = TYPES.iter().find(|(name, ..)| *name == upper);
    let code = listed.map(|(_, code, _)| *code);
    let code = code.or_else(|| upper.strip_prefix("TYPE")?.parse().ok());
    code.map(RecordType::from)
        .or_else(|| upper.parse().ok())
        .with_context(|| format!("{} is not a known record type", quoted(text)))
}

/// The mnemonic, or `TYPE` and a number where other programs may not know one.
pub fn type_text(record_type: RecordType) -> String {
    let code = u16::from(record_type);
    let listed = TYPES.iter().find(|(_, listed, _)| *listed == code);
    listed.map_or_else(|| format!("TYPE{code}"), |(name, ..)| (*name).to_owned())
}
