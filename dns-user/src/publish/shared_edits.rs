//! Edits that etcd holds for several heads. They are committed there first, and served after.
//!
//! This is a task of its own, so that an etcd without a quorum holds up nothing but edits.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use dns_names::{edits::Plan, inventory::Changes, snapshot::Snapshot, text::count};
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{Instant, MissedTickBehavior, interval, timeout_at},
};

use super::{
    Editor, Queue,
    batch::{Applied, Planner},
    conflicts,
    editor::differences,
};
use crate::{
    call::{self, Calls},
    status::{Reporter, Source, Status},
    storage::{
        etcd::{LedgerFile, SharedEdits, State, Step, Update},
        millis,
    },
};

/// How long an edit waits for a connection, or for its turn among the heads.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);
/// How soon a failed merge or write is tried again.
const RETRY: Duration = Duration::from_secs(1);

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

/// Keeps the served edits equal to etcd's, after giving etcd those that it has lost.
pub struct Mirror {
    etcd: SharedEdits,
    updates: watch::Receiver<Update>,
    file: LedgerFile,
    /// New with each run, since the state directory and etcd may both have gone back in time.
    writer: u64,
    queue: Queue,
    error: Option<String>,
    reporter: Reporter,
}

impl Mirror {
    /// Returns the channel for edits, and the task that serves it, which must not run before
    /// the state directory is ours.
    pub fn start(
        etcd: SharedEdits,
        queue: Queue,
        reporter: Reporter,
    ) -> (Editor, impl Future<Output = ()>) {
        let silent = String::from("it has not answered yet");
        let (update_sender, updates) = watch::channel(Err(silent.clone()));
        let (caller, jobs) = call::channel();
        let following = etcd.clone().follow(update_sender);
        let editor = Editor::shared(queue.clone(), caller);
        reporter.report(status(Some(silent.clone()), Vec::new()));
        let task = async move {
            let Ok(Some(file)) = queue.call(|p| Ok(p.take_ledger())).await else {
                return;
            };
            let mirror = Self {
                etcd,
                updates,
                file,
                writer: rand::random(),
                queue,
                error: Some(silent),
                reporter,
            };
            tokio::select! {
                () = following => {}
                () = mirror.run(jobs) => {}
            }
        };
        (editor, task)
    }

