//! The two ends of the line between a source's task and the daemon.
//!
//! Only the newest report is kept, so a burst of changes costs one merge and no memory.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use arc_swap::ArcSwap;
use dns_names::inventory::Reading;
use dns_wire::Name;
use tokio::{
    sync::{Notify, broadcast},
    task::JoinHandle,
};

use crate::{
    config::{Config, Key, Source},
    storage::copy::Validity,
};

const NOTIFICATIONS_QUEUED: usize = 256;

/// What all sources of one daemon share.
#[derive(Clone)]
pub struct Surroundings {
    pub config: Arc<ArcSwap<Config>>,
    /// The zone and the sender of each NOTIFY.
    pub notifications: broadcast::Sender<(Name, SocketAddr)>,
    bell: Arc<Notify>,
}

impl Surroundings {
    pub fn new(config: Arc<ArcSwap<Config>>) -> Self {
        Self {
            config,
            notifications: broadcast::Sender::new(NOTIFICATIONS_QUEUED),
            bell: Arc::default(),
        }
    }

    /// Returns once some source has reported since the last call. For one caller at a time.
    pub async fn mail_arrived(&self) {
        self.bell.notified().await;
    }
}

#[derive(Default, Clone)]
pub(super) struct Mail {
    /// One that has not been collected before.
    pub reading: Option<Arc<Reading>>,
    pub error: Option<String>,
    pub validity: Option<Validity>,
    /// Whether the source has reported since it was started or last poked.
    pub has_answered: bool,
}

#[derive(Default)]
struct Mailbox {
    mail: Mail,
    previous: Option<Arc<Reading>>,
    /// A poke that the source has not yet seen.
    is_poked: bool,
    is_forced: bool,
}

/// The source's end.
#[derive(Clone)]
pub struct Feed {
    domain: Name,
    surroundings: Surroundings,
    mailbox: Arc<Mutex<Mailbox>>,
    poke: Arc<Notify>,
}

impl Feed {
    pub fn domain(&self) -> &Name {
        &self.domain
    }

    /// As they are now; a reload can change them.
    pub fn keys(&self) -> Vec<Key> {
        self.surroundings.config.load().keys.clone()
    }

    /// The last reading, which at the start is the stored copy.
    pub fn previous(&self) -> Option<Arc<Reading>> {
        self.mailbox().previous.clone()
    }

    pub async fn read(&self, reading: Reading) {
        let reading = Some(Arc::new(reading));
        self.report(|mailbox| {
            mailbox.previous.clone_from(&reading);
            mailbox.mail.reading = reading;
        });
    }

    /// The source was reached, and the last reading still holds.
    pub async fn unchanged(&self) {
        self.report(|_| ());
    }

    pub async fn failed(&self, error: anyhow::Error) {
        self.report(|mailbox| mailbox.mail.error = Some(format!("{error:#}")));
    }

    /// A replica's primary has just confirmed the last reading, which expires at `until`.
    pub async fn confirm(&self, until: SystemTime) {
        let confirmed = SystemTime::now();
        self.report(|mailbox| mailbox.mail.validity = Some(Validity { confirmed, until }));
    }

    /// Returns when a reload asks for a fresh look, which then awaits a report. Cancel-safe.
    pub async fn poked(&self) {
        while !std::mem::take(&mut self.mailbox().is_poked) {
            self.poke.notified().await;
        }
    }

    /// Whether the last poke came from `reload --force`.
    pub(super) fn is_forced(&self) -> bool {
        self.mailbox().is_forced
    }

    pub fn notifications(&self) -> broadcast::Receiver<(Name, SocketAddr)> {
        self.surroundings.notifications.subscribe()
    }

    fn report(&self, write: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = self.mailbox();
        mailbox.mail.error = None;
        // A look that began before the poke may have missed what the poke is about.
        mailbox.mail.has_answered = !mailbox.is_poked;
        write(&mut mailbox);
        self.surroundings.bell.notify_one();
    }

    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The daemon's end. Dropping it ends the source's task.
pub(super) struct Follower {
    feed: Feed,
    task: JoinHandle<()>,
}

impl Follower {
    pub(super) fn start(
        source: &Source,
        surroundings: &Surroundings,
        previous: Option<Arc<Reading>>,
    ) -> Self {
        let feed = Feed {
            domain: surroundings.config.load().domain.clone(),
            surroundings: surroundings.clone(),
            mailbox: Arc::new(Mutex::new(Mailbox {
                previous,
                ..Mailbox::default()
            })),
            poke: Arc::default(),
        };
        let task = tokio::spawn(super::follow(source.clone(), feed.clone()));
        Self { feed, task }
    }

    pub(super) fn collect(&self) -> Mail {
        let mail = &mut self.feed.mailbox().mail;
        let mut collected = Mail {
            reading: mail.reading.take(),
            ..mail.clone()
        };
        if self.task.is_finished() {
            let stopped = || "it is no longer followed; restart the daemon".into();
            collected.error.get_or_insert_with(stopped);
            collected.has_answered = true;
        }
        collected
    }

    pub(super) fn poke(&self, is_forced: bool) {
        let mut mailbox = self.feed.mailbox();
        mailbox.is_poked = true;
        mailbox.is_forced = is_forced;
        mailbox.mail.has_answered = false;
        self.feed.poke.notify_one();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}
