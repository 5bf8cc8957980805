//! Edits that etcd holds for several heads. They are committed there first, and served after.
//!
//! This is a task of its own, so that an etcd without a quorum holds up nothing but edits.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use dns_names::{
    inventory::{Changes, Edits},
    snapshot::Snapshot,
};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{
    Applied,
    handle::{Planner, Reply, ask},
    report::{Bulletin, log_health},
    worker::Worker,
};
use crate::{
    sources::Health,
    storage::etcd::{Commit, SharedEdits, Update},
};

/// How long an edit waits for a connection, or for its turn among the heads.
const PATIENCE: Duration = Duration::from_secs(8);
const UPDATES_QUEUED: usize = 64;

struct Job {
    planner: Planner,
    deadline: Instant,
    reply: Reply<Applied>,
}

#[derive(Clone)]
pub(super) struct Sender(mpsc::Sender<Job>);

impl Sender {
    pub(super) async fn edit(&self, planner: Planner) -> Result<Applied> {
        let deadline = Instant::now() + PATIENCE;
        ask(&self.0, |reply| Job {
            planner,
            deadline,
            reply,
        })
        .await
    }
}

pub(super) fn start(
    etcd: SharedEdits,
    worker: &Worker,
    bulletin: &Bulletin,
    tasks: &mut JoinSet<()>,
) -> Sender {
    let (update_sender, updates) = mpsc::channel(UPDATES_QUEUED);
    let (job_sender, jobs) = mpsc::channel(1);
    tasks.spawn(etcd.clone().follow(update_sender));
    let mirror = Mirror {
        etcd,
        updates,
        position: Position::Unknown,
        worker: worker.clone(),
        bulletin: bulletin.clone(),
    };
    bulletin.lock().shared_edits = Some(health(Some("it has not answered yet".into())));
    tasks.spawn(mirror.run(jobs));
    Sender(job_sender)
}

/// How the served edits stand to etcd's.
#[derive(Clone, Copy)]
enum Position {
    Unknown,
    /// etcd is empty, and has yet to be given ours.
    Unseeded,
    At(i64),
}

struct Mirror {
    etcd: SharedEdits,
    updates: mpsc::Receiver<Update>,
    position: Position,
    worker: Worker,
    bulletin: Bulletin,
}

impl Mirror {
    async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        loop {
            tokio::select! {
                biased;
                Some(update) = self.updates.recv() => self.absorb(update).await,
                Some(job) = jobs.recv() => {
                    let _ = job.reply.send(self.edit(job.planner, job.deadline).await);
                }
                else => return,
            }
        }
    }

    async fn absorb(&mut self, update: Update) {
        let outcome = match update {
            Update::All { revision: 0, .. } => self.seed().await,
            Update::All { revision, edits } => self.adopt(revision, edits).await,
            Update::Changed { revision, changes } => match self.position {
                Position::Unknown => return,
                Position::Unseeded if revision == 0 => self.seed().await,
                // Another head was first, so its step is all that etcd holds.
                Position::Unseeded => {
                    let edits = changes.into_iter().filter_map(|(n, edit)| Some((n, edit?)));
                    self.adopt(revision, edits.collect()).await
                }
                Position::At(known) if known < revision => {
                    self.advance(revision, |_| changes).await
                }
                Position::At(_) => Ok(()),
            },
            Update::Failed(error) => Err(error),
        };
        let new = health(outcome.err().map(|error| format!("{error:#}")));
        let old = self.bulletin.lock().shared_edits.replace(new.clone());
        log_health(old.as_ref(), &new);
    }

    async fn adopt(&mut self, revision: i64, edits: Edits) -> Result<()> {
        let changes = move |snapshot: &Snapshot| differences(snapshot, edits);
        self.advance(revision, changes).await
    }

    async fn advance(
        &mut self,
        revision: i64,
        changes: impl FnOnce(&Snapshot) -> Changes + Send + 'static,
    ) -> Result<()> {
        // Later steps would build on one that is missing, so a failure ends the following.
        self.position = Position::Unknown;
        (self.worker.call(|p| p.apply(changes(p.snapshot()).into()))).await?;
        self.position = Position::At(revision);
        Ok(())
    }

    /// An etcd that has never held edits, or has lost them, gets ours rather than wiping them.
    async fn seed(&mut self) -> Result<()> {
        let ours = self.worker.run(|publisher| {
            let edits = publisher.snapshot().inventory().edits().iter();
            (edits.map(|(name, edit)| (name.clone(), Some(edit.clone())))).collect::<Changes>()
        });
        let ours = ours.await?;
        if ours.is_empty() {
            self.position = Position::At(0);
        } else {
            self.position = Position::Unseeded;
            let commit = self.etcd.commit(0, &ours).await;
            if let Commit::Committed { revision } = commit.context("cannot give etcd our edits")? {
                self.position = Position::At(revision);
            }
        }
        Ok(())
    }

    async fn edit(&mut self, mut planner: Planner, deadline: Instant) -> Result<Applied> {
        loop {
            if let Position::At(based_on) = self.position
                && Instant::now() < deadline
            {
                let planned = self.worker.call(move |publisher| {
                    let snapshot = publisher.snapshot();
                    let plan = planner(snapshot).and_then(|plan| {
                        // What no head could serve must not reach etcd.
                        snapshot.inventory().with_changes(&plan.changes)?;
                        Ok(plan)
                    });
                    Ok((plan, planner))
                });
                let plan;
                (plan, planner) = planned.await?;
                // A refusal, too, stands only if it rests on the newest edits.
                let none = Changes::new();
                let changes = plan.as_ref().map_or(&none, |plan| &plan.changes);
                if let Commit::Committed { revision } = self.etcd.commit(based_on, changes).await? {
                    let plan = plan?;
                    let applied = self.worker.call(|publisher| publisher.apply(plan)).await?;
                    self.position = Position::At(revision);
                    return Ok(applied);
                }
            }
            let Ok(Some(update)) = timeout_at(deadline, self.updates.recv()).await else {
                let health = self.bulletin.lock().shared_edits.clone();
                let cause = health.and_then(|health| health.error);
                let cause = cause.unwrap_or_else(|| "it is too busy; try again".into());
                bail!("nothing is changed, since etcd cannot store the edit: {cause}");
            };
            self.absorb(update).await;
            while let Ok(update) = self.updates.try_recv() {
                self.absorb(update).await;
            }
        }
    }
}

fn health(error: Option<String>) -> Health {
    Health {
        name: "edits:etcd".into(),
        error,
        confirmed: None,
    }
}

/// The step from the snapshot's edits to `wanted`.
fn differences(snapshot: &Snapshot, wanted: Edits) -> Changes {
    let known = snapshot.inventory().edits();
    let gone = known.iter().filter(|(name, _)| !wanted.contains_key(*name));
    let mut changes: Changes = gone.map(|(name, _)| (name.clone(), None)).collect();
    let differing =
        (wanted.into_iter()).filter(|(name, edit)| known.get(name.wire()) != Some(edit));
    changes.extend(differing.map(|(name, edit)| (name, Some(edit))));
    changes
}
