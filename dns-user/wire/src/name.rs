//! A validated, absolute, lower-case domain name.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    fmt::{self, Write},
    iter,
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;
use triomphe::Arc;

/// The longest name in wire bytes (RFC 1035 section 2.3.4).
pub const MAX_NAME_LEN: usize = 255;
const MAX_LABEL_LEN: usize = 63;

type Wire = SmallVec<[u8; 256]>;

/// A name in uncompressed wire form. Clones share their bytes, and names sort in DNS order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(Arc<[u8]>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("it is empty or has an empty label")]
    EmptyLabel,
    #[error("a label is longer than 63 characters")]
    LongLabel,
    #[error("it is longer than 253 characters in full")]
    LongName,
    #[error("it holds the character {0:?}")]
    Character(char),
    #[error("a label starts or ends with a hyphen")]
    Hyphen,
    #[error("it looks like an address")]
    Address,
    #[error("it is malformed")]
    Malformed,
}

impl Name {
    pub fn root() -> Self {
        Self::from_valid_wire(&[0])
    }

    /// Reads a host name as inventories give it: one without a dot belongs to `domain`.
    pub fn host(text: &str, domain: &Name) -> Result<Self, NameError> {
        let mut wire = Wire::new();
        push_host_labels(&mut wire, text)?;
        let is_short = !text.bytes().any(|byte| byte == b'.');
        wire.extend_from_slice(if is_short { domain.wire() } else { &[0] });
        Self::from_lower(&wire)
    }

    /// Reads a domain, which follows the rules for host names and is always absolute.
    pub fn domain(text: &str) -> Result<Self, NameError> {
        Self::host(text, &Self::root())
    }

    pub fn from_labels<L: AsRef<[u8]>>(
        labels: impl IntoIterator<Item = L>,
    ) -> Result<Self, NameError> {
        let mut wire = Wire::new();
        for label in labels {
            push_label(&mut wire, label.as_ref())?;
        }
        wire.push(0);
        Self::from_lower(&wire)
    }

    /// Reads the uncompressed name at the start of `bytes`, and returns what follows it too.
    pub fn read(bytes: &[u8]) -> Result<(Self, &[u8]), NameError> {
        let mut wire = Wire::new();
        let mut rest = bytes;
        loop {
            let (&len, tail) = rest.split_first().ok_or(NameError::Malformed)?;
            if len == 0 {
                wire.push(0);
                return Ok((Self::from_lower(&wire)?, tail));
            }
            let (label, tail) = tail
                .split_at_checked(len.into())
                .ok_or(NameError::Malformed)?;
            push_label(&mut wire, label)?;
            rest = tail;
        }
    }

    /// For bytes that are already a valid lower-case name, such as the suffix of one.
    pub fn from_valid_wire(wire: &[u8]) -> Self {
        Self(wire.into())
    }

    fn from_lower(wire: &[u8]) -> Result<Self, NameError> {
        if wire.len() > MAX_NAME_LEN {
            return Err(NameError::LongName);
        }
        Ok(Self(wire.into()))
    }

    pub fn wire(&self) -> &[u8] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with(b"\x01*")
    }

    pub fn labels(&self) -> impl Iterator<Item = &[u8]> {
        suffixes(self.wire())
            .filter_map(|suffix| suffix.get(1..=usize::from(*suffix.first()?)))
            .filter(|label| !label.is_empty())
    }

    pub fn parent(&self) -> Option<Self> {
        suffixes(self.wire()).nth(1).map(Self::from_valid_wire)
    }

    pub fn child(&self, label: impl AsRef<[u8]>) -> Result<Self, NameError> {
        Self::from_labels(iter::once(label.as_ref()).chain(self.labels()))
    }

    /// `node1.hpc.cluster` with `-ib` gives `node1-ib.hpc.cluster`.
    pub fn with_label_suffix(&self, suffix: &str) -> Result<Self, NameError> {
        self.with_first_label(&[self.first_label(), suffix.as_bytes()].concat())
    }

    pub fn with_first_label(&self, label: &[u8]) -> Result<Self, NameError> {
        Self::from_labels(iter::once(label).chain(self.labels().skip(1)))
    }

    /// Empty for the root.
    pub fn first_label(&self) -> &[u8] {
        self.labels().next().unwrap_or_default()
    }

    /// Whether this is `ancestor` or a name below it.
    pub fn is_within(&self, ancestor: &Name) -> bool {
        self.0.ends_with(ancestor.wire())
            && suffixes(self.wire()).any(|suffix| suffix.len() == ancestor.0.len())
    }

    /// The first label, if the name lies directly below `domain`.
    pub fn short(&self, domain: &Name) -> Option<String> {
        if suffixes(self.wire()).nth(1)? != domain.wire() {
            return None;
        }
        let label = Self::from_labels(self.labels().take(1)).ok()?;
        Some(label.to_string())
    }

    /// The text with its final dot, as zone files want it.
    pub fn absolute(&self) -> String {
        if self.is_root() {
            return self.to_string();
        }
        format!("{self}.")
    }
}

/// A valid wire name and each of its ancestors, ending with the root.
pub fn suffixes(wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::successors(Some(wire), |name| match name.first()? {
        0 => None,
        &len => name.get(1 + usize::from(len)..),
    })
}

