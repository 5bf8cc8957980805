//! The channel for edits, from the control socket and from RFC 2136 updates.

use anyhow::Result;
use dns_names::{edits::Plan, snapshot::Snapshot};

use super::{
    Queue,
    batch::{Applied, Planner},
    shared_edits::Job,
};
use crate::{call::Caller, gate::Gate};

#[derive(Clone)]
pub struct Editor {
    route: Route,
    gate: Gate,
}

#[derive(Clone)]
enum Route {
    Local(Queue),
    Shared(Caller<Job, Applied>),
}

impl Editor {
    /// For edits that the state directory holds.
    pub fn local(queue: Queue) -> Self {
        Self {
            route: Route::Local(queue),
            gate: Gate::new(true),
        }
    }

    pub(super) fn shared(jobs: Caller<Job, Applied>) -> Self {
        Self {
            route: Route::Shared(jobs),
            gate: Gate::new(true),
        }
    }

    /// Edits wait while it is closed.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Plans against the newest snapshot, and returns once the changes are stored and served.
    /// An error of `plan` comes back as it is.
    pub async fn edit(
        &self,
        plan: impl Fn(&Snapshot) -> Result<Plan> + Send + 'static,
    ) -> Result<Applied> {
        let planner: Planner = Box::new(plan);
        let _work = self.gate.enter().await;
        match &self.route {
            Route::Local(queue) => queue.edit(planner).await,
            Route::Shared(jobs) => jobs.call(Job::new(planner)).await,
        }
    }
}
