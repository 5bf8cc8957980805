//! One SkyDNS key and its value.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use dns_names::{formats, inventory::unusable_kind};
use dns_wire::Name;
use serde::Deserialize;
use serde_json::{Map, Value};

const DEFAULT_PRIORITY: u16 = 10;
const DEFAULT_WEIGHT: u32 = 100;
/// RFC 2181 section 8.
const MAX_TTL: u32 = i32::MAX as u32;

#[derive(Debug)]
pub struct Service {
    /// What the whole key spells, leaf included.
    pub key_name: Name,
    /// The name that the writer meant: `key_name` without the leaf.
    pub owner: Name,
    pub host: Option<Host>,
    pub port: Option<u16>,
    pub priority: u16,
    pub weight: u32,
    pub is_mail: bool,
    pub text: String,
    pub ttl: Option<u32>,
    pub group: String,
}

#[derive(Debug)]
pub enum Host {
    Address(IpAddr),
    Name(Name),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    host: String,
    port: u16,
    priority: u16,
    weight: u32,
    mail: bool,
    text: String,
    ttl: u32,
    targetstrip: usize,
    group: String,
}

impl Service {
    /// `path` is the key without the prefix.
    pub fn parse(path: &[u8], value: &[u8]) -> Result<Self> {
        let key_name = key_name(path).context("the key is not a name")?;
        let fields = fields(value).context("the value is not a SkyDNS record")?;
        ensure!(
            !fields.host.is_empty() || !fields.text.is_empty(),
            "the value has neither host nor text"
        );
        ensure!(fields.ttl <= MAX_TTL, "ttl is more than {MAX_TTL}");
        Ok(Self {
            owner: owner(&key_name, &fields)?,
            key_name,
            host: host(&fields.host)?,
            port: nonzero(fields.port),
            priority: nonzero(fields.priority).unwrap_or(DEFAULT_PRIORITY),
            weight: nonzero(fields.weight).unwrap_or(DEFAULT_WEIGHT),
            is_mail: fields.mail,
            text: fields.text,
            ttl: nonzero(fields.ttl),
            group: fields.group,
        })
    }

    /// Where an SRV or MX record points.
    pub fn target(&self) -> Option<&Name> {
        Some(match self.host.as_ref()? {
            Host::Address(_) => &self.owner,
            Host::Name(name) => name,
        })
    }

    /// The target of a value that is nothing but another name: a CNAME or a PTR.
    pub fn alias_target(&self) -> Option<&Name> {
        match &self.host {
            Some(Host::Name(name)) if self.port.is_none() && !self.is_mail => Some(name),
            _ => None,
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Some(Host::Address(address)) => Some(address),
            _ => None,
        }
    }
}

/// Go writes no difference between zero and absent.
fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

fn key_name(path: &[u8]) -> Result<Name> {
    let path = path.strip_suffix(b"/").unwrap_or(path);
    ensure!(
        path.iter().all(u8::is_ascii_graphic),
        "it holds a blank or a character outside ASCII"
    );
    ensure!(!path.contains(&b'.'), "its labels must be split by slashes");
    Ok(Name::from_labels(path.rsplit(|&byte| byte == b'/'))?)
}

/// As in Go, the letter case of a field does not matter and null is absent.
fn fields(value: &[u8]) -> Result<Fields> {
    let object: Map<String, Value> = serde_json::from_slice(value)?;
    let given = object.into_iter().filter(|(_, value)| !value.is_null());
    let lowered = given.map(|(field, value)| (field.to_ascii_lowercase(), value));
    Ok(serde_json::from_value(lowered.collect())?)
}

/// external-dns counts its leaf in `targetstrip`; kops puts the record's name in `group`.
fn owner(key_name: &Name, fields: &Fields) -> Result<Name> {
    let group = fields.group.parse::<Name>().ok();
    let owner = match group.filter(|group| key_name.parent().as_ref() == Some(group)) {
        Some(group) if fields.targetstrip == 0 => group,
        _ => Name::from_labels(key_name.labels().skip(fields.targetstrip))?,
    };
    ensure!(!owner.is_root(), "targetstrip leaves nothing of the name");
    Ok(owner)
}

fn host(text: &str) -> Result<Option<Host>> {
    if text.is_empty() {
        return Ok(None);
    }
    match formats::parse_address(text).map(|address| (address, unusable_kind(address))) {
        Ok((address, None)) => Ok(Some(Host::Address(address))),
        Ok((_, Some(kind))) => bail!("host {text} is {kind}"),
        Err(_) => match Name::domain(text) {
            Ok(name) => Ok(Some(Host::Name(name))),
            Err(_) => bail!("host {text:?} is neither an address nor a name"),
        },
    }
}
