//! The two ends of the channel between a source's task and whoever serves its readings.
//!
//! Only the newest report is kept, so a burst of changes costs one merge and no memory.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use dns_names::inventory::Reading;
use tokio::{sync::Notify, task::JoinHandle};

use super::confirmation::Confirmation;
use crate::storage::copy::Validity;

#[derive(Default, Clone)]
pub struct Report {
    /// One that has not been collected before.
    pub reading: Option<Arc<Reading>>,
    pub error: Option<String>,
    pub validity: Option<Validity>,
    /// Whether the source has reported since it was started or last asked to read again.
    pub has_answered: bool,
}

/// A reload's request to read a source again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reread {
    Usual,
    Forced,
}

#[derive(Default)]
struct State {
    report: Report,
    previous: Option<Arc<Reading>>,
    /// A request that the source has not yet seen.
    reread: Option<Reread>,
    confirmation: Option<Confirmation>,
    stored_validity: Option<Validity>,
}

impl State {
    fn set_reading(&mut self, reading: Reading) {
        self.previous = Some(Arc::new(reading));
        self.report.reading.clone_from(&self.previous);
    }
}

/// The source's end.
#[derive(Clone)]
pub struct Feed {
    state: Arc<Mutex<State>>,
    reported: Arc<Notify>,
    requested: Arc<Notify>,
}

impl Feed {
    /// The last reading, which at the start is the stored copy.
    pub fn previous(&self) -> Option<Arc<Reading>> {
        self.state().previous.clone()
    }

    pub fn read(&self, reading: Reading) {
        self.report(|state| state.set_reading(reading));
    }

    pub fn failed(&self, error: anyhow::Error) {
        self.report(|state| state.report.error = Some(format!("{error:#}")));
    }

    /// A replica's primary has just confirmed `changed`, or else the last reading, for `lifetime`.
    /// This is one report, since a copy that is stored without its validity counts as expired.
    pub fn confirm(&self, changed: Option<Reading>, lifetime: Duration) {
        self.report(|state| {
            if let Some(reading) = changed {
                state.set_reading(reading);
            }
            state.confirmation = Some(Confirmation::new(lifetime));
        });
    }

    /// That of the last reading, which at the start is the stored one.
    pub fn validity(&self) -> Option<Validity> {
        let mut state = self.state();
        let confirmed = state.confirmation.as_mut().map(Confirmation::validity);
        confirmed.or(state.stored_validity)
    }

    /// The reload that asks then awaits a report. Cancel-safe.
    pub async fn reread_requested(&self) -> Reread {
        loop {
            if let Some(reread) = self.state().reread.take() {
                return reread;
            }
            self.requested.notified().await;
        }
    }

    fn report(&self, write: impl FnOnce(&mut State)) {
        let mut state = self.state();
        state.report.error = None;
        // A look that began before the request may have missed what the request is about.
        state.report.has_answered = state.reread.is_none();
        write(&mut state);
        self.reported.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The other end. Dropping it is the only way for the source's task to end.
pub struct Follower {
    feed: Feed,
    task: JoinHandle<Infallible>,
}

impl Follower {
    /// Each report notifies `reported`.
    pub fn start<F>(
        previous: Option<Arc<Reading>>,
        reported: Arc<Notify>,
        follow: impl FnOnce(Feed) -> F,
    ) -> Self
    where
        F: Future<Output = Infallible> + Send + 'static,
    {
        let feed = Feed {
            state: Arc::new(Mutex::new(State {
                previous,
                ..State::default()
            })),
            reported,
            requested: Arc::default(),
        };
        let task = tokio::spawn(follow(feed.clone()));
        Self { feed, task }
    }

    /// Tells a replica how fresh its stored copy is.
    pub fn resuming(self, validity: Option<Validity>) -> Self {
        self.feed.state().stored_validity = validity;
        self
    }

    pub fn collect(&self) -> Report {
        let state = &mut *self.feed.state();
        let report = &mut state.report;
        report.validity = state.confirmation.as_mut().map(Confirmation::validity);
        Report {
            reading: report.reading.take(),
            ..report.clone()
        }
    }

    /// Lets the source hold `equal` in place of `reading`, so that only one of them takes memory.
    pub fn share(&self, reading: &Arc<Reading>, equal: &Arc<Reading>) {
        let previous = &mut self.feed.state().previous;
        if let Some(previous) = previous.as_mut().filter(|p| Arc::ptr_eq(p, reading)) {
            *previous = equal.clone();
        }
    }

    pub fn request(&self, reread: Reread) {
        let mut state = self.feed.state();
        state.reread = Some(reread);
        state.report.has_answered = false;
        self.feed.requested.notify_one();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}
