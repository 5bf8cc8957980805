//! What the daemon's tasks have last said about themselves.

use std::{
    collections::HashSet,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::{
    config::Config,
    kernel::{
        Counters, Outcome, Tracer,
        links::{InterfaceStatus, Links},
    },
    sources::Health,
};

const WARNINGS_LOGGED: usize = 100;

#[derive(Debug, Clone)]
pub struct Report {
    /// The settings in force.
    pub config: Arc<Config>,
    pub uptime: Duration,
    pub listen: Vec<SocketAddr>,
    pub server_addresses: Vec<IpAddr>,
    pub interfaces: Vec<InterfaceStatus>,
    pub sources: Vec<Health>,
    pub warnings: Vec<String>,
    /// `None` without a kernel program.
    pub kernel_counters: Option<Vec<(Outcome, u64)>>,
    /// Why the kernel's tables are out of use.
    pub kernel_error: Option<String>,
}

#[derive(Default)]
pub(super) struct Postings {
    listen: Vec<SocketAddr>,
    server_addresses: Vec<IpAddr>,
    interfaces: Vec<InterfaceStatus>,
    inventory_warnings: Arc<[String]>,
    pub sources: Vec<Health>,
    pub shared_edits: Option<Health>,
    pub copies_error: Option<String>,
    pub journal_error: Option<String>,
    pub kernel_error: Option<String>,
    pub counters: Option<Counters>,
    pub tracer: Option<Arc<tokio::sync::Mutex<Tracer>>>,
}

#[derive(Clone)]
pub(super) struct Bulletin {
    started: Instant,
    postings: Arc<Mutex<Postings>>,
}

impl Bulletin {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            postings: Arc::default(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Postings> {
        self.postings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn post_links(&self, links: &Links) {
        let mut postings = self.lock();
        postings.listen = links.listen_addresses();
        postings.server_addresses = links.server_addresses();
        postings.interfaces = links.status();
    }

    /// Logs those that are new.
    pub(super) fn post_warnings(&self, warnings: Vec<String>) {
        let warnings: Arc<[String]> = warnings.into();
        let old = std::mem::replace(&mut self.lock().inventory_warnings, warnings.clone());
        let old: HashSet<_> = old.iter().collect();
        let mut new = warnings.iter().filter(|warning| !old.contains(warning));
        for warning in new.by_ref().take(WARNINGS_LOGGED) {
            log::warn!("{warning}");
        }
        if let more @ 1.. = new.count() {
            log::warn!("and {more} more warnings; `fabricdns check` lists them");
        }
    }

    /// Posts how something that is tried again and again went, and logs a failure once.
    pub(super) fn post_outcome(
        &self,
        slot: fn(&mut Postings) -> &mut Option<String>,
        outcome: anyhow::Result<()>,
    ) {
        let error = outcome.err().map(|error| format!("{error:#}"));
        let old = std::mem::replace(slot(&mut self.lock()), error.clone());
        if let Some(error) = error.filter(|error| old.as_ref() != Some(error)) {
            log::error!("{error}");
        }
    }

    pub(super) fn report(&self, config: Arc<Config>) -> Report {
        let postings = self.lock();
        let errors = [&postings.journal_error, &postings.copies_error];
        let warnings = (errors.into_iter().flatten()).chain(postings.inventory_warnings.iter());
        let sources = postings.sources.iter().chain(&postings.shared_edits);
        Report {
            config,
            uptime: self.started.elapsed(),
            listen: postings.listen.clone(),
            server_addresses: postings.server_addresses.clone(),
            interfaces: postings.interfaces.clone(),
            sources: sources.cloned().collect(),
            warnings: warnings.cloned().collect(),
            kernel_counters: postings.counters.as_ref().and_then(|c| c.read().ok()),
            kernel_error: postings.kernel_error.clone(),
        }
    }
}

/// Logs a source's turn for the worse or the better.
pub(super) fn log_health(old: Option<&Health>, new: &Health) {
    let name = &new.name;
    match &new.error {
        error if error.as_ref() == old.and_then(|old| old.error.as_ref()) => {}
        Some(_) => log::warn!(
            "{}; the last good copy stays",
            new.problem().unwrap_or_default()
        ),
        None => log::info!("{name} is ok"),
    }
}
