//! One record in the text of a zone file, read and written.

mod field;
pub(super) mod lexer;
mod types;

use anyhow::{Context, Result, anyhow, bail, ensure};
use data_encoding::HEXUPPER;
use dns_wire::{Data, DataError, Name, RecordType};

pub use self::types::{parse_type, type_text};
use self::{
    field::Field,
    lexer::{Entries, Token},
};
use super::text::quoted;

/// RFC 2181 section 8.
pub(crate) const MAX_TTL: u32 = i32::MAX as u32;

/// Reads `NAME [TTL] [IN] TYPE DATA` as typed in a command.
///
/// A name without a final dot is relative to `origin`, unless it already ends in it or in `arpa`.
pub fn parse_line(text: &str, origin: &Name) -> Result<(Name, Option<u32>, Data)> {
    let mut entries = Entries::new(text);
    let (Some(entry), None) = (entries.next(), entries.next()) else {
        bail!("give one record, as NAME [TTL] TYPE DATA");
    };
    if let Some(fault) = entry.fault {
        bail!(fault);
    }
    let (owner, rest) = entry.tokens.split_first().context("the name is missing")?;
    let origin = Origin::Typed(origin);
    let (owner, header) = (origin.resolve(owner.text)?, Header::parse(rest)?);
    Ok((owner, header.ttl, header.data(origin)?))
}

/// The data as a zone file has it, on one line of printable ASCII.
pub fn data_text(data: &Data) -> String {
    let wire = data.to_wire();
    let mut rest = wire.as_slice();
    let texts: Option<Vec<_>> = types::fields(data.record_type())
        .and_then(|fields| fields.iter().map(|field| field.print(&mut rest)).collect());
    match texts {
        Some(texts) if rest.is_empty() => texts.join(" "),
        _ if wire.is_empty() => "\\# 0".to_owned(),
        _ => format!("\\# {} {}", wire.len(), HEXUPPER.encode(&wire)),
    }
}

/// What names without a final dot are relative to.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    File(&'a Name),
    /// Forgives the missing dot after a name that is plainly complete.
    Typed(&'a Name),
}

impl Origin<'_> {
    pub fn resolve(self, text: &str) -> Result<Name> {
        let (Self::File(origin) | Self::Typed(origin)) = self;
        if text == "@" {
            return Ok(origin.clone());
        }
        let invalid = |cause| anyhow!("{} is not a name: {cause}", quoted(text));
        let name: Name = text.parse().map_err(invalid)?;
        let is_complete = matches!(self, Self::Typed(_))
            && (name.is_within(origin) || name.labels().skip(1).last() == Some(b"arpa"));
        if is_complete || is_absolute(text) {
            return Ok(name);
        }
        Name::from_labels(name.labels().chain(origin.labels())).map_err(invalid)
    }
}

/// Whether the text ends in a dot that is not escaped.
fn is_absolute(text: &str) -> bool {
    let backslashes = |text: &str| text.bytes().rev().take_while(|&b| b == b'\\').count();
    text.strip_suffix('.')
        .is_some_and(|rest| backslashes(rest) % 2 == 0)
}

/// What follows a record's owner, read up to the data.
pub(super) struct Header<'a> {
    pub ttl: Option<u32>,
    pub record_type: RecordType,
    data: &'a [Token<'a>],
}

impl<'a> Header<'a> {
    pub fn parse(mut tokens: &'a [Token<'a>]) -> Result<Self> {
        const SHORTEST_KEY: usize = 16;
        let mut ttl = None;
        loop {
            let text = tokens
                .split_off_first()
                .context("the type is missing")?
                .text;
            let is_any_of = |words: &[&str]| words.iter().any(|w| w.eq_ignore_ascii_case(text));
            // An include of a private key has the key in this place.
            let without_key = |error| match text.len() < SHORTEST_KEY {
                true => error,
                false => anyhow!("a word after the name is neither a TTL nor a known record type"),
            };
            if ttl.is_none() && text.starts_with(|c: char| c.is_ascii_digit()) {
                ttl = Some(parse_ttl(text).map_err(without_key)?);
            } else if is_any_of(&["CH", "HS", "CS"]) {
                bail!("class {text} is not served, only IN");
            } else if !is_any_of(&["IN", "CLASS1"]) {
                return Ok(Self {
                    ttl,
                    record_type: parse_type(text).map_err(without_key)?,
                    data: tokens,
                });
            }
        }
    }

    /// A DNAME or a signed zone's record fails with its [`DataError`], whatever its data.
    pub fn data(&self, origin: Origin) -> Result<Data> {
        if let Err(refusal @ (DataError::Dname | DataError::Signed(_) | DataError::NotData(_))) =
            Data::from_wire(self.record_type, &[])
        {
            bail!(refusal);
        }
        let wire = self.wire(origin);
        let wire =
            wire.map_err(|cause| anyhow!("{} data: {cause}", type_text(self.record_type)))?;
        Ok(Data::from_wire(self.record_type, &wire)?)
    }

    fn wire(&self, origin: Origin) -> Result<Vec<u8>> {
        let (mut tokens, mut wire) = (self.data, Vec::new());
        let is_damaged = |token: &&Token| token.text.contains(char::REPLACEMENT_CHARACTER);
        if let Some(token) = tokens.iter().find(is_damaged) {
            bail!("{} has lost a character", quoted(token.text));
        }
        let fields = types::fields(self.record_type);
        if let [marker, length, hex @ ..] = tokens
            && marker.text == "\\#"
            && !marker.is_quoted
        {
            if !hex.is_empty() {
                Field::Hex.parse(&mut { hex }, origin, &mut wire)?;
            }
            ensure!(
                length.text.parse() == Ok(wire.len()),
                "the length is given as {} but is {}",
                quoted(length.text),
                wire.len()
            );
            return Ok(wire);
        }
        for field in fields.context("write this type as \\# LENGTH HEX (RFC 3597)")? {
            field.parse(&mut tokens, origin, &mut wire)?;
        }
        if let Some(extra) = tokens.first() {
            bail!("{} is one field too many", quoted(extra.text));
        }
        Ok(wire)
    }
}

