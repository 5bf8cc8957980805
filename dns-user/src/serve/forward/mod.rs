//! Answers for names that are not ours, from upstream servers and a cache.

mod cache;
mod failover;
pub mod message;
mod resolver;
mod routes;
mod upstream;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use arc_swap::ArcSwap;
use dns_names::responder::{Forwarding, Reason};
use dns_wire::{Name, Record, RecordRef, Reply, ResponseCode, Status, flag};

pub use self::routes::check_loop;
use self::{
    message::Key,
    resolver::{Outcome, Resolver},
};
use crate::{config::Forward, status};

/// RFC 8767 section 4.
const STALE_TTL: u32 = 30;

pub struct Forwarder(ArcSwap<Resolver>);

impl Forwarder {
    pub fn new(config: &Forward) -> Self {
        Self(ArcSwap::from_pointee(Resolver::new(
            config.clone(),
            &BTreeMap::new(),
            Arc::default(),
        )))
    }

    /// Takes new settings, leaving out any upstream that has become one of the listen addresses
    /// `own`. The cache is emptied only if something has changed.
    pub fn reconfigure(&self, config: &Forward, own: &[SocketAddr]) {
        let (old, usable) = (self.0.load(), routes::without_own(config, own));
        if usable == old.config {
            return;
        }
        let new = Resolver::new(usable, &old.routes.upstreams, Arc::clone(&old.capacity));
        self.0.store(Arc::new(new));
    }

    /// The upstreams that a query for `name` would go to.
    pub fn upstreams_for(&self, name: &Name) -> Vec<SocketAddr> {
        self.0
            .load()
            .routes
            .of(name)
            .iter()
            .map(|upstream| upstream.address)
            .collect()
    }

    pub fn serves(&self, name: &Name) -> bool {
        !self.0.load().routes.of(name).is_empty()
    }

    pub fn status(&self) -> status::Forwarder {
        let resolver = self.0.load();
        let upstreams = resolver.routes.upstreams.values();
        status::Forwarder {
            in_flight: resolver.capacity.waiters.taken() as u64,
            cache_entries: resolver.cache_size().0 as u64,
            upstreams: upstreams.map(|upstream| upstream.status()).collect(),
        }
    }

    /// Writes the reply to a query that the responder has handed over, within three seconds.
    pub async fn answer(
        &self,
        client: IpAddr,
        reply: &Reply<'_>,
        forwarding: &Forwarding,
        out: &mut Vec<u8>,
    ) -> Reason {
        let resolver = self.0.load_full();
        let key = Key {
            name: forwarding.name.clone(),
            record_type: forwarding.record_type,
            dnssec_ok: reply.query.edns.is_some_and(|edns| edns.dnssec_ok),
            checking_disabled: reply.query.header.has(flag::CHECKING_DISABLED),
        };
        let (reason, answer) = match resolver.resolve(client, key).await {
            Outcome::Forwarded(answer) => (Reason::Forwarded, Some(answer)),
            Outcome::Cached(answer) => (Reason::Cached, Some(answer)),
            Outcome::Stale(answer) => (Reason::Stale, Some(answer)),
            Outcome::Failed => (Reason::UpstreamFailed, None),
            Outcome::Overloaded => (Reason::ForwardLimit, None),
        };
        let Some(answer) = answer else {
            reply.error(ResponseCode::ServFail, out);
            return reason;
        };
        let max_ttl = resolver.config.cache_ttl;
        let age = u32::try_from(answer.received.elapsed().as_secs()).unwrap_or(u32::MAX);
        let ttl = |record: &Record| match reason {
            Reason::Stale => STALE_TTL.min(max_ttl),
            _ => record.ttl.min(max_ttl).saturating_sub(age),
        };
        let (chain, resolved) = (&forwarding.chain, &answer.resolved);
        let theirs = resolved.records().map(|record| RecordRef {
            ttl: ttl(record),
            ..record.borrowed()
        });
        let records = chain.iter().map(Record::borrowed).chain(theirs);
        let status = Status {
            code: resolved.code,
            authoritative: !chain.is_empty(),
        };
        let counts = [
            chain.len() + resolved.answers.len(),
            resolved.authority.len(),
            0,
        ];
        reply.compressed(status, counts, records, out);
        reason
    }
}
