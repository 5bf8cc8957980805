//! Keeps tasks from taking new work, and waits for what they have taken.

use tokio::sync::watch;

#[derive(Clone)]
pub struct Gate {
    is_open: watch::Sender<bool>,
    /// Each has a receiver for every piece of work that is inside.
    changes: watch::Sender<()>,
    all: watch::Sender<()>,
}

/// Stands for one piece of work, until it is dropped.
pub struct Work {
    change: Option<watch::Receiver<()>>,
    _any: watch::Receiver<()>,
}

impl Gate {
    pub fn new(is_open: bool) -> Self {
        Self {
            is_open: watch::Sender::new(is_open),
            changes: watch::Sender::new(()),
            all: watch::Sender::new(()),
        }
    }

    pub fn set_open(&self, is_open: bool) {
        self.is_open.send_replace(is_open);
    }

    /// Counts work that has been taken already.
    pub fn track(&self) -> Work {
        Work {
            change: Some(self.changes.subscribe()),
            _any: self.all.subscribe(),
        }
    }

    /// Waits while the gate is closed.
    pub async fn enter(&self) -> Work {
        self.admit(async || ()).await.1
    }

    /// Awaits `next` only while the gate is open, so `next` must lose nothing when cancelled.
    pub async fn admit<T, F: Future<Output = T>>(&self, next: impl Fn() -> F) -> (T, Work) {
        let mut state = self.is_open.subscribe();
        loop {
            // Neither wait can fail while `self` holds the sender.
            let _ = state.wait_for(|is_open| *is_open).await;
            let work = self.track();
            tokio::select! {
                biased;
                _ = state.wait_for(|is_open| !is_open) => {}
                taken = next() => return (taken, work),
            }
        }
    }

    /// Returns once nothing inside may still change names or settings.
    pub async fn settled(&self) {
        self.changes.closed().await;
    }

    pub async fn emptied(&self) {
        self.all.closed().await;
    }
}

impl Work {
    /// [`Gate::settled`] no longer waits for it.
    pub fn changes_nothing(&mut self) {
        self.change = None;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_closed_gate_admits_nothing_and_waits_for_what_is_inside() {
        let gate = Gate::new(true);
        let mut work = gate.enter().await;
        gate.set_open(false);
        assert!(gate.enter().now_or_never().is_none());
        assert!(gate.settled().now_or_never().is_none());
        work.changes_nothing();
        assert!(gate.settled().now_or_never().is_some());
        assert!(gate.emptied().now_or_never().is_none());
        drop(work);
        assert!(gate.emptied().now_or_never().is_some());
        gate.set_open(true);
        assert!(gate.enter().now_or_never().is_some());
    }
}
