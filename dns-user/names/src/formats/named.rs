//! The primary zones of BIND's named.conf. It holds secrets, so no value is ever quoted.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    net::{IpAddr, Ipv6Addr},
};

use anyhow::Result;
use dns_wire::{Name, RecordType, reverse, suffixes};

use super::{
    Collector, Format,
    braces::{self, Dialect, Event, Word, missing_semicolon},
    dhcpd, roles,
    text::opening_lines,
    zone,
};
use crate::inventory::{Place, Statement};

pub(super) const FORMAT: Format = Format {
    name: "named",
    detect,
    parse,
};

/// What takes the place of the options that affect answers.
const EQUIVALENTS: &[(&[&str], &str)] = &[
    (&["forwarders"], "use `upstreams` in [forward]"),
    (
        &["listen-on", "listen-on-v6"],
        "use --listen or --interface",
    ),
    (&["allow-query"], "use `allow`"),
    (&["allow-recursion"], "use `allow` in [forward]"),
    (&["allow-transfer"], "use `allow` or `keys` in [transfer]"),
    (&["also-notify"], "use `notify` in [transfer]"),
    (&["rrset-order"], "use `rotate`"),
    (&["sortlist"], "use `localize`"),
    (&["response-policy", "dns64"], "there is no equivalent"),
    (
        &["allow-update", "update-policy"],
        "use `keys` in [update], and `rndc sync` first, since named's journals are not read",
    ),
];

fn detect(text: &str) -> bool {
    let is_distinctive = |event: Event| match event {
        Event::Open([only]) => only.is_any(&["options", "logging", "controls"]),
        Event::Open([first, _] | [first, _, _]) => first.is_any(&["zone", "view", "acl"]),
        Event::Statement(words) => braces::included(words).is_some(),
        _ => false,
    };
    // Debian's named.conf.local begins as nothing but comments.
    let has_slash = opening_lines(text)
        .next()
        .is_some_and(|line| line.starts_with('/'));
    (has_slash && braces::is_blank(text))
        || braces::opens_with(text, Dialect::Named, is_distinctive)
}

enum Block {
    Options,
    View,
    Zone(Zone),
    Other,
}

struct Zone {
    place: Place,
    /// `None` if it is not valid.
    apex: Option<Name>,
    kind: Option<String>,
    file: Option<String>,
}

#[derive(Default)]
struct Configuration {
    open: Vec<Block>,
    /// With their files and places, in the order given.
    primaries: Vec<(Name, String, Place)>,
    positions: HashMap<Name, usize>,
    /// A file of nothing but includes looks the same for both servers.
    is_for_dhcpd: bool,
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let (mut configuration, start) = (Configuration::default(), out.place);
    braces::read(text, Dialect::Named, out, &mut |event, out| {
        configuration.visit(event, out)
    })?;
    if configuration.is_for_dhcpd && configuration.primaries.is_empty() {
        out.place = start;
        return dhcpd::parse(text, out);
    }
    let apexes: HashSet<_> = configuration.positions.keys().map(Name::wire).collect();
    for (apex, file, place) in configuration.primaries {
        out.place = place;
        let start = out.reading.statements.len();
        // named goes on without the zone too.
        if out.expect_file(&file)? {
            out.include(&file, |text, out| zone::read_whole(text, &apex, out))?;
        } else {
            out.warn_of_missing(&file);
        }
        let read = start..out.reading.statements.len();
        let own = (out.reading.statements.range(read.clone()))
            .filter(|statement| !is_hidden_by_child(statement, &apex, &apexes));
        if own.clone().count() < read.len() {
            let own: Vec<_> = own.cloned().collect();
            out.reading.statements.splice(read, own);
        }
    }
    roles::leave_one_host_for_each_address(&mut out.reading);
    Ok(())
}

/// named answers from the deepest zone that it has, so a parent's glue counts for nothing.
fn is_hidden_by_child(statement: &Statement, apex: &Name, apexes: &HashSet<&[u8]>) -> bool {
    let is_parents = statement.data.record_type() == RecordType::DS;
    (suffixes(statement.name.wire()).skip(is_parents.into()))
        .take_while(|suffix| suffix.len() > apex.wire().len())
        .any(|suffix| apexes.contains(suffix))
}

impl Configuration {
    fn visit(&mut self, event: Event, out: &mut Collector<'_>) -> Result<()> {
        self.is_for_dhcpd |= self.open.is_empty() && dhcpd::is_distinctive(event);
        match (event, self.open.last_mut()) {
            (Event::Open(words), outer) => {
                let block = match outer {
                    None | Some(Block::View) => opened(words, out)?,
                    Some(_) => Block::Other,
                };
                if let [Block::Options | Block::View] | [.., Block::Zone(_)] = &self.open[..] {
                    self.note_option(words, out);
                }
                self.open.push(block);
            }
            (Event::Close, _) => {
                if let Some(Block::Zone(zone)) = self.open.pop() {
                    self.add(zone, out)?;
                }
            }
            (Event::Statement([key, values @ ..]), Some(Block::Options)) => {
                if let Some(directory) = value_of("directory", key, values, out)? {
                    out.change_directory(directory)?;
                }
            }
            (Event::Statement([key, values @ ..]), Some(Block::Zone(zone))) => {
                if let Some(kind) = value_of("type", key, values, out)? {
                    zone.kind = Some(kind.to_ascii_lowercase());
                } else if let Some(file) = value_of("file", key, values, out)? {
                    zone.file = Some(file.to_owned());
                } else if key.is("in-view") {
                    zone.kind = Some("in-view".into());
                }
                self.is_for_dhcpd |= key.is("primary") && !values.is_empty();
            }
            (Event::Statement(_), _) => {}
        }
        Ok(())
    }

