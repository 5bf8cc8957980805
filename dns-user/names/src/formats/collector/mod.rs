//! Gathers what a parser finds, under the rules and limits that all formats share.

mod files;

use std::{
    collections::HashSet,
    fmt::{self, Display},
    net::IpAddr,
    path::Path,
};

use anyhow::{Error, Result, anyhow};
use dns_wire::{Data, Name, NameError};

use super::{
    address::{AddressError, is_mistyped_address, resembles_address},
    encoding_hint,
    includes::{Files, Includes},
    parse_address,
};
use crate::{
    inventory::{Fault, Place, Reading, Reference, Role, Statement, Subject, unusable_kind},
    limits,
};

/// Room for an IPv4 and an IPv6 address for every name. The merge counts the names themselves.
const MAX_ENTRIES: usize = 2 * limits::NAMES;

const MAX_NOTES: usize = 1000;

/// Where a host is, in the formats that allow another host's name in place of an address.
pub enum Location {
    Address(IpAddr),
    Name(Name),
}

pub struct Collector<'a> {
    pub domain: &'a Name,
    pub reading: Reading,
    /// Where the parser is. Records and messages are attributed to it.
    pub place: Place,
    includes: Includes<'a>,
    expanded_names: usize,
    noted: HashSet<String>,
}

impl<'a> Collector<'a> {
    pub fn new(files: &'a dyn Files, path: &Path, bytes: usize, domain: &'a Name) -> Self {
        let mut reading = Reading::default();
        Self {
            domain,
            place: reading.add_file(path.display().to_string()),
            reading,
            includes: Includes::new(files, path, bytes),
            expanded_names: 0,
            noted: HashSet::new(),
        }
    }

    pub fn of_directory(files: &'a dyn Files, path: &Path, domain: &'a Name) -> Self {
        Self {
            includes: Includes::of_directory(files, path),
            ..Self::new(files, path, 0, domain)
        }
    }

    pub fn move_to(&mut self, line: usize) {
        self.place = self.place.at_line(line);
    }

    pub fn host_name(&self, text: &str) -> Result<Name, NameError> {
        Name::host(text, self.domain)
    }

    pub fn location(&self, text: &str) -> Result<Location, AddressError> {
        parse_address(text).map(Location::Address).or_else(|cause| {
            let name = self
                .host_name(text)
                .ok()
                .filter(|_| !resembles_address(text) && !is_mistyped_address(text));
            name.map(Location::Name).ok_or(cause)
        })
    }

    /// Words the message only if it is kept, since one range can hold a million faulty names.
    pub fn warn(&mut self, message: impl Display) {
        let with_hint = fmt::from_fn(|f| {
            let message = message.to_string();
            write!(f, "{message}{}", encoding_hint(&message))
        });
        self.reading.warn(self.place, with_hint);
    }

    /// Tells whoever runs `check` of something that is right but not read, at its first place only.
    pub fn note(&mut self, message: impl Display) {
        if self.noted.len() < MAX_NOTES && self.noted.insert(message.to_string()) {
            let place = self.reading.describe(self.place);
            self.reading.notes.push(format!("{place}: {message}"));
        }
    }

    /// Warns of a faulty entry, after which the reading goes on.
    pub fn skip(&mut self, message: impl Display) -> Result<()> {
        self.warn(message);
        Ok(())
    }

    /// Says whose row or cell is being skipped, so that it keeps its last good value, with the
    /// aliases and the `-suffix` names of the same line.
    pub fn faulty(&mut self, name: Name) {
        self.fault(Subject::Name(name));
    }

    /// The same, for a row in which it is the name that cannot be read.
    pub fn faulty_address(&mut self, address: IpAddr) {
        self.fault(Subject::Address(address));
    }

    /// The same, by whichever of a row's two texts is valid.
    pub fn faulty_row(&mut self, name: &str, address: &str) {
        // A slip in a separator leaves both in one text, or a part of the address in the other.
        let first_word = name.split([' ', '\t', ',', ';']).next().unwrap_or(name);
        let host = self.host_name(first_word).ok();
        match parse_address(address) {
            Ok(address) if host.is_none() => self.faulty_address(address),
            Ok(_) => {}
            Err(_) => {
                let texts = [name, address, &format!("{address}{name}")].map(first_address);
                if let Some(address) = texts.into_iter().flatten().next() {
                    self.faulty_address(address);
                }
            }
        }
        host.into_iter().for_each(|host| self.faulty(host));
    }

    fn fault(&mut self, subject: Subject) {
        if self.reading.faults.len() < limits::NAMES {
            let place = self.place;
            self.reading.faults.push(Fault { subject, place });
        }
    }

    /// An error that fails the whole reading.
    pub fn error(&self, message: impl Display) -> Error {
        let message = format!("{message:#}");
        let hint = encoding_hint(&message);
        anyhow!("{}: {message}{hint}", self.reading.describe(self.place))
    }

