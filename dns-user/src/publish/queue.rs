//! The thread that owns the [`Publisher`], so that no merge or sync holds up an async thread.

use std::{thread, time::Duration};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use super::publisher::Publisher;

pub(super) const STOPPING: &str = "the daemon is stopping";

type Job = Box<dyn FnOnce(&mut Publisher) + Send>;

/// The queue is short without a bound, since all but changes of links wait for their job.
#[derive(Clone)]
pub(super) struct Worker(mpsc::UnboundedSender<Job>);

impl Worker {
    pub(super) fn start(mut publisher: Publisher) -> Result<Self> {
        let (sender, mut jobs) = mpsc::unbounded_channel::<Job>();
        let work = move || {
            while let Some(job) = jobs.blocking_recv() {
                job(&mut publisher);
                publisher.tidy();
            }
        };
        let builder = thread::Builder::new().name("publisher".into());
        builder.spawn(work).context("cannot start a thread")?;
        Ok(Self(sender))
    }

    /// Queues a job. They run one at a time, in the order they came.
    pub(super) fn send(&self, job: impl FnOnce(&mut Publisher) + Send + 'static) {
        // The main loop notices if the thread has ended.
        let _ = self.0.send(Box::new(job));
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Publisher) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(|publisher| drop(reply.send(job(publisher))));
        answer.await.ok().context(STOPPING)
    }

    /// Like [`Self::run`], for a job that can fail.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Publisher) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(job).await?
    }

    pub(super) async fn recover_for_ever(self) {
        while self.run(Publisher::recover).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Returns if the thread has ended.
    pub(super) async fn ended(&self) {
        self.0.closed().await;
    }
}