    fn note_option(&self, words: &[Word], out: &mut Collector<'_>) {
        let Some(key) = words.first() else { return };
        if let Some(Block::Zone(zone)) = self.open.last()
            && (key.is("forwarders") || zone.apex.as_ref().is_some_and(is_local))
        {
            return;
        }
        for (options, advice) in EQUIVALENTS {
            if let Some(option) = options.iter().find(|option| key.is(option)) {
                out.note(format_args!("{option} is not inventory: {advice}"));
            }
        }
    }

    fn add(&mut self, zone: Zone, out: &mut Collector<'_>) -> Result<()> {
        out.place = zone.place;
        let mut note = |what: &str, advice: &str| {
            out.note(format_args!("a {what} zone is not inventory: {advice}"));
            Ok(())
        };
        match zone.kind.as_deref() {
            Some("primary" | "master") => {}
            Some("secondary" | "slave" | "mirror") => {
                return note("secondary", "use a [[source]] of type \"transfer\"");
            }
            Some("forward" | "stub" | "static-stub") => {
                return note("forward or stub", "use `zones` in [forward]");
            }
            Some("redirect") => return note("redirect", "there is no equivalent"),
            Some("hint" | "in-view" | "delegation-only") => return Ok(()),
            None if self.is_for_dhcpd && zone.file.is_none() => return Ok(()),
            _ => return Err(out.error("the zone has no known type")),
        }
        let Some(apex) = zone.apex else {
            return Err(out.error("the zone's name is not valid"));
        };
        if apex.is_root() {
            return note("root", "use `never = [\".\"]` in [forward]");
        }
        if is_local(&apex) && apex != *out.domain {
            if apex.first_label() == b"localdomain" {
                out.note(format_args!("this zone is read only with --domain {apex}"));
            }
            return Ok(());
        }
        let Some(file) = zone.file else {
            return Err(out.error(format_args!("the primary zone {apex} has no file")));
        };
        match self.positions.entry(apex.clone()) {
            Entry::Occupied(first) if self.primaries[*first.get()].1 == file => {}
            Entry::Occupied(_) => out.note(format_args!(
                "{apex} has another file in an earlier view, which every client gets"
            )),
            Entry::Vacant(position) => {
                position.insert(self.primaries.len());
                self.primaries.push((apex, file, zone.place));
                out.expect_expansion(1, 0)?;
            }
        }
        Ok(())
    }
}

/// A block at the top, or in a view.
fn opened(words: &[Word], out: &Collector<'_>) -> Result<Block> {
    let is_internet = |class: &[Word]| class.iter().all(|c| c.text.eq_ignore_ascii_case("in"));
    Ok(match words {
        [key] if key.is("options") => Block::Options,
        [key, _, class @ ..] if key.is("view") && is_internet(class) => Block::View,
        [key, name, class @ ..] if key.is("zone") && is_internet(class) => Block::Zone(Zone {
            place: out.place,
            apex: name.text.parse().ok(),
            kind: None,
            file: None,
        }),
        [_, _, rest @ ..]
            if rest
                .iter()
                .any(|word| word.is_any(&["zone", "view", "options"])) =>
        {
            return Err(missing_semicolon(out));
        }
        _ => Block::Other,
    })
}

/// The one value of a statement, if that is the `wanted` one.
fn value_of<'a>(
    wanted: &str,
    key: &Word,
    values: &[Word<'a>],
    out: &Collector<'_>,
) -> Result<Option<&'a str>> {
    match values {
        [value] if key.is(wanted) => Ok(Some(value.text)),
        _ if key.is(wanted) || values.iter().any(|value| value.is(wanted)) => {
            Err(missing_semicolon(out))
        }
        _ => Ok(None),
    }
}

/// The zones of RFC 1912 that packages add, which say nothing about other machines.
fn is_local(apex: &Name) -> bool {
    match reverse::prefix(apex.wire()).filter(|net| net.prefix_len() > 0) {
        Some(net) => match net.addr() {
            IpAddr::V4(address) => matches!(address.octets()[0], 0 | 127 | 255),
            IpAddr::V6(address) => address <= Ipv6Addr::LOCALHOST,
        },
        None => matches!(apex.first_label(), b"localhost" | b"localdomain"),
    }
}