fn push_label(wire: &mut Wire, label: &[u8]) -> Result<(), NameError> {
    match label.len() {
        0 => return Err(NameError::EmptyLabel),
        len if len > MAX_LABEL_LEN => return Err(NameError::LongLabel),
        len if wire.len() + len >= MAX_NAME_LEN => return Err(NameError::LongName),
        len => wire.push(len as u8),
    }
    let start = wire.len();
    wire.extend_from_slice(label);
    wire[start..].make_ascii_lowercase();
    Ok(())
}

fn push_host_labels(wire: &mut Wire, text: &str) -> Result<(), NameError> {
    let text = text.strip_suffix('.').unwrap_or(text);
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_' | b'.');
    let odd = text.bytes().position(|byte| !is_allowed(byte));
    if let Some(other) = odd.and_then(|at| text[at..].chars().next()) {
        return Err(NameError::Character(other));
    }
    if text.bytes().all(|b| b == b'.' || b.is_ascii_digit()) && text.contains('.') {
        return Err(NameError::Address);
    }
    for label in text.as_bytes().split(|&byte| byte == b'.') {
        if label.starts_with(b"-") || label.ends_with(b"-") {
            return Err(NameError::Hyphen);
        }
        push_label(wire, label)?;
    }
    Ok(())
}

/// Reads any name in the presentation form of RFC 1035, with or without its final dot.
impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if text == "." {
            return Ok(Self::root());
        }
        let mut wire = Wire::new();
        let mut label = Wire::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match c {
                '.' => push_label(&mut wire, &std::mem::take(&mut label))?,
                '\\' => label.push(unescape(&mut chars).ok_or(NameError::Malformed)?),
                c if c.is_ascii_graphic() => label.push(c as u8),
                c => return Err(NameError::Character(c)),
            }
        }
        if !label.is_empty() || wire.is_empty() {
            push_label(&mut wire, &label)?;
        }
        wire.push(0);
        Self::from_lower(&wire)
    }
}

fn unescape(chars: &mut impl Iterator<Item = char>) -> Option<u8> {
    let first = chars.next().filter(char::is_ascii)?;
    let Some(hundreds) = first.to_digit(10) else {
        return Some(first as u8);
    };
    let (tens, ones) = (chars.next()?.to_digit(10)?, chars.next()?.to_digit(10)?);
    u8::try_from(hundreds * 100 + tens * 10 + ones).ok()
}

/// Has no final dot. Odd bytes are escaped, so the text is safe in a terminal or a zone file.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for label in self.labels() {
            if !text.is_empty() {
                text.push('.');
            }
            for &byte in label {
                if byte.is_ascii_alphanumeric() || b"-_*/".contains(&byte) {
                    text.push(byte.into());
                } else {
                    write!(text, "\\{byte:03}")?;
                }
            }
        }
        f.pad(if text.is_empty() { "." } else { &text })
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        let ours: SmallVec<[&[u8]; 8]> = self.labels().collect();
        let theirs: SmallVec<[&[u8]; 8]> = other.labels().collect();
        ours.iter().rev().cmp(theirs.iter().rev())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Lets hash maps be asked with wire bytes. Sorted maps order names differently and must not be.
impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        self.wire()
    }
}

impl From<&Name> for hickory_proto::rr::Name {
    fn from(name: &Name) -> Self {
        // Both types enforce the same limits, so the fallback is never taken.
        Self::from_labels(name.labels()).unwrap_or_else(|_| Self::root())
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let invalid = |cause| de::Error::custom(format!("{text:?} is not a name: {cause}"));
        text.parse().map_err(invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Result<String, NameError> {
        Name::host(text, &"hpc.cluster".parse()?).map(|name| name.to_string())
    }

    #[test]
    fn only_a_name_without_a_dot_joins_the_domain() {
        assert_eq!(host("Node_1").unwrap(), "node_1.hpc.cluster");
        assert_eq!(host("lic.example.edu.").unwrap(), "lic.example.edu");
    }

    #[test]
    fn a_bad_host_name_says_why() {
        assert_eq!(host("a b"), Err(NameError::Character(' ')));
        assert_eq!(host("a..b"), Err(NameError::EmptyLabel));
        assert_eq!(host(""), Err(NameError::EmptyLabel));
        assert_eq!(host("-a"), Err(NameError::Hyphen));
        assert_eq!(host("10.0.0.1"), Err(NameError::Address));
        assert_eq!(host(&"a".repeat(64)), Err(NameError::LongLabel));
        assert_eq!(host(&"a.".repeat(128)), Err(NameError::LongName));
        assert!(host(&"a.".repeat(127)).is_ok());
    }

    #[test]
    fn every_byte_survives_its_escaped_text() {
        for byte in 0..=255 {
            let name = Name::from_labels([[b'a', byte]]).unwrap();
            let text = name.to_string();
            assert!(text.bytes().all(|b| b.is_ascii_graphic()));
            assert_eq!(text.parse(), Ok(name));
        }
    }

    #[test]
    fn a_suffix_inside_a_label_is_no_ancestor() {
        let name = Name::from_labels([&b"x\x03hpc"[..]]).unwrap();
        assert!(!name.is_within(&"hpc".parse().unwrap()));
        assert!(name.is_within(&Name::root()));
    }
}
