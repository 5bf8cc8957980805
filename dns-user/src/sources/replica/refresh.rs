//! Brings every zone of a source up to date from one primary, or none of them.

use std::{collections::HashMap, net::SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use dns_names::{
    catalog,
    catalog::{Identity, Members, Version},
    inventory::outside,
    serial::is_newer,
};
use dns_wire::{Name, Soa, tsig::Key};

use super::{
    client::{Client, Declined},
    copy::{Copies, Size, ZoneCopy},
    offer::{Offer, Standing},
};

/// How often to read the catalog again because a zone has moved on since.
const MAX_ROUNDS: usize = 5;

/// Which zones a source follows.
pub enum Scope {
    Zone(Name),
    /// Those in the primary's catalog, or else this domain.
    Catalog(Name),
}

/// How much our copies are worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Full,
    /// They are about to expire, or have. Older ones that a primary stands by are worth more.
    Expiring,
    /// The administrator wants them copied afresh.
    None,
}

pub struct Refresh<'a> {
    primary: SocketAddr,
    client: Client<'a>,
    scope: &'a Scope,
    copies: Copies,
    trust: Trust,
    has_changed: bool,
}

impl<'a> Refresh<'a> {
    pub fn new(
        primary: SocketAddr,
        key: Option<&'a Key>,
        scope: &'a Scope,
        held: &Copies,
        trust: Trust,
    ) -> Self {
        let mut copies = held.clone();
        (copies.catalog).take_if(|_| trust == Trust::None || held.origin != Some(primary));
        Self {
            primary,
            client: Client::new(primary, key),
            scope,
            copies,
            trust,
            has_changed: false,
        }
    }

    /// Finds out what the primary has. Its health matters only if there is a choice.
    pub async fn survey(&mut self, has_choice: bool) -> Result<(Standing, Offer)> {
        let mut offer = self.read_offer().await?;
        if has_choice && offer.history.is_some() {
            offer.is_current = self.client.is_current().await?;
        } else if let Some(catalog) = &self.copies.catalog
            && offer.history.is_none()
            && !offer.continues(&self.copies)
        {
            // An earlier release. A head gives its domain the catalog's serial; a replica of that
            // release cannot tell us how old its copy is.
            offer.is_current = (offer.versions.values()).any(|v| v.serial == catalog.serial());
        }
        Ok((offer.standing(&self.copies), offer))
    }

    /// Returns the new copies, and whether anything has changed.
    pub async fn run(mut self, mut offer: Offer) -> Result<(Copies, bool)> {
        if self.trust == Trust::None {
            self.discard();
        }
        for _ in 0..MAX_ROUNDS {
            let outcome = match self.follow(&offer).await {
                Ok(true) => return Ok((self.copies, self.has_changed)),
                // A zone may have ended since it was listed.
                Err(error) if !error.is::<Declined>() || self.copies.catalog.is_none() => {
                    return Err(error);
                }
                outcome => outcome,
            };
            let next = self.read_offer().await?;
            if (&next.members, next.history) == (&offer.members, offer.history) {
                outcome?;
                bail!("the catalog gives other serials or digests than its zones have");
            }
            offer = next;
        }
        bail!("the zones change faster than they can be transferred")
    }

    async fn read_offer(&mut self) -> Result<Offer> {
        let listed = self.read_catalog().await?;
        let members: Members = match (self.scope, listed) {
            (Scope::Zone(zone), listed) => {
                let version = listed.and_then(|listed| *listed.get(zone)?);
                [(zone.clone(), version)].into()
            }
            (Scope::Catalog(_), Some(listed)) => listed,
            (Scope::Catalog(domain), None) => {
                // One primary without the catalog must not cost us the zones that another has listed.
                let held = (self.copies.zones.keys()).filter(|zone| **zone != *outside::APEX);
                match held.clone().count() > 1 && self.trust != Trust::Expiring {
                    true => held.map(|zone| (zone.clone(), None)).collect(),
                    false => [(domain.clone(), None)].into(),
                }
            }
        };
        ensure!(!members.is_empty(), "the catalog lists no zone");
        let mut versions = HashMap::new();
        for (zone, listed) in &members {
            let version = match listed {
                Some(version) => *version,
                None => {
                    let soa = self.client.soa(zone).await;
                    let serial = soa.with_context(|| format!("zone {zone}"))?.serial;
                    Version {
                        serial,
                        digest: None,
                    }
                }
            };
            versions.insert(zone.clone(), version);
        }
        let identity = (self.copies.catalog.as_ref()).and_then(|c| Identity::read(&c.soa));
        Ok(Offer {
            primary: self.primary,
            members,
            versions,
            history: identity.map(|identity| identity.history),
            is_current: true,
        })
    }