    pub fn address(&mut self, name: Name, address: IpAddr, role: Role) -> Result<()> {
        self.record(name, None, address.into(), role)
    }

    pub fn host(&mut self, name: Name, alias: Option<Name>, location: Location) -> Result<()> {
        let alias = alias.filter(|alias| *alias != name);
        match location {
            Location::Address(address) => {
                self.address(name, address, Role::Host)?;
                alias.map_or(Ok(()), |alias| self.address(alias, address, Role::Alias))
            }
            Location::Name(target) => {
                let alias = alias.filter(|alias| *alias != target);
                self.reference(name, target.clone())?;
                alias.map_or(Ok(()), |alias| self.reference(alias, target))
            }
        }
    }

    /// Adds a record, unless it gives an address that is of no use to other machines.
    pub fn record(&mut self, name: Name, ttl: Option<u32>, data: Data, role: Role) -> Result<()> {
        if let Some(address) = data.address() {
            match (unusable_kind(address), is_local_name(&name)) {
                (None, false) => {}
                (Some(_), true) => return Ok(()),
                (Some(kind), false) => {
                    // Debian's line `127.0.1.1 head` is no slip.
                    if !address.is_loopback() {
                        self.faulty(name.clone());
                    }
                    return self.skip(format_args!(
                        "{name} has the {kind} address {address}, which other machines cannot \
                         use; skipped"
                    ));
                }
                (None, true) => {
                    return self.skip(format_args!(
                        "{name} means each machine itself, not {address}; skipped"
                    ));
                }
            }
        }
        self.check_room()?;
        self.reading.statements.push(Statement {
            name,
            data,
            ttl,
            role,
            place: self.place,
        });
        Ok(())
    }

    /// Gives `name` the addresses that some source has for `target`, which may be `name` itself.
    pub fn reference(&mut self, name: Name, target: Name) -> Result<()> {
        if is_local_name(&name) {
            return Ok(());
        }
        if is_local_name(&target) {
            return self.skip(format_args!(
                "{name} has a loopback address, which other machines cannot use; skipped"
            ));
        }
        self.check_room()?;
        self.reading.references.push(Reference {
            name,
            target,
            place: self.place,
        });
        Ok(())
    }

    /// Accounts for the names that a short piece of text stands for, before they are made.
    pub fn expect_expansion(&mut self, names: usize, bytes: usize) -> Result<()> {
        self.expanded_names = self.expanded_names.saturating_add(names);
        if self.expanded_names > limits::NAMES {
            return Err(self.error(format_args!(
                "the inventory expands to more than the limit of {} names",
                limits::NAMES
            )));
        }
        let added = self.includes.add_bytes(bytes);
        added.map_err(|cause| self.error(cause))
    }

    pub fn check_room(&self) -> Result<()> {
        if self.reading.statements.len() + self.reading.references.len() >= MAX_ENTRIES {
            return Err(self.too_many_entries());
        }
        Ok(())
    }

    pub fn too_many_entries(&self) -> Error {
        self.error(format_args!(
            "more than {MAX_ENTRIES} records, two for each name up to the limit of {} names",
            limits::NAMES
        ))
    }
}

/// The names that operating systems put in every hosts file.
pub fn is_local_name(name: &Name) -> bool {
    match name.first_label() {
        b"localhost" | b"localhost4" | b"localhost6" | b"broadcasthost" => true,
        label => matches!(
            (label.strip_prefix(b"ip6-")).or_else(|| label.strip_prefix(b"ipv6-")),
            Some(
                b"localhost"
                    | b"loopback"
                    | b"localnet"
                    | b"mcastprefix"
                    | b"allnodes"
                    | b"allrouters"
                    | b"allhosts"
            )
        ),
    }
}

/// The last four numbers of the first run of digits and dots that ends in an IPv4 address.
fn first_address(text: &str) -> Option<IpAddr> {
    let mut runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.find_map(|run| {
        let start = run.rmatch_indices('.').nth(3).map_or(0, |(at, _)| at + 1);
        run[start..].parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::formats::includes::NoFiles;

    #[test]
    fn warnings_that_are_only_counted_are_not_worded() {
        let domain = Name::domain("hpc.cluster").unwrap();
        let mut out = Collector::new(&NoFiles, Path::new("slurm.conf"), 0, &domain);
        let worded = Cell::new(0);
        for _ in 0..10_500 {
            out.warn(fmt::from_fn(|f| {
                worded.set(worded.get() + 1);
                f.write_str("faulty")
            }));
        }
        assert_eq!(worded.get(), 10_000);
        let last = out.reading.warnings.to_vec().pop();
        assert_eq!(last.unwrap(), "and 500 more warnings");
    }
}