pub fn parse_ttl(text: &str) -> Result<u32> {
    let ttl = parse_seconds(text)?;
    ensure!(ttl <= MAX_TTL, "the TTL {ttl} is above {MAX_TTL}");
    Ok(ttl)
}

/// Reads `5400` or `1h30m`.
fn parse_seconds(text: &str) -> Result<u32> {
    let term = |term: &str| {
        let (digits, unit) = term.split_at(term.bytes().take_while(u8::is_ascii_digit).count());
        let unit = match unit {
            "" | "s" | "S" => 1,
            "m" | "M" => 60,
            "h" | "H" => 3600,
            "d" | "D" => 86_400,
            "w" | "W" => 604_800,
            _ => return None,
        };
        digits.parse::<u32>().ok()?.checked_mul(unit)
    };
    text.split_inclusive(|c: char| !c.is_ascii_digit())
        .try_fold(0u32, |sum, text| sum.checked_add(term(text)?))
        .filter(|_| !text.is_empty())
        .with_context(|| format!("{} is not a time, such as 300 or 1h", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprinted(line: &str) -> Result<String> {
        let (name, ttl, data) = parse_line(line, &"hpc.cluster".parse()?)?;
        let ttl = ttl.map_or(String::new(), |ttl| format!(" {ttl}"));
        let (kind, data) = (type_text(data.record_type()), data_text(&data));
        Ok(format!("{}{ttl} {kind} {data}", name.absolute()))
    }

    #[test]
    fn every_type_is_printed_as_it_is_read() {
        for data in [
            "A 10.1.0.1",
            "AAAA fd00::1",
            "NS a.*.",
            r"CNAME odd\032\046label.example.",
            "SOA ns1.example. admin.example. 4294967295 1 2 3 4",
            "MX 0 .",
            r#"TXT "a \"b\" \\ ; (" "" "\000\010\255""#,
            r#"TXT "\\#" "0""#,
            r#"HINFO "x86" "Linux""#,
            "SRV 0 5 6817 head.example.",
            r#"NAPTR 1 2 "s" "SIP" "" sip.example."#,
            "SSHFP 4 2 AB01",
            "DHCID AAEC",
            r#"URI 1 2 "https://example.org/""#,
            r#"CAA 0 issue "example.org""#,
            r"TYPE65280 \# 2 ABCD",
            r"TYPE65280 \# 0",
        ] {
            let line = format!("x.example. 60 {data}");
            assert_eq!(reprinted(&line).unwrap(), line);
        }
    }

    #[test]
    fn a_typed_record_may_be_terse() {
        for (line, full) in [
            (
                "WWW in 1h30m cname N1",
                "www.hpc.cluster. 5400 CNAME n1.hpc.cluster.",
            ),
            ("a.hpc.cluster CNAME @", "a.hpc.cluster. CNAME hpc.cluster."),
            (
                "1.10.in-addr.arpa PTR a",
                "1.10.in-addr.arpa. PTR a.hpc.cluster.",
            ),
            (r"a TYPE1 \# 4 0a01 0001", "a.hpc.cluster. A 10.1.0.1"),
            (
                "_a._tcp TXT a b ; note",
                r#"_a._tcp.hpc.cluster. TXT "a" "b""#,
            ),
        ] {
            assert_eq!(reprinted(line).unwrap(), full);
        }
    }

    #[test]
    fn a_faulty_record_says_why() {
        for (line, cause) in [
            ("", "give one record"),
            ("a A 10.1.0.1\nb A 10.1.0.2", "give one record"),
            ("a 60", "the type is missing"),
            ("a A", "a field is missing"),
            ("a A fd00::1", "use type AAAA"),
            ("a A 10.1.0.010", "leading zero"),
            ("a A 10.1.0.1 b", "one field too many"),
            ("a 4294967295 A 10.1.0.1", "is above"),
            ("a CH TXT x", "only IN"),
            ("a SRV 0 0 65536 b", "up to 65535"),
            ("a TXT \"open", "never closed"),
            (r"a TXT \256", "escape"),
            (&format!("a TXT {}", "x".repeat(256)), "255 bytes"),
            (r"a TYPE999 \# 3 00", "length"),
            ("a HTTPS 1 .", "RFC 3597"),
            ("a DNAME b", "DNAME"),
            ("a DNSKEY 256 3 13 AAAA", "signed"),
            ("a ANY b", "not a kind of data"),
        ] {
            let error = reprinted(line).unwrap_err().to_string();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