    /// `None` if the primary has no catalog for us.
    async fn read_catalog(&mut self) -> Result<Option<Members>> {
        let (apex, held) = (&*catalog::APEX, self.copies.catalog.take());
        let soa = match self.client.soa(apex).await {
            Err(error) if error.is::<Declined>() => return Ok(None),
            soa => soa?,
        };
        let run = |soa: &Soa| Identity::read(soa).map(|identity| identity.run);
        // For a single zone, a catalog is of use only for its digest.
        if matches!(self.scope, Scope::Zone(_)) && run(&soa).is_none() {
            return Ok(None);
        }
        let copy = match held.filter(|held| run(&held.soa) == run(&soa)) {
            Some(held) if held.serial() == soa.serial => Ok(held),
            held => {
                let base = held
                    .as_ref()
                    .filter(|held| is_newer(soa.serial, held.serial()));
                self.client.fetch(apex, base, None, Size::default()).await
            }
        };
        let context = || format!("catalog {apex}");
        let copy = self.copies.catalog.insert(copy.with_context(context)?);
        catalog::read(copy.records())
            .map(Some)
            .with_context(context)
    }

    fn discard(&mut self) {
        self.copies.zones.clear();
        self.has_changed = true;
    }

    /// Makes the offered zones those that we hold. Returns whether each is as the catalog lists it.
    async fn follow(&mut self, offer: &Offer) -> Result<bool> {
        if !offer.continues(&self.copies) {
            self.discard();
        }
        let before = (self.copies.zones.len(), self.copies.history);
        (self.copies.zones).retain(|zone, _| offer.members.contains_key(zone));
        (self.copies.origin, self.copies.history) = (Some(self.primary), offer.history);
        self.has_changed |= before != (self.copies.zones.len(), self.copies.history);
        let (mut total, mut is_as_listed) = (self.copies.size(), true);
        for (zone, &version) in &offer.versions {
            let held = self.copies.zones.get(zone);
            if held.is_some_and(|held| held.is(version)) {
                continue;
            }
            let others = held.map_or(total, |held| total - held.size);
            let base = held.filter(|held| is_newer(version.serial, held.serial()));
            let listed = offer.members.get(zone).copied().flatten();
            let copy = match fetch(&mut self.client, zone, base, listed, others).await {
                // A secondary of another make passes our catalog on, but not this.
                Err(error)
                    if *zone == *outside::APEX
                        && error.downcast_ref().is_some_and(Declined::is_lasting) =>
                {
                    self.has_changed |= self.copies.zones.remove(zone).is_some();
                    continue;
                }
                copy => copy.with_context(|| format!("zone {zone}"))?,
            };
            is_as_listed &= listed.is_none_or(|listed| copy.is(listed));
            total = others + copy.size;
            self.copies.zones.insert(zone.clone(), copy);
            self.has_changed = true;
        }
        Ok(is_as_listed)
    }
}

/// Stopping at the listed version keeps the zones in step while the primary changes on.
async fn fetch(
    client: &mut Client<'_>,
    zone: &Name,
    base: Option<&ZoneCopy>,
    listed: Option<Version>,
    others: Size,
) -> Result<ZoneCopy> {
    let copy = client.fetch(zone, base, listed, others).await?;
    let is_wrong = listed.is_some_and(|listed| listed.serial == copy.serial() && !copy.is(listed));
    match base {
        Some(_) if is_wrong => client.fetch(zone, None, None, others).await,
        _ => Ok(copy),
    }
}