    async fn run(mut self, mut jobs: Calls<Job, Applied>) {
        let mut retries = interval(RETRY);
        retries.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // No branch comes first, since a busy head must not starve our edits, nor they it.
            tokio::select! {
                Ok(()) = self.updates.changed() => self.absorb().await,
                Some((job, reply)) = jobs.recv() => {
                    let outcome = self.edit(job.planner, job.deadline).await;
                    self.store_and_report().await;
                    let _ = reply.send(outcome);
                }
                _ = retries.tick() => match self.error {
                    Some(_) => self.absorb().await,
                    None => self.store_and_report().await,
                },
            }
        }
    }

    /// A handover pauses the publisher for good, so nothing is written after it.
    async fn write<T>(&mut self, write: impl FnOnce(&mut LedgerFile) -> T) -> Result<T> {
        let _paused = self.queue.pause().await?;
        Ok(block_in_place(|| write(&mut self.file)))
    }

    async fn store_and_report(&mut self) {
        let stored = self.write(LedgerFile::catch_up).await.flatten();
        let mut warnings = conflicts::warnings(self.file.ledger().conflicts());
        warnings.extend(stored.err().map(|error| format!("{error:#}")));
        self.reporter.report(status(self.error.clone(), warnings));
    }

    async fn absorb(&mut self) {
        let update = self.updates.borrow_and_update().clone();
        match update {
            Ok(state) => match self.reconcile(state).await {
                Ok(true) => self.error = None,
                Ok(false) => {}
                Err(error) => self.error = Some(format!("{error:#}")),
            },
            Err(error) => self.error = Some(error),
        }
        self.store_and_report().await;
    }

    /// Serves `found`, joined with our history. False if etcd has moved on, so an update follows.
    async fn reconcile(&mut self, found: State) -> Result<bool> {
        let now = millis(SystemTime::now());
        let merged = match block_in_place(|| self.file.ledger().merge(&found, self.writer, now)) {
            None => found.clone(),
            Some(step) => {
                // Most often it is only older than our last commit.
                if !self.etcd.is_newest(&found).await? {
                    return Ok(false);
                }
                let differing = step
                    .edits()
                    .filter(|&(name, edit)| found.edit(name) != edit);
                let restored = differing.count();
                let committed = self.commit_merge(&found, step).await;
                let Some(merged) = committed.context("cannot merge our edits with etcd's")? else {
                    return Ok(false);
                };
                if restored > 0 {
                    let names = count(restored, "name");
                    log::warn!(
                        "etcd lacked changes of {names} that this head had, and has them now"
                    );
                }
                merged
            }
        };
        if block_in_place(|| self.file.ledger().may_lose_edits(&found, &merged)) {
            let served = self.queue.call(|p| Ok(p.served())).await?;
            self.write(|file| file.keep_unmerged(&served.snapshot()))
                .await??;
        }
        let (old, new) = (self.file.ledger().synced().cloned(), merged.clone());
        (self
            .queue
            .call(move |p| p.apply(changes(p.snapshot(), old, &new).into())))
        .await?;
        self.write(|file| file.sync(merged)).await?;
        Ok(true)
    }

    async fn commit_merge(&mut self, found: &State, step: Step) -> Result<Option<State>> {
        let old = self.file.ledger().synced().cloned();
        let (new, merge) = (found.clone(), step.clone());
        let is_servable = self.queue.call(move |publisher| {
            let snapshot = publisher.snapshot();
            let mut changes = HashMap::<_, _>::from_iter(changes(snapshot, old, &new));
            changes.extend((merge.edits()).map(|(name, edit)| (name.clone(), edit.cloned())));
            (snapshot.inventory()).with_changes(&changes.into_iter().collect())?;
            Ok(())
        });
        is_servable.await?;
        self.commit(found, step).await
    }

    async fn commit(&mut self, old: &State, step: Step) -> Result<Option<State>> {
        let outcome = self.etcd.commit(old, step).await;
        if outcome.is_err() {
            // It may be stored all the same, and a writer must have seen all of its commits.
            self.writer = rand::random();
        }
        outcome
    }

    async fn edit(&mut self, mut planner: Planner, deadline: Instant) -> Result<Applied> {
        loop {
            if self.updates.has_changed().unwrap_or(false) {
                self.absorb().await;
            }
            if let Some(base) = self.file.ledger().synced().cloned()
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
                if let Some(applied) = self.try_edit(&base, plan).await? {
                    return Ok(applied);
                }
            }
            let Ok(Ok(())) = timeout_at(deadline, self.updates.changed()).await else {
                break;
            };
            self.absorb().await;
            if Instant::now() >= deadline {
                break;
            }
        }
        let cause = self.error.as_deref().unwrap_or("it is too busy; try again");
        bail!("nothing is changed, since etcd cannot store the edit: {cause}");
    }

    /// `None` if `base` is out of date.
    async fn try_edit(&mut self, base: &State, plan: Result<Plan>) -> Result<Option<Applied>> {
        let now = millis(SystemTime::now());
        let write = |plan: &Plan| base.write(&plan.changes, &plan.confirmed, self.writer, now);
        let step = block_in_place(|| plan.as_ref().ok().map(write));
        let state = match step.filter(|step| !step.is_empty()) {
            Some(step) => self.commit(base, step).await?,
            // A refusal, too, stands only if it rests on the newest edits.
            None => (self.etcd.is_newest(base).await?).then(|| base.clone()),
        };
        let Some(state) = state else {
            return Ok(None);
        };
        let plan = plan?;
        let applied = self.queue.call(|publisher| publisher.apply(plan)).await?;
        self.write(|file| file.sync(state)).await?;
        Ok(Some(applied))
    }
}

/// The step from the served edits, which are those of `old` if there is one, to those of `new`.
fn changes(snapshot: &Snapshot, old: Option<State>, new: &State) -> Changes {
    match old {
        Some(old) => new.changes_since(&old),
        None => differences(snapshot, &new.edits()),
    }
}

fn status(error: Option<String>, warnings: Vec<String>) -> Status {
    Status {
        sources: vec![Source::new("edits:etcd".into(), error)],
        warnings,
        ..Status::default()
    }
}
