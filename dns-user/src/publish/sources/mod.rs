//! The task that turns what the sources report into the layers that are served.

mod handoff;
mod hold_back;
mod memory;
mod reload;
mod tracked;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use dns_names::inventory::{Edits, Inventory, Layer};
use tokio::{
    sync::{Notify, watch},
    task::block_in_place,
    time::{Instant, timeout},
};

pub use self::reload::Reload;
use self::{
    handoff::serve,
    memory::FreedMemory,
    tracked::{Refusal, Suspect, Tracked},
};
use super::Queue;
use crate::{
    call::Calls,
    config::{Config, Source},
    gate::Gate,
    sources::{Definition, Notifications, Reread},
    status::{Reporter, Status},
    storage::{Directory, copy},
};

/// How long a start waits for a service, and for a file, whose stored copy could serve.
const SERVICE_GRACE: Duration = Duration::from_millis(250);
const FILE_GRACE: Duration = Duration::from_secs(10);
/// How soon a failed write is tried again, and a step of the clock is noticed.
const ROUND: Duration = Duration::from_secs(1);

pub struct Sources {
    config: Arc<Config>,
    tracked: Vec<Tracked>,
    /// When the first of the served replicas expires.
    expiry: watch::Sender<Option<SystemTime>>,
    /// The state directory may hold copies of sources that are no longer listed.
    has_former_copies: bool,
    freed: FreedMemory,
    directory: Arc<Directory>,
    reported: Arc<Notify>,
    notifications: Notifications,
    reporter: Reporter,
}

impl Sources {
    /// Returns once each source has a reading or a stored copy, and fails if one has neither.
    pub async fn start(
        config: Arc<Config>,
        directory: Arc<Directory>,
        notifications: Notifications,
        reporter: Reporter,
    ) -> Result<Self> {
        let mut this = Self {
            config,
            tracked: Vec::new(),
            expiry: watch::Sender::new(None),
            has_former_copies: true,
            freed: FreedMemory::new(),
            directory,
            reported: Arc::default(),
            notifications,
            reporter,
        };
        this.tracked = this.track(Definition::all(&this.config))?;
        let start = Instant::now();
        while !this.is_ready(start.elapsed())? {
            this.wait(SERVICE_GRACE).await;
        }
        this.freed.note();
        Ok(this)
    }

    fn track(&self, definitions: Vec<Definition>) -> Result<Vec<Tracked>> {
        let start = |d| Tracked::start(d, &self.directory, &self.reported, &self.notifications);
        block_in_place(|| definitions.into_iter().map(start).collect())
    }

    fn is_ready(&mut self, waited: Duration) -> Result<bool> {
        let mut is_ready = true;
        for source in &mut self.tracked {
            source.collect();
            let grace = match source.definition.source {
                Source::File(_) => FILE_GRACE,
                _ => SERVICE_GRACE,
            };
            is_ready &= match (source.has_answered(), source.layer(Suspect::HoldBack)) {
                (true, None) => bail!(source.problem(Suspect::HoldBack).unwrap_or_default()),
                (false, None) => false,
                (has_answered, Some(_)) => has_answered || waited >= grace,
            };
        }
        Ok(is_ready)
    }

    /// The daemon that this one has replaced may have acknowledged a NOTIFY since they last asked.
    pub fn refresh_replicas(&mut self) {
        let replicas = self
            .tracked
            .iter_mut()
            .filter(|s| s.definition.is_replica());
        replicas.for_each(|replica| replica.request(Reread::Usual));
    }

    pub fn expiry(&self) -> watch::Receiver<Option<SystemTime>> {
        self.expiry.subscribe()
    }

    /// The first layers, with the stored copies in the place of newer readings.
    pub fn stored_layers(&self) -> Vec<Layer> {
        (self.tracked.iter().filter_map(Tracked::stored_layer)).collect()
    }

    /// Merges the first layers, which the caller is to serve. This blocks.
    pub fn first_inventory(&mut self, edits: &Edits) -> Result<Inventory> {
        loop {
            let expiry = first_expiry(&self.tracked);
            let layers = layers(&self.tracked, Suspect::HoldBack);
            let error = match Inventory::merge((&*self.config).into(), layers, edits) {
                Ok(inventory) => {
                    self.accept(Suspect::HoldBack, expiry);
                    return Ok(inventory);
                }
                Err(error) => error.into(),
            };
            let lacks_copy = |source: &Tracked| source.layer(Suspect::HoldBack).is_none();
            if !self.refuse(&error) || self.tracked.iter().any(lacks_copy) {
                return Err(error);
            }
        }
    }

