//! The channel for edits, from the control socket and from RFC 2136 updates.

use anyhow::Result;
use dns_names::{edits::Plan, snapshot::Snapshot};

use super::{
    Queue,
    publisher::{Applied, Planner},
    shared_edits::Job,
};
use crate::call::Caller;

#[derive(Clone)]
pub struct Editor(Route);

#[derive(Clone)]
enum Route {
    Local(Queue),
    Shared(Caller<Job, Applied>),
}

impl Editor {
    /// For edits that the state directory holds.
    pub fn local(queue: Queue) -> Self {
        Self(Route::Local(queue))
    }

    pub(super) fn shared(jobs: Caller<Job, Applied>) -> Self {
        Self(Route::Shared(jobs))
    }

    /// Plans against the newest snapshot, and returns once the changes are stored and served.
    /// An error of `plan` comes back as it is.
    pub async fn edit(
        &self,
        plan: impl Fn(&Snapshot) -> Result<Plan> + Send + 'static,
    ) -> Result<Applied> {
        let planner: Planner = Box::new(plan);
        match &self.0 {
            Route::Local(queue) => queue.call(move |p| p.apply(planner(p.snapshot())?)).await,
            Route::Shared(jobs) => jobs.call(Job::new(planner)).await,
        }
    }
}
