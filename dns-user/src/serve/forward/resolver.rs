//! Finds an answer in the cache, or shares one question to the upstreams among all who ask it.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use dns_names::limits;
use tokio::{
    sync::{Semaphore, watch},
    time::{self, Instant},
};

use super::{
    cache::{Cache, Cached, Dated},
    failover,
    message::Key,
    routes::Routes,
    upstream::Upstream,
};
use crate::{
    config::Forward,
    limiter::{Limiter, Share, Slot},
    serve::BUDGET,
};

/// How long a stale answer is held back for a fresh one: less than a client's shortest time-out.
const STALE_ANSWER_DELAY: Duration = Duration::from_millis(700);

/// The limits, which outlast a change of settings.
pub struct Capacity {
    /// Clients' queries that wait for a flight.
    pub waiters: Limiter,
    flights: Limiter,
    spare_sockets: Semaphore,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            waiters: Limiter::new(limits::FORWARDED_IN_FLIGHT, Share::HalfOfFree),
            flights: Limiter::new(BUDGET.flights, Share::HalfOfFree),
            spare_sockets: Semaphore::new(BUDGET.spare_sockets),
        }
    }
}

/// The forwarder under one set of settings.
pub struct Resolver {
    pub config: Forward,
    pub routes: Routes,
    pub capacity: Arc<Capacity>,
    state: Mutex<State>,
}

struct State {
    cache: Cache,
    flights: HashMap<Key, Flight>,
}

/// A question that is out at the upstreams. The channel closes empty if they fail.
#[derive(Clone)]
struct Flight {
    started: Instant,
    answer: watch::Receiver<Option<Dated>>,
}

pub enum Outcome {
    Forwarded(Dated),
    Cached(Dated),
    Stale(Dated),
    Failed,
    Overloaded,
}

impl Resolver {
    pub fn new(
        config: Forward,
        known: &BTreeMap<SocketAddr, Arc<Upstream>>,
        capacity: Arc<Capacity>,
    ) -> Self {
        let cache = Cache::new(
            limits::FORWARD_CACHE_BYTES,
            config.cache_ttl,
            config.serve_stale,
        );
        Self {
            routes: Routes::new(&config, known),
            config,
            capacity,
            state: Mutex::new(State {
                cache,
                flights: HashMap::new(),
            }),
        }
    }

    /// The entries and the bytes in the cache.
    pub fn cache_size(&self) -> (usize, usize) {
        let cache = &self.state().cache;
        (cache.entries(), cache.bytes())
    }

    pub async fn resolve(self: &Arc<Self>, client: IpAddr, key: Key) -> Outcome {
        let (stale, joined) = {
            let mut state = self.state();
            match state.cache.get(&key, Instant::now()) {
                Cached::Fresh(answer) => return Outcome::Cached(answer),
                Cached::Failed { stale } => return stale.map_or(Outcome::Failed, Outcome::Stale),
                Cached::Ask { stale } => (stale, self.join(&mut state, client, key)),
            }
        };
        let Some((mut flight, _slot)) = joined else {
            return stale.map_or(Outcome::Overloaded, Outcome::Stale);
        };
        let answered = async { flight.answer.wait_for(Option::is_some).await.ok()?.clone() };
        let Some(stale) = stale else {
            return answered.await.map_or(Outcome::Failed, Outcome::Forwarded);
        };
        // The flight goes on without us, and refreshes the cache if it can.
        let fresh = time::timeout_at(flight.started + STALE_ANSWER_DELAY, answered).await;
        fresh
            .ok()
            .flatten()
            .map_or(Outcome::Stale(stale), Outcome::Forwarded)
    }

    /// The flight for `key`, started if need be. `None` if the client is over its share.
    fn join(
        self: &Arc<Self>,
        state: &mut State,
        client: IpAddr,
        key: Key,
    ) -> Option<(Flight, Slot)> {
        let waiter = self.capacity.waiters.try_take(Some(client))?;
        if let Some(flight) = state.flights.get(&key) {
            return Some((flight.clone(), waiter));
        }
        let slot = self.capacity.flights.try_take(Some(client))?;
        let (sender, answer) = watch::channel(None);
        let flight = Flight {
            started: Instant::now(),
            answer,
        };
        state.flights.insert(key.clone(), flight.clone());
        let this = Arc::clone(self);
        tokio::spawn(async move {
            sender.send_replace(this.ask_upstreams(&key).await);
            drop(slot);
        });
        Some((flight, waiter))
    }

    async fn ask_upstreams(&self, key: &Key) -> Option<Dated> {
        let upstreams = self.routes.of(&key.name);
        let resolved = failover::resolve(upstreams, key, &self.capacity.spare_sockets).await;
        let received = Instant::now();
        let answer = resolved.map(|resolved| Dated {
            resolved: Arc::new(resolved),
            received,
        });
        let mut state = self.state();
        state.flights.remove(key);
        match &answer {
            Some(answer) => state.cache.store(key, answer),
            None => state.cache.store_failure(key, received),
        }
        answer
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