    /// Does and writes nothing while `gate` is closed.
    pub async fn run(mut self, queue: Queue, mut reloads: Calls<Reload, ()>, gate: Gate) {
        loop {
            let reload = tokio::select! {
                Some(call) = reloads.recv() => Some(call),
                () = self.wait(ROUND) => None,
            };
            let _work = gate.enter().await;
            match reload {
                Some((reload, reply)) => drop(reply.send(self.reload(&queue, reload).await)),
                None => self.follow(&queue).await,
            }
        }
    }

    /// Returns when a source has reported or a replica has expired, or else after `longest`.
    async fn wait(&self, longest: Duration) {
        let pause = time_left(*self.expiry.borrow(), longest);
        let _ = timeout(pause, self.reported.notified()).await;
    }

    /// Serves what the sources have reported.
    async fn follow(&mut self, queue: &Queue) {
        block_in_place(|| {
            self.freed.release_if_due();
            for source in &mut self.tracked {
                if source.collect() {
                    self.freed.note();
                }
            }
        });
        loop {
            let listed = Vec::from_iter(&self.tracked);
            match serve(queue, &self.config, &listed, Suspect::HoldBack).await {
                Ok(expiry) => {
                    block_in_place(|| self.accept(Suspect::HoldBack, expiry));
                    // One at a time, so that only the source at fault stays refused.
                    if !self.tracked.iter_mut().any(Tracked::retry_alone) {
                        break;
                    }
                }
                Err(error) if self.refuse(&error) => {}
                Err(error) => break log::error!("the sources cannot be served: {error:#}"),
            }
        }
        block_in_place(|| self.store_and_report());
    }

    /// What the sources propose is served. This frees their former readings, which blocks.
    fn accept(&mut self, suspect: Suspect, expiry: Option<SystemTime>) {
        self.tracked
            .iter_mut()
            .for_each(|source| source.accept(suspect));
        (self.expiry).send_if_modified(|old| std::mem::replace(old, expiry) != expiry);
    }

    /// Falls back to the last good copies, and returns whether that makes other layers.
    fn refuse(&mut self, error: &anyhow::Error) -> bool {
        let has_changed = |source: &&mut Tracked| source.proposed(Suspect::HoldBack).is_some();
        let mut changed: Vec<_> = self.tracked.iter_mut().filter(has_changed).collect();
        let refusal = Refusal {
            reason: format!("{error:#}"),
            is_shared: changed.len() > 1,
        };
        (changed.iter_mut()).for_each(|source| source.refuse(refusal.clone()));
        !changed.is_empty()
    }

    /// Brings the stored copies up to date, which blocks.
    pub fn store_and_report(&mut self) {
        let mut errors = Vec::new();
        if self.has_former_copies {
            let kept: Vec<_> = self.tracked.iter().map(|source| &source.copy).collect();
            errors.extend(copy::remove_others(&self.directory, &kept).err());
            self.has_former_copies = !errors.is_empty();
        }
        errors.extend(self.tracked.iter_mut().filter_map(|s| s.store().err()));
        self.report(&errors);
    }

    pub fn report(&self, errors: &[anyhow::Error]) {
        self.reporter.report(Status {
            sources: (self.tracked.iter().map(|s| s.status(Suspect::HoldBack))).collect(),
            warnings: errors.iter().map(|error| format!("{error:#}")).collect(),
            ..Status::default()
        });
    }
}

fn layers<'a>(sources: impl IntoIterator<Item = &'a Tracked>, suspect: Suspect) -> Vec<Layer> {
    sources
        .into_iter()
        .filter_map(|s| s.layer(suspect))
        .collect()
}

fn first_expiry<'a>(sources: impl IntoIterator<Item = &'a Tracked>) -> Option<SystemTime> {
    sources.into_iter().filter_map(Tracked::expiry).min()
}

/// The time until `expiry`, but no more than `longest`.
pub fn time_left(expiry: Option<SystemTime>, longest: Duration) -> Duration {
    let left = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    expiry.map_or(longest, left).min(longest)
}
