//! The host declarations of ISC's dhcpd.conf. It holds secrets, so no value is ever quoted.

use std::collections::HashMap;

use anyhow::Result;
use dns_wire::Name;

use super::{
    Collector, Format,
    address::AddressError,
    braces::{self, Dialect, Event, Word, missing_semicolon},
    collector::Location,
};
use crate::{inventory::Place, limits};

pub(super) const FORMAT: Format = Format {
    name: "dhcpd",
    detect: |text| braces::opens_with(text, Dialect::Dhcpd, is_distinctive),
    parse,
};

const ADDRESS_KEYWORDS: [&str; 2] = ["fixed-address", "fixed-address6"];

/// Whether only a dhcpd.conf has this outside its blocks.
pub(super) fn is_distinctive(event: Event) -> bool {
    const BLOCKS: [&str; 4] = ["host", "shared-network", "subnet6", "class"];
    const SETTINGS: [&str; 5] = [
        "ddns-update-style",
        "log-facility",
        "default-lease-time",
        "max-lease-time",
        "use-host-decl-names",
    ];
    match event {
        Event::Open([first] | [first, _]) if first.is("group") => true,
        Event::Open([first, _]) => first.is_any(&BLOCKS),
        Event::Open([first, _, third, _]) => first.is("subnet") && third.is("netmask"),
        Event::Statement([only]) => only.is("authoritative"),
        Event::Statement([first, _]) => first.is_any(&SETTINGS),
        Event::Statement([first, second, ..]) => {
            first.is("option") && second.is_any(&["domain-name", "domain-name-servers"])
        }
        _ => false,
    }
}

struct Host {
    place: Place,
    label: String,
    ddns_name: Option<String>,
    option_name: Option<String>,
    addresses: Vec<(Place, Result<Location, AddressError>)>,
    /// The server wrote it, and it replaces an earlier declaration with its label.
    is_dynamic: bool,
}

#[derive(Default)]
struct Declarations {
    hosts: Vec<Host>,
    /// The host being read, and how many blocks are open within it.
    open: Option<(Host, usize)>,
    entries: usize,
}

pub(super) fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let mut all = Declarations::default();
    braces::read(text, Dialect::Dhcpd, out, &mut |event, out| {
        all.visit(event, out)
    })?;
    let dynamic = (all.hosts.iter().enumerate()).filter(|(_, host)| host.is_dynamic);
    let latest: HashMap<_, _> = dynamic.map(|(at, h)| (h.label.clone(), at)).collect();
    for (at, host) in all.hosts.into_iter().enumerate() {
        if latest.get(&host.label).is_none_or(|&latest| latest <= at) {
            host.add(out)?;
        }
    }
    Ok(())
}

impl Declarations {
    fn visit(&mut self, event: Event, out: &mut Collector<'_>) -> Result<()> {
        match (event, &mut self.open) {
            (Event::Open([.., before, keyword, _]), None)
                if keyword.is("host") && !before.is_any(&["if", "elsif", "="]) =>
            {
                return Err(missing_semicolon(out));
            }
            (Event::Open([keyword, label]), None) if keyword.is("host") => {
                self.entries += 1;
                self.open = Some((Host::new(label.text, out.place), 0));
            }
            (Event::Open([keyword, ..]), None) if keyword.is("host") => {
                return Err(out.error("a host declaration has one name before its brace"));
            }
            (Event::Open([keyword, _]), None) if keyword.is("lease") => {
                out.note("dhcpd's leases give no names; only host declarations do");
            }
            (Event::Open([keyword, _]), Some(_)) if keyword.is("host") => {
                return Err(out.error("the host before this one lacks its closing brace"));
            }
            (Event::Open(_), Some((_, depth))) => *depth += 1,
            (Event::Close, Some((_, 0))) => self.hosts.extend(self.open.take().map(|(h, _)| h)),
            (Event::Close, Some((_, depth))) => *depth -= 1,
            (Event::Statement(words), Some((host, 0))) => {
                let before = host.addresses.len();
                host.take(words, out)?;
                self.entries += host.addresses.len() - before;
            }
            (Event::Statement(words), None) => note_domain(words, out),
            _ => {}
        }
        // A declaration with an address of each family is three entries.
        match self.entries > 3 * limits::NAMES {
            true => Err(out.too_many_entries()),
            false => Ok(()),
        }
    }
}

