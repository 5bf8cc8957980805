//! Brings every zone of a source up to date from one primary, or none of them.

use std::{collections::HashMap, net::SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use dns_names::{
    catalog::{self, Members},
    serial::is_newer,
};
use dns_wire::{Name, tsig::Key};

use super::{
    client::{Client, Declined},
    copy::{Copies, Size},
};

/// How often to read the catalog again because a zone has moved on since.
const MAX_ROUNDS: usize = 5;

/// Which zones a source follows.
pub enum Scope {
    Zone(Name),
    /// Those in the primary's catalog, or else this domain.
    Catalog(Name),
}

pub struct Refresh<'a> {
    primary: SocketAddr,
    client: Client<'a>,
    copies: Copies,
    /// An expired copy is worth less than an older one that a primary stands by.
    is_expired: bool,
    has_changed: bool,
}

impl<'a> Refresh<'a> {
    pub fn new(primary: SocketAddr, key: Option<&'a Key>, held: &Copies, is_expired: bool) -> Self {
        Self {
            primary,
            client: Client::new(primary, key),
            copies: held.clone(),
            is_expired,
            has_changed: false,
        }
    }

    /// Returns the new copies, and whether any zone has changed.
    pub async fn run(mut self, scope: &Scope) -> Result<(Copies, bool)> {
        match scope {
            Scope::Zone(zone) => self.follow(&[(zone.clone(), None)].into()).await?,
            Scope::Catalog(domain) => self.follow_catalog(domain).await?,
        }
        Ok((self.copies, self.has_changed))
    }

    async fn follow_catalog(&mut self, domain: &Name) -> Result<()> {
        let Some(mut members) = self.read_catalog().await? else {
            // One primary without the catalog must not cost us the zones that another has listed.
            let zones: Vec<_> = match self.copies.zones.len() > 1 && !self.is_expired {
                true => self.copies.zones.keys().cloned().collect(),
                false => vec![domain.clone()],
            };
            let members = zones.into_iter().map(|zone| (zone, None)).collect();
            return self.follow(&members).await;
        };
        for _ in 0..MAX_ROUNDS {
            let outcome = match self.follow(&members).await {
                Ok(()) if self.agrees_with(&members) => return Ok(()),
                // A zone may have ended since it was listed.
                Err(error) if !error.is::<Declined>() => return Err(error),
                outcome => outcome,
            };
            let listed = self.read_catalog().await?;
            let listed = listed.context("the catalog has gone")?;
            if listed == members {
                outcome?;
                bail!("the catalog gives other serials than its zones have");
            }
            members = listed;
        }
        bail!("the zones change faster than they can be transferred")
    }

    /// `None` if the primary has no catalog for us.
    async fn read_catalog(&mut self) -> Result<Option<Members>> {
        let apex = &*catalog::APEX;
        let serial = match self.client.serial(apex).await {
            Err(error) if error.is::<Declined>() => {
                self.copies.catalog = None;
                return Ok(None);
            }
            serial => serial?,
        };
        let held = self.copies.catalog.take().filter(|_| self.is_origin());
        let copy = match held {
            Some(held) if held.serial() == serial => Ok(held),
            held => {
                let base = held.as_ref().filter(|held| is_newer(serial, held.serial()));
                self.client.fetch(apex, base, None, Size::default()).await
            }
        };
        let context = || format!("catalog {apex}");
        let copy = self.copies.catalog.insert(copy.with_context(context)?);
        catalog::read(copy.records())
            .map(Some)
            .with_context(context)
    }

    /// Makes `members` the zones that we hold.
    async fn follow(&mut self, members: &Members) -> Result<()> {
        ensure!(!members.is_empty(), "the catalog lists no zone");
        let serials = self.serials(members).await?;
        self.check_not_behind(&serials)?;
        // Each fabricdns counts its own serials, so another's say nothing about our copy.
        let is_other_history = !self.is_origin() && members.values().any(Option::is_some);
        let count = self.copies.zones.len();
        (self.copies.zones).retain(|zone, _| !is_other_history && members.contains_key(zone));
        self.has_changed |= self.copies.zones.len() != count;
        self.copies.origin = Some(self.primary);
        let mut total = self.copies.size();
        for (zone, serial) in serials {
            let held = self.copies.zones.get(zone);
            if held.is_some_and(|held| held.serial() == serial) {
                continue;
            }
            let others = held.map_or(total, |held| total - held.size);
            let base = held.filter(|held| is_newer(serial, held.serial()));
            // Stopping at the listed serial keeps the zones in step while the primary changes on.
            let listed = members.get(zone).copied().flatten();
            let copy = self.client.fetch(zone, base, listed, others).await;
            let copy = copy.with_context(|| format!("zone {zone}"))?;
            total = others + copy.size;
            self.copies.zones.insert(zone.clone(), copy);
            self.has_changed = true;
        }
        Ok(())
    }

    async fn serials<'m>(&mut self, members: &'m Members) -> Result<HashMap<&'m Name, u32>> {
        let mut serials = HashMap::new();
        for (zone, listed) in members {
            let serial = match listed {
                Some(serial) => Ok(*serial),
                None => self.client.serial(zone).await,
            };
            serials.insert(zone, serial.with_context(|| format!("zone {zone}"))?);
        }
        Ok(serials)
    }

    /// A primary that has something older and nothing newer would take us back in time.
    fn check_not_behind(&self, serials: &HashMap<&Name, u32>) -> Result<()> {
        let mut pairs = (self.copies.zones.iter())
            .filter_map(|(zone, held)| Some((zone, *serials.get(zone)?, held.serial())));
        let has_newer = (pairs.clone()).any(|(_, theirs, ours)| is_newer(theirs, ours));
        match pairs.find(|(_, theirs, ours)| theirs != ours) {
            Some((zone, theirs, ours)) if !has_newer && !self.is_expired => {
                bail!("zone {zone}: its serial {theirs} is behind our {ours}; raise it there")
            }
            _ => Ok(()),
        }
    }

    fn agrees_with(&self, members: &Members) -> bool {
        members.iter().all(|(zone, listed)| {
            listed.is_none() || *listed == self.copies.zones.get(zone).map(|held| held.serial())
        })
    }

    fn is_origin(&self) -> bool {
        self.copies.origin == Some(self.primary)
    }
}
