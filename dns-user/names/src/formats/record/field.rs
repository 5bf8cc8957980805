//! The fields that record data is made of, each in text and on the wire.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, anyhow, bail};
use data_encoding::{BASE64, HEXUPPER, HEXUPPER_PERMISSIVE};
use dns_wire::Name;

use super::{Origin, lexer::Token, parse_seconds};
use crate::formats::{address::parse_as_written, text::quoted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    U8,
    U16,
    U32,
    /// 32 bits, which may be written with units: `1h30m`.
    Seconds,
    Ipv4,
    Ipv6,
    Domain,
    /// A string with a length byte.
    Text,
    /// The same, of letters and digits and written without quotes.
    Tag,
    // The others take all the data that is left.
    Texts,
    LongText,
    Hex,
    Base64,
}

impl Field {
    /// Takes the field from the front of `tokens`, and appends it to `wire`.
    pub fn parse(self, tokens: &mut &[Token], origin: Origin, wire: &mut Vec<u8>) -> Result<()> {
        let all = *tokens;
        let text = tokens.split_off_first().context("a field is missing")?.text;
        let not = |what: &str| anyhow!("{} is not {what}", quoted(text));
        match self {
            Self::U8 => wire.push(text.parse().map_err(|_| not("a number up to 255"))?),
            Self::U16 => {
                let number: u16 = text.parse().map_err(|_| not("a number up to 65535"))?;
                wire.extend(number.to_be_bytes());
            }
            Self::U32 => {
                let number: u32 = text.parse().map_err(|_| not("a 32-bit number"))?;
                wire.extend(number.to_be_bytes());
            }
            Self::Seconds => wire.extend(parse_seconds(text)?.to_be_bytes()),
            Self::Ipv4 | Self::Ipv6 => match (self, parse_as_written(text)) {
                (Self::Ipv4, Ok(IpAddr::V4(address))) => wire.extend(address.octets()),
                (Self::Ipv6, Ok(IpAddr::V6(address))) => wire.extend(address.octets()),
                (_, Ok(IpAddr::V4(_))) => return Err(not("an IPv6 address; use type A")),
                (_, Ok(IpAddr::V6(_))) => return Err(not("an IPv4 address; use type AAAA")),
                (_, Err(cause)) => bail!("{} {cause}", quoted(text)),
            },
            Self::Domain => wire.extend(origin.resolve(text)?.wire()),
            Self::Text | Self::Tag => push_string(text, wire)?,
            Self::LongText => wire.extend(unescape(text)?),
            Self::Texts => {
                all.iter().try_for_each(|t| push_string(t.text, wire))?;
                *tokens = &[];
            }
            Self::Hex | Self::Base64 => {
                let (encoding, name) = match self {
                    Self::Hex => (HEXUPPER_PERMISSIVE, "hexadecimal"),
                    _ => (BASE64, "base64"),
                };
                let joined: String = all.iter().map(|token| token.text).collect();
                wire.extend(encoding.decode(joined.as_bytes()).map_err(|_| not(name))?);
                *tokens = &[];
            }
        }
        Ok(())
    }

    /// Takes the field from the front of `wire`. `None` if it has no text of this form.
    pub fn print(self, wire: &mut &[u8]) -> Option<String> {
        Some(match self {
            Self::U8 => u8::from_be_bytes(take(wire)?).to_string(),
            Self::U16 => u16::from_be_bytes(take(wire)?).to_string(),
            Self::U32 | Self::Seconds => u32::from_be_bytes(take(wire)?).to_string(),
            Self::Ipv4 => Ipv4Addr::from(take::<4>(wire)?).to_string(),
            Self::Ipv6 => Ipv6Addr::from(take::<16>(wire)?).to_string(),
            Self::Domain => {
                let (name, rest) = Name::read(wire).ok()?;
                *wire = rest;
                name.absolute()
            }
            Self::Text => escape(take_string(wire)?),
            Self::Tag => {
                let tag = take_string(wire)?;
                let is_plain = !tag.is_empty() && tag.iter().all(u8::is_ascii_alphanumeric);
                is_plain.then(|| String::from_utf8_lossy(tag).into_owned())?
            }
            Self::Texts => {
                let mut texts = vec![escape(take_string(wire)?)];
                while !wire.is_empty() {
                    texts.push(escape(take_string(wire)?));
                }
                texts.join(" ")
            }
            Self::LongText => escape(std::mem::take(wire)),
            Self::Hex | Self::Base64 if wire.is_empty() => return None,
            Self::Hex => HEXUPPER.encode(std::mem::take(wire)),
            Self::Base64 => BASE64.encode(std::mem::take(wire)),
        })
    }
}

fn take<const N: usize>(wire: &mut &[u8]) -> Option<[u8; N]> {
    wire.split_off(..N)?.try_into().ok()
}

fn take_string<'a>(wire: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = *wire.split_off_first()?;
    wire.split_off(..usize::from(len))
}

fn push_string(text: &str, wire: &mut Vec<u8>) -> Result<()> {
    let bytes = unescape(text)?;
    let len = u8::try_from(bytes.len()).ok();
    wire.push(len.context("a string is longer than 255 bytes; split it into several")?);
    wire.extend(bytes);
    Ok(())
}

fn unescape(text: &str) -> Result<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        let byte = match (byte, rest.first()) {
            (b'\\', Some(b'0'..=b'9')) => {
                let digits = rest.split_off(..3).and_then(|d| str::from_utf8(d).ok());
                digits.and_then(|digits| digits.parse().ok())
            }
            (b'\\', _) => rest.split_off_first().copied(),
            _ => Some(byte),
        };
        bytes.push(
            byte.with_context(|| {
                format!("{} has an escape that is not \\X or \\DDD", quoted(text))
            })?,
        );
    }
    Ok(bytes)
}

fn escape(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03}")),
        }
    }
    text + "\""
}
