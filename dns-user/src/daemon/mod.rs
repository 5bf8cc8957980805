//! `fabricdns serve`: wires the tasks together, and stops them.

mod handover;
mod heartbeat;
mod launch;
mod listeners;
mod network;
mod reload;
mod start;
mod supervision;
mod systemd;

use std::{
    io, iter,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use sd_notify::NotifyState;
use tokio::{
    net::UnixStream,
    runtime::{self, Runtime},
    signal::unix::{Signal, SignalKind, signal},
    sync::{oneshot, watch},
    task::spawn_blocking,
    time::timeout,
};

use self::{
    handover::{Channel, Outcome, Reloads},
    heartbeat::Heartbeat,
    network::Network,
    supervision::Tasks,
};
use crate::{
    admin::control::SocketFile,
    call::Calls,
    config::Flags,
    gate::Gate,
    publish::{History, Queue},
    storage::Directory,
};

/// How long work in progress may hold up the exit. It may be stuck on a dead file system.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// The same for a start, which has acknowledged nothing.
const ABANDON_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a stop waits for replies in progress, while later queries wait for the next daemon.
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Options {
    pub flags: Flags,
    pub socket: Option<PathBuf>,
    pub replace: bool,
}

/// Serves until a signal says to stop, or another daemon has taken over.
pub fn serve(options: Options) -> Result<()> {
    let inherited = systemd::inherit_sockets();
    supervision::exit_on_panic();
    let runtime = Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(async {
        let (mut stop, hangup) = StopSignals::listen().context("cannot handle signals")?;
        let (abandon, abandoned) = oneshot::channel::<()>();
        // A start blocks on files, so it has a thread of its own and this one heeds the signals.
        let mut starting = spawn_blocking(|| {
            runtime::Handle::current().block_on(async {
                tokio::select! {
                    started = start::start(options, inherited, hangup) => started,
                    _ = abandoned => Ok(None),
                }
            })
        });
        tokio::select! {
            started = &mut starting => match started?? {
                Some(daemon) => daemon.run(stop.next()).await,
                None => Ok(()),
            },
            signalled = stop.next() => {
                drop(abandon);
                match timeout(ABANDON_TIMEOUT, starting).await {
                    // It was too far along to give up, and has attached its programs.
                    Ok(Ok(Ok(Some(daemon)))) => daemon.run(async { signalled }).await,
                    _ => Ok(()),
                }
            }
        }
    });
    runtime.shutdown_background();
    result
}

struct Daemon {
    network: Network,
    queue: Queue,
    history: History,
    heartbeat: Heartbeat,
    tasks: Tasks,
    directory: Arc<Directory>,
    state_dir: PathBuf,
    /// The control socket's and the metrics' listeners, and the gate of their clients.
    admin_sockets: Vec<OwnedFd>,
    commands: Gate,
    socket_file: Option<SocketFile>,
    /// The gate of the sources' changes.
    sources: Gate,
    reloads: watch::Receiver<Reloads>,
    is_replaced: bool,
    successors: Calls<UnixStream, ()>,
}

impl Daemon {
    /// Returns once another daemon has taken over.
    async fn serve(&mut self) -> Result<()> {
        let mut abandoned: Option<Channel> = None;
        loop {
            tokio::select! {
                failure = self.tasks.failure() => return Err(failure),
                never = self.network.run() => match never {},
                Some((successor, _)) = self.successors.recv() => {
                    match handover::give(self, successor).await? {
                        Outcome::Replaced => return Ok(()),
                        Outcome::Abandoned(channel) => abandoned = Some(channel),
                    }
                }
                Some(()) = OptionFuture::from(abandoned.as_mut().map(Channel::closed)) => {
                    abandoned = None;
                    let programs = self.network.links.release();
                    self.network.reattach(programs)?;
                }
            }
        }
    }

    /// Leaves the connections to the service manager, as the listening sockets are already.
    async fn finish_replies(&mut self) {
        let mut connections = self.network.server.leave();
        let _ = timeout(REPLY_TIMEOUT, self.network.server.work().emptied()).await;
        let open: Vec<_> = iter::from_fn(|| connections.try_recv().ok()).collect();
        let between_queries = open.iter().filter(|open| open.input.is_empty());
        systemd::keep_sockets(between_queries.map(|open| open.stream.as_fd()));
    }

    async fn run(mut self, signalled: impl Future<Output = Stop>) -> Result<()> {
        systemd::tell(&[NotifyState::Ready]);
        let stop = tokio::select! {
            stop = signalled => Ok(stop),
            served = self.serve() => served.map(|()| Stop::Linger),
        };
        if self.is_replaced {
            return Ok(());
        }
        systemd::tell(&[NotifyState::Stopping]);
        self.finish_replies().await;
        let _ = timeout(STOP_TIMEOUT, async {
            self.tasks.stop().await;
            self.queue.flush().await?;
            self.history.flush().await
        })
        .await;
        if matches!(stop, Ok(Stop::Detach)) {
            log::info!("stopping");
            return self.network.links.detach();
        }
        let linger = humantime::format_duration(self.heartbeat.start_lingering());
        match self.network.links.outlasts_daemon() {
            true => log::info!("stopping; pinned programs answer on for {linger}"),
            false => log::info!("stopping"),
        }
        stop.map(drop)
    }
}

enum Stop {
    Detach,
    Linger,
}

struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    /// Returns SIGHUP too, which must not end a daemon that is starting.
    fn listen() -> io::Result<(Self, Signal)> {
        // Past a limit on file size a write should fail, as on a full disk, and not end the daemon.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let stop = Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        };
        Ok((stop, signal(SignalKind::hangup())?))
    }

    async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::Detach,
            _ = self.terminate.recv() => Stop::Linger,
        }
    }
}
