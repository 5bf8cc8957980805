//! Merges the kernel's events and userspace's into the lines of `trace`.

use std::{
    net::IpAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use anyhow::Result;
use dns_names::{formats::record::type_text, responder::Transport};
use dns_wire::{Name, RecordType};
use futures_util::FutureExt;
use tokio::{
    sync::{
        Mutex, OwnedMutexGuard,
        broadcast::{self, error::RecvError},
    },
    task::JoinSet,
};

use crate::{
    kernel::{KernelEvent, Tracer},
    serve::{QueryEvent, QueryLog},
};

/// Events that a listener may be behind before it loses some.
const BACKLOG: usize = 16_384;
const BATCH_BYTES: usize = 64 << 10;

/// Lets any number of listeners share the kernel's one log.
pub struct Broadcaster {
    /// `None` without a kernel program.
    tracer: Option<Arc<Mutex<Tracer>>>,
    query_log: Arc<QueryLog>,
    kernel: Mutex<Weak<KernelFeed>>,
}

impl Broadcaster {
    pub fn new(tracer: Option<Tracer>, query_log: Arc<QueryLog>) -> Self {
        Self {
            tracer: tracer.map(|tracer| Arc::new(Mutex::new(tracer))),
            query_log,
            kernel: Mutex::default(),
        }
    }

    /// The listener hears of every query from now on.
    pub async fn listen(&self) -> Result<Listener> {
        let mut shared = self.kernel.lock().await;
        let feed = match shared.upgrade() {
            Some(feed) => feed,
            None => Arc::new(KernelFeed::start(self.tracer.clone()).await?),
        };
        *shared = Arc::downgrade(&feed);
        Ok(Listener {
            kernel: feed.events.subscribe(),
            userspace: self.query_log.subscribe(),
            kernel_dropped: feed.dropped.load(Ordering::Relaxed),
            dropped: 0,
            feed,
        })
    }
}

/// The kernel logs only while this exists.
struct KernelFeed {
    events: broadcast::Sender<KernelEvent>,
    dropped: Arc<AtomicU64>,
    /// Ends its task when dropped. Empty without a kernel program.
    pump: JoinSet<()>,
}

impl KernelFeed {
    async fn start(tracer: Option<Arc<Mutex<Tracer>>>) -> Result<Self> {
        let mut feed = Self {
            events: broadcast::Sender::new(BACKLOG),
            dropped: Arc::default(),
            pump: JoinSet::new(),
        };
        if let Some(tracer) = tracer {
            let mut tracer = Enabled(tracer.lock_owned().await);
            tracer.0.set_enabled(true)?;
            let pump = tracer.pump(feed.events.clone(), feed.dropped.clone());
            feed.pump.spawn(pump);
        }
        Ok(feed)
    }
}

/// Switches the kernel's log off on drop.
struct Enabled(OwnedMutexGuard<Tracer>);

impl Enabled {
    async fn pump(mut self, events: broadcast::Sender<KernelEvent>, dropped: Arc<AtomicU64>) {
        loop {
            let batch = match self.0.next().await {
                Ok(batch) => batch,
                Err(error) => return log::error!("the kernel's trace has stopped: {error:#}"),
            };
            dropped.fetch_add(batch.dropped, Ordering::Relaxed);
            for event in batch.events {
                // It fails only while the last listener is leaving.
                let _ = events.send(event);
            }
        }
    }
}

impl Drop for Enabled {
    fn drop(&mut self) {
        if let Err(error) = self.0.set_enabled(false) {
            log::error!("{error:#}");
        }
    }
}

pub struct Listener {
    feed: Arc<KernelFeed>,
    kernel: broadcast::Receiver<KernelEvent>,
    userspace: broadcast::Receiver<QueryEvent>,
    /// How many of the feed's drops have been reported.
    kernel_dropped: u64,
    /// Events that this listener was too slow for, and has not reported.
    dropped: u64,
}

impl Listener {
    /// Waits for an event, and gives the lines of all that are waiting. Cancelling it loses none.
    pub async fn next(&mut self) -> String {
        let mut lines = self.next_line().await;
        while lines.len() < BATCH_BYTES
            && let Some(line) = self.next_line().now_or_never()
        {
            lines.push_str(&line);
        }
        lines
    }

    /// Empty where events were lost.
    async fn next_line(&mut self) -> String {
        let line = tokio::select! {
            event = self.kernel.recv() => event.map(|event| kernel_line(&event)),
            event = self.userspace.recv() => event.map(|event| userspace_line(&event)),
        };
        match line {
            Ok(line) => line,
            Err(RecvError::Lagged(missed)) => {
                self.dropped += missed;
                String::new()
            }
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }

    /// The events lost since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        let total = self.feed.dropped.load(Ordering::Relaxed);
        let in_kernel = total - std::mem::replace(&mut self.kernel_dropped, total);
        in_kernel + std::mem::take(&mut self.dropped)
    }
}

fn kernel_line(event: &KernelEvent) -> String {
    let label = event.outcome.label();
    let outcome = match event.outcome.is_answer() {
        true => format!("kernel {label}"),
        false => format!("passed {label}"),
    };
    let question = event.name.as_ref().zip(Some(event.record_type));
    line(event.client, Transport::Udp, question, &outcome)
}

fn userspace_line(event: &QueryEvent) -> String {
    let outcome = format!("userspace {}", event.reason.label());
    let question = event.name.as_ref().zip(event.record_type);
    line(event.client, event.transport, question, &outcome)
}

/// A [`Name`] prints with its odd bytes escaped.
fn line(
    client: IpAddr,
    transport: Transport,
    question: Option<(&Name, RecordType)>,
    outcome: &str,
) -> String {
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    let transport = transport.label();
    let (name, record_type) = match question {
        Some((name, record_type)) => (name.to_string(), type_text(record_type)),
        None => ("-".into(), "-".into()),
    };
    format!("{time} {client:<15} {transport} {record_type:<5} {name} {outcome}\n")
}
