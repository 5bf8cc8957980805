//! What a primary has, and how that stands to our copies. No I/O.

use std::{collections::HashMap, net::SocketAddr};

use dns_names::{
    catalog::{History, Members, Version},
    inventory::outside,
    serial::is_newer,
};
use dns_wire::Name;

use super::copy::Copies;

pub struct Offer {
    pub primary: SocketAddr,
    pub members: Members,
    /// Each member's, from the catalog or else from its SOA record.
    pub versions: HashMap<Name, Version>,
    /// `None` from a server of another make, or of a release that does not tell.
    pub history: Option<History>,
    /// False if it may have missed changes, as when one of its sources is failing.
    pub is_current: bool,
}

/// The best comes first. Among equals the order of `primaries` decides.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Preferred,
    /// The primary that we follow, which may have missed changes.
    FollowedInDoubt,
    /// A healthy head that counts its own serials, and has none newer than ours. Taking it only
    /// when ours fails keeps a replica from going back and forth.
    Spare,
    NewerInDoubt,
    /// It would take us back in time, for this reason.
    Behind(String),
}

impl Offer {
    /// Whether its serials and ours are counted by the same server, or by servers that share them.
    pub fn continues(&self, copies: &Copies) -> bool {
        match self.history {
            Some(theirs) => theirs == copies.history.unwrap_or(History::SHARED),
            // Only a fabricdns lists serials, and each counts its own.
            None => {
                copies.origin == Some(self.primary) || self.members.values().all(Option::is_none)
            }
        }
    }

    pub fn standing(&self, copies: &Copies) -> Standing {
        let is_followed = copies.origin == Some(self.primary);
        let mut pairs = (copies.zones.iter())
            .filter(|(zone, _)| **zone != *outside::APEX)
            .filter_map(|(zone, held)| {
                Some((zone, self.versions.get(zone)?.serial, held.serial()))
            });
        let has_newer = copies.zones.is_empty()
            || (pairs.clone()).any(|(_, theirs, ours)| is_newer(theirs, ours));
        let older = pairs.find(|(_, theirs, ours)| !has_newer && theirs != ours);
        let older = older.map(|(zone, theirs, ours)| {
            format!("zone {zone}: its serial {theirs} is behind our {ours}")
        });
        const FORCE: &str = "run `fabricdns reload --force` here";
        match (self.continues(copies), older) {
            (true, Some(older)) => Standing::Behind(format!("{older}; raise it there, or {FORCE}")),
            (continues, _) if self.is_current && (continues || is_followed || has_newer) => {
                Standing::Preferred
            }
            _ if self.is_current => Standing::Spare,
            _ if is_followed => Standing::FollowedInDoubt,
            (false, Some(older)) => Standing::Behind(format!(
                "{older}, and it may have missed changes; see its status, or {FORCE}"
            )),
            _ => Standing::NewerInDoubt,
        }
    }
}
