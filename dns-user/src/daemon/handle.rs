//! How the control socket, the metrics and the transfer service reach the daemon.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use dns_names::{
    edits,
    edits::{Plan, Request},
    inventory::Changes,
    snapshot::Snapshot,
};
use dns_wire::Name;
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use super::{
    Reloaded, Report,
    report::Bulletin,
    shared_edits,
    worker::{STOPPING, Worker},
};
use crate::{
    kernel::Tracer,
    serve::{Served, forward::Forwarder},
    sources::Surroundings,
};

/// May be called again, if another head changes the shared edits first.
pub(super) type Planner = Box<dyn Fn(&Snapshot) -> Result<Plan> + Send>;
pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) enum Command {
    Reload { force: bool, reply: Reply<Reloaded> },
    Detach(Reply<()>),
}

/// An edit that is stored and served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Applied {
    pub serial: u32,
    /// The names whose edit changed; none for a repeated command.
    pub changed: usize,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Handle {
    pub(super) served: Arc<Served>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) snapshots: watch::Receiver<Arc<Snapshot>>,
    pub(super) surroundings: Surroundings,
    pub(super) bulletin: Bulletin,
    pub(super) worker: Worker,
    pub(super) shared_edits: Option<shared_edits::Sender>,
    pub(super) commands: mpsc::Sender<Command>,
}

impl Handle {
    pub fn served(&self) -> &Arc<Served> {
        &self.served
    }

    pub fn forwarder(&self) -> &Arc<Forwarder> {
        &self.forwarder
    }

    /// Changes each time a snapshot has come to be served.
    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    /// `None` without a kernel program.
    pub fn tracer(&self) -> Option<Arc<Mutex<Tracer>>> {
        self.bulletin.lock().tracer.clone()
    }

    /// Never waits for a change in progress.
    pub fn report(&self) -> Report {
        self.bulletin.report(self.surroundings.config.load_full())
    }

    /// Passes a NOTIFY on to the replicas.
    pub fn notify(&self, zone: Name, sender: SocketAddr) {
        // Fails if there is no replica.
        let _ = self.surroundings.notifications.send((zone, sender));
    }

    /// Plans against the newest snapshot, and returns once the changes are on disk and served.
    /// An error of `plan` comes back as it is.
    pub async fn edit(
        &self,
        plan: impl Fn(&Snapshot) -> Result<Changes> + Send + 'static,
    ) -> Result<Applied> {
        let planner = move |snapshot: &Snapshot| plan(snapshot).map(Plan::from);
        self.carry_out(Box::new(planner)).await
    }

    /// Like [`Self::edit`], for a `host` or `record` command.
    pub async fn request(&self, request: Request) -> Result<Applied> {
        let planner = move |snapshot: &Snapshot| edits::plan(snapshot, &request);
        self.carry_out(Box::new(planner)).await
    }

    async fn carry_out(&self, planner: Planner) -> Result<Applied> {
        match &self.shared_edits {
            Some(shared) => shared.edit(planner).await,
            None => self.worker.call(move |p| p.edit(&planner)).await,
        }
    }

    /// Reads the settings and every source again, and returns once the result is served.
    pub async fn reload(&self, force: bool) -> Result<Reloaded> {
        ask(&self.commands, |reply| Command::Reload { force, reply }).await
    }

    /// Removes the kernel programs. Userspace answers everything from then on.
    pub async fn detach(&self) -> Result<()> {
        ask(&self.commands, Command::Detach).await
    }
}

/// Sends a task a message, and waits for the reply to it.
pub(super) async fn ask<M, T>(
    task: &mpsc::Sender<M>,
    message: impl FnOnce(Reply<T>) -> M,
) -> Result<T> {
    let (reply, answer) = oneshot::channel();
    task.send(message(reply)).await.ok().context(STOPPING)?;
    answer.await.ok().context(STOPPING)?
}
