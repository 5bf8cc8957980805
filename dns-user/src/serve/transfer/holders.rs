//! Decides whether a client holds the version of a zone that we know by its serial. No I/O.
//!
//! A restored or lost state directory, and another head, give the same serials to other contents.
//! Differences against those would leave the client wrong for good.

use std::{collections::HashSet, net::IpAddr, time::SystemTime};

use dns_names::{catalog::Version, digest::Digest, serial};
use dns_wire::{Data, Message, Name};

/// When there are more, all are forgotten, which costs each client one whole transfer of a zone.
const REMEMBERED: usize = 200_000;

/// What the SOA record in an IXFR request says of the client's copy.
#[derive(Clone, Copy)]
pub struct Held {
    /// With a digest if the client is a fabricdns, or the zone is the catalog.
    pub version: Version,
    /// The record is made up, as by `dig ixfr=SERIAL`, and not taken from a copy.
    is_bare: bool,
}

impl Held {
    pub fn read(request: &Message<'_>, zone: &Name) -> Option<Self> {
        let mut at_apex = request.authority().filter(|entry| entry.name == *zone);
        at_apex.find_map(|entry| match entry.to_record().ok()?.data {
            Data::Soa(soa) => Some(Self {
                version: Version {
                    serial: soa.serial,
                    digest: Digest::from_name(&soa.contact),
                },
                is_bare: soa.primary.is_root(),
            }),
            _ => None,
        })
    }
}

pub struct Holders {
    sent: HashSet<(IpAddr, Version)>,
    /// The serial that we began with, unless it was counted on from a stored one.
    first_serial: Option<u32>,
}

impl Holders {
    pub fn new(first_serial: u32) -> Self {
        let clock = serial::next(None, SystemTime::now());
        Self {
            sent: HashSet::new(),
            first_serial: Some(first_serial).filter(|&first| !serial::is_newer(first, clock)),
        }
    }

    pub fn note(&mut self, client: IpAddr, sent: Version) {
        if self.sent.len() >= REMEMBERED {
            self.sent.clear();
        }
        self.sent.insert((client, sent));
    }

    /// Whether `held` is `ours`, which has the same serial.
    pub fn holds(&self, client: IpAddr, held: Held, ours: Version) -> bool {
        match held.version.digest {
            Some(_) => held.version == ours,
            None if held.is_bare && self.first_serial == Some(ours.serial) => true,
            None => self.sent.contains(&(client, ours)),
        }
    }
}
