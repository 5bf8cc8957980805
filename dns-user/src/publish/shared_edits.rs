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
    time::{Instant, timeout_at},
};

use super::{
    Editor, Queue,
    batch::{Applied, Planner},
};
use crate::{
    call::{self, Calls},
    status::{Reporter, Source, Status},
    storage::etcd::{Commit, SharedEdits, Update},
};

/// How long an edit waits for a connection, or for its turn among the heads.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);
const UPDATES_QUEUED: usize = 64;

pub(super) struct Job {
    planner: Planner,
    deadline: Instant,
}

impl Job {
    pub(super) fn new(planner: Planner) -> Self {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        Self { planner, deadline }
    }
}

/// How the served edits stand to etcd's.
#[derive(Clone, Copy)]
enum Position {
    Unknown,
    /// etcd is empty, and has yet to be given ours.
    Unseeded,
    At(i64),
}

/// Keeps the served edits equal to etcd's.
pub struct Mirror {
    etcd: SharedEdits,
    updates: mpsc::Receiver<Update>,
    position: Position,
    queue: Queue,
    error: Option<String>,
    reporter: Reporter,
}

impl Mirror {
    /// Returns the channel for edits, and the task that serves it.
    pub fn start(
        etcd: SharedEdits,
        queue: Queue,
        reporter: Reporter,
    ) -> (Editor, impl Future<Output = ()>) {
        let (update_sender, updates) = mpsc::channel(UPDATES_QUEUED);
        let (caller, jobs) = call::channel();
        let following = etcd.clone().follow(update_sender);
        let mut mirror = Self {
            etcd,
            updates,
            position: Position::Unknown,
            queue,
            error: None,
            reporter,
        };
        mirror.report(Some("it has not answered yet".into()));
        let task = async {
            tokio::select! {
                () = following => {}
                () = mirror.run(jobs) => {}
            }
        };
        (Editor::shared(caller), task)
    }

    async fn run(mut self, mut jobs: Calls<Job, Applied>) {
        loop {
            tokio::select! {
                biased;
                Some(update) = self.updates.recv() => self.absorb(update).await,
                Some((job, reply)) = jobs.recv() => {
                    let _ = reply.send(self.edit(job.planner, job.deadline).await);
                }
                else => return,
            }
        }
    }

    fn report(&mut self, error: Option<String>) {
        self.error.clone_from(&error);
        self.reporter.report(Status {
            sources: vec![Source::new("edits:etcd".into(), error)],
            ..Status::default()
        });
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
        self.report(outcome.err().map(|error| format!("{error:#}")));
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
        (self.queue.call(|p| p.apply(changes(p.snapshot()).into()))).await?;
        self.position = Position::At(revision);
        Ok(())
    }

    /// An etcd that has never held edits, or has lost them, gets ours rather than wiping them.
    async fn seed(&mut self) -> Result<()> {
        let ours = self.queue.call(|publisher| {
            let edits = publisher.snapshot().inventory().edits().iter();
            Ok((edits.map(|(name, edit)| (name.clone(), Some(edit.clone())))).collect::<Changes>())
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
                let planned = self.queue.call(move |publisher| {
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
                    let applied = self.queue.call(|publisher| publisher.apply(plan)).await?;
                    self.position = Position::At(revision);
                    return Ok(applied);
                }
            }
            let Ok(Some(update)) = timeout_at(deadline, self.updates.recv()).await else {
                let cause = self.error.as_deref().unwrap_or("it is too busy; try again");
                bail!("nothing is changed, since etcd cannot store the edit: {cause}");
            };
            self.absorb(update).await;
            while let Ok(update) = self.updates.try_recv() {
                self.absorb(update).await;
            }
        }
    }
}

/// The step from the snapshot's edits to `wanted`.
pub(super) fn differences(snapshot: &Snapshot, wanted: Edits) -> Changes {
    let known = snapshot.inventory().edits();
    let gone = known.iter().filter(|(name, _)| !wanted.contains_key(*name));
    let mut changes: Changes = gone.map(|(name, _)| (name.clone(), None)).collect();
    let differing =
        (wanted.into_iter()).filter(|(name, edit)| known.get(name.wire()) != Some(edit));
    changes.extend(differing.map(|(name, edit)| (name, Some(edit))));
    changes
}
