//! `fabricdns serve`: wires the tasks together, and stops them.

mod heartbeat;
mod network;
mod reload;
mod start;
mod supervision;

use std::{io, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use tokio::{
    runtime::{self, Runtime},
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    task::spawn_blocking,
    time::timeout,
};

use self::{heartbeat::Heartbeat, network::Network, supervision::Tasks};
use crate::{config::Flags, publish::Queue};

/// How long work in progress may hold up the exit. It may be stuck on a dead file system.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// The same for a start, which has acknowledged nothing.
const ABANDON_TIMEOUT: Duration = Duration::from_millis(500);

/// Serves until a signal says to stop.
pub fn serve(flags: Flags, socket: Option<PathBuf>) -> Result<()> {
    supervision::exit_on_panic();
    let runtime = Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(async {
        let (mut stop, hangup) = StopSignals::listen().context("cannot handle signals")?;
        let (abandon, abandoned) = oneshot::channel::<()>();
        // A start blocks on files, so it has a thread of its own and this one heeds the signals.
        let mut starting = spawn_blocking(|| {
            runtime::Handle::current().block_on(async {
                tokio::select! {
                    started = start::start(flags, socket, hangup) => started,
                    _ = abandoned => Ok(None),
                }
            })
        });
        tokio::select! {
            started = &mut starting => match started?? {
                Some(daemon) => daemon.run(stop).await,
                None => Ok(()),
            },
            _ = stop.next() => {
                drop(abandon);
                let _ = timeout(ABANDON_TIMEOUT, starting).await;
                Ok(())
            }
        }
    });
    runtime.shutdown_background();
    result
}

struct Daemon {
    network: Network,
    queue: Queue,
    heartbeat: Heartbeat,
    tasks: Tasks,
}

impl Daemon {
    async fn run(mut self, mut signals: StopSignals) -> Result<()> {
        tell_systemd(&[NotifyState::Ready]);
        let stop = tokio::select! {
            stop = signals.next() => Ok(stop),
            failure = self.tasks.failure() => Err(failure),
            never = self.network.run() => match never {},
        };
        tell_systemd(&[NotifyState::Stopping]);
        let _ = timeout(STOP_TIMEOUT, async {
            self.tasks.stop().await;
            self.queue.flush().await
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

fn tell_systemd(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        log::warn!("cannot notify the service manager: {error}");
    }
}
