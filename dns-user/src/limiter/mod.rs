//! A limit on what clients hold at once. At the limit a newcomer is refused ([`Limiter::try_take`]),
//! waits its turn ([`Limiter::take`]) or displaces an idle holder ([`Limiter::spawn`]).

#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, VecDeque},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::{
    sync::oneshot,
    task::{self, JoinHandle},
};

/// `None` where clients are not told apart.
type Client = Option<IpAddr>;

/// How many of the slots one client may hold.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    AtMost(usize),
    /// It gets another only while it holds fewer than remain free. So one client can take half,
    /// a second one half of the rest, and a newcomer is refused only when none is left at all.
    HalfOfFree,
}

/// Clones share the slots.
#[derive(Clone)]
pub struct Limiter(Arc<Mutex<State>>);

struct State {
    limit: usize,
    share: Share,
    /// Counts grants and activity, which gives both their order and the slots' IDs.
    clock: u64,
    holders: HashMap<u64, Holder>,
    by_client: HashMap<Client, usize>,
    queue: VecDeque<(Client, oneshot::Sender<Slot>)>,
}

struct Holder {
    client: Client,
    is_busy: bool,
    last_active: u64,
    task: Option<JoinHandle<()>>,
}

/// Given back when dropped, which takes the limiter's lock.
pub struct Slot {
    limiter: Limiter,
    id: u64,
}

impl Limiter {
    pub fn new(limit: usize, share: Share) -> Self {
        Self(Arc::new(Mutex::new(State {
            limit,
            share,
            clock: 0,
            holders: HashMap::new(),
            by_client: HashMap::new(),
            queue: VecDeque::new(),
        })))
    }

    pub fn try_take(&self, client: Client) -> Option<Slot> {
        let mut state = self.state();
        (state.has_room(client)).then(|| self.grant(&mut state, client))
    }

    /// Slots go out in the order of asking, passing over clients that have their share.
    pub async fn take(&self, client: Client) -> Slot {
        if let Some(slot) = self.try_take(client) {
            return slot;
        }
        let (sender, slot) = oneshot::channel();
        self.state().queue.push_back((client, sender));
        // One may have come free meanwhile.
        self.serve_queue();
        slot.await.expect("a waiter leaves the queue with a slot")
    }

    /// Runs a connection as a task, ending the one idle for longest if there is no room.
    /// A client that has its share makes room among its own.
    pub async fn spawn<F>(&self, client: Client, serve: impl FnOnce(Slot) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let slot = loop {
            if let Some(slot) = self.try_take(client) {
                break slot;
            }
            let Some(idlest) = self.state().evict_for(client) else {
                // Other listeners are ending all that could go.
                task::yield_now().await;
                continue;
            };
            idlest.abort();
            // Its slot and its descriptor are free only once the task has gone.
            let _ = idlest.await;
        };
        let (id, task) = (slot.id, tokio::spawn(serve(slot)));
        if let Some(holder) = self.state().holders.get_mut(&id) {
            holder.task = Some(task);
        }
        // Lets the newcomer be read before a burst of later ones can make it the longest idle.
        task::yield_now().await;
    }

    pub fn taken(&self) -> usize {
        self.state().holders.len()
    }

    pub fn has_waiters(&self) -> bool {
        (self.state().queue.iter()).any(|(_, waiter)| !waiter.is_closed())
    }

    fn serve_queue(&self) {
        loop {
            let mut state = self.state();
            state.queue.retain(|(_, waiter)| !waiter.is_closed());
            let next = (state.queue.iter()).position(|&(client, _)| state.has_room(client));
            let Some((client, waiter)) = next.and_then(|next| state.queue.remove(next)) else {
                return;
            };
            let slot = self.grant(&mut state, client);
            // If the waiter has just given up, the slot is dropped here.
            drop(state);
            let _ = waiter.send(slot);
        }
    }

    fn grant(&self, state: &mut State, client: Client) -> Slot {
        state.clock += 1;
        let (limiter, id) = (self.clone(), state.clock);
        let holder = Holder {
            client,
            is_busy: false,
            last_active: id,
            task: None,
        };
        state.holders.insert(id, holder);
        *state.by_client.entry(client).or_default() += 1;
        Slot { limiter, id }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_room(&self, client: Client) -> bool {
        self.holders.len() < self.limit && !self.has_its_share(client)
    }

    fn has_its_share(&self, client: Client) -> bool {
        let held = self.by_client.get(&client).copied().unwrap_or(0);
        match self.share {
            Share::All => false,
            Share::AtMost(most) => held >= most,
            Share::HalfOfFree => held >= self.limit - self.holders.len(),
        }
    }

    fn evict_for(&mut self, client: Client) -> Option<JoinHandle<()>> {
        let own_only = self.has_its_share(client);
        (self.holders.values_mut())
            .filter(|holder| holder.task.is_some() && (!own_only || holder.client == client))
            .min_by_key(|holder| (holder.is_busy, holder.last_active))
            .and_then(|holder| holder.task.take())
    }
}

impl Slot {
    /// Notes activity. A holder that is busy, waiting for us, is displaced last.
    pub fn touch(&self, is_busy: bool) {
        let state = &mut *self.limiter.state();
        state.clock += 1;
        if let Some(holder) = state.holders.get_mut(&self.id) {
            (holder.is_busy, holder.last_active) = (is_busy, state.clock);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.limiter.state();
        if let Some(Holder { client, .. }) = state.holders.remove(&self.id)
            && let Some(held @ 2..) = state.by_client.remove(&client)
        {
            state.by_client.insert(client, held - 1);
        }
        drop(state);
        self.limiter.serve_queue();
    }
}
