//! The task that turns what the sources report into the layers that are served.

mod reload;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use dns_names::inventory::{Edits, Inventory, Layer, Rules, Warnings};
use tokio::{
    sync::{mpsc, watch},
    task::block_in_place,
    time::{Instant, timeout},
};

use super::{
    handle::Reply,
    report::{Bulletin, log_health},
    worker::Worker,
};
use crate::{
    config::Source,
    sources::{Surroundings, Tracked},
    storage::Directory,
};

/// How long a start waits for a service, and for a file, whose stored copy could serve.
const SERVICE_GRACE: Duration = Duration::from_millis(250);
const FILE_GRACE: Duration = Duration::from_secs(10);
/// How soon a failed write is tried again, and a step of the clock is noticed.
const ROUND: Duration = Duration::from_secs(1);

pub(super) struct Reload {
    pub force: bool,
    pub reply: Reply<()>,
}

pub(super) struct Intake {
    sources: Vec<Tracked>,
    rules: Rules,
    /// What the publisher was last given.
    published: (Rules, Vec<Layer>),
    /// When the first of the served replicas expires.
    expiry: watch::Sender<Option<SystemTime>>,
    surroundings: Surroundings,
    directory: Arc<Directory>,
    bulletin: Bulletin,
}

impl Intake {
    /// Returns once each source has a reading or a stored copy, and fails if one has neither.
    pub(super) async fn start(
        surroundings: Surroundings,
        directory: Arc<Directory>,
        bulletin: Bulletin,
    ) -> Result<Self> {
        let config = surroundings.config.load_full();
        let track = |source| Tracked::start(source, &surroundings, &directory);
        let mut sources: Vec<_> = config.sources.iter().map(track).collect::<Result<_>>()?;
        let start = Instant::now();
        loop {
            let mut is_ready = true;
            for source in &mut sources {
                source.collect(false);
                let grace = match source.settings {
                    Source::File(_) => FILE_GRACE,
                    _ => SERVICE_GRACE,
                };
                is_ready &= match (source.has_answered(), source.layer()) {
                    (true, None) => bail!(problem(source)),
                    (false, None) => false,
                    (has_answered, Some(_)) => has_answered || start.elapsed() >= grace,
                };
            }
            if is_ready {
                break;
            }
            let _ = timeout(SERVICE_GRACE, surroundings.mail_arrived()).await;
        }
        let rules = Rules::from(&*config);
        Ok(Self {
            published: (rules.clone(), Vec::new()),
            expiry: watch::Sender::new(None),
            rules,
            sources,
            surroundings,
            directory,
            bulletin,
        })
    }

    pub(super) fn expiry(&self) -> watch::Receiver<Option<SystemTime>> {
        self.expiry.subscribe()
    }

    /// Merges the first layers, which the caller is to serve. This blocks.
    pub(super) fn first_inventory(&mut self, edits: &Edits) -> Result<(Inventory, Warnings)> {
        loop {
            let proposal = self.proposal();
            let error = match Inventory::merge(self.rules.clone(), proposal.layers.clone(), edits) {
                Ok(merged) => {
                    self.accept(proposal);
                    return Ok(merged);
                }
                Err(error) => error.into(),
            };
            if !self.refuse(&error) || self.sources.iter().any(|s| s.layer().is_none()) {
                return Err(error);
            }
        }
    }

    /// What should be served now.
    fn proposal(&self) -> Proposal {
        // Taken first: a replica that expires in between then ends the lease, not outlives it.
        let expiry = self.sources.iter().filter_map(Tracked::expiry).min();
        Proposal {
            rules: self.rules.clone(),
            layers: self.sources.iter().filter_map(Tracked::layer).collect(),
            expiry,
        }
    }

    /// The proposal is served.
    fn accept(&mut self, proposal: Proposal) {
        self.sources.iter_mut().for_each(Tracked::accept);
        self.published = (proposal.rules, proposal.layers);
        (self.expiry).send_if_modified(|old| std::mem::replace(old, proposal.expiry) != *old);
    }

    /// Falls back to the last good copies, and returns whether that makes another proposal.
    fn refuse(&mut self, error: &anyhow::Error) -> bool {
        let reason = format!("{error:#}");
        let refused = self
            .sources
            .iter_mut()
            .map(|s| usize::from(s.refuse(&reason)));
        refused.sum::<usize>() > 0
    }

    /// Writes the last good copies, which blocks, and posts the sources' health.
    pub(super) fn store_and_post(&mut self) {
        let mut outcome = Ok(());
        for source in &mut self.sources {
            let stored = source.store();
            let name = &source.name;
            outcome =
                outcome.and(stored.with_context(|| format!("the copy of {name} is not stored")));
        }
        (self.bulletin).post_outcome(|postings| &mut postings.copies_error, outcome);
        let health: Vec<_> = self.sources.iter().map(Tracked::health).collect();
        let before = std::mem::replace(&mut self.bulletin.lock().sources, health.clone());
        for new in &health {
            log_health(before.iter().find(|old| old.name == new.name), new);
        }
    }

    pub(super) async fn run(mut self, worker: Worker, mut reloads: mpsc::Receiver<Reload>) {
        loop {
            tokio::select! {
                Some(Reload { force, reply }) = reloads.recv() => {
                    let config = self.surroundings.config.load_full();
                    let _ = reply.send(self.reload(&worker, &config, force).await);
                }
                _ = timeout(self.pause(), self.surroundings.mail_arrived()) => {
                    self.absorb(&worker, false).await;
                }
            }
        }
    }

    fn pause(&self) -> Duration {
        let left = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
        self.expiry.borrow().map_or(ROUND, left).min(ROUND)
    }

    async fn absorb(&mut self, worker: &Worker, force: bool) {
        block_in_place(|| self.sources.iter_mut().for_each(|s| s.collect(force)));
        while let Err(error) = self.publish(worker).await {
            if !self.refuse(&error) {
                log::error!("the sources cannot be served: {error:#}");
                self.rules = self.published.0.clone();
                break;
            }
        }
        block_in_place(|| self.store_and_post());
    }

    async fn publish(&mut self, worker: &Worker) -> Result<()> {
        let proposal = self.proposal();
        let (rules, layers) = (proposal.rules.clone(), proposal.layers.clone());
        let (old_rules, old_layers) = &self.published;
        let is_same =
            |(a, b): (&Layer, &Layer)| Arc::ptr_eq(&a.reading, &b.reading) && a.kind == b.kind;
        if rules != *old_rules
            || layers.len() != old_layers.len()
            || !layers.iter().zip(old_layers).all(is_same)
        {
            let copies: Vec<_> = self.sources.iter().filter_map(Tracked::next_copy).collect();
            let keep = move || {
                for (shelf, reading) in copies {
                    // `store_and_post` tries again, and reports a failure.
                    let _ = shelf.store(&reading);
                }
            };
            worker.call(|p| p.merge(rules, layers, keep)).await?;
        }
        self.accept(proposal);
        Ok(())
    }
}

struct Proposal {
    rules: Rules,
    layers: Vec<Layer>,
    expiry: Option<SystemTime>,
}

fn problem(source: &Tracked) -> String {
    let silent = || format!("{} did not answer in time", source.name);
    source.health().problem().unwrap_or_else(silent)
}