fn note_domain(words: &[Word], out: &mut Collector<'_>) {
    if let [.., key, domain] = words
        && key.is_any(&["domain-name", "ddns-domainname"])
        && Name::domain(domain.text).is_ok_and(|domain| domain != *out.domain)
    {
        let ours = out.domain;
        out.note(format_args!(
            "this domain is not {ours}, which gets the names without a dot: use --domain"
        ));
    }
}

impl Host {
    fn new(label: &str, place: Place) -> Self {
        Self {
            place,
            label: label.to_owned(),
            ddns_name: None,
            option_name: None,
            addresses: Vec::new(),
            is_dynamic: false,
        }
    }

    fn take(&mut self, words: &[Word], out: &Collector<'_>) -> Result<()> {
        let Some((first, rest)) = words.split_first() else {
            return Ok(());
        };
        let is_list = first.is_any(&ADDRESS_KEYWORDS);
        let runs_on = match is_list {
            true => rest.iter().skip(1).any(|word| !word.follows_comma),
            false => rest.iter().any(|word| word.is_any(&ADDRESS_KEYWORDS)),
        };
        // Other statements may have an expression that reads an option.
        let hides_name = first.is_any(&["hardware", "filename", "next-server"])
            && rest
                .iter()
                .any(|word| word.is_any(&["host-name", "ddns-hostname"]))
            && !rest.iter().any(|word| word.is("="));
        if runs_on || hides_name {
            return Err(missing_semicolon(out));
        }
        if is_list {
            let locate = |word: &Word| (out.place, out.location(word.text));
            self.addresses.extend(rest.iter().map(locate));
            if rest.is_empty() {
                (self.addresses).push((out.place, Err(AddressError::Malformed)));
            }
            return Ok(());
        }
        self.is_dynamic |= first.is_any(&["dynamic", "deleted"]);
        let is_prefixed = first.is_any(&["option", "supersede", "send"]);
        match if is_prefixed { rest } else { words } {
            [key, value @ ..] if key.is_any(&["ddns-hostname", "server.ddns-hostname"]) => {
                self.ddns_name = literal(value, out)?;
            }
            [key, value @ ..] if is_prefixed && key.is("host-name") => {
                self.option_name = literal(value, out)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn add(self, out: &mut Collector<'_>) -> Result<()> {
        if self.addresses.is_empty() {
            return Ok(());
        }
        let text = self.ddns_name.or(self.option_name).unwrap_or(self.label);
        out.place = self.place;
        let Ok(name) = out.host_name(&text) else {
            for (_, address) in self.addresses {
                if let Ok(Location::Address(address)) = address {
                    out.faulty_address(address);
                }
            }
            return out.skip("a host's name is not valid in DNS; skipped");
        };
        for (place, address) in self.addresses {
            out.place = place;
            match address {
                Ok(location) => out.host(name.clone(), None, location)?,
                Err(cause) => {
                    out.warn(format_args!("fixed-address of {name} {cause}; skipped"));
                    out.faulty(name.clone());
                }
            }
        }
        Ok(())
    }
}

/// `None` for an expression, which only the server can evaluate.
fn literal(value: &[Word], out: &Collector<'_>) -> Result<Option<String>> {
    Ok(match value {
        [word] if !word.text.contains('(') => Some(word.text.to_owned()),
        [equals, word] if equals.is("=") && word.is_quoted => Some(word.text.to_owned()),
        [word, _, ..] if word.is_quoted => return Err(missing_semicolon(out)),
        _ => None,
    })
}
